/*
 * In a cgroup that allows only some of NVIDIA's cards, as Slurm's ConstrainDevices makes, CUDA
 * numbers those from 0. The daemon, which is outside, would take such a number for another card.
 */
#pragma once

#include "json/json.h"

/* If this process is so confined, makes CUDA_VISIBLE_DEVICES in `lists` name its cards by UUID. */
void gt_name_confined_cards(json_t *lists);

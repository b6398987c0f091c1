/* NVIDIA's management library, loaded at its first use. Needs libc alone: the shims use it too. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/units.h"
#include "wire/frames.h"

/* False past the last card, or without the library. */
bool gt_nvml_describe(unsigned position, struct gt_device_info *info);

/* Gives a card that has only an address the id that CUDA knows it by. */
bool gt_nvml_identify(struct gt_device_info *info);

/* All that a process has on a card. False if that is not told, as under another pid namespace. */
bool gt_nvml_process_memory(const struct gt_device_info *info, pid_t pid, gt_bytes *bytes);

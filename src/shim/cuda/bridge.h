/*
 * Between the library that is preloaded into every process of a job and the shim proper, which it
 * loads only once a program reaches for CUDA. An upgrade can replace one while the other is in use,
 * so this must not change.
 */
#pragma once

#include "device/cuda_driver.h"

#define GT_CU_BRIDGE "gputurn_cuda_hook"

struct gt_cu_loader {
    gt_cu_finder next;   /* what a call would reach without gputurn: another wrapper, or: */
    gt_cu_finder driver; /* the driver's own */
};

/* What to call instead of the driver's function of that name, or NULL. */
gt_cu_function gputurn_cuda_hook(const char *symbol, const struct gt_cu_loader *given);

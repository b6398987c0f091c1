/*
 * What the process has on a device without having asked for it: contexts, code, stacks. NVML tells
 * the whole, and the overhead is what the charges leave unexplained. Without NVML it is a guess.
 */
#pragma once

#include "shim/cuda/memory/charge.h"

enum gt_cu_measure {
    GT_CU_MEASURE_IF_OLD,
    GT_CU_MEASURE_NOW,
};

/* Without the client's lock. */
void gt_cu_overhead_measure(struct gt_cu_device *device, enum gt_cu_measure when);

/* With or without it. Makes every device's figure old. */
void gt_cu_overhead_changed(void);

/* WITH it, after a context has ended. */
void gt_cu_overhead_shrank(struct gt_cu_device *device, bool any_context_left);

/* Without it, around a call that makes a context. */
struct gt_cu_request gt_cu_overhead_request(const char *call, struct gt_cu_device *device);
CUresult gt_cu_overhead_settle(struct gt_cu_request *request);

/* Programs of the shim's own, which slices need. Call without the lock. */
#pragma once

#include "shim/opencl/slice/source.h"

enum gt_cl_twin_need {
    GT_CL_TWIN_IF_BUILT,
    GT_CL_TWIN_BUILD,
};

/* One that suits the range, and lasts as long as the source. NULL if there is no room for it. */
const struct gt_cl_twin *gt_cl_twin_for(struct gt_cl_source *source, cl_context context,
                                        cl_device_id device, const struct gt_cl_range *range,
                                        enum gt_cl_twin_need need);

/*
 * Sets the local size that PoCL would choose for `kernel`, by launching the range with a kernel
 * that only reports it. Waits for the queue.
 */
bool gt_cl_probe_local_size(cl_context context, cl_device_id device, cl_command_queue queue,
                            cl_kernel kernel, struct gt_cl_range *range);

/* What one kernel may do, going by all the source that it can reach. */
#pragma once

#include "shim/opencl/slice/outline.h"

gt_cl_traits gt_cl_kernel_traits(const struct gt_cl_outline *outline, const char *kernel);

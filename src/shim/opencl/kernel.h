/* Kernels: their names for the log, and a fingerprint of their arguments for the estimates. */
#pragma once

#include "shim/opencl/driver.h"
#include "shim/opencl/handles.h"
#include "wire/frames.h"

struct gt_cl_kernel {
    struct gt_cl_handle entry;
    uint64_t identity;    /* the same for every object made from one function of one program */
    uint64_t fingerprint; /* of all the arguments as last set */
    cl_uint argument_count;
    char name[sizeof((struct gt_label *)NULL)->work];
    uint64_t arguments[]; /* the fingerprint of each */
};

/* With the client's lock held. NULL for a kernel that is invalid or not known. */
struct gt_cl_kernel *gt_cl_kernel_find(cl_kernel handle);

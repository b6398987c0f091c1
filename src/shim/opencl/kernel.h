/*
 * Kernels: their names for the log, a fingerprint of their arguments for the estimates, and which
 * arguments are memory objects.
 */
#pragma once

#include "shim/opencl/driver.h"
#include "shim/opencl/handles.h"
#include "shim/opencl/memory/use.h"
#include "wire/frames.h"

struct gt_cl_kernel {
    struct gt_cl_handle entry;
    uint64_t identity;    /* the same for every object made from one function of one program */
    uint64_t fingerprint; /* of all the arguments as last set */
    struct gt_cl_bindings bindings;
    char name[sizeof((struct gt_label *)NULL)->work];
    uint64_t arguments[]; /* the fingerprint of each */
};

/* With the client's lock held. NULL for a kernel that is invalid or not known. */
struct gt_cl_kernel *gt_cl_kernel_find(cl_kernel handle);

/* Writing into a driver's dispatch table. */
#pragma once

#include "shim/opencl/driver.h"

typedef void (*entry_point)(void);
#define ENTRIES (sizeof(cl_icd_dispatch) / sizeof(entry_point))

union gt_cl_table {
    cl_icd_dispatch named;
    entry_point entries[ENTRIES];
};

struct gt_cl_patch {
    union gt_cl_table *live; /* the driver's own */
    cl_platform_id platform;
    size_t length;
    union gt_cl_table original;
};

/* Copies `from` over the hooked entries that the driver has. Tables are often read-only. */
bool gt_cl_patch_write(const struct gt_cl_patch *patch, const union gt_cl_table *from);

/* A table ends where its version of OpenCL did, and what follows belongs to somebody else. */
size_t gt_cl_table_length(cl_platform_id platform);

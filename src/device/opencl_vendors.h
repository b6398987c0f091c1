/* The OpenCL drivers that a loader would find. Needs libc alone: the shim uses it too. */
#pragma once

#include <stddef.h>

#define GT_MAX_VENDORS 32

struct gt_vendors {
    size_t count;
    char libraries[GT_MAX_VENDORS][512]; /* as they would be given to dlopen */
};

/* Those of OCL_ICD_FILENAMES, then those of OCL_ICD_VENDORS or else /etc/OpenCL/vendors. */
void gt_opencl_vendors(struct gt_vendors *vendors);

/* Adds those that the .icd files in a folder name. */
void gt_opencl_vendors_in(const char *folder, struct gt_vendors *vendors);

#define GT_OPENCL_VENDORS_FOLDER "/etc/OpenCL/vendors"
#define GT_OPENCL_SHIM "libgputurn-opencl.so"

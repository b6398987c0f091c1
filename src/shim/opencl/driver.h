/*
 * The shim's two ways in, and the driver behind each.
 *
 * Under a loader that has layers, the shim is a layer. Other loaders, NVIDIA's among them, load it
 * as one more driver, which offers no platform. Either way it puts its hooks into the real drivers'
 * tables, so that calls through any loader in the process reach them.
 */
#pragma once

#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>
#include <stdbool.h>

/* The functions that the shim replaces; the other entries are NULL. */
extern cl_icd_dispatch gt_cl_hooks;

/* What lies below the shim for any OpenCL object. Never NULL, and never reads a NULL handle. */
const cl_icd_dispatch *gt_cl_driver(const void *object);

/* The same for listing devices, choosing them by type and fetching functions by name. */
const cl_icd_dispatch *gt_cl_platform_driver(cl_platform_id platform);

/* Every OpenCL object starts with a pointer to its driver's table, which loaders call through. */
static inline const cl_icd_dispatch *gt_cl_table_of(const void *object)
{
    return *(const cl_icd_dispatch *const *)object;
}

/* Whether the loader knows it. Never reads through the handle. */
bool gt_cl_is_platform(cl_platform_id platform);

/* What to give the driver where the program named no platform. */
cl_platform_id gt_cl_default_platform(void);

/* For the calls that return an object, and their status through a pointer that may be NULL. */
static inline void gt_cl_set_error(cl_int *error, cl_int status)
{
    if (error) {
        *error = status;
    }
}

/* Each file of hooks adds its own to the table. */
void gt_cl_hook_queues(cl_icd_dispatch *hooks);
void gt_cl_hook_kernels(cl_icd_dispatch *hooks);
void gt_cl_hook_events(cl_icd_dispatch *hooks);
void gt_cl_hook_launches(cl_icd_dispatch *hooks);
void gt_cl_hook_slicing(cl_icd_dispatch *hooks); /* after those on queues and memory */
void gt_cl_hook_transfers(cl_icd_dispatch *hooks);
void gt_cl_hook_extensions(cl_icd_dispatch *hooks);
void gt_cl_hook_placement(cl_icd_dispatch *hooks);
void gt_cl_hook_creation(cl_icd_dispatch *hooks);
void gt_cl_hook_queries(cl_icd_dispatch *hooks);
void gt_cl_hook_svm(cl_icd_dispatch *hooks);
void gt_cl_hook_interop(cl_icd_dispatch *hooks);

/* Last, since it wraps the others. */
void gt_cl_hook_tracking(cl_icd_dispatch *hooks);

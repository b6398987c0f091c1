/*
 * gputurn-probe: writes a gt_device_info for each device to standard output. The daemon runs it
 * with a time limit, so that a driver that hangs or crashes takes only this process with it.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "device/opencl_identity.h"

#define MOST 256

#define LOAD(cl, library, name) ((cl).name = (__typeof__((cl).name))dlsym(library, #name))

int main(void)
{
    /* Drivers print banners, which must not land among the records. */
    FILE *records = fdopen(dup(STDOUT_FILENO), "w");
    dup2(STDERR_FILENO, STDOUT_FILENO);

    cl_icd_dispatch cl = {0};
    void *loader = dlopen("libOpenCL.so.1", RTLD_NOW);
    if (!records || !loader || !LOAD(cl, loader, clGetPlatformIDs) ||
        !LOAD(cl, loader, clGetPlatformInfo) || !LOAD(cl, loader, clGetDeviceIDs) ||
        !LOAD(cl, loader, clGetDeviceInfo)) {
        gt_warn("cannot load libOpenCL.so.1, so no device is known until a job uses one");
        _exit(EXIT_FAILURE);
    }
    cl_platform_id platforms[MOST];
    cl_uint platform_count = 0;
    cl.clGetPlatformIDs(MOST, platforms, &platform_count);
    for (cl_uint i = 0; i < GT_MIN(platform_count, MOST); i++) {
        cl_device_id devices[MOST];
        cl_uint count = 0;
        cl.clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MOST, devices, &count);
        for (cl_uint j = 0; j < GT_MIN(count, MOST); j++) {
            struct gt_device_info info;
            if (gt_opencl_describe(&cl, devices[j], &info)) {
                fwrite(&info, sizeof info, 1, records);
                fflush(records);
            }
        }
    }
    _exit(EXIT_SUCCESS); /* without the drivers' exit handlers, which can hang too */
}

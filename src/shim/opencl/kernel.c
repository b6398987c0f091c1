#include "shim/opencl/kernel.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/text.h"
#include "client/client.h"

static struct gt_cl_handles kernels;

struct gt_cl_kernel *gt_cl_kernel_find(cl_kernel handle)
{
    return (struct gt_cl_kernel *)gt_cl_handles_find(&kernels, handle);
}

static cl_kernel adopt(cl_kernel handle)
{
    if (!handle) {
        return NULL;
    }
    const cl_icd_dispatch *cl = gt_cl_driver(handle);
    cl_uint count = 0;
    cl_program program = NULL;
    size_t name_size = 0;
    cl->clGetKernelInfo(handle, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    cl->clGetKernelInfo(handle, CL_KERNEL_PROGRAM, sizeof program, &program, NULL);
    cl->clGetKernelInfo(handle, CL_KERNEL_FUNCTION_NAME, 0, NULL, &name_size);
    char *name = calloc(name_size + 1, 1);
    struct gt_cl_kernel *kernel = calloc(1, sizeof *kernel + count * sizeof kernel->arguments[0]);
    bool added = false;
    if (name && kernel) {
        cl->clGetKernelInfo(handle, CL_KERNEL_FUNCTION_NAME, name_size, name, NULL);
        gt_copy(kernel->name, sizeof kernel->name, name);
        kernel->identity = gt_hash_text((uintptr_t)program, name);
        kernel->argument_count = count;
        gt_client_lock();
        added = !gt_cl_kernel_find(handle) && gt_cl_handles_add(&kernels, &kernel->entry, handle);
        gt_client_unlock();
    }
    if (!added) {
        free(kernel);
    }
    free(name);
    return handle;
}

static cl_kernel CL_API_CALL create(cl_program program, const char *name, cl_int *error)
{
    return adopt(gt_cl_driver(program)->clCreateKernel(program, name, error));
}

static cl_kernel CL_API_CALL clone_kernel(cl_kernel source, cl_int *error)
{
    return adopt(gt_cl_driver(source)->clCloneKernel(source, error));
}

static cl_int CL_API_CALL create_all(cl_program program, cl_uint capacity, cl_kernel *handles,
                                     cl_uint *count)
{
    cl_uint own_count = 0;
    count = count || !handles ? count : &own_count;
    const cl_int status =
        gt_cl_driver(program)->clCreateKernelsInProgram(program, capacity, handles, count);
    for (cl_uint i = 0; status == CL_SUCCESS && handles && i < GT_MIN(*count, capacity); i++) {
        adopt(handles[i]);
    }
    return status;
}

static cl_int CL_API_CALL retain_kernel(cl_kernel handle)
{
    gt_client_lock();
    struct gt_cl_kernel *kernel = gt_cl_kernel_find(handle);
    if (kernel) {
        kernel->entry.references++;
    }
    gt_client_unlock();
    return gt_cl_driver(handle)->clRetainKernel(handle);
}

static cl_int CL_API_CALL release_kernel(cl_kernel handle)
{
    /* First, because once the driver has freed it another thread can be given the same handle. */
    gt_client_lock();
    free(gt_cl_handles_release(&kernels, handle));
    gt_client_unlock();
    return gt_cl_driver(handle)->clReleaseKernel(handle);
}

static cl_int CL_API_CALL set_argument(cl_kernel handle, cl_uint index, size_t size,
                                       const void *value)
{
    const cl_int status = gt_cl_driver(handle)->clSetKernelArg(handle, index, size, value);
    if (status != CL_SUCCESS) {
        return status;
    }
    const uint64_t print = value ? gt_hash_bytes(index, value, size) : gt_hash_mix(index, size);
    gt_client_lock();
    struct gt_cl_kernel *kernel = gt_cl_kernel_find(handle);
    if (kernel && index < kernel->argument_count) {
        kernel->fingerprint ^= kernel->arguments[index] ^ print;
        kernel->arguments[index] = print;
    }
    gt_client_unlock();
    return status;
}

void gt_cl_hook_kernels(cl_icd_dispatch *hooks)
{
    hooks->clCreateKernel = create;
    hooks->clCloneKernel = clone_kernel;
    hooks->clCreateKernelsInProgram = create_all;
    hooks->clRetainKernel = retain_kernel;
    hooks->clReleaseKernel = release_kernel;
    hooks->clSetKernelArg = set_argument;
}

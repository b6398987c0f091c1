/* Enqueues that run kernels. */
#include "shim/opencl/call.h"

static cl_int CL_API_CALL launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                                 const size_t *offset, const size_t *global, const size_t *local,
                                 cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    struct gt_cl_call call =
        GT_CL_CALL(.name = "kernel", .kernel = kernel, .size = gt_cl_volume(dimensions, global),
                   .shape = gt_cl_volume(dimensions, local));
    const cl_icd_dispatch *cl = gt_cl_begin(&call);
    return gt_cl_end(&call, cl->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global,
                                                       local, GT_CL_EVENTS(call)));
}

static cl_int CL_API_CALL task(cl_command_queue queue, cl_kernel kernel, cl_uint wait_count,
                               const cl_event *waits, cl_event *event)
{
    struct gt_cl_call call = GT_CL_CALL(.name = "kernel", .kernel = kernel, .size = 1);
    const cl_icd_dispatch *cl = gt_cl_begin(&call);
    return gt_cl_end(&call, cl->clEnqueueTask(queue, kernel, GT_CL_EVENTS(call)));
}

static cl_int CL_API_CALL native(cl_command_queue queue, void(CL_CALLBACK *function)(void *),
                                 void *arguments, size_t size, cl_uint buffer_count,
                                 const cl_mem *buffers, const void **places, cl_uint wait_count,
                                 const cl_event *waits, cl_event *event)
{
    struct gt_cl_call call = GT_CL_CALL(.name = "native kernel", .shape = (uintptr_t)function);
    const cl_icd_dispatch *cl = gt_cl_begin(&call);
    return gt_cl_end(&call,
                     cl->clEnqueueNativeKernel(queue, function, arguments, size, buffer_count,
                                               buffers, places, GT_CL_EVENTS(call)));
}

void gt_cl_hook_launches(cl_icd_dispatch *hooks)
{
    hooks->clEnqueueNDRangeKernel = launch;
    hooks->clEnqueueTask = task;
    hooks->clEnqueueNativeKernel = native;
}

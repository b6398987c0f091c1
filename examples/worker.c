/*
 * A long-lived worker that reserves room for each task, and says how urgent it is. Each line of
 * input is a task: NAME PRIORITY MIB, with a priority from 1 (low) to 4 (urgent).
 *
 *   cc worker.c -o worker $(pkg-config --cflags --libs gputurn OpenCL)
 *   echo "sector-12 1 64" | gputurn run ./worker
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <gputurn.h>
#include <stdio.h>
#include <stdlib.h>

#define WAIT_MS 60000

/* The task's GPU work, which needs to know nothing of gputurn. */
static cl_int fill(cl_context context, cl_command_queue queue, size_t bytes)
{
    const cl_uint pattern = 42;
    cl_int status = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, &status);
    if (status == CL_SUCCESS) {
        status =
            clEnqueueFillBuffer(queue, buffer, &pattern, sizeof pattern, 0, bytes, 0, NULL, NULL);
        clFinish(queue);
        clReleaseMemObject(buffer);
    }
    return status;
}

static void run_task(cl_context context, cl_command_queue queue, const char *name,
                     enum gputurn_priority priority, size_t bytes)
{
    if (gputurn_scope_begin(priority, name) != GPUTURN_OK) {
        printf("%s: %s\n", name, gputurn_error());
        return;
    }
    struct gputurn_reservation *room = NULL;
    if (gputurn_reserve(name, "seal", bytes, NULL, WAIT_MS, &room) == GPUTURN_OK) {
        printf("%s: %s\n", name, fill(context, queue, bytes) == CL_SUCCESS ? "done" : "failed");
        gputurn_release(room);
    } else {
        printf("%s: %s\n", name, gputurn_error());
    }
    gputurn_scope_end();
}

int main(void)
{
    cl_platform_id platform = NULL;
    cl_device_id device = NULL;
    if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS) {
        fputs("worker: there is no OpenCL device\n", stderr);
        return 1;
    }
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    char name[48];
    char priority[8];
    char mib[16];
    while (scanf("%47s %7s %15s", name, priority, mib) == 3) {
        run_task(context, queue, name, (enum gputurn_priority)strtol(priority, NULL, 10),
                 strtoul(mib, NULL, 10) << 20);
        fflush(stdout);
    }
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}

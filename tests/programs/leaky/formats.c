/*
 * A password cracker's self-test, which walks 200 formats. Three of them leak, and a later one that
 * does nothing wrong fails. With the argument "fixed", none leaks. Sizes are shares of the device.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common.h"

#define FORMATS 200

struct format {
    const char *name;
    cl_int (*test)(void);
};

static struct rig rig;
static cl_command_queue queue;
static size_t percent;
static bool fixed;

/* Some drivers find room for a buffer only when it is first used. */
static cl_int exercise(cl_command_queue on, cl_mem buffer, cl_int status)
{
    const cl_uint zero = 0;
    return status != CL_SUCCESS
               ? status
               : clEnqueueWriteBuffer(on, buffer, CL_TRUE, 0, sizeof zero, &zero, 0, NULL, NULL);
}

static cl_int finish(cl_mem buffer, cl_int status)
{
    if (buffer) {
        MUST(clReleaseMemObject(buffer));
    }
    return status;
}

static cl_int test_ordinary(void)
{
    cl_int status = CL_SUCCESS;
    cl_mem keys = clCreateBuffer(rig.context, CL_MEM_READ_WRITE, percent, NULL, &status);
    return finish(keys, exercise(queue, keys, status));
}

static cl_mem wallet_table;

static cl_int set_up_wallet(void)
{
    cl_int status = CL_SUCCESS;
    wallet_table = clCreateBuffer(rig.context, CL_MEM_READ_WRITE, 30 * percent, NULL, &status);
    return exercise(queue, wallet_table, status);
}

/* Its set-up runs twice. */
static cl_int test_wallet(void)
{
    cl_int status = set_up_wallet();
    if (!fixed && status == CL_SUCCESS) {
        status = set_up_wallet();
    }
    return finish(wallet_table, status);
}

/* It finds that the device lacks something, and leaves without cleaning up. */
static cl_int test_archive(void)
{
    cl_int status = CL_SUCCESS;
    cl_mem blocks = clCreateBuffer(rig.context, CL_MEM_READ_WRITE, 25 * percent, NULL, &status);
    status = exercise(queue, blocks, status);
    cl_kernel inflate = clCreateKernel(rig.program, "inflate", NULL);
    if (!inflate && !fixed) {
        return status;
    }
    return finish(blocks, status);
}

/* It has a context of its own, and loses that with all that is in it. */
static cl_int test_volume(void)
{
    cl_int status = CL_SUCCESS;
    cl_context context = clCreateContext(NULL, 1, &rig.device, NULL, NULL, &status);
    MUST(status);
    cl_command_queue own = clCreateCommandQueue(context, rig.device, 0, &status);
    MUST(status);
    cl_mem sectors = clCreateBuffer(context, CL_MEM_READ_WRITE, 20 * percent, NULL, &status);
    status = exercise(own, sectors, status);
    if (fixed) {
        finish(sectors, status);
        MUST(clReleaseCommandQueue(own));
        MUST(clReleaseContext(context));
    }
    return status;
}

static cl_int test_innocent(void)
{
    cl_int status = CL_SUCCESS;
    cl_mem scratch = clCreateBuffer(rig.context, CL_MEM_READ_WRITE, 35 * percent, NULL, &status);
    return finish(scratch, exercise(queue, scratch, status));
}

int main(int argc, char *argv[])
{
    static const struct format special[FORMATS] = {
        [17] = {"wallet", test_wallet},
        [64] = {"archive", test_archive},
        [131] = {"volume", test_volume},
        [187] = {"scrypt", test_innocent},
    };
    fixed = argc > 1 && strcmp(argv[1], "fixed") == 0;
    rig = open_rig(nth_device(0));
    queue = new_queue(&rig, 0);
    cl_ulong total = 0;
    MUST(clGetDeviceInfo(rig.device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof total, &total, NULL));
    percent = total / 100;
    for (int i = 0; i < FORMATS; i++) {
        const cl_int status = special[i].test ? special[i].test() : test_ordinary();
        if (status != CL_SUCCESS) {
            fprintf(stderr, "format %d (%s) failed its self-test: OpenCL error %d%s\n", i + 1,
                    special[i].name ? special[i].name : "ordinary", status,
                    status == CL_OUT_OF_HOST_MEMORY ? " (CL_OUT_OF_HOST_MEMORY)" : "");
            _Exit(EXIT_FAILURE);
        }
    }
    MUST(clReleaseCommandQueue(queue));
    close_rig(&rig);
    printf("all %d formats passed\n", FORMATS);
    return EXIT_SUCCESS;
}

/* usage: leaky-cuda CASE. The same kinds of mistake, through CUDA's driver API. */
#include <CL/cl.h>
#include <stdlib.h>
#include <string.h>

#include "common.h"

#define OWN_FRAME __attribute__((noinline))

static struct rig rig;

OWN_FRAME static CUdeviceptr allocate(size_t size)
{
    CUdeviceptr address = 0;
    MUST(cu.MemAlloc_v2(&address, size));
    return address;
}

/* As the runtime does at exit. */
static void end_primary(void)
{
    MUST(cu.DevicePrimaryCtxRelease_v2(rig.device));
}

static void one_of_each(void)
{
    MUST(open_rig(&rig, 0));
    allocate(4 * MIB);
    new_stream(0);
    new_event(0);
    new_flag();
}

static void swept_by_runtime(void)
{
    one_of_each();
    end_primary();
}

static void context_lost(void)
{
    open_private_rig(0);
}

/* Each way gets an address that has just been freed, if the driver reuses them. */
static void clean(void)
{
    rig = open_private_rig(0);
    allocate(MIB);
    MUST(cu.CtxDestroy_v2(rig.context));

    MUST(open_rig(&rig, 0));
    CUstream stream = new_stream(0);
    for (enum way way = 0; way < WAYS; way++) {
        struct allocation made = {0};
        MUST(cu.MemFree_v2(allocate(2 * MIB)));
        MUST(acquire(&made, way, 2 * MIB, stream));
        if (made.address) {
            MUST(cu.MemsetD8Async(made.address, 0, MIB, stream));
        }
        release(&made, stream);
    }
    MUST(cu.StreamDestroy_v2(stream));
    end_primary();
}

static void misused(void)
{
    MUST(open_rig(&rig, 0));
    const CUdeviceptr address = allocate(MIB);
    CUevent event = new_event(0);
    MUST(cu.MemFree_v2(address));
    MUST(cu.EventDestroy_v2(event));
    cu.MemsetD8_v2(address, 0, MIB);
    cu.MemFree_v2(address);
    cu.EventDestroy_v2(event);
    end_primary();
}

OWN_FRAME static void hoard_through_opencl(size_t size)
{
    cl_platform_id platform = NULL;
    cl_device_id device = NULL;
    cl_int status = clGetPlatformIDs(1, &platform, NULL);
    status = status ? status : clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = status ? NULL : clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    if (status || !clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &status)) {
        die("OpenCL error %d", status);
    }
}

static void both_apis(void)
{
    CUdeviceptr address = 0;
    MUST(open_rig(&rig, 0));
    allocate(10 * MIB);
    hoard_through_opencl(30 * MIB);
    if (cu.MemAlloc_v2(&address, 30 * MIB) != CUDA_ERROR_OUT_OF_MEMORY) {
        die("that should not have fitted");
    }
    end_primary();
}

int main(int argc, char *argv[])
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"one-of-each", one_of_each},   {"swept-by-runtime", swept_by_runtime},
        {"context-lost", context_lost}, {"clean", clean},
        {"misused", misused},           {"both-apis", both_apis},
    };
    for (size_t i = 0; argc == 2 && i < COUNT(cases); i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return EXIT_SUCCESS;
        }
    }
    die("usage: leaky-cuda CASE");
}

#include "common.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void must(CUresult status, const char *call, const char *file, int line)
{
    if (status != CUDA_SUCCESS) {
        die("%s:%d: %s gave %d", file, line, call, status);
    }
}

void start_driver(void)
{
    if (!cu.Init) {
        find_driver();
    }
    MUST(cu.Init(0));
}

/* All at once: a real driver may wait for running kernels when it loads another. */
static void load_kernels(struct rig *rig)
{
    CUmodule module = NULL;
    MUST(cu.ModuleLoadData(&module, kernels_ptx));
    for (int i = 0; i < KERNELS; i++) {
        MUST(cu.ModuleGetFunction(&rig->kernels[i], module, kernel_names[i]));
    }
}

CUresult open_rig(struct rig *rig, int ordinal)
{
    start_driver();
    CUresult status = cu.DeviceGet(&rig->device, ordinal);
    if (status == CUDA_SUCCESS) {
        status = cu.DevicePrimaryCtxRetain(&rig->context, rig->device);
    }
    if (status == CUDA_SUCCESS) {
        MUST(cu.CtxSetCurrent(rig->context));
        load_kernels(rig);
    }
    return status;
}

struct rig open_private_rig(int ordinal)
{
    struct rig rig;
    start_driver();
    MUST(cu.DeviceGet(&rig.device, ordinal));
    MUST(cu.CtxCreate_v2(&rig.context, CU_CTX_SCHED_BLOCKING_SYNC, rig.device));
    load_kernels(&rig);
    return rig;
}

CUstream new_stream(unsigned flags)
{
    CUstream stream = NULL;
    MUST(cu.StreamCreate(&stream, flags));
    return stream;
}

CUevent new_event(unsigned flags)
{
    CUevent event = NULL;
    MUST(cu.EventCreate(&event, flags));
    return event;
}

struct flag new_flag(void)
{
    void *host = NULL;
    struct flag flag;
    MUST(cu.MemHostAlloc(&host, sizeof(uint64_t), CU_MEMHOSTALLOC_DEVICEMAP));
    MUST(cu.MemHostGetDevicePointer_v2(&flag.device, host, 0));
    *(uint64_t *)host = 0;
    flag.host = host;
    return flag;
}

struct stirrer new_stirrer(CUfunction kernel)
{
    struct stirrer stirrer = {.kernel = kernel};
    MUST(cu.MemAlloc_v2(&stirrer.state, STATE_WORDS * sizeof(uint32_t)));
    MUST(cu.MemsetD32_v2(stirrer.state, 1, STATE_WORDS));
    MUST(cu.StreamSynchronize(NULL));
    return stirrer;
}

struct kernel_arguments next_stir(struct stirrer *stirrer, double milliseconds)
{
    return (struct kernel_arguments){stirrer->state, stirrer->counter,
                                     (uint64_t)(milliseconds * 1e6), ++stirrer->launches, 0};
}

CUresult launch(CUfunction kernel, unsigned blocks, CUstream stream, struct kernel_arguments given)
{
    return cu.LaunchKernel(kernel, blocks, 1, 1, STATE_WORDS, 1, 1, 0, stream, POINTERS_TO(given),
                           NULL);
}

void stir(struct stirrer *stirrer, CUstream stream, int count, double milliseconds)
{
    for (int i = 0; i < count; i++) {
        MUST(launch(stirrer->kernel, 1, stream, next_stir(stirrer, milliseconds)));
    }
}

CUresult add_ramp(const struct rig *rig, CUstream stream, CUdeviceptr words, size_t size,
                  uint32_t keep, uint32_t seed)
{
    return launch(rig->kernels[ADD_RAMP], 1024, stream,
                  (struct kernel_arguments){words, 0, size / sizeof(uint32_t), seed, keep});
}

uint32_t hash_memory(CUstream stream, CUdeviceptr memory, size_t size)
{
    void *bytes = must_allocate(1, size);
    MUST(cu.MemcpyDtoHAsync_v2(bytes, memory, size, stream));
    MUST(cu.StreamSynchronize(stream));
    const uint32_t hash = hash_bytes(bytes, size);
    free(bytes);
    return hash;
}

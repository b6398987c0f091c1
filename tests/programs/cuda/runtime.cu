/*
 * Makes the puppet a program of the CUDA runtime, with kernels that nvcc compiled: each entry stands
 * in for the driver call of that name. The two share their handles and the error codes that matter.
 * It runs on a real card only, and `./dev gpu-check` builds it there.
 */
#include <cstdint>
#include <cstring>
#include <cuda_runtime.h>

/* See kernels.c. */
#define PARAMETERS uint32_t *words, volatile uint32_t *other, uint64_t amount, uint32_t seed, uint32_t keep

static __device__ uint64_t nanoseconds()
{
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

static __device__ void spin_and_stir(PARAMETERS)
{
    for (uint64_t before = nanoseconds(), spent = 0; spent < amount;) {
        const uint64_t time = nanoseconds();
        spent += time - before < 50000 ? time - before : 50000;
        before = time;
    }
    words[threadIdx.x] = words[threadIdx.x] * 1664525 + seed + threadIdx.x;
    if (other && threadIdx.x == 0) {
        *other = *other + 1;
    }
}

#define STIRRING(name)                                                                             \
    static __global__ void name(PARAMETERS)                                                        \
    {                                                                                              \
        spin_and_stir(words, other, amount, seed, keep);                                           \
    }

STIRRING(stir)
STIRRING(bulk_proof)
STIRRING(block_proof)

static __global__ void add_ramp(PARAMETERS)
{
    for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < amount; i += gridDim.x * blockDim.x) {
        words[i] = (words[i] & keep) + seed + (uint32_t)i;
    }
}

static __global__ void nccl_meet(PARAMETERS)
{
    *(volatile uint32_t *)words = seed;
    __threadfence_system();
    while (*other < seed) {
    }
}

static __global__ void nothing()
{
}

struct entry {
    const char *name;
    void *address;
};

template <size_t count> static void *find(const entry (&table)[count], const char *name)
{
    for (const entry &each : table) {
        if (strcmp(each.name, name) == 0) {
            return each.address;
        }
    }
    return nullptr;
}

static cudaError_t get_function(void **function, void *, const char *name)
{
    static const entry kernels[] = {
        {"stir", (void *)stir},         {"bulk_proof", (void *)bulk_proof},
        {"add_ramp", (void *)add_ramp}, {"block_proof", (void *)block_proof},
        {"meet", (void *)nccl_meet},    {"nccl_meet", (void *)nccl_meet},
        {"nothing", (void *)nothing},
    };
    cudaFuncAttributes attributes;
    *function = find(kernels, name);
    return cudaFuncGetAttributes(&attributes, *function);
}

/* A context is its device's number, plus one. */
static cudaError_t retain_context(intptr_t *context, int device)
{
    const cudaError_t status = cudaSetDevice(device);
    *context = device + 1;
    return status == cudaSuccess ? cudaFree(nullptr) : status;
}

static cudaError_t total_memory(size_t *bytes, int device)
{
    cudaDeviceProp properties = {};
    const cudaError_t status = cudaGetDeviceProperties(&properties, device);
    *bytes = properties.totalGlobalMem;
    return status;
}

static cudaError_t launch(void *kernel, unsigned x, unsigned y, unsigned z, unsigned width,
                          unsigned height, unsigned depth, unsigned shared, cudaStream_t stream,
                          void **parameters, void **)
{
    return cudaLaunchKernel(kernel, dim3(x, y, z), dim3(width, height, depth), parameters, shared, stream);
}

static cudaError_t copy_in_stream(void *to, const void *from, size_t size, cudaStream_t stream)
{
    return cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream);
}

#define AS(name, parameters, call) {name, (void *)+[] parameters { return call; }}

extern "C" void *through_runtime(const char *name, void *otherwise)
{
    static const entry calls[] = {
        {"DevicePrimaryCtxRetain", (void *)retain_context},
        {"DeviceTotalMem", (void *)total_memory},
        {"ModuleGetFunction", (void *)get_function},
        {"LaunchKernel", (void *)launch},
        {"MemcpyHtoDAsync", (void *)copy_in_stream},
        {"MemcpyDtoHAsync", (void *)copy_in_stream},
        {"MemcpyDtoDAsync", (void *)copy_in_stream},
        {"DeviceGetCount", (void *)cudaGetDeviceCount},
        {"MemGetInfo", (void *)cudaMemGetInfo},
        {"MemFree", (void *)cudaFree},
        {"MemFreeAsync", (void *)cudaFreeAsync},
        {"StreamCreate", (void *)cudaStreamCreateWithFlags},
        {"StreamCreateWithPriority", (void *)cudaStreamCreateWithPriority},
        {"StreamSynchronize", (void *)cudaStreamSynchronize},
        {"StreamDestroy", (void *)cudaStreamDestroy},
        {"EventCreate", (void *)cudaEventCreateWithFlags},
        {"EventRecord", (void *)cudaEventRecord},
        {"EventQuery", (void *)cudaEventQuery},
        {"EventSynchronize", (void *)cudaEventSynchronize},
        {"EventDestroy", (void *)cudaEventDestroy},
        {"StreamBeginCapture", (void *)cudaStreamBeginCapture},
        {"StreamEndCapture", (void *)cudaStreamEndCapture},
        {"GraphInstantiateWithFlags", (void *)cudaGraphInstantiateWithFlags},
        {"GraphLaunch", (void *)cudaGraphLaunch},
        AS("CtxSetCurrent", (intptr_t context), cudaSetDevice((int)context - 1)),
        AS("ModuleLoadData", (void **, const void *), cudaSuccess),
        AS("MemAlloc", (void **address, size_t size), cudaMalloc(address, size)),
        AS("MemAllocAsync", (void **address, size_t size, cudaStream_t stream),
           cudaMallocAsync(address, size, stream)),
        AS("MemAllocPitch", (void **address, size_t *pitch, size_t width, size_t height, unsigned),
           cudaMallocPitch(address, pitch, width, height)),
        AS("MemcpyDtoH", (void *to, const void *from, size_t size),
           cudaMemcpy(to, from, size, cudaMemcpyDeviceToHost)),
    };
    void *found = find(calls, name);
    return found ? found : otherwise;
}

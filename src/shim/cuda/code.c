#include "shim/cuda/code.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "client/turnstile/credit.h"
#include "shim/cuda/capture.h"
#include "shim/cuda/context.h"
#include "shim/cuda/memory/overhead.h"

static struct gt_handles kernels;
static unsigned edition = 1;

void gt_cu_code_changed(void)
{
    edition++;
    gt_credits_revoke();
}

unsigned gt_cu_code_edition(void)
{
    return edition;
}

static struct gt_cu_kernel *find_or_add(uint64_t handle)
{
    struct gt_cu_kernel *kernel = (struct gt_cu_kernel *)gt_handles_find(&kernels, handle);
    if (!kernel && (kernel = malloc(sizeof *kernel))) {
        *kernel = (struct gt_cu_kernel){.identity = handle, .name = "kernel"};
        if (!gt_handles_add(&kernels, &kernel->entry, handle)) {
            free(kernel);
            return NULL;
        }
    }
    return kernel;
}

static void set_name(struct gt_cu_kernel *kernel, const char *name)
{
    kernel->identity = gt_hash_text(0, name);
    gt_copy(kernel->name, sizeof kernel->name, name);
}

static bool ask_name(CUfunction function, bool of_library, const char **name)
{
    return (of_library ? gt_cu.cuKernelGetName(name, (CUkernel)function)
                       : gt_cu.cuFuncGetName(name, function)) == CUDA_SUCCESS;
}

static void ask_parameters(CUfunction function, struct gt_cu_kernel *kernel)
{
    for (; kernel->parameters.count < GT_CU_MOST_PARAMETERS; kernel->parameters.count++) {
        const size_t index = kernel->parameters.count;
        size_t offset = 0;
        size_t size = 0;
        if ((kernel->of_library
                 ? gt_cu.cuKernelGetParamInfo((CUkernel)function, index, &offset, &size)
                 : gt_cu.cuFuncGetParamInfo(function, index, &offset, &size)) != CUDA_SUCCESS) {
            break;
        }
        kernel->parameters.sizes[index] = size == 4 || size == 8 ? (uint8_t)size : 0;
    }
}

/* The end of the parameters shows only as an error, for which a tool would blame the program. */
static bool errors_are_reported(void)
{
    return getenv("CUDA_LOG_FILE") || getenv("CUDA_INJECTION64_PATH") ||
           getenv("NV_SANITIZER_INJECTION_PORT_BASE");
}

/* That the library is loaded means nothing: PyTorch always loads it. */
static bool waits_for_other_ranks(const char *name)
{
    return strstr(name, "nccl") || strstr(name, "nvshmem");
}

GT_OUT_OF_LINE static const struct gt_cu_kernel *describe(CUfunction function)
{
    struct gt_cu_kernel *kernel = find_or_add((uintptr_t)function);
    if (!kernel) {
        return NULL;
    }
    struct gt_cu_kernel found = {.edition = edition, .of_library = kernel->of_library};
    const char *name = NULL;
    gt_client_unlock();
    const CUstreamCaptureMode mode = gt_cu_relax();
    bool named = ask_name(function, found.of_library, &name);
    if (!named) {
        found.of_library = !found.of_library;
        named = ask_name(function, found.of_library, &name);
    }
    if (named && !errors_are_reported()) {
        ask_parameters(function, &found);
    }
    gt_cu_unrelax(mode);
    gt_client_lock();
    if (named && name) {
        kernel->of_library = found.of_library;
        set_name(kernel, name);
    }
    kernel->edition = found.edition;
    kernel->parameters = found.parameters;
    if (waits_for_other_ranks(kernel->name)) {
        gt_turnstiles_couple();
        gt_cu_pin_everything();
    }
    return kernel;
}

const struct gt_cu_kernel *gt_cu_kernel_get(CUfunction function)
{
    const struct gt_cu_kernel *kernel =
        (struct gt_cu_kernel *)gt_handles_find(&kernels, (uintptr_t)function);
    return kernel && kernel->edition == edition ? kernel : function ? describe(function) : NULL;
}

static uint64_t read_argument(const struct gt_cu_parameters *parameters, void *const *arguments,
                              size_t i)
{
    uint64_t wide = 0;
    uint32_t narrow = 0;
    if (arguments[i] && parameters->sizes[i] == sizeof wide) {
        memcpy(&wide, arguments[i], sizeof wide);
    } else if (arguments[i] && parameters->sizes[i] == sizeof narrow) {
        memcpy(&narrow, arguments[i], sizeof narrow);
    }
    return wide | narrow;
}

uint64_t gt_cu_fingerprint(const struct gt_cu_parameters *parameters, void *const *arguments)
{
    uint64_t fingerprint = 0;
    for (size_t i = 0; arguments && i < parameters->count; i++) {
        const uint64_t value = read_argument(parameters, arguments, i);
        fingerprint = value >> 32 ? fingerprint : gt_hash_mix(fingerprint, value);
    }
    return fingerprint;
}

void gt_cu_kernel_touch(const struct gt_cu_kernel *kernel, void *const *arguments)
{
    for (size_t i = 0; arguments && i < kernel->parameters.count; i++) {
        if (kernel->parameters.sizes[i] == sizeof(CUdeviceptr)) {
            gt_track_touched(read_argument(&kernel->parameters, arguments, i));
        }
    }
}

/* Drivers before 12.3 tell a kernel's name to nobody. */
static void note_look_up(const void *handle, const char *name, bool of_library)
{
    gt_client_lock();
    struct gt_cu_kernel *kernel = find_or_add((uintptr_t)handle);
    if (kernel) {
        if (kernel->edition == edition && kernel->identity != gt_hash_text(0, name)) {
            gt_cu_code_changed(); /* by some way that is not seen */
        }
        kernel->of_library = of_library;
        set_name(kernel, name);
    }
    gt_client_unlock();
}

CUresult hook_cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    static const char call[] = "cuModuleGetFunction";
    if (gt_cu_active() && gt_track_everything()) {
        gt_track_used(GT_HANDLE(GT_OBJECT_MODULE, module), call);
    }
    const CUresult status = gt_cu_next.cuModuleGetFunction(function, module, name);
    if (status == CUDA_SUCCESS && gt_cu_active()) {
        note_look_up(*function, name, false);
    }
    return gt_cu_result(call, status);
}

CUresult hook_cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name)
{
    const CUresult status = gt_cu_next.cuLibraryGetKernel(kernel, library, name);
    if (status == CUDA_SUCCESS && gt_cu_active()) {
        note_look_up(*kernel, name, true);
    }
    return status;
}

static CUresult loaded_module(const char *call, CUresult status, const CUmodule *module)
{
    gt_cu_overhead_changed();
    return gt_cu_made(call, status,
                      GT_HANDLE(GT_OBJECT_MODULE, status == CUDA_SUCCESS ? *module : NULL));
}

CUresult hook_cuModuleLoad(CUmodule *module, const char *path)
{
    return loaded_module("cuModuleLoad", gt_cu_next.cuModuleLoad(module, path), module);
}

CUresult hook_cuModuleLoadData(CUmodule *module, const void *image)
{
    return loaded_module("cuModuleLoadData", gt_cu_next.cuModuleLoadData(module, image), module);
}

CUresult hook_cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                                 CUjit_option *options, void **values)
{
    const CUresult status = gt_cu_next.cuModuleLoadDataEx(module, image, count, options, values);
    return loaded_module("cuModuleLoadDataEx", status, module);
}

CUresult hook_cuModuleLoadFatBinary(CUmodule *module, const void *image)
{
    const CUresult status = gt_cu_next.cuModuleLoadFatBinary(module, image);
    return loaded_module("cuModuleLoadFatBinary", status, module);
}

/* A library belongs to no context. */
static CUresult loaded_library(const char *call, CUresult status, const CUlibrary *library)
{
    if (status == CUDA_SUCCESS && gt_cu_active()) {
        gt_track_made(
            &(struct gt_made){.handle = GT_HANDLE(GT_OBJECT_MODULE, *library), .call = call});
    }
    return gt_cu_result(call, status);
}

CUresult hook_cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *jit_options,
                                void **jit_values, unsigned jit_count, CUlibraryOption *options,
                                void **values, unsigned count)
{
    const CUresult status = gt_cu_next.cuLibraryLoadData(library, image, jit_options, jit_values,
                                                         jit_count, options, values, count);
    return loaded_library("cuLibraryLoadData", status, library);
}

CUresult hook_cuLibraryLoadFromFile(CUlibrary *library, const char *path, CUjit_option *jit_options,
                                    void **jit_values, unsigned jit_count, CUlibraryOption *options,
                                    void **values, unsigned count)
{
    const CUresult status = gt_cu_next.cuLibraryLoadFromFile(library, path, jit_options, jit_values,
                                                             jit_count, options, values, count);
    return loaded_library("cuLibraryLoadFromFile", status, library);
}

/* Before the call, since the driver may give the handles to another thread at once. */
static void note_unloading(void)
{
    if (gt_cu_active()) {
        gt_client_lock();
        gt_cu_code_changed();
        gt_client_unlock();
        gt_cu_overhead_changed();
    }
}

CUresult hook_cuModuleUnload(CUmodule module)
{
    const struct gt_handle handle = GT_HANDLE(GT_OBJECT_MODULE, module);
    gt_cu_releasing("cuModuleUnload", handle);
    note_unloading();
    return gt_cu_released(handle, gt_cu_next.cuModuleUnload(module));
}

CUresult hook_cuLibraryUnload(CUlibrary library)
{
    const struct gt_handle handle = GT_HANDLE(GT_OBJECT_MODULE, library);
    gt_cu_releasing("cuLibraryUnload", handle);
    note_unloading();
    return gt_cu_released(handle, gt_cu_next.cuLibraryUnload(library));
}

#include "shim/opencl/driver.h"

#include <CL/cl_layer.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "client/client.h"
#include "device/opencl_vendors.h"
#include "shim/opencl/memory/evict.h"
#include "shim/opencl/patch.h"

#define MOST_TABLES 32

cl_icd_dispatch gt_cl_hooks;

/* Written only while the loader starts up, which it does once, before any other call. */
static union gt_cl_table below_layer;
static bool is_layer;
static struct gt_cl_patch *patches[MOST_TABLES];
static size_t patch_count;

const cl_icd_dispatch *gt_cl_driver(const void *object)
{
    for (size_t i = 0; object && i < patch_count; i++) {
        if (gt_cl_table_of(object) == &patches[i]->live->named) {
            return &patches[i]->original.named;
        }
    }
    return is_layer ? &below_layer.named : &patches[0]->original.named;
}

const cl_icd_dispatch *gt_cl_platform_driver(cl_platform_id platform)
{
    return is_layer ? &below_layer.named : gt_cl_driver(platform);
}

bool gt_cl_is_platform(cl_platform_id platform)
{
    cl_platform_id platforms[MOST_TABLES] = {0};
    /* Through a driver's table, the call has come by way of that very platform. */
    bool found = !is_layer;
    if (is_layer) {
        below_layer.named.clGetPlatformIDs(MOST_TABLES, platforms, NULL);
    }
    for (size_t i = 0; i < MOST_TABLES; i++) {
        found = found || platforms[i] == platform;
    }
    return found;
}

cl_platform_id gt_cl_default_platform(void)
{
    if (is_layer) {
        return NULL;
    }
    /* Such a loader sends the call to its first platform, and a hook cannot tell which that is. */
    cl_platform_id platform = patches[0]->platform;
    void *loader = dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (loader) {
        const cl_api_clGetPlatformIDs list =
            (cl_api_clGetPlatformIDs)dlsym(loader, "clGetPlatformIDs");
        if (list) {
            list(1, &platform, NULL);
        }
        dlclose(loader);
    }
    return platform;
}

static bool start(void)
{
    if (gt_cl_hooks.clFinish) {
        return true; /* by the other way in */
    }
    if (!gt_client_start()) {
        return false;
    }
    gt_cl_hook_queues(&gt_cl_hooks);
    gt_cl_hook_kernels(&gt_cl_hooks);
    gt_cl_hook_events(&gt_cl_hooks);
    gt_cl_hook_launches(&gt_cl_hooks);
    gt_cl_hook_transfers(&gt_cl_hooks);
    gt_cl_hook_extensions(&gt_cl_hooks);
    gt_cl_hook_placement(&gt_cl_hooks);
    gt_cl_hook_creation(&gt_cl_hooks);
    gt_cl_hook_queries(&gt_cl_hooks);
    gt_cl_hook_slicing(&gt_cl_hooks);
    gt_cl_hook_svm(&gt_cl_hooks);
    gt_cl_hook_interop(&gt_cl_hooks);
    gt_cl_hook_tracking(&gt_cl_hooks);
    gt_cl_eviction_start();
    return true;
}

static bool patch_platform(cl_platform_id platform)
{
    union gt_cl_table *live = (union gt_cl_table *)gt_cl_table_of(platform);
    for (size_t i = 0; i < patch_count; i++) {
        if (patches[i]->live == live) {
            return true;
        }
    }
    const bool has_room = patch_count < MOST_TABLES && live->named.clGetPlatformInfo;
    struct gt_cl_patch *patch = has_room ? calloc(1, sizeof *patch) : NULL;
    if (!patch) {
        return false;
    }
    patch->live = live;
    patch->platform = platform;
    patch->length = gt_cl_table_length(platform);
    memcpy(&patch->original, live, patch->length * sizeof(entry_point));
    patches[patch_count++] = patch;
    return gt_cl_patch_write(patch, (const union gt_cl_table *)&gt_cl_hooks);
}

static void patch_vendor(const char *name)
{
    void *library = dlopen(name, RTLD_NOW);
    const cl_api_clGetExtensionFunctionAddress look_up =
        library
            ? (cl_api_clGetExtensionFunctionAddress)dlsym(library, "clGetExtensionFunctionAddress")
            : NULL;
    const clIcdGetPlatformIDsKHR_fn get_platforms =
        look_up ? (clIcdGetPlatformIDsKHR_fn)look_up("clIcdGetPlatformIDsKHR") : NULL;
    cl_platform_id platforms[MOST_TABLES];
    cl_uint count = 0;
    if (!get_platforms || get_platforms(0, NULL, &count) != CL_SUCCESS || count == 0 ||
        get_platforms(GT_MIN(count, MOST_TABLES), platforms, NULL) != CL_SUCCESS) {
        return;
    }
    for (cl_uint i = 0; i < GT_MIN(count, MOST_TABLES); i++) {
        if (!patch_platform(platforms[i])) {
            gt_warn("process %d uses %s unmanaged: its dispatch table cannot be changed; "
                    "use a loader that has layers, such as ocl-icd 2.3",
                    getpid(), name);
        }
    }
}

static cl_int CL_API_CALL list_no_platforms(cl_uint capacity GT_UNUSED,
                                            cl_platform_id *platforms GT_UNUSED, cl_uint *count)
{
    static bool done;
    struct gt_vendors *vendors = done || is_layer || !start() ? NULL : malloc(sizeof *vendors);
    done = true;
    if (vendors) {
        gt_opencl_vendors(vendors);
        for (size_t i = 0; i < vendors->count; i++) {
            patch_vendor(vendors->libraries[i]);
        }
        free(vendors);
    }
    if (count) {
        *count = 0;
    }
    return CL_PLATFORM_NOT_FOUND_KHR;
}

GT_EXPORT void *CL_API_CALL clGetExtensionFunctionAddress(const char *func_name)
{
    return strcmp(func_name, "clIcdGetPlatformIDsKHR") == 0 ? (void *)list_no_platforms : NULL;
}

GT_EXPORT cl_int CL_API_CALL clGetLayerInfo(cl_layer_info param_name, size_t param_value_size,
                                            void *param_value, size_t *param_value_size_ret)
{
    static const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    static const char name[] = "gputurn " GT_VERSION;
    const bool wants_name = param_name == CL_LAYER_NAME;
    const size_t size = wants_name ? sizeof name : sizeof version;
    if ((!wants_name && param_name != CL_LAYER_API_VERSION) ||
        (param_value && param_value_size < size)) {
        return CL_INVALID_VALUE;
    }
    if (param_value) {
        memcpy(param_value, wants_name ? (const void *)name : &version, size);
    }
    if (param_value_size_ret) {
        *param_value_size_ret = size;
    }
    return CL_SUCCESS;
}

/* Going straight to a driver would skip any layer between this one and it. */
static bool is_next_to_drivers(void)
{
    const char *layers = getenv("OPENCL_LAYERS");
    const char *own = layers ? strstr(layers, GT_OPENCL_SHIM) : NULL;
    return own && own < layers + strcspn(layers, ":");
}

/* A library with a loader of its own may only be handed objects, and then never loads layers. */
static void patch_below_layer(void)
{
    cl_platform_id platforms[MOST_TABLES] = {0};
    if (is_next_to_drivers()) {
        below_layer.named.clGetPlatformIDs(MOST_TABLES, platforms, NULL);
    }
    for (size_t i = 0; i < MOST_TABLES && platforms[i]; i++) {
        patch_platform(platforms[i]);
    }
    for (size_t i = 0; i < patch_count; i++) {
        const cl_icd_dispatch *original = &patches[i]->original.named;
        union gt_cl_table wanted = {.named = platforms[0] ? gt_cl_hooks : *original};
        /* These go through the loader, which has its own say in them, and must not come back. */
        wanted.named.clGetDeviceIDs = original->clGetDeviceIDs;
        wanted.named.clCreateContextFromType = original->clCreateContextFromType;
        wanted.named.clGetExtensionFunctionAddress = original->clGetExtensionFunctionAddress;
        wanted.named.clGetExtensionFunctionAddressForPlatform =
            original->clGetExtensionFunctionAddressForPlatform;
        gt_cl_patch_write(patches[i], &wanted);
    }
    patch_count = platforms[0] ? patch_count : 0;
}

GT_EXPORT cl_int CL_API_CALL clInitLayer(cl_uint num_entries,
                                         const cl_icd_dispatch *target_dispatch,
                                         cl_uint *num_entries_ret,
                                         const cl_icd_dispatch **layer_dispatch_ret)
{
    const size_t length = GT_MIN(num_entries, ENTRIES);
    /* A second loader in the process has the same drivers below it as the first. */
    if (!is_layer) {
        if (!start()) {
            return CL_INVALID_OPERATION;
        }
        memcpy(&below_layer, target_dispatch, length * sizeof(entry_point));
        is_layer = true;
        patch_below_layer();
    }
    *num_entries_ret = (cl_uint)length;
    *layer_dispatch_ret = &gt_cl_hooks;
    return CL_SUCCESS;
}

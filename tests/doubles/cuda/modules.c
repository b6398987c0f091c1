/*
 * Modules and libraries. PTX is not run: it is searched for the names of its kernels. Those of
 * tests/programs/cuda/kernels.c are known by name and done in C, and any other does nothing.
 */
#include "work.h"

struct module {
    struct object object;
    char *text;
};

static const struct {
    const char *name;
    enum behaviour behaviour;
} known[] = {
    {"stir", STIR},         {"bulk_proof", STIR}, {"block_proof", STIR},
    {"add_ramp", ADD_RAMP}, {"meet", MEET},       {"nccl_meet", MEET},
};

/* A library belongs to no context, and so do its kernels. */
static CUresult load(struct module **module, const char *image, struct context *context)
{
    REQUIRE(module && image, INVALID_VALUE);
    REQUIRE(strstr(image, ".version"), INVALID_IMAGE);
    *module = NEW(module, MODULE, context);
    (*module)->text = memcpy(allocate(strlen(image) + 1), image, strlen(image) + 1);
    return CUDA_SUCCESS;
}

static void unload(struct module *module)
{
    EACH (function, function, FUNCTION) {
        if (function->object.live && function->module == module) {
            recycle(&function->object);
        }
    }
    free(module->text);
    recycle(&module->object);
}

void unload_modules(const struct context *context)
{
    EACH (module, module, MODULE) {
        if (module->object.context == context) {
            unload(module);
        }
    }
    EACH (function, function, FUNCTION) {
        if (function->object.context == context) {
            recycle(&function->object);
        }
    }
}

static CUresult find(struct function **found, struct module *module, const char *name,
                     struct context *context)
{
    char entry[sizeof(*found)->name + 16];
    REQUIRE(found && name && strlen(name) < sizeof(*found)->name, INVALID_VALUE);
    snprintf(entry, sizeof entry, ".entry %s(", name);
    REQUIRE(strstr(module->text, entry), NOT_FOUND);
    EACH (function, function, FUNCTION) {
        if (function->object.live && function->module == module &&
            function->object.context == context && strcmp(function->name, name) == 0) {
            *found = function;
            return CUDA_SUCCESS;
        }
    }
    struct function *function = *found = NEW(function, FUNCTION, context);
    function->module = module;
    memcpy(function->name, name, strlen(name) + 1);
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (strcmp(known[i].name, name) == 0) {
            function->behaviour = known[i].behaviour;
        }
    }
    return CUDA_SUCCESS;
}

CUresult ModuleLoadData(CUmodule *module, const void *image)
{
    return load(module, image, current_context());
}

CUresult ModuleLoadDataEx(CUmodule *module, const void *image, UNUSED unsigned count,
                          UNUSED CUjit_option *options, UNUSED void **values)
{
    return load(module, image, current_context());
}

CUresult LibraryLoadData(CUlibrary *library, const void *image, UNUSED CUjit_option *options,
                         UNUSED void **values, UNUSED unsigned count, UNUSED CUlibraryOption *more,
                         UNUSED void **more_values, UNUSED unsigned more_count)
{
    return load(library, image, NULL);
}

CUresult ModuleUnload(CUmodule module)
{
    REQUIRE(is_live(module, MODULE) && module->object.context, INVALID_HANDLE);
    drain(module->object.context);
    unload(module);
    return CUDA_SUCCESS;
}

CUresult LibraryUnload(CUlibrary library)
{
    REQUIRE(is_live(library, MODULE) && !library->object.context, INVALID_HANDLE);
    unload(library);
    return CUDA_SUCCESS;
}

CUresult ModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    REQUIRE(is_live(module, MODULE) && module->object.context, INVALID_HANDLE);
    return find(function, module, name, module->object.context);
}

CUresult LibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name)
{
    REQUIRE(is_live(library, MODULE) && !library->object.context, INVALID_HANDLE);
    return find(kernel, library, name, NULL);
}

/* Launches take either; nothing else takes a kernel for a function, or the reverse. */
static CUresult check(const struct function *function, bool of_library)
{
    REQUIRE(is_live(function, FUNCTION) && !function->object.context == of_library, INVALID_HANDLE);
    return CUDA_SUCCESS;
}

CUresult KernelGetFunction(CUfunction *function, CUkernel kernel)
{
    TRY(check(kernel, true));
    return find(function, kernel->module, kernel->name, current_context());
}

static CUresult get_name(const char **name, const struct function *function, bool of_library)
{
    TRY(check(function, of_library));
    REQUIRE(name, INVALID_VALUE);
    *name = function->name;
    return CUDA_SUCCESS;
}

CUresult FuncGetName(const char **name, CUfunction function)
{
    return get_name(name, function, false);
}

CUresult KernelGetName(const char **name, CUkernel kernel)
{
    return get_name(name, kernel, true);
}

static CUresult get_parameter(const struct function *function, bool of_library, size_t index,
                              size_t *offset, size_t *size)
{
    static const size_t starts[] = {0, 8, 16, 24, 28, sizeof(struct kernel_arguments)};
    TRY(check(function, of_library));
    REQUIRE(offset && function->behaviour != NOTHING && index + 1 < sizeof starts / sizeof *starts,
            INVALID_VALUE);
    *offset = starts[index];
    if (size) {
        *size = starts[index + 1] - starts[index];
    }
    return CUDA_SUCCESS;
}

CUresult FuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size)
{
    return get_parameter(function, false, index, offset, size);
}

CUresult KernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset, size_t *size)
{
    return get_parameter(kernel, true, index, offset, size);
}

CUresult FuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function)
{
    TRY(check(function, false));
    REQUIRE(value, INVALID_VALUE);
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
    return CUDA_SUCCESS;
}

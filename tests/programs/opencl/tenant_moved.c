/* Everything about a memory object that has to survive its eviction. */
#include "tenant.h"

#include <CL/cl_ext.h>
#include <semaphore.h>
#include <stdlib.h>

static const size_t corner[3];

static void arguments(void)
{
    cl_int status = CL_SUCCESS;
    cl_mem written = filled_buffer(0, MIB);
    cl_mem copied = filled_buffer(CL_MEM_COPY_HOST_PTR, MIB);
    cl_mem blank =
        clCreateBufferWithProperties(home.context, (cl_mem_properties[]){0}, 0, MIB, NULL, &status);
    MUST(status);
    cl_kernel kernel = ramp_for(written);
    cl_kernel early_clone = clCloneKernel(kernel, &status);
    MUST(status);
    cl_kernel redirected = ramp_for(written);
    MUST(clSetKernelArg(redirected, 0, sizeof(cl_mem), &copied));
    round_trip();
    cl_kernel late_clone = clCloneKernel(kernel, &status);
    MUST(status);
    for (int trip = 0; trip < 2; trip++) {
        run_ramp(home_queue, late_clone, MIB, NULL);
        run_ramp(home_queue, early_clone, MIB, NULL);
        run_ramp(home_queue, kernel, MIB, NULL);
        run_ramp(home_queue, redirected, MIB, NULL);
        round_trip();
    }
    MUST(clEnqueueCopyBuffer(home_queue, written, blank, 0, 0, MIB, 0, NULL, NULL));
    show("written", written);
    show("copied", copied);
    show("blank", blank);
}

static void many_arguments(void)
{
    cl_program program = build_program(
        home.context,
        "#define P(x) global uint *x\n"
        "kernel void sum(P(a), P(b), P(c), P(d), P(e), P(f), P(g), P(h), P(j), P(k), P(none)) {\n"
        "    size_t i = get_global_id(0);\n"
        "    a[i] += b[i] + c[i] + d[i] + e[i] + f[i] + g[i] + h[i] + j[i] + k[i] + !none;\n"
        "}\n");
    cl_kernel kernel = new_kernel(program, "sum");
    cl_mem buffers[11] = {0};
    for (cl_uint i = 0; i < COUNT(buffers); i++) {
        buffers[i] = i < 10 ? filled_buffer(0, MIB / 2) : NULL;
        MUST(clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]));
    }
    round_trip();
    run_ramp(home_queue, kernel, MIB / 2, NULL);
    show("sum", buffers[0]);
}

static cl_mem image_over(cl_mem buffer, size_t pixels)
{
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = pixels, .buffer = buffer};
    return new_image(0, &shape, NULL);
}

static void show_image(const char *label, cl_mem image, const size_t region[3])
{
    const size_t size = region[0] * region[1] * region[2] * sizeof(cl_uint);
    cl_mem copy = filled_buffer(0, size);
    MUST(clEnqueueCopyImageToBuffer(home_queue, image, copy, corner, region, 0, 0, NULL, NULL));
    show(label, copy);
    MUST(clReleaseMemObject(copy));
}

static void views(void)
{
    cl_mem parent = filled_buffer(0, 2 * (size_t)MIB);
    cl_mem upper = part_of(parent, MIB, MIB);
    cl_mem doomed = part_of(parent, 0, KIB);
    cl_mem image = image_over(parent, 2 * (size_t)MIB_WORDS);
    cl_kernel kernel = ramp_for(upper);
    MUST(clReleaseMemObject(parent));
    go_away();
    MUST(clReleaseMemObject(doomed));
    cl_mem found = NULL;
    MUST(clGetImageInfo(image, CL_IMAGE_BUFFER, sizeof found, &found, NULL));
    TELL(found == parent);
    MUST(clGetMemObjectInfo(upper, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof found, &found, NULL));
    TELL(found == parent);
    MUST(clRetainMemObject(found));
    may_return();
    cl_kernel overlapping = ramp_for(part_of(found, MIB / 2, MIB));
    run_ramp(home_queue, kernel, MIB, NULL);
    round_trip();
    run_ramp(home_queue, overlapping, MIB, NULL);
    show("parent", found);
    cl_uint pixels[4] = {0};
    MUST(clEnqueueReadImage(home_queue, image, CL_TRUE, (size_t[]){MIB_WORDS, 0, 0},
                            (size_t[]){COUNT(pixels), 1, 1}, 0, 0, pixels, 0, NULL, NULL));
    TELL(hash_bytes(pixels, sizeof pixels));
}

static void images(void)
{
    static const struct {
        cl_mem_object_type type;
        size_t region[3];
    } kinds[] = {
        {CL_MEM_OBJECT_IMAGE1D, {4096, 1, 1}},   {CL_MEM_OBJECT_IMAGE1D_ARRAY, {1024, 60, 1}},
        {CL_MEM_OBJECT_IMAGE2D, {768, 512, 1}},  {CL_MEM_OBJECT_IMAGE2D_ARRAY, {256, 24, 5}},
        {CL_MEM_OBJECT_IMAGE3D, {256, 100, 12}},
    };
    const cl_mem_flags access[] = {CL_MEM_READ_ONLY, CL_MEM_HOST_NO_ACCESS};
    cl_mem made[COUNT(access)][COUNT(kinds)];
    for (size_t a = 0; a < COUNT(access); a++) {
        for (size_t k = 0; k < COUNT(kinds); k++) {
            const size_t *region = kinds[k].region;
            const bool is_row_array = kinds[k].type == CL_MEM_OBJECT_IMAGE1D_ARRAY;
            const cl_image_desc shape = {.image_type = kinds[k].type,
                                         .image_width = region[0],
                                         .image_height = region[1],
                                         .image_depth = region[2],
                                         .image_array_size = region[is_row_array ? 1 : 2]};
            cl_uint *pixels = new_contents(region[0] * region[1] * region[2] * sizeof *pixels);
            made[a][k] = new_image(access[a] | CL_MEM_COPY_HOST_PTR, &shape, pixels);
            MUST(clEnqueueFillImage(home_queue, made[a][k], (cl_uint[]){1, 2, 3, 4}, corner,
                                    (size_t[]){9, 1, 1}, 0, NULL, NULL));
            free(pixels);
        }
    }
    round_trip();
    for (size_t a = 0; a < COUNT(access); a++) {
        for (size_t k = 0; k < COUNT(kinds); k++) {
            show_image("image", made[a][k], kinds[k].region);
        }
    }
}

static void host_access(void)
{
    const cl_mem_flags access[] = {CL_MEM_HOST_NO_ACCESS, CL_MEM_HOST_READ_ONLY,
                                   CL_MEM_HOST_WRITE_ONLY};
    const size_t size = 2 * (size_t)MIB + KIB;
    cl_mem buffers[COUNT(access)];
    for (size_t i = 0; i < COUNT(access); i++) {
        buffers[i] = filled_buffer(access[i] | CL_MEM_COPY_HOST_PTR, size);
        run_ramp(home_queue, ramp_for(buffers[i]), size, NULL);
    }
    round_trip();
    for (size_t i = 0; i < COUNT(access); i++) {
        cl_uint word = 0;
        show("buffer", buffers[i]);
        TELL(clEnqueueReadBuffer(home_queue, buffers[i], CL_TRUE, 0, 4, &word, 0, NULL, NULL));
        TELL(clEnqueueWriteBuffer(home_queue, buffers[i], CL_TRUE, 0, 4, &word, 0, NULL, NULL));
    }
}

/* Handles differ between runs, so they are shown by what they are equal to. */
static void describe(cl_mem memory, cl_mem parent, bool is_image)
{
    const cl_uint last = is_image ? CL_IMAGE_NUM_SAMPLES : CL_MEM_PROPERTIES;
    for (cl_uint name = CL_MEM_TYPE; name <= last; name++) {
        name = name == CL_MEM_PROPERTIES + 1 ? CL_IMAGE_FORMAT : name;
        uintptr_t value = 0;
        size_t size = 0;
        const cl_int status = (name < CL_IMAGE_FORMAT ? clGetMemObjectInfo : clGetImageInfo)(
            memory, name, sizeof value, &value, &size);
        value = value == (uintptr_t)home.context      ? 1
                : value && value == (uintptr_t)parent ? 2
                                                      : value;
        printf("%x=%d/%zu/%zx ", name, status, size, (size_t)value);
    }
    putchar('\n');
}

static void queries(void)
{
    const cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_mem plain = clCreateBuffer(home.context, 0, MIB, NULL, NULL);
    cl_mem listed = clCreateBufferWithProperties(home.context, (cl_mem_properties[]){0},
                                                 CL_MEM_WRITE_ONLY, MIB, NULL, NULL);
    cl_mem copied = filled_buffer(CL_MEM_COPY_HOST_PTR, MIB);
    cl_mem part = part_of(plain, 4096, 4096);
    cl_mem image = clCreateImage2D(home.context, 0, &format, 256, 256, 0, NULL, NULL);
    MUST(clRetainMemObject(listed));
    for (int stage = 0; stage < 3; stage++) {
        if (stage == 1) {
            MUST(clEnqueueCopyBuffer(home_queue, copied, plain, 0, 0, MIB, 0, NULL, NULL));
            MUST(clEnqueueCopyBufferToImage(home_queue, copied, image, 0, corner,
                                            (size_t[]){256, 256, 1}, 0, NULL, NULL));
            /* PoCL drops a command's references after it completes, but before it runs the next. */
            MUST(clReleaseMemObject(filled_buffer(0, KIB)));
            go_away();
        } else if (stage == 2) {
            may_return();
            cl_mem all[] = {plain, listed, copied, image};
            for (size_t i = 0; i < COUNT(all); i++) {
                char little = 0;
                TELL(clGetMemObjectInfo(all[i], CL_MEM_SIZE, sizeof little, &little, NULL));
            }
        }
        describe(plain, NULL, false);
        describe(listed, NULL, false);
        describe(copied, NULL, false);
        describe(part, plain, false);
        describe(image, NULL, true);
    }
    describe(part_of(plain, 0, 4096), plain, false);
}

struct farewell {
    const char *name;
    cl_mem memory;
};

static sem_t farewells;

static void CL_CALLBACK say_farewell(cl_mem memory, void *data)
{
    const struct farewell *farewell = data;
    printf("%s is gone, by its own handle: %d\n", farewell->name, memory == farewell->memory);
    sem_post(&farewells);
}

static void await_farewells(int count)
{
    while (count > 0) {
        count -= sem_wait(&farewells) == 0;
    }
}

static void destructors(void)
{
    sem_init(&farewells, 0, 0);
    cl_mem stays = filled_buffer(CL_MEM_COPY_HOST_PTR, MIB);
    cl_mem parent = filled_buffer(CL_MEM_COPY_HOST_PTR, MIB);
    cl_mem part = part_of(parent, 0, KIB);
    struct farewell all[] = {
        {"first", stays}, {"second", stays}, {"parent", parent}, {"part", part}};
    for (size_t i = 0; i < COUNT(all); i++) {
        MUST(clSetMemObjectDestructorCallback(all[i].memory, say_farewell, &all[i]));
    }
    TELL(clSetMemObjectDestructorCallback(stays, NULL, NULL));
    go_away();
    TELL(clReleaseMemObject(parent));
    MUST(clReleaseMemObject(part));
    await_farewells(2);
    may_return();
    show("stays", stays);
    MUST(clReleaseMemObject(stays));
    await_farewells(2);
}

static void CL_CALLBACK context_gone(cl_context context, void *semaphore)
{
    (void)context;
    sem_post(semaphore);
}

/* Nothing but the buffer keeps its context alive. */
static void orphan(void)
{
    sem_init(&farewells, 0, 0);
    MUST(clSetContextDestructorCallback(home.context, context_gone, &farewells));
    cl_mem buffer = filled_buffer(CL_MEM_COPY_HOST_PTR, MIB);
    MUST(clReleaseCommandQueue(home_queue));
    close_rig(&home);
    round_trip();
    TELL(sem_trywait(&farewells));
    MUST(clGetMemObjectInfo(buffer, CL_MEM_CONTEXT, sizeof home.context, &home.context, NULL));
    home_queue = new_queue(&home, 0);
    show("buffer", buffer);
    MUST(clReleaseCommandQueue(home_queue));
    go_away();
    MUST(clReleaseMemObject(buffer));
    await_farewells(1);
    may_return();
}

/* Its queue and buffers go on being used. One has no contents yet when it moves. */
static void released_context(void)
{
    cl_mem fresh = clCreateBuffer(home.context, 0, MIB, NULL, NULL);
    cl_uint references = 0;
    MUST(clGetContextInfo(home.context, CL_CONTEXT_REFERENCE_COUNT, sizeof references, &references,
                          NULL));
    TELL(references);
    cl_mem used = filled_buffer(0, MIB);
    close_rig(&home);
    round_trip();
    MUST(clEnqueueCopyBuffer(home_queue, used, fresh, 0, 0, MIB, 0, NULL, NULL));
    TELL(hash_buffer(home_queue, fresh, MIB));
}

struct native_block {
    cl_uint addend;
    cl_uint *words;
};

static void CL_CALLBACK add_natively(void *argument)
{
    const struct native_block *block = argument;
    for (size_t i = 0; i < MIB_WORDS; i++) {
        block->words[i] += block->addend;
    }
}

static void native_kernel(void)
{
    cl_mem buffer = filled_buffer(0, MIB);
    struct native_block block = {7, (cl_uint *)buffer};
    round_trip();
    MUST(clEnqueueNativeKernel(home_queue, add_natively, &block, sizeof block, 1, &buffer,
                               (const void *[]){&block.words}, 0, NULL, NULL));
    TELL(block.words == (cl_uint *)buffer);
    round_trip();
    MUST(clEnqueueMigrateMemObjects(home_queue, 1, &buffer, 0, 0, NULL, NULL));
    show("buffer", buffer);
}

#define EXTENSION(name) \
    ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform_of(home.device), #name))
typedef cl_int (*clSetContentSizeBufferPoCL_fn)(cl_mem buffer, cl_mem size);

/* One MiB of each of six kinds that must stay, and two that need not. */
static void pinned(void)
{
    cl_int status = CL_SUCCESS;
    cl_mem movable = filled_buffer(0, 2 * (size_t)MIB);
    cl_mem launched = filled_buffer(0, MIB);
    cl_mem filled = filled_buffer(0, MIB);
    cl_kernel kernel = ramp_for(launched);
    round_trip();

    cl_command_buffer_khr commands =
        EXTENSION(clCreateCommandBufferKHR)(1, &home_queue, NULL, &status);
    MUST(status);
    MUST(EXTENSION(clCommandNDRangeKernelKHR)(commands, NULL, NULL, kernel, 1, NULL,
                                              &(size_t){MIB_WORDS}, &(size_t){256}, 0, NULL, NULL,
                                              NULL));
    MUST(EXTENSION(clCommandFillBufferKHR)(commands, NULL, filled, &(cl_uint){5}, 4, KIB, KIB, 0,
                                           NULL, NULL, NULL));
    MUST(EXTENSION(clFinalizeCommandBufferKHR)(commands));
    cl_mem sized = filled_buffer(0, MIB - KIB);
    MUST(EXTENSION(clSetContentSizeBufferPoCL)(sized, filled_buffer(0, KIB)));
    cl_mem mapped = filled_buffer(0, MIB);
    cl_uint *window = clEnqueueMapBuffer(home_queue, mapped, CL_TRUE, CL_MAP_WRITE, 0, KIB, 0, NULL,
                                         NULL, &status);
    MUST(status);
    cl_mem lent =
        clCreateBuffer(home.context, CL_MEM_USE_HOST_PTR, MIB, new_contents(MIB), &status);
    MUST(status);
    run_ramp(home_queue, ramp_for(lent), MIB, NULL);
    void *shared = clSVMAlloc(home.context, CL_MEM_READ_WRITE, MIB, 0);
    TELL(shared != NULL);
    go_away();
    window[1] = 77;
    MUST(EXTENSION(clEnqueueCommandBufferKHR)(0, NULL, commands, 0, NULL, NULL));
    MUST(clEnqueueUnmapMemObject(home_queue, mapped, window, 0, NULL, NULL));
    MUST(clFinish(home_queue));
    may_return();
    round_trip();
    show("movable", movable);
    show("launched", launched);
    show("filled", filled);
    show("mapped", mapped);
    show("lent", lent);
}

/* Setting a pointer ends the argument's tie to the buffer that it had before. */
static void pointer_argument(void)
{
    cl_mem buffer = filled_buffer(0, MIB);
    cl_kernel kernel = ramp_for(buffer);
    cl_uint *shared = clSVMAlloc(home.context, CL_MEM_READ_WRITE, MIB, 0);
    MUST(clEnqueueSVMMemFill(home_queue, shared, &(cl_uint){3}, 4, MIB, 0, NULL, NULL));
    MUST(clSetKernelArgSVMPointer(kernel, 0, shared));
    round_trip();
    show("buffer", buffer);
    run_ramp(home_queue, kernel, MIB, NULL);
    show("buffer", buffer);
    MUST(clEnqueueSVMMap(home_queue, CL_TRUE, CL_MAP_READ, shared, MIB, 0, NULL, NULL));
    TELL(hash_bytes(shared, MIB));
}

const struct tenancy moved_cases[] = {
    {"arguments", arguments},
    {"many-arguments", many_arguments},
    {"views", views},
    {"images", images},
    {"host-access", host_access},
    {"queries", queries},
    {"destructors", destructors},
    {"orphan", orphan},
    {"released-context", released_context},
    {"native-kernel", native_kernel},
    {"pinned", pinned},
    {"pointer-argument", pointer_argument},
    {0},
};

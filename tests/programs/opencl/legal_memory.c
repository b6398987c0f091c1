/* Every kind of memory and of transfer, each queued behind kernels whose result it needs. */
#include <stdatomic.h>
#include <string.h>

#include "legal.h"

enum {
    SIDE = 8,
    ROW_BYTES = SIDE * sizeof(cl_uint),
};

static const size_t corner[3] = {0, 0, 0};
static const size_t inside[3] = {2, 2, 0};

static void buffer_transfers(void)
{
    enum {
        SIZE = 4 << 20
    };
    struct lane lane = first_lane(0);
    cl_mem first = new_buffer(lane.rig.context, SIZE);
    cl_mem second = new_buffer(lane.rig.context, SIZE);
    for (cl_uint i = 0; i < 12; i++) {
        const size_t offset = (size_t)i * 2 * STATE_BYTES;
        stir_many(&lane.stirrer, lane.queue, 4, 0.5);
        MUST(clEnqueueFillBuffer(lane.queue, first, &i, sizeof i, offset, SIZE - offset, 0, NULL,
                                 NULL));
        MUST(clEnqueueCopyBuffer(lane.queue, lane.stirrer.state, first, 0, offset, STATE_BYTES, 0,
                                 NULL, NULL));
        MUST(clEnqueueCopyBuffer(lane.queue, first, second, 0, 0, SIZE, 0, NULL, NULL));
    }
    /* The memory behind a blocking write is the program's again as soon as the call returns. */
    char text[] = "written";
    SHOW(clEnqueueWriteBuffer(lane.queue, second, CL_TRUE, 1, sizeof text, text, 0, NULL, NULL));
    explicit_bzero(text, sizeof text);
    SHOW(hash_buffer(lane.queue, second, SIZE));
}

static void rectangles(void)
{
    struct lane lane = first_lane(0);
    cl_mem other = new_buffer(lane.rig.context, STATE_BYTES);
    const size_t region[3] = {12, 3, 1};
    cl_uint words[STATE_WORDS] = {0};
    pile_up(&lane);
    SHOW(clEnqueueCopyBufferRect(lane.queue, lane.stirrer.state, other, corner, inside, region,
                                 ROW_BYTES, 0, ROW_BYTES, 0, 0, NULL, NULL));
    SHOW(clEnqueueReadBufferRect(lane.queue, other, CL_FALSE, inside, corner, region, ROW_BYTES, 0,
                                 ROW_BYTES, 0, words, 0, NULL, NULL));
    pile_up(&lane);
    SHOW(clEnqueueWriteBufferRect(lane.queue, lane.stirrer.state, CL_FALSE, inside, corner, region,
                                  ROW_BYTES, 0, ROW_BYTES, 0, words, 0, NULL, NULL));
    show_state(&lane);
    SHOW(hash_bytes(words, sizeof words));
}

static void map_for_writing(void)
{
    struct lane lane = first_lane(0);
    for (cl_uint round = 0; round < 3; round++) {
        pile_up(&lane);
        cl_int status = CL_SUCCESS;
        cl_event mapped = NULL;
        cl_uint *words =
            clEnqueueMapBuffer(lane.queue, lane.stirrer.state, CL_FALSE, CL_MAP_READ | CL_MAP_WRITE,
                               0, STATE_BYTES, 0, NULL, &mapped, &status);
        MUST(status);
        MUST(clWaitForEvents(1, &mapped));
        words[round] += words[round + 1];
        SHOW(clEnqueueUnmapMemObject(lane.queue, lane.stirrer.state, words, 0, NULL, NULL));
    }
    show_state(&lane);
}

static void host_pointer(void)
{
    static _Alignas(4096) cl_uint words[STATE_WORDS] = {1, 2, 3};
    struct lane lane = first_lane(0);
    cl_int status = CL_SUCCESS;
    lane.stirrer.state =
        clCreateBuffer(lane.rig.context, CL_MEM_USE_HOST_PTR, sizeof words, words, &status);
    MUST(status);
    pile_up(&lane);
    SHOW(clEnqueueMapBuffer(lane.queue, lane.stirrer.state, CL_TRUE, CL_MAP_READ, 0, sizeof words,
                            0, NULL, NULL, &status) == words);
    SHOW(hash_bytes(words, sizeof words));
}

static void CL_CALLBACK buffer_gone(cl_mem buffer, void *semaphore)
{
    (void)buffer;
    sem_post(semaphore);
}

static void sub_buffer_outlives_parent(void)
{
    static sem_t gone;
    sem_init(&gone, 0, 0);
    struct lane lane = first_lane(0);
    cl_mem parent = new_buffer(lane.rig.context, 1 << 20);
    MUST(clSetMemObjectDestructorCallback(parent, buffer_gone, &gone));
    cl_int status = CL_SUCCESS;
    const cl_buffer_region region = {4096, STATE_BYTES};
    lane.stirrer.state =
        clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &status);
    MUST(status);
    cl_mem reported = NULL;
    MUST(clGetMemObjectInfo(lane.stirrer.state, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof reported,
                            &reported, NULL));
    SHOW(reported == parent);
    pile_up(&lane);
    SHOW(clReleaseMemObject(parent));
    pile_up(&lane);
    show_state(&lane);
    SHOW(sem_trywait(&gone));
    release_stirrer(&lane.stirrer);
    await_post(&gone);
}

static cl_mem new_image(cl_context context)
{
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE, .image_height = SIDE};
    cl_int status = CL_SUCCESS;
    cl_mem image = clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, &status);
    MUST(status);
    return image;
}

static void images(void)
{
    struct lane lane = first_lane(0);
    cl_mem first = new_image(lane.rig.context);
    cl_mem second = new_image(lane.rig.context);
    const size_t whole[3] = {SIDE, SIDE, 1};
    const size_t patch[3] = {3, 3, 1};
    const cl_uint colour[4] = {1, 2, 3, 4};
    cl_uint pixels[SIDE * SIDE] = {0};
    cl_command_queue queue = lane.queue;

    pile_up(&lane);
    SHOW(clEnqueueCopyBufferToImage(queue, lane.stirrer.state, first, 0, corner, whole, 0, NULL,
                                    NULL));
    SHOW(clEnqueueFillImage(queue, first, colour, inside, patch, 0, NULL, NULL));
    SHOW(clEnqueueCopyImage(queue, first, second, corner, corner, whole, 0, NULL, NULL));
    SHOW(clEnqueueReadImage(queue, second, CL_FALSE, corner, whole, 0, 0, pixels, 0, NULL, NULL));
    pile_up(&lane);
    SHOW(clEnqueueWriteImage(queue, second, CL_FALSE, inside, patch, 0, 0, pixels, 0, NULL, NULL));
    SHOW(clEnqueueCopyImageToBuffer(queue, second, lane.stirrer.state, corner, whole, 0, 0, NULL,
                                    NULL));
    cl_int status = CL_SUCCESS;
    size_t pitch = 0;
    void *mapped = clEnqueueMapImage(queue, second, CL_TRUE, CL_MAP_READ, corner, whole, &pitch,
                                     NULL, 0, NULL, NULL, &status);
    MUST(status);
    SHOW(hash_bytes(mapped, ROW_BYTES));
    SHOW(clEnqueueUnmapMemObject(queue, second, mapped, 0, NULL, NULL));
    show_state(&lane);
}

static void shared_virtual_memory(void)
{
    struct lane lane = first_lane(0);
    void *first = clSVMAlloc(lane.rig.context, CL_MEM_READ_WRITE, STATE_BYTES, 0);
    void *second = clSVMAlloc(lane.rig.context, CL_MEM_READ_WRITE, STATE_BYTES, 0);
    if (!first || !second) {
        die("no shared virtual memory");
    }
    const cl_uint pattern = 7;
    const size_t items = STATE_WORDS;
    const size_t group = 1;
    pile_up(&lane);
    SHOW(clEnqueueSVMMemFill(lane.queue, first, &pattern, sizeof pattern, STATE_BYTES, 0, NULL,
                             NULL));
    for (int i = 0; i < 40; i++) {
        prepare_stir(&lane.stirrer, 0.5);
        MUST(clSetKernelArgSVMPointer(lane.stirrer.kernel, 0, first));
        MUST(clEnqueueNDRangeKernel(lane.queue, lane.stirrer.kernel, 1, NULL, &items, &group, 0,
                                    NULL, NULL));
    }
    SHOW(clEnqueueSVMMemcpy(lane.queue, CL_FALSE, second, first, STATE_BYTES, 0, NULL, NULL));
    SHOW(clEnqueueSVMMigrateMem(lane.queue, 1, (const void *[]){second}, NULL, 0, 0, NULL, NULL));
    SHOW(clEnqueueSVMFree(lane.queue, 1, &first, NULL, NULL, 0, NULL, NULL));
    SHOW(clEnqueueSVMMap(lane.queue, CL_FALSE, CL_MAP_READ, second, STATE_BYTES, 0, NULL, NULL));
    SHOW(clFinish(lane.queue));
    SHOW(hash_bytes(second, STATE_BYTES));
    SHOW(clEnqueueSVMUnmap(lane.queue, second, 0, NULL, NULL));
    show_state(&lane);
    clSVMFree(lane.rig.context, second);
}

/* The first kernel ends only after the host has seen another queue's work finish. */
static void kernel_waits_for_host(void)
{
    struct lane spinner = first_lane(0);
    struct lane lane = new_lane(&spinner.rig, 0);
    atomic_int *flags = clSVMAlloc(
        lane.rig.context, CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS, 2 * sizeof *flags, 0);
    if (!flags) {
        die("no shared virtual memory with atomics");
    }
    flags[0] = flags[1] = 0;
    cl_kernel kernel = new_kernel(build_program(lane.rig.context,
                                                "kernel void spin(volatile global int *flags) {\n"
                                                "    atomic_inc(&flags[0]);\n"
                                                "    while (atomic_or(&flags[1], 0) == 0) {}\n"
                                                "}\n"),
                                  "spin");
    MUST(clSetKernelArgSVMPointer(kernel, 0, flags));
    MUST(clEnqueueTask(spinner.queue, kernel, 0, NULL, NULL));
    MUST(clFlush(spinner.queue));
    while (flags[0] == 0) {
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    }
    pile_up(&lane);
    show_state(&lane);
    flags[1] = 1;
    SHOW(clFinish(spinner.queue));
}

const struct legal_case memory_cases[] = {
    {"buffer-transfers", buffer_transfers},
    {"rectangles", rectangles},
    {"map-for-writing", map_for_writing},
    {"host-pointer", host_pointer},
    {"sub-buffer-outlives-parent", sub_buffer_outlives_parent},
    {"images", images},
    {"shared-virtual-memory", shared_virtual_memory},
    {"kernel-waits-for-host", kernel_waits_for_host},
    {0},
};

/* The puppet's commands that hold device memory. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "puppet.h"

enum {
    MAX_BUFFERS = 256,
    CHUNK_WORDS = 1 << 18,
};

struct buffer {
    char name[32];
    cl_context context;
    cl_command_queue queue;
    cl_mem memory;
    void *svm;
    /* Given the buffer once, at its creation, so that a stale argument would show. */
    cl_kernel kernel;
    size_t words;
    cl_uint seed;
    cl_uint passes;
    void *mapped;
};

static struct buffer buffers[MAX_BUFFERS];

/* The empty name finds a free entry. */
static struct buffer *find_buffer(const char *name)
{
    for (size_t i = 0; i < MAX_BUFFERS; i++) {
        if (strcmp(buffers[i].name, name) == 0) {
            return &buffers[i];
        }
    }
    die("puppet: no buffer '%s'", name);
}

static cl_int add_ramp(struct buffer *buffer)
{
    const cl_uint keep = buffer->passes ? CL_UINT_MAX : 0;
    const size_t group = 256;
    MUST(clSetKernelArg(buffer->kernel, 1, sizeof keep, &keep));
    MUST(clSetKernelArg(buffer->kernel, 2, sizeof buffer->seed, &buffer->seed));
    const cl_int status = clEnqueueNDRangeKernel(buffer->queue, buffer->kernel, 1, NULL,
                                                 &buffer->words, &group, 0, NULL, NULL);
    if (status != CL_SUCCESS) {
        return status;
    }
    buffer->passes++;
    return clFinish(buffer->queue);
}

static struct buffer *new_entry(const char *name)
{
    struct buffer *buffer = find_buffer("");
    snprintf(buffer->name, sizeof buffer->name, "%s", name);
    buffer->context = chosen_rig()->context;
    buffer->queue = chosen_queue();
    return buffer;
}

static void discard(struct buffer *buffer)
{
    if (buffer->kernel) {
        MUST(clReleaseKernel(buffer->kernel));
    }
    if (buffer->memory) {
        MUST(clReleaseMemObject(buffer->memory));
    }
    if (buffer->svm) {
        clSVMFree(buffer->context, buffer->svm);
    }
    *buffer = (struct buffer){0};
}

static void keep_if_made(struct buffer *buffer, cl_int status)
{
    if (status != CL_SUCCESS) {
        discard(buffer);
    }
    answer_status(status);
}

static size_t bytes_in(const char *mebibytes)
{
    return (size_t)(must_parse(mebibytes) * 1024) * 1024;
}

void allocate_buffer(struct arguments arguments)
{
    const size_t bytes = bytes_in(arguments.second);
    struct buffer *buffer = new_entry(arguments.first);
    cl_int status = CL_SUCCESS;
    buffer->memory = clCreateBuffer(buffer->context, CL_MEM_READ_WRITE, bytes, NULL, &status);
    if (buffer->memory) {
        buffer->words = bytes / sizeof(cl_uint);
        buffer->seed = hash_bytes(buffer->name, strlen(buffer->name));
        buffer->kernel = new_kernel(chosen_rig()->program, "add_ramp");
        MUST(clSetKernelArg(buffer->kernel, 0, sizeof(cl_mem), &buffer->memory));
        status = add_ramp(buffer);
    }
    keep_if_made(buffer, status);
}

void view_buffer(struct arguments arguments)
{
    const struct buffer *parent = find_buffer(arguments.second);
    struct buffer *view = new_entry(arguments.first);
    view->words = parent->words / 2;
    view->seed = parent->seed;
    view->passes = parent->passes;
    const cl_buffer_region half = {0, view->words * sizeof(cl_uint)};
    cl_int status = CL_SUCCESS;
    view->memory =
        clCreateSubBuffer(parent->memory, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, &status);
    keep_if_made(view, status);
}

void allocate_image(struct arguments arguments)
{
    enum {
        WIDTH = 4096,
        PIXEL_BYTES = 16
    };
    const size_t region[3] = {WIDTH, bytes_in(arguments.second) / WIDTH / PIXEL_BYTES, 1};
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT32};
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = WIDTH, .image_height = region[1]};
    struct buffer *image = new_entry(arguments.first);
    cl_int status = CL_SUCCESS;
    image->memory = clCreateImage(image->context, 0, &format, &shape, NULL, &status);
    if (image->memory) {
        status = clEnqueueFillImage(image->queue, image->memory, (cl_uint[4]){0}, (size_t[3]){0},
                                    region, 0, NULL, NULL);
        MUST(clFinish(image->queue));
    }
    keep_if_made(image, status);
}

/* clSVMAlloc gives no reason for a refusal. */
void allocate_svm(struct arguments arguments)
{
    struct buffer *buffer = new_entry(arguments.first);
    buffer->svm = clSVMAlloc(buffer->context, CL_MEM_READ_WRITE, bytes_in(arguments.second), 0);
    keep_if_made(buffer, buffer->svm ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE);
}

void spoil_buffer(struct arguments arguments)
{
    answer_status(queue_fill_of(find_buffer(arguments.first)->memory));
}

void touch_buffer(struct arguments arguments)
{
    answer_status(add_ramp(find_buffer(arguments.first)));
}

void verify_buffer(struct arguments arguments)
{
    static cl_uint chunk[CHUNK_WORDS];
    const struct buffer *buffer = find_buffer(arguments.first);
    uint64_t wrong = 0;
    for (size_t start = 0; start < buffer->words; start += CHUNK_WORDS) {
        const size_t left = buffer->words - start;
        const size_t count = left < CHUNK_WORDS ? left : CHUNK_WORDS;
        const cl_int status =
            clEnqueueReadBuffer(buffer->queue, buffer->memory, CL_TRUE, start * sizeof(cl_uint),
                                count * sizeof(cl_uint), chunk, 0, NULL, NULL);
        if (status != CL_SUCCESS) {
            answer_status(status);
            return;
        }
        for (size_t i = 0; i < count; i++) {
            wrong += chunk[i] != (buffer->seed + (cl_uint)(start + i)) * buffer->passes;
        }
    }
    answer_number(wrong);
}

void map_buffer(struct arguments arguments)
{
    struct buffer *buffer = find_buffer(arguments.first);
    cl_int status = CL_SUCCESS;
    buffer->mapped = clEnqueueMapBuffer(buffer->queue, buffer->memory, CL_TRUE, CL_MAP_READ, 0,
                                        buffer->words * sizeof(cl_uint), 0, NULL, NULL, &status);
    answer_status(status);
}

void unmap_buffer(struct arguments arguments)
{
    const struct buffer *buffer = find_buffer(arguments.first);
    MUST(clEnqueueUnmapMemObject(buffer->queue, buffer->memory, buffer->mapped, 0, NULL, NULL));
    answer_status(clFinish(buffer->queue));
}

void free_buffer(struct arguments arguments)
{
    discard(find_buffer(arguments.first));
    answer_ok();
}

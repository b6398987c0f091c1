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
    cl_command_queue queue;
    cl_mem memory;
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

static void discard(struct buffer *buffer)
{
    MUST(clReleaseKernel(buffer->kernel));
    MUST(clReleaseMemObject(buffer->memory));
    *buffer = (struct buffer){0};
}

void allocate_buffer(struct arguments arguments)
{
    const size_t bytes = (size_t)(must_parse(arguments.second) * 1024) * 1024;
    cl_int status = CL_SUCCESS;
    cl_mem memory = clCreateBuffer(chosen_rig()->context, CL_MEM_READ_WRITE, bytes, NULL, &status);
    if (!memory) {
        answer_status(status);
        return;
    }
    struct buffer *buffer = find_buffer("");
    *buffer = (struct buffer){
        .queue = chosen_queue(),
        .memory = memory,
        .kernel = new_kernel(chosen_rig()->program, "add_ramp"),
        .words = bytes / sizeof(cl_uint),
        .seed = hash_bytes(arguments.first, strlen(arguments.first)),
    };
    snprintf(buffer->name, sizeof buffer->name, "%s", arguments.first);
    MUST(clSetKernelArg(buffer->kernel, 0, sizeof(cl_mem), &memory));
    status = add_ramp(buffer);
    if (status != CL_SUCCESS) {
        discard(buffer);
    }
    answer_status(status);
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

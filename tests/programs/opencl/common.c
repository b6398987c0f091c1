#include "common.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A round is a chain of six dependent cycles, which no compiler can shorten. */
enum {
    ROUNDS_PER_MILLISECOND = 500000,
};

static const char kernels[] = "#define STIRRER(name) \\\n"
                              "kernel void name(global uint *state, uint salt, uint rounds) { \\\n"
                              "    uint x = state[get_global_id(0)] * 31 + salt; \\\n"
                              "    for (uint i = 0; i < rounds; i++) \\\n"
                              "        x = (x ^ (x >> 15)) * 0x2c1b3c6du + 1; \\\n"
                              "    state[get_global_id(0)] = x; \\\n"
                              "}\n"
                              "STIRRER(stir) STIRRER(bulk_proof) STIRRER(block_proof)\n"
                              "kernel void add_ramp(global uint *words, uint keep, uint seed) {\n"
                              "    size_t i = get_global_id(0);\n"
                              "    words[i] = (words[i] & keep) + seed + (uint)i;\n"
                              "}\n";

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* Like many real programs, these leave their OpenCL objects to the end of the process. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void)
{
    return 1;
}
#endif

void must(cl_int status, const char *call, const char *file, int line)
{
    if (status != CL_SUCCESS) {
        die("%s:%d: %s: OpenCL error %d", file, line, call, status);
    }
}

cl_uint list_devices(cl_device_id devices[MAX_DEVICES])
{
    cl_platform_id platforms[MAX_DEVICES];
    cl_uint platform_count = 0;
    MUST(clGetPlatformIDs(MAX_DEVICES, platforms, &platform_count));
    cl_uint count = 0;
    for (cl_uint i = 0; i < platform_count && i < MAX_DEVICES && count < MAX_DEVICES; i++) {
        cl_uint found = 0;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES - count, devices + count,
                           &found) == CL_SUCCESS) {
            count += found;
        }
    }
    return count < MAX_DEVICES ? count : MAX_DEVICES;
}

cl_device_id nth_device(cl_uint index)
{
    cl_device_id devices[MAX_DEVICES] = {0};
    if (index >= list_devices(devices)) {
        die("there is no OpenCL device %u", index);
    }
    return devices[index];
}

cl_platform_id platform_of(cl_device_id device)
{
    cl_platform_id platform = NULL;
    MUST(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    return platform;
}

cl_program build_program(cl_context context, const char *source)
{
    cl_int status = CL_SUCCESS;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    MUST(status);
    MUST(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    return program;
}

cl_kernel new_kernel(cl_program program, const char *name)
{
    cl_int status = CL_SUCCESS;
    cl_kernel kernel = clCreateKernel(program, name, &status);
    MUST(status);
    return kernel;
}

cl_mem new_buffer(cl_context context, size_t size)
{
    cl_int status = CL_SUCCESS;
    void *zeros = must_allocate(size, 1);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, zeros, &status);
    free(zeros);
    MUST(status);
    return buffer;
}

struct rig open_shared_rig(const cl_device_id devices[], cl_uint count)
{
    cl_int status = CL_SUCCESS;
    cl_context context = clCreateContext(NULL, count, devices, NULL, NULL, &status);
    MUST(status);
    return (struct rig){devices[0], context, build_program(context, kernels)};
}

struct rig open_rig(cl_device_id device)
{
    return open_shared_rig(&device, 1);
}

void close_rig(const struct rig *rig)
{
    MUST(clReleaseProgram(rig->program));
    MUST(clReleaseContext(rig->context));
}

cl_command_queue new_queue(const struct rig *rig, cl_command_queue_properties properties)
{
    cl_int status = CL_SUCCESS;
    const cl_queue_properties list[] = {CL_QUEUE_PROPERTIES, properties, 0};
    cl_command_queue queue = clCreateCommandQueueWithProperties(rig->context, rig->device,
                                                                properties ? list : NULL, &status);
    MUST(status);
    return queue;
}

struct stirrer new_stirrer(const struct rig *rig, const char *kernel_name)
{
    return (struct stirrer){
        .kernel = new_kernel(rig->program, kernel_name),
        .state = new_buffer(rig->context, STATE_BYTES),
    };
}

void release_stirrer(const struct stirrer *stirrer)
{
    MUST(clReleaseKernel(stirrer->kernel));
    MUST(clReleaseMemObject(stirrer->state));
}

void prepare_stir(struct stirrer *stirrer, double milliseconds)
{
    const cl_uint salt = ++stirrer->launches;
    const double wanted = milliseconds * ROUNDS_PER_MILLISECOND / STATE_WORDS;
    if (wanted > CL_UINT_MAX) {
        die("a kernel cannot last %g ms", milliseconds);
    }
    const cl_uint rounds = (cl_uint)wanted;
    MUST(clSetKernelArg(stirrer->kernel, 0, sizeof(cl_mem), &stirrer->state));
    MUST(clSetKernelArg(stirrer->kernel, 1, sizeof salt, &salt));
    MUST(clSetKernelArg(stirrer->kernel, 2, sizeof rounds, &rounds));
}

void stir(struct stirrer *stirrer, cl_command_queue queue, double milliseconds, cl_event after,
          cl_event *done)
{
    const size_t items = STATE_WORDS;
    const size_t group = 1;
    prepare_stir(stirrer, milliseconds);
    MUST(clEnqueueNDRangeKernel(queue, stirrer->kernel, 1, NULL, &items, &group, after ? 1 : 0,
                                after ? &after : NULL, done));
}

void stir_many(struct stirrer *stirrer, cl_command_queue queue, int count, double milliseconds)
{
    for (int i = 0; i < count; i++) {
        stir(stirrer, queue, milliseconds, NULL, NULL);
    }
}

uint32_t hash_buffer(cl_command_queue queue, cl_mem buffer, size_t size)
{
    void *bytes = must_allocate(size, 1);
    MUST(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, bytes, 0, NULL, NULL));
    const uint32_t hash = hash_bytes(bytes, size);
    free(bytes);
    return hash;
}

cl_event new_user_event(cl_context context)
{
    cl_int status = CL_SUCCESS;
    cl_event event = clCreateUserEvent(context, &status);
    MUST(status);
    return event;
}

cl_int event_status(cl_event event)
{
    cl_int status = CL_QUEUED;
    MUST(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    return status;
}

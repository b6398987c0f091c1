/* What the OpenCL test programs share. They are ordinary programs and know nothing of gputurn. */
#pragma once

#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../basics.h"

/* Ends the program unless the call, or the status that a call left, is CL_SUCCESS. */
#define MUST(call) must((call), #call, __FILE__, __LINE__)

enum {
    MAX_DEVICES = 16,
    /* The work-items of a stirring kernel, each a group of its own, and the words it changes. */
    STATE_WORDS = 64,
    STATE_BYTES = STATE_WORDS * sizeof(cl_uint),
};

/* One device, ready for work. */
struct rig {
    cl_device_id device;
    cl_context context;
    cl_program program;
};

/* A kernel and the buffer that it stirs. The result depends on every launch and on their order. */
struct stirrer {
    cl_kernel kernel;
    cl_mem state;
    cl_uint launches;
};

void must(cl_int status, const char *call, const char *file, int line);

/* Every device of every platform. */
cl_uint list_devices(cl_device_id devices[MAX_DEVICES]);
cl_device_id nth_device(cl_uint index);
cl_platform_id platform_of(cl_device_id device);

cl_program build_program(cl_context context, const char *source);
cl_kernel new_kernel(cl_program program, const char *name);
cl_mem new_buffer(cl_context context, size_t size);

/* Its program has the stirring kernels stir, bulk_proof and block_proof, and the kernel
 * `add_ramp(uint *words, uint keep, uint seed)`: words[i] = (words[i] & keep) + seed + i. */
struct rig open_rig(cl_device_id device);
struct rig open_shared_rig(const cl_device_id devices[], cl_uint count);
void close_rig(const struct rig *rig);
cl_command_queue new_queue(const struct rig *rig, cl_command_queue_properties properties);

struct stirrer new_stirrer(const struct rig *rig, const char *kernel_name);
void release_stirrer(const struct stirrer *stirrer);

/* Sets the arguments for one more launch, which takes roughly that long on one CPU core. The work
 * is fixed rather than timed, so that results can be compared between runs. */
void prepare_stir(struct stirrer *stirrer, double milliseconds);

/* Queues one launch. `after` and `done` may be NULL. */
void stir(struct stirrer *stirrer, cl_command_queue queue, double milliseconds, cl_event after,
          cl_event *done);
void stir_many(struct stirrer *stirrer, cl_command_queue queue, int count, double milliseconds);

/* Reads the start of the buffer with a blocking command. */
uint32_t hash_buffer(cl_command_queue queue, cl_mem buffer, size_t size);

cl_event new_user_event(cl_context context);
cl_int event_status(cl_event event);

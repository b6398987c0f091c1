/* What the cases of `tenant` share. See tenant.c. */
#pragma once

#include <stdio.h>

#include "common.h"

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
    MIB_WORDS = MIB / sizeof(cl_uint),
    RAMP_SEED = 12345,
};

/* Prints a call, or any whole number, with its value. */
#define TELL(expression) printf("%s: %lld\n", #expression, (long long)(expression))

/* Each file's table ends with an empty entry. */
struct tenancy {
    const char *name;
    void (*run)(void);
};

extern const struct tenancy counted_cases[], moved_cases[], busy_cases[];

/* On the first device, opened before a case runs. */
extern struct rig home;
extern cl_command_queue home_queue;

/* Prints "@" and the word, and waits for a line. */
void checkpoint(const char *word);

/* The test evicts all that can move, and keeps it away until `may_return`. */
void go_away(void);
void may_return(void);
void round_trip(void);

/* Contents that differ from word to word and from call to call. The caller frees them. */
cl_uint *new_contents(size_t size);

/* With such contents, through the queue unless the flags have CL_MEM_COPY_HOST_PTR. */
cl_mem filled_buffer(cl_mem_flags flags, size_t size);
cl_mem part_of(cl_mem parent, size_t origin, size_t size);

/* Of four bytes a pixel. */
cl_mem new_image(cl_mem_flags flags, const cl_image_desc *shape, void *host);

/* An add_ramp kernel whose arguments are set here, once. */
cl_kernel ramp_for(cl_mem buffer);
void run_ramp(cl_command_queue queue, cl_kernel kernel, size_t size, cl_event *done);

/* Prints the hash of a buffer's contents, whatever its host-access flags. */
void show(const char *label, cl_mem buffer);

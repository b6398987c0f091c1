/* Programs that leak, grow, run out and misuse, and some that only look as if they did. */
#pragma once

#include "common.h"

#define MIB ((size_t)1 << 20)

/* Keeps a function in the stack. */
#define OWN_FRAME __attribute__((noinline))

/* Made before each case, and released after it. */
extern cl_device_id device;
extern cl_context context;
extern cl_command_queue queue;

/* What follows the case's name on the command line. */
extern char **operands;

struct scenario {
    const char *name;
    void (*run)(void);
};

/* Each list ends with an empty entry. */
extern const struct scenario growth_scenarios[];
extern const struct scenario shortage_scenarios[];

cl_int write_word(cl_mem buffer);

/* Prints "ready", and waits for the end of standard input. */
void wait_for_test(void);

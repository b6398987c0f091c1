/* What the stand-in drivers and layers share. They take no code from the product. */
#pragma once

#include <CL/cl_icd.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))

/* The last three parameters of every query, and of every command. */
#define QUERY size_t room, void *out, size_t *needed
#define ORDERING cl_uint wait_count, const cl_event *waits, cl_event *event

#define REPLY(type, value) reply(&(type){value}, sizeof(type), room, out, needed)
#define REPLY_TEXT(text) reply(text, strlen(text) + 1, room, out, needed)

static inline cl_int reply(const void *value, size_t size, QUERY)
{
    if (out && room < size) {
        return CL_INVALID_VALUE;
    }
    if (out) {
        memcpy(out, value, size);
    }
    if (needed) {
        *needed = size;
    }
    return CL_SUCCESS;
}

static inline void set_status(cl_int *out, cl_int status)
{
    if (out) {
        *out = status;
    }
}

/* A double that cannot do its job must not let a test pass. */
static inline void insist(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "test double: cannot %s\n", what);
        abort();
    }
}

static inline void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    insist(memory, "allocate host memory");
    return memory;
}

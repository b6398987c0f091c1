/* What the stand-in drivers and layers share. They take no code from the product. */
#pragma once

#include <CL/cl_icd.h>

#include "insist.h"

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

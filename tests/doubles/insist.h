/* What every double needs, whichever API it stands in for. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))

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

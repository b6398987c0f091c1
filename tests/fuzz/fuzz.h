/* A fuzz target is these two functions. It is linked with libFuzzer, or with seeded.c. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define LARGEST_INPUT 16384

struct input {
    size_t size;
    uint8_t bytes[LARGEST_INPUT];
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Fills in an empty input with a well-formed example. False past the last. */
bool make_example(size_t index, struct input *input);

#define CHECK(condition) ((condition) ? (void)0 : fail_check(#condition, __FILE__, __LINE__))
_Noreturn void fail_check(const char *condition, const char *file, int line);

void input_add(struct input *input, const void *bytes, size_t size);
bool example_from(const char *const texts[], size_t count, size_t index, struct input *input);

/* A copy that is terminated, and has no room to spare. The caller frees it. */
char *as_text(const uint8_t *data, size_t size);

/* In a folder that is removed at exit. The result lasts until the next call. */
const char *scratch_path(const char *name);
const char *write_scratch(const char *name, const void *bytes, size_t size);
void empty_scratch(void);

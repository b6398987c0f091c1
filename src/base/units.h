/* Sizes, durations and counts, as people type and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* A duration, or a time on a clock that the context names. */
typedef int64_t gt_nanos;
typedef uint64_t gt_bytes;

#define GT_MICROSECOND ((gt_nanos)1000)
#define GT_MILLISECOND (1000 * GT_MICROSECOND)
#define GT_SECOND (1000 * GT_MILLISECOND)
#define GT_NEVER INT64_MAX

#define GT_KIB ((gt_bytes)1024)
#define GT_MIB (1024 * GT_KIB)
#define GT_GIB (1024 * GT_MIB)
#define GT_LARGEST_SIZE (GT_GIB * 1024 * 1024)

#define GT_MOST_CPUS 65536

/* 8G, 8 GiB, 8gb and 0.5G: every unit is a power of 1024. Only 0 may go without one. */
bool gt_parse_size(const char *text, gt_bytes *size, struct gt_error *error);

/* 250ms, 1.5s, 10m, 2h, 1d. A bare number is seconds, as for sleep and timeout. */
bool gt_parse_duration(const char *text, gt_nanos *duration, struct gt_error *error);

/* A whole decimal number from 0 to `most`. */
bool gt_parse_count(const char *text, uint64_t most, uint64_t *count, struct gt_error *error);

/* Returned by value, so that `gt_size_text(n).text` can be an argument of printf. */
struct gt_quantity {
    char text[24];
};

struct gt_quantity gt_size_text(gt_bytes size);
struct gt_quantity gt_duration_text(gt_nanos duration);

/* What one build of a program was made from. Needs no lock. */
#pragma once

#include <stdatomic.h>

#include "shim/opencl/driver.h"
#include "shim/opencl/slice/encoding.h"
#include "shim/opencl/slice/includes.h"
#include "shim/opencl/slice/options.h"
#include "shim/opencl/slice/words.h"

#define GT_CL_MOST_UNITS 64
#define GT_CL_MOST_TWINS 16

struct gt_cl_unit {
    char *text; /* with its includes written out */
    char *options;
};

/* The same program, built again with a prelude. */
struct gt_cl_twin {
    cl_device_id device;
    struct gt_cl_encoding encoding;
    cl_program program; /* NULL if the driver refused it */
};

struct gt_cl_source {
    atomic_uint references;
    uint64_t print;     /* of all the text and options */
    char *link_options; /* NULL unless it was compiled and linked in two steps */
    bool foreign;       /* these four: in any unit's options */
    bool inexact;
    bool unoptimized;
    bool is_newer;
    bool allows_partial_groups; /* in all */
    struct gt_cl_outline *_Atomic outline;
    /* With the client's lock. */
    cl_device_id probed_device;
    uint64_t probed_kernel;    /* a print of its name */
    struct gt_cl_range probed; /* the last range whose local size the driver was asked for */
    size_t twin_count;
    struct gt_cl_twin *twins[GT_CL_MOST_TWINS];
    size_t unit_count;
    struct gt_cl_unit units[];
};

/* Copies the units. NULL if there is no memory. */
struct gt_cl_source *gt_cl_source_new(const struct gt_cl_unit *units, size_t count,
                                      const char *link_options);

/* Reads the files that the text includes. */
struct gt_cl_source *gt_cl_source_read(const char *text, const char *options,
                                       const struct gt_cl_header *headers, size_t header_count);

/* Both accept NULL. The second must be called WITHOUT the client's lock. */
struct gt_cl_source *gt_cl_source_hold(struct gt_cl_source *source);
void gt_cl_source_put(struct gt_cl_source *source);

gt_cl_traits gt_cl_source_traits(struct gt_cl_source *source, const char *kernel);

/* Source with its included files written out, so that it means the same once they have changed. */
#pragma once

#include "shim/opencl/slice/tokens.h"

/* A header that the program gave to clCompileProgram. */
struct gt_cl_header {
    const char *name;
    char *text;
};

struct gt_cl_search {
    const char *folders; /* each with a newline after it; or NULL */
    const struct gt_cl_header *headers;
    size_t header_count;
};

/*
 * The caller frees the result, which is NULL if it is too long. A missing file becomes an #error,
 * since the compiler knows whether its branch counts. One that a macro names, or that drivers might
 * find in different places, makes the source unreadable.
 */
char *gt_cl_write_out_includes(const char *source, const struct gt_cl_search *search);

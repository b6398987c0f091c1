/* The distinct words of one text. */
#pragma once

#include "shim/opencl/slice/words.h"

struct gt_cl_name {
    struct gt_cl_token token; /* its first use */
    gt_cl_traits traits;
    bool is_macro;
    bool means_constant; /* the address space, or a macro that has it */
    size_t definition;   /* the outline's last for this name; 0 for none */
};

struct gt_cl_names {
    struct gt_cl_name **slots; /* some are NULL */
    size_t slot_count;
    size_t count;
};

/* Finds or adds it. NULL if there is no memory. */
struct gt_cl_name *gt_cl_names_add(struct gt_cl_names *names, const struct gt_cl_token *token);

/* NULL if the text lacks it. */
struct gt_cl_name *gt_cl_names_find(const struct gt_cl_names *names, const char *text,
                                    size_t length);

/* Whether ## could make this word out of a few others. */
bool gt_cl_names_can_paste(const struct gt_cl_names *names, const char *text, size_t length);

void gt_cl_names_free(struct gt_cl_names *names);

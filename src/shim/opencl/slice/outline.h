/*
 * A program as macros, functions and other declarations, to tell what one kernel can reach.
 *
 * There is no preprocessor here, so every branch of a conditional and every definition of a macro
 * counts. Whatever cannot be told apart counts for all kernels: mistakes only ever add traits.
 */
#pragma once

#include "shim/opencl/slice/names.h"

struct gt_cl_lexeme {
    struct gt_cl_token token;
    struct gt_cl_name *name; /* of a word */
    bool in_directive;
};

/* A macro's body, a function, or a declaration. */
struct gt_cl_item {
    size_t first; /* lexeme */
    size_t end;
    bool is_macro;
    bool is_ambient; /* any kernel may depend on it */
};

struct gt_cl_definition {
    size_t item;
    size_t earlier; /* of the same name; 0 for none */
};

struct gt_cl_outline {
    char *text;
    struct gt_cl_names names;
    struct gt_cl_lexeme *lexemes; /* the first and last are no tokens */
    size_t lexeme_count;
    struct gt_cl_item *items;
    size_t item_count;
    struct gt_cl_definition *definitions; /* the first is unused */
    size_t definition_count;
    bool tangled;        /* directives or macros hide where functions end */
    gt_cl_traits traits; /* of every kernel */
};

/* Takes over the text, whose lines are joined. NULL if there is no memory. */
struct gt_cl_outline *gt_cl_outline_new(char *text);
void gt_cl_outline_free(struct gt_cl_outline *outline);

static inline bool gt_cl_lexeme_is(const struct gt_cl_lexeme *lexeme, const char *text)
{
    return gt_cl_token_is(&lexeme->token, text);
}

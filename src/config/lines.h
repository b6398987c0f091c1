/* Lines as editors save them, cleaned of what inih would misread. */
#pragma once

#include <stdio.h>

#include "base/error.h"

struct gt_lines {
    FILE *file;
    unsigned number; /* of the last one read */
};

enum gt_line_result {
    GT_LINE_READ,
    GT_LINE_END,
    GT_LINE_WRONG,
};

/* The next line without byte-order mark, line ending, surrounding space or comment. */
enum gt_line_result gt_lines_next(struct gt_lines *lines, char *line, size_t size,
                                  struct gt_error *error);

/* Both work in place. */
char *gt_lines_trim(char *text);
char *gt_lines_unquote(char *text);

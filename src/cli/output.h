/* Standard output of the reporting commands. */
#pragma once

#include <jansson.h>

#include "base/util.h"

/* Rises only when a field changes its meaning or goes away; new fields leave it alone. */
#define GT_JSON_SCHEMA 1

/* Prints one document: "schema", then the members of `body`. */
void gt_print_json(json_t *body);

/* Prints one line, with control characters escaped, so that users' text stays text. */
void gt_print_line(const char *format, ...) GT_PRINTF(1, 2);

/* The exit status of a command that ended with `status`, given that its output may be lost. */
int gt_finish_output(int status);

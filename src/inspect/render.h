/* A report as text and as JSON. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "inspect/report.h"

/* Starts every line with `prefix`, and escapes control characters. */
void gt_report_print(const struct gt_report *report, const char *prefix, FILE *out);

json_t *gt_report_json(const struct gt_report *report);

/* Each takes any bytes, where json_string takes only UTF-8. */
json_t *gt_text_json(const char *text);
json_t *gt_notes_json(const struct gt_notes *lines);

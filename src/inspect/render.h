/* A report as text and as JSON. */
#pragma once

#include <stdio.h>

#include "inspect/report.h"
#include "json/json.h"

/* Escapes control characters. */
void gt_report_print(const struct gt_report *report, FILE *out);

json_t *gt_report_json(const struct gt_report *report);
json_t *gt_notes_json(const struct gt_notes *lines);

/* Text in aligned columns. */
#pragma once

#include <jansson.h>

#include "base/util.h"

struct gt_text_table {
    json_t *rows;
};

/* `headings` has tabs between the columns. */
struct gt_text_table gt_table_new(const char *headings);
void gt_table_row(struct gt_text_table *table);

/* Adds the next cell of the row, with control characters escaped. */
void gt_table_cell(struct gt_text_table *table, const char *format, ...) GT_PRINTF(2, 3);

/* A member of a JSON object as a size or a duration; "-" if it is null. */
void gt_table_size(struct gt_text_table *table, const json_t *object, const char *key);
void gt_table_duration(struct gt_text_table *table, const json_t *object, const char *key);

/* Prints and frees it. */
void gt_table_print(struct gt_text_table *table);

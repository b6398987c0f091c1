/* Writes the past in the Trace Event Format, the JSON that Perfetto opens. */
#pragma once

#include <stdio.h>

#include "json/json.h"

/* Rows of the history's tables, and the part of them to show. Times are since 1970. */
struct gt_past {
    const json_t *jobs;
    const json_t *events;
    const json_t *timeline;
    gt_nanos since;
    gt_nanos until;
};

/* False if it ran out of memory. */
bool gt_perfetto_write(const struct gt_past *past, FILE *out);

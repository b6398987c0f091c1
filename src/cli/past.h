/* What `log` and `history` share: reading the history, with or without a daemon. */
#pragma once

#include "base/error.h"
#include "cli/report.h"
#include "json/json.h"

/*
 * Runs `sql`, in which :limit is the options' limit and :job their job, as typed or NULL.
 * GT_JOB_MATCHES is the condition on a pair of id and name columns. NULL, explained, on failure.
 */
json_t *gt_read_past(const char *sql, const struct gt_report_options *options);

#define GT_JOB_MATCHES(id, name) "(CAST(" id " AS TEXT) = :job OR " name " = :job)"

struct gt_time_text {
    char text[32];
};

/* Local time, to the millisecond or to the second. */
struct gt_time_text gt_time_text(const json_t *row, const char *key, bool milliseconds);

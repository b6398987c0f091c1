#pragma once

#include "base/error.h"

/* The values travel between versions of gputurn: never renumber them. */
enum gt_priority {
    GT_PRIORITY_LOW = 0,
    GT_PRIORITY_NORMAL = 1,
    GT_PRIORITY_HIGH = 2,
    GT_PRIORITY_URGENT = 3,
};

const char *gt_priority_name(enum gt_priority priority);
bool gt_parse_priority(const char *text, enum gt_priority *priority, struct gt_error *error);

#pragma once

#include "daemon/state.h"

/* The document of `status --json`. docs/commands.md lists its fields. */
/* Leaves out what `viewer` may not see; NULL is a stranger. */
json_t *gt_status_describe(struct daemon *daemon, const struct peer *viewer);

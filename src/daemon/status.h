#pragma once

#include "daemon/state.h"

/* The document of `status --json`. docs/commands.md lists its fields. */
json_t *gt_status_describe(struct daemon *daemon);

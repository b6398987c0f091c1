/* The ranks in a job's status, completed from /proc. */
#pragma once

#include "json/json.h"

/*
 * Numbers the ranks of a launcher that runs inside the job, which the daemon never hears of. The
 * job's "pids" must be complete, with parents before their children.
 */
void gt_status_add_ranks(json_t *job);

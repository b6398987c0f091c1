/* Reading the daemon's status for the jobs that a process tree has to do with. */
#pragma once

#include <jansson.h>

#include "inspect/facts.h"

/* Fills in `facts->job`, for members that are already there. `status` may be NULL. */
void gt_read_job(const json_t *status, struct gt_facts *facts);

/* The process that has the whole job under it, or else its first, or 0. */
pid_t gt_job_root(const json_t *status, uint64_t id);

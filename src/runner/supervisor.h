#pragma once

#include "runner/relay.h"
#include "runner/run.h"

/* Runs the job to the end of its last process. All signals are blocked, and come from `signals`. */
void gt_supervise(const struct gt_run_options *options, const struct gt_inherited *inherited,
                  int signals, int relay);

/* Names for the frames of a stack, from a helper program, so that gputurn itself needs no libdw. */
#pragma once

#include "base/error.h"
#include "inspect/facts.h"
#include "inspect/report.h"

/* Gives up at `deadline`, keeping the frames that it has by then. False if it has none. */
bool gt_read_stack(const struct gt_thread_facts *thread, gt_nanos deadline, struct gt_stack *stack,
                   struct gt_error *error);

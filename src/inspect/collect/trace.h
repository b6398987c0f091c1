#pragma once

#include "inspect/facts.h"

/*
 * Briefly traces the members' threads that run or keep waking, and gives each a `trace`.
 * Returns by `deadline` with all of them released. False for lack of memory.
 */
bool gt_trace_threads(struct gt_facts *facts, gt_nanos deadline);

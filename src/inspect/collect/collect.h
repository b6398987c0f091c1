#pragma once

#include "base/error.h"
#include "inspect/facts.h"

/*
 * Watches a process and its descendants, for between a third of a second and a little over two.
 * Free the facts with gt_facts_free, even after a failure.
 */
bool gt_collect(pid_t root, struct gt_facts *facts, struct gt_error *error);

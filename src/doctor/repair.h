/* The checks before a run, and the repairs that are safe. */
#pragma once

#include <stdbool.h>

#include "inspect/notes.h"

struct gt_checkup {
    struct gt_notes repairs;  /* what was changed */
    struct gt_notes problems; /* what was not, each with its fix */
};

/*
 * Checks what a job would inherit from this process and, if `repair`, changes this process so that
 * it inherits better. Call it before anything opens a file or handles a signal.
 */
void gt_check_before_run(bool repair, struct gt_checkup *checkup);

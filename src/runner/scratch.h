/*
 * A private temporary folder. Its supervisor keeps it locked, and removes it at the end. One whose
 * supervisor was killed is removed by the next job that makes a folder in the same place.
 */
#pragma once

#include <sys/types.h>

#include "os/install.h"

struct gt_scratch {
    int lock;              /* -1 if there is no folder */
    struct gt_path folder; /* holds a note of its user, and the folder that TMPDIR names */
};

/* Makes it under TMPDIR, and points TMPDIR into it. */
bool gt_scratch_make(struct gt_scratch *scratch, struct gt_error *error);

/* It is not to be swept away while this process lives. */
void gt_scratch_give_to(const struct gt_scratch *scratch, pid_t user);

void gt_scratch_remove(struct gt_scratch *scratch);

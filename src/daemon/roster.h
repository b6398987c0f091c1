/*
 * A small file for each live job, from which a new daemon learns what its predecessor granted,
 * before it grants anything itself. It need not outlive the machine's uptime, so it is never
 * synced.
 */
#pragma once

#include "daemon/state.h"

void gt_roster_save(struct job *job);
void gt_roster_remove(const struct job *job);

/* Takes over the jobs that still have a process, and ends the others. Returns how many it took. */
unsigned gt_roster_restore(struct daemon *daemon);

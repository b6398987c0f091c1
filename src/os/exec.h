/* Starting gputurn's own programs, free of whatever their starter had inherited. */
#pragma once

#include <sys/types.h>

/*
 * Replaces this process, in a child: default signals, no descriptor above `highest_fd`, no preload,
 * no device mask and no part in any job. Returns only on failure, with errno.
 */
void gt_exec_clean(const char *const argv[], int highest_fd);

/* Starts a child whose standard output is the returned, non-blocking pipe. -1 and errno if not. */
int gt_spawn_reader(const char *const argv[], pid_t *pid);

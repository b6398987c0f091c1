/* A supervisor that stands beside a task of Slurm's, as wire/slurm_task.h describes. */
#pragma once

#include "runner/life.h"

/* Tells the waiting task that this process is alive. Returns when to do so again. */
gt_nanos gt_task_reassure(void);

/* Hands this process's environment to the task, which then starts. */
void gt_task_release(void);

/* When the socket from slurmstepd is readable. */
void gt_task_hear_end(struct supervisor *supervisor);

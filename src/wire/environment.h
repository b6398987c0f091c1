/* How `run` tells the shims in its job what they need before they can reach the daemon. */
#pragma once

#define GT_ENV_SOCKET "GPUTURN_SOCKET"
#define GT_ENV_TOKEN "GPUTURN_TOKEN"
#define GT_ENV_JOB "GPUTURN_JOB"         /* the id, for the job's own scripts */
#define GT_ENV_DEVICES "GPUTURN_DEVICES" /* ID=CAP,... in bytes, 0 for none; unset means all */
#define GT_ENV_ON_FULL "GPUTURN_ON_FULL" /* wait, retry or fail */
#define GT_ENV_PRIORITY_HINTS "GPUTURN_PRIORITY_HINTS" /* the user's: 1 lists the extension */
#define GT_ENV_WAIT "GPUTURN_WAIT" /* the longest wait for memory, in microseconds */

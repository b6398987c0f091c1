#pragma once

#include <time.h>

#include "base/units.h"

static inline gt_nanos gt_read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * GT_SECOND + time.tv_nsec;
}

/* For durations and deadlines. Never sent to another process, whose time namespace may differ. */
static inline gt_nanos gt_now(void)
{
    return gt_read_clock(CLOCK_MONOTONIC);
}

/* Since 1970, for people and the history. */
static inline gt_nanos gt_wall_time(void)
{
    return gt_read_clock(CLOCK_REALTIME);
}

static inline struct timespec gt_timespec(gt_nanos time)
{
    return (struct timespec){.tv_sec = time / GT_SECOND, .tv_nsec = time % GT_SECOND};
}

/* The timeout for poll that ends no sooner than `deadline`. */
static inline int gt_poll_timeout(gt_nanos deadline)
{
    if (deadline == GT_NEVER) {
        return -1;
    }
    const gt_nanos left = GT_MIN(deadline - gt_now(), 86400 * GT_SECOND);
    return left <= 0 ? 0 : (int)((left + GT_MILLISECOND - 1) / GT_MILLISECOND);
}

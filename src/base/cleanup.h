/* Descriptors and streams that close when they leave scope, with errno intact. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define GT_AUTO_CLOSE __attribute__((cleanup(gt_close), unused))
#define GT_AUTO_DIR __attribute__((cleanup(gt_close_dir), unused))

/* Closes *fd if it is open, and marks it closed. */
static inline void gt_close(int *fd)
{
    if (*fd >= 0) {
        const int saved = errno;
        close(*fd);
        errno = saved;
        *fd = -1;
    }
}

static inline void gt_close_dir(DIR *const *dir)
{
    if (*dir) {
        const int saved = errno;
        closedir(*dir);
        errno = saved;
    }
}

/* Hands a GT_AUTO_CLOSE descriptor to a new owner. */
static inline int gt_take_fd(int *fd)
{
    const int taken = *fd;
    *fd = -1;
    return taken;
}

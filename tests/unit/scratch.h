/* A folder for a test's files. Use the two functions as a group's set-up and tear-down. */
#pragma once

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "os/file.h"
#include "unit.h"

static char scratch[] = "/tmp/gputurn-unit-XXXXXX";

static inline int make_scratch(void **state GT_UNUSED)
{
    return mkdtemp(scratch) ? 0 : -1;
}

static inline int remove_entry(const char *path, const struct stat *status GT_UNUSED,
                               int kind GT_UNUSED, struct FTW *walk GT_UNUSED)
{
    return remove(path);
}

static inline int remove_scratch(void **state GT_UNUSED)
{
    return nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Makes the folders that lead to it. The result lasts until the next call. */
static inline const char *scratch_path(const char *name)
{
    static char path[PATH_MAX];
    gt_format(path, sizeof path, "%s/%.*s", scratch, (int)(gt_basename(name) - name), name);
    assert_true(gt_make_folders(path));
    gt_format(path, sizeof path, "%s/%s", scratch, name);
    return path;
}

static inline const char *write_scratch(const char *name, const char *bytes, size_t size)
{
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    fclose(file);
    return path;
}

/* Finds the files that come with gputurn, wherever it was built, installed or moved to. */
#pragma once

#include <limits.h>

#include "base/error.h"

struct gt_path {
    char text[PATH_MAX];
};

/* The running executable, by a name that still works after an upgrade has replaced it. */
bool gt_find_self(struct gt_path *path, struct gt_error *error);

/*
 * A private library or helper program. `source_folder` is the folder under src/ whose meson.build
 * makes it, which is where it lies in a build tree.
 */
bool gt_find_helper(const char *source_folder, const char *name, struct gt_path *path,
                    struct gt_error *error);

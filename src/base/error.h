/* Errors as sentences for people: what failed, why, and what to do about it. */
#pragma once

#include <stdbool.h>

#include "base/util.h"

struct gt_error {
    char text[1024];
};

/* Each sets the text and returns false, so that one statement reports and fails. */
bool gt_fail(struct gt_error *error, const char *format, ...) GT_PRINTF(2, 3);

/* Appends ": " and the text of errno, which it leaves unchanged. */
bool gt_fail_errno(struct gt_error *error, const char *format, ...) GT_PRINTF(2, 3);

/* Puts context, and ": ", before the text that is already there. */
bool gt_fail_within(struct gt_error *error, const char *format, ...) GT_PRINTF(2, 3);

/* Writes "gputurn: ...\n" to standard error in one piece, with control characters escaped. */
void gt_warn(const char *format, ...) GT_PRINTF(1, 2);

#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

bool gt_fail(struct gt_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return false;
}

bool gt_fail_errno(struct gt_error *error, const char *format, ...)
{
    const int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    gt_append(error->text, sizeof error->text, ": %s", strerror(cause));
    errno = cause;
    return false;
}

bool gt_fail_within(struct gt_error *error, const char *format, ...)
{
    const struct gt_error inner = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    gt_append(error->text, sizeof error->text, ": %s", inner.text);
    return false;
}

void gt_warn(const char *format, ...)
{
    const int saved = errno;
    char message[1536];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    char escaped[2048];
    char line[sizeof escaped + 16];
    const int length =
        snprintf(line, sizeof line, "gputurn: %s\n", gt_escape(escaped, sizeof escaped, message));
    /* Not stdio: this also runs inside users' programs, whose streams are theirs. */
    const ssize_t written GT_UNUSED = write(STDERR_FILENO, line, (size_t)length);
    errno = saved;
}

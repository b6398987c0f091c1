#include "cli/output.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"

void gt_print_json(json_t *body)
{
    json_auto_t *document = json_pack("{s:i}", "schema", GT_JSON_SCHEMA);
    json_object_update(document, body);
    /* ASCII, because JSON lets through characters that terminals obey. */
    json_dumpf(document, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    putchar('\n');
}

void gt_print_line(const char *format, ...)
{
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    char escaped[GT_ESCAPED_SIZE(sizeof line)];
    puts(gt_escape(escaped, sizeof escaped, line));
}

int gt_finish_output(int status)
{
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == GT_EXIT_OK) {
        gt_warn("cannot write to standard output: %s", strerror(errno));
        return GT_EXIT_FAILURE;
    }
    return status;
}

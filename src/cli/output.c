#include "cli/output.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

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

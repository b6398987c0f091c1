#include "config/lines.h"

#include <string.h>

#include "base/text.h"

/* inih takes " ;" for a comment even within quotes, so there it travels in disguise. */
#define QUOTED_SEMICOLON '\x01'
#define LONGEST_WITH_COMMENT 8192

static const struct {
    const char *typed;
    const char *meant;
} substitutes[] = {
    {"\xef\xbb\xbf", ""},                           /* byte-order mark */
    {"\xc2\xa0", " "},                              /* no-break space */
    {"\xe2\x80\x9c", "\""}, {"\xe2\x80\x9d", "\""}, /* a word processor's quotes */
    {"\xe2\x80\x98", "'"},  {"\xe2\x80\x99", "'"},
};

char *gt_lines_trim(char *text)
{
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length > 0 && (text[length - 1] == ' ' || text[length - 1] == '\t')) {
        text[--length] = '\0';
    }
    return text;
}

char *gt_lines_unquote(char *text)
{
    const size_t length = strlen(text);
    if (length >= 2 && (*text == '"' || *text == '\'') && text[length - 1] == *text) {
        text[length - 1] = '\0';
        text++;
    }
    for (char *at = text; (at = strchr(at, QUOTED_SEMICOLON));) {
        *at = ';';
    }
    return text;
}

static void substitute(char *text)
{
    for (size_t i = 0; i < GT_COUNT(substitutes); i++) {
        const size_t typed = strlen(substitutes[i].typed);
        const size_t meant = strlen(substitutes[i].meant);
        for (char *at = text; (at = strstr(at, substitutes[i].typed));) {
            memcpy(at, substitutes[i].meant, meant);
            memmove(at + meant, at + typed, strlen(at + typed) + 1);
        }
    }
}

static void cut_comment(char *text)
{
    char quote = '\0';
    for (char *at = text; *at; at++) {
        const bool starts_word = at == text || strchr(" \t=]", at[-1]);
        if (quote && *at == ';') {
            *at = QUOTED_SEMICOLON;
        } else if (quote) {
            quote = (char)(*at == quote ? '\0' : quote);
        } else if ((*at == '"' || *at == '\'') && starts_word && strchr(at + 1, *at)) {
            quote = *at;
        } else if ((*at == '#' || *at == ';') && (starts_word || strchr("\"'", at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

enum gt_line_result gt_lines_next(struct gt_lines *lines, char *line, size_t size,
                                  struct gt_error *error)
{
    char raw[LONGEST_WITH_COMMENT];
    size_t length = 0;
    int byte = 0;
    lines->number++;
    while ((byte = getc(lines->file)) != EOF && byte != '\n' && byte != '\r' && byte != '\0' &&
           length < sizeof raw - 1) {
        raw[length++] = (char)byte;
    }
    raw[length] = '\0';
    if (byte == '\r' && (byte = getc(lines->file)) != '\n') {
        ungetc(byte, lines->file);
        byte = '\n';
    }
    if (ferror(lines->file)) {
        gt_fail_errno(error, "cannot read it");
        return GT_LINE_WRONG;
    }
    if (byte == '\0') {
        gt_fail(error, "this is UTF-16, or not text; save the file as UTF-8");
        return GT_LINE_WRONG;
    }
    substitute(raw);
    cut_comment(raw);
    /* inih needs room for a line ending. */
    if (!gt_copy(line, size - 2, gt_lines_trim(raw)) || (byte != EOF && byte != '\n')) {
        gt_fail(error, "the line is too long; the limit is %zu bytes, not counting a comment",
                size - 3);
        return GT_LINE_WRONG;
    }
    return byte == EOF && length == 0 ? GT_LINE_END : GT_LINE_READ;
}

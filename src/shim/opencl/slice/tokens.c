#include "shim/opencl/slice/tokens.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_TEXT ((size_t)16 << 20)

void gt_cl_text_add(struct gt_cl_text *text, const char *bytes, size_t length)
{
    const size_t needed = text->length + length + 1;
    text->failed = text->failed || needed > LONGEST_TEXT;
    if (!text->failed && needed > text->room) {
        char *grown = realloc(text->bytes, 2 * needed);
        text->failed = !grown;
        text->bytes = grown ? grown : text->bytes;
        text->room = 2 * needed;
    }
    if (!text->failed) {
        memcpy(text->bytes + text->length, bytes, length);
        text->length += length;
        text->bytes[text->length] = '\0';
    }
}

void gt_cl_text_put(struct gt_cl_text *text, const char *string)
{
    gt_cl_text_add(text, string, strlen(string));
}

static size_t line_end_length(const char *at)
{
    return at[0] == '\r' && at[1] == '\n' ? 2 : at[0] == '\r' || at[0] == '\n';
}

void gt_cl_join_lines(char *text)
{
    char *out = text;
    /* A byte order mark is allowed only at the very start, which this text may not stay. */
    const char *at = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
    while (*at) {
        /* Compilers forgive spaces after the backslash. */
        const char *after = *at == '\\' ? at + 1 + strspn(at + 1, " \t\f\v") : NULL;
        if (after && line_end_length(after) > 0) {
            at = after + line_end_length(after);
        } else if (line_end_length(at) > 0) {
            at += line_end_length(at);
            *out++ = '\n';
        } else {
            *out++ = *at++;
        }
    }
    *out = '\0';
}

static bool is_word_character(char character)
{
    const unsigned char lower = (unsigned char)character | 0x20;
    return (lower >= 'a' && lower <= 'z') || (character >= '0' && character <= '9') ||
           character == '_' || character == '$' || lower >= 0x80;
}

static const char *skip_blanks(const char *at, bool *new_line)
{
    for (;;) {
        if (*at && (unsigned char)*at <= ' ') {
            *new_line = *new_line || *at == '\n';
            at++;
        } else if (at[0] == '/' && at[1] == '/') {
            at += strcspn(at, "\n");
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");
            at = end ? end + 2 : at + strlen(at);
        } else {
            return at;
        }
    }
}

/* Prose in a skipped branch has lone apostrophes, which reach to the end of the line. */
static const char *skip_quoted(const char *start)
{
    const char *at = start + 1;
    while (*at && *at != '\n' && *at != *start) {
        at += at[0] == '\\' && at[1] && at[1] != '\n' ? 2 : 1;
    }
    return at + (*at == *start);
}

static struct gt_cl_token read_token(const char *at, bool new_line)
{
    at = skip_blanks(at, &new_line);
    struct gt_cl_token token = {.text = at, .starts_line = new_line || !*at};
    if (is_word_character(*at)) {
        token.kind = GT_CL_TOKEN_WORD;
        while (is_word_character(*at)) {
            at++;
        }
    } else if (*at == '"' || *at == '\'') {
        token.kind = GT_CL_TOKEN_QUOTED;
        at = skip_quoted(at);
    } else if (*at) {
        token.kind = GT_CL_TOKEN_MARK;
        at += at[0] == '#' && at[1] == '#' ? 2 : 1;
    }
    token.length = (unsigned)(at - token.text);
    return token;
}

struct gt_cl_token gt_cl_first_token(const char *text)
{
    return read_token(text, true);
}

struct gt_cl_token gt_cl_token_after(struct gt_cl_token previous)
{
    return read_token(previous.text + previous.length, false);
}

bool gt_cl_token_is(const struct gt_cl_token *token, const char *text)
{
    return token->text[0] == text[0] && strncmp(token->text, text, token->length) == 0 &&
           text[token->length] == '\0';
}

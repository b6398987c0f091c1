#include "shim/opencl/slice/options.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define BLANKS " \t\r\n"

/* Cuts the next word out of the text at `*cursor`, without its double quotes. NULL at the end. */
static char *next_word(char **cursor)
{
    char *word = *cursor + strspn(*cursor, BLANKS);
    char *at = word;
    char *out = word;
    if (!*word) {
        return NULL;
    }
    for (bool quoted = false; *at && (quoted || !strchr(BLANKS, *at)); at++) {
        if (*at == '"') {
            quoted = !quoted;
        } else {
            *out++ = *at;
        }
    }
    *cursor = at + (*at != '\0');
    *out = '\0';
    return word;
}

static void add_macro(struct gt_cl_text *macros, const char *definition)
{
    const size_t name_length = strcspn(definition, "=");
    gt_cl_text_put(macros, "#define ");
    gt_cl_text_add(macros, definition, name_length);
    gt_cl_text_put(macros, " ");
    gt_cl_text_put(macros, definition + name_length + (definition[name_length] == '='));
    gt_cl_text_put(macros, "\n");
}

static bool is_foreign(const char *word)
{
    static const char *const starts[] = {"-i", "--include", "-x", "-Xclang", "-Wp,", "@"};
    bool found = strstr(word, "++") && strstr(word, "std=");
    for (size_t i = 0; i < GT_COUNT(starts); i++) {
        found = found || gt_starts_with(word, starts[i]);
    }
    return found;
}

struct gt_cl_options gt_cl_options_parse(const char *text)
{
    char *copy = strdup(text ? text : "");
    struct gt_cl_options options = {.foreign = !copy};
    bool uniform = false;
    char *cursor = copy;
    for (const char *word; copy && (word = next_word(&cursor));) {
        if (gt_starts_with(word, "-D") || gt_starts_with(word, "-I")) {
            const char *value = word[2] ? word + 2 : next_word(&cursor);
            if (value && word[1] == 'D') {
                /* Drivers differ in how they unquote these. */
                options.foreign |= strpbrk(value, "'\\") || strstr(value, "/*");
                add_macro(&options.macros, value);
            } else if (value) {
                gt_cl_text_put(&options.folders, value);
                gt_cl_text_put(&options.folders, "\n");
            }
            continue;
        }
        options.foreign |= is_foreign(word);
        options.inexact |= strstr(word, "fast-relaxed-math") || strstr(word, "unsafe-math") ||
                           strstr(word, "fast-math");
        options.unoptimized |= strcmp(word, "-cl-opt-disable") == 0 || strcmp(word, "-O0") == 0;
        uniform |= strcmp(word, "-cl-uniform-work-group-size") == 0;
        if (gt_starts_with(word, "-cl-std=CL")) {
            options.is_newer = word[strlen("-cl-std=CL")] >= '2';
        }
    }
    options.allows_partial_groups = options.is_newer && !uniform;
    options.foreign |= options.macros.failed || options.folders.failed;
    free(copy);
    return options;
}

void gt_cl_options_free(struct gt_cl_options *options)
{
    free(options->macros.bytes);
    free(options->folders.bytes);
}

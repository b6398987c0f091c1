#include "shim/opencl/slice/outline.h"

#include <stdlib.h>

#define DEEPEST_CONDITIONAL 128

/* What is known so far of the top-level declaration being read. */
struct declaration {
    size_t first;
    const struct gt_cl_lexeme *last; /* before its initializer, outside any brackets */
    unsigned length;                 /* likewise */
    unsigned heads;                  /* names with an opening parenthesis after them */
    bool has_macro_head;
    bool is_obscure; /* it may define a function whose name was not recognized */
    bool is_type;
    bool is_constant;
    bool is_initialized;
};

struct reader {
    struct gt_cl_outline *outline;
    struct declaration declaration;
    int depth; /* of all kinds of brackets */
    size_t conditional_count;
    int depth_at_if[DEEPEST_CONDITIONAL];
};

static bool read_lexemes(struct gt_cl_outline *outline)
{
    size_t count = 2;
    size_t words = 1;
    for (struct gt_cl_token token = gt_cl_first_token(outline->text); token.kind != GT_CL_TOKEN_END;
         token = gt_cl_token_after(token)) {
        count++;
        words += token.kind == GT_CL_TOKEN_WORD;
    }
    outline->lexemes = calloc(count, sizeof *outline->lexemes);
    outline->items = calloc(count + words, sizeof *outline->items);
    outline->definitions = calloc(words, sizeof *outline->definitions);
    if (!outline->lexemes || !outline->items || !outline->definitions) {
        return false;
    }
    outline->lexeme_count = count;
    outline->definition_count = 1;
    outline->lexemes[0].token = gt_cl_first_token("");
    for (size_t i = 1; i < count; i++) {
        struct gt_cl_lexeme *lexeme = &outline->lexemes[i];
        lexeme->token =
            i == 1 ? gt_cl_first_token(outline->text) : gt_cl_token_after(lexeme[-1].token);
        lexeme->in_directive = lexeme->token.starts_line
                                   ? gt_cl_token_opens_directive(&lexeme->token)
                                   : lexeme[-1].in_directive;
        if (lexeme->token.kind == GT_CL_TOKEN_WORD &&
            !(lexeme->name = gt_cl_names_add(&outline->names, &lexeme->token))) {
            return false;
        }
    }
    return true;
}

/* As the name of the next item to be added. */
static void define(struct gt_cl_outline *outline, struct gt_cl_name *name)
{
    outline->definitions[outline->definition_count] =
        (struct gt_cl_definition){outline->item_count, name->definition};
    name->definition = outline->definition_count++;
    outline->traits |= name->traits & GT_CL_WORK_ITEM_FUNCTION ? GT_CL_REDEFINES : 0;
}

static int depth_change(const struct gt_cl_lexeme *lexeme)
{
    const char mark = *lexeme->token.text;
    return (mark == '{' || mark == '(' || mark == '[') -
           (mark == '}' || mark == ')' || mark == ']');
}

static void read_macro(struct gt_cl_outline *outline, size_t name_at, size_t end)
{
    struct gt_cl_name *name = outline->lexemes[name_at].name;
    int depth = 0;
    for (size_t i = name_at + 1; i < end; i++) {
        const struct gt_cl_lexeme *lexeme = &outline->lexemes[i];
        depth += depth_change(lexeme);
        outline->tangled |= depth < 0;
        outline->traits |=
            gt_cl_lexeme_is(lexeme, "static") && !gt_cl_lexeme_is(lexeme + 1, "inline")
                ? GT_CL_HIDES_VARIABLES
                : 0;
        name->means_constant |= lexeme->name && lexeme->name->means_constant;
    }
    outline->tangled |= depth != 0;
    name->is_macro = true;
    define(outline, name);
    outline->items[outline->item_count++] =
        (struct gt_cl_item){.first = name_at + 1, .end = end, .is_macro = true};
}

static void read_directive(struct gt_cl_outline *outline, size_t verb_at)
{
    const struct gt_cl_lexeme *verb = &outline->lexemes[verb_at];
    size_t end = verb_at;
    gt_cl_traits mentioned = 0;
    for (; !outline->lexemes[end].token.starts_line; end++) {
        mentioned |= outline->lexemes[end].name ? outline->lexemes[end].name->traits : 0;
    }
    if (end < verb_at + 2) {
        return;
    }
    if (gt_cl_lexeme_is(verb, "define") && verb[1].name) {
        read_macro(outline, verb_at + 1, end);
    } else if (gt_cl_lexeme_is(verb, "include_next") || gt_cl_lexeme_is(verb, "import")) {
        outline->traits |= GT_CL_UNREADABLE;
    } else {
        outline->traits |= mentioned & (GT_CL_UNREAD_FILES | GT_CL_UNREADABLE | GT_CL_SEES_PLACE);
        outline->traits |= mentioned & GT_CL_WORK_ITEM_FUNCTION ? GT_CL_REDEFINES : 0;
    }
}

static void follow_conditional(struct reader *reader, const struct gt_cl_lexeme *verb)
{
    const bool opens = gt_cl_lexeme_is(verb, "if") || gt_cl_lexeme_is(verb, "ifdef") ||
                       gt_cl_lexeme_is(verb, "ifndef");
    const bool turns = gt_cl_lexeme_is(verb, "else") || gt_cl_lexeme_is(verb, "elif");
    if (opens && reader->conditional_count == DEEPEST_CONDITIONAL) {
        reader->outline->traits |= GT_CL_UNREADABLE;
    } else if (opens) {
        reader->depth_at_if[reader->conditional_count++] = reader->depth;
    } else if (reader->conditional_count > 0 && (turns || gt_cl_lexeme_is(verb, "endif"))) {
        const int before = reader->depth_at_if[reader->conditional_count - 1];
        /* Branches that each open a loop's body are common, and harmless inside a function. */
        reader->outline->tangled |= reader->depth < before || (reader->depth > 0 && before == 0);
        reader->depth = turns ? before : reader->depth;
        reader->conditional_count -= !turns;
    }
}

static void end_declaration(struct reader *reader, size_t end, bool has_body)
{
    struct gt_cl_outline *outline = reader->outline;
    const struct declaration *declaration = &reader->declaration;
    const struct gt_cl_lexeme *last = declaration->last;
    const bool is_prototype = last && gt_cl_lexeme_is(last, ")") && declaration->heads > 0 &&
                              !declaration->is_initialized && !declaration->is_type;
    const bool names_tag = declaration->length == 2 && gt_cl_lexeme_is(last - 1, "struct");
    if (!has_body && last && (last->name || gt_cl_lexeme_is(last, "]")) && !names_tag &&
        declaration->length > 1 && !declaration->is_type && !declaration->is_constant) {
        outline->traits |= GT_CL_VARIABLES;
    }
    const bool has_attribute = last && gt_cl_lexeme_is(last, ")") && declaration->heads == 0 &&
                               !declaration->is_obscure && !declaration->is_constant;
    if (!has_body && last && !declaration->is_type &&
        (declaration->has_macro_head || has_attribute || declaration->length == 1)) {
        outline->traits |= GT_CL_HIDES_VARIABLES;
    }
    outline->items[outline->item_count++] =
        (struct gt_cl_item){.first = declaration->first,
                            .end = end,
                            .is_ambient = declaration->has_macro_head || declaration->is_obscure ||
                                          !(has_body || is_prototype)};
    reader->declaration = (struct declaration){.first = end};
}

static void read_outer_word(struct reader *reader, const struct gt_cl_lexeme *word)
{
    struct declaration *declaration = &reader->declaration;
    declaration->is_type |= gt_cl_lexeme_is(word, "typedef");
    declaration->is_constant |= word->name->means_constant;
    if (!gt_cl_lexeme_is(word + 1, "(") || gt_cl_lexeme_is(word, "__attribute__")) {
        return;
    }
    declaration->heads++;
    declaration->has_macro_head |= word->name->is_macro;
    if (!word->name->is_macro && !declaration->is_initialized) {
        define(reader->outline, word->name);
    }
}

static bool is_static_variable(const struct gt_cl_lexeme *lexeme)
{
    if (!gt_cl_lexeme_is(lexeme, "static")) {
        return false;
    }
    bool constant = lexeme[-1].name && lexeme[-1].name->means_constant;
    while ((++lexeme)->name) {
        constant |= lexeme->name->means_constant;
    }
    return !constant;
}

static void read_code(struct reader *reader, size_t at)
{
    struct gt_cl_outline *outline = reader->outline;
    struct declaration *declaration = &reader->declaration;
    const struct gt_cl_lexeme *lexeme = &outline->lexemes[at];
    reader->depth += depth_change(lexeme);
    outline->tangled |= reader->depth < 0;
    if (reader->depth != 0) {
        outline->traits |= is_static_variable(lexeme) ? GT_CL_VARIABLES : 0;
        return;
    }
    declaration->is_initialized |= gt_cl_lexeme_is(lexeme, "=");
    const bool ends_body = gt_cl_lexeme_is(lexeme, "}") && declaration->heads > 0 &&
                           !declaration->is_initialized && !declaration->is_type;
    if (ends_body || gt_cl_lexeme_is(lexeme, ";")) {
        end_declaration(reader, at + 1, ends_body);
        return;
    }
    declaration->is_obscure |= gt_cl_lexeme_is(lexeme, "}") ||
                               (gt_cl_lexeme_is(lexeme, ")") && gt_cl_lexeme_is(lexeme + 1, "("));
    if (!declaration->is_initialized) {
        declaration->is_constant &= !gt_cl_lexeme_is(lexeme, "*");
        declaration->last = lexeme;
        declaration->length++;
    }
    if (lexeme->name) {
        read_outer_word(reader, lexeme);
    }
}

/* A macro outside every function may stand for whole functions. */
static void add_outer_macros(struct gt_cl_outline *outline, const struct gt_cl_lexeme *lexeme)
{
    for (size_t i = lexeme->name->definition; i != 0; i = outline->definitions[i].earlier) {
        struct gt_cl_item *item = &outline->items[outline->definitions[i].item];
        item->is_ambient |= item->is_macro;
    }
}

/* Trigraphs, the digraphs for braces and #, and characters that may be letters or spaces. */
static bool is_disguised(const struct gt_cl_lexeme *lexeme)
{
    const char *text = lexeme->token.text;
    for (unsigned i = 0; lexeme->name && i < lexeme->token.length; i++) {
        if ((unsigned char)text[i] >= 0x80) {
            return true;
        }
    }
    return text[0] == '\\' || (text[0] == '?' && text[1] == '?') ||
           (text[0] == '<' && text[1] == '%') || (text[0] == '%' && text[1] == ':');
}

static void read_items(struct gt_cl_outline *outline)
{
    const size_t end = outline->lexeme_count - 1;
    for (size_t i = 1; i < end; i++) {
        outline->traits |= is_disguised(&outline->lexemes[i]) ? GT_CL_UNREADABLE : 0;
        if (gt_cl_token_opens_directive(&outline->lexemes[i].token)) {
            read_directive(outline, i + 1);
        }
    }
    struct reader reader = {.outline = outline, .declaration.first = 1};
    for (size_t i = 1; i < end; i++) {
        const struct gt_cl_lexeme *lexeme = &outline->lexemes[i];
        if (gt_cl_token_opens_directive(&lexeme->token)) {
            follow_conditional(&reader, lexeme + 1);
        } else if (!lexeme->in_directive) {
            read_code(&reader, i);
            if (reader.depth == 0 && lexeme->name && lexeme->name->is_macro) {
                add_outer_macros(outline, lexeme);
            }
        }
    }
    outline->tangled |= reader.depth != 0;
    reader.declaration.last = NULL;
    reader.declaration.length = 0;
    end_declaration(&reader, end, false);
}

struct gt_cl_outline *gt_cl_outline_new(char *text)
{
    struct gt_cl_outline *outline = calloc(1, sizeof *outline);
    if (!outline) {
        free(text);
        return NULL;
    }
    outline->text = text;
    if (!read_lexemes(outline)) {
        gt_cl_outline_free(outline);
        return NULL;
    }
    read_items(outline);
    return outline;
}

void gt_cl_outline_free(struct gt_cl_outline *outline)
{
    if (outline) {
        gt_cl_names_free(&outline->names);
        free(outline->definitions);
        free(outline->items);
        free(outline->lexemes);
        free(outline->text);
        free(outline);
    }
}

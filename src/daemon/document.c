#include "daemon/document.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/state.h"

struct writer {
    struct evbuffer *out;
    size_t used;
    char pending[16384];
};

static void flush(struct writer *writer)
{
    evbuffer_add(writer->out, writer->pending, writer->used);
    writer->used = 0;
}

static void put(struct writer *writer, const char *text, size_t length)
{
    if (length > sizeof writer->pending - writer->used) {
        flush(writer);
        evbuffer_add(writer->out, text, length);
    } else {
        memcpy(writer->pending + writer->used, text, length);
        writer->used += length;
    }
}

static void put_by_jansson(struct writer *writer, const json_t *value)
{
    char *text =
        gt_must(json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15)));
    put(writer, text, strlen(text));
    free(text);
}

static void put_text(struct writer *writer, const char *text)
{
    size_t length = 0;
    while (text[length] >= ' ' && text[length] <= '~' && text[length] != '"' &&
           text[length] != '\\') {
        length++;
    }
    if (text[length]) {
        json_auto_t *string = gt_json_text(text);
        put_by_jansson(writer, string);
        return;
    }
    put(writer, "\"", 1);
    put(writer, text, length);
    put(writer, "\"", 1);
}

static void put_digits(struct writer *writer, uint64_t number, size_t at_least)
{
    char digits[20];
    size_t count = 0;
    for (; number > 0 || count < at_least; number /= 10) {
        digits[sizeof digits - ++count] = (char)('0' + number % 10);
    }
    put(writer, digits + sizeof digits - count, count);
}

/* Times are whole microseconds, and shares are thousandths. */
static void put_real(struct writer *writer, const json_t *value)
{
    const double real = json_real_value(value);
    if (real < 0 || real > 1e12) {
        put_by_jansson(writer, value);
        return;
    }
    const uint64_t millionths = (uint64_t)(2e6 * real + 1) / 2;
    put_digits(writer, millionths / 1000000, 1);
    put(writer, ".", 1);
    put_digits(writer, millionths % 1000000, millionths % 1000000 ? 6 : 1);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the daemon's own documents */
static void put_value(struct writer *writer, json_t *value)
{
    const char *key = NULL;
    json_t *member = NULL;
    size_t count = 0;
    if (json_is_object(value)) {
        put(writer, "{", 1);
        json_object_foreach (value, key, member) {
            put(writer, ",", count++ > 0);
            put_text(writer, key);
            put(writer, ":", 1);
            put_value(writer, member);
        }
        put(writer, "}", 1);
    } else if (json_is_array(value)) {
        put(writer, "[", 1);
        for (; count < json_array_size(value); count++) {
            put(writer, ",", count > 0);
            put_value(writer, json_array_get(value, count));
        }
        put(writer, "]", 1);
    } else if (json_is_string(value)) {
        put_text(writer, json_string_value(value));
    } else if (json_is_real(value)) {
        put_real(writer, value);
    } else if (json_is_integer(value) && json_integer_value(value) >= 0) {
        put_digits(writer, (uint64_t)json_integer_value(value), 1);
    } else if (json_is_integer(value)) {
        put_by_jansson(writer, value);
    } else {
        const char *word = json_is_null(value) ? "null" : json_is_true(value) ? "true" : "false";
        put(writer, word, strlen(word));
    }
}

void gt_document_write(struct evbuffer *out, json_t *value)
{
    struct writer writer = {.out = out};
    put_value(&writer, value);
    flush(&writer);
}

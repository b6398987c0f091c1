#include "json/json.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

json_t *gt_json_text(const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    if (!string && text) {
        const size_t size = GT_ESCAPED_SIZE(strlen(text));
        char *valid = malloc(size);
        string = valid ? json_string(gt_valid_utf8(valid, size, text)) : NULL;
        free(valid);
    }
    return string;
}

json_t *gt_json_seconds(gt_nanos duration)
{
    const gt_nanos microseconds = duration / GT_MICROSECOND;
    return json_real((double)microseconds / 1e6);
}

json_t *gt_json_optional(uint64_t number)
{
    return number > 0 ? json_integer((json_int_t)number) : json_null();
}

const char *gt_json_string(const json_t *object, const char *key, const char *otherwise)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : otherwise;
}

uint64_t gt_json_count(const json_t *object, const char *key)
{
    const json_int_t value = json_integer_value(json_object_get(object, key));
    return value > 0 ? (uint64_t)value : 0;
}

gt_nanos gt_json_duration(const json_t *object, const char *key)
{
    const double seconds = json_number_value(json_object_get(object, key));
    return seconds > 0 && seconds < 9e9 ? (gt_nanos)(seconds * 1e9) : 0;
}

bool gt_json_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

bool gt_json_has(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return value && !json_is_null(value);
}

/* Jansson, for text that may not be UTF-8 and for values that may be unknown. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/units.h"

/* Any bytes as a string; NULL as null. */
json_t *gt_json_text(const char *text);

json_t *gt_json_seconds(gt_nanos duration);

/* A number, or null for 0: for what is optional, or not known. */
json_t *gt_json_optional(uint64_t number);

/* Members of an object. One that is missing or of another type reads as `otherwise`, or 0. */
const char *gt_json_string(const json_t *object, const char *key, const char *otherwise);
uint64_t gt_json_count(const json_t *object, const char *key);
gt_nanos gt_json_duration(const json_t *object, const char *key);
bool gt_json_flag(const json_t *object, const char *key);
bool gt_json_has(const json_t *object, const char *key); /* and it is not null */

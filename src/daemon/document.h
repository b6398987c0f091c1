/* Writes a large JSON document several times as fast as Jansson, which spends most of its time on
 * looking for cycles and on one call for each token. Anything unusual is still left to it. */
#pragma once

#include <event2/buffer.h>
#include <jansson.h>

/* Compact, and in ASCII. `value` must have no cycle. */
void gt_document_write(struct evbuffer *out, json_t *value);

#include "shim/opencl/handles.h"

#include <stdlib.h>

#include "base/hash.h"

static struct gt_cl_handle **bucket_of(const struct gt_cl_handles *table, const void *handle)
{
    return &table->buckets[gt_hash_mix(0, (uintptr_t)handle) & (table->bucket_count - 1)];
}

static void insert(struct gt_cl_handles *table, struct gt_cl_handle *record)
{
    struct gt_cl_handle **bucket = bucket_of(table, record->handle);
    record->next = *bucket;
    *bucket = record;
}

static void grow(struct gt_cl_handles *table)
{
    const struct gt_cl_handles old = *table;
    const size_t bucket_count = old.bucket_count ? 2 * old.bucket_count : 64;
    struct gt_cl_handle **buckets = calloc(bucket_count, sizeof *buckets);
    if (!buckets) {
        return;
    }
    table->buckets = buckets;
    table->bucket_count = bucket_count;
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct gt_cl_handle *record = old.buckets[i], *next; record; record = next) {
            next = record->next;
            insert(table, record);
        }
    }
    free(old.buckets);
}

bool gt_cl_handles_add(struct gt_cl_handles *table, struct gt_cl_handle *record, const void *handle)
{
    if (table->count >= table->bucket_count) {
        grow(table);
    }
    if (!table->buckets) {
        return false;
    }
    *record = (struct gt_cl_handle){.handle = handle, .references = 1};
    insert(table, record);
    table->count++;
    return true;
}

struct gt_cl_handle *gt_cl_handles_find(const struct gt_cl_handles *table, const void *handle)
{
    struct gt_cl_handle *record = table->buckets ? *bucket_of(table, handle) : NULL;
    while (record && record->handle != handle) {
        record = record->next;
    }
    return record;
}

void gt_cl_handles_remove(struct gt_cl_handles *table, const struct gt_cl_handle *record)
{
    struct gt_cl_handle **link = bucket_of(table, record->handle);
    while (*link != record) {
        link = &(*link)->next;
    }
    *link = record->next;
    table->count--;
}

struct gt_cl_handle *gt_cl_handles_release(struct gt_cl_handles *table, const void *handle)
{
    struct gt_cl_handle *record = gt_cl_handles_find(table, handle);
    if (!record || --record->references > 0) {
        return NULL;
    }
    gt_cl_handles_remove(table, record);
    return record;
}

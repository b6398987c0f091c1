/* Finds the shim's record for a driver's handle. Call with the client's lock held. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The first member of a record. */
struct gt_cl_handle {
    struct gt_cl_handle *next;
    const void *handle;
    unsigned references; /* the program's, counted by the hooks on retain and release */
};

struct gt_cl_handles {
    struct gt_cl_handle **buckets;
    size_t bucket_count;
    size_t count;
};

/* Starts it with one reference. False if there is no memory. */
bool gt_cl_handles_add(struct gt_cl_handles *table, struct gt_cl_handle *record,
                       const void *handle);

struct gt_cl_handle *gt_cl_handles_find(const struct gt_cl_handles *table, const void *handle);

void gt_cl_handles_remove(struct gt_cl_handles *table, const struct gt_cl_handle *record);

/* Drops a reference. If that was the last, takes the record out and returns it. */
struct gt_cl_handle *gt_cl_handles_release(struct gt_cl_handles *table, const void *handle);

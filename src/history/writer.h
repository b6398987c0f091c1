/* Stores rows on a thread of its own, so that a slow or full disk never delays a decision. */
#pragma once

#include "history/database.h"

struct gt_writer;

/* Takes the database over. Writes to the eventfd `progress` when asked to. NULL on failure. */
struct gt_writer *gt_writer_start(sqlite3 *database, int progress, struct gt_error *error);

/* Stores what is queued, then ends. Like the rest, does nothing for NULL. */
void gt_writer_stop(struct gt_writer *writer);

/* Takes `row` over; nobody else may hold it. Rows are dropped if too many are waiting. */
void gt_writer_store(struct gt_writer *writer, enum gt_table table, json_t *row);

/* A ticket for all that has been queued so far. Progress is signalled until it is done. */
uint64_t gt_writer_flush(struct gt_writer *writer);
bool gt_writer_is_done(struct gt_writer *writer, uint64_t ticket);

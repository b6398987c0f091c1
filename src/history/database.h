/* The history's SQLite file. Rows go in and come out as JSON objects keyed by column name. */
#pragma once

#include <sqlite3.h>

#include "json/json.h"

#define GT_HISTORY_FILE "history.db"

enum gt_table {
    GT_TABLE_JOBS,
    GT_TABLE_EVENTS,
    GT_TABLE_PROFILES,
    GT_TABLE_COUNT,
};

/* Creates it if need be. A damaged file is set aside, with a warning. NULL on failure. */
sqlite3 *gt_database_open_for_writing(const char *path, struct gt_error *error);

/* The statement that stores one row of a table, replacing one with the same key. */
const char *gt_database_insertion(enum gt_table table);

/* Deletes the oldest rows beyond each table's limit. */
bool gt_database_prune(sqlite3 *database);

/* Binds each :name to that member of `values`, or to NULL. */
void gt_database_bind(sqlite3_stmt *statement, const json_t *values);

/* An array of rows, or NULL. */
json_t *gt_database_query(sqlite3 *database, const char *sql, const json_t *values,
                          struct gt_error *error);

/* Likewise from a file, without changing it. A missing file has no rows. */
json_t *gt_database_read(const char *path, const char *sql, const json_t *values,
                         struct gt_error *error);

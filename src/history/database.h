/* The history's SQLite file. Rows go in and come out as JSON objects keyed by column name. */
#pragma once

#include "history/schema.h"
#include "json/json.h"

#define GT_HISTORY_FILE "history.db"

/* Creates or migrates it if need be. A damaged file is set aside. NULL on failure. */
sqlite3 *gt_database_open_for_writing(const char *path, struct gt_error *error);

/* Changes nothing, so the file may be of an older version. NULL on failure. */
sqlite3 *gt_database_open_for_reading(const char *path, struct gt_error *error);

/* Of one of SQLite's statuses. */
bool gt_database_is_damaged(int status);

/* Renames a file that is closed, with a warning. */
void gt_database_set_aside(const char *path);

/* Binds each :name to that member of `values`, or to NULL. */
void gt_database_bind(sqlite3_stmt *statement, const json_t *values);

/* An array of rows, or NULL. */
json_t *gt_database_query(sqlite3 *database, const char *sql, const json_t *values,
                          struct gt_error *error);

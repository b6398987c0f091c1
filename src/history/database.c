#include "history/database.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "os/install.h"

#define FORMAT_VERSION 1
#define BUSY_TIMEOUT_MS 5000

/* Times are seconds since 1970, lengths are seconds and sizes are bytes. NULL is "not known". */
static const char schema[] =
    "BEGIN IMMEDIATE;"
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, name TEXT, class TEXT, command TEXT,"
    " priority TEXT, submitted REAL, started REAL, ended REAL, exit_status INTEGER,"
    " signal INTEGER, declared_gpus INTEGER, declared_gpu_memory INTEGER, declared_cpus INTEGER,"
    " declared_ram INTEGER, planned_gpu_memory INTEGER, devices TEXT, peak_gpu_memory INTEGER,"
    " device_time REAL, held_time REAL, cpu_time REAL, peak_ram INTEGER, evictions INTEGER,"
    " flags TEXT);"
    "CREATE TABLE events (id INTEGER PRIMARY KEY, time REAL, kind TEXT, device TEXT, length REAL,"
    " bytes INTEGER, detail TEXT, job INTEGER, name TEXT, pid INTEGER, thread INTEGER,"
    " thread_name TEXT, kernel TEXT, holder_job INTEGER, holder_name TEXT, holder_pid INTEGER,"
    " holder_thread INTEGER, holder_thread_name TEXT, holder_kernel TEXT);"
    "CREATE TABLE profiles (key TEXT PRIMARY KEY, peak_gpu_memory INTEGER, devices TEXT,"
    " updated REAL);"
    "PRAGMA user_version = 1;"
    "COMMIT;";

const char *gt_database_insertion(enum gt_table table)
{
    static const char *const insertions[] = {
        [GT_TABLE_JOBS] =
            "REPLACE INTO jobs VALUES (:id, :name, :class, :command, :priority, :submitted,"
            " :started, :ended, :exit_status, :signal, :declared_gpus, :declared_gpu_memory,"
            " :declared_cpus, :declared_ram, :planned_gpu_memory, :devices, :peak_gpu_memory,"
            " :device_time, :held_time, :cpu_time, :peak_ram, :evictions, :flags)",
        [GT_TABLE_EVENTS] =
            "INSERT INTO events VALUES (NULL, :time, :kind, :device, :length, :bytes, :detail,"
            " :job, :name, :pid, :thread, :thread_name, :kernel, :holder_job, :holder_name,"
            " :holder_pid, :holder_thread, :holder_thread_name, :holder_kernel)",
        [GT_TABLE_PROFILES] =
            "REPLACE INTO profiles VALUES (:key, :peak_gpu_memory, :devices, :updated)",
    };
    return insertions[table];
}

bool gt_database_prune(sqlite3 *database)
{
    return sqlite3_exec(database,
                        "DELETE FROM events WHERE id <= (SELECT max(id) FROM events) - 500000;"
                        "DELETE FROM jobs WHERE id <= (SELECT max(id) FROM jobs) - 100000;"
                        "DELETE FROM profiles WHERE key NOT IN"
                        " (SELECT key FROM profiles ORDER BY updated DESC LIMIT 1000);",
                        NULL, NULL, NULL) == SQLITE_OK;
}

static int read_version(sqlite3 *database, int *version)
{
    sqlite3_stmt *statement = NULL;
    sqlite3_busy_timeout(database, BUSY_TIMEOUT_MS);
    int status = sqlite3_prepare_v2(database, "PRAGMA user_version", -1, &statement, NULL);
    if (status == SQLITE_OK && (status = sqlite3_step(statement)) == SQLITE_ROW) {
        *version = sqlite3_column_int(statement, 0);
        status = SQLITE_OK;
    }
    sqlite3_finalize(statement);
    return status;
}

static bool fail_to_use(const char *path, int status, int version, struct gt_error *error)
{
    if (version > FORMAT_VERSION) {
        return gt_fail(error, "%s was written by a newer gputurn; upgrade, or move it away", path);
    }
    return gt_fail(error, "cannot use %s: %s", path, sqlite3_errstr(status));
}

static int try_to_open(const char *path, sqlite3 **database, int *version)
{
    int status = sqlite3_open_v2(path, database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, NULL);
    status = status == SQLITE_OK ? read_version(*database, version) : status;
    if (status == SQLITE_OK && *version <= FORMAT_VERSION) {
        /* A commit survives the daemon's death at once, and a power cut from the next checkpoint.
         */
        status = sqlite3_exec(*database,
                              "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                              "PRAGMA cache_size = -512;",
                              NULL, NULL, NULL);
    }
    if (status == SQLITE_OK && *version == 0) {
        status = sqlite3_exec(*database, schema, NULL, NULL, NULL);
    }
    if (status != SQLITE_OK || *version > FORMAT_VERSION) {
        sqlite3_close(*database);
        *database = NULL;
    }
    return status;
}

static void set_aside(const char *path)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    const long long now = (long long)time(NULL);
    for (size_t i = 0; i < GT_COUNT(suffixes); i++) {
        struct gt_path from;
        struct gt_path to;
        gt_format(from.text, sizeof from.text, "%s%s", path, suffixes[i]);
        gt_format(to.text, sizeof to.text, "%s.damaged-%lld%s", path, now, suffixes[i]);
        rename(from.text, to.text);
    }
    gt_warn("the history was damaged; it is kept as %s.damaged-%lld", path, now);
}

sqlite3 *gt_database_open_for_writing(const char *path, struct gt_error *error)
{
    sqlite3 *database = NULL;
    int version = 0;
    int status = try_to_open(path, &database, &version);
    if (status == SQLITE_NOTADB || status == SQLITE_CORRUPT) {
        set_aside(path);
        version = 0;
        status = try_to_open(path, &database, &version);
    }
    if (!database) {
        fail_to_use(path, status, version, error);
    }
    return database;
}

void gt_database_bind(sqlite3_stmt *statement, const json_t *values)
{
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
        const json_t *value =
            json_object_get(values, sqlite3_bind_parameter_name(statement, i) + 1);
        if (json_is_string(value)) {
            sqlite3_bind_text(statement, i, json_string_value(value), -1, SQLITE_STATIC);
        } else if (json_is_integer(value)) {
            sqlite3_bind_int64(statement, i, json_integer_value(value));
        } else if (json_is_real(value)) {
            sqlite3_bind_double(statement, i, json_real_value(value));
        } else {
            sqlite3_bind_null(statement, i);
        }
    }
}

static json_t *read_column(sqlite3_stmt *statement, int column)
{
    switch (sqlite3_column_type(statement, column)) {
    case SQLITE_INTEGER:
        return json_integer(sqlite3_column_int64(statement, column));
    case SQLITE_FLOAT:
        return json_real(sqlite3_column_double(statement, column));
    default:
        return gt_json_text((const char *)sqlite3_column_text(statement, column));
    }
}

json_t *gt_database_query(sqlite3 *database, const char *sql, const json_t *values,
                          struct gt_error *error)
{
    sqlite3_stmt *statement = NULL;
    json_auto_t *rows = json_array();
    int status = sqlite3_prepare_v2(database, sql, -1, &statement, NULL);
    if (status == SQLITE_OK) {
        gt_database_bind(statement, values);
        while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
            json_t *row = json_object();
            for (int i = 0; i < sqlite3_column_count(statement); i++) {
                json_object_set_new(row, sqlite3_column_name(statement, i),
                                    read_column(statement, i));
            }
            json_array_append_new(rows, row);
        }
    }
    if (status != SQLITE_DONE) {
        gt_fail(error, "cannot read %s: %s", sqlite3_db_filename(database, "main"),
                sqlite3_errmsg(database));
    }
    sqlite3_finalize(statement);
    return status == SQLITE_DONE ? json_incref(rows) : NULL;
}

json_t *gt_database_read(const char *path, const char *sql, const json_t *values,
                         struct gt_error *error)
{
    if (access(path, F_OK) != 0 && errno == ENOENT) {
        return json_array();
    }
    sqlite3 *database = NULL;
    int version = 0;
    int status = sqlite3_open_v2(path, &database, SQLITE_OPEN_READONLY, NULL);
    status = status == SQLITE_OK ? read_version(database, &version) : status;
    json_t *rows = NULL;
    if (status != SQLITE_OK || version > FORMAT_VERSION) {
        fail_to_use(path, status, version, error);
    } else {
        rows = version == 0 ? json_array() : gt_database_query(database, sql, values, error);
    }
    sqlite3_close(database);
    return rows;
}

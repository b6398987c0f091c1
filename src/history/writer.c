#include "history/writer.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "os/thread.h"

#define MOST_WAITING 20000
#define ROWS_BETWEEN_PRUNINGS 5000

struct gt_writer {
    sqlite3 *database;
    sqlite3_stmt *insertions[GT_TABLE_COUNT];
    int progress;
    pthread_t thread;
    bool failing;

    pthread_mutex_t lock; /* covers the rest */
    pthread_cond_t wake;
    json_t *waiting; /* of [table, row] */
    uint64_t queued;
    uint64_t done;
    uint64_t awaited;
    bool stopping;
};

static bool insert(const struct gt_writer *writer, const json_t *entry)
{
    sqlite3_stmt *statement = writer->insertions[json_integer_value(json_array_get(entry, 0))];
    gt_database_bind(statement, json_array_get(entry, 1));
    const bool ok = sqlite3_step(statement) == SQLITE_DONE;
    sqlite3_reset(statement);
    return ok;
}

static void commit(struct gt_writer *writer, const json_t *entries, bool prune)
{
    sqlite3 *database = writer->database;
    bool ok = sqlite3_exec(database, "BEGIN IMMEDIATE", NULL, NULL, NULL) == SQLITE_OK;
    for (size_t i = 0; ok && i < json_array_size(entries); i++) {
        ok = insert(writer, json_array_get(entries, i));
    }
    ok = ok && (!prune || gt_database_prune(database)) &&
         sqlite3_exec(database, "COMMIT", NULL, NULL, NULL) == SQLITE_OK;
    if (!ok && !writer->failing) {
        gt_warn("the history is not being written: %s; scheduling goes on",
                sqlite3_errmsg(database));
    }
    if (!ok) {
        sqlite3_exec(database, "ROLLBACK", NULL, NULL, NULL);
    }
    writer->failing = !ok;
}

static void *run_writer(void *context)
{
    struct gt_writer *writer = context;
    uint64_t prune_at = 0;
    pthread_mutex_lock(&writer->lock);
    while (!writer->stopping || writer->done < writer->queued) {
        if (writer->done == writer->queued) {
            pthread_cond_wait(&writer->wake, &writer->lock);
            continue;
        }
        json_t *entries = writer->waiting;
        const uint64_t through = writer->queued;
        writer->waiting = json_array();
        pthread_mutex_unlock(&writer->lock);
        commit(writer, entries, through >= prune_at);
        prune_at = through >= prune_at ? through + ROWS_BETWEEN_PRUNINGS : prune_at;
        json_decref(entries);
        pthread_mutex_lock(&writer->lock);
        if (writer->awaited > writer->done) {
            eventfd_write(writer->progress, 1);
        }
        writer->done = through;
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

static void destroy(struct gt_writer *writer)
{
    for (size_t i = 0; i < GT_TABLE_COUNT; i++) {
        sqlite3_finalize(writer->insertions[i]);
    }
    sqlite3_close(writer->database);
    json_decref(writer->waiting);
    free(writer);
}

struct gt_writer *gt_writer_start(sqlite3 *database, int progress, struct gt_error *error)
{
    struct gt_writer *writer = malloc(sizeof *writer);
    if (!writer) {
        gt_fail_errno(error, "cannot start the history's writer");
        sqlite3_close(database);
        return NULL;
    }
    *writer = (struct gt_writer){.database = database,
                                 .progress = progress,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .wake = PTHREAD_COND_INITIALIZER,
                                 .waiting = json_array()};
    bool ok = true;
    for (enum gt_table table = 0; ok && table < GT_TABLE_COUNT; table++) {
        ok = sqlite3_prepare_v2(database, gt_database_insertion(table), -1,
                                &writer->insertions[table], NULL) == SQLITE_OK ||
             gt_fail(error, "cannot use the history: %s", sqlite3_errmsg(database));
    }
    if (!ok || !(gt_thread_start(&writer->thread, "history", run_writer, writer) ||
                 gt_fail(error, "cannot start a thread for the history"))) {
        destroy(writer);
        return NULL;
    }
    return writer;
}

void gt_writer_stop(struct gt_writer *writer)
{
    if (writer) {
        pthread_mutex_lock(&writer->lock);
        writer->stopping = true;
        pthread_cond_signal(&writer->wake);
        pthread_mutex_unlock(&writer->lock);
        pthread_join(writer->thread, NULL);
        destroy(writer);
    }
}

void gt_writer_store(struct gt_writer *writer, enum gt_table table, json_t *row)
{
    json_t *entry = json_pack("[io]", table, row);
    if (writer && entry) {
        pthread_mutex_lock(&writer->lock);
        if (json_array_size(writer->waiting) < MOST_WAITING) {
            writer->queued += json_array_append_new(writer->waiting, entry) == 0;
            entry = NULL;
            pthread_cond_signal(&writer->wake);
        }
        pthread_mutex_unlock(&writer->lock);
    }
    json_decref(entry);
}

uint64_t gt_writer_flush(struct gt_writer *writer)
{
    if (!writer) {
        return 0;
    }
    pthread_mutex_lock(&writer->lock);
    const uint64_t ticket = writer->awaited = writer->queued;
    pthread_mutex_unlock(&writer->lock);
    return ticket;
}

bool gt_writer_is_done(struct gt_writer *writer, uint64_t ticket)
{
    if (!writer) {
        return true;
    }
    pthread_mutex_lock(&writer->lock);
    const bool done = writer->done >= ticket;
    pthread_mutex_unlock(&writer->lock);
    return done;
}

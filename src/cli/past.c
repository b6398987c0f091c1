#include "cli/past.h"

#include <time.h>

#include "base/text.h"
#include "control/request.h"
#include "history/database.h"

static json_t *read_rows(const char *sql, const struct gt_report_options *options,
                         struct gt_error *error)
{
    struct gt_instance instance;
    if (!gt_instance_find(&instance, error)) {
        return NULL;
    }
    /* So that what has just happened is there. A daemon that is absent has nothing to add. */
    json_auto_t *reply = NULL;
    gt_daemon_request(json_pack("{ss}", "op", "sync"), GT_LAUNCH_NEVER, &reply, error);

    const struct gt_path path = gt_instance_file(&instance, GT_HISTORY_FILE);
    json_auto_t *values = json_pack("{so sI}", "job", gt_json_text(options->job), "limit",
                                    options->limit > 0 ? (json_int_t)options->limit : -1);
    json_t *rows = gt_database_read(path.text, sql, values, error);
    if (rows && options->job && json_array_size(rows) == 0) {
        json_decref(rows);
        gt_fail(error, "the history has no job '%s'; 'gputurn history' lists them", options->job);
        return NULL;
    }
    return rows;
}

json_t *gt_read_past(const char *sql, const struct gt_report_options *options)
{
    struct gt_error error;
    json_t *rows = read_rows(sql, options, &error);
    if (!rows) {
        gt_warn("%s", error.text);
    } else if (!options->json && options->limit > 0 && json_array_size(rows) == options->limit) {
        gt_warn("these are the last %zu; --limit 0 shows all", json_array_size(rows));
    }
    return rows;
}

struct gt_time_text gt_time_text(const json_t *row, const char *key, bool milliseconds)
{
    const gt_nanos time = gt_json_duration(row, key);
    const time_t seconds = time / GT_SECOND;
    struct gt_time_text text = {"-"};
    struct tm local;
    if (time > 0 && localtime_r(&seconds, &local)) {
        strftime(text.text, sizeof text.text, "%F %T", &local);
        if (milliseconds) {
            gt_append(text.text, sizeof text.text, ".%03d",
                      (int)(time % GT_SECOND / GT_MILLISECOND));
        }
    }
    return text;
}

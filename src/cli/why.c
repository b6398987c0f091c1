#include <limits.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/usage.h"
#include "control/request.h"
#include "inspect/collect/job.h"
#include "inspect/inspect.h"
#include "inspect/render.h"

static const char help[] =
    "Usage: gputurn why JOB|--pid PID [--fix] [--json]\n\n"
    "Watches a job, or a process and its descendants, for a moment and says what they\n"
    "wait for. JOB is an id or a name, as 'gputurn status' shows them.\n\n"
    "  --pid PID  any process of yours, whether or not gputurn started it\n"
    "  --fix      raise the soft limit that a failing call runs into\n"
    "  --json     print one JSON document\n";

struct request {
    const char *job;
    pid_t pid;
    bool fix;
    bool json;
    bool help;
};

static bool parse_pid(const char *text, pid_t *pid)
{
    struct gt_error error;
    uint64_t number = 0;
    if (!gt_parse_count(text, INT_MAX, &number, &error) || number == 0) {
        gt_warn("--pid: '%s' is not a process id; 'ps -u $USER' lists yours.", text);
        return false;
    }
    *pid = (pid_t)number;
    return true;
}

static bool parse(int argc, char *argv[], struct request *request)
{
    enum {
        OPTION_PID = GT_FIRST_LONG_OPTION,
        OPTION_FIX,
        OPTION_JSON,
    };
    static const struct option options[] = {
        {"pid", required_argument, NULL, OPTION_PID},
        {"fix", no_argument, NULL, OPTION_FIX},
        {"json", no_argument, NULL, OPTION_JSON},
        {"help", no_argument, NULL, GT_OPTION_HELP},
        {0},
    };
    for (int option;
         (option = gt_next_option(argc, argv, options, GT_OPERANDS_ANYWHERE)) != GT_OPTIONS_END;) {
        if (option == GT_OPTION_WRONG ||
            (option == OPTION_PID && !parse_pid(optarg, &request->pid))) {
            return false;
        }
        request->fix |= option == OPTION_FIX;
        request->json |= option == OPTION_JSON;
        request->help |= option == GT_OPTION_HELP;
    }
    request->job = optind < argc ? argv[optind++] : NULL;
    if (!request->help && (request->job != NULL) == (request->pid != 0)) {
        gt_warn("name one thing to look at: 'gputurn why JOB' or 'gputurn why --pid PID'.");
        return false;
    }
    return gt_no_more_operands(argc, argv);
}

static bool find_job_root(const char *id_or_name, pid_t *root, struct gt_error *error)
{
    json_auto_t *found = NULL;
    json_t *request = json_pack("{ss so}", "op", "find", "job", gt_json_text(id_or_name));
    if (gt_daemon_request(request, GT_LAUNCH_IF_ABSENT, &found, error) != GT_CONTACT_MADE) {
        return false;
    }
    json_auto_t *status = gt_daemon_peek(error);
    *root = gt_job_root(status, gt_json_count(found, "id"));
    return *root != 0 ||
           gt_fail(error, "job '%s' has just ended, or runs in another pid namespace", id_or_name);
}

/* Adds what it did to `done`. False if there was nothing to do, or something could not be done. */
static bool apply_remedies(const struct gt_inspection *inspection, json_t *done)
{
    bool ok = true;
    for (size_t i = 0; i < inspection->report.count; i++) {
        const struct gt_finding *finding = &inspection->report.findings[i];
        struct gt_cure cure;
        struct gt_error error;
        if (!finding->remedy.exists) {
            continue;
        }
        if (gt_apply_remedy(inspection, finding, &cure, &error)) {
            json_array_append_new(done, gt_json_text(cure.text));
        } else {
            gt_warn("%s", error.text);
            ok = false;
        }
    }
    if (ok && json_array_size(done) == 0) {
        gt_warn("--fix changed nothing: no soft limit that could be raised is in the way.");
        return false;
    }
    return ok;
}

static void print(const struct request *request, const struct gt_report *report, json_t *fixed)
{
    if (request->json) {
        json_auto_t *body = gt_report_json(report);
        if (request->fix) {
            json_object_set(body, "fixed", fixed);
        }
        gt_print_json(body);
        return;
    }
    gt_report_print(report, stdout);
    for (size_t i = 0; i < json_array_size(fixed); i++) {
        gt_print_line("%s", json_string_value(json_array_get(fixed, i)));
    }
}

int gt_command_why(int argc, char *argv[])
{
    struct request request = {0};
    if (!parse(argc, argv, &request)) {
        return GT_EXIT_USAGE;
    }
    if (request.help) {
        fputs(help, stdout);
        return GT_EXIT_OK;
    }
    struct gt_error error;
    if (request.job && !find_job_root(request.job, &request.pid, &error)) {
        gt_warn("%s. For a process, write 'gputurn why --pid PID'.", error.text);
        return GT_EXIT_FAILURE;
    }
    struct gt_inspection inspection;
    bool ok = gt_inspect(request.pid, gt_daemon_peek, &inspection, &error);
    if (ok) {
        gt_inspection_add_stacks(&inspection);
        json_auto_t *fixed = json_array();
        ok = !request.fix || apply_remedies(&inspection, fixed);
        print(&request, &inspection.report, fixed);
    } else {
        gt_warn("%s", error.text);
    }
    gt_inspection_free(&inspection);
    return ok ? GT_EXIT_OK : GT_EXIT_FAILURE;
}

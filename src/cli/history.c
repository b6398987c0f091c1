#include <inttypes.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/past.h"
#include "cli/table.h"

static const struct gt_report_syntax syntax = {
    .help = "Usage: gputurn history [JOB] [--limit N] [--json]\n\n"
            "Lists jobs, oldest first, with what each declared against what it was measured to\n"
            "use. JOB is an id or a name. It shows the last 100; --limit 0 shows all.\n",
    .takes_job = true,
    .default_limit = 100,
};

static void add_outcome(struct gt_text_table *table, const json_t *job)
{
    if (gt_json_has(job, "signal")) {
        gt_table_cell(table, "signal %" PRIu64, gt_json_count(job, "signal"));
    } else if (gt_json_has(job, "exit_status")) {
        gt_table_cell(table, "%" PRIu64, gt_json_count(job, "exit_status"));
    } else {
        gt_table_cell(table, "%s", gt_json_has(job, "ended") ? "unknown" : "-");
    }
}

static void add_declared(struct gt_text_table *table, const json_t *job)
{
    char text[128] = "";
    if (gt_json_has(job, "declared_gpu_memory")) {
        gt_append(text, sizeof text, ", %s",
                  gt_size_text(gt_json_count(job, "declared_gpu_memory")).text);
    } else if (gt_json_has(job, "planned_gpu_memory")) {
        gt_append(text, sizeof text, ", %s learned",
                  gt_size_text(gt_json_count(job, "planned_gpu_memory")).text);
    }
    if (gt_json_has(job, "declared_gpus")) {
        gt_append(text, sizeof text, ", %" PRIu64 " GPU", gt_json_count(job, "declared_gpus"));
    }
    if (gt_json_has(job, "declared_cpus")) {
        gt_append(text, sizeof text, ", %" PRIu64 " CPU", gt_json_count(job, "declared_cpus"));
    }
    if (gt_json_has(job, "declared_ram")) {
        gt_append(text, sizeof text, ", %s RAM",
                  gt_size_text(gt_json_count(job, "declared_ram")).text);
    }
    gt_table_cell(table, "%s", *text ? text + 2 : "-");
}

static void print_jobs(const json_t *jobs)
{
    struct gt_text_table table =
        gt_table_new("JOB\tNAME\tCLASS\tSTARTED\tEXIT\tDECLARED\tGPU PEAK\tGPU TIME\t"
                     "HELD\tCPU TIME\tRAM PEAK\tFLAGS");
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        gt_table_row(&table);
        gt_table_cell(&table, "%" PRIu64, gt_json_count(job, "id"));
        gt_table_cell(&table, "%s", gt_json_string(job, "name", "-"));
        gt_table_cell(&table, "%s", gt_json_string(job, "class", "-"));
        gt_table_cell(&table, "%s", gt_time_text(job, "started", false).text);
        add_outcome(&table, job);
        add_declared(&table, job);
        gt_table_size(&table, job, "peak_gpu_memory");
        gt_table_duration(&table, job, "device_time");
        gt_table_duration(&table, job, "held_time");
        gt_table_duration(&table, job, "cpu_time");
        gt_table_size(&table, job, "peak_ram");
        gt_table_cell(&table, "%s", gt_json_string(job, "flags", ""));
    }
    gt_table_print(&table);
}

int gt_command_history(int argc, char *argv[])
{
    struct gt_report_options options;
    int exit_status = GT_EXIT_OK;
    if (!gt_parse_report_options(argc, argv, &syntax, &options, &exit_status)) {
        return exit_status;
    }
    json_auto_t *jobs = gt_read_past("jobs", &options);
    if (jobs && options.json) {
        json_auto_t *document = json_pack("{sO}", "jobs", jobs);
        gt_print_json(document);
    } else if (jobs) {
        print_jobs(jobs);
    }
    return jobs ? GT_EXIT_OK : GT_EXIT_FAILURE;
}

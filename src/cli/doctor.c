#include <stdio.h>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/usage.h"
#include "doctor/checks.h"
#include "inspect/render.h"

static const char help[] =
    "Usage: gputurn doctor [--json]\n\n"
    "Checks what a job started from here would inherit and find: limits, descriptors,\n"
    "signals, folders, CPUs, devices and drivers. Start it the way that the job is\n"
    "started, such as 'srun gputurn doctor'. Exits with 1 if there is a problem.\n\n"
    "  --json  print one JSON document\n";

static void print_check(const struct gt_check *check)
{
    gt_print_line("%-8s %s", gt_severity_name(check->severity), check->summary);
    if (check->fix[0]) {
        gt_print_line("%-8s Fix: %s", "", check->fix);
    }
    for (size_t i = 0; check->severity > GT_SEVERITY_NOTE && i < check->prevention.count; i++) {
        gt_print_line("%-13s %s", "", check->prevention.items[i]);
    }
    if (check->repair != GT_REPAIR_NONE) {
        gt_print_line("%-13s 'gputurn run' repairs this by itself.", "");
    }
}

static void print_text(const struct gt_check checks[])
{
    for (int severity = GT_SEVERITY_PROBLEM; severity >= GT_SEVERITY_OK; severity--) {
        for (size_t i = 0; i < GT_CHECK_COUNT; i++) {
            if ((int)checks[i].severity == severity) {
                print_check(&checks[i]);
            }
        }
    }
}

static void print_json(const struct gt_check checks[], bool healthy)
{
    json_t *findings = json_array();
    json_t *passed = json_array();
    for (size_t i = 0; i < GT_CHECK_COUNT; i++) {
        const struct gt_check *check = &checks[i];
        if (check->severity == GT_SEVERITY_OK) {
            json_array_append_new(passed, json_string(check->name));
            continue;
        }
        json_array_append_new(
            findings, json_pack("{s:s, s:s, s:o, s:o, s:o, s:b}", "check", check->name, "severity",
                                gt_severity_name(check->severity), "summary",
                                gt_json_text(check->summary), "fix", gt_json_text(check->fix),
                                "prevention", gt_notes_json(&check->prevention), "run_repairs",
                                check->repair != GT_REPAIR_NONE));
    }
    json_auto_t *body =
        json_pack("{s:b, s:o, s:o}", "healthy", healthy, "findings", findings, "passed", passed);
    gt_print_json(body);
}

int gt_command_doctor(int argc, char *argv[])
{
    enum {
        OPTION_JSON = GT_FIRST_LONG_OPTION
    };
    static const struct option options[] = {
        {"json", no_argument, NULL, OPTION_JSON},
        {"help", no_argument, NULL, GT_OPTION_HELP},
        {0},
    };
    bool json = false;
    for (int option;
         (option = gt_next_option(argc, argv, options, GT_OPERANDS_ANYWHERE)) != GT_OPTIONS_END;) {
        if (option == GT_OPTION_HELP) {
            fputs(help, stdout);
            return GT_EXIT_OK;
        }
        if (option != OPTION_JSON) {
            return GT_EXIT_USAGE;
        }
        json = true;
    }
    if (optind < argc) {
        gt_warn("doctor takes no operand, but got '%s'. To look at a job, use 'gputurn why'.",
                argv[optind]);
        return GT_EXIT_USAGE;
    }

    struct gt_surroundings surroundings;
    gt_read_surroundings(&surroundings);
    gt_read_drivers(&surroundings.drivers);
    struct gt_check checks[GT_CHECK_COUNT];
    bool healthy = true;
    for (enum gt_check_id id = 0; id < GT_CHECK_COUNT; id++) {
        gt_run_check(id, &surroundings, &checks[id]);
        healthy &= checks[id].severity != GT_SEVERITY_PROBLEM;
    }
    if (json) {
        print_json(checks, healthy);
    } else {
        print_text(checks);
    }
    return healthy ? GT_EXIT_OK : GT_EXIT_FAILURE;
}

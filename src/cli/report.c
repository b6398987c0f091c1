#include "cli/report.h"

#include <stdio.h>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/usage.h"
#include "control/request.h"

enum {
    OPTION_JSON = GT_FIRST_LONG_OPTION,
    OPTION_LIMIT,
};

bool gt_parse_report_options(int argc, char *argv[], const struct gt_report_syntax *syntax,
                             struct gt_report_options *options, int *status)
{
    const struct option known[] = {
        {"help", no_argument, NULL, GT_OPTION_HELP},
        {"json", no_argument, NULL, OPTION_JSON},
        {syntax->default_limit ? "limit" : NULL, required_argument, NULL, OPTION_LIMIT},
        {0},
    };
    struct gt_error error;
    *options = (struct gt_report_options){.limit = syntax->default_limit};
    *status = GT_EXIT_USAGE;
    for (int option;
         (option = gt_next_option(argc, argv, known, GT_OPERANDS_ANYWHERE)) != GT_OPTIONS_END;) {
        if (option == GT_OPTION_HELP) {
            fputs(syntax->help, stdout);
            *status = GT_EXIT_OK;
        }
        if (option == OPTION_LIMIT && !gt_parse_count(optarg, INT32_MAX, &options->limit, &error)) {
            gt_warn("--limit: %s", error.text);
            return false;
        }
        if (option != OPTION_JSON && option != OPTION_LIMIT) {
            return false;
        }
        options->json = options->json || option == OPTION_JSON;
    }
    options->job = syntax->takes_job && optind < argc ? argv[optind++] : NULL;
    return gt_no_more_operands(argc, argv);
}

json_t *gt_report_status(int argc, char *argv[], const struct gt_report_syntax *syntax,
                         struct gt_report_options *options, int *status)
{
    if (!gt_parse_report_options(argc, argv, syntax, options, status)) {
        return NULL;
    }
    struct gt_error error;
    json_t *document = gt_daemon_status(GT_LAUNCH_IF_ABSENT, &error);
    if (!document) {
        gt_warn("%s", error.text);
        *status = GT_EXIT_FAILURE;
    }
    return document;
}

/* daemon and stop. */
#include "daemon/daemon.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/usage.h"
#include "control/request.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/process.h"

#define EXIT_PATIENCE (10 * GT_SECOND)

enum {
    OPTION_ON_DEMAND = GT_FIRST_LONG_OPTION
};

int gt_command_daemon(int argc, char *argv[])
{
    static const struct option known[] = {
        {"help", no_argument, NULL, GT_OPTION_HELP},
        {"on-demand", no_argument, NULL, OPTION_ON_DEMAND}, /* for gputurn's own use */
        {0},
    };
    struct gt_daemon_options options = {.ready_fd = -1};
    for (int option;
         (option = gt_next_option(argc, argv, known, GT_OPERANDS_ANYWHERE)) != GT_OPTIONS_END;) {
        if (option == GT_OPTION_HELP) {
            puts("Usage: gputurn daemon\n\n"
                 "Runs the daemon in the foreground until it is stopped. Other commands start one\n"
                 "when they need it. SIGHUP makes it read gputurn.conf again.");
        }
        if (option != OPTION_ON_DEMAND) {
            return option == GT_OPTION_HELP ? GT_EXIT_OK : GT_EXIT_USAGE;
        }
        options = (struct gt_daemon_options){.on_demand = true, .ready_fd = GT_READY_FD};
        prctl(PR_SET_NAME, GT_DAEMON_NAME);
    }
    if (!gt_no_more_operands(argc, argv)) {
        return GT_EXIT_USAGE;
    }
    struct gt_instance instance;
    struct gt_error error;
    if (gt_instance_find(&instance, &error) && gt_daemon_run(&instance, &options, &error)) {
        return GT_EXIT_OK;
    }
    gt_warn("%s", error.text);
    if (options.on_demand) {
        dprintf(options.ready_fd, "%s", error.text);
    }
    return GT_EXIT_FAILURE;
}

int gt_command_stop(int argc, char *argv[])
{
    static const struct option known[] = {{"help", no_argument, NULL, GT_OPTION_HELP}, {0}};
    const int option = gt_next_option(argc, argv, known, GT_OPERANDS_ANYWHERE);
    if (option == GT_OPTION_HELP) {
        puts("Usage: gputurn stop\n\n"
             "Stops the daemon. Running jobs go on unmanaged and queued ones keep waiting; all\n"
             "of them join the next daemon that starts.");
        return GT_EXIT_OK;
    }
    if (option != GT_OPTIONS_END || !gt_no_more_operands(argc, argv)) {
        return GT_EXIT_USAGE;
    }
    struct gt_error error;
    json_auto_t *reply = NULL;
    const enum gt_contact contact =
        gt_daemon_request(json_pack("{ss}", "op", "stop"), GT_LAUNCH_NEVER, &reply, &error);
    if (contact != GT_CONTACT_MADE) {
        gt_warn("%s", contact == GT_CONTACT_ABSENT ? "no daemon is running" : error.text);
        return contact == GT_CONTACT_ABSENT ? GT_EXIT_OK : GT_EXIT_FAILURE;
    }
    GT_AUTO_CLOSE int daemon = gt_pidfd_open((pid_t)gt_json_count(reply, "pid"));
    if (daemon >= 0) {
        gt_await_fd(daemon, POLLIN, gt_now() + EXIT_PATIENCE);
    }
    const uint64_t running = gt_json_count(reply, "running");
    const uint64_t queued = gt_json_count(reply, "queued");
    if (running + queued > 0) {
        gt_warn("until another daemon starts, running jobs (%" PRIu64 ") are unmanaged and queued "
                "jobs (%" PRIu64 ") wait",
                running, queued);
    }
    return GT_EXIT_OK;
}

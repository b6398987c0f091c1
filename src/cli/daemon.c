#include "daemon/daemon.h"

#include <stdio.h>
#include <sys/prctl.h>

#include "cli/commands.h"
#include "cli/usage.h"
#include "control/launch.h"

enum {
    OPTION_ON_DEMAND = GT_FIRST_LONG_OPTION,
    OPTION_SYSTEM,
};

int gt_command_daemon(int argc, char *argv[])
{
    static const struct option known[] = {
        {"help", no_argument, NULL, GT_OPTION_HELP},
        {"system", no_argument, NULL, OPTION_SYSTEM},
        {"on-demand", no_argument, NULL, OPTION_ON_DEMAND}, /* for gputurn's own use */
        {0},
    };
    struct gt_daemon_options options = {.ready_fd = -1};
    bool system = false;
    for (int option;
         (option = gt_next_option(argc, argv, known, GT_OPERANDS_ANYWHERE)) != GT_OPTIONS_END;) {
        if (option == GT_OPTION_HELP) {
            puts("Usage: gputurn daemon [--system]\n\n"
                 "Runs the daemon in the foreground until it is stopped. Other commands start one\n"
                 "when they need it. SIGHUP makes it read gputurn.conf again.\n\n"
                 "  --system  serve every user, from /run/gputurn/socket, /var/lib/gputurn and\n"
                 "            /etc/gputurn.conf, or from GPUTURN_DIR if that is set");
        }
        if (option == OPTION_SYSTEM) {
            system = true;
            continue;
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
    const bool found =
        system ? gt_instance_find_system(&instance, &error) : gt_instance_find(&instance, &error);
    if (found && !system && instance.kind == GT_INSTANCE_SYSTEM) {
        gt_fail(&error,
                "%s is the socket of a daemon for all users; add --system to be that "
                "daemon, or set GPUTURN_DIR to another folder",
                instance.socket.text);
    } else if (found && gt_daemon_run(&instance, &options, &error)) {
        return GT_EXIT_OK;
    }
    gt_warn("%s", error.text);
    if (options.on_demand) {
        dprintf(options.ready_fd, "%s", error.text);
    }
    return GT_EXIT_FAILURE;
}

/* The subcommands. Each takes its own name as argv[0] and returns the exit status. */
#pragma once

enum gt_exit {
    GT_EXIT_OK = 0,
    GT_EXIT_FAILURE = 1,
    GT_EXIT_USAGE = 2,
};

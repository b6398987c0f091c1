/*
 * Every job pays for the libraries that `gputurn` links, so a command that needs a heavy one is a
 * program of its own: `gputurn NAME` becomes lib/gputurn/gputurn-NAME, with the same arguments.
 * Its argv[0] is the whole path of `gputurn`.
 */
#pragma once

/* Stands in for the command argv[0]. Returns only on failure. */
int gt_command_in_helper(int argc, char *argv[]);

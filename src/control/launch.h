/* Reaching the daemon, and starting it on demand. */
#pragma once

#include "control/channel.h"

enum gt_launch {
    GT_LAUNCH_NEVER,
    GT_LAUNCH_IF_ABSENT,
};

enum gt_contact {
    GT_CONTACT_MADE,
    GT_CONTACT_ABSENT,  /* none runs, and none was to be started */
    GT_CONTACT_STALLED, /* one accepts no connections, or the system's is down */
    GT_CONTACT_FAILED,
};

/* However many processes do this at once, one daemon is started. All but MADE set the error. */
enum gt_contact gt_daemon_contact(struct gt_channel *channel, const struct gt_instance *instance,
                                  enum gt_launch launch, struct gt_error *error);

/* The descriptor on which a daemon that was started on demand says why it cannot run. */
#define GT_READY_FD 3

/* The helper that is the daemon, and what ps calls one that was started on demand. */
#define GT_DAEMON_NAME "gputurn-daemon"

/* Accepts connections. */
#pragma once

#include "daemon/state.h"

struct gt_listener;

/* Takes the listening socket over. */
struct gt_listener *gt_listener_start(struct daemon *daemon, int fd);
void gt_listener_stop(struct gt_listener *listener);

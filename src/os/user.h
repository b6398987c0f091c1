#pragma once

#include <sys/types.h>

struct gt_user_name {
    char text[64];
};

/* Or the number, if it has no name. May wait for a directory server, so not for the daemon. */
struct gt_user_name gt_user_name(uid_t id);

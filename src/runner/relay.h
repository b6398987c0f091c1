/* What the front and the supervisor say to each other, over a socket that keeps messages apart. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/socket.h>

enum gt_relay_kind {
    GT_RELAY_SIGNAL,  /* the front got signal `value` from `pid` */
    GT_RELAY_STARTED, /* the command is `pid` */
    GT_RELAY_ENDED,   /* with wait status `value`, and the supervisor is leaving */
    GT_RELAY_ORPHANS, /* likewise, but the supervisor stays */
};

struct gt_relay {
    enum gt_relay_kind kind;
    int value;
    pid_t pid;
};

/* What the caller had set, and the command must get. */
struct gt_inherited {
    sigset_t mask;
    struct sigaction on_child;
};

static inline void gt_relay_send(int socket, struct gt_relay message)
{
    send(socket, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* False once the other is gone. Call when the socket is readable. */
static inline bool gt_relay_receive(int socket, struct gt_relay *message)
{
    ssize_t got = recv(socket, message, sizeof *message, 0);
    if (got < 0) {
        /* One that leaves with messages unread resets the socket; what it sent is still there. */
        got = recv(socket, message, sizeof *message, MSG_DONTWAIT);
    }
    return got == sizeof *message;
}

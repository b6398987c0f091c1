#include "daemon/listener.h"

#include <stdlib.h>

#include "base/cleanup.h"
#include "daemon/peer.h"

#define ACCEPT_PAUSE (100 * GT_MILLISECOND)

struct gt_listener {
    struct daemon *daemon;
    struct event *readable;
    struct event *resume;
};

static void on_connection(evutil_socket_t listening, short what GT_UNUSED, void *context)
{
    struct gt_listener *listener = context;
    const int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        gt_peer_accept(listener->daemon, fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        /* Out of descriptors, most likely: the socket would stay readable, and we would spin. */
        event_del(listener->readable);
        gt_arm(listener->resume, ACCEPT_PAUSE);
    }
}

static void on_resume(evutil_socket_t fd GT_UNUSED, short what GT_UNUSED, void *context)
{
    event_add(((struct gt_listener *)context)->readable, NULL);
}

struct gt_listener *gt_listener_start(struct daemon *daemon, int fd)
{
    struct gt_listener *listener = gt_must(malloc(sizeof *listener));
    *listener = (struct gt_listener){
        .daemon = daemon,
        .readable =
            gt_must(event_new(daemon->loop, fd, EV_READ | EV_PERSIST, on_connection, listener)),
        .resume = gt_must(evtimer_new(daemon->loop, on_resume, listener)),
    };
    event_add(listener->readable, NULL);
    return listener;
}

void gt_listener_stop(struct gt_listener *listener)
{
    GT_AUTO_CLOSE int fd = event_get_fd(listener->readable);
    event_free(listener->readable);
    event_free(listener->resume);
    free(listener);
}

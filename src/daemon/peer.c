#include "daemon/peer.h"

#include <event2/buffer.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "daemon/control.h"
#include "daemon/decisions.h"
#include "daemon/job.h"
#include "daemon/process.h"
#include "os/socket.h"

#define HELLO_PATIENCE (10 * GT_SECOND)
#define ACCEPT_PAUSE (100 * GT_MILLISECOND)
/* A frame of any allowed size may be added to less than this. */
#define MOST_UNSENT (256 * GT_KIB)

struct gt_listener {
    struct daemon *daemon;
    struct event *readable;
    struct event *resume;
};

void gt_peer_doom(struct peer *peer)
{
    if (peer && !peer->doomed) {
        peer->doomed = true;
        event_active(peer->readable, EV_READ, 0);
    }
}

static void flush(struct peer *peer)
{
    if (evbuffer_write(peer->output, event_get_fd(peer->writable)) < 0 && errno != EAGAIN) {
        /* Not doomed: what it sent before it left is still to be read. */
        evbuffer_drain(peer->output, evbuffer_get_length(peer->output));
    } else if (evbuffer_get_length(peer->output) > 0) {
        event_add(peer->writable, NULL);
    }
}

static void on_writable(evutil_socket_t fd GT_UNUSED, short what GT_UNUSED, void *peer)
{
    flush(peer);
}

void gt_peer_send(struct peer *peer, enum gt_frame_type type, const void *body, size_t size)
{
    if (!peer || peer->doomed) {
        return;
    }
    if (evbuffer_get_length(peer->output) > MOST_UNSENT) {
        gt_peer_doom(peer);
        return;
    }
    const struct gt_frame_header header = {(uint32_t)size, type};
    evbuffer_add(peer->output, &header, sizeof header);
    if (size > 0) {
        evbuffer_add(peer->output, body, size);
    }
    flush(peer);
}

void gt_peer_send_json(struct peer *peer, json_t *message)
{
    char *text = peer ? json_dumps(message, JSON_COMPACT) : NULL;
    if (text) {
        gt_peer_send(peer, GT_FRAME_JSON, text, strlen(text));
    }
    free(text);
    json_decref(message);
}

void gt_peer_send_error(struct peer *peer, const struct gt_error *error)
{
    gt_peer_send_json(peer, json_pack("{so}", "error", gt_json_text(error->text)));
}

void gt_peer_reject(struct peer *peer, const char *format, ...)
{
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    gt_peer_send(peer, GT_FRAME_ERROR, text, strlen(text));
    gt_peer_doom(peer);
}

void gt_peer_free(struct peer *peer)
{
    GT_AUTO_CLOSE int fd = event_get_fd(peer->readable);
    gt_list_remove(&peer->link);
    event_free(peer->readable);
    event_free(peer->writable);
    evbuffer_free(peer->input);
    evbuffer_free(peer->output);
    gt_close(&peer->passed_fd);
    json_decref(peer->parked);
    free(peer);
}

static void close_peer(struct peer *peer)
{
    struct daemon *daemon = peer->daemon;
    if (peer->process) {
        gt_process_disconnected(peer->process);
    }
    if (peer->supervised) {
        peer->supervised->supervisor = NULL;
        gt_job_end_if_over(peer->supervised);
    }
    gt_peer_free(peer);
    gt_decide_soon(daemon);
}

static void greet(struct peer *peer, const struct gt_hello *hello)
{
    const uid_t user = peer->credentials.uid;
    if (memcmp(hello->magic, GT_PROTOCOL_MAGIC, sizeof hello->magic) != 0) {
        gt_peer_reject(peer, "this socket is gputurn's, and that was not its protocol");
    } else if (hello->newest < GT_PROTOCOL_OLDEST || hello->oldest > GT_PROTOCOL_NEWEST) {
        gt_peer_reject(peer,
                       "the daemon (gputurn " GT_VERSION
                       ") speaks protocol %d to %d, not %u to %u; "
                       "use one version of gputurn for both",
                       GT_PROTOCOL_OLDEST, GT_PROTOCOL_NEWEST, hello->oldest, hello->newest);
    } else if (user != geteuid() && user != 0) {
        gt_peer_reject(peer, "this daemon serves user %d alone; use a GPUTURN_DIR of your own",
                       geteuid());
    } else {
        peer->greeted = true;
        event_remove_timer(peer->readable);
    }
}

static void dispatch(struct peer *peer, const struct gt_frame_header *header, const void *body)
{
    if (!peer->greeted) {
        struct gt_hello hello;
        memcpy(&hello, body, sizeof hello);
        greet(peer, &hello);
    } else if (header->type == GT_FRAME_JSON && !peer->process) {
        json_auto_t *message = json_loadb(body, header->size, 0, NULL);
        if (json_is_object(message)) {
            gt_control_handle(peer, message);
        } else {
            gt_peer_reject(peer, "that request was not a JSON object");
        }
    } else {
        gt_process_handle(peer, (enum gt_frame_type)header->type, body, header->size);
    }
}

static void handle_frames(struct peer *peer)
{
    struct gt_frame_header header;
    while (!peer->doomed &&
           evbuffer_copyout(peer->input, &header, sizeof header) == (ssize_t)sizeof header) {
        const size_t whole = sizeof header + header.size;
        if (!peer->greeted &&
            (header.type != GT_FRAME_HELLO || header.size != sizeof(struct gt_hello))) {
            greet(peer, &(struct gt_hello){0});
        } else if (header.size > GT_MAX_REQUEST_SIZE) {
            gt_peer_reject(peer, "that request was longer than %u bytes", GT_MAX_REQUEST_SIZE);
        } else if (evbuffer_get_length(peer->input) < whole) {
            return;
        } else {
            const unsigned char *frame = gt_must(evbuffer_pullup(peer->input, (ssize_t)whole));
            dispatch(peer, &header, frame + sizeof header);
            evbuffer_drain(peer->input, whole);
        }
    }
}

/* One read for each turn of the loop, so that a flood from one peer cannot starve the others. */
static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct peer *peer = context;
    char buffer[16384];
    if (what & EV_TIMEOUT) {
        gt_peer_reject(peer, "this socket is gputurn's, and no hello came");
    }
    const ssize_t got =
        peer->doomed ? 0 : gt_socket_receive(fd, buffer, sizeof buffer, &peer->passed_fd);
    if (got > 0) {
        evbuffer_add(peer->input, buffer, (size_t)got);
        handle_frames(peer);
        gt_decide_soon(peer->daemon);
    } else if (got == 0 || errno != EAGAIN) {
        close_peer(peer);
    }
}

static void on_connection(evutil_socket_t listening, short what GT_UNUSED, void *context)
{
    struct gt_listener *listener = context;
    struct daemon *daemon = listener->daemon;
    const int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED) {
            /* Out of descriptors, most likely: the socket would stay readable, and we would spin.
             */
            event_del(listener->readable);
            gt_arm(listener->resume, ACCEPT_PAUSE);
        }
        return;
    }
    struct peer *peer = gt_must(malloc(sizeof *peer));
    *peer = (struct peer){
        .daemon = daemon,
        .credentials.uid = (uid_t)-1,
        .readable = gt_must(event_new(daemon->loop, fd, EV_READ | EV_PERSIST, on_readable, peer)),
        .writable = gt_must(event_new(daemon->loop, fd, EV_WRITE, on_writable, peer)),
        .input = gt_must(evbuffer_new()),
        .output = gt_must(evbuffer_new()),
        .passed_fd = -1,
    };
    socklen_t size = sizeof peer->credentials;
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer->credentials, &size);
    gt_list_append(&daemon->peers, &peer->link);
    const struct timeval patience = gt_timeval(HELLO_PATIENCE);
    event_add(peer->readable, &patience);
    event_active(peer->readable, EV_READ, 0); /* its first frames are usually there already */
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

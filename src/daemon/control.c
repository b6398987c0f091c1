#include "daemon/control.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "daemon/decisions.h"
#include "daemon/events.h"
#include "daemon/job.h"
#include "daemon/needs.h"
#include "daemon/peer.h"
#include "daemon/prober.h"
#include "daemon/status.h"
#include "daemon/supervisor.h"

static bool set_priority(struct job *job, const json_t *message, struct gt_error *error)
{
    enum gt_priority priority = GT_PRIORITY_NORMAL;
    if (!gt_parse_priority(gt_json_string(message, "priority", ""), &priority, error)) {
        return false;
    }
    gt_event_note(job, "priority", "changed from %s to %s", gt_priority_name(job->core.priority),
                  gt_priority_name(priority));
    gt_job_set_priority(job, priority);
    return true;
}

static void set_paused(struct job *job, bool paused)
{
    if (job->core.paused != paused) {
        job->core.paused = paused;
        gt_event_note(job, paused ? "paused" : "resumed", "by request");
    }
}

static bool pause_job(struct job *job, const json_t *message GT_UNUSED, struct gt_error *error)
{
    if (job->cancelled) {
        return gt_fail(error, "that job has been cancelled, and is ending");
    }
    set_paused(job, true);
    return true;
}

static bool resume_job(struct job *job, const json_t *message GT_UNUSED,
                       struct gt_error *error GT_UNUSED)
{
    set_paused(job, false);
    return true;
}

static bool cancel_job(struct job *job, const json_t *message GT_UNUSED,
                       struct gt_error *error GT_UNUSED)
{
    /* With no supervisor to follow up a SIGTERM, a second request does. */
    const int signal_number = job->cancelled ? SIGKILL : SIGTERM;
    job->cancelled = true;
    job->core.paused = !job->core.admitted; /* a running one may need the device to clean up */
    gt_event_note(job, "cancelled", "by request");
    gt_watch_signal(&job->supervisor_watch, SIGCONT);
    gt_peer_send_json(job->supervisor, json_pack("{ss}", "event", "cancel"));
    if (!job->supervisor && !job->supervisor_watch.event) {
        gt_watch_signal(&job->command_watch, signal_number);
        GT_LIST_EACH (struct process, process, &job->daemon->processes, link) {
            if (process->job == job) {
                gt_watch_signal(&process->watch, signal_number);
            }
        }
    }
    return true;
}

static bool change_nothing(struct job *job GT_UNUSED, const json_t *message GT_UNUSED,
                           struct gt_error *error GT_UNUSED)
{
    return true;
}

static bool handle_for_job(struct peer *peer, const char *op, const json_t *message)
{
    static const struct {
        const char *op;
        bool (*apply)(struct job *job, const json_t *message, struct gt_error *error);
    } changes[] = {
        {"set", set_priority},  {"pause", pause_job},     {"resume", resume_job},
        {"cancel", cancel_job}, {"find", change_nothing},
    };
    for (size_t i = 0; i < GT_COUNT(changes); i++) {
        if (strcmp(op, changes[i].op) != 0) {
            continue;
        }
        struct gt_error error;
        struct job *job = gt_job_find(peer->daemon, gt_json_string(message, "job", ""), &error);
        if (job && changes[i].apply(job, message, &error)) {
            gt_job_store(job);
            gt_decide_now(peer->daemon); /* so that it holds once the command has returned */
            gt_peer_send_json(peer, json_pack("{sI}", "id", (json_int_t)job->core.id));
        } else {
            gt_peer_send_error(peer, &error);
        }
        return true;
    }
    return false;
}

static void stop(struct peer *peer)
{
    struct daemon *daemon = peer->daemon;
    int running = 0;
    int queued = 0;
    GT_LIST_EACH (struct gt_job, job, &daemon->policy.jobs, link) {
        ++*(job->admitted ? &running : &queued);
    }
    gt_peer_send_json(
        peer, json_pack("{si si si}", "pid", getpid(), "running", running, "queued", queued));
    event_base_loopbreak(daemon->loop);
}

static bool must_wait(struct peer *peer, const char *op, const json_t *message)
{
    struct daemon *daemon = peer->daemon;
    if (strcmp(op, "sync") == 0) {
        return !gt_writer_is_done(daemon->history, peer->history_ticket);
    }
    const bool needs_devices = strcmp(op, "status") == 0 ||
                               (strcmp(op, "submit") == 0 && !gt_json_flag(message, "running") &&
                                gt_plan_needs_devices(daemon, message));
    return needs_devices && !gt_prober_is_current(daemon);
}

static void carry_out(struct peer *peer, const char *op, const json_t *message)
{
    struct gt_error error;
    if (strcmp(op, "submit") == 0) {
        gt_supervisor_submit(peer, message);
    } else if (strcmp(op, "status") == 0) {
        gt_decide_now(peer->daemon);
        gt_peer_send_json(peer, gt_status_describe(peer->daemon));
    } else if (strcmp(op, "sync") == 0 || strcmp(op, "ping") == 0) {
        gt_peer_send_json(peer, json_pack("{ss}", "event", op));
    } else if (strcmp(op, "stop") == 0) {
        stop(peer);
    } else if (!handle_for_job(peer, op, message) && !gt_supervisor_handle(peer, op, message)) {
        gt_fail(&error,
                "the daemon (gputurn " GT_VERSION ") does not know the request '%s'; "
                "run 'gputurn stop', so that the next command starts a newer one",
                op);
        gt_peer_send_error(peer, &error);
    }
}

static void unpark(struct peer *peer)
{
    json_auto_t *message = peer->parked;
    peer->parked = NULL;
    carry_out(peer, gt_json_string(message, "op", ""), message);
}

void gt_control_handle(struct peer *peer, json_t *message)
{
    const char *op = gt_json_string(message, "op", "");
    if (peer->parked) {
        /* Its sender has stopped waiting, as a job does that starts without an answer. */
        json_object_set_new(peer->parked, "running", json_boolean(strcmp(op, "started") == 0));
        unpark(peer);
    }
    if (strcmp(op, "sync") == 0) {
        peer->history_ticket = gt_writer_flush(peer->daemon->history);
    }
    if (must_wait(peer, op, message)) {
        peer->parked = json_incref(message);
        gt_peer_send_json(peer, json_pack("{sb}", "pending", true));
    } else {
        carry_out(peer, op, message);
    }
}

void gt_control_resume(struct daemon *daemon)
{
    GT_LIST_EACH (struct peer, peer, &daemon->peers, link) {
        if (peer->parked &&
            !must_wait(peer, gt_json_string(peer->parked, "op", ""), peer->parked)) {
            unpark(peer);
        }
    }
    gt_decide_soon(daemon);
}

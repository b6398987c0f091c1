#include "daemon/supervisor.h"

#include <string.h>

#include "base/text.h"
#include "daemon/decisions.h"
#include "daemon/events.h"
#include "daemon/job.h"
#include "daemon/needs.h"
#include "daemon/peer.h"
#include "daemon/settings.h"

#define MOST_UNMANAGED 64 /* processes that `status` lists for one job */

static void warn_of_unknown_class(const struct job *job, const char *name)
{
    const struct gt_config *config = &job->daemon->config;
    const char *names[64];
    const size_t count = GT_MIN(config->class_count, GT_COUNT(names));
    for (size_t i = 0; i < count; i++) {
        names[i] = config->classes[i].name;
    }
    if (count > 0 && !gt_config_class_named(config, name)) {
        gt_job_tell(job, "%s has no class '%s', so no limit applies to it; did you mean '%s'?",
                    job->daemon->instance->config.text, name, gt_nearest(name, names, count));
    }
}

static void apply_plan(struct job *job, const json_t *message, const struct gt_plan *plan)
{
    job->submitted = true;
    job->core.needs = plan->needs;
    job->caps = plan->caps;
    gt_job_set_name(job, gt_json_string(message, "name", "unknown"));
    gt_job_set_priority(job, plan->priority);
    json_object_update_new(
        job->record,
        json_pack(
            "{ss so so so so}", "command", gt_json_string(message, "command", ""), "declared_gpus",
            gt_json_has(message, "gpus") ? json_integer((json_int_t)gt_json_count(message, "gpus"))
                                         : json_null(),
            "declared_gpu_memory", gt_json_optional(plan->declared), "declared_cpus",
            gt_json_optional(plan->needs.cpus), "declared_ram", gt_json_optional(plan->needs.ram)));
    if (plan->class_name) {
        gt_job_set_class(job, plan->class_name);
        warn_of_unknown_class(job, plan->class_name);
    }
}

static void adopt_supervisor(struct job *job, struct peer *peer)
{
    if (job->supervisor) {
        job->supervisor->supervised = NULL;
        gt_peer_doom(job->supervisor);
    }
    job->supervisor = peer;
    peer->supervised = job;
    gt_job_watch_supervisor(job, peer->credentials.pid, 0);
}

void gt_supervisor_submit(struct peer *peer, const json_t *message)
{
    struct daemon *daemon = peer->daemon;
    const char *token = gt_json_string(message, "token", "");
    if (peer->supervised || strlen(token) != GT_TOKEN_SIZE - 1) {
        gt_peer_reject(peer, "a supervisor submits one job, with a token");
        return;
    }
    struct job *job = gt_job_with_token(daemon, token);
    if (job && job->submitted) {
        adopt_supervisor(job, peer);
        gt_plan_recheck(job);
        if (job->cancelled) {
            gt_peer_send_json(peer, json_pack("{ss}", "event", "cancel"));
        } else if (job->core.admitted || job->core.wait.announced) {
            gt_announce(job);
        }
        return;
    }
    struct job *parent = gt_job_with_token(daemon, gt_json_string(message, "parent", "none"));
    const bool runs = job || gt_json_flag(message, "running");
    struct gt_plan plan;
    struct gt_error error;
    if (!gt_plan_job(daemon, message, parent, &plan, &error)) {
        json_decref(plan.caps);
        if (!runs) {
            gt_fail_within(&error, "this job can never start");
            gt_peer_send_error(peer, &error);
            return;
        }
        plan = (struct gt_plan){.priority = plan.priority};
    }
    job = job ? job : gt_job_new(daemon, token, 0);
    job->core.parent = parent && parent->core.id < job->core.id ? &parent->core : NULL;
    job->core.admitted = false;
    adopt_supervisor(job, peer);
    gt_settings_tell(job);
    apply_plan(job, message, &plan);
    if (runs) {
        gt_job_take_as_running(job);
        gt_announce(job);
    }
}

static void on_started(struct peer *peer, const json_t *message)
{
    struct job *job = peer->supervised;
    gt_job_take_as_running(job);
    /* Its pids are another namespace's unless it knows itself by the pid that the kernel gave us.
     */
    if (gt_json_count(message, "supervisor") == (uint64_t)peer->credentials.pid) {
        gt_job_watch_command(job, (pid_t)gt_json_count(message, "pid"), 0);
    }
    gt_job_store(job);
}

static void on_exited(struct peer *peer, const json_t *message)
{
    static const char *const counts[] = {"exit_status", "signal", "peak_ram"};
    struct job *job = peer->supervised;
    for (size_t i = 0; i < GT_COUNT(counts); i++) {
        if (gt_json_has(message, counts[i])) {
            json_object_set_new(job->record, counts[i],
                                json_integer((json_int_t)gt_json_count(message, counts[i])));
        }
    }
    json_object_set_new(job->record, "cpu_time",
                        gt_json_seconds(gt_json_duration(message, "cpu_time")));
    gt_watch_stop(&job->command_watch);
    if (!gt_json_flag(message, "last")) {
        gt_job_store(job);
        return;
    }
    gt_watch_stop(&job->supervisor_watch);
    job->supervisor = NULL;
    peer->supervised = NULL;
    gt_job_end_if_over(job);
}

static void on_unmanaged(struct peer *peer, const json_t *message)
{
    struct job *job = peer->supervised;
    const char *text = gt_json_string(message, "text", "");
    gt_job_flag(job, "unmanaged");
    gt_event_note(job, "unmanaged", "%s", text);
    if (json_array_size(job->unmanaged) < MOST_UNMANAGED) {
        json_array_append_new(job->unmanaged,
                              json_pack("{sI ss}", "pid", (json_int_t)gt_json_count(message, "pid"),
                                        "evidence", text));
    }
    gt_job_store(job);
}

static void on_note(struct peer *peer, const json_t *message)
{
    gt_event_note(peer->supervised, gt_json_string(message, "kind", "note"), "%s",
                  gt_json_string(message, "text", ""));
}

bool gt_supervisor_handle(struct peer *peer, const char *op, const json_t *message)
{
    static const struct {
        const char *op;
        void (*handle)(struct peer *peer, const json_t *message);
    } handlers[] = {
        {"started", on_started},
        {"exited", on_exited},
        {"unmanaged", on_unmanaged},
        {"note", on_note},
    };
    for (size_t i = 0; i < GT_COUNT(handlers); i++) {
        if (strcmp(op, handlers[i].op) == 0) {
            if (peer->supervised) {
                handlers[i].handle(peer, message);
            }
            return true;
        }
    }
    return false;
}

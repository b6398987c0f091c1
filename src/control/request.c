#include "control/request.h"

#include "os/clock.h"
#include "os/process.h"

#define REPLY_PATIENCE (2 * GT_SECOND)
/* Once the daemon has said that the answer will take a while. */
#define PENDING_PATIENCE (30 * GT_SECOND)
/* A daemon that leaves for being idle, or is killed, can hang up on a request just made. */
#define ATTEMPTS 3

static enum gt_reception await_reply(struct gt_channel *channel, json_t **reply,
                                     struct gt_error *error)
{
    enum gt_reception reception =
        gt_channel_receive(channel, gt_now() + REPLY_PATIENCE, reply, error);
    if (reception == GT_RECEIVED && gt_json_flag(*reply, "pending")) {
        json_decref(*reply);
        reception = gt_channel_receive(channel, gt_now() + PENDING_PATIENCE, reply, error);
    }
    if (reception == GT_NOTHING_YET) {
        const pid_t pid = gt_channel_peer(channel);
        gt_fail(error,
                "the daemon (pid %d) does not answer; jobs run on without it. "
                "Resume it with 'kill -CONT %d', or replace it with 'kill -KILL %d'",
                pid, pid, pid);
    } else if (reception == GT_HUNG_UP) {
        gt_fail(error, "the daemon hung up without an answer; see daemon.log in its folder");
    }
    return reception;
}

enum gt_contact gt_daemon_request(json_t *request, enum gt_launch launch, json_t **reply,
                                  struct gt_error *error)
{
    json_auto_t *owned = request;
    struct gt_instance instance;
    *reply = NULL;
    if (!gt_instance_find(&instance, error)) {
        return GT_CONTACT_FAILED;
    }
    enum gt_reception reception = GT_HUNG_UP;
    for (int attempt = 0; attempt < ATTEMPTS && reception == GT_HUNG_UP; attempt++) {
        struct gt_channel channel;
        const enum gt_contact contact = gt_daemon_contact(&channel, &instance, launch, error);
        if (contact != GT_CONTACT_MADE) {
            return contact;
        }
        gt_channel_send(&channel, json_incref(owned));
        reception = await_reply(&channel, reply, error);
        gt_channel_close(&channel);
    }
    if (reception != GT_RECEIVED) {
        return reception == GT_NOTHING_YET ? GT_CONTACT_STALLED : GT_CONTACT_FAILED;
    }
    if (gt_json_has(*reply, "error")) {
        gt_fail(error, "%s", gt_json_string(*reply, "error", "the daemon refused"));
        json_decref(*reply);
        *reply = NULL;
        return GT_CONTACT_FAILED;
    }
    return GT_CONTACT_MADE;
}

static void add_pid(json_t *pids, pid_t pid)
{
    for (size_t i = 0; i < json_array_size(pids); i++) {
        if (json_integer_value(json_array_get(pids, i)) == pid) {
            return;
        }
    }
    json_array_append_new(pids, json_integer(pid));
}

/* Here and not in the daemon, where walking /proc would hold up every gate. */
static void add_process_trees(json_t *jobs)
{
    struct gt_process_list all = {0};
    if (json_array_size(jobs) == 0 || !gt_process_list_all(&all)) {
        return;
    }
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        const pid_t supervisor = (pid_t)gt_json_count(job, "supervisor_pid");
        struct gt_process_list tree = {0};
        if (supervisor > 0 && gt_process_descendants(&all, supervisor, &tree)) {
            for (size_t j = 0; j < tree.count; j++) {
                add_pid(json_object_get(job, "pids"), tree.items[j].pid);
            }
        }
        gt_process_list_free(&tree);
    }
    gt_process_list_free(&all);
}

json_t *gt_daemon_status(enum gt_launch launch, struct gt_error *error)
{
    json_t *status = NULL;
    if (gt_daemon_request(json_pack("{ss}", "op", "status"), launch, &status, error) ==
        GT_CONTACT_MADE) {
        add_process_trees(json_object_get(status, "jobs"));
    }
    return status;
}

json_t *gt_daemon_peek(struct gt_error *silence)
{
    json_t *status = NULL;
    const enum gt_contact contact =
        gt_daemon_request(json_pack("{ss}", "op", "status"), GT_LAUNCH_NEVER, &status, silence);
    if (contact == GT_CONTACT_MADE || contact == GT_CONTACT_ABSENT) {
        silence->text[0] = '\0';
    }
    return status;
}

#include "control/rank_status.h"

#include "os/launched.h"
#include "os/process.h"

static bool has_rank(const json_t *ranks, unsigned number)
{
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        if (gt_json_count(json_array_get(ranks, i), "rank") == number) {
            return true;
        }
    }
    return false;
}

/* Where its process has attached: what it was given is not visible from outside. */
static json_t *devices_of(const json_t *job, pid_t pid)
{
    json_t *devices = json_array();
    const json_t *work = json_object_get(job, "work");
    for (size_t i = 0; i < json_array_size(work); i++) {
        const json_t *item = json_array_get(work, i);
        if (gt_json_count(item, "pid") == (uint64_t)pid) {
            json_array_append(devices, json_object_get(item, "device"));
        }
    }
    return devices;
}

/* A rank is the child of something that has no rank of that launcher's. */
static bool starts_a_rank(pid_t pid, const struct gt_rank_id *id)
{
    struct gt_process process;
    return id->launcher > GT_LAUNCHER_SLURM && gt_process_read(pid, &process) &&
           gt_rank_id_of(process.parent).launcher != id->launcher;
}

void gt_status_add_ranks(json_t *job)
{
    json_t *ranks = json_object_get(job, "ranks");
    const json_t *pids = json_object_get(job, "pids");
    if (gt_json_count(job, "world_size") > 1) {
        return;
    }
    bool any = false;
    for (size_t i = 0; i < json_array_size(pids); i++) {
        const pid_t pid = (pid_t)json_integer_value(json_array_get(pids, i));
        const struct gt_rank_id id = gt_rank_id_of(pid);
        if (!starts_a_rank(pid, &id) || (any && has_rank(ranks, id.rank))) {
            continue;
        }
        if (!any) {
            json_array_clear(ranks); /* the one task of the Slurm step that holds the launcher */
            json_object_set_new(job, "launcher", json_string(gt_launcher_name(id.launcher)));
            json_object_set_new(job, "world_size", json_integer(id.size));
            any = true;
        }
        size_t place = 0;
        while (place < json_array_size(ranks) &&
               gt_json_count(json_array_get(ranks, place), "rank") < id.rank) {
            place++;
        }
        json_array_insert_new(ranks, place,
                              json_pack("{si si si sn so sb}", "rank", id.rank, "local_rank",
                                        id.local, "pid", pid, "supervisor_pid", "devices",
                                        devices_of(job, pid), "ended", false));
    }
}

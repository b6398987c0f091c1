#include "client/claim.h"

#include "base/text.h"
#include "client/link.h"
#include "os/file.h"

/* A claim outlasts its work by this much, or others would refill the device between kernels. */
#define LINGER (1500 * GT_MICROSECOND)
#define SHARE_PERIOD (700 * GT_MILLISECOND)

void gt_claim_note_work(struct gt_lane *lane, const struct gt_label *label, gt_nanos elapsed)
{
    if (elapsed >= lane->claim.longest) {
        lane->claim.longest = elapsed;
        lane->claim.heaviest = *label;
    }
}

static uint32_t hold_flags(struct gt_claim *claim, bool held, const struct gt_survey *survey)
{
    if (held && !claim->saw_hold) {
        claim->was_busy = survey->running != NULL;
        claim->longest = 0;
    }
    claim->saw_hold = held;
    if (!held) {
        return 0;
    }
    return (survey->gated ? GT_DEMAND_WAITING : 0) | (survey->running ? 0 : GT_DEMAND_DRAINED) |
           (claim->was_busy ? GT_DEMAND_WAS_BUSY : 0);
}

/* Work queued by a job that was alone has the name that its thread had at its first call. */
static void refresh_thread_name(struct gt_label *label)
{
    char path[48];
    char name[sizeof label->thread_name + 1];
    int cancel_state = 0;
    gt_format(path, sizeof path, "/proc/self/task/%d/comm", label->thread);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const ssize_t length = label->thread > 0 ? gt_read_file(path, name, sizeof name) : 0;
    pthread_setcancelstate(cancel_state, NULL);
    if (length > 0) {
        name[length - 1] = '\0';
        gt_copy(label->thread_name, sizeof label->thread_name, name);
    }
}

static void report(struct gt_lane *lane, uint32_t flags, const struct gt_survey *survey,
                   gt_nanos now)
{
    struct gt_claim *claim = &lane->claim;
    if (!(claim->reported & GT_DEMAND_WANTS)) {
        claim->longest = 0;
    }
    if (survey->running) {
        gt_claim_note_work(lane, &survey->running->label, now - gt_batch_start(survey->running));
    }
    struct gt_demand demand = {.lane = lane->index, .flags = flags, .running = claim->heaviest};
    if (survey->gated) {
        demand.waiting = survey->gated->label;
    }
    if (claim->reported & GT_DEMAND_WANTS) { /* a new claim must not be delayed */
        refresh_thread_name(&demand.running);
        refresh_thread_name(&demand.waiting);
    }
    gt_link_send(GT_FRAME_DEMAND, &demand, sizeof demand);
    claim->reported = flags;
    claim->renew_at = now + GT_LINK_RENEWAL;
}

gt_nanos gt_claim_update(struct gt_lane *lane, const struct gt_terms *terms,
                         const struct gt_survey *survey, gt_nanos now)
{
    struct gt_claim *claim = &lane->claim;
    if (!(terms->flags & GT_GATE_WATCHED)) {
        *claim = (struct gt_claim){0};
        return GT_NEVER;
    }
    const bool busy = survey->running || survey->gated;
    claim->idle_since = busy ? GT_NEVER : GT_MIN(claim->idle_since, now);
    const gt_nanos ends_at = busy ? GT_NEVER : claim->idle_since + LINGER;
    const bool wants = busy || ((claim->reported & GT_DEMAND_WANTS) && now < ends_at);
    const uint32_t on_hold = hold_flags(claim, terms->flags & GT_GATE_HELD, survey);
    const uint32_t flags = wants ? GT_DEMAND_WANTS | on_hold : 0;
    if (flags != claim->reported || (wants && now >= claim->renew_at)) {
        report(lane, flags, survey, now);
    }
    return wants ? GT_MIN(ends_at, claim->renew_at) : GT_NEVER;
}

static void publish_share(struct gt_lane *lane, const struct gt_survey *survey, gt_nanos now)
{
    struct gt_shown *shown = &lane->shown;
    if (now - shown->at >= SHARE_PERIOD) {
        const gt_nanos total = (gt_nanos)atomic_load(&lane->shared->device_ns) +
                               (survey->running ? now - gt_batch_start(survey->running) : 0);
        const gt_nanos permille = GT_MAX(total - shown->device_time, 0) * 1000 / (now - shown->at);
        atomic_store(&lane->shared->busy_permille, (uint32_t)GT_MIN(permille, 1000));
        shown->device_time = total;
        shown->at = now;
    }
}

void gt_claim_publish(struct gt_lane *lane, const struct gt_survey *survey, gt_nanos now)
{
    struct gt_page_lane *shared = lane->shared;
    const struct gt_batch *subject = survey->running ? survey->running
                                     : survey->gated ? survey->gated
                                                     : survey->blocked;
    const enum gt_activity activity = survey->running ? GT_ACTIVITY_RUNNING
                                      : survey->gated ? GT_ACTIVITY_GATED
                                      : subject       ? GT_ACTIVITY_BLOCKED
                                                      : GT_ACTIVITY_IDLE;
    const uint64_t commands = atomic_load(&shared->commands);
    if (survey->running || activity != atomic_load(&shared->activity) ||
        commands != lane->shown.commands) {
        lane->shown.commands = commands;
        atomic_store(&shared->since, survey->running ? gt_batch_start(subject) : now);
        atomic_store(&shared->activity, activity);
    }
    if (subject) {
        shared->label = subject->label;
    }
    publish_share(lane, survey, now);
}

/*
 * A barrier stops only a queue. Stopping a thread also stops whatever else it would have done, so
 * a thread is let through beyond the gate's window in two cases:
 *  - nothing higher is there to make way for, and it is not yet far ahead of the device;
 *  - its queue stands still, and may well be waiting for something that this thread does next.
 */
#include <stdlib.h>

#include "client/origin.h"
#include "client/turnstile/span.h"
#include "wire/environment.h"

/* About as long as a newcomer takes to make its context. */
#define DEFAULT_AHEAD (100 * GT_MILLISECOND)
#define UNMEASURED_AHEAD 4 /* commands */

/* A queue has stood still after this long, and work may then pile up as fast as time passes. */
#define STALL (50 * GT_MILLISECOND)
/* The same behind a command that is known to wait for the program. */
#define STALL_FOR_PROGRAM GT_MILLISECOND
#define PACE_FOR_PROGRAM 16
#define UNMEASURED_COST (10 * GT_MILLISECOND)
/* One more of what has not finished yet is more likely long than stuck. */
#define UNMEASURED_REPEAT_COST (250 * GT_MILLISECOND)

static gt_nanos ahead = DEFAULT_AHEAD;

void gt_leeway_configure(void)
{
    const char *text = getenv(GT_ENV_AHEAD);
    const gt_nanos given = text ? strtoll(text, NULL, 10) : 0;
    if (given > 0 && given < GT_NEVER / GT_MICROSECOND / 2) {
        ahead = given * GT_MICROSECOND;
    }
}

static const struct gt_batch *next_of(const struct gt_batch *batch)
{
    return GT_CONTAINER(batch->link.next, struct gt_batch, link);
}

/* Stopping a thread for the sake of its own later work would only delay that work. */
static bool has_other_authors(const struct gt_stream *stream)
{
    GT_LIST_EACH (const struct gt_stream, other, &stream->lane->streams, link) {
        if (other->author != 0 && other->author != stream->author) {
            return true;
        }
    }
    return false;
}

static bool is_near_the_device(const struct gt_batch *head, const struct gt_batch *batch,
                               gt_nanos now)
{
    const bool runs = head->state == GT_BATCH_OPEN;
    gt_nanos backlog =
        runs ? -GT_MIN(now - gt_batch_start(head), GT_MAX(gt_batch_cost(head), 0)) : 0;
    for (; head != batch && backlog < ahead; head = next_of(head)) {
        const gt_nanos cost = gt_batch_cost(head);
        backlog += cost == GT_COST_UNKNOWN ? ahead / UNMEASURED_AHEAD : cost;
    }
    return backlog < ahead;
}

/* Of what follows the head, up to and with `batch`. */
static gt_nanos pile_behind(const struct gt_batch *head, const struct gt_batch *batch)
{
    gt_nanos pile = 0;
    for (const struct gt_batch *each = head; each != batch;) {
        each = next_of(each);
        const gt_nanos cost = gt_batch_cost(each);
        const bool repeats = each->samples[0].key.family == head->samples[0].key.family;
        pile += cost != GT_COST_UNKNOWN ? cost : repeats ? UNMEASURED_REPEAT_COST : UNMEASURED_COST;
    }
    return pile;
}

static bool waits_for_program(const struct gt_turnstile *turnstile, const struct gt_batch *head)
{
    GT_LIST_EACH (const struct gt_span, span, &turnstile->spans, link) {
        if (span->batch == head) {
            return span->kind == GT_PASSAGE_WAIT_FOR_PROGRAM;
        }
    }
    return false;
}

gt_nanos gt_leeway_at(const struct gt_turnstile *turnstile, const struct gt_batch *batch,
                      gt_nanos now)
{
    const struct gt_stream *stream = batch->stream;
    const struct gt_lane *lane = stream->lane;
    const struct gt_batch *head = GT_LIST_FIRST(struct gt_batch, &stream->batches, link);
    struct gt_terms terms = gt_lane_terms(lane, now);
    if (gt_ranks_in_use() && has_other_authors(stream)) {
        terms = gt_terms_at(lane, &terms, gt_level_of(batch->rank, gt_lane_priority(lane)));
        terms.flags |= stream->place.held ? GT_GATE_HELD : 0;
    }
    const bool held = terms.flags & GT_GATE_HELD;
    if (atomic_load(&gt_client.page->coupled)) {
        return gt_lane_terms(lane, now).flags & GT_GATE_HELD ? GT_NEVER : now;
    }
    if (!held && !(terms.flags & GT_GATE_TIGHT) && is_near_the_device(head, batch, now)) {
        return now;
    }
    /* Work behind a wait is no claim, so it would not get the turn that ends a long hold. */
    if (head->state != GT_BATCH_OPEN || (held && head->unmet == 0)) {
        return GT_NEVER;
    }
    const gt_nanos pile = pile_behind(head, batch);
    return gt_batch_start(head) + (waits_for_program(turnstile, head)
                                       ? GT_MAX(STALL_FOR_PROGRAM, pile / PACE_FOR_PROGRAM)
                                       : GT_MAX(STALL, pile));
}

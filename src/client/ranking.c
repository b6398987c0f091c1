#include "client/ranking.h"

#include "client/claim.h"
#include "client/link.h"
#include "client/loan.h"
#include "client/pacer.h"
#include "client/rules.h"

#define LONGEST_HOLD (30 * GT_SECOND)
#define SHORT_TURN (50 * GT_MILLISECOND)
#define LATELY (60 * GT_SECOND)
/* When the process's priority falls, the daemon needs this long to hold it behind other jobs. */
#define DAEMONS_TURNAROUND (500 * GT_MICROSECOND)
/* Work that overruns this far may be waiting for lower work in a way that no event shows. */
#define OVERRUN (250 * GT_MILLISECOND)
#define OVERRUN_FACTOR 4
#define UNMEASURED_OVERRUN (2 * GT_SECOND)

/* Moves the highest batch that could run before the older ones, if it is sure not to need them. */
static void overtake(struct gt_stream *stream, struct gt_batch *first, gt_wire_priority job)
{
    const gt_level top = gt_tally_top(&stream->gated_ranks, job);
    struct gt_batch *best = first;
    for (struct gt_list *node = first->link.next;
         node != &stream->batches && gt_level_of(best->rank, job) < top; node = node->next) {
        struct gt_batch *batch = GT_CONTAINER(node, struct gt_batch, link);
        if (batch->state == GT_BATCH_GATED && !batch->unmet &&
            gt_level_of(batch->rank, job) > gt_level_of(best->rank, job)) {
            best = batch;
        }
    }
    if (best != first) {
        gt_list_remove(&best->link);
        gt_list_append(&first->link, &best->link);
        best->full = true; /* a later command might need what it has passed */
        best->serial = first->serial;
        best->queued_at = first->queued_at;
    }
}

struct front {
    const struct gt_batch *running;
    const struct gt_batch *ready;   /* gated, and could run */
    const struct gt_batch *gated;   /* that, or else the first that could not */
    const struct gt_batch *highest; /* of those that run or could */
};

static struct front find_front(struct gt_stream *stream, gt_wire_priority job)
{
    struct front front = {0};
    bool behind_block = false;
    for (struct gt_list *node = stream->batches.next; node != &stream->batches && !front.ready;
         node = node->next) {
        struct gt_batch *batch = GT_CONTAINER(node, struct gt_batch, link);
        const bool blocked = behind_block || batch->unmet > 0 || batch->fence;
        behind_block = behind_block || batch->fence || (blocked && stream->order == GT_ORDERED);
        if (batch->state == GT_BATCH_GATED && !blocked) {
            const struct gt_list *before = node->prev;
            if (stream->order == GT_UNORDERED && batch->serial > stream->tangled_until) {
                overtake(stream, batch, job);
            }
            front.ready = front.gated = batch = GT_CONTAINER(before->next, struct gt_batch, link);
        } else if (batch->state == GT_BATCH_GATED && !front.gated) {
            front.gated = batch;
        } else if (!blocked && !front.running) {
            front.running = batch;
        }
        if (!blocked && (!front.highest || gt_batch_level(batch) > gt_batch_level(front.highest))) {
            front.highest = batch;
        }
        if (behind_block && front.gated) {
            break;
        }
    }
    return front;
}

/* The level of the batch that opens next, without loans. */
static gt_level own_next(const struct gt_stream *stream, const struct front *front,
                         gt_wire_priority job)
{
    if (!front->gated) {
        return stream->tail ? gt_level_of(stream->tail->rank, job)
                            : gt_tally_top(&stream->unfinished, job);
    }
    if (stream->order == GT_ORDERED) {
        return gt_tally_top(&stream->gated_ranks, job);
    }
    return front->gated->serial <= stream->tangled_until ? gt_tally_top(&stream->unfinished, job)
                                                         : gt_level_of(front->gated->rank, job);
}

static gt_nanos overruns_at(const struct gt_batch *running)
{
    const gt_nanos cost = gt_batch_cost(running);
    return gt_batch_start(running) +
           (cost == GT_COST_UNKNOWN ? UNMEASURED_OVERRUN : OVERRUN + OVERRUN_FACTOR * cost);
}

static void stake_claim(struct gt_stream *stream, const struct front *front, gt_nanos now)
{
    struct gt_lane_ranks *ranks = &stream->lane->ranks;
    struct gt_level_claim *claim = &ranks->claims[stream->place.claim];
    const gt_nanos lapses_at = front->running ? overruns_at(front->running) : GT_NEVER;
    claim->used_at = now;
    ranks->demand = GT_MAX(ranks->demand, stream->place.claim);
    if (lapses_at <= now) {
        return;
    }
    ranks->due = GT_MIN(ranks->due, lapses_at);
    /* Holding an ordered stream for its own claim would gain nothing: it keeps its order. */
    const bool exempt = stream->order == GT_ORDERED && !stream->place.borrowed;
    claim->only_by = exempt && claim->ends_at != GT_NEVER ? stream->serial : 0;
    claim->ends_at = GT_NEVER;
    const struct gt_batch *subject = front->running == front->highest ? front->running : NULL;
    claim->weight = GT_MAX(subject ? now - gt_batch_start(subject) : 0, front->highest->label_cost);
    if (front->highest->label.thread != 0) {
        claim->label = front->highest->label;
    }
}

static void place_stream(struct gt_stream *stream, gt_wire_priority job, gt_nanos now)
{
    struct gt_place *place = &stream->place;
    const struct front front = find_front(stream, job);
    const gt_level own = own_next(stream, &front, job);
    const gt_level borrowed = own > 0 && place->lent > own ? place->lent : 0;
    if (borrowed != place->borrowed) {
        gt_pacer_wake(); /* the cause may lie in another lane */
    }
    place->borrowed = borrowed;
    place->next = GT_MAX(own, borrowed);
    place->claim = front.highest ? gt_batch_level(front.highest) : 0;
    place->running = front.running;
    place->ready = front.ready;
    if (front.highest) {
        stake_claim(stream, &front, now);
    }
}

/* The highest claim that stands in the stream's way, or 0. */
static gt_level holder_of(const struct gt_stream *stream, gt_nanos grace, gt_nanos now)
{
    struct gt_lane_ranks *ranks = &stream->lane->ranks;
    for (gt_level level = GT_TOP_LEVEL; level > stream->place.next; level--) {
        const struct gt_level_claim *claim = &ranks->claims[level];
        if (claim->ends_at > now - grace && claim->only_by != stream->serial) {
            if (claim->ends_at != GT_NEVER) {
                ranks->due = GT_MIN(ranks->due, claim->ends_at + grace);
            }
            return level;
        }
    }
    return 0;
}

/* Keeps the record of a wait that lasts while there is a `subject`, and logs it when it ends. */
static void follow(struct gt_inner_wait *wait, enum gt_waited_kind kind, const struct gt_lane *lane,
                   const struct gt_batch *subject, gt_level holder, gt_nanos now)
{
    const struct gt_level_claim *claim = &lane->ranks.claims[holder];
    if (subject && wait->since == 0) {
        *wait = (struct gt_inner_wait){.since = now, .weight = -1, .lower = subject->label};
    }
    if (subject && claim->weight > wait->weight) {
        wait->weight = claim->weight;
        wait->higher = claim->label;
    }
    if (!subject && wait->since != 0) {
        struct gt_waited frame = {.lane = lane->index,
                                  .kind = kind,
                                  .length = (uint64_t)(now - wait->since),
                                  .lower = wait->lower,
                                  .higher = wait->higher};
        wait->since = 0;
        if (kind == GT_WAITED_HELD) {
            gt_client_refresh_label(&frame.lower);
        }
        gt_link_send(GT_FRAME_WAITED, &frame, sizeof frame);
    }
}

static void decide_hold(struct gt_stream *stream, gt_nanos grace, gt_nanos now)
{
    struct gt_place *place = &stream->place;
    struct gt_lane_ranks *ranks = &stream->lane->ranks;
    const gt_level holder = place->next > 0 ? holder_of(stream, grace, now) : 0;
    /* While the daemon holds the whole process, a turn stays owed. */
    const bool is_owed =
        place->held && place->wait.since != 0 && now - place->wait.since >= LONGEST_HOLD;
    if (is_owed && !(gt_lane_terms(stream->lane, now).flags & GT_GATE_HELD)) {
        place->turn_until = now + SHORT_TURN;
    }
    const bool has_turn = now < place->turn_until;
    place->held = holder > 0 && !has_turn;
    follow(&place->wait, GT_WAITED_HELD, stream->lane, place->held ? place->ready : NULL, holder,
           now);
    const bool in_the_way = place->held && place->claim < holder &&
                            (place->drain.since != 0 || ranks->claims[holder].ends_at == GT_NEVER);
    follow(&place->drain, GT_WAITED_DRAIN, stream->lane, in_the_way ? place->running : NULL, holder,
           now);
    if (has_turn || (place->wait.since != 0 && !is_owed)) {
        ranks->due =
            GT_MIN(ranks->due, has_turn ? place->turn_until : place->wait.since + LONGEST_HOLD);
    }
}

static void sum_up(struct gt_lane *lane, gt_level prepared, gt_nanos now)
{
    struct gt_lane_ranks *ranks = &lane->ranks;
    unsigned levels_used = 0;
    ranks->ceiling = prepared;
    for (gt_level level = 1; level <= GT_TOP_LEVEL; level++) {
        const struct gt_level_claim *claim = &ranks->claims[level];
        if (claim->used_at != 0 && now - claim->used_at < LATELY) {
            levels_used++;
            ranks->ceiling = GT_MAX(ranks->ceiling, level);
        }
        if (claim->ends_at > now && level > ranks->demand) {
            ranks->demand = level;
            ranks->due = GT_MIN(ranks->due, claim->ends_at);
        }
    }
    if (levels_used > 1 && !ranks->mixed) {
        gt_pacer_wake(); /* tails that have long since run may still count as claims */
    }
    ranks->mixed = levels_used > 1;
}

static void rank_lane(struct gt_lane *lane, gt_nanos now)
{
    struct gt_lane_ranks *ranks = &lane->ranks;
    const gt_wire_priority job = gt_lane_priority(lane);
    const uint8_t by_rule = (uint8_t)GT_MAX(job, gt_rules_ceiling());
    gt_level prepared = gt_level_of((struct gt_rank){by_rule, GT_HINT_NONE}, job);
    ranks->demand = 0;
    ranks->due = GT_NEVER;
    for (gt_level level = 1; level <= GT_TOP_LEVEL; level++) {
        struct gt_level_claim *claim = &ranks->claims[level];
        claim->ends_at = GT_MIN(claim->ends_at, now + GT_CLAIM_LINGER);
        /* What was the job's priority is no sign of what its threads will use. */
        if (job != ranks->job && gt_level_priority(level) == ranks->job) {
            claim->used_at = claim->ends_at = 0;
        }
    }
    ranks->job = job;
    GT_LIST_EACH (struct gt_stream, stream, &lane->streams, link) {
        place_stream(stream, job, now);
        prepared = GT_MAX(prepared, gt_level_of((struct gt_rank){0, (int8_t)stream->hint}, job));
    }
    sum_up(lane, prepared, now);
    const bool watched = atomic_load(&lane->shared->gate) & GT_GATE_WATCHED;
    GT_LIST_EACH (struct gt_stream, stream, &lane->streams, link) {
        decide_hold(stream, watched ? DAEMONS_TURNAROUND : 0, now);
    }
}

GT_OUT_OF_LINE void gt_ranks_update(gt_nanos now)
{
    if (gt_ranks_in_use()) {
        gt_loans_spread();
        for (uint32_t i = 0; i < gt_client.lane_count; i++) {
            rank_lane(gt_client.lanes[i], now);
        }
    }
}

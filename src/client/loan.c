/*
 * A loan goes to a whole stream, and ends when the awaited command has run. Streams run oldest
 * first, so what gains by it is that command and those before it.
 */
#include "client/loan.h"

#include <stdlib.h>

#include "client/pacer.h"
#include "client/ranking.h"
#include "client/rules.h"
#include "os/clock.h"

#define CLOSED_STREAMS 0

struct gt_loan {
    struct gt_loan *next;
    uint64_t to;         /* a stream's serial, since the stream may go first */
    struct gt_rank rank; /* if it is a thread's */
    unsigned holders;    /* its list, and each call to gt_loan_end that is due */
    unsigned events;     /* that it lasts for */
    bool ended;
};

static struct gt_loan *from_threads;

bool gt_gate_lends(void)
{
    return gt_ranks_in_use();
}

static struct gt_loan *add(struct gt_loan **list, const struct gt_stream *to, struct gt_rank rank)
{
    struct gt_loan *loan = malloc(sizeof *loan);
    if (loan) {
        *loan = (struct gt_loan){.next = *list,
                                 .to = to ? to->serial : CLOSED_STREAMS,
                                 .rank = rank,
                                 .holders = 2,
                                 .events = 1};
        *list = loan;
        gt_ranks_update(gt_now());
    }
    return loan;
}

/* A wait list can have thousands of events, and every update walks the loans. */
static struct gt_loan *add_or_extend(struct gt_loan **list, const struct gt_stream *to)
{
    for (struct gt_loan *loan = *list; loan; loan = loan->next) {
        if (!loan->ended && loan->to == (to ? to->serial : CLOSED_STREAMS)) {
            loan->events++;
            loan->holders++;
            return loan;
        }
    }
    return add(list, to, (struct gt_rank){0});
}

struct gt_loan *gt_batch_lend(struct gt_batch *batch, struct gt_stream *to)
{
    return batch->unmet > 0 ? add_or_extend(&batch->loans, to) : NULL;
}

struct gt_loan *gt_stream_lend(struct gt_stream *from, struct gt_stream *to)
{
    return gt_ranks_in_use() && from != to ? add_or_extend(&from->loans, to) : NULL;
}

GT_OUT_OF_LINE struct gt_loan *gt_thread_lend(struct gt_stream *to)
{
    if (!gt_ranks_in_use() || (to && gt_list_empty(&to->batches) && !to->loans)) {
        return NULL;
    }
    const struct gt_scope *scope = gt_client_scope();
    gt_wire_priority priority = scope ? GT_MIN(scope->priority, GT_MOST_WIRE_PRIORITY) : 0;
    if (!priority) {
        /* A thread that waits for its own low work has said what that is worth. */
        if (to && to->author == gt_client_thread(false)->thread) {
            return NULL;
        }
        priority = gt_rules_apply(NULL, true).priority;
    }
    /* Hints belong to queues, so a thread has none to lend. */
    const struct gt_rank rank = {(uint8_t)priority, (int8_t)(to ? to->hint : GT_HINT_LOW)};
    return add(&from_threads, to, rank);
}

GT_OUT_OF_LINE struct gt_loan *gt_call_lend(struct gt_stream *to, struct gt_rank rank)
{
    return add(&from_threads, to, rank);
}

void gt_loan_share(struct gt_loan *loan)
{
    loan->holders++;
}

static void put(struct gt_loan *loan)
{
    if (--loan->holders == 0) {
        free(loan);
    }
}

GT_OUT_OF_LINE void gt_loan_end_locked(struct gt_loan *loan)
{
    const bool ends = !loan->ended && --loan->events == 0;
    loan->ended = loan->ended || ends;
    put(loan);
    if (ends) {
        gt_ranks_update(gt_now());
    }
}

void gt_loan_end(struct gt_loan *loan)
{
    if (loan) {
        gt_client_lock();
        gt_loan_end_locked(loan);
        gt_client_unlock();
    }
}

GT_OUT_OF_LINE void gt_loans_drop(struct gt_loan **list)
{
    while (*list) {
        struct gt_loan *loan = *list;
        *list = loan->next;
        loan->ended = true;
        put(loan);
    }
}

static void prune(struct gt_loan **link)
{
    while (*link) {
        struct gt_loan *loan = *link;
        if (loan->ended) {
            *link = loan->next;
            put(loan);
        } else {
            link = &loan->next;
        }
    }
}

GT_OUT_OF_LINE void gt_straggling_begins(struct gt_batch *batch)
{
    batch->straggles = true;
    gt_tally_add(&batch->stream->stragglers, batch->rank, 1);
}

static void recount(struct gt_tally *tally, struct gt_rank from, struct gt_rank to)
{
    gt_tally_add(tally, from, -1);
    gt_tally_add(tally, to, 1);
}

GT_OUT_OF_LINE void gt_stream_raise(struct gt_stream *stream, struct gt_rank rank)
{
    const gt_wire_priority job = gt_lane_priority(stream->lane);
    struct gt_batch *last =
        gt_list_item(&stream->batches, stream->batches.prev, offsetof(struct gt_batch, link));
    if (last && gt_level_of(last->rank, job) < gt_level_of(rank, job)) {
        recount(&stream->unfinished, last->rank, rank);
        if (last->state == GT_BATCH_GATED) {
            recount(&stream->gated_ranks, last->rank, rank);
        }
        if (last->straggles && last->callers > 0) {
            recount(&stream->stragglers, last->rank, rank);
        }
        last->rank = rank;
    }
    gt_pacer_notice(stream, gt_now());
}

GT_OUT_OF_LINE void gt_straggling_ends(struct gt_batch *batch, enum gt_outcome outcome)
{
    gt_tally_add(&batch->stream->stragglers, batch->rank, -1);
    if (gt_ranks_in_use() && outcome == GT_OUTCOME_QUEUED) {
        gt_stream_raise(batch->stream, batch->rank);
    } else if (gt_ranks_in_use()) {
        gt_pacer_notice(batch->stream, gt_now());
    }
}

void gt_loans_forget(void)
{
    from_threads = NULL;
}

gt_level gt_batch_level(const struct gt_batch *batch)
{
    const struct gt_stream *stream = batch->stream;
    const gt_wire_priority job = gt_lane_priority(stream->lane);
    const bool in_the_way = stream->order == GT_ORDERED || batch->serial <= stream->tangled_until;
    const gt_level own =
        in_the_way ? gt_tally_top(&stream->unfinished, job) : gt_level_of(batch->rank, job);
    return GT_MAX(own, stream->place.lent);
}

/* To the stream `to`, and to all with a batch no newer than `until`. Returns whether any rose. */
static bool lend(gt_level level, const struct gt_loan *loan, uint64_t until)
{
    bool rose = false;
    for (uint32_t i = 0; i < gt_client.lane_count; i++) {
        GT_LIST_EACH (struct gt_stream, stream, &gt_client.lanes[i]->streams, link) {
            const struct gt_batch *first = GT_LIST_FIRST(struct gt_batch, &stream->batches, link);
            const bool named =
                loan && !loan->ended &&
                (loan->to == CLOSED_STREAMS ? stream->closed : loan->to == stream->serial);
            if (level > stream->place.lent && (named || (first && first->serial <= until))) {
                stream->place.lent = level;
                rose = true;
            }
        }
    }
    return rose;
}

static bool pass_on(const struct gt_stream *stream)
{
    const gt_wire_priority job = gt_lane_priority(stream->lane);
    const gt_level top_gated = gt_tally_top(&stream->gated_ranks, job);
    bool rose = false;
    for (const struct gt_loan *loan = stream->loans; loan; loan = loan->next) {
        rose = lend(GT_MAX(gt_tally_top(&stream->unfinished, job), stream->place.lent), loan, 0) ||
               rose;
    }
    GT_LIST_EACH (struct gt_batch, batch, &stream->batches, link) {
        if (batch->may_need) {
            rose = lend(gt_batch_level(batch), NULL, batch->may_need) || rose;
        }
        for (const struct gt_loan *loan = batch->loans; loan; loan = loan->next) {
            rose = lend(gt_batch_level(batch), loan, 0) || rose;
        }
        /* What stands behind has its turn later, and there may be thousands. */
        if (stream->order == GT_ORDERED || (batch->state == GT_BATCH_GATED && !batch->unmet &&
                                            gt_level_of(batch->rank, job) >= top_gated)) {
            break;
        }
    }
    return rose;
}

void gt_loans_spread(void)
{
    for (uint32_t i = 0; i < gt_client.lane_count; i++) {
        GT_LIST_EACH (struct gt_stream, stream, &gt_client.lanes[i]->streams, link) {
            prune(&stream->loans);
            stream->place.lent = gt_tally_top(&stream->stragglers, gt_lane_priority(stream->lane));
        }
    }
    prune(&from_threads);
    for (const struct gt_loan *loan = from_threads; loan && gt_client.lane_count > 0;
         loan = loan->next) {
        lend(gt_level_of(loan->rank, gt_lane_priority(gt_client.lanes[0])), loan, 0);
    }
    for (bool rose = true; rose;) {
        rose = false;
        for (uint32_t i = 0; i < gt_client.lane_count; i++) {
            GT_LIST_EACH (struct gt_stream, stream, &gt_client.lanes[i]->streams, link) {
                rose = pass_on(stream) || rose;
            }
        }
    }
}

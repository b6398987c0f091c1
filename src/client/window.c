#include "client/window.h"

#include "client/origin.h"

/*
 * Kernels can wait for each other through memory, which no event shows. So work that has not
 * finished after this long stops keeping other queues, or its own unordered one, off the device.
 */
#define STALL (50 * GT_MILLISECOND)
#define ENDLESS (3600 * GT_SECOND)

struct stream_load {
    struct gt_batch *head;          /* the first that is open and can run */
    struct gt_batch *first_ready;   /* the first that is gated and could run */
    struct gt_batch *first_blocked; /* the first that is gated and could not */
    struct gt_batch *blocked;
    gt_nanos left;   /* of the open work that can run */
    gt_nanos floor;  /* what `left` falls to before the head finishes */
    gt_nanos parked; /* open work that cannot run yet */
    bool any_open;
    bool unchecked;
};

static void add_open(struct stream_load *load, struct gt_batch *batch, bool blocked, gt_nanos now)
{
    const gt_nanos known = gt_batch_cost(batch);
    const gt_nanos cost = known == GT_COST_UNKNOWN ? ENDLESS : known;
    load->any_open = true;
    load->unchecked = load->unchecked || batch->unchecked;
    if (blocked) {
        load->parked += cost;
    } else if (load->head) {
        load->left += cost;
        load->floor += cost;
    } else {
        load->head = batch;
        load->left = GT_MAX(cost - (now - gt_batch_start(batch)), 0);
    }
}

static struct stream_load weigh(const struct gt_stream *stream, gt_nanos now)
{
    struct stream_load load = {0};
    bool behind_block = false;
    GT_LIST_EACH (struct gt_batch, batch, &stream->batches, link) {
        const bool blocked = behind_block || batch->unmet > 0;
        if (blocked && !load.blocked) {
            load.blocked = batch;
        }
        if (batch->fence) {
            behind_block = true;
            continue;
        }
        behind_block = behind_block || (blocked && stream->order == GT_ORDERED);
        if (batch->state == GT_BATCH_OPEN) {
            add_open(&load, batch, blocked, now);
        } else if (!blocked) {
            load.first_ready = batch;
        } else if (!load.first_blocked) {
            load.first_blocked = batch;
        }
        /* Batches open oldest first, so the thousands further on have nothing to add. */
        if (load.first_ready || (behind_block && load.first_blocked)) {
            break;
        }
    }
    return load;
}

struct lane_load {
    gt_level lowest; /* of the streams that are counted */
    unsigned busy_streams;
    gt_nanos left;      /* of the work that is sure to be moving */
    unsigned movers;    /* streams that have such work */
    gt_nanos stalls_at; /* when the first of them stops counting */
};

static void add_stream(struct lane_load *lane, const struct stream_load *load, gt_nanos now)
{
    if (!load->head) {
        return;
    }
    lane->busy_streams++;
    const gt_nanos stalls_at = gt_batch_start(load->head) + STALL;
    if (!load->unchecked && stalls_at > now) {
        lane->movers++;
        lane->left += load->left;
        lane->stalls_at = GT_MIN(lane->stalls_at, stalls_at);
    }
}

/* When the stream's own open work lets one more batch follow it. */
static gt_nanos room_in_stream_at(const struct stream_load *load, gt_nanos lead, gt_nanos now)
{
    if (!load->head) {
        return now;
    }
    if (lead == 0 || load->floor > lead) {
        return GT_NEVER;
    }
    return now + GT_MAX(load->left - lead, 0);
}

static gt_nanos room_in_lane_at(const struct lane_load *lane, const struct gt_terms *terms,
                                gt_nanos now)
{
    const bool shared = terms->flags & GT_GATE_TIGHT;
    if (!shared || lane->movers == 0 || (terms->lead > 0 && lane->left <= terms->lead)) {
        return now;
    }
    return terms->lead > 0 && lane->movers == 1 && lane->busy_streams == 1 && lane->left < STALL
               ? now + lane->left - terms->lead
               : lane->stalls_at;
}

static void offer(struct gt_survey *survey, struct gt_batch *batch, gt_nanos at, gt_nanos now)
{
    if (at > now) {
        survey->look_again = GT_MIN(survey->look_again, at);
    } else if (!survey->next || batch->stream->place.next > survey->next->stream->place.next) {
        survey->next = batch;
    }
}

/* Lower work that is still on the device takes no room from higher. */
static struct lane_load weigh_lane(const struct gt_lane *lane, gt_level lowest, gt_nanos now)
{
    struct lane_load total = {.lowest = lowest, .stalls_at = GT_NEVER};
    GT_LIST_EACH (struct gt_stream, stream, &lane->streams, link) {
        if (stream->place.claim >= lowest) {
            const struct stream_load load = weigh(stream, now);
            add_stream(&total, &load, now);
        }
    }
    return total;
}

static void consider(struct gt_survey *survey, const struct gt_stream *stream,
                     const struct stream_load *load, const struct lane_load *lane,
                     const struct gt_terms *terms, gt_nanos now)
{
    /* A loan may end with any command, and the one after that must not have been let through. */
    const gt_nanos lead = stream->place.borrowed ? 0 : terms->lead / GT_MAX(lane->busy_streams, 1);
    if (load->first_ready) {
        /* Higher work that keeps its window full would leave no room during a turn. */
        const gt_nanos in_lane =
            now < stream->place.turn_until ? now : room_in_lane_at(lane, terms, now);
        const gt_nanos at = GT_MAX(room_in_stream_at(load, lead, now), in_lane);
        offer(survey, load->first_ready, at, now);
    }
    /* Opened ahead of time, so that it starts the moment its prerequisite is met. */
    if (load->first_blocked && (!load->any_open || load->left + load->parked < lead)) {
        offer(survey, load->first_blocked, now, now);
    }
    if (load->first_ready && load->head && stream->order == GT_UNORDERED && !survey->next) {
        const gt_nanos patience = GT_MAX(stream->stall_patience, STALL + gt_batch_cost(load->head));
        offer(survey, load->first_ready, gt_batch_start(load->head) + patience, now);
        survey->stalled = survey->next ? load->head : NULL;
    }
}

static bool goes_before(const struct gt_batch *running, const struct gt_batch *other)
{
    const gt_level level = running->stream->place.claim;
    const gt_level others = other->stream->place.claim;
    return level != others ? level > others : gt_batch_start(running) < gt_batch_start(other);
}

struct gt_survey gt_window_survey(const struct gt_lane *lane, const struct gt_terms *terms,
                                  gt_nanos now)
{
    const bool timed = lane->ranks.mixed && lane->ranks.due > now;
    struct gt_survey survey = {.look_again = timed ? lane->ranks.due : GT_NEVER};
    struct lane_load total = {.stalls_at = GT_NEVER};
    GT_LIST_EACH (struct gt_stream, stream, &lane->streams, link) {
        const struct stream_load load = weigh(stream, now);
        add_stream(&total, &load, now);
        if (load.head && (!survey.running || goes_before(load.head, survey.running))) {
            survey.running = load.head;
        }
        if (load.first_ready &&
            (!survey.gated || stream->place.next > survey.gated->stream->place.next)) {
            survey.gated = load.first_ready;
        }
        survey.blocked = survey.blocked ? survey.blocked : load.blocked;
    }
    if (terms->flags & GT_GATE_HELD) {
        return survey;
    }
    GT_LIST_EACH (struct gt_stream, stream, &lane->streams, link) {
        if (stream->gated > 0 && !stream->place.held) {
            const gt_level level = stream->place.next;
            const struct gt_terms own = gt_terms_at(lane, terms, level);
            const struct stream_load load = weigh(stream, now);
            total = total.lowest == level ? total : weigh_lane(lane, level, now);
            consider(&survey, stream, &load, &total, &own, now);
        }
    }
    return survey;
}

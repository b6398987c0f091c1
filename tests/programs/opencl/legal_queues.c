/* Out-of-order queues, dependencies between queues, and queues that come and go. */
#include "legal.h"

enum {
    STRANDS = 8,
};

/* One out-of-order queue, and stirrers that have nothing to do with each other. */
struct loom {
    struct lane strands[STRANDS];
    cl_command_queue queue;
};

static struct loom new_loom(void)
{
    struct loom loom = {.strands[0] = first_lane(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)};
    loom.queue = loom.strands[0].queue;
    for (int i = 1; i < STRANDS; i++) {
        loom.strands[i] = loom.strands[0];
        loom.strands[i].stirrer = new_stirrer(&loom.strands[0].rig, "stir");
    }
    return loom;
}

static void show_loom(const struct loom *loom)
{
    SHOW(clFinish(loom->queue));
    for (int i = 0; i < STRANDS; i++) {
        show_state(&loom->strands[i]);
    }
}

/* Queues launches that each wait for the one before, and returns the last one's event. */
static cl_event chain(struct lane *lane, int length, double milliseconds, cl_event after)
{
    cl_event last = after;
    for (int i = 0; i < length; i++) {
        cl_event next = NULL;
        stir(&lane->stirrer, lane->queue, milliseconds, last, &next);
        if (last != after) {
            MUST(clReleaseEvent(last));
        }
        last = next;
    }
    return last;
}

static void unordered_independent(void)
{
    const struct lane lane = first_lane(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    struct stirrer stirrers[100];
    for (size_t i = 0; i < COUNT(stirrers); i++) {
        stirrers[i] = new_stirrer(&lane.rig, "stir");
        stirrers[i].launches = (cl_uint)i;
        stir(&stirrers[i], lane.queue, 0.4, NULL, NULL);
    }
    SHOW(clFinish(lane.queue));
    uint32_t sum = 0;
    for (size_t i = 0; i < COUNT(stirrers); i++) {
        sum += hash_buffer(lane.queue, stirrers[i].state, STATE_BYTES);
    }
    SHOW(sum);
}

static void unordered_chains(void)
{
    struct loom loom = new_loom();
    cl_event ends[STRANDS] = {0};
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < STRANDS; i++) {
            ends[i] = chain(&loom.strands[i], 4, 0.4, ends[i]);
        }
    }
    SHOW(clWaitForEvents(STRANDS, ends));
    show_loom(&loom);
}

/* A marker or barrier slipped into this queue would wait for the blocked command, for ever. */
static void overtake(int blocked_commands)
{
    struct loom loom = new_loom();
    cl_event start = new_user_event(loom.strands[0].rig.context);
    cl_event blocked = chain(&loom.strands[0], blocked_commands, 0.5, start);
    for (int i = 1; i < STRANDS; i++) {
        cl_event end = chain(&loom.strands[i], 50, 0.1, NULL);
        SHOW(clWaitForEvents(1, &end));
    }
    SHOW(event_status(blocked) > CL_RUNNING);
    SHOW(clSetUserEventStatus(start, CL_COMPLETE));
    show_loom(&loom);
}

static void unordered_overtake_one(void)
{
    overtake(1);
}

static void unordered_overtake_many(void)
{
    overtake(50);
}

static void unordered_barriers(void)
{
    struct loom loom = new_loom();
    for (int round = 0; round < 12; round++) {
        for (int i = 0; i < STRANDS; i++) {
            stir(&loom.strands[i].stirrer, loom.queue, 0.4, NULL, NULL);
        }
        MUST(round % 2 ? clEnqueueBarrierWithWaitList(loom.queue, 0, NULL, NULL)
                       : clEnqueueBarrier(loom.queue));
    }
    show_loom(&loom);
}

static void unordered_markers(void)
{
    struct loom loom = new_loom();
    cl_event some = NULL;
    cl_event end = chain(&loom.strands[1], 40, 0.5, NULL);
    MUST(clEnqueueMarkerWithWaitList(loom.queue, 1, &end, &some));
    cl_event start = new_user_event(loom.strands[0].rig.context);
    chain(&loom.strands[0], 10, 0.5, start);
    cl_event all = NULL;
    MUST(clEnqueueMarkerWithWaitList(loom.queue, 0, NULL, &all));
    cl_event after_markers = chain(&loom.strands[2], 40, 0.5, some);
    SHOW(clWaitForEvents(1, &after_markers));
    SHOW(event_status(all) > CL_COMPLETE);
    SHOW(clSetUserEventStatus(start, CL_COMPLETE));
    SHOW(clWaitForEvents(1, &all));
    show_loom(&loom);
}

/* The command that would have ended each stretch of work is refused. */
static void unordered_refusals(void)
{
    struct loom loom = new_loom();
    const size_t items = STATE_WORDS;
    const size_t uneven = 7;
    cl_event last = NULL;
    int refused = 0;
    for (int i = 0; i < 40; i++) {
        last = chain(&loom.strands[0], 1 + i % 3, 0.4, last);
        refused +=
            clEnqueueNDRangeKernel(loom.queue, loom.strands[0].stirrer.kernel, 1, NULL, &items,
                                   &uneven, 0, NULL, NULL) == CL_INVALID_WORK_GROUP_SIZE;
    }
    SHOW(refused);
    show_loom(&loom);
}

/* Every queue waits for another in turn, so they cannot take turns in any order but this one. */
static void across_queues(void)
{
    struct lane lane = first_lane(0);
    cl_command_queue queues[] = {lane.queue, new_queue(&lane.rig, 0), new_queue(&lane.rig, 0),
                                 new_queue(&lane.rig, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)};
    cl_event last = NULL;
    for (size_t i = 0; i < 24; i++) {
        lane.queue = queues[i * 3 % COUNT(queues)];
        last = chain(&lane, 1 + (int)(i % 7), 0.5, last);
        MUST(clFlush(lane.queue));
    }
    SHOW(clWaitForEvents(1, &last));
    show_state(&lane);
}

/* The queue that was opened first waits for the far end of the other. */
static void consumer_before_producer(void)
{
    struct lane consumer = first_lane(0);
    struct lane producer = new_lane(&consumer.rig, 0);
    stir(&consumer.stirrer, consumer.queue, 0.5, NULL, NULL);
    cl_event produced = chain(&producer, 80, 0.5, NULL);
    MUST(clFlush(producer.queue));
    MUST(clEnqueueBarrierWithWaitList(consumer.queue, 1, &produced, NULL));
    MUST(clEnqueueCopyBuffer(consumer.queue, producer.stirrer.state, consumer.stirrer.state, 0, 0,
                             STATE_BYTES, 0, NULL, NULL));
    pile_up(&consumer);
    show_state(&consumer);
}

static void release_busy_queue(void)
{
    struct lane lane = first_lane(0);
    cl_event last = NULL;
    for (int round = 0; round < 6; round++) {
        last = chain(&lane, 16, 0.5, last);
        SHOW(clReleaseCommandQueue(lane.queue));
        lane.queue = new_queue(&lane.rig, 0);
    }
    SHOW(clWaitForEvents(1, &last));
    show_state(&lane);
}

static void release_everything_early(void)
{
    struct lane lane = first_lane(0);
    pile_up(&lane);
    cl_uint words[STATE_WORDS];
    cl_event read = NULL;
    MUST(clEnqueueReadBuffer(lane.queue, lane.stirrer.state, CL_FALSE, 0, sizeof words, words, 0,
                             NULL, &read));
    release_stirrer(&lane.stirrer);
    MUST(clReleaseCommandQueue(lane.queue));
    close_rig(&lane.rig);
    SHOW(clWaitForEvents(1, &read));
    SHOW(hash_bytes(words, sizeof words));
}

static void retained_queue(void)
{
    struct lane lane = first_lane(0);
    for (int round = 0; round < 3; round++) {
        SHOW(clRetainCommandQueue(lane.queue));
        pile_up(&lane);
        SHOW(clReleaseCommandQueue(lane.queue));
    }
    show_state(&lane);
}

/* The driver soon hands out the address of a dead queue again, for one of another kind. */
static void short_lived_queues(void)
{
    struct lane lane = first_lane(0);
    for (int i = 0; i < 300; i++) {
        struct lane brief = lane;
        brief.queue = new_queue(&lane.rig, i % 3 ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
        MUST(clReleaseEvent(chain(&brief, 2, 0.05, NULL)));
        MUST(clFinish(brief.queue));
        MUST(clReleaseCommandQueue(brief.queue));
        lane.stirrer = brief.stirrer;
    }
    show_state(&lane);
}

static void many_queues(void)
{
    static struct lane lanes[300];
    lanes[0] = first_lane(0);
    for (size_t i = 1; i < COUNT(lanes); i++) {
        lanes[i] = new_lane(&lanes[0].rig, 0);
        stir_many(&lanes[i].stirrer, lanes[i].queue, 1 + (int)(i % 3), 0.1);
    }
    uint32_t sum = 0;
    for (size_t i = COUNT(lanes); i-- > 0;) {
        sum += hash_buffer(lanes[i].queue, lanes[i].stirrer.state, STATE_BYTES);
    }
    SHOW(sum);
}

static void opencl_1_1_calls(void)
{
    struct lane lane = first_lane(0);
    cl_int status = CL_SUCCESS;
    lane.queue = clCreateCommandQueue(lane.rig.context, lane.rig.device, 0, &status);
    MUST(status);
    pile_up(&lane);
    cl_event marker = NULL;
    SHOW(clEnqueueMarker(lane.queue, &marker));
    SHOW(clEnqueueBarrier(lane.queue));
    SHOW(clEnqueueTask(lane.queue, lane.stirrer.kernel, 1, &marker, NULL));
    show_state(&lane);
}

const struct legal_case queue_cases[] = {
    {"unordered-independent", unordered_independent},
    {"unordered-chains", unordered_chains},
    {"unordered-overtake-one", unordered_overtake_one},
    {"unordered-overtake-many", unordered_overtake_many},
    {"unordered-barriers", unordered_barriers},
    {"unordered-markers", unordered_markers},
    {"unordered-refusals", unordered_refusals},
    {"across-queues", across_queues},
    {"consumer-before-producer", consumer_before_producer},
    {"release-busy-queue", release_busy_queue},
    {"release-everything-early", release_everything_early},
    {"retained-queue", retained_queue},
    {"short-lived-queues", short_lived_queues},
    {"many-queues", many_queues},
    {"opencl-1.1-calls", opencl_1_1_calls},
    {0},
};

/* User events, callbacks, and what events say about themselves. */
#include "legal.h"

static void user_event_set_late(void)
{
    struct lane lane = first_lane(0);
    cl_event starts[8];
    for (size_t i = 0; i < COUNT(starts); i++) {
        starts[i] = new_user_event(lane.rig.context);
        stir(&lane.stirrer, lane.queue, 0.5, starts[i], NULL);
        stir_many(&lane.stirrer, lane.queue, 200, 0.03);
    }
    for (size_t i = COUNT(starts); i-- > 0;) {
        SHOW(clSetUserEventStatus(starts[i], CL_COMPLETE));
        SHOW(clReleaseEvent(starts[i]));
    }
    show_state(&lane);
}

struct setter {
    struct lane lane;
    cl_event event;
};

static void *work_then_set(void *argument)
{
    struct setter *setter = argument;
    pile_up(&setter->lane);
    MUST(clFinish(setter->lane.queue));
    MUST(clSetUserEventStatus(setter->event, CL_COMPLETE));
    return NULL;
}

/* The blocked queue must not use up the turn that the other queue needs to unblock it. */
static void user_event_from_thread(void)
{
    struct lane lane = first_lane(0);
    struct setter setter = {new_lane(&lane.rig, 0), new_user_event(lane.rig.context)};
    pile_up(&lane);
    stir(&lane.stirrer, lane.queue, 1, setter.event, NULL);
    pile_up(&lane);
    const pthread_t thread = start_thread(work_then_set, &setter);
    show_state(&lane);
    pthread_join(thread, NULL);
    show_state(&setter.lane);
}

/* What a failure does to later commands is the driver's choice, and must stay so. */
static void fail_user_event(int commands)
{
    struct lane lane = first_lane(0);
    pile_up(&lane);
    MUST(clFinish(lane.queue));
    cl_event start = new_user_event(lane.rig.context);
    cl_event first = NULL;
    cl_event last = NULL;
    stir(&lane.stirrer, lane.queue, 1, start, &first);
    /* Every event is kept: PoCL 3.1 uses a failed command's event after freeing it. */
    for (int i = 1; i < commands; i++) {
        stir(&lane.stirrer, lane.queue, 2, NULL, &last);
    }
    SHOW(clSetUserEventStatus(start, -42));
    SHOW(clWaitForEvents(1, &first));
    SHOW(clWaitForEvents(1, &last));
    SHOW(event_status(first));
    SHOW(event_status(last));
    SHOW(clFinish(lane.queue));

    struct lane fresh = new_lane(&lane.rig, 0);
    pile_up(&fresh);
    show_state(&fresh);
}

static void user_event_error(void)
{
    fail_user_event(2);
}

/* PoCL takes one more lock for each command that fails, and ThreadSanitizer can follow only 64. */
static void user_event_error_deep(void)
{
    fail_user_event(10);
}

/* Work that does not depend on the failure, before it or beside it, still runs. */
static void fail_beside_other_work(cl_command_queue_properties properties)
{
    struct lane healthy = first_lane(0);
    struct lane doomed[] = {new_lane(&healthy.rig, properties), new_lane(&healthy.rig, properties)};
    cl_event start = new_user_event(healthy.rig.context);
    cl_event last = start;
    for (int i = 0; i < 10; i++) {
        struct lane *lane = &doomed[i / 5];
        stir_many(&healthy.stirrer, healthy.queue, 4, 0.5);
        stir(&lane->stirrer, lane->queue, 2, last, &last);
    }
    SHOW(clSetUserEventStatus(start, -42));
    SHOW(clWaitForEvents(1, &last));
    SHOW(clFinish(doomed[0].queue));
    SHOW(clFinish(doomed[1].queue));
    pile_up(&healthy);
    show_state(&healthy);
}

static void user_event_error_across_queues(void)
{
    fail_beside_other_work(0);
}

static void user_event_error_unordered(void)
{
    fail_beside_other_work(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

static void user_event_never_set(void)
{
    struct lane stuck = first_lane(0);
    struct lane lane = new_lane(&stuck.rig, 0);
    stir(&stuck.stirrer, stuck.queue, 1, new_user_event(stuck.rig.context), NULL);
    pile_up(&stuck);
    pile_up(&lane);
    show_state(&lane);
}

struct relay {
    struct lane lane;
    int legs_left;
    sem_t finished;
};

static void CL_CALLBACK run_leg(cl_event previous, cl_int status, void *argument)
{
    struct relay *relay = argument;
    (void)previous;
    MUST(status);
    if (relay->legs_left-- == 0) {
        sem_post(&relay->finished);
        return;
    }
    cl_command_queue queue = relay->lane.queue;
    cl_event done = NULL;
    stir_many(&relay->lane.stirrer, queue, 7, 0.5);
    stir(&relay->lane.stirrer, queue, 0.5, NULL, &done);
    MUST(clFlush(queue));
    MUST(clSetEventCallback(done, CL_COMPLETE, run_leg, relay));
    MUST(clReleaseEvent(done));
}

static void callback_enqueues(void)
{
    static struct relay relay;
    relay = (struct relay){.lane = first_lane(0), .legs_left = 12};
    sem_init(&relay.finished, 0, 0);
    run_leg(NULL, CL_COMPLETE, &relay);
    await_post(&relay.finished);
    show_state(&relay.lane);
}

static void CL_CALLBACK set_user_event(cl_event event, cl_int status, void *user_event)
{
    (void)event;
    MUST(clSetUserEventStatus(user_event, status));
}

/* The usual way to make one context wait for another. */
static void callback_joins_contexts(void)
{
    struct lane lanes[] = {first_lane(0), first_lane(0)};
    cl_event previous = NULL;
    for (int i = 0; i < 8; i++) {
        struct lane *lane = &lanes[i % 2];
        cl_event start = NULL;
        if (previous) {
            start = new_user_event(lane->rig.context);
            MUST(clSetEventCallback(previous, CL_COMPLETE, set_user_event, start));
        }
        stir(&lane->stirrer, lane->queue, 0.5, start, NULL);
        stir_many(&lane->stirrer, lane->queue, 10, 0.5);
        stir(&lane->stirrer, lane->queue, 0.5, NULL, &previous);
        MUST(clFlush(lane->queue));
    }
    show_state(&lanes[1]);
    show_state(&lanes[0]);
}

static void CL_CALLBACK post(cl_event event, cl_int status, void *semaphore)
{
    (void)event;
    (void)status;
    sem_post(semaphore);
}

static void callback_for_every_state(void)
{
    enum {
        LAUNCHES = 60
    };
    static const cl_int states[] = {CL_SUBMITTED, CL_RUNNING, CL_COMPLETE};
    static sem_t calls;
    sem_init(&calls, 0, 0);
    struct lane lane = first_lane(0);
    for (int i = 0; i < LAUNCHES; i++) {
        cl_event event = NULL;
        stir(&lane.stirrer, lane.queue, 0.5, NULL, &event);
        for (size_t state = 0; state < COUNT(states); state++) {
            MUST(clSetEventCallback(event, states[state], post, &calls));
        }
        MUST(clReleaseEvent(event));
    }
    MUST(clFlush(lane.queue));
    for (size_t i = 0; i < LAUNCHES * COUNT(states); i++) {
        await_post(&calls);
    }
    show_state(&lane);
    SHOW(sem_trywait(&calls));
}

static void event_info(void)
{
    struct lane lane = first_lane(0);
    int as_expected = 0;
    for (int i = 0; i < 60; i++) {
        cl_event event = NULL;
        cl_command_type type = 0;
        cl_command_queue queue = NULL;
        stir(&lane.stirrer, lane.queue, 0.5, NULL, &event);
        MUST(clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
        MUST(clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof queue, &queue, NULL));
        as_expected += type == CL_COMMAND_NDRANGE_KERNEL && queue == lane.queue;
        MUST(clReleaseEvent(event));
    }
    SHOW(as_expected);
    show_state(&lane);
}

static cl_ulong time_of(cl_event event, cl_profiling_info moment)
{
    cl_ulong time = 0;
    MUST(clGetEventProfilingInfo(event, moment, sizeof time, &time, NULL));
    return time;
}

static void profiling(void)
{
    struct lane lane = first_lane(CL_QUEUE_PROFILING_ENABLE);
    cl_event events[60];
    for (size_t i = 0; i < COUNT(events); i++) {
        stir(&lane.stirrer, lane.queue, 0.5, NULL, &events[i]);
    }
    show_state(&lane);
    int in_order = 0;
    cl_ulong previous_end = 0;
    for (size_t i = 0; i < COUNT(events); i++) {
        const cl_ulong queued = time_of(events[i], CL_PROFILING_COMMAND_QUEUED);
        const cl_ulong submitted = time_of(events[i], CL_PROFILING_COMMAND_SUBMIT);
        const cl_ulong start = time_of(events[i], CL_PROFILING_COMMAND_START);
        const cl_ulong end = time_of(events[i], CL_PROFILING_COMMAND_END);
        in_order +=
            queued <= submitted && submitted <= start && previous_end <= start && start < end;
        previous_end = end;
    }
    SHOW(in_order);
}

/* An interposer that turns profiling on for its own use must not let that show. */
static void profiling_not_asked_for(void)
{
    struct lane lane = first_lane(0);
    pile_up(&lane);
    cl_event event = NULL;
    stir(&lane.stirrer, lane.queue, 0.5, NULL, &event);
    show_state(&lane);
    cl_ulong time = 0;
    SHOW(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    cl_command_queue_properties properties = 0;
    MUST(clGetCommandQueueInfo(lane.queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties,
                               NULL));
    SHOW(properties);
    size_t list_size = 0;
    SHOW(clGetCommandQueueInfo(lane.queue, CL_QUEUE_PROPERTIES_ARRAY, 0, NULL, &list_size));
    SHOW(list_size);
}

/* The launches do not name the event; only the barrier ties them to it. */
static void user_event_error_behind_barrier(void)
{
    struct lane lane = first_lane(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_event start = new_user_event(lane.rig.context);
    cl_event events[200];
    MUST(clEnqueueBarrierWithWaitList(lane.queue, 1, &start, &events[0]));
    for (size_t i = 1; i < COUNT(events); i++) {
        stir(&lane.stirrer, lane.queue, 0.1, NULL, &events[i]);
    }
    SHOW(clSetUserEventStatus(start, -42));
    SHOW(event_status(events[COUNT(events) - 1]) < 0);
    for (size_t i = 0; i < COUNT(events); i++) {
        MUST(clReleaseEvent(events[i]));
    }
    struct lane healthy = new_lane(&lane.rig, 0);
    pile_up(&healthy);
    show_state(&healthy);
}

const struct legal_case event_cases[] = {
    {"user-event-set-late", user_event_set_late},
    {"user-event-from-thread", user_event_from_thread},
    {"user-event-error", user_event_error},
    {"user-event-error-deep", user_event_error_deep},
    {"user-event-error-across-queues", user_event_error_across_queues},
    {"user-event-error-unordered", user_event_error_unordered},
    {"user-event-error-behind-barrier", user_event_error_behind_barrier},
    {"user-event-never-set", user_event_never_set},
    {"callback-enqueues", callback_enqueues},
    {"callback-joins-contexts", callback_joins_contexts},
    {"callback-for-every-state", callback_for_every_state},
    {"event-info", event_info},
    {"profiling", profiling},
    {"profiling-not-asked-for", profiling_not_asked_for},
    {0},
};

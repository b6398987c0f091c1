/* Many threads, contexts, devices and platforms at once. */
#include "legal.h"

enum {
    THREADS = 8,
};

static void *stir_and_wait(void *argument)
{
    struct lane *lane = argument;
    for (int round = 0; round < 5; round++) {
        cl_event event = NULL;
        stir_many(&lane->stirrer, lane->queue, 19, 0.1);
        stir(&lane->stirrer, lane->queue, 0.1, NULL, &event);
        MUST(round % 2 ? clWaitForEvents(1, &event) : clFlush(lane->queue));
        MUST(clReleaseEvent(event));
    }
    return NULL;
}

/* The threads end with work still queued. */
static void run_threads(struct lane lanes[THREADS], void *(*body)(void *))
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        threads[i] = start_thread(body, &lanes[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    for (int i = 0; i < THREADS; i++) {
        show_state(&lanes[i]);
    }
}

static void threads_on_one_queue(void)
{
    struct lane lanes[THREADS] = {first_lane(0)};
    for (int i = 1; i < THREADS; i++) {
        lanes[i] = lanes[0];
        lanes[i].stirrer = new_stirrer(&lanes[0].rig, "stir");
    }
    run_threads(lanes, stir_and_wait);
}

static void threads_on_many_queues(void)
{
    struct lane lanes[THREADS] = {first_lane(0)};
    for (int i = 1; i < THREADS; i++) {
        lanes[i] = new_lane(&lanes[0].rig, 0);
    }
    run_threads(lanes, stir_and_wait);
}

static void *open_queue_and_stir(void *argument)
{
    struct lane *lane = argument;
    *lane = new_lane(&lane->rig, 0);
    return stir_and_wait(lane);
}

/* The process's very first queues and commands race each other. */
static void threads_start_together(void)
{
    const struct rig rig = open_rig(nth_device(0));
    struct lane lanes[THREADS];
    for (int i = 0; i < THREADS; i++) {
        lanes[i] = (struct lane){.rig = rig};
    }
    run_threads(lanes, open_queue_and_stir);
}

struct reader {
    struct lane lane;
    cl_event start;
    sem_t about_to_read;
};

static void *read_behind_user_event(void *argument)
{
    struct reader *reader = argument;
    cl_uint words[STATE_WORDS];
    sem_post(&reader->about_to_read);
    MUST(clEnqueueReadBuffer(reader->lane.queue, reader->lane.stirrer.state, CL_TRUE, 0,
                             sizeof words, words, 1, &reader->start, NULL));
    SHOW(hash_bytes(words, sizeof words));
    return NULL;
}

/* A lock held around the blocking read would keep out the thread that ends it. */
static void enqueue_during_blocking_call(void)
{
    struct reader reader = {.lane = first_lane(0)};
    reader.start = new_user_event(reader.lane.rig.context);
    sem_init(&reader.about_to_read, 0, 0);
    struct lane same_queue = reader.lane;
    same_queue.stirrer = new_stirrer(&reader.lane.rig, "stir");
    struct lane other_queue = new_lane(&reader.lane.rig, 0);
    pile_up(&reader.lane);

    const pthread_t thread = start_thread(read_behind_user_event, &reader);
    await_post(&reader.about_to_read);
    pile_up(&other_queue);
    MUST(clFinish(other_queue.queue));
    pile_up(&same_queue);
    MUST(clSetUserEventStatus(reader.start, CL_COMPLETE));
    pthread_join(thread, NULL);
    show_state(&same_queue);
}

static void many_contexts(void)
{
    struct lane lanes[THREADS];
    for (int i = 0; i < THREADS; i++) {
        lanes[i] = first_lane(0);
    }
    run_threads(lanes, stir_and_wait);
}

static void CL_CALLBACK context_gone(cl_context context, void *semaphore)
{
    (void)context;
    sem_post(semaphore);
}

/* An interposer that keeps an event or a queue for good keeps the context alive with it. */
static void contexts_are_destroyed(void)
{
    static sem_t gone;
    sem_init(&gone, 0, 0);
    for (int round = 0; round < 3; round++) {
        struct lane lane = first_lane(0);
        MUST(clSetContextDestructorCallback(lane.rig.context, context_gone, &gone));
        pile_up(&lane);
        show_state(&lane);
        release_stirrer(&lane.stirrer);
        MUST(clReleaseCommandQueue(lane.queue));
        close_rig(&lane.rig);
        await_post(&gone);
    }
}

static void stir_on_each(const cl_device_id devices[], cl_uint count)
{
    struct lane lanes[MAX_DEVICES];
    SHOW(count);
    for (cl_uint i = 0; i < count; i++) {
        const struct rig rig = open_rig(devices[i]);
        lanes[i] = new_lane(&rig, 0);
    }
    for (cl_uint i = 0; i < 2 * count; i++) {
        pile_up(&lanes[i % count]);
    }
    for (cl_uint i = 0; i < count; i++) {
        show_state(&lanes[i]);
    }
}

static void every_platform(void)
{
    cl_device_id devices[MAX_DEVICES];
    stir_on_each(devices, list_devices(devices));
}

static void sub_devices(void)
{
    const cl_device_partition_property one_unit_each[] = {CL_DEVICE_PARTITION_EQUALLY, 1, 0};
    cl_device_id parts[MAX_DEVICES];
    cl_uint count = 0;
    MUST(clCreateSubDevices(nth_device(0), one_unit_each, MAX_DEVICES, parts, &count));
    stir_on_each(parts, count);
}

static void one_context_two_devices(void)
{
    const cl_device_id devices[] = {nth_device(0), nth_device(1)};
    const struct rig first = open_shared_rig(devices, COUNT(devices));
    const struct rig second = {devices[1], first.context, first.program};
    struct lane lane = new_lane(&first, 0);
    cl_command_queue queues[] = {lane.queue, new_queue(&second, 0)};
    cl_event last = NULL;
    for (int i = 0; i < 10; i++) {
        cl_command_queue queue = queues[i % 2];
        MUST(clEnqueueMigrateMemObjects(queue, 1, &lane.stirrer.state, 0, last ? 1 : 0,
                                        last ? &last : NULL, NULL));
        stir_many(&lane.stirrer, queue, 7, 0.5);
        stir(&lane.stirrer, queue, 0.5, NULL, &last);
        MUST(clFlush(queue));
    }
    SHOW(clWaitForEvents(1, &last));
    show_state(&lane);
}

const struct legal_case thread_cases[] = {
    {"threads-on-one-queue", threads_on_one_queue},
    {"threads-on-many-queues", threads_on_many_queues},
    {"threads-start-together", threads_start_together},
    {"enqueue-during-blocking-call", enqueue_during_blocking_call},
    {"many-contexts", many_contexts},
    {"contexts-are-destroyed", contexts_are_destroyed},
    {"every-platform", every_platform},
    {"sub-devices", sub_devices},
    {"one-context-two-devices", one_context_two_devices},
    {0},
};

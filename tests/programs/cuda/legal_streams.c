/* Order among streams, and work that waits for something which the program does later. */
#include <unistd.h>

#include "legal.h"

/* More, in time, than any window that an interposer would let a program run ahead. */
static void queue_a_lot(struct lane *lane)
{
    stir(&lane->stirrer, lane->stream, 50, 3);
}

static void wait_for(CUstream stream, struct flag flag)
{
    MUST(cu.StreamWaitValue32_v2(stream, flag.device, 1, CU_STREAM_WAIT_VALUE_GEQ));
}

static void legacy_stream(void)
{
    struct lane lane = first_lane(0);
    CUstream order[] = {CU_STREAM_LEGACY,     new_stream(0),    CU_STREAM_LEGACY,
                        CU_STREAM_PER_THREAD, CU_STREAM_LEGACY, lane.stream};
    for (size_t i = 0; i < COUNT(order); i++) {
        stir(&lane.stirrer, order[i], 4, 0.5);
    }
    show_state(&lane);

    struct lane apart = new_lane(&lane.rig, CU_STREAM_NON_BLOCKING);
    const struct flag flag = new_flag();
    wait_for(lane.stream, flag);
    EXPECT(cu.StreamQuery(CU_STREAM_LEGACY), CUDA_ERROR_NOT_READY);
    stir(&lane.stirrer, CU_STREAM_LEGACY, 3, 0.5);
    pile_up(&apart);
    show_state(&apart);
    *flag.host = 1;
    show_state(&lane);
}

/* With the wrong variant of a call, one half of this hangs, and the other goes out of order. */
static void stream_zero(void)
{
    struct lane lane = first_lane(0);
    struct lane zero = {lane.rig, NULL, new_stirrer(lane.stirrer.kernel)};
    const struct flag flag = new_flag();
    unsigned long long ids[2] = {0};
    uint32_t word = 0;
    MUST(cu.StreamGetId(NULL, &ids[0]));
    MUST(cu.StreamGetId(CU_STREAM_PER_THREAD, &ids[1]));
    wait_for(lane.stream, flag);
    pile_up(&lane);
    if (ids[0] == ids[1]) {
        puts("stream 0 is the thread's own");
        queue_a_lot(&zero);
        show_state(&zero);
        MUST(cu.MemsetD32Async(zero.stirrer.state, 5, 1, NULL));
        MUST(cu.MemsetD32_v2(zero.stirrer.state + 4, 6, 1));
        MUST(cu.MemcpyDtoD_v2(zero.stirrer.state, zero.stirrer.state + 4, 4));
        MUST(cu.MemcpyDtoH_v2(&word, zero.stirrer.state, 4));
        EXPECT(word, 6);
    } else {
        puts("stream 0 is the legacy stream");
        stir(&lane.stirrer, NULL, 5, 0.5);
        EXPECT(cu.StreamQuery(NULL), CUDA_ERROR_NOT_READY);
    }
    *flag.host = 1;
    show_state(&lane);
}

static void events(void)
{
    struct lane lane = first_lane(CU_STREAM_NON_BLOCKING);
    CUstream streams[] = {lane.stream, new_stream(CU_STREAM_NON_BLOCKING)};
    CUevent baton = new_event(CU_EVENT_DISABLE_TIMING);
    CUevent start = new_event(0);
    CUevent end = new_event(0);
    float milliseconds = 0;
    EXPECT(cu.EventQuery(baton), CUDA_SUCCESS);
    MUST(cu.EventRecord(start, lane.stream));
    for (int i = 0; i < 20; i++) {
        stir(&lane.stirrer, streams[i % 2], 2, 0.5);
        MUST(cu.EventRecord(baton, streams[i % 2]));
        MUST(cu.StreamWaitEvent(streams[(i + 1) % 2], baton, 0));
    }
    MUST(cu.EventRecordWithFlags(end, lane.stream, 0));
    MUST(cu.EventDestroy_v2(baton));
    while (cu.EventQuery(end) == CUDA_ERROR_NOT_READY) {
        usleep(200);
    }
    MUST(cu.EventElapsedTime(&milliseconds, start, end));
    EXPECT(milliseconds >= 19, true);
    show_state(&lane);
}

struct errand {
    sem_t go;
    struct flag count;
    uint32_t seen[2];
};

static void note_count(void *data)
{
    struct errand *errand = data;
    await_post(&errand->go);
    errand->seen[0] = *errand->count.host;
}

static void note_count_again(CUstream stream, CUresult status, void *data)
{
    (void)stream;
    struct errand *errand = data;
    errand->seen[1] = *errand->count.host + status;
}

static void host_function_waits_for_program(void)
{
    struct lane lane = first_lane(0);
    struct errand errand = {.count = new_flag()};
    sem_init(&errand.go, 0, 0);
    lane.stirrer.counter = errand.count.device;
    pile_up(&lane);
    MUST(cu.LaunchHostFunc(lane.stream, note_count, &errand));
    queue_a_lot(&lane);
    MUST(cu.StreamAddCallback(lane.stream, note_count_again, &errand, 0));
    sem_post(&errand.go);
    show_state(&lane);
    EXPECT(errand.seen[0], 20);
    EXPECT(errand.seen[1], 70);
}

static void allocate_in_callback(void *status)
{
    CUdeviceptr address = 0;
    *(CUresult *)status = cu.MemAlloc_v2(&address, MIB);
}

static void host_function_calls_the_driver(void)
{
    struct lane lane = first_lane(0);
    CUresult status = CUDA_SUCCESS;
    MUST(cu.LaunchHostFunc(lane.stream, allocate_in_callback, &status));
    show_state(&lane);
    EXPECT(status, CUDA_ERROR_NOT_PERMITTED);
}

static void value_from_the_host(void)
{
    struct lane lane = first_lane(0);
    const struct flag flag = new_flag();
    wait_for(lane.stream, flag);
    queue_a_lot(&lane);
    EXPECT(cu.StreamQuery(lane.stream), CUDA_ERROR_NOT_READY);
    *flag.host = 1;
    show_state(&lane);
}

static void value_from_a_later_stream(void)
{
    struct lane lane = first_lane(CU_STREAM_NON_BLOCKING);
    struct lane writer = new_lane(&lane.rig, CU_STREAM_NON_BLOCKING);
    const struct flag flag = new_flag();
    MUST(cu.StreamWaitValue64_v2(lane.stream, flag.device, 1ULL << 40, CU_STREAM_WAIT_VALUE_EQ));
    queue_a_lot(&lane);
    pile_up(&writer);
    MUST(cu.StreamWriteValue64_v2(writer.stream, flag.device, 1ULL << 40, 0));
    show_state(&lane);
    show_state(&writer);
}

static void meet(const struct lane *lane, struct flag mine, struct flag other, uint32_t round)
{
    MUST(launch(lane->rig.kernels[MEET], 1, lane->stream,
                (struct kernel_arguments){mine.device, other.device, .seed = round}));
}

static void kernel_waits_for_the_host(void)
{
    struct lane lane = first_lane(0);
    const struct flag flags[] = {new_flag(), new_flag()};
    meet(&lane, flags[0], flags[1], 1);
    queue_a_lot(&lane);
    *flags[1].host = 1;
    show_state(&lane);
}

static void kernel_waits_for_a_later_kernel(void)
{
    struct lane lane = first_lane(CU_STREAM_NON_BLOCKING);
    struct lane other = new_lane(&lane.rig, CU_STREAM_NON_BLOCKING);
    const struct flag flags[] = {new_flag(), new_flag()};
    for (uint32_t round = 1; round <= 3; round++) {
        meet(&lane, flags[0], flags[1], round);
        pile_up(&lane);
        pile_up(&other);
        meet(&other, flags[1], flags[0], round);
    }
    show_state(&lane);
    show_state(&other);
}

/* If work in streams of high priority held back the others, this would never end. */
static void high_stream_waits_for_a_low_one(void)
{
    struct lane low = first_lane(CU_STREAM_NON_BLOCKING);
    struct lane high = new_lane(&low.rig, CU_STREAM_NON_BLOCKING);
    const struct flag flags[] = {new_flag(), new_flag()};
    int priority = 0;
    MUST(cu.StreamCreateWithPriority(&high.stream, CU_STREAM_NON_BLOCKING, -1));
    MUST(cu.StreamGetPriority(high.stream, &priority));
    EXPECT(priority, -1);
    meet(&high, flags[0], flags[1], 1);
    pile_up(&high);
    pile_up(&low);
    meet(&low, flags[1], flags[0], 1);
    show_state(&high);
    show_state(&low);
}

static void destroyed_streams(void)
{
    struct lane lane = first_lane(0);
    CUevent baton = new_event(CU_EVENT_DISABLE_TIMING);
    for (int i = 0; i < 100; i++) {
        MUST(cu.EventRecord(baton, lane.stream));
        MUST(cu.StreamDestroy_v2(lane.stream));
        MUST(cu.StreamCreateWithPriority(&lane.stream, (unsigned)i % 2, -(i % 3)));
        MUST(cu.StreamWaitEvent(lane.stream, baton, 0));
        stir(&lane.stirrer, lane.stream, 2, 0.1);
    }
    show_state(&lane);
}

static void more_than_the_driver_queues(void)
{
    struct lane lane = first_lane(0);
    stir(&lane.stirrer, lane.stream, 3000, 0.01);
    show_state(&lane);
}

static void *work_and_leave(void *argument)
{
    struct lane *lane = argument;
    MUST(cu.CtxSetCurrent(lane->rig.context));
    stir(&lane->stirrer, lane->stream, 30, 0.1);
    return NULL;
}

/* In their own default streams, and all in one; each thread ends before its work does. */
static void threads(void)
{
    const struct lane first = first_lane(0);
    struct lane lanes[8];
    pthread_t workers[COUNT(lanes)];
    for (size_t i = 0; i < COUNT(lanes); i++) {
        lanes[i] = (struct lane){first.rig, i % 2 ? first.stream : CU_STREAM_PER_THREAD,
                                 new_stirrer(first.stirrer.kernel)};
    }
    for (size_t i = 0; i < COUNT(lanes); i++) {
        workers[i] = start_thread(work_and_leave, &lanes[i]);
    }
    for (size_t i = 0; i < COUNT(lanes); i++) {
        pthread_join(workers[i], NULL);
    }
    MUST(cu.CtxSynchronize());
    for (size_t i = 0; i < COUNT(lanes); i++) {
        show_state(&lanes[i]);
    }
}

const struct legal_case stream_cases[] = {
    {"legacy-stream", legacy_stream},
    {"stream-zero", stream_zero},
    {"events", events},
    {"host-function-waits-for-program", host_function_waits_for_program},
    {"host-function-calls-the-driver", host_function_calls_the_driver},
    {"value-from-the-host", value_from_the_host},
    {"value-from-a-later-stream", value_from_a_later_stream},
    {"kernel-waits-for-the-host", kernel_waits_for_the_host},
    {"kernel-waits-for-a-later-kernel", kernel_waits_for_a_later_kernel},
    {"high-stream-waits-for-a-low-one", high_stream_waits_for_a_low_one},
    {"destroyed-streams", destroyed_streams},
    {"more-than-the-driver-queues", more_than_the_driver_queues},
    {"threads", threads},
    {NULL, NULL},
};

/* Programs that go wrong when commands wait in a software queue in front of the driver. */
#include "legal.h"

static void map_after_kernels(void)
{
    struct lane lane = first_lane(0);
    for (int round = 0; round < 2; round++) {
        stir_many(&lane.stirrer, lane.queue, 200, 0.1);
        cl_int status = CL_SUCCESS;
        void *words = clEnqueueMapBuffer(lane.queue, lane.stirrer.state, CL_TRUE, CL_MAP_READ, 0,
                                         STATE_BYTES, 0, NULL, NULL, &status);
        MUST(status);
        SHOW(hash_bytes(words, STATE_BYTES));
        SHOW(clEnqueueUnmapMemObject(lane.queue, lane.stirrer.state, words, 0, NULL, NULL));
    }
    show_state(&lane);
}

static void events_behind_user_event(void)
{
    struct lane lane = first_lane(0);
    pile_up(&lane);
    cl_event start = new_user_event(lane.rig.context);
    cl_event events[300];
    for (size_t i = 0; i < COUNT(events); i++) {
        stir(&lane.stirrer, lane.queue, 0.1, i == 0 ? start : NULL, &events[i]);
    }
    SHOW(clFlush(lane.queue));
    SHOW(event_status(events[0]) > CL_RUNNING);
    SHOW(clSetUserEventStatus(start, CL_COMPLETE));
    SHOW(clWaitForEvents(COUNT(events), events));
    for (size_t i = 0; i < COUNT(events); i++) {
        MUST(event_status(events[i]));
        MUST(clReleaseEvent(events[i]));
    }
    show_state(&lane);
}

static void release_kernel_early(void)
{
    struct lane lane = first_lane(0);
    for (int i = 0; i < 60; i++) {
        stir(&lane.stirrer, lane.queue, 0.5, NULL, NULL);
        MUST(clReleaseKernel(lane.stirrer.kernel));
        lane.stirrer.kernel = new_kernel(lane.rig.program, i % 2 ? "stir" : "bulk_proof");
    }
    SHOW(clReleaseKernel(lane.stirrer.kernel));
    SHOW(clReleaseProgram(lane.rig.program));
    show_state(&lane);
}

static void invalid_group_size(void)
{
    struct lane lane = first_lane(0);
    const size_t items = STATE_WORDS;
    const size_t uneven = 7;
    for (int round = 0; round < 4; round++) {
        pile_up(&lane);
        cl_event untouched = NULL;
        SHOW(clEnqueueNDRangeKernel(lane.queue, lane.stirrer.kernel, 1, NULL, &items, &uneven, 0,
                                    NULL, &untouched));
        SHOW(untouched == NULL);
    }
    show_state(&lane);
}

/* The launches look alike, but their length changes a thousandfold from one to the next. */
static void changing_lengths(void)
{
    struct lane lane = first_lane(0);
    for (int round = 0; round < 3; round++) {
        stir_many(&lane.stirrer, lane.queue, 3000, 0);
        stir_many(&lane.stirrer, lane.queue, 2, 10);
    }
    show_state(&lane);
}

/* Only clFlush and polling, never a call that blocks. */
static void polling(void)
{
    struct lane lane = first_lane(0);
    pile_up(&lane);
    cl_uint words[STATE_WORDS];
    cl_event read = NULL;
    MUST(clEnqueueReadBuffer(lane.queue, lane.stirrer.state, CL_FALSE, 0, sizeof words, words, 0,
                             NULL, &read));
    MUST(clFlush(lane.queue));
    while (event_status(read) > CL_COMPLETE) {
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    }
    SHOW(hash_bytes(words, sizeof words));
}

const struct legal_case trap_cases[] = {
    {"map-after-kernels", map_after_kernels},
    {"events-behind-user-event", events_behind_user_event},
    {"release-kernel-early", release_kernel_early},
    {"invalid-group-size", invalid_group_size},
    {"changing-lengths", changing_lengths},
    {"polling", polling},
    {0},
};

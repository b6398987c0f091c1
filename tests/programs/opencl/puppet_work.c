/* The puppet's commands that occupy the device. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "puppet.h"

enum {
    TRANSFER_BYTES = 16 << 20,
    /* Each transfer starts one word further on, so that a word of each survives the later ones. */
    TRAIL_WORDS = 1 << 16,
    MAX_COMMANDS = 1 << 18,
};

struct work {
    struct stirrer stirrer;
    cl_mem source;
    cl_mem target;
    cl_uint transfers;
    bool next_is_blocked;
    cl_event blocker;
    cl_event *events;
    size_t queued;
    size_t completed;
};

struct background {
    pthread_t thread;
    cl_command_queue queue;
    struct stirrer stirrer;
    double milliseconds;
    cl_event *window;
    size_t depth;
    atomic_bool stopping;
    atomic_ulong laps;
};

/* A command's wait list, and where its event goes. */
struct slot {
    cl_uint wait_count;
    const cl_event *waits;
    cl_event *done;
};

static struct work works[MAX_DEVICES];
static struct background background;
static char kernel_name[32] = "stir";

static struct work *chosen_work(void)
{
    struct work *work = &works[chosen_device()];
    if (!work->events) {
        work->events = must_allocate(MAX_COMMANDS, sizeof(cl_event));
        work->stirrer = new_stirrer(chosen_rig(), kernel_name);
    }
    return work;
}

static struct slot next_slot(struct work *work)
{
    if (work->queued == MAX_COMMANDS) {
        die("puppet: too many commands");
    }
    const bool blocked = work->next_is_blocked;
    work->next_is_blocked = false;
    return (struct slot){blocked, blocked ? &work->blocker : NULL, &work->events[work->queued++]};
}

static void flush_and_answer(void)
{
    answer_status(clFlush(chosen_queue()));
}

void choose_kernel(struct arguments arguments)
{
    struct work *work = chosen_work();
    snprintf(kernel_name, sizeof kernel_name, "%s", arguments.first);
    MUST(clReleaseKernel(work->stirrer.kernel));
    work->stirrer.kernel = new_kernel(chosen_rig()->program, kernel_name);
    answer_ok();
}

void queue_kernels(struct arguments arguments)
{
    struct work *work = chosen_work();
    const double milliseconds = must_parse(arguments.second);
    for (int left = (int)must_parse(arguments.first); left > 0; left--) {
        const struct slot slot = next_slot(work);
        stir(&work->stirrer, chosen_queue(), milliseconds, slot.waits ? *slot.waits : NULL,
             slot.done);
    }
    flush_and_answer();
}

static cl_uint *host_words(void)
{
    static cl_uint *words;
    if (!words) {
        words = must_allocate(TRANSFER_BYTES, 1);
        for (cl_uint i = 0; i < TRAIL_WORDS; i++) {
            words[i] = i + 1;
        }
    }
    return words;
}

typedef cl_int transfer(struct work *work, size_t offset, size_t size, struct slot slot);

static void queue_transfers(const char *count, transfer *enqueue)
{
    struct work *work = chosen_work();
    if (!work->target) {
        cl_int status = CL_SUCCESS;
        work->source = clCreateBuffer(chosen_rig()->context, CL_MEM_COPY_HOST_PTR, TRANSFER_BYTES,
                                      host_words(), &status);
        MUST(status);
        work->target = new_buffer(chosen_rig()->context, TRANSFER_BYTES);
    }
    for (int left = (int)must_parse(count); left > 0; left--) {
        const size_t offset = work->transfers++ % TRAIL_WORDS * sizeof(cl_uint);
        MUST(enqueue(work, offset, TRANSFER_BYTES - offset, next_slot(work)));
    }
    flush_and_answer();
}

static cl_int copy(struct work *work, size_t offset, size_t size, struct slot slot)
{
    return clEnqueueCopyBuffer(chosen_queue(), work->source, work->target, 0, offset, size,
                               slot.wait_count, slot.waits, slot.done);
}

static cl_int fill(struct work *work, size_t offset, size_t size, struct slot slot)
{
    const cl_uint pattern = ~work->transfers;
    return clEnqueueFillBuffer(chosen_queue(), work->target, &pattern, sizeof pattern, offset, size,
                               slot.wait_count, slot.waits, slot.done);
}

static cl_int write_from_host(struct work *work, size_t offset, size_t size, struct slot slot)
{
    return clEnqueueWriteBuffer(chosen_queue(), work->target, CL_FALSE, offset, size, host_words(),
                                slot.wait_count, slot.waits, slot.done);
}

static cl_int map_and_unmap(struct work *work, size_t offset, size_t size, struct slot slot)
{
    cl_int status = CL_SUCCESS;
    void *mapped = clEnqueueMapBuffer(chosen_queue(), work->target, CL_FALSE, CL_MAP_READ, offset,
                                      size, slot.wait_count, slot.waits, NULL, &status);
    MUST(status);
    return clEnqueueUnmapMemObject(chosen_queue(), work->target, mapped, 0, NULL, slot.done);
}

void queue_copies(struct arguments arguments)
{
    queue_transfers(arguments.first, copy);
}

void queue_fills(struct arguments arguments)
{
    queue_transfers(arguments.first, fill);
}

void queue_writes(struct arguments arguments)
{
    queue_transfers(arguments.first, write_from_host);
}

void queue_maps(struct arguments arguments)
{
    queue_transfers(arguments.first, map_and_unmap);
}

cl_int queue_fill_of(cl_mem memory)
{
    const cl_uint zero = 0;
    const struct slot slot = next_slot(chosen_work());
    return clEnqueueFillBuffer(chosen_queue(), memory, &zero, sizeof zero, 0, sizeof zero,
                               slot.wait_count, slot.waits, slot.done);
}

void block_queue(struct arguments arguments)
{
    (void)arguments;
    struct work *work = chosen_work();
    if (work->blocker) {
        die("puppet: already blocked");
    }
    work->blocker = new_user_event(chosen_rig()->context);
    work->next_is_blocked = true;
    answer_ok();
}

void unblock_queue(struct arguments arguments)
{
    (void)arguments;
    struct work *work = chosen_work();
    MUST(clSetUserEventStatus(work->blocker, CL_COMPLETE));
    MUST(clReleaseEvent(work->blocker));
    work->blocker = NULL;
    work->next_is_blocked = false;
    answer_ok();
}

static size_t collect_completed(struct work *work)
{
    while (work->completed < work->queued &&
           event_status(work->events[work->completed]) == CL_COMPLETE) {
        MUST(clReleaseEvent(work->events[work->completed++]));
    }
    return work->completed;
}

void count_completed(struct arguments arguments)
{
    (void)arguments;
    answer_number(collect_completed(chosen_work()));
}

void finish_queue(struct arguments arguments)
{
    MUST(clFinish(chosen_queue()));
    count_completed(arguments);
}

void print_checksum(struct arguments arguments)
{
    (void)arguments;
    struct work *work = chosen_work();
    uint32_t parts[3] = {hash_buffer(chosen_queue(), work->stirrer.state, STATE_BYTES)};
    if (work->target) {
        parts[1] = hash_buffer(chosen_queue(), work->target, TRAIL_WORDS * sizeof(cl_uint));
    }
    parts[2] = (uint32_t)collect_completed(work);
    answer_number(hash_bytes(parts, sizeof parts));
}

static void *keep_busy(void *unused)
{
    (void)unused;
    size_t left = background.depth;
    for (size_t i = 0; left > 0; i = (i + 1) % background.depth) {
        MUST(clWaitForEvents(1, &background.window[i]));
        MUST(clReleaseEvent(background.window[i]));
        background.laps++;
        if (background.stopping) {
            left--;
        } else {
            stir(&background.stirrer, background.queue, background.milliseconds, NULL,
                 &background.window[i]);
            MUST(clFlush(background.queue));
        }
    }
    return NULL;
}

void start_background(struct arguments arguments)
{
    background.depth = arguments.second ? (size_t)must_parse(arguments.second) : 16;
    if (background.window || background.depth == 0) {
        die("puppet: already busy, or no depth");
    }
    background.milliseconds = must_parse(arguments.first);
    background.window = must_allocate(background.depth, sizeof(cl_event));
    background.queue = new_queue(chosen_rig(), 0);
    background.stirrer = new_stirrer(chosen_rig(), kernel_name);
    background.stopping = false;
    for (size_t i = 0; i < background.depth; i++) {
        stir(&background.stirrer, background.queue, background.milliseconds, NULL,
             &background.window[i]);
    }
    if (pthread_create(&background.thread, NULL, keep_busy, NULL) != 0) {
        die("puppet: cannot start a thread");
    }
    answer_ok();
}

void count_background(struct arguments arguments)
{
    (void)arguments;
    answer_number(background.laps);
}

void end_background(void)
{
    if (!background.window) {
        return;
    }
    background.stopping = true;
    pthread_join(background.thread, NULL);
    release_stirrer(&background.stirrer);
    MUST(clReleaseCommandQueue(background.queue));
    free(background.window);
    background.window = NULL;
}

void stop_background(struct arguments arguments)
{
    end_background();
    count_background(arguments);
}

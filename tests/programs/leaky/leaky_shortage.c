/* The cases that run out of memory. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "leaky.h"

static size_t operand(int index)
{
    return (size_t)must_parse(operands[index]) * MIB;
}

OWN_FRAME static void hoard(size_t size)
{
    MUST(write_word(new_buffer(context, size)));
}

OWN_FRAME static cl_int ask_for(size_t size)
{
    cl_int status = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &status);
    if (buffer) {
        status = write_word(buffer);
        MUST(clReleaseMemObject(buffer));
    }
    return status;
}

/* Holds the first operand's MiB, and asks for the second's. */
static void aborts(void)
{
    hoard(operand(0));
    fprintf(stderr, "error %d\n", ask_for(operand(1)));
    abort();
}

/* Probes and retries harmlessly, and then fails somewhere else. */
static void probes(void)
{
    hoard(operand(0));
    for (size_t i = 0; i < 500; i++) {
        if (ask_for(operand(1) - i) == CL_SUCCESS) {
            die("that should not have fitted");
        }
    }
    fputs("probed\n", stderr);
    ask_for(operand(1));
}

/* Recovers from one failure, and after a while has another at the same place. */
static void fails_again(void)
{
    hoard(operand(0));
    for (volatile int i = 0; i < 2; i++) {
        usleep((useconds_t)i * 2100000);
        ask_for(operand(1));
    }
}

static void *fail_and_abort(void *unused)
{
    ask_for(operand(1));
    abort();
    return unused;
}

static void all_abort(void)
{
    hoard(operand(0));
    pthread_t thread;
    for (int i = 0; i < 4; i++) {
        pthread_create(&thread, NULL, fail_and_abort, NULL);
    }
    pause();
}

static void asks_later(void)
{
    hoard(operand(0));
    wait_for_test();
    printf("error %d\n", ask_for(operand(1)));
}

/* The memory was released, but a part of it was not. */
static void pinned_by_view(void)
{
    cl_mem whole = new_buffer(context, operand(0));
    clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 4096}, NULL);
    MUST(clReleaseMemObject(whole));
    ask_for(operand(1));
}

/* A buffer of the first operand's MiB fits the device, but not the address space. */
static void host_runs_out(void)
{
    char pages[64] = "";
    FILE *sizes = fopen("/proc/self/statm", "r");
    hoard(MIB);
    if (!sizes || !fgets(pages, sizeof pages, sizes)) {
        die("cannot read /proc/self/statm");
    }
    fclose(sizes);
    const rlim_t limit = strtoul(pages, NULL, 10) * (size_t)getpagesize() + operand(0) / 2;
    setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
    cl_int status = CL_SUCCESS;
    clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, operand(0), NULL, &status);
    printf("error %d\n", status);
}

/* The error is in an event, where a driver puts it that finds no room when a command is due. */
static void fails_in_event(void)
{
    new_buffer(context, MIB);
    cl_event cause = new_user_event(context);
    cl_event command = NULL;
    MUST(clEnqueueMarkerWithWaitList(queue, 1, &cause, &command));
    MUST(clSetUserEventStatus(cause, CL_MEM_OBJECT_ALLOCATION_FAILURE));
    event_status(cause);
    fputs("waiting\n", stderr);
    clWaitForEvents(1, &command);
    event_status(command);
}

const struct scenario shortage_scenarios[] = {
    {"aborts", aborts},
    {"probes", probes},
    {"fails-again", fails_again},
    {"fails-in-event", fails_in_event},
    {"all-abort", all_abort},
    {"asks-later", asks_later},
    {"pinned-by-view", pinned_by_view},
    {"host-runs-out", host_runs_out},
    {0},
};

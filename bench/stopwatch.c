/*
 * An ordinary OpenCL program that times work on request. Each line of input is answered with
 * "ok NANOSECONDS", as the tests' puppet would.
 *
 *   steps N MS   N kernels of about MS milliseconds, waiting for each before it queues the next
 *   batch N MS   the same kernels, all queued at once
 *   empty N 0    N launches of a kernel that does nothing, all queued at once
 */
#include <stdio.h>
#include <string.h>

#include "common.h"

static cl_command_queue queue;
static struct stirrer stirrer;
static cl_kernel nothing;

static void run(const char *shape, int count, double milliseconds)
{
    if (strcmp(shape, "steps") == 0) {
        for (int i = 0; i < count; i++) {
            stir(&stirrer, queue, milliseconds, NULL, NULL);
            MUST(clFinish(queue));
        }
    } else if (strcmp(shape, "batch") == 0) {
        stir_many(&stirrer, queue, count, milliseconds);
        MUST(clFinish(queue));
    } else if (strcmp(shape, "empty") == 0) {
        const size_t one = 1;
        for (int i = 0; i < count; i++) {
            MUST(clEnqueueNDRangeKernel(queue, nothing, 1, NULL, &one, &one, 0, NULL, NULL));
        }
        MUST(clFinish(queue));
    } else {
        die("stopwatch: no command '%s'", shape);
    }
}

int main(void)
{
    const struct rig rig = open_rig(nth_device(0));
    queue = new_queue(&rig, 0);
    stirrer = new_stirrer(&rig, "block_proof");
    nothing = new_kernel(build_program(rig.context, "kernel void nothing(void) {}"), "nothing");

    char shape[16];
    char count[32];
    char length[32];
    while (scanf("%15s %31s %31s", shape, count, length) == 3) {
        const double start = seconds_now();
        run(shape, (int)must_parse(count), must_parse(length));
        printf("ok %.0f\n", (seconds_now() - start) * 1e9);
        fflush(stdout);
    }
    return 0;
}

/*
 * Times a plain read of a buffer into host memory. Each line of input is answered with
 * "ok NANOSECONDS", as the tests' puppet would.
 *
 *   fresh MIB     into memory straight from malloc
 *   touched MIB   into memory whose pages are already there
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common.h"

static double time_read(cl_command_queue queue, cl_mem buffer, size_t size, void *host)
{
    const double start = seconds_now();
    MUST(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, host, 0, NULL, NULL));
    return seconds_now() - start;
}

int main(void)
{
    const struct rig rig = open_rig(nth_device(0));
    cl_command_queue queue = new_queue(&rig, 0);
    char kind[16];
    char mebibytes[32];
    while (scanf("%15s %31s", kind, mebibytes) == 2) {
        const size_t size = (size_t)must_parse(mebibytes) << 20;
        cl_mem buffer = new_buffer(rig.context, size);
        void *host = must_allocate(size, 1);
        double seconds = time_read(queue, buffer, size, host);
        if (strcmp(kind, "touched") == 0) {
            seconds = time_read(queue, buffer, size, host);
        }
        free(host);
        MUST(clReleaseMemObject(buffer));
        printf("ok %.0f\n", seconds * 1e9);
        fflush(stdout);
    }
    return 0;
}

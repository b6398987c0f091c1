/* The finite driver's faults in one chosen read, which let a test stop an eviction half-way. */
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#include "finite.h"

static cl_api_clEnqueueReadBuffer sound_read;
static atomic_ullong reads;

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                          size_t size, void *host, ORDERING)
{
    if (!blocking && ++reads == settings.faulty_read) {
        if (!settings.stall_file) {
            return CL_OUT_OF_RESOURCES;
        }
        const int fd = open(settings.stall_file, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        insist(fd >= 0 && close(fd) == 0, "create FINITE_STALL_FILE");
        while (access(settings.stall_file, F_OK) == 0) {
            usleep(1000);
        }
    }
    return sound_read(queue, buffer, blocking, offset, size, host, wait_count, waits, event);
}

void spoil_read(cl_icd_dispatch *table)
{
    sound_read = table->clEnqueueReadBuffer;
    table->clEnqueueReadBuffer = read_buffer;
}

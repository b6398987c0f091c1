/*
 * An OpenCL program that does what standard input says, so that a test can wait for events.
 * Each line is a command and gets one line back: "ok", "ok NUMBER" or "error OPENCL_CODE".
 * No OpenCL call is made before the first command that needs one. End of input ends the program.
 *
 *   pid               the process id
 *   thread NAME       names the calling thread; a later background thread inherits the name
 *   devices           how many devices there are
 *   device N          chooses and opens a device; the default is 0. Each has its own context,
 *                     in-order queue, count and checksum, and the commands below act on those
 *   total, largest    the device's memory and its largest allocation, in bytes
 *
 *   kernel NAME       the kernel for later launches: stir (the default), bulk_proof, block_proof
 *   kernels N MS      queues N kernels of about MS milliseconds each, and does not wait
 *   copies N          queues N copies of 16 MiB; likewise `fills N` and `writes N`
 *   maps N            queues N maps, each with its unmap
 *   block             makes the next queued command wait for a user event
 *   unblock           sets that event
 *   completed         how many of the commands queued so far are complete; does not wait
 *   finish            waits for the queue, then answers as `completed`
 *   checksum          waits, then gives a number that depends on every queued command
 *
 *   busy MS [DEPTH]   a background thread keeps DEPTH (16) kernels in a queue of its own
 *   laps              how many of those have completed
 *   rest              stops the thread once its queue is empty, then answers as `laps`
 *
 *   alloc NAME MIB    creates a buffer and fills it with a kernel, or gives the driver's error
 *   touch NAME        changes every word with a kernel, and waits
 *   verify NAME       reads it back, and gives the number of wrong words
 *   map NAME, unmap NAME
 *   view NAME OF      a sub-buffer for the first half of OF, for `verify` while OF is untouched
 *   image NAME MIB    an image, cleared; and `svm NAME MIB`, shared virtual memory. Only for `free`
 *   spoil NAME        queues a fill like any other command, so that a free has to wait for it
 *   free NAME
 */
#include "puppet.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static cl_uint chosen;
static struct rig rigs[MAX_DEVICES];
static cl_command_queue queues[MAX_DEVICES];

void answer_ok(void)
{
    puts("ok");
}

void answer_number(uint64_t number)
{
    printf("ok %" PRIu64 "\n", number);
}

void answer_status(cl_int status)
{
    if (status == CL_SUCCESS) {
        answer_ok();
    } else {
        printf("error %d\n", status);
    }
}

cl_uint chosen_device(void)
{
    return chosen;
}

const struct rig *chosen_rig(void)
{
    if (!rigs[chosen].context) {
        rigs[chosen] = open_rig(nth_device(chosen));
    }
    return &rigs[chosen];
}

cl_command_queue chosen_queue(void)
{
    if (!queues[chosen]) {
        queues[chosen] = new_queue(chosen_rig(), 0);
    }
    return queues[chosen];
}

static void print_pid(struct arguments arguments)
{
    (void)arguments;
    answer_number((uint64_t)getpid());
}

static void name_thread(struct arguments arguments)
{
    prctl(PR_SET_NAME, arguments.first);
    answer_ok();
}

static void count_devices(struct arguments arguments)
{
    (void)arguments;
    cl_device_id devices[MAX_DEVICES];
    answer_number(list_devices(devices));
}

static void choose_device(struct arguments arguments)
{
    const double index = must_parse(arguments.first);
    cl_device_id devices[MAX_DEVICES];
    if (index >= list_devices(devices)) {
        answer_status(CL_DEVICE_NOT_FOUND);
        return;
    }
    chosen = (cl_uint)index;
    chosen_queue();
    answer_ok();
}

static void print_device_size(cl_device_info name)
{
    cl_ulong size = 0;
    MUST(clGetDeviceInfo(nth_device(chosen), name, sizeof size, &size, NULL));
    answer_number(size);
}

static void print_total(struct arguments arguments)
{
    (void)arguments;
    print_device_size(CL_DEVICE_GLOBAL_MEM_SIZE);
}

static void print_largest(struct arguments arguments)
{
    (void)arguments;
    print_device_size(CL_DEVICE_MAX_MEM_ALLOC_SIZE);
}

static const struct {
    const char *name;
    int required;
    command *run;
} commands[] = {
    {"pid", 0, print_pid},           {"thread", 1, name_thread},
    {"devices", 0, count_devices},   {"device", 1, choose_device},
    {"total", 0, print_total},       {"largest", 0, print_largest},
    {"kernel", 1, choose_kernel},    {"kernels", 2, queue_kernels},
    {"copies", 1, queue_copies},     {"fills", 1, queue_fills},
    {"writes", 1, queue_writes},     {"maps", 1, queue_maps},
    {"block", 0, block_queue},       {"unblock", 0, unblock_queue},
    {"finish", 0, finish_queue},     {"completed", 0, count_completed},
    {"checksum", 0, print_checksum}, {"busy", 1, start_background},
    {"laps", 0, count_background},   {"rest", 0, stop_background},
    {"alloc", 2, allocate_buffer},   {"touch", 1, touch_buffer},
    {"verify", 1, verify_buffer},    {"map", 1, map_buffer},
    {"unmap", 1, unmap_buffer},      {"view", 2, view_buffer},
    {"image", 2, allocate_image},    {"svm", 2, allocate_svm},
    {"spoil", 1, spoil_buffer},      {"free", 1, free_buffer},
};

static void obey(const char *line)
{
    char name[32];
    char first[32];
    char second[32];
    const int given = sscanf(line, "%31s %31s %31s", name, first, second) - 1;
    for (size_t i = 0; given >= 0 && i < COUNT(commands); i++) {
        if (strcmp(name, commands[i].name) == 0 && given >= commands[i].required) {
            commands[i].run(
                (struct arguments){given > 0 ? first : NULL, given > 1 ? second : NULL});
            return;
        }
    }
    die("puppet: cannot understand: %s", line);
}

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        obey(line);
    }
    end_background();
    return 0;
}

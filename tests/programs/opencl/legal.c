/*
 * Legal OpenCL that an interposer could break. `legal CASE` runs one case, and prints results and
 * error codes that do not depend on timing, so that two runs can be compared byte for byte.
 * `legal --list` names the cases.
 */
#include "legal.h"

#include <errno.h>
#include <string.h>

static const struct legal_case *const tables[] = {
    trap_cases, event_cases, queue_cases, thread_cases, process_cases, memory_cases, api_cases,
};

struct lane new_lane(const struct rig *rig, cl_command_queue_properties properties)
{
    return (struct lane){*rig, new_queue(rig, properties), new_stirrer(rig, "stir")};
}

struct lane first_lane(cl_command_queue_properties properties)
{
    const struct rig rig = open_rig(nth_device(0));
    return new_lane(&rig, properties);
}

void pile_up(struct lane *lane)
{
    stir_many(&lane->stirrer, lane->queue, 40, 0.5);
}

void show_state(const struct lane *lane)
{
    printf("state %08x after %u launches\n",
           hash_buffer(lane->queue, lane->stirrer.state, STATE_BYTES), lane->stirrer.launches);
}

pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument) != 0) {
        die("cannot start a thread");
    }
    return thread;
}

void await_post(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) {
        if (errno != EINTR) {
            die("cannot wait on a semaphore");
        }
    }
}

int main(int argc, char *argv[])
{
    if (argc != 2) {
        die("usage: legal CASE | --list");
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    const bool listing = strcmp(argv[1], "--list") == 0;
    for (size_t i = 0; i < COUNT(tables); i++) {
        for (const struct legal_case *entry = tables[i]; entry->name; entry++) {
            if (listing) {
                puts(entry->name);
            } else if (strcmp(entry->name, argv[1]) == 0) {
                entry->run();
                return 0;
            }
        }
    }
    if (!listing) {
        die("legal: no case '%s'", argv[1]);
    }
    return 0;
}

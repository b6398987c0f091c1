/* What the cases of `legal` share. See legal.c. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

#include "common.h"

/* Prints a call, or any whole number, with its value. */
#define SHOW(expression) printf("%s = %lld\n", #expression, (long long)(expression))

extern const struct legal_case api_cases[], event_cases[], memory_cases[], process_cases[],
    queue_cases[], thread_cases[], trap_cases[];

/* A queue, with a kernel and a buffer to keep it busy. */
struct lane {
    struct rig rig;
    cl_command_queue queue;
    struct stirrer stirrer;
};

/* On the first device, in a context of its own. */
struct lane first_lane(cl_command_queue_properties properties);
struct lane new_lane(const struct rig *rig, cl_command_queue_properties properties);

/* Queues some 20 ms of work, so that the next command lands in a queue that is deep in time. */
void pile_up(struct lane *lane);

/* Waits for the lane's work and prints its result. */
void show_state(const struct lane *lane);

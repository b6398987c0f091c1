/* The puppet's parts. Its commands are described in puppet.c. */
#pragma once

#include "common.h"

/* The words after the command's name. Those that were not given are NULL. */
struct arguments {
    const char *first;
    const char *second;
};

typedef void command(struct arguments arguments);

/* Each command calls one of these, once. */
void answer_ok(void);
void answer_number(uint64_t number);
void answer_status(cl_int status);

/* The chosen device, opened on first use, and its in-order queue. */
cl_uint chosen_device(void);
const struct rig *chosen_rig(void);
cl_command_queue chosen_queue(void);

command choose_kernel, queue_kernels, queue_copies, queue_fills, queue_writes, queue_maps;
command block_queue, unblock_queue, finish_queue, count_completed, print_checksum;
command start_background, count_background, stop_background;
command allocate_buffer, touch_buffer, verify_buffer, map_buffer, unmap_buffer, free_buffer;
command view_buffer, allocate_image, allocate_svm, spoil_buffer;

/* Queues a fill of the first word, counted and blocked like the other queued commands. */
cl_int queue_fill_of(cl_mem memory);

void end_background(void);

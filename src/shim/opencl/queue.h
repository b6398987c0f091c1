/* Command queues, each with its stream in the gate. */
#pragma once

#include "client/gate.h"
#include "shim/opencl/driver.h"
#include "shim/opencl/handles.h"

struct gt_barrier {
    cl_event gate;   /* a user event */
    cl_event marker; /* kept because PoCL crashes when a command fails and nobody has its event */
};

struct gt_queue {
    struct gt_cl_handle entry;
    cl_command_queue handle;
    cl_context context;
    const cl_icd_dispatch *driver;
    struct gt_lane *lane;
    struct gt_stream *stream;
    enum gt_order order;
    struct gt_cl_unordered *unordered;
};

/* Starts managing a queue that the program has just got, if it is not NULL. Returns it. */
cl_command_queue gt_cl_queue_adopt(cl_command_queue handle);

/* With the client's lock held. NULL for a queue that is invalid or not managed. */
struct gt_queue *gt_cl_queue_find(cl_command_queue handle);

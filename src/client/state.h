/* The client core's private state. gt_client.lock covers all of it, and is held unless noted. */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "client/client.h"
#include "wire/page.h"

/* What the daemon has been told of a lane's wish for the device. */
struct gt_claim {
    uint32_t reported;   /* enum gt_demand_flag */
    gt_nanos renew_at;   /* when to repeat it */
    gt_nanos idle_since; /* GT_NEVER while there is work */
    bool saw_hold;
    bool was_busy;    /* when it saw the hold */
    gt_nanos longest; /* of the work since the claim, or the hold, began */
    struct gt_label heaviest;
};

/* What the page last showed of a lane's work. */
struct gt_shown {
    uint64_t commands;
    gt_nanos device_time;
    gt_nanos at; /* when device_time was read */
};

struct gt_account {
    gt_bytes granted; /* what the daemon counts against this lane */
    gt_bytes used;
    gt_bytes pinned;
    gt_bytes away;
    gt_bytes reported_away;
    gt_bytes refused_size; /* for --on-full retry */
    gt_bytes to_evict;
    struct gt_list evicted; /* gt_allocation.link */
};

struct gt_lane {
    uint32_t index;
    struct gt_device_info device;
    gt_bytes cap; /* 0 for none */
    struct gt_page_lane *shared;
    struct gt_list streams; /* gt_stream.link, least recently served first */
    bool late_callbacks;    /* the driver reports completion well after it happens */
    struct gt_claim claim;
    struct gt_shown shown;
    struct gt_account account;
};

extern struct gt_client {
    pthread_mutex_t lock;
    bool running; /* false in a forked child, until it too uses a device */
    struct gt_page *page;
    struct gt_lane *lanes[GT_MAX_LANES];
    uint32_t lane_count;
} gt_client;

/* Starts the core again in a forked child. */
void gt_client_resume(void);

/* Names the calling thread and its work. Looks the thread's name up again only if `refresh`. */
void gt_client_label(struct gt_label *label, const char *work, bool refresh);

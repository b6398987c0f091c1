/*
 * Device memory, as a shim uses it. Call without the client's lock.
 *
 * The daemon grants each lane an amount, and the process charges its allocations against that, so
 * checking and charging are one step and most small allocations need no round trip.
 */
#pragma once

#include "base/list.h"
#include "client/client.h"

/* One piece of device memory. The shim owns the record, and only the ledger writes to it. */
struct gt_allocation {
    struct gt_list link;
    struct gt_lane *lane; /* NULL while nothing is charged */
    gt_bytes bytes;
    unsigned generation;
    bool pinned;
    bool away;   /* evicted, and no room has been granted for its return */
    bool waited; /* for neighbours, whose memory the driver may be slow to take back */
};

/*
 * Before asking the driver. Waits for room as --on-full and --wait allow. Anything but
 * GT_VERDICT_GRANTED should become the API's own out-of-memory error. A grant also covers all that
 * the lane has away.
 */
enum gt_verdict gt_ledger_charge(struct gt_lane *lane, struct gt_allocation *allocation,
                                 gt_bytes bytes);

/* Once the driver has really freed it, or refused it. Safe in a callback, and if not charged. */
void gt_ledger_release(struct gt_allocation *allocation);

/* Pinned memory cannot be evicted just now. */
void gt_ledger_pin(struct gt_allocation *allocation, bool pinned);

/*
 * Moves at least `bytes` of the lane's memory to the host if it can, calling gt_ledger_moved_out
 * for each piece, and returns how much moved. Runs on a thread of the ledger's own.
 */
typedef gt_bytes (*gt_evictor)(struct gt_lane *lane, gt_bytes bytes);
void gt_ledger_set_evictor(gt_evictor evictor);

/* The driver has freed it, and its contents are on the host. */
void gt_ledger_moved_out(struct gt_allocation *allocation);

/* Waits until there is room for all that the lane has away, whatever --on-full says. */
enum gt_verdict gt_ledger_reclaim(struct gt_lane *lane);

/*
 * libgputurn: for programs that want to tell gputurn more than it can see.
 *
 * Compile and link with `pkg-config --cflags --libs gputurn`. Every function may be called from any
 * thread, and none from a signal handler. Outside `gputurn run`, or with no daemon, valid calls
 * succeed and do nothing.
 */
#ifndef GPUTURN_H
#define GPUTURN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers in this header never change. */
enum gputurn_status {
    GPUTURN_OK = 0,
    GPUTURN_INVALID = 1,   /* a wrong argument, or an end without a beginning */
    GPUTURN_NO_MEMORY = 2, /* on the host */
    GPUTURN_TIMED_OUT = 3,
    GPUTURN_REFUSED = 4 /* it could never be granted */
};

/* Why the calling thread's latest failed call failed, for a person. Never NULL. */
const char *gputurn_error(void);

/* Such as "1.2.3". */
const char *gputurn_version(void);

enum gputurn_priority {
    GPUTURN_PRIORITY_INHERIT = 0, /* from the enclosing scope, or else a rule, or else the job */
    GPUTURN_PRIORITY_LOW = 1,
    GPUTURN_PRIORITY_NORMAL = 2,
    GPUTURN_PRIORITY_HIGH = 3,
    GPUTURN_PRIORITY_URGENT = 4
};

/*
 * Until the matching gputurn_scope_end, the GPU work that this thread queues has that priority and
 * label, and keeps them until it has run. Scopes nest, and new threads start outside any.
 *
 * The first 47 bytes of the label are copied. NULL keeps the enclosing scope's.
 */
enum gputurn_status gputurn_scope_begin(enum gputurn_priority priority, const char *label);
enum gputurn_status gputurn_scope_end(void);

struct gputurn_reservation;

#define GPUTURN_NO_TIME_LIMIT (-1)

/*
 * Waits until a task may start, as `gputurn run` does for a job, at the priority of this thread's
 * scope. At least one of `class_name` and `gpu_memory` must be given.
 *
 *   name         for `gputurn status` and the log, or NULL
 *   class_name   takes one of the `max` slots of that class in gputurn.conf, or NULL
 *   gpu_memory   bytes of device memory to set aside for this process, or 0
 *   device       an id from `gputurn devices`, or NULL for any that the job may use
 *   timeout_ms   how long to wait for room: 0 only asks, and a negative number means no limit
 *
 * Stores the reservation, or NULL on failure. It lasts until gputurn_release, or until the process
 * ends or runs exec. A forked child does not share it.
 */
enum gputurn_status gputurn_reserve(const char *name, const char *class_name, uint64_t gpu_memory,
                                    const char *device, int64_t timeout_ms,
                                    struct gputurn_reservation **reservation);

/* The id of the device where the memory is set aside, or "". Valid until the release. */
const char *gputurn_reservation_device(const struct gputurn_reservation *reservation);

/* Never waits. NULL is allowed. */
void gputurn_release(struct gputurn_reservation *reservation);

#ifdef __cplusplus
}
#endif

#endif

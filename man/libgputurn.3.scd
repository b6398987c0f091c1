libgputurn(3)

# NAME

libgputurn - give a thread's GPU work a priority, and reserve room for a task

# SYNOPSIS

```
#include <gputurn.h>

enum gputurn_status gputurn_scope_begin(enum gputurn_priority priority,
                                        const char *label);
enum gputurn_status gputurn_scope_end(void);

enum gputurn_status gputurn_reserve(const char *name,
        const char *class_name, uint64_t gpu_memory,
        const char *device, int64_t timeout_ms,
        struct gputurn_reservation **reservation);
const char *gputurn_reservation_device(
        const struct gputurn_reservation *reservation);
void gputurn_release(struct gputurn_reservation *reservation);

const char *gputurn_error(void);
const char *gputurn_version(void);
```

Compile and link with *pkg-config --cflags --libs gputurn*.

# DESCRIPTION

Every function may be called from any thread, and none from a signal handler. Outside
*gputurn-run*(1), or with no daemon, valid calls succeed and do nothing.

*gputurn_scope_begin*()
	Until the matching *gputurn_scope_end*(), the GPU work that this thread queues has that
	priority and label, and keeps them until it has run. _priority_ is *GPUTURN_PRIORITY_LOW*,
	*GPUTURN_PRIORITY_NORMAL*, *GPUTURN_PRIORITY_HIGH* or *GPUTURN_PRIORITY_URGENT*.
	*GPUTURN_PRIORITY_INHERIT* and a null _label_ keep the enclosing scope's. The first 47 bytes
	of the label are copied. New threads start outside any scope.

*gputurn_reserve*()
	Waits until a task may start, as *gputurn-run*(1) does for a job, at the priority of this
	thread's scope. It takes a slot of _class_name_ in *gputurn.conf*(5), or sets _gpu_memory_
	bytes aside for this process, or both. _name_, _class_name_ and _device_ may be null. A
	_timeout_ms_ of 0 only asks, and *GPUTURN_NO_TIME_LIMIT* waits for as long as it takes.

*gputurn_reservation_device*()
	The id of the device where the memory is set aside, or "". Valid until the release.

*gputurn_release*()
	Ends a reservation, as the end of the process or an exec also does. It never waits, and
	takes null. A forked child does not share a reservation.

*gputurn_error*()
	Why this thread's latest failed call failed, for a person. Never null.

*gputurn_version*()
	The library's release.

# RETURN VALUE

*GPUTURN_OK*
	Success.

*GPUTURN_INVALID*
	A wrong argument, or an end without a beginning.

*GPUTURN_NO_MEMORY*
	The host is out of memory.

*GPUTURN_TIMED_OUT*
	There was no room in time.

*GPUTURN_REFUSED*
	It could never be granted.

# SEE ALSO

*gputurn*(1)

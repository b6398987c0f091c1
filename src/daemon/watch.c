#include "daemon/watch.h"

#include "base/cleanup.h"
#include "os/process.h"

bool gt_watch_start(struct gt_watch *watch, struct event_base *loop, pid_t pid,
                    uint64_t start_ticks, event_callback_fn ended, void *context)
{
    gt_watch_stop(watch);
    *watch = (struct gt_watch){.pid = pid};
    GT_AUTO_CLOSE int fd = pid > 0 ? gt_pidfd_open(pid) : -1;
    struct gt_process process;
    if (fd < 0 || !gt_process_read(pid, &process) ||
        (start_ticks != 0 && process.start_ticks != start_ticks)) {
        return false;
    }
    watch->start_ticks = process.start_ticks;
    watch->event = event_new(loop, fd, EV_READ, ended, context);
    if (!watch->event) {
        return false;
    }
    gt_take_fd(&fd);
    return event_add(watch->event, NULL) == 0;
}

void gt_watch_stop(struct gt_watch *watch)
{
    if (watch->event) {
        GT_AUTO_CLOSE int fd = event_get_fd(watch->event);
        event_free(watch->event);
        watch->event = NULL;
    }
}

void gt_watch_signal(const struct gt_watch *watch, int signal_number)
{
    if (watch->event) {
        const struct gt_process process = {.pid = watch->pid, .start_ticks = watch->start_ticks};
        gt_process_signal(&process, signal_number);
    }
}

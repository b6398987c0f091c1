/* The hooks, and the sockets over which slurmstepd tells each supervisor how its task ended. */
#include "slurm/plugin.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

#include "base/cleanup.h"

/* For all of a step's supervisors together to report, and to remove their temporary folders. */
#define FAREWELL_MILLISECONDS 5000

/* What a step needs with our two for each task, generously. */
#define DESCRIPTORS_PER_TASK 12
#define DESCRIPTORS_PER_STEP 256

#pragma GCC visibility push(default)
SPANK_PLUGIN(gputurn, 1)
#pragma GCC visibility pop

struct link {
    int ours;
    int theirs;
    ino_t inode; /* of theirs, in case Slurm closes descriptors in a task before our hook */
};

static struct link *links;
static uint32_t link_count;

static struct link *link_of_task(spank_t spank)
{
    int task = -1;
    spank_get_item(spank, S_TASK_ID, &task);
    return links && task >= 0 && (uint32_t)task < link_count ? &links[task] : NULL;
}

GT_EXPORT int slurm_spank_init(spank_t spank, int count GT_UNUSED, char *arguments[] GT_UNUSED)
{
    const spank_context_t context = spank_context();
    if (context == S_CTX_LOCAL || context == S_CTX_ALLOCATOR || context == S_CTX_REMOTE) {
        gt_spank_register_options(spank);
    }
    return ESPANK_SUCCESS;
}

/* In slurmstepd, before it forks the tasks. */
GT_EXPORT int slurm_spank_user_init(spank_t spank, int count GT_UNUSED, char *arguments[] GT_UNUSED)
{
    uint32_t tasks = 0;
    spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &tasks);
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_cur < (rlim_t)tasks * DESCRIPTORS_PER_TASK + DESCRIPTORS_PER_STEP) {
        return ESPANK_SUCCESS;
    }
    links = tasks > 0 && !links ? calloc(tasks, sizeof *links) : links;
    while (links && link_count < tasks) {
        int ends[2];
        struct stat status = {0};
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
            break;
        }
        fstat(ends[1], &status);
        links[link_count++] = (struct link){ends[0], ends[1], status.st_ino};
    }
    /* Slurm has yet to open the tasks' pipes, and must not be left short of descriptors. */
    if (links && link_count < tasks) {
        while (link_count > 0) {
            link_count--;
            gt_close(&links[link_count].ours);
            gt_close(&links[link_count].theirs);
        }
    }
    return ESPANK_SUCCESS;
}

/* In the task, as its user. */
GT_EXPORT int slurm_spank_task_init(spank_t spank, int count, char *arguments[])
{
    const struct gt_spank_settings settings = gt_spank_read_settings(spank, count, arguments);
    const struct link *link = link_of_task(spank);
    struct stat status;
    char repairs[400] = "";
    gt_spank_repair_limits(spank, settings.repair, repairs, sizeof repairs);
    gt_spank_drop_inherited(spank);
    if (!settings.manage) {
        return ESPANK_SUCCESS;
    }
    if (link && fstat(link->theirs, &status) == 0 && status.st_ino == link->inode) {
        gt_spank_supervise(spank, &settings, link->theirs, repairs);
    } else {
        slurm_spank_log("gputurn: this task runs unmanaged: slurmstepd has no socket for it");
    }
    return ESPANK_SUCCESS;
}

GT_EXPORT int slurm_spank_task_post_fork(spank_t spank, int count GT_UNUSED,
                                         char *arguments[] GT_UNUSED)
{
    struct link *link = link_of_task(spank);
    if (link) {
        gt_close(&link->theirs);
    }
    return ESPANK_SUCCESS;
}

static int64_t milliseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / GT_MILLISECOND;
}

GT_EXPORT int slurm_spank_task_exit(spank_t spank, int count GT_UNUSED, char *arguments[] GT_UNUSED)
{
    static int patience = FAREWELL_MILLISECONDS;
    struct link *link = link_of_task(spank);
    int status = 0;
    if (!link) {
        return ESPANK_SUCCESS;
    }
    if (spank_get_item(spank, S_TASK_EXIT_STATUS, &status) == ESPANK_SUCCESS &&
        send(link->ours, &status, sizeof status, MSG_NOSIGNAL | MSG_DONTWAIT) > 0) {
        /* The other end is a user's, so nothing is read from it. */
        struct pollfd hang_up = {.fd = link->ours};
        const int64_t began = milliseconds_now();
        poll(&hang_up, 1, patience);
        const int64_t waited = milliseconds_now() - began;
        patience -= (int)GT_MIN(waited, patience);
    }
    gt_close(&link->ours);
    return ESPANK_SUCCESS;
}

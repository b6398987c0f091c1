#include "daemon/socket.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/socket.h"

/* The holder of the lock may be about to listen, or about to be gone. */
#define LOCK_PATIENCE (5 * GT_SECOND)
#define LOCK_POLL (2 * GT_MILLISECOND)

static bool is_listening(const struct gt_instance *instance)
{
    GT_AUTO_CLOSE int fd = gt_socket_connect(instance->socket.text);
    return fd >= 0 || errno == EAGAIN;
}

/* A lock of fcntl's kind, which a forked child does not keep alive. The file is never removed. */
enum gt_claim_result gt_claim_instance(const struct gt_instance *instance, int *lock,
                                       struct gt_error *error)
{
    const struct gt_path path = gt_instance_file(instance, "daemon.lock");
    GT_AUTO_CLOSE int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    const gt_nanos deadline = gt_now() + LOCK_PATIENCE;
    struct flock whole = {.l_type = F_WRLCK};
    while (fd < 0 || fcntl(fd, F_SETLK, &whole) != 0) {
        if (fd < 0 || (errno != EAGAIN && errno != EACCES)) {
            gt_fail_errno(error, "cannot lock %s (set GPUTURN_DIR to a local folder of yours)",
                          path.text);
            return GT_CLAIM_FAILED;
        }
        const bool listens = is_listening(instance);
        if (listens || gt_now() > deadline) {
            fcntl(fd, F_GETLK, &whole);
            gt_fail(error,
                    listens ? "a daemon (pid %d) already runs in %s; 'gputurn stop' ends it"
                            : "a daemon (pid %d) holds the lock in %s and has no socket; kill it",
                    whole.l_pid, instance->folder.text);
            return listens ? GT_CLAIM_TAKEN : GT_CLAIM_FAILED;
        }
        gt_await_fd(-1, 0, gt_now() + LOCK_POLL);
    }
    *lock = gt_take_fd(&fd);
    return GT_CLAIM_WON;
}

int gt_listen_on_instance(const struct gt_instance *instance, struct gt_error *error)
{
    const char *path = instance->socket.text;
    struct stat status;
    if (lstat(path, &status) == 0) {
        if (!S_ISSOCK(status.st_mode) || is_listening(instance)) {
            gt_fail(error,
                    "%s is in the way, and is not gputurn's socket; move it, or set GPUTURN_DIR",
                    path);
            return -1;
        }
        gt_warn("replacing the stale socket %s, left by a daemon that did not stop cleanly", path);
        unlink(path);
    }
    const int fd = gt_socket_listen(path);
    if (fd < 0) {
        gt_fail_errno(error, "cannot listen on %s", path);
    }
    return fd;
}

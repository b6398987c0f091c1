#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "os/file.h"
#include "runner/supervisor.h"

struct front {
    int signals;
    int relay; /* -1 once the supervisor is gone */
    pid_t supervisor;
    pid_t command;
    bool ended;
    int status;
};

/* Our own descriptors must not land on them. They close again when the command is executed. */
static void fill_closed_standard_fds(void)
{
    int fd = -1;
    do {
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    } while (fd >= 0 && fd <= STDERR_FILENO);
    gt_close(&fd);
}

static int exit_like(int status)
{
    if (!WIFSIGNALED(status)) {
        return WEXITSTATUS(status);
    }
    const int number = WTERMSIG(status);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    prctl(PR_SET_DUMPABLE, 0); /* or our core would replace the command's */
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    return 128 + number;
}

/* If the supervisor is killed, the command becomes the front's own child and carries on. */
static void wait_for_orphaned_command(struct front *front)
{
    const pid_t awaited = front->command ? front->command : front->supervisor;
    front->ended = waitpid(awaited, &front->status, WNOHANG) != 0;
}

/* The supervisor stops the front with the command, and may be killed before it undoes that. */
static void continue_on_news(int relay)
{
    fcntl(relay, F_SETOWN, getpid());
    fcntl(relay, F_SETSIG, SIGCONT);
    fcntl(relay, F_SETFL, O_ASYNC);
}

static bool is_for_the_command(const struct front *front, const struct signalfd_siginfo *info)
{
    const bool is_news =
        info->ssi_signo == SIGCONT && info->ssi_code >= POLL_IN && info->ssi_code <= POLL_HUP;
    return !is_news && info->ssi_signo != SIGCHLD && (pid_t)info->ssi_pid != front->supervisor;
}

static void on_signal(struct front *front)
{
    struct signalfd_siginfo info;
    if (read(front->signals, &info, sizeof info) != sizeof info ||
        !is_for_the_command(front, &info)) {
        return;
    }
    if (front->relay >= 0) {
        gt_relay_send(front->relay,
                      (struct gt_relay){GT_RELAY_SIGNAL, (int)info.ssi_signo, (pid_t)info.ssi_pid});
    } else if (front->command && info.ssi_code != SI_KERNEL) {
        kill(front->command, (int)info.ssi_signo);
    }
}

static void on_message(struct front *front)
{
    struct gt_relay message;
    if (!gt_relay_receive(front->relay, &message)) {
        gt_close(&front->relay);
        if (front->command) {
            waitpid(front->supervisor, &front->status, 0);
        }
    } else if (message.kind == GT_RELAY_STARTED) {
        front->command = message.pid;
        prctl(PR_SET_CHILD_SUBREAPER, 1); /* not sooner, or it would adopt a new daemon */
        continue_on_news(front->relay);
    } else {
        front->ended = true;
        front->status = message.value;
        if (message.kind == GT_RELAY_ENDED) {
            waitpid(front->supervisor, NULL, 0); /* so that time(1) sees the command's CPU time */
        }
    }
}

static int stand_in(struct front *front)
{
    /* A pipe must close when the command closes it. */
    const int keep[] = {front->signals, front->relay};
    gt_close_others(0, keep, GT_COUNT(keep));
    while (!front->ended) {
        struct pollfd watched[] = {{front->relay, POLLIN, 0}, {front->signals, POLLIN, 0}};
        poll(watched, GT_COUNT(watched), -1);
        if (watched[0].revents) {
            on_message(front);
        } else if (watched[1].revents) {
            on_signal(front);
        }
        if (front->relay < 0) {
            wait_for_orphaned_command(front);
        }
    }
    /* Its SIGCONT would undo the stop that a tracer waits for, as LeakSanitizer does at exit. */
    gt_close(&front->relay);
    return exit_like(front->status);
}

int gt_run(const struct gt_run_options *options)
{
    struct gt_inherited inherited;
    sigset_t all;
    sigfillset(&all);
    fill_closed_standard_fds();
    sigprocmask(SIG_SETMASK, &all, &inherited.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited.on_child);

    struct gt_error error;
    struct front front = {.signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK)};
    int ends[2];
    if (front.signals < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ||
        (front.supervisor = fork()) < 0) {
        gt_fail_errno(&error, "cannot start the job's supervisor (see ulimit -u and ulimit -n)");
        gt_warn("%s", error.text);
        return GT_RUN_FAILED;
    }
    if (front.supervisor == 0) {
        close(ends[0]);
        gt_supervise(options, &inherited, front.signals, ends[1]);
        _exit(0);
    }
    front.relay = ends[0];
    return stand_in(&front);
}

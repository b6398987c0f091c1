/* What a process may do around its OpenCL calls: exit, fork, exec, take signals, close files. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "legal.h"

#include <CL/cl_icd.h>

/* Some work, waited for. A kernel's first launch compiles it, which must be over before an exit
 * or a fork. */
static struct lane used_lane(void)
{
    struct lane lane = first_lane(0);
    pile_up(&lane);
    show_state(&lane);
    return lane;
}

static void plain(void)
{
    used_lane();
}

static void exit_with_work_queued(void)
{
    struct lane lane = used_lane();
    stir_many(&lane.stirrer, lane.queue, 200, 0.5);
    SHOW(clFlush(lane.queue));
}

static struct lane lane_at_exit;

static void finish_at_exit(void)
{
    pile_up(&lane_at_exit);
    SHOW(clFinish(lane_at_exit.queue));
    show_state(&lane_at_exit);
}

/* The handler is registered before any OpenCL call, so it runs after everyone else's. */
static void finish_in_atexit(void)
{
    SHOW(atexit(finish_at_exit));
    lane_at_exit = used_lane();
    pile_up(&lane_at_exit);
}

static void await_child(pid_t child)
{
    int status = -1;
    if (child < 0 || waitpid(child, &status, 0) != child) {
        die("lost a child");
    }
    SHOW(status);
}

static _Noreturn void exec_plain(void)
{
    execl("/proc/self/exe", "legal", "plain", (char *)NULL);
    _exit(127);
}

static void fork_before_first_call(void)
{
    for (int i = 0; i < 2; i++) {
        const pid_t child = fork();
        if (child == 0) {
            plain();
            return;
        }
        await_child(child);
    }
    plain();
}

static void fork_and_exec(void)
{
    struct lane lane = used_lane();
    for (int i = 0; i < 2; i++) {
        pile_up(&lane);
        const pid_t child = fork();
        if (child == 0) {
            exec_plain();
        }
        await_child(child);
    }
    show_state(&lane);
}

static void *keep_launching(void *argument)
{
    struct lane *lane = argument;
    stir_many(&lane->stirrer, lane->queue, 10000, 0.002);
    return NULL;
}

/* Each child inherits whatever locks the other thread holds at that moment. */
static void fork_beside_launching_thread(void)
{
    struct lane lane = used_lane();
    const pthread_t thread = start_thread(keep_launching, &lane);
    for (int i = 0; i < 10; i++) {
        const pid_t child = fork();
        if (child == 0) {
            execl("/bin/true", "true", (char *)NULL);
            _exit(127);
        }
        await_child(child);
    }
    pthread_join(thread, NULL);
    show_state(&lane);
}

/* The children have copies of everything, and their end must take nothing from the parent. */
static void fork_without_exec(void)
{
    struct lane lane = used_lane();
    for (int i = 0; i < 4; i++) {
        pile_up(&lane);
        const pid_t child = fork();
        if (child == 0) {
            if (i % 2) {
                exit(3);
            }
            _exit(4);
        }
        await_child(child);
    }
    show_state(&lane);
}

static void exec_with_work_queued(void)
{
    struct lane lane = used_lane();
    pile_up(&lane);
    exec_plain();
}

/* wait() must not find a child that the program did not make. */
static void no_strange_children(void)
{
    used_lane();
    SHOW(waitpid(-1, NULL, WNOHANG));
    SHOW(errno == ECHILD);
}

/* Whoever kept one of the old numbers now writes to, reads from or closes the program's file. */
static void reuse_descriptors(void)
{
    enum {
        FIRST = 3,
        END = 64
    };
    struct lane lane = used_lane();
    pile_up(&lane);
    closefrom(FIRST);
    int files[END - FIRST];
    for (size_t i = 0; i < COUNT(files); i++) {
        files[i] = memfd_create("mine", 0);
        if (pwrite(files[i], "mine", 4, 0) != 4) {
            die("cannot write to a new file");
        }
    }
    for (int round = 0; round < 4; round++) {
        pile_up(&lane);
        show_state(&lane);
    }
    int intact = 0;
    for (size_t i = 0; i < COUNT(files); i++) {
        struct stat status;
        intact += fstat(files[i], &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 4 &&
                  lseek(files[i], 0, SEEK_CUR) == 0 && fcntl(files[i], F_GETFD) == 0;
    }
    SHOW(intact);
}

/* With these closed, the next descriptors that anyone opens are taken for standard streams. */
static void closed_standard_streams(void)
{
    struct lane lane = first_lane(0);
    close(STDIN_FILENO);
    close(STDERR_FILENO);
    for (int round = 0; round < 3; round++) {
        pile_up(&lane);
        SHOW(write(STDERR_FILENO, "lost\n", 5));
        show_state(&lane);
    }
}

static void cleared_environment(void)
{
    struct lane lane = used_lane();
    SHOW(clearenv());
    SHOW(chdir("/"));
    lane = new_lane(&lane.rig, 0);
    pile_up(&lane);
    show_state(&lane);
}

static void ignore_signal(int number)
{
    (void)number;
}

static void interrupting_signals(void)
{
    struct lane lane = used_lane();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    const struct timeval period = {.tv_usec = 300};
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
    for (int round = 0; round < 4; round++) {
        pile_up(&lane);
        MUST(clFinish(lane.queue));
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    show_state(&lane);
}

/* A thread that somebody else started with this signal unblocked would kill the process. */
static void signal_kept_for_sigwait(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMIN + 5);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    used_lane();
    kill(getpid(), SIGRTMIN + 5);
    int received = 0;
    SHOW(sigwait(&signals, &received));
    SHOW(received - SIGRTMIN);

    pthread_sigmask(SIG_BLOCK, NULL, &signals);
    SHOW(sigismember(&signals, SIGTERM));
}

/* What a second loader in the process does with objects that it is handed: it has no layers. */
static void calls_through_the_drivers_table(void)
{
    struct lane lane = used_lane();
    const cl_icd_dispatch *driver = *(const cl_icd_dispatch **)lane.queue;
    cl_uint word = 0;
    SHOW(driver->clSetKernelArg(lane.stirrer.kernel, 0, sizeof(cl_mem), &lane.stirrer.state));
    pile_up(&lane);
    SHOW(driver->clEnqueueReadBuffer(lane.queue, lane.stirrer.state, CL_TRUE, 0, sizeof word, &word,
                                     0, NULL, NULL));
    SHOW(word);
}

static void exit_at_once(int number)
{
    exit(number == SIGALRM ? EXIT_SUCCESS : EXIT_FAILURE); /* NOLINT: unsafe, and very common */
}

/* The signal is all but sure to land inside an OpenCL call, and none of these is in malloc. */
static void exit_in_signal_handler(void)
{
    const struct lane lane = used_lane();
    fflush(stdout);
    signal(SIGALRM, exit_at_once);
    ualarm(20000, 0);
    for (;;) {
        clRetainKernel(lane.stirrer.kernel);
        clReleaseKernel(lane.stirrer.kernel);
    }
}

const struct legal_case process_cases[] = {
    {"plain", plain},
    {"exit-with-work-queued", exit_with_work_queued},
    {"finish-in-atexit", finish_in_atexit},
    {"calls-through-the-drivers-table", calls_through_the_drivers_table},
    {"exit-in-signal-handler", exit_in_signal_handler},
    {"fork-before-first-call", fork_before_first_call},
    {"fork-and-exec", fork_and_exec},
    {"fork-beside-launching-thread", fork_beside_launching_thread},
    {"fork-without-exec", fork_without_exec},
    {"exec-with-work-queued", exec_with_work_queued},
    {"no-strange-children", no_strange_children},
    {"reuse-descriptors", reuse_descriptors},
    {"closed-standard-streams", closed_standard_streams},
    {"cleared-environment", cleared_environment},
    {"interrupting-signals", interrupting_signals},
    {"signal-kept-for-sigwait", signal_kept_for_sigwait},
    {0},
};

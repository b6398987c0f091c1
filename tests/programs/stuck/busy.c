/* Programs that use a whole core: some spin, and some only look as if they did. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "stuck.h"

static atomic_int flag;

__attribute__((noinline)) static void await_flag(atomic_int *watched)
{
    while (!atomic_load(watched)) {
    }
}

static void spin(const char *argument)
{
    (void)argument;
    announce("stuck");
    await_flag(&flag);
    announce("released");
}

/* The end of input is sticky in glibc, so this makes no calls at all. */
static void skip_line(const char *argument)
{
    (void)argument;
    announce("stuck");
    while (fgetc(stdin) != '\n') {
    }
}

static void yield(const char *argument)
{
    (void)argument;
    announce("stuck");
    while (!atomic_load(&flag)) {
        sched_yield();
    }
}

static void *spin_in_thread(void *unused)
{
    spin("");
    return unused;
}

static void spin_without_first_thread(const char *argument)
{
    (void)argument;
    start_thread(spin_in_thread);
    pthread_exit(NULL);
}

__attribute__((noinline)) static void crunch_numbers(void)
{
    for (unsigned long state = 1; state != 0;) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
}

static void compute(const char *argument)
{
    (void)argument;
    announce("healthy");
    crunch_numbers();
    announce("impossible");
}

static void sweep_array(const char *argument)
{
    (void)argument;
    static volatile unsigned char cells[16];
    announce("healthy");
    for (unsigned long pass = 0; pass < 1UL << 60; pass++) {
        for (size_t i = 0; i < sizeof cells; i++) {
            cells[i] = 0;
        }
    }
}

static void *compute_in_thread(void *unused)
{
    compute("");
    return unused;
}

static void await_working_thread(const char *argument)
{
    (void)argument;
    start_thread(compute_in_thread);
    await_flag(&flag);
}

static void await_working_process(const char *argument)
{
    atomic_int *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED, "mmap");
    if (in_child()) {
        compute(argument);
    }
    await_flag(shared);
}

static void *spin_as_gputurn(void *unused)
{
    prctl(PR_SET_NAME, "gputurn-gate");
    announce("healthy");
    await_flag(&flag);
    return unused;
}

static void sleep_beside_own_thread(const char *argument)
{
    (void)argument;
    start_thread(spin_as_gputurn);
    sleep_for_ever();
}

/* Ends with a message if anything interrupts it, as a careless program would. */
static void await_events(const char *milliseconds)
{
    const int set = epoll_create1(0);
    announce("healthy");
    struct epoll_event event;
    while (epoll_wait(set, &event, 1, (int)strtol(milliseconds, NULL, 10)) == 0) {
    }
    require(false, "epoll_wait");
}

static volatile sig_atomic_t signals_seen;

static void count_signal(int number)
{
    (void)number;
    signals_seen++;
}

/* Ends with a message if a signal is ever lost or doubled. */
static void signal_itself(const char *argument)
{
    (void)argument;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL);
    announce("healthy");
    do {
        signals_seen = 0;
        kill(getpid(), SIGUSR1);
    } while (signals_seen == 1);
    errno = ENOMSG;
    require(false, "SIGUSR1");
}

const struct scenario busy_scenarios[] = {
    {"spin", spin},
    {"skip-line", skip_line},
    {"yield", yield},
    {"spin-without-first-thread", spin_without_first_thread},
    {"compute", compute},
    {"sweep-array", sweep_array},
    {"await-working-thread", await_working_thread},
    {"await-working-process", await_working_process},
    {"own-thread", sleep_beside_own_thread},
    {"await-events", await_events},
    {"signal-itself", signal_itself},
    {0},
};

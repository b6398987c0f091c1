/* Programs that sleep for ever in a lock, a pipe or a socket. */
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stuck.h"

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t second = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;

static void *lock_backwards(void *unused)
{
    pthread_mutex_lock(&second);
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&first);
    return unused;
}

static void *beat(void *unused)
{
    for (;;) {
        nap(20);
    }
    return unused;
}

static void cross_mutexes(const char *argument)
{
    (void)argument;
    pthread_barrier_init(&both, NULL, 2);
    start_thread(beat);
    start_thread(lock_backwards);
    pthread_mutex_lock(&first);
    pthread_barrier_wait(&both);
    announce("stuck");
    pthread_mutex_lock(&second);
}

static void *keep_mutex(void *unused)
{
    pthread_mutex_lock(&first);
    pthread_barrier_wait(&both);
    sleep_for_ever();
    return unused;
}

static void let_thread_take_mutex(void)
{
    pthread_barrier_init(&both, NULL, 2);
    start_thread(keep_mutex);
    pthread_barrier_wait(&both);
}

static void await_sleeping_holder(const char *argument)
{
    (void)argument;
    let_thread_take_mutex();
    announce("stuck");
    pthread_mutex_lock(&first);
}

static void lock_after_fork(const char *argument)
{
    (void)argument;
    let_thread_take_mutex();
    if (in_child()) {
        announce("stuck");
        pthread_mutex_lock(&first);
    }
    wait(NULL);
}

static void *await_condition(void *unused)
{
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&first);
    while (pthread_cond_wait(&never, &first) == 0) {
    }
    return unused;
}

static void lose_wakeup(const char *argument)
{
    (void)argument;
    pthread_t thread;
    pthread_create(&thread, NULL, await_condition, NULL);
    announce("stuck");
    pthread_join(thread, NULL);
}

static int lock_file(const char *path)
{
    const int fd = open(path, O_RDWR | O_CREAT, 0600);
    require(fd >= 0 && flock(fd, LOCK_EX) == 0, path);
    return fd;
}

static void take_lock(const char *path)
{
    announce("stuck");
    lock_file(path);
}

static void hold_lock(const char *path)
{
    lock_file(path);
    announce("other");
    sleep_for_ever();
}

/* Returns in the parent, whose pid stays in /proc/locks while the child has the lock. */
static void bequeath_lock(const char *path)
{
    const int fd = lock_file(path);
    if (in_child()) {
        announce("other");
        sleep_for_ever();
    }
    close(fd);
}

static void await_bequeathed_lock(const char *path)
{
    bequeath_lock(path);
    take_lock(path);
}

static void lock_twice(const char *path)
{
    lock_file(path);
    take_lock(path);
}

static void cross_locks(const char *argument)
{
    (void)argument;
    const int parents = lock_file("a.lock");
    if (in_child()) {
        close(parents);
        lock_file("b.lock");
        require(mkdir("child-ready", 0700) == 0, "mkdir");
        announce("other");
        lock_file("a.lock");
    }
    while (access("child-ready", F_OK) != 0) {
        nap(1);
    }
    take_lock("b.lock");
}

static void lock_range(const char *path, off_t start)
{
    const struct flock range = {.l_type = F_WRLCK, .l_start = start, .l_len = 10};
    require(fcntl(open(path, O_RDWR | O_CREAT, 0600), F_SETLKW, &range) == 0, "fcntl");
}

/* Two children hold a range each, and only one of them is in the way. */
static void await_range(const char *path)
{
    for (off_t start = 0; start <= 100; start += 100) {
        int ready[2];
        char byte = 0;
        require(pipe(ready) == 0, "pipe");
        if (in_child()) {
            lock_range(path, start);
            announce(start ? "other" : "bystander");
            require(write(ready[1], &byte, 1) == 1, "write");
            sleep_for_ever();
        }
        require(read(ready[0], &byte, 1) == 1, "read");
    }
    announce("stuck");
    lock_range(path, 105);
}

static _Noreturn void flood(int fd)
{
    static const char block[4096];
    for (;;) {
        require(write(fd, block, sizeof block) > 0, "write");
    }
}

static void use_pipe(bool writes)
{
    int ends[2];
    char byte = 0;
    require(pipe(ends) == 0, "pipe");
    const bool child = in_child();
    close(ends[child == writes]);
    announce(child ? "other" : "stuck");
    if (child) {
        sleep_for_ever();
    }
    if (writes) {
        flood(ends[1]);
    }
    require(read(ends[0], &byte, 1) == 1, "read");
}

static void fill_pipe(const char *argument)
{
    (void)argument;
    use_pipe(true);
}

static void read_empty_pipe(const char *argument)
{
    (void)argument;
    use_pipe(false);
}

static void wait_before_reading(const char *argument)
{
    (void)argument;
    int ends[2];
    require(pipe(ends) == 0, "pipe");
    if (in_child()) {
        close(ends[0]);
        announce("other");
        flood(ends[1]);
    }
    close(ends[1]);
    announce("stuck");
    wait(NULL);
}

static void open_fifo(const char *path)
{
    require(mkfifo(path, 0600) == 0, "mkfifo");
    announce("stuck");
    require(open(path, O_RDONLY) >= 0, path);
}

static void await_reply(const char *argument)
{
    (void)argument;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    const int server = socket(AF_INET, SOCK_STREAM, 0);
    const int client = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(server, (struct sockaddr *)&address, size) == 0 && listen(server, 1) == 0 &&
                getsockname(server, (struct sockaddr *)&address, &size) == 0 &&
                connect(client, (struct sockaddr *)&address, size) == 0,
            "connect");
    announce("stuck");
    char byte = 0;
    recv(client, &byte, 1, 0);
}

static void stop(const char *argument)
{
    (void)argument;
    announce("stuck");
    raise(SIGSTOP);
}

/* A wide tree of sleepers, with one stopped process among them. */
static void grow_tree(const char *count)
{
    for (long i = strtol(count, NULL, 10); i > 2; i--) {
        if (in_child()) {
            sleep_for_ever();
        }
    }
    if (in_child()) {
        stop("");
    }
    wait(NULL);
}

const struct scenario wait_scenarios[] = {
    {"cross-mutexes", cross_mutexes},
    {"sleeping-holder", await_sleeping_holder},
    {"lock-after-fork", lock_after_fork},
    {"lose-wakeup", lose_wakeup},
    {"take-lock", take_lock},
    {"hold-lock", hold_lock},
    {"bequeath-lock", bequeath_lock},
    {"await-bequeathed-lock", await_bequeathed_lock},
    {"lock-twice", lock_twice},
    {"cross-locks", cross_locks},
    {"await-range", await_range},
    {"fill-pipe", fill_pipe},
    {"empty-pipe", read_empty_pipe},
    {"wait-before-reading", wait_before_reading},
    {"open-fifo", open_fifo},
    {"await-reply", await_reply},
    {"stop", stop},
    {"tree", grow_tree},
    {0},
};

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "stuck.h"

void announce(const char *role)
{
    dprintf(STDOUT_FILENO, "%s %d\n", role, getpid());
}

void require(bool ok, const char *what)
{
    if (!ok) {
        perror(what);
        _exit(2);
    }
}

void nap(long milliseconds)
{
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000}, NULL);
}

_Noreturn void sleep_for_ever(void)
{
    for (;;) {
        sleep(1000);
    }
}

void start_thread(void *(*body)(void *))
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, body, NULL) == 0, "pthread_create");
}

bool in_child(void)
{
    const pid_t child = fork();
    require(child >= 0, "fork");
    if (child == 0) {
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    }
    return child == 0;
}

int main(int argc, char *argv[])
{
    /* So that the tests see the same on a machine with Yama. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    const char *name = getenv("STUCK_NAME");
    if (name) {
        prctl(PR_SET_NAME, name);
    }
    const struct scenario *const tables[] = {retry_scenarios, wait_scenarios, busy_scenarios, NULL};
    for (size_t i = 0; argc >= 2 && tables[i]; i++) {
        for (const struct scenario *scenario = tables[i]; scenario->name; scenario++) {
            if (strcmp(scenario->name, argv[1]) == 0) {
                scenario->run(argc > 2 ? argv[2] : "");
                announce("finished");
                return EXIT_SUCCESS;
            }
        }
    }
    fputs("usage: stuck SCENARIO [ARGUMENT]\n", stderr);
    return 2;
}

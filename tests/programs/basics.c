#include "basics.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void die(const char *format, ...)
{
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    /* Not exit: this may be a driver's thread, or an exit handler. */
    _exit(1);
}

void *must_allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory) {
        die("out of host memory");
    }
    return memory;
}

double must_parse(const char *number)
{
    char *end = NULL;
    const double value = strtod(number, &end);
    if (end == number || *end || !(value >= 0)) {
        die("'%s' is not a number", number);
    }
    return value;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

uint32_t hash_bytes(const void *bytes, size_t size)
{
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 16777619U;
    }
    return hash;
}

pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument) != 0) {
        die("cannot start a thread");
    }
    return thread;
}

void await_post(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) {
        if (errno != EINTR) {
            die("cannot wait on a semaphore");
        }
    }
}

int run_case(int argc, char *argv[], const struct legal_case *const tables[], size_t count)
{
    if (argc != 2) {
        die("usage: legal CASE | --list");
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    const bool listing = strcmp(argv[1], "--list") == 0;
    for (size_t i = 0; i < count; i++) {
        for (const struct legal_case *entry = tables[i]; entry->name; entry++) {
            if (listing) {
                puts(entry->name);
            } else if (strcmp(entry->name, argv[1]) == 0) {
                entry->run();
                return 0;
            }
        }
    }
    if (!listing) {
        die("legal: no case '%s'", argv[1]);
    }
    return 0;
}

/* What the test programs have in common, whichever API they use. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *must_allocate(size_t count, size_t size);
double must_parse(const char *number);
double seconds_now(void);
uint32_t hash_bytes(const void *bytes, size_t size);
pthread_t start_thread(void *(*body)(void *), void *argument);
void await_post(sem_t *semaphore);

/* A table of them ends with an empty entry. */
struct legal_case {
    const char *name;
    void (*run)(void);
};

/* The whole of a `main` that takes a case's name, or --list. */
int run_case(int argc, char *argv[], const struct legal_case *const tables[], size_t count);

/* Programs that hang, and programs that only look as if they might. */
#pragma once

#include <stdbool.h>

struct scenario {
    const char *name;
    void (*run)(const char *argument);
};

/* Each ends with an entry that has no name. */
extern const struct scenario retry_scenarios[];
extern const struct scenario wait_scenarios[];
extern const struct scenario busy_scenarios[];

/* Prints "ROLE PID", which tells a test who is who, and that the set-up is done. */
void announce(const char *role);

/* Ends the program if a step of the set-up failed. */
void require(bool ok, const char *what);

void nap(long milliseconds);
_Noreturn void sleep_for_ever(void);
void start_thread(void *(*body)(void *));

/* Forks. True in the child. */
bool in_child(void);

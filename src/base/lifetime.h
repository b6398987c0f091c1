/* A limit on the life of a process that nobody may be left to stop. */
#pragma once

#include <signal.h>
#include <unistd.h>

/* Ends this process after `seconds`, even if it inherited SIGALRM as ignored or blocked. */
static inline void gt_limit_lifetime(unsigned seconds)
{
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
    alarm(seconds);
}

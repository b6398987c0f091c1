/* The finite driver's late event callbacks. OpenCL promises no time for them, and PoCL's come at
 * once, so a gate that depends on their speed would look fine on PoCL alone. */
#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "finite.h"

typedef void event_callback(cl_event event, cl_int status, void *data);

struct delivery {
    struct delivery *next;
    event_callback *callback;
    void *data;
    cl_event event;
    cl_int status;
    struct timespec due;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t arrival = PTHREAD_COND_INITIALIZER;
static struct delivery *oldest;
static struct delivery *newest;

static void *deliver(void *unused UNUSED)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        while (!oldest) {
            pthread_cond_wait(&arrival, &lock);
        }
        struct delivery *delivery = oldest;
        oldest = delivery->next;
        pthread_mutex_unlock(&lock);

        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &delivery->due, NULL);
        delivery->callback(delivery->event, delivery->status, delivery->data);
        pocl.clReleaseEvent(delivery->event);
        free(delivery);
    }
    return NULL;
}

static void start_delivering(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    insist(pthread_create(&thread, NULL, deliver, NULL) == 0, "start a thread");
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void postpone(cl_event event, cl_int status, void *data)
{
    struct delivery *delivery = data;
    pocl.clRetainEvent(event);
    delivery->event = event;
    delivery->status = status;
    clock_gettime(CLOCK_MONOTONIC, &delivery->due);
    const long nanoseconds = delivery->due.tv_nsec + (long)settings.callback_delay_ms * 1000000;
    delivery->due.tv_sec += nanoseconds / 1000000000;
    delivery->due.tv_nsec = nanoseconds % 1000000000;

    pthread_mutex_lock(&lock);
    *(oldest ? &newest->next : &oldest) = delivery;
    newest = delivery;
    pthread_cond_signal(&arrival);
    pthread_mutex_unlock(&lock);
}

static cl_int set_event_callback(cl_event event, cl_int trigger, event_callback *callback,
                                 void *data)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_delivering);
    struct delivery *delivery = allocate(sizeof *delivery);
    *delivery = (struct delivery){.callback = callback, .data = data};
    const cl_int status =
        pocl.clSetEventCallback(event, trigger, callback ? postpone : NULL, delivery);
    if (status != CL_SUCCESS) {
        free(delivery);
    }
    return status;
}

void delay_callbacks(cl_icd_dispatch *table)
{
    table->clSetEventCallback = set_event_callback;
}

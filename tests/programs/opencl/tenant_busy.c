/* Programs that are at work when their memory is wanted. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tenant.h"

enum {
    THREADS = 3
};

/* Its result lands in a buffer that is large enough to be worth evicting. */
static struct stirrer large_stirrer(void)
{
    return (struct stirrer){.kernel = new_kernel(home.program, "stir"),
                            .state = filled_buffer(CL_MEM_COPY_HOST_PTR, MIB)};
}

static void queued_work(void)
{
    struct stirrer kept = large_stirrer();
    struct stirrer dropped = large_stirrer();
    cl_command_queue released = new_queue(&home, 0);
    cl_event last = NULL;
    stir_many(&kept, home_queue, 100, 2);
    stir_many(&dropped, released, 100, 2);
    stir(&dropped, released, 2, NULL, &last);
    MUST(clReleaseCommandQueue(released));
    round_trip();
    MUST(clWaitForEvents(1, &last));
    show("kept", kept.state);
    show("dropped", dropped.state);
}

static void CL_CALLBACK linger(void *argument)
{
    cl_uint *words = *(cl_uint **)argument;
    const double until = seconds_now() + 0.4;
    while (words[0] > 0 && seconds_now() < until) {
        usleep(1000);
    }
    words[1]++;
}

static cl_event enqueue_linger(cl_command_queue queue, cl_mem buffer)
{
    cl_event done = NULL;
    MUST(clEnqueueNativeKernel(queue, linger, &buffer, sizeof buffer, 1, &buffer,
                               (const void *[]){&buffer}, 0, NULL, &done));
    return done;
}

/* The queue's last command ends long before an earlier one that looks just like it. */
static void overtaken(bool release_queue)
{
    cl_command_queue queue = new_queue(&home, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_mem quick = new_buffer(home.context, MIB);
    cl_mem slow = filled_buffer(0, MIB);
    for (int i = 0; i < 20; i++) {
        enqueue_linger(queue, quick);
        MUST(clFinish(queue));
    }
    cl_event done[] = {enqueue_linger(queue, slow), enqueue_linger(queue, quick)};
    MUST(release_queue ? clReleaseCommandQueue(queue) : clFlush(queue));
    round_trip();
    MUST(clWaitForEvents(COUNT(done), done));
    show("slow", slow);
    show("quick", quick);
}

static void unordered(void)
{
    overtaken(false);
}

static void unordered_released(void)
{
    overtaken(true);
}

static void behind_user_event(void)
{
    struct stirrer stirrer = large_stirrer();
    cl_event start = new_user_event(home.context);
    stir(&stirrer, home_queue, 1, start, NULL);
    checkpoint("blocked");
    stir_many(&stirrer, home_queue, 5, 1);
    MUST(clSetUserEventStatus(start, CL_COMPLETE));
    MUST(clFinish(home_queue));
    checkpoint("unblocked");
    show("state", stirrer.state);
}

/* Work that goes on until it is told to stop. What each word should be follows from the count. */
struct worker {
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem buffer;
    cl_uint launches;
    pthread_t thread;
};

static atomic_bool stopping;
static sem_t stopped;

static struct worker new_worker(void)
{
    cl_mem buffer = new_buffer(home.context, MIB);
    return (struct worker){
        .queue = new_queue(&home, 0), .kernel = ramp_for(buffer), .buffer = buffer};
}

static void count_wrong_words(const struct worker *worker)
{
    cl_uint *words = must_allocate(MIB, 1);
    MUST(clEnqueueReadBuffer(worker->queue, worker->buffer, CL_TRUE, 0, MIB, words, 0, NULL, NULL));
    size_t wrong = 0;
    for (cl_uint i = 0; i < MIB_WORDS; i++) {
        wrong += words[i] != (RAMP_SEED + i) * worker->launches;
    }
    TELL(wrong);
    free(words);
}

static void CL_CALLBACK launch_again(cl_event event, cl_int status, void *data)
{
    struct worker *worker = data;
    MUST(status);
    if (event) {
        MUST(clReleaseEvent(event));
    }
    if (stopping) {
        sem_post(&stopped);
        return;
    }
    /* Held back, or a launch that is over already would call back from here, without end. */
    cl_event start = new_user_event(home.context);
    cl_event done = NULL;
    worker->launches++;
    MUST(clEnqueueMarkerWithWaitList(worker->queue, 1, &start, NULL));
    run_ramp(worker->queue, worker->kernel, MIB, &done);
    MUST(clSetEventCallback(done, CL_COMPLETE, launch_again, worker));
    MUST(clSetUserEventStatus(start, CL_COMPLETE));
    MUST(clReleaseEvent(start));
}

/* The driver's own thread makes every call, so nothing is copied while that thread is paused. */
static void callbacks(void)
{
    static struct worker worker;
    worker = new_worker();
    sem_init(&stopped, 0, 0);
    launch_again(NULL, CL_COMPLETE, &worker);
    checkpoint("working");
    stopping = true;
    while (sem_wait(&stopped) != 0) {
    }
    checkpoint("stopped");
    count_wrong_words(&worker);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    while (!stopping) {
        cl_mem scratch = clCreateBuffer(home.context, 0, 64 * (size_t)KIB, NULL, NULL);
        cl_mem part = part_of(worker->buffer, 0, KIB);
        run_ramp(worker->queue, worker->kernel, MIB, NULL);
        MUST(clEnqueueCopyBuffer(worker->queue, worker->buffer, scratch, 0, 0, KIB, 0, NULL, NULL));
        MUST(clReleaseMemObject(part));
        MUST(clReleaseMemObject(scratch));
        if (++worker->launches % 4 == 0) {
            MUST(clFinish(worker->queue));
        }
    }
    return NULL;
}

static void threads(void)
{
    struct worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = new_worker();
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0) {
            die("cannot start a thread");
        }
    }
    checkpoint("working");
    stopping = true;
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        count_wrong_words(&workers[i]);
    }
}

/* The child lets go of its copies of the handles, and leaves through its exit handlers. */
static void forked(void)
{
    cl_mem buffer = filled_buffer(0, MIB);
    go_away();
    const pid_t child = fork();
    if (child == 0) {
        exit(clReleaseMemObject(buffer) != CL_SUCCESS);
    }
    int status = 0;
    TELL(waitpid(child, &status, 0) == child && status == 0);
    may_return();
    show("buffer", buffer);
}

const struct tenancy busy_cases[] = {
    {"queued-work", queued_work},
    {"unordered", unordered},
    {"unordered-released", unordered_released},
    {"behind-user-event", behind_user_event},
    {"callbacks", callbacks},
    {"threads", threads},
    {"forked", forked},
    {0},
};

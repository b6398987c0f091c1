#include "shim/opencl/slice/compiling.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "client/client.h"
#include "os/clock.h"
#include "shim/opencl/slice/wake.h"

#define EXIT_PATIENCE (30 * GT_SECOND)

/* glibc's support for C++'s thread_local: `exit` runs these before every other handler. */
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *library);
extern void *__dso_handle;

static unsigned compiling;
static bool ending;

static void await_compilers(void *unused GT_UNUSED)
{
    if (!gt_client_lock_at_exit()) {
        return;
    }
    ending = true;
    for (const gt_nanos deadline = gt_now() + EXIT_PATIENCE;
         compiling > 0 && gt_now() < deadline;) {
        gt_cl_wake_await(gt_cl_wake_count(), deadline);
    }
    gt_client_unlock();
}

void gt_cl_compiling_guard_exit(void)
{
    static _Thread_local bool seen;
    if (!seen && syscall(SYS_gettid) == getpid()) {
        __cxa_thread_atexit_impl(await_compilers, NULL, &__dso_handle);
    }
    seen = true;
}

bool gt_cl_compiling_begin(void)
{
    const bool allowed = !ending && !gt_cl_is_exiting();
    compiling += allowed;
    return allowed;
}

void gt_cl_compiling_end(void)
{
    compiling--;
    gt_cl_wake_all();
}

void gt_cl_compiling_forget(void)
{
    compiling = 0;
}

/*
 * A user's own preloaded library, built with a TAG. It wraps getppid and cuInit, and says so. With
 * BY_HANDLE it finds the real cuInit in the driver rather than with RTLD_NEXT, and with
 * BY_VERSION through cuGetProcAddress.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#ifndef TAG
#define TAG 0
#endif

int cuInit(unsigned flags);

pid_t getppid(void)
{
    pid_t (*next)(void) = (pid_t(*)(void))dlsym(RTLD_NEXT, "getppid");
    dprintf(STDOUT_FILENO, "getppid in %d\n", TAG);
    return next();
}

int cuInit(unsigned flags)
{
#ifdef BY_HANDLE
    void *handle = dlopen("libcuda.so.1", RTLD_NOW);
#else
    void *handle = RTLD_NEXT;
#endif
    int (*next)(unsigned) = (int (*)(unsigned))dlsym(handle, "cuInit");
#ifdef BY_VERSION
    int (*get)(const char *, void *, int, unsigned long) =
        (int (*)(const char *, void *, int, unsigned long))dlsym(handle, "cuGetProcAddress");
    get("cuInit", &next, 2000, 0);
#endif
    dprintf(STDOUT_FILENO, "cuInit in %d\n", TAG);
    return next(flags);
}

/*
 * `looker names` prints what dlsym finds, `looker calls` makes the calls that wrapper.c wraps,
 * `looker overflow` gives a sanitizer something to find, and `looker LIBRARY` runs its `enter`.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((weak)) int cuInit(unsigned flags);

static void look(const char *where, void *handle)
{
    static const char *const names[] = {"puts", "cuInit", "cuLaunchKernel_ptsz", "cuNothing", "c"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const void *found = dlsym(handle, names[i]);
        printf("%s %s: found %d, error %d\n", where, names[i], found != NULL, dlerror() != NULL);
    }
}

int main(int argc, char *argv[])
{
    const char *what = argc > 1 ? argv[1] : "names";
    if (strcmp(what, "names") == 0) {
        look("default", RTLD_DEFAULT);
        look("next", RTLD_NEXT);
        look("self", dlopen(NULL, RTLD_NOW));
        look("libm", dlopen("libm.so.6", RTLD_NOW));
        return EXIT_SUCCESS;
    }
    if (strcmp(what, "calls") == 0) {
        return getppid() > 0 && cuInit ? cuInit(0) : EXIT_FAILURE;
    }
    if (strcmp(what, "overflow") == 0) {
        volatile char *small = malloc(1);
        small[argc] = 0;
        free((void *)small);
        return EXIT_SUCCESS;
    }
    void *library = dlopen(what, RTLD_NOW | RTLD_LOCAL);
    int (*enter)(void) = library ? (int (*)(void))dlsym(library, "enter") : NULL;
    return enter ? enter() : EXIT_FAILURE;
}

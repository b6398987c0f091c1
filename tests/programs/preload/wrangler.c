/* A library that keeps the driver's functions in global variables of their own names. */
#include <dlfcn.h>
#include <stdio.h>

int enter(void);

int (*cuInit)(unsigned flags);
int (*cuDeviceTotalMem_v2)(size_t *bytes, int device);

static void load(void *driver, const char *name, void **variable)
{
    *variable = dlsym(driver, name);
}

int enter(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    size_t bytes = 0;
    load(driver, "cuInit", (void **)&cuInit);
    cuDeviceTotalMem_v2 = (int (*)(size_t *, int))dlsym(driver, "cuDeviceTotalMem_v2");
    const int status = cuInit(0) || cuDeviceTotalMem_v2(&bytes, 0);
    printf("%zu\n", bytes);
    return status;
}

/*
 * For linking with the static CUDA runtime. Prints the result of its first call, and then the file
 * that each function pointer among its variables leads into.
 */
#include <dlfcn.h>
#include <stdio.h>

int cudaGetDeviceCount(int *count);

extern void *data_start[];
extern void *end[];

int main(void)
{
    int count = 0;
    printf("%d\n", cudaGetDeviceCount(&count));
    for (void **word = data_start; word + 1 <= (void **)end; word++) {
        Dl_info where;
        if (*word && dladdr(*word, &where)) {
            puts(where.dli_fname);
        }
    }
    return 0;
}

/* A library that is loaded, makes a buffer, and is unloaded again. */
#include <CL/cl.h>

__attribute__((visibility("default"))) void plugin_start(cl_context context, cl_mem *buffer);

__attribute__((noinline)) static void make_table(cl_context context, cl_mem *buffer)
{
    *buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, NULL, NULL);
}

void plugin_start(cl_context context, cl_mem *buffer)
{
    make_table(context, buffer);
}

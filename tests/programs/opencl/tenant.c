/*
 * Programs that hold device memory in every way there is. `tenant CASE` runs one. At a checkpoint
 * it waits for the test to look at its memory or take it away. All else that it prints is the same
 * in every run, so that a managed one can be compared with a native one.
 */
#include "tenant.h"

#include <stdlib.h>
#include <string.h>

struct rig home;
cl_command_queue home_queue;

void checkpoint(const char *word)
{
    char line[16];
    printf("@%s\n", word);
    if (!fgets(line, sizeof line, stdin)) {
        die("tenant: no answer at checkpoint %s", word);
    }
}

void go_away(void)
{
    checkpoint("away");
}

void may_return(void)
{
    checkpoint("return");
}

void round_trip(void)
{
    go_away();
    may_return();
}

cl_uint *new_contents(size_t size)
{
    static cl_uint state = 1;
    cl_uint *words = must_allocate(size, 1);
    for (size_t i = 0; i < size / sizeof *words; i++) {
        state = state * 1664525 + 1013904223;
        words[i] = state;
    }
    return words;
}

cl_mem filled_buffer(cl_mem_flags flags, size_t size)
{
    cl_int status = CL_SUCCESS;
    cl_uint *contents = new_contents(size);
    const bool copies = flags & CL_MEM_COPY_HOST_PTR;
    cl_mem buffer = clCreateBuffer(home.context, flags, size, copies ? contents : NULL, &status);
    MUST(status);
    if (!copies) {
        MUST(clEnqueueWriteBuffer(home_queue, buffer, CL_TRUE, 0, size, contents, 0, NULL, NULL));
    }
    free(contents);
    return buffer;
}

cl_mem part_of(cl_mem parent, size_t origin, size_t size)
{
    cl_int status = CL_SUCCESS;
    const cl_buffer_region region = {origin, size};
    cl_mem part = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &status);
    MUST(status);
    return part;
}

cl_mem new_image(cl_mem_flags flags, const cl_image_desc *shape, void *host)
{
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_int status = CL_SUCCESS;
    cl_mem image = clCreateImage(home.context, flags, &format, shape, host, &status);
    MUST(status);
    return image;
}

cl_kernel ramp_for(cl_mem buffer)
{
    const cl_uint keep = CL_UINT_MAX;
    const cl_uint seed = RAMP_SEED;
    cl_kernel kernel = new_kernel(home.program, "add_ramp");
    MUST(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
    MUST(clSetKernelArg(kernel, 1, sizeof keep, &keep));
    MUST(clSetKernelArg(kernel, 2, sizeof seed, &seed));
    return kernel;
}

void run_ramp(cl_command_queue queue, cl_kernel kernel, size_t size, cl_event *done)
{
    const size_t words = size / sizeof(cl_uint);
    const size_t group = 256;
    MUST(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &words, &group, 0, NULL, done));
}

void show(const char *label, cl_mem buffer)
{
    size_t size = 0;
    cl_int status = CL_SUCCESS;
    MUST(clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL));
    cl_mem copy = clCreateBuffer(home.context, 0, size, NULL, &status);
    MUST(status);
    MUST(clEnqueueCopyBuffer(home_queue, buffer, copy, 0, 0, size, 0, NULL, NULL));
    printf("%s holds %08x\n", label, hash_buffer(home_queue, copy, size));
    MUST(clReleaseMemObject(copy));
}

static const struct tenancy *find_case(const char *name)
{
    const struct tenancy *const tables[] = {counted_cases, moved_cases, busy_cases};
    for (size_t i = 0; i < COUNT(tables); i++) {
        for (const struct tenancy *tenancy = tables[i]; tenancy->name; tenancy++) {
            if (strcmp(tenancy->name, name) == 0) {
                return tenancy;
            }
        }
    }
    die("usage: tenant CASE");
}

int main(int argc, char *argv[])
{
    const struct tenancy *tenancy = find_case(argc == 2 ? argv[1] : "");
    setvbuf(stdout, NULL, _IOLBF, 0);
    home = open_rig(nth_device(0));
    home_queue = new_queue(&home, 0);
    tenancy->run();
    return 0;
}

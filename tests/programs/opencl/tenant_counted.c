/* What a program holds, and on which device. Each checkpoint gives the MiB that it should be. */
#include <stdlib.h>

#include "tenant.h"

static cl_mem blank_buffer(cl_context context, cl_mem_flags flags, size_t mebibytes, void *host)
{
    cl_int status = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(context, flags, mebibytes * MIB, host, &status);
    MUST(status);
    return buffer;
}

static void fill(cl_command_queue queue, cl_mem buffer, cl_event after)
{
    MUST(clEnqueueFillBuffer(queue, buffer, &(cl_uint){1}, 4, 0, KIB, after ? 1 : 0,
                             after ? &after : NULL, NULL));
}

static void kinds(void)
{
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 512, .image_height = 512};
    const cl_mem_properties none[] = {0};
    cl_uint *padded = new_contents(2 * (size_t)MIB);
    cl_mem all[] = {
        blank_buffer(home.context, 0, 1, NULL),
        clCreateBufferWithProperties(home.context, none, 0, MIB, NULL, NULL),
        new_image(0, &shape, NULL),
        clCreateImageWithProperties(home.context, none, 0, &format, &shape, NULL, NULL),
        clCreateImage2D(home.context, 0, &format, 512, 512, 0, NULL, NULL),
        clCreateImage3D(home.context, 0, &format, 64, 64, 64, 0, 0, NULL, NULL),
        clCreateImage2D(home.context, CL_MEM_COPY_HOST_PTR, &format, 512, 512, 4096, padded, NULL),
    };
    free(padded);
    checkpoint("held 8 pinned 2");
    for (size_t i = 0; i < COUNT(all); i++) {
        MUST(clReleaseMemObject(all[i]));
    }
    checkpoint("held 0 pinned 0");
}

static void lifetimes(void)
{
    cl_mem buffer = blank_buffer(home.context, 0, 4, NULL);
    MUST(clRetainMemObject(buffer));
    MUST(clReleaseMemObject(buffer));
    cl_mem part = part_of(buffer, 0, MIB);
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = MIB_WORDS, .buffer = buffer};
    cl_mem image = new_image(0, &shape, NULL);
    checkpoint("held 4 pinned 0");
    MUST(clReleaseMemObject(buffer));
    MUST(clReleaseMemObject(part));
    checkpoint("held 4 pinned 0");
    MUST(clReleaseMemObject(image));
    checkpoint("held 0 pinned 0");

    cl_event start = new_user_event(home.context);
    buffer = blank_buffer(home.context, 0, 3, NULL);
    fill(home_queue, buffer, start);
    MUST(clReleaseMemObject(buffer));
    checkpoint("held 3 pinned 0");
    MUST(clSetUserEventStatus(start, CL_COMPLETE));
    checkpoint("held 0 pinned 0");
}

static void CL_CALLBACK free_first(cl_command_queue queue, cl_uint count, void *pointers[],
                                   void *context)
{
    (void)queue;
    (void)count;
    clSVMFree(context, pointers[0]);
}

static void shared_memory(void)
{
    void *regions[4];
    for (size_t i = 0; i < COUNT(regions); i++) {
        regions[i] = clSVMAlloc(home.context, CL_MEM_READ_WRITE, (size_t)MIB << i, 0);
    }
    cl_mem alias = blank_buffer(home.context, CL_MEM_USE_HOST_PTR, 8, regions[3]);
    fill(home_queue, alias, NULL);
    checkpoint("held 15 pinned 15");
    clSVMFree(home.context, regions[0]);
    cl_event start = new_user_event(home.context);
    MUST(clEnqueueSVMFree(home_queue, 1, &regions[1], NULL, NULL, 1, &start, NULL));
    /* With a function of its own, the program decides what is freed. */
    MUST(clEnqueueSVMFree(home_queue, 2, &regions[2], free_first, home.context, 0, NULL, NULL));
    checkpoint("held 14 pinned 14");
    MUST(clSetUserEventStatus(start, CL_COMPLETE));
    MUST(clFinish(home_queue));
    checkpoint("held 8 pinned 8");
}

static void host_memory(void)
{
    cl_int status = CL_SUCCESS;
    cl_mem staging = blank_buffer(home.context, CL_MEM_ALLOC_HOST_PTR, 2, NULL);
    cl_mem lent = blank_buffer(home.context, CL_MEM_USE_HOST_PTR, 1, new_contents(MIB));
    void *window = clEnqueueMapBuffer(home_queue, staging, CL_TRUE, CL_MAP_WRITE, 0, MIB, 0, NULL,
                                      NULL, &status);
    MUST(status);
    MUST(clEnqueueUnmapMemObject(home_queue, staging, window, 0, NULL, NULL));
    checkpoint("held 0 pinned 0");
    fill(home_queue, staging, NULL);
    fill(home_queue, lent, NULL);
    checkpoint("held 3 pinned 3");
    MUST(clReleaseMemObject(staging));
    checkpoint("held 1 pinned 1");
}

/* Each buffer takes most of the cap, and is released while a command still has it. */
static void churn(void)
{
    struct stirrer stirrer = new_stirrer(&home, "stir");
    for (int i = 0; i < 20; i++) {
        cl_mem buffer = blank_buffer(home.context, 0, 6, NULL);
        stir(&stirrer, home_queue, 1, NULL, NULL);
        fill(home_queue, buffer, NULL);
        MUST(clReleaseMemObject(buffer));
        if (i == 0) {
            MUST(clFinish(home_queue));
        }
    }
    TELL(clFinish(home_queue));
}

#define TELL_ERROR(function, ...) \
    (printf("%d ", function(__VA_ARGS__, &status) != NULL), printf(#__VA_ARGS__ ": %d\n", status))

static void invalid(void)
{
    static char host[MIB];
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_format odd_format = {CL_DEPTH, CL_SIGNED_INT8};
    const cl_mem_properties unknown[] = {0x7777, 1, 0};
    cl_context context = home.context;
    cl_int status = CL_SUCCESS;
    TELL_ERROR(clCreateBuffer, NULL, 0, MIB, NULL);
    TELL_ERROR(clCreateBuffer, context, 0, 0, NULL);
    TELL_ERROR(clCreateBuffer, context, 0, SIZE_MAX, NULL);
    TELL_ERROR(clCreateBuffer, context, 0, 100 * (size_t)MIB, NULL);
    TELL_ERROR(clCreateBuffer, context, CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, MIB, NULL);
    TELL_ERROR(clCreateBuffer, context, CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS, MIB, NULL);
    TELL_ERROR(clCreateBuffer, context, CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR, MIB, host);
    TELL_ERROR(clCreateBuffer, context, (cl_mem_flags)1 << 50, MIB, NULL);
    TELL_ERROR(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, MIB, NULL);
    TELL_ERROR(clCreateBuffer, context, 0, MIB, host);
    TELL_ERROR(clCreateBufferWithProperties, context, unknown, 0, MIB, NULL);
    TELL_ERROR(clCreateSubBuffer, NULL, 0, CL_BUFFER_CREATE_TYPE_REGION, NULL);
    TELL_ERROR(clCreateImage, context, 0, &format, NULL, NULL);
    TELL_ERROR(clCreateImage2D, context, 0, NULL, 512, 512, 0, NULL);
    TELL_ERROR(clCreateImage2D, context, 0, &odd_format, 512, 512, 0, NULL);
    TELL_ERROR(clCreateImage2D, context, 0, &format, MIB, 1, 0, NULL);
    TELL_ERROR(clCreateImage2D, context, 0, &format, 0, 512, 0, NULL);
    TELL_ERROR(clCreateImage2D, context, CL_MEM_COPY_HOST_PTR, &format, 256, 256, 1025, host);
    TELL_ERROR(clCreatePipe, context, 0, KIB, KIB, NULL);
    TELL(clSVMAlloc(context, CL_MEM_READ_WRITE, 0, 0) != NULL);
    TELL(clSVMAlloc(context, CL_MEM_READ_WRITE, MIB, 3) != NULL);
    TELL(clSVMAlloc(context, CL_MEM_SVM_ATOMICS, MIB, 0) != NULL);
    TELL(clRetainMemObject(NULL));
    TELL(clReleaseMemObject(NULL));
}

/* The checkpoints give each device's MiB. */
static void two_devices(void)
{
    cl_device_id devices[MAX_DEVICES];
    home = open_shared_rig(devices, list_devices(devices));
    struct rig other = home;
    other.device = devices[1];
    home_queue = new_queue(&home, 0);
    cl_command_queue other_queue = new_queue(&other, 0);
    cl_mem only_there = blank_buffer(home.context, 0, 4, NULL);
    checkpoint("devices 0 0");
    cl_mem both = filled_buffer(0, MIB);
    fill(other_queue, only_there, NULL);
    checkpoint("devices 1 4");
    cl_kernel kernel = ramp_for(both);
    run_ramp(other_queue, kernel, MIB, NULL);
    checkpoint("devices 1 5");
    go_away();
    checkpoint("devices 0 4");
    may_return();
    run_ramp(other_queue, kernel, MIB, NULL);
    MUST(clFinish(other_queue));
    show("both", both);
}

static void count_devices(const char *label, cl_device_type type)
{
    cl_device_id found[MAX_DEVICES] = {0};
    cl_uint count = 0;
    const cl_int listed =
        clGetDeviceIDs(platform_of(home.device), type, MAX_DEVICES, found, &count);
    printf("%s: status %d, %u listed, ours first %d", label, listed, count,
           found[0] == home.device);
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)platform_of(home.device), 0};
    for (int given = 0; listed == CL_SUCCESS && given < 2; given++) {
        size_t size = 0;
        cl_int status = CL_SUCCESS;
        cl_context context =
            clCreateContextFromType(given ? properties : NULL, type, NULL, NULL, &status);
        MUST(status);
        MUST(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof found, found, &size));
        printf(", context of %zu with ours first %d", size / sizeof *found,
               found[0] == home.device);
        MUST(clReleaseContext(context));
    }
    putchar('\n');
}

static void visible_devices(void)
{
    count_devices("all", CL_DEVICE_TYPE_ALL);
    count_devices("default", CL_DEVICE_TYPE_DEFAULT);
    count_devices("gpu", CL_DEVICE_TYPE_GPU);
    TELL(clGetDeviceIDs(platform_of(home.device), CL_DEVICE_TYPE_ALL, 0, NULL, NULL));
    blank_buffer(home.context, 0, 1, NULL);
    checkpoint("placed");
}

const struct tenancy counted_cases[] = {
    {"kinds", kinds},
    {"lifetimes", lifetimes},
    {"shared-memory", shared_memory},
    {"host-memory", host_memory},
    {"churn", churn},
    {"invalid", invalid},
    {"two-devices", two_devices},
    {"visible-devices", visible_devices},
    {0},
};

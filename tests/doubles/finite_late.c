/* The finite driver's late allocation: an object takes its room at the first command that uses it.
 * Commands recorded in a command buffer are not seen. */
#include "finite.h"

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                          size_t size, void *host, ORDERING)
{
    return place_memory(queue, buffer)
               ? pocl.clEnqueueReadBuffer(queue, buffer, blocking, offset, size, host, wait_count,
                                          waits, event)
               : settings.refusal;
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, const void *host, ORDERING)
{
    return place_memory(queue, buffer)
               ? pocl.clEnqueueWriteBuffer(queue, buffer, blocking, offset, size, host, wait_count,
                                           waits, event)
               : settings.refusal;
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                          size_t to_offset, size_t size, ORDERING)
{
    return place_memory(queue, from) && place_memory(queue, to)
               ? pocl.clEnqueueCopyBuffer(queue, from, to, from_offset, to_offset, size, wait_count,
                                          waits, event)
               : settings.refusal;
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                          size_t pattern_size, size_t offset, size_t size, ORDERING)
{
    return place_memory(queue, buffer)
               ? pocl.clEnqueueFillBuffer(queue, buffer, pattern, pattern_size, offset, size,
                                          wait_count, waits, event)
               : settings.refusal;
}

static cl_int read_rectangle(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                             const size_t *origin, const size_t *host_origin, const size_t *region,
                             size_t row, size_t slice, size_t host_row, size_t host_slice,
                             void *host, ORDERING)
{
    return place_memory(queue, buffer)
               ? pocl.clEnqueueReadBufferRect(queue, buffer, blocking, origin, host_origin, region,
                                              row, slice, host_row, host_slice, host, wait_count,
                                              waits, event)
               : settings.refusal;
}

static cl_int write_rectangle(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                              const size_t *origin, const size_t *host_origin, const size_t *region,
                              size_t row, size_t slice, size_t host_row, size_t host_slice,
                              const void *host, ORDERING)
{
    return place_memory(queue, buffer)
               ? pocl.clEnqueueWriteBufferRect(queue, buffer, blocking, origin, host_origin, region,
                                               row, slice, host_row, host_slice, host, wait_count,
                                               waits, event)
               : settings.refusal;
}

static cl_int copy_rectangle(cl_command_queue queue, cl_mem from, cl_mem to,
                             const size_t *from_origin, const size_t *to_origin,
                             const size_t *region, size_t from_row, size_t from_slice,
                             size_t to_row, size_t to_slice, ORDERING)
{
    return place_memory(queue, from) && place_memory(queue, to)
               ? pocl.clEnqueueCopyBufferRect(queue, from, to, from_origin, to_origin, region,
                                              from_row, from_slice, to_row, to_slice, wait_count,
                                              waits, event)
               : settings.refusal;
}

static cl_int read_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                         const size_t *origin, const size_t *region, size_t row, size_t slice,
                         void *host, ORDERING)
{
    return place_memory(queue, image)
               ? pocl.clEnqueueReadImage(queue, image, blocking, origin, region, row, slice, host,
                                         wait_count, waits, event)
               : settings.refusal;
}

static cl_int write_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                          const size_t *origin, const size_t *region, size_t row, size_t slice,
                          const void *host, ORDERING)
{
    return place_memory(queue, image)
               ? pocl.clEnqueueWriteImage(queue, image, blocking, origin, region, row, slice, host,
                                          wait_count, waits, event)
               : settings.refusal;
}

static cl_int copy_image(cl_command_queue queue, cl_mem from, cl_mem to, const size_t *from_origin,
                         const size_t *to_origin, const size_t *region, ORDERING)
{
    return place_memory(queue, from) && place_memory(queue, to)
               ? pocl.clEnqueueCopyImage(queue, from, to, from_origin, to_origin, region,
                                         wait_count, waits, event)
               : settings.refusal;
}

static cl_int fill_image(cl_command_queue queue, cl_mem image, const void *colour,
                         const size_t *origin, const size_t *region, ORDERING)
{
    return place_memory(queue, image) ? pocl.clEnqueueFillImage(queue, image, colour, origin,
                                                                region, wait_count, waits, event)
                                      : settings.refusal;
}

static cl_int copy_image_to_buffer(cl_command_queue queue, cl_mem from, cl_mem to,
                                   const size_t *origin, const size_t *region, size_t offset,
                                   ORDERING)
{
    return place_memory(queue, from) && place_memory(queue, to)
               ? pocl.clEnqueueCopyImageToBuffer(queue, from, to, origin, region, offset,
                                                 wait_count, waits, event)
               : settings.refusal;
}

static cl_int copy_buffer_to_image(cl_command_queue queue, cl_mem from, cl_mem to, size_t offset,
                                   const size_t *origin, const size_t *region, ORDERING)
{
    return place_memory(queue, from) && place_memory(queue, to)
               ? pocl.clEnqueueCopyBufferToImage(queue, from, to, offset, origin, region,
                                                 wait_count, waits, event)
               : settings.refusal;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *global, const size_t *local, ORDERING)
{
    return place_arguments(queue, kernel)
               ? pocl.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local,
                                             wait_count, waits, event)
               : settings.refusal;
}

static cl_int task(cl_command_queue queue, cl_kernel kernel, ORDERING)
{
    return place_arguments(queue, kernel)
               ? pocl.clEnqueueTask(queue, kernel, wait_count, waits, event)
               : settings.refusal;
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags,
                        size_t offset, size_t size, ORDERING, cl_int *status)
{
    set_status(status, settings.refusal);
    return place_memory(queue, buffer)
               ? pocl.clEnqueueMapBuffer(queue, buffer, blocking, flags, offset, size, wait_count,
                                         waits, event, status)
               : NULL;
}

static void *map_image(cl_command_queue queue, cl_mem image, cl_bool blocking, cl_map_flags flags,
                       const size_t *origin, const size_t *region, size_t *row, size_t *slice,
                       ORDERING, cl_int *status)
{
    set_status(status, settings.refusal);
    return place_memory(queue, image)
               ? pocl.clEnqueueMapImage(queue, image, blocking, flags, origin, region, row, slice,
                                        wait_count, waits, event, status)
               : NULL;
}

static cl_int migrate(cl_command_queue queue, cl_uint count, const cl_mem *objects,
                      cl_mem_migration_flags flags, ORDERING)
{
    for (cl_uint i = 0; objects && i < count && !(flags & CL_MIGRATE_MEM_OBJECT_HOST); i++) {
        if (!place_memory(queue, objects[i])) {
            return settings.refusal;
        }
    }
    return pocl.clEnqueueMigrateMemObjects(queue, count, objects, flags, wait_count, waits, event);
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    const cl_int status = pocl.clSetKernelArg(kernel, index, size, value);
    if (status == CL_SUCCESS) {
        cl_mem memory = NULL;
        if (value && size == sizeof memory) {
            memcpy(&memory, value, size);
        }
        bind_argument(kernel, index, memory);
    }
    return status;
}

static cl_kernel started(cl_kernel kernel, cl_kernel original)
{
    if (kernel) {
        start_kernel(kernel, original);
    }
    return kernel;
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *status)
{
    return started(pocl.clCreateKernel(program, name, status), NULL);
}

static cl_kernel clone_kernel(cl_kernel original, cl_int *status)
{
    return started(pocl.clCloneKernel(original, status), original);
}

static cl_int create_kernels(cl_program program, cl_uint room, cl_kernel *kernels, cl_uint *count)
{
    cl_uint own_count = 0;
    count = count ? count : &own_count;
    const cl_int status = pocl.clCreateKernelsInProgram(program, room, kernels, count);
    for (cl_uint i = 0; status == CL_SUCCESS && kernels && i < *count; i++) {
        start_kernel(kernels[i], NULL);
    }
    return status;
}

void allocate_late(cl_icd_dispatch *table)
{
    table->clCloneKernel = clone_kernel;
    table->clCreateKernel = create_kernel;
    table->clCreateKernelsInProgram = create_kernels;
    table->clEnqueueCopyBuffer = copy_buffer;
    table->clEnqueueCopyBufferRect = copy_rectangle;
    table->clEnqueueCopyBufferToImage = copy_buffer_to_image;
    table->clEnqueueCopyImage = copy_image;
    table->clEnqueueCopyImageToBuffer = copy_image_to_buffer;
    table->clEnqueueFillBuffer = fill_buffer;
    table->clEnqueueFillImage = fill_image;
    table->clEnqueueMapBuffer = map_buffer;
    table->clEnqueueMapImage = map_image;
    table->clEnqueueMigrateMemObjects = migrate;
    table->clEnqueueNDRangeKernel = launch;
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueReadBufferRect = read_rectangle;
    table->clEnqueueReadImage = read_image;
    table->clEnqueueTask = task;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueWriteBufferRect = write_rectangle;
    table->clEnqueueWriteImage = write_image;
    table->clSetKernelArg = set_argument;
}

/* The finite driver's record of this process's memory objects, from creation to free. */
#include <pthread.h>

#include "finite.h"

typedef void memory_callback(cl_mem, void *);
typedef void svm_callback(cl_command_queue, cl_uint, void *[], void *);

/* A memory object or an SVM pointer. A view, such as a sub-buffer, has no bytes of its own. */
struct block {
    struct block *next;
    const void *handle;
    struct block *owner;
    uint64_t bytes;
    device_set placed;
};

struct binding {
    struct binding *next;
    cl_kernel kernel;
    cl_uint index;
    struct block *block;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *blocks;
static struct binding *bindings;

/* The block that has the bytes behind a handle. */
static struct block *find_owner(const void *handle)
{
    struct block *block = blocks;
    while (block && block->handle != handle) {
        block = block->next;
    }
    return block ? block->owner : NULL;
}

static bool place(struct block *block, device_set devices)
{
    const device_set missing = block ? devices & ~block->placed : 0;
    if (!missing) {
        return true;
    }
    if (!tally_charge(settings.tally, missing, block->bytes, settings.total)) {
        return false;
    }
    block->placed |= missing;
    return true;
}

/* Drops the bindings to a block, and those of a kernel. */
static void unbind(const struct block *block, cl_kernel kernel)
{
    for (struct binding **link = &bindings, *binding; (binding = *link);) {
        if (binding->block == block || binding->kernel == kernel) {
            *link = binding->next;
            free(binding);
        } else {
            link = &binding->next;
        }
    }
}

static void forget(const void *handle)
{
    pthread_mutex_lock(&lock);
    /* Views are newer than their owner, so the list gives them first. */
    for (struct block **link = &blocks, *block; (block = *link);) {
        if (block->handle != handle && block->owner->handle != handle) {
            link = &block->next;
            continue;
        }
        if (block->placed) {
            tally_refund(settings.tally, block->placed, block->bytes);
        }
        unbind(block, NULL);
        *link = block->next;
        free(block);
    }
    pthread_mutex_unlock(&lock);
}

/* `viewed` is the handle whose bytes this one shows, or NULL. */
static bool record(const void *handle, const void *viewed, uint64_t bytes, device_set devices)
{
    struct block *block = allocate(sizeof *block);
    pthread_mutex_lock(&lock);
    struct block *owner = viewed ? find_owner(viewed) : NULL;
    *block = (struct block){blocks, handle, owner ? owner : block, bytes, 0};
    blocks = block;
    const bool fits = viewed || place(block, devices);
    pthread_mutex_unlock(&lock);
    return fits;
}

bool place_memory(cl_command_queue queue, cl_mem memory)
{
    const device_set device = device_of_queue(queue);
    pthread_mutex_lock(&lock);
    const bool fits = place(find_owner(memory), device);
    pthread_mutex_unlock(&lock);
    return fits;
}

bool place_arguments(cl_command_queue queue, cl_kernel kernel)
{
    const device_set device = device_of_queue(queue);
    bool fits = true;
    pthread_mutex_lock(&lock);
    for (const struct binding *binding = bindings; binding && fits; binding = binding->next) {
        fits = binding->kernel != kernel || place(binding->block, device);
    }
    pthread_mutex_unlock(&lock);
    return fits;
}

static void add_binding(cl_kernel kernel, cl_uint index, struct block *block)
{
    struct binding *binding = allocate(sizeof *binding);
    *binding = (struct binding){bindings, kernel, index, block};
    bindings = binding;
}

void bind_argument(cl_kernel kernel, cl_uint index, const void *value)
{
    pthread_mutex_lock(&lock);
    struct binding *binding = bindings;
    while (binding && (binding->kernel != kernel || binding->index != index)) {
        binding = binding->next;
    }
    struct block *block = find_owner(value);
    if (binding) {
        binding->block = block;
    } else if (block) {
        add_binding(kernel, index, block);
    }
    pthread_mutex_unlock(&lock);
}

void start_kernel(cl_kernel kernel, cl_kernel original)
{
    pthread_mutex_lock(&lock);
    /* Any are those of a dead kernel that had the same address. */
    unbind(NULL, kernel);
    for (const struct binding *binding = bindings; binding; binding = binding->next) {
        if (binding->kernel == original) {
            add_binding(kernel, binding->index, binding->block);
        }
    }
    pthread_mutex_unlock(&lock);
}

static void on_free(cl_mem memory, void *data UNUSED)
{
    forget(memory);
}

/* Takes what PoCL has just created, and gives it back or refuses it. */
static cl_mem admit(cl_mem memory, cl_mem viewed, cl_int *status)
{
    if (!memory) {
        return NULL;
    }
    size_t size = 0;
    cl_context context = NULL;
    pocl.clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof size, &size, NULL);
    pocl.clGetMemObjectInfo(memory, CL_MEM_CONTEXT, sizeof context, &context, NULL);
    pocl.clSetMemObjectDestructorCallback(memory, on_free, NULL);
    const device_set devices = settings.late_allocation ? 0 : devices_of_context(context);
    const bool too_large = size > settings.largest;
    if (too_large || !record(memory, viewed, size, devices)) {
        pocl.clReleaseMemObject(memory);
        set_status(status, too_large ? CL_INVALID_BUFFER_SIZE : settings.refusal);
        return NULL;
    }
    return memory;
}

/* The newest callback is called first, and by then PoCL has freed the bytes. */
static cl_int set_destructor(cl_mem memory, memory_callback *callback, void *data)
{
    const cl_int status = pocl.clSetMemObjectDestructorCallback(memory, callback, data);
    return status ? status : pocl.clSetMemObjectDestructorCallback(memory, on_free, NULL);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *status)
{
    return admit(pocl.clCreateBuffer(context, flags, size, host, status), NULL, status);
}

static cl_mem create_buffer_from_list(cl_context context, const cl_mem_properties *list,
                                      cl_mem_flags flags, size_t size, void *host, cl_int *status)
{
    return admit(pocl.clCreateBufferWithProperties(context, list, flags, size, host, status), NULL,
                 status);
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                                const void *region, cl_int *status)
{
    return admit(pocl.clCreateSubBuffer(parent, flags, type, region, status), parent, status);
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *shape, void *host, cl_int *status)
{
    return admit(pocl.clCreateImage(context, flags, format, shape, host, status),
                 shape ? shape->buffer : NULL, status);
}

static cl_mem create_image_from_list(cl_context context, const cl_mem_properties *list,
                                     cl_mem_flags flags, const cl_image_format *format,
                                     const cl_image_desc *shape, void *host, cl_int *status)
{
    return admit(
        pocl.clCreateImageWithProperties(context, list, flags, format, shape, host, status),
        shape ? shape->buffer : NULL, status);
}

static cl_mem create_image_2d(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                              size_t width, size_t height, size_t pitch, void *host, cl_int *status)
{
    return admit(pocl.clCreateImage2D(context, flags, format, width, height, pitch, host, status),
                 NULL, status);
}

static cl_mem create_image_3d(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                              size_t width, size_t height, size_t depth, size_t row_pitch,
                              size_t slice_pitch, void *host, cl_int *status)
{
    return admit(pocl.clCreateImage3D(context, flags, format, width, height, depth, row_pitch,
                                      slice_pitch, host, status),
                 NULL, status);
}

static void svm_free(cl_context context, void *pointer)
{
    forget(pointer);
    pocl.clSVMFree(context, pointer);
}

static void *svm_allocate(cl_context context, cl_svm_mem_flags flags, size_t size,
                          cl_uint alignment)
{
    void *pointer =
        size <= settings.largest ? pocl.clSVMAlloc(context, flags, size, alignment) : NULL;
    if (pointer && !record(pointer, NULL, size, devices_of_context(context))) {
        svm_free(context, pointer);
        return NULL;
    }
    return pointer;
}

static void svm_free_all(cl_command_queue queue, cl_uint count, void *pointers[], void *data UNUSED)
{
    cl_context context = NULL;
    pocl.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    for (cl_uint i = 0; i < count; i++) {
        svm_free(context, pointers[i]);
    }
}

static cl_int enqueue_svm_free(cl_command_queue queue, cl_uint count, void *pointers[],
                               svm_callback *callback, void *data, ORDERING)
{
    return pocl.clEnqueueSVMFree(queue, count, pointers, callback ? callback : svm_free_all, data,
                                 wait_count, waits, event);
}

void count_memory(cl_icd_dispatch *table)
{
    table->clCreateBuffer = create_buffer;
    table->clCreateBufferWithProperties = create_buffer_from_list;
    table->clCreateImage = create_image;
    table->clCreateImage2D = create_image_2d;
    table->clCreateImage3D = create_image_3d;
    table->clCreateImageWithProperties = create_image_from_list;
    table->clCreateSubBuffer = create_sub_buffer;
    table->clEnqueueSVMFree = enqueue_svm_free;
    table->clSetMemObjectDestructorCallback = set_destructor;
    table->clSVMAlloc = svm_allocate;
    table->clSVMFree = svm_free;
}

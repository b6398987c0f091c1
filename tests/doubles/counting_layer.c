/* Somebody else's OpenCL layer. It adds each launch that it sees to the 64-bit count at the start
 * of the file that COUNTING_LAYER_FILE names. */
#include "double.h"

#include <CL/cl_layer.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

static cl_icd_dispatch layer;
static const cl_icd_dispatch *below;
static atomic_ullong *launches;

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *global, const size_t *local, ORDERING)
{
    ++*launches;
    return below->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local,
                                         wait_count, waits, event);
}

EXPORT cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                             size_t *param_value_size_ret)
{
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    return param_name == CL_LAYER_API_VERSION ? reply(&version, sizeof version, param_value_size,
                                                      param_value, param_value_size_ret)
                                              : CL_INVALID_VALUE;
}

EXPORT cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                          cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
    const char *path = getenv("COUNTING_LAYER_FILE");
    const int fd = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    insist(fd >= 0 && ftruncate(fd, sizeof *launches) == 0, "open COUNTING_LAYER_FILE");
    launches = mmap(NULL, sizeof *launches, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    insist(launches != MAP_FAILED, "map COUNTING_LAYER_FILE");
    close(fd);

    const cl_uint known = sizeof layer / sizeof(void *);
    *num_entries_ret = num_entries < known ? num_entries : known;
    memcpy(&layer, target_dispatch, *num_entries_ret * sizeof(void *));
    layer.clEnqueueNDRangeKernel = launch;
    below = target_dispatch;
    *layer_dispatch_ret = &layer;
    return CL_SUCCESS;
}

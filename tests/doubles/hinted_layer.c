/* Makes the driver below it one with cl_khr_priority_hints, which prints each hint that it gets. */
#include "double.h"

#include <CL/cl_layer.h>

static cl_icd_dispatch layer;
static const cl_icd_dispatch *below;

static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void *value,
                          size_t *size)
{
    static const char extensions[] = "cl_khr_priority_hints";
    return name == CL_DEVICE_EXTENSIONS ? reply(extensions, sizeof extensions, room, value, size)
                                        : below->clGetDeviceInfo(device, name, room, value, size);
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     const cl_queue_properties *list, cl_int *status)
{
    for (; list && list[0]; list += 2) {
        if (list[0] == CL_QUEUE_PRIORITY_KHR) {
            fprintf(stderr, "the driver got hint %d\n", (int)list[1]);
        }
    }
    return below->clCreateCommandQueueWithProperties(context, device, NULL, status);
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
    const cl_uint known = sizeof layer / sizeof(void *);
    *num_entries_ret = num_entries < known ? num_entries : known;
    memcpy(&layer, target_dispatch, *num_entries_ret * sizeof(void *));
    layer.clGetDeviceInfo = device_info;
    layer.clCreateCommandQueueWithProperties = create_queue;
    below = target_dispatch;
    *layer_dispatch_ret = &layer;
    return CL_SUCCESS;
}

/* What the shim knows of each device. Call without the client's lock. */
#pragma once

#include "client/client.h"
#include "shim/opencl/driver.h"
#include "shim/opencl/handles.h"

#define GT_CL_MOST_DEVICES 256

/* Lasts as long as the process. A sub-device shares the record of the device it is part of. */
struct gt_cl_device {
    struct gt_cl_handle entry;
    struct gt_device_info info;
    bool visible;     /* to this job */
    gt_bytes cap;     /* 0 for none */
    gt_bytes largest; /* the driver's limit on one allocation */
    bool attached;
    struct gt_lane *lane;
};

/* NULL if the driver does not know it. */
struct gt_cl_device *gt_cl_device_of(cl_device_id handle);

/* Made on first use. NULL if the device cannot be managed. */
struct gt_lane *gt_cl_device_lane(struct gt_cl_device *device);

/* Makes no lane. */
bool gt_cl_device_is(const struct gt_cl_device *device, const struct gt_lane *lane);

/* The distinct devices behind a context. */
struct gt_cl_devices {
    size_t count;
    cl_device_id handles[GT_MAX_LANES]; /* as the context has them, which may be sub-devices */
    struct gt_cl_device *records[GT_MAX_LANES];
};

/* False if the context is invalid, or cannot be managed. */
bool gt_cl_context_devices(cl_context context, struct gt_cl_devices *devices);

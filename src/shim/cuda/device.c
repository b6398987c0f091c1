/* Devices, and placement: a job that was placed sees only its own, and its cap as their size. */
#include "shim/cuda/device.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "wire/environment.h"

#define VISIBLE "CUDA_VISIBLE_DEVICES"

static struct gt_cu_device *_Atomic devices[GT_MAX_LANES];

struct gt_cu_device *gt_cu_device_known(CUdevice handle)
{
    return handle >= 0 && handle < GT_MAX_LANES ? devices[handle] : NULL;
}

static bool describe(CUdevice handle, struct gt_cu_device *device)
{
    *device = (struct gt_cu_device){.handle = handle};
    if (!gt_cu_active() || !gt_cuda_describe(&gt_cu, handle, &device->info)) {
        return false;
    }
    gt_cu_driver_in_use();
    gt_client_may_use(device->info.id, &device->cap);
    return true;
}

struct gt_cu_device *gt_cu_device_get(CUdevice handle)
{
    if (handle < 0 || handle >= GT_MAX_LANES || !gt_cu_active()) {
        return NULL;
    }
    if (!devices[handle]) {
        struct gt_cu_device *none = NULL;
        struct gt_cu_device *device = malloc(sizeof *device);
        if (!device || !describe(handle, device) ||
            !(device->lane = gt_client_lane(&device->info)) ||
            !atomic_compare_exchange_strong(&devices[handle], &none, device)) {
            free(device);
        }
    }
    return devices[handle];
}

CUresult hook_cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    const CUresult status = gt_cu_next.cuDeviceTotalMem_v2(bytes, device);
    struct gt_cu_device described;
    if (status == CUDA_SUCCESS && getenv(GT_ENV_DEVICES) && describe(device, &described) &&
        described.cap > 0) {
        *bytes = GT_MIN(*bytes, described.cap);
    }
    return status;
}

/* The id in `placed` that an entry names, by position or by its beginning. */
static const char *find_placed(const char *placed, const char *entry, size_t length)
{
    char *end = NULL;
    const long position = strtol(entry, &end, 10);
    for (long i = 0; *placed && length > 0; i++) {
        if (end == entry + length ? i == position : strncmp(placed, entry, length) == 0) {
            return placed;
        }
        placed += strcspn(placed, ",");
        placed += *placed == ',';
    }
    return NULL;
}

/* A rank of an MPI job has only its share of the job's. False if it was not placed. */
static bool list_placed(char *placed, size_t size)
{
    const char *own = getenv(GT_ENV_DEVICES);
    const char *cards = getenv(GT_ENV_CUDA_DEVICES);
    *placed = '\0';
    for (const char *id = own && cards ? cards : ""; *id; id += *id == ',') {
        const size_t length = strcspn(id, ",");
        if (memmem(own, strlen(own), id, length)) {
            gt_append(placed, size, "%s%.*s", *placed ? "," : "", (int)length, id);
        }
        id += length;
    }
    return own && cards;
}

/*
 * Scripts and launchers set the variable themselves, and by "0" they mean the first device that
 * they can see. As in CUDA, an entry that names nothing ends the list.
 */
static void keep_to_placement(void)
{
    char placed[GT_MAX_LANES * GT_DEVICE_ID_SIZE];
    const char *wanted = getenv(VISIBLE);
    if (!list_placed(placed, sizeof placed)) {
        return;
    }
    char list[GT_MAX_LANES * GT_DEVICE_ID_SIZE] = "";
    for (const char *entry = wanted ? wanted : placed; *entry; entry += *entry == ',') {
        const size_t length = strcspn(entry, ",");
        const char *id = find_placed(placed, entry, length);
        if (!id) {
            if (*entry != '-') { /* the usual way to ask for no device */
                gt_warn(VISIBLE " names '%.*s', which is none of the job's devices (%s); positions "
                                "count those from 0, and --gpus asks for more",
                        (int)length, entry, placed);
            }
            break;
        }
        gt_append(list, sizeof list, "%s%.*s", *list ? "," : "", (int)strcspn(id, ","), id);
        entry += length;
    }
    if (!wanted || strcmp(wanted, list) != 0) {
        setenv(VISIBLE, list, 1);
    }
}

CUresult hook_cuInit(unsigned flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, keep_to_placement);
    return gt_cu_next.cuInit(flags);
}

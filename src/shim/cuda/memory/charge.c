#include "shim/cuda/memory/charge.h"

#include "shim/cuda/memory/checkpoint.h"
#include "shim/cuda/memory/graph.h"
#include "shim/cuda/memory/overhead.h"
#include "shim/cuda/memory/pool.h"

#define PAGE (2 * GT_MIB)
#define LARGEST (UINT64_MAX / 4)
#define MOST_CHARGES 2
#define MOST_GUESSES 4

struct gt_list gt_cu_charges = {&gt_cu_charges, &gt_cu_charges};

static bool all_pinned;
static unsigned in_driver;
static uint64_t attempts;

gt_bytes gt_cu_footprint(gt_bytes bytes)
{
    return bytes <= PAGE / 2 ? bytes : (GT_MIN(bytes, LARGEST) + PAGE - 1) / PAGE * PAGE;
}

uint64_t gt_cu_allocation_clock(unsigned *under_way)
{
    *under_way = in_driver;
    return attempts;
}

static void pin(struct gt_allocation *allocation)
{
    gt_ledger_pin(allocation, all_pinned || !gt_cu_may_checkpoint());
}

void gt_cu_pin_everything(void)
{
    if (!all_pinned) {
        all_pinned = true;
        GT_LIST_EACH (struct gt_cu_charge, charge, &gt_cu_charges, link) {
            pin(&charge->allocation);
        }
    }
}

static void enlist(struct gt_cu_charge *charge, struct gt_cu_device *device, gt_bytes bytes)
{
    if (!charge->device) {
        gt_list_append(&gt_cu_charges, &charge->link);
    }
    charge->device = device;
    charge->bytes = bytes;
}

void gt_cu_charge_set(struct gt_cu_charge *charge, struct gt_cu_device *device, gt_bytes bytes)
{
    if (bytes == 0 && charge->device) {
        gt_ledger_release(&charge->allocation);
        gt_list_remove(&charge->link);
        *charge = (struct gt_cu_charge){0};
    } else if (bytes != charge->bytes && !charge->allocation.away) {
        enlist(charge, device, bytes);
        gt_ledger_count(device->lane, &charge->allocation, bytes);
        pin(&charge->allocation);
    }
}

gt_bytes gt_cu_counted_on(const struct gt_cu_device *device)
{
    gt_bytes counted = 0;
    GT_LIST_EACH (const struct gt_cu_charge, charge, &gt_cu_charges, link) {
        counted += charge->device == device ? charge->allocation.bytes : 0;
    }
    return counted;
}

/* Gives up what the driver too would, before it refused. Returns whether that was anything. */
static bool make_own_room(const struct gt_cu_request *request, enum gt_verdict verdict)
{
    struct gt_cu_device *device = request->device;
    const gt_bytes before = gt_cu_counted_on(device);
    GT_LIST_EACH (struct gt_cu_charge, charge, &gt_cu_charges, link) {
        if (charge->pageable && charge->device == device && verdict != GT_VERDICT_OVER_CAP) {
            gt_ledger_release(&charge->allocation);
        }
    }
    gt_client_unlock();
    gt_cu_pools_trim(device);
    gt_cu_graphs_trim(device);
    gt_cu_overhead_measure(device, GT_CU_MEASURE_NOW);
    gt_client_lock();
    return gt_cu_counted_on(device) < before;
}

/* WITH the lock. Returns whether the driver is to be asked. */
static bool take_room(struct gt_cu_request *request)
{
    struct gt_lane *lane = request->device->lane;
    request->charges++;
    request->retry = (struct gt_retry){0};
    enum gt_verdict verdict = gt_ledger_charge(lane, &request->allocation, request->bytes);
    if (request->guessed || (request->pageable && verdict != GT_VERDICT_OVER_CAP)) {
        request->charges += verdict == GT_VERDICT_GRANTED ? 0 : MOST_GUESSES;
        verdict = GT_VERDICT_GRANTED;
    } else if (verdict != GT_VERDICT_GRANTED && make_own_room(request, verdict)) {
        verdict = gt_ledger_charge(lane, &request->allocation, request->bytes);
    }
    pin(&request->allocation);
    gt_ledger_explain(lane, request->bytes, verdict);
    return verdict == GT_VERDICT_GRANTED;
}

/* WITH the lock. The device has less room than the daemon knew, or the call needs more. */
static bool try_again(struct gt_cu_request *request)
{
    if (gt_ledger_retry(&request->allocation, &request->retry)) {
        return true;
    }
    if (request->charges >= (request->guessed ? MOST_GUESSES : MOST_CHARGES)) {
        return false;
    }
    gt_ledger_release(&request->allocation);
    request->bytes = request->guessed ? 2 * request->bytes
                                      : GT_MAX(request->bytes, gt_cu_footprint(request->asked));
    make_own_room(request, GT_VERDICT_FULL);
    return request->bytes > 0 && take_room(request);
}

bool gt_cu_attempt(struct gt_cu_request *request)
{
    const bool first = !request->tried;
    request->tried = true;
    if (!request->device) {
        return first;
    }
    if (first) {
        gt_cu_pools_recount();
        gt_cu_overhead_measure(request->device, GT_CU_MEASURE_IF_OLD);
        request->status = CUDA_ERROR_OUT_OF_MEMORY;
    } else if (request->status != CUDA_ERROR_OUT_OF_MEMORY) {
        return false;
    }
    gt_client_lock();
    in_driver -= request->in_driver;
    request->in_driver = first ? request->bytes == 0 || take_room(request) : try_again(request);
    in_driver += request->in_driver;
    attempts++;
    gt_client_unlock();
    return request->in_driver;
}

/* Without telling the ledger, so that the room is never free in between, nor counted twice. */
static void hand_over(struct gt_cu_request *request, struct gt_cu_charge *charge)
{
    pin(&request->allocation);
    if (charge->allocation.lane) {
        charge->allocation.bytes += request->allocation.bytes;
    } else {
        charge->allocation = request->allocation;
    }
    charge->pageable = request->pageable;
    enlist(charge, request->device, request->pageable ? request->bytes : charge->allocation.bytes);
    request->allocation = (struct gt_allocation){0};
}

CUresult gt_cu_request_end(struct gt_cu_request *request, struct gt_cu_charge *charge,
                           gt_bytes bytes)
{
    struct gt_cu_device *device = request->device;
    if (!device) {
        return gt_cu_result(request->call, request->status);
    }
    gt_client_lock();
    in_driver -= request->in_driver;
    const bool kept = charge && request->status == CUDA_SUCCESS;
    if (kept && bytes > 0 && !request->allocation.away && !charge->allocation.away) {
        hand_over(request, charge);
    }
    gt_ledger_release(&request->allocation);
    if (kept) {
        gt_cu_charge_set(charge, device, bytes);
    }
    gt_client_unlock();
    if (request->status == CUDA_ERROR_OUT_OF_MEMORY) {
        gt_track_shortage(&(struct gt_shortage){.call = request->call,
                                                .error = "CUDA_ERROR_OUT_OF_MEMORY",
                                                .bytes = request->asked,
                                                .lane = device->lane});
    }
    return request->status;
}

CUresult hook_cuMemGetInfo_v2(size_t *available, size_t *total)
{
    const CUresult status = gt_cu_next.cuMemGetInfo_v2(available, total);
    CUdevice number = -1;
    struct gt_cu_device *device =
        status == CUDA_SUCCESS && gt_cu.cuCtxGetDevice(&number) == CUDA_SUCCESS
            ? gt_cu_device_get(number)
            : NULL;
    if (!device || device->cap == 0) {
        return status;
    }
    gt_cu_pools_recount();
    gt_cu_overhead_measure(device, GT_CU_MEASURE_IF_OLD);
    gt_client_lock();
    const gt_bytes counted = gt_cu_counted_on(device);
    gt_client_unlock();
    const gt_bytes left = device->cap - GT_MIN(counted, device->cap);
    if (available) {
        /* All of which can be had in one allocation. */
        *available = GT_MIN(*available, left > PAGE / 2 ? left / PAGE * PAGE : left);
    }
    if (total) {
        *total = GT_MIN(*total, device->cap);
    }
    return status;
}

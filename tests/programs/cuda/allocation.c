/* Every way to get device memory. */
#include "common.h"

const char *const way_names[WAYS] = {
    "plain", "pitched", "managed", "async", "pool", "virtual", "graph", "array", "mipmap",
};

static CUmemLocation here(void)
{
    CUmemLocation location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    MUST(cu.CtxGetDevice(&location.id));
    return location;
}

/* Rows that are a little narrower than their pitch, so that the padding has to be counted. */
static CUresult get_pitched(struct allocation *made)
{
    enum {
        PITCH = 2048
    };
    size_t pitch = 0;
    return cu.MemAllocPitch_v2(&made->address, &pitch, PITCH - 256, made->size / PITCH, 4);
}

static CUresult get_from_pool(struct allocation *made, CUstream stream)
{
    const CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = here()};
    MUST(cu.MemPoolCreate(&made->pool, &properties));
    const CUresult status =
        cu.MemAllocFromPoolAsync(&made->address, made->size, made->pool, stream);
    if (status != CUDA_SUCCESS) {
        MUST(cu.MemPoolDestroy(made->pool));
    }
    return status;
}

/* The handle is released at once, so that only the mapping keeps the memory. */
static CUresult get_virtual(struct allocation *made)
{
    const CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = here()};
    const CUmemAccessDesc access = {here(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle = 0;
    const CUresult status = cu.MemCreate(&handle, made->size, &properties, 0);
    if (status == CUDA_SUCCESS) {
        MUST(cu.MemAddressReserve(&made->address, made->size, 0, 0, 0));
        MUST(cu.MemMap(made->address, made->size, 0, handle, 0));
        MUST(cu.MemSetAccess(made->address, made->size, &access, 1));
        MUST(cu.MemRelease(handle));
    }
    return status;
}

static CUresult get_from_graph(struct allocation *made, CUstream stream)
{
    CUDA_MEM_ALLOC_NODE_PARAMS request = {{CU_MEM_ALLOCATION_TYPE_PINNED, .location = here()},
                                          .bytesize = made->size};
    CUgraph graph = NULL;
    CUgraphNode node = NULL;
    MUST(cu.GraphCreate(&graph, 0));
    CUresult status = cu.GraphAddMemAllocNode(&node, graph, NULL, 0, &request);
    if (status == CUDA_SUCCESS) {
        status = cu.GraphInstantiateWithFlags(&made->graph, graph, 0);
    }
    if (status == CUDA_SUCCESS) {
        status = cu.GraphLaunch(made->graph, stream);
    }
    if (status != CUDA_SUCCESS && made->graph) {
        MUST(cu.GraphExecDestroy(made->graph));
    }
    MUST(cu.GraphDestroy(graph));
    made->address = request.dptr;
    return status;
}

static CUresult get_array(struct allocation *made)
{
    enum {
        WIDTH = 8192,
        ELEMENT = 16
    };
    const CUDA_ARRAY3D_DESCRIPTOR shape = {WIDTH, made->size / WIDTH / ELEMENT,
                                           .Format = CU_AD_FORMAT_UNSIGNED_INT32, .NumChannels = 4};
    return made->way == ARRAY ? cu.Array3DCreate_v2(&made->array, &shape)
                              : cu.MipmappedArrayCreate(&made->mipmap, &shape, 1);
}

CUresult acquire(struct allocation *made, enum way way, size_t size, CUstream stream)
{
    *made = (struct allocation){.way = way, .size = size};
    switch (way) {
    case PLAIN:
        return cu.MemAlloc_v2(&made->address, size);
    case PITCHED:
        return get_pitched(made);
    case MANAGED:
        return cu.MemAllocManaged(&made->address, size, CU_MEM_ATTACH_GLOBAL);
    case ASYNC:
        return cu.MemAllocAsync(&made->address, size, stream);
    case POOL:
        return get_from_pool(made, stream);
    case VIRTUAL:
        return get_virtual(made);
    case GRAPH:
        return get_from_graph(made, stream);
    default:
        return get_array(made);
    }
}

void release(struct allocation *allocation, CUstream stream)
{
    switch (allocation->way) {
    case ASYNC:
    case POOL:
    case GRAPH:
        MUST(cu.MemFreeAsync(allocation->address, stream));
        MUST(cu.StreamSynchronize(stream));
        if (allocation->pool) {
            MUST(cu.MemPoolDestroy(allocation->pool));
        }
        if (allocation->graph) {
            MUST(cu.GraphExecDestroy(allocation->graph));
            MUST(cu.DeviceGraphMemTrim(here().id));
        }
        break;
    case VIRTUAL:
        MUST(cu.StreamSynchronize(stream));
        MUST(cu.MemUnmap(allocation->address, allocation->size));
        MUST(cu.MemAddressFree(allocation->address, allocation->size));
        break;
    case ARRAY:
        MUST(cu.ArrayDestroy(allocation->array));
        break;
    case MIPMAP:
        MUST(cu.MipmappedArrayDestroy(allocation->mipmap));
        break;
    default:
        MUST(cu.MemFree_v2(allocation->address));
    }
    allocation->size = 0;
}

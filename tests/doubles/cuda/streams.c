/* Streams, host functions, and waiting for and writing values. */
#include "memory.h"
#include "work.h"

enum {
    GREATEST_PRIORITY = -5,
};

struct stream *new_stream(struct context *context, unsigned flags, int priority)
{
    struct stream *stream = NEW(stream, STREAM, context);
    stream->flags = flags;
    stream->priority = priority > 0                   ? 0
                       : priority < GREATEST_PRIORITY ? GREATEST_PRIORITY
                                                      : priority;
    return stream;
}

bool is_blocking(const struct stream *stream)
{
    return !(stream->flags & CU_STREAM_NON_BLOCKING);
}

static bool is_default(CUstream handle)
{
    return (uintptr_t)handle <= 2;
}

static struct stream *own_stream(struct context *context)
{
    EACH (stream, stream, STREAM) {
        if (stream->object.context == context && stream->thread == caller.serial) {
            return stream;
        }
    }
    struct stream *stream = new_stream(context, 0, 0);
    stream->thread = caller.serial;
    return stream;
}

CUresult find_stream(CUstream handle, struct stream **stream)
{
    if (!is_default(handle)) {
        REQUIRE(is_live(handle, STREAM), INVALID_HANDLE);
        *stream = handle;
        return CUDA_SUCCESS;
    }
    struct context *context = current_context();
    TRY(check_context(context));
    const bool own = handle ? (uintptr_t)handle == 2 : caller.per_thread;
    *stream = own ? own_stream(context) : context->legacy;
    return CUDA_SUCCESS;
}

CUresult use_stream(CUstream handle, struct stream **stream)
{
    TRY(find_stream(handle, stream));
    const struct context *context = (*stream)->object.context;
    TRY(context->sticky);
    return *stream == context->legacy
               ? conflict_with_captures(context, true, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
               : CUDA_SUCCESS;
}

CUresult submit(CUstream handle, const struct command *command)
{
    struct stream *stream = NULL;
    TRY(use_stream(handle, &stream));
    if (stream->capture) {
        return capture_command(stream, command);
    }
    enqueue(stream, command);
    return CUDA_SUCCESS;
}

CUresult CtxGetStreamPriorityRange(int *least, int *greatest)
{
    if (least) {
        *least = 0;
    }
    if (greatest) {
        *greatest = GREATEST_PRIORITY;
    }
    return CUDA_SUCCESS;
}

CUresult StreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    REQUIRE(stream && flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE);
    *stream = new_stream(current_context(), flags, priority);
    return CUDA_SUCCESS;
}

CUresult StreamCreate(CUstream *stream, unsigned flags)
{
    return StreamCreateWithPriority(stream, flags, 0);
}

CUresult StreamDestroy_v2(CUstream stream)
{
    REQUIRE(!is_default(stream) && is_live(stream, STREAM), INVALID_HANDLE);
    if (stream->capture && stream->capture->origin == stream) {
        CUgraph lost = NULL;
        stream->capture->invalidated = true;
        stream->capture->thread = caller.serial;
        StreamEndCapture(stream, &lost);
    }
    stream->capture = NULL;
    stream->object.live = false;
    if (!stream->head) {
        recycle(&stream->object);
    }
    return CUDA_SUCCESS;
}

#define DEFINE_QUERY(name, type, value)                   \
    CUresult name(CUstream handle, __typeof__(type) *out) \
    {                                                     \
        struct stream *stream = NULL;                     \
        REQUIRE(out, INVALID_VALUE);                      \
        TRY(find_stream(handle, &stream));                \
        *out = (value);                                   \
        return CUDA_SUCCESS;                              \
    }

DEFINE_QUERY(StreamGetPriority, int, stream->priority)
DEFINE_QUERY(StreamGetFlags, unsigned, stream->flags)
DEFINE_QUERY(StreamGetId, unsigned long long, stream->object.id)
DEFINE_QUERY(StreamGetDevice, CUdevice, stream->object.context->device)
DEFINE_QUERY(StreamGetCtx, CUcontext, stream->object.context)

CUresult StreamGetCtx_v2(CUstream handle, CUcontext *context, CUgreenCtx *green)
{
    if (green) {
        *green = NULL;
    }
    return StreamGetCtx(handle, context);
}

static CUresult use_uncaptured(CUstream handle, struct stream **stream)
{
    TRY(use_stream(handle, stream));
    return (*stream)->capture
               ? invalidate((*stream)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                            "the stream is being captured")
               : CUDA_SUCCESS;
}

CUresult StreamQuery(CUstream handle)
{
    struct stream *stream = NULL;
    TRY(use_uncaptured(handle, &stream));
    return passed(mark_now(stream)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult StreamSynchronize(CUstream handle)
{
    struct stream *stream = NULL;
    TRY(use_uncaptured(handle, &stream));
    const struct context *context = stream->object.context;
    await_mark(mark_now(stream));
    trim_pools();
    return context->sticky;
}

CUresult StreamAddCallback(CUstream handle, CUstreamCallback callback, void *data, unsigned flags)
{
    struct stream *stream = NULL;
    REQUIRE(callback && flags == 0, INVALID_VALUE);
    TRY(use_uncaptured(handle, &stream));
    return submit(handle, &(struct command){HOST_CALL, .host = {NULL, callback, handle, data}});
}

CUresult LaunchHostFunc(CUstream handle, CUhostFn function, void *data)
{
    REQUIRE(function, INVALID_VALUE);
    return submit(handle, &(struct command){HOST_CALL, .host = {function, NULL, handle, data}});
}

bool value_arrived(const struct value *value)
{
    const void *word = contents_at(value->address);
    const bool wide = value->size == sizeof(uint64_t);
    const uint64_t found = wide ? *(const _Atomic uint64_t *)word : *(const _Atomic uint32_t *)word;
    switch (value->comparison & 3) {
    case CU_STREAM_WAIT_VALUE_GEQ:
        return wide ? (int64_t)(found - value->value) >= 0 : (int32_t)(found - value->value) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ:
        return found == value->value;
    case CU_STREAM_WAIT_VALUE_AND:
        return found & value->value;
    default:
        return ~(found | value->value) & (wide ? UINT64_MAX : UINT32_MAX);
    }
}

void write_value(const struct value *value)
{
    void *word = contents_at(value->address);
    if (value->size == sizeof(uint64_t)) {
        *(_Atomic uint64_t *)word = value->value;
    } else {
        *(_Atomic uint32_t *)word = (uint32_t)value->value;
    }
}

static CUresult submit_value(CUstream handle, enum command_kind kind, struct value value)
{
    REQUIRE(value.address % value.size == 0 && reachable(value.address, value.size), INVALID_VALUE);
    return submit(handle, &(struct command){kind, .value = value});
}

#define DEFINE_VALUE(name, kind, type)                                                          \
    CUresult name(CUstream handle, CUdeviceptr address, type value, unsigned flags)             \
    {                                                                                           \
        return submit_value(handle, kind, (struct value){address, value, sizeof value, flags}); \
    }

DEFINE_VALUE(StreamWaitValue32, WAIT_VALUE, uint32_t)
DEFINE_VALUE(StreamWaitValue32_v2, WAIT_VALUE, uint32_t)
DEFINE_VALUE(StreamWaitValue64, WAIT_VALUE, uint64_t)
DEFINE_VALUE(StreamWaitValue64_v2, WAIT_VALUE, uint64_t)
DEFINE_VALUE(StreamWriteValue32, WRITE_VALUE, uint32_t)
DEFINE_VALUE(StreamWriteValue32_v2, WRITE_VALUE, uint32_t)
DEFINE_VALUE(StreamWriteValue64, WRITE_VALUE, uint64_t)
DEFINE_VALUE(StreamWriteValue64_v2, WRITE_VALUE, uint64_t)

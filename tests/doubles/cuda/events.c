/* Events. One is a mark in a stream, or a place in a capture. */
#include "memory.h"
#include "work.h"

CUresult EventCreate(CUevent *event, unsigned flags)
{
    REQUIRE(event && flags < 8, INVALID_VALUE);
    *event = NEW(event, EVENT, current_context());
    (*event)->flags = flags;
    return CUDA_SUCCESS;
}

CUresult EventDestroy_v2(CUevent event)
{
    REQUIRE(is_live(event, EVENT), INVALID_HANDLE);
    recycle(&event->object);
    return CUDA_SUCCESS;
}

CUresult EventRecord(CUevent event, CUstream handle)
{
    struct stream *stream = NULL;
    TRY(use_stream(handle, &stream));
    REQUIRE(is_live(event, EVENT) && event->object.context == stream->object.context,
            INVALID_HANDLE);
    if (stream->capture) {
        REQUIRE(!stream->capture->invalidated, STREAM_CAPTURE_INVALIDATED);
        event->capture_id = stream->capture->capture_id;
        event->tips = stream->tips;
    } else {
        event->capture_id = 0;
        enqueue(stream, &(struct command){RECORD, .event = event});
    }
    return CUDA_SUCCESS;
}

CUresult EventRecordWithFlags(CUevent event, CUstream handle, unsigned flags)
{
    REQUIRE(flags == 0, NOT_SUPPORTED);
    return EventRecord(event, handle);
}

static CUresult check_uncaptured(const struct event *event)
{
    REQUIRE(is_live(event, EVENT), INVALID_HANDLE);
    if (!event->capture_id) {
        return event->object.context->sticky;
    }
    static const char what[] = "the event was last recorded in a capture";
    struct graph *capture = capture_with_id(event->capture_id);
    return capture ? invalidate(capture, CUDA_ERROR_CAPTURED_EVENT, what)
                   : violation(CUDA_ERROR_INVALID_VALUE, what);
}

CUresult EventQuery(CUevent event)
{
    TRY(check_uncaptured(event));
    return passed(event->mark) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult EventSynchronize(CUevent event)
{
    TRY(check_uncaptured(event));
    const struct context *context = event->object.context;
    await_mark(event->mark);
    trim_pools();
    return context->sticky;
}

CUresult EventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end)
{
    REQUIRE(milliseconds, INVALID_VALUE);
    TRY(check_uncaptured(start));
    TRY(check_uncaptured(end));
    REQUIRE(start->mark.stream && end->mark.stream && start->object.context == end->object.context,
            INVALID_HANDLE);
    REQUIRE(!((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING), INVALID_HANDLE);
    REQUIRE(passed(start->mark) && passed(end->mark), NOT_READY);
    *milliseconds = (float)(end->time - start->time) / (float)MILLISECOND;
    return CUDA_SUCCESS;
}

CUresult EventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    return EventElapsedTime_v2(milliseconds, start, end);
}

CUresult StreamWaitEvent(CUstream handle, CUevent event, unsigned flags)
{
    struct stream *stream = NULL;
    TRY(use_stream(handle, &stream));
    REQUIRE(is_live(event, EVENT), INVALID_HANDLE);
    REQUIRE(flags == 0, NOT_SUPPORTED);
    if (stream->capture || event->capture_id) {
        return capture_wait(stream, event);
    }
    enqueue(stream, &(struct command){WAIT_EVENT, .mark = event->mark});
    return CUDA_SUCCESS;
}

// Events, and the waits between streams.
#include <stdlib.h>
#include <time.h>

#include "driver.h"

enum { UNTIMED = 2, EVENT_FLAGS = 7 };

struct Event {
  Mark mark;
  Graph *capture; // that it was last recorded in
  bool timed;
  double milliseconds;
};

// The event may have been destroyed since, or recorded again.
static CUresult stamp(const Work *work) {
  Event *event = work->data;
  if (!handle_is(EVENT, event)) return CUDA_SUCCESS;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  event->milliseconds = (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(Event **out, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  if (flags > EVENT_FLAGS) return refuse(CUDA_ERROR_INVALID_VALUE, "unknown flags");
  *out = zeroed(sizeof **out);
  (*out)->timed = !(flags & UNTIMED);
  handle_add(EVENT, *out);
  driver.count.live_events++;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(Event *event) {
  ENTER(NEEDS_INIT);
  TRY(handle_check(EVENT, event));
  handle_remove(event);
  free(event);
  driver.count.live_events--;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(Event *event, Stream *stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(handle_check(EVENT, event));
  TRY(resolve_stream(&stream));
  event->capture = stream->capture;
  event->mark = (Mark){stream, stream->queued};
  if (stream->capture) return CUDA_SUCCESS;
  submit(stream, &(Work){.run = stamp, .data = event});
  event->mark = end_of(stream);
  return CUDA_SUCCESS;
}

static CUresult check_for_host(const Event *event) {
  TRY(handle_check(EVENT, event));
  if (event->capture) return refuse(CUDA_ERROR_CAPTURED_EVENT, "it was recorded in a capture");
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(Event *event) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_for_host(event));
  return poll_mark(event->mark);
}

CUresult cuEventSynchronize(Event *event) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_for_host(event));
  driver.count.synchronizations++;
  return reach(event->mark);
}

CUresult cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_for_host(start));
  TRY(check_for_host(end));
  if (!start->timed || !end->timed || !start->mark.stream || !end->mark.stream)
    return refuse(CUDA_ERROR_INVALID_HANDLE, "an event is untimed, or was never recorded");
  if (!is_reached(start->mark) || !is_reached(end->mark)) return CUDA_ERROR_NOT_READY;
  *milliseconds = (float)(end->milliseconds - start->milliseconds);
  return CUDA_SUCCESS;
}

// A stream that waits for a captured event joins the capture. The graph keeps its nodes in the
// order they were issued, which satisfies every such wait.
CUresult cuStreamWaitEvent(Stream *stream, Event *event, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  if (flags) return refuse(CUDA_ERROR_INVALID_VALUE, "flags are not simulated");
  TRY(handle_check(EVENT, event));
  TRY(resolve_stream(&stream));
  if (!event->mark.stream) return CUDA_SUCCESS;
  if (stream->capture && stream->capture != event->capture)
    return spoil_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  if (event->capture && event->capture != event->mark.stream->capture) return check_for_host(event);
  stream->capture = event->capture;
  if (!stream->capture) submit(stream, &(Work){.after = event->mark});
  return CUDA_SUCCESS;
}

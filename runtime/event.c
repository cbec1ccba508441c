#include "runtime/event.h"

#include "base/error.h"

#include <stdbool.h>

// Every platform so far ends a call before xrt_execute returns, so one event serves all calls.
struct xrt_event {
  bool ready;
};

static const xrt_event ready = {true};

xrt_event *event_ready(void) { return (xrt_event *)&ready; }

int xrt_event_is_ready(const xrt_event *event) { return event && event->ready; }

xrt_error *xrt_event_wait(xrt_event *event) {
  if (!event) return error_new(XRT_INVALID_ARGUMENT, "xrt_event_wait: expected an event, got NULL");
  return NULL;
}

void xrt_event_release(xrt_event *event) { (void)event; }

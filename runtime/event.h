// Events.
#pragma once

#include "xrt.h"

struct xrt_event {
  xrt_client *client; // retained; NULL if the call has ended
  void *handle;       // the platform's
};

// The event of a call that has ended without an error. It needs no allocation.
xrt_event *event_ready(void);

// Events.
#pragma once

#include "xrt.h"

// The event of a call that has ended without an error. It needs no allocation.
xrt_event *event_ready(void);

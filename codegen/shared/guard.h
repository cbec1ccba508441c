// Keeps LLVM from ending the process, which is what it does when it is out of memory or of ideas.
#pragma once

#include "base/error.h"

#include <stdbool.h>

// A thread's stack, and the addresses that the C library sets aside for its allocations.
enum { GUARD_THREAD_BYTES = 80 << 20 };

// Whether the process could now take that many bytes, and what LLVM takes whatever it does. An
// allocation that fails within LLVM cannot be survived, so this is asked before each piece of work.
bool guard_has_room(size_t bytes);
// The same, as an error.
XRT_MUST_USE xrt_error *guard_expect_room(size_t bytes);

// Runs work that calls LLVM, and turns a fatal error there into ours. `*is_wrecked` is then set:
// what LLVM was working on is in no state to be used or freed.
XRT_MUST_USE xrt_error *guard_run(xrt_error *(*work)(void *context), void *context,
                                  bool *is_wrecked);
// Once, before the first of those.
void guard_install(void);

// A thread that runs errands one after the other. It starts with the first, and sleeps when there
// is none. The child of a fork has none of its parent's errands.
#pragma once

#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>

typedef struct background background;

typedef struct errand {
  void (*run)(struct errand *self); // which may free it
  struct errand *next;
} errand;

XRT_MUST_USE xrt_error *background_create(background **out);
// It has no errands left, but perhaps the one that calls this.
void background_destroy(background *b);

// False if the system refuses the thread.
bool background_add(background *b, errand *e);
// Waits until errands have brought `*count` to 0. False if none is left that could: after a fork.
bool background_await(background *b, const atomic_uint *count);
bool background_is_idle(background *b);
bool background_is_this_thread(background *b);

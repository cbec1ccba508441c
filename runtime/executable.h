// An executable: a program, its code, what it owns, and the workspaces of its calls.
#pragma once

#include "runtime/workspace.h"

enum { IDLE_WORKSPACES = 64 };

typedef struct possession {
  void *thing;
  void (*release)(void *thing);
} possession;

struct xrt_executable {
  errand farewell; // first, so that it leads back here. See xrt_executable_release
  xrt_client *client;
  arena arena; // holds the program
  program program;
  VEC(block) constants;
  VEC(possession) possessions;
  possession origin; // what it was compiled from, if it needs that. It may own the arena's reserve
  struct team *team; // if it is on a mesh

  variant general;
  atomic_size_t variant_count;
  // If given, it hears of each call whose variant does not know the batch size exactly.
  void (*note_batch)(void *listener, int64_t batch);
  void *listener;

  _Atomic(workspace *) idle[IDLE_WORKSPACES];
  atomic_uint errands; // its calls in the background that have yet to end

  // See xrt_counters.
  atomic_size_t compiles, cache_hits, workspace_bytes;
  atomic_bool megamorphic;
  size_t mapped_bytes;
};

// An empty executable, for a compiler to fill while the reserve is open. NULL if memory runs out.
xrt_executable *executable_create(xrt_client *client, reserve *r);
// A block of the device's memory that lives as long as the executable.
XRT_MUST_USE xrt_error *executable_add_constant(xrt_executable *e, size_t size, void **out);
// Possessions are released from the last to the first, while code and constants are still there.
void executable_own(xrt_executable *e, void *thing, void (*release)(void *thing));
// The executable takes over `v`. Calls may be running.
void executable_add_variant(xrt_executable *e, variant *v);

// An idle workspace, or else a new one. NULL if memory runs out.
workspace *executable_take_workspace(xrt_executable *e);
void executable_give_workspace(xrt_executable *e, workspace *w);
void executable_drop_idle_workspaces(xrt_executable *e);

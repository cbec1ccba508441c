// What one call needs besides its arguments and results. A workspace is reused from call to call,
// and remembers its layout, so a call at the same sizes works nothing out again.
#pragma once

#include "runtime/client.h"
#include "runtime/observe.h"
#include "runtime/variant.h"
#include "runtime/watch.h"

// How a stage is cut up when it runs by itself.
typedef struct stage_layout {
  int64_t major_parts, minor_parts;
} stage_layout;

typedef struct kernel_layout {
  int64_t tiles;     // 0: the stages run one after the other
  int64_t tile_rows; // of the longest tile; with none, all the rows
  size_t tile_bytes; // of one thread's locals
  int64_t
      borrowed; // where in the kernel's spare slot the locals begin, or -1 if they are not there
  bool parallel;
  bool is_long; // enough for a watch to be worth polling
} kernel_layout;

typedef struct block {
  char *data;
  size_t size;
} block;

typedef struct workspace {
  const program *program;
  xrt_client *client;
  variant *variant;     // whose code it runs
  size_t variants_seen; // when that was chosen
  watch *watch;         // of the present call, or NULL
  atomic_size_t *held;  // if given, it counts the bytes of the blocks
  bool laid_out;        // for the inputs that `values` holds
  int64_t *values;      // of the tape
  int64_t *symbols;
  void **addresses;
  xrt_buffer **results; // kept here so that a new one reaches the caller only on success
  kernel_layout *kernels;
  stage_layout *stages;
  size_t *local_offsets;
  char *frames; // one for each thread
  size_t frame_bytes;
  block memory; // the slots, then `locals`
  char *locals; // shared by all kernels
  size_t locals_bytes;
  block *late;        // for what waits for each late size, and then one for larger locals
  block staging;      // dense copies of strided arguments and results
  void *device_state; // what a GPU keeps from call to call
  observer observer;  // of the call that is running
} workspace;

// NULL when memory runs out.
workspace *workspace_create(const program *p, xrt_client *client);
void workspace_destroy(workspace *w);
// Gives back its blocks. It is then not laid out.
void workspace_shed(workspace *w);

// Evaluates the sizes from the inputs in `values`, and runs the program's checks.
XRT_MUST_USE xrt_error *workspace_find_sizes(workspace *w);
// The same, with other checks.
XRT_MUST_USE xrt_error *workspace_run_tape(workspace *w, const program_checks *checks);
// Then chooses the tiles, and turns the sizes of slots into addresses.
XRT_MUST_USE xrt_error *workspace_lay_out(workspace *w);
// Makes `b` at least that large. Its contents are lost.
XRT_MUST_USE xrt_error *workspace_grow(workspace *w, block *b, size_t size);
XRT_MUST_USE xrt_error *workspace_check(const workspace *w, const program_checks *checks);
// The error of the first assertion whose flag is set, if there is one.
XRT_MUST_USE xrt_error *workspace_raise(const workspace *w, const int64_t *flags);
XRT_MUST_USE xrt_error *workspace_too_large(void);
int64_t workspace_slot_bytes(const workspace *w, size_t slot);

static inline char *workspace_slot(const workspace *w, size_t slot) {
  const program *p = w->program;
  return w->addresses[p->arguments.n + p->results.n + p->constants.n + slot];
}

static inline size_t round_up_to_line(size_t size) {
  return (size + MEMORY_ALIGNMENT - 1) / MEMORY_ALIGNMENT * MEMORY_ALIGNMENT;
}

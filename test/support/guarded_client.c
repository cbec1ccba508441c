#include "guarded_client.h"

#include "base/table.h"
#include "runtime/workspace.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static client_guards *guards_of(const xrt_client *client) { return (client_guards *)client->ops; }

// Most blocks end at their guard, and the rest start at it. The same call chooses the same again.
static bool ends_at_guard(const workspace *w, size_t number) {
  return hash_bytes(number, w->symbols, w->program->symbols.n * sizeof *w->symbols) >> 32 & 3;
}

// The client's blocks, among them the constants that a program's setup writes

static xrt_error *take(xrt_client *client, size_t size, void **out) {
  *out = guarded_take(&guards_of(client)->pool, round_up_to_line(size + !size), true).data;
  return *out ? NULL : error_out_of_memory();
}

static void give(xrt_client *client, void *data, size_t size) {
  if (!data) return;
  guarded g = guarded_ending_with(data, round_up_to_line(size + !size));
  guarded_give(&guards_of(client)->pool, &g);
}

// Locals. A thread finds its tiles at a fixed distance from the last thread's, so all of them lie
// in one mapping.

typedef struct tile {
  size_t size, pages_at; // within a thread's share
} tile;

typedef struct tiles {
  tile *each;
  char *mapping;
  size_t share, threads;
} tiles;

static void measure_tiles(const workspace *w, tiles *t) {
  t->share = guarded_round_up(1);
  vec_each (each, w->program->kernels) {
    const program_kernel *k = *each;
    int64_t rows = w->kernels[k->id].tile_rows;
    for (size_t i = 0; i < k->local_slots.n; i++) {
      size_t size = (size_t)(rows * max_i64(w->values[k->local_slots.at[i]], 0));
      t->each[k->first_local + i] = (tile){size ? size : MEMORY_ALIGNMENT, t->share};
      t->share += guarded_round_up(t->each[k->first_local + i].size) + guarded_round_up(1);
    }
  }
}

static bool move_locals(workspace *w, tiles *t) {
  measure_tiles(w, t);
  void *mapping = mmap(NULL, t->share * t->threads, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return false;
  w->locals = t->mapping = mapping;
  for (size_t k = 0; k < w->program->kernels.n; k++) {
    w->kernels[k].tile_bytes = t->share;
    w->kernels[k].borrowed = -1;
  }
  for (size_t i = 0; i < w->program->local_count; i++) {
    size_t room = guarded_round_up(t->each[i].size);
    size_t slack = ends_at_guard(w, i) ? room - t->each[i].size : 0;
    w->local_offsets[i] = t->each[i].pages_at + slack;
    for (size_t thread = 0; thread < t->threads; thread++)
      if (mprotect(t->mapping + thread * t->share + t->each[i].pages_at, room,
                   PROT_READ | PROT_WRITE) != 0)
        return false;
  }
  return true;
}

static xrt_error *run_with_guarded_locals(workspace *w, xrt_buffer *const *arguments,
                                          xrt_buffer *const *results, xrt_event **done) {
  if (!w->program->local_count) return host_ops.run(w, arguments, results, done);
  tiles t = {.each = calloc(w->program->local_count, sizeof *t.each),
             .threads = thread_pool_size(w->client->threads)};
  xrt_error *error = t.each && move_locals(w, &t) ? host_ops.run(w, arguments, results, done)
                                                  : error_out_of_memory();
  if (t.mapping) munmap(t.mapping, t.share * t.threads);
  free(t.each);
  return error;
}

// Constants and slots, which lie in that order in the table of addresses

static guarded stand_in(const workspace *w, size_t i) {
  const program *p = w->program;
  bool is_constant = i < p->constants.n;
  size_t size =
      is_constant ? p->constants.at[i].size : (size_t)workspace_slot_bytes(w, i - p->constants.n);
  // The runtime promises that an empty tensor's address can be read.
  guarded g = guarded_take(&guards_of(w->client)->pool, size ? size : MEMORY_ALIGNMENT,
                           ends_at_guard(w, i));
  if (g.data && is_constant && size) memcpy(g.data, p->constants.at[i].data, size);
  return g;
}

static xrt_error *check_stand_in(const program *p, const guarded *g, size_t i) {
  if (i >= p->constants.n)
    return guarded_is_intact(g)
               ? NULL
               : error_new(XRT_INTERNAL, "slot %zu was overrun", i - p->constants.n);
  program_bytes constant = p->constants.at[i];
  bool is_same = !constant.size || memcmp(g->data, constant.data, constant.size) == 0;
  return is_same && guarded_is_intact(g) ? NULL
                                         : error_new(XRT_INTERNAL, "constant %zu was written", i);
}

static xrt_error *run(workspace *w, xrt_buffer *const *arguments, xrt_buffer *const *results,
                      xrt_event **done) {
  const program *p = w->program;
  if (p->late_sizes.n) return host_ops.run(w, arguments, results, done);
  size_t n = p->constants.n + p->slots.n;
  void **addresses = w->addresses + p->arguments.n + p->results.n;
  guarded *blocks = calloc(n + 1, sizeof *blocks);
  if (!blocks) return error_out_of_memory();
  xrt_error *error = NULL;
  for (size_t i = 0; i < n && !error; i++) {
    blocks[i] = stand_in(w, i);
    addresses[i] = blocks[i].data;
    if (!addresses[i]) error = error_out_of_memory();
  }
  if (!error) error = run_with_guarded_locals(w, arguments, results, done);
  for (size_t i = 0; i < n; i++) {
    if (!error) error = check_stand_in(p, &blocks[i], i);
    guarded_give(&guards_of(w->client)->pool, &blocks[i]);
  }
  free(blocks);
  w->laid_out = false;
  return error;
}

void client_guards_install(client_guards *guards, xrt_client *client) {
  *guards = (client_guards){.ops = host_ops};
  guards->ops.take = take;
  guards->ops.give = guards->ops.discard = give;
  guards->ops.run = run;
  client->ops = &guards->ops;
}

void client_guards_free(client_guards *guards) { guarded_pool_free(&guards->pool); }

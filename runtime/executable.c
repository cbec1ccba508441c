#include "runtime/executable.h"

#include "runtime/mesh/team.h"

#include <stdlib.h>

xrt_executable *executable_create(xrt_client *client, reserve *r) {
  xrt_executable *e = calloc(1, sizeof *e);
  if (!e) return NULL;
  client_retain(client);
  e->client = client;
  e->arena.reserve = r;
  e->general.most_batch = INT64_MAX;
  e->variant_count = 1;
  return e;
}

xrt_error *executable_add_constant(xrt_executable *e, size_t size, void **out) {
  XRT_TRY(e->client->ops->take(e->client, size, out));
  vec_push(&e->arena, &e->constants, (block){*out, size});
  return NULL;
}

void executable_own(xrt_executable *e, void *thing, void (*release)(void *thing)) {
  vec_push(&e->arena, &e->possessions, (possession){thing, release});
}

void executable_add_variant(xrt_executable *e, variant *v) {
  variant_append(&e->general, v);
  e->variant_count++;
}

static void release_later(errand *farewell) { xrt_executable_release((xrt_executable *)farewell); }

void xrt_executable_release(xrt_executable *e) {
  if (!e) return;
  // The thread that runs its calls cannot wait for them. It comes here from a host's callback.
  e->farewell.run = release_later;
  if (e->errands && background_is_this_thread(e->client->calls) &&
      background_add(e->client->calls, &e->farewell))
    return;
  background_await(e->client->calls, &e->errands);
  executable_drop_idle_workspaces(e);
  for (size_t i = e->possessions.n; i-- > 0;)
    e->possessions.at[i].release(e->possessions.at[i].thing);
  variants_release(&e->general);
  vec_each (constant, e->constants)
    e->client->ops->discard(e->client, constant->data, constant->size);
  arena_free(&e->arena);
  if (e->origin.release) e->origin.release(e->origin.thing);
  xrt_client_release(e->client);
  free(e);
}

// Workspaces

workspace *executable_take_workspace(xrt_executable *e) {
  for (size_t i = 0; i < IDLE_WORKSPACES; i++) {
    if (!atomic_load_explicit(&e->idle[i], memory_order_relaxed)) continue;
    workspace *w = atomic_exchange(&e->idle[i], NULL);
    if (w) return w;
  }
  workspace *w = workspace_create(&e->program, e->client);
  if (!w) return NULL;
  w->variant = &e->general;
  w->held = &e->workspace_bytes;
  return w;
}

void executable_give_workspace(xrt_executable *e, workspace *w) {
  for (size_t i = 0; i < IDLE_WORKSPACES; i++) {
    workspace *none = NULL;
    if (atomic_compare_exchange_strong(&e->idle[i], &none, w)) return;
  }
  workspace_destroy(w);
}

void executable_drop_idle_workspaces(xrt_executable *e) {
  for (size_t i = 0; i < IDLE_WORKSPACES; i++)
    workspace_destroy(atomic_exchange(&e->idle[i], NULL));
}

// The signature

size_t xrt_executable_argument_count(const xrt_executable *e) {
  return e ? e->program.arguments.n : 0;
}

size_t xrt_executable_result_count(const xrt_executable *e) { return e ? e->program.results.n : 0; }

const xrt_tensor_type *xrt_executable_argument(const xrt_executable *e, size_t index) {
  return index < xrt_executable_argument_count(e) ? &e->program.arguments.at[index].type : NULL;
}

const xrt_tensor_type *xrt_executable_result(const xrt_executable *e, size_t index) {
  return index < xrt_executable_result_count(e) ? &e->program.results.at[index].type : NULL;
}

int64_t xrt_executable_donor(const xrt_executable *e, size_t result) {
  if (!e) return -1;
  vec_each (d, e->program.donations)
    if (d->result == result) return (int64_t)d->argument;
  return -1;
}

// Counters

xrt_error *xrt_executable_counters(const xrt_executable *e, xrt_counters *counters) {
  if (!e) return error_new(XRT_INVALID_ARGUMENT, "expected an executable, got NULL");
  if (e->team) e = e->team->members[0].executable;
  xrt_counters own = {.compiles = e->compiles,
                      .cache_hits = e->cache_hits,
                      .variant_count = e->variant_count,
                      .megamorphic = e->megamorphic,
                      .mapped_bytes = e->mapped_bytes,
                      .workspace_bytes = e->workspace_bytes,
                      .client_bytes = memory_held(e->client->memory)};
  vec_each (constant, e->constants) own.constant_bytes += constant->size;
  return write_struct(counters, &own, sizeof own, "xrt_counters");
}

xrt_error *xrt_executable_variant(const xrt_executable *e, size_t index, xrt_variant *out) {
  if (!e) return error_new(XRT_INVALID_ARGUMENT, "expected an executable, got NULL");
  if (e->team) e = e->team->members[0].executable;
  size_t count = e->variant_count;
  if (index >= count)
    return error_new(XRT_INVALID_ARGUMENT, "expected a variant below %zu, got %zu", count, index);
  const variant *v = &e->general;
  while (index--) v = v->next;
  xrt_variant own = {0, v->least_batch, v->most_batch, v->calls};
  return write_struct(out, &own, sizeof own, "xrt_variant");
}

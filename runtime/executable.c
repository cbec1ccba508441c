#include "runtime/executable.h"

#include <stdlib.h>

xrt_executable *executable_create(xrt_client *client, reserve *r) {
  xrt_executable *e = calloc(1, sizeof *e);
  if (!e) return NULL;
  client_retain(client);
  e->client = client;
  e->arena.reserve = r;
  return e;
}

void *executable_add_constant(xrt_executable *e, size_t size) {
  block constant = {memory_take(e->client->memory, size), size};
  if (constant.data) vec_push(&e->arena, &e->constants, constant);
  return constant.data;
}

void xrt_executable_release(xrt_executable *e) {
  if (!e) return;
  for (size_t i = 0; i < IDLE_WORKSPACES; i++) workspace_destroy(atomic_load(&e->idle[i]));
  vec_each (constant, e->constants)
    e->client->ops->discard(e->client, constant->data, constant->size);
  if (e->code) e->free_code(e->code);
  arena_free(&e->arena);
  xrt_client_release(e->client);
  free(e);
}

workspace *executable_take_workspace(xrt_executable *e) {
  for (size_t i = 0; i < IDLE_WORKSPACES; i++) {
    if (!atomic_load_explicit(&e->idle[i], memory_order_relaxed)) continue;
    workspace *w = atomic_exchange(&e->idle[i], NULL);
    if (w) return w;
  }
  return workspace_create(&e->program, e->client);
}

void executable_give_workspace(xrt_executable *e, workspace *w) {
  for (size_t i = 0; i < IDLE_WORKSPACES; i++) {
    workspace *none = NULL;
    if (atomic_compare_exchange_strong(&e->idle[i], &none, w)) return;
  }
  workspace_destroy(w);
}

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

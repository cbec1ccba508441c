#include "runtime/cuda/replay.h"

#include <stdlib.h>
#include <string.h>

// Loops and branches need the host. Checks depend on sizes alone, so to pass once is enough.
static bool suits_a_graph(const program *p) {
  size_t launches = 0;
  vec_each (s, p->steps) {
    if (s->kind == STEP_LOOP || s->kind == STEP_BRANCH) return false;
    launches += s->kind == STEP_LAUNCH ? s->gpu->launches.n : s->kind != STEP_CHECK;
  }
  return launches >= REPLAY_FEWEST_LAUNCHES;
}

xrt_error *replays_open(replays *r, const program *p) {
  *r = (replays){.key_length = 1 + p->inputs.n + p->arguments.n + p->results.n};
  if (!suits_a_graph(p)) return NULL;
  r->keys = calloc((REPLAY_ENTRIES + 1) * r->key_length, sizeof *r->keys);
  return r->keys ? NULL : error_out_of_memory();
}

// The driver keeps a graph that is running until it has ended.
static void clear(replay_entry *e, const gpu *g) {
  if (e->graph) g->driver.graph_exec_destroy(e->graph);
  *e = (replay_entry){0};
}

void replays_close(replays *r, const gpu *g) {
  for (size_t i = 0; i < REPLAY_ENTRIES; i++) clear(&r->entries[i], g);
  free(r->keys);
}

// Every size follows from the inputs, and every slot's address from those and the workspace's.
static void write_key(const workspace *w, int64_t *key) {
  const program *p = w->program;
  *key++ = (intptr_t)w->memory.data;
  vec_each (input, p->inputs) *key++ = w->values[input->value];
  for (size_t i = 0; i < p->arguments.n + p->results.n; i++) *key++ = (intptr_t)w->addresses[i];
}

// A call that is new takes the place of the one that has waited longest.
static replay_entry *find_entry(replays *r, const gpu_queue *q) {
  int64_t *key = r->keys + REPLAY_ENTRIES * r->key_length;
  size_t bytes = r->key_length * sizeof *key, oldest = 0;
  write_key(q->workspace, key);
  for (size_t i = 0; i < REPLAY_ENTRIES; i++) {
    if (memcmp(key, r->keys + i * r->key_length, bytes) == 0) return &r->entries[i];
    if (r->entries[i].last_used < r->entries[oldest].last_used) oldest = i;
  }
  clear(&r->entries[oldest], q->gpu);
  memcpy(r->keys + oldest * r->key_length, key, bytes);
  return &r->entries[oldest];
}

static cu_graph *record(const gpu_queue *q) {
  const cuda_driver *driver = &q->gpu->driver;
  if (driver->capture_begin(q->stream, CU_CAPTURE_THIS_THREAD) != CU_OK) return NULL;
  xrt_error *error = queue_program(q);
  cu_graph *graph = NULL;
  if (driver->capture_end(q->stream, &graph) != CU_OK) graph = NULL;
  if (error && graph) driver->graph_destroy(graph);
  xrt_error_release(error);
  return error ? NULL : graph;
}

// On a stream of its own, since other threads go on using the client's. NULL on any failure: the
// call then runs step by step, and meets the fault again if it is a real one.
static cu_graph_exec *capture(gpu_queue q) {
  const cuda_driver *driver = &q.gpu->driver;
  if (driver->stream_create(&q.stream, CU_NON_BLOCKING) != CU_OK) return NULL;
  cu_graph *graph = record(&q);
  driver->stream_destroy(q.stream);
  if (!graph) return NULL;
  cu_graph_exec *ready = NULL;
  if (driver->graph_instantiate(&ready, graph, 0) != CU_OK) ready = NULL;
  driver->graph_destroy(graph);
  return ready;
}

xrt_error *replay_or_queue(replays *r, const gpu_queue *q) {
  if (!r->keys) return queue_program(q);
  replay_entry *e = find_entry(r, q);
  e->last_used = ++r->clock;
  if (++e->sightings == REPLAY_SIGHTINGS) e->graph = capture(*q);
  if (!e->graph) return queue_program(q);
  pthread_mutex_lock(&q->gpu->blas_lock);
  xrt_error *error = GPU_CALL(q->gpu, "launch a graph", graph_launch, e->graph, q->stream);
  pthread_mutex_unlock(&q->gpu->blas_lock);
  return error;
}

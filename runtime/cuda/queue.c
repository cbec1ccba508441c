#include "runtime/cuda/queue.h"

#include "runtime/cuda/copy.h"
#include "runtime/cuda/host_steps.h"

#include <math.h>

static bool is_capturing(const gpu_queue *q) { return q->stream != q->gpu->stream; }

static xrt_error *queue_launch(const gpu_queue *q, const gpu_launch *l) {
  static const int64_t limits[] = {INT32_MAX, UINT16_MAX, UINT16_MAX};
  const workspace *w = q->workspace;
  cu_launch launch = {.block = {l->threads, 1, 1},
                      .shared_bytes = (unsigned)w->values[l->shared_bytes],
                      .stream = q->stream,
                      .attributes = &(cu_launch_attribute){CU_OVERLAPS, {true}},
                      .attribute_count =
                          l->overlaps && q->gpu->driver.release >= CUDA_OVERLAPPING_DRIVER};
  for (size_t i = 0; i < COUNT_OF(launch.grid); i++) {
    if (w->values[l->grid[i]] < 1) return NULL;
    launch.grid[i] = (unsigned)min_i64(w->values[l->grid[i]], limits[i]);
  }
  size_t count = GPU_LEADING_PARAMETERS + l->sizes.n + l->buffers.n;
  if (count > GPU_MOST_PARAMETERS)
    return error_new(XRT_UNSUPPORTED, "expected a kernel with at most %d parameters, got %zu",
                     GPU_MOST_PARAMETERS, count);
  int64_t round;
  void *parameters[GPU_MOST_PARAMETERS], **next = parameters;
  *next++ = &w->values[w->program->batch_size];
  *next++ = &round;
  vec_each (size, l->sizes) *next++ = &w->values[*size];
  vec_each (buffer, l->buffers) *next++ = &w->addresses[*buffer];
  for (round = 0; round < w->values[l->rounds]; round++)
    XRT_TRY(GPU_CALL(q->gpu, "launch a kernel", launch, &launch, l->function, parameters, NULL));
  return NULL;
}

static xrt_error *queue_kernel(const gpu_queue *q, const gpu_kernel *k) {
  if (k->product && blas_multiply(q->gpu, q->stream, q->plans, k->product, q->workspace))
    return NULL;
  vec_each (l, k->launches) XRT_TRY(queue_launch(q, l));
  return NULL;
}

// A graph outlives the allocations that it touches, and is used again for others at the same
// addresses. To the driver a kernel's parameters are mere numbers, but a copy's ends are not.
static xrt_error *queue_copy(const gpu_queue *q, void *to, const void *from, size_t bytes) {
  if (bytes == 0 || to == from) return NULL;
  if (!is_capturing(q))
    return GPU_CALL(q->gpu, "copy on the GPU", copy, gpu_address(to), gpu_address(from), bytes,
                    q->stream);
  size_t unit = GPU_ALIGNMENT;
  while (bytes % unit) unit /= 2;
  strided_shape shape = {unit, 1, &(int64_t){(int64_t)(bytes / unit)}};
  return gpu_copy(q->gpu, q->stream, shape, to, NULL, from, NULL);
}

static xrt_error *read_scalar(const gpu_queue *q, address_ref source, void *out, size_t size) {
  return gpu_download(q->gpu, shape_of_bytes(size), out, NULL, q->workspace->addresses[source]);
}

static xrt_error *queue_repeatedly(const gpu_queue *q, const program_block *blocks, size_t count,
                                   int64_t times) {
  for (int64_t time = 0; time < times; time++)
    for (size_t i = 0; i < count; i++) XRT_TRY(queue_block(q, &blocks[i]));
  return NULL;
}

// A trip is the body, and then the next test. The caller destroys `*graph`.
static xrt_error *queue_tested_trips(const gpu_queue *q, const program_step *s,
                                     cu_graph_exec **graph) {
  const program_block trip[] = {s->blocks.at[1], s->blocks.at[0]};
  XRT_TRY(queue_block(q, &trip[1]));
  for (uint64_t trips = 0;; trips++) {
    uint8_t again = 0;
    XRT_TRY(read_scalar(q, s->source, &again, sizeof again));
    if (!again) return NULL;
    XRT_TRY(watch_trip(q->workspace->watch));
    if (trips == TRIPS_BEFORE_CAPTURE) *graph = capture_blocks(*q, trip, COUNT_OF(trip), 1);
    XRT_TRY(*graph ? queue_graph(q, *graph) : queue_repeatedly(q, trip, COUNT_OF(trip), 1));
  }
}

// The host need not wait. A long loop is one graph of several trips, over and over.
static xrt_error *queue_counted_trips(const gpu_queue *q, const program_step *s,
                                      cu_graph_exec **graph) {
  const program_block *body = &s->blocks.at[1];
  int64_t trips = q->workspace->values[s->trips];
  if (trips > (int64_t)TRIPS_BEFORE_CAPTURE * TRIPS_IN_A_GRAPH && !is_capturing(q))
    *graph = capture_blocks(*q, body, 1, TRIPS_IN_A_GRAPH);
  while (trips > 0) {
    bool replays = *graph && trips >= TRIPS_IN_A_GRAPH;
    XRT_TRY(replays ? queue_graph(q, *graph) : queue_block(q, body));
    trips -= replays ? TRIPS_IN_A_GRAPH : 1;
    // A capture drops its errors.
    if (!is_capturing(q)) XRT_TRY(watch_trip(q->workspace->watch));
  }
  return NULL;
}

static xrt_error *queue_loop(const gpu_queue *q, const program_step *s) {
  cu_graph_exec *graph = NULL;
  xrt_error *error = (s->is_counted ? queue_counted_trips : queue_tested_trips)(q, s, &graph);
  if (graph) q->gpu->driver.graph_exec_destroy(graph);
  return error;
}

static xrt_error *queue_branch(const gpu_queue *q, const program_step *s) {
  uint32_t index = 0;
  XRT_TRY(read_scalar(q, s->source, &index, sizeof index));
  return queue_block(q, &s->blocks.at[index < s->blocks.n ? index : s->blocks.n - 1]);
}

static xrt_error *queue_step(const gpu_queue *q, const program_step *s) {
  const workspace *w = q->workspace;
  void *const *at = w->addresses;
  switch (s->kind) {
  case STEP_LAUNCH: return queue_kernel(q, s->gpu);
  case STEP_SWAP:
  case STEP_COPY: return queue_copy(q, at[s->target], at[s->source], (size_t)w->values[s->bytes]);
  case STEP_FILL:
    return gpu_fill(q->gpu, q->stream, at[s->target], (size_t)w->values[s->bytes], at[s->source],
                    s->item_size);
  case STEP_LOOP: return queue_loop(q, s);
  case STEP_BRANCH: return queue_branch(q, s);
  case STEP_CHECK: return workspace_check(w, &s->checks);
  case STEP_DEFINE: return gpu_define_size(q, s);
  case STEP_RAISE: return gpu_raise(q, s);
  case STEP_CALL: return gpu_call_function(q, &w->program->calls.at[s->index]);
  }
  return NULL;
}

xrt_error *queue_block(const gpu_queue *q, const program_block *steps) {
  vec_each (s, *steps) XRT_TRY(queue_step(q, s));
  return NULL;
}

// Graphs

enum { LIBRARY_LAUNCHES = 3 }; // a call of cuBLASLt costs the host as much

static double count_step(const workspace *w, const program_step *s) {
  double count = 0;
  switch (s->kind) {
  case STEP_LAUNCH:
    if (s->gpu->product && blas_suits(s->gpu->product, w->values)) return LIBRARY_LAUNCHES;
    vec_each (l, s->gpu->launches)
      count += w->values[l->grid[0]] > 0 ? (double)w->values[l->rounds] : 0;
    return count;
  case STEP_COPY:
  case STEP_FILL: return 1;
  case STEP_CHECK: return 0; // it depends on sizes alone, so to pass once is enough
  case STEP_LOOP:
    if (!s->is_counted) return INFINITY;
    count = (double)w->values[s->trips];
    return count ? count * count_launches(w, &s->blocks.at[1]) : 0;
  default: return INFINITY;
  }
}

double count_launches(const workspace *w, const program_block *steps) {
  double count = 0;
  vec_each (s, *steps) count += count_step(w, s);
  return count;
}

static cu_graph *record(const gpu_queue *q, const program_block *blocks, size_t count,
                        int64_t times) {
  const cuda_driver *driver = &q->gpu->driver;
  if (driver->capture_begin(q->stream, CU_CAPTURE_THIS_THREAD) != CU_OK) return NULL;
  xrt_error *error = queue_repeatedly(q, blocks, count, times);
  cu_graph *graph = NULL;
  if (driver->capture_end(q->stream, &graph) != CU_OK) graph = NULL;
  if (!error) return graph;
  if (graph) driver->graph_destroy(graph);
  xrt_error_release(error);
  return NULL;
}

// On a stream of its own, since other threads go on using the client's.
cu_graph_exec *capture_blocks(gpu_queue q, const program_block *blocks, size_t count,
                              int64_t times) {
  const cuda_driver *driver = &q.gpu->driver;
  double launches = 0;
  for (size_t i = 0; i < count; i++) launches += count_launches(q.workspace, &blocks[i]);
  if (launches * (double)times > MOST_GRAPH_LAUNCHES) return NULL;
  if (driver->stream_create(&q.stream, CU_NON_BLOCKING) != CU_OK) return NULL;
  cu_graph *graph = record(&q, blocks, count, times);
  driver->stream_destroy(q.stream);
  if (!graph) return NULL;
  cu_graph_exec *ready = NULL;
  if (driver->graph_instantiate(&ready, graph, 0) != CU_OK) ready = NULL;
  driver->graph_destroy(graph);
  return ready;
}

xrt_error *queue_graph(const gpu_queue *q, cu_graph_exec *graph) {
  pthread_mutex_lock(&q->gpu->blas_lock);
  xrt_error *error = GPU_CALL(q->gpu, "launch a graph", graph_launch, graph, q->stream);
  pthread_mutex_unlock(&q->gpu->blas_lock);
  return error;
}

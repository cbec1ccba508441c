// The transport between GPUs. It puts its work on the client's stream, and waits for none of it.
#include "runtime/mesh/nccl_api.h"

#include "runtime/cuda/gpu.h"
#include "runtime/mesh/mesh.h"

#include <dlfcn.h>
#include <stdlib.h>

typedef struct nccl_link {
  nccl_library library;
  nccl_communicator *communicator; // NULL once it is aborted
  const gpu *gpu;
} nccl_link;

static xrt_error *check(const nccl_link *l, unsigned result, const char *action) {
  if (result == NCCL_OK) return NULL;
  return error_new(XRT_UNAVAILABLE, "NCCL cannot %s: %s; an empty XRT_NCCL does without it", action,
                   l->library.describe(result));
}

// The transport

static xrt_error *exchange(void *context, const xrt_message *sends, size_t send_count,
                           const xrt_message *receives, size_t receive_count) {
  const nccl_link *l = context;
  if (!l->communicator)
    return error_new(XRT_UNAVAILABLE, "NCCL has failed on this mesh before: make a new one");
  XRT_TRY(check(l, l->library.begin_group(), "begin an exchange"));
  unsigned result = NCCL_OK;
  for (const xrt_message *m = sends; m < sends + send_count && result == NCCL_OK; m++)
    result = l->library.send(m->data, m->size, NCCL_BYTES, (int)m->peer, l->communicator,
                             l->gpu->stream);
  for (const xrt_message *m = receives; m < receives + receive_count && result == NCCL_OK; m++)
    result = l->library.receive(m->data, m->size, NCCL_BYTES, (int)m->peer, l->communicator,
                                l->gpu->stream);
  unsigned ended = l->library.end_group();
  return check(l, result == NCCL_OK ? ended : result, "queue an exchange");
}

void nccl_abort(const xrt_transport *t) {
  nccl_link *l = t->context;
  if (l->communicator) l->library.abort(l->communicator);
  l->communicator = NULL;
}

// The library stays loaded, as it has threads of its own.
static void release(void *context) {
  nccl_link *l = context;
  bool entered = gpu_enter(l->gpu);
  if (l->communicator) l->library.destroy(l->communicator);
  gpu_leave(l->gpu, entered);
  free(l);
}

// Connecting

// Leaves `out` empty if there is no NCCL, which is an error only if the user has named one.
static xrt_error *load(nccl_library *out) {
  const char *path = secure_getenv("XRT_NCCL");
  if (path ? !*path : cuda_other_driver() != NULL) return NULL;
  void *library = dlopen(path ? path : "libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
  nccl_library found = {0};
  bool is_whole = library;
#define FIND(name, symbol, ...)                                                                    \
  if (library) found.name = __extension__(__typeof__(found.name)) dlsym(library, #symbol);         \
  is_whole &= found.name != NULL;
  NCCL_FUNCTIONS(FIND)
  FIND(describe, ncclGetErrorString, )
#undef FIND
  if (is_whole) *out = found;
  if (is_whole || !path) return NULL;
  return error_new(XRT_UNAVAILABLE, "expected XRT_NCCL to name NCCL 2.7 or later, got %s", path);
}

typedef struct offer {
  nccl_id id; // the first device's counts
  bool has_nccl, has_joined;
} offer;

static xrt_error *make_offer(const seat *s, nccl_link *l, offer *offers) {
  if (!offers) return error_out_of_memory();
  offer *own = &offers[s->transport.rank];
  if (l->gpu && s->transport.size > 1) XRT_TRY(load(&l->library));
  own->has_nccl = l->library.make_id;
  if (!own->has_nccl || s->transport.rank > 0) return NULL;
  return check(l, l->library.make_id(&own->id), "start");
}

// NCCL's start waits for all the ranks, and for ever if one has failed. So a thread of its own
// makes that call, which the seat can leave behind. Whichever of the two is the last frees this.
typedef struct start {
  nccl_link link;
  xrt_client *client; // retained
  nccl_id id;
  int size, rank;
  unsigned result;
  atomic_bool is_left;
} start;

static void let_go(start *st) {
  if (!atomic_exchange(&st->is_left, true)) return;
  bool entered = gpu_enter(st->link.gpu);
  if (st->link.communicator) st->link.library.abort(st->link.communicator);
  gpu_leave(st->link.gpu, entered);
  xrt_client_release(st->client);
  free(st);
}

static void *run_start(void *argument) {
  start *st = argument;
  thread_begin("xrt-nccl-start");
  bool entered = gpu_enter(st->link.gpu);
  st->result = st->link.library.join(&st->link.communicator, st->size, st->id, st->rank);
  gpu_leave(st->link.gpu, entered);
  if (st->result != NCCL_OK) st->link.communicator = NULL;
  let_go(st);
  return NULL;
}

static bool ends_within(pthread_t thread, int64_t milliseconds) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  int64_t end = now.tv_nsec + milliseconds * 1000000;
  struct timespec deadline = {now.tv_sec + end / 1000000000, end % 1000000000};
  return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

// The devices meet now and then, until all have joined or one has failed.
static xrt_error *await_starts(seat *s, const start *st, pthread_t thread, offer *offers) {
  enum { MILLISECONDS_A_MEETING = 20, MILLISECONDS_OF_GRACE = 500 };
  bool has_ended = false, all_have = false;
  xrt_error *error = NULL;
  while (!error && !all_have) {
    if (!has_ended) has_ended = ends_within(thread, MILLISECONDS_A_MEETING);
    offers[s->transport.rank].has_joined = has_ended;
    xrt_error *own = has_ended ? check(&st->link, st->result, "connect the GPUs") : NULL;
    error = seat_meet(s, own, TOPIC_SETUP, 0);
    if (!error) error = seat_share(s, offers, sizeof *offers);
    all_have = true;
    for (size_t i = 0; i < s->transport.size; i++) all_have &= offers[i].has_joined;
  }
  if (!has_ended && !ends_within(thread, MILLISECONDS_OF_GRACE)) pthread_detach(thread);
  return error;
}

static xrt_error *start_communicator(seat *s, nccl_link *l, offer *offers) {
  start *st = malloc(sizeof *st);
  if (!st) return error_out_of_memory();
  *st =
      (start){*l, s->client, offers[0].id, (int)s->transport.size, .rank = (int)s->transport.rank};
  pthread_t thread;
  if (!thread_start(&thread, run_start, st)) {
    free(st);
    return error_new(XRT_UNAVAILABLE, "cannot start a thread to connect the GPUs");
  }
  client_retain(s->client);
  xrt_error *error = await_starts(s, st, thread, offers);
  if (!error) {
    l->communicator = st->link.communicator;
    st->link.communicator = NULL;
  }
  let_go(st);
  return error;
}

static xrt_error *join(seat *s, nccl_link *l, offer *offers) {
  XRT_TRY(seat_meet(s, make_offer(s, l, offers), TOPIC_SETUP, 0));
  XRT_TRY(seat_share(s, offers, sizeof *offers));
  bool all_have_it = l->library.join;
  for (size_t device = 0; device < s->transport.size; device++)
    all_have_it &= offers[device].has_nccl;
  return all_have_it ? start_communicator(s, l, offers) : NULL;
}

xrt_error *nccl_connect(seat *s, void *unused) {
  (void)unused;
  nccl_link *l = calloc(1, sizeof *l);
  if (!l) return error_out_of_memory();
  l->gpu = s->client->gpu;
  offer *offers = calloc(s->transport.size, sizeof *offers);
  xrt_error *error = join(s, l, offers);
  free(offers);
  if (!l->communicator) {
    free(l);
    return error;
  }
  s->gpu_transport = s->transport;
  s->gpu_transport.exchange = exchange;
  s->gpu_transport.context = l;
  s->gpu_transport.release = release;
  s->exchange.given.on_device = true;
  return NULL;
}

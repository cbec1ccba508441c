// From a whole array to its shards, and back.
#include "runtime/buffer.h"
#include "runtime/mesh/team.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// Geometry

static int64_t place_of(const xrt_sharding *s, size_t device, size_t axis) {
  return s->places[device * s->rank + axis];
}

static int64_t start_of(int64_t size, int64_t parts, int64_t place) {
  return min_i64(size, ceil_divide(size, parts) * place);
}

static int64_t share_of(int64_t size, int64_t parts, int64_t place) {
  return start_of(size, parts, place + 1) - start_of(size, parts, place);
}

xrt_error *whole_size(const xrt_sharding *sharding, size_t axis, const int64_t *sizes,
                      size_t stride, int64_t *out) {
  bool is_counted[MESH_MOST_DEVICES] = {0};
  *out = 0;
  for (size_t device = 0; device < sharding->device_count; device++) {
    bool *counted = &is_counted[place_of(sharding, device, axis)];
    if (!*counted) *out += sizes[device * stride];
    *counted = true;
  }
  for (size_t device = 0; device < sharding->device_count; device++) {
    int64_t share = share_of(*out, sharding->parts[axis], place_of(sharding, device, axis));
    if (sizes[device * stride] != share)
      return INVALID("the devices disagree on dimension %zu: of %" PRId64
                     " in all, expected device %zu to have %" PRId64 ", got %" PRId64,
                     axis, *out, device, share, sizes[device * stride]);
  }
  return NULL;
}

// Writes the dims of the device's shard, and returns the bytes that come before it in the whole.
static int64_t locate(const xrt_sharding *s, size_t device, const int64_t *whole,
                      const int64_t *strides, int64_t *dims) {
  int64_t offset = 0;
  bool is_empty = false;
  for (size_t axis = 0; axis < s->rank; axis++) {
    dims[axis] = share_of(whole[axis], s->parts[axis], place_of(s, device, axis));
    is_empty |= dims[axis] == 0;
  }
  for (size_t axis = 0; axis < s->rank && !is_empty; axis++)
    offset += strides[axis] * start_of(whole[axis], s->parts[axis], place_of(s, device, axis));
  return offset;
}

// Sharding

// `view` is the array, checked.
static xrt_error *cut_up(const xrt_sharding *s, const xrt_buffer *view, xrt_host_use use,
                         xrt_buffer **shards) {
  if (view->rank != s->rank) return INVALID("expected rank %zu, got %zu", s->rank, view->rank);
  int64_t dims[BUFFER_MAX_RANK], dense[BUFFER_MAX_RANK];
  dense_strides(buffer_shape(view), dense);
  const int64_t *strides = view->byte_strides ? view->byte_strides : dense;
  for (size_t i = 0; i < s->mesh->seat_count; i++) {
    seat *own = &s->mesh->seats[i];
    int64_t offset = locate(s, own->transport.rank, view->dims, strides, dims);
    xrt_host_array part = {sizeof part, (char *)view->data + offset, view->dtype, use, s->rank,
                           dims,        .byte_strides = strides};
    XRT_TRY(xrt_buffer_from_host(&own->client->device, &part, &shards[i]));
  }
  return NULL;
}

xrt_error *xrt_shard(const xrt_sharding *sharding, const xrt_host_array *given,
                     xrt_buffer **shards) {
  if (!sharding || !sharding->mesh || !shards)
    return INVALID("xrt_shard: expected a sharding and a place for the shards");
  size_t count = sharding->mesh->seat_count;
  for (size_t i = 0; i < count; i++) shards[i] = NULL;
  if (!given) return INVALID("xrt_shard: expected an array, got NULL");
  xrt_host_array array;
  XRT_TRY(read_options(given, &array, sizeof array, "xrt_host_array"));
  if (array.release || (unsigned)array.use > XRT_HOST_BORROW_WRITABLE)
    return INVALID("xrt_shard: expected an array in host memory that has no `release`");
  xrt_host_array borrowed = array;
  borrowed.struct_size = sizeof borrowed;
  borrowed.use = XRT_HOST_BORROW;
  xrt_buffer *view;
  XRT_TRY(xrt_buffer_from_host(&sharding->mesh->client->device, &borrowed, &view));
  xrt_error *error = cut_up(sharding, view, array.use, shards);
  xrt_buffer_release(view);
  for (size_t i = 0; error && i < count; i++) {
    xrt_buffer_release(shards[i]);
    shards[i] = NULL;
  }
  return error_prefix(error, "xrt_shard");
}

// Unsharding. The first holder of each shard sends it to the first seat of every process.

typedef struct reunion {
  const xrt_sharding *sharding;
  xrt_buffer *const *shards;
  xrt_buffer *whole;
} reunion;

typedef struct gatherer {
  seat *seat;
  const xrt_sharding *sharding;
  const xrt_buffer *shard;
  int64_t dims[BUFFER_MAX_RANK]; // of the whole
  int64_t *all_dims;
  size_t bytes; // of the whole
  // Dense: this device's shard and, on a first seat, the others' in turn and then the whole.
  char *own, *others, *whole;
} gatherer;

static bool is_first_holder(const xrt_sharding *s, size_t device) {
  for (size_t other = 0; other < device; other++)
    if (!memcmp(s->places + other * s->rank, s->places + device * s->rank,
                s->rank * sizeof(int64_t)))
      return false;
  return true;
}

static strided_shape shape_on(const gatherer *g, size_t device) {
  size_t rank = g->sharding->rank;
  return (strided_shape){xrt_dtype_size(g->shard->dtype), rank, g->all_dims + device * rank};
}

// 0 for a device that only has a copy.
static size_t bytes_from(const gatherer *g, size_t device) {
  strided_shape shape = shape_on(g, device);
  size_t bytes = is_first_holder(g->sharding, device) ? shape.element_bytes : 0;
  for (size_t axis = 0; axis < shape.rank; axis++) bytes *= (size_t)shape.dims[axis];
  return bytes;
}

static xrt_error *open_gatherer(gatherer *g) {
  size_t rank = g->sharding->rank;
  if (!g->shard || g->shard->rank != rank) return INVALID("expected a shard of rank %zu", rank);
  g->all_dims = calloc(g->sharding->device_count * rank + 1, sizeof *g->all_dims);
  g->own = malloc(g->shard->size + 1);
  if (!g->all_dims || !g->own) return error_out_of_memory();
  memcpy(g->all_dims + g->seat->transport.rank * rank, g->shard->dims, rank * sizeof(int64_t));
  return buffer_fetch(g->shard, g->own);
}

static xrt_error *make_room(gatherer *g) {
  const xrt_sharding *s = g->sharding;
  for (size_t axis = 0; axis < s->rank; axis++)
    XRT_TRY(whole_size(s, axis, g->all_dims + axis, s->rank, &g->dims[axis]));
  if (g->seat->index) return NULL;
  for (size_t device = 0; device < s->device_count; device++) g->bytes += bytes_from(g, device);
  g->others = malloc(g->bytes + 1);
  g->whole = malloc(g->bytes + 1);
  return g->others && g->whole ? NULL : error_out_of_memory();
}

static xrt_error *swap_shards(gatherer *g) {
  seat *s = g->seat;
  xrt_message *sends = s->messages, *receives = s->messages + s->transport.size;
  size_t sent = 0, received = 0, own = bytes_from(g, s->transport.rank), used = 0;
  for (size_t peer = 0; peer < s->transport.size; peer++) {
    if (peer == s->transport.rank) continue;
    if (own && (peer == 0 || !s->mesh->hub)) sends[sent++] = (xrt_message){peer, g->own, own};
    size_t bytes = g->others ? bytes_from(g, peer) : 0;
    if (bytes) receives[received++] = (xrt_message){peer, g->others + used, bytes};
    used += bytes;
  }
  return seat_send(s, sends, sent, receives, received);
}

static xrt_error *assemble(const gatherer *g, xrt_buffer **out) {
  const xrt_sharding *s = g->sharding;
  int64_t strides[BUFFER_MAX_RANK], dims[BUFFER_MAX_RANK];
  dense_strides((strided_shape){xrt_dtype_size(g->shard->dtype), s->rank, g->dims}, strides);
  const char *next = g->others;
  for (size_t device = 0; device < s->device_count; device++) {
    bool is_own = device == g->seat->transport.rank;
    size_t bytes = bytes_from(g, device);
    if (!bytes) continue;
    strided_copy(shape_on(g, device), g->whole + locate(s, device, g->dims, strides, dims), strides,
                 is_own ? g->own : next, NULL);
    if (!is_own) next += bytes;
  }
  xrt_host_array array = {sizeof array, g->whole, g->shard->dtype, .rank = s->rank,
                          .dims = g->dims};
  return xrt_buffer_from_host(&g->seat->client->device, &array, out);
}

static xrt_error *gather(gatherer *g, xrt_buffer **out) {
  uint64_t topic = hash_mix(hash_mix(TOPIC_UNSHARD, xrt_buffer_dtype(g->shard)), g->sharding->rank);
  topic = hash_bytes(topic, g->sharding->places,
                     g->sharding->rank * g->sharding->device_count * sizeof(int64_t));
  XRT_TRY(seat_meet(g->seat, open_gatherer(g), topic, 0));
  XRT_TRY(seat_share(g->seat, g->all_dims, g->sharding->rank * sizeof *g->all_dims));
  XRT_TRY(seat_meet(g->seat, make_room(g), topic, 0));
  XRT_TRY(swap_shards(g));
  return g->whole ? assemble(g, out) : NULL;
}

static xrt_error *gather_on_seat(seat *s, void *context) {
  reunion *r = context;
  gatherer g = {.seat = s, .sharding = r->sharding, .shard = r->shards[s->index]};
  xrt_error *error = gather(&g, &r->whole);
  free(g.all_dims);
  free(g.own);
  free(g.others);
  free(g.whole);
  return error;
}

xrt_error *xrt_unshard(const xrt_sharding *sharding, xrt_buffer *const *shards, xrt_buffer **out) {
  if (out) *out = NULL;
  if (!sharding || !sharding->mesh) return INVALID("xrt_unshard: expected a sharding");
  if (!shards || !out)
    return mesh_decline(sharding->mesh,
                        INVALID("xrt_unshard: expected shards and a place for the result"));
  reunion r = {sharding, shards, NULL};
  xrt_error *error = mesh_run(sharding->mesh, gather_on_seat, NULL, &r);
  if (error)
    xrt_buffer_release(r.whole);
  else
    *out = r.whole;
  return error_prefix(error, "xrt_unshard");
}

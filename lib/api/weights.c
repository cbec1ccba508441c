// Buffers for a program's arguments, from files of weights.
#include "base/float_mode.h"
#include "graph/read.h"
#include "runtime/client.h"
#include "runtime/saved/file.h"
#include "weights/match.h"

#include <stdlib.h>

// The buffers borrow its memory, so it lasts until the last of them has gone too.
typedef struct loaded_weights {
  xrt_weights visible;
  atomic_size_t references;
  reserve reserve;
  arena arena;
  VEC(weights_file) files;
  VEC(xrt_buffer *) buffers;
} loaded_weights;

static void let_go(void *context) {
  loaded_weights *w = context;
  if (atomic_fetch_sub(&w->references, 1) != 1) return;
  vec_each (f, w->files) weights_close(f);
  arena_free(&w->arena);
  reserve_close(&w->reserve);
  free(w);
}

void xrt_weights_release(xrt_weights *weights) {
  loaded_weights *w = (loaded_weights *)weights;
  if (!w) return;
  vec_each (buffer, w->buffers) xrt_buffer_release(*buffer);
  let_go(w);
}

static xrt_error *lend(loaded_weights *w, xrt_device *device, const stored_array *array,
                       xrt_buffer **out) {
  xrt_host_array host = {.struct_size = sizeof host,
                         .data = array->items,
                         .dtype = array->dtype,
                         .use = XRT_HOST_BORROW,
                         .rank = array->rank,
                         .dims = array->dims,
                         .release = let_go,
                         .context = w};
  XRT_TRY(xrt_buffer_from_host(device, &host, out));
  atomic_fetch_add(&w->references, 1);
  return NULL;
}

static const char *type_string(arena *a, xrt_dtype dtype, size_t rank, const int64_t *dims) {
  text t = {.arena = a};
  text_add(&t, "%s[", xrt_dtype_name(dtype));
  for (size_t k = 0; k < rank; k++)
    text_add(&t, dims[k] < 0 ? "%s?" : "%s%lld", k ? ", " : "", (long long)dims[k]);
  text_add(&t, "]");
  return text_string(&t);
}

// The compile would find it too, but could not name the tensor.
static xrt_error *check_type(arena *a, const import_argument *argument,
                             const wanted_argument *found, size_t index) {
  const stored_array *array = &found->array;
  bool fits = array->dtype == argument->dtype && array->rank == argument->rank;
  for (size_t k = 0; fits && k < array->rank; k++)
    fits = argument->dims[k] < 0 || argument->dims[k] == array->dims[k];
  if (fits) return NULL;
  return BAD_FILE("%s: expected '%s', for argument %zu, to be %s, got %s", found->file->path,
                  found->weight->name, index,
                  type_string(a, argument->dtype, argument->rank, argument->dims),
                  type_string(a, array->dtype, array->rank, array->dims));
}

// An argument that JAX dropped has no name, and no use. It goes with the tree that it is part of.
static bool goes_with_its_tree(import_arguments arguments, const wanted_argument *found, size_t i) {
  for (size_t k = 0; arguments.at[i].is_dropped && k < arguments.n; k++)
    if (found[k].weight && arguments.at[k].tree == arguments.at[i].tree) return true;
  return false;
}

static xrt_error *make_zeros(arena *a, const import_argument *argument, stored_array *out) {
  *out = (stored_array){.dtype = argument->dtype, .rank = argument->rank};
  size_t bytes = xrt_dtype_size(argument->dtype);
  for (size_t k = 0; k < out->rank; k++) {
    out->dims[k] = max_i64(argument->dims[k], 0);
    if (__builtin_mul_overflow(bytes, out->dims[k], &bytes)) return error_out_of_memory();
  }
  out->items = arena_try_alloc(a, bytes);
  return out->items ? NULL : error_out_of_memory();
}

static xrt_error *fill_buffers(loaded_weights *w, xrt_device *device, import_arguments arguments,
                               wanted_argument *found) {
  for (size_t i = 0; i < arguments.n; i++) {
    if (found[i].weight) {
      XRT_TRY(check_type(&w->arena, &arguments.at[i], &found[i], i));
      XRT_TRY(weights_read(&found[i], &w->arena));
    } else if (!found[i].is_bound && goes_with_its_tree(arguments, found, i)) {
      XRT_TRY(make_zeros(&w->arena, &arguments.at[i], &found[i].array));
    }
    if (found[i].array.dtype) XRT_TRY(lend(w, device, &found[i].array, &w->buffers.at[i]));
  }
  return NULL;
}

static xrt_error *bind_arguments(loaded_weights *w, xrt_device *device, import_arguments arguments,
                                 const xrt_compile_options *o, arena *scratch) {
  wanted_argument *found = arena_try_alloc(scratch, arguments.n * sizeof *found);
  if (!found) return error_out_of_memory();
  for (size_t i = 0; i < arguments.n || i < o->bound_count; i++) {
    xrt_buffer *given = i < o->bound_count ? o->bound[i] : NULL;
    if (given) xrt_buffer_retain(given);
    vec_push(&w->arena, &w->buffers, given);
    if (i < arguments.n)
      found[i] =
          (wanted_argument){arguments.at[i].name, arguments.at[i].dtype, .is_bound = given != NULL};
  }
  XRT_TRY(weights_match(w->files.at, w->files.n, found, arguments.n, &w->reserve));
  return fill_buffers(w, device, arguments, found);
}

static xrt_error *open_files(loaded_weights *w, const char *const *paths, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (!paths[i]) return error_new(XRT_INVALID_ARGUMENT, "expected a path, got NULL");
    weights_file f;
    xrt_error *error = weights_open(paths[i], &w->arena, &f);
    vec_push(&w->arena, &w->files, f);
    XRT_TRY(error);
  }
  return NULL;
}

static xrt_error *load(loaded_weights *w, xrt_client *client, const void *bytes, size_t size,
                       const xrt_compile_options *o) {
  ir_graph g;
  import_arguments arguments = {0};
  ir_graph_init(&g, &w->reserve, o->name);
  xrt_error *error = read_any_signature(&g, size ? bytes : "", size, &arguments);
  if (!error) error = bind_arguments(w, &client->device, arguments, o, &g.arena);
  ir_graph_free(&g);
  w->visible = (xrt_weights){w->buffers.at, w->buffers.n};
  return error || !w->reserve.tapped ? error : error_out_of_memory();
}

xrt_error *xrt_weights_load(xrt_client *client, const void *bytes, size_t size,
                            const xrt_compile_options *options, const char *const *paths,
                            size_t path_count, xrt_weights **out) {
  if (out) *out = NULL;
  xrt_compile_options o;
  XRT_TRY(read_compile_options(options, &o));
  XRT_TRY(check_list(paths, path_count, "paths"));
  if (!client || !out || (!bytes && size))
    return INVALID("xrt_weights_load: `client`, `program` or `out` is NULL");
  if (is_saved_file(bytes, size))
    return error_new(XRT_INVALID_ARGUMENT,
                     "a saved program has its weights already: bind them when it is compiled");
  loaded_weights *w = calloc(1, sizeof *w);
  if (!w) return error_out_of_memory();
  w->references = 1;
  w->arena.reserve = &w->reserve;
  uint64_t mode = float_mode_enter(); // for the numbers that are parsed
  xrt_error *error = reserve_open(&w->reserve);
  if (!error) error = open_files(w, paths, path_count);
  if (!error) error = load(w, client, bytes, size, &o);
  float_mode_leave(mode);
  if (error) {
    xrt_weights_release(&w->visible);
    return error;
  }
  reserve_close(&w->reserve);
  *out = &w->visible;
  return NULL;
}

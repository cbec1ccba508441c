#include "api/source.h"

#include "api/donation.h"
#include "partition/partition.h"
#include "runtime/buffer.h"
#include "runtime/saved/file.h"

#include <stdlib.h>

void free_source(void *thing) {
  source *s = thing;
  if (!s) return;
  ir_graph_free(&s->graph);
  reserve_close(&s->reserve);
  free(s);
}

// The compiler reads dense weights where they lie, but the interpreter outlives them.
static xrt_error *read_binding(const xrt_client *client, const xrt_buffer *buffer, arena *a,
                               import_binding *out) {
  if (buffer->device->client->root != client->root)
    return error_new(XRT_INVALID_ARGUMENT, "expected a buffer of this client, got one of another");
  XRT_TRY(buffer_await_contents(buffer));
  *out = (import_binding){buffer->data, buffer->dtype, buffer->rank, buffer->dims};
  bool in_place = !buffer->byte_strides && !buffer->remote;
  if (in_place && client->platform != PLATFORM_REFERENCE) return NULL;
  void *copy = arena_try_alloc(a, buffer->size);
  if (!copy) return error_out_of_memory();
  out->data = copy;
  return buffer_fetch(buffer, copy);
}

static xrt_error *import_source(source *s, const xrt_client *client, const void *bytes,
                                size_t size) {
  const xrt_compile_options *o = &s->options;
  arena *a = &s->graph.arena;
  import_binding *bindings = arena_try_alloc(a, o->bound_count * sizeof *bindings);
  if (!bindings) return error_out_of_memory();
  for (size_t i = 0; i < o->bound_count; i++) {
    xrt_error *error = o->bound[i] ? read_binding(client, o->bound[i], a, &bindings[i]) : NULL;
    if (error) return error_prefix(error, "bound argument %zu", i);
  }
  XRT_TRY(read_any_program(&s->graph, size ? bytes : "", size,
                           &(import_options){bindings, o->bound_count, o->batch}));
  s->bindings = bindings;
  XRT_TRY(find_donations(&s->graph, o));
  if (!o->mesh && has_collectives(&s->graph))
    XRT_TRY(partition(&s->graph, (partition_options){.device_count = 1}, a, &(mesh_boundary){0}));
  return s->reserve.tapped ? error_out_of_memory() : NULL;
}

xrt_error *read_source(const xrt_client *client, const void *bytes, size_t size,
                       const xrt_compile_options *options, source **out) {
  if (!client) return error_new(XRT_INVALID_ARGUMENT, "expected a client, got NULL");
  if (!bytes && size) return error_new(XRT_INVALID_ARGUMENT, "expected a program, got NULL");
  if (is_saved_file(bytes, size))
    return error_new(XRT_INVALID_ARGUMENT, "expected a program to compile, got a saved one");
  source *s = *out = calloc(1, sizeof *s);
  if (!s) return error_out_of_memory();
  XRT_TRY(read_compile_options(options, &s->options));
  XRT_TRY(reserve_open(&s->reserve));
  ir_graph_init(&s->graph, &s->reserve, s->options.name ? s->options.name : "program");
  return import_source(s, client, bytes, size);
}

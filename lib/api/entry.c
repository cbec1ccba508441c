// The entry points that take a program's bytes.
#include "api/compile.h"
#include "api/hot.h"
#include "api/interpreter.h"
#include "api/mesh.h"
#include "api/source.h"
#include "base/float_mode.h"
#include "runtime/saved/load.h"

#include <stdlib.h>

static void hand_over(source **s, xrt_executable *e) {
  e->origin = (possession){*s, free_source};
  *s = NULL;
}

static xrt_error *link_interpreter(xrt_client *client, source **s, xrt_executable **out) {
  reserve *r = &(*s)->reserve;
  ir_graph *g = &(*s)->graph;
  *out = executable_create(client, r);
  if (!*out) return error_out_of_memory();
  hand_over(s, *out);
  XRT_TRY(link_interpreted(*out, g));
  if (r->tapped) return error_out_of_memory();
  reserve_close(r);
  return NULL;
}

// The executable takes over the source, if it will need that. After an error the caller releases
// it.
static xrt_error *compile_source(xrt_client *client, source **s, xrt_executable **out) {
  if (client->platform == PLATFORM_REFERENCE) return link_interpreter(client, s, out);
  const xrt_compile_options *options = &(*s)->options;
  const cpu_code *code = NULL;
  XRT_TRY(compile_graph_keeping(client, &(*s)->graph, options, &code, out));
  if (!code || !options->hot_calls) return NULL;
  hand_over(s, *out);
  return watch_for_hot_sizes(*out, code, options);
}

static xrt_error *no_place_for_result(void) {
  return error_new(XRT_INVALID_ARGUMENT, "expected a place for the result, got NULL");
}

xrt_error *xrt_compile(xrt_client *client, const void *bytes, size_t size,
                       const xrt_compile_options *options, xrt_executable **out) {
  if (!out) return no_place_for_result();
  *out = NULL;
  if (bytes && is_saved_file(bytes, size))
    return load_saved_bytes(client, bytes, size, options, out);
  xrt_compile_options o;
  XRT_TRY(read_compile_options(options, &o));
  if (o.mesh) return compile_on_mesh(client, &(mesh_job){compile_source, bytes, size, &o}, out);
  uint64_t mode = float_mode_enter(); // for the constants that are parsed, folded and prepared
  source *s = NULL;
  xrt_error *error = read_source(client, bytes, size, &o, &s);
  if (!error) error = compile_source(client, &s, out);
  if (error) xrt_executable_release(*out);
  if (error) *out = NULL;
  free_source(s);
  float_mode_leave(mode);
  return error;
}

xrt_error *xrt_explain(xrt_client *client, const void *bytes, size_t size,
                       const xrt_compile_options *options, uint32_t flags, char **out) {
  if (!out) return no_place_for_result();
  *out = NULL;
  if (flags & ~(uint32_t)(XRT_EXPLAIN_JSON | XRT_EXPLAIN_IR | XRT_EXPLAIN_ASSEMBLY))
    return error_new(XRT_INVALID_ARGUMENT, "expected a sum of xrt_explain_flags, got %u", flags);
  if (!client) return error_new(XRT_INVALID_ARGUMENT, "expected a client, got NULL");
  if (client->platform == PLATFORM_REFERENCE)
    return error_new(XRT_UNSUPPORTED, "the reference platform has no kernels to explain");
  uint64_t mode = float_mode_enter();
  source *s = NULL;
  xrt_error *error = read_source(client, bytes, size, options, &s);
  if (!error && s->options.mesh) error = partition_for_mesh(client, s);
  if (!error && (client->platform == PLATFORM_CUDA || gpu_target_is_named(s->options.target)))
    error = explain_graph_for_gpu(client, &s->graph, &s->options, flags, out);
  else if (!error)
    error = explain_graph(&s->graph, &s->options, flags, out);
  free_source(s);
  float_mode_leave(mode);
  return error;
}

void xrt_text_release(char *string) { free(string); }

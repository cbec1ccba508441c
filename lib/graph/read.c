#include "graph/read.h"

#include "graph/json.h"

static xrt_error *check_size(const ir_graph *g, size_t size) {
  if (size == 0) return error_new(XRT_INVALID_PROGRAM, "%s: the program is empty", g->name);
  if (size <= PROGRAM_MAX_BYTES) return NULL;
  return error_new(XRT_UNSUPPORTED, "%s: expected a program of at most 64 GiB, got %zu bytes",
                   g->name, size);
}

xrt_error *read_any_program(ir_graph *g, const void *program, size_t size,
                            const import_options *options) {
  XRT_TRY(check_size(g, size));
  if (graph_is_json(program, size)) return graph_import_json(g, program, size, options);
  return import_program(g, program, size, options);
}

// A parameter's label is its place.
static void list_parameters(ir_graph *g, import_arguments *out) {
  for (size_t i = 0; i < g->main->parameters.n; i++) {
    const ir_node *n = g->main->parameters.at[i];
    bool is_pair = g->complex_parameters.at[i];
    int64_t *dims = arena_new(&g->arena, int64_t, ir_rank(n));
    for (int k = 0; k < ir_rank(n); k++)
      dims[k] = expr_is_constant(ir_dim(n, k)) ? ir_dim(n, k)->value : -1;
    xrt_dtype dtype = dtype_whole(ir_dtype(n), is_pair);
    vec_push(
        &g->arena, out,
        (import_argument){n->location.file, dtype, (size_t)ir_rank(n) - is_pair, .dims = dims});
  }
}

xrt_error *read_any_signature(ir_graph *g, const void *program, size_t size,
                              import_arguments *out) {
  XRT_TRY(check_size(g, size));
  if (!graph_is_json(program, size)) return import_signature(g, program, size, out);
  XRT_TRY(graph_import_json(g, program, size, NULL));
  list_parameters(g, out);
  return NULL;
}

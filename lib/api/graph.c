// The entry points that make, read, write and compile a graph.
#include "base/float_mode.h"
#include "export/stablehlo.h"
#include "graph/json.h"
#include "graph/read.h"
#include "runtime/client.h"

#include <stdlib.h>
#include <string.h>

// An IR graph, and the memory that it may fall back on.
typedef struct workshop {
  reserve reserve;
  ir_graph ir;
} workshop;

typedef struct owned_graph {
  xrt_graph graph;
  workshop shop;
} owned_graph;

static xrt_error *workshop_open(workshop *w, const char *name) {
  XRT_TRY(reserve_open(&w->reserve));
  ir_graph_init(&w->ir, &w->reserve, name);
  return NULL;
}

static void workshop_close(workshop *w) {
  ir_graph_free(&w->ir);
  reserve_close(&w->reserve);
}

// Making

xrt_error *xrt_graph_create(const char *name, xrt_graph **out) {
  if (!out) return INVALID("expected a place for the graph, got NULL");
  *out = NULL;
  owned_graph *o = calloc(1, sizeof *o);
  if (!o) return error_out_of_memory();
  xrt_error *error = workshop_open(&o->shop, name ? name : "graph");
  if (error) {
    free(o);
    return error;
  }
  graph_init(&o->graph, &o->shop.ir, &o->shop.ir.arena, NULL);
  *out = &o->graph;
  return NULL;
}

void xrt_graph_release(xrt_graph *graph) {
  if (!graph) return;
  graph_free(graph);
  workshop_close(&((owned_graph *)graph)->shop);
  free(graph);
}

xrt_error *xrt_graph_error(const xrt_graph *graph) {
  if (!graph) return INVALID("expected a graph, got NULL");
  const xrt_error *error = graph->b.error;
  return error ? error_new(xrt_error_code(error), "%s", xrt_error_message(error)) : NULL;
}

xrt_error *xrt_graph_finish(xrt_graph *graph, xrt_node *const *results, size_t count) {
  if (graph && graph->is_finished) return INVALID("the graph is finished already");
  uint64_t mode = float_mode_enter();
  if (graph) graph_finish(graph, results, count);
  float_mode_leave(mode);
  return xrt_graph_error(graph);
}

// Reading

static xrt_error *lift_program(xrt_graph *graph, const void *program, size_t size) {
  workshop w;
  XRT_TRY(workshop_open(&w, graph->b.graph->name));
  ir_graph signature;
  ir_graph_init(&signature, &w.reserve, w.ir.name);
  import_arguments names = {0};
  xrt_error *error = read_any_program(&w.ir, program, size, NULL);
  if (!error) error = read_any_signature(&signature, program, size, &names);
  if (!error) graph_lift(graph, &w.ir, names);
  ir_graph_free(&signature);
  if (!error && w.reserve.tapped) error = error_out_of_memory();
  workshop_close(&w);
  return error;
}

xrt_error *xrt_graph_read(const char *name, const void *program, size_t size, xrt_graph **out) {
  XRT_TRY(xrt_graph_create(name, out));
  uint64_t mode = float_mode_enter();
  xrt_error *error = NULL;
  if (!program && size)
    error = INVALID("expected a program, got NULL");
  else if (graph_is_json(program, size))
    graph_read_json(*out, program, size);
  else
    error = lift_program(*out, size ? program : "", size);
  float_mode_leave(mode);
  if (!error) error = xrt_graph_error(*out);
  if (!error) return NULL;
  xrt_graph_release(*out);
  *out = NULL;
  return error;
}

// Writing

typedef xrt_error *graph_writer(const xrt_graph *graph, FILE *out);

static xrt_error *write_text(const xrt_graph *graph, graph_writer *writer, char **out) {
  XRT_TRY(xrt_graph_error(graph));
  if (!graph->is_finished) return INVALID("expected a finished graph; call xrt_graph_finish");
  size_t size;
  FILE *stream = open_memstream(out, &size);
  if (!stream) return error_out_of_memory();
  uint64_t mode = float_mode_enter();
  xrt_error *error = writer(graph, stream);
  float_mode_leave(mode);
  bool is_whole = !ferror(stream);
  if ((fclose(stream) != 0 || !is_whole || !*out) && !error) error = error_out_of_memory();
  if (!error) return NULL;
  free(*out);
  *out = NULL;
  return error;
}

// That writer changes its graph, and other threads may be reading this one: so it gets a copy.
static xrt_error *write_stablehlo(const xrt_graph *graph, FILE *out) {
  workshop w;
  XRT_TRY(workshop_open(&w, graph->b.graph->name));
  char *json = NULL;
  xrt_error *error = write_text(graph, graph_write_json, &json);
  if (!error) error = graph_import_json(&w.ir, json, strlen(json), NULL);
  if (!error) error = export_stablehlo(&w.ir, graph_argument_names(graph, &w.ir.arena).at, out);
  free(json);
  workshop_close(&w);
  return error;
}

xrt_error *xrt_graph_write(const xrt_graph *graph, xrt_graph_format format, char **out) {
  if (!out) return INVALID("expected a place for the text, got NULL");
  *out = NULL;
  if (format == XRT_GRAPH_JSON) return write_text(graph, graph_write_json, out);
  if (format == XRT_GRAPH_STABLEHLO) return write_text(graph, write_stablehlo, out);
  return INVALID("expected an xrt_graph_format, got %d", (int)format);
}

// Compiling. A graph goes in as its JSON, and so is a program like any other from there on.

static xrt_error *as_program(const xrt_graph *graph, const xrt_compile_options *options,
                             xrt_compile_options *named, char **json) {
  XRT_TRY(read_compile_options(options, named));
  XRT_TRY(write_text(graph, graph_write_json, json));
  if (!named->name) named->name = graph->b.graph->name;
  return NULL;
}

xrt_error *xrt_graph_compile(xrt_client *client, const xrt_graph *graph,
                             const xrt_compile_options *options, xrt_executable **out) {
  if (out) *out = NULL;
  xrt_compile_options named = {0};
  char *json = NULL;
  XRT_TRY(as_program(graph, options, &named, &json));
  xrt_error *error = xrt_compile(client, json, strlen(json), &named, out);
  free(json);
  return error;
}

xrt_error *xrt_graph_explain(xrt_client *client, const xrt_graph *graph,
                             const xrt_compile_options *options, uint32_t flags, char **out) {
  if (out) *out = NULL;
  xrt_compile_options named = {0};
  char *json = NULL;
  XRT_TRY(as_program(graph, options, &named, &json));
  xrt_error *error = xrt_explain(client, json, strlen(json), &named, flags, out);
  free(json);
  return error;
}

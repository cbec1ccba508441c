// What becomes of a program that a target has made or been given.
#include "api/compile.h"
#include "graph/read.h"
#include "partition/partition.h"
#include "test/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

enum { USUAL_DEVICES = 4, MOST_DEVICES = 16, CALL_NANOSECONDS = 20000000 };

// A step that refuses the program does not keep it from the others.
static xrt_error *unless_refusal(xrt_error *error) {
  if (xrt_error_code(error) == XRT_INTERNAL) return error;
  xrt_error_release(error);
  return NULL;
}

static xrt_error *explain(const fuzz_input *in, const char *target, uint32_t flags) {
  xrt_compile_options options = {sizeof options, .target = target, .donate_marked = 1};
  char *description;
  XRT_TRY(xrt_explain(in->client, in->bytes, in->size, &options, flags, &description));
  xrt_text_release(description);
  return NULL;
}

// Converting

static xrt_error *write_and_read(const xrt_graph *graph, xrt_graph_format format) {
  char *written;
  XRT_TRY(xrt_graph_write(graph, format, &written));
  xrt_graph *again;
  xrt_error *error = xrt_graph_read(NULL, written, strlen(written), &again);
  xrt_graph_release(again);
  xrt_text_release(written);
  return error;
}

static xrt_error *convert(const fuzz_input *in) {
  xrt_graph *graph;
  XRT_TRY(xrt_graph_read(NULL, in->bytes, in->size, &graph));
  xrt_error *error = unless_refusal(write_and_read(graph, XRT_GRAPH_JSON));
  if (!error) error = write_and_read(graph, XRT_GRAPH_STABLEHLO);
  xrt_graph_release(graph);
  return error;
}

// Partitioning

static xrt_error *explain_last_device(const fuzz_input *in, ir_graph *g) {
  XRT_TRY(read_any_program(g, in->bytes, in->size, NULL));
  if (g->device_count > MOST_DEVICES) return NULL;
  int count = g->device_count > 1 ? (int)g->device_count : USUAL_DEVICES;
  XRT_TRY(
      partition(g, (partition_options){count - 1, count, 1 << 20}, &g->arena, &(mesh_boundary){0}));
  char *description;
  XRT_TRY(explain_graph(g, NULL, 0, &description));
  xrt_text_release(description);
  return NULL;
}

static xrt_error *partition_program(const fuzz_input *in) {
  reserve r;
  XRT_TRY(reserve_open(&r));
  ir_graph g;
  ir_graph_init(&g, &r, "program");
  xrt_error *error = explain_last_device(in, &g);
  ir_graph_free(&g);
  reserve_close(&r);
  return error;
}

// Running

static xrt_error *make_zeros(xrt_client *client, const xrt_tensor_type *type, int64_t size,
                             xrt_buffer **out) {
  int64_t dims[IR_MAX_RANK];
  for (size_t k = 0; k < type->rank; k++) dims[k] = type->dims[k] < 0 ? size : type->dims[k];
  XRT_TRY(xrt_buffer_create(xrt_client_device(client, 0), type->dtype, type->rank, dims, out));
  if (xrt_buffer_size(*out)) memset(xrt_buffer_data(*out), 0, xrt_buffer_size(*out));
  return NULL;
}

// Each symbolic dimension has this size.
static xrt_error *call(xrt_client *client, xrt_executable *e, int64_t size) {
  size_t n_in = xrt_executable_argument_count(e), n_out = xrt_executable_result_count(e);
  xrt_buffer **buffers = calloc(n_in + n_out + 1, sizeof(xrt_buffer *));
  if (!buffers) return error_out_of_memory();
  xrt_error *error = NULL;
  for (size_t i = 0; i < n_in && !error; i++)
    error = make_zeros(client, xrt_executable_argument(e, i), size, &buffers[i]);
  xrt_execute_options options = {sizeof options, .timeout_nanoseconds = CALL_NANOSECONDS};
  if (!error) error = xrt_execute(e, buffers, n_in, buffers + n_in, n_out, &options);
  for (size_t i = 0; i < n_in + n_out; i++) xrt_buffer_release(buffers[i]);
  free(buffers);
  return error;
}

static xrt_error *compile_and_call(const fuzz_input *in) {
  xrt_executable *e;
  XRT_TRY(xrt_compile(in->client, in->bytes, in->size, NULL, &e));
  static const int64_t sizes[] = {3, 0, 1,
                                  INT64_C(1) << 40}; // only an empty tensor can be the last
  xrt_error *error = NULL;
  for (size_t i = 0; i < COUNT_OF(sizes) && !error; i++)
    error = unless_refusal(call(in->client, e, sizes[i]));
  xrt_executable_release(e);
  return error;
}

xrt_error *fuzz_pipeline(const fuzz_input *in) {
  if (in->steps & FUZZ_PARTITION) XRT_TRY(unless_refusal(partition_program(in)));
  XRT_TRY(explain(in, NULL, in->steps & FUZZ_EMIT ? XRT_EXPLAIN_IR : 0));
  if (in->steps & FUZZ_CONVERT) XRT_TRY(unless_refusal(convert(in)));
  if (in->steps & FUZZ_GPU) XRT_TRY(unless_refusal(explain(in, "sm_90", XRT_EXPLAIN_IR)));
  return in->steps & FUZZ_RUN ? unless_refusal(compile_and_call(in)) : NULL;
}

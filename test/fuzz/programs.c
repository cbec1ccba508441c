// The targets for the four formats of a program, and for the two small languages within them.
#include "graph/json.h"
#include "import/mlir.h"
#include "ir/sharding.h"
#include "test/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

// Formats. Content tells them apart, so each target turns away what would reach another's parser.

static xrt_error *compile_if(const fuzz_input *in, bool is_for_this_target) {
  if (is_for_this_target) return fuzz_pipeline(in);
  return error_new(XRT_INVALID_ARGUMENT, "the input is for another target");
}

xrt_error *fuzz_text(const fuzz_input *in) {
  return compile_if(in, !mlir_is_bytecode(in->bytes, in->size) &&
                            !mlir_is_export(in->bytes, in->size) &&
                            !graph_is_json(in->bytes, in->size));
}

xrt_error *fuzz_bytecode(const fuzz_input *in) {
  return compile_if(in, mlir_is_bytecode(in->bytes, in->size));
}

xrt_error *fuzz_export(const fuzz_input *in) {
  return compile_if(in, mlir_is_export(in->bytes, in->size));
}

xrt_error *fuzz_json(const fuzz_input *in) {
  return compile_if(in, graph_is_json(in->bytes, in->size));
}

static xrt_error *compile_string(const fuzz_input *in, const char *program, unsigned more_steps) {
  return fuzz_pipeline(&(fuzz_input){program, strlen(program), in->client, in->steps | more_steps});
}

// Sizes. The first line is the shape of an argument, and each other line is a size, which the
// program returns and counts up to.

static xrt_error *use_sizes(xrt_graph *g, char *lines) {
  xrt_node *results[16] = {xrt_parameter(g, XRT_F32, strsep(&lines, "\n"))};
  size_t n = 1;
  while (lines && n < COUNT_OF(results)) {
    const char *size = strsep(&lines, "\n");
    xrt_node *value = xrt_size(g, XRT_I64, size);
    results[n] = n % 2 ? value : xrt_broadcast_to(g, value, size);
    n++;
  }
  return xrt_graph_finish(g, results, n);
}

xrt_error *fuzz_sizes(const fuzz_input *in) {
  xrt_graph *g;
  XRT_TRY(xrt_graph_create(NULL, &g));
  char *lines = strndup(in->bytes, in->size), *json = NULL;
  xrt_error *error = lines ? use_sizes(g, lines) : error_out_of_memory();
  if (!error) error = xrt_graph_write(g, XRT_GRAPH_JSON, &json);
  if (!error) error = compile_string(in, json, 0);
  xrt_text_release(json);
  free(lines);
  xrt_graph_release(g);
  return error;
}

// Shardings. One that parses is spelled, read again, and put on the argument of a program.

static const char *sharded_program(arena *a, const ir_sharding *s) {
  text type = {.arena = a}, quoted = {.arena = a};
  text_add(&type, "tensor<");
  for (size_t k = 0; k < s->dims.n; k++) text_add(&type, k % 2 ? "?x" : "6x");
  text_add(&type, "f32>");
  for (const char *c = s->spelling; *c; c++) text_add(&quoted, "\\%02X", (unsigned char)*c);
  const char *t = text_string(&type);
  return arena_format(a,
                      "module attributes {mhlo.num_partitions = %lld : i32} {\n"
                      "func.func @main(%%x: %s {mhlo.sharding = \"%s\"})\n"
                      "    -> (%s {mhlo.sharding = \"{replicated}\"}) {\n"
                      "  %%y = stablehlo.negate %%x : %s\n"
                      "  return %%y : %s\n}}",
                      s->mesh ? (long long)s->mesh->size : 1, t, text_string(&quoted), t, t, t);
}

static xrt_error *use_sharding(const fuzz_input *in, ir_builder *b) {
  arena *a = &b->graph->arena;
  char *source = memcpy(arena_alloc(a, in->size + 1), in->bytes, in->size);
  const ir_sharding *s = ir_sharding_parse(b, source);
  if (!s) return b->error;
  if (!ir_sharding_parse(b, s->spelling)) {
    xrt_error *error = error_new(XRT_INTERNAL, "cannot read the spelling %s: %s", s->spelling,
                                 xrt_error_message(b->error));
    xrt_error_release(b->error);
    return error;
  }
  return compile_string(in, sharded_program(a, s), FUZZ_PARTITION);
}

xrt_error *fuzz_sharding(const fuzz_input *in) {
  reserve r;
  XRT_TRY(reserve_open(&r));
  ir_graph g;
  ir_builder b;
  ir_graph_init(&g, &r, "sharding");
  ir_builder_init(&b, &g);
  xrt_error *error = use_sharding(in, &b);
  ir_graph_free(&g);
  reserve_close(&r);
  return error;
}

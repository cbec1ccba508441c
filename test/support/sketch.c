#include "sketch.h"

#include "ir/print.h"
#include "ir/verify.h"

#include <stdlib.h>

typedef struct sketch {
  ir_builder builder; // first, so that it is the test's state
  ir_graph graph;
} sketch;

static void begin(sketch *s) {
  ir_graph_init(&s->graph, NULL, "model.mlir");
  ir_builder_init(&s->builder, &s->graph);
}

static void end(sketch *s) {
  xrt_error_release(s->builder.error);
  ir_graph_free(&s->graph);
}

int sketch_setup(void **state) {
  *state = malloc(sizeof(sketch));
  if (!*state) return -1;
  begin(*state);
  return 0;
}

int sketch_teardown(void **state) {
  end(*state);
  free(*state);
  return 0;
}

void sketch_reset(ir_builder *b) {
  end((sketch *)b);
  begin((sketch *)b);
}

const ir_sizes *sketch_sizes(ir_builder *b, const int64_t *values, size_t n) {
  ir_sizes *sizes = arena_new(&b->graph->arena, ir_sizes, 1);
  for (size_t k = 0; k < n; k++) sizes->at[sizes->n++] = ir_int(b, values[k]);
  return sizes;
}

const expr *sketch_symbol(ir_builder *b, const char *name) {
  ir_graph *g = b->graph;
  const expr *symbol = expr_symbol(&g->exprs, name, 0, EXPR_MAX_SIZE);
  vec_push(&g->arena, &g->symbols, (ir_symbol){.symbol = symbol});
  return symbol;
}

const ir_node *sketch_input(ir_builder *b, xrt_dtype dtype, const ir_sizes *dims) {
  return ir_parameter(b, ir_tensor(b, dtype, dims));
}

const ir_node *sketch_number(ir_builder *b, xrt_dtype dtype, double value) {
  return ir_scalar(b, dtype, scalar_from_double(dtype, value));
}

const ir_region *sketch_close(ir_builder *b, const ir_node *result) {
  return ir_close(b, &result, 1);
}

const ir_node *sketch_reduce(ir_builder *b, ir_op op, const ir_node *x, ir_axes axes) {
  const ir_node *init = ir_scalar(b, ir_dtype(x), op_identity(op, ir_dtype(x)));
  return ir_get(b, ir_reduce(b, &x, &init, 1, axes, ir_binary_region(b, op, ir_dtype(x))), 0);
}

const ir_region *sketch_count_to(ir_builder *b, const ir_node *const *inits, size_t n, int limit) {
  const ir_region *test = ir_open(b);
  for (size_t i = 0; i < n; i++) ir_parameter(b, inits[i]->type);
  const ir_node *counter = test->parameters.at[0];
  return sketch_close(b, ir_binary(b, OP_LT, counter, sketch_number(b, XRT_I32, limit)));
}

void sketch_expect_ok(xrt_error *error) {
  if (error) fail_msg("%s", xrt_error_message(error));
}

void sketch_finish(ir_builder *b, const ir_node *const *results, size_t n) {
  sketch_expect_ok(ir_finish(b, results, n));
  sketch_expect_ok(ir_verify(b->graph));
}

const char *sketch_text(ir_builder *b) {
  text t = {.arena = &b->graph->arena};
  ir_print_graph(&t, b->graph);
  return text_string(&t);
}

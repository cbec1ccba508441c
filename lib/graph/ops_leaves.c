// The ops that start a graph, and those that speak of sizes.
#include "graph/call.h"

static void give_stored(call *c, const ir_node *x, xrt_dtype dtype) {
  if (ir_failed(c->b)) return;
  c->node->stored = x;
  give(c, dtype_is(dtype, CLASS_COMPLEX) ? complex_deinterleave(c->b, x) : complex_from_real(x));
}

// Parameters

static const ir_node *bound_argument(call *c, const import_binding *binding, xrt_dtype dtype,
                                     words shape) {
  ir_builder *b = c->b;
  size_t index = c->g->n_arguments - 1;
  if (binding->dtype != dtype)
    return ir_fail(b, XRT_INVALID_ARGUMENT, "expected bound argument %zu to be %s, got %s", index,
                   xrt_dtype_name(dtype), xrt_dtype_name(binding->dtype));
  if (binding->rank != shape.n)
    return ir_fail(b, XRT_INVALID_ARGUMENT, "expected bound argument %zu to have rank %zu, got %zu",
                   index, shape.n, binding->rank);
  ir_sizes declared = graph_argument_shape(c->g, shape, binding->dims), given = declared;
  for (int k = 0; k < given.n; k++) {
    given.at[k] = ir_int(b, binding->dims[k]);
    if (expr_is_constant(declared.at[k]) && declared.at[k] != given.at[k])
      return ir_fail(b, XRT_INVALID_ARGUMENT,
                     "expected bound argument %zu dimension %d to be %s, got %lld", index, k,
                     expr_string(declared.at[k]), (long long)binding->dims[k]);
  }
  const ir_node *x = ir_constant(b, complex_stored_type(b, dtype, given), binding->data);
  return ir_conform(b, x, &complex_stored_type(b, dtype, declared)->dims, "the bound argument's");
}

static void argument(call *c, xrt_dtype dtype) {
  xrt_graph *g = c->g;
  ir_graph *ir = c->b->graph;
  words shape = read_words(c, "shape");
  size_t index = g->n_arguments++;
  xrt_donation mark = {(int64_t)ir->complex_parameters.n, read_int(c, "donate", "-1")};
  if (index < g->options.binding_count && g->options.bindings[index].data) {
    give_stored(c, bound_argument(c, &g->options.bindings[index], dtype, shape), dtype);
    return;
  }
  ir_sizes dims = graph_argument_shape(g, shape, NULL);
  if (has(c, "donate")) vec_push(&ir->arena, &ir->marks, mark);
  vec_push(&ir->arena, &ir->complex_parameters, dtype_is(dtype, CLASS_COMPLEX));
  give_stored(c, ir_parameter(c->b, complex_stored_type(c->b, dtype, dims)), dtype);
}

static void parameter(call *c) {
  xrt_dtype dtype = read_dtype(c, 0);
  if (!c->g->scope->outer) {
    argument(c, dtype);
    return;
  }
  ir_sizes dims = read_shape(c, "shape");
  const ir_type *type = ir_tensor(c->b, dtype_part(dtype), &dims);
  const ir_node *re = ir_parameter(c->b, type);
  give(c, (complex_node){re, dtype_is(dtype, CLASS_COMPLEX) ? ir_parameter(c->b, type) : NULL});
}

// Constants

static void expect_valid_bools(call *c, xrt_dtype dtype) {
  const uint8_t *bytes = c->node->call.data;
  int bits = dtype_of(dtype)->bits;
  for (size_t i = 0; bits == 1 && i < c->node->call.size && !ir_failed(c->b); i++)
    if (bytes[i] > 1)
      ir_fail(c->b, XRT_INVALID_PROGRAM, "expected element %zu to be 0 or 1, got %d", i, bytes[i]);
}

static void constant(call *c) {
  xrt_dtype dtype = read_dtype(c, 0);
  const ir_type *type = complex_stored_type(c->b, dtype, read_shape(c, "shape"));
  const graph_call *made = &c->node->call;
  const expr *bytes = ir_bytes(type);
  if (expr_is_constant(bytes) && (size_t)bytes->value != made->size)
    ir_fail(c->b, XRT_INVALID_PROGRAM, "expected %lld bytes of elements, got %zu",
            (long long)bytes->value, made->size);
  expect_valid_bools(c, dtype);
  if (!ir_failed(c->b)) give_stored(c, ir_constant(c->b, type, made->data), dtype);
}

static void give_as(call *c, const ir_node *x, xrt_dtype dtype) {
  complex_node z = complex_from_real(ir_convert(c->b, x, dtype_part(dtype)));
  give(c, dtype_is(dtype, CLASS_COMPLEX) ? complex_promote(c->b, z) : z);
}

static void iota(call *c) {
  xrt_dtype dtype = read_dtype(c, XRT_I64);
  ir_sizes dims = read_shape(c, "shape");
  int axis = read_one_axis(c, dims.n, "0");
  give_as(c, ir_iota(c->b, ir_tensor(c->b, dtype_part(dtype), &dims), axis), dtype);
}

// Sizes

static void size(call *c) {
  const ir_node *x = ir_size(c->b, read_size(c, "value", NULL));
  give_as(c, x, read_dtype(c, XRT_I64));
}

static const expr *value_of_scalar(call *c) {
  const ir_node *x = c->in[0].re;
  if (!expect_rank(c->b, x, 0, "the operand") ||
      !expect_class(c->b, ir_dtype(x), CLASS_INTEGER, "the operand"))
    return ir_int(c->b, 0);
  return sizes_commit(&c->g->sizes, sizes_read(&c->g->sizes, x, 0));
}

static void symbol(call *c) {
  if (c->g->scope->outer)
    ir_fail(c->b, XRT_INVALID_PROGRAM, "a name cannot be defined inside a region");
  const char *name = read_word(c, "name", NULL);
  int64_t min = read_int(c, "min", "0");
  int64_t max = has(c, "max") ? read_int(c, "max", NULL) : EXPR_MAX_SIZE;
  if (c->n_in)
    graph_define(c->g, name, value_of_scalar(c), min, max);
  else if (has(c, "value"))
    graph_define(c->g, name, read_size(c, "value", NULL), min, max);
  else
    graph_declare(c->g, name, min, max);
}

static void require(call *c) {
  bool exact = has(c, "equals");
  const char *subject = read_word(c, "size", NULL);
  const expr *a = graph_size(c->g, subject);
  const expr *bound = read_size(c, exact ? "equals" : "at_least", NULL);
  if (!has(c, "message")) {
    (exact ? ir_require_equal : ir_require_at_least)(c->b, a, bound, "%.100s", subject);
    return;
  }
  ir_sizes shown = has(c, "shown") ? read_shape(c, "shown") : (ir_sizes){0};
  const char *message = arena_format(&c->b->graph->arena, "%s", read_word(c, "message", NULL));
  ir_check check = {expr_sub(a, bound), exact, message, {.at = shown.at, .n = (size_t)shown.n}};
  // The message is whole. The merger refuses a check of the program itself that cannot hold.
  if (!ir_failed(c->b) && !ir_check_is_proven(&check)) ir_record_check(c->b, check);
}

static void identity(call *c) {
  c->node->stored = c->node->call.in[0]->stored;
  give(c, c->in[0]);
}

static void result(call *c) {
  const xrt_node *of = c->node->call.in[0];
  int64_t index = read_int(c, "index", NULL);
  if (index >= 0 && (size_t)index < of->values.n)
    give(c, of->values.at[index]);
  else
    ir_fail(c->b, XRT_INVALID_PROGRAM, "expected one of the %zu results of %s, got number %lld",
            of->values.n, of->call.op, (long long)index);
}

const graph_op leaf_ops[] = {
    {"parameter", 0, 0, .build = parameter},
    {"constant", 0, 0, .build = constant},
    {"iota", 0, 0, .build = iota},
    {"size", 0, 0, .build = size},
    {"symbol", 0, 1, .build = symbol},
    {"require", 0, 0, .build = require},
    {"identity", 1, 1, identity, .flags = TAKES_COMPLEX},
    {"result", 1, 1, result, .flags = TAKES_RESULTS},
    {0},
};

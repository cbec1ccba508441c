// The public builder, through xrt.h alone. Each test runs compiled and interpreted.
#include "graph.h"

static xrt_node *floats(xrt_graph *g, const char *shape, const float *data, size_t size) {
  return xrt_constant(g, XRT_F32, shape, data, size);
}
#define MATRIX(g, shape, ...) floats(g, shape, FLOATS(__VA_ARGS__), sizeof FLOATS(__VA_ARGS__))

// Sizes

static void names_are_solved_from_arguments(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_node *x = xrt_parameter(g, XRT_F32, "2*batch + 1");
  xrt_node *y = xrt_parameter(g, XRT_F32, "batch");
  xrt_node *odd = xrt_unary(g, "slice", x, "starts=1, shape=[batch], strides=2");
  assert_string_equal(xrt_node_type(x)->sizes[0], "2*batch + 1");
  assert_int_equal(xrt_node_type(odd)->dims[0], -1);
  compile(r, LIST(xrt_add(g, odd, y), xrt_size(g, XRT_F32, "batch"),
                  xrt_size(g, XRT_I64, "max(ceildiv(batch, 2), mod(-batch, 5)) - floordiv(7, 2)")));
  assert_string_equal(xrt_executable_argument(r->executable, 0)->sizes[0], "2*batch + 1");

  pass(r, XRT_F32, SHAPE(5), FLOATS(0, 1, 2, 3, 4));
  pass(r, XRT_F32, SHAPE(2), FLOATS(10, 20));
  assert_ok(run(r));
  assert_values(r->out[0], 11, 23);
  assert_values(r->out[1], 2);
  assert_values(r->out[2], 0);

  pass(r, XRT_F32, SHAPE(4), FLOATS(0, 1, 2, 3));
  pass(r, XRT_F32, SHAPE(1), FLOATS(10));
  assert_invalid(run(r), "2*batch + 1", "got 4");
  pass(r, XRT_F32, SHAPE(0), NULL);
  pass(r, XRT_F32, SHAPE(0), NULL);
  assert_invalid(run(r), "batch", "at least 0");
}

static void ranges_and_requirements_are_checked(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_op(g, "symbol", NULL, 0, "name=n, min=2, max=4");
  xrt_node *x = xrt_parameter(g, XRT_F32, "n");
  xrt_unary(g, "symbol", xrt_parameter(g, XRT_I32, ""), "name=k");
  xrt_op(g, "require", NULL, 0,
         "size=n, at_least=k, shown=[k], message=\"\\\"k\\\" is {0}, 100%s too many\"");
  compile(r, LIST(xrt_unary(g, "slice", x, "shape=[k]")));
  const struct {
    int64_t n;
    int32_t k;
    const char *fault;
  } calls[] = {{3, 2, NULL},
               {1, 1, "n to be at least 2"},
               {5, 1, "n to be at most 4"},
               {3, -1, "k to be at least 0"},
               {3, 4, "\"k\" is 4, 100%s too many"}};
  for (size_t i = 0; i < COUNT(calls); i++) {
    pass(r, XRT_F32, 1, &calls[i].n, FLOATS(1, 2, 3, 4, 5));
    pass(r, XRT_I32, 0, NULL, &calls[i].k);
    if (calls[i].fault) {
      assert_invalid(run(r), calls[i].fault);
      continue;
    }
    assert_ok(run(r));
    assert_values(r->out[0], 1, 2);
  }
}

static void bound_arguments_fix_their_names(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_node *x = xrt_parameter(g, XRT_F32, "batch, k");
  xrt_node *y = xrt_matmul(g, x, xrt_parameter(g, XRT_F32, "k, n"));
  assert_ok(xrt_graph_finish(g, &y, 1));
  xrt_buffer *bound[] = {NULL, copy_floats(r->client, SHAPE(2, 3), FLOATS(1, 2, 3, 4, 5, 6))};
  xrt_compile_options options = {sizeof options, .bound = bound, .bound_count = 2};
  assert_ok(xrt_graph_compile(r->client, g, &options, &r->executable));
  xrt_buffer_release(bound[1]);
  assert_int_equal(xrt_executable_argument(r->executable, 0)->dims[1], 2);
  assert_int_equal(xrt_executable_result(r->executable, 0)->dims[1], 3);
  pass(r, XRT_F32, SHAPE(1, 2), FLOATS(1, 10));
  assert_ok(run(r));
  assert_values(r->out[0], 41, 52, 63);
}

// Helpers

static void operands_broadcast_and_tile(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_node *x = xrt_parameter(g, XRT_F32, "n, 1");
  xrt_node *target = xrt_parameter(g, XRT_F32, "m");
  compile(r, LIST(xrt_multiply(g, x, MATRIX(g, "3", 1, 10, 100)), xrt_broadcast_to(g, x, "2*n, 2"),
                  xrt_add(g, xrt_broadcast_to(g, xrt_reshape(g, x, "-1"), "m"), target)));
  pass(r, XRT_F32, SHAPE(2, 1), FLOATS(1, 2));
  pass(r, XRT_F32, SHAPE(4), FLOATS(0, 0, 0, 10));
  assert_ok(run(r));
  assert_values(r->out[0], 1, 10, 100, 2, 20, 200);
  assert_values(r->out[1], 1, 1, 2, 2, 1, 1, 2, 2);
  assert_values(r->out[2], 1, 2, 1, 12);
  pass(r, XRT_F32, SHAPE(2, 1), FLOATS(1, 2));
  pass(r, XRT_F32, SHAPE(3), FLOATS(0, 0, 0));
  assert_invalid(run(r), "broadcast_to", "to divide 3, got 2");
}

static void rows_are_normalised(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_node *x = xrt_parameter(g, XRT_F32, "batch, 2");
  compile(r, LIST(xrt_mean(g, x, 0), xrt_sum(g, x, -1), xrt_softmax(g, x, -1),
                  xrt_unary(g, "log_softmax", x, NULL),
                  xrt_layer_norm(g, x, MATRIX(g, "2", 2, 3), MATRIX(g, "2", 10, 20), 3)));
  pass(r, XRT_F32, SHAPE(2, 2), FLOATS(1000, 1002, 4, 4));
  assert_ok(run(r));
  assert_values(r->out[0], 502, 503);
  assert_values(r->out[1], 2002, 8);
  assert_values(r->out[2], 1 / (1 + exp(2)), 1 / (1 + exp(-2)), 0.5, 0.5);
  assert_values(r->out[3], -log(1 + exp(2)), -log(1 + exp(-2)), -log(2), -log(2));
  assert_values(r->out[4], 9, 21.5, 10, 20);
  pass(r, XRT_F32, SHAPE(0, 2), NULL);
  assert_ok(run(r));
  assert_values(r->out[0], NAN, NAN);
  assert_shape(r->out[4], 0, 2);
}

static void indices_are_wide_and_checked(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_node *x = xrt_parameter(g, XRT_F32, "2, n");
  xrt_node *i = xrt_parameter(g, XRT_I64, "2, k");
  compile(r, LIST(xrt_gather(g, x, 1, i), xrt_index_select(g, x, -1, i)));
  // The last would be 1 if it were cut to 32 bits.
  const int64_t lasts[] = {1, 3, -1, (INT64_C(1) << 32) + 1};
  const char *const faults[] = {NULL, "index 3 ", "index -1 ", "index 4294967297 "};
  for (size_t k = 0; k < COUNT(lasts); k++) {
    pass(r, XRT_F32, SHAPE(2, 3), FLOATS(1, 2, 3, 4, 5, 6));
    pass(r, XRT_I64, SHAPE(2, 2), DIMS(2, 0, 0, lasts[k]));
    if (faults[k]) {
      assert_error(run(r), XRT_OUT_OF_RANGE, faults[k], "size 3");
      continue;
    }
    assert_ok(run(r));
    assert_values(r->out[0], 3, 1, 4, 5);
    assert_shape(r->out[1], 2, 2, 2);
    assert_values(r->out[1], 3, 1, 1, 2, 6, 4, 4, 5);
  }
}

static void an_empty_axis_takes_no_indices(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_node *x = xrt_parameter(g, XRT_F32, "2, n");
  xrt_node *i = xrt_parameter(g, XRT_I64, "2, k");
  compile(r, LIST(xrt_gather(g, x, 1, i), xrt_index_select(g, x, -1, i)));
  pass(r, XRT_F32, SHAPE(2, 0), FLOATS(0));
  pass(r, XRT_I64, SHAPE(2, 1), DIMS(0, 0));
  assert_error(run(r), XRT_INVALID_ARGUMENT, "every index is out of range", "size 0");
  pass(r, XRT_F32, SHAPE(2, 0), FLOATS(0));
  pass(r, XRT_I64, SHAPE(2, 0), DIMS(0));
  assert_ok(run(r));
  assert_shape(r->out[1], 2, 2, 0);
}

// The vocabulary

static void ops_of_one_operand_give_their_values(void **state) {
  static const struct {
    const char *op, *attributes;
    size_t n;
    double values[12];
  } cases[] = {
      {"transpose", NULL, 6, {3, 4, 1, 4, 2, 0}},
      {"reverse", "axes=-1", 6, {2, 1, 3, 0, 4, 4}},
      {"pad", "low=[0, -1], high=[-1, 1], interior=[0, 1]", 5, {0, 1, 0, 2, 0}},
      {"windows", "axes=[1], window=2", 8, {3, 1, 1, 2, 4, 4, 4, 0}},
      {"broadcast", "shape=[n, 2, 3], axes=[0, 2]", 12, {3, 1, 2, 3, 1, 2, 4, 4, 0, 4, 4, 0}},
      {"prod", "axes=[0], keepdims=true", 3, {12, 4, 0}},
      {"max", NULL, 1, {4}},
      {"min", "axes=1", 2, {1, 0}},
      {"all", "axes=1", 2, {1, 0}},
      {"any", "axes=1", 2, {1, 1}},
      {"argmax", NULL, 2, {0, 0}},
      {"argmin", "axis=0, dtype=int32", 3, {0, 0, 1}},
      {"scan", "combine=add", 6, {3, 4, 6, 4, 8, 8}},
      {"reduce", "axes=[1], combine=maximum", 2, {3, 4}},
      {"reduce_window", "window=[1, 2], low=[0, 1], strides=[1, 2], combine=add", 4, {3, 3, 4, 4}},
      {"sort", "descending=true", 6, {3, 2, 1, 4, 4, 0}},
      {"argsort", "descending=true", 6, {0, 2, 1, 0, 1, 2}},
      {"top_k", "k=2", 4, {3, 2, 4, 4}},
      {"nonzero", NULL, 10, {0, 0, 0, 1, 0, 2, 1, 0, 1, 1}},
      {"where", NULL, 5, {0, 0, 0, 1, 1}},
      {"unique", NULL, 5, {0, 1, 2, 3, 4}},
      {"sign", "label=\"a, b\"", 6, {1, 1, 1, 1, 1, 0}},
      {"reduce_precision", "exponent_bits=8, mantissa_bits=1", 6, {3, 1, 2, 4, 4, 0}},
  };
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_node *x = xrt_parameter(g, XRT_F32, "n, 3"), *results[COUNT(cases)];
  for (size_t i = 0; i < COUNT(cases); i++)
    results[i] = xrt_result(g, xrt_unary(g, cases[i].op, x, cases[i].attributes), 0);
  compile(r, results, COUNT(cases));
  pass(r, XRT_F32, SHAPE(2, 3), FLOATS(3, 1, 2, 4, 4, 0));
  assert_ok(run(r));
  for (size_t i = 0; i < COUNT(cases); i++)
    check_values(r->out[i], cases[i].values, cases[i].n, cases[i].op, 0);
}

static void nan_is_the_greatest(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_node *x = xrt_parameter(g, XRT_F32, "n");
  compile(r, LIST(xrt_unary(g, "argsort", x, NULL), xrt_unary(g, "argmax", x, NULL)));
  pass(r, XRT_F32, SHAPE(5), FLOATS(0, -NAN, INFINITY, -0.0F, NAN));
  assert_ok(run(r));
  assert_values(r->out[0], 0, 3, 2, 1, 4);
  assert_values(r->out[1], 1);
}

static void products_and_convolutions(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_node *x = xrt_parameter(g, XRT_F32, "batch, 2, n");
  xrt_node *kernel = MATRIX(g, "2, 1, 2", 1, 10, 100, 1000);
  compile(r, LIST(xrt_binary(g, "convolution", x, kernel, "groups=2, dilations=2, high=1"),
                  xrt_binary(g, "conv_transpose", x, kernel, "strides=2, low=1"),
                  xrt_binary(g, "conv_transpose", x, kernel, "groups=2"), xrt_matmul(g, kernel, x),
                  xrt_matmul(g, MATRIX(g, "2", 1, 10), x)));
  pass(r, XRT_F32, SHAPE(2, 2, 2), FLOATS(1, 2, 3, 4, 0, 0, 0, 1));
  assert_ok(run(r));
  assert_values(r->out[0], 1, 300, 0, 0);
  assert_values(r->out[1], 3010, 402, 4020, 0, 100, 1000);
  assert_values(r->out[2], 1, 12, 20, 300, 3400, 4000, 0, 0, 0, 0, 100, 1000);
  assert_values(r->out[3], 31, 42, 0, 1000);
  assert_values(r->out[4], 31, 42, 0, 10);
}

static void tensors_place_windows(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_node *x = xrt_parameter(g, XRT_F32, "n"), *i = xrt_parameter(g, XRT_I64, "3");
  xrt_node *updates = MATRIX(g, "3, 1", 10, 20, 30), *far = xrt_scalar(g, XRT_I32, 9);
  compile(r, LIST(xrt_op(g, "scatter", LIST(x, updates, i), "axes=0"),
                  xrt_op(g, "scatter", LIST(x, updates, i), "axes=0, combine=add"),
                  xrt_binary(g, "dynamic_slice", x, i, "axes=0, window=2"),
                  xrt_op(g, "dynamic_update_slice", LIST(x, MATRIX(g, "1", 7), far), "axes=0"),
                  xrt_op(g, "concatenate", LIST(x, x), NULL)));
  pass(r, XRT_F32, SHAPE(3), FLOATS(1, 2, 3));
  pass(r, XRT_I64, SHAPE(3), DIMS(0, 5, 0));
  assert_ok(run(r));
  assert_values(r->out[0], 30, 2, 3);
  assert_values(r->out[1], 41, 2, 3);
  assert_values(r->out[2], 1, 2, 2, 3, 1, 2);
  assert_values(r->out[3], 1, 2, 7);
  assert_values(r->out[4], 1, 2, 3, 1, 2, 3);
}

static void complex_numbers_pass_through(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_node *z = xrt_parameter(g, XRT_C64, "n");
  assert_int_equal(xrt_node_type(z)->dtype, XRT_C64);
  compile(r, LIST(xrt_multiply(g, z, xrt_unary(g, "conj", z, NULL)), xrt_unary(g, "abs", z, NULL),
                  xrt_unary(g, "prod", z, NULL), xrt_unary(g, "scan", z, "combine=add"),
                  xrt_matmul(g, z, z), xrt_add(g, z, xrt_scalar(g, XRT_C64, 1))));
  pass(r, XRT_C64, SHAPE(2), FLOATS(3, 4, 0, 1));
  assert_ok(run(r));
  assert_values(r->out[0], 25, 0, 1, 0);
  assert_values(r->out[1], 5, 1);
  assert_values(r->out[2], -4, 3);
  assert_values(r->out[3], 3, 4, 3, 5);
  assert_values(r->out[4], -8, 24);
  assert_values(r->out[5], 4, 4, 1, 1);
}

// Regions

static xrt_node *doubled_until(xrt_graph *g, xrt_node *x, xrt_node *limit) {
  xrt_region_begin(g);
  xrt_node *total = xrt_sum(g, xrt_parameter(g, XRT_F32, "n"), 0);
  xrt_parameter(g, XRT_I32, "");
  xrt_node *test = xrt_region_end(g, LIST(xrt_binary(g, "less", total, limit, NULL)));
  xrt_region_begin(g);
  xrt_node *carry = xrt_parameter(g, XRT_F32, "n"), *trips = xrt_parameter(g, XRT_I32, "");
  xrt_node *body = xrt_region_end(
      g, LIST(xrt_add(g, carry, carry), xrt_add(g, trips, xrt_scalar(g, XRT_I32, 1))));
  return xrt_op(g, "while", LIST(x, xrt_scalar(g, XRT_I32, 0), test, body), NULL);
}

static xrt_node *digits_of(xrt_graph *g, xrt_node *x) {
  xrt_region_begin(g);
  xrt_node *so_far = xrt_multiply(g, xrt_parameter(g, XRT_F32, ""), xrt_scalar(g, XRT_F32, 10));
  xrt_node *step = xrt_region_end(g, LIST(xrt_add(g, so_far, xrt_parameter(g, XRT_F32, ""))));
  return xrt_op(g, "reduce", LIST(x, xrt_scalar(g, XRT_F32, 9), step), NULL);
}

static void loops_branches_and_folds(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_node *x = xrt_parameter(g, XRT_F32, "n"), *other = xrt_parameter(g, XRT_F32, "m");
  xrt_node *flag = xrt_parameter(g, XRT_BOOL, "");
  xrt_node *loop = doubled_until(g, x, xrt_scalar(g, XRT_F32, 20));
  assert_int_equal(xrt_node_result_count(loop), 2);
  assert_null(xrt_node_type(loop));
  xrt_region_begin(g);
  xrt_node *first = xrt_region_end(g, &x, 1);
  xrt_region_begin(g);
  xrt_node *second = xrt_region_end(g, &other, 1);
  compile(r, LIST(xrt_result(g, loop, 0), xrt_result(g, loop, 1), digits_of(g, x),
                  xrt_op(g, "if", LIST(flag, first, second), NULL)));
  for (int k = 0; k < 2; k++) {
    pass(r, XRT_F32, SHAPE(2), FLOATS(1, 2));
    pass(r, XRT_F32, SHAPE(1), FLOATS(7));
    pass(r, XRT_BOOL, 0, NULL, &(bool){k});
    if (k == 0) assert_invalid(run(r), "a region's result dimension 0 to be 2, got 1");
  }
  assert_ok(run(r));
  assert_values(r->out[0], 8, 16);
  assert_values(r->out[1], 3);
  assert_values(r->out[2], 912);
  assert_values(r->out[3], 1, 2);
}

// Effects

static void sizes_from_data_have_names(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  xrt_node *x = xrt_parameter(g, XRT_F32, "n");
  xrt_node *mask = xrt_binary(g, "greater", x, xrt_scalar(g, XRT_F32, 0), NULL);
  xrt_node *kept = xrt_binary(g, "compress", x, mask, "name=kept");
  assert_string_equal(xrt_node_type(kept)->sizes[0], "kept");
  xrt_node *ramp = xrt_op(g, "iota", NULL, 0, "shape=[kept], dtype=float32");
  compile(r, LIST(xrt_add(g, kept, ramp), xrt_size(g, XRT_I64, "n - kept")));
  pass(r, XRT_F32, SHAPE(5), FLOATS(-1, 10, 0, 20, -3));
  assert_ok(run(r));
  assert_values(r->out[0], 10, 21);
  assert_values(r->out[1], 3);
}

// Elsewhere it would be 0, or what an earlier trip left.
static void a_size_from_data_ends_with_its_region(void **state) {
  static const char *const uses[][2] = {{"size", "value=kept + 1"},
                                        {"iota", "shape=[kept]"},
                                        {"require", "size=kept, at_least=1"},
                                        {"symbol", "name=twice, value=2*kept"}};
  for (size_t i = 0; i < COUNT(uses); i++) {
    xrt_graph *g = new_graph(*state);
    xrt_node *x = xrt_parameter(g, XRT_F32, "n");
    xrt_region_begin(g);
    xrt_unary(g, "nonzero", x, "name=kept");
    xrt_region_begin(g);
    xrt_node *inside = xrt_size(g, XRT_I64, "kept");
    xrt_region_end(g, &inside, 1);
    xrt_region_end(g, NULL, 0);
    assert_ok(xrt_graph_error(g));
    xrt_op(g, uses[i][0], NULL, 0, uses[i][1]);
    assert_error(xrt_graph_error(g), XRT_INVALID_PROGRAM, "kept is of a region that has ended");
  }
}

static xrt_error *scale(void *context, const xrt_call *call) {
  (void)context;
  const double *factor = xrt_call_attribute(call, "factor")->data;
  size_t offset = strlen(xrt_call_attribute(call, "backend_config")->data);
  float *out = xrt_buffer_data(call->results[0]);
  for (size_t i = 0; i < element_count(call->operands[0]); i++)
    out[i] = (float)(*factor * element_at(call->operands[0], i) + (double)offset);
  return NULL;
}

static void the_host_is_called(void **state) {
  rig *r = *state;
  xrt_graph *g = new_graph(r);
  assert_ok(xrt_client_register_function(
      r->client, &(xrt_function){sizeof(xrt_function), .name = "scale", .run = scale}));
  xrt_node *x = xrt_parameter(g, XRT_F32, "n, 1");
  compile(r, LIST(xrt_binary(g, "custom_call", x, xrt_scalar(g, XRT_F64, 10),
                             "target=scale, dtypes=[float32], shapes=[\"n, 1\"], config=[factor], "
                             "backend_config=abc")));
  pass(r, XRT_F32, SHAPE(2, 1), FLOATS(1, 2));
  assert_ok(run(r));
  assert_values(r->out[0], 13, 23);
}

// Faults

static void bad_calls_are_named(void **state) {
  static const struct {
    const char *op, *attributes, *fault;
  } cases[] = {
      {"add", NULL, "test: node 1: add: expected 2 operands, got 1"},
      {"not", "label=flip", "test: flip: not: expected the operand to have boolean or integer"},
      {"sum", "axis=0", "the attribute axis is unknown"},
      {"sum", "axes=0, axes=1", "repeated"},
      {"sum", "axes=[2]", "an axis of a tensor of rank 2, got 2"},
      {"sum", "axes=[0, -2]", "distinct"},
      {"sum", "axes=[0", "a comma or ]"},
      {"sum", "axes", "= after the name"},
      {"sum", "axes=0 keepdims=true", "an integer, got '0 keepdims=true'"},
      {"sum", "keepdims=yes", "false or true"},
      {"sum", "label=\"open", "closing quote"},
      {"convert", NULL, "dtype is missing"},
      {"convert", "dtype=f32", "NumPy's name"},
      {"reshape", "shape=[m]", "the name m is not defined"},
      {"reshape", "shape=[n / 2]", "expected +, - or *, got /"},
      {"reshape", "shape=[n +]", "a number or a name"},
      {"reshape", "shape=[root(n)]", "no function root"},
      {"reshape", "shape=[min(n)]", "a comma"},
      {"reshape", "shape=[99999999999999999999]", "too large"},
      {"reshape", "shape=[-2, n]", "at least 0"},
      {"broadcast_to", "shape=[n, 4]", "to divide 4, got 3"},
      {"slice", "shape=[n, 4]", "to end at 3"},
      {"slice", "shape=[n, 1], starts=[0]", "2 entries"},
      {"random_bits", "shape=[2], dtype=complex64", "an integer or a real type, got complex64"},
      {"reduce", NULL, "a region or the attribute combine"},
      {"result", "index=1", "one of the 1 results of parameter"},
      {"region_end", NULL, "no region has been begun"},
      {"symbol", "name=k", "rank 0"},
      {"identity", "sharding=\"{devices=[2]<=[2]}\"", "a sharding of rank 2"},
  };
  for (size_t i = 0; i < COUNT(cases); i++) {
    xrt_graph *g = new_graph(*state);
    xrt_node *bad =
        xrt_unary(g, cases[i].op, xrt_parameter(g, XRT_F32, "n, 3"), cases[i].attributes);
    assert_null(xrt_node_type(bad));
    assert_error(xrt_graph_finish(g, LIST(xrt_softmax(g, bad, 7))), XRT_INVALID_PROGRAM,
                 cases[i].fault);
  }
}

static void bad_shapes_are_named(void **state) {
  static const char *const cases[][2] = {{"a*b", "both a and b are new"},
                                         {"floordiv(a, 2)", "cannot solve for the new name a"},
                                         {"a,,b", "expected a value"},
                                         {"-3", "at least 0"},
                                         {"?", "a number or a name"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    xrt_graph *g = new_graph(*state);
    xrt_parameter(g, XRT_F32, cases[i][0]);
    assert_error(xrt_graph_error(g), XRT_INVALID_PROGRAM, cases[i][1]);
  }
  char deep[4096] = "";
  memset(deep, '(', sizeof deep - 1);
  xrt_graph *g = new_graph(*state);
  xrt_parameter(g, XRT_F32, deep);
  assert_error(xrt_graph_error(g), XRT_INVALID_PROGRAM, "nested too deep");
  g = new_graph(*state);
  xrt_constant(g, XRT_F32, "3", FLOATS(1, 2), 8);
  assert_error(xrt_graph_error(g), XRT_INVALID_PROGRAM, "12 bytes of elements, got 8");
}

static void bad_handles_are_named(void **state) {
  rig *r = *state;
  assert_null(xrt_softmax(NULL, xrt_scalar(NULL, XRT_F32, 1), 0));
  assert_invalid(xrt_graph_finish(NULL, NULL, 0), "NULL");
  assert_invalid(xrt_graph_compile(r->client, NULL, NULL, &r->executable), "NULL");

  xrt_graph *g = new_graph(r), *other;
  xrt_add(g, xrt_scalar(g, XRT_F32, 1), NULL);
  assert_invalid(xrt_graph_compile(r->client, g, NULL, &r->executable), "operand 1", "NULL");

  g = new_graph(r);
  assert_ok(xrt_graph_create(NULL, &other));
  assert_invalid(xrt_graph_finish(g, LIST(xrt_scalar(other, XRT_F32, 1))), "another graph");
  assert_invalid(xrt_graph_compile(r->client, other, NULL, &r->executable), "finished");
  assert_ok(xrt_graph_finish(other, NULL, 0));
  assert_null(xrt_node_type(xrt_scalar(other, XRT_F32, 1)));
  assert_invalid(xrt_graph_finish(other, NULL, 0), "already");
  xrt_graph_release(other);

  g = new_graph(r);
  xrt_region_begin(g);
  xrt_node *inner = xrt_parameter(g, XRT_F32, "");
  xrt_region_end(g, &inner, 1);
  assert_invalid(xrt_graph_finish(g, &inner, 1), "a region that has ended");

  g = new_graph(r);
  xrt_region_begin(g);
  assert_error(xrt_graph_finish(g, NULL, 0), XRT_INVALID_PROGRAM, "not been ended");
  g = new_graph(r);
  xrt_parameter(g, (xrt_dtype)99, "");
  assert_invalid(xrt_graph_error(g), "xrt_dtype, got 99");
  g = new_graph(r);
  xrt_op(g, "eig", NULL, 0, NULL);
  assert_error(xrt_graph_error(g), XRT_UNSUPPORTED, "the op eig");
}

static int on_cpu(void **state) { return rig_open(state, "cpu"); }
static int on_reference(void **state) { return rig_open(state, "reference"); }

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(names_are_solved_from_arguments),
      cmocka_unit_test(ranges_and_requirements_are_checked),
      cmocka_unit_test(bound_arguments_fix_their_names),
      cmocka_unit_test(operands_broadcast_and_tile),
      cmocka_unit_test(rows_are_normalised),
      cmocka_unit_test(indices_are_wide_and_checked),
      cmocka_unit_test(an_empty_axis_takes_no_indices),
      cmocka_unit_test(ops_of_one_operand_give_their_values),
      cmocka_unit_test(nan_is_the_greatest),
      cmocka_unit_test(products_and_convolutions),
      cmocka_unit_test(tensors_place_windows),
      cmocka_unit_test(complex_numbers_pass_through),
      cmocka_unit_test(loops_branches_and_folds),
      cmocka_unit_test(sizes_from_data_have_names),
      cmocka_unit_test(a_size_from_data_ends_with_its_region),
      cmocka_unit_test(the_host_is_called),
      cmocka_unit_test(bad_calls_are_named),
      cmocka_unit_test(bad_shapes_are_named),
      cmocka_unit_test(bad_handles_are_named),
  };
  return cmocka_run_group_tests_name("reference", tests, on_reference, rig_close) +
         cmocka_run_group_tests_name("cpu", tests, on_cpu, rig_close);
}

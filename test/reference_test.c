// The interpreter, against values worked out by hand.
#include "reference/element.h"
#include "reference/reference.h"
#include "support/sketch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define VALUES(...) (const double[]){__VA_ARGS__}, COUNT_OF(((const double[]){__VA_ARGS__}))
#define VECTOR(dtype, ...) vector(b, dtype, VALUES(__VA_ARGS__))
#define EXPECT(node, ...) expect_values(b, node, VALUES(__VA_ARGS__), __LINE__)

static const ir_node *vector(ir_builder *b, xrt_dtype dtype, const double *values, size_t n) {
  size_t width = xrt_dtype_size(dtype);
  char *data = arena_alloc(&b->graph->arena, n * width);
  for (size_t i = 0; i < n; i++)
    scalar_store(dtype, data + i * width, scalar_from_double(dtype, values[i]));
  return ir_constant(b, ir_tensor(b, dtype, SIZES((int64_t)n)), data);
}

// 0, 1, 2, ... in this shape.
static const ir_node *counting(ir_builder *b, const ir_sizes *dims) {
  const expr *count = ir_tensor(b, XRT_I32, dims)->count;
  return ir_reshape(b, ir_iota(b, ir_tensor(b, XRT_I32, EXPRS(count)), 0), dims);
}

// Runs the graph so far with `n` as its one result. The builder stays usable.
static xrt_error *run(ir_builder *b, const ir_node *n, const int64_t *symbols, void *result) {
  assert_false(ir_failed(b));
  ir_region main = *b->region;
  main.results = (ir_nodes){&n, 1, 1};
  b->graph->main = &main;
  xrt_error *error = reference_run(b->graph, symbols, NULL, &result);
  b->graph->main = NULL;
  return error;
}

// Where the folder takes the node, it must agree.
static void expect_values(ir_builder *b, const ir_node *n, const double *values, size_t count,
                          int line) {
  char got[512];
  char folded[sizeof got];
  size_t width = xrt_dtype_size(ir_dtype(n));
  assert_int_equal(n->type->count->value, count);
  sketch_expect_ok(run(b, n, NULL, got));
  for (size_t i = 0; i < count; i++) {
    double value = scalar_to_double(ir_dtype(n), scalar_load(ir_dtype(n), got + i * width));
    if (value != values[i]) fail_msg("line %d: element %zu is %g", line, i, value);
  }
  if (!reference_can_fold(n)) return;
  sketch_expect_ok(reference_fold(b->graph, n, folded));
  assert_memory_equal(folded, got, count * width);
}

// Elements

static int64_t on_integers(ir_op op, xrt_dtype dtype, int64_t x, int64_t y) {
  scalar in[] = {scalar_from_int(dtype, x), scalar_from_int(dtype, y)};
  return scalar_to_int(dtype, reference_element(op, dtype, dtype, in));
}

static double on_floats(ir_op op, xrt_dtype dtype, double x, double y) {
  scalar in[] = {scalar_from_double(dtype, x), scalar_from_double(dtype, y)};
  return scalar_to_double(dtype, reference_element(op, dtype, dtype, in));
}

static void integer_ops_are_total(void **state) {
  (void)state;
  assert_int_equal(on_integers(OP_DIV, XRT_I32, -7, 2), -3);
  assert_int_equal(on_integers(OP_REM, XRT_I32, -7, 2), -1);
  assert_int_equal(on_integers(OP_DIV, XRT_U8, 5, 0), 255);
  assert_int_equal(on_integers(OP_REM, XRT_I8, -5, 0), -5);
  assert_int_equal(on_integers(OP_DIV, XRT_I64, INT64_MIN, -1), INT64_MIN);
  assert_int_equal(on_integers(OP_REM, XRT_I64, INT64_MIN, -1), 0);
  assert_int_equal(on_integers(OP_POW, XRT_I32, 3, 64), 2038349057);
  assert_int_equal(on_integers(OP_POW, XRT_I32, -1, -3), -1);
  assert_int_equal(on_integers(OP_POW, XRT_I32, 2, -1), 0);
  assert_int_equal(on_integers(OP_SHL, XRT_I32, 1, 32), 0);
  assert_int_equal(on_integers(OP_SHR_LOGICAL, XRT_I8, -128, 1), 64);
  assert_int_equal(on_integers(OP_SHR_ARITHMETIC, XRT_U8, 128, 1), 192);
  assert_int_equal(on_integers(OP_SHR_ARITHMETIC, XRT_I16, -5, -1), -1);
  assert_int_equal(on_integers(OP_CLZ, XRT_I4, 1, 0), 3);
  assert_int_equal(on_integers(OP_POPCNT, XRT_I8, -1, 0), 8);
  assert_int_equal(on_integers(OP_ABS, XRT_I8, -128, 0), -128);
  assert_int_equal(on_integers(OP_MAX, XRT_U64, -1, 1), -1);
  assert_int_equal(on_integers(OP_ADD, XRT_BOOL, 1, 1), 1);
}

static void float_ops_keep_their_edges(void **state) {
  (void)state;
  assert_true(isnan(on_floats(OP_MAX, XRT_F32, 1, NAN)));
  assert_true(isnan(on_floats(OP_MIN, XRT_F32, NAN, 1)));
  assert_false(signbit(on_floats(OP_MAX, XRT_F32, -0.0, 0)));
  assert_true(signbit(on_floats(OP_MIN, XRT_F32, 0, -0.0)));
  assert_true(signbit(on_floats(OP_SIGN, XRT_F64, -0.0, 0)));
  assert_true(on_floats(OP_MUL, XRT_F32, 0x1p-126, 0.25) == 0x1p-128);
  assert_true(on_floats(OP_ADD, XRT_BF16, 256, 1) == 256);
  assert_true(on_floats(OP_ROUND_EVEN, XRT_F16, 2.5, 0) == 2);
  assert_true(on_floats(OP_ROUND_AWAY, XRT_F16, -2.5, 0) == -3);
  assert_true(on_floats(OP_REM, XRT_F32, -5.5, 2) == -1.5);
  assert_true(on_floats(OP_EXP, XRT_F64, 1, 0) == M_E);
  assert_true(on_floats(OP_LOGISTIC, XRT_F32, -1000, 0) == 0);
}

// Movement

static void views_pick_their_elements(void **state) {
  ir_builder *b = *state;
  const ir_node *x = counting(b, SIZES(2, 3));
  EXPECT(ir_transpose(b, x, AXES(1, 0)), 0, 3, 1, 4, 2, 5);
  EXPECT(ir_reverse(b, x, AXES(1)), 2, 1, 0, 5, 4, 3);
  EXPECT(ir_slice(b, x, SIZES(1, 0), SIZES(1, 2), SIZES(1, 2)), 3, 5);
  EXPECT(ir_broadcast(b, counting(b, SIZES(1, 2)), SIZES(2, 2), AXES(1, 0)), 0, 0, 1, 1);
  EXPECT(ir_windows(b, counting(b, SIZES(8)), AXES(0), SIZES(2), SIZES(2), SIZES(3)), 0, 3, 2, 5, 4,
         7);
}

static void pads_and_concatenations_place_their_elements(void **state) {
  ir_builder *b = *state;
  const ir_node *nine = sketch_number(b, XRT_I32, 9);
  const ir_node *x = counting(b, SIZES(4));
  EXPECT(ir_pad(b, x, nine, SIZES(1), SIZES(6), NULL), 9, 0, 1, 2, 3, 9);
  EXPECT(ir_pad(b, x, nine, SIZES(-1), SIZES(5), SIZES(2)), 9, 1, 9, 2, 9);
  EXPECT(ir_pad(b, counting(b, SIZES(0)), nine, SIZES(1), SIZES(2), NULL), 9, 9);
  EXPECT(ir_concatenate(b, NODES(counting(b, SIZES(2, 1)), counting(b, SIZES(2, 2))), 2, 1), 0, 0,
         1, 1, 2, 3);
}

static void starts_are_clamped_or_dropped(void **state) {
  ir_builder *b = *state;
  const ir_node *x = counting(b, SIZES(5));
  EXPECT(ir_gather(b, x, NODES(VECTOR(XRT_I8, -1, 1, 4)), AXES(0), SIZES(2)), 0, 1, 1, 2, 3, 4);
  EXPECT(ir_gather(b, x, NODES(VECTOR(XRT_U64, 0x1p63, 2)), AXES(0), SIZES(1)), 4, 2);
  const ir_node *far = sketch_number(b, XRT_I64, 0x1p32);
  EXPECT(ir_update_slice(b, x, VECTOR(XRT_I32, 8, 9), &far, AXES(0)), 0, 1, 2, 8, 9);

  const ir_node *updates = counting(b, SIZES(4, 2));
  const ir_node *starts = VECTOR(XRT_I32, 1, 4, 2, -1);
  const ir_region *add = ir_binary_region(b, OP_ADD, XRT_I32);
  EXPECT(ir_get(b, ir_scatter(b, &x, &updates, 1, &starts, AXES(0), add), 0), 0, 1, 7, 8, 4);
}

// Sums and orders

static void dots_pair_their_axes(void **state) {
  ir_builder *b = *state;
  const ir_node *x = counting(b, SIZES(2, 3));
  ir_dot_axes product = {.lhs_contracted = AXES(1), .rhs_contracted = AXES(0)};
  EXPECT(ir_dot(b, x, counting(b, SIZES(3, 2)), product, XRT_F32), 10, 13, 28, 40);
  EXPECT(ir_dot(b, x, x, (ir_dot_axes){AXES(1), AXES(1), AXES(0), AXES(0)}, XRT_I32), 9, 17, 29);
  EXPECT(ir_dot(b, counting(b, SIZES(2, 0)), counting(b, SIZES(0)), product, XRT_I32), 0, 0);
}

static void narrow_sums_accumulate_wider(void **state) {
  ir_builder *b = *state;
  const ir_node *x = VECTOR(XRT_BF16, 256, 1, 1, 1, 1);
  const ir_node *zero = sketch_number(b, XRT_BF16, 0);
  const ir_region *add = ir_binary_region(b, OP_ADD, XRT_BF16);
  EXPECT(sketch_reduce(b, OP_ADD, x, AXES(0)), 260);
  EXPECT(ir_get(b, ir_scan(b, &x, &zero, 1, 0, add), 0), 256, 256, 258, 260, 260);
}

static void folds_run_in_row_major_order(void **state) {
  ir_builder *b = *state;
  const ir_node *x = counting(b, SIZES(2, 2));
  const ir_node *seven = sketch_number(b, XRT_I32, 7);
  ir_open(b);
  const ir_node *digits = sketch_input(b, XRT_I32, SCALAR);
  const ir_node *shifted = ir_binary(b, OP_MUL, digits, sketch_number(b, XRT_I32, 10));
  const ir_region *append =
      sketch_close(b, ir_binary(b, OP_ADD, shifted, sketch_input(b, XRT_I32, SCALAR)));
  const ir_node *all = ir_get(b, ir_reduce(b, &x, &seven, 1, AXES(0, 1), append), 0);
  assert_true(reference_can_fold(all));
  EXPECT(all, 70123);
  EXPECT(ir_get(b, ir_scan(b, &x, &seven, 1, 0, append), 0), 70, 71, 702, 713);
  const ir_node *none = counting(b, SIZES(2, 0));
  EXPECT(ir_get(b, ir_reduce(b, &none, &seven, 1, AXES(1), append), 0), 7, 7);
}

static void orders_are_stable(void **state) {
  ir_builder *b = *state;
  const ir_node *keys = ir_reshape(b, VECTOR(XRT_I32, 2, 1, 1, 1, 2, 0), SIZES(3, 2));
  const ir_region *less = ir_open(b);
  for (int i = 0; i < 4; i++) sketch_input(b, XRT_I32, SCALAR);
  sketch_close(b, ir_binary(b, OP_LT, less->parameters.at[0], less->parameters.at[1]));
  EXPECT(ir_get(b, ir_sort(b, NODES(keys, counting(b, SIZES(3, 2))), 2, 0, less), 1), 2, 5, 0, 1, 4,
         3);
  const ir_node *x = VECTOR(XRT_F32, -0.0, 3, 0, NAN, 3, -NAN, -INFINITY);
  EXPECT(ir_get(b, ir_top_k(b, x, ir_int(b, 6)), 1), 3, 1, 4, 2, 0, 6);
}

// Control

static void carries_may_swap(void **state) {
  ir_builder *b = *state;
  const ir_node *inits[] = {sketch_number(b, XRT_I32, 0), VECTOR(XRT_I32, 1, 2, 3),
                            VECTOR(XRT_I32, 4, 5, 6)};
  const ir_region *test = sketch_count_to(b, inits, 3, 3);
  ir_open(b);
  const ir_node *i = ir_parameter(b, inits[0]->type);
  const ir_node *x = ir_parameter(b, inits[1]->type);
  ir_parameter(b, inits[2]->type);
  const ir_node *marked = ir_update_slice(b, x, VECTOR(XRT_I32, 0), &i, AXES(0));
  const ir_node *next = ir_binary(b, OP_ADD, i, sketch_number(b, XRT_I32, 1));
  const ir_node *loop = ir_while(b, inits, 3, test, ir_close(b, NODES(next, marked, x), 3));
  assert_false(reference_can_fold(ir_get(b, loop, 1)));
  EXPECT(ir_get(b, loop, 1), 0, 0, 0);
  EXPECT(ir_get(b, loop, 2), 0, 0, 3);
}

// With a copy of the carry on each trip, this would not end.
static void a_carry_is_updated_in_place_even_in_a_branch(void **state) {
  enum { TRIPS = 200000, SIZE = 10 * TRIPS };
  ir_builder *b = *state;
  const ir_node *inits[] = {sketch_number(b, XRT_I32, 0),
                            ir_splat(b, ir_tensor(b, XRT_I64, SIZES(SIZE)), 0)};
  const ir_region *test = sketch_count_to(b, inits, 2, TRIPS);
  ir_open(b);
  const ir_node *i = ir_parameter(b, inits[0]->type);
  const ir_node *x = ir_parameter(b, inits[1]->type);
  const ir_region *branches[2];
  ir_open(b);
  branches[0] = sketch_close(b, x);
  ir_open(b);
  branches[1] = sketch_close(b, ir_update_slice(b, x, VECTOR(XRT_I64, 2), &i, AXES(0)));
  const ir_node *updated = ir_get(b, ir_case(b, i, branches, 2), 0);
  const ir_node *next = ir_binary(b, OP_ADD, i, sketch_number(b, XRT_I32, 1));
  const ir_node *loop = ir_while(b, inits, 2, test, ir_close(b, NODES(next, updated), 2));
  EXPECT(sketch_reduce(b, OP_ADD, ir_get(b, loop, 1), AXES(0)), 2 * (TRIPS - 1));
}

static void only_the_branch_that_runs_is_checked(void **state) {
  ir_builder *b = *state;
  const expr *n = sketch_symbol(b, "n");
  const ir_node *index = ir_convert(b, ir_size(b, n), XRT_I32);
  const ir_region *branches[2];
  ir_open(b);
  branches[0] = sketch_close(b, sketch_number(b, XRT_I32, -1));
  ir_open(b);
  ir_require_at_least(b, n, ir_int(b, 3), "n");
  const ir_node *rest = counting(b, EXPRS(expr_offset(n, -3)));
  branches[1] = sketch_close(b, sketch_reduce(b, OP_ADD, rest, AXES(0)));
  const ir_node *result = ir_get(b, ir_case(b, index, branches, 2), 0);

  int32_t got;
  sketch_expect_ok(run(b, result, (const int64_t[]){0}, &got));
  assert_int_equal(got, -1);
  xrt_error *error = run(b, result, (const int64_t[]){2}, &got);
  assert_int_equal(xrt_error_code(error), XRT_INVALID_ARGUMENT);
  assert_non_null(strstr(xrt_error_message(error), "expected n to be at least 3, got 2"));
  xrt_error_release(error);
  sketch_expect_ok(run(b, result, (const int64_t[]){7}, &got));
  assert_int_equal(got, 6);
}

static void a_tensor_too_large_is_an_error(void **state) {
  ir_builder *b = *state;
  const expr *n = sketch_symbol(b, "n");
  const ir_node *huge = ir_iota(b, ir_tensor(b, XRT_I32, EXPRS(n, n, n)), 0);
  const ir_node *sum = sketch_reduce(b, OP_ADD, huge, AXES(0, 1, 2));
  assert_false(reference_can_fold(sum));
  int32_t got;
  xrt_error *error = run(b, sum, (const int64_t[]){INT32_MAX}, &got);
  assert_int_equal(xrt_error_code(error), XRT_OUT_OF_MEMORY);
  xrt_error_release(error);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(integer_ops_are_total),
      cmocka_unit_test(float_ops_keep_their_edges),
      SKETCH_TEST(views_pick_their_elements),
      SKETCH_TEST(pads_and_concatenations_place_their_elements),
      SKETCH_TEST(starts_are_clamped_or_dropped),
      SKETCH_TEST(dots_pair_their_axes),
      SKETCH_TEST(narrow_sums_accumulate_wider),
      SKETCH_TEST(folds_run_in_row_major_order),
      SKETCH_TEST(orders_are_stable),
      SKETCH_TEST(carries_may_swap),
      SKETCH_TEST(a_carry_is_updated_in_place_even_in_a_branch),
      SKETCH_TEST(only_the_branch_that_runs_is_checked),
      SKETCH_TEST(a_tensor_too_large_is_an_error),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// Loops whose points wait for each other: that they become one kernel, and keep their values.
#include "support/model.h"

#include <string.h>

static const ir_node *f32(ir_builder *b, double x) { return sketch_number(b, XRT_F32, x); }

static const ir_node *i32(ir_builder *b, const expr *size) {
  return ir_convert(b, ir_size(b, size), XRT_I32);
}

static bool plan_has(model *build, uint32_t flags, const char *words) {
  cJSON *plan = model_explain(build, (xrt_compile_options){.target = "avx2"}, flags);
  char *json = cJSON_PrintUnformatted(plan);
  bool found = strstr(json, words);
  cJSON_free(json);
  cJSON_Delete(plan);
  return found;
}

// Loops that collect rows

typedef enum row_order { FORWARD, BACKWARD, BY_THE_STATE, READ_AGAIN } row_order;

// Each of `length` trips adds a row of a table to a decaying state, and writes the old state's sine
// over a row of the table's copy. The last rows stay as they were.
static void recurrence(ir_builder *b, const expr *batch, const expr *length, row_order order) {
  const ir_sizes *row = EXPRS(ir_int(b, 1), batch);
  const ir_node *first = ir_reshape(b, sketch_input(b, XRT_F32, EXPRS(batch)), row);
  sketch_input(b, XRT_F32, EXPRS(length));
  const ir_node *rows = sketch_input(b, XRT_F32, EXPRS(ir_int(b, 150), batch));
  const ir_node *inits[] = {i32(b, ir_int(b, 0)), first, rows, i32(b, ir_int(b, 5))}, *in[4];
  ir_open(b);
  for (int i = 0; i < 4; i++) in[i] = ir_parameter(b, inits[i]->type);
  const ir_region *test = sketch_close(b, ir_binary(b, OP_LT, in[0], i32(b, length)));
  ir_open(b);
  for (int i = 0; i < 4; i++) in[i] = ir_parameter(b, inits[i]->type);
  const ir_node *at = order == BY_THE_STATE ? in[3] : in[0], *one = i32(b, ir_int(b, 1));
  if (order == BACKWARD) at = ir_binary(b, OP_SUB, i32(b, length), at);
  const ir_node *before = ir_binary(b, OP_SUB, at, one);
  const ir_node *x = ir_gather(b, order == READ_AGAIN ? in[2] : rows, &before, AXES(0), row);
  const ir_node *next[] = {ir_binary(b, OP_ADD, in[0], one),
                           ir_binary(b, OP_ADD, ir_binary(b, OP_MUL, in[1], f32(b, 0.5)), x),
                           ir_update_slice(b, in[2], ir_unary(b, OP_SIN, in[1]), &at, AXES(0)),
                           ir_binary(b, OP_ADD, in[3], in[0])};
  const ir_node *loop = ir_while(b, inits, 4, test, ir_close(b, next, 4));
  sketch_finish(b, NODES(ir_get(b, loop, 2), ir_get(b, loop, 1), ir_get(b, loop, 0)), 3);
}

static void forward(ir_builder *b, const expr *batch, const expr *length) {
  recurrence(b, batch, length, FORWARD);
}

static void backward(ir_builder *b, const expr *batch, const expr *length) {
  recurrence(b, batch, length, BACKWARD);
}

static void by_the_state(ir_builder *b, const expr *batch, const expr *length) {
  recurrence(b, batch, length, BY_THE_STATE);
}

static void read_again(ir_builder *b, const expr *batch, const expr *length) {
  recurrence(b, batch, length, READ_AGAIN);
}

// The counter has 64 bits, and its limit has been through 32.
static void wide_counter(ir_builder *b, const expr *batch, const expr *length) {
  sketch_input(b, XRT_F32, EXPRS(length));
  const ir_node *rows = sketch_input(b, XRT_F32, EXPRS(ir_int(b, 150), batch));
  const ir_node *inits[] = {sketch_number(b, XRT_I64, 0), rows}, *in[2];
  ir_open(b);
  for (int i = 0; i < 2; i++) in[i] = ir_parameter(b, inits[i]->type);
  const ir_node *limit = ir_convert(b, i32(b, length), XRT_I64);
  const ir_region *test = sketch_close(b, ir_binary(b, OP_LT, in[0], limit));
  ir_open(b);
  for (int i = 0; i < 2; i++) in[i] = ir_parameter(b, inits[i]->type);
  const ir_node *x = ir_gather(b, rows, in, AXES(0), EXPRS(ir_int(b, 1), batch));
  const ir_node *next[] = {ir_binary(b, OP_ADD, in[0], sketch_number(b, XRT_I64, 1)),
                           ir_update_slice(b, in[1], ir_unary(b, OP_SIN, x), in, AXES(0))};
  sketch_finish(b, NODES(ir_get(b, ir_while(b, inits, 2, test, ir_close(b, next, 2)), 1)), 1);
}

static void check_recurrence(model *build) {
  MODEL_CHECK(((model_case){build, .tolerance = 1e-5}), {0, 3}, {3, 0}, {1, 1}, {1, 150}, {19, 70},
              {5, 160}, {1100, 9});
}

static void a_loop_that_collects_rows_is_a_scan(void **state) {
  (void)state;
  model *const builds[] = {forward, backward, wide_counter};
  for (size_t i = 0; i < COUNT_OF(builds); i++) {
    assert_false(plan_has(builds[i], 0, "\"loop\""));
    check_recurrence(builds[i]);
  }
}

static void a_loop_that_does_more_with_its_rows_stays_a_loop(void **state) {
  (void)state;
  model *const builds[] = {by_the_state, read_again};
  for (size_t i = 0; i < COUNT_OF(builds); i++) {
    assert_true(plan_has(builds[i], 0, "\"loop\""));
    check_recurrence(builds[i]);
  }
}

// Points in order

static void running_sum_of_sines(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *x = ir_unary(b, OP_SIN, sketch_input(b, XRT_F32, EXPRS(batch, length)));
  const ir_node *zero = f32(b, 0);
  const ir_node *sums = ir_scan(b, &x, &zero, 1, 1, ir_binary_region(b, OP_ADD, XRT_F32));
  sketch_finish(b, NODES(ir_get(b, sums, 0)), 1);
}

// Many updates meet in each of few bins, and some miss them all.
static void histogram(ir_builder *b, const expr *batch, const expr *length) {
  (void)batch;
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(length));
  const ir_node *bins = sketch_input(b, XRT_F32, SIZES(7));
  const ir_node *bin = ir_convert(b, ir_binary(b, OP_MUL, x, f32(b, 9)), XRT_I32);
  const ir_node *weights = ir_reshape(b, ir_unary(b, OP_EXP, x), EXPRS(length, ir_int(b, 1)));
  const ir_node *sums =
      ir_scatter(b, &bins, &weights, 1, &bin, AXES(0), ir_binary_region(b, OP_ADD, XRT_F32));
  sketch_finish(b, NODES(ir_get(b, sums, 0)), 1);
}

static void what_waits_for_no_other_point_is_done_in_vectors(void **state) {
  (void)state;
  model *const builds[] = {running_sum_of_sines, histogram};
  for (size_t i = 0; i < COUNT_OF(builds); i++) {
    assert_true(plan_has(builds[i], XRT_EXPLAIN_IR, "llvm.fma.v8f32"));
    MODEL_CHECK(((model_case){builds[i], .tolerance = 1e-5}), {2, 0}, {1, 1}, {3, 64}, {2, 71},
                {2, 2100});
  }
}

// Each step of a search loads from where the last one led.
static void search(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *inits[] = {i32(b, ir_int(b, 0)), sketch_input(b, XRT_F32, EXPRS(batch))};
  const ir_node *links = sketch_input(b, XRT_F32, SIZES(50));
  const ir_region *test = sketch_count_to(b, inits, 2, 6);
  ir_open(b);
  const ir_node *i = ir_parameter(b, inits[0]->type), *x = ir_parameter(b, inits[1]->type);
  const ir_node *at =
      ir_convert(b, ir_binary(b, OP_MUL, ir_unary(b, OP_ABS, x), f32(b, 55)), XRT_I32);
  x = ir_reshape(b, ir_gather(b, links, &at, AXES(0), SIZES(1)), EXPRS(batch));
  const ir_region *body = ir_close(b, NODES(ir_binary(b, OP_ADD, i, i32(b, ir_int(b, 1))), x), 2);
  sketch_finish(b, NODES(ir_get(b, ir_while(b, inits, 2, test, body), 1)), 1);
}

static void searches_take_a_lane_each(void **state) {
  (void)state;
  assert_true(plan_has(search, XRT_EXPLAIN_IR, "lanes along"));
  MODEL_CHECK(((model_case){.build = search}), {0}, {1}, {37});
}

// Short rows

static void logistic_regression(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, ir_int(b, 20)));
  ir_dot_axes axes = {.lhs_contracted = AXES(1), .rhs_contracted = AXES(0)};
  x = ir_dot(b, x, sketch_input(b, XRT_F32, SIZES(20)), axes, XRT_F32);
  sketch_finish(b, NODES(ir_unary(b, OP_LOGISTIC, x)), 1);
}

static void a_function_of_short_sums_gets_lanes_of_its_own(void **state) {
  (void)state;
  assert_true(plan_has(logistic_regression, 0, "the fold's epilogue"));
  MODEL_CHECK(((model_case){logistic_regression, .tolerance = 1e-6}), {0}, {1}, {3001});
}

// Filters

static void filter(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, length));
  x = ir_pad(b, x, f32(b, 0), SIZES(0, 10), EXPRS(batch, expr_offset(length, 21)), SIZES(1, 1));
  x = ir_windows(b, x, AXES(1), SIZES(21), SIZES(1), SIZES(1));
  ir_dot_axes axes = {.lhs_contracted = AXES(2), .rhs_contracted = AXES(0)};
  sketch_finish(b, NODES(ir_dot(b, x, sketch_input(b, XRT_F32, SIZES(21)), axes, XRT_F32)), 1);
}

static void a_filters_lanes_run_along_its_signal_with_no_tests(void **state) {
  (void)state;
  assert_true(plan_has(filter, XRT_EXPLAIN_IR, "llvm.fma.v32f32"));
  assert_false(plan_has(filter, XRT_EXPLAIN_IR, "vector.reduce"));
  assert_false(plan_has(filter, XRT_EXPLAIN_IR, "] if v"));
  MODEL_CHECK(((model_case){filter, .tolerance = 1e-6}), {2, 0}, {1, 5}, {3, 100});
}

// Empty loops

static void work_on_nothing(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, length)), *zero = f32(b, 0);
  const ir_node *turned = ir_transpose(b, x, AXES(1, 0));
  const ir_region *add = ir_binary_region(b, OP_ADD, XRT_F32);
  const ir_node *sorted = ir_sort(b, &x, 1, 1, ir_binary_region(b, OP_LT, XRT_F32));
  ir_dot_axes axes = {.lhs_contracted = AXES(1), .rhs_contracted = AXES(0)};
  const ir_node *square = sketch_input(b, XRT_F32, EXPRS(length, length));
  const ir_node *results[] = {
      sketch_reduce(b, OP_ADD, ir_reverse(b, x, AXES(0)), AXES(0, 1)),
      ir_get(b, ir_scan(b, &x, &zero, 1, 0, add), 0),
      ir_get(b, ir_scan(b, &x, &zero, 1, 1, add), 0),
      ir_get(b, sorted, 0),
      turned,
      ir_dot(b, x, square, axes, XRT_F32),
  };
  sketch_finish(b, results, COUNT_OF(results));
}

// It would not end if any kernel looped over the rows.
static void an_empty_tensor_may_have_very_many_rows(void **state) {
  (void)state;
  xrt_buffer *sum = model_run((model_case){.build = work_on_nothing}, INT64_C(1) << 44, 0);
  assert_true(*(const float *)xrt_buffer_data(sum) == 0);
  xrt_buffer_release(sum);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_loop_that_collects_rows_is_a_scan),
      cmocka_unit_test(a_loop_that_does_more_with_its_rows_stays_a_loop),
      cmocka_unit_test(what_waits_for_no_other_point_is_done_in_vectors),
      cmocka_unit_test(searches_take_a_lane_each),
      cmocka_unit_test(a_function_of_short_sums_gets_lanes_of_its_own),
      cmocka_unit_test(a_filters_lanes_run_along_its_signal_with_no_tests),
      cmocka_unit_test(an_empty_tensor_may_have_very_many_rows),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

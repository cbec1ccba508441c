// The optimisations that random graphs are too small or too plain to reach: that each happens, and
// that it keeps the values.
#include "base/float_mode.h"
#include "expand/expand.h"
#include "support/model.h"

#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static void finish(ir_builder *b, const ir_node *result) { sketch_finish(b, &result, 1); }

static const ir_node *f32(ir_builder *b, double x) { return sketch_number(b, XRT_F32, x); }

static const ir_node *product(ir_builder *b, const ir_node *x, const ir_node *w) {
  ir_dot_axes axes = {.lhs_contracted = AXES((int8_t)(ir_rank(x) - 1)), .rhs_contracted = AXES(0)};
  return ir_dot(b, x, w, axes, XRT_F32);
}

// Models

static void classifier(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, ir_int(b, 70)));
  x = ir_unary(b, OP_TANH, product(b, x, model_weights(b, SIZES(70, 200))));
  finish(b, model_softmax(b, product(b, x, model_weights(b, SIZES(200, 37)))));
}

static void attention(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *qkv[3];
  for (int i = 0; i < 3; i++)
    qkv[i] = sketch_input(b, XRT_F32, EXPRS(batch, length, ir_int(b, 24)));
  const ir_node *scores =
      ir_dot(b, qkv[0], qkv[1], (ir_dot_axes){AXES(0), AXES(0), AXES(2), AXES(2)}, XRT_F32);
  finish(b, ir_dot(b, model_softmax(b, scores), qkv[2],
                   (ir_dot_axes){AXES(0), AXES(0), AXES(2), AXES(1)}, XRT_F32));
}

// relu(x + convolution(x)), with the image's size kept.
static void residual_block(ir_builder *b, const ir_sizes *dims) {
  const ir_node *x = sketch_input(b, XRT_F32, dims);
  ir_sizes ones = *SIZES(1, 1);
  expand_convolution_shape shape = {.input = AXES(0, 1, 2, 3),
                                    .kernel = AXES(0, 1, 2, 3),
                                    .output = AXES(0, 1, 2, 3),
                                    .window = {.strides = ones,
                                               .dilations = ones,
                                               .base_dilations = ones,
                                               .low = ones,
                                               .high = ones},
                                    .feature_groups = 1,
                                    .batch_groups = 1};
  const ir_node *y =
      expand_convolution(b, x, model_weights(b, SIZES(3, 3, 35, 35)), &shape, XRT_F32);
  finish(b, ir_binary(b, OP_MAX, ir_binary(b, OP_ADD, y, x), f32(b, 0)));
}

static void wide_image(ir_builder *b, const expr *batch, const expr *length) {
  residual_block(b, EXPRS(batch, ir_int(b, 13), length, ir_int(b, 35)));
}

static void small_image(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  residual_block(b, EXPRS(batch, ir_int(b, 7), ir_int(b, 6), ir_int(b, 35)));
}

static const ir_node *column(ir_builder *b, const ir_node *x, int at) {
  return ir_slice(b, x, SIZES(0, at), EXPRS(ir_dim(x, 0), ir_int(b, 1)), NULL);
}

// Runs `step` on the carry `s` times, with an i32 counter.
static const ir_node *repeat(ir_builder *b, const ir_node *init, const expr *times,
                             const ir_node *step(ir_builder *b, const ir_node *i,
                                                 const ir_node *x)) {
  const ir_node *inits[] = {sketch_number(b, XRT_I32, 0), init};
  ir_open(b);
  const ir_node *i = ir_parameter(b, inits[0]->type);
  ir_parameter(b, init->type);
  const ir_region *test =
      sketch_close(b, ir_binary(b, OP_LT, i, ir_convert(b, ir_size(b, times), XRT_I32)));
  ir_open(b);
  i = ir_parameter(b, inits[0]->type);
  const ir_node *next = step(b, i, ir_parameter(b, init->type));
  const ir_region *body =
      ir_close(b, NODES(ir_binary(b, OP_ADD, i, sketch_number(b, XRT_I32, 1)), next), 2);
  return ir_get(b, ir_while(b, inits, 2, test, body), 1);
}

static const ir_node *swing(ir_builder *b, const ir_node *i, const ir_node *y) {
  const ir_node *push = ir_binary(b, OP_DIV, ir_convert(b, i, XRT_F32), f32(b, 100));
  const ir_node *force = ir_binary(b, OP_SUB, push, ir_unary(b, OP_SIN, column(b, y, 0)));
  const ir_node *slope = ir_concatenate(b, NODES(column(b, y, 1), force), 2, 1);
  return ir_binary(b, OP_ADD, y, ir_binary(b, OP_MUL, slope, f32(b, 0.05)));
}

static void pendulums(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *y = sketch_input(b, XRT_F32, EXPRS(batch, ir_int(b, 2)));
  sketch_input(b, XRT_F32, EXPRS(length));
  finish(b, repeat(b, y, length, swing));
}

// x[i] = x[i - 1] + 1, with the first start clamped.
static const ir_node *count_on(ir_builder *b, const ir_node *i, const ir_node *x) {
  const ir_node *before = ir_binary(b, OP_SUB, i, sketch_number(b, XRT_I32, 1));
  const ir_node *next =
      ir_binary(b, OP_ADD, ir_gather(b, x, &before, AXES(0), SIZES(1)), f32(b, 1));
  return ir_update_slice(b, x, next, &i, AXES(0));
}

static void recurrence(ir_builder *b, const expr *batch, const expr *length) {
  (void)batch;
  finish(b,
         repeat(b, ir_unary(b, OP_NEG, sketch_input(b, XRT_F32, EXPRS(length))), length, count_on));
}

static void statistics(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, ir_int(b, 19)));
  ir_dot_axes down = {.lhs_contracted = AXES(0), .rhs_contracted = AXES(0)};
  sketch_finish(b,
                NODES(sketch_reduce(b, OP_ADD, ir_unary(b, OP_ABS, x), AXES(0, 1)),
                      sketch_reduce(b, OP_MAX, x, AXES(0)), ir_dot(b, x, x, down, XRT_F32)),
                3);
}

static void sums_each_way(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, length));
  sketch_finish(
      b, NODES(sketch_reduce(b, OP_ADD, x, AXES(0)), sketch_reduce(b, OP_ADD, x, AXES(1))), 2);
}

static void gram_matrix(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, length));
  finish(b, ir_dot(b, x, x, (ir_dot_axes){.lhs_contracted = AXES(0), .rhs_contracted = AXES(0)},
                   XRT_F32));
}

static void transposed_sum(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, ir_int(b, 3), length));
  const ir_node *y = sketch_input(b, XRT_F32, EXPRS(length, ir_int(b, 3), batch));
  finish(b, ir_binary(b, OP_ADD, ir_transpose(b, x, AXES(2, 1, 0)), y));
}

static void likeliest(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *top = ir_top_k(b, sketch_input(b, XRT_F32, EXPRS(batch, length)), ir_int(b, 20));
  sketch_finish(b, NODES(ir_get(b, top, 0), ir_get(b, top, 1)), 2);
}

// As JAX spells it.
static void argmax(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, length)), *p[4];
  ir_open(b);
  for (int k = 0; k < 4; k++) p[k] = ir_parameter(b, ir_scalar_type(b, k % 2 ? XRT_I32 : XRT_F32));
  const ir_node *keeps =
      ir_binary(b, OP_OR, ir_binary(b, OP_LT, p[2], p[0]), ir_binary(b, OP_NE, p[0], p[0]));
  const ir_node *tie =
      ir_binary(b, OP_AND, ir_binary(b, OP_EQ, p[0], p[2]), ir_binary(b, OP_LT, p[1], p[3]));
  const ir_region *combine =
      ir_close(b,
               NODES(ir_select(b, keeps, p[0], p[2]),
                     ir_select(b, ir_binary(b, OP_OR, keeps, tie), p[1], p[3])),
               2);
  const ir_node *xs[] = {x, ir_iota(b, ir_tensor(b, XRT_I32, &x->type->dims), 1)};
  const ir_node *inits[] = {f32(b, -INFINITY), sketch_number(b, XRT_I32, 0)};
  finish(b, ir_get(b, ir_reduce(b, xs, inits, 2, AXES(1), combine), 1));
}

static void shifted_slices(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *x = ir_unary(b, OP_EXP, sketch_input(b, XRT_F32, EXPRS(batch, length)));
  const ir_sizes *dims = EXPRS(batch, expr_offset(length, -1));
  sketch_finish(
      b, NODES(ir_slice(b, x, SIZES(0, 0), dims, NULL), ir_slice(b, x, SIZES(0, 1), dims, NULL)),
      2);
}

static void gates(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, length));
  const ir_node *gate = ir_unary(b, OP_LOGISTIC, x);
  sketch_finish(b, NODES(ir_binary(b, OP_MUL, gate, x), ir_unary(b, OP_LOG, gate)), 2);
}

// Many ties, both zeros, and now and then a NaN or an infinity.
static float awkward(size_t argument, int64_t i) {
  float x = model_noise(argument, i);
  return x > 0.99F ? NAN : x < -0.9F ? -INFINITY : roundf(4 * x - 3.3F);
}

// Equal terms round the same way each time, which is the worst case for a sum.
static float tenths(size_t argument, int64_t i) {
  (void)argument, (void)i;
  return 0.1F;
}

// Looking at the plan

static int count(const cJSON *object, const char *name) {
  const cJSON *item = cJSON_GetObjectItem(object, name);
  return cJSON_IsNumber(item) ? item->valueint : cJSON_GetArraySize(item);
}

static void expect_plan(model *build, int kernels, int slots) {
  static const char *const TARGETS[] = {"avx512", "avx2", "neon"};
  for (size_t t = 0; t < COUNT_OF(TARGETS); t++) {
    cJSON *plan = model_explain(build, (xrt_compile_options){.target = TARGETS[t]}, 0);
    assert_int_equal(count(plan, "kernels"), kernels);
    assert_int_equal(count(plan, "slots"), slots);
    cJSON_Delete(plan);
  }
}

static bool plan_mentions(model *build, const char *words) {
  cJSON *plan = model_explain(build, (xrt_compile_options){0}, 0);
  char *json = cJSON_PrintUnformatted(plan);
  bool found = strstr(json, words) != NULL;
  cJSON_free(json);
  cJSON_Delete(plan);
  return found;
}

// Tests

static void a_network_is_one_kernel_with_no_temporaries(void **state) {
  (void)state;
  expect_plan(classifier, 1, 0);
  MODEL_CHECK(((model_case){classifier, .tolerance = 1e-5}), {0}, {1}, {5}, {13}, {301});
}

static void attention_never_holds_all_its_scores(void **state) {
  (void)state;
  expect_plan(attention, 3, 2);
  assert_false(plan_mentions(attention, "s*s"));
  MODEL_CHECK(((model_case){attention, .tolerance = 1e-5}), {2, 0}, {1, 1}, {3, 17}, {2, 150});
}

static void winograd_matches_direct_convolution(void **state) {
  (void)state;
  assert_true(plan_mentions(wide_image, "winograd"));
  assert_true(plan_mentions(small_image, "winograd"));
  MODEL_CHECK(((model_case){wide_image, .tolerance = 2e-5}), {0, 4}, {1, 0}, {1, 1}, {1, 8},
              {3, 14});
  MODEL_CHECK(((model_case){small_image, .tolerance = 2e-6}), {1}, {9});
}

static void an_exact_convolution_is_one_product(void **state) {
  (void)state;
  cJSON *plan = model_explain(wide_image, (xrt_compile_options){.exact = 1}, 0);
  assert_int_equal(count(plan, "functions"), 3); // with the padding and the packing
  cJSON_Delete(plan);
}

static void maps_over_one_shape_share_a_stage(void **state) {
  (void)state;
  cJSON *plan = model_explain(gates, (xrt_compile_options){0}, 0);
  assert_int_equal(count(plan, "functions") + count(plan, "slots"), 1);
  cJSON_Delete(plan);
  MODEL_CHECK(((model_case){gates, .tolerance = 1e-6}), {0, 3}, {1, 1}, {7, 333});
}

static void a_small_loop_is_one_kernel(void **state) {
  (void)state;
  expect_plan(pendulums, 1, 0);
  MODEL_CHECK(((model_case){pendulums, .tolerance = 1e-5}), {3, 0}, {0, 5}, {1, 1}, {17, 40},
              {300, 40});
}

static void a_loop_updates_its_carry_in_place(void **state) {
  (void)state;
  assert_false(plan_mentions(recurrence, "\"copy\",\"bytes\":\"4*s\""));
  MODEL_CHECK(((model_case){.build = recurrence}), {0, 1}, {0, 2}, {0, 1000});
}

// The maximum keeps the loop from becoming one stage.
static const ir_node *fold_over(ir_builder *b, const ir_node *i, const ir_node *x) {
  const ir_node *peak = sketch_reduce(b, OP_MAX, x, AXES(0, 1));
  const ir_node *mirrored = ir_binary(b, OP_MUL, ir_reverse(b, x, AXES(0, 1)), f32(b, 0.5));
  return ir_binary(
      b, OP_SUB,
      ir_binary(b, OP_MAX, mirrored, ir_binary(b, OP_SUB, ir_convert(b, i, XRT_F32), peak)), x);
}

static const ir_node *fold_over_thrice(ir_builder *b, const ir_node *i, const ir_node *x) {
  return fold_over(b, i, repeat(b, x, ir_int(b, 3), fold_over));
}

static void stencil(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, ir_int(b, 300)));
  sketch_input(b, XRT_F32, EXPRS(length));
  const ir_node *reduced = ir_unary(b, OP_NEG, repeat(b, x, length, fold_over_thrice));
  sketch_finish(b, NODES(repeat(b, x, length, fold_over), reduced), 2);
}

// One carry is a result and the other is in a slot; each ends at home or in its partner's place.
static void a_carry_that_is_read_elsewhere_trades_places(void **state) {
  (void)state;
  assert_true(plan_mentions(stencil, "\"swap\""));
  MODEL_CHECK(((model_case){.build = stencil}), {5, 3}, {5, 3}, {5, 0}, {0, 1}, {40, 4}, {40, 1});
}

static void long_sums_stay_accurate(void **state) {
  (void)state;
  MODEL_CHECK(((model_case){statistics, .tolerance = 1e-6}), {0}, {1}, {511}, {512}, {513},
              {20000});
  MODEL_CHECK(((model_case){sums_each_way, tenths, 3e-5, 0}), {300000, 2}, {2, 1000001}, {0, 0});
  MODEL_CHECK(((model_case){gram_matrix, tenths, 3e-5, 0}), {300000, 2});
  MODEL_CHECK(((model_case){gram_matrix, .tolerance = 1e-5}), {0, 3}, {1024, 1}, {1025, 19});
}

static void transposes_are_right_at_the_edges_of_their_tiles(void **state) {
  (void)state;
  MODEL_CHECK(((model_case){.build = transposed_sum}), {1, 1}, {7, 15}, {8, 16}, {9, 17},
              {100, 131});
}

static void top_k_keeps_the_first_of_equals(void **state) {
  (void)state;
  MODEL_CHECK(((model_case){likeliest, awkward, 0, 0}), {2, 20}, {2, 33}, {5, 48}, {3, 3001});
  MODEL_CHECK(((model_case){.build = likeliest}), {3, 3001});
}

static void argmax_finds_the_first_maximum_or_nan(void **state) {
  (void)state;
  assert_true(plan_mentions(argmax, "equal") && !plan_mentions(argmax, "\"less\""));
  MODEL_CHECK(((model_case){argmax, awkward, 0, 0}), {3, 0}, {50, 1}, {50, 2}, {50, 17}, {50, 300});
}

static void slices_at_symbolic_places_share_a_kernel(void **state) {
  (void)state;
  expect_plan(shifted_slices, 1, 0);
  MODEL_CHECK(((model_case){shifted_slices, .tolerance = 1e-6}), {0, 3}, {2, 1}, {2, 2}, {3, 18},
              {90, 200});
}

// The smaller result must be the start of the larger.
static void expect_same_bits(model *build, int64_t small, int64_t large, int64_t length) {
  xrt_buffer *part = model_run((model_case){build, .threads = 1}, small, length);
  xrt_buffer *whole = model_run((model_case){build, .threads = 4}, large, length);
  assert_memory_equal(xrt_buffer_data(part), xrt_buffer_data(whole), xrt_buffer_size(part));
  xrt_buffer_release(part);
  xrt_buffer_release(whole);
}

static void a_rows_bits_depend_on_neither_the_batch_nor_the_threads(void **state) {
  (void)state;
  expect_same_bits(classifier, 1, 500, 0);
  expect_same_bits(classifier, 10, 17, 0);
  expect_same_bits(attention, 1, 9, 70);
  expect_same_bits(wide_image, 1, 6, 22);
  expect_same_bits(pendulums, 3, 1000, 50);
  expect_same_bits(statistics, 100000, 100000, 0);
}

static void the_callers_float_mode_is_ignored_and_kept(void **state) {
  (void)state;
  xrt_client *client;
  xrt_executable *e;
  static const char square[] = "func.func @main(%x: tensor<f32>) -> tensor<f32> {\n"
                               "  %y = stablehlo.multiply %x, %x : tensor<f32>\n"
                               "  return %y : tensor<f32>\n}";
  sketch_expect_ok(xrt_client_create(NULL, &client));
  sketch_expect_ok(xrt_compile(client, square, strlen(square), NULL, &e));
  float x = 1 + 0x1p-23F; // its square is just above 1 + 2^-22
  xrt_buffer *argument, *result = NULL;
  xrt_host_array array = {.struct_size = sizeof array, .data = &x, .dtype = XRT_F32};
  sketch_expect_ok(xrt_buffer_from_host(xrt_client_device(client, 0), &array, &argument));
  fesetround(FE_UPWARD);
  uint64_t mode = float_mode_read();
  sketch_expect_ok(xrt_execute(e, &argument, 1, &result, 1, NULL));
  assert_int_equal((float_mode_read() ^ mode) & ~(uint64_t)FLOAT_MODE_FLAGS, 0);
  fesetround(FE_TONEAREST);
  assert_true(*(const float *)xrt_buffer_data(result) == 1 + 0x1p-22F);
  xrt_buffer_release(argument);
  xrt_buffer_release(result);
  xrt_executable_release(e);
  xrt_client_release(client);
}

static void expect_local_calls(const char *assembly, const char *call) {
  for (const char *at = assembly; (at = strstr(at, call)); at++) {
    char label[128];
    const char *name = at + strlen(call);
    snprintf(label, sizeof label, "\n%.*s:", (int)strcspn(name, "\n"), name);
    if (*name == '*' && !strstr(label, "%rip")) continue; // through the frame, and so by no symbol
    if (!strstr(assembly, label)) fail_msg("a call of%s", label);
  }
}

// Loading refuses an undefined symbol too, but only the host's code is ever loaded.
static void whole_programs_call_only_themselves(void **state) {
  (void)state;
  model *const models[] = {classifier, attention,      small_image,
                           pendulums,  transposed_sum, likeliest};
  const char *const targets[][2] = {
      {"avx512", "\tcallq\t"}, {"avx2", "\tcallq\t"}, {"neon", "\tbl\t"}};
  for (size_t m = 0; m < COUNT_OF(models); m++) {
    for (size_t t = 0; t < COUNT_OF(targets); t++) {
      cJSON *plan = model_explain(models[m], (xrt_compile_options){.target = targets[t][0]},
                                  XRT_EXPLAIN_ASSEMBLY);
      const char *assembly = cJSON_GetStringValue(cJSON_GetObjectItem(plan, "assembly"));
      assert_non_null(strstr(assembly, "stage0:"));
      expect_local_calls(assembly, targets[t][1]);
      cJSON_Delete(plan);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_network_is_one_kernel_with_no_temporaries),
      cmocka_unit_test(attention_never_holds_all_its_scores),
      cmocka_unit_test(winograd_matches_direct_convolution),
      cmocka_unit_test(an_exact_convolution_is_one_product),
      cmocka_unit_test(maps_over_one_shape_share_a_stage),
      cmocka_unit_test(the_callers_float_mode_is_ignored_and_kept),
      cmocka_unit_test(a_small_loop_is_one_kernel),
      cmocka_unit_test(a_loop_updates_its_carry_in_place),
      cmocka_unit_test(a_carry_that_is_read_elsewhere_trades_places),
      cmocka_unit_test(long_sums_stay_accurate),
      cmocka_unit_test(transposes_are_right_at_the_edges_of_their_tiles),
      cmocka_unit_test(top_k_keeps_the_first_of_equals),
      cmocka_unit_test(argmax_finds_the_first_maximum_or_nan),
      cmocka_unit_test(slices_at_symbolic_places_share_a_kernel),
      cmocka_unit_test(a_rows_bits_depend_on_neither_the_batch_nor_the_threads),
      cmocka_unit_test(whole_programs_call_only_themselves),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

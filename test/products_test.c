// The ways in which the CPU takes a product, and what it does around one: that each is chosen, and
// that it keeps the values.
#include "codegen/shared/pairs.h"
#include "expand/expand.h"
#include "support/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void finish(ir_builder *b, const ir_node *result) { sketch_finish(b, &result, 1); }

static const ir_node *f32(ir_builder *b, double x) { return sketch_number(b, XRT_F32, x); }

static const ir_node *relu(ir_builder *b, const ir_node *x) {
  return ir_binary(b, OP_MAX, x, f32(b, 0));
}

static const ir_node *rows_of(ir_builder *b, const expr *count, int64_t length) {
  return sketch_input(b, XRT_F32, EXPRS(count, ir_int(b, length)));
}

static const ir_node *product(ir_builder *b, const ir_node *x, const ir_node *w, int8_t axis,
                              xrt_dtype dtype) {
  return ir_dot(b, x, w, (ir_dot_axes){.lhs_contracted = AXES(1), .rhs_contracted = AXES(axis)},
                dtype);
}

static int mentions(model *build, const char *target, uint32_t flags, const char *words) {
  cJSON *plan = model_explain(build, (xrt_compile_options){.target = target}, flags);
  char *json = cJSON_PrintUnformatted(plan);
  int count = 0;
  for (const char *at = json; (at = strstr(at, words)); at++) count++;
  cJSON_free(json);
  cJSON_Delete(plan);
  return count;
}

static int plan_mentions(model *build, const char *words) {
  return mentions(build, NULL, 0, words);
}

// The smaller result must be the start of the larger.
static void expect_same_bits(model *build, int64_t small, int64_t large, int64_t length) {
  xrt_buffer *part = model_run((model_case){build, .threads = 1}, small, length);
  xrt_buffer *whole = model_run((model_case){build, .threads = 4}, large, length);
  assert_memory_equal(xrt_buffer_data(part), xrt_buffer_data(whole), xrt_buffer_size(part));
  xrt_buffer_release(part);
  xrt_buffer_release(whole);
}

// Weights that are arguments

static void plain_weights(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = rows_of(b, batch, 131);
  finish(b, relu(b, product(b, x, sketch_input(b, XRT_F32, SIZES(131, 533)), 0, XRT_F32)));
}

static void transposed_weights(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *x = rows_of(b, batch, 1040);
  finish(b, relu(b, product(b, x, rows_of(b, length, 1040), 1, XRT_F32)));
}

static void few_rows_stream_their_weights_and_get_the_same_bits(void **state) {
  (void)state;
  assert_int_equal(plan_mentions(plain_weights, "\"product\""), 2);
  MODEL_CHECK(((model_case){plain_weights, .tolerance = 1e-6}), {0}, {1}, {40}, {41});
  expect_same_bits(plain_weights, 7, 100, 0);
}

static void transposed_weights_are_not_packed(void **state) {
  (void)state;
  assert_int_equal(plan_mentions(transposed_weights, "pack"), 0);
  MODEL_CHECK(((model_case){transposed_weights, .tolerance = 2e-6}), {0, 5}, {5, 0}, {1, 1},
              {2, 131}, {53, 19});
  expect_same_bits(transposed_weights, 1, 100, 77);
}

static void long_weights(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = rows_of(b, batch, 4203);
  finish(b, product(b, x, sketch_input(b, XRT_F32, SIZES(4203, 21)), 0, XRT_F32));
}

// Two members, each with weights of its own.
static void ensemble(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, ir_int(b, 2), ir_int(b, 260)));
  const ir_node *w = sketch_input(b, XRT_F32, SIZES(2, 260, 270));
  const ir_node *y = ir_dot(b, x, w, (ir_dot_axes){AXES(1), AXES(0), AXES(2), AXES(1)}, XRT_F32);
  finish(b, ir_transpose(b, y, AXES(1, 0, 2)));
}

// Bytes, with a scale for each column of each 64 rows.
static const ir_node *times_bytes(ir_builder *b, const ir_node *x, int64_t columns) {
  int64_t groups = ir_dim(x, 1)->value / 64;
  const ir_type *type = ir_tensor(b, XRT_I8, SIZES(groups, 64, columns));
  int8_t *bytes = arena_new(&b->graph->arena, int8_t, (size_t)type->count->value);
  for (int64_t i = 0; i < type->count->value; i++) bytes[i] = (int8_t)(model_noise(9, i) * 127);
  const ir_node *w = ir_convert(b, ir_constant(b, type, bytes), XRT_F32);
  w = ir_binary(b, OP_MUL, w,
                ir_broadcast(b, model_weights(b, SIZES(groups, columns)), &type->dims, AXES(0, 2)));
  return product(b, x, ir_reshape(b, w, SIZES(groups * 64, columns)), 0, XRT_F32);
}

static void quantised_weights(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  finish(b, times_bytes(b, rows_of(b, batch, 256), 533));
}

static void long_quantised_weights(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  finish(b, times_bytes(b, rows_of(b, batch, 4160), 21));
}

// Only a pack could make one axis of the two that are summed.
static void crossed_weights(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, ir_int(b, 3), ir_int(b, 1500)));
  ir_dot_axes axes = {.lhs_contracted = AXES(1, 2), .rhs_contracted = AXES(1, 0)};
  finish(b, ir_dot(b, x, sketch_input(b, XRT_F32, SIZES(1500, 3, 21)), axes, XRT_F32));
}

static void long_batched_and_quantised_weights_stream_too(void **state) {
  (void)state;
  model *const builds[] = {long_weights, ensemble, quantised_weights, long_quantised_weights,
                           crossed_weights};
  for (size_t i = 0; i < COUNT_OF(builds); i++) {
    assert_int_equal(plan_mentions(builds[i], "\"product\""), 2);
    MODEL_CHECK(((model_case){builds[i], .tolerance = 4e-6}), {0}, {1}, {41});
    expect_same_bits(builds[i], 7, 50, 0);
  }
}

static void quantised_table(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *rows = times_bytes(b, model_weights(b, SIZES(50, 320)), 300);
  finish(b, product(b, rows_of(b, batch, 50), rows, 0, XRT_F32));
}

static void a_product_of_constants_decodes_its_weights_in_the_setup(void **state) {
  (void)state;
  assert_int_equal(plan_mentions(quantised_table, "\"stages\""), 1);
  MODEL_CHECK(((model_case){quantised_table, .tolerance = 4e-6}), {3});
}

// The data picks one layer of a stack, out of range as often as not.
static void picked_layer(ir_builder *b, const expr *batch, int8_t axis, const ir_node *stack) {
  const ir_node *at = ir_convert(b, ir_size(b, expr_offset(batch, -2)), XRT_I32);
  at = ir_binary(b, OP_ADD, at, ir_convert(b, sketch_input(b, XRT_F32, SCALAR), XRT_I32));
  const expr *side = ir_dim(stack, 1);
  const ir_node *w = ir_gather(b, stack, &at, AXES(0), EXPRS(ir_int(b, 1), side, side));
  w = ir_reshape(b, w, EXPRS(side, side));
  finish(b, product(b, rows_of(b, batch, side->value), w, axis, XRT_F32));
}

static void small_layers(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  picked_layer(b, batch, 0, model_weights(b, SIZES(3, 64, 64)));
}

static void large_layers(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  picked_layer(b, batch, 0, model_weights(b, SIZES(3, 272, 272)));
}

static void transposed_layers(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  picked_layer(b, batch, 1, sketch_input(b, XRT_F32, SIZES(3, 272, 272)));
}

static void a_layer_of_a_stack_is_read_where_it_lies(void **state) {
  (void)state;
  // One kernel finds the layer, and the other multiplies.
  assert_int_equal(plan_mentions(small_layers, "\"stages\""), 2);
  assert_int_equal(plan_mentions(transposed_layers, "\"stages\""), 2);
  model *const builds[] = {small_layers, large_layers, transposed_layers};
  for (size_t i = 0; i < COUNT_OF(builds); i++)
    MODEL_CHECK(((model_case){builds[i], .tolerance = 2e-6}), {0}, {1}, {3}, {45});
}

// An image's rows are resampled: three colours are the last axis, and the weights come first.
static void resampling(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, ir_int(b, 20), ir_int(b, 3)));
  const ir_node *y = product(b, sketch_input(b, XRT_F32, SIZES(45, 20)), x, 1, XRT_F32);
  finish(b, ir_transpose(b, y, AXES(1, 0, 2)));
}

static void few_columns_trade_places_with_the_rows(void **state) {
  (void)state;
  assert_true(plan_mentions(resampling, "3*b"));
  MODEL_CHECK(((model_case){resampling, .tolerance = 1e-6}), {0}, {1}, {23});
}

// The weights are the dot's first operand, though the result's last axis is theirs.
static const ir_node *weights_first(ir_builder *b, const ir_node *w, int8_t axis,
                                    const ir_node *x) {
  ir_dot_axes axes = {.lhs_contracted = AXES(axis), .rhs_contracted = AXES(1)};
  return relu(b, ir_transpose(b, ir_dot(b, w, x, axes, XRT_F32), AXES(1, 0)));
}

static void plain_weights_first(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = rows_of(b, batch, 131);
  finish(b, weights_first(b, sketch_input(b, XRT_F32, SIZES(131, 533)), 0, x));
}

static void transposed_weights_first(ir_builder *b, const expr *batch, const expr *length) {
  const ir_node *x = rows_of(b, batch, 1040);
  finish(b, weights_first(b, rows_of(b, length, 1040), 1, x));
}

static void unpacked_weights_may_be_either_operand(void **state) {
  (void)state;
  MODEL_CHECK(((model_case){plain_weights_first, .tolerance = 1e-6}), {3}, {41});
  MODEL_CHECK(((model_case){transposed_weights_first, .tolerance = 2e-6}), {2, 131});
}

// Every member of the batch is multiplied by the first's weights, of which an empty batch has none.
static void weights_of_the_first(ir_builder *b, const expr *batch, const expr *length) {
  const expr *depth = ir_int(b, 300), *width = ir_int(b, 70);
  const ir_node *w = sketch_input(b, XRT_F32, EXPRS(batch, length, width));
  const ir_sizes *last_rows = EXPRS(ir_int(b, 0), expr_sub(length, depth), ir_int(b, 0));
  w = ir_slice(b, w, last_rows, EXPRS(expr_min(batch, ir_int(b, 1)), depth, width), NULL);
  w = ir_broadcast(b, w, EXPRS(batch, depth, width), AXES(0, 1, 2));
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch, ir_int(b, 2), depth));
  finish(b, ir_dot(b, x, w, (ir_dot_axes){AXES(0), AXES(0), AXES(2), AXES(1)}, XRT_F32));
}

static void an_empty_product_packs_nothing(void **state) {
  (void)state;
  model_case c = {weights_of_the_first, .tolerance = 1e-6};
  MODEL_CHECK(c, {0, INT64_C(1) << 36}, {3, 301}); // the first would be read far outside all memory
}

// Convolutions, with their channels first

static const ir_node *convolution(ir_builder *b, const ir_node *x, const ir_node *w, int64_t spread,
                                  int64_t groups) {
  ir_sizes ones = *SIZES(1, 1);
  expand_convolution_shape shape = {.input = AXES(0, 2, 3, 1),
                                    .kernel = AXES(2, 3, 1, 0),
                                    .output = AXES(0, 2, 3, 1),
                                    .window = {.strides = ones,
                                               .dilations = ones,
                                               .base_dilations = *SIZES(spread, spread > 1 ? 3 : 1),
                                               .low = *SIZES(1, 2),
                                               .high = *SIZES(1, 0)},
                                    .feature_groups = groups,
                                    .batch_groups = 1};
  return expand_convolution(b, x, w, &shape, XRT_F32);
}

static const ir_node *images(ir_builder *b, const expr *batch, int64_t channels) {
  return sketch_input(b, XRT_F32, EXPRS(batch, ir_int(b, channels), ir_int(b, 5), ir_int(b, 4)));
}

static void network(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = convolution(b, images(b, batch, 3), model_weights(b, SIZES(8, 3, 3, 3)), 1, 1);
  const ir_node *bias = ir_broadcast(b, model_weights(b, SIZES(8)), &x->type->dims, AXES(1));
  x = relu(b, ir_binary(b, OP_ADD, x, bias));
  const ir_node *y = convolution(b, x, model_weights(b, SIZES(8, 2, 3, 3)), 1, 4);
  x = ir_reverse(b, ir_concatenate(b, NODES(x, y), 2, 1), AXES(3));
  x = ir_windows(b, x, AXES(2, 3), SIZES(2, 2), SIZES(2, 1), SIZES(1, 1));
  x = convolution(b, sketch_reduce(b, OP_MAX, x, AXES(4, 5)), model_weights(b, SIZES(6, 16, 1, 1)),
                  1, 1);
  finish(b, sketch_reduce(b, OP_ADD, x, AXES(2, 3)));
}

static void wide_layer(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = images(b, batch, 32);
  x = convolution(b, x, sketch_input(b, XRT_F32, SIZES(260, 32, 3, 3)), 1, 1);
  finish(b, sketch_reduce(b, OP_MAX, x, AXES(2)));
}

// The barrier hides that the weights are finite, and so the second result multiplies the zeros.
static void upsampling_both_ways(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = images(b, batch, 4), *w = model_weights(b, SIZES(6, 2, 3, 4));
  const ir_node *spread = convolution(b, x, ir_get(b, ir_barrier(b, &w, 1), 0), 2, 2);
  finish(b, ir_binary(b, OP_SUB, convolution(b, x, w, 2, 2), spread));
}

static void channels_stay_last_between_convolutions(void **state) {
  (void)state;
  // That of the input, and the one that joins the groups; each is listed for its kernel and stage.
  assert_int_equal(plan_mentions(network, "\"transpose\""), 4);
  MODEL_CHECK(((model_case){network, .tolerance = 2e-6}), {0}, {1}, {5});
}

static void a_wide_convolution_packs_its_image_and_not_its_weights(void **state) {
  (void)state;
  assert_true(plan_mentions(wide_layer, "b, 5, 4, 3, 3, 32"));
  MODEL_CHECK(((model_case){wide_layer, .tolerance = 2e-6}), {0}, {1});
}

static void phases_give_what_the_spread_input_would(void **state) {
  (void)state;
  assert_true(plan_mentions(upsampling_both_ways, "concatenate"));
  xrt_buffer *result = model_run((model_case){.build = upsampling_both_ways}, 2, 0);
  const float *difference = xrt_buffer_data(result);
  assert_int_equal(xrt_buffer_size(result), sizeof(float) * 2 * 6 * 9 * 9);
  for (size_t i = 0; i < xrt_buffer_size(result) / sizeof(float); i++)
    assert_true(fabsf(difference[i]) < 1e-5F);
  xrt_buffer_release(result);
}

// Narrow types

static const ir_node *narrowed(ir_builder *b, const ir_node *x, xrt_dtype dtype) {
  return ir_convert(b, ir_binary(b, OP_MUL, x, f32(b, 140)), dtype);
}

static const ir_node *narrow_product(ir_builder *b, const ir_node *x, const ir_node *w,
                                     xrt_dtype left, xrt_dtype right, xrt_dtype sum) {
  x = narrowed(b, x, left);
  return product(b, ir_get(b, ir_barrier(b, &x, 1), 0), narrowed(b, w, right), 0, sum);
}

static void integers(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = rows_of(b, batch, 38), *w = sketch_input(b, XRT_F32, SIZES(38, 70));
  sketch_finish(
      b,
      NODES(narrow_product(b, x, model_weights(b, SIZES(38, 70)), XRT_I8, XRT_I8, XRT_I32),
            narrow_product(b, x, w, XRT_U8, XRT_I8, XRT_I32)),
      2);
}

static void halves(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = rows_of(b, batch, 38), *w = model_weights(b, SIZES(38, 70));
  sketch_finish(b,
                NODES(narrow_product(b, x, w, XRT_BF16, XRT_BF16, XRT_F32),
                      narrow_product(b, x, w, XRT_F16, XRT_F16, XRT_F32),
                      narrow_product(b, x, w, XRT_F32, XRT_I8, XRT_F32)),
                3);
}

static void narrow_products_are_right(void **state) {
  (void)state;
  assert_true(mentions(integers, "avx2", XRT_EXPLAIN_ASSEMBLY, "vpmaddwd"));
  assert_true(mentions(integers, "avx512", XRT_EXPLAIN_ASSEMBLY, "vpmaddwd") ||
              mentions(integers, "avx512", XRT_EXPLAIN_ASSEMBLY, "vpdpwssd"));
  MODEL_CHECK(((model_case){.build = integers}), {0}, {1}, {13});
  MODEL_CHECK(((model_case){halves, .tolerance = 1e-6}), {0}, {1}, {13});
}

static void expect_instruction(const char *features, xrt_dtype half, xrt_dtype wide,
                               const char *instruction) {
  cg_machine machine = {"x86_64-unknown-linux-gnu", "x86-64-v4", features, 512};
  assert_true(cg_multiplies_pairs(&machine, half));
  cg *g;
  sketch_expect_ok(cg_open(&machine, &g));
  cg_begin_function(g, "pairs", 0);
  cg_value in[3], none = {0};
  cg_array array = cg_pointer_parameter(g);
  for (int i = 0; i < 3; i++) {
    array.dtype = (xrt_dtype[]){half, XRT_U32, wide}[i];
    in[i] = cg_load(g, array, cg_i64(g, (int64_t)64 * i), i ? 64 : 2, none);
  }
  cg_store(g, array, cg_i64(g, 0), cg_add_pair_products(g, in[0], in[1], in[2]), none);
  cg_end_function(g);
  cg_bytes assembly;
  sketch_expect_ok(cg_emit(g, CG_ASSEMBLY, &assembly));
  assert_non_null(strstr(assembly.data, instruction));
  free(assembly.data);
  cg_close(g);
}

static void pairs_take_one_instruction_where_there_is_one(void **state) {
  (void)state;
  expect_instruction("+avx512bf16", XRT_BF16, XRT_F32, "vdpbf16ps");
  expect_instruction("+avx512vnni", XRT_I16, XRT_I32, "vpdpwssd");
  assert_false(cg_multiplies_pairs(&(cg_machine){"x86_64", "", "-avx512bf16", 512}, XRT_BF16));
}

// Masks

static void attend(ir_builder *b, const expr *batch, const expr *length, bool looks_back) {
  const ir_node *qkv[3];
  for (int i = 0; i < 3; i++) qkv[i] = sketch_input(b, XRT_F32, EXPRS(batch, length, ir_int(b, 8)));
  const ir_node *scores =
      ir_dot(b, qkv[0], qkv[1], (ir_dot_axes){AXES(0), AXES(0), AXES(2), AXES(2)}, XRT_F32);
  const ir_type *square = ir_tensor(b, XRT_I32, &scores->type->dims);
  const ir_node *is_later = ir_binary(b, OP_LT, ir_iota(b, square, 1), ir_iota(b, square, 2));
  scores = looks_back ? ir_select(b, is_later, f32(b, -INFINITY), scores)
                      : ir_select(b, is_later, scores, f32(b, -1e30));
  finish(b, ir_dot(b, model_softmax(b, scores), qkv[2],
                   (ir_dot_axes){AXES(0), AXES(0), AXES(2), AXES(1)}, XRT_F32));
}

static void causal(ir_builder *b, const expr *batch, const expr *length) {
  attend(b, batch, length, true);
}

// Its last row is masked whole, and so weighs all values alike.
static void anticausal(ir_builder *b, const expr *batch, const expr *length) {
  attend(b, batch, length, false);
}

// At a length of 100, a late key or value of each member but the first. A masked key does no harm,
// but 0 times a masked value is NaN.
static float poisoned(size_t argument, int64_t i) {
  if (argument == 1 && i == 800 + 90 * 8) return NAN;
  if (argument == 2 && i == 1600 + 95 * 8 + 3) return NAN;
  return model_noise(argument, i);
}

static void masked_work_is_skipped_exactly(void **state) {
  (void)state;
  assert_true(plan_mentions(causal, "\"check\""));
  MODEL_CHECK(((model_case){causal, .tolerance = 2e-6}), {2, 0}, {1, 1}, {3, 17}, {1, 130});
  MODEL_CHECK(((model_case){causal, poisoned, 2e-6, 0}), {3, 100});
  MODEL_CHECK(((model_case){anticausal, poisoned, 2e-6, 0}), {1, 1}, {3, 100});
  expect_same_bits(causal, 1, 5, 90);
}

// Around the products

static void rows_softmax(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  finish(b, model_softmax(b, rows_of(b, batch, 100)));
}

// Rows that reach into the subnormals, and rows with an infinity or a NaN.
static float far_apart(size_t argument, int64_t i) {
  if (i == 150 || i == 250 || i == 350) return i == 150 ? -INFINITY : i == 250 ? INFINITY : NAN;
  return 70 * model_noise(argument, i);
}

static void a_softmax_sums_its_exponentials_as_it_makes_them(void **state) {
  (void)state;
  assert_int_equal(plan_mentions(rows_softmax, "\"kind\":\"map\""), 1);
  MODEL_CHECK(((model_case){rows_softmax, far_apart, 3e-7, 0}), {0}, {1}, {50});
  xrt_buffer *result = model_run((model_case){rows_softmax, far_apart, 0, 0}, 1, 0);
  const float *got = xrt_buffer_data(result);
  int top = 0;
  for (int i = 0; i < 100; i++) top = got[i] > got[top] ? i : top;
  for (int i = 0; i < 100; i++) {
    double expected = got[top] * exp((double)(far_apart(0, i) - far_apart(0, top)));
    assert_true(fabs(got[i] - expected) <= 4e-7 * expected + 0x1p-148);
  }
  xrt_buffer_release(result);
}

// Spreads `line` over the matrix `like`, of which it matches that axis.
static const ir_node *along(ir_builder *b, const ir_node *line, const ir_node *like, int8_t axis) {
  return ir_broadcast(b, line, &like->type->dims, AXES(axis));
}

// The maximum is raised to 0, so the sum is subnormal, and its reciprocal would be infinite.
static void raised_softmax(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = ir_binary(b, OP_SUB, rows_of(b, batch, 20), f32(b, 93));
  const ir_node *peak = ir_binary(b, OP_MAX, sketch_reduce(b, OP_MAX, x, AXES(1)), f32(b, 0));
  const ir_node *e = ir_unary(b, OP_EXP, ir_binary(b, OP_SUB, x, along(b, peak, x, 0)));
  finish(b, ir_binary(b, OP_DIV, e, along(b, sketch_reduce(b, OP_ADD, e, AXES(1)), x, 0)));
}

static void only_a_true_softmax_multiplies_by_a_reciprocal(void **state) {
  (void)state;

  assert_int_equal(mentions(rows_softmax, NULL, XRT_EXPLAIN_IR, "fdiv <"), 0);
  MODEL_CHECK(((model_case){raised_softmax, .tolerance = 1e-4}), {3});
}

enum { LONG_ROW = 50000 };

// A large temporary, which dies; a small one, which takes its slot; and a kernel with long locals.
static void large_then_small(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = rows_of(b, batch, LONG_ROW), *large = ir_unary(b, OP_EXP, x);
  const ir_node *ratio = ir_binary(b, OP_DIV, sketch_reduce(b, OP_MAX, large, AXES(0)),
                                   sketch_reduce(b, OP_ADD, large, AXES(0)));
  const ir_node *small =
      ir_unary(b, OP_SIN, ir_binary(b, OP_ADD, ratio, ir_reverse(b, ratio, AXES(0))));
  const ir_node *local = ir_unary(b, OP_TANH, ir_binary(b, OP_MUL, x, along(b, small, x, 1)));
  const ir_node *peak = along(b, sketch_reduce(b, OP_MAX, local, AXES(1)), x, 0);
  finish(b, sketch_reduce(b, OP_ADD, ir_binary(b, OP_SUB, local, peak), AXES(1)));
}

static void large_locals_borrow_the_room_that_a_slot_can_spare(void **state) {
  (void)state;
  enum { ROWS = 12, THREADS = 6 };
  uint64_t bytes = model_scratch((model_case){large_then_small, NULL, 1e-5, THREADS}, ROWS, 0);
  assert_in_range(bytes / (LONG_ROW * sizeof(float)), ROWS, ROWS + THREADS - 1);
}

static void extremes(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = rows_of(b, batch, 300);
  const ir_node *most = sketch_reduce(b, OP_MAX, x, AXES(1));
  const ir_node *least = sketch_reduce(b, OP_MIN, ir_unary(b, OP_NEG, x), AXES(1));
  // The reciprocals show the signs of zeros.
  sketch_finish(
      b, NODES(ir_binary(b, OP_DIV, f32(b, 1), most), ir_binary(b, OP_DIV, f32(b, 1), least)), 2);
}

// Negative rows, each with two awkward numbers in one lane.
static float awkward_pairs(size_t argument, int64_t i) {
  static const float pairs[][2] = {{-0.0F, 0}, {0, -0.0F}, {-0.0F, -0.0F},       {NAN, 1},
                                   {1, NAN},   {3, 2},     {INFINITY, -INFINITY}};
  int64_t at = i % 300;
  return at == 3 || at == 259 ? pairs[i / 300][at > 3] : model_noise(argument, i) - 2;
}

static void a_long_rows_extreme_keeps_nan_and_the_sign_of_zero(void **state) {
  (void)state;
  MODEL_CHECK(((model_case){extremes, awkward_pairs, 0, 0}), {7});
}

static void many_pieces(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = rows_of(b, batch, 200), *pieces[40];
  for (int i = 0; i < 40; i++) {
    const ir_node *piece = ir_slice(b, x, SIZES(0, 4 * i + 1), EXPRS(batch, ir_int(b, 9)), NULL);
    pieces[i] = ir_binary(b, OP_MUL, piece, f32(b, i - 7.5));
  }
  finish(b, ir_concatenate(b, pieces, 40, 1));
}

static void pieces_that_differ_in_a_number_share_their_code(void **state) {
  (void)state;
  assert_true(plan_mentions(many_pieces, "\"functions\":1,"));
  MODEL_CHECK(((model_case){.build = many_pieces}), {0}, {1}, {70});
}

// Three angles, each pulled by the sines of the other two.
static void oscillators(ir_builder *b, const expr *batch, const expr *length) {
  (void)length;
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(batch)), *in[4], *next[4];
  const ir_node *inits[] = {sketch_number(b, XRT_I32, 0), x, ir_unary(b, OP_EXP, x),
                            ir_unary(b, OP_NEG, x)};
  const ir_region *test = sketch_count_to(b, inits, 4, 20);
  ir_open(b);
  for (int i = 0; i < 4; i++) in[i] = ir_parameter(b, inits[i]->type);
  next[0] = ir_binary(b, OP_ADD, in[0], sketch_number(b, XRT_I32, 1));
  for (int i = 1; i < 4; i++) {
    const ir_node *pull = ir_binary(b, OP_SUB, ir_unary(b, OP_SIN, in[1 + i % 3]),
                                    ir_unary(b, OP_SIN, in[1 + (i + 1) % 3]));
    next[i] = ir_binary(b, OP_ADD, in[i], ir_binary(b, OP_DIV, pull, f32(b, 10)));
  }
  finish(b, ir_get(b, ir_while(b, inits, 4, test, ir_close(b, next, 4)), 1));
}

static void a_lone_member_of_a_loop_gets_the_same_bits(void **state) {
  (void)state;
  assert_true(mentions(oscillators, "avx2", XRT_EXPLAIN_IR, "<4 x float>"));
  MODEL_CHECK(((model_case){oscillators, .tolerance = 1e-5}), {1}, {2}, {17});
  expect_same_bits(oscillators, 1, 100, 0);
}

static void recurrent(ir_builder *b, const expr *batch, const expr *length) {
  length = ir_int(b, 7);
  const ir_node *xs = sketch_input(b, XRT_F32, EXPRS(length, batch, ir_int(b, 12)));
  const ir_node *w = model_weights(b, SIZES(12, 20)), *u = model_weights(b, SIZES(20, 20));
  const ir_node *inits[] = {sketch_number(b, XRT_I32, 0),
                            ir_splat(b, ir_tensor(b, XRT_F32, EXPRS(batch, ir_int(b, 20))), 0)};
  ir_open(b);
  const ir_node *i = ir_parameter(b, inits[0]->type);
  ir_parameter(b, inits[1]->type);
  const ir_region *test =
      sketch_close(b, ir_binary(b, OP_LT, i, ir_convert(b, ir_size(b, length), XRT_I32)));
  ir_open(b);
  i = ir_parameter(b, inits[0]->type);
  const ir_node *h = ir_parameter(b, inits[1]->type);
  const ir_node *x = ir_gather(b, xs, &i, AXES(0), EXPRS(ir_int(b, 1), batch, ir_int(b, 12)));
  x = product(b, ir_reshape(b, x, EXPRS(batch, ir_int(b, 12))), w, 0, XRT_F32);
  h = ir_unary(b, OP_LOGISTIC, ir_binary(b, OP_ADD, x, product(b, h, u, 0, XRT_F32)));
  const ir_region *body =
      ir_close(b, NODES(ir_binary(b, OP_ADD, i, sketch_number(b, XRT_I32, 1)), h), 2);
  finish(b, ir_get(b, ir_while(b, inits, 2, test, body), 1));
}

static void the_product_of_a_loops_inputs_is_taken_before_it(void **state) {
  (void)state;
  assert_true(plan_mentions(recurrent, "7*b, "));
  MODEL_CHECK(((model_case){recurrent, .tolerance = 1e-5}), {0}, {1}, {9});
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(few_rows_stream_their_weights_and_get_the_same_bits),
      cmocka_unit_test(transposed_weights_are_not_packed),
      cmocka_unit_test(long_batched_and_quantised_weights_stream_too),
      cmocka_unit_test(a_product_of_constants_decodes_its_weights_in_the_setup),
      cmocka_unit_test(a_layer_of_a_stack_is_read_where_it_lies),
      cmocka_unit_test(few_columns_trade_places_with_the_rows),
      cmocka_unit_test(unpacked_weights_may_be_either_operand),
      cmocka_unit_test(an_empty_product_packs_nothing),
      cmocka_unit_test(channels_stay_last_between_convolutions),
      cmocka_unit_test(a_wide_convolution_packs_its_image_and_not_its_weights),
      cmocka_unit_test(phases_give_what_the_spread_input_would),
      cmocka_unit_test(narrow_products_are_right),
      cmocka_unit_test(pairs_take_one_instruction_where_there_is_one),
      cmocka_unit_test(masked_work_is_skipped_exactly),
      cmocka_unit_test(a_softmax_sums_its_exponentials_as_it_makes_them),
      cmocka_unit_test(only_a_true_softmax_multiplies_by_a_reciprocal),
      cmocka_unit_test(large_locals_borrow_the_room_that_a_slot_can_spare),
      cmocka_unit_test(pieces_that_differ_in_a_number_share_their_code),
      cmocka_unit_test(the_product_of_a_loops_inputs_is_taken_before_it),
      cmocka_unit_test(a_long_rows_extreme_keeps_nan_and_the_sign_of_zero),
      cmocka_unit_test(a_lone_member_of_a_loop_gets_the_same_bits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// The builder: what it infers, shares, checks and refuses; and the printer and the rewriter.
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/verify.h"
#include "support/sketch.h"

#include <string.h>

#define F32(...) sketch_input(b, XRT_F32, SIZES(__VA_ARGS__))
#define I32_SCALAR sketch_input(b, XRT_I32, SCALAR)

static void expect_type(ir_builder *b, const ir_node *n, const char *type) {
  sketch_expect_ok(b->error);
  assert_string_equal(ir_type_string(b->graph, n->type), type);
}

static void expect_refusal(ir_builder *b, const ir_node *n, xrt_code code, const char *words) {
  assert_ptr_equal(n, b->poison);
  assert_int_equal(xrt_error_code(b->error), code);
  if (!strstr(xrt_error_message(b->error), words))
    fail_msg("\"%s\" lacks \"%s\"", xrt_error_message(b->error), words);
  sketch_reset(b);
}

static void infers_types(void **state) {
  ir_builder *b = *state;
  const expr *n = sketch_symbol(b, "n"), *three = ir_int(b, 3);
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(n, three));
  const ir_node *rows = sketch_input(b, XRT_U8, SIZES(5)), *grid = F32(9, 4);
  expect_type(b, ir_binary(b, OP_LT, sketch_number(b, XRT_F32, 1), x), "i1[n, 3]");
  expect_type(b, ir_transpose(b, x, AXES(1, 0)), "f32[3, n]");
  expect_type(b, ir_reshape(b, x, EXPRS(expr_scale(n, 3))), "f32[3*n]");
  expect_type(b, ir_concatenate(b, NODES(x, x), 2, 0), "f32[2*n, 3]");
  expect_type(b, ir_gather(b, grid, &rows, AXES(0), SIZES(1, 4)), "f32[5, 1, 4]");
  expect_type(b, sketch_reduce(b, OP_MAX, x, AXES(1)), "f32[n]");
  expect_type(b, ir_top_k(b, x, ir_int(b, 2)), "(f32[n, 2], i32[n, 2])");
  ir_dot_axes axes = {.lhs_contracted = AXES(1), .rhs_contracted = AXES(0)};
  expect_type(b, ir_dot(b, x, F32(3, 7), axes, XRT_F64), "f64[n, 7]");
  expect_type(b, ir_windows(b, grid, AXES(0), SIZES(3), SIZES(2), SIZES(2)), "f32[3, 4, 3]");
  expect_type(b, ir_windows(b, grid, AXES(1), SIZES(7), NULL, NULL), "f32[9, 0, 7]");
  assert_int_equal(b->region->checks.n, 0);
}

static void every_elementwise_op_follows_the_table(void **state) {
  ir_builder *b = *state;
  for (ir_op op = 0; op < OP_COUNT; op++) {
    const ir_op_info *info = op_info(op);
    if (!op_is(op, ELEMENTWISE) || op_is(op, RETYPES) || info->operands > 2) continue;
    for (xrt_dtype dtype = XRT_BOOL; dtype <= XRT_F64; dtype++) {
      const ir_node *x = sketch_input(b, dtype, SIZES(2));
      const ir_node *y = info->operands == 1 ? ir_unary(b, op, x) : ir_binary(b, op, x, x);
      assert_int_equal(!ir_failed(b), dtype_is(dtype, info->classes));
      if (!ir_failed(b)) sketch_finish(b, &y, 1);
      sketch_reset(b);
    }
  }
}

static const ir_region *largest_magnitude(ir_builder *b) {
  ir_open(b);
  const ir_node *peak = sketch_input(b, XRT_F32, SCALAR), *x = sketch_input(b, XRT_F32, SCALAR);
  return sketch_close(b, ir_binary(b, OP_MAX, peak, ir_unary(b, OP_ABS, x)));
}

static void shares_equal_nodes(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(2, 3), *zero = sketch_number(b, XRT_F32, 0);
  assert_ptr_not_equal(x, F32(2, 3));
  assert_ptr_equal(ir_unary(b, OP_EXP, x), ir_unary(b, OP_EXP, x));
  assert_ptr_not_equal(zero, sketch_number(b, XRT_F32, -0.0));
  assert_ptr_equal(ir_reshape(b, x, SIZES(2, 3)), x);
  assert_ptr_equal(ir_slice(b, x, SIZES(0, 0), SIZES(2, 3), NULL), x);

  const ir_type *pair = ir_tensor(b, XRT_F32, SIZES(2));
  const float ramp[] = {1, 2}, same_ramp[] = {1, 2}, zeros[] = {0, 0};
  assert_ptr_equal(ir_constant(b, pair, ramp), ir_constant(b, pair, same_ramp));
  assert_ptr_equal(ir_constant(b, pair, zeros), ir_splat(b, pair, 0));

  const ir_node *peak = ir_reduce(b, &x, &zero, 1, AXES(0, 1), largest_magnitude(b));
  assert_ptr_equal(peak, ir_reduce(b, &x, &zero, 1, AXES(1, 0), largest_magnitude(b)));
  const ir_region *max = ir_binary_region(b, OP_MAX, XRT_F32);
  assert_ptr_not_equal(peak, ir_reduce(b, &x, &zero, 1, AXES(0, 1), max));
  assert_int_equal(ir_region_monoid(max), OP_MAX);
  assert_int_equal(ir_region_monoid(peak->regions[0]), OP_COUNT);
}

static void names_the_place_and_keeps_the_first_error(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(4, 768), *w = F32(512, 2);
  b->location = (ir_location){41, 7, "dot_general", NULL};
  ir_dot(b, x, w, (ir_dot_axes){.lhs_contracted = AXES(1), .rhs_contracted = AXES(0)}, XRT_F32);
  assert_ptr_equal(ir_unary(b, OP_NOT, x), b->poison);
  assert_string_equal(xrt_error_message(ir_finish(b, &x, 1)),
                      "model.mlir:41:7: dot_general: expected rhs dimension 0 to be 768, got 512");
}

#define REFUSES(call, words) expect_refusal(b, call, XRT_INVALID_PROGRAM, words)

static void refuses_malformed_ops(void **state) {
  ir_builder *b = *state;
  REFUSES(ir_binary(b, OP_ADD, F32(2), I32_SCALAR), "to have f32 elements, got i32[]");
  REFUSES(ir_binary(b, OP_ADD, F32(2), F32(2, 2)), "to have rank 1, got f32[2, 2]");
  REFUSES(ir_binary(b, OP_EXP, F32(2), F32(2)), "got exponential");
  REFUSES(ir_unary(b, OP_ABS, ir_barrier(b, NODES(F32(2)), 1)), "a tensor, got (f32[2])");
  REFUSES(ir_bitcast(b, F32(2), XRT_I64), "as wide as f32, got i64");
  REFUSES(ir_convert(b, F32(2), (xrt_dtype)99), "an element type");
  REFUSES(F32(-1), "dimension 0 to be at least 0, got -1");
  REFUSES(ir_transpose(b, F32(2, 3), AXES(1, 1)), "got 1 twice");
  REFUSES(ir_transpose(b, F32(2, 3), AXES(0)), "expected 2 axes");
  REFUSES(ir_reverse(b, F32(2, 3), AXES(-1)), "0 to 1, got -1");
  REFUSES(ir_broadcast(b, F32(2), SIZES(3), AXES(0)), "to be 1 or 3, got 2");
  REFUSES(ir_reshape(b, F32(2, 3), SIZES(7)), "elements to be 6, got 7");
  REFUSES(ir_slice(b, F32(6), SIZES(1), SIZES(3), SIZES(3)), "end at 6 or earlier, got 8");
  REFUSES(ir_slice(b, F32(6), SIZES(-1), SIZES(3), NULL), "start at 0 or later, got -1");
  REFUSES(ir_slice(b, F32(6), SIZES(0), SIZES(3), SIZES(0)), "at least 1, got 0");
  REFUSES(ir_pad(b, F32(6), F32(1), SIZES(0), SIZES(7), NULL), "to have rank 0");
  REFUSES(ir_concatenate(b, NODES(F32(1, 2), F32(1, 3)), 2, 0), "dimension 1 to be 2, got 3");
  REFUSES(ir_concatenate(b, NULL, 0, 0), "got none");
  REFUSES(ir_gather(b, F32(2), NODES(I32_SCALAR), AXES(0), SIZES(3)), "at most 2, got 3");
  REFUSES(ir_gather(b, F32(2), NODES(F32(2)), AXES(0), SIZES(1)), "integer elements, got f32");
  REFUSES(ir_update_slice(b, F32(2), F32(3), NODES(I32_SCALAR), AXES(0)), "at most 2, got 3");
  REFUSES(ir_top_k(b, F32(2), ir_int(b, 3)), "at least 3, got 2");
  REFUSES(ir_get(b, F32(2), 0), "expected a tuple");
  REFUSES(ir_dot(b, F32(2), F32(2), (ir_dot_axes){AXES(0), AXES(0), AXES(0), AXES(0)}, XRT_F32),
          "lhs axes");
}

static void refuses_regions_that_do_not_fit(void **state) {
  ir_builder *b = *state;
  REFUSES(ir_reduce(b, NODES(F32(2)), NODES(sketch_number(b, XRT_F32, 0)), 1, AXES(0),
                    ir_binary_region(b, OP_ADD, XRT_I32)),
          "to be f32[], got i32[]");
  REFUSES(ir_sort(b, NODES(F32(2)), 1, 0, ir_binary_region(b, OP_ADD, XRT_F32)), "comparator");
  REFUSES(ir_case(b, I32_SCALAR, (const ir_region *[]){largest_magnitude(b)}, 1),
          "expected 0 parameters of a branch, got 2");

  const ir_node *i = I32_SCALAR, *x = F32(2);
  const ir_region *test = sketch_count_to(b, &i, 1, 3);
  ir_open(b);
  ir_parameter(b, i->type);
  REFUSES(ir_while(b, &i, 1, test, sketch_close(b, x)), "body to be i32[], got f32[2]");
}

static void refuses_what_is_too_large(void **state) {
  ir_builder *b = *state;
  expect_refusal(b, F32(1 << 30, 1 << 30, 1 << 30), XRT_UNSUPPORTED, "2^48 bytes");
  expect_type(b, F32(1 << 30, 1 << 30, 1 << 30, 0), "f32[1073741824, 1073741824, 1073741824, 0]");
  ir_sizes ones = ir_sizes_repeat(ir_int(b, 1), IR_MAX_RANK + 1);
  expect_refusal(b, sketch_input(b, XRT_F32, &ones), XRT_UNSUPPORTED, "at most 16, got 17");
  for (int depth = 0; depth <= IR_MAX_NESTING; depth++) ir_open(b);
  expect_refusal(b, F32(1), XRT_UNSUPPORTED, "nested more than 63 deep");
}

static void checks_what_it_cannot_prove(void **state) {
  ir_builder *b = *state;
  const expr *n = sketch_symbol(b, "n"), *m = sketch_symbol(b, "m");
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(n)), *y = sketch_input(b, XRT_F32, EXPRS(m));
  b->location = (ir_location){3, 5, "add", NULL};
  const ir_node *sum = ir_binary(b, OP_ADD, x, y);
  ir_binary(b, OP_MUL, y, x);
  ir_slice(b, x, SIZES(9), SIZES(0), NULL);
  assert_int_equal(sum->in[1]->op, OP_SLICE);
  assert_null(sum->home);

  assert_int_equal(b->region->checks.n, 1);
  const ir_check *check = &b->region->checks.at[0];
  assert_true(check->exact);
  assert_ptr_equal(check->value, expr_sub(m, n));
  assert_string_equal(check->message,
                      "model.mlir:3:5: add: expected operand dimension 0 to be {0}, got {1}");
  assert_ptr_equal(check->shown.at[0], n);
  assert_ptr_equal(check->shown.at[1], m);
}

// A branch that adds vectors of sizes n and m, and so checks that they are equal.
static void merging_symbols_drops_checks_and_homes(void **state) {
  ir_builder *b = *state;
  const expr *n = sketch_symbol(b, "n"), *m = sketch_symbol(b, "m");
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(n)), *y = sketch_input(b, XRT_F32, EXPRS(m));
  const ir_node *index = I32_SCALAR, *outside = ir_unary(b, OP_EXP, x);
  ir_open(b);
  const ir_node *sum = ir_binary(b, OP_ADD, x, y);
  assert_ptr_not_equal(ir_unary(b, OP_EXP, x), outside);
  const ir_region *branch = sketch_close(b, sum);
  assert_ptr_equal(sum->home, branch);
  assert_null(b->home);
  sketch_finish(b, NODES(ir_get(b, ir_case(b, index, &branch, 1), 0), outside), 2);

  expr_substitution merge = {{.arena = &b->graph->arena}};
  expr_substitution_add(&merge, m, n);
  sketch_expect_ok(ir_rewrite(b->graph, &(ir_rewriter){.sizes = &merge}, NULL));
  sketch_expect_ok(ir_verify(b->graph));
  const ir_region *main = b->graph->main;
  assert_ptr_equal(main->parameters.at[1]->type, x->type);
  assert_ptr_equal(main->results.at[1], outside);
  branch = main->results.at[0]->in[0]->regions[0];
  assert_int_equal(branch->checks.n, 0);
  assert_null(branch->results.at[0]->home);
}

static void an_idle_rewrite_keeps_every_node(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(2, 3), *unused = F32(1), *zero = sketch_number(b, XRT_F32, 0);
  const ir_node *y = ir_get(b, ir_reduce(b, &x, &zero, 1, AXES(0), largest_magnitude(b)), 0);
  sketch_finish(b, &y, 1);
  bool changed = false;
  sketch_expect_ok(ir_rewrite(b->graph, &(ir_rewriter){0}, &changed));
  assert_false(changed);
  assert_ptr_equal(b->graph->main->results.at[0], y);
  assert_ptr_equal(b->graph->main->parameters.at[1], unused);
}

// Each loop reads the one before only inside its body. Copying them must not nest them.
static void inlines_a_long_chain_of_loops(void **state) {
  ir_builder *b = *state;
  const ir_node *zero = sketch_number(b, XRT_I32, 0), *argument = I32_SCALAR;
  ir_open(b);
  const ir_node *last = I32_SCALAR;
  for (int k = 0; k < 2 * IR_MAX_NESTING; k++) {
    const ir_region *test = sketch_count_to(b, &zero, 1, 9);
    ir_open(b);
    const ir_region *body = sketch_close(b, ir_binary(b, OP_ADD, I32_SCALAR, last));
    last = ir_get(b, ir_while(b, &zero, 1, test, body), 0);
  }
  const ir_node *copy;
  ir_inline(b, sketch_close(b, last), &argument, &copy);
  sketch_finish(b, &copy, 1);
  assert_int_equal(copy->scopes, 1);
  assert_null(copy->in[0]->home);
}

static void prints_a_graph(void **state) {
  ir_builder *b = *state;
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(sketch_symbol(b, "n"), ir_int(b, 3)));
  sketch_finish(b, NODES(sketch_reduce(b, OP_MAX, ir_unary(b, OP_TANH, x), AXES(1))), 1);
  assert_string_equal(sketch_text(b),
                      "symbol n = dimension 0 of parameter 0\n"
                      "program {\n"
                      "  %0 = parameter : f32[n, 3]\n"
                      "  %1 = tanh %0 : f32[n, 3]\n"
                      "  %2 = constant -inf : f32[]\n"
                      "  %3 = reduce %1, %2 count=1 axes=[1] : (f32[n]) by maximum\n"
                      "  %4 = get %3 : f32[n]\n"
                      "  return %4\n"
                      "}\n");
}

static void verify_finds_a_mistyped_node(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(2), *y = F32(3);
  const ir_node *sum =
      ir_make(b, (ir_node){.op = OP_ADD, .type = x->type, .n_in = 2, .in = NODES(x, y)});
  sketch_expect_ok(ir_finish(b, &sum, 1));
  xrt_error *error = ir_verify(b->graph);
  assert_int_equal(xrt_error_code(error), XRT_INTERNAL);
  xrt_error_release(error);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SKETCH_TEST(infers_types),
      SKETCH_TEST(every_elementwise_op_follows_the_table),
      SKETCH_TEST(shares_equal_nodes),
      SKETCH_TEST(names_the_place_and_keeps_the_first_error),
      SKETCH_TEST(refuses_malformed_ops),
      SKETCH_TEST(refuses_regions_that_do_not_fit),
      SKETCH_TEST(refuses_what_is_too_large),
      SKETCH_TEST(checks_what_it_cannot_prove),
      SKETCH_TEST(merging_symbols_drops_checks_and_homes),
      SKETCH_TEST(an_idle_rewrite_keeps_every_node),
      SKETCH_TEST(inlines_a_long_chain_of_loops),
      SKETCH_TEST(prints_a_graph),
      SKETCH_TEST(verify_finds_a_mistyped_node),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

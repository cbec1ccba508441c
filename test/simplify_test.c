// Each rule fires, and leaves the bits that the reference interpreter computes as they were.
#include "ir/rewrite.h"
#include "ir/verify.h"
#include "passes/passes.h"
#include "reference/reference.h"
#include "support/sketch.h"

#include <math.h>

#define F32(...) sketch_input(b, XRT_F32, SIZES(__VA_ARGS__))
#define NUMBER(x, value) sketch_number(b, ir_dtype(x), value)
#define EACH_DTYPE(dtype) for (xrt_dtype dtype = XRT_BOOL; dtype <= XRT_F64; dtype++)

enum { SYMBOL_VALUE = 5, MAX_ARGUMENTS = 8 };

static const double edges[] = {-0.0,  0,    1,     -1,     NAN,      INFINITY, -INFINITY, 2.5,
                               -7.75, 3,    127,   128,    -129,     255,      257,       2049,
                               65520, 1e-7, 1e-40, 5e-324, 16777217, 3e9,      -3e9,      1e19};

static size_t count_of(ir_builder *b, const ir_node *n) {
  const expr *count = n->type->count;
  vec_each (s, b->graph->symbols) count = expr_replace(count, s->symbol, ir_int(b, SYMBOL_VALUE));
  return (size_t)count->value;
}

// Runs a program of one result on the edge values, and returns the elements.
static const char *run(ir_builder *b) {
  const ir_region *main = b->graph->main;
  const void *arguments[MAX_ARGUMENTS];
  for (size_t i = 0; i < main->parameters.n; i++) {
    xrt_dtype dtype = ir_dtype(main->parameters.at[i]);
    size_t count = count_of(b, main->parameters.at[i]), width = xrt_dtype_size(dtype);
    char *data = arena_alloc(&b->graph->arena, count * width);
    for (size_t k = 0; k < count; k++)
      scalar_store(dtype, data + k * width,
                   scalar_from_double(dtype, edges[(k + 2 * i) % COUNT_OF(edges)]));
    arguments[i] = data;
  }
  void *result = arena_new(&b->graph->arena, scalar, count_of(b, main->results.at[0]));
  const int64_t symbols[] = {SYMBOL_VALUE, SYMBOL_VALUE};
  sketch_expect_ok(reference_run(b->graph, symbols, arguments, &result));
  return result;
}

static bool same_element(xrt_dtype dtype, scalar x, scalar y) {
  return x == y || (isnan(scalar_to_double(dtype, x)) && isnan(scalar_to_double(dtype, y)));
}

static void expect_nothing_computes_from_empties(ir_builder *b) {
  ir_nodes live = ir_live_nodes(b->graph, b->graph->main, &b->graph->arena);
  vec_each (n, live)
    for (size_t i = 0; i < (*n)->n_in; i++) assert_false(expr_is((*n)->in[i]->type->count, 0));
}

// Simplifies the program that gives `x`, compares its values, and returns its new result. The
// builder can go on to make another program of the same parameters.
static const ir_node *simplified(ir_builder *b, const ir_node *x) {
  sketch_finish(b, &x, 1);
  const char *before = run(b);
  sketch_expect_ok(simplify(b->graph));
  sketch_expect_ok(ir_verify(b->graph));
  expect_nothing_computes_from_empties(b);
  const char *after = run(b);
  xrt_dtype dtype = ir_dtype(x);
  for (size_t k = 0, count = count_of(b, x); k < count; k++) {
    size_t at = k * xrt_dtype_size(dtype);
    if (!same_element(dtype, scalar_load(dtype, before + at), scalar_load(dtype, after + at)))
      fail_msg("element %zu changed:\n%s", k, sketch_text(b));
  }
  return b->graph->main->results.at[0];
}

static void expect_becomes(ir_builder *b, const ir_node *x, const ir_node *expected, int line) {
  if (simplified(b, x) != expected) fail_msg("line %d gave:\n%s", line, sketch_text(b));
}

#define BECOMES(x, expected) expect_becomes(b, x, expected, __LINE__)
#define STAYS(x) BECOMES(x, x)

static const ir_node *filled(ir_builder *b, xrt_dtype dtype, const ir_sizes *dims, double number) {
  return ir_splat(b, ir_tensor(b, dtype, dims), scalar_from_double(dtype, number));
}

// Constants

static void folds_what_is_small(void **state) {
  ir_builder *b = *state;
  const ir_type *type = ir_tensor(b, XRT_I32, SIZES(4));
  const ir_node *iota = ir_iota(b, type, 0), *squares = ir_binary(b, OP_MUL, iota, iota);
  BECOMES(squares, ir_constant(b, type, (const int32_t[]){0, 1, 4, 9}));
  BECOMES(sketch_reduce(b, OP_ADD, squares, AXES(0)), sketch_number(b, XRT_I32, 14));
  BECOMES(ir_iota(b, ir_tensor(b, XRT_I32, SIZES(9, 1)), 1), filled(b, XRT_I32, SIZES(9, 1), 0));
  const ir_type *powers = ir_tensor(b, XRT_F8E8M0FNU, SIZES(9, 1)); // which have no zero
  const ir_node *none = filled(b, XRT_F8E8M0FNU, SIZES(9, 0), 1);
  const ir_node *zeros = filled(b, XRT_F8E8M0FNU, SIZES(9, 1), NAN);
  BECOMES(ir_iota(b, powers, 1), zeros);
  BECOMES(ir_dot(b, none, filled(b, XRT_F8E8M0FNU, SIZES(0, 1), 1),
                 (ir_dot_axes){.lhs_contracted = AXES(1), .rhs_contracted = AXES(0)},
                 XRT_F8E8M0FNU),
          zeros);

  const ir_node *large = ir_iota(b, ir_tensor(b, XRT_I32, SIZES(2000)), 0);
  STAYS(ir_binary(b, OP_MUL, large, large));
  STAYS(sketch_reduce(b, OP_ADD, large, AXES(0)));
  STAYS(ir_broadcast(b, iota, SIZES(500, 4), AXES(1)));
  STAYS(ir_get(b, ir_barrier(b, &iota, 1), 0));
}

static void splats_stay_splats_at_any_size(void **state) {
  ir_builder *b = *state;
  const expr *n = sketch_symbol(b, "n"), *wide = ir_int(b, 300);
  const ir_node *nine = filled(b, XRT_F32, EXPRS(n, wide), 9), *fill = NUMBER(nine, 9);
  BECOMES(ir_unary(b, OP_SQRT, nine), filled(b, XRT_F32, EXPRS(n, wide), 3));
  BECOMES(ir_binary(b, OP_LT, NUMBER(nine, 2), nine), filled(b, XRT_BOOL, EXPRS(n, wide), 1));
  BECOMES(ir_transpose(b, nine, AXES(1, 0)), filled(b, XRT_F32, EXPRS(wide, n), 9));
  BECOMES(ir_concatenate(b, NODES(nine, nine), 2, 0),
          filled(b, XRT_F32, EXPRS(expr_scale(n, 2), wide), 9));
  BECOMES(ir_pad(b, nine, fill, SIZES(1, 1), SIZES(7, 400), NULL),
          filled(b, XRT_F32, SIZES(7, 400), 9));
  STAYS(ir_pad(b, nine, NUMBER(nine, 0), SIZES(1, 1), SIZES(7, 400), NULL));
}

static scalar convert_splat(ir_builder *b, xrt_dtype from, xrt_dtype to, scalar bits) {
  sketch_reset(b);
  const ir_node *x = ir_splat(b, ir_tensor(b, from, EXPRS(sketch_symbol(b, "n"))), bits);
  scalar result = 0;
  assert_true(ir_is_splat(simplified(b, ir_convert(b, x, to)), &result));
  return result;
}

static void converts_splats_between_every_pair_of_types(void **state) {
  EACH_DTYPE(from) {
    EACH_DTYPE(to) {
      for (size_t k = 0; k < COUNT_OF(edges); k++)
        convert_splat(*state, from, to, scalar_from_double(from, edges[k]));
      assert_int_equal(convert_splat(*state, from, to, 0), 0);
      assert_true(scalar_to_double(to, convert_splat(*state, from, to, scalar_from_int(from, 1))) ==
                  1);
    }
  }
}

static void converts_splats_to_the_right_bits(void **state) {
  static const struct {
    xrt_dtype from, to;
    scalar bits, expected;
  } cases[] = {
      {XRT_F32, XRT_BOOL, 0x80000000, 0},            // -0
      {XRT_F32, XRT_BOOL, 0x7FC00000, 1},            // NaN
      {XRT_F16, XRT_BOOL, 0x0001, 1},                // the least subnormal
      {XRT_I32, XRT_BOOL, 0x100, 1},                 // not its low byte
      {XRT_F32, XRT_I32, 0xC02CCCCD, 0xFFFFFFFE},    // -2.7 to -2
      {XRT_F32, XRT_I8, 0x7F800000, 0x7F},           // infinity saturates
      {XRT_F32, XRT_U8, 0xBF800000, 0},              // as does -1
      {XRT_F32, XRT_I64, 0x7FC00000, 0},             // NaN
      {XRT_I8, XRT_F32, 0xFF, 0xBF800000},           // -1
      {XRT_U8, XRT_F32, 0xFF, 0x437F0000},           // 255
      {XRT_I32, XRT_F32, 0x1000001, 0x4B800000},     // a tie, down to even
      {XRT_I32, XRT_F32, 0x1000003, 0x4B800002},     // a tie, up to even
      {XRT_U64, XRT_F32, UINT64_MAX, 0x5F800000},    // 2^64
      {XRT_I32, XRT_BF16, 0x1010001, 0x4B81},        // one rounding, not two
      {XRT_F32, XRT_F16, 0x477FF000, 0x7C00},        // 65520 overflows
      {XRT_F32, XRT_BF16, 0x3F808000, 0x3F80},       // a tie
      {XRT_F16, XRT_F64, 0x8000, UINT64_C(1) << 63}, // -0
      {XRT_I4, XRT_U16, 0x8, 0xFFF8},                // extended by the source's sign
      {XRT_U8, XRT_I64, 0x80, 0x80},
      {XRT_I32, XRT_U4, 0x1234, 0x4},
      {XRT_BOOL, XRT_I8, 1, 1},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_int_equal(convert_splat(*state, cases[i].from, cases[i].to, cases[i].bits),
                     cases[i].expected);
}

static void what_a_substitution_makes_idle_goes(void **state) {
  ir_builder *b = *state;
  const expr *n = sketch_symbol(b, "n"), *one = ir_int(b, 1);
  const ir_node *x = sketch_input(b, XRT_F32, EXPRS(n));
  const ir_node *size = ir_convert(b, ir_size(b, n), XRT_F32), *y = ir_reverse(b, x, AXES(0));
  y = ir_pad(b, ir_conform(b, y, SIZES(1), "x"), size, SIZES(0), EXPRS(n), NULL);
  y = ir_broadcast(b, ir_reshape(b, y, SIZES(1)), EXPRS(n), AXES(0));
  sketch_finish(b, NODES(ir_binary(b, OP_DIV, y, size)), 1);
  expr_substitution sizes = {{.arena = &b->graph->arena}};
  expr_substitution_add(&sizes, n, one);
  sketch_expect_ok(ir_rewrite(b->graph, &(ir_rewriter){.sizes = &sizes}, NULL));
  sketch_expect_ok(simplify(b->graph));
  assert_ptr_equal(b->graph->main->results.at[0], b->graph->main->parameters.at[0]);
}

// Empties

static void empties_leave_their_users(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(3, 2), *none = ir_unary(b, OP_EXP, F32(0, 2));
  const ir_node *seven = NUMBER(x, 7), *at = sketch_input(b, XRT_I32, SCALAR);
  const ir_region *add = ir_binary_region(b, OP_ADD, XRT_F32);
  const ir_node *nothing = filled(b, XRT_F32, SIZES(0, 2), 0);
  BECOMES(none, nothing);
  BECOMES(ir_concatenate(b, NODES(none, x), 2, 0), x);
  BECOMES(ir_concatenate(b, NODES(x, none, x), 3, 0), ir_concatenate(b, NODES(x, x), 2, 0));
  BECOMES(ir_pad(b, none, seven, SIZES(1, 0), SIZES(2, 2), NULL),
          filled(b, XRT_F32, SIZES(2, 2), 7));
  ir_dot_axes rows = {.lhs_contracted = AXES(0), .rhs_contracted = AXES(0)};
  BECOMES(ir_dot(b, none, none, rows, XRT_F32), filled(b, XRT_F32, SIZES(2, 2), 0));
  BECOMES(ir_get(b, ir_reduce(b, &none, &seven, 1, AXES(0), add), 0),
          filled(b, XRT_F32, SIZES(2), 7));
  BECOMES(ir_update_slice(b, x, none, &at, AXES(0)), x);
  BECOMES(ir_get(b, ir_scan(b, &none, &seven, 1, 0, add), 0), nothing);
  BECOMES(ir_get(b, ir_sort(b, &none, 1, 0, ir_binary_region(b, OP_LT, XRT_F32)), 0), nothing);
  BECOMES(ir_get(b, ir_barrier(b, NODES(none, x), 2), 1), ir_get(b, ir_barrier(b, &x, 1), 0));

  const ir_node *nowhere = sketch_input(b, XRT_I32, SIZES(0));
  const ir_node *updates = ir_gather(b, x, &nowhere, AXES(0), SIZES(1, 2));
  BECOMES(ir_get(b, ir_scatter(b, &x, &updates, 1, &nowhere, AXES(0), add), 0), x);
}

// Views

static void merges_views(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(2, 3, 4), *line = ir_reshape(b, x, SIZES(24));
  BECOMES(ir_reshape(b, line, SIZES(6, 4)), ir_reshape(b, x, SIZES(6, 4)));
  BECOMES(ir_reshape(b, line, SIZES(2, 3, 4)), x);
  BECOMES(ir_transpose(b, ir_transpose(b, x, AXES(1, 2, 0)), AXES(1, 0, 2)),
          ir_transpose(b, x, AXES(2, 1, 0)));
  BECOMES(ir_reverse(b, ir_reverse(b, x, AXES(0, 1)), AXES(2, 1)), ir_reverse(b, x, AXES(0, 2)));
  BECOMES(
      ir_slice(b, ir_slice(b, line, SIZES(1), SIZES(11), SIZES(2)), SIZES(2), SIZES(3), SIZES(3)),
      ir_slice(b, line, SIZES(5), SIZES(3), SIZES(6)));

  const ir_node *v = F32(3), *grid = ir_broadcast(b, v, SIZES(2, 3, 4), AXES(1));
  BECOMES(ir_broadcast(b, ir_broadcast(b, v, SIZES(3, 2), AXES(0)), SIZES(2, 3, 4), AXES(1, 0)),
          grid);
  BECOMES(ir_broadcast(b, ir_reshape(b, v, SIZES(3, 1)), SIZES(2, 3, 4), AXES(1, 2)), grid);
  BECOMES(ir_transpose(b, grid, AXES(1, 2, 0)), ir_broadcast(b, v, SIZES(3, 4, 2), AXES(0)));

  const ir_node *joined = ir_concatenate(b, NODES(v, line), 2, 0);
  STAYS(ir_slice(b, joined, SIZES(0), SIZES(3), NULL));
}

static void moving_unit_axes_is_a_reshape(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(3, 1, 3), *v = F32(3);
  BECOMES(ir_transpose(b, x, AXES(1, 0, 2)), ir_reshape(b, x, SIZES(1, 3, 3)));
  STAYS(ir_transpose(b, x, AXES(2, 1, 0)));
  BECOMES(ir_broadcast(b, v, SIZES(1, 3), AXES(1)), ir_reshape(b, v, SIZES(1, 3)));
  STAYS(ir_broadcast(b, x, SIZES(3, 1, 3, 1), AXES(2, 1, 0)));
  STAYS(ir_broadcast(b, x, SIZES(3, 2, 3), AXES(0, 1, 2)));

  BECOMES(sketch_reduce(b, OP_ADD, x, AXES(1)), ir_reshape(b, x, SIZES(3, 3)));
  BECOMES(sketch_reduce(b, OP_MAX, x, (ir_axes){0}), x);
  BECOMES(ir_get(b, ir_sort(b, &x, 1, 1, ir_binary_region(b, OP_LT, XRT_F32)), 0), x);
}

static void computes_before_a_broadcast(void **state) {
  ir_builder *b = *state;
  const ir_node *v = F32(4), *w = F32(4), *three = NUMBER(v, 3);
  const ir_node *rows = ir_broadcast(b, v, SIZES(4, 4), AXES(0));
  const ir_node *wide = ir_binary(b, OP_SUB, rows, ir_broadcast(b, w, SIZES(4, 4), AXES(0)));
  const ir_node *narrow = ir_binary(b, OP_LT, ir_binary(b, OP_SUB, v, w), three);
  BECOMES(ir_binary(b, OP_LT, wide, three), ir_broadcast(b, narrow, SIZES(4, 4), AXES(0)));
  STAYS(ir_binary(b, OP_SUB, rows, ir_broadcast(b, w, SIZES(4, 4), AXES(1))));
}

static void a_gather_at_a_known_place_is_a_slice(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(9), *last = ir_slice(b, x, SIZES(6), SIZES(3), NULL);
  BECOMES(ir_gather(b, x, NODES(sketch_number(b, XRT_I8, 7)), AXES(0), SIZES(3)), last);
  BECOMES(ir_gather(b, x, NODES(ir_scalar(b, XRT_U64, UINT64_MAX)), AXES(0), SIZES(3)), last);
  BECOMES(ir_gather(b, x, NODES(sketch_number(b, XRT_I64, -1)), AXES(0), SIZES(3)),
          ir_slice(b, x, SIZES(0), SIZES(3), NULL));
  const ir_node *size = ir_size(b, sketch_symbol(b, "n"));
  assert_int_equal(simplified(b, ir_gather(b, x, &size, AXES(0), SIZES(3)))->op, OP_SLICE);
  STAYS(ir_gather(b, x, NODES(ir_convert(b, size, XRT_I8)), AXES(0), SIZES(3)));
}

// Algebra

static void applies_exact_identities(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(24), *i = sketch_input(b, XRT_I32, SIZES(24));
  BECOMES(ir_binary(b, OP_MUL, NUMBER(x, 1), x), x);
  BECOMES(ir_binary(b, OP_DIV, x, NUMBER(x, 1)), x);
  BECOMES(ir_binary(b, OP_SUB, x, NUMBER(x, 0)), x);
  BECOMES(ir_binary(b, OP_ADD, x, NUMBER(x, -0.0)), x);
  BECOMES(ir_binary(b, OP_MAX, x, NUMBER(x, -INFINITY)), x);
  BECOMES(ir_binary(b, OP_MIN, x, NUMBER(x, INFINITY)), x);
  BECOMES(ir_binary(b, OP_POW, x, NUMBER(x, 1)), x);
  BECOMES(ir_binary(b, OP_POW, x, NUMBER(x, 2)), ir_binary(b, OP_MUL, x, x));
  BECOMES(ir_binary(b, OP_DIV, x, NUMBER(x, -4)), ir_binary(b, OP_MUL, x, NUMBER(x, -0.25)));
  BECOMES(ir_binary(b, OP_ADD, NUMBER(x, 2), x), ir_binary(b, OP_ADD, x, NUMBER(x, 2)));
  BECOMES(ir_unary(b, OP_NEG, ir_unary(b, OP_NEG, x)), x);
  BECOMES(ir_bitcast(b, ir_bitcast(b, x, XRT_U32), XRT_F32), x);
  BECOMES(ir_binary(b, OP_ADD, i, NUMBER(i, 0)), i);
  BECOMES(ir_binary(b, OP_MUL, i, NUMBER(i, 0)), filled(b, XRT_I32, SIZES(24), 0));

  const ir_node *p = ir_binary(b, OP_LT, i, NUMBER(i, 2)), *y = ir_unary(b, OP_ABS, x);
  BECOMES(ir_binary(b, OP_AND, p, NUMBER(p, 1)), p);
  BECOMES(ir_binary(b, OP_OR, p, NUMBER(p, 1)), filled(b, XRT_BOOL, SIZES(24), 1));
  BECOMES(ir_unary(b, OP_NOT, ir_unary(b, OP_NOT, p)), p);
  BECOMES(ir_select(b, NUMBER(p, 0), x, y), y);
  BECOMES(ir_select(b, p, x, x), x);
  BECOMES(ir_select(b, ir_unary(b, OP_NOT, p), x, y), ir_select(b, p, y, x));
}

static void leaves_what_holds_only_for_real_numbers(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(24);
  STAYS(ir_binary(b, OP_ADD, x, NUMBER(x, 0)));
  STAYS(ir_binary(b, OP_SUB, x, NUMBER(x, -0.0)));
  STAYS(ir_binary(b, OP_MUL, x, NUMBER(x, 0)));
  STAYS(ir_binary(b, OP_MAX, x, NUMBER(x, INFINITY)));
  STAYS(ir_binary(b, OP_DIV, x, NUMBER(x, 3)));
  STAYS(ir_binary(b, OP_DIV, x, NUMBER(x, 0x1p-140)));
  STAYS(ir_binary(b, OP_SUB, x, x));
}

static void no_constant_operand_changes_a_value(void **state) {
  ir_builder *b = *state;
  const double constants[] = {0, -0.0, 1, -1, 2, 0x1p-14, 0x1p15, INFINITY, -INFINITY};
  for (ir_op op = 0; op < OP_COUNT; op++) {
    if (!op_is(op, ELEMENTWISE) || op_info(op)->operands != 2) continue;
    EACH_DTYPE(dtype) {
      for (size_t k = 0; k < COUNT_OF(constants) && dtype_is(dtype, op_info(op)->classes); k++) {
        sketch_reset(b);
        const ir_node *x = sketch_input(b, dtype, SIZES(24));
        simplified(b, ir_binary(b, op, x, NUMBER(x, constants[k])));
        simplified(b, ir_binary(b, op, NUMBER(x, constants[k]), x));
      }
    }
  }
}

static void merges_only_lossless_converts(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(24), *i = sketch_input(b, XRT_I16, SIZES(24));
  BECOMES(ir_convert(b, ir_convert(b, x, XRT_F64), XRT_F32), x);
  BECOMES(ir_convert(b, ir_convert(b, i, XRT_I64), XRT_U8), ir_convert(b, i, XRT_U8));
  STAYS(ir_convert(b, ir_convert(b, x, XRT_BF16), XRT_F32));
  STAYS(ir_convert(b, ir_convert(b, i, XRT_F32), XRT_U8));
  EACH_DTYPE(from) {
    EACH_DTYPE(via) {
      sketch_reset(b);
      x = ir_convert(b, sketch_input(b, from, SIZES(24)), via);
      EACH_DTYPE(to) simplified(b, ir_convert(b, x, to));
    }
  }
}

// Control

static const ir_node *either(ir_builder *b, const ir_node *index, const ir_node *x) {
  const ir_region *branches[2];
  for (int k = 0; k < 2; k++) {
    ir_open(b);
    branches[k] =
        ir_close(b, NODES(ir_unary(b, OP_EXP, x), ir_unary(b, k ? OP_ABS : OP_NEG, x)), 2);
  }
  return ir_get(b, ir_case(b, index, branches, 2), 1);
}

static void inlines_a_known_branch_and_prunes_the_others(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(24), *index = sketch_input(b, XRT_I32, SCALAR);
  BECOMES(either(b, NUMBER(index, 0), x), ir_unary(b, OP_NEG, x));
  BECOMES(either(b, NUMBER(index, -1), x), ir_unary(b, OP_ABS, x));
  BECOMES(either(b, NUMBER(index, 2), x), ir_unary(b, OP_ABS, x));
  assert_int_equal(simplified(b, either(b, index, x))->in[0]->type->n_parts, 1);
}

// Opens a body, and returns its parameters.
static const ir_node *const *open_body(ir_builder *b, const ir_node *const *inits, size_t n) {
  const ir_region *body = ir_open(b);
  for (size_t i = 0; i < n; i++) ir_parameter(b, inits[i]->type);
  return body->parameters.at;
}

static const ir_node *close_body(ir_builder *b, const ir_node *const *inits,
                                 const ir_node *const *next, size_t n) {
  const ir_region *body = ir_close(b, next, n);
  return ir_while(b, inits, n, sketch_count_to(b, inits, n, 3), body);
}

static const ir_node *plus_one(ir_builder *b, const ir_node *i) {
  return ir_binary(b, OP_ADD, i, NUMBER(i, 1));
}

static void prunes_the_carries_of_a_loop(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(24), *w = F32(24), *none = F32(0);
  // A counter, a result, an invariant, one that feeds the result, one that is idle, and an empty
  // one.
  const ir_node *inits[] = {sketch_number(b, XRT_I32, 0), x, w, w, x, none};
  const ir_node *const *c = open_body(b, inits, 6);
  const ir_node *next[] = {plus_one(b, c[0]),
                           ir_binary(b, OP_ADD, c[1], c[3]),
                           c[2],
                           ir_binary(b, OP_MUL, c[3], c[2]),
                           ir_binary(b, OP_SUB, c[4], c[1]),
                           ir_unary(b, OP_EXP, c[5])};
  const ir_node *loop = close_body(b, inits, next, 6);
  assert_int_equal(simplified(b, ir_get(b, loop, 1))->in[0]->n_in, 3);
  assert_int_equal(simplified(b, ir_get(b, loop, 4))->in[0]->n_in, 4);
  BECOMES(ir_get(b, loop, 2), w);
}

static void prunes_through_nested_loops_and_keeps_their_checks(void **state) {
  ir_builder *b = *state;
  const ir_node *x = F32(4), *y = sketch_input(b, XRT_F32, EXPRS(sketch_symbol(b, "n")));
  const ir_node *zero = sketch_number(b, XRT_I32, 0), *inits[] = {zero, x, x};
  const ir_node *const *o = open_body(b, inits, 3);
  const ir_node *head = ir_slice(b, y, SIZES(1), SIZES(4), NULL), *starts[] = {zero, o[1], o[2]};
  const ir_node *const *c = open_body(b, starts, 3);
  const ir_node *sum = ir_binary(b, OP_ADD, either(b, zero, c[1]), either(b, o[0], head));
  const ir_node *inner =
      close_body(b, starts, NODES(plus_one(b, c[0]), sum, ir_unary(b, OP_SIN, c[2])), 3);
  const ir_node *next[] = {plus_one(b, o[0]), ir_get(b, inner, 1), ir_get(b, inner, 2)};

  const ir_node *outer = simplified(b, ir_get(b, close_body(b, inits, next, 3), 1))->in[0];
  const ir_region *body = outer->regions[1];
  assert_int_equal(outer->n_in, 2);
  assert_int_equal(body->checks.n, 1);
  assert_int_equal(body->results.at[1]->in[0]->n_in, 2);
  ir_nodes live = ir_live_nodes(b->graph, body, &b->graph->arena);
  vec_each (n, live)
    if ((*n)->op == OP_SLICE) assert_ptr_equal((*n)->home, body);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SKETCH_TEST(folds_what_is_small),
      SKETCH_TEST(splats_stay_splats_at_any_size),
      SKETCH_TEST(converts_splats_between_every_pair_of_types),
      SKETCH_TEST(converts_splats_to_the_right_bits),
      SKETCH_TEST(what_a_substitution_makes_idle_goes),
      SKETCH_TEST(empties_leave_their_users),
      SKETCH_TEST(merges_views),
      SKETCH_TEST(moving_unit_axes_is_a_reshape),
      SKETCH_TEST(computes_before_a_broadcast),
      SKETCH_TEST(a_gather_at_a_known_place_is_a_slice),
      SKETCH_TEST(applies_exact_identities),
      SKETCH_TEST(leaves_what_holds_only_for_real_numbers),
      SKETCH_TEST(no_constant_operand_changes_a_value),
      SKETCH_TEST(merges_only_lossless_converts),
      SKETCH_TEST(inlines_a_known_branch_and_prunes_the_others),
      SKETCH_TEST(prunes_the_carries_of_a_loop),
      SKETCH_TEST(prunes_through_nested_loops_and_keeps_their_checks),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

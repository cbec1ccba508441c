// Philox4x32-10 and Threefry2x32-20, from Salmon et al., "Parallel random numbers: as easy as
// 1, 2, 3". Each enciphers one counter into a block of 32-bit words.
#include "expand/random.h"

#include "expand/formula.h"
#include "ir/require.h"

static const ir_node *low_word(ir_builder *b, const ir_node *x) {
  return ir_convert(b, x, XRT_U32);
}

static const ir_node *high_word(ir_builder *b, const ir_node *x) {
  return low_word(b, with_bits(b, OP_SHR_LOGICAL, x, 32));
}

static const ir_node *widen(ir_builder *b, const ir_node *x) { return ir_convert(b, x, XRT_U64); }

static const ir_node *join_words(ir_builder *b, const ir_node *low, const ir_node *high) {
  return ir_binary(b, OP_OR, widen(b, low), with_bits(b, OP_SHL, widen(b, high), 32));
}

// The ciphers. They work in place.

static void philox(ir_builder *b, const ir_node *key, const ir_node *x[4]) {
  const ir_node *k0 = low_word(b, key), *k1 = high_word(b, key);
  for (int round = 0; round < 10; round++) {
    const ir_node *p = with_bits(b, OP_MUL, widen(b, x[0]), 0xD2511F53);
    const ir_node *q = with_bits(b, OP_MUL, widen(b, x[2]), 0xCD9E8D57);
    x[0] = ir_binary(b, OP_XOR, ir_binary(b, OP_XOR, high_word(b, q), x[1]), k0);
    x[2] = ir_binary(b, OP_XOR, ir_binary(b, OP_XOR, high_word(b, p), x[3]), k1);
    x[1] = low_word(b, q);
    x[3] = low_word(b, p);
    k0 = with_bits(b, OP_ADD, k0, 0x9E3779B9);
    k1 = with_bits(b, OP_ADD, k1, 0xBB67AE85);
  }
}

static const ir_node *rotate_left(ir_builder *b, const ir_node *x, scalar bits) {
  return ir_binary(b, OP_OR, with_bits(b, OP_SHL, x, bits),
                   with_bits(b, OP_SHR_LOGICAL, x, 32 - bits));
}

static void three_fry(ir_builder *b, const ir_node *key, const ir_node *x[2]) {
  static const scalar turns[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const ir_node *k[3] = {low_word(b, key), high_word(b, key)};
  k[2] = with_bits(b, OP_XOR, ir_binary(b, OP_XOR, k[0], k[1]), 0x1BD11BDA);
  for (scalar group = 0;; group++) {
    x[0] = ir_binary(b, OP_ADD, x[0], k[group % 3]);
    x[1] = ir_binary(b, OP_ADD, x[1], with_bits(b, OP_ADD, k[(group + 1) % 3], group));
    if (group == 5) return;
    for (scalar round = 4 * group; round < 4 * group + 4; round++) {
      x[0] = ir_binary(b, OP_ADD, x[0], x[1]);
      x[1] = ir_binary(b, OP_XOR, x[0], rotate_left(b, x[1], turns[round % 8]));
    }
  }
}

// Counters, and where the words land

typedef struct generator {
  ir_builder *b;
  const ir_node *key, *low, *high; // scalars; the last two are the counter's halves
} generator;

// The counter `steps` later.
static generator advance(generator g, const ir_node *steps) {
  const ir_node *low = ir_binary(g.b, OP_ADD, g.low, steps);
  const ir_node *carry = widen(g.b, ir_binary(g.b, OP_LT, low, g.low));
  return (generator){g.b, g.key, low, ir_binary(g.b, OP_ADD, g.high, carry)};
}

// Takes the next `count` counters.
static generator take(generator *g, const expr *count) {
  ir_builder *b = g->b;
  generator taken = advance(*g, ir_iota(b, ir_tensor(b, XRT_U64, &(ir_sizes){1, {count}}), 0));
  *g = advance(*g, widen(b, ir_size(b, count)));
  return taken;
}

// The result's axes, as three: a block's words lie side by side along the middle one.
typedef struct layout {
  const expr *outer, *middle, *inner;
} layout;

static const expr *blocks_across(ir_builder *b, layout l, size_t words) {
  return expr_ceildiv(l.middle, ir_int(b, (int64_t)words));
}

static const expr *block_count(ir_builder *b, layout l, size_t words) {
  return expr_mul(expr_mul(l.outer, l.inner), blocks_across(b, l, words));
}

static const ir_node *lay_out(ir_builder *b, const ir_node **words, size_t n, layout l,
                              const ir_type *type) {
  const expr *across = blocks_across(b, l, n);
  ir_sizes apart = {4, {l.outer, across, ir_int(b, 1), l.inner}};
  ir_sizes padded = {3, {l.outer, expr_scale(across, (int64_t)n), l.inner}};
  ir_sizes exact = {3, {l.outer, l.middle, l.inner}};
  ir_sizes origin = ir_sizes_repeat(ir_int(b, 0), 3);
  for (size_t i = 0; i < n; i++) words[i] = ir_reshape(b, words[i], &apart);
  const ir_node *x = ir_reshape(b, ir_concatenate(b, words, n, 2), &padded);
  x = ir_slice(b, x, &origin, &exact, NULL);
  // The two counts are equal, but the prover may not see it. A pad relabels without a check.
  x = ir_reshape(b, x, &(ir_sizes){1, {x->type->count}});
  origin.n = 1;
  x = ir_pad(b, x, ir_scalar(b, ir_dtype(x), 0), &origin, &(ir_sizes){1, {type->count}}, NULL);
  return ir_reshape(b, x, &type->dims);
}

static layout flat_layout(ir_builder *b, const ir_type *type) {
  return (layout){ir_int(b, 1), type->count, ir_int(b, 1)};
}

static layout layout_around(ir_builder *b, const ir_sizes *dims, int axis) {
  layout l = {ir_int(b, 1), dims->at[axis], ir_int(b, 1)};
  for (int k = 0; k < axis; k++) l.outer = expr_mul(l.outer, dims->at[k]);
  for (int k = axis + 1; k < dims->n; k++) l.inner = expr_mul(l.inner, dims->at[k]);
  return l;
}

static layout select_layout(const expr *test, layout x, layout y) {
  return (layout){expr_select(test, x.outer, y.outer), expr_select(test, x.middle, y.middle),
                  expr_select(test, x.inner, y.inner)};
}

// Threefry's pairs lie along the first even axis or, if there is none, the first of the longest.
static layout paired_layout(ir_builder *b, const ir_type *type) {
  const ir_sizes *dims = &type->dims;
  if (dims->n < 2) return flat_layout(b, type);
  layout l = layout_around(b, dims, dims->n - 1);
  const expr *longest = l.middle;
  for (int k = dims->n - 2; k >= 0; k--) {
    l = select_layout(expr_sub(dims->at[k], longest), layout_around(b, dims, k), l);
    longest = expr_max(longest, dims->at[k]);
  }
  for (int k = dims->n - 1; k >= 0; k--) {
    const expr *is_even = expr_scale(expr_mod(dims->at[k], ir_int(b, 2)), -1);
    l = select_layout(is_even, layout_around(b, dims, k), l);
  }
  return l;
}

// Draws of ui32 or ui64

static const ir_node *draw_philox(generator *g, const ir_type *type) {
  ir_builder *b = g->b;
  size_t n = type->dtype == XRT_U64 ? 2 : 4;
  layout l = flat_layout(b, type);
  generator at = take(g, block_count(b, l, n));
  const ir_node *x[] = {low_word(b, at.low), high_word(b, at.low), low_word(b, at.high),
                        high_word(b, at.high)};
  philox(b, g->key, x);
  for (size_t i = 0; n == 2 && i < n; i++) x[i] = join_words(b, x[2 * i], x[2 * i + 1]);
  return lay_out(b, x, n, l, type);
}

static const ir_node *draw_three_fry(generator *g, const ir_type *type) {
  ir_builder *b = g->b;
  size_t n = type->dtype == XRT_U64 ? 1 : 2;
  layout l = n == 1 ? flat_layout(b, type) : paired_layout(b, type);
  generator at = take(g, block_count(b, l, n));
  const ir_node *x[] = {low_word(b, at.low), high_word(b, at.low)};
  three_fry(b, g->key, x);
  if (n == 1) x[0] = join_words(b, x[0], x[1]);
  return lay_out(b, x, n, l, type);
}

// The state

static const ir_node *state_word(ir_builder *b, const ir_node *state, int64_t i) {
  ir_sizes start = {1, {ir_int(b, i)}}, one = {1, {ir_int(b, 1)}};
  return ir_reshape(b, ir_slice(b, state, &start, &one, NULL), &(ir_sizes){0});
}

static const ir_node *pack_state(generator g, size_t length) {
  const ir_node *words[] = {g.key, g.low, g.high};
  ir_sizes one = {1, {ir_int(g.b, 1)}};
  for (size_t i = 0; i < length; i++) words[i] = ir_reshape(g.b, words[i], &one);
  return ir_concatenate(g.b, words, length, 0);
}

random_draw expand_random_bits(ir_builder *b, random_algorithm algorithm, const ir_node *state,
                               xrt_dtype dtype, const ir_sizes *dims) {
  if (!expect_element(b, state, XRT_U64, "the state") || !expect_rank(b, state, 1, "the state") ||
      !expect_class(b, dtype, CLASS_NUMBER, "the result"))
    return (random_draw){b->poison, b->poison};
  bool is_long = algorithm == RANDOM_PHILOX && expr_is(ir_dim(state, 0), 3);
  size_t length = is_long ? 3 : 2;
  ir_require_equal(b, ir_dim(state, 0), ir_int(b, (int64_t)length), "the length of the state");
  // A short state's key doubles as the high half of its counter.
  generator g = {b, state_word(b, state, 0), state_word(b, state, 1),
                 state_word(b, state, is_long ? 2 : 0)};
  int width = dtype_of(dtype)->bits;
  const ir_type *words = ir_tensor(b, width == 64 ? XRT_U64 : XRT_U32, dims);
  const ir_node *x = (algorithm == RANDOM_PHILOX ? draw_philox : draw_three_fry)(&g, words);
  x = ir_bitcast(b, ir_convert(b, x, dtype_integer(width, false)), dtype);
  return (random_draw){pack_state(g, length), x};
}

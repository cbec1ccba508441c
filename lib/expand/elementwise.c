// Ops that work an element at a time, most of them on its bits.
#include "expand/expand.h"
#include "expand/formula.h"
#include "ir/require.h"

static xrt_dtype unsigned_of(xrt_dtype dtype) {
  return dtype == XRT_BOOL ? XRT_BOOL : dtype_integer(dtype_of(dtype)->bits, false);
}

// How far each part, along the last of `dims`, is from the low end of the whole.
static const ir_node *part_shifts(ir_builder *b, xrt_dtype whole, const ir_sizes *dims, int bits) {
  const ir_node *part = ir_iota(b, ir_tensor(b, whole, dims), dims->n - 1);
  return with_bits(b, OP_MUL, part, (scalar)bits);
}

static const ir_node *split_bits(ir_builder *b, const ir_node *x, xrt_dtype part) {
  int bits = dtype_of(part)->bits;
  ir_sizes dims = x->type->dims;
  dims.at[dims.n++] = ir_int(b, dtype_of(ir_dtype(x))->bits / bits);
  const ir_node *shifts = part_shifts(b, ir_dtype(x), &dims, bits);
  x = ir_broadcast(b, x, &dims, ir_axes_range(0, dims.n - 1));
  x = ir_binary(b, OP_SHR_LOGICAL, x, shifts);
  return ir_convert(b, part == XRT_BOOL ? with_bits(b, OP_AND, x, 1) : x, part);
}

static const ir_node *join_bits(ir_builder *b, const ir_node *x, xrt_dtype whole) {
  if (ir_rank(x) == 0)
    return ir_fail(b, XRT_INVALID_PROGRAM, "expected an axis of parts to join, got a scalar");
  int bits = dtype_of(ir_dtype(x))->bits;
  ir_sizes dims = x->type->dims;
  dims.at[dims.n - 1] = ir_int(b, dtype_of(whole)->bits / bits);
  x = ir_convert(b, ir_conform(b, x, &dims, "the operand"), whole);
  x = ir_binary(b, OP_SHL, x, part_shifts(b, whole, &dims, bits));
  const ir_node *zero = ir_scalar(b, whole, 0);
  const ir_region *either = ir_binary_region(b, OP_OR, whole);
  return ir_get(b, ir_reduce(b, &x, &zero, 1, ir_axes_range(dims.n - 1, dims.n), either), 0);
}

const ir_node *expand_bitcast(ir_builder *b, const ir_node *x, xrt_dtype dtype) {
  if (!expect_tensor(b, x, "the operand") || !expect_dtype(b, dtype)) return b->poison;
  int from = dtype_of(ir_dtype(x))->bits;
  int to = dtype_of(dtype)->bits;
  if (from != to) {
    x = ir_bitcast(b, x, unsigned_of(ir_dtype(x)));
    x = from > to ? split_bits(b, x, unsigned_of(dtype)) : join_bits(b, x, unsigned_of(dtype));
  }
  return ir_bitcast(b, x, dtype);
}

// A negative float grows as its bits fall, so those below its sign are flipped.
const ir_node *expand_total_order_key(ir_builder *b, const ir_node *x) {
  if (!expect_tensor(b, x, "the operand") || !dtype_is(ir_dtype(x), CLASS_FLOAT)) return x;
  if (dtype_of(ir_dtype(x))->format != FORMAT_IEEE) x = ir_convert(b, x, XRT_F32);
  int width = dtype_of(ir_dtype(x))->bits;
  const ir_node *bits = ir_bitcast(b, x, dtype_integer(width, true));
  const ir_node *sign = with_bits(b, OP_SHR_ARITHMETIC, bits, (scalar)width - 1);
  return ir_binary(b, OP_XOR, bits, with_bits(b, OP_SHR_LOGICAL, sign, 1));
}

// Clears the low `dropped` bits, rounding to even. A carry runs into the exponent, as it should.
static const ir_node *round_mantissa(ir_builder *b, const ir_node *bits, int dropped) {
  scalar unit = (scalar)1 << dropped;
  const ir_node *odd = with_bits(b, OP_AND, with_bits(b, OP_SHR_LOGICAL, bits, (scalar)dropped), 1);
  const ir_node *sum = ir_binary(b, OP_ADD, bits, with_bits(b, OP_ADD, odd, unit / 2 - 1));
  return with_bits(b, OP_AND, sum, scalar_from_int(ir_dtype(bits), -(int64_t)unit));
}

// What is too large for the narrower exponent becomes infinite, and what is too small, zero.
static const ir_node *limit_exponent(ir_builder *b, const ir_node *bits, const dtype_info *info,
                                     int exponent_bits) {
  scalar bias = ((scalar)1 << (info->exponent_bits - 1)) - 1;
  scalar reach = ((scalar)1 << (exponent_bits - 1)) - 1;
  scalar infinity = (2 * bias + 1) << info->mantissa_bits;
  const ir_node *exponent = with_bits(b, OP_AND, bits, infinity);
  const ir_node *zero = with_bits(b, OP_AND, bits, (scalar)1 << (info->bits - 1));
  const ir_node *fits = with_bits(b, OP_LE, exponent, (bias + reach) << info->mantissa_bits);
  const ir_node *is_tiny = with_bits(b, OP_LE, exponent, (bias - reach) << info->mantissa_bits);
  bits = ir_select(b, fits, bits, with_bits(b, OP_OR, zero, infinity));
  return ir_select(b, is_tiny, zero, bits);
}

const ir_node *expand_reduce_precision(ir_builder *b, const ir_node *x, int64_t exponent_bits,
                                       int64_t mantissa_bits) {
  if (!expect_class(b, ir_dtype(x), CLASS_FLOAT, "the operand")) return b->poison;
  if (exponent_bits < 1 || mantissa_bits < 0)
    return ir_fail(b, XRT_INVALID_PROGRAM, "expected a format of at least e1m0, got e%lldm%lld",
                   (long long)exponent_bits, (long long)mantissa_bits);
  const dtype_info *info = dtype_of(ir_dtype(x));
  if (mantissa_bits >= info->mantissa_bits && exponent_bits >= info->exponent_bits) return x;
  if (info->format != FORMAT_IEEE) {
    const ir_node *wide = ir_convert(b, x, XRT_F32);
    exponent_bits = exponent_bits < info->exponent_bits ? exponent_bits : 8;
    return ir_convert(b, expand_reduce_precision(b, wide, exponent_bits, mantissa_bits),
                      ir_dtype(x));
  }
  const ir_node *bits = ir_bitcast(b, x, unsigned_of(ir_dtype(x)));
  if (mantissa_bits < info->mantissa_bits)
    bits = round_mantissa(b, bits, info->mantissa_bits - (int)mantissa_bits);
  if (exponent_bits < info->exponent_bits) bits = limit_exponent(b, bits, info, (int)exponent_bits);
  return ir_select(b, is_nan(b, x), x, ir_bitcast(b, bits, ir_dtype(x)));
}

// Map

static const ir_node *to_shape(ir_builder *b, const table *lifted, const ir_node *n,
                               const ir_sizes *dims) {
  const ir_node *found = table_get(lifted, n->id);
  return found ? found : ir_broadcast(b, n, dims, (ir_axes){0});
}

// The same op on tensors.
static const ir_node *lift(ir_builder *b, const table *lifted, const ir_node *n,
                           const ir_sizes *dims) {
  if (!op_is(n->op, ELEMENTWISE))
    return ir_fail(b, XRT_UNSUPPORTED, "%s is not supported in the body of a map",
                   op_info(n->op)->name);
  const ir_node *in[3];
  for (size_t i = 0; i < n->n_in; i++) in[i] = to_shape(b, lifted, n->in[i], dims);
  const ir_type *type = ir_tensor(b, ir_dtype(n), dims);
  return ir_make(b, (ir_node){.op = n->op, .type = type, .n_in = n->n_in, .in = in});
}

void expand_map(ir_builder *b, const ir_node *const *xs, size_t n, const ir_region *body,
                const ir_node **results, size_t n_results) {
  ir_nodes in = {0};
  ir_append(b, &in, xs, n);
  for (size_t i = 0; i < n_results; i++) results[i] = b->poison;
  if (body->checks.n)
    ir_fail(b, XRT_UNSUPPORTED, "a check of sizes is not supported in the body of a map");
  if (!ir_unify(b, in.at, n, "operand") ||
      !expect_length(b, (int)body->parameters.n, (int)n, "parameters of the body") ||
      !expect_length(b, (int)body->results.n, (int)n_results, "results of the body"))
    return;
  const ir_sizes *dims = &in.at[0]->type->dims;
  arena scratch = arena_scratch(&b->graph->arena);
  table lifted = {.arena = &scratch};
  for (size_t i = 0; i < n; i++) {
    expect_scalar(b, body->parameters.at[i], ir_dtype(xs[i]), "a parameter of the body");
    table_put(&lifted, body->parameters.at[i]->id, in.at[i]);
  }
  ir_nodes nodes = ir_own_nodes(body, &scratch);
  vec_each (node, nodes)
    if ((*node)->op != OP_PARAMETER) table_put(&lifted, (*node)->id, lift(b, &lifted, *node, dims));
  for (size_t i = 0; i < n_results; i++)
    results[i] = to_shape(b, &lifted, body->results.at[i], dims);
  arena_free(&scratch);
}

// The high half of a product

static const ir_node *shifted_down(ir_builder *b, const ir_node *x, int bits) {
  ir_op op = dtype_is(ir_dtype(x), CLASS_SIGNED) ? OP_SHR_ARITHMETIC : OP_SHR_LOGICAL;
  return with_bits(b, op, x, (scalar)bits);
}

static const ir_node *low_word(ir_builder *b, const ir_node *x) {
  return with_bits(b, OP_AND, x, UINT32_MAX);
}

static const ir_node *multiply_add(ir_builder *b, const ir_node *x, const ir_node *y,
                                   const ir_node *z) {
  return ir_binary(b, OP_ADD, ir_binary(b, OP_MUL, x, y), z);
}

const ir_node *expand_multiply_high(ir_builder *b, const ir_node *x, const ir_node *y) {
  xrt_dtype dtype = ir_dtype(x);
  if (!expect_class(b, dtype, CLASS_INTEGER, "each operand") ||
      !expect_element(b, y, dtype, "each operand"))
    return b->poison;
  int bits = dtype_of(dtype)->bits;
  if (bits < 64) {
    xrt_dtype wide = dtype_integer(2 * bits, dtype_is(dtype, CLASS_SIGNED));
    const ir_node *product = ir_binary(b, OP_MUL, ir_convert(b, x, wide), ir_convert(b, y, wide));
    return ir_convert(b, shifted_down(b, product, bits), dtype);
  }
  // Long multiplication by words, of which the low ones have no sign. No partial sum overflows.
  const ir_node *x0 = low_word(b, x), *x1 = shifted_down(b, x, 32);
  const ir_node *y0 = low_word(b, y), *y1 = shifted_down(b, y, 32);
  const ir_node *carry = low_word(b, shifted_down(b, ir_binary(b, OP_MUL, x0, y0), 32));
  const ir_node *first = multiply_add(b, x1, y0, carry),
                *second = multiply_add(b, x0, y1, low_word(b, first));
  return multiply_add(
      b, x1, y1, ir_binary(b, OP_ADD, shifted_down(b, first, 32), shifted_down(b, second, 32)));
}

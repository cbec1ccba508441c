// The algebra of elementwise ops.
#include "passes/simplify.h"

#include <math.h>

// Conversions

// Whether `to` has every value of `from`.
static bool is_lossless(xrt_dtype from, xrt_dtype to) {
  const dtype_info *f = dtype_of(from), *t = dtype_of(to);
  if (dtype_is_small_float(to)) return from == to; // their widths do not tell their range
  if (from == XRT_BOOL || from == to) return true;
  if (f->kind == CLASS_FLOAT)
    return t->kind == CLASS_FLOAT && t->exponent_bits >= f->exponent_bits &&
           t->mantissa_bits >= f->mantissa_bits;
  int magnitude = f->bits - (f->kind == CLASS_SIGNED);
  switch (t->kind) {
  case CLASS_FLOAT: return magnitude <= t->mantissa_bits + 1;
  case CLASS_SIGNED: return magnitude < t->bits;
  case CLASS_UNSIGNED: return f->kind == CLASS_UNSIGNED && magnitude <= t->bits;
  default: return false;
  }
}

// convert(convert(x)) -> convert(x), if the first loses nothing
static const ir_node *merge_converts(ir_builder *b, const ir_node *n) {
  if (n->in[0]->op != OP_CONVERT) return NULL;
  const ir_node *x = n->in[0]->in[0];
  xrt_dtype from = ir_dtype(x), via = ir_dtype(n->in[0]), to = ir_dtype(n);
  // Out of range, an integer wraps, but one that has become a float saturates.
  bool saturates = dtype_is(from, CLASS_INTEGER) && dtype_is(via, CLASS_FLOAT) &&
                   dtype_is(to, CLASS_INTEGER) && !is_lossless(from, to);
  return is_lossless(from, via) && !saturates ? ir_convert(b, x, to) : NULL;
}

// Constant operands

// Whether op(x, c) is c for every x. For a float it never is, as x may be NaN.
static bool absorbs(ir_op op, xrt_dtype dtype, scalar c) {
  if (dtype_is(dtype, CLASS_FLOAT)) return false;
  switch (op) {
  case OP_MUL:
  case OP_AND: return c == 0;
  case OP_OR: return c == op_identity(OP_AND, dtype);
  case OP_MAX: return c == scalar_highest(dtype);
  case OP_MIN: return c == scalar_lowest(dtype);
  default: return false;
  }
}

// Whether op(x, c) is x for every x. x + 0 is not, for the float -0.
static bool is_neutral(ir_op op, xrt_dtype dtype, scalar c) {
  if (dtype_of(dtype)->format == FORMAT_EXPONENT) return false; // it has no zero
  switch (op) {
  case OP_DIV:
  case OP_POW: return c == scalar_from_int(dtype, 1);
  case OP_SUB:
  case OP_SHL:
  case OP_SHR_LOGICAL:
  case OP_SHR_ARITHMETIC: return c == 0;
  default: return op_is(op, MONOID) && c == op_identity(op, dtype);
  }
}

// x / 2^k -> x * 2^-k, if the type has that number
static const ir_node *multiply_by_reciprocal(ir_builder *b, const ir_node *x, scalar c) {
  xrt_dtype dtype = ir_dtype(x);
  double divisor = scalar_to_double(dtype, c);
  int exponent;
  if (!dtype_is(dtype, CLASS_FLOAT) || fabs(frexp(divisor, &exponent)) != 0.5) return NULL;
  scalar reciprocal = scalar_from_double(dtype, 1 / divisor);
  if (scalar_to_double(dtype, reciprocal) * divisor != 1) return NULL;
  return ir_binary(b, OP_MUL, x, ir_splat(b, x->type, reciprocal));
}

static const ir_node *simplify_binary(ir_builder *b, const ir_node *n) {
  const ir_node *x = n->in[0], *y = n->in[1];
  xrt_dtype dtype = ir_dtype(x);
  scalar c;
  if (!ir_is_splat(y, &c))
    return op_is(n->op, COMMUTATIVE) && ir_is_splat(x, NULL) ? ir_binary(b, n->op, y, x) : NULL;
  if (is_neutral(n->op, dtype, c)) return x;
  if (absorbs(n->op, dtype, c)) return y;
  if (n->op == OP_POW && c == scalar_from_int(dtype, 2)) return ir_binary(b, OP_MUL, x, x);
  return n->op == OP_DIV ? multiply_by_reciprocal(b, x, c) : NULL;
}

static const ir_node *simplify_select(ir_builder *b, const ir_node *n) {
  const ir_node *test = n->in[0], *x = n->in[1], *y = n->in[2];
  scalar holds;
  if (ir_is_splat(test, &holds)) return holds ? x : y;
  if (test->op == OP_NOT) return ir_select(b, test->in[0], y, x);
  return x == y ? x : NULL;
}

static const ir_node *apply_identities(ir_builder *b, const ir_node *n) {
  const ir_node *x = n->in[0];
  switch (n->op) {
  case OP_NOT:
  case OP_NEG: return x->op == n->op ? x->in[0] : NULL;
  case OP_BITCAST: return x->op == n->op ? ir_bitcast(b, x->in[0], ir_dtype(n)) : NULL;
  case OP_CONVERT: return merge_converts(b, n);
  case OP_SELECT: return simplify_select(b, n);
  default: return n->n_in == 2 ? simplify_binary(b, n) : NULL;
  }
}

// Broadcasts

// The broadcast whose axes and source shape all the operands but the splats share, or NULL.
static const ir_node *common_broadcast(const ir_node *n) {
  const ir_node *common = NULL;
  for (size_t i = 0; i < n->n_in; i++) {
    const ir_node *x = n->in[i];
    if (ir_is_splat(x, NULL)) continue;
    if (x->op != OP_BROADCAST) return NULL;
    if (!common) common = x;
    if (x->attr != common->attr ||
        !ir_sizes_equal(&x->in[0]->type->dims, &common->in[0]->type->dims))
      return NULL;
  }
  return common;
}

// op(broadcast(x), broadcast(y)) -> broadcast(op(x, y))
static const ir_node *compute_before_broadcast(ir_builder *b, const ir_node *n) {
  const ir_node *common = common_broadcast(n);
  if (!common) return NULL;
  const ir_sizes *dims = &common->in[0]->type->dims;
  const ir_node *sources[3];
  for (size_t i = 0; i < n->n_in; i++) {
    const ir_node *x = n->in[i];
    scalar c;
    sources[i] = ir_is_splat(x, &c) ? ir_splat(b, ir_tensor(b, ir_dtype(x), dims), c) : x->in[0];
  }
  const ir_node *small = with_operands(b, n, ir_tensor(b, ir_dtype(n), dims), sources, n->n_in);
  return with_operands(b, common, n->type, &small, 1);
}

const ir_node *simplify_elementwise(ir_builder *b, const ir_node *n) {
  const ir_node *better = apply_identities(b, n);
  return better ? better : compute_before_broadcast(b, n);
}

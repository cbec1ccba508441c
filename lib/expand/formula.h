// Short names for real arithmetic, so that a formula reads like one.
#pragma once

#include "ir/builder.h"

typedef const ir_node *value;

static inline value number(ir_builder *b, value like, double c) {
  return ir_scalar(b, ir_dtype(like), scalar_from_double(ir_dtype(like), c));
}

static inline value add(ir_builder *b, value x, value y) { return ir_binary(b, OP_ADD, x, y); }
static inline value sub(ir_builder *b, value x, value y) { return ir_binary(b, OP_SUB, x, y); }
static inline value mul(ir_builder *b, value x, value y) { return ir_binary(b, OP_MUL, x, y); }
static inline value over(ir_builder *b, value x, value y) { return ir_binary(b, OP_DIV, x, y); }
static inline value plus(ir_builder *b, value x, double c) { return add(b, x, number(b, x, c)); }
static inline value times(ir_builder *b, value x, double c) { return mul(b, x, number(b, x, c)); }
static inline value from(ir_builder *b, double c, value x) { return sub(b, number(b, x, c), x); }
static inline value per(ir_builder *b, double c, value x) { return over(b, number(b, x, c), x); }

static inline value below(ir_builder *b, value x, double c) {
  return ir_binary(b, OP_LT, x, number(b, x, c));
}

static inline value equals(ir_builder *b, value x, double c) {
  return ir_binary(b, OP_EQ, x, number(b, x, c));
}

static inline value is_nan(ir_builder *b, value x) { return ir_binary(b, OP_NE, x, x); }

// op(x, a constant of the type of x)
static inline value with_bits(ir_builder *b, ir_op op, value x, scalar bits) {
  return ir_binary(b, op, x, ir_scalar(b, ir_dtype(x), bits));
}

static inline value bits_of(ir_builder *b, value x) {
  return ir_bitcast(b, x, dtype_integer(dtype_of(ir_dtype(x))->bits, true));
}

// `magnitude` is not negative.
static inline value with_sign_of(ir_builder *b, value magnitude, value x) {
  value sign = ir_binary(b, OP_AND, bits_of(b, x), bits_of(b, number(b, x, -0.0)));
  return ir_bitcast(b, ir_binary(b, OP_OR, bits_of(b, magnitude), sign), ir_dtype(x));
}

// Complex tensors, as pairs of real nodes. The IR has no complex type.
//
// A real tensor is a pair too, with no imaginary part, so one routine can serve both kinds. Given
// real operands alone, each function here makes the one real op, and gives a real result.
#pragma once

#include "expand/expand.h"

// The parts have one type.
typedef struct complex_node {
  const ir_node *re;
  const ir_node *im; // NULL for a real tensor
} complex_node;

// complex.c

static inline complex_node complex_from_real(const ir_node *x) { return (complex_node){x, NULL}; }

// Runs `expression`, in which `part` is one part of `z`, for each part. That is how a linear op,
// such as a view, applies: COMPLEX_EACH(z, part, ir_transpose(b, part, axes)).
#define COMPLEX_EACH(z, part, expression)                                                          \
  __extension__({                                                                                  \
    complex_node parts_ = (z);                                                                     \
    const ir_node *part = parts_.re;                                                               \
    parts_.re = (expression);                                                                      \
    if (((part) = parts_.im)) parts_.im = (expression);                                            \
    parts_;                                                                                        \
  })

// How a tensor lies in memory: a complex one as a real one with a last axis of 2.
const ir_type *complex_stored_type(ir_builder *b, xrt_dtype dtype, ir_sizes dims);

// Zeros, if `z` is real.
const ir_node *complex_imaginary(ir_builder *b, complex_node z);
// `z` with an imaginary part.
complex_node complex_promote(ir_builder *b, complex_node z);

// Elementwise, with scalars broadcast. Either operand may be real.
complex_node complex_add(ir_builder *b, complex_node x, complex_node y);
complex_node complex_subtract(ir_builder *b, complex_node x, complex_node y);
complex_node complex_multiply(ir_builder *b, complex_node x, complex_node y);
// It does not overflow or underflow merely because |y|^2 would.
complex_node complex_divide(ir_builder *b, complex_node x, complex_node y);
complex_node complex_select(ir_builder *b, const ir_node *test, complex_node x, complex_node y);
complex_node complex_negate(ir_builder *b, complex_node z);
complex_node complex_conjugate(ir_builder *b, complex_node z);
// |z|, with no needless overflow or underflow.
const ir_node *complex_abs(ir_builder *b, complex_node z);
// re^2 + im^2.
const ir_node *complex_norm(ir_builder *b, complex_node z);
// EQ, NE, LT or LE. The order is by real parts, and then by imaginary ones.
const ir_node *complex_compare(ir_builder *b, ir_op op, complex_node x, complex_node y);

// As ir_dot. Neither operand is conjugated, and `dtype` is that of a part.
complex_node complex_dot(ir_builder *b, complex_node x, complex_node y, ir_dot_axes axes,
                         xrt_dtype dtype);

// Between a pair and its form in memory: a real tensor with a last axis of 2.
const ir_node *complex_interleave(ir_builder *b, complex_node z);
complex_node complex_deinterleave(ir_builder *b, const ir_node *x);

// complex_functions.c. The operands are complex, and branch cuts and zeros' signs are C's.

// Any of the IR's float functions that is defined on complex numbers, or SIGN.
complex_node complex_unary(ir_builder *b, ir_op op, complex_node z);
// MUL, DIV, POW, ATAN2, MAX or MIN. This DIV also handles infinities and a divisor of zero.
complex_node complex_binary(ir_builder *b, ir_op op, complex_node x, complex_node y);
// The trigonometric and hyperbolic ones.
complex_node complex_special(ir_builder *b, expand_function function, complex_node z);

// The arithmetic of complex tensors.
#include "expand/complex.h"

#include "expand/formula.h"
#include "ir/require.h"

#include <math.h>

// A part that came from a scalar operand alone is still a scalar.
static complex_node pair_up(ir_builder *b, const ir_node *re, const ir_node *im) {
  if (ir_rank(im) == 0) im = ir_broadcast(b, im, &re->type->dims, (ir_axes){0});
  return (complex_node){re, im};
}

const ir_type *complex_stored_type(ir_builder *b, xrt_dtype dtype, ir_sizes dims) {
  if (dtype_is(dtype, CLASS_COMPLEX)) dims.at[dims.n++] = ir_int(b, 2);
  return ir_tensor(b, dtype_part(dtype), &dims);
}

const ir_node *complex_imaginary(ir_builder *b, complex_node z) {
  return z.im ? z.im : ir_splat(b, z.re->type, 0);
}

complex_node complex_promote(ir_builder *b, complex_node z) {
  return (complex_node){z.re, complex_imaginary(b, z)};
}

complex_node complex_negate(ir_builder *b, complex_node z) {
  return COMPLEX_EACH(z, part, ir_unary(b, OP_NEG, part));
}

complex_node complex_conjugate(ir_builder *b, complex_node z) {
  return (complex_node){z.re, z.im ? ir_unary(b, OP_NEG, z.im) : NULL};
}

complex_node complex_add(ir_builder *b, complex_node x, complex_node y) {
  const ir_node *re = add(b, x.re, y.re);
  if (x.im && y.im) return (complex_node){re, add(b, x.im, y.im)};
  return x.im || y.im ? pair_up(b, re, x.im ? x.im : y.im) : complex_from_real(re);
}

complex_node complex_subtract(ir_builder *b, complex_node x, complex_node y) {
  const ir_node *re = sub(b, x.re, y.re);
  if (y.im) return pair_up(b, re, x.im ? sub(b, x.im, y.im) : ir_unary(b, OP_NEG, y.im));
  return x.im ? pair_up(b, re, x.im) : complex_from_real(re);
}

complex_node complex_multiply(ir_builder *b, complex_node x, complex_node y) {
  if (!y.im) return COMPLEX_EACH(x, part, mul(b, part, y.re));
  if (!x.im) return COMPLEX_EACH(y, part, mul(b, x.re, part));
  const ir_node *ac = mul(b, x.re, y.re), *bd = mul(b, x.im, y.im);
  const ir_node *ad = mul(b, x.re, y.im), *bc = mul(b, x.im, y.re);
  const ir_node *re = sub(b, ac, bd);
  return (complex_node){re, add(b, ad, bc)};
}

complex_node complex_divide(ir_builder *b, complex_node x, complex_node y) {
  if (!y.im) return COMPLEX_EACH(x, part, ir_binary(b, OP_DIV, part, y.re));
  const ir_node *is_wide =
      ir_binary(b, OP_LE, ir_unary(b, OP_ABS, y.im), ir_unary(b, OP_ABS, y.re));
  const ir_node *major = ir_select(b, is_wide, y.re, y.im);
  const ir_node *minor = ir_select(b, is_wide, y.im, y.re);
  const ir_node *ratio = ir_binary(b, OP_DIV, minor, major);
  const ir_node *one = number(b, ratio, 1);
  complex_node unit = {ir_select(b, is_wide, one, ratio), ir_select(b, is_wide, ratio, one)};
  const ir_node *scale = add(b, major, mul(b, minor, ratio));
  return complex_divide(b, complex_multiply(b, x, complex_conjugate(b, unit)),
                        complex_from_real(scale));
}

complex_node complex_select(ir_builder *b, const ir_node *test, complex_node x, complex_node y) {
  const ir_node *re = ir_select(b, test, x.re, y.re);
  if (!x.im && !y.im) return complex_from_real(re);
  x = complex_promote(b, x);
  return (complex_node){re, ir_select(b, test, x.im, complex_imaginary(b, y))};
}

const ir_node *complex_abs(ir_builder *b, complex_node z) {
  const ir_node *x = ir_unary(b, OP_ABS, z.re);
  if (!z.im) return x;
  const ir_node *y = ir_unary(b, OP_ABS, z.im);
  const ir_node *major = ir_binary(b, OP_MAX, x, y);
  const ir_node *ratio = ir_binary(b, OP_DIV, ir_binary(b, OP_MIN, x, y), major);
  const ir_node *square = mul(b, ratio, ratio);
  const ir_node *size = mul(b, major, ir_unary(b, OP_SQRT, add(b, square, number(b, x, 1))));
  size = ir_select(b, equals(b, major, 0), major, size);
  // An infinite part decides the size even if the other is NaN.
  size = ir_select(b, equals(b, x, INFINITY), x, size);
  return ir_select(b, equals(b, y, INFINITY), y, size);
}

const ir_node *complex_norm(ir_builder *b, complex_node z) {
  const ir_node *square = mul(b, z.re, z.re);
  return z.im ? add(b, square, mul(b, z.im, z.im)) : square;
}

const ir_node *complex_compare(ir_builder *b, ir_op op, complex_node x, complex_node y) {
  const ir_node *by_re = ir_binary(b, op, x.re, y.re);
  if (!x.im && !y.im) return by_re;
  x = complex_promote(b, x);
  const ir_node *by_im = ir_binary(b, op, x.im, complex_imaginary(b, y));
  if (op == OP_EQ || op == OP_NE) return ir_binary(b, op == OP_EQ ? OP_AND : OP_OR, by_re, by_im);
  return ir_select(b, ir_binary(b, OP_EQ, x.re, y.re), by_im, by_re);
}

complex_node complex_dot(ir_builder *b, complex_node x, complex_node y, ir_dot_axes axes,
                         xrt_dtype dtype) {
  complex_node by_re = COMPLEX_EACH(x, part, ir_dot(b, part, y.re, axes, dtype));
  if (!y.im) return by_re;
  complex_node by_im = COMPLEX_EACH(x, part, ir_dot(b, part, y.im, axes, dtype));
  if (!x.im) return (complex_node){by_re.re, by_im.re};
  const ir_node *re = sub(b, by_re.re, by_im.im);
  return (complex_node){re, add(b, by_re.im, by_im.re)};
}

const ir_node *complex_interleave(ir_builder *b, complex_node z) {
  ir_sizes dims = z.re->type->dims;
  dims.at[dims.n++] = ir_int(b, 1);
  z = COMPLEX_EACH(complex_promote(b, z), part, ir_reshape(b, part, &dims));
  return ir_concatenate(b, (const ir_node *[]){z.re, z.im}, 2, dims.n - 1);
}

static const ir_node *part_at(ir_builder *b, const ir_node *x, int index) {
  ir_sizes dims = x->type->dims;
  ir_sizes starts = ir_sizes_repeat(ir_int(b, 0), dims.n);
  starts.at[dims.n - 1] = ir_int(b, index);
  dims.at[dims.n - 1] = ir_int(b, 1);
  x = ir_slice(b, x, &starts, &dims, NULL);
  dims.n--;
  return ir_reshape(b, x, &dims);
}

complex_node complex_deinterleave(ir_builder *b, const ir_node *x) {
  if (ir_rank(x) == 0) {
    ir_fail(b, XRT_INVALID_PROGRAM, "expected an axis of parts to join, got a scalar");
    return (complex_node){b->poison, b->poison};
  }
  ir_require_equal(b, ir_dim(x, ir_rank(x) - 1), ir_int(b, 2), "the last dimension");
  const ir_node *re = part_at(b, x, 0);
  return (complex_node){re, part_at(b, x, 1)};
}

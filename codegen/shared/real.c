#include "codegen/shared/real.h"

#include <math.h>

cg_value real(cg *g, cg_value x, double value) {
  return cg_splat(g, cg_float(g, x.dtype, value), x.lanes);
}

cg_value real_add(cg *g, cg_value x, double c) { return cg_add(g, x, real(g, x, c)); }

cg_value real_mul(cg *g, cg_value x, double c) { return cg_mul(g, x, real(g, x, c)); }

cg_value real_fma(cg *g, cg_value x, double c, cg_value y) {
  return cg_fma(g, x, real(g, x, c), y);
}

cg_value real_residual(cg *g, cg_value z, cg_value x, cg_value y) {
  return cg_fma(g, real_neg(g, x), y, z);
}

cg_value real_test(cg *g, cg_value x, LLVMRealPredicate predicate, double c) {
  return cg_compare_floats(g, predicate, x, real(g, x, c));
}

cg_value real_replace(cg *g, cg_value x, cg_value test, double then) {
  return cg_select(g, test, real(g, x, then), x);
}

cg_value real_at_least(cg *g, cg_value x, double bound) {
  if (g->can.ieee_maximum) return cg_max(g, x, real(g, x, bound));
  return real_replace(g, x, real_test(g, x, LLVMRealOLT, bound), bound);
}

cg_value real_at_most(cg *g, cg_value x, double bound) {
  if (g->can.ieee_maximum) return cg_min(g, x, real(g, x, bound));
  return real_replace(g, x, real_test(g, x, LLVMRealOGT, bound), bound);
}

cg_value real_flip_sign(cg *g, cg_value x, cg_value sign) {
  cg_value top = cg_and(g, cg_bits(g, sign), cg_bits(g, real(g, x, -0.0)));
  return cg_bitcast(g, cg_binary(g, OP_XOR, cg_bits(g, x), top), x.dtype);
}

// Polynomials

cg_value real_horner(cg *g, const coefficients table[2], cg_value x) {
  const coefficients *c = row(table, x);
  cg_value sum = real(g, x, c->at[c->count - 1]);
  for (int i = c->count - 2; i >= 0; i--) sum = cg_fma(g, sum, x, real(g, x, c->at[i]));
  return sum;
}

cg_value real_estrin(cg *g, const coefficients table[2], cg_value x) {
  const coefficients *c = row(table, x);
  cg_value terms[COUNT_OF(c->at)] = {0};
  for (int i = 0; i < c->count; i++) terms[i] = real(g, x, c->at[i]);
  for (int stride = 1; stride < c->count; stride *= 2) {
    if (stride > 1) x = cg_mul(g, x, x);
    for (int i = 0; i + stride < c->count; i += 2 * stride)
      terms[i] = cg_fma(g, terms[i + stride], x, terms[i]);
  }
  return terms[0];
}

// Exponents. From 2^mantissa_bits on, the floats are the integers, so adding such a number both
// rounds and converts. That is quicker than the instructions for it, which AVX2 lacks for f64.

real_integer real_nearest(cg *g, cg_value x, double c, int offset) {
  double shifter = ldexp(1.5, mantissa_bits(x)) + offset;
  cg_value shifted = real_fma(g, x, c, real(g, x, shifter));
  return (real_integer){real_add(g, shifted, -shifter), cg_bits(g, shifted)};
}

cg_value real_power_of_two(cg *g, cg_value like, cg_value exponent) {
  return cg_bitcast(g, cg_immediate(g, LLVMShl, exponent, mantissa_bits(like)), like.dtype);
}

// `bias` is taken off the biased exponent, and has 2^mantissa_bits added to it.
static real_parts split(cg *g, cg_value x, cg_value bias) {
  int shift = mantissa_bits(x);
  cg_value least = cg_bits(g, real(g, x, M_SQRT1_2));
  // Move the bits up, so that the exponent steps at sqrt(2) where it did at 2.
  cg_value moved = cg_add(g, cg_bits(g, x), cg_sub(g, cg_bits(g, real(g, x, 1)), least));
  cg_value fraction = cg_immediate(g, LLVMAnd, moved, (INT64_C(1) << shift) - 1);
  cg_value exponent = cg_immediate(g, LLVMLShr, moved, shift);
  exponent = cg_or(g, exponent, cg_bits(g, real(g, x, ldexp(1, shift))));
  return (real_parts){.mantissa = cg_bitcast(g, cg_add(g, fraction, least), x.dtype),
                      .exponent = cg_sub(g, cg_bitcast(g, exponent, x.dtype), bias)};
}

real_parts real_split_normal(cg *g, cg_value x) {
  return split(g, x, real(g, x, ldexp(1, mantissa_bits(x)) + exponent_bias(x)));
}

real_parts real_split(cg *g, cg_value x) {
  double scale = ldexp(1, mantissa_bits(x));
  cg_value is_tiny = real_test(g, x, LLVMRealOLT, ldexp(1, 1 - exponent_bias(x)));
  cg_value bias = real(g, x, scale + exponent_bias(x));
  return split(g, cg_select(g, is_tiny, real_mul(g, x, scale), x),
               cg_select(g, is_tiny, real_add(g, bias, mantissa_bits(x)), bias));
}

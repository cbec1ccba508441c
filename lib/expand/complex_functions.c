// Functions of a complex variable. Throughout, z = x + iy.
//
// Both sides of a select are computed, so the side that is not chosen may overflow or be NaN.
#include "expand/complex.h"
#include "expand/formula.h"

#include <math.h>

typedef complex_node pair;

static value magnitude(ir_builder *b, value x) { return ir_unary(b, OP_ABS, x); }
static value negated(ir_builder *b, value x) { return ir_unary(b, OP_NEG, x); }
static value squared(ir_builder *b, value x) { return mul(b, x, x); }
static value both(ir_builder *b, value p, value q) { return ir_binary(b, OP_AND, p, q); }
static value either(ir_builder *b, value p, value q) { return ir_binary(b, OP_OR, p, q); }
static value angle(ir_builder *b, value y, value x) { return ir_binary(b, OP_ATAN2, y, x); }
static value is_infinite(ir_builder *b, value x) { return equals(b, magnitude(b, x), INFINITY); }
static value is_finite(ir_builder *b, value x) { return ir_unary(b, OP_IS_FINITE, x); }

static value above(ir_builder *b, value x, double c) {
  return ir_binary(b, OP_LT, number(b, x, c), x);
}

static value replace(ir_builder *b, value x, value test, double c) {
  return ir_select(b, test, number(b, x, c), x);
}

static value copy_sign(ir_builder *b, value x, value sign) {
  return with_sign_of(b, magnitude(b, x), sign);
}

static value unit_like(ir_builder *b, value x) { return with_sign_of(b, number(b, x, 1), x); }

static value has_infinity(ir_builder *b, pair z) {
  value by_re = is_infinite(b, z.re);
  return either(b, by_re, is_infinite(b, z.im));
}

static value has_part_above(ir_builder *b, pair z, double c) {
  value by_re = above(b, magnitude(b, z.re), c);
  return either(b, by_re, above(b, magnitude(b, z.im), c));
}

static value is_exactly(ir_builder *b, pair z, double c) {
  value by_re = equals(b, z.re, c);
  return both(b, by_re, equals(b, z.im, 0));
}

static pair constant(ir_builder *b, value like, double c) {
  value re = number(b, like, c);
  return (pair){re, number(b, like, 0)};
}

static pair one_plus(ir_builder *b, pair z) { return (pair){plus(b, z.re, 1), z.im}; }
static pair times_i(ir_builder *b, pair z) { return (pair){negated(b, z.im), z.re}; }
static pair over_i(ir_builder *b, pair z) { return (pair){z.im, negated(b, z.re)}; }
// i conj(z). It turns an odd function that is real on the real axis into its hyperbolic twin.
static pair swapped(pair z) { return (pair){z.im, z.re}; }

static pair scaled(ir_builder *b, pair z, value factor) {
  return complex_multiply(b, z, complex_from_real(factor));
}

// A power of 64, whose square and cube roots are exact, that takes |z| away from overflow and from
// the subnormals.
static value moderation(ir_builder *b, pair z) {
  value factor = replace(b, number(b, z.re, 0x1p60), has_part_above(b, z, 0x1p-100), 1);
  return replace(b, factor, has_part_above(b, z, 0x1p100), 0x1p-6);
}

// Division

// ±1 for an infinite part, and ±0 for any other.
static pair direction(ir_builder *b, pair z) {
  return COMPLEX_EACH(z, x, with_sign_of(b, ir_convert(b, is_infinite(b, x), ir_dtype(x)), x));
}

// Where the formula gives only NaN, the quotient may still be infinite or zero.
static pair quotient(ir_builder *b, pair x, pair y) {
  value x_factor = moderation(b, x), y_factor = moderation(b, y);
  pair dividend = scaled(b, x, x_factor);
  pair plain = complex_divide(b, dividend, scaled(b, y, y_factor));
  plain = scaled(b, plain, over(b, y_factor, x_factor));
  value by_zero = is_exactly(b, y, 0);
  value grows = both(b, has_infinity(b, x), both(b, is_finite(b, y.re), is_finite(b, y.im)));
  value shrinks = both(b, has_infinity(b, y), both(b, is_finite(b, x.re), is_finite(b, x.im)));
  pair top = complex_select(b, grows, direction(b, x), x);
  pair bottom = complex_select(b, shrinks, direction(b, y), y);
  pair limit = complex_multiply(b, top, complex_conjugate(b, bottom));
  limit = complex_select(b, by_zero, COMPLEX_EACH(x, t, mul(b, t, unit_like(b, y.re))), limit);
  value size = replace(b, number(b, x.re, NAN), either(b, by_zero, grows), INFINITY);
  limit = scaled(b, limit, replace(b, size, shrinks, 0));
  return complex_select(b, both(b, is_nan(b, plain.re), is_nan(b, plain.im)), limit, plain);
}

static pair reciprocal(ir_builder *b, pair z) { return quotient(b, constant(b, z.re, 1), z); }

static pair sign(ir_builder *b, pair z) {
  pair w = scaled(b, z, moderation(b, z));
  pair unit = complex_divide(b, w, complex_from_real(complex_abs(b, w)));
  return complex_select(b, is_exactly(b, z, 0), z, unit);
}

// Exponentials

// a * c * rest, where a * rest may overflow though the whole does not, and an exact 0 wins.
static value grown(ir_builder *b, value a, value c, value rest) {
  return ir_select(b, equals(b, c, 0), mul(b, c, unit_like(b, a)), mul(b, mul(b, a, c), rest));
}

static pair exponential(ir_builder *b, pair z) {
  value is_large = above(b, z.re, 80);
  value size = ir_unary(b, OP_EXP, ir_select(b, is_large, times(b, z.re, 0.5), z.re));
  value rest = ir_select(b, is_large, size, number(b, size, 1));
  // At x = -inf the result is 0, whatever the angle.
  value is_lost = both(b, equals(b, z.re, -INFINITY), ir_unary(b, OP_NOT, is_finite(b, z.im)));
  value y = replace(b, z.im, is_lost, 0);
  value re = grown(b, size, ir_unary(b, OP_COS, y), rest);
  value im = grown(b, size, ir_unary(b, OP_SIN, y), rest);
  return (pair){re, ir_select(b, equals(b, y, 0), y, im)};
}

// The real part is expm1(x) cos(y) - 2 sin(y / 2)^2.
static pair exponential_minus_one(ir_builder *b, pair z) {
  pair e = exponential(b, z);
  value drop = times(b, squared(b, ir_unary(b, OP_SIN, times(b, z.im, 0.5))), 2);
  value near = sub(b, mul(b, ir_unary(b, OP_EXPM1, z.re), ir_unary(b, OP_COS, z.im)), drop);
  return (pair){ir_select(b, below(b, magnitude(b, z.re), 1), near, plus(b, e.re, -1)), e.im};
}

// cosh(x) and sinh(x), each but for the factor `rest`.
typedef struct hyperbola {
  value cosh, sinh, rest;
} hyperbola;

static hyperbola hyperbola_at(ir_builder *b, value x) {
  value is_large = above(b, magnitude(b, x), 80);
  value root = ir_unary(b, OP_EXP, times(b, magnitude(b, x), 0.5));
  value half = times(b, root, 0.5);
  hyperbola h;
  h.cosh = ir_select(b, is_large, half, expand_special(b, EXPAND_COSH, x));
  h.sinh = ir_select(b, is_large, with_sign_of(b, half, x), expand_special(b, EXPAND_SINH, x));
  h.rest = ir_select(b, is_large, root, number(b, x, 1));
  return h;
}

// A part that is 0 all along the imaginary axis is so at its ends too, where the angle is lost.
static value zero_on_axis(ir_builder *b, value part, pair z) {
  value is_on_axis = equals(b, z.re, 0);
  return ir_select(b, both(b, is_on_axis, is_nan(b, part)), z.re, part);
}

static pair hyperbolic_sine(ir_builder *b, pair z) {
  hyperbola h = hyperbola_at(b, z.re);
  value re = zero_on_axis(b, grown(b, h.sinh, ir_unary(b, OP_COS, z.im), h.rest), z);
  return (pair){re, grown(b, h.cosh, ir_unary(b, OP_SIN, z.im), h.rest)};
}

static pair hyperbolic_cosine(ir_builder *b, pair z) {
  hyperbola h = hyperbola_at(b, z.re);
  value re = grown(b, h.cosh, ir_unary(b, OP_COS, z.im), h.rest);
  return (pair){re, zero_on_axis(b, grown(b, h.sinh, ir_unary(b, OP_SIN, z.im), h.rest), z)};
}

// (sinh x cosh x + i sin y cos y) / (sinh(x)^2 + cos(y)^2), in which nothing cancels.
static pair hyperbolic_tangent(ir_builder *b, pair z) {
  value s = expand_special(b, EXPAND_SINH, z.re);
  value y = replace(b, z.im, both(b, is_infinite(b, z.re), is_nan(b, sub(b, z.im, z.im))), 0);
  value c = ir_unary(b, OP_COS, y);
  value turn = mul(b, ir_unary(b, OP_SIN, y), c);
  value scale = complex_norm(b, (pair){s, c});
  value re = over(b, mul(b, s, ir_unary(b, OP_SQRT, plus(b, squared(b, s), 1))), scale);
  value decay = ir_unary(b, OP_EXP, times(b, magnitude(b, z.re), -2));
  value is_far = above(b, magnitude(b, z.re), 20);
  value im = ir_select(b, is_far, mul(b, times(b, turn, 4), decay), over(b, turn, scale));
  re = ir_select(b, both(b, is_far, is_finite(b, y)), unit_like(b, z.re), zero_on_axis(b, re, z));
  return (pair){re, ir_select(b, equals(b, y, 0), y, im)};
}

// 1 / (1 + exp(-z)), or exp(z) / (1 + exp(z)) where that exponential is the smaller.
static pair logistic(ir_builder *b, pair z) {
  value is_left = below(b, z.re, 0);
  pair e = exponential(b, complex_select(b, is_left, z, complex_negate(b, z)));
  pair top = complex_select(b, is_left, e, constant(b, z.re, 1));
  return quotient(b, top, one_plus(b, e));
}

// Logarithms and roots

// log|z|. Near the unit circle it is log1p(|z|^2 - 1) / 2, and elsewhere |z| is never formed.
static value log_abs(ir_builder *b, pair z) {
  pair a = COMPLEX_EACH(z, part, magnitude(b, part));
  value major = ir_binary(b, OP_MAX, a.re, a.im), minor = ir_binary(b, OP_MIN, a.re, a.im);
  value is_near = both(b, above(b, major, 0.5), below(b, major, 2));
  value excess = add(b, mul(b, plus(b, major, -1), plus(b, major, 1)), squared(b, minor));
  value ratio = replace(b, over(b, minor, major), equals(b, major, 0), 0);
  value fine = ir_unary(b, OP_LOG1P, ir_select(b, is_near, excess, squared(b, ratio)));
  value coarse = replace(b, ir_unary(b, OP_LOG, major), is_near, 0);
  return replace(b, add(b, coarse, times(b, fine, 0.5)), has_infinity(b, z), INFINITY);
}

static pair logarithm(ir_builder *b, pair z) {
  value re = log_abs(b, z);
  return (pair){re, angle(b, z.im, z.re)};
}

static pair logarithm_of_one_plus(ir_builder *b, pair z) {
  pair far = logarithm(b, one_plus(b, z));
  value excess = add(b, mul(b, z.re, plus(b, z.re, 2)), squared(b, z.im));
  value near = times(b, ir_unary(b, OP_LOG1P, excess), 0.5);
  return (pair){ir_select(b, has_part_above(b, z, 0.5), far.re, near), far.im};
}

// The larger part is sqrt((|x| + |z|) / 2), and the product of the two is y / 2.
static pair square_root(ir_builder *b, pair z) {
  value factor = moderation(b, z);
  pair moderate = scaled(b, z, factor);
  value mean = times(b, add(b, magnitude(b, moderate.re), complex_abs(b, moderate)), 0.5);
  value major = ir_unary(b, OP_SQRT, mean);
  major = over(b, major, ir_unary(b, OP_SQRT, factor));
  value minor = over(b, magnitude(b, z.im), times(b, major, 2));
  minor = replace(b, minor, equals(b, major, 0), 0);
  value is_left = below(b, z.re, 0);
  pair w = complex_select(b, is_left, (pair){minor, major}, (pair){major, minor});
  w = COMPLEX_EACH(w, part, replace(b, part, is_infinite(b, z.im), INFINITY));
  return (pair){w.re, copy_sign(b, w.im, z.im)};
}

static pair cube_root(ir_builder *b, pair z) {
  value factor = moderation(b, z);
  value size = ir_unary(b, OP_CBRT, complex_abs(b, scaled(b, z, factor)));
  value rest = per(b, 1, ir_unary(b, OP_CBRT, factor));
  value third = over(b, angle(b, z.im, z.re), number(b, z.re, 3));
  value re = grown(b, size, ir_unary(b, OP_COS, third), rest);
  return (pair){re, grown(b, size, ir_unary(b, OP_SIN, third), rest)};
}

// The exponential magnifies the error of the logarithm, so f32 works in f64.
static pair power(ir_builder *b, pair base, pair exponent) {
  xrt_dtype dtype = ir_dtype(base.re);
  pair z = COMPLEX_EACH(base, part, ir_convert(b, part, XRT_F64));
  pair w = COMPLEX_EACH(exponent, part, ir_convert(b, part, XRT_F64));
  pair l = logarithm(b, z);
  // A zero in the exponent must not turn the infinite logarithm of 0 or of infinity into NaN.
  value twist = replace(b, mul(b, w.im, l.re), equals(b, w.im, 0), 0);
  pair y = {complex_multiply(b, w, l).re, add(b, twist, mul(b, w.re, l.im))};
  value is_one = is_exactly(b, w, 0);
  is_one = either(b, is_one, is_exactly(b, z, 1));
  y = exponential(b, y);
  y = complex_select(b, is_one, constant(b, z.re, 1), y);
  return COMPLEX_EACH(y, part, ir_convert(b, part, dtype));
}

// -i log((x + iy) / sqrt(x^2 + y^2)), for complex x and y.
static pair complex_angle(ir_builder *b, pair y, pair x) {
  pair square = complex_multiply(b, x, x);
  pair radius = square_root(b, complex_add(b, square, complex_multiply(b, y, y)));
  return over_i(b, logarithm(b, quotient(b, complex_add(b, x, times_i(b, y)), radius)));
}

// Inverse functions

// asin(z) = sine + i height, and acos(z) = cosine - i height.
typedef struct arcs {
  value sine, cosine, height;
} arcs;

// Kahan's way, by sqrt(1 - z) and sqrt(1 + z). Far from 0, the height is log(2 |z|).
static arcs arcs_of(ir_builder *b, pair z) {
  pair p = square_root(b, one_plus(b, complex_negate(b, z)));
  pair q = square_root(b, one_plus(b, z));
  value is_far = has_part_above(b, z, 0x1p40);
  value y = magnitude(b, z.im);
  value near = expand_special(b, EXPAND_ASINH, complex_multiply(b, complex_conjugate(b, p), q).im);
  arcs a;
  a.sine = angle(b, z.re, ir_select(b, is_far, y, complex_multiply(b, p, q).re));
  a.cosine = times(b, angle(b, p.re, q.re), 2);
  a.cosine = ir_select(b, is_far, angle(b, y, z.re), a.cosine);
  a.height = copy_sign(b, ir_select(b, is_far, plus(b, log_abs(b, z), M_LN2), near), z.im);
  return a;
}

static pair arc_sine(ir_builder *b, pair z) {
  arcs a = arcs_of(b, z);
  return (pair){a.sine, a.height};
}

static pair arc_cosine(ir_builder *b, pair z) {
  arcs a = arcs_of(b, z);
  return (pair){a.cosine, negated(b, a.height)};
}

static pair area_cosine(ir_builder *b, pair z) {
  arcs a = arcs_of(b, z);
  value re = magnitude(b, a.height);
  return (pair){re, copy_sign(b, a.cosine, z.im)};
}

// For x >= 0, the real part is log1p(4x / |1 - z|^2) / 4. Far from 0 it is that of 1 / z.
static pair area_tangent(ir_builder *b, pair z) {
  value x = magnitude(b, z.re);
  pair gap = {from(b, 1, x), z.im};
  value distance = complex_norm(b, gap);
  value re = times(b, ir_unary(b, OP_LOG1P, over(b, times(b, x, 4), distance)), 0.25);
  value at_pole = times(b, from(b, M_LN2, ir_unary(b, OP_LOG, magnitude(b, z.im))), 0.5);
  re = ir_select(b, below(b, distance, 0x1p-120), at_pole, re);
  value across = sub(b, mul(b, gap.re, plus(b, x, 1)), squared(b, z.im));
  value im = times(b, angle(b, times(b, z.im, 2), across), 0.5);

  value size = complex_abs(b, z);
  value far = replace(b, over(b, over(b, x, size), size), is_infinite(b, size), 0);
  value is_far = has_part_above(b, z, 0x1p60);
  value quarter = times(b, ir_select(b, is_nan(b, z.im), z.im, unit_like(b, z.im)), M_PI_2);
  re = copy_sign(b, ir_select(b, is_far, far, re), z.re);
  return (pair){re, ir_select(b, is_far, quarter, im)};
}

static pair refuse(ir_builder *b) {
  ir_fail(b, XRT_UNSUPPORTED, "complex operands are not supported");
  return (pair){b->poison, b->poison};
}

complex_node complex_unary(ir_builder *b, ir_op op, complex_node z) {
  switch (op) {
  case OP_SIGN: return sign(b, z);
  case OP_SQRT: return square_root(b, z);
  case OP_RSQRT: return reciprocal(b, square_root(b, z));
  case OP_CBRT: return cube_root(b, z);
  case OP_EXP: return exponential(b, z);
  case OP_EXPM1: return exponential_minus_one(b, z);
  case OP_LOG: return logarithm(b, z);
  case OP_LOG1P: return logarithm_of_one_plus(b, z);
  case OP_LOGISTIC: return logistic(b, z);
  case OP_TANH: return hyperbolic_tangent(b, z);
  case OP_SIN: return swapped(hyperbolic_sine(b, swapped(z)));
  case OP_COS: return hyperbolic_cosine(b, times_i(b, z));
  case OP_TAN: return swapped(hyperbolic_tangent(b, swapped(z)));
  default: return refuse(b);
  }
}

complex_node complex_binary(ir_builder *b, ir_op op, complex_node x, complex_node y) {
  switch (op) {
  case OP_MUL: return complex_multiply(b, x, y);
  case OP_DIV: return quotient(b, x, y);
  case OP_POW: return power(b, x, y);
  case OP_ATAN2: return complex_angle(b, x, y);
  case OP_MAX: return complex_select(b, complex_compare(b, OP_LT, y, x), x, y);
  case OP_MIN: return complex_select(b, complex_compare(b, OP_LT, x, y), x, y);
  default: return refuse(b);
  }
}

complex_node complex_special(ir_builder *b, expand_function function, complex_node z) {
  switch (function) {
  case EXPAND_ACOS: return arc_cosine(b, z);
  case EXPAND_ACOSH: return area_cosine(b, z);
  case EXPAND_ASIN: return arc_sine(b, z);
  case EXPAND_ASINH: return swapped(arc_sine(b, swapped(z)));
  case EXPAND_ATAN: return swapped(area_tangent(b, swapped(z)));
  case EXPAND_ATANH: return area_tangent(b, z);
  case EXPAND_COSH: return hyperbolic_cosine(b, z);
  case EXPAND_SINH: return hyperbolic_sine(b, z);
  default: return refuse(b);
  }
}

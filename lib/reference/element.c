#include "reference/element.h"

#include <tgmath.h>

// Integers, and bools

static scalar divide(bool is_signed, scalar x, scalar y) {
  if (y == 0) return UINT64_MAX;
  if (!is_signed) return x / y;
  return y == UINT64_MAX ? 0 - x : (scalar)((int64_t)x / (int64_t)y);
}

static scalar power(bool is_signed, scalar base, scalar exponent) {
  bool is_unit = base == 1 || base == UINT64_MAX;
  if (is_signed && (int64_t)exponent < 0 && !is_unit) return 0;
  scalar product = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) product *= base;
  return product;
}

static scalar shift_arithmetic(scalar x, scalar count, scalar bits) {
  int64_t at_top = (int64_t)(x << (64 - bits));
  return (scalar)(at_top >> (64 - bits + (count < bits ? count : bits - 1)));
}

// Computes in 64 bits, where `x` and `y` are extended by their sign. The caller truncates.
static scalar integer_op(ir_op op, const dtype_info *t, const scalar *in) {
  bool is_signed = t->kind == CLASS_SIGNED;
  scalar bits = (scalar)t->bits;
  scalar sign = is_signed ? UINT64_C(1) << (bits - 1) : 0;
  scalar x = (in[0] ^ sign) - sign;
  scalar y = op_info(op)->operands > 1 ? (in[1] ^ sign) - sign : 0;
  bool less = is_signed ? (int64_t)x < (int64_t)y : x < y;
  switch (op) {
  case OP_NEG: return 0 - x;
  case OP_ABS: return x & sign ? 0 - x : x;
  case OP_SIGN: return x & sign ? UINT64_MAX : x != 0;
  case OP_NOT: return ~x;
  case OP_POPCNT: return (scalar)__builtin_popcountll(in[0]);
  case OP_CLZ: return in[0] ? (scalar)__builtin_clzll(in[0]) - (64 - bits) : bits;
  case OP_ADD: return t->kind == CLASS_BOOL ? x | y : x + y;
  case OP_SUB: return x - y;
  case OP_MUL: return x * y;
  case OP_DIV: return divide(is_signed, x, y);
  case OP_REM: return x - y * divide(is_signed, x, y);
  case OP_POW: return power(is_signed, x, y);
  case OP_MAX: return less ? y : x;
  case OP_MIN: return less ? x : y;
  case OP_AND: return x & y;
  case OP_OR: return x | y;
  case OP_XOR: return x ^ y;
  case OP_SHL: return y < bits ? x << y : 0;
  case OP_SHR_LOGICAL: return y < bits ? in[0] >> y : 0;
  case OP_SHR_ARITHMETIC: return shift_arithmetic(x, y, bits);
  case OP_EQ: return x == y;
  case OP_NE: return x != y;
  case OP_LT: return less;
  case OP_LE: return less || x == y;
  default: return 0; // not an op on integers
  }
}

// Floats

// NaN wins, and -0 is below +0.
static double maximum(double x, double y) {
  if (isnan(x) || isnan(y)) return x + y;
  return x > y || (x == y && !signbit(x)) ? x : y;
}

// One body for two precisions: <tgmath.h> picks each function by the type of `x`.
#define DEFINE_TRANSCENDENTAL(name, real)                                                          \
  static double name(ir_op op, real x, real y) {                                                   \
    switch (op) {                                                                                  \
    case OP_RSQRT: return (double)(1 / sqrt(x));                                                   \
    case OP_CBRT: return (double)cbrt(x);                                                          \
    case OP_EXP: return (double)exp(x);                                                            \
    case OP_EXPM1: return (double)expm1(x);                                                        \
    case OP_LOG: return (double)log(x);                                                            \
    case OP_LOG1P: return (double)log1p(x);                                                        \
    case OP_LOGISTIC: return (double)(1 / (1 + exp(-x)));                                          \
    case OP_TANH: return (double)tanh(x);                                                          \
    case OP_SIN: return (double)sin(x);                                                            \
    case OP_COS: return (double)cos(x);                                                            \
    case OP_TAN: return (double)tan(x);                                                            \
    case OP_ERF: return (double)erf(x);                                                            \
    case OP_POW: return pow((double)x, (double)y); /* powl errs on huge exponents */               \
    case OP_ATAN2: return (double)atan2(x, y);                                                     \
    default: return NAN; /* not an op on floats */                                                 \
    }                                                                                              \
  }

DEFINE_TRANSCENDENTAL(in_double, double)
DEFINE_TRANSCENDENTAL(in_long_double, long double)

// A double has more than twice the digits of an f32, and an f32 of the narrower types. So for +, -,
// *, / and sqrt, rounding the double is the same as computing in the narrower type.
static double float_op(ir_op op, xrt_dtype dtype, const scalar *in) {
  double x = scalar_to_double(dtype, in[0]);
  double y = op_info(op)->operands > 1 ? scalar_to_double(dtype, in[1]) : 0;
  switch (op) {
  case OP_NEG: return -x;
  case OP_ABS: return fabs(x);
  case OP_SIGN: return x == 0 || isnan(x) ? x : copysign(1.0, x);
  case OP_FLOOR: return floor(x);
  case OP_CEIL: return ceil(x);
  case OP_ROUND_EVEN: return nearbyint(x);
  case OP_ROUND_AWAY: return round(x);
  case OP_IS_FINITE: return isfinite(x);
  case OP_SQRT: return sqrt(x);
  case OP_ADD: return x + y;
  case OP_SUB: return x - y;
  case OP_MUL: return x * y;
  case OP_DIV: return x / y;
  case OP_REM: return fmod(x, y);
  case OP_MAX: return maximum(x, y);
  case OP_MIN: return -maximum(-x, -y);
  case OP_EQ: return x == y;
  case OP_NE: return x != y;
  case OP_LT: return x < y;
  case OP_LE: return x <= y;
  case OP_FMA: {
    double z = scalar_to_double(dtype, in[2]);
    return dtype == XRT_F64 ? fma(x, y, z) : fma((float)x, (float)y, (float)z);
  }
  default: return dtype == XRT_F64 ? in_long_double(op, x, y) : in_double(op, x, y);
  }
}

scalar reference_element(ir_op op, xrt_dtype operand_dtype, xrt_dtype result_dtype,
                         const scalar *in) {
  if (op == OP_CONVERT) return scalar_convert(operand_dtype, result_dtype, in[0]);
  if (op == OP_BITCAST) return in[0];
  if (op == OP_SELECT) return in[0] ? in[1] : in[2];

  const dtype_info *t = dtype_of(operand_dtype);
  if (t->kind != CLASS_FLOAT) return integer_op(op, t, in) & (UINT64_MAX >> (64 - t->bits));
  // Not all of these have a sign bit to flip, and one tells an f32's underflow from a tiny number.
  if (dtype_is_small_float(operand_dtype))
    return scalar_from_double(result_dtype, (float)float_op(op, operand_dtype, in));
  scalar sign = UINT64_C(1) << (t->bits - 1);
  if (op == OP_NEG) return in[0] ^ sign;
  if (op == OP_ABS) return in[0] & ~sign;
  return scalar_from_double(result_dtype, float_op(op, operand_dtype, in));
}

// Floats of at most 8 bits, to and from f32, by the rules of scalar_convert.
#include "codegen/shared/real.h"

#include <math.h>

enum { F32_MANTISSA = 23, F32_BIAS = 127, F32_INFINITY = 0x7f800000, F32_QUIET = 0x400000 };

static cg_value word(cg *g, int64_t value) { return cg_int(g, XRT_I32, value); }

static cg_value exceeds(cg *g, cg_value x, int64_t limit) { return cg_lt(g, word(g, limit), x); }

static int64_t sign_of(const dtype_info *t) {
  return t->format == FORMAT_EXPONENT ? 0 : INT64_C(1) << (t->bits - 1);
}

// What to add to a normal number's bits, once they are aligned with those of an f32.
static int64_t rebias(const dtype_info *t) { return (int64_t)(F32_BIAS - t->bias) << F32_MANTISSA; }

// The exponent of the step between subnormals.
static int least_exponent(const dtype_info *t) { return 1 - t->bias - t->mantissa_bits; }

static cg_value widen_subnormal(cg *g, const dtype_info *t, cg_value magnitude) {
  if (t->format == FORMAT_EXPONENT) return word(g, 1 << (F32_MANTISSA - 1));
  cg_value steps = cg_cast(g, LLVMSIToFP, magnitude, XRT_F32);
  return cg_bitcast(g, real_mul(g, steps, ldexp(1, least_exponent(t))), XRT_I32);
}

cg_value cg_widen_small_float(cg *g, cg_value x) {
  const dtype_info *t = dtype_of(x.dtype);
  cg_value code = cg_cast(g, LLVMZExt, x, XRT_I32);
  cg_value magnitude = cg_immediate(g, LLVMAnd, code, ~sign_of(t));
  cg_value aligned = cg_immediate(g, LLVMShl, magnitude, F32_MANTISSA - t->mantissa_bits);
  cg_value bits =
      cg_select(g, exceeds(g, magnitude, (1 << t->mantissa_bits) - 1),
                cg_immediate(g, LLVMAdd, aligned, rebias(t)), widen_subnormal(g, t, magnitude));
  int64_t highest = (int64_t)scalar_highest_finite(x.dtype);
  if (t->format == FORMAT_IEEE)
    bits = cg_select(g, exceeds(g, magnitude, highest), word(g, F32_INFINITY), bits);
  cg_value is_nan = t->format == FORMAT_NAN_AT_SIGN
                        ? cg_eq(g, code, word(g, sign_of(t)))
                        : exceeds(g, magnitude, (int64_t)scalar_highest(x.dtype));
  bits = cg_select(g, is_nan, word(g, F32_INFINITY | F32_QUIET), bits);
  cg_value sign =
      cg_immediate(g, LLVMShl, cg_immediate(g, LLVMAnd, code, sign_of(t)), 32 - t->bits);
  return cg_bitcast(g, cg_or(g, bits, sign), XRT_F32);
}

// To nearest even, as if the exponent had no upper limit. `a` is not negative.
static cg_value round_magnitude(cg *g, const dtype_info *t, cg_value a) {
  int dropped = F32_MANTISSA - t->mantissa_bits;
  cg_value bits = cg_bitcast(g, a, XRT_I32);
  cg_value sum = cg_immediate(g, LLVMAdd, bits, (1 << (dropped - 1)) - rebias(t));
  // With no mantissa, the digit that is kept is the hidden 1, so a tie goes up.
  if (t->format == FORMAT_EXPONENT)
    return cg_select(g, real_test(g, a, LLVMRealOLT, ldexp(1.5, -t->bias)), word(g, 0),
                     cg_immediate(g, LLVMLShr, sum, dropped));
  cg_value is_odd = cg_immediate(g, LLVMAnd, cg_immediate(g, LLVMLShr, bits, dropped), 1);
  sum = cg_add(g, cg_immediate(g, LLVMAdd, sum, -1), is_odd);
  // Adding a number whose last place is the subnormals' step rounds to a count of steps.
  double shifter = ldexp(1, least_exponent(t) + F32_MANTISSA);
  cg_value steps = cg_immediate(g, LLVMAnd, cg_bitcast(g, real_add(g, a, shifter), XRT_I32), 0xff);
  return cg_select(g, real_test(g, a, LLVMRealOLT, ldexp(1, 1 - t->bias)), steps,
                   cg_immediate(g, LLVMLShr, sum, dropped));
}

cg_value cg_round_to_small_float(cg *g, cg_value x, xrt_dtype dtype) {
  const dtype_info *t = dtype_of(dtype);
  cg_value code = round_magnitude(g, t, real_abs(g, x));
  cg_value overflow = word(g, (int64_t)scalar_from_double(dtype, INFINITY));
  code = cg_select(g, exceeds(g, code, (int64_t)scalar_highest_finite(dtype)), overflow, code);
  cg_value top = cg_immediate(g, LLVMLShr, cg_bitcast(g, x, XRT_I32), 32 - t->bits);
  cg_value with_sign = cg_or(g, code, cg_immediate(g, LLVMAnd, top, sign_of(t)));
  code = t->format == FORMAT_NAN_AT_SIGN ? cg_select(g, exceeds(g, code, 0), with_sign, code)
                                         : with_sign;
  cg_value is_nan = t->format == FORMAT_EXPONENT ? real_test(g, x, LLVMRealULE, 0) : cg_ne(g, x, x);
  code = cg_select(g, is_nan, word(g, (int64_t)scalar_from_double(dtype, NAN)), code);
  return cg_cast(g, LLVMTrunc, code, dtype);
}

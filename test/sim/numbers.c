#include "numbers.h"

#include <math.h>

double decode_float(uint64_t bits, Type type) {
  switch (type) {
  case T_f64: return double_of_bits(bits);
  case T_f32: return float_of_bits(bits);
  case T_tf32: return float_of_bits(bits & 0xffffe000);
  case T_bf16: return float_of_bits(bits << 16);
  default: break;
  }
  uint32_t sign = (bits & 0x8000) << 16, magnitude = (bits & 0x7fff) << 13;
  if ((bits & 0x7c00) == 0x7c00) return float_of_bits(sign | 0x7f800000 | magnitude);
  return float_of_bits(sign | magnitude) * 0x1p112;
}

// Whether a magnitude goes up, given what was cut from it and what half a unit is.
static bool rounds_up(Word rounding, bool negative, bool odd, uint64_t cut, uint64_t half) {
  switch (rounding) {
  case W_rz: return false;
  case W_rm: return cut && negative;
  case W_rp: return cut && !negative;
  case W_rna: return cut >= half;
  default: return cut > half || (cut == half && odd);
  }
}

static uint64_t encode(double value, int exponent_bits, int fraction_bits, Word rounding) {
  // The device gives one NaN, whatever went in.
  if (isnan(value)) return low_bits(exponent_bits + fraction_bits);
  uint64_t bits = bits_of_double(value), negative = bits >> 63;
  uint64_t sign = negative << (exponent_bits + fraction_bits);
  uint64_t infinity = low_bits(exponent_bits) << fraction_bits;
  if (isinf(value)) return sign | infinity;
  if (value == 0) return sign;

  int exponent = (int)(bits >> 52 & 0x7ff) - 1023 + (int)low_bits(exponent_bits - 1);
  uint64_t digits = (bits & low_bits(52)) | UINT64_C(1) << 52;
  int shift = 52 - fraction_bits + (exponent < 1 ? 1 - exponent : 0);
  if (shift > 60) shift = 60;
  // The leading digit, and any carry from rounding, add to the exponent.
  uint64_t result =
      ((uint64_t)(exponent < 1 ? 0 : exponent - 1) << fraction_bits) + (digits >> shift);
  if (result >= infinity) return sign | (infinity - !rounds_up(rounding, negative, true, 1, 1));
  uint64_t half = UINT64_C(1) << (shift - 1);
  return sign |
         (result + rounds_up(rounding, negative, result & 1, digits & low_bits(shift), half));
}

uint64_t encode_float(double value, Type type, Word rounding) {
  switch (type) {
  case T_f16: return encode(value, 5, 10, rounding);
  case T_bf16: return encode(value, 8, 7, rounding);
  case T_tf32: return encode(value, 8, 10, rounding) << 13;
  case T_f32: return encode(value, 8, 23, rounding);
  default: return bits_of_double(value);
  }
}

static double smallest_normal(Type type) {
  return type == T_f64 ? 0x1p-1022 : type == T_f16 ? 0x1p-14 : 0x1p-126;
}

double flush(double value, Type type) {
  return fabs(value) < smallest_normal(type) ? copysign(0, value) : value;
}

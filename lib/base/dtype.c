#include "base/dtype.h"

#include <math.h>
#include <string.h>

static const dtype_info dtypes[] = {
    [XRT_BOOL] = {"i1", "bool", CLASS_BOOL, 1, 1, 0, 0, 0, 0},
    [XRT_I4] = {"i4", "int4", CLASS_SIGNED, 4, 1, 0, 0, 0, 0},
    [XRT_I8] = {"i8", "int8", CLASS_SIGNED, 8, 1, 0, 0, 0, 0},
    [XRT_I16] = {"i16", "int16", CLASS_SIGNED, 16, 2, 0, 0, 0, 0},
    [XRT_I32] = {"i32", "int32", CLASS_SIGNED, 32, 4, 0, 0, 0, 0},
    [XRT_I64] = {"i64", "int64", CLASS_SIGNED, 64, 8, 0, 0, 0, 0},
    [XRT_U4] = {"ui4", "uint4", CLASS_UNSIGNED, 4, 1, 0, 0, 0, 0},
    [XRT_U8] = {"ui8", "uint8", CLASS_UNSIGNED, 8, 1, 0, 0, 0, 0},
    [XRT_U16] = {"ui16", "uint16", CLASS_UNSIGNED, 16, 2, 0, 0, 0, 0},
    [XRT_U32] = {"ui32", "uint32", CLASS_UNSIGNED, 32, 4, 0, 0, 0, 0},
    [XRT_U64] = {"ui64", "uint64", CLASS_UNSIGNED, 64, 8, 0, 0, 0, 0},
    [XRT_F16] = {"f16", "float16", CLASS_FLOAT, 16, 2, 5, 10, 15, FORMAT_IEEE},
    [XRT_BF16] = {"bf16", "bfloat16", CLASS_FLOAT, 16, 2, 8, 7, 127, FORMAT_IEEE},
    [XRT_F32] = {"f32", "float32", CLASS_FLOAT, 32, 4, 8, 23, 127, FORMAT_IEEE},
    [XRT_F64] = {"f64", "float64", CLASS_FLOAT, 64, 8, 11, 52, 1023, FORMAT_IEEE},
    [XRT_F8E4M3FN] = {"f8E4M3FN", "float8_e4m3fn", CLASS_FLOAT, 8, 1, 4, 3, 7, FORMAT_NAN_AT_TOP},
    [XRT_F8E5M2] = {"f8E5M2", "float8_e5m2", CLASS_FLOAT, 8, 1, 5, 2, 15, FORMAT_IEEE},
    [XRT_F8E4M3FNUZ] = {"f8E4M3FNUZ", "float8_e4m3fnuz", CLASS_FLOAT, 8, 1, 4, 3, 8,
                        FORMAT_NAN_AT_SIGN},
    [XRT_F8E5M2FNUZ] = {"f8E5M2FNUZ", "float8_e5m2fnuz", CLASS_FLOAT, 8, 1, 5, 2, 16,
                        FORMAT_NAN_AT_SIGN},
    [XRT_F8E4M3B11FNUZ] = {"f8E4M3B11FNUZ", "float8_e4m3b11fnuz", CLASS_FLOAT, 8, 1, 4, 3, 11,
                           FORMAT_NAN_AT_SIGN},
    [XRT_F8E4M3] = {"f8E4M3", "float8_e4m3", CLASS_FLOAT, 8, 1, 4, 3, 7, FORMAT_IEEE},
    [XRT_F8E3M4] = {"f8E3M4", "float8_e3m4", CLASS_FLOAT, 8, 1, 3, 4, 3, FORMAT_IEEE},
    [XRT_F8E8M0FNU] = {"f8E8M0FNU", "float8_e8m0fnu", CLASS_FLOAT, 8, 1, 8, 0, 127,
                       FORMAT_EXPONENT},
    [XRT_F6E2M3FN] = {"f6E2M3FN", "float6_e2m3fn", CLASS_FLOAT, 6, 1, 2, 3, 1, FORMAT_FINITE},
    [XRT_F6E3M2FN] = {"f6E3M2FN", "float6_e3m2fn", CLASS_FLOAT, 6, 1, 3, 2, 3, FORMAT_FINITE},
    [XRT_F4E2M1FN] = {"f4E2M1FN", "float4_e2m1fn", CLASS_FLOAT, 4, 1, 2, 1, 1, FORMAT_FINITE},
    [XRT_C64] = {"complex<f32>", "complex64", CLASS_COMPLEX, 64, 8, 0, 0, 0, 0},
    [XRT_C128] = {"complex<f64>", "complex128", CLASS_COMPLEX, 128, 16, 0, 0, 0, 0},
};

static bool is_known(xrt_dtype dtype) {
  return (int)dtype >= DTYPE_FIRST && (int)dtype <= DTYPE_LAST_COMPLEX;
}

const char *xrt_dtype_name(xrt_dtype dtype) {
  return is_known(dtype) ? dtypes[dtype].numpy_name : NULL;
}

size_t xrt_dtype_size(xrt_dtype dtype) { return is_known(dtype) ? (size_t)dtypes[dtype].bytes : 0; }

const dtype_info *dtype_of(xrt_dtype dtype) { return &dtypes[dtype]; }

xrt_dtype dtype_integer(int bits, bool is_signed) {
  dtype_class kind = is_signed ? CLASS_SIGNED : CLASS_UNSIGNED;
  for (int dtype = DTYPE_FIRST; dtype <= DTYPE_LAST; dtype++)
    if (dtypes[dtype].kind == kind && dtypes[dtype].bits == bits) return (xrt_dtype)dtype;
  return XRT_BOOL; // the one type of one bit
}

xrt_dtype dtype_accumulator(xrt_dtype dtype) {
  return dtypes[dtype].kind == CLASS_FLOAT && dtypes[dtype].bits < 32 ? XRT_F32 : dtype;
}

// Memory

// `n` is from 1 to 64.
static uint64_t low_bits(int n) { return UINT64_MAX >> (64 - n); }

scalar scalar_load(xrt_dtype dtype, const void *address) {
  uint16_t half;
  uint32_t word;
  uint64_t whole;
  switch (dtypes[dtype].bits) {
  case 1: return *(const uint8_t *)address != 0;
  case 16: memcpy(&half, address, sizeof half); return half;
  case 32: memcpy(&word, address, sizeof word); return word;
  case 64: memcpy(&whole, address, sizeof whole); return whole;
  default: return *(const uint8_t *)address & low_bits(dtypes[dtype].bits);
  }
}

void scalar_store(xrt_dtype dtype, void *address, scalar value) {
  switch (dtypes[dtype].bits) {
  case 16: memcpy(address, &(uint16_t){(uint16_t)value}, sizeof(uint16_t)); break;
  case 32: memcpy(address, &(uint32_t){(uint32_t)value}, sizeof(uint32_t)); break;
  case 64: memcpy(address, &value, sizeof value); break;
  default: *(uint8_t *)address = (uint8_t)(value & low_bits(dtypes[dtype].bits));
  }
}

// Floats of any width

typedef union {
  float value;
  uint32_t bits;
} f32_bits;

typedef union {
  double value;
  uint64_t bits;
} f64_bits;

static scalar sign_bit(const dtype_info *t) {
  return t->format == FORMAT_EXPONENT ? 0 : UINT64_C(1) << (t->bits - 1);
}

static scalar highest_finite(const dtype_info *t) {
  scalar ones = low_bits(t->exponent_bits + t->mantissa_bits);
  if (t->format == FORMAT_IEEE) return ones - (UINT64_C(1) << t->mantissa_bits);
  return t->format == FORMAT_NAN_AT_TOP || t->format == FORMAT_EXPONENT ? ones - 1 : ones;
}

// Infinity, or NaN in every format that lacks one, comes right after the finite numbers.
static scalar overflow(const dtype_info *t) {
  return highest_finite(t) + (t->format != FORMAT_FINITE);
}

static scalar with_sign(const dtype_info *t, scalar magnitude, bool is_negative) {
  if (!is_negative || (t->format == FORMAT_NAN_AT_SIGN && magnitude == 0)) return magnitude;
  return t->format == FORMAT_EXPONENT ? overflow(t) : sign_bit(t) | magnitude;
}

// `payload` has the mantissa of another NaN in its high bits.
static scalar quiet_nan(const dtype_info *t, uint64_t payload) {
  if (t->format != FORMAT_IEEE) return overflow(t);
  return overflow(t) | (UINT64_C(1) << 63 | payload) >> (64 - t->mantissa_bits);
}

// x / 2^shift, to nearest even. A negative shift loses no bit.
static uint64_t shift_to_nearest(uint64_t x, int shift) {
  if (shift <= 0) return x << -shift;
  if (shift > 64) return 0;
  uint64_t half = UINT64_C(1) << (shift - 1);
  uint64_t kept = x >> (shift - 1) >> 1;
  uint64_t lost = x & low_bits(shift);
  return kept + (lost > half || (lost == half && (kept & 1)));
}

// The float nearest to significand * 2^exponent.
static scalar nearest_float(const dtype_info *t, uint64_t significand, int exponent) {
  bool has_zero = t->format != FORMAT_EXPONENT;
  if (significand == 0) return has_zero ? 0 : overflow(t);
  int leading = exponent + 63 - __builtin_clzll(significand);
  if (leading + t->bias >= 1 << t->exponent_bits) return overflow(t);
  if (!has_zero && leading < -t->bias) return 0;
  if (has_zero && leading < 1 - t->bias) leading = 1 - t->bias; // subnormal
  // The hidden bit, and a carry out of the mantissa, each add one to the exponent field.
  scalar rounded = ((scalar)(leading + t->bias - 1) << t->mantissa_bits) +
                   shift_to_nearest(significand, leading - t->mantissa_bits - exponent);
  return rounded > highest_finite(t) ? overflow(t) : rounded;
}

static scalar convert_magnitude(const dtype_info *from, const dtype_info *to, scalar magnitude) {
  int width = from->mantissa_bits;
  uint64_t mantissa = magnitude & ((UINT64_C(1) << width) - 1);
  if (magnitude > highest_finite(from)) {
    if (from->format != FORMAT_IEEE) return quiet_nan(to, 0);
    return mantissa ? quiet_nan(to, mantissa << 1 << (63 - width)) : overflow(to);
  }
  int field = (int)(magnitude >> width);
  if (field == 0 && from->format != FORMAT_EXPONENT)
    return nearest_float(to, mantissa, 1 - from->bias - width);
  return nearest_float(to, mantissa | UINT64_C(1) << width, field - from->bias - width);
}

static scalar float_to_float(const dtype_info *from, const dtype_info *to, scalar value) {
  if (from->format == FORMAT_NAN_AT_SIGN && value == sign_bit(from)) return quiet_nan(to, 0);
  scalar magnitude = convert_magnitude(from, to, value & ~sign_bit(from));
  return with_sign(to, magnitude, (value & sign_bit(from)) != 0);
}

// Conversions

static int64_t sign_extend(const dtype_info *t, scalar value) {
  return (int64_t)((value ^ sign_bit(t)) - sign_bit(t));
}

static scalar convert_integer(xrt_dtype from, xrt_dtype to, scalar value) {
  const dtype_info *t = &dtypes[to];
  bool negative = dtypes[from].kind == CLASS_SIGNED && (value & sign_bit(&dtypes[from]));
  if (negative) value = (scalar)sign_extend(&dtypes[from], value);
  if (t->kind == CLASS_BOOL) return value != 0;
  if (t->kind != CLASS_FLOAT) return value & low_bits(t->bits);
  return with_sign(t, nearest_float(t, negative ? 0 - value : value, 0), negative);
}

static scalar saturate(xrt_dtype dtype, double value) {
  const dtype_info *t = &dtypes[dtype];
  double half_range = (double)sign_bit(t);
  bool is_signed = t->kind == CLASS_SIGNED;
  if (isnan(value)) return 0;
  if (value >= (is_signed ? half_range : 2 * half_range)) return scalar_highest(dtype);
  if (value <= (is_signed ? -half_range : 0)) return scalar_lowest(dtype);
  return is_signed ? (scalar)(int64_t)value & low_bits(t->bits) : (scalar)value;
}

scalar scalar_from_double(xrt_dtype dtype, double value) {
  scalar bits = (f64_bits){.value = value}.bits;
  if (dtype == XRT_F64) return bits;
  if (dtype == XRT_F32) return (f32_bits){.value = (float)value}.bits;
  if (dtype == XRT_BOOL) return value != 0;
  if (dtypes[dtype].kind != CLASS_FLOAT) return saturate(dtype, value);
  if (dtypes[dtype].format == FORMAT_FINITE && isnan(value)) return 0;
  return float_to_float(&dtypes[XRT_F64], &dtypes[dtype], bits);
}

double scalar_to_double(xrt_dtype dtype, scalar value) {
  if (dtype == XRT_F32) return (f32_bits){.bits = (uint32_t)value}.value;
  if (dtypes[dtype].kind != CLASS_FLOAT)
    value = convert_integer(dtype, XRT_F64, value);
  else if (dtype != XRT_F64)
    value = float_to_float(&dtypes[dtype], &dtypes[XRT_F64], value);
  return (f64_bits){.bits = value}.value;
}

scalar scalar_convert(xrt_dtype from, xrt_dtype to, scalar value) {
  if (from == to) return value;
  if (dtypes[from].kind != CLASS_FLOAT) return convert_integer(from, to, value);
  return scalar_from_double(to, scalar_to_double(from, value)); // the first step is exact
}

scalar scalar_from_int(xrt_dtype dtype, int64_t value) {
  return scalar_convert(XRT_I64, dtype, (scalar)value);
}

int64_t scalar_to_int(xrt_dtype dtype, scalar value) {
  return (int64_t)scalar_convert(dtype, XRT_I64, value);
}

scalar scalar_lowest(xrt_dtype dtype) {
  const dtype_info *t = &dtypes[dtype];
  if (t->format == FORMAT_EXPONENT) return 0;
  if (t->kind == CLASS_FLOAT) return sign_bit(t) | scalar_highest(dtype);
  return t->kind == CLASS_SIGNED ? sign_bit(t) : 0;
}

scalar scalar_highest(xrt_dtype dtype) {
  const dtype_info *t = &dtypes[dtype];
  if (t->kind == CLASS_FLOAT) return highest_finite(t) + (t->format == FORMAT_IEEE);
  return t->kind == CLASS_SIGNED ? sign_bit(t) - 1 : low_bits(t->bits);
}

scalar scalar_highest_finite(xrt_dtype dtype) {
  return dtype_is(dtype, CLASS_FLOAT) ? highest_finite(&dtypes[dtype]) : scalar_highest(dtype);
}

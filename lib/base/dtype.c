#include "base/dtype.h"

#include <math.h>
#include <string.h>

static const dtype_info dtypes[] = {
    [XRT_BOOL] = {"i1", "bool", CLASS_BOOL, 1, 1, 0, 0},
    [XRT_I4] = {"i4", "int4", CLASS_SIGNED, 4, 1, 0, 0},
    [XRT_I8] = {"i8", "int8", CLASS_SIGNED, 8, 1, 0, 0},
    [XRT_I16] = {"i16", "int16", CLASS_SIGNED, 16, 2, 0, 0},
    [XRT_I32] = {"i32", "int32", CLASS_SIGNED, 32, 4, 0, 0},
    [XRT_I64] = {"i64", "int64", CLASS_SIGNED, 64, 8, 0, 0},
    [XRT_U4] = {"ui4", "uint4", CLASS_UNSIGNED, 4, 1, 0, 0},
    [XRT_U8] = {"ui8", "uint8", CLASS_UNSIGNED, 8, 1, 0, 0},
    [XRT_U16] = {"ui16", "uint16", CLASS_UNSIGNED, 16, 2, 0, 0},
    [XRT_U32] = {"ui32", "uint32", CLASS_UNSIGNED, 32, 4, 0, 0},
    [XRT_U64] = {"ui64", "uint64", CLASS_UNSIGNED, 64, 8, 0, 0},
    [XRT_F16] = {"f16", "float16", CLASS_FLOAT, 16, 2, 5, 10},
    [XRT_BF16] = {"bf16", "bfloat16", CLASS_FLOAT, 16, 2, 8, 7},
    [XRT_F32] = {"f32", "float32", CLASS_FLOAT, 32, 4, 8, 23},
    [XRT_F64] = {"f64", "float64", CLASS_FLOAT, 64, 8, 11, 52},
};

static bool is_known(xrt_dtype dtype) {
  return (int)dtype >= DTYPE_FIRST && (int)dtype <= DTYPE_LAST;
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

static scalar sign_bit(const dtype_info *t) { return UINT64_C(1) << (t->bits - 1); }
static scalar infinity(const dtype_info *t) {
  return low_bits(t->exponent_bits) << t->mantissa_bits;
}
static int exponent_bias(const dtype_info *t) { return (1 << (t->exponent_bits - 1)) - 1; }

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
  if (significand == 0) return 0;
  int bias = exponent_bias(t);
  int leading = exponent + 63 - __builtin_clzll(significand);
  if (leading > bias) return infinity(t);
  if (leading < 1 - bias) leading = 1 - bias; // subnormal
  // The hidden bit, and a carry out of the mantissa, each add one to the exponent field.
  return ((scalar)(leading + bias - 1) << t->mantissa_bits) +
         shift_to_nearest(significand, leading - t->mantissa_bits - exponent);
}

static scalar float_to_float(const dtype_info *from, const dtype_info *to, scalar value) {
  scalar sign = value & sign_bit(from) ? sign_bit(to) : 0;
  scalar magnitude = value & ~sign_bit(from);
  uint64_t mantissa = value & low_bits(from->mantissa_bits);
  if (magnitude == infinity(from)) return sign | infinity(to);
  if (magnitude > infinity(from)) {
    uint64_t payload = mantissa << (64 - from->mantissa_bits) >> (64 - to->mantissa_bits);
    return sign | infinity(to) | UINT64_C(1) << (to->mantissa_bits - 1) | payload;
  }
  int field = (int)(magnitude >> from->mantissa_bits);
  if (field) mantissa |= UINT64_C(1) << from->mantissa_bits;
  int exponent = (field ? field : 1) - exponent_bias(from) - from->mantissa_bits;
  return sign | nearest_float(to, mantissa, exponent);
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
  return negative ? sign_bit(t) | nearest_float(t, 0 - value, 0) : nearest_float(t, value, 0);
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
  if (t->kind == CLASS_FLOAT) return sign_bit(t) | infinity(t);
  return t->kind == CLASS_SIGNED ? sign_bit(t) : 0;
}

scalar scalar_highest(xrt_dtype dtype) {
  const dtype_info *t = &dtypes[dtype];
  if (t->kind == CLASS_FLOAT) return infinity(t);
  return t->kind == CLASS_SIGNED ? sign_bit(t) - 1 : low_bits(t->bits);
}

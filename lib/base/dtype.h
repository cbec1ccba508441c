// What there is to know about element types, and the conversion of one element.
#pragma once

#include "xrt.h"

#include <stdbool.h>

// The types that a node may have. The complex ones follow them, and are only for a program's
// source, its signature and its buffers.
enum { DTYPE_FIRST = XRT_BOOL, DTYPE_LAST = XRT_F4E2M1FN, DTYPE_LAST_COMPLEX = XRT_C128 };

// Each type has one class. A sum of classes is a set of types.
typedef enum dtype_class {
  CLASS_BOOL = 1,
  CLASS_SIGNED = 2,
  CLASS_UNSIGNED = 4,
  CLASS_FLOAT = 8,
  CLASS_INTEGER = CLASS_SIGNED | CLASS_UNSIGNED,
  CLASS_BITS = CLASS_BOOL | CLASS_INTEGER,
  CLASS_NUMBER = CLASS_INTEGER | CLASS_FLOAT,
  CLASS_ANY = CLASS_BOOL | CLASS_NUMBER,
  CLASS_COMPLEX = 16,
} dtype_class;

// What a float has besides finite numbers.
typedef enum float_format {
  FORMAT_IEEE,        // the top exponent is for the infinities and NaN
  FORMAT_NAN_AT_TOP,  // no infinity; the greatest magnitude is NaN
  FORMAT_NAN_AT_SIGN, // no infinity; what would be -0 is NaN
  FORMAT_FINITE,      // no infinity and no NaN
  FORMAT_EXPONENT,    // powers of two with no sign and no zero; the greatest is NaN
} float_format;

typedef struct dtype_info {
  const char *name;       // as MLIR spells it: "ui8", "f32"
  const char *numpy_name; // "uint8", "float32"
  dtype_class kind;
  int bits;                         // of the value: 1 for bool
  int bytes;                        // in memory
  int exponent_bits, mantissa_bits; // of a float; the mantissa without its hidden bit
  int bias;                         // of its exponent
  float_format format;
} dtype_info;

// `dtype` must be valid; xrt_dtype_size tells.
const dtype_info *dtype_of(xrt_dtype dtype);

static inline bool dtype_is(xrt_dtype dtype, unsigned classes) {
  return (dtype_of(dtype)->kind & classes) != 0;
}

// The type of each part of a complex number. A real type is its own.
static inline xrt_dtype dtype_part(xrt_dtype dtype) {
  return dtype == XRT_C64 ? XRT_F32 : dtype == XRT_C128 ? XRT_F64 : dtype;
}

// The way back: the complex type with such parts if `is_complex`, and otherwise `part` itself.
static inline xrt_dtype dtype_whole(xrt_dtype part, bool is_complex) {
  return !is_complex ? part : part == XRT_F32 ? XRT_C64 : XRT_C128;
}

// Whether it is a float of at most 8 bits.
static inline bool dtype_is_small_float(xrt_dtype dtype) {
  return dtype_is(dtype, CLASS_FLOAT) && dtype_of(dtype)->bits <= 8;
}

// The integer type of that many bits.
xrt_dtype dtype_integer(int bits, bool is_signed);
// What sums and products of `dtype` accumulate in: f32 for the narrower floats, else `dtype`.
xrt_dtype dtype_accumulator(xrt_dtype dtype);

// One element is handled as its bit pattern, zero-extended.
typedef uint64_t scalar;

scalar scalar_load(xrt_dtype dtype, const void *address);
void scalar_store(xrt_dtype dtype, void *address, scalar value);
// What the op `convert` gives. To bool: only zeros are false. Float to integer: toward zero,
// saturating, and 0 for NaN. To float: to nearest even in one rounding, overflowing to infinity,
// or to NaN if the type has none, or else saturating. A type with no NaN gives zero for one.
// Integer to integer: extended by the source's sign, or truncated.
scalar scalar_convert(xrt_dtype from, xrt_dtype to, scalar value);
// Conversions from and to i64 and f64, by the same rules.
scalar scalar_from_int(xrt_dtype dtype, int64_t value);
scalar scalar_from_double(xrt_dtype dtype, double value);
int64_t scalar_to_int(xrt_dtype dtype, scalar value);
double scalar_to_double(xrt_dtype dtype, scalar value);
// The least and the greatest value: the infinities, for a float that has them.
scalar scalar_lowest(xrt_dtype dtype);
scalar scalar_highest(xrt_dtype dtype);
scalar scalar_highest_finite(xrt_dtype dtype);

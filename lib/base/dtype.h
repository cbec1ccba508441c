// What there is to know about element types, and the conversion of one element.
#pragma once

#include "xrt.h"

#include <stdbool.h>

enum { DTYPE_FIRST = XRT_BOOL, DTYPE_LAST = XRT_F64 };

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
} dtype_class;

typedef struct dtype_info {
  const char *name;       // as MLIR spells it: "ui8", "f32"
  const char *numpy_name; // "uint8", "float32"
  dtype_class kind;
  int bits;                         // of the value: 1 for bool
  int bytes;                        // in memory
  int exponent_bits, mantissa_bits; // of a float; the mantissa without its hidden bit
} dtype_info;

// `dtype` must be valid; xrt_dtype_size tells.
const dtype_info *dtype_of(xrt_dtype dtype);

static inline bool dtype_is(xrt_dtype dtype, unsigned classes) {
  return (dtype_of(dtype)->kind & classes) != 0;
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
// saturating, and 0 for NaN. To float: to nearest even in one rounding, overflowing to infinity.
// Integer to integer: extended by the source's sign, or truncated.
scalar scalar_convert(xrt_dtype from, xrt_dtype to, scalar value);
// Conversions from and to i64 and f64, by the same rules.
scalar scalar_from_int(xrt_dtype dtype, int64_t value);
scalar scalar_from_double(xrt_dtype dtype, double value);
int64_t scalar_to_int(xrt_dtype dtype, scalar value);
double scalar_to_double(xrt_dtype dtype, scalar value);
// The least and the greatest value: the infinities, for a float.
scalar scalar_lowest(xrt_dtype dtype);
scalar scalar_highest(xrt_dtype dtype);

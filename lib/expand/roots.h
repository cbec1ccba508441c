// Roots of unity, exp(-2 pi i k / order), rounded once from long double.
#pragma once

#include "expand/matrix.h"

typedef struct root {
  long double re, im;
} root;

root root_of_unity(int64_t k, int64_t order);

// Element (i, j) of a table is the root of the power i, i * i or i * j.
typedef enum root_power { POWER_ROW, POWER_SQUARE, POWER_PRODUCT } root_power;

// [1, rows, columns] of f32 or f64. It is a constant while the program's tables stay within
// IR_MAX_TABLE_BYTES. After that it is computed, in f64.
matrix root_table(ir_builder *b, xrt_dtype dtype, int64_t rows, int64_t columns, int64_t order,
                  root_power power);

// Copies between two layouts of one array.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct strided_shape {
  size_t element_bytes;
  size_t rank; // at most BUFFER_MAX_RANK
  const int64_t *dims;
} strided_shape;

// Writes the byte strides of the dense, row-major layout.
void dense_strides(strided_shape shape, int64_t *strides);
// Strides count bytes, and NULL means dense. Neither side need be aligned.
void strided_copy(strided_shape shape, void *to, const int64_t *to_strides, const void *from,
                  const int64_t *from_strides);

// Copies between two layouts of one array.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct strided_shape {
  size_t element_bytes;
  size_t rank; // at most BUFFER_MAX_RANK
  const int64_t *dims;
} strided_shape;

typedef struct strided_axis {
  int64_t size, to, from; // the last two are strides
} strided_axis;

// Writes the byte strides of the dense, row-major layout.
void dense_strides(strided_shape shape, int64_t *strides);
bool strides_are_dense(strided_shape shape, const int64_t *strides);
// Lists the axes from the innermost out, without those of size 1, and with neighbours joined where
// both layouts allow. Returns how many there are: at least two, or none for an empty array.
size_t join_axes(strided_shape shape, const int64_t *to, const int64_t *from, strided_axis *axes);
// Strides count bytes, and NULL means dense. Neither side need be aligned.
void strided_copy(strided_shape shape, void *to, const int64_t *to_strides, const void *from,
                  const int64_t *from_strides);

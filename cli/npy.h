// NumPy's .npy format, versions 1 to 3. Failures are reported as report.h says.
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <xrt.h>

// NumPy's own limit.
#define NPY_MAX_RANK 64

typedef struct npy_array {
  const char *name; // of the file
  xrt_dtype dtype;  // 0 for raw items, such as `|V2`, whose type the file does not tell
  size_t item_size;
  size_t rank;
  int64_t dims[NPY_MAX_RANK];
  bool fortran_order;
  char *items; // in the host's byte order
  size_t count;
  char *file; // the block that `items` points into
} npy_array;

// Call npy_release afterwards, whether it succeeds or not.
bool npy_read(const char *path, npy_array *out);
void npy_release(npy_array *array);
// Says what raw items are. `dtype` must be of their size, and one that NumPy has no code for.
bool npy_type_raw_items(npy_array *array, xrt_dtype dtype);
// Copies an array whose type is known to a new buffer.
bool npy_to_buffer(const npy_array *array, xrt_device *device, xrt_buffer **out);

// Writes a buffer. The caller checks the stream for errors.
bool npy_write(FILE *stream, const xrt_buffer *buffer);

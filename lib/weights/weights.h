// Files of named tensors: .safetensors and .npz. They are mapped, and a tensor is looked at only
// when it is wanted, so what a program has no use for costs nothing and may be of any type.
#pragma once

#include "base/limits.h"
#include "base/vec.h"

// Elements as they lie in a file.
typedef struct stored_array {
  xrt_dtype dtype; // 0 for raw items, such as `|V2`, whose type the file does not tell
  size_t item_size, rank;
  int64_t dims[ARRAY_MAX_RANK];
  bool is_column_major, is_swapped;
  const char *items;
  size_t size; // in bytes
} stored_array;

typedef struct weight {
  const char *name;
  const void *entry; // in the file's table
} weight;

typedef struct weights_file weights_file;
struct weights_file {
  const char *path;
  const char *bytes;
  size_t size;
  VEC(weight) weights;
  // The first gives all of an array but perhaps its items. Those are then fetched only if they are
  // of use, as a small archive may inflate to a great many. The second may be NULL.
  xrt_error *(*find)(const weights_file *f, const weight *w, stored_array *out);
  xrt_error *(*fetch)(const weights_file *f, const weight *w, arena *a, stored_array *array);
  struct cJSON *header;
};

// weights.c

// Close it afterwards, even after an error. Its content tells its format.
XRT_MUST_USE xrt_error *weights_open(const char *path, arena *a, weights_file *out);
// The same for a file whose `bytes` are there already.
XRT_MUST_USE xrt_error *weights_list(weights_file *f, arena *a);
void weights_close(weights_file *f);

// array.c

// Checks that `size` is what the type and the dims take.
XRT_MUST_USE xrt_error *array_check_size(const stored_array *array);
// Raw items are taken for `wanted`, if they can be.
XRT_MUST_USE xrt_error *array_settle_type(stored_array *array, xrt_dtype wanted);
// After that, makes the items dense, row-major and aligned, in the host's byte order, in `a` unless
// they are so already.
XRT_MUST_USE xrt_error *array_normalise(stored_array *array, arena *a);

static inline uint64_t little_endian(const char *at, size_t width) {
  uint64_t value = 0;
  while (width--) value = value << 8 | (unsigned char)at[width];
  return value;
}

#define BAD_FILE(...) error_new(XRT_INVALID_ARGUMENT, __VA_ARGS__)

// npy.c, npz.c and safetensors.c

enum { NPY_START_BYTES = 12 + NPY_MAX_HEADER };
// It reads no more than the first NPY_START_BYTES.
XRT_MUST_USE xrt_error *npy_parse(const char *bytes, size_t size, stored_array *out);
// Whether NumPy saves the type as raw items.
bool npy_is_raw(xrt_dtype dtype);
XRT_MUST_USE xrt_error *npz_list(weights_file *f, arena *a);
XRT_MUST_USE xrt_error *safetensors_list(weights_file *f, arena *a);

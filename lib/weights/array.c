// An array as it lies in a file. The small runtime has this part too.
#include "base/dtype.h"
#include "runtime/strided.h"
#include "weights/weights.h"

static const char *plural(size_t n) { return n == 1 ? "" : "s"; }

xrt_error *array_check_size(const stored_array *array) {
  size_t bytes = array->item_size;
  bool is_empty = false;
  for (size_t i = 0; i < array->rank; i++) {
    if (array->dims[i] == 0)
      is_empty = true;
    else if (__builtin_mul_overflow(bytes, array->dims[i], &bytes) || bytes > INT64_MAX)
      return BAD_FILE("its shape is too large");
  }
  if (is_empty) bytes = 0;
  if (array->size == bytes) return NULL;
  return BAD_FILE("%s: expected %zu byte%s of data, got %zu",
                  array->size < bytes ? "truncated" : "too long", bytes, plural(bytes),
                  array->size);
}

// The two parts of a complex number keep their places.
static void swap_bytes(char *items, const stored_array *array) {
  size_t width = xrt_dtype_size(dtype_part(array->dtype));
  for (size_t i = 0; i < array->size; i += width) {
    for (char *low = items + i, *high = low + width - 1; low < high; low++, high--) {
      char byte = *low;
      *low = *high;
      *high = byte;
    }
  }
}

static void copy_in_order(char *to, const stored_array *array) {
  int64_t strides[ARRAY_MAX_RANK];
  for (size_t i = 0; i < array->rank; i++)
    strides[i] = i ? strides[i - 1] * array->dims[i - 1] : (int64_t)array->item_size;
  strided_copy((strided_shape){array->item_size, array->rank, array->dims}, to, NULL, array->items,
               array->is_column_major ? strides : NULL);
}

xrt_error *array_settle_type(stored_array *array, xrt_dtype wanted) {
  // Were any type of the right size accepted, bfloat16 items would pass for float16.
  if (!array->dtype && (!npy_is_raw(wanted) || xrt_dtype_size(wanted) != array->item_size))
    return BAD_FILE("expected %s, got raw items of %zu byte%s", xrt_dtype_name(wanted),
                    array->item_size, plural(array->item_size));
  if (!array->dtype) array->dtype = wanted;
  return NULL;
}

xrt_error *array_normalise(stored_array *array, arena *a) {
  int bits = dtype_of(array->dtype)->bits;
  if (!array->is_column_major && !array->is_swapped && bits >= 8 &&
      (uintptr_t)array->items % xrt_dtype_size(dtype_part(array->dtype)) == 0)
    return NULL;
  char *items = arena_try_alloc(a, array->size);
  if (!items) return error_out_of_memory();
  if (array->size) copy_in_order(items, array);
  if (array->is_swapped) swap_bytes(items, array);
  // To NumPy any byte but 0 is true, and the spare bits of a narrow type mean nothing.
  for (size_t i = 0; bits < 8 && i < array->size; i++)
    items[i] = (char)(bits == 1 ? items[i] != 0 : items[i] & ((1 << bits) - 1));
  array->items = items;
  array->is_column_major = array->is_swapped = false;
  return NULL;
}

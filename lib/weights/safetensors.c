// A .safetensors file is the size of a header, the header, and the elements, little-endian and
// row-major. The header is JSON: {"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}, ...}
#include "weights/weights.h"

#include <cjson/cJSON.h>
#include <errno.h>
#include <string.h>

enum { SIZE_BYTES = 8 };

// 0 for one that XRT lacks, or that is packed.
static xrt_dtype dtype_named(const char *name) {
  static const char *const names[] = {
      [XRT_BOOL] = "BOOL",
      [XRT_I8] = "I8",
      [XRT_I16] = "I16",
      [XRT_I32] = "I32",
      [XRT_I64] = "I64",
      [XRT_U8] = "U8",
      [XRT_U16] = "U16",
      [XRT_U32] = "U32",
      [XRT_U64] = "U64",
      [XRT_F16] = "F16",
      [XRT_BF16] = "BF16",
      [XRT_F32] = "F32",
      [XRT_F64] = "F64",
      [XRT_F8E4M3FN] = "F8_E4M3",
      [XRT_F8E5M2] = "F8_E5M2",
      [XRT_F8E4M3FNUZ] = "F8_E4M3FNUZ",
      [XRT_F8E5M2FNUZ] = "F8_E5M2FNUZ",
      [XRT_F8E8M0FNU] = "F8_E8M0",
      [XRT_C64] = "C64",
  };
  for (size_t dtype = 0; dtype < COUNT_OF(names); dtype++)
    if (names[dtype] && strcmp(names[dtype], name) == 0) return (xrt_dtype)dtype;
  return 0;
}

// False unless the field is a list of at most `capacity` whole numbers, none negative.
static bool read_numbers(const cJSON *entry, const char *field, int64_t *out, size_t capacity,
                         size_t *count) {
  const cJSON *list = cJSON_GetObjectItemCaseSensitive(entry, field);
  if (!cJSON_IsArray(list)) return false;
  *count = 0;
  for (const cJSON *item = list->child; item; item = item->next) {
    double value = cJSON_GetNumberValue(item);
    if (*count == capacity || !(value >= 0 && value < 0x1p53) || (double)(int64_t)value != value)
      return false;
    out[(*count)++] = (int64_t)value;
  }
  return true;
}

static xrt_error *find_tensor(const weights_file *f, const weight *w, stored_array *out) {
  const char *type = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(w->entry, "dtype"));
  int64_t ends[2];
  size_t n_ends = 0;
  *out = (stored_array){0};
  if (!type || !read_numbers(w->entry, "shape", out->dims, ARRAY_MAX_RANK, &out->rank) ||
      !read_numbers(w->entry, "data_offsets", ends, 2, &n_ends) || n_ends != 2 || ends[0] > ends[1])
    return BAD_FILE("expected its entry to have a dtype, a shape and two data_offsets in order");
  out->dtype = dtype_named(type);
  if (!out->dtype) return error_new(XRT_UNSUPPORTED, "the type %.40s is not supported", type);
  size_t start = SIZE_BYTES + little_endian(f->bytes, SIZE_BYTES);
  if ((size_t)ends[1] > f->size - start)
    return BAD_FILE("the file is cut short: expected %zu bytes, got %zu", start + (size_t)ends[1],
                    f->size);
  out->item_size = xrt_dtype_size(out->dtype);
  out->items = f->bytes + start + ends[0];
  out->size = (size_t)(ends[1] - ends[0]);
  return array_check_size(out);
}

xrt_error *safetensors_list(weights_file *f, arena *a) {
  uint64_t size = little_endian(f->bytes, SIZE_BYTES);
  if (size > f->size - SIZE_BYTES)
    return BAD_FILE("the file is damaged or cut short: its header is said to take %llu bytes",
                    (unsigned long long)size);
  if (size > SAFETENSORS_MAX_HEADER)
    return BAD_FILE("expected a header of at most 100 MiB, got %llu bytes",
                    (unsigned long long)size);
  errno = 0;
  f->header = cJSON_ParseWithLength(f->bytes + SIZE_BYTES, size);
  if (!f->header && errno == ENOMEM) return error_out_of_memory();
  if (!f->header || !cJSON_IsObject(f->header))
    return BAD_FILE("the file is damaged: expected its header to be JSON");
  for (const cJSON *entry = f->header->child; entry; entry = entry->next)
    if (strcmp(entry->string, "__metadata__") != 0)
      vec_push(a, &f->weights, (weight){entry->string, entry});
  f->find = find_tensor;
  return NULL;
}

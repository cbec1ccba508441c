#include "import/mlir.h"

#include <string.h>

mlir_type *mlir_new_type(arena *tree, mlir_type prototype) {
  struct leaf {
    mlir_type type;
    const mlir_type *self;
  } *leaf = arena_new(tree, struct leaf, 1);
  *leaf = (struct leaf){prototype, &leaf->type};
  if (prototype.kind != TYPE_TUPLE) leaf->type.leaves = (mlir_types){&leaf->self, 1, 1};
  return &leaf->type;
}

size_t mlir_count_leaves(mlir_types parts) {
  size_t count = 0;
  vec_each (part, parts) count += (*part)->leaves.n;
  return count;
}

const mlir_type *mlir_tuple_type(arena *tree, mlir_types parts) {
  mlir_type *tuple = mlir_new_type(tree, (mlir_type){.kind = TYPE_TUPLE, .parts = parts});
  vec_each (part, parts)
    vec_each (leaf, (*part)->leaves) vec_push(tree, &tuple->leaves, *leaf);
  return tuple;
}

const mlir_type *mlir_token_type(arena *tree) {
  static const int64_t empty = 0;
  return mlir_new_type(
      tree, (mlir_type){TYPE_TENSOR, XRT_BOOL, .rank = 1, .dims = &empty, .is_token = true});
}

xrt_dtype mlir_dtype_named(const char *name, size_t n) {
  if (n == 5 && memcmp(name, "index", n) == 0) return XRT_I64;
  size_t skip = n > 2 && memcmp(name, "si", 2) == 0;
  for (int dtype = DTYPE_LAST_COMPLEX; dtype >= DTYPE_FIRST; dtype--) {
    const char *own = dtype_of((xrt_dtype)dtype)->name;
    if (strlen(own) == n - skip && memcmp(own, name + skip, n - skip) == 0) return (xrt_dtype)dtype;
  }
  return 0;
}

static bool is_packed(const mlir_type *type, size_t size) {
  size_t count = (size_t)mlir_element_count(type);
  return type->dtype == XRT_BOOL && size != count && size == (count + 7) / 8;
}

size_t mlir_blob_room(const mlir_type *type, size_t size) {
  size_t count = (size_t)mlir_element_count(type), width = xrt_dtype_size(type->dtype);
  if (is_packed(type, size)) return count;
  return size == width || size == count * width ? size : SIZE_MAX;
}

void mlir_take_blob(mlir_attr *attr, uint8_t *room, size_t size) {
  const dtype_info *info = dtype_of(attr->type->dtype);
  attr->data = room;
  if (is_packed(attr->type, size)) {
    for (size_t i = mlir_blob_room(attr->type, size); i--;) room[i] = room[i / 8] >> (i % 8) & 1;
    return;
  }
  attr->is_splat = size == (size_t)info->bytes;
  for (size_t i = 0; info->bits < 8 && i < size; i++)
    room[i] = info->bits == 1 ? room[i] != 0 : room[i] & ((1U << info->bits) - 1);
}

mlir_module mlir_module_of(mlir_region top, size_t n_values) {
  const mlir_op *only = top.ops.n == 1 ? top.ops.at[0] : NULL;
  bool is_wrapped = only && strcmp(only->name, "builtin.module") == 0 && only->regions.n == 1;
  return (mlir_module){is_wrapped ? only->regions.at[0] : top, n_values, NULL,
                       is_wrapped ? &only->attributes : NULL, NULL};
}

const mlir_attr *mlir_find(const mlir_attr *dictionary, const char *name) {
  if (!dictionary || dictionary->kind != ATTR_DICTIONARY) return NULL;
  vec_each (item, dictionary->items)
    if (strcmp(item->name, name) == 0) return item->value;
  return NULL;
}

const mlir_attr *mlir_at(const mlir_attr *list, size_t index) {
  bool present = list && list->kind == ATTR_LIST && index < list->items.n;
  return present ? list->items.at[index].value : NULL;
}

const char *mlir_string(const mlir_attr *attr) {
  return attr && attr->kind == ATTR_STRING ? attr->string : NULL;
}

size_t mlir_string_size(const mlir_attr *attr) {
  return attr->integer ? (size_t)attr->integer : strlen(attr->string);
}

static int tensor_integers(const mlir_attr *attr, int64_t *out, int capacity) {
  if (!attr->data || !dtype_is(attr->type->dtype, CLASS_BITS)) return -1;
  int64_t count = mlir_element_count(attr->type);
  if (count > capacity) return -1;
  xrt_dtype dtype = attr->type->dtype;
  int64_t step = attr->is_splat ? 0 : dtype_of(dtype)->bytes;
  for (int64_t i = 0; i < count; i++)
    out[i] = scalar_to_int(dtype, scalar_load(dtype, (const char *)attr->data + i * step));
  return (int)count;
}

int mlir_integers(const mlir_attr *attr, int64_t *out, int capacity) {
  if (attr && attr->kind == ATTR_ELEMENTS) return tensor_integers(attr, out, capacity);
  if (!attr || attr->kind != ATTR_LIST || attr->items.n > (size_t)capacity) return -1;
  vec_each (item, attr->items) {
    if (item->value->kind != ATTR_INTEGER) return -1;
    *out++ = item->value->integer;
  }
  return (int)attr->items.n;
}

int64_t mlir_element_count(const mlir_type *type) {
  int64_t count = 1;
  for (int k = 0; k < type->rank; k++) {
    if (type->dims[k] < 0 || __builtin_mul_overflow(count, type->dims[k], &count)) return -1;
  }
  return count <= EXPR_MAX_SIZE ? count : -1;
}

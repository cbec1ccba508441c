#include "reference/tensor.h"

#include <stdlib.h>
#include <string.h>

struct storage {
  size_t references;
  scalar elements[];
};

static bool is_small(const tensor *t) { return t->data == (const char *)&t->small; }

void tensor_release(tensor *t) {
  if (t->storage && --t->storage->references == 0) free(t->storage);
  t->storage = NULL;
  t->data = NULL;
}

xrt_error *tensor_allocate(tensor *t) {
  tensor_release(t);
  int64_t bytes = saturating_multiply(t->count, t->width);
  if (bytes <= (int64_t)sizeof t->small) {
    t->data = (char *)&t->small;
    return NULL;
  }
  if (bytes > EXPR_MAX_SIZE) return error_out_of_memory();
  t->storage = malloc(sizeof *t->storage + (size_t)bytes);
  if (!t->storage) return error_out_of_memory();
  t->storage->references = 1;
  t->data = (char *)t->storage->elements;
  return NULL;
}

void tensor_borrow(tensor *t, const void *data) {
  tensor_release(t);
  t->data = t->count ? (char *)data : (char *)&t->small; // an empty array may be at NULL
}

void tensor_share(tensor *t, const tensor *source) {
  tensor_release(t);
  t->small = source->small;
  t->data = is_small(source) ? (char *)&t->small : source->data;
  t->storage = source->storage;
  if (t->storage) t->storage->references++;
}

xrt_error *tensor_make_writable(tensor *t) {
  if (is_small(t) || (t->storage && t->storage->references == 1)) return NULL;
  const char *shared = t->data; // its other owner keeps it
  xrt_error *error = tensor_allocate(t);
  if (t->data) memcpy(t->data, shared, (size_t)(t->count * t->width));
  return error;
}

layout layout_of(const tensor *t) {
  layout l = {.rank = t->rank};
  int64_t stride = t->count != 0; // the other sizes of an empty tensor may overflow
  for (int axis = t->rank - 1; axis >= 0; axis--) {
    l.dims[axis] = t->dims[axis];
    l.strides[axis] = stride;
    stride *= t->dims[axis];
  }
  return l;
}

void layout_add_axes(layout *l, const tensor *t, const ir_axes *axes) {
  layout whole = layout_of(t);
  for (int k = 0; k < axes->n; k++) {
    l->dims[l->rank] = whole.dims[axes->at[k]];
    l->strides[l->rank++] = whole.strides[axes->at[k]];
  }
}

int64_t layout_count(const layout *l) {
  int64_t count = 1;
  for (int axis = 0; axis < l->rank; axis++) count = saturating_multiply(count, l->dims[axis]);
  return count;
}

void tensor_copy(tensor *t, const layout *to, const tensor *source, const layout *from) {
  cursor write = cursor_start(to);
  cursor read = cursor_start(from);
  for (int64_t left = layout_count(from); left > 0; left--)
    tensor_set(t, cursor_next(&write), tensor_get(source, cursor_next(&read)));
}

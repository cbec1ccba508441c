// The interpreter's values, and the walks over their elements.
#pragma once

#include "ir/ir.h"

// A dense array. Its type is fixed for a run, and its elements come and go. Tensors may share
// their elements, so only one that is fresh or made writable may be written.
typedef struct tensor {
  xrt_dtype dtype;
  int rank;
  const int64_t *dims;
  int64_t count, width; // of elements, and the bytes of one
  char *data;
  struct storage *storage; // counts references; NULL if `data` is borrowed, or is `small`
  scalar small;            // so that scalars need no allocation
} tensor;

XRT_MUST_USE xrt_error *tensor_allocate(tensor *t);
void tensor_borrow(tensor *t, const void *data);
void tensor_share(tensor *t, const tensor *source);
// Copies the elements, unless `t` alone has them.
XRT_MUST_USE xrt_error *tensor_make_writable(tensor *t);
// Does nothing to a tensor that has no elements now.
void tensor_release(tensor *t);

static inline scalar tensor_get(const tensor *t, int64_t i) {
  return scalar_load(t->dtype, t->data + i * t->width);
}

static inline void tensor_set(tensor *t, int64_t i, scalar value) {
  scalar_store(t->dtype, t->data + i * t->width, value);
}

// Picks elements of a tensor: index i stands for the one at offset + i . strides.
typedef struct layout {
  int rank;
  int64_t offset;
  int64_t dims[IR_MAX_RANK], strides[IR_MAX_RANK];
} layout;

// All of `t`, in its own order.
layout layout_of(const tensor *t);
// Appends these axes of `t` to `l`.
void layout_add_axes(layout *l, const tensor *t, const ir_axes *axes);
int64_t layout_count(const layout *l);

// Visits the positions of a layout in row-major order, and then starts over.
typedef struct cursor {
  const layout *layout;
  int64_t position;
  int64_t index[IR_MAX_RANK];
} cursor;

static inline cursor cursor_start(const layout *l) {
  return (cursor){.layout = l, .position = l->offset};
}

// Returns the position, and moves to the next.
static inline int64_t cursor_next(cursor *c) {
  const layout *l = c->layout;
  int64_t position = c->position;
  for (int axis = l->rank - 1; axis >= 0; axis--) {
    c->position += l->strides[axis];
    if (++c->index[axis] < l->dims[axis]) break;
    c->position -= l->strides[axis] * l->dims[axis];
    c->index[axis] = 0;
  }
  return position;
}

// Copies the elements of `source` that `from` picks to those of `t` that `to` picks.
void tensor_copy(tensor *t, const layout *to, const tensor *source, const layout *from);

// Sizes in a region that never runs may be absurd, so their arithmetic stops at the ends.
static inline int64_t saturating_multiply(int64_t a, int64_t b) {
  int64_t product;
  if (!__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
}

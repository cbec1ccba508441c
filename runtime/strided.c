#include "runtime/strided.h"

#include "runtime/buffer.h"

#include <string.h>

// A transposing copy goes in strips of this many columns, whose cache lines serve several rows.
enum { STRIP = 32 };

typedef strided_axis axis;

void dense_strides(strided_shape shape, int64_t *strides) {
  int64_t stride = (int64_t)shape.element_bytes;
  for (size_t i = shape.rank; i-- > 0;) {
    strides[i] = stride;
    stride *= shape.dims[i];
  }
}

bool strides_are_dense(strided_shape shape, const int64_t *strides) {
  int64_t expected = (int64_t)shape.element_bytes;
  for (size_t i = shape.rank; i-- > 0;) {
    if (shape.dims[i] != 1 && strides[i] != expected) return false;
    expected *= shape.dims[i];
  }
  return true;
}

size_t join_axes(strided_shape shape, const int64_t *to, const int64_t *from, axis *axes) {
  size_t count = 0;
  int64_t dense = (int64_t)shape.element_bytes;
  for (size_t i = shape.rank; i-- > 0;) {
    axis next = {shape.dims[i], to ? to[i] : dense, from ? from[i] : dense};
    dense *= next.size;
    if (next.size == 0) return 0;
    if (next.size == 1) continue;
    axis *inner = count ? &axes[count - 1] : NULL;
    if (inner && next.to == inner->to * inner->size && next.from == inner->from * inner->size)
      inner->size *= next.size;
    else
      axes[count++] = next;
  }
  while (count < 2) axes[count++] = (axis){.size = 1};
  return count;
}

// Inlined for each `bytes`, so that an element is one load and one store.
static inline __attribute__((always_inline)) void
copy_elements(char *to, const char *from, axis rows, axis columns, size_t bytes) {
  for (int64_t r = 0; r < rows.size; r++)
    for (int64_t c = 0; c < columns.size; c++)
      memcpy(to + r * rows.to + c * columns.to, from + r * rows.from + c * columns.from, bytes);
}

static void copy_strip(char *to, const char *from, axis rows, axis columns, size_t bytes) {
  switch (bytes) {
  case 1: copy_elements(to, from, rows, columns, 1); break;
  case 2: copy_elements(to, from, rows, columns, 2); break;
  case 4: copy_elements(to, from, rows, columns, 4); break;
  case 8: copy_elements(to, from, rows, columns, 8); break;
  default: copy_elements(to, from, rows, columns, bytes);
  }
}

static int64_t reach(axis a) { return (a.to < 0 ? -a.to : a.to) + (a.from < 0 ? -a.from : a.from); }

static void copy_plane(char *to, const char *from, axis rows, axis columns, size_t bytes) {
  if (columns.to == (int64_t)bytes && columns.from == (int64_t)bytes) {
    copy_strip(to, from, rows, (axis){.size = 1}, (size_t)columns.size * bytes);
    return;
  }
  int64_t width = reach(columns) > MEMORY_ALIGNMENT ? STRIP : columns.size;
  for (int64_t c = 0; c < columns.size; c += width) {
    axis strip = {columns.size - c < width ? columns.size - c : width, columns.to, columns.from};
    copy_strip(to + c * columns.to, from + c * columns.from, rows, strip, bytes);
  }
}

void strided_copy(strided_shape shape, void *to, const int64_t *to_strides, const void *from,
                  const int64_t *from_strides) {
  axis axes[BUFFER_MAX_RANK];
  size_t count = join_axes(shape, to_strides, from_strides, axes);
  if (count == 0) return;
  int64_t planes = 1;
  for (size_t i = 2; i < count; i++) planes *= axes[i].size;
  for (int64_t plane = 0; plane < planes; plane++) {
    int64_t to_offset = 0, from_offset = 0, rest = plane;
    for (size_t i = 2; i < count; i++) {
      to_offset += rest % axes[i].size * axes[i].to;
      from_offset += rest % axes[i].size * axes[i].from;
      rest /= axes[i].size;
    }
    copy_plane((char *)to + to_offset, (const char *)from + from_offset, axes[1], axes[0],
               shape.element_bytes);
  }
}

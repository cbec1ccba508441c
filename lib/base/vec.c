#include "base/vec.h"

#include <stdio.h>
#include <string.h>

void *vec_reserve(arena *a, void *items, size_t count, size_t *capacity, size_t item_size) {
  if (count < *capacity) return items;
  *capacity = count ? 2 * count : 4;
  void *larger = arena_alloc(a, *capacity * item_size);
  return count ? memcpy(larger, items, count * item_size) : larger;
}

void text_add(text *t, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  if (t->n + length >= t->capacity) {
    t->capacity = 2 * (t->n + length) + 32;
    t->at = memcpy(arena_alloc(t->arena, t->capacity), text_string(t), t->n);
  }
  va_start(arguments, format);
  vsnprintf(t->at + t->n, length + 1, format, arguments);
  va_end(arguments);
  t->n += length;
}

// Growable arrays and strings in an arena. Both start as {0}.
#pragma once

#include "base/arena.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define VEC(type)                                                                                  \
  struct {                                                                                         \
    type *at;                                                                                      \
    size_t n, capacity;                                                                            \
  }

// `v` is evaluated several times, and the new item must not be computed by pushing to `v`.
#define vec_push(a, v, ...)                                                                        \
  do {                                                                                             \
    (v)->at = vec_reserve(a, (v)->at, (v)->n, &(v)->capacity, sizeof *(v)->at);                    \
    (v)->at[(v)->n] = (__VA_ARGS__);                                                               \
    (v)->n++;                                                                                      \
  } while (0)

// Declares `item`, which points to each element of an {at, n} list in turn.
#define vec_each(item, v)                                                                          \
  for (__typeof__(*(v).at) *item = (v).at; item && item != (v).at + (v).n; item++)

// Makes room for one more item.
void *vec_reserve(arena *a, void *items, size_t count, size_t *capacity, size_t item_size);

// Starts as {.arena = a}.
typedef struct text {
  arena *arena;
  char *at;
  size_t n, capacity;
} text;

void text_add(text *t, const char *format, ...) PRINTF_LIKE(2);
static inline const char *text_string(const text *t) { return t->at ? t->at : ""; }

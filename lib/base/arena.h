// Memory that is freed all at once.
//
// A compiler makes small allocations everywhere, and checking each would bury its logic. So
// arena_alloc never returns NULL: when the system refuses, it draws on a reserve of address space
// and marks the reserve as tapped. Builders stop building once that has happened, and the pipeline
// reports it after the pass. Whatever is as large as a user's tensor takes arena_try_alloc.
//
// The reserve has to last until the end of that pass. So it grows with the program and with the
// largest arena, and what an arena frees is used again.
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct reserve {
  char *base;
  size_t size, used;
  struct arena_chunk *spare; // that arenas have given back
  bool tapped;
} reserve;

XRT_MUST_USE xrt_error *reserve_open(reserve *r);
// Makes it at least that large, or else taps it. `r` may be NULL.
void reserve_grow(reserve *r, size_t size);
// Arenas may outlive a reserve only if it is untapped, and then take no more.
void reserve_close(reserve *r);

// Starts as {.reserve = r}.
typedef struct arena {
  reserve *reserve;
  struct arena_chunk *chunks;
  char *next, *end;
  size_t total; // bytes in its chunks, but for those of tensors
} arena;

// Zeroed, and aligned for any scalar.
void *arena_alloc(arena *a, size_t size) __attribute__((returns_nonnull));
// The same, but NULL when memory runs out.
void *arena_try_alloc(arena *a, size_t size);
void *arena_copy(arena *a, const void *data, size_t size) __attribute__((returns_nonnull));
char *arena_format(arena *a, const char *format, ...) PRINTF_LIKE(2);
// Frees everything. The arena can be used again.
void arena_free(arena *a);

// An empty arena on the same reserve, for what a pass needs only while it runs.
static inline arena arena_scratch(const arena *a) { return (arena){.reserve = a->reserve}; }

#define arena_new(a, type, count) ((type *)arena_alloc(a, sizeof(type) * (count)))

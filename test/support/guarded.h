// Memory next to a page that cannot be touched, so that a stray access faults at once.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct guarded {
  char *data;
  size_t size;
  char *mapping;
  size_t mapped;
} guarded;

// The bytes end at a guard page, or else start at one. `data` is NULL if memory ran out.
guarded guarded_allocate(size_t size, bool at_end);
// Whether the slack on the side away from the guard is as it was.
bool guarded_is_intact(const guarded *g);
void guarded_free(guarded *g);

// A multiple of the page size.
size_t guarded_round_up(size_t size);
// The block that was allocated with these bytes at its end.
guarded guarded_ending_with(void *data, size_t size);

// Keeps freed blocks, since mapping one costs far more than a small call does. Zero is empty.
typedef struct guarded_pool {
  guarded kept[256];
  size_t count;
} guarded_pool;

// As guarded_allocate and guarded_free.
guarded guarded_take(guarded_pool *pool, size_t size, bool at_end);
void guarded_give(guarded_pool *pool, guarded *g);
void guarded_pool_free(guarded_pool *pool);

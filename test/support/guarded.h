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

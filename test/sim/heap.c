#include "heap.h"

#include <stdlib.h>

Allocation heap[SLOT_COUNT];

// Slots are taken in turn, so that a stale address stays invalid for as long as possible.
CUdeviceptr heap_reserve(size_t size, SlotState state) {
  static uint64_t next;
  for (int tries = 0; tries < SLOT_COUNT; tries++) {
    uint64_t slot = next++ % SLOT_COUNT;
    if (heap[slot].state != SLOT_FREE || heap[slot].bytes) continue;
    heap[slot] = (Allocation){.state = state, .size = size};
    return HEAP_BASE + (slot << SLOT_SHIFT) + SLOT_START;
  }
  return 0;
}

bool heap_map(Allocation *allocation) {
  heap_unmap(allocation);
  allocation->bytes = calloc(2, allocation->size + 1);
  allocation->written = allocation->bytes ? allocation->bytes + allocation->size : NULL;
  return allocation->bytes;
}

void heap_unmap(Allocation *allocation) {
  free(allocation->bytes);
  free(allocation->writers);
  allocation->writers = NULL;
  allocation->bytes = allocation->written = NULL;
}

typedef struct {
  uint8_t *start;
  size_t size;
} Pinned;

static Pinned *pinned;
static size_t pinned_count;

void pinned_add(void *start, size_t size) { *APPEND(pinned, pinned_count) = (Pinned){start, size}; }

bool pinned_remove(void *start) {
  for (size_t i = 0; i < pinned_count; i++) {
    if (pinned[i].start != start) continue;
    pinned[i] = pinned[--pinned_count];
    return true;
  }
  return false;
}

void *pinned_find(uint64_t address, size_t size) {
  for (size_t i = 0; i < pinned_count; i++) {
    uint64_t offset = address - (uintptr_t)pinned[i].start;
    if (size <= pinned[i].size && offset <= pinned[i].size - size) return pinned[i].start + offset;
  }
  return NULL;
}

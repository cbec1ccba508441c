// A hash table in an arena, used as a map from integers or as a set of interned objects.
#pragma once

#include "base/arena.h"

#include <stdint.h>

// Starts as {.arena = a}.
typedef struct table {
  arena *arena;
  struct table_entry *entries;
  size_t n, capacity;
} table;

// As a map. A key is an integer or an address; an absent key gives NULL, which is no valid value.
void *table_get(const table *t, uint64_t key);
void table_put(table *t, uint64_t key, const void *value);

// As a set. `table_find` returns the member with this hash that is `equal` to `probe`, or NULL.
typedef bool table_equal(const void *member, const void *probe);
void *table_find(const table *t, uint64_t hash, table_equal *equal, const void *probe);
void table_insert(table *t, uint64_t hash, const void *member);

static inline uint64_t hash_mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15U + 1;
  return hash ^ (hash >> 29);
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);

#include "base/table.h"

#include <string.h>

struct table_entry {
  uint64_t key;
  const void *value; // NULL in an empty entry
};

// The entry that holds a match, or else the empty one that ends the search.
static struct table_entry *search(const table *t, uint64_t key, table_equal *equal,
                                  const void *probe) {
  for (size_t i = hash_mix(0, key);; i++) {
    struct table_entry *entry = &t->entries[i & (t->capacity - 1)];
    if (!entry->value || (entry->key == key && (!equal || equal(entry->value, probe))))
      return entry;
  }
}

static bool never_equal(const void *member, const void *probe) {
  (void)member, (void)probe;
  return false;
}

static void make_room(table *t) {
  if (2 * t->n < t->capacity) return;
  table old = *t;
  t->capacity = old.capacity ? 2 * old.capacity : 16;
  t->entries = arena_new(t->arena, struct table_entry, t->capacity);
  for (size_t i = 0; i < old.capacity; i++)
    if (old.entries[i].value) *search(t, old.entries[i].key, never_equal, NULL) = old.entries[i];
}

static void store(table *t, uint64_t key, const void *value, table_equal *equal) {
  make_room(t);
  struct table_entry *entry = search(t, key, equal, NULL);
  t->n += !entry->value;
  *entry = (struct table_entry){key, value};
}

void *table_find(const table *t, uint64_t hash, table_equal *equal, const void *probe) {
  return t->n ? (void *)search(t, hash, equal, probe)->value : NULL;
}

void table_insert(table *t, uint64_t hash, const void *member) {
  store(t, hash, member, never_equal);
}

void *table_get(const table *t, uint64_t key) { return table_find(t, key, NULL, NULL); }

void table_put(table *t, uint64_t key, const void *value) { store(t, key, value, NULL); }

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
  for (size_t i = 0; i < size; i += 8) {
    uint64_t word = 0;
    memcpy(&word, (const char *)data + i, size - i < 8 ? size - i : 8);
    hash = hash_mix(hash, word);
  }
  return hash_mix(hash, size);
}

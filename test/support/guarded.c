#include "guarded.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FILLER = 0x5B };

static size_t page_size(void) { return (size_t)getpagesize(); }

size_t guarded_round_up(size_t size) {
  return (size + page_size() - 1) / page_size() * page_size();
}

static size_t mapped_for(size_t size) { return guarded_round_up(size) + 2 * page_size(); }

static guarded place(char *mapping, size_t size, bool at_end) {
  size_t usable = guarded_round_up(size);
  char *first = memset(mapping + page_size(), FILLER, usable);
  return (guarded){first + (at_end ? usable - size : 0), size, mapping, mapped_for(size)};
}

guarded guarded_allocate(size_t size, bool at_end) {
  size_t usable = guarded_round_up(size);
  char *mapping = mmap(NULL, mapped_for(size), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return (guarded){0};
  if (usable && mprotect(mapping + page_size(), usable, PROT_READ | PROT_WRITE) != 0)
    return (guarded){.mapping = mapping, .mapped = mapped_for(size)};
  return place(mapping, size, at_end);
}

guarded guarded_ending_with(void *data, size_t size) {
  char *end = (char *)data + size + page_size();
  return (guarded){data, size, end - mapped_for(size), mapped_for(size)};
}

static bool is_filler(const char *first, const char *end) {
  return first == end ||
         (*first == FILLER && memcmp(first, first + 1, (size_t)(end - first) - 1) == 0);
}

bool guarded_is_intact(const guarded *g) {
  return is_filler(g->mapping + page_size(), g->data) &&
         is_filler(g->data + g->size, g->mapping + g->mapped - page_size());
}

void guarded_free(guarded *g) {
  if (g->mapping) munmap(g->mapping, g->mapped);
  *g = (guarded){0};
}

// The pool

static guarded remove_kept(guarded_pool *pool, size_t i) {
  guarded g = pool->kept[i];
  memmove(&pool->kept[i], &pool->kept[i + 1], (--pool->count - i) * sizeof g);
  return g;
}

guarded guarded_take(guarded_pool *pool, size_t size, bool at_end) {
  size_t mapped = mapped_for(size);
  for (size_t i = pool->count; i-- > 0;)
    if (pool->kept[i].mapped == mapped) return place(remove_kept(pool, i).mapping, size, at_end);
  return guarded_allocate(size, at_end);
}

void guarded_give(guarded_pool *pool, guarded *g) {
  if (pool->count == sizeof pool->kept / sizeof *pool->kept) {
    guarded oldest = remove_kept(pool, 0);
    guarded_free(&oldest);
  }
  if (!g->data) guarded_free(g);
  if (g->data) pool->kept[pool->count++] = *g;
  *g = (guarded){0};
}

void guarded_pool_free(guarded_pool *pool) {
  while (pool->count) guarded_free(&pool->kept[--pool->count]);
}

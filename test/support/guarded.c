#include "guarded.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FILLER = 0x5B };

static size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

guarded guarded_allocate(size_t size, bool at_end) {
  size_t page = page_size();
  size_t usable = (size + page - 1) / page * page;
  char *mapping = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return (guarded){0};
  guarded g = {.size = size, .mapping = mapping, .mapped = usable + 2 * page};
  if (usable && mprotect(mapping + page, usable, PROT_READ | PROT_WRITE) != 0) return g;
  memset(mapping + page, FILLER, usable);
  g.data = mapping + page + (at_end ? usable - size : 0);
  return g;
}

static bool is_filler(const char *first, const char *end) {
  while (first < end && *first == FILLER) first++;
  return first == end;
}

bool guarded_is_intact(const guarded *g) {
  return is_filler(g->mapping + page_size(), g->data) &&
         is_filler(g->data + g->size, g->mapping + g->mapped - page_size());
}

void guarded_free(guarded *g) {
  if (g->mapping) munmap(g->mapping, g->mapped);
  *g = (guarded){0};
}

#include "base/arena.h"

#include "base/sanitizer.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { LEAST_RESERVE = 256 << 20, SMALLEST_CHUNK = 4 << 10, LARGEST_CHUNK = 1 << 20 };

typedef struct arena_chunk {
  alignas(max_align_t) struct arena_chunk *previous;
  size_t borrowed; // its size, if it is the reserve's
} arena_chunk;

static size_t aligned(size_t size) {
  size_t unit = alignof(max_align_t);
  return size ? (size + unit - 1) / unit * unit : unit;
}

// The reserve

xrt_error *reserve_open(reserve *r) {
  void *base = mmap(NULL, LEAST_RESERVE, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  *r = (reserve){.base = base == MAP_FAILED ? NULL : base, .size = LEAST_RESERVE};
  return r->base ? NULL : error_out_of_memory();
}

void reserve_close(reserve *r) {
  if (r->base) sanitizer_allow(r->base, r->used);
  if (r->base) munmap(r->base, r->size);
  r->base = NULL;
}

// Until it is tapped, nothing points into it.
void reserve_grow(reserve *r, size_t size) {
  if (size <= LEAST_RESERVE || !r || !r->base || r->tapped || size <= r->size) return;
  size = (size + size / 2) / LARGEST_CHUNK * LARGEST_CHUNK;
  void *base = mremap(r->base, r->size, size, MREMAP_MAYMOVE);
  if (base == MAP_FAILED)
    r->tapped = true;
  else
    *r = (reserve){.base = base, .size = size};
}

// NULL if it has run dry.
static arena_chunk *reserve_lend(reserve *r, size_t size) {
  r->tapped = true;
  for (arena_chunk **link = &r->spare, *chunk; (chunk = *link); link = &chunk->previous) {
    if (chunk->borrowed < size || chunk->borrowed / 2 > size) continue;
    *link = chunk->previous;
    sanitizer_allow(chunk + 1, chunk->borrowed);
    memset(chunk + 1, 0, size);
    return chunk;
  }
  size_t left = r->size - r->used;
  if (size >= left || sizeof(arena_chunk) + aligned(size) > left) return NULL;
  arena_chunk *chunk = (arena_chunk *)(r->base + r->used);
  chunk->borrowed = aligned(size);
  r->used += sizeof *chunk + chunk->borrowed;
  return chunk;
}

// Arenas

static char *add_chunk(arena *a, size_t size, bool may_borrow) {
  arena_chunk *chunk = calloc(1, sizeof *chunk + size);
  if (!chunk && may_borrow && a->reserve && a->reserve->base)
    chunk = reserve_lend(a->reserve, size);
  if (!chunk) return NULL;
  chunk->previous = a->chunks;
  a->chunks = chunk;
  return (char *)(chunk + 1);
}

// A list or a table doubles, so the next request may be as large as all those before it.
static void count_bytes(arena *a, size_t size) {
  a->total += size;
  reserve_grow(a->reserve, 2 * a->total);
}

static void *allocate(arena *a, size_t size, bool may_borrow) {
  if (size > PTRDIFF_MAX / 2) return NULL;
  size_t room = aligned(size + UNDER_ASAN); // a gap lets the sanitizer see an overrun
  if (!a->next || room > (size_t)(a->end - a->next)) {
    size_t chunk = a->total < LARGEST_CHUNK ? a->total + SMALLEST_CHUNK : LARGEST_CHUNK;
    if (room > chunk / 4) {
      if (may_borrow) count_bytes(a, size);
      return add_chunk(a, size, may_borrow);
    }
    char *fresh = add_chunk(a, chunk, may_borrow);
    if (!fresh) return NULL;
    count_bytes(a, chunk);
    sanitizer_forbid(fresh, chunk);
    a->next = fresh;
    a->end = fresh + chunk;
  }
  sanitizer_allow(a->next, size);
  a->next += room;
  return a->next - room;
}

void *arena_try_alloc(arena *a, size_t size) { return allocate(a, size, false); }

void *arena_alloc(arena *a, size_t size) {
  void *memory = allocate(a, size, true);
  // The system has refused, and since then one pass has used up the whole reserve.
  if (!memory) abort();
  return memory;
}

void *arena_copy(arena *a, const void *data, size_t size) {
  void *copy = arena_alloc(a, size);
  return size ? memcpy(copy, data, size) : copy;
}

char *arena_format(arena *a, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *string = arena_alloc(a, size);
  va_start(arguments, format);
  vsnprintf(string, size, format, arguments);
  va_end(arguments);
  return string;
}

void arena_free(arena *a) {
  while (a->chunks) {
    arena_chunk *chunk = a->chunks;
    a->chunks = chunk->previous;
    if (chunk->borrowed) {
      chunk->previous = a->reserve->spare;
      a->reserve->spare = chunk;
    } else {
      free(chunk);
    }
  }
  *a = arena_scratch(a);
}

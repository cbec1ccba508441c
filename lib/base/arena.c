#include "base/arena.h"

#include "base/sanitizer.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { RESERVE_BYTES = 256 << 20, SMALLEST_CHUNK = 4 << 10, LARGEST_CHUNK = 1 << 20 };

struct arena_chunk {
  alignas(max_align_t) struct arena_chunk *previous;
};

xrt_error *reserve_open(reserve *r) {
  void *base = mmap(NULL, RESERVE_BYTES, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  *r = (reserve){.base = base == MAP_FAILED ? NULL : base};
  return r->base ? NULL : error_out_of_memory();
}

void reserve_close(reserve *r) {
  if (r->base) munmap(r->base, RESERVE_BYTES);
  r->base = NULL;
}

static size_t aligned(size_t size) {
  size_t unit = alignof(max_align_t);
  return size ? (size + unit - 1) / unit * unit : unit;
}

static char *add_chunk(arena *a, size_t size) {
  struct arena_chunk *chunk = calloc(1, sizeof *chunk + size);
  if (!chunk) return NULL;
  chunk->previous = a->chunks;
  a->chunks = chunk;
  a->total += size;
  return (char *)(chunk + 1);
}

void *arena_try_alloc(arena *a, size_t size) {
  if (size > PTRDIFF_MAX / 2) return NULL;
  size_t room = aligned(size + UNDER_ASAN); // a gap lets the sanitizer see an overrun
  if (!a->next || room > (size_t)(a->end - a->next)) {
    size_t chunk = a->total < LARGEST_CHUNK ? a->total + SMALLEST_CHUNK : LARGEST_CHUNK;
    if (room > chunk / 4) return add_chunk(a, size);
    char *fresh = add_chunk(a, chunk);
    if (!fresh) return NULL;
    sanitizer_forbid(fresh, chunk);
    a->next = fresh;
    a->end = fresh + chunk;
  }
  sanitizer_allow(a->next, size);
  a->next += room;
  return a->next - room;
}

void *arena_alloc(arena *a, size_t size) {
  void *memory = arena_try_alloc(a, size);
  if (memory) return memory;
  reserve *r = a->reserve;
  // The limits on a program's size keep what one pass can ask for below the reserve.
  if (!r || !r->base || size > RESERVE_BYTES - r->used) abort();
  r->tapped = true;
  memory = r->base + r->used;
  r->used += aligned(size);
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
    struct arena_chunk *chunk = a->chunks;
    a->chunks = chunk->previous;
    free(chunk);
  }
  *a = arena_scratch(a);
}

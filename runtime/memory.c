// Sizes are rounded up to classes, four to each doubling. A class keeps its free blocks in a row of
// atomic slots. There is no lock, so a fork can leave none held.
#include "runtime/memory.h"

#include "base/sanitizer.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
  MAX_BITS = 56,
  CLASS_COUNT = 4 * (MAX_BITS - 7),
  SLOTS = 32,
  MAPPED_BYTES = 64 << 10, // larger blocks have a mapping each, and count towards the limit
  HUGE_PAGE = 2 << 20,
  L1_PERIOD = 4096, // addresses this far apart compete for one set of the L1 cache
  STAGGER = 17 * MEMORY_ALIGNMENT,
  MAX_CACHED_BYTES = 1 << 30,
};

struct memory_pool {
  xrt_client_options options;
  atomic_size_t held;
  size_t limit; // of cached_bytes
  atomic_size_t cached_bytes;
  atomic_size_t mappings_made;
  atomic_size_t next_victim;
  _Atomic(void *) slots[CLASS_COUNT][SLOTS];
};

// Classes: 64, 128, 192, 256, then 320, 384, 448, 512, then 640 and so on.

static size_t class_of(size_t size) {
  size_t last = size ? size - 1 : 0;
  if (last < 256) return last / 64;
  size_t shift = 61 - (size_t)__builtin_clzll(last);
  return 4 * (shift - 6) + (last >> shift);
}

static size_t class_bytes(size_t size_class) {
  return size_class < 4 ? 64 * (size_class + 1) : (size_class % 4 + 5) << (size_class / 4 + 5);
}

static bool is_mapped(size_t bytes) { return bytes > MAPPED_BYTES; }

// Blocks from the system

static size_t mapping_bytes(size_t bytes) {
  size_t page = (size_t)getpagesize();
  return (bytes + L1_PERIOD + page - 1) / page * page;
}

static char *map_pages(size_t length) {
  void *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? NULL : start;
}

static char *map_huge_pages(size_t length) {
  char *wide = map_pages(length + HUGE_PAGE);
  if (!wide) return NULL;
  size_t lead = -(uintptr_t)wide % HUGE_PAGE;
  if (lead) munmap(wide, lead);
  munmap(wide + lead + length, HUGE_PAGE - lead);
  madvise(wide + lead, length, MADV_HUGEPAGE);
  return wide + lead;
}

// A kernel walks several tensors in step, so mappings start their blocks at different offsets.
static void *from_system(memory_pool *pool, size_t bytes) {
  if (!is_mapped(bytes)) return aligned_alloc(MEMORY_ALIGNMENT, bytes);
  size_t length = mapping_bytes(bytes);
  char *start = bytes < HUGE_PAGE ? map_pages(length) : map_huge_pages(length);
  return start ? start + atomic_fetch_add(&pool->mappings_made, 1) * STAGGER % L1_PERIOD : NULL;
}

static void *allocate(memory_pool *pool, size_t bytes) {
  const xrt_client_options *o = &pool->options;
  if (!memory_charge(pool, bytes)) return NULL;
  void *block = o->allocate ? o->allocate(o->allocator_context, bytes, MEMORY_ALIGNMENT)
                            : from_system(pool, bytes);
  if (!block) memory_refund(pool, bytes);
  return block;
}

static void deallocate(memory_pool *pool, void *block, size_t bytes) {
  sanitizer_allow(block, bytes);
  memory_refund(pool, bytes);
  if (pool->options.deallocate)
    pool->options.deallocate(pool->options.allocator_context, block, bytes);
  else if (is_mapped(bytes))
    munmap((char *)block - (uintptr_t)block % L1_PERIOD, mapping_bytes(bytes));
  else
    free(block);
}

// The cache

static void *pop(memory_pool *pool, size_t size_class) {
  for (size_t i = 0; i < SLOTS; i++) {
    _Atomic(void *) *slot = &pool->slots[size_class][i];
    if (!atomic_load_explicit(slot, memory_order_relaxed)) continue;
    void *block = atomic_exchange(slot, NULL);
    if (!block) continue;
    if (is_mapped(class_bytes(size_class)))
      atomic_fetch_sub(&pool->cached_bytes, class_bytes(size_class));
    return block;
  }
  return NULL;
}

static bool push(memory_pool *pool, size_t size_class, void *block) {
  for (size_t i = 0; i < SLOTS; i++) {
    _Atomic(void *) *slot = &pool->slots[size_class][i];
    void *empty = NULL;
    if (!atomic_load_explicit(slot, memory_order_relaxed) &&
        atomic_compare_exchange_strong(slot, &empty, block))
      return true;
  }
  return false;
}

static void flush_class(memory_pool *pool, size_t size_class) {
  for (void *block; (block = pop(pool, size_class));)
    deallocate(pool, block, class_bytes(size_class));
}

static void flush(memory_pool *pool) {
  for (size_t size_class = 0; size_class < CLASS_COUNT; size_class++) flush_class(pool, size_class);
}

// Evicts the other classes in turn, so that sizes which are no longer used give way to those that
// are. False if that is not enough.
static bool make_room(memory_pool *pool, size_t size_class) {
  for (size_t tried = 0; atomic_load(&pool->cached_bytes) > pool->limit; tried++) {
    if (tried == CLASS_COUNT) return false;
    size_t victim = atomic_fetch_add(&pool->next_victim, 1) % CLASS_COUNT;
    if (victim != size_class && is_mapped(class_bytes(victim))) flush_class(pool, victim);
  }
  return true;
}

static bool keep(memory_pool *pool, size_t size_class, void *block) {
  size_t bytes = class_bytes(size_class);
  if (bytes > pool->limit) return false;
  sanitizer_forbid(block, bytes);
  if (!is_mapped(bytes)) return push(pool, size_class, block);
  atomic_fetch_add(&pool->cached_bytes, bytes);
  if (make_room(pool, size_class) && push(pool, size_class, block)) return true;
  atomic_fetch_sub(&pool->cached_bytes, bytes);
  return false;
}

// The pool

xrt_error *memory_pool_create(memory_pool **out) {
  *out = calloc(1, sizeof **out);
  if (!*out) return error_out_of_memory();
  size_t eighth_of_ram = (size_t)sysconf(_SC_PHYS_PAGES) / 8 * (size_t)getpagesize();
  (*out)->limit = eighth_of_ram < MAX_CACHED_BYTES ? eighth_of_ram : MAX_CACHED_BYTES;
  return NULL;
}

void memory_pool_destroy(memory_pool *pool) {
  if (pool) flush(pool);
  free(pool);
}

void memory_pool_configure(memory_pool *pool, const xrt_client_options *options) {
  pool->options = *options;
}

void memory_pool_set_limit(memory_pool *pool, size_t bytes) { pool->limit = bytes; }

size_t memory_pool_cached(const memory_pool *pool) { return atomic_load(&pool->cached_bytes); }

void *memory_take(memory_pool *pool, size_t size) {
  if (size > (size_t)1 << MAX_BITS) return NULL;
  size_t size_class = class_of(size);
  size_t bytes = class_bytes(size_class);
  char *block = pop(pool, size_class);
  if (!block) block = allocate(pool, bytes);
  if (!block) {
    flush(pool);
    block = allocate(pool, bytes);
  }
  if (!block) return NULL;
  sanitizer_allow(block, size);
  sanitizer_forbid(block + size, bytes - size);
  return block;
}

void memory_give(memory_pool *pool, void *block, size_t size) {
  if (block && !keep(pool, class_of(size), block)) memory_discard(pool, block, size);
}

void memory_discard(memory_pool *pool, void *block, size_t size) {
  if (block) deallocate(pool, block, class_bytes(class_of(size)));
}

// The memory limit

size_t memory_held(const memory_pool *pool) { return atomic_load(&pool->held); }

bool memory_charge(memory_pool *pool, size_t size) {
  size_t limit = pool->options.memory_limit ? pool->options.memory_limit : SIZE_MAX;
  for (size_t held = memory_held(pool); size <= limit - held;)
    if (atomic_compare_exchange_weak(&pool->held, &held, held + size)) return true;
  return false;
}

void memory_refund(memory_pool *pool, size_t size) { atomic_fetch_sub(&pool->held, size); }

xrt_error *memory_refusal(const memory_pool *pool, size_t size) {
  if (!pool->options.memory_limit)
    return error_new(XRT_OUT_OF_MEMORY, "out of memory for a buffer of %zu bytes", size);
  return error_new(XRT_OUT_OF_MEMORY,
                   "out of memory for a buffer of %zu bytes: the client holds %zu, and its "
                   "memory limit is %zu",
                   size, memory_held(pool), pool->options.memory_limit);
}

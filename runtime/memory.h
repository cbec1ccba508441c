// Blocks for tensors. Freed blocks are kept for reuse, up to a limit, so that a call which makes
// new results takes no page faults.
#pragma once

#include "base/error.h"

enum { MEMORY_ALIGNMENT = 64 };

typedef struct memory_pool memory_pool;

XRT_MUST_USE xrt_error *memory_pool_create(memory_pool **out);
void memory_pool_destroy(memory_pool *pool);
// The most bytes of large blocks to keep: by default 1 GiB, or an eighth of RAM if that is less.
// Set it before threads share the pool.
void memory_pool_set_limit(memory_pool *pool, size_t bytes);
// The bytes of large blocks that are being kept.
size_t memory_pool_cached(const memory_pool *pool);

// Any thread may call these. A block is aligned, is not zeroed, and is NULL only when memory has
// run out, whatever its size. Large blocks ask for huge pages.
void *memory_take(memory_pool *pool, size_t size);
// `size` is what was asked for. `block` may be NULL.
void memory_give(memory_pool *pool, void *block, size_t size);
// The same, but straight back to the system.
void memory_discard(void *block, size_t size);

// Allocating device memory, at once or in a stream's order, and page-locked host memory.
#include <inttypes.h>
#include <stdlib.h>

#include "driver.h"

enum { RELEASE_THRESHOLD = 4, MAX_IDLE = 256 };

struct Pool {
  char unused;
};

// An address that was freed in a stream. As on the device, the next request of its size may get it.
typedef struct {
  CUdeviceptr address;
  Mark freed;
} Idle;

static Pool default_pool;
static Idle idle[MAX_IDLE];
static size_t idle_count;

static CUdeviceptr take_idle(size_t i) {
  CUdeviceptr address = idle[i].address;
  memmove(&idle[i], &idle[i + 1], (--idle_count - i) * sizeof *idle);
  return address;
}

static CUdeviceptr reuse(size_t size, const Stream *stream) {
  for (size_t i = idle_count; i--;)
    if (heap_slot(idle[i].address)->size == size &&
        (idle[i].freed.stream == stream || is_reached(idle[i].freed)))
      return take_idle(i);
  return 0;
}

static CUresult reserve(CUdeviceptr *out, size_t size, const Stream *stream) {
  int64_t available = driver.memory - driver.count.live_bytes;
  if (available < 0 || size > (size_t)available || size > SLOT_START)
    return CUDA_ERROR_OUT_OF_MEMORY;
  *out = stream && !stream->capture ? reuse(size, stream) : 0;
  if (!*out) *out = heap_reserve(size, SLOT_LIVE);
  if (!*out) return CUDA_ERROR_OUT_OF_MEMORY;
  heap_slot(*out)->state = SLOT_LIVE;
  heap_slot(*out)->device = current_device();
  driver.count.allocations++;
  driver.count.live_allocations++;
  driver.count.live_bytes += (int64_t)size;
  return CUDA_SUCCESS;
}

static CUresult retire(CUdeviceptr address, SlotState state) {
  Allocation *allocation = heap_slot(address);
  if (!allocation || allocation->state != SLOT_LIVE || heap_offset(address))
    return refuse(CUDA_ERROR_INVALID_VALUE, "%#" PRIx64 " is not a live allocation", address);
  allocation->state = state;
  driver.count.live_allocations--;
  driver.count.live_bytes -= (int64_t)allocation->size;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *out, size_t size) {
  ENTER(NEEDS_CONTEXT);
  TRY(outside_capture());
  if (!size) return refuse(CUDA_ERROR_INVALID_VALUE, "the size is 0");
  TRY(reserve(out, size, NULL));
  if (heap_map(heap_slot(*out))) return CUDA_SUCCESS;
  retire(*out, SLOT_FREE);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  ENTER(NEEDS_CONTEXT);
  if (!address) return CUDA_SUCCESS;
  TRY(outside_capture());
  finish_all();
  TRY(retire(address, SLOT_FREE));
  heap_unmap(heap_slot(address));
  return driver.sticky;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
  ENTER(NEEDS_CONTEXT);
  *total = driver.memory;
  *available = driver.count.live_bytes < driver.memory ? *total - driver.count.live_bytes : 0;
  return CUDA_SUCCESS;
}

// In a stream's order: the bytes exist only between the two points in the stream.

static CUresult run_map(const Work *work) {
  if (heap_map(heap_slot(work->to))) return CUDA_SUCCESS;
  return complain(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot hold the device's memory");
}

static CUresult run_unmap(const Work *work) {
  Allocation *allocation = heap_slot(work->to);
  if (!allocation->bytes && !driver.sticky)
    return complain(CUDA_ERROR_ILLEGAL_ADDRESS,
                    "a stream frees %#" PRIx64 " before it is allocated", work->to);
  heap_unmap(allocation);
  return CUDA_SUCCESS;
}

static CUresult check_pool(const Pool *pool) {
  if (!driver.pools) return CUDA_ERROR_NOT_SUPPORTED;
  return pool == &default_pool ? CUDA_SUCCESS : handle_check(POOL, pool);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *out, size_t size, Pool *pool, Stream *stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_pool(pool));
  TRY(resolve_stream(&stream));
  if (!size) return refuse(CUDA_ERROR_INVALID_VALUE, "the size is 0");
  TRY(reserve(out, size, stream));
  submit(stream, &(Work){.run = run_map, .to = *out});
  return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *out, size_t size, Stream *stream) {
  return cuMemAllocFromPoolAsync(out, size, &default_pool, stream);
}

static bool was_allocated_in(const Graph *graph, CUdeviceptr address) {
  for (size_t i = 0; i < graph->node_count; i++)
    if (graph->nodes[i].run == run_map && graph->nodes[i].to == address) return true;
  return false;
}

CUresult cuMemFreeAsync(CUdeviceptr address, Stream *stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&stream));
  if (stream->capture && !was_allocated_in(stream->capture, address))
    return refuse(CUDA_ERROR_INVALID_VALUE, "a capture can free only what it allocated");
  TRY(retire(address, stream->capture ? SLOT_GRAPH : SLOT_POOLED));
  submit(stream, &(Work){.run = run_unmap, .to = address});
  if (stream->capture) return CUDA_SUCCESS;
  if (idle_count == MAX_IDLE) heap_slot(take_idle(0))->state = SLOT_FREE;
  idle[idle_count++] = (Idle){address, end_of(stream)};
  return CUDA_SUCCESS;
}

// Pools hold no memory back, so there is nothing to trim.

CUresult cuMemPoolCreate(Pool **out, const void *properties) {
  ENTER(NEEDS_INIT);
  TRY(check_pool(&default_pool));
  const int pinned_here[22] = {1, 0, 1, current_device()};
  if (memcmp(properties, pinned_here, sizeof pinned_here) != 0)
    return refuse(CUDA_ERROR_INVALID_VALUE,
                  "a pool is pinned, on the current device, and otherwise all zero");
  *out = zeroed(sizeof **out);
  handle_add(POOL, *out);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(Pool *pool) {
  ENTER(NEEDS_INIT);
  TRY(handle_check(POOL, pool));
  handle_remove(pool);
  free(pool);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(Pool *pool, unsigned attribute, void *value) {
  ENTER(NEEDS_INIT);
  TRY(check_pool(pool));
  if (attribute != RELEASE_THRESHOLD)
    return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %u is not simulated", attribute);
  return value ? CUDA_SUCCESS : refuse(CUDA_ERROR_INVALID_VALUE, "there is no value");
}

CUresult cuMemPoolTrimTo(Pool *pool, size_t keep) {
  ENTER(NEEDS_INIT);
  (void)keep;
  return check_pool(pool);
}

// Host memory

CUresult cuMemHostAlloc(void **out, size_t size, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  TRY(outside_capture());
  if (!size || flags > 7) return refuse(CUDA_ERROR_INVALID_VALUE, "a size of 0, or unknown flags");
  if (posix_memalign(out, 256, size)) return CUDA_ERROR_OUT_OF_MEMORY;
  pinned_add(memset(*out, 0xfd, size), size);
  driver.count.live_host_allocations++;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
  ENTER(NEEDS_CONTEXT);
  TRY(outside_capture());
  finish_all();
  if (!pinned_remove(memory)) return refuse(CUDA_ERROR_INVALID_VALUE, "%p is not pinned", memory);
  free(memory);
  driver.count.live_host_allocations--;
  return driver.sticky;
}

// Programs ask this of any pointer to learn what it is, so a refusal is no complaint.
CUresult cuPointerGetAttribute(void *value, unsigned attribute, CUdeviceptr address) {
  enum { MEMORY_TYPE = 2, DEVICE_POINTER = 3, MANAGED = 8, ORDINAL = 9, START = 11, SIZE = 12 };
  ENTER(NEEDS_INIT);
  const Allocation *allocation = heap_slot(address);
  bool on_device = allocation && heap_holds(allocation, heap_offset(address), 1) &&
                   (allocation->state == SLOT_LIVE || allocation->state == SLOT_MODULE);
  if (!on_device && !pinned_find(address, 1)) return CUDA_ERROR_INVALID_VALUE;
  if (attribute == MEMORY_TYPE)
    *(unsigned *)value = on_device ? 2 : 1;
  else if (attribute == MANAGED || attribute == ORDINAL)
    *(int *)value = attribute == ORDINAL && on_device ? allocation->device : 0;
  else if (attribute == DEVICE_POINTER)
    *(CUdeviceptr *)value = address;
  else if (attribute == START && on_device)
    *(CUdeviceptr *)value = address - heap_offset(address);
  else if (attribute == SIZE && on_device)
    *(size_t *)value = allocation->size;
  else
    return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %u is not simulated", attribute);
  return CUDA_SUCCESS;
}

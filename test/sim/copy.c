// Copies and fills. They carry along which bytes of device memory hold a value.
#include <inttypes.h>

#include "driver.h"

typedef enum { HOST, DEVICE } Side;

typedef struct {
  uint8_t *bytes, *written; // `written` is NULL on the host
} Span;

static CUresult check_side(CUdeviceptr address, size_t size, Side side) {
  const Allocation *allocation = heap_slot(address);
  if (!address || (allocation && side == HOST))
    return refuse(CUDA_ERROR_INVALID_VALUE, "%#" PRIx64 " is not a host pointer", address);
  if (!allocation && side == DEVICE && !pinned_find(address, size))
    return refuse(CUDA_ERROR_INVALID_VALUE, "%#" PRIx64 " is a host pointer", address);
  if (!allocation) return CUDA_SUCCESS;
  if (allocation->state != SLOT_LIVE && allocation->state != SLOT_MODULE)
    return refuse(CUDA_ERROR_INVALID_VALUE, "%#" PRIx64 " has been freed", address);
  if (allocation->state == SLOT_LIVE && allocation->device != current_device())
    return refuse(CUDA_ERROR_INVALID_VALUE, "%#" PRIx64 " is on another device", address);
  if (!heap_holds(allocation, heap_offset(address), size))
    return refuse(CUDA_ERROR_INVALID_VALUE, "out of bounds: %zu bytes at offset %" PRId64 " of %zu",
                  size, heap_offset(address), allocation->size);
  return CUDA_SUCCESS;
}

static uint8_t *host_pointer(CUdeviceptr address) { return (uint8_t *)(uintptr_t)address; }

static CUresult find_span(CUdeviceptr address, size_t size, Span *span) {
  const Allocation *allocation = heap_slot(address);
  int64_t offset = heap_offset(address);
  *span = (Span){host_pointer(address), NULL};
  if (!allocation) return CUDA_SUCCESS;
  if (!allocation->bytes || !heap_holds(allocation, offset, size))
    return complain(CUDA_ERROR_ILLEGAL_ADDRESS,
                    "a copy or fill at %#" PRIx64 ": the memory is freed, or not yet allocated",
                    address);
  *span = (Span){allocation->bytes + offset, allocation->written + offset};
  return CUDA_SUCCESS;
}

static CUresult run_copy(const Work *work) {
  if (driver.sticky) return CUDA_SUCCESS;
  Span to, from = {work->owned, NULL};
  TRY(find_span(work->to, work->size, &to));
  if (!work->owned) TRY(find_span(work->from, work->size, &from));
  const uint8_t *hole = from.written && !to.written ? memchr(from.written, 0, work->size) : NULL;
  if (hole)
    return complain(CUDA_ERROR_LAUNCH_FAILED,
                    "a copy to the host reads global memory never written: byte %td of %zu",
                    hole - from.written, work->size);
  memmove(to.bytes, from.bytes, work->size);
  if (to.written && from.written) memmove(to.written, from.written, work->size);
  if (to.written && !from.written) memset(to.written, 1, work->size);
  return CUDA_SUCCESS;
}

// An upload from pageable memory takes its bytes at once, as the real driver stages them. Every
// other copy happens when its stream gets there.
static CUresult copy(const char *function, CUdeviceptr to, Side to_side, CUdeviceptr from,
                     Side from_side, size_t size, Stream *stream, bool waits) {
  ENTER_AS(function, NEEDS_CONTEXT);
  TRY(resolve_stream(&stream));
  if (!size) return CUDA_SUCCESS;
  TRY(check_side(to, size, to_side));
  TRY(check_side(from, size, from_side));
  if (to != from && (to - from < size || from - to < size))
    return refuse(CUDA_ERROR_INVALID_VALUE, "the two ranges overlap");
  Work work = {.run = run_copy, .to = to, .from = from, .size = size};
  if (!heap_slot(from) && !pinned_find(from, size) && !stream->capture) {
    work.owned = host_pointer(from);
    work.owned_size = size;
  }
  submit(stream, &work);
  driver.count.copies++;
  return waits ? reach(end_of(stream)) : CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
  return copy(__func__, to, DEVICE, (uintptr_t)from, HOST, size, NULL, true);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
  return copy(__func__, (uintptr_t)to, HOST, from, DEVICE, size, NULL, true);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy(__func__, to, DEVICE, from, DEVICE, size, NULL, false);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, Stream *stream) {
  return copy(__func__, to, DEVICE, (uintptr_t)from, HOST, size, stream, false);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, Stream *stream) {
  return copy(__func__, (uintptr_t)to, HOST, from, DEVICE, size, stream, false);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, Stream *stream) {
  return copy(__func__, to, DEVICE, from, DEVICE, size, stream, false);
}

// Fills

static CUresult run_fill(const Work *work) {
  if (driver.sticky) return CUDA_SUCCESS;
  Span to;
  TRY(find_span(work->to, work->size, &to));
  for (size_t at = 0; at < work->size; at += work->owned_size)
    memcpy(to.bytes + at, work->owned, work->owned_size);
  if (to.written) memset(to.written, 1, work->size);
  return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr to, void *value, size_t size, size_t count, Stream *stream) {
  ENTER_AS("cuMemset", NEEDS_CONTEXT);
  TRY(resolve_stream(&stream));
  if (!count) return CUDA_SUCCESS;
  if (to % size || count > SIZE_MAX / size)
    return refuse(CUDA_ERROR_INVALID_VALUE, "a misaligned address, or too many elements");
  TRY(check_side(to, size * count, DEVICE));
  submit(
      stream,
      &(Work){.run = run_fill, .to = to, .size = size * count, .owned = value, .owned_size = size});
  return CUDA_SUCCESS;
}

#define DEFINE_FILLS(bits)                                                                         \
  CUresult cuMemsetD##bits##Async(CUdeviceptr to, uint##bits##_t value, size_t count,              \
                                  Stream *stream) {                                                \
    return fill(to, &value, sizeof value, count, stream);                                          \
  }                                                                                                \
  CUresult cuMemsetD##bits##_v2(CUdeviceptr to, uint##bits##_t value, size_t count) {              \
    return fill(to, &value, sizeof value, count, NULL);                                            \
  }

DEFINE_FILLS(8)
DEFINE_FILLS(32)

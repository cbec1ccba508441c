// Buffers, and the copies between strided and dense memory.
#pragma once

#include "runtime/client.h"

#include <stdbool.h>

enum { BUFFER_MAX_RANK = 64, BUFFER_MAX_BITS = 48 }; // a tensor has at most 2^48 bytes

struct xrt_buffer {
  atomic_size_t references;
  xrt_device *device;
  xrt_dtype dtype;
  bool writable;
  bool owned;   // `data` came from the client's pool
  bool remote;  // `data` is in a GPU's memory
  bool is_view; // made for a registered function, which is to use `data` wherever that lies
  size_t rank;
  int64_t *dims;
  int64_t *byte_strides; // NULL if the elements are dense, row-major and aligned
  void *data;            // never NULL, even with no elements
  size_t size;           // the bytes of the elements, when dense
  size_t capacity;       // the bytes that it was made with
  void (*release)(void *context);
  void *context;
  atomic_uint readers, writers; // calls in the background that have yet to end
  atomic_bool failed;           // the last of its writers did
};

static inline strided_shape buffer_shape(const xrt_buffer *buffer) {
  return (strided_shape){xrt_dtype_size(buffer->dtype), buffer->rank, buffer->dims};
}

// Waits for the calls in the background that write the buffer, and fails if the last of them did.
XRT_MUST_USE xrt_error *buffer_await_contents(const xrt_buffer *buffer);
// Waits for all of those that use it.
void buffer_await_disuse(const xrt_buffer *buffer);
// Copies the elements of any buffer to dense host memory, once they have been written.
XRT_MUST_USE xrt_error *buffer_fetch(const xrt_buffer *buffer, void *dense);
// Copy `size` bytes between a buffer in host memory, whatever its strides, and dense memory.
void buffer_read(const xrt_buffer *buffer, void *dense);
void buffer_write(xrt_buffer *buffer, const void *dense);

// The addresses from a buffer's lowest byte to past its highest.
typedef struct extent {
  uintptr_t begin, end;
} extent;

extent strided_extent(const xrt_buffer *buffer);

// `size` is what it takes if it is dense.
static inline extent buffer_extent(const xrt_buffer *buffer, size_t size) {
  if (buffer->byte_strides) return strided_extent(buffer);
  return size ? (extent){(uintptr_t)buffer->data, (uintptr_t)buffer->data + size} : (extent){0};
}

static inline bool extents_overlap(extent a, extent b) {
  return a.begin < b.end && b.begin < a.end;
}

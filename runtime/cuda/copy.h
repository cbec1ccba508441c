// Moving data to, from and within a GPU.
#pragma once

#include "runtime/cuda/gpu.h"

// The runtime's own kernels, which gpu_load_copies loads.
extern const char gpu_copies_ptx[];
XRT_MUST_USE xrt_error *gpu_load_copies(gpu *g);

// These two are kernels, and do not wait. `target` is aligned to GPU_ALIGNMENT.
XRT_MUST_USE xrt_error *gpu_fill(const gpu *g, cu_stream *stream, void *target, size_t bytes,
                                 const void *item, size_t item_size);
// As strided_copy, but both sides are aligned to the element, which has up to 16 bytes.
XRT_MUST_USE xrt_error *gpu_copy(const gpu *g, cu_stream *stream, strided_shape shape, void *to,
                                 const int64_t *to_strides, const void *from,
                                 const int64_t *from_strides);

// Between dense memory of the GPU and host memory with any strides. These wait for the stream.
XRT_MUST_USE xrt_error *gpu_upload(const gpu *g, strided_shape shape, void *to, const void *from,
                                   const int64_t *from_strides);
XRT_MUST_USE xrt_error *gpu_download(const gpu *g, strided_shape shape, void *to,
                                     const int64_t *to_strides, const void *from);

static inline strided_shape shape_of_bytes(size_t size) { return (strided_shape){size, 0, NULL}; }

// The GPU of a "cuda" client.
//
// All of a client's work goes on one stream: copies, kernels, and taking and giving memory. So a
// block or a workspace may be handed on as soon as the work that uses it has been queued, by any
// thread and with no event, since whoever has it next queues behind.
#pragma once

#include "runtime/cuda/load.h"

#include <pthread.h>

typedef struct gpu {
  cuda_driver driver;
  int index;
  cu_device device;
  gpu_properties properties;
  cu_context *context;
  cu_stream *stream;
  bool owns_stream;
  cu_pool *pool;
  cu_module *copies; // the kernels of copy.c
  cu_function *fill, *copy;
  // Guards `blas`. It is also held to queue whatever may use cuBLASLt's scratch memory, since one
  // product may be several kernels.
  pthread_mutex_t blas_lock;
  struct blas *blas;
  bool blas_sought;
} gpu;

// Calls the driver, and turns its result into an error.
#define GPU_CALL(g, action, function, ...)                                                         \
  cuda_check(&(g)->driver, (g)->driver.function(__VA_ARGS__), action)

static inline cu_address gpu_address(const void *pointer) { return (uintptr_t)pointer; }

XRT_MUST_USE xrt_error *gpu_open(xrt_client *client, const xrt_client_options *options, int index);
void gpu_close(xrt_client *client);

// Make the GPU's context current on this thread, and then restore what was. If entering fails, so
// does the next call of the driver, which reports it.
bool gpu_enter(const gpu *g);
void gpu_leave(const gpu *g, bool entered);

// Every other function of runtime/cuda that takes a `gpu` expects its context to be current.

XRT_MUST_USE xrt_error *gpu_wait(const gpu *g);
// After a failure `*out` is NULL.
XRT_MUST_USE xrt_error *gpu_take(const gpu *g, size_t size, void **out);
void gpu_give(const gpu *g, void *data);
XRT_MUST_USE xrt_error *gpu_load(const gpu *g, const char *ptx, cu_module **out);

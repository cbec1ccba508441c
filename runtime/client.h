// The client and its devices.
#pragma once

#include "runtime/background.h"
#include "runtime/memory.h"
#include "runtime/options.h"
#include "runtime/platform.h"
#include "runtime/threads.h"

#include <stdatomic.h>

typedef enum platform { PLATFORM_CPU, PLATFORM_REFERENCE, PLATFORM_CUDA } platform;

struct xrt_device {
  xrt_client *client;
  char name[24];
};

// Each device has a client of its own, with its threads and its memory. The first is the root.
struct xrt_client {
  xrt_client *root;
  // Only the root's count, and its functions.
  atomic_size_t references;
  xrt_client **others;
  size_t other_count;

  platform platform;
  const platform_ops *ops;
  thread_pool *threads;
  background *calls, *compiles;
  memory_pool *memory; // of the host
  struct gpu *gpu;     // of a "cuda" client
  xrt_device device;
  _Atomic(struct host_function *) functions;
};

void client_retain(xrt_client *client);

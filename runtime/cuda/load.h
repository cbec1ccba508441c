// What a linker needs to put a program on the GPU of a "cuda" client.
#pragma once

#include "runtime/cuda/driver.h"
#include "runtime/cuda/kernel.h"
#include "runtime/executable.h"

typedef struct gpu_properties {
  int capability; // such as 80 or 90; never below 80
  int multiprocessors;
  int most_shared_bytes; // of one block
} gpu_properties;

gpu_properties cuda_properties(const xrt_client *client);

// Loads PTX text of version 8.0 or below. The executable owns the module, through its `code`, and
// may have several.
XRT_MUST_USE xrt_error *cuda_load_module(xrt_executable *e, const char *ptx, cu_module **out);
// `most_shared_bytes` bounds the dynamic shared memory of the function's launches.
XRT_MUST_USE xrt_error *cuda_find_function(xrt_executable *e, cu_module *module, const char *name,
                                           size_t most_shared_bytes, cu_function **out);

// Device memory for a program's `constants`, with a copy of the host's `data` unless that is NULL.
// The executable owns it: for good, or if `setup_only`, until cuda_run_setup returns.
XRT_MUST_USE xrt_error *cuda_add_constant(xrt_executable *e, const void *data, size_t size,
                                          bool setup_only, const void **out);
// Runs a program that has no arguments and no results, and so writes to its `constants`, and waits.
XRT_MUST_USE xrt_error *cuda_run_setup(xrt_executable *e, const program *setup);

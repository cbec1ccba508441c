// Compiling for a mesh. Each of this process's devices reads, partitions and compiles by itself.
#pragma once

#include "api/source.h"

// Compiles what has been read, as for one device. It may take over `*s`.
typedef xrt_error *source_compiler(xrt_client *client, source **s, xrt_executable **out);

typedef struct mesh_job {
  source_compiler *compile;
  const void *bytes;
  size_t size;
  const xrt_compile_options *options; // whole, with a mesh
} mesh_job;

XRT_MUST_USE xrt_error *compile_on_mesh(const xrt_client *client, const mesh_job *job,
                                        xrt_executable **out);
// Leaves the part of this process's first device, as for explaining it.
XRT_MUST_USE xrt_error *partition_for_mesh(const xrt_client *client, source *s);

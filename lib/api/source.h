// A program as it was read, before any pass.
#pragma once

#include "graph/read.h"

typedef struct source {
  reserve reserve;
  ir_graph graph;
  xrt_compile_options options;
  const import_binding *bindings; // one for each of the options' `bound`, in host memory
} source;

// The caller frees `*out`, even after an error.
XRT_MUST_USE xrt_error *read_source(const xrt_client *client, const void *bytes, size_t size,
                                    const xrt_compile_options *options, source **out);
// Takes a `source *`, or NULL.
void free_source(void *thing);

// Reads a program into a graph.
#pragma once

#include "ir/ir.h"

// An argument that is fixed at compile time, and becomes a constant.
typedef struct import_binding {
  const void *data; // dense, and outlives the graph; NULL if the argument is not bound
  xrt_dtype dtype;
  size_t rank;
  const int64_t *dims;
} import_binding;

typedef struct import_options {
  const import_binding *bindings; // by argument, with tuples flattened
  size_t binding_count;
  const char *batch; // the name of the batch symbol, or NULL
} import_options;

// Fills an empty graph, with equal symbols merged. `program` is StableHLO text, a portable
// artifact or a serialised JAX export, and its first bytes tell which. The graph keeps no pointer
// into `program`.
XRT_MUST_USE xrt_error *import_program(ir_graph *g, const void *program, size_t size,
                                       const import_options *options);

typedef struct import_argument {
  const char *name; // or NULL
  xrt_dtype dtype;
  size_t rank;
  const int64_t *dims; // negative where the size is symbolic
  // Of an export: which of the function's arguments it is a leaf of, and whether JAX left it out.
  size_t tree;
  bool is_dropped;
} import_argument;

typedef VEC(import_argument) import_arguments;

// Lists the arguments, as `bindings` counts them, in the arena of a graph that is of no other use.
XRT_MUST_USE xrt_error *import_signature(ir_graph *g, const void *program, size_t size,
                                         import_arguments *out);

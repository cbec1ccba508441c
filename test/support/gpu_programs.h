// Small programs, one or more for each kind of task that a GPU runs. They are built for an element
// type, over the sizes n and m, and on small integers their sums are exact in any order.
#pragma once

#include "ir/builder.h"

enum { MOST_PROGRAM_SIZES = 8 };

typedef struct gpu_program {
  const char *name;
  void (*build)(ir_builder *b, const ir_node *x); // from its first argument, of n by m
  xrt_dtype dtype;
  const char *tasks;                    // the kinds of its launches, with commas between kernels
  const char *instruction;              // one that its PTX holds
  int64_t sizes[MOST_PROGRAM_SIZES][2]; // awkward values of n and m, up to the first {0, 0}
  int64_t columns;                      // if not 0, m is this constant
  uint64_t allow_tf32;                  // as in xrt_compile_options
} gpu_program;

extern const gpu_program GPU_PROGRAMS[];
extern const size_t GPU_PROGRAM_COUNT;

// The caller frees the graph.
void gpu_program_build(const gpu_program *p, ir_graph *g);

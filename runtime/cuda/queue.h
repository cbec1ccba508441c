// Puts a program's steps on a stream.
#pragma once

#include "runtime/cuda/blas.h"

// After this many trips, a loop is likely to go on long enough to repay its capture as a graph.
enum { TRIPS_BEFORE_CAPTURE = 32 };

typedef struct gpu_queue {
  gpu *gpu;
  const workspace *workspace; // laid out, with the addresses of the arguments and the results
  blas_plans *plans;
  cu_stream *stream; // the client's, or one that is being captured
} gpu_queue;

// It waits for the GPU wherever a loop or a branch needs a value from it.
XRT_MUST_USE xrt_error *queue_block(const gpu_queue *q, const program_block *steps);

// Loops and branches need the host. Checks depend on sizes alone, so to pass once is enough.
bool can_capture(const program_block *steps);
// The blocks in a row, as a graph for the present sizes and addresses. NULL on any failure: the
// caller then goes step by step, and meets the fault again if it is a real one.
cu_graph_exec *capture_blocks(gpu_queue q, const program_block *blocks, size_t count);
XRT_MUST_USE xrt_error *queue_graph(const gpu_queue *q, cu_graph_exec *graph);

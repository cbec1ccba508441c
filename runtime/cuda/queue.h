// Puts a program's steps on a stream.
#pragma once

#include "runtime/cuda/blas.h"

typedef struct gpu_queue {
  gpu *gpu;
  const workspace *workspace; // laid out, with the addresses of the arguments and the results
  blas_plans *plans;
  cu_stream *stream; // the client's, or one that is being captured
} gpu_queue;

// It waits for the GPU wherever a loop or a branch needs a value from it.
XRT_MUST_USE xrt_error *queue_program(const gpu_queue *q);

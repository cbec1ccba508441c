// The CPU that code is made for.
#pragma once

#include "codegen/shared/module.h"

typedef struct cpu_target {
  const char *name; // "avx512", "avx2" or "neon"
  cg_machine machine;
  int vector_bytes;
  int registers; // vector registers
  bool runs_here;
  bool exact; // see xrt_compile_options
} cpu_target;

// `name` may be NULL, for XRT_CPU_TARGET or else the best that the host has.
XRT_MUST_USE xrt_error *cpu_target_find(const char *name, arena *a, cpu_target *out);

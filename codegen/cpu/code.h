// From a plan's stages to machine code. Stages of equal structure share one function.
#pragma once

#include "codegen/cpu/jit.h"
#include "codegen/cpu/target.h"
#include "kernel/plan.h"
#include "runtime/frame.h"
#include "runtime/threads.h"

typedef struct cpu_function {
  stage *stage; // the first that it serves
  const char *name;
  uint32_t index;      // in a variant's table
  tensor_list buffers; // of its frame
} cpu_function;

typedef struct cpu_code {
  plan *plan;
  const cpu_target *target;
  VEC(cpu_function *) functions;
  table by_stage;
  // In a variant, what stands for the batch size: a constant, or a bounded symbol.
  const expr *batch;
} cpu_code;

cpu_code cpu_find_functions(plan *p, const cpu_target *target);
const cpu_function *cpu_function_of(const cpu_code *code, const stage *s);

// Writes all the functions as one module.
XRT_MUST_USE xrt_error *cpu_write(const cpu_code *code, cg_output output, cg_bytes *out);

enum { MOST_MODULES = 16 };

typedef struct cpu_objects {
  size_t count;
  cg_bytes each[MOST_MODULES];
} cpu_objects;

// Compiles them, a share on each of the threads, which may be NULL. The caller frees `out`, even
// after an error.
XRT_MUST_USE xrt_error *cpu_compile(const cpu_code *code, thread_pool *threads, cpu_objects *out);
void cpu_objects_free(cpu_objects *objects);
// Loads them, and puts the address of each at its index in `functions`. The caller frees `*out`,
// even after an error.
XRT_MUST_USE xrt_error *cpu_load(const cpu_code *code, const cpu_objects *objects,
                                 stage_function **functions, jit **out);

// The functions that gain by knowing that the batch size is from `least` to `most`, made to know
// it.
cpu_code cpu_specialise(const cpu_code *general, int64_t least, int64_t most);

// One elementwise op as a compiled loop, and what it should compute.
#pragma once

#include "codegen/cpu/jit.h"
#include "codegen/cpu/target.h"

typedef struct element_kernel {
  ir_op op;
  xrt_dtype dtype, result; // `dtype` is the operands', but a select's first is bool
  int lanes;
  bool has_constant; // the second operand is `constant`, known to the emitter
  scalar constant;
} element_kernel;

// Three operands and the result, dense.
typedef struct element_arrays {
  const void *in[3];
  void *out;
} element_arrays;

// `count` is a multiple of the lanes.
typedef void element_function(const element_arrays *arrays, int64_t count);

// A module under construction, and then its code. These functions fail the test on any error.
typedef struct test_module {
  reserve reserve;
  arena arena;
  cpu_target target;
  cg *g;
  jit *code;
} test_module;

// `target` is as for cpu_target_find.
void test_module_open(test_module *m, const char *target);
// The first call compiles and loads the module.
jit_function *test_module_find(test_module *m, const char *name);
void test_module_close(test_module *m);

// Whether the op takes operands of this type.
bool element_op_takes(ir_op op, xrt_dtype dtype);
// For an op that does not retype.
element_kernel element_kernel_of(ir_op op, xrt_dtype dtype, int lanes);
xrt_dtype element_operand_dtype(const element_kernel *k, int operand);
// Kernels of one module are told apart by `number`.
void element_kernel_emit(test_module *m, const element_kernel *k, size_t number);
element_function *element_kernel_find(test_module *m, size_t number);

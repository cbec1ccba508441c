// What the files behind cg.h share.
#pragma once

#include "codegen/shared/module.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

// What a machine does well. Every choice is between two spellings in generic IR.
typedef struct cg_abilities {
  bool ieee_maximum;  // one instruction propagates NaN and orders the zeros
  int masked_bytes;   // masks apply to adjacent elements at least this wide; 0 if to none
  bool masked_gather; // and to gathers and scatters of 4 and 8 bytes
  bool is_gpu;        // it has that maximum for f32 alone, and a stack is slow memory
} cg_abilities;

struct cg {
  cg_machine machine;
  cg_abilities can;
  LLVMTargetMachineRef target;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  LLVMValueRef function; // the one being built
  bool optimised;
  bool is_wrecked;  // see guard_run
  xrt_error *error; // the first, which cg_emit returns
};

// module.c

// Adds a function with the attributes that all emitted code has, and starts to build it.
void cg_open_function(cg *g, const char *name, LLVMTypeRef type);
void cg_mark_function(cg *g, const char *attribute);

// value.c

static inline bool cg_is(cg_value x, unsigned classes) { return dtype_is(x.dtype, classes); }
static inline int cg_width(cg_value x) { return dtype_of(x.dtype)->bits; }
static inline bool is_half(xrt_dtype dtype) { return dtype == XRT_F16 || dtype == XRT_BF16; }
// A value of the same type and lanes as `x`.
static inline cg_value cg_like(cg_value x, LLVMValueRef ref) {
  return (cg_value){ref, x.dtype, x.lanes};
}

LLVMTypeRef cg_vector_type(LLVMTypeRef element, int lanes);
// The type in a register.
LLVMTypeRef cg_type(cg *g, xrt_dtype dtype, int lanes);
LLVMValueRef cg_i32(cg *g, int value);
// An integer constant of the type and lanes of `x`.
cg_value cg_int_like(cg *g, cg_value x, int64_t value);
// The constant that all lanes of `x` hold, or NULL.
LLVMValueRef cg_uniform_constant(cg_value x);
// Calls an intrinsic. `types` are those that its name is overloaded on.
LLVMValueRef cg_call(cg *g, const char *name, LLVMTypeRef *types, size_t type_count,
                     LLVMValueRef *arguments, unsigned count);
// Calls an intrinsic whose operands, at most three, and result have one type.
cg_value cg_intrinsic(cg *g, const char *name, const cg_value *in, unsigned count);
// One instruction, with LLVM's meaning. `y` may be a scalar.
cg_value cg_instruction(cg *g, LLVMOpcode opcode, cg_value x, cg_value y);
// The same, with an integer constant for `y`.
cg_value cg_immediate(cg *g, LLVMOpcode opcode, cg_value x, int64_t y);
cg_value cg_cast(cg *g, LLVMOpcode opcode, cg_value x, xrt_dtype dtype);
cg_value cg_compare_integers(cg *g, LLVMIntPredicate predicate, cg_value x, cg_value y);
cg_value cg_compare_floats(cg *g, LLVMRealPredicate predicate, cg_value x, cg_value y);
// The bits of `x`, as an unsigned integer.
cg_value cg_bits(cg *g, cg_value x);

// memory.c

// A read-only global that only this module sees.
LLVMValueRef cg_constant_data(cg *g, const char *name, LLVMValueRef contents);

// control.c

// Memory in the function's frame.
LLVMValueRef cg_allocate(cg *g, LLVMTypeRef type);
// cg_if, for a branch that is laid out, and given registers, as if it were never taken.
cg_branch cg_if_rarely(cg *g, cg_value test);

// convert.c

// Makes the unused bits of a byte agree with the 4 or 6 that it holds. Other types pass through.
cg_value cg_wrap(cg *g, cg_value x);

// small_float.c

cg_value cg_widen_small_float(cg *g, cg_value x);
// `x` is an f32.
cg_value cg_round_to_small_float(cg *g, cg_value x, xrt_dtype dtype);

// apply.c

// Makes cg_emit fail, and returns `x` so that the generator can go on.
cg_value cg_no_such_op(cg *g, ir_op op, cg_value x);

// integer.c and float.c: the ops on operands of one type and equal lanes

cg_value cg_integer_op(cg *g, ir_op op, const cg_value *in);
cg_value cg_float_op(cg *g, ir_op op, const cg_value *in);

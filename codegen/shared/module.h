// The life of a module: opened for a machine, filled through cg.h, and turned into code.
#pragma once

#include "codegen/shared/cg.h"

#include <llvm-c/Error.h>

// A machine, in LLVM's words. The strings are static or live as long as the compile.
typedef struct cg_machine {
  const char *triple, *cpu, *features;
  int vector_bits; // of the widest registers to use
} cg_machine;

// Bytes from malloc, which the caller frees.
typedef struct cg_bytes {
  char *data; // with a NUL after the last byte
  size_t size;
  bool was_cached;
} cg_bytes;

typedef enum cg_output { CG_OBJECT, CG_ASSEMBLY, CG_LLVM_IR } cg_output;

XRT_MUST_USE xrt_error *cg_open(const cg_machine *machine, cg **out);
// Runs the short pipeline, once, and writes the module out.
XRT_MUST_USE xrt_error *cg_emit(cg *g, cg_output output, cg_bytes *out);
// A generous guess at the memory which that takes.
size_t cg_bytes_to_emit(const cg *g);
void cg_close(cg *g);

// Registers LLVM's targets, the first time. cg_open calls it.
void cg_initialise(void);
// Consumes an error of LLVM's. NULL stays NULL.
XRT_MUST_USE xrt_error *cg_llvm_error(LLVMErrorRef error);

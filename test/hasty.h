// Most of a random graph's time goes to LLVM's back end. XRT's passes and the IR that it emits do
// not depend on how hard that works, so a long run may have it write slow code quickly. With
// XRT_TEST_HASTY=N, only every Nth seed is compiled as a user's program is.
#pragma once

#include <llvm-c/Support.h>
#include <llvm-c/TargetMachine.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

static bool llvm_is_hasty;

// This takes the place of LLVM's own.
LLVMTargetMachineRef LLVMCreateTargetMachine(LLVMTargetRef T, const char *Triple, const char *CPU,
                                             const char *Features, LLVMCodeGenOptLevel Level,
                                             LLVMRelocMode Reloc, LLVMCodeModel CodeModel) {
  LLVMTargetMachineOptionsRef options = LLVMCreateTargetMachineOptions();
  LLVMTargetMachineOptionsSetCPU(options, CPU);
  LLVMTargetMachineOptionsSetFeatures(options, Features);
  LLVMTargetMachineOptionsSetCodeGenOptLevel(options, llvm_is_hasty ? LLVMCodeGenLevelNone : Level);
  LLVMTargetMachineOptionsSetRelocMode(options, Reloc);
  LLVMTargetMachineOptionsSetCodeModel(options, CodeModel);
  LLVMTargetMachineRef machine = LLVMCreateTargetMachineWithOptions(T, Triple, options);
  LLVMDisposeTargetMachineOptions(options);
  return machine;
}

static void set_haste_for(uint64_t seed) {
  static bool is_prepared;
  const char *setting = getenv("XRT_TEST_HASTY");
  uint64_t period = setting ? strtoull(setting, NULL, 10) : 0;
  llvm_is_hasty = period && seed % period != 0;
  if (!llvm_is_hasty || is_prepared) return;
  // LLVM's quickest selector folds the load of a scalar into a blend, which reads a whole vector.
  LLVMParseCommandLineOptions(2, (const char *[]){"test", "-fast-isel=false"}, "");
  is_prepared = true;
}

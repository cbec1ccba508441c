// The fuzz targets: one for each parser, behind one signature, so that libFuzzer and the test that
// replays old findings drive the same code.
#pragma once

#include "base/vec.h"

// What is done with a program that is accepted. LLVM is slow, so a fuzzer takes each of the costly
// steps for only a share of its inputs.
typedef enum fuzz_step {
  FUZZ_CONVERT = 1,   // to JSON and to StableHLO, and back
  FUZZ_PARTITION = 2, // for a mesh
  FUZZ_EMIT = 4,      // as far as verified LLVM IR
  FUZZ_GPU = 8,       // the GPU's passes and emitter
  FUZZ_RUN = 16,      // machine code, and a call at small sizes
  FUZZ_EVERY_STEP = 31,
} fuzz_step;

typedef struct fuzz_input {
  const char *bytes; // with no NUL after them
  size_t size;
  xrt_client *client;
  unsigned steps;
} fuzz_input;

// Gives the error by which XRT refused the input, if it did. XRT_INTERNAL is a finding.
typedef xrt_error *fuzz_target(const fuzz_input *in);

// targets.c

// NULL if there is none of that name.
fuzz_target *fuzz_target_named(const char *name);
// Its memory is limited, so that a program which asks for much is refused.
XRT_MUST_USE xrt_error *fuzz_client_create(xrt_client **out);

// programs.c

fuzz_target fuzz_text, fuzz_bytecode, fuzz_export, fuzz_json, fuzz_sizes, fuzz_sharding;

// files.c

fuzz_target fuzz_npy, fuzz_npz, fuzz_safetensors, fuzz_saved;

// pipeline.c

// Takes a program in any format through the CPU's passes, and through `in->steps`.
fuzz_target fuzz_pipeline;

// mutate.c

// Changes the text in place, within `room` bytes, and returns its new size.
size_t fuzz_mutate_words(char *bytes, size_t size, size_t room, unsigned seed);

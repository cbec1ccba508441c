// The limits on what XRT is given, each well above real use. What passes one is refused at once,
// by a message that names it. docs/limits.md lists them for users, and test/limits_test.c tries
// them. The depths are what lets every recursion fit a thread with a small stack.
#pragma once

#include <stdint.h>

// A program's file
#define PROGRAM_MAX_BYTES (INT64_C(1) << 36)
enum {
  PROGRAM_MAX_STRING = 1 << 27, // bytes in a name or a string; a tensor's elements are neither
  MLIR_MAX_NESTING = 100,       // of regions, types and attributes
  MLIR_MAX_LIST = 1 << 20,      // of operands, results, ops in a region, or items in an attribute
  MLIR_MAX_LEAVES = 1 << 14,    // of a tuple
  GRAPH_MAX_LIST = 1 << 16,     // the same as MLIR_MAX_LIST, for the builder and its JSON
};

// What it unfolds to
enum {
  IMPORT_MAX_DEPTH = 128,       // of calls and regions together
  IMPORT_MAX_WORK = 1 << 23,    // ops and operands, with the calls inlined
  IR_MAX_NESTING = 63,          // of regions
  IR_MAX_NODES = 1 << 22,       // where those of a region count once for each use
  IR_MAX_SHARDINGS = 16,        // on one value; earlier ones are dropped
  IR_MAX_TABLE_BYTES = 1 << 28, // of roots of unity; the call computes any more
};

// A region on scalars, which becomes the body of one loop
enum {
  REGION_MAX_OPERANDS = 1024,    // of its reduce, scan, sort or scatter
  REGION_MAX_ELEMENTS = 1 << 14, // that it computes
};

// Tensors
#define EXPR_MAX_SIZE (INT64_C(1) << 48) // of a dimension, and of a tensor in bytes
enum {
  IR_MAX_RANK = 16,
  FOURIER_MAX_LENGTH = 1 << 26,
};

// Size expressions
enum {
  EXPR_MAX_TERMS = 256,    // of a sum
  EXPR_MAX_DEGREE = 32,    // factors of a product
  EXPR_MAX_DEPTH = 256,    // of operands within operands
  SIZE_MAX_BRACKETS = 300, // nested in its text
  SIZE_MAX_NAME = 200,     // characters
};

// Devices
enum {
  IR_MOST_DEVICES = 1024,          // that a program runs on
  SHARDING_MOST_DEVICES = 1 << 20, // that a sharding may name, in a program that runs whole
  SHARDING_MOST_AXES = 64,
};

// Files of tensors
enum {
  ARRAY_MAX_RANK = 64, // NumPy's own limit
  NPY_MAX_HEADER = 1 << 16,
  SAFETENSORS_MAX_HEADER = 100 << 20, // the format's own limit
};

// A compiled program, as data: sizes, checks, memory, kernels and steps.
#pragma once

#include "base/tape.h"
#include "runtime/frame.h"

// A place in a call's table of addresses: the arguments, the results, the constants, the slots.
typedef uint32_t address_ref;

typedef struct program_tensor {
  xrt_tensor_type type;
  const size_ref *dims;
  size_ref bytes;
  bool is_late; // its sizes depend on late ones
} program_tensor;

// A value of the tape that is read from an argument.
typedef struct program_input {
  size_ref value;
  size_t argument, position;
  bool is_element; // the integer at that flat index, and not the size of that axis
} program_input;

typedef struct program_check {
  size_ref value; // must be at least 0
  bool exact;     // must be 0
  const char *message;
  VEC(size_ref) shown;
} program_check;

typedef VEC(program_check) program_checks;

// A size that a kernel computes: see late.h.
typedef struct program_late_size {
  size_ref value;
  program_checks checks;
  VEC(address_ref) places; // the slots and results that have no memory until it is known
} program_late_size;

// Each assertion has a flag, an i64. A kernel that finds it false stores a witness there.
#define ASSERTION_HOLDS INT64_MIN

typedef struct program_assertion {
  const char *message; // {0} stands for the witness, and {1}, {2}, ... for `shown`
  VEC(size_ref) shown;
} program_assertion;

// A call of a function that the host has registered.
typedef struct program_call {
  const char *name, *place;
  VEC(program_tensor) tensors; // the operands, then the results
  VEC(address_ref) addresses;  // of each
  size_t operand_count;
  VEC(xrt_attribute) attributes;
  const struct host_function *function; // see executable_find_functions
} program_call;

// A loop of a stage that may be cut up among threads.
typedef struct program_range {
  size_ref extent;
  int64_t grain; // cuts fall on multiples of it
  int64_t width; // elements to an iteration; tiles are kept square by it. 0: cut this one last
} program_range;

typedef struct program_operand {
  bool is_local;
  uint32_t index;     // an address_ref, or the index of one of the kernel's local slots
  size_ref row_bytes; // of a local
} program_operand;

typedef struct program_stage {
  uint32_t function; // its place in a variant's table
  VEC(program_operand) operands;
  program_range major, minor;
  size_ref major_per_row;
  size_ref work; // an estimate, in cycles
  uint32_t id;   // unique in the program
  // For an observer: see xrt_span.
  const char *name;
  size_ref flops, bytes;
} program_stage;

// Stages that are independent from row to row. A task carries a tile of rows through all of them,
// and what only they use is local: it takes room for one tile a thread. With too few rows for that,
// the stages run one after the other, each cut up by itself. The results have the same bits.
typedef struct program_kernel {
  VEC(program_stage) stages;
  size_ref rows;
  size_ref row_footprint;    // the bytes that one row touches
  int64_t row_grain;         // tiles are multiples of this many rows
  int64_t ample_rows;        // a tile of this many makes up for reading what all rows share
  VEC(size_ref) local_slots; // the bytes of each, for one row
  uint32_t id, first_local;  // counted over the program
  // While it runs, nothing lives in this slot from that byte on, so large locals may.
  bool has_spare;
  uint32_t spare_slot;
  size_ref spare_offset;
} program_kernel;

typedef VEC(struct program_step) program_block;

typedef enum program_step_kind {
  STEP_LAUNCH, // `kernel`, or on a GPU `gpu`
  STEP_COPY,   // `bytes` from `source` to `target`, unless they are one
  STEP_FILL,   // `bytes` of `target` with the `item_size` bytes at `source`
  STEP_LOOP,   // run blocks[0], and while the bool at `source` is true, blocks[1] and again
  STEP_BRANCH, // run the block that the i32 at `source` picks, or the last
  STEP_CHECK,  // `checks`
  STEP_DEFINE, // late size `index` is the i64 at `source`
  STEP_RAISE,  // fail if one of the assertions' flags, at `source`, has been set
  STEP_CALL,   // call `index`
  // Only in a loop's own body: a copy, after which `source` may hold anything. On the CPU the two
  // trade addresses, and the loop puts them back as it ends.
  STEP_SWAP,
} program_step_kind;

enum { MOST_SWAPS = 16 }; // in one loop

typedef struct program_step {
  program_step_kind kind;
  const program_kernel *kernel;
  const struct gpu_kernel *gpu; // see runtime/cuda/kernel.h
  address_ref source, target;
  uint32_t index;
  size_ref bytes;
  size_t item_size;
  VEC(program_block) blocks;
  program_checks checks;
  bool is_counted; // of a loop: its test will pass `trips` times
  size_ref trips;
} program_step;

typedef struct program_bytes {
  const void *data;
  size_t size;
} program_bytes;

// The bytes of each temporary that takes its turn in the slot.
typedef VEC(size_ref) program_slot;

// A call may pass one buffer for both. The steps copy the one to the other, and work there.
typedef struct program_donation {
  size_t argument, result;
} program_donation;

// Code that has yet to be loaded: ELF objects in which function N is "stageN", or PTX with its NUL.
typedef struct program_code {
  int64_t least_batch, most_batch;
  VEC(program_bytes) objects;
} program_code;

// Runs a whole program some other way than by steps.
struct workspace;
typedef xrt_error *program_interpreter(const void *context, struct workspace *w);

typedef struct program {
  VEC(program_tensor) arguments, results;
  tape tape;
  VEC(program_input) inputs;
  VEC(size_ref) symbols; // the frame's `sizes`
  size_ref batch_size;
  program_checks checks;
  VEC(program_late_size) late_sizes;
  VEC(program_assertion) assertions;
  VEC(program_call) calls;

  VEC(program_donation) donations;

  VEC(program_bytes) constants;
  VEC(program_slot) slots;
  VEC(const program_kernel *) kernels;
  uint32_t stage_count, local_count;
  size_t most_operands; // of any stage
  program_block steps;

  uint32_t function_count;
  VEC(program_code) code; // of each variant, the general one first
  // On a GPU, this runs once, when the program is loaded, and computes the constants that have no
  // data. Its own constants are those of the program, and then more.
  struct program *setup;

  program_interpreter *interpreter; // if given, it runs in place of the steps
  const void *context;
} program;

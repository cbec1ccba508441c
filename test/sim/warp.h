// The state of a running kernel. A warp executes each instruction for all its lanes at once.
#pragma once

#include <setjmp.h>

#include "numbers.h"

enum { LANES = 32 };
#define ALL_LANES UINT32_MAX

typedef uint64_t Lanes[LANES];

#define EACH_LANE(i) for (int i = 0; i < LANES; i++)
#define EACH_OF(i, mask)                                                                           \
  for (uint32_t left_##i = (mask), i; left_##i && (i = __builtin_ctz(left_##i), true);             \
       left_##i &= left_##i - 1)

// The loops over lanes are several times faster with wider vectors than x86-64 promises.
// Helpers are inlined, since a call from wide code into narrow code stalls the processor.
#if defined(__x86_64__) && !defined(__clang__)
#define VECTORISED __attribute__((flatten, target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

typedef struct {
  Kernel *kernel;
  unsigned grid[3], block[3];
  size_t dynamic_shared;
  uint8_t *parameters;
  bool overlaps; // the kernel before it
} Launch;

// Who last used a piece of shared memory, and when.
typedef struct {
  uint64_t time;
  int line;
  uint16_t thread;
  bool other_lanes, other_warps; // it stands for several threads' accesses
} Access;

typedef enum { READ, WRITE, UPDATE, USE_COUNT } Use;

typedef struct {
  const Launch *launch;
  unsigned index[3], threads;
  uint8_t *shared, *local;
  Access *history[USE_COUNT]; // for each granule of shared memory
  uint64_t last_use[USE_COUNT];
  // The clock ticks at each barrier, of the block or of a warp.
  uint64_t now, started, synchronised;
  // Each thread has a new turn, `turn` plus its number, between each two barriers of its block.
  uint64_t turn, first_turn_of_block, first_turn_of_launch;
  uint64_t branches_left, instructions;
  CUresult result;
  jmp_buf failed;
} Block;

// Lanes that are at the same instruction.
typedef struct {
  size_t at;
  uint32_t lanes;
  bool waiting;
} Path;

struct Warp {
  Block *block;
  unsigned first_thread;
  Lanes *slots;
  uint32_t live, active;
  Path paths[LANES];
  int path_count;
  uint64_t met[LANES][LANES]; // when two lanes last took part in one barrier of the warp
};

// Runs all the blocks of a launch, and adds to the count of instructions.
CUresult run_kernel(const Launch *launch, uint64_t branch_limit, int64_t *instructions);

// Reports a broken rule, and abandons the kernel.
PRINTF(5)
_Noreturn void fault(Warp *warp, const Instruction *in, unsigned lane, CUresult result,
                     const char *format, ...);

static inline const uint64_t *source(const Warp *warp, const Instruction *in, int which) {
  return warp->slots[in->sources[which]];
}

// Writes the active lanes of a result, cut to the size of its register.
void put(Warp *warp, const Instruction *in, int which, const uint64_t *restrict values);

// The lanes in which a predicate holds.
uint32_t lanes_where(const uint64_t *predicate, bool negated);

// races.c: checks and records that some lanes use `size` bytes of shared memory at their offsets.
void check_shared(Warp *warp, const Instruction *in, uint32_t lanes, const uint64_t *offsets,
                  size_t size, Use use);

// The same for an allocation in global memory.
void check_global(Warp *warp, const Instruction *in, uint32_t lanes, const uint64_t *offsets,
                  size_t size, Use use, Allocation *allocation);

// integer.c
Handler run_move, run_select, run_integer, run_integer_pairs, run_carry, run_multiply, run_bits;
uint64_t combine_integers(Word operation, Type type, uint64_t a, uint64_t b);

// float.c
Handler run_float, run_compare, run_classify, run_convert;

// access.c
Handler run_load, run_store, run_atomic, run_cvta, run_load_matrix;

// collective.c
Handler run_shuffle, run_vote, run_match, run_redux, run_active_mask, run_warp_barrier, run_mma;

// run.c
Handler run_trap, run_grid_dependency, run_fence;

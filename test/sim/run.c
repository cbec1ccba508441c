// Runs the blocks of a launch one by one, and in each the warps from barrier to barrier.
//
// The lanes of a warp part at a branch. Those at the earliest instruction go first, so that they
// catch up with the others and join them; an instruction that needs more lanes waits for them.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "warp.h"

enum { MAX_WARPS = 1024 / LANES };

// Register files pass from a warp that has ended to the next, so that they stay in the cache.
typedef struct {
  Block block;
  Warp *warps;
  unsigned warp_count, spare_count;
  Lanes *spare[MAX_WARPS];
} Machine;

void fault(Warp *warp, const Instruction *in, unsigned lane, CUresult result, const char *format,
           ...) {
  char reason[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  Block *block = warp->block;
  const unsigned *size = block->launch->block, thread = warp->first_thread + lane;
  block->result = complain(
      result, "kernel %s, PTX line %d, block (%u,%u,%u), thread (%u,%u,%u): %s",
      block->launch->kernel->name, in->line, block->index[0], block->index[1], block->index[2],
      thread % size[0], thread / size[0] % size[1], thread / size[0] / size[1], reason);
  longjmp(block->failed, 1);
}

void run_trap(Warp *warp, const Instruction *in) {
  fault(warp, in, __builtin_ctz(warp->active), CUDA_ERROR_LAUNCH_FAILED, "trap");
}

// Launches run one after another here.
void run_grid_dependency(Warp *warp, const Instruction *in) { (void)warp, (void)in; }

// Threads run one at a time, so memory is always in order.
void run_fence(Warp *warp, const Instruction *in) { (void)warp, (void)in; }

VECTORISED void put(Warp *warp, const Instruction *in, int which, const uint64_t *restrict values) {
  uint64_t *restrict to = warp->slots[in->results[which]];
  uint64_t keep = low_bits(in->result_bits[which]), active = warp->active;
  if (active == ALL_LANES) {
    EACH_LANE (i) to[i] = values[i] & keep;
    return;
  }
  for (uint64_t i = 0; i < LANES; i++) to[i] ^= (to[i] ^ (values[i] & keep)) & -(active >> i & 1);
}

VECTORISED uint32_t lanes_where(const uint64_t *predicate, bool negated) {
  uint64_t lanes = 0;
  for (uint64_t i = 0; i < LANES; i++) lanes |= (predicate[i] & 1) << i;
  return negated ? ~lanes : lanes;
}

// Paths

static void add_path(Warp *warp, size_t at, uint32_t lanes, bool waiting) {
  if (!lanes) return;
  for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
    if (path->at != at) continue;
    *path = (Path){at, path->lanes | lanes, false};
    return;
  }
  warp->paths[warp->path_count++] = (Path){at, lanes, waiting};
}

static bool take_earliest(Warp *warp, Path *taken) {
  Path *best = NULL;
  for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
    if (!path->waiting && (!best || path->at < best->at)) best = path;
  if (!best) return false;
  *taken = *best;
  *best = warp->paths[--warp->path_count];
  return true;
}

static size_t next_meeting(const Warp *warp, size_t after) {
  size_t at = SIZE_MAX;
  for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
    if (path->at > after && path->at < at) at = path->at;
  return at;
}

// Those that wait look again, since lanes that have ended are not waited for.
static void end_lanes(Warp *warp, uint32_t lanes) {
  warp->live &= ~lanes;
  for (int i = 0; i < warp->path_count; i++) warp->paths[i].waiting = false;
}

static bool all_present(Warp *warp, const Instruction *in) {
  if (in->flow == FLOW_WARP) return warp->active == ALL_LANES;
  const uint64_t *members = source(warp, in, in->source_count - 1);
  uint32_t needed = 0;
  EACH_OF (i, warp->active) {
    if (!(members[i] >> i & 1))
      fault(warp, in, i, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the lane is not in its member mask");
    needed |= members[i];
  }
  return !(needed & warp->live & ~warp->active);
}

// Runs some lanes until they part, end, wait or meet others.
static void run_path(Warp *warp, Path path) {
  Block *block = warp->block;
  const Instruction *code = block->launch->kernel->code;
  size_t at = path.at, meeting = next_meeting(warp, at);
  unsigned width = __builtin_popcount(path.lanes);
  for (; at != meeting; at++) {
    const Instruction *in = &code[at];
    uint32_t active = path.lanes;
    if (in->guard != NO_GUARD) active &= lanes_where(warp->slots[in->guard], in->guard_negated);
    block->instructions += width;
    if (!active) continue;
    warp->active = active;
    if (in->flow == FLOW_PLAIN) {
      in->run(warp, in);
    } else if (in->flow == FLOW_BRANCH || in->flow == FLOW_EXIT) {
      if (!block->branches_left--)
        fault(warp, in, __builtin_ctz(active), CUDA_ERROR_LAUNCH_TIMEOUT, "the kernel never ends");
      if (in->flow == FLOW_EXIT) end_lanes(warp, active);
      if (in->flow == FLOW_BRANCH) add_path(warp, in->offset, active, false);
      add_path(warp, at + 1, path.lanes & ~active, false);
      return;
    } else if (in->flow != FLOW_BLOCK && all_present(warp, in)) {
      in->run(warp, in);
    } else {
      add_path(warp, at, active, true);
      add_path(warp, at + 1, path.lanes & ~active, false);
      return;
    }
  }
  add_path(warp, at, path.lanes, false);
}

static const Instruction *waiting_at(const Warp *warp, int path) {
  return &warp->block->launch->kernel->code[warp->paths[path].at];
}

// Runs a warp until it has ended, or all of it is at one barrier.
static void run_warp(Warp *warp) {
  for (Path path; take_earliest(warp, &path);) run_path(warp, path);
  for (int i = 0; i < warp->path_count; i++) {
    const Instruction *in = waiting_at(warp, i);
    if (warp->path_count == 1 && in->flow == FLOW_BLOCK) return;
    fault(warp, in, __builtin_ctz(warp->paths[i].lanes), CUDA_ERROR_ILLEGAL_INSTRUCTION,
          "divergent %s: only lanes %#x of the warp get here",
          in->flow == FLOW_BLOCK ? "barrier" : "warp instruction", warp->paths[i].lanes);
  }
}

// Register files

static void fill(Lanes lanes, uint64_t value) {
  EACH_LANE (i) lanes[i] = value;
}

static Lanes *new_registers(const Launch *launch) {
  const Kernel *k = launch->kernel;
  Lanes *slots = aligned_alloc(64, k->slot_count * sizeof(Lanes));
  if (!slots) abort();
  // LLVM reads registers that it never set, for undefined values. They must not pass for zero.
  memset(slots, 0xfd, k->slot_count * sizeof(Lanes));
  for (size_t i = 0; i < k->literal_count; i++)
    fill(slots[k->literals[i].slot], k->literals[i].value);
  for (int axis = 0; axis < 3; axis++) {
    fill(slots[SLOT_NTID + axis], launch->block[axis]);
    fill(slots[SLOT_NCTAID + axis], launch->grid[axis]);
  }
  fill(slots[SLOT_DYNAMIC_SHARED], launch->dynamic_shared);
  EACH_LANE (i) {
    slots[SLOT_LANEID][i] = i;
    slots[SLOT_LANEMASK_EQ][i] = UINT64_C(1) << i;
    slots[SLOT_LANEMASK_LT][i] = low_bits(i);
    slots[SLOT_LANEMASK_LE][i] = low_bits(i + 1);
    slots[SLOT_LANEMASK_GT][i] = ALL_LANES & ~low_bits(i + 1);
    slots[SLOT_LANEMASK_GE][i] = ALL_LANES & ~low_bits(i);
  }
  return slots;
}

static uint32_t lanes_of(const Warp *warp) {
  return low_bits(warp->block->threads - warp->first_thread);
}

static void start_warp(Machine *m, Warp *warp) {
  const Launch *launch = m->block.launch;
  Lanes *slots = warp->slots = m->spare_count ? m->spare[--m->spare_count] : new_registers(launch);
  const unsigned *size = launch->block, thread = warp->first_thread;
  unsigned x = thread % size[0], y = thread / size[0] % size[1], z = thread / size[0] / size[1];
  EACH_LANE (i) {
    slots[SLOT_TID][i] = x, slots[SLOT_TID + 1][i] = y, slots[SLOT_TID + 2][i] = z;
    if (++x == size[0]) x = 0, y++;
    if (y == size[1]) y = 0, z++;
  }
  for (int axis = 0; axis < 3; axis++) fill(slots[SLOT_CTAID + axis], m->block.index[axis]);
  fill(slots[SLOT_WARPID], thread / LANES);
  warp->live = lanes_of(warp);
  add_path(warp, 0, warp->live, false);
}

// Blocks

// Every thread must be at the same barrier: one that has ended, or is at another, is a fault.
static void check_barrier(Machine *m, Warp *first) {
  const Instruction *in = waiting_at(first, 0);
  for (Warp *warp = m->warps; warp < m->warps + m->warp_count; warp++) {
    uint32_t ended = lanes_of(warp) & ~warp->live;
    if (ended)
      fault(warp, in, __builtin_ctz(ended), CUDA_ERROR_ILLEGAL_INSTRUCTION,
            "divergent barrier: the thread ended without reaching it");
    if (source(warp, in, 0)[0])
      fault(warp, in, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION, "only barrier 0 is simulated");
    if (waiting_at(warp, 0) != in)
      fault(warp, in, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
            "divergent barrier: the thread waits at line %d instead", waiting_at(warp, 0)->line);
  }
}

static void reduce_at_barrier(Machine *m, const Instruction *in) {
  unsigned count = 0;
  for (Warp *warp = m->warps; warp < m->warps + m->warp_count; warp++)
    count += __builtin_popcount(warp->live & lanes_where(source(warp, in, 1), in->source_negated));
  Lanes result;
  fill(result, has(in, W_popc) ? count : has(in, W_or) ? count > 0 : count == m->block.threads);
  for (Warp *warp = m->warps; warp < m->warps + m->warp_count; warp++) {
    warp->active = warp->live;
    put(warp, in, 0, result);
  }
}

static void pass_barrier(Machine *m, Warp *first) {
  check_barrier(m, first);
  if (waiting_at(first, 0)->result_count) reduce_at_barrier(m, waiting_at(first, 0));
  m->block.synchronised = ++m->block.now;
  m->block.turn += m->block.threads;
  for (Warp *warp = m->warps; warp < m->warps + m->warp_count; warp++)
    warp->paths[0] = (Path){warp->paths[0].at + 1, warp->live, false};
}

static void run_block(Machine *m) {
  m->block.started = m->block.synchronised = ++m->block.now;
  m->block.first_turn_of_block = m->block.turn += m->block.threads;
  for (bool starting = true;; starting = false) {
    Warp *waiting = NULL;
    for (Warp *warp = m->warps; warp < m->warps + m->warp_count; warp++) {
      if (starting) start_warp(m, warp);
      run_warp(warp);
      if (warp->live && !waiting) waiting = warp;
      if (warp->live) continue;
      m->spare[m->spare_count++] = warp->slots;
      warp->slots = NULL;
    }
    if (!waiting) return;
    pass_barrier(m, waiting);
  }
}

// The device promises no order. The last block goes first, to expose a kernel that expects one.
static void run_grid(Machine *m, uint64_t branch_limit) {
  if (setjmp(m->block.failed)) return;
  const unsigned *grid = m->block.launch->grid;
  unsigned *index = m->block.index;
  for (index[2] = grid[2]; index[2]--;)
    for (index[1] = grid[1]; index[1]--;)
      for (index[0] = grid[0]; index[0]--;) {
        m->block.branches_left = branch_limit;
        run_block(m);
      }
}

CUresult run_kernel(const Launch *launch, uint64_t branch_limit, int64_t *instructions) {
  const Kernel *k = launch->kernel;
  Machine *m = zeroed(sizeof *m);
  Block *block = &m->block;
  size_t shared_bytes = k->shared_bytes + launch->dynamic_shared + 32;
  block->launch = launch;
  block->threads = launch->block[0] * launch->block[1] * launch->block[2];
  block->shared = zeroed(shared_bytes);
  for (Use use = 0; use < USE_COUNT; use++)
    block->history[use] = zeroed(shared_bytes / k->granule * sizeof(Access));
  block->local =
      memset(zeroed(block->threads * k->local_bytes), 0xfd, block->threads * k->local_bytes);
  m->warp_count = (block->threads + LANES - 1) / LANES;
  m->warps = zeroed(m->warp_count * sizeof(Warp));
  for (unsigned i = 0; i < m->warp_count; i++) {
    m->warps[i].block = block;
    m->warps[i].first_thread = i * LANES;
  }

  static uint64_t next_turn = 1;
  block->turn = block->first_turn_of_launch = next_turn;
  run_grid(m, branch_limit);
  next_turn = block->turn + block->threads;

  CUresult result = block->result;
  *instructions += (int64_t)block->instructions;
  for (unsigned i = 0; i < m->warp_count; i++) free(m->warps[i].slots);
  for (unsigned i = 0; i < m->spare_count; i++) free(m->spare[i]);
  free(m->warps);
  free(block->local);
  for (Use use = 0; use < USE_COUNT; use++) free(block->history[use]);
  free(block->shared);
  free(m);
  return result;
}

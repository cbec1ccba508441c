// Finds races in shared and global memory, and reads of shared memory that was never written.
//
// Two accesses are ordered if one thread made both, or a barrier that both threads took part in
// lies between them. Running in the same warp orders nothing, and neither does a shuffle.
#include <inttypes.h>
#include <stdlib.h>

#include "warp.h"

// Shared memory

static inline bool is_ordered(const Warp *warp, unsigned lane, const Access *earlier) {
  if (earlier->time < warp->block->synchronised) return true;
  unsigned other = earlier->thread - warp->first_thread;
  if (earlier->other_warps || other >= LANES) return false;
  if (!earlier->other_lanes) return other == lane || earlier->time < warp->met[lane][other];
  // Which lanes they were is not recorded, so any barrier of this lane since then will do.
  return earlier->time < warp->met[lane][lane];
}

static void require_order(Warp *warp, const Instruction *in, unsigned lane, size_t granule,
                          Use earlier_use) {
  static const char *const verbs[USE_COUNT] = {"read", "wrote", "updated"};
  const Access *earlier = &warp->block->history[earlier_use][granule];
  if (is_ordered(warp, lane, earlier)) return;
  fault(warp, in, lane, CUDA_ERROR_LAUNCH_FAILED,
        "shared-memory race: thread %u%s %s the same bytes at line %d, with no barrier since",
        earlier->thread, earlier->other_lanes || earlier->other_warps ? " and others" : "",
        verbs[earlier_use], earlier->line);
}

// The kinds of access since the last barrier that this one could race with, as a set of bits.
static unsigned rivals_of(const Block *block, Use use) {
  unsigned rivals = 0;
  for (Use other = 0; other < USE_COUNT; other++)
    if ((other != use || use == WRITE) && block->last_use[other] >= block->synchronised)
      rivals |= 1u << other;
  return rivals;
}

void check_shared(Warp *warp, const Instruction *in, uint32_t lanes, const uint64_t *offsets,
                  size_t size, Use use) {
  Block *block = warp->block;
  const uint64_t now = block->last_use[use] = block->now, started = block->started;
  const int shift = __builtin_ctz(block->launch->kernel->granule), line = in->line;
  const unsigned rivals = rivals_of(block, use), first_thread = warp->first_thread;
  const Access *writes = block->history[WRITE];
  Access *history = block->history[use];
  EACH_OF (lane, lanes) {
    size_t last = (offsets[lane] + size - 1) >> shift;
    for (size_t granule = offsets[lane] >> shift; granule <= last; granule++) {
      if (use != WRITE && writes[granule].time < started)
        fault(warp, in, lane, CUDA_ERROR_LAUNCH_FAILED, "read of shared memory never written");
      EACH_OF (rival, rivals) require_order(warp, in, lane, granule, rival);
      // This access joins those of its kind that no barrier has yet put behind.
      Access *record = &history[granule];
      if (record->other_warps && record->time == now) continue;
      bool joins = !is_ordered(warp, lane, record);
      bool other_warps = joins && (record->other_warps || record->thread - first_thread >= LANES);
      *record = (Access){now, line, first_thread + lane, joins, other_warps};
    }
  }
}

// Global memory. Only a load that follows a store is checked: stores may race by design, as in a
// scatter, and a kernel with a fence has a protocol of its own.

static void record_stores(const Warp *warp, uint32_t lanes, const uint64_t *offsets, size_t size,
                          Allocation *allocation) {
  const Block *block = warp->block;
  // Forget the old turns before the count from the first of them overflows.
  if (!allocation->writers || (block->turn - allocation->first_turn) >> 30) {
    free(allocation->writers);
    allocation->writers = zeroed(allocation->size * sizeof(uint32_t));
    allocation->first_turn = block->turn;
  }
  allocation->last_turn = block->turn;
  EACH_OF (lane, lanes) {
    uint32_t *writers = allocation->writers + offsets[lane];
    uint32_t turn = block->turn + warp->first_thread + lane - allocation->first_turn + 1;
    for (size_t i = 0; i < size; i++) writers[i] = turn;
  }
}

static const char *global_hazard(const Warp *warp, const Instruction *in, unsigned lane,
                                 uint64_t turn) {
  const Block *block = warp->block;
  if (has(in, W_nc)) return "this launch wrote it, and ld.global.nc may not see that";
  if (turn < block->first_turn_of_block) return "another block wrote it";
  uint64_t other = turn - block->turn - warp->first_thread;
  if (turn < block->turn || other == lane) return NULL;
  if (other < LANES && warp->met[lane][other] > block->synchronised) return NULL;
  return "another thread wrote it, with no barrier since";
}

VECTORISED void check_global(Warp *warp, const Instruction *in, uint32_t lanes,
                             const uint64_t *offsets, size_t size, Use use,
                             Allocation *allocation) {
  const Block *block = warp->block;
  if (block->launch->kernel->has_fence) return;
  if (use == WRITE) record_stores(warp, lanes, offsets, size, allocation);
  if (use != READ || !allocation->writers || allocation->last_turn < block->first_turn_of_launch)
    return;
  EACH_OF (lane, lanes) {
    const uint32_t *writers = allocation->writers + offsets[lane];
    uint32_t latest = 0;
    for (size_t i = 0; i < size; i++) latest = writers[i] > latest ? writers[i] : latest;
    uint64_t turn = allocation->first_turn + latest - 1;
    if (!latest || turn < block->first_turn_of_launch) continue;
    const char *hazard = global_hazard(warp, in, lane, turn);
    if (hazard)
      fault(warp, in, lane, CUDA_ERROR_LAUNCH_FAILED,
            "global-memory race at offset %" PRIu64 ": %s", offsets[lane], hazard);
  }
}

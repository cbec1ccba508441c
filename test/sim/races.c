// Finds races in shared memory, and reads of what was never written.
//
// Two accesses are ordered if one thread made both, or a barrier that both threads took part in
// lies between them. Running in the same warp orders nothing, and neither does a shuffle.
#include "warp.h"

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

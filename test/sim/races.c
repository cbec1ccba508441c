// Finds races in shared memory, and reads of what was never written.
//
// Two accesses are ordered if one thread made both, or a barrier that both threads took part in
// lies between them. Running in the same warp orders nothing, and neither does a shuffle.
#include "warp.h"

static bool is_ordered(const Warp *warp, unsigned lane, const Access *earlier) {
  if (earlier->time < warp->block->synchronised) return true;
  unsigned other = earlier->thread - warp->first_thread;
  if (earlier->other_warps || other >= LANES) return false;
  if (!earlier->other_lanes) return other == lane || earlier->time < warp->met[lane][other];
  // Which lanes they were is not recorded, so any barrier of this lane since then will do.
  return earlier->time < warp->met[lane][lane];
}

static void require_order(Warp *warp, const Instruction *in, unsigned lane, const Access *earlier,
                          const char *what) {
  if (is_ordered(warp, lane, earlier)) return;
  fault(warp, in, lane, CUDA_ERROR_LAUNCH_FAILED,
        "shared-memory race: thread %u%s %s the same bytes at line %d, with no barrier since",
        earlier->thread, earlier->other_lanes || earlier->other_warps ? " and others" : "", what,
        earlier->line);
}

// Adds an access to those of its kind that no barrier has yet put behind.
static void record(const Warp *warp, unsigned lane, Access *earlier, Access access) {
  if (!is_ordered(warp, lane, earlier)) {
    access.other_lanes = true;
    access.other_warps = earlier->other_warps || earlier->thread / LANES != access.thread / LANES;
  }
  *earlier = access;
}

void check_shared(Warp *warp, const Instruction *in, unsigned lane, size_t offset, size_t size,
                  Use use) {
  const Block *block = warp->block;
  int shift = __builtin_ctz(block->launch->kernel->granule);
  Access access = {.time = block->now, .line = in->line, .thread = warp->first_thread + lane};
  History *last = &block->history[(offset + size - 1) >> shift];
  for (History *h = &block->history[offset >> shift]; h <= last; h++) {
    if (use != WRITE && h->write.time < block->started)
      fault(warp, in, lane, CUDA_ERROR_LAUNCH_FAILED, "read of shared memory never written");
    require_order(warp, in, lane, &h->write, "wrote");
    if (use != READ) require_order(warp, in, lane, &h->read, "read");
    if (use != UPDATE) require_order(warp, in, lane, &h->atomic, "updated");
    if (use == WRITE)
      h->write = access;
    else
      record(warp, lane, use == READ ? &h->read : &h->atomic, access);
  }
}

// Decides which nodes are stored in memory. Every other node is computed where it is used, inside
// the stage of some stored node.
#pragma once

#include "ir/schedule.h"

typedef struct fused_node {
  bool stored;
  bool is_joint;         // a concatenation whose pieces share one stage
  bool in_scalar_region; // of a reduce, a scan, a sort or a scatter, and so never stored
  bool *is_read;         // of a while: for each carry, whether its last value is used
  // Stored slices that share a stage form a list. Each points at the first, and at the next.
  const ir_node *first_slice, *next_slice;
  // A block's nodes may run in order of (phase, id), with a list of slices where its first is.
  int phase;
} fused_node;

typedef struct fusion {
  ir_schedule schedule;
  fused_node *nodes; // by id
} fusion;

// `has_vectors` is the plan's.
fusion fuse(const ir_graph *g, bool has_vectors, arena *a);

// Whether `n` is a dot, or the one result of a reduce: a fold that its users can follow in one
// stage.
static inline bool is_fold(const ir_node *n) {
  return n->op == OP_DOT ||
         (n->op == OP_GET && n->in[0]->op == OP_REDUCE && n->in[0]->attr->count == 1);
}

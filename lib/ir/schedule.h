// Decides in which region each node runs.
#pragma once

#include "ir/ir.h"

// A node runs as deep in the branches as its uses allow, and as far out of the loops as its scopes
// allow. The regions of reduce, scan, sort and scatter count as loops, so what they capture is
// placed outside them. Blocks nest at most a few levels deeper than the program does.
typedef struct ir_schedule {
  ir_nodes live;            // in id order
  const ir_region **places; // by node id; NULL for a dead node
  uint32_t *uses;           // by node id: as an operand, or as a region's result
  table blocks;             // see ir_schedule_block
} ir_schedule;

ir_schedule ir_schedule_graph(const ir_graph *g, arena *a);
// The nodes placed in `region`, in id order, its parameters included.
ir_nodes ir_schedule_block(const ir_schedule *s, const ir_region *region);

// What the parts of `lower` share: the tensors of the stored nodes, and the simplest steps.
#pragma once

#include "kernel/plan.h"
#include "passes/fuse.h"

typedef struct lowering {
  plan *plan;
  fusion fusion;
  tensor ***tensors; // by node id: a stored node's tensor, or one for each part of its tuple
  int loop_depth;
  tensor *flags;      // of the assertions, if there are any
  table flag_offsets; // by the id of an assertion
  xrt_error *error;
} lowering;

static inline tensor *tensor_of(const lowering *l, const ir_node *n) {
  return l->tensors[n->id][0];
}

static inline size_t part_count(const ir_node *n) { return n->type->dtype ? 1 : n->type->n_parts; }

tensor *new_temporary(lowering *l, xrt_dtype dtype, const expr *count);
tensor *constant_tensor(lowering *l, const ir_node *n);
// These return the node's tensors, one for each part: yet to be filled in, or new.
tensor **make_room(lowering *l, const ir_node *n);
tensor **make_temporaries(lowering *l, const ir_node *n);

void add_step(lowering *l, plan_block *block, plan_step step);
// Neither adds a step for an empty target.
void add_copy(lowering *l, plan_block *block, tensor *source, tensor *target);
void add_fill(lowering *l, plan_block *block, const ir_node *splat, tensor *target);

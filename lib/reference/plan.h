// A graph prepared for one run: its sizes are numbers, each region is a list of steps, and each
// tensor's last use is known. So a loop's trip looks nothing up, and can update its carry in place.
#pragma once

#include "reference/tensor.h"

typedef VEC(tensor *) tensor_list;

// A read of a tensor.
typedef struct use {
  tensor *tensor;
  bool is_last; // nothing reads it afterwards, not even a later operand of the same step
} use;

typedef struct block block;

// One node. A get is no step: its tensor is one that the tuple's step writes.
typedef struct step {
  const ir_node *node;
  use *in;
  tensor_list out;
  block *regions;
  const int64_t *starts, *strides, *dilations, *value; // the attributes
  tensor_list dead;                                    // to release afterwards
} step;

struct block {
  const ir_region *region;
  const ir_check *failed_check; // entering the block is then an error
  const int64_t *shown;         // the values in its message
  tensor_list parameters;
  VEC(step) steps;
  use *results;
  size_t n_results;
  tensor_list captures; // what it reads of the blocks around it
};

// Gives the nodes that run in a region, operands first.
typedef ir_nodes plan_placement(const void *context, const ir_region *region);

// The caller sets the first three fields.
typedef struct plan {
  arena *arena;
  plan_placement *placement;
  const void *context;
  block main;
  tensor_list tensors;
} plan;

// `symbols` has the values of g->symbols, or is NULL if the region mentions none.
XRT_MUST_USE xrt_error *plan_make(plan *p, const ir_graph *g, const int64_t *symbols,
                                  const ir_region *main);

// Gives `t` the elements that `from` reads. After a last use, it has them alone.
static inline void tensor_take(tensor *t, use from) {
  tensor_share(t, from.tensor);
  if (from.is_last) tensor_release(from.tensor);
}

// From nodes to values: what an element of a node is, in terms of the elements of stored tensors.
#pragma once

#include "passes/lowering.h"

// The making of one stage.
typedef struct stage_builder stage_builder;
struct stage_builder {
  lowering *lowering;
  value_pool *values;
  stage *stage;
  table elements;  // those already made
  table arguments; // by node id: the values of a scalar region's parameters
  table nodes;     // those in stage->nodes
  int depth;
  int64_t height; // the greatest among the operands of the element that is being made
  int in_region;  // the elements made so far of a scalar region's nodes
  int64_t size;   // the elements made so far, each counted by its cost

  // If given, a region whose nodes are all computed in the stage, stored or not. What cannot be
  // is then no error: the builder gives up.
  const ir_region *inlined;
  const value *(*parameter_value)(stage_builder *b, const ir_node *parameter, const ir_sizes *index,
                                  const value *guard);
  bool gave_up;
};

stage_builder stage_builder_open(lowering *l, stage_kind kind, arena *scratch);
// Adds an axis for each of `dims`, and returns the point.
ir_sizes add_axes(ir_sizes *axes, const ir_sizes *dims);
// The row-major offset of `index` in a tensor of `dims`.
const expr *offset_of(expr_pool *pool, const ir_sizes *dims, const ir_sizes *index);

// Whether 0 <= i < size.
const value *lies_within(value_pool *values, const expr *i, const expr *size);

// The element of `n` at `index`: a load if `n` is stored. Where `guard` is false, the index may be
// out of range, and the value is not used. A NULL index is that of a scalar.
const value *element(stage_builder *b, const ir_node *n, const ir_sizes *index, const value *guard);
// The same, but computed from the operands of `n`.
const value *compute_element(stage_builder *b, const ir_node *n, const ir_sizes *index,
                             const value *guard);
void note_node(stage_builder *b, const ir_node *n);
// Returns a stand-in for an element of `n`.
const value *give_up(stage_builder *b, const ir_node *n);

// Applies a scalar region, at most once a stage.
void apply_region(stage_builder *b, const ir_region *region, const value *const *arguments,
                  const value **results);
// Makes the stage fold the operands of a reduce or a scan at `index`, and gives the results.
void fold_operands(stage_builder *b, const ir_node *n, const ir_sizes *index,
                   const value **results);
// Adds the inner axes of a reduce, and returns the index of its operands for the result's `index`.
ir_sizes add_reduced_axes(stage_builder *b, const ir_node *n, const ir_sizes *index);
// The integer `start`, clamped to [0, last]. `in_range`, if given, receives whether it was there.
const expr *clamp_start(stage_builder *b, const value *start, const expr *last,
                        const value **in_range);

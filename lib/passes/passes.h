// The passes, in the order in which they run.
#pragma once

#include "kernel/plan.h"

// Folds constants and applies the algebraic rules until none applies. Afterwards no live node
// computes from a statically empty tensor, and a splat is a scalar constant or its broadcast.
XRT_MUST_USE xrt_error *simplify(ir_graph *g);

// Keeps the channels last from one convolution to the next, whichever layout the program has.
XRT_MUST_USE xrt_error *choose_layouts(ir_graph *g);

// Takes the products of a loop's inputs, step by step, out of the loop as one.
XRT_MUST_USE xrt_error *hoist_products(ir_graph *g);

// Fuses the graph of an empty plan into stages, and orders them as steps.
XRT_MUST_USE xrt_error *lower(plan *p);
// Gives neighbouring maps over one shape one stage with several results.
XRT_MUST_USE xrt_error *merge_maps(plan *p);
// Cuts, splits and merges the axes of each stage, so that its inner loop is long and has neither
// conditions nor divisions.
XRT_MUST_USE xrt_error *shape_loops(plan *p);
// The last of those steps, for the inner axes of one stage.
stage *merge_inner_axes(plan *p, stage *s);

// Here a back end maps the stages.

// Removes each copy whose two tensors can be one, which is how updates come to be in place.
XRT_MUST_USE xrt_error *remove_copies(plan *p);
// Where a loop still copies a carry back on each trip, makes the two tensors trade places instead.
XRT_MUST_USE xrt_error *swap_carries(plan *p);
// Joins neighbouring launches that are independent from row to row.
XRT_MUST_USE xrt_error *group_rows(plan *p);
// Gives each temporary a slot, in the workspace or local to its kernel.
XRT_MUST_USE xrt_error *plan_memory(plan *p);

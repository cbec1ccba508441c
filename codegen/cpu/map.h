// Maps stages onto vectors and threads.
#pragma once

#include "codegen/cpu/target.h"
#include "kernel/cost.h"
#include "kernel/plan.h"

// It divides the length of a product by dots, and the lanes of any target divide it.
enum { DOT_GRAIN = 16 };

// Rewrites the convolutions that gain by it with Winograd's algorithm, which rounds differently and
// spreads a NaN or an infinity over a tile. It runs on stages as they were lowered.
XRT_MUST_USE xrt_error *cpu_winograd(plan *p);

// Fills in the mapping of every stage, and adds those that pack the operands of matrix products.
XRT_MUST_USE xrt_error *cpu_map(plan *p, const cpu_target *target);

// Turns the large copies that are left of loops' carries into stages, which threads can share.
XRT_MUST_USE xrt_error *cpu_share_copies(plan *p, const cpu_target *target);

// Within each kernel, moves light work and cache misses into the stages that are bound by
// arithmetic.
XRT_MUST_USE xrt_error *cpu_overlap(plan *p);

// Makes many stages that differ only in offsets and constants equal, so that they share their code.
XRT_MUST_USE xrt_error *cpu_generalise(plan *p);

bool cpu_is_product(stage *s);
// If `*s` is a matrix product, replaces it with one in register tiles and returns true. `before`
// receives the stages that must run first. Those that are products themselves are mapped, and the
// rest are not yet. The stage lies in `loop_depth` loops, and `zeros` is its map.expects_zeros.
//
// The axes become (batch..., rows, panel, column) if it keeps rows, and otherwise (batch..., panel,
// rows, column). Constant panels are counted over the whole batch, which then has no axes. The
// state takes fma(a, b, state), where `a` is the same in all columns. `b` depends on the method:
//
//   by panels     the load, perhaps converted, of the first of a panel's `lanes` packed columns
//   by pairs      the same, but each lane holds two steps, and `a` loads the first of two
//   by streaming  the factor as it was. It stands in for a product by panels when there are too
//                 few rows to pay for packing, and gives the same bits
//   by dots       the factor as it was, which is adjacent along the inner axis, as `a` is
//
// If it expects zeros, a second state takes whether the right factor is finite.
bool cpu_map_product(plan *p, const cpu_target *target, int loop_depth, bool zeros, stage **s,
                     stage_list *before);

// What masks have been applied to, among the stages seen so far. Starts as {{.arena = a}}.
typedef struct mask_trail {
  table by_tensor;
} mask_trail;

// Takes the stages in order. Returns whether this one takes the exponential of masked scores, or
// multiplies by what came of that.
bool cpu_follow_masks(mask_trail *trail, const stage *s);
// The select that gives a masked score, if the stage's sum reaches its store in no other way.
const value *mask_of_product(const stage *s, bool *is_masked_if);

// If `s` is a long fold with few results, makes it fold partial results, and returns the stages
// that must first compute those.
stage_list cpu_split_fold(plan *p, stage *s, int loop_depth);

bool reads_only_constants(const stage *s, const value *v);
// The loads that are strided along one axis, and adjacent along another.
value_list loads_across(stage *s, const expr *along, const expr *across);

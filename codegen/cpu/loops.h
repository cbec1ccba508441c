// The loops that every kind of stage is built from.
#pragma once

#include "codegen/cpu/target.h"
#include "codegen/shared/body.h"

enum { CACHE_LINE = 64 };

typedef struct range {
  cg_value begin, end;
} range;

// Emits what runs at a point. It may be called more than once: for whole vectors, and for a tail.
typedef void loop_body(body *b, void *context);

// Emits what runs over a range of the last major axis, with the others bound.
typedef void run_body(body *b, range run, void *context);

range whole_range(body *b, const expr *axis);

// Nested scalar loops over axes[first] to axes[end - 1].
void for_axes(body *b, const ir_sizes *axes, int first, int end, loop_body *inside, void *context);
// The same up to the last axis, for points that wait for each other. See in_order.c.
void for_axes_in_order(body *b, const ir_sizes *axes, int first, loop_body *inside, void *context);
// Binds the first `count` of the stage's axes to the digits of `flat`.
body *at_flat_index(const body *b, int count, cg_value flat);
// Binds the stage's vector axis to a whole vector.
body *at_vector(const body *b, cg_value first, int lanes);
// A loop of vectors along the stage's vector axis, and a partial one for what is left.
// `alignment` divides the range's begin, and its end too unless that is the axis's own.
// With `keep_lanes`, the partial vector has as many lanes as the others.
void for_vectors(body *b, range r, const expr *alignment, int lanes, bool keep_lanes,
                 loop_body *inside, void *context);

// The same over one row of a stage whose vector axis is the last, and not a major one.
void for_row(body *b, const range *minor, loop_body *inside, void *context);
// Walks a major range in runs along its last axis, so that only a run's start needs divisions.
void for_runs(body *b, range major, run_body *inside, void *context);

// A long sum or running sum of floats is taken in blocks along one inner axis, each summed from the
// start, so that its rounding error does not grow with its length. NULL if the stage is no such
// sum.
const expr *axis_to_block(const stage *s);
// Within `inside`, the whole range of `axis` is one block.
void for_blocks(body *b, const expr *axis, loop_body *inside, void *context);

// The part of its range that a loop's counter stands for.
range step_of(cg *g, cg_loop loop);
// Where a load begins, as an address that the loop over `axis` does not change plus an offset that
// it does. LLVM does not always find that form, and then spends an instruction on each load.
cg_array address_in_loop(body *b, const value *load, const expr *axis);
// A product's factor. If it is a load, perhaps converted, it is made that way and reads `lanes`
// adjacent elements. Any other is computed at one point.
cg_value factor_in_loop(body *b, const value *factor, const expr *axis, int lanes);

// Masked products: see masks.c. Whether the mask hides a whole tile's sums, which need not be
// taken.
cg_value tile_is_masked(body *b, const expr *row, range rows, range columns);
// The length of the inner axis, less the steps at its end that add only zeros to these rows.
cg_value steps_before_zeros(body *b, const expr *row, range rows);

// At a point without lanes: computes the states' math functions, side by side in vectors.
void compute_side_by_side(body *b);
// Whether some of them could share a vector.
bool gains_side_by_side(const stage *s, arena *a);

// Whether the stage is a maximum or a minimum of a long row, and has a quicker way to try first.
bool suits_plain_extremum(const body *b);
// Declares the scalar `result`, and returns whether it is in doubt.
cg_value try_plain_extremum(body *b, cg_variable *result);

// The kinds of stage.
void emit_nest(body *b, range major, range minor);
void emit_product(body *b, range major, range minor, const cpu_target *target);
// A product by streaming or by dots, for emit_product.
void emit_unpacked_product(body *b, range panels, range rows, const cpu_target *target);
void emit_sort(body *b, void *unused);
// Emits as many of the rows as fill whole tiles, and returns the rest.
range emit_transposing_bands(body *b, range rows, const range *minor);

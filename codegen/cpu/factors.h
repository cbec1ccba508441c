// What is done to the factors of a matrix product before it is laid out. Each function appends to
// `before` the stages that must then run first.
#pragma once

#include "codegen/cpu/map.h"

typedef struct product {
  const value *left, *right; // `right` varies along the columns, and `left` does not
  const expr *column;
  ir_sizes batch, rows;
  product_method method; // by panels or by pairs
} product;

void set_factors(plan *p, stage *s, const value *left, const value *right);
// `v`, which is conversions of `source`, with `replacement` in the place of that.
const value *converted_alike(value_pool *values, const value *v, const value *source,
                             const value *replacement);
// Whether the factor is a load, perhaps converted, that steps by one element along the axis.
bool is_adjacent_along(stage *s, const value *factor, const expr *axis);
// The load from the largest of the factor's tensors, or NULL.
const value *main_load(const stage *s, const value *factor);
// Whether the factor is more than conversions of a load, as quantised weights with their scales
// are.
static inline bool is_decoded(const value *factor) {
  return value_before_conversions(factor)->kind == VALUE_OP;
}
// Whether it has no guard, its main load steps by one element along the axis, and the others do too
// or stay.
bool can_stream_along(stage *s, const value *factor, const expr *axis);
// Whether the load walks adjacent elements if the axes are nested in some order, which is `order`.
bool is_dense_along(const value *load, const ir_sizes *axes, ir_sizes *order);

// Takes two steps at a time, if the factors are narrow and the machine has an instruction for it.
void pair_steps(plan *p, const cpu_target *target, stage **s, product *pr, stage_list *before);
// Converts a narrow left factor once, and not again for each panel.
void widen_left_factor(plan *p, stage *s, product *pr, stage_list *before);
// The right factor, less the conversions that are better made after its panel is loaded.
const value *part_to_pack(const stage *s, const product *pr);
// Gives the stage the second state that one which expects zeros needs. False if it does not suit.
bool check_right_is_finite(plan *p, stage *s, const product *pr, stage_list *before);
// Lays the left factor out row by row, with the inner axes in that order, and makes them one axis.
void pack_left_factor(plan *p, stage **s, product *pr, const ir_sizes *order, stage_list *before);

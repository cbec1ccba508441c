#include "codegen/cpu/loops.h"

#include "codegen/cpu/map.h"

enum { BLOCK_STEPS = 1024, LONG_SUM = 4 * BLOCK_STEPS };

range whole_range(body *b, const expr *axis) {
  if (axis == b->blocked) return (range){b->block_begin, b->block_end};
  return (range){cg_i64(b->g, 0), body_index(b, stage_useful_extent(b->stage, axis))};
}

void for_axes(body *b, const ir_sizes *axes, int first, int end, loop_body *inside, void *context) {
  if (first >= end) {
    inside(b, context);
    return;
  }
  range r = whole_range(b, axes->at[first]);
  cg_loop loop = cg_for(b->g, r.begin, r.end, cg_i64(b->g, 1));
  for_axes(body_at(b, axes->at[first], loop.i), axes, first + 1, end, inside, context);
  cg_end_for(b->g, loop);
}

body *at_flat_index(const body *b, int count, cg_value flat) {
  body *at = body_fork(b);
  for (int i = count - 1; i >= 0; i--) {
    const expr *axis = b->stage->axes.at[i];
    if (i == 0) return body_at(at, axis, flat);
    cg_value extent = body_index(at, axis->limit);
    at = body_at(at, axis, cg_index_remainder(b->g, flat, extent));
    flat = cg_index_divide(b->g, flat, extent);
  }
  return at;
}

body *at_vector(const body *b, cg_value first, int lanes) {
  body *at = body_at(b, b->stage->map.vector, first);
  at->vector = b->stage->map.vector;
  at->lanes = lanes;
  return at;
}

static cg_value first_lanes(cg *g, int lanes, cg_value count) {
  return cg_lt(g, cg_lane_numbers(g, XRT_I32, lanes), cg_convert(g, count, XRT_I32));
}

// A tail whose length is known needs no masked loads and stores, which some cores find slow.
static body *at_known_tail(const body *b, cg_value first, int lanes, int length) {
  body *at = at_vector(b, first, lanes);
  if (length == lanes) return at;
  at->active = length;
  at->mask = first_lanes(b->g, lanes, cg_i64(b->g, length));
  return at;
}

// A body this long takes LLVM long, and hides the cost of masks, so it is emitted only once.
static bool is_heavy(const stage *s) {
  return !s->map.tile_rows && cost_of_values(stage_values(s)) > 400;
}

static void for_masked_vectors(body *b, range r, int lanes, loop_body *inside, void *context) {
  cg *g = b->g;
  cg_loop loop = cg_for(g, r.begin, r.end, cg_i64(g, lanes));
  body *at = at_vector(b, loop.i, lanes);
  cg_value left = cg_sub(g, r.end, loop.i);
  at->mask = first_lanes(g, lanes, cg_min(g, left, loop.step));
  at->is_whole = cg_le(g, loop.step, left);
  inside(at, context);
  cg_end_for(g, loop);
}

// How a range falls into vectors.
typedef struct vector_range {
  int lanes;
  const expr
      *tail;     // what whole vectors leave of a range that reaches the axis's end; NULL: unknown
  cg_value left; // what they leave of this one
  range rest;
} vector_range;

static bool has_tail(const vector_range *v) {
  return v->lanes > 1 && !(v->tail && expr_is(v->tail, 0));
}

static vector_range divide_range(body *b, range r, const expr *alignment, int lanes) {
  cg *g = b->g;
  const expr *extent = b->stage->map.vector->limit, *width = expr_constant(extent->pool, lanes);
  bool aligned = alignment == extent || expr_divide_exactly(alignment, width);
  vector_range v = {lanes, aligned ? expr_mod(extent, width) : NULL, cg_i64(g, 0), {r.end, r.end}};
  if (!has_tail(&v)) return v;
  v.left = cg_and(g, cg_sub(g, r.end, r.begin), cg_i64(g, lanes - 1));
  v.rest.begin = cg_sub(g, r.end, v.left);
  return v;
}

static void for_tail(body *b, const vector_range *v, bool keep_lanes, loop_body *inside,
                     void *context) {
  cg *g = b->g;
  bool is_known = v->tail && expr_is_constant(v->tail);
  int step = keep_lanes ? 0 : b->stage->map.tail_lanes;
  if (step && step < v->lanes && !is_known) {
    for_masked_vectors(b, v->rest, step, inside, context);
    return;
  }
  cg_branch branch = cg_if(g, cg_lt(g, cg_i64(g, 0), v->left));
  if (is_known) {
    int fewer = keep_lanes ? v->lanes : lanes_to_hold(v->tail, v->lanes);
    inside(at_known_tail(b, v->rest.begin, fewer, (int)v->tail->value), context);
  } else {
    body *at = at_vector(b, v->rest.begin, v->lanes);
    at->mask = first_lanes(g, v->lanes, v->left);
    inside(at, context);
  }
  cg_end_if(g, branch);
}

void for_vectors(body *b, range r, const expr *alignment, int lanes, bool keep_lanes,
                 loop_body *inside, void *context) {
  vector_range v = divide_range(b, r, alignment, lanes);
  int64_t longest = b->stage->map.vector->limit->max;
  if (has_tail(&v) && longest > lanes && is_heavy(b->stage)) {
    for_masked_vectors(b, r, lanes, inside, context);
    return;
  }
  if (longest >= lanes) {
    cg_loop loop = cg_for(b->g, r.begin, v.rest.begin, cg_i64(b->g, lanes));
    inside(at_vector(b, loop.i, lanes), context);
    cg_end_for(b->g, loop);
  }
  if (has_tail(&v)) for_tail(b, &v, keep_lanes, inside, context);
}

void for_row(body *b, const range *minor, loop_body *inside, void *context) {
  const stage_mapping *m = &b->stage->map;
  const expr *alignment =
      m->minor ? expr_constant(m->minor->pool, m->minor_grain) : m->vector->limit;
  for_vectors(b, m->minor ? *minor : whole_range(b, m->vector), alignment, m->lanes, false, inside,
              context);
}

void for_runs(body *b, range major, run_body *inside, void *context) {
  cg *g = b->g;
  int count = b->stage->map.major_axes;
  if (count == 1) {
    inside(b, major, context);
    return;
  }
  cg_branch any = cg_if(g, cg_lt(g, major.begin, major.end));
  b = body_fork(b);
  cg_value length = body_index(b, b->stage->axes.at[count - 1]->limit), one = cg_i64(g, 1);
  cg_value last_run = cg_index_divide(g, cg_sub(g, major.end, one), length);
  cg_loop run = cg_for(g, cg_index_divide(g, major.begin, length), cg_add(g, last_run, one), one);
  cg_value start = cg_mul(g, run.i, length);
  range r = {cg_max(g, cg_sub(g, major.begin, start), cg_i64(g, 0)),
             cg_min(g, cg_sub(g, major.end, start), length)};
  inside(at_flat_index(b, count - 1, run.i), r, context);
  cg_end_for(g, run);
  cg_end_if(g, any);
}

const expr *axis_to_block(const stage *s) {
  if (s->monoid != OP_ADD || !dtype_is(s->states.at[0].next->dtype, CLASS_FLOAT)) return NULL;
  if (s->kind == STAGE_SCAN && s->inner.n > 1) return NULL; // blocks would reorder its points
  if (s->map.tile_rows && s->map.expects_zeros) return s->inner.at[0];
  const expr *longest = NULL;
  for (int i = 0; i < s->inner.n; i++) {
    const expr *axis = s->inner.at[i];
    if (axis->limit->max > LONG_SUM && (!longest || axis->limit->max >= longest->limit->max))
      longest = axis;
  }
  return longest;
}

void for_blocks(body *b, const expr *axis, loop_body *inside, void *context) {
  const stage_mapping *m = &b->stage->map;
  range r = whole_range(b, axis);
  cg_loop loop = cg_for(b->g, r.begin, r.end,
                        cg_i64(b->g, (int64_t)BLOCK_STEPS * (axis == m->vector ? m->lanes : 1)));
  b = body_fork(b);
  b->blocked = axis;
  b->block_begin = loop.i;
  b->block_end = cg_min(b->g, cg_add(b->g, loop.i, loop.step), r.end);
  inside(b, context);
  cg_end_for(b->g, loop);
}

range step_of(cg *g, cg_loop loop) {
  return (range){loop.i, cg_min(g, cg_add(g, loop.i, loop.step), loop.end)};
}

cg_array address_in_loop(body *b, const value *load, const expr *axis) {
  const expr *stride = stage_stride(b->stage, load->index, axis);
  const expr *moving = stride ? expr_mul(stride, axis) : load->index;
  cg_value fixed = body_index(b, expr_sub(load->index, moving));
  return cg_advance(b->g, cg_advance(b->g, body_tensor(b, load->tensor), fixed),
                    body_index(b, moving));
}

cg_value factor_in_loop(body *b, const value *factor, const expr *axis, int lanes) {
  const value *load = value_before_conversions(factor);
  if (load->kind != VALUE_LOAD || load->n_in) return body_value(b, factor);
  b = body_fork(b);
  body_define(b, load,
              cg_load(b->g, address_in_loop(b, load, axis), cg_i64(b->g, 0), lanes, (cg_value){0}));
  return body_value(b, factor);
}

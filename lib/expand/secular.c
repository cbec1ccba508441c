// The roots of 1 + sum of z[j]^2 / (pole j - x), all at once.
//
// A sequential method would first rotate close poles apart. Here none need be: a pole is a number
// plus a minute offset by its rank, so no two are equal and their differences are accurate. A root
// is found as a distance from its nearest pole, which makes its distance from every pole accurate
// too. That is all that Gu and Eisenstat's way to orthogonal vectors needs.
#include "expand/secular.h"

#include "expand/formula.h"

#include <math.h>

// Poles below the first are 0, so those that differ do so by far more than their offsets.
#define LEAST_POLE 0x1p-180
#define OFFSET_STEP 0x1p-270

enum {
  MOST_STEPS = 128, // most roots take 3 or 4, and a hard one 15
  SUMS = 4,         // that a fold below carries
};

// Lists and tables. In a table, a column belongs to one place, and runs over all the others.

static value less(ir_builder *b, value x, value y) { return mx_op(b, OP_LT, x, y); }
static value both(ir_builder *b, value x, value y) { return mx_op(b, OP_AND, x, y); }
static value size_of(ir_builder *b, value x) { return ir_unary(b, OP_ABS, x); }

static value or_else(ir_builder *b, value test, value x, double otherwise) {
  return mx_pick(b, test, x, number(b, x, otherwise));
}

// Gives the next states from the last ones and one element of each table.
typedef void column_step(ir_builder *b, const value *states, const value *elements, value *next);

// Folds each column of the tables, and leaves the rows of results in their place.
static void fold_columns(ir_builder *b, value tables[SUMS], double first, column_step *step) {
  ir_sizes all = tables[0]->type->dims;
  value parameters[2 * SUMS], next[SUMS], starts[SUMS];
  for (int k = 0; k < SUMS; k++) {
    tables[k] = mx_stretch(b, complex_from_real(tables[k]), all).re;
    starts[k] = number(b, tables[k], k == 0 ? first : 0);
  }
  ir_open(b);
  for (int k = 0; k < 2 * SUMS; k++) parameters[k] = ir_parameter(b, ir_scalar_type(b, XRT_F64));
  step(b, parameters, parameters + SUMS, next);
  const ir_region *region = ir_close(b, next, SUMS);
  value folded = ir_reduce(b, tables, starts, SUMS, (ir_axes){1, {ROWS}}, region);
  all.at[ROWS] = ir_int(b, 1);
  for (size_t k = 0; k < SUMS; k++) tables[k] = ir_reshape(b, ir_get(b, folded, k), &all);
}

// Poles

typedef struct poles {
  value at, offset, weight;
} poles;

static poles poles_of(ir_builder *b, const secular_problem *p) {
  value is_kept = less(b, number(b, p->poles, LEAST_POLE), size_of(b, p->poles));
  value at = or_else(b, is_kept, p->poles, 0);
  return (poles){mx_stored_real(b, at), mx_stored_real(b, times(b, p->ranks, OFFSET_STEP)),
                 mx_stored_real(b, mul(b, p->z, p->z))};
}

static poles poles_down(ir_builder *b, poles x) {
  return (poles){.at = mx_turned(b, x.at), .offset = mx_turned(b, x.offset)};
}

static poles pick_poles(ir_builder *b, value test, poles x, poles y) {
  return (poles){mx_pick(b, test, x.at, y.at), mx_pick(b, test, x.offset, y.offset),
                 mx_pick(b, test, x.weight, y.weight)};
}

static value whole(ir_builder *b, poles x) { return mx_op(b, OP_ADD, x.at, x.offset); }

static value difference(ir_builder *b, const secular_problem *p, poles x, poles y) {
  value d = mx_op(b, OP_ADD, mx_op(b, OP_SUB, x.at, y.at), mx_op(b, OP_SUB, x.offset, y.offset));
  return p->is_squared ? mul(b, d, mx_op(b, OP_ADD, whole(b, x), whole(b, y))) : d;
}

// The table of whether the row's place is among the `chosen`, and in the column's block.
static value meets(ir_builder *b, const secular_problem *p, value chosen) {
  value blocks = mx_stored_real(b, or_else(b, chosen, p->blocks, -1));
  return mx_op(b, OP_EQ, mx_turned(b, blocks), p->blocks);
}

// Of equal poles the first is kept, which has the least offset. The last state is a plain sum.
static void keep_lowest(ir_builder *b, const value *states, const value *elements, value *next) {
  value is_lower = less(b, elements[0], states[0]);
  for (int k = 0; k < 3; k++) next[k] = ir_select(b, is_lower, elements[k], states[k]);
  next[3] = add(b, states[3], elements[3]);
}

// The pole next above each, infinite if there is none, and the weight of its whole block.
static poles find_next(ir_builder *b, const secular_problem *p, poles own, value is_moved,
                       value *total) {
  poles other = poles_down(b, own);
  value counts = meets(b, p, is_moved), weights = mx_turned(b, own.weight);
  value rise = difference(b, p, other, own);
  value is_above = both(b, counts, less(b, number(b, rise, 0), rise));
  value tables[] = {or_else(b, is_above, other.at, INFINITY), other.offset, weights,
                    or_else(b, counts, weights, 0)};
  fold_columns(b, tables, INFINITY, keep_lowest);
  *total = tables[3];
  return (poles){tables[0], tables[1], tables[2]};
}

// The search
//
// Let x be the distance from the nearest pole, and u[j] = x / (pole j's distance ahead - x), which
// lies in [-1, 1]. The equation times x is h = side * x + sum of weight * u. That is convex, and is
// minus the nearest pole's weight at 0. Its derivatives follow from the sums with u^2 and u^3.

typedef struct search {
  value x, low, high;
  value side; // 1 if the nearest pole is the root's own, and -1 if it is the next
  value is_open;
} search;

typedef struct sums {
  value h, squares, cubes;
  value sizes; // of the terms of h, which bound its rounding error
} sums;

static void add_powers(ir_builder *b, const value *states, const value *elements, value *next) {
  value u = elements[0], term = mul(b, elements[1], u), square = mul(b, term, u);
  next[0] = add(b, states[0], term);
  next[1] = add(b, states[1], square);
  next[2] = add(b, states[2], mul(b, square, u));
  next[3] = add(b, states[3], size_of(b, term));
}

static sums evaluate(ir_builder *b, const secular_problem *p, poles own, poles origin,
                     value is_moved, const search *s) {
  value distance = mul(b, s->side, s->x), weights = mx_turned(b, own.weight);
  value ahead = mx_op(b, OP_SUB, difference(b, p, poles_down(b, own), origin), distance);
  value u = or_else(b, meets(b, p, is_moved), mx_op(b, OP_DIV, distance, ahead), 0);
  value tables[] = {u, weights, weights, weights};
  fold_columns(b, tables, 0, add_powers);
  return (sums){add(b, tables[0], distance), tables[1], tables[2], add(b, tables[3], s->x)};
}

// By what to multiply x: the root of a parabola that touches h there, and is -depth at 0. Both are
// in units of the sum with u^2.
static value parabola_root(ir_builder *b, value h, value depth) {
  value curve = from(b, 1, depth), slope = add(b, sub(b, h, curve), depth);
  value radical = add(b, mul(b, slope, slope), mul(b, times(b, curve, 4), depth));
  value sum = add(b, size_of(b, slope), ir_unary(b, OP_SQRT, radical));
  value is_rising = less(b, number(b, slope, 0), slope);
  return over(b, ir_select(b, is_rising, times(b, depth, 2), sum),
              ir_select(b, is_rising, sum, times(b, curve, 2)));
}

// Near the root, the parabola is Taylor's, and the convergence cubic. Further off, it must be at
// least as deep as the nearest pole makes h, which is what finds a root that clings to that pole.
static void advance(ir_builder *b, search *s, sums f, value weight, int bits) {
  value unit = per(b, 1, f.squares), h = mul(b, f.h, unit), zero = number(b, h, 0);
  value depth = ir_unary(b, OP_NEG, f.cubes);
  depth = ir_select(b, below(b, size_of(b, h), 0.125), depth, mx_op(b, OP_MAX, depth, weight));
  value x = mul(b, s->x, parabola_root(b, h, mul(b, depth, unit)));
  s->low = ir_select(b, less(b, f.h, zero), s->x, s->low);
  s->high = ir_select(b, less(b, zero, f.h), s->x, s->high);

  value is_last = below(b, size_of(b, h), ldexp(1, -bits / 3 - 1));
  value is_inside = both(b, less(b, s->low, x), less(b, x, s->high));
  value middle = mul(b, ir_unary(b, OP_SQRT, s->low), ir_unary(b, OP_SQRT, s->high));
  x = ir_select(b, mx_op(b, OP_OR, is_last, is_inside), x, middle);
  value is_distinct = both(b, less(b, times(b, f.sizes, 0x1p-52), size_of(b, f.h)),
                           less(b, s->low, times(b, s->high, 1 - 0x1p-50)));
  value moves = both(b, s->is_open, mx_op(b, OP_OR, is_last, is_distinct));
  s->x = ir_select(b, moves, x, s->x);
  s->is_open = both(b, moves, ir_unary(b, OP_NOT, is_last));
}

// The first trial is halfway between the poles, and tells which is nearer. The highest root lies
// within the block's weight of its pole. A root that is found stays, whatever the others do.
static search find_roots(ir_builder *b, const secular_problem *p, poles own, value is_moved,
                         poles *origin) {
  value total;
  poles next = find_next(b, p, own, is_moved, &total);
  value has_next = ir_unary(b, OP_IS_FINITE, next.at);
  search s = {.x = ir_select(b, has_next, times(b, difference(b, p, next, own), 0.5), total)};
  s.low = ir_splat(b, s.x->type, scalar_from_double(XRT_F64, 0x1p-1000));
  s.high = times(b, s.x, 2);
  s.side = ir_splat(b, s.x->type, scalar_from_double(XRT_F64, 1));
  s.is_open = is_moved;
  MX_FOR (step, b, ir_int(b, MOST_STEPS), &s.x, &s.low, &s.high, &s.side, &s.is_open) {
    sums f = evaluate(b, p, own, pick_poles(b, below(b, s.side, 0), next, own), is_moved, &s);
    value turns = both(b, both(b, equals(b, step.i, 0), has_next), below(b, f.h, 0));
    value sign = or_else(b, turns, number(b, f.h, -1), 1);
    s.side = mul(b, s.side, sign);
    f.h = mul(b, f.h, sign);
    f.cubes = mul(b, f.cubes, sign);
    advance(b, &s, f, mx_pick(b, below(b, s.side, 0), next.weight, own.weight), p->bits);
    step.go_on = mx_any(b, s.is_open);
  }
  *origin = pick_poles(b, below(b, s.side, 0), next, own);
  return s;
}

// Vectors

// Loewner's formula: z[j]^2 is the product of root - pole j over that of the other poles - pole j.
static value exact_z(ir_builder *b, const secular_roots *r, poles own) {
  const secular_problem *p = &r->problem;
  poles origins = poles_down(b, (poles){.at = r->origin, .offset = r->origin_offset});
  value to_root = mx_op(b, OP_ADD, difference(b, p, origins, own), mx_turned(b, r->distance));
  value to_pole = difference(b, p, own, poles_down(b, own));
  to_pole = mx_pick(b, equals(b, to_pole, 0), number(b, to_pole, 1), to_pole);
  value ratios = or_else(b, meets(b, p, r->is_moved), over(b, to_root, to_pole), 1);
  value size = ir_unary(b, OP_SQRT, size_of(b, mx_fold(b, OP_MUL, ratios, ROWS)));
  return or_else(b, r->is_moved, with_sign_of(b, size, p->z), 0);
}

secular_roots secular_solve(ir_builder *b, secular_problem p) {
  p.z = mx_stored_real(b, p.z);
  p.blocks = mx_stored_real(b, p.blocks);
  secular_roots r = {.problem = p};
  r.is_moved = mx_op(b, OP_LE, number(b, p.z, SECULAR_LEAST), size_of(b, p.z));
  poles own = poles_of(b, &p), origin;
  search s = find_roots(b, &p, own, r.is_moved, &origin);
  r.origin = mx_stored_real(b, origin.at);
  r.origin_offset = mx_stored_real(b, origin.offset);
  r.distance = mx_stored_real(b, mul(b, s.side, s.x));
  value base = whole(b, origin), root = add(b, origin.at, r.distance);
  if (p.is_squared) root = ir_unary(b, OP_SQRT, add(b, mul(b, base, base), r.distance));
  r.values = ir_select(b, both(b, r.is_moved, ir_unary(b, OP_IS_FINITE, p.poles)), root, p.poles);
  r.z = mx_stored_real(b, exact_z(b, &r, own));
  r.values = mx_nan_unless(b, ir_unary(b, OP_NOT, s.is_open), complex_from_real(r.values)).re;
  return r;
}

value secular_vectors(ir_builder *b, const secular_roots *r, value z) {
  const secular_problem *p = &r->problem;
  poles origins = {.at = r->origin, .offset = r->origin_offset};
  value ahead = difference(b, p, poles_down(b, poles_of(b, p)), origins);
  value quotients = mx_op(b, OP_DIV, mx_turned(b, z), mx_op(b, OP_SUB, ahead, r->distance));
  return mx_stored_real(b, or_else(b, meets(b, p, mx_op_number(b, OP_NE, z, 0)), quotients, 0));
}

value secular_parted_poles(ir_builder *b, const secular_problem *p) {
  return whole(b, poles_of(b, p));
}

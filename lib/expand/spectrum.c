// Eigenvalues and singular values, as LAPACK finds them: reflections leave two real diagonals, and
// these are solved by divide and conquer.
//
// That goes from the bottom up. A level joins every block of 1, 2, 4, ... places to its neighbour,
// all at once, and carries the vectors along by a matrix product. Lists of places are rows, in f64.
#include "expand/algebra.h"
#include "expand/formula.h"
#include "expand/householder.h"
#include "expand/secular.h"

#include <math.h>

enum { MOST_LEVELS = 48 };

static value widened(ir_builder *b, value x) { return ir_convert(b, x, XRT_F64); }
static int bits_in(value x) { return dtype_of(ir_dtype(x))->mantissa_bits + 1; }

static value zero_unless(ir_builder *b, value test, value x) {
  return mx_mask(b, test, complex_from_real(x)).re;
}

static value zero_if_below(ir_builder *b, value x, double least) {
  return mx_pick(b, below(b, ir_unary(b, OP_ABS, x), least), number(b, x, 0), x);
}

// The row of x[rows[i], columns[i]], in f64.
static value elements(ir_builder *b, value x, value rows, value columns) {
  matrix taken = mx_take(b, complex_from_real(x), mx_turned(b, rows), mx_turned(b, columns));
  return widened(b, mx_turned(b, taken.re));
}

// The row of column[places[i]], or of 0 beyond its end.
static value entries(ir_builder *b, value column, value places) {
  value count = ir_size(b, mx_size(b, complex_from_real(column), ROWS));
  value taken = elements(b, column, places, times(b, places, 0));
  return zero_unless(b, mx_op(b, OP_LT, places, count), taken);
}

// Levels

// For each place: its block, and the last places of that and of its first half. They may not exist.
typedef struct level {
  value places, blocks, seam, end;
  value next_half; // a scalar: the length of the blocks that this level makes
} level;

static level level_of(ir_builder *b, value row, value number_of_level) {
  value half = mx_op(b, OP_SHL, number(b, number_of_level, 1), number_of_level);
  level l = {.places = mx_index(b, complex_from_real(row), COLUMNS),
             .next_half = times(b, half, 2)};
  l.end = mx_op(b, OP_OR, l.places, plus(b, l.next_half, -1));
  l.seam = sub(b, l.end, half);
  l.blocks = widened(b, l.end);
  return l;
}

// At least the number of levels at which a half is no longer than `longest`.
static const expr *most_levels(ir_builder *b, const expr *longest) {
  int64_t count = 0;
  while (count < MOST_LEVELS && longest->max >> count > 0) count++;
  return expr_min(longest, ir_int(b, count));
}

// How the halves' vectors meet the elements that join them: `before` times the last row of the
// first half's, and `after` times the first row of the second's.
static value coupling(ir_builder *b, const level *l, value vectors, value before, value after) {
  value is_second = mx_op(b, OP_LT, l->seam, l->places);
  value rows = add(b, l->seam, ir_convert(b, is_second, XRT_I64));
  return mul(b, mx_pick(b, is_second, after, before), elements(b, vectors, rows, l->places));
}

static value is_diagonal(ir_builder *b, const level *l) {
  return mx_op(b, OP_EQ, mx_turned(b, l->places), l->places);
}

// `vectors` times a matrix that has `columns`, made of length 1, where a root has moved, and
// `others` elsewhere. Elements that decay from level to level are dropped before they are subnormal
// and slow.
static value rotate(ir_builder *b, value vectors, const secular_roots *r, value columns,
                    value others) {
  value lengths = ir_unary(b, OP_SQRT, mx_fold(b, OP_ADD, mul(b, columns, columns), ROWS));
  columns = mx_op(b, OP_MUL, columns, mx_stored_real(b, per(b, 1, lengths)));
  double least = ldexp(1, -2 * bits_in(vectors));
  columns = zero_if_below(b, mx_pick(b, r->is_moved, columns, others), least);
  columns = mx_stored_real(b, ir_convert(b, columns, ir_dtype(vectors)));
  matrix product = mx_product(b, complex_from_real(vectors), complex_from_real(columns));
  return zero_if_below(b, product.re, least);
}

static value eigenvectors(ir_builder *b, const secular_roots *r, value z) {
  return mx_op(b, OP_MUL, secular_vectors(b, r, z), ir_unary(b, OP_ABS, r->distance));
}

typedef struct spectrum {
  value values;      // a row, in no order
  value left, right; // the vectors, in columns; a symmetric matrix has only the right ones
} spectrum;

static spectrum first_spectrum(ir_builder *b, value column) {
  matrix like = complex_from_real(column);
  const expr *n = mx_size(b, like, ROWS), *one = ir_int(b, 1);
  spectrum s = {.values = widened(b, mx_zeros(b, like, mx_shape(b, like, one, n)).re)};
  s.left = s.right = mx_identity(b, like, mx_shape(b, like, n, n)).re;
  return s;
}

// Tridiagonal matrices. An element e beside the diagonal, with |e| from the two that it touches on
// the diagonal, is a matrix of rank one. All are torn out, and each level puts some back.

static void join_tridiagonal(ir_builder *b, spectrum *s, band t, const level *l) {
  value e = entries(b, t.next, l->seam), root = ir_unary(b, OP_SQRT, ir_unary(b, OP_ABS, e));
  secular_problem p = {.poles = s->values, .ranks = widened(b, l->places), .blocks = l->blocks};
  p.z = coupling(b, l, s->right, root, with_sign_of(b, root, e));
  p.bits = bits_in(s->right);
  secular_roots r = secular_solve(b, p);
  s->values = r.values;
  s->right = rotate(b, s->right, &r, eigenvectors(b, &r, r.z), widened(b, is_diagonal(b, l)));
}

static spectrum solve_tridiagonal(ir_builder *b, band t) {
  spectrum s = first_spectrum(b, t.diagonal);
  if (ir_failed(b)) return s;
  value after = ir_unary(b, OP_ABS, widened(b, t.next));
  ir_sizes shift = {3, {ir_int(b, 0), ir_int(b, 1), ir_int(b, 0)}};
  value before = ir_pad(b, after, number(b, after, 0), &shift, &after->type->dims, NULL);
  s.values = mx_turned(b, sub(b, widened(b, t.diagonal), add(b, before, after)));
  const expr *longest = expr_offset(ir_dim(t.diagonal, ROWS), -1);
  MX_FOR (step, b, most_levels(b, longest), &s.values, &s.right) {
    level l = level_of(b, s.values, step.i);
    join_tridiagonal(b, &s, t, &l);
    step.go_on = mx_op(b, OP_LE, l.next_half, ir_size(b, longest));
  }
  return s;
}

// Bidiagonal matrices. A block lacks its last row, so its last place has a value of 0 and a null
// vector. A level gives the first half its row back, which joins it to the second. The halves' null
// vectors are turned so that the row meets only the one at the seam; the other stays null.

typedef struct null_turn {
  value length, cosine, sine;
} null_turn;

static null_turn choose_turn(ir_builder *b, const level *l, value z) {
  value first = entries(b, mx_turned(b, z), l->seam), second = entries(b, mx_turned(b, z), l->end);
  value length = ir_unary(b, OP_SQRT, add(b, mul(b, first, first), mul(b, second, second)));
  value is_void = below(b, length, SECULAR_LEAST);
  return (null_turn){mx_op_number(b, OP_MAX, length, SECULAR_LEAST),
                     ir_select(b, is_void, number(b, z, 1), over(b, first, length)),
                     ir_select(b, is_void, number(b, z, 0), over(b, second, length))};
}

static void join_bidiagonal(ir_builder *b, spectrum *s, band t, const level *l) {
  value is_seam = mx_op(b, OP_EQ, l->places, l->seam), is_end = mx_op(b, OP_EQ, l->places, l->end);
  value is_null = mx_op(b, OP_OR, is_seam, is_end), one = number(b, s->values, 1);
  value z = coupling(b, l, s->right, entries(b, t.diagonal, l->seam), entries(b, t.next, l->seam));
  z = mx_stored_real(b, z);
  null_turn turn = choose_turn(b, l, z);
  secular_problem p = {.poles = s->values, .is_squared = true, .blocks = l->blocks};
  p.ranks = zero_unless(b, ir_unary(b, OP_NOT, is_null), widened(b, plus(b, l->places, 1)));
  p.z = mx_pick(b, is_null, zero_unless(b, is_seam, turn.length), z);
  p.bits = bits_in(s->right);
  secular_roots r = secular_solve(b, p);

  value share = mx_pick(b, is_seam, turn.cosine, turn.sine);
  z = mx_pick(b, is_null, mul(b, share, entries(b, mx_turned(b, r.z), l->seam)), r.z);
  z = mx_stored_real(b, z);
  value own = mx_stored_real(b, mx_pick(b, is_end, turn.cosine, one));
  value at_seam = mx_stored_real(b, zero_unless(b, is_end, ir_unary(b, OP_NEG, turn.sine)));
  value seam_rows = mx_op(b, OP_EQ, mx_turned(b, l->places), l->seam);
  value others = mx_pick(b, is_diagonal(b, l), own, zero_unless(b, seam_rows, at_seam));
  s->right = rotate(b, s->right, &r, eigenvectors(b, &r, z), others);

  value poles = mx_turned(b, secular_parted_poles(b, &r.problem));
  value left = mx_op(b, OP_MUL, secular_vectors(b, &r, z), poles);
  left = mx_pick(b, seam_rows, number(b, left, -1), left);
  s->left = rotate(b, s->left, &r, left, widened(b, is_diagonal(b, l)));
  s->values = r.values;
}

static spectrum solve_bidiagonal(ir_builder *b, band t) {
  spectrum s = first_spectrum(b, t.diagonal);
  const expr *n = mx_size(b, complex_from_real(t.diagonal), ROWS);
  MX_FOR (step, b, most_levels(b, n), &s.values, &s.left, &s.right) {
    level l = level_of(b, s.values, step.i);
    join_bidiagonal(b, &s, t, &l);
    step.go_on = mx_op(b, OP_LE, l.next_half, ir_size(b, n));
  }
  s.values = zero_if_below(b, s.values, 0x1p8 * SECULAR_LEAST); // what stood in for 0
  return s;
}

// Whole matrices

// Of the order of 1, or zeros if it is not finite.
static matrix normalised(ir_builder *b, matrix a, value unit) {
  return mx_mask(b, ir_unary(b, OP_IS_FINITE, unit), mx_divide(b, a, complex_from_real(unit)));
}

// The indices that sort a column.
static value ascending_order(ir_builder *b, value keys) {
  value lists[] = {keys, ir_iota(b, ir_tensor(b, XRT_I64, &keys->type->dims), ROWS)};
  value parameters[4];
  ir_open(b);
  for (int k = 0; k < 4; k++)
    parameters[k] = ir_parameter(b, ir_scalar_type(b, ir_dtype(lists[k / 2])));
  value is_less = ir_binary(b, OP_LT, parameters[0], parameters[1]);
  return ir_get(b, ir_sort(b, lists, 2, ROWS, ir_close(b, &is_less, 1)), 1);
}

// What is common to the results of one spectrum.
typedef struct outcome {
  value order, is_ok;
  value values, info;
} outcome;

static outcome conclude(ir_builder *b, const spectrum *s, value unit, bool is_descending) {
  matrix values = complex_from_real(mx_turned(b, s->values));
  value total = mx_fold(b, OP_ADD, s->values, COLUMNS);
  outcome o = {0};
  o.is_ok = mx_op(b, OP_AND, ir_unary(b, OP_IS_FINITE, total), ir_unary(b, OP_IS_FINITE, unit));
  o.order = ascending_order(b, is_descending ? ir_unary(b, OP_NEG, values.re) : values.re);
  values = mx_scale(b, mx_take_rows(b, values, o.order), widened(b, unit));
  o.values = ir_convert(b, mx_nan_unless(b, o.is_ok, values).re, ir_dtype(unit));
  o.info = ir_convert(b, ir_unary(b, OP_NOT, o.is_ok), XRT_I32);
  return o;
}

// The whole matrix's vectors, from the band's. Those beyond the band's own complete the basis.
static matrix final_vectors(ir_builder *b, const outcome *o, reflections q, value of_band,
                            const expr *width) {
  matrix x = mx_take_rows(b, complex_from_real(mx_turned(b, of_band)), o->order);
  const expr *n = mx_size(b, x, ROWS), *m = mx_size(b, q.mirrors, COLUMNS);
  x = mx_resize(b, mx_resize(b, mx_transpose(b, x), ROWS, m), COLUMNS, width);
  if (width != n) {
    value is_own = mx_op(b, OP_LT, mx_index(b, x, COLUMNS), ir_size(b, n));
    x = mx_select(b, is_own, x, mx_identity(b, x, x.re->type->dims));
  }
  return mx_nan_unless(b, o->is_ok, reflections_apply(b, q, q.tau.im ? complex_promote(b, x) : x));
}

eigensystem expand_eigh(ir_builder *b, matrix a) {
  value rows = mx_index(b, a, ROWS), columns = mx_index(b, a, COLUMNS);
  a = mx_select(b, mx_op(b, OP_LT, rows, columns), mx_adjoint(b, a), a);
  if (a.im) a = mx_select(b, mx_op(b, OP_EQ, rows, columns), complex_from_real(a.re), a);
  a = mx_stored(b, a);
  value unit = mx_magnitude(b, a);
  reflections q;
  spectrum s = solve_tridiagonal(b, reduce_to_tridiagonal(b, normalised(b, a, unit), &q));
  outcome o = conclude(b, &s, unit, false);
  return (eigensystem){o.values, final_vectors(b, &o, q, s.right, mx_size(b, a, ROWS)), o.info};
}

// `a` has at least as many rows as columns. `width` is that of u.
static singular_system tall_svd(ir_builder *b, matrix a, const expr *width) {
  value unit = mx_magnitude(b, a);
  reflections q, p;
  spectrum s = solve_bidiagonal(b, reduce_to_bidiagonal(b, normalised(b, a, unit), &q, &p));
  outcome o = conclude(b, &s, unit, true);
  matrix u = final_vectors(b, &o, q, s.left, width);
  return (singular_system){o.values, u, final_vectors(b, &o, p, s.right, mx_size(b, a, COLUMNS)),
                           o.info};
}

static matrix resized(ir_builder *b, matrix x, const expr *rows, const expr *columns) {
  return mx_resize(b, mx_resize(b, x, ROWS, rows), COLUMNS, columns);
}

// `x` if the scalar `test` holds and otherwise `y`, either brought to one shape.
static matrix either(ir_builder *b, const ir_node *test, matrix x, matrix y, const expr *rows,
                     const expr *columns) {
  x = resized(b, x, rows, columns);
  return mx_select(b, test, x, resized(b, y, rows, columns));
}

// A wide matrix has the factors of its adjoint, swapped. Which it is may not be known until the
// call, so the tall one is chosen by a select; if it is known, that folds away.
singular_system expand_svd(ir_builder *b, matrix a, bool is_full) {
  const expr *m = mx_size(b, a, ROWS), *n = mx_size(b, a, COLUMNS);
  const expr *longer = expr_max(m, n), *shorter = expr_min(m, n);
  const ir_node *is_tall = ir_binary(b, OP_LE, ir_size(b, n), ir_size(b, m));
  matrix tall = either(b, is_tall, a, mx_adjoint(b, a), longer, shorter);
  singular_system t = tall_svd(b, tall, is_full ? longer : shorter), s = t;
  s.u = either(b, is_tall, t.u, t.v, m, is_full ? m : shorter);
  s.v = either(b, is_tall, t.v, t.u, n, is_full ? n : shorter);
  return s;
}

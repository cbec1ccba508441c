// Eigenvalues and singular values by Jacobi's rotations.
//
// A round pairs the rows off and rotates every pair at once, and a sweep of rounds meets each pair.
// A pair that is as good as done is left alone, bit for bit. So the sweeps can go on until no
// matrix of the stack moves, and no matrix's result depends on the others.
#include "expand/algebra.h"

#include <math.h>

enum { MAX_SWEEPS = 60 }; // convergence is quadratic, and seldom takes more than 15

// Each of these is a column, with an entry for each row.
typedef struct rotation {
  const ir_node *partner, *is_active;
  matrix sine;            // how much of its partner a row loses
  const ir_node *versine; // 1 - cosine, which is accurate for the small angles that prevail
  const ir_node *shift;   // what the row's diagonal element loses
} rotation;

typedef struct jacobi {
  matrix x;
  matrix basis;            // the product of the rotations so far
  const ir_node *is_moved; // for each row, whether the last sweep rotated it
  const ir_node *unit;     // what each matrix was divided by
} jacobi;

static double epsilon(const ir_node *x) { return ldexp(1, -dtype_of(ir_dtype(x))->mantissa_bits); }

// n rounded up to an odd number.
static const expr *rounds_in_sweep(ir_builder *b, const expr *n) {
  return expr_offset(expr_scale(expr_floordiv(n, ir_int(b, 2)), 2), 1);
}

// Two rows meet when their sum is the round's number, modulo the count of rounds. A row whose
// partner does not exist is its own.
static const ir_node *find_partners(ir_builder *b, matrix x, const ir_node *round) {
  const expr *n = mx_size(b, x, ROWS);
  const ir_node *rows = mx_index(b, x, ROWS), *other = mx_op(b, OP_SUB, round, rows);
  const ir_node *wrapped = mx_op(b, OP_ADD, other, ir_size(b, rounds_in_sweep(b, n)));
  other = mx_pick(b, mx_op_number(b, OP_LT, other, 0), wrapped, other);
  return mx_pick(b, mx_op(b, OP_LT, other, ir_size(b, n)), other, rows);
}

// Whether an element of size `coupling` matters beside the two on the diagonal. The matrix is of
// order 1, and the floor keeps rounding errors from being chased down to underflow.
static const ir_node *matters(ir_builder *b, const ir_node *coupling, const ir_node *own,
                              const ir_node *other, const ir_node *tolerance) {
  own = ir_unary(b, OP_SQRT, ir_unary(b, OP_ABS, own));
  other = ir_unary(b, OP_SQRT, ir_unary(b, OP_ABS, other));
  const ir_node *limit = mx_op(b, OP_MUL, mx_op(b, OP_MUL, own, other), tolerance);
  return mx_op(b, OP_LT, mx_op_number(b, OP_MAX, limit, pow(epsilon(limit), 3)), coupling);
}

// The lesser rotation that makes each pair's Hermitian 2 by 2 matrix diagonal. A row has `diagonal`
// and `off` in it. Both rows use the first one's `off`, so they agree in spite of rounding.
static rotation choose_rotation(ir_builder *b, const ir_node *partner, const ir_node *diagonal,
                                matrix off, const ir_node *tolerance) {
  const ir_node *rows = mx_index(b, off, ROWS), *is_first = mx_op(b, OP_LT, rows, partner);
  off = mx_take_rows(b, off, mx_op(b, OP_MIN, rows, partner));
  if (off.im) off = mx_select(b, is_first, off, complex_conjugate(b, off));
  const ir_node *coupling = complex_abs(b, off);
  const ir_node *other = mx_take_rows(b, complex_from_real(diagonal), partner).re;
  const ir_node *gap = mx_op_number(b, OP_MUL, mx_op(b, OP_SUB, other, diagonal), 0.5);

  const ir_node *radius = complex_abs(b, (complex_node){gap, coupling});
  const ir_node *run = mx_op(b, OP_ADD, ir_unary(b, OP_ABS, gap), radius);
  const ir_node *is_backward = mx_op_number(b, OP_LT, gap, 0);
  is_backward = mx_pick(b, mx_op_number(b, OP_EQ, gap, 0), is_first, is_backward);
  run = mx_pick(b, is_backward, ir_unary(b, OP_NEG, run), run);
  const ir_node *tangent = mx_op(b, OP_DIV, coupling, run);
  const ir_node *square = mx_op(b, OP_MUL, tangent, tangent);
  const ir_node *secant = ir_unary(b, OP_SQRT, mx_op_number(b, OP_ADD, square, 1));

  rotation r = {.partner = partner, .is_active = matters(b, coupling, diagonal, other, tolerance)};
  r.is_active = mx_op(b, OP_AND, r.is_active, mx_op(b, OP_NE, rows, partner));
  r.sine = mx_divide(b, off, complex_from_real(mx_op(b, OP_MUL, run, secant)));
  const ir_node *divisor = mx_op(b, OP_MUL, secant, mx_op_number(b, OP_ADD, secant, 1));
  r.versine = mx_op(b, OP_DIV, square, divisor);
  r.shift = mx_op(b, OP_MUL, tangent, coupling);
  return r;
}

static matrix rotate_rows(ir_builder *b, matrix x, const rotation *r) {
  matrix loss = mx_multiply(b, r->sine, mx_take_rows(b, x, r->partner));
  loss = mx_add(b, loss, mx_scale(b, x, r->versine));
  return mx_select(b, r->is_active, mx_subtract(b, x, loss), x);
}

// Rotates `x` for one round, and says how.
typedef rotation jacobi_round(ir_builder *b, matrix *x, const ir_node *partner);

static const ir_node *any(ir_builder *b, const ir_node *column) {
  const ir_node *found = mx_fold(b, OP_OR, mx_fold(b, OP_OR, column, ROWS), BATCH);
  return ir_reshape(b, found, &(ir_sizes){0});
}

static jacobi iterate(ir_builder *b, matrix a, jacobi_round *rotate) {
  const expr *n = mx_size(b, a, ROWS);
  ir_sizes column = mx_shape(b, a, n, ir_int(b, 1));
  const ir_node *none = ir_splat(b, ir_tensor(b, XRT_BOOL, &column), 0);
  jacobi j = {.is_moved = none, .unit = mx_magnitude(b, a)};
  j.basis = mx_identity(b, a, mx_shape(b, a, n, n));
  j.x = mx_divide(b, a, complex_from_real(j.unit));
  MX_FOR (sweep, b, ir_int(b, MAX_SWEEPS), &j.x.re, &j.x.im, &j.basis.re, &j.basis.im,
          &j.is_moved) {
    j.is_moved = none;
    MX_FOR (round, b, rounds_in_sweep(b, n), &j.x.re, &j.x.im, &j.basis.re, &j.basis.im,
            &j.is_moved) {
      rotation r = rotate(b, &j.x, find_partners(b, j.x, round.i));
      j.basis = rotate_rows(b, j.basis, &r);
      j.is_moved = mx_op(b, OP_OR, j.is_moved, r.is_active);
    }
    sweep.go_on = any(b, j.is_moved);
  }
  return j;
}

static const ir_node *has_converged(ir_builder *b, const jacobi *j) {
  const ir_node *is_still = ir_unary(b, OP_NOT, mx_fold(b, OP_OR, j->is_moved, ROWS));
  return mx_op(b, OP_AND, is_still, ir_unary(b, OP_IS_FINITE, j->unit));
}

static const ir_node *info_of(ir_builder *b, const ir_node *is_ok) {
  return ir_convert(b, ir_unary(b, OP_NOT, is_ok), XRT_I32);
}

// The indices that sort a column.
static const ir_node *ascending_order(ir_builder *b, const ir_node *keys) {
  const ir_node *lists[] = {keys, ir_iota(b, ir_tensor(b, XRT_I64, &keys->type->dims), ROWS)};
  const ir_node *parameters[4];
  ir_open(b);
  for (int k = 0; k < 4; k++)
    parameters[k] = ir_parameter(b, ir_scalar_type(b, ir_dtype(lists[k / 2])));
  const ir_node *is_less = ir_binary(b, OP_LT, parameters[0], parameters[1]);
  return ir_get(b, ir_sort(b, lists, 2, ROWS, ir_close(b, &is_less, 1)), 1);
}

static const ir_node *final_values(ir_builder *b, const jacobi *j, const ir_node *values,
                                   const ir_node *order) {
  matrix sorted = mx_take_rows(b, complex_from_real(values), order);
  return mx_nan_unless(b, has_converged(b, j), mx_scale(b, sorted, j->unit)).re;
}

static matrix final_basis(ir_builder *b, const jacobi *j, const ir_node *order) {
  return mx_nan_unless(b, has_converged(b, j), mx_adjoint(b, mx_take_rows(b, j->basis, order)));
}

static const ir_node *real_diagonal(ir_builder *b, matrix x) {
  const ir_node *i = mx_index(b, mx_transpose(b, x), ROWS);
  return mx_take(b, complex_from_real(x.re), i, i).re;
}

// Eigenvalues: rows and columns are rotated alike, until the matrix is diagonal.

// A pair's own four elements are known more exactly than the rotation leaves them.
static rotation two_sided_round(ir_builder *b, matrix *x, const ir_node *partner) {
  const ir_node *rows = mx_index(b, *x, ROWS), *columns = mx_index(b, *x, COLUMNS);
  const ir_node *diagonal = real_diagonal(b, *x);
  const ir_node *tolerance = mx_number(b, diagonal, epsilon(diagonal));
  rotation r = choose_rotation(b, partner, diagonal, mx_take(b, *x, rows, partner), tolerance);
  matrix y = mx_adjoint(b, rotate_rows(b, mx_adjoint(b, rotate_rows(b, *x, &r)), &r));
  const ir_node *is_cleared = mx_op(b, OP_AND, r.is_active, mx_op(b, OP_EQ, columns, partner));
  y = mx_mask(b, ir_unary(b, OP_NOT, is_cleared), y);
  diagonal = mx_pick(b, r.is_active, mx_op(b, OP_SUB, diagonal, r.shift), diagonal);
  *x = mx_select(b, mx_op(b, OP_EQ, rows, columns), complex_from_real(diagonal), y);
  return r;
}

eigensystem expand_eigh(ir_builder *b, matrix a) {
  const ir_node *rows = mx_index(b, a, ROWS), *columns = mx_index(b, a, COLUMNS);
  a = mx_select(b, mx_op(b, OP_LT, rows, columns), mx_adjoint(b, a), a);
  if (a.im) a = mx_select(b, mx_op(b, OP_EQ, rows, columns), complex_from_real(a.re), a);
  jacobi j = iterate(b, a, two_sided_round);
  const ir_node *values = real_diagonal(b, j.x), *order = ascending_order(b, values);
  eigensystem e = {.values = final_values(b, &j, values, order)};
  e.vectors = final_basis(b, &j, order);
  e.info = info_of(b, has_converged(b, &j));
  return e;
}

// Singular values: the rows of a' are rotated until they are orthogonal, and are then s u'.

static const ir_node *squared_lengths(ir_builder *b, matrix x) {
  return mx_fold(b, OP_ADD, complex_norm(b, x), COLUMNS);
}

// The tolerance is just above the rounding error of the rows' product.
static rotation one_sided_round(ir_builder *b, matrix *x, const ir_node *partner) {
  matrix terms = mx_multiply(b, *x, complex_conjugate(b, mx_take_rows(b, *x, partner)));
  matrix product = COMPLEX_EACH(terms, part, mx_fold(b, OP_ADD, part, COLUMNS));
  const ir_node *count = ir_convert(b, ir_size(b, mx_size(b, *x, COLUMNS)), ir_dtype(x->re));
  const ir_node *tolerance = mx_op_number(b, OP_ADD, ir_unary(b, OP_SQRT, count), 4);
  tolerance = mx_op_number(b, OP_MUL, tolerance, epsilon(count) / 2);
  rotation r = choose_rotation(b, partner, squared_lengths(b, *x), product, tolerance);
  *x = rotate_rows(b, *x, &r);
  return r;
}

// The directions of orthogonal columns, longest first. Dividing by their lengths would fail for
// those that are 0, while QR completes the basis, to any width.
static matrix directions(ir_builder *b, matrix x, const expr *width) {
  qr_factors f = expand_qr(b, x);
  matrix lengths = mx_transpose(b, complex_from_real(real_diagonal(b, f.packed)));
  const ir_node *is_flipped = mx_op_number(b, OP_LT, mx_resize(b, lengths, COLUMNS, width).re, 0);
  matrix q = expand_reflections(b, f, width);
  return mx_select(b, is_flipped, complex_negate(b, q), q);
}

// `a` has at least as many rows as columns. `width` is that of u.
static singular_system tall_svd(ir_builder *b, matrix a, const expr *width) {
  jacobi j = iterate(b, mx_adjoint(b, a), one_sided_round);
  const ir_node *values = ir_unary(b, OP_SQRT, squared_lengths(b, j.x));
  const ir_node *order = ascending_order(b, ir_unary(b, OP_NEG, values));
  matrix u = directions(b, mx_adjoint(b, mx_take_rows(b, j.x, order)), width);
  singular_system s = {.values = final_values(b, &j, values, order)};
  s.u = mx_nan_unless(b, has_converged(b, &j), u);
  s.v = final_basis(b, &j, order);
  s.info = info_of(b, has_converged(b, &j));
  return s;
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

// Direct methods, which finish one row or column a step. A step works on whole matrices, since a
// loop's shapes cannot change, and masks what it must not see.
#include "expand/algebra.h"

static const ir_node *from_the_end(ir_builder *b, const expr *count, const ir_node *i) {
  return mx_op(b, OP_SUB, ir_size(b, expr_offset(count, -1)), i);
}

static const expr *shorter_side(ir_builder *b, matrix a) {
  return expr_min(mx_size(b, a, ROWS), mx_size(b, a, COLUMNS));
}

// A column of i32 zeros for each matrix.
static const ir_node *new_integers(ir_builder *b, matrix a, const expr *count) {
  ir_sizes dims = mx_shape(b, a, count, ir_int(b, 1));
  return ir_splat(b, ir_tensor(b, XRT_I32, &dims), 0);
}

static const ir_node *counted_from_one(ir_builder *b, const ir_node *i) {
  return ir_convert(b, mx_op_number(b, OP_ADD, i, 1), XRT_I32);
}

static const ir_node *note_failure(ir_builder *b, const ir_node *info, const ir_node *is_ok,
                                   const ir_node *step) {
  const ir_node *stays = mx_op(b, OP_OR, is_ok, mx_op_number(b, OP_NE, info, 0));
  return mx_pick(b, stays, info, counted_from_one(b, step));
}

// The rows of x that are not yet known are 0, so they add nothing to a row's product.
matrix expand_triangular_solve(ir_builder *b, matrix a, triangle shape, matrix y) {
  const expr *n = mx_size(b, a, ROWS);
  const ir_node *columns = mx_index(b, a, COLUMNS);
  matrix x = mx_zeros(b, a.im ? a : y, y.re->type->dims);
  MX_FOR (step, b, n, &x.re, &x.im) {
    const ir_node *i = shape.is_lower ? step.i : from_the_end(b, n, step.i);
    const ir_node *is_known =
        shape.is_lower ? mx_op(b, OP_LT, columns, i) : mx_op(b, OP_LT, i, columns);
    matrix row = mx_line(b, a, ROWS, i);
    matrix known = mx_product(b, mx_mask(b, is_known, row), x);
    matrix rest = mx_subtract(b, mx_line(b, y, ROWS, i), known);
    if (!shape.has_unit_diagonal) rest = mx_divide(b, rest, mx_line(b, row, COLUMNS, i));
    x = mx_set_line(b, x, ROWS, i, rest);
  }
  return x;
}

cholesky_factor expand_cholesky(ir_builder *b, matrix a) {
  const ir_node *columns = mx_index(b, a, COLUMNS), *info = new_integers(b, a, ir_int(b, 1));
  matrix u = mx_zeros(b, a, a.re->type->dims);
  MX_FOR (step, b, mx_size(b, a, ROWS), &u.re, &u.im, &info) {
    matrix known = mx_product(b, mx_adjoint(b, mx_line(b, u, COLUMNS, step.i)), u);
    matrix rest = mx_subtract(b, mx_line(b, a, ROWS, step.i), known);
    const ir_node *square = mx_line(b, rest, COLUMNS, step.i).re;
    matrix root = complex_from_real(ir_unary(b, OP_SQRT, square));
    matrix row = mx_mask(b, mx_op(b, OP_LT, step.i, columns), mx_divide(b, rest, root));
    row = mx_select(b, mx_op(b, OP_EQ, step.i, columns), root, row);
    u = mx_set_line(b, u, ROWS, step.i, row);
    info = note_failure(b, info, mx_op(b, OP_LT, mx_number(b, square, 0), square), step.i);
  }
  const ir_node *is_below = mx_op(b, OP_LT, columns, mx_index(b, a, ROWS));
  const ir_node *is_sound = mx_op(b, OP_OR, is_below, mx_op_number(b, OP_EQ, info, 0));
  return (cholesky_factor){mx_nan_unless(b, is_sound, u), info};
}

// LU

// |re| + |im|, by which LAPACK chooses its pivots.
static const ir_node *rough_size(ir_builder *b, matrix x) {
  x = COMPLEX_EACH(x, part, ir_unary(b, OP_ABS, part));
  return x.im ? mx_op(b, OP_ADD, x.re, x.im) : x.re;
}

// The first row, from `i` on, whose element is largest. One always is, or is NaN.
static const ir_node *find_pivot(ir_builder *b, matrix column, const ir_node *i) {
  const ir_node *rows = mx_index(b, column, ROWS), *size = rough_size(b, column);
  size = mx_pick(b, mx_op(b, OP_LE, i, rows), size, mx_number(b, size, -1));
  const ir_node *is_largest = mx_op(b, OP_EQ, size, mx_fold(b, OP_MAX, size, ROWS));
  is_largest = mx_op(b, OP_OR, is_largest, mx_op(b, OP_NE, size, size));
  const ir_node *beyond = ir_size(b, mx_size(b, column, ROWS));
  return mx_fold(b, OP_MIN, mx_pick(b, is_largest, rows, beyond), ROWS);
}

// `i` is a scalar, and `others` has an index for each matrix.
static matrix swap_rows(ir_builder *b, matrix x, const ir_node *i, const ir_node *others) {
  const ir_node *rows = mx_index(b, x, ROWS);
  matrix moved = mx_select(b, mx_op(b, OP_EQ, rows, others), mx_line(b, x, ROWS, i), x);
  return mx_select(b, mx_op(b, OP_EQ, rows, i), mx_take_rows(b, x, others), moved);
}

lu_factors expand_lu(ir_builder *b, matrix a) {
  const ir_node *rows = mx_index(b, a, ROWS), *columns = mx_index(b, a, COLUMNS);
  const ir_node *info = new_integers(b, a, ir_int(b, 1));
  matrix pivots = complex_from_real(new_integers(b, a, shorter_side(b, a)));
  MX_FOR (step, b, shorter_side(b, a), &a.re, &a.im, &pivots.re, &info) {
    matrix column = mx_line(b, a, COLUMNS, step.i);
    const ir_node *best = find_pivot(b, column, step.i);
    matrix row = mx_take_rows(b, a, best), pivot = mx_take_rows(b, column, best);
    const ir_node *is_regular = mx_op_number(b, OP_NE, rough_size(b, pivot), 0);
    column = swap_rows(b, column, step.i, best);
    column = mx_select(b, is_regular, mx_divide(b, column, pivot), column);

    a = swap_rows(b, a, step.i, best);
    matrix reduced = mx_subtract(b, a, mx_multiply(b, column, row));
    reduced = mx_select(b, mx_op(b, OP_LT, step.i, columns), reduced, a);
    reduced = mx_select(b, mx_op(b, OP_EQ, step.i, columns), column, reduced);
    a = mx_select(b, mx_op(b, OP_LT, step.i, rows), reduced, a);
    pivots = mx_set_line(b, pivots, ROWS, step.i, complex_from_real(counted_from_one(b, best)));
    info = note_failure(b, info, is_regular, step.i);
  }
  return (lu_factors){a, pivots.re, info};
}

const ir_node *expand_pivots_to_permutation(ir_builder *b, const ir_node *pivots,
                                            const expr *rows) {
  matrix swaps = complex_from_real(ir_convert(b, pivots, XRT_I64));
  ir_sizes dims = mx_shape(b, swaps, rows, ir_int(b, 1));
  matrix order = complex_from_real(ir_iota(b, ir_tensor(b, XRT_I32, &dims), ROWS));
  MX_FOR (step, b, expr_min(rows, mx_size(b, swaps, ROWS)), &order.re)
    order = swap_rows(b, order, step.i, mx_line(b, swaps, ROWS, step.i).re);
  return order.re;
}

// QR

// The v of reflection `i`, from the column that holds its tail.
static matrix mirror(ir_builder *b, matrix column, const ir_node *i) {
  const ir_node *rows = mx_index(b, column, ROWS);
  matrix one = complex_from_real(mx_number(b, column.re, 1));
  matrix tail = mx_mask(b, mx_op(b, OP_LT, i, rows), column);
  return mx_select(b, mx_op(b, OP_EQ, i, rows), one, tail);
}

// (1 - tau v v') x
static matrix reflect(ir_builder *b, matrix x, matrix v, matrix tau) {
  matrix overlap = mx_multiply(b, tau, mx_product(b, mx_adjoint(b, v), x));
  return mx_subtract(b, x, mx_multiply(b, v, overlap));
}

// The packed column and the tau of the reflection that clears `column` below row `i`. What is left
// at row i is real, and of the opposite sign to what was there, so that nothing cancels.
static qr_factors choose_reflection(ir_builder *b, matrix column, const ir_node *i) {
  const ir_node *rows = mx_index(b, column, ROWS), *is_tail = mx_op(b, OP_LT, i, rows);
  matrix x = mx_mask(b, mx_op(b, OP_LE, i, rows), column);
  const ir_node *unit = mx_magnitude(b, x);
  x = mx_divide(b, x, complex_from_real(unit));
  matrix head = mx_line(b, x, ROWS, i);
  const ir_node *length = ir_unary(b, OP_SQRT, mx_fold(b, OP_ADD, complex_norm(b, x), ROWS));
  const ir_node *reciprocal = mx_op(b, OP_DIV, mx_number(b, length, 1), head.re); // -0 has a sign
  const ir_node *is_negative = mx_op_number(b, OP_LT, reciprocal, 0);
  matrix image = complex_from_real(mx_pick(b, is_negative, length, ir_unary(b, OP_NEG, length)));
  matrix gap = mx_subtract(b, head, image);
  matrix packed = mx_select(b, is_tail, mx_divide(b, x, gap), column);
  packed = mx_select(b, mx_op(b, OP_EQ, i, rows), mx_scale(b, image, unit), packed);

  const ir_node *excess = mx_fold(b, OP_MAX, rough_size(b, mx_mask(b, is_tail, x)), ROWS);
  if (head.im) excess = mx_op(b, OP_ADD, excess, ir_unary(b, OP_ABS, head.im));
  const ir_node *is_needed = mx_op_number(b, OP_NE, excess, 0);
  matrix tau = mx_mask(b, is_needed, mx_divide(b, complex_negate(b, gap), image));
  return (qr_factors){mx_select(b, is_needed, packed, column), tau};
}

qr_factors expand_qr(ir_builder *b, matrix a) {
  const ir_node *rows = mx_index(b, a, ROWS), *columns = mx_index(b, a, COLUMNS);
  matrix tau = mx_zeros(b, a, mx_shape(b, a, shorter_side(b, a), ir_int(b, 1)));
  MX_FOR (step, b, shorter_side(b, a), &a.re, &a.im, &tau.re, &tau.im) {
    qr_factors h = choose_reflection(b, mx_line(b, a, COLUMNS, step.i), step.i);
    matrix reflected = reflect(b, a, mirror(b, h.packed, step.i), complex_conjugate(b, h.tau));
    const ir_node *is_after = mx_op(b, OP_LT, step.i, columns);
    a = mx_select(b, mx_op(b, OP_AND, is_after, mx_op(b, OP_LE, step.i, rows)), reflected, a);
    a = mx_select(b, mx_op(b, OP_EQ, step.i, columns), h.packed, a);
    tau = mx_set_line(b, tau, ROWS, step.i, h.tau);
  }
  return (qr_factors){a, tau};
}

matrix expand_reflections(ir_builder *b, qr_factors f, const expr *columns) {
  const expr *count = mx_size(b, f.tau, ROWS);
  ir_sizes dims = mx_shape(b, f.packed, mx_size(b, f.packed, ROWS), columns);
  matrix q = mx_identity(b, f.tau.im ? f.tau : f.packed, dims);
  MX_FOR (step, b, count, &q.re, &q.im) {
    const ir_node *i = from_the_end(b, count, step.i);
    matrix v = mirror(b, mx_line(b, f.packed, COLUMNS, i), i);
    q = reflect(b, q, v, mx_line(b, f.tau, ROWS, i));
  }
  return q;
}

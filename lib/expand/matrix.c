#include "expand/matrix.h"

#include <math.h>

enum { PANEL_WIDTH = 32 };

// Shapes

const expr *mx_size(ir_builder *b, matrix x, int axis) {
  return ir_rank(x.re) == 3 ? ir_dim(x.re, axis) : ir_int(b, 1);
}

ir_sizes mx_shape(ir_builder *b, matrix x, const expr *rows, const expr *columns) {
  return (ir_sizes){3, {mx_size(b, x, BATCH), rows, columns}};
}

static ir_sizes shape_with(ir_builder *b, matrix x, int axis, const expr *size) {
  ir_sizes dims = mx_shape(b, x, mx_size(b, x, ROWS), mx_size(b, x, COLUMNS));
  dims.at[axis] = size;
  return dims;
}

matrix mx_reshape(ir_builder *b, matrix x, ir_sizes dims) {
  return COMPLEX_EACH(x, part, ir_reshape(b, part, &dims));
}

static const ir_node *stretch(ir_builder *b, const ir_node *x, const ir_sizes *dims) {
  return ir_broadcast(b, x, dims, ir_axes_range(0, ir_rank(x)));
}

matrix mx_stretch(ir_builder *b, matrix x, ir_sizes dims) {
  return COMPLEX_EACH(x, part, stretch(b, part, &dims));
}

matrix mx_resize(ir_builder *b, matrix x, int axis, const expr *size) {
  ir_sizes dims = shape_with(b, x, axis, size), origin = ir_sizes_repeat(ir_int(b, 0), 3);
  if (expr_proves_le(size, mx_size(b, x, axis)))
    return COMPLEX_EACH(x, part, ir_slice(b, part, &origin, &dims, NULL));
  return COMPLEX_EACH(x, part, ir_pad(b, part, mx_number(b, part, 0), &origin, &dims, NULL));
}

const ir_node *mx_turned(ir_builder *b, const ir_node *x) {
  return ir_transpose(b, x, (ir_axes){3, {BATCH, COLUMNS, ROWS}});
}

const ir_node *mx_join(ir_builder *b, const ir_node *x, const ir_node *y, int axis) {
  return ir_concatenate(b, (const ir_node *[]){x, y}, 2, axis);
}

matrix mx_transpose(ir_builder *b, matrix x) { return COMPLEX_EACH(x, part, mx_turned(b, part)); }

matrix mx_adjoint(ir_builder *b, matrix x) { return complex_conjugate(b, mx_transpose(b, x)); }

const ir_node *mx_stored_real(ir_builder *b, const ir_node *x) {
  return ir_get(b, ir_barrier(b, &x, 1), 0);
}

matrix mx_stored(ir_builder *b, matrix x) { return COMPLEX_EACH(x, part, mx_stored_real(b, part)); }

// Widens `dims`, which starts as a scalar's, so that `x` can be stretched to it.
static void cover(ir_sizes *dims, const ir_node *x) {
  if (dims->n == 0) *dims = x->type->dims;
  for (int k = 0; k < ir_rank(x); k++)
    if (expr_is(dims->at[k], 1)) dims->at[k] = ir_dim(x, k);
}

static ir_sizes common_shape(const ir_node *x, const ir_node *y) {
  ir_sizes dims = x->type->dims;
  cover(&dims, y);
  return dims;
}

// Elements

const ir_node *mx_number(ir_builder *b, const ir_node *like, double value) {
  return ir_scalar(b, ir_dtype(like), scalar_from_double(ir_dtype(like), value));
}

static matrix filled(ir_builder *b, matrix like, double value) {
  return COMPLEX_EACH(like, part, mx_number(b, part, value));
}

matrix mx_zeros(ir_builder *b, matrix like, ir_sizes dims) {
  return mx_stretch(b, filled(b, like, 0), dims);
}

matrix mx_identity(ir_builder *b, matrix like, ir_sizes dims) {
  matrix x = mx_zeros(b, like, dims);
  const ir_node *is_diagonal = mx_op(b, OP_EQ, mx_index(b, x, ROWS), mx_index(b, x, COLUMNS));
  x.re = mx_pick(b, is_diagonal, mx_number(b, x.re, 1), x.re);
  return x;
}

const ir_node *mx_index(ir_builder *b, matrix x, int axis) {
  ir_sizes dims = ir_sizes_repeat(ir_int(b, 1), 3);
  dims.at[axis] = mx_size(b, x, axis);
  return ir_iota(b, ir_tensor(b, XRT_I64, &dims), axis);
}

const ir_node *mx_op(ir_builder *b, ir_op op, const ir_node *x, const ir_node *y) {
  ir_sizes dims = common_shape(x, y);
  x = stretch(b, x, &dims);
  return ir_binary(b, op, x, stretch(b, y, &dims));
}

const ir_node *mx_op_number(ir_builder *b, ir_op op, const ir_node *x, double y) {
  return ir_binary(b, op, x, mx_number(b, x, y));
}

const ir_node *mx_pick(ir_builder *b, const ir_node *test, const ir_node *x, const ir_node *y) {
  return mx_select(b, test, complex_from_real(x), complex_from_real(y)).re;
}

static matrix combine(ir_builder *b, matrix (*op)(ir_builder *, matrix, matrix), matrix x,
                      matrix y) {
  ir_sizes dims = common_shape(x.re, y.re);
  x = mx_stretch(b, x, dims);
  return op(b, x, mx_stretch(b, y, dims));
}

matrix mx_add(ir_builder *b, matrix x, matrix y) { return combine(b, complex_add, x, y); }
matrix mx_subtract(ir_builder *b, matrix x, matrix y) { return combine(b, complex_subtract, x, y); }
matrix mx_multiply(ir_builder *b, matrix x, matrix y) { return combine(b, complex_multiply, x, y); }
matrix mx_divide(ir_builder *b, matrix x, matrix y) { return combine(b, complex_divide, x, y); }

matrix mx_scale(ir_builder *b, matrix x, const ir_node *factor) {
  return mx_multiply(b, x, complex_from_real(factor));
}

matrix mx_select(ir_builder *b, const ir_node *test, matrix x, matrix y) {
  ir_sizes dims = common_shape(x.re, y.re);
  cover(&dims, test);
  x = mx_stretch(b, x, dims);
  y = mx_stretch(b, y, dims);
  return complex_select(b, stretch(b, test, &dims), x, y);
}

matrix mx_mask(ir_builder *b, const ir_node *test, matrix x) {
  return mx_select(b, test, x, filled(b, x, 0));
}

matrix mx_nan_unless(ir_builder *b, const ir_node *test, matrix x) {
  return mx_select(b, test, x, filled(b, x, NAN));
}

matrix mx_convert(ir_builder *b, matrix x, xrt_dtype dtype) {
  return COMPLEX_EACH(x, part, ir_convert(b, part, dtype));
}

// Sums

const ir_node *mx_fold(ir_builder *b, ir_op op, const ir_node *x, int axis) {
  if (ir_failed(b)) return b->poison;
  xrt_dtype dtype = ir_dtype(x);
  const ir_node *init =
      ir_scalar(b, dtype, op == OP_MIN || op == OP_MUL ? op_identity(op, dtype) : 0);
  const ir_region *monoid = ir_binary_region(b, op, dtype);
  const ir_node *folded = ir_reduce(b, &x, &init, 1, ir_axes_range(axis, axis + 1), monoid);
  ir_sizes dims = shape_with(b, complex_from_real(x), axis, ir_int(b, 1));
  return ir_reshape(b, ir_get(b, folded, 0), &dims);
}

matrix mx_product(ir_builder *b, matrix x, matrix y) {
  ir_dot_axes axes = {{1, {BATCH}}, {1, {BATCH}}, {1, {COLUMNS}}, {1, {ROWS}}};
  return complex_dot(b, x, y, axes, ir_dtype(x.re));
}

// A float's exponent field, alone, is that power of two, and the fields order as integers.
const ir_node *mx_magnitude(ir_builder *b, matrix x) {
  xrt_dtype dtype = ir_dtype(x.re), bits = dtype_integer(dtype_of(dtype)->bits, false);
  const ir_node *field = ir_scalar(b, bits, scalar_highest(dtype));
  x = COMPLEX_EACH(x, part, mx_op(b, OP_AND, ir_bitcast(b, part, bits), field));
  const ir_node *largest = x.im ? mx_op(b, OP_MAX, x.re, x.im) : x.re;
  for (int axis = COLUMNS; axis > BATCH; axis--)
    if (!expr_is(mx_size(b, x, axis), 1)) largest = mx_fold(b, OP_MAX, largest, axis);
  const ir_node *least_normal = ir_scalar(b, bits, (scalar)1 << dtype_of(dtype)->mantissa_bits);
  return ir_bitcast(b, mx_op(b, OP_MAX, largest, least_normal), dtype);
}

// Indexing

matrix mx_lines(ir_builder *b, matrix x, int axis, const ir_node *i, const expr *count) {
  ir_sizes window = shape_with(b, x, axis, count);
  return COMPLEX_EACH(x, part, ir_gather(b, part, &i, ir_axes_range(axis, axis + 1), &window));
}

matrix mx_line(ir_builder *b, matrix x, int axis, const ir_node *i) {
  return mx_lines(b, x, axis, i, ir_int(b, 1));
}

matrix mx_set_lines(ir_builder *b, matrix x, int axis, const ir_node *i, matrix lines) {
  ir_axes axes = ir_axes_range(axis, axis + 1);
  x.re = ir_update_slice(b, x.re, lines.re, &i, axes);
  if (x.im) x.im = ir_update_slice(b, x.im, complex_imaginary(b, lines), &i, axes);
  return x;
}

// `columns` is NULL for whole rows.
matrix mx_take(ir_builder *b, matrix x, const ir_node *rows, const ir_node *columns) {
  const expr *one = ir_int(b, 1), *count = mx_size(b, complex_from_real(rows), ROWS);
  const ir_node *starts[] = {mx_index(b, x, BATCH), rows, columns};
  ir_axes axes = ir_axes_range(0, columns ? 3 : 2);
  ir_sizes places = mx_shape(b, x, count, one);
  for (int k = 0; k < 3; k++)
    if (starts[k]) starts[k] = stretch(b, starts[k], &places);
  ir_sizes window = {3, {one, one, columns ? one : mx_size(b, x, COLUMNS)}};
  matrix taken = COMPLEX_EACH(x, part, ir_gather(b, part, starts, axes, &window));
  return mx_reshape(b, taken, mx_shape(b, x, count, window.at[COLUMNS]));
}

matrix mx_take_rows(ir_builder *b, matrix x, const ir_node *rows) {
  return mx_take(b, x, rows, NULL);
}

static const ir_node *put_column(ir_builder *b, const ir_node *x, const ir_node *at,
                                 const ir_node *column) {
  if (ir_failed(b)) return b->poison;
  const expr *one = ir_int(b, 1);
  ir_sizes batch = {1, {ir_dim(x, BATCH)}};
  const ir_node *members = ir_iota(b, ir_tensor(b, XRT_I64, &batch), 0);
  const ir_node *starts[] = {members, ir_reshape(b, at, &batch)};
  column = ir_reshape(b, column, &(ir_sizes){4, {batch.at[0], one, ir_dim(x, ROWS), one}});
  ir_open(b);
  ir_parameter(b, ir_scalar_type(b, ir_dtype(x)));
  const ir_node *newer = ir_parameter(b, ir_scalar_type(b, ir_dtype(x)));
  const ir_region *overwrite = ir_close(b, &newer, 1);
  ir_axes axes = {2, {BATCH, COLUMNS}};
  return ir_get(b, ir_scatter(b, &x, &column, 1, starts, axes, overwrite), 0);
}

matrix mx_put_column(ir_builder *b, matrix x, const ir_node *at, matrix column) {
  x.re = put_column(b, x.re, at, column.re);
  if (x.im) x.im = put_column(b, x.im, at, complex_imaginary(b, column));
  return x;
}

matrix mx_diagonal(ir_builder *b, matrix x) {
  const expr *count = expr_min(mx_size(b, x, ROWS), mx_size(b, x, COLUMNS));
  const ir_node *i = mx_index(b, mx_resize(b, x, ROWS, count), ROWS);
  return mx_take(b, x, i, i);
}

// Panels

mx_panels mx_cut(ir_builder *b, const expr *lines) {
  const expr *widest = ir_int(b, PANEL_WIDTH);
  mx_panels p = {.count = expr_ceildiv(lines, widest), .width = expr_min(lines, widest)};
  p.padded = expr_mul(p.count, p.width);
  return p;
}

const ir_node *mx_panel_start(ir_builder *b, mx_panels p, const ir_node *i) {
  return mx_op(b, OP_MUL, i, ir_size(b, p.width));
}

// Loops. The carries are the counter, the variables and, if the body sets it, `go_on`.

static void open_body(mx_loop *l) {
  ir_builder *b = l->b;
  l->inits[0] = ir_scalar(b, XRT_I64, 0);
  ir_open(b);
  l->i = ir_parameter(b, l->inits[0]->type);
  for (size_t k = 0; k < MX_MAX_CARRIES; k++) {
    const ir_node **variable = l->variables[k];
    if (!variable || !*variable) continue;
    l->variables[l->n++] = variable;
    l->inits[l->n] = *variable;
    *variable = ir_parameter(b, (*variable)->type);
  }
}

static const ir_region *build_test(mx_loop *l, size_t n_carries) {
  ir_builder *b = l->b;
  ir_open(b);
  const ir_node *i = ir_parameter(b, l->inits[0]->type), *last = i;
  for (size_t k = 1; k < n_carries; k++) last = ir_parameter(b, l->inits[k]->type);
  const ir_node *answer = ir_binary(b, OP_LT, i, l->limit ? l->limit : ir_size(b, l->count));
  if (l->go_on) answer = ir_binary(b, OP_AND, answer, last);
  return ir_close(b, &answer, 1);
}

static void close_body(mx_loop *l) {
  ir_builder *b = l->b;
  const ir_node *nexts[MX_MAX_CARRIES + 2] = {mx_op_number(b, OP_ADD, l->i, 1)};
  size_t n = 1;
  for (size_t k = 0; k < l->n; k++) nexts[n++] = *l->variables[k];
  if (l->go_on) {
    l->inits[n] = ir_scalar(b, XRT_BOOL, 1);
    ir_parameter(b, l->inits[n]->type);
    nexts[n++] = l->go_on;
  }
  const ir_region *body = ir_close(b, nexts, n);
  const ir_node *last = ir_while(b, l->inits, n, build_test(l, n), body);
  for (size_t k = 0; k < l->n; k++) *l->variables[k] = ir_get(b, last, k + 1);
}

// A body that never runs is not built: it would index an empty axis, which the builder refuses. One
// that runs once needs no loop.
bool mx_loop_turn(mx_loop *l) {
  bool is_once = expr_is(l->count, 1) && !l->limit;
  if (l->i) {
    if (!is_once) close_body(l);
    return false;
  }
  if (l->count->max <= 0) return false;
  if (is_once)
    l->i = ir_scalar(l->b, XRT_I64, 0);
  else
    open_body(l);
  return true;
}

const ir_node *mx_any(ir_builder *b, const ir_node *x) {
  const ir_node *none = ir_scalar(b, XRT_BOOL, false);
  const ir_region *either = ir_binary_region(b, OP_OR, XRT_BOOL);
  return ir_get(b, ir_reduce(b, &x, &none, 1, ir_axes_range(0, ir_rank(x)), either), 0);
}

// Branches

static void open_branch(mx_loop *l) {
  for (size_t k = 0; k < MX_MAX_CARRIES; k++) {
    const ir_node **variable = l->variables[k];
    if (!variable || !*variable) continue;
    l->variables[l->n] = variable;
    l->inits[l->n++] = *variable;
  }
  ir_open(l->b);
}

static void close_branch(mx_loop *l) {
  ir_builder *b = l->b;
  const ir_node *changed[MX_MAX_CARRIES];
  for (size_t k = 0; k < l->n; k++) changed[k] = *l->variables[k];
  const ir_region *taken = ir_close(b, changed, l->n);
  ir_open(b);
  const ir_region *branches[] = {ir_close(b, l->inits, l->n), taken};
  const ir_node *results = ir_case(b, l->i, branches, 2);
  for (size_t k = 0; k < l->n; k++) *l->variables[k] = ir_get(b, results, k);
}

bool mx_branch_turn(mx_loop *l) {
  bool is_sure = l->count->min > 0;
  if (l->i) {
    if (!is_sure) close_branch(l);
    return false;
  }
  if (l->count->max <= 0) return false;
  const ir_node *amount = ir_size(l->b, l->count);
  l->i = ir_convert(l->b, mx_op(l->b, OP_LT, mx_number(l->b, amount, 0), amount), XRT_I32);
  if (!is_sure) open_branch(l);
  return true;
}

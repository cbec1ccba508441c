// The notation in which linear algebra and Fourier transforms are written.
//
// Every value is a stack of matrices, [batch, rows, columns], or else a scalar. A vector is a
// matrix of one row or one column. An axis of static size 1 is stretched to suit the other operand,
// so a column times a row is their outer product. Indices are i64.
#pragma once

#include "expand/complex.h"

typedef complex_node matrix;

enum { BATCH, ROWS, COLUMNS };

// Shapes

// 1 for a scalar, so it is safe to ask of the poison node.
const expr *mx_size(ir_builder *b, matrix x, int axis);
// The shape of a stack as deep as `x`.
ir_sizes mx_shape(ir_builder *b, matrix x, const expr *rows, const expr *columns);
matrix mx_reshape(ir_builder *b, matrix x, ir_sizes dims);
matrix mx_stretch(ir_builder *b, matrix x, ir_sizes dims);
// Cuts or pads with zeros the end of an axis.
matrix mx_resize(ir_builder *b, matrix x, int axis, const expr *size);
matrix mx_transpose(ir_builder *b, matrix x);
matrix mx_adjoint(ir_builder *b, matrix x);
// The transpose of a real value, and the concatenation of two.
const ir_node *mx_turned(ir_builder *b, const ir_node *x);
const ir_node *mx_join(ir_builder *b, const ir_node *x, const ir_node *y, int axis);
// `x`, computed once and kept in memory. A pass over a whole matrix should find the lines that it
// needs ready: it is then plain arithmetic, and can overwrite the matrix that they came from.
matrix mx_stored(ir_builder *b, matrix x);
const ir_node *mx_stored_real(ir_builder *b, const ir_node *x);

// Elements

// A scalar of the element type of `like`.
const ir_node *mx_number(ir_builder *b, const ir_node *like, double value);
// Stacks that are complex if `like` is.
matrix mx_zeros(ir_builder *b, matrix like, ir_sizes dims);
matrix mx_identity(ir_builder *b, matrix like, ir_sizes dims);
// The position along an axis of `x`; its other axes have size 1.
const ir_node *mx_index(ir_builder *b, matrix x, int axis);

// On real values.
const ir_node *mx_op(ir_builder *b, ir_op op, const ir_node *x, const ir_node *y);
const ir_node *mx_op_number(ir_builder *b, ir_op op, const ir_node *x, double y);
const ir_node *mx_pick(ir_builder *b, const ir_node *test, const ir_node *x, const ir_node *y);

matrix mx_add(ir_builder *b, matrix x, matrix y);
matrix mx_subtract(ir_builder *b, matrix x, matrix y);
matrix mx_multiply(ir_builder *b, matrix x, matrix y);
matrix mx_divide(ir_builder *b, matrix x, matrix y);
matrix mx_scale(ir_builder *b, matrix x, const ir_node *factor);
matrix mx_select(ir_builder *b, const ir_node *test, matrix x, matrix y);
// `x` where `test` holds, and 0 elsewhere.
matrix mx_mask(ir_builder *b, const ir_node *test, matrix x);
matrix mx_nan_unless(ir_builder *b, const ir_node *test, matrix x);
matrix mx_convert(ir_builder *b, matrix x, xrt_dtype dtype);

// Sums

// The fold by ADD, MUL, MAX, MIN or OR along an axis, which is kept with size 1. MAX is at least 0.
const ir_node *mx_fold(ir_builder *b, ir_op op, const ir_node *x, int axis);
matrix mx_product(ir_builder *b, matrix x, matrix y);
// For each matrix, the power of two at or below its largest part. Dividing by it is exact, and
// makes squares safe. It is never 0, and is infinite if an element is not finite.
const ir_node *mx_magnitude(ir_builder *b, matrix x);

// Indexing

// Rows or columns from the scalar `i` on. It is clamped so that they all exist.
matrix mx_lines(ir_builder *b, matrix x, int axis, const ir_node *i, const expr *count);
matrix mx_line(ir_builder *b, matrix x, int axis, const ir_node *i);
matrix mx_set_lines(ir_builder *b, matrix x, int axis, const ir_node *i, matrix lines);
// The rows that a column of indices names, in each matrix.
matrix mx_take_rows(ir_builder *b, matrix x, const ir_node *rows);
// The column of x[rows[i], columns[i]].
matrix mx_take(ir_builder *b, matrix x, const ir_node *rows, const ir_node *columns);
// `x` with `column` at the place that `at` gives for each matrix.
matrix mx_put_column(ir_builder *b, matrix x, const ir_node *at, matrix column);
// The column of x[i, i].
matrix mx_diagonal(ir_builder *b, matrix x);

// Panels

// A large matrix is finished a few lines at a time, so that most of the work is matrix products.
typedef struct mx_panels {
  const expr *count, *width;
  const expr *padded; // the lines of all of them
} mx_panels;

mx_panels mx_cut(ir_builder *b, const expr *lines);
// The first line of panel `i`.
const ir_node *mx_panel_start(ir_builder *b, mx_panels p, const ir_node *i);

// Control

enum { MX_MAX_CARRIES = 12 };

typedef struct mx_loop {
  const ir_node *i;     // the counter, from 0
  const ir_node *go_on; // if the body sets this bool scalar, false ends the loop early
  ir_builder *b;
  const expr *count;
  const ir_node *limit; // or NULL
  const ir_node **variables[MX_MAX_CARRIES];
  const ir_node *inits[MX_MAX_CARRIES + 2];
  size_t n;
} mx_loop;

// Builds a while that runs `count` times. The rest are the addresses of the variables that its body
// assigns, which then hold the last values. One that is NULL, as an imaginary part may be, stays
// so.
//
//   MX_FOR (step, b, n, &x.re, &x.im) x = mx_multiply(b, x, mx_line(b, y, ROWS, step.i));
#define MX_FOR(loop, builder, times, ...)                                                          \
  for (mx_loop loop = {.b = (builder), .count = (times), .variables = {__VA_ARGS__}};              \
       mx_loop_turn(&(loop));)
// The same, but it runs only as many times as the scalar `bound` says, which is at most `most`.
#define MX_FOR_BELOW(loop, builder, bound, most, ...)                                              \
  for (mx_loop loop = {.b = (builder),                                                             \
                      .count = (most),                                                             \
                      .limit = (bound),                                                            \
                      .variables = {__VA_ARGS__}};                                                 \
       mx_loop_turn(&(loop));)
// Opens the body and says so; the next call closes it.
bool mx_loop_turn(mx_loop *l);
// Whether any element of the whole stack is true, as a scalar.
const ir_node *mx_any(ir_builder *b, const ir_node *x);

// Likewise, a body that runs once if the size `amount` is above 0, and otherwise not at all.
#define MX_IF(builder, amount, ...)                                                                \
  for (mx_loop branch_ = {.b = (builder), .count = (amount), .variables = {__VA_ARGS__}};          \
       mx_branch_turn(&branch_);)
bool mx_branch_turn(mx_loop *l);

// Linear algebra in NumPy's forms, Fourier transforms and random bits.
#include "expand/algebra.h"
#include "expand/fourier.h"
#include "expand/random.h"
#include "graph/call.h"

// Operands and results. The first operand's leading axes are the batch of all of them.

enum { NUMBER, VECTOR, MATRIX }; // how many axes follow the batch

static ir_sizes batch_dims(const call *c) {
  ir_sizes dims = *dims_of(c->in[0]);
  dims.n = (int)max_i64(dims.n - MATRIX, 0);
  return dims;
}

// As a stack, with `rows` rows if that is given. Narrow floats are widened.
static matrix operand(call *c, size_t index, const expr *rows) {
  ir_builder *b = c->b;
  matrix x = c->in[index];
  ir_sizes dims = batch_dims(c), stack = ir_sizes_repeat(ir_int(b, 1), 3);
  if (!expect_class(b, ir_dtype(x.re), CLASS_FLOAT, "an operand") ||
      !expect_alike(c, c->in[0], x, "each operand") ||
      !expect_rank(b, x.re, dims.n + MATRIX, "an operand"))
    return complex_from_real(b->poison);
  for (int k = 0; k < dims.n; k++) stack.at[BATCH] = expr_mul(stack.at[BATCH], dims.at[k]);
  stack.at[ROWS] = rows ? rows : ir_dim(x.re, dims.n);
  stack.at[COLUMNS] = ir_dim(x.re, dims.n + 1);
  dims.at[dims.n++] = stack.at[ROWS];
  dims.at[dims.n++] = stack.at[COLUMNS];
  x = mx_reshape(b, COMPLEX_EACH(x, part, ir_conform(b, part, &dims, "operand")), stack);
  return mx_convert(b, x, dtype_accumulator(ir_dtype(x.re)));
}

static matrix square_operand(call *c) {
  const ir_sizes *dims = dims_of(c->in[0]);
  return operand(c, 0, dims->n ? dims->at[dims->n - 1] : NULL);
}

static void give_stack(call *c, matrix x, int own) {
  ir_sizes dims = batch_dims(c);
  for (int k = 0; k < own; k++) dims.at[dims.n++] = mx_size(c->b, x, ROWS + k);
  if (dtype_is(ir_dtype(x.re), CLASS_FLOAT)) x = mx_convert(c->b, x, ir_dtype(c->in[0].re));
  give(c, mx_reshape(c->b, x, dims));
}

static void give_real_stack(call *c, const ir_node *x, int own) {
  give_stack(c, complex_from_real(x), own);
}

static matrix upper_triangle(ir_builder *b, matrix x) {
  const ir_node *rows = mx_index(b, x, ROWS);
  return mx_mask(b, mx_op(b, OP_LE, rows, mx_index(b, x, COLUMNS)), x);
}

// Factors

// The lower factor is the transpose of the upper one of the transpose.
static void cholesky(call *c) {
  bool is_lower = read_bool(c, "lower", true);
  matrix a = square_operand(c);
  cholesky_factor f = expand_cholesky(c->b, is_lower ? mx_transpose(c->b, a) : a);
  give_stack(c, is_lower ? mx_transpose(c->b, f.upper) : f.upper, MATRIX);
  give_real_stack(c, f.info, NUMBER);
}

static void triangular_solve(call *c) {
  triangle shape = {.is_lower = read_bool(c, "lower", true)};
  shape.has_unit_diagonal = read_bool(c, "unit_diagonal", false);
  matrix a = square_operand(c), y = operand(c, 1, mx_size(c->b, a, ROWS));
  give_stack(c, expand_triangular_solve(c->b, a, shape, y), MATRIX);
}

static void lu(call *c) {
  matrix a = operand(c, 0, NULL);
  lu_factors f = expand_lu(c->b, a);
  give_stack(c, f.packed, MATRIX);
  give_real_stack(c, f.pivots, VECTOR);
  const ir_node *swaps = mx_op_number(c->b, OP_SUB, f.pivots, 1);
  give_real_stack(c, expand_pivots_to_permutation(c->b, swaps, mx_size(c->b, a, ROWS)), VECTOR);
  give_real_stack(c, f.info, NUMBER);
}

static void qr(call *c) {
  ir_builder *b = c->b;
  matrix a = operand(c, 0, NULL);
  const expr *inner = mx_size(b, a, ROWS);
  if (!read_bool(c, "full", false)) inner = expr_min(inner, mx_size(b, a, COLUMNS));
  qr_factors f = expand_qr(b, a);
  give_stack(c, expand_reflections(b, f, inner), MATRIX);
  give_stack(c, upper_triangle(b, mx_resize(b, f.packed, ROWS, inner)), MATRIX);
}

static void eigh(call *c) {
  matrix a = square_operand(c);
  eigensystem e = expand_eigh(c->b, read_bool(c, "lower", true) ? a : mx_adjoint(c->b, a));
  give_real_stack(c, e.values, VECTOR);
  give_stack(c, e.vectors, MATRIX);
  give_real_stack(c, e.info, NUMBER);
}

static void svd(call *c) {
  matrix a = operand(c, 0, NULL);
  singular_system f = expand_svd(c->b, a, read_bool(c, "full", false));
  give_stack(c, f.u, MATRIX);
  give_real_stack(c, f.values, VECTOR);
  give_stack(c, mx_adjoint(c->b, f.v), MATRIX);
  give_real_stack(c, f.info, NUMBER);
}

// Signals

static ir_sizes read_lengths(call *c) {
  const ir_sizes *dims = dims_of(c->in[0]);
  if (has(c, "lengths") || !dims->n) return read_shape(c, "lengths");
  const expr *last = dims->at[dims->n - 1];
  return (ir_sizes){1,
                    {c->op->which == FOURIER_IRFFT ? expr_scale(expr_offset(last, -1), 2) : last}};
}

static void fourier(call *c) {
  fourier_kind kind = (fourier_kind)c->op->which;
  complex_node z = c->in[0];
  ir_sizes given = read_lengths(c);
  int64_t lengths[IR_MAX_RANK];
  for (int k = 0; k < given.n; k++) {
    if (!expr_is_constant(given.at[k]))
      ir_fail(c->b, XRT_UNSUPPORTED, "expected a static length, got %s", expr_string(given.at[k]));
    lengths[k] = given.at[k]->value;
  }
  if (given.n < 1 || given.n > 3)
    ir_fail(c->b, XRT_INVALID_PROGRAM, "expected 1 to 3 lengths, got %d", given.n);
  if (ir_dtype(z.re) != XRT_F32 && ir_dtype(z.re) != XRT_F64)
    ir_fail(c->b, XRT_INVALID_PROGRAM, "expected float32, float64 or complex elements, got %s",
            xrt_dtype_name(ir_dtype(z.re)));
  if (ir_failed(c->b)) return;
  z = expand_fourier(c->b, kind, kind == FOURIER_RFFT ? z : complex_promote(c->b, z), lengths,
                     given.n);
  give(c, kind == FOURIER_IRFFT ? z : complex_promote(c->b, z));
}

static void random_bits(call *c) {
  static const char *const names[] = {
      [RANDOM_PHILOX] = "philox", [RANDOM_THREE_FRY] = "three_fry", NULL};
  random_algorithm algorithm = (random_algorithm)read_option(c, "algorithm", names);
  ir_sizes dims = read_shape(c, "shape");
  xrt_dtype dtype = read_dtype(c, XRT_U32);
  if (dtype == XRT_BOOL || dtype_is(dtype, CLASS_COMPLEX))
    ir_fail(c->b, XRT_INVALID_PROGRAM, "expected dtype to be an integer or a real type, got %s",
            xrt_dtype_name(dtype));
  if (ir_failed(c->b)) return;
  random_draw draw = expand_random_bits(c->b, algorithm, c->in[0].re, dtype, &dims);
  give_real(c, draw.state);
  give_real(c, draw.bits);
}

const graph_op algebra_ops[] = {
    {"cholesky", 1, 1, cholesky, .flags = TAKES_COMPLEX},
    {"triangular_solve", 2, 2, triangular_solve, .flags = TAKES_COMPLEX},
    {"lu", 1, 1, lu, .flags = TAKES_COMPLEX},
    {"qr", 1, 1, qr, .flags = TAKES_COMPLEX},
    {"eigh", 1, 1, eigh, .flags = TAKES_COMPLEX},
    {"svd", 1, 1, svd, .flags = TAKES_COMPLEX},
    {"fft", 1, 1, fourier, TAKES_COMPLEX, FOURIER_FFT},
    {"ifft", 1, 1, fourier, TAKES_COMPLEX, FOURIER_IFFT},
    {"rfft", 1, 1, fourier, .which = FOURIER_RFFT},
    {"irfft", 1, 1, fourier, TAKES_COMPLEX, FOURIER_IRFFT},
    {"random_bits", 1, 1, .build = random_bits},
    {0},
};

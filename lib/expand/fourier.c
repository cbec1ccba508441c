// A tensor is seen as a stack of matrices whose columns are transformed, so no axis has to move.
#include "expand/fourier.h"

#include "expand/matrix.h"
#include "ir/require.h"

#include <math.h>

enum {
  BEST_RADIX = 16,
  LARGEST_RADIX = 61,   // a prime up to this is cheaper taken directly than as a convolution
  MAX_LENGTH = 1 << 26, // the tables of roots are constants, and about as long as the transform
};

// Tables of roots of unity

// exp(-2 pi i k / n). The angle is reduced in integers, so a quarter turn is exact.
static void unit_root(int64_t k, int64_t n, double *re, double *im) {
  k %= n;
  int64_t quarters = (8 * k + n) / (2 * n);
  long double angle = M_PI_2l * (long double)(4 * k - quarters * n) / (long double)n;
  double c = (double)cosl(angle), s = (double)sinl(angle);
  const double cosines[] = {c, -s, -c, s};
  *re = cosines[quarters % 4];
  *im = cosines[(quarters + 1) % 4];
}

// Element (i, j) of a table is the root of this power.
typedef int64_t root_power(int64_t i, int64_t j);

static int64_t product_power(int64_t i, int64_t j) { return i * j; }
static int64_t square_power(int64_t i, int64_t j) { return (i + j) * (i + j); }

// A constant [rows, columns] of roots of the order given.
static matrix roots(ir_builder *b, xrt_dtype dtype, int64_t rows, int64_t columns, int64_t order,
                    root_power *power) {
  size_t width = (size_t)dtype_of(dtype)->bytes, bytes = (size_t)(rows * columns) * width;
  char *data = ir_failed(b) ? NULL : arena_try_alloc(&b->graph->arena, 2 * bytes);
  if (!data) return complex_from_real(ir_fail(b, XRT_OUT_OF_MEMORY, "no memory for its tables"));
  for (int64_t k = 0; k < rows * columns; k++) {
    double re, im;
    unit_root(power(k / columns, k % columns), order, &re, &im);
    scalar_store(dtype, data + (size_t)k * width, scalar_from_double(dtype, re));
    scalar_store(dtype, data + bytes + (size_t)k * width, scalar_from_double(dtype, im));
  }
  const ir_type *type = ir_tensor(b, dtype, &(ir_sizes){2, {ir_int(b, rows), ir_int(b, columns)}});
  return (matrix){ir_constant(b, type, data), ir_constant(b, type, data + bytes)};
}

// Lengths whose factors are small

// The factor of n that does most for one pass, or 0 if it has no small one.
static int64_t best_radix(int64_t n) {
  for (int64_t radix = BEST_RADIX; radix > 1; radix--)
    if (n % radix == 0) return radix;
  for (int64_t radix = BEST_RADIX + 1; radix <= LARGEST_RADIX; radix++)
    if (n % radix == 0) return radix;
  return 0;
}

static bool is_smooth(int64_t n) {
  for (int64_t radix; (radix = best_radix(n));) n /= radix;
  return n == 1;
}

static const ir_node *join(ir_builder *b, const ir_node *x, const ir_node *y, int axis) {
  return ir_concatenate(b, (const ir_node *[]){x, y}, 2, axis);
}

// The real matrix that takes a row of real parts, and then any imaginary ones, to its transform.
static const ir_node *radix_matrix(ir_builder *b, matrix x, int64_t radix) {
  matrix f = complex_promote(b, roots(b, ir_dtype(x.re), radix, radix, radix, product_power));
  const ir_node *top = join(b, f.re, f.im, 1);
  return x.im ? join(b, top, join(b, ir_unary(b, OP_NEG, f.im), f.re, 1), 0) : top;
}

// [batch, done, radix, rest] to [batch, radix, done, rest], by one real product. The longer of the
// two innermost axes is the one that gets the vectors.
static matrix butterflies(ir_builder *b, matrix x, int64_t radix, const expr *rest) {
  const ir_node *f = radix_matrix(b, x, radix), *y = x.im ? join(b, x.re, x.im, 2) : x.re;
  ir_axes of_y = {1, {2}}, of_f = {1, {0}};
  if (rest->max < radix) {
    y = ir_dot(b, y, f, (ir_dot_axes){.lhs_contracted = of_y, .rhs_contracted = of_f}, ir_dtype(f));
    y = ir_transpose(b, y, (ir_axes){4, {0, 3, 1, 2}});
  } else {
    y = ir_dot(b, f, y, (ir_dot_axes){.lhs_contracted = of_f, .rhs_contracted = of_y}, ir_dtype(f));
    y = ir_transpose(b, y, (ir_axes){4, {1, 0, 2, 3}});
  }
  ir_sizes half = y->type->dims, first = ir_sizes_repeat(ir_int(b, 0), 4), second = first;
  half.at[1] = second.at[1] = ir_int(b, radix);
  return (matrix){ir_slice(b, y, &first, &half, NULL), ir_slice(b, y, &second, &half, NULL)};
}

// Stockham's order, which needs no reversal of digits. Before each pass, x[k, j] is term k of the
// transform, `done` long, of every (n / done)th element from j on.
static matrix mixed_radix(ir_builder *b, matrix x, int64_t n) {
  const expr *batch = mx_size(b, x, BATCH), *columns = mx_size(b, x, COLUMNS);
  for (int64_t done = 1, radix; (radix = best_radix(n / done)); done *= radix) {
    const expr *rest = expr_scale(columns, n / done / radix);
    ir_sizes dims = {4, {batch, ir_int(b, done), ir_int(b, radix), rest}};
    x = mx_reshape(b, x, dims);
    if (done > 1) {
      matrix twiddles = roots(b, ir_dtype(x.re), done, radix, done * radix, product_power);
      twiddles = COMPLEX_EACH(twiddles, part, ir_broadcast(b, part, &dims, ir_axes_range(1, 3)));
      x = complex_multiply(b, x, twiddles);
    }
    x = butterflies(b, x, radix, rest);
  }
  return mx_reshape(b, x, (ir_sizes){3, {batch, ir_int(b, n), columns}});
}

// Other lengths

// The transform of the chirp's conjugate, laid round a circle, and divided by the circle's length.
// It depends on no argument, so it is computed once, and in f64.
static matrix chirp_filter(ir_builder *b, matrix chirp, int64_t n, int64_t circle) {
  const expr *zero = ir_int(b, 0), *one = ir_int(b, 1);
  ir_sizes start = {3, {zero, one, zero}}, dims = {3, {one, ir_int(b, n - 1), one}};
  ir_axes rows = {1, {ROWS}};
  matrix ahead = mx_resize(b, chirp, ROWS, ir_int(b, circle - n + 1));
  matrix behind = COMPLEX_EACH(chirp, part, ir_slice(b, part, &start, &dims, NULL));
  behind = COMPLEX_EACH(behind, part, ir_reverse(b, part, rows));
  matrix both = {join(b, ahead.re, behind.re, ROWS), join(b, ahead.im, behind.im, ROWS)};
  matrix filter = mixed_radix(b, complex_conjugate(b, both), circle);
  return mx_scale(b, filter, mx_number(b, filter.re, 1 / (double)circle));
}

// Bluestein's way: 2jk = j^2 + k^2 - (k - j)^2 makes the transform a convolution with a chirp, and
// that may be padded to any length.
static matrix by_convolution(ir_builder *b, matrix x, int64_t n) {
  int64_t circle = 4;
  while (circle < 2 * n - 1) circle *= 2;
  if (circle / 4 * 3 >= 2 * n - 1) circle = circle / 4 * 3;
  matrix chirp = roots(b, XRT_F64, n, 1, 2 * n, square_power);
  if (ir_failed(b)) return chirp;
  chirp = mx_reshape(b, chirp, (ir_sizes){3, {ir_int(b, 1), ir_int(b, n), ir_int(b, 1)}});
  matrix filter = mx_convert(b, chirp_filter(b, chirp, n, circle), ir_dtype(x.re));
  chirp = mx_convert(b, chirp, ir_dtype(x.re));

  x = mixed_radix(b, mx_resize(b, mx_multiply(b, x, chirp), ROWS, ir_int(b, circle)), circle);
  x = complex_conjugate(b, mx_multiply(b, x, filter));
  x = complex_conjugate(b, mixed_radix(b, x, circle));
  return mx_multiply(b, mx_resize(b, x, ROWS, ir_int(b, n)), chirp);
}

// The four kinds, along columns

static matrix forward(ir_builder *b, matrix x, int64_t n) {
  if (n < 2) return x;
  return is_smooth(n) ? mixed_radix(b, x, n) : by_convolution(b, x, n);
}

static matrix inverse(ir_builder *b, matrix x, int64_t n) {
  x = complex_conjugate(b, forward(b, complex_conjugate(b, x), n));
  return mx_divide(b, x, complex_from_real(mx_number(b, x.re, (double)n)));
}

static int64_t half_length(int64_t n) { return n ? n / 2 + 1 : 0; }

// A missing term is the conjugate of a given one, and adds as much to the real part. A term that is
// its own mirror image counts once, and as real.
static matrix inverse_of_half(ir_builder *b, matrix x, int64_t n) {
  const ir_node *k = mx_index(b, x, ROWS);
  const ir_node *is_nyquist = mx_op_number(b, OP_EQ, mx_op(b, OP_ADD, k, k), (double)n);
  const ir_node *is_single = mx_op(b, OP_OR, is_nyquist, mx_op_number(b, OP_EQ, k, 0));
  x = mx_select(b, is_single, complex_from_real(x.re), mx_add(b, x, x));
  return complex_from_real(inverse(b, mx_resize(b, x, ROWS, ir_int(b, n)), n).re);
}

static matrix along_columns(ir_builder *b, fourier_kind kind, matrix x, int64_t n) {
  switch (kind) {
  case FOURIER_FFT: return forward(b, x, n);
  case FOURIER_IFFT: return inverse(b, x, n);
  case FOURIER_RFFT: return mx_resize(b, forward(b, x, n), ROWS, ir_int(b, half_length(n)));
  default: return inverse_of_half(b, x, n);
  }
}

static complex_node along_axis(ir_builder *b, fourier_kind kind, complex_node x, int axis,
                               int64_t n) {
  if (ir_failed(b)) return x;
  ir_sizes dims = x.re->type->dims, stack = ir_sizes_repeat(ir_int(b, 1), 3);
  for (int k = 0; k < dims.n; k++) {
    int to = k < axis ? BATCH : k == axis ? ROWS : COLUMNS;
    stack.at[to] = expr_mul(stack.at[to], dims.at[k]);
  }
  x = along_columns(b, kind, mx_reshape(b, x, stack), n);
  dims.at[axis] = mx_size(b, x, ROWS);
  return mx_reshape(b, x, dims);
}

static complex_node conform_operand(ir_builder *b, fourier_kind kind, complex_node x,
                                    const int64_t *lengths, int count) {
  ir_sizes dims = x.re->type->dims;
  expect_class(b, ir_dtype(x.re), CLASS_FLOAT, "the operand");
  if (count < 1 || count > 3 || count > dims.n)
    ir_fail(b, XRT_INVALID_PROGRAM, "expected 1 to 3 lengths, and at most the rank, got %d", count);
  if (kind == FOURIER_RFFT && x.im)
    ir_fail(b, XRT_INVALID_PROGRAM, "expected a real operand, got a complex one");
  for (int k = 0; k < count && !ir_failed(b); k++) {
    if (lengths[k] < 0 || lengths[k] > MAX_LENGTH)
      ir_fail(b, lengths[k] < 0 ? XRT_INVALID_PROGRAM : XRT_UNSUPPORTED,
              "expected a length from 0 to 2^26, got %lld", (long long)lengths[k]);
    bool is_half = kind == FOURIER_IRFFT && k == count - 1;
    dims.at[dims.n - count + k] = ir_int(b, is_half ? half_length(lengths[k]) : lengths[k]);
  }
  return COMPLEX_EACH(x, part, ir_conform(b, part, &dims, "the operand"));
}

// The axis that is halved is transformed while the tensor is real: first, or in the inverse, last.
complex_node expand_fourier(ir_builder *b, fourier_kind kind, complex_node x,
                            const int64_t *lengths, int count) {
  x = conform_operand(b, kind, x, lengths, count);
  if (ir_failed(b)) return x;
  xrt_dtype dtype = ir_dtype(x.re);
  bool is_forward = kind == FOURIER_FFT || kind == FOURIER_RFFT;
  fourier_kind whole = is_forward ? FOURIER_FFT : FOURIER_IFFT;
  int first_axis = ir_rank(x.re) - count;
  x = mx_convert(b, x, dtype_accumulator(dtype));
  for (int i = 0; i < count; i++) {
    int k = is_forward ? count - 1 - i : i;
    x = along_axis(b, k == count - 1 ? kind : whole, x, first_axis + k, lengths[k]);
  }
  return mx_convert(b, x, dtype);
}

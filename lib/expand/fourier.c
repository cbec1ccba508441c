// A tensor is seen as a stack of matrices whose columns are transformed, so no axis has to move.
#include "expand/fourier.h"

#include "expand/roots.h"
#include "expand/stockham.h"
#include "ir/require.h"

// A shorter real transform gains nothing by being done at half its length.
enum { SHORTEST_HALVED = 128 };

// Rows first, first + step, ...
static matrix some_rows(ir_builder *b, matrix x, int64_t first, int64_t count, int64_t step) {
  const expr *zero = ir_int(b, 0), *one = ir_int(b, 1);
  ir_sizes starts = {3, {zero, ir_int(b, first), zero}}, strides = {3, {one, ir_int(b, step), one}};
  ir_sizes dims = mx_shape(b, x, ir_int(b, count), mx_size(b, x, COLUMNS));
  return COMPLEX_EACH(x, part, ir_slice(b, part, &starts, &dims, &strides));
}

static matrix upside_down(ir_builder *b, matrix x) {
  return COMPLEX_EACH(x, part, ir_reverse(b, part, (ir_axes){1, {ROWS}}));
}

static matrix one_above_other(ir_builder *b, matrix x, matrix y) {
  return (matrix){mx_join(b, x.re, y.re, ROWS), mx_join(b, x.im, y.im, ROWS)};
}

// Lengths with a large prime factor

// The least length from `least` on that is a power of two times a small odd number.
static int64_t convenient_length(int64_t least) {
  static const int64_t odd[] = {1, 3, 5, 7, 9};
  int64_t best = INT64_MAX;
  for (size_t i = 0; i < COUNT_OF(odd); i++) {
    int64_t length = odd[i];
    while (length < least) length *= 2;
    best = min_i64(best, length);
  }
  return best;
}

// The transform of the chirp's conjugate, laid round a circle, and divided by the circle's length.
// It depends on no argument, so it is computed once.
static matrix chirp_filter(ir_builder *b, matrix chirp, int64_t n, int64_t circle) {
  matrix ahead = mx_resize(b, chirp, ROWS, ir_int(b, circle - n + 1));
  matrix both = one_above_other(b, ahead, upside_down(b, some_rows(b, chirp, 1, n - 1, 1)));
  matrix filter = stockham_transform(b, mx_stored(b, complex_conjugate(b, both)), circle);
  return mx_stored(b, mx_scale(b, filter, mx_number(b, filter.re, 1 / (double)circle)));
}

// Bluestein's way: 2jk = j^2 + k^2 - (k - j)^2 makes the transform a convolution with a chirp, and
// that may be padded to any length.
static matrix by_convolution(ir_builder *b, matrix x, int64_t n) {
  int64_t circle = convenient_length(2 * n - 1);
  matrix chirp = root_table(b, ir_dtype(x.re), n, 1, 2 * n, POWER_SQUARE);
  if (ir_failed(b)) return chirp;
  chirp = complex_promote(b, chirp);
  matrix filter = chirp_filter(b, chirp, n, circle);
  x = mx_resize(b, mx_multiply(b, x, chirp), ROWS, ir_int(b, circle));
  x = stockham_transform(b, mx_stored(b, x), circle);
  x = complex_conjugate(b, mx_multiply(b, x, filter));
  x = complex_conjugate(b, stockham_transform(b, x, circle));
  return mx_multiply(b, mx_resize(b, x, ROWS, ir_int(b, n)), chirp);
}

// Complex columns

static matrix forward(ir_builder *b, matrix x, int64_t n) {
  if (n < 2) return x;
  return stockham_takes(n) ? stockham_transform(b, x, n) : by_convolution(b, x, n);
}

static matrix inverse(ir_builder *b, matrix x, int64_t n, int64_t divisor) {
  x = complex_conjugate(b, forward(b, complex_conjugate(b, x), n));
  return mx_divide(b, x, complex_from_real(mx_number(b, x.re, (double)divisor)));
}

// Real columns. One of even length is a complex one of half that: even elements, plus i times odd.

static int64_t half_length(int64_t n) { return n ? n / 2 + 1 : 0; }
static bool is_halved(int64_t n) { return n % 2 == 0 && n >= SHORTEST_HALVED; }

// Between the two transforms, either way and doubled. `x` has terms 0 to n / 2. With its mirror
// image it gives the transforms of the even and the odd elements, which are then joined anew.
static matrix rejoin(ir_builder *b, matrix x, int64_t n, bool is_inverse) {
  matrix mirror = complex_conjugate(b, upside_down(b, x));
  matrix turn = root_table(b, ir_dtype(x.re), half_length(n), 1, n, POWER_ROW);
  if (ir_failed(b)) return x;
  turn = (matrix){turn.im, is_inverse ? turn.re : ir_unary(b, OP_NEG, turn.re)};
  return mx_add(b, mx_add(b, x, mirror), mx_multiply(b, mx_subtract(b, x, mirror), turn));
}

static matrix forward_of_real(ir_builder *b, matrix x, int64_t n) {
  if (!is_halved(n)) return mx_resize(b, forward(b, x, n), ROWS, ir_int(b, half_length(n)));
  x = (matrix){some_rows(b, x, 0, n / 2, 2).re, some_rows(b, x, 1, n / 2, 2).re};
  x = forward(b, x, n / 2);
  x = mx_stored(b, one_above_other(b, x, some_rows(b, x, 0, 1, 1)));
  return mx_scale(b, rejoin(b, x, n, false), mx_number(b, x.re, 0.5));
}

// A term that is its own mirror image is taken as real. Without halving, it counts once, and any
// other twice: a missing term is the conjugate of a given one, and adds as much to the real part.
static matrix inverse_to_real(ir_builder *b, matrix x, int64_t n) {
  const ir_node *k = mx_index(b, x, ROWS);
  const ir_node *is_nyquist = mx_op_number(b, OP_EQ, mx_op(b, OP_ADD, k, k), (double)n);
  const ir_node *is_single = mx_op(b, OP_OR, is_nyquist, mx_op_number(b, OP_EQ, k, 0));
  x = mx_select(b, is_single, complex_from_real(x.re), is_halved(n) ? x : mx_add(b, x, x));
  if (!is_halved(n))
    return complex_from_real(inverse(b, mx_resize(b, x, ROWS, ir_int(b, n)), n, n).re);
  ir_sizes dims = mx_shape(b, x, ir_int(b, n), mx_size(b, x, COLUMNS));
  x = rejoin(b, mx_stored(b, complex_promote(b, x)), n, true);
  x = inverse(b, mx_stored(b, some_rows(b, x, 0, n / 2, 1)), n / 2, n);
  return mx_reshape(b, complex_from_real(mx_join(b, x.re, x.im, COLUMNS)), dims);
}

// Tensors

static matrix along_columns(ir_builder *b, fourier_kind kind, matrix x, int64_t n) {
  switch (kind) {
  case FOURIER_FFT: return forward(b, x, n);
  case FOURIER_IFFT: return inverse(b, x, n, n);
  case FOURIER_RFFT: return forward_of_real(b, x, n);
  default: return inverse_to_real(b, x, n);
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
    if (lengths[k] < 0 || lengths[k] > FOURIER_MAX_LENGTH)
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

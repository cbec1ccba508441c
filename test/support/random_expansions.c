// The ops of lib/expand, and the small floats. The oracle runs the same expansion as the subject,
// so these try the compiler on the graphs that they make, and not their mathematics.
//
// Operands are exact, and lie where the op is well conditioned.
#include "expand/algebra.h"
#include "expand/fourier.h"
#include "expand/random.h"
#include "generator.h"

static xrt_dtype wide_float(generator *g) { return one_in(g, 4) ? XRT_F64 : XRT_F32; }

static const ir_node *with_number(generator *g, ir_op op, const ir_node *x, double y) {
  return ir_binary(g->b, op, x, ir_scalar(g->b, ir_dtype(x), scalar_from_double(ir_dtype(x), y)));
}

// Eighths, from 1/8 to 7/8.
static const ir_node *fractions(generator *g, xrt_dtype dtype, const ir_sizes *dims) {
  const ir_node *x = small_whole(g, operand(g, dtype, dims, true)).node;
  return with_number(g, OP_DIV, with_number(g, OP_ADD, with_number(g, OP_REM, x, 4), 4), 8);
}

// `x` is within `units` roundings of its bound.
static void offer_within(generator *g, const ir_node *x, double bound, double units) {
  if (x && !ir_failed(g->b))
    offer(g, (value){x, bound, units * epsilon(ir_dtype(x)) * bound, false});
}

static void offer_complex(generator *g, complex_node z, double bound, double units) {
  if (z.im && one_in(g, 2)) z = complex_from_real(complex_interleave(g->b, z));
  offer_within(g, z.re, bound, units);
  offer_within(g, z.im, bound, units);
}

static complex_node complex_fractions(generator *g, xrt_dtype dtype, const ir_sizes *dims) {
  ir_sizes pairs = *dims;
  pairs.at[pairs.n++] = ir_int(g->b, 2);
  if (one_in(g, 2)) return complex_deinterleave(g->b, fractions(g, dtype, &pairs));
  const ir_node *re = fractions(g, dtype, dims);
  return (complex_node){re, fractions(g, dtype, dims)};
}

// Elementwise

void add_complex(generator *g) {
  ir_sizes dims = dims_of(pick(g, 0, 3, false));
  xrt_dtype dtype = wide_float(g);
  complex_node x = complex_fractions(g, dtype, &dims);
  complex_node y = complex_fractions(g, dtype, &dims);
  switch (between(g, 0, 7)) {
  case 0:
    x = complex_unary(
        g->b, ONE_OF(g, ir_op, OP_EXP, OP_LOG, OP_SQRT, OP_RSQRT, OP_TANH, OP_SIN, OP_SIGN), x);
    break;
  case 1: x = complex_binary(g->b, ONE_OF(g, ir_op, OP_DIV, OP_MAX), x, y); break;
  case 2: x = complex_divide(g->b, x, y); break;
  case 3: x = complex_from_real(complex_abs(g->b, x)); break;
  case 4: x = complex_select(g->b, complex_compare(g->b, OP_LT, x, y), x, y); break;
  default: x = complex_multiply(g->b, complex_conjugate(g->b, x), complex_add(g->b, x, y));
  }
  offer_complex(g, x, 8, 32);
}

void add_special_function(generator *g) {
  ir_sizes dims = dims_of(pick(g, 0, 2, false));
  expand_function f = (expand_function)between(g, EXPAND_ACOS, EXPAND_SINH);
  const ir_node *x = fractions(g, wide_float(g), &dims);
  if (f == EXPAND_ACOSH) x = with_number(g, OP_ADD, x, 1);
  offer_within(g, expand_special(g->b, f, x), 9, 32);
}

void add_bit_trick(generator *g) {
  value x = converted(g, pick(g, 0, 3, true), any_dtype(g, CLASS_NUMBER));
  xrt_dtype dtype = ir_dtype(x.node);
  if (dtype_is(dtype, CLASS_FLOAT)) {
    int exponent_bits = between(g, 2, 8);
    offer(g, wild(expand_reduce_precision(g->b, x.node, exponent_bits, between(g, 0, 10))));
  } else if (dtype_of(dtype)->bits > 8 && one_in(g, 2)) {
    const ir_node *parts = expand_bitcast(g->b, x.node, XRT_U8);
    parts = ir_reverse(g->b, parts, one_axis(ir_rank(x.node)));
    offer(g, wild(one_in(g, 2) ? parts : expand_bitcast(g->b, parts, dtype)));
  } else {
    value y = operand(g, dtype, &x.node->type->dims, true);
    offer(g, wild(expand_multiply_high(g->b, x.node, y.node)));
  }
}

void add_random_bits(generator *g) {
  ir_sizes dims = dims_of(pick(g, 0, 2, false));
  const ir_node *state = operand(g, XRT_U64, &(ir_sizes){1, {ir_int(g->b, 2)}}, true).node;
  random_algorithm algorithm = one_in(g, 2) ? RANDOM_PHILOX : RANDOM_THREE_FRY;
  xrt_dtype dtype = ONE_OF(g, xrt_dtype, XRT_U8, XRT_U32, XRT_U64);
  random_draw draw = expand_random_bits(g->b, algorithm, state, dtype, &dims);
  offer(g, wild(draw.state));
  offer(g, wild(draw.bits));
}

// Windows

static expand_window any_window(generator *g, int n_axes) {
  expand_window w = {0};
  w.dims = w.strides = w.dilations = w.base_dilations = repeated(g, 1, n_axes);
  w.low = w.high = repeated(g, 0, n_axes);
  for (int k = n_axes > 2 ? n_axes - 2 : 0; k < n_axes; k++) {
    w.dims.at[k] = ir_int(g->b, between(g, 1, 3));
    w.strides.at[k] = ir_int(g->b, ONE_OF(g, int, 1, 1, 2));
    w.dilations.at[k] = ir_int(g->b, ONE_OF(g, int, 1, 1, 1, 2));
    w.base_dilations.at[k] = ir_int(g->b, ONE_OF(g, int, 1, 1, 1, 2));
    w.low.at[k] = ir_int(g->b, between(g, -1, 2));
    w.high.at[k] = ir_int(g->b, between(g, 0, 2));
  }
  return w;
}

// Small integers, whose axis order[k] has the size dims[k].
static value arranged(generator *g, xrt_dtype dtype, const ir_sizes *dims, ir_axes order) {
  ir_sizes own = {dims->n, {0}};
  for (int k = 0; k < dims->n; k++) own.at[order.at[k]] = dims->at[k];
  return small_whole(g, operand(g, dtype, &own, true));
}

// With groups, dilations and any layout.
void add_general_convolution(generator *g) {
  int n_spatial = between(g, 1, 2), groups = ONE_OF(g, int, 1, 1, 2, 3);
  expand_convolution_shape shape = {.window = any_window(g, n_spatial)};
  shape.input = shuffled(g, ir_axes_range(0, n_spatial + 2));
  shape.kernel = shuffled(g, shape.input);
  shape.output = shuffled(g, shape.input);
  shape.reversed = some_axes(g, n_spatial);
  shape.batch_groups = one_in(g, 4) ? groups : 1;
  shape.feature_groups = groups / shape.batch_groups;
  int channels = ONE_OF(g, int, 1, 1, 3, 8);
  ir_sizes image = {1, {expr_scale(any_size(g), shape.batch_groups)}}, kernel = shape.window.dims;
  while (image.n <= n_spatial) image.at[image.n++] = any_size(g);
  image.at[image.n++] = ir_int(g->b, channels * shape.feature_groups);
  kernel.at[kernel.n++] = ir_int(g->b, channels);
  kernel.at[kernel.n++] = ir_int(g->b, (int64_t)groups * ONE_OF(g, int, 1, 2, 9));
  if (4 * largest_count(g, &image) > (double)g->most_elements) return;

  xrt_dtype dtype = ONE_OF(g, xrt_dtype, XRT_F32, XRT_F32, XRT_F64, XRT_I8, XRT_I32);
  value x = arranged(g, dtype, &image, shape.input);
  value w = arranged(g, dtype, &kernel, shape.kernel);
  const ir_node *y = expand_convolution(g->b, x.node, w.node, &shape, dtype);
  offer(g, dtype_is(dtype, CLASS_FLOAT) ? (value){y, 72 * x.bound * w.bound, 0, true} : wild(y));
}

// What Winograd's transforms take: 3 x 3, many channels and constant weights.
void add_wide_convolution(generator *g) {
  expand_convolution_shape shape = {.feature_groups = 1, .batch_groups = 1};
  shape.input = shape.kernel = shape.output = ir_axes_range(0, 4);
  expand_window *w = &shape.window;
  w->strides = w->dilations = w->base_dilations = repeated(g, 1, 2);
  w->low = w->high = repeated(g, between(g, 0, 1), 2);
  const expr *channels = ir_int(g->b, ONE_OF(g, int, 32, 35));
  ir_sizes image = {4, {expr_min(any_size(g), ir_int(g->b, 2)), NULL, NULL, channels}};
  for (int k = 1; k < 3; k++)
    image.at[k] = expr_offset(expr_min(any_size(g), ir_int(g->b, 9)), between(g, 2, 7));
  ir_sizes kernel = repeated(g, 3, 4);
  kernel.at[2] = channels;
  kernel.at[3] = ir_int(g->b, ONE_OF(g, int, 32, 41));
  const ir_node *x = fractions(g, XRT_F32, &image);
  const ir_node *weights = constant(g, XRT_F32, &kernel, DATA_SMALL).node;
  offer_within(g, expand_convolution(g->b, x, weights, &shape, XRT_F32), 9 * 35 * 3, 64);
}

// A pooling, and perhaps its gradient.
void add_reduce_window(generator *g) {
  value x = small_whole(g, converted(g, pick(g, 1, 3, true), one_in(g, 3) ? XRT_I32 : XRT_F32));
  if (4 * largest_count(g, &x.node->type->dims) > (double)g->most_elements) return;
  xrt_dtype dtype = ir_dtype(x.node);
  expand_window w = any_window(g, ir_rank(x.node));
  const ir_node *zero = number(g, dtype, 0).node, *y;
  const ir_region *combine = ir_binary_region(g->b, one_in(g, 2) ? OP_ADD : OP_MAX, dtype);
  bool has_gradient = one_in(g, 2);
  if (has_gradient) w.base_dilations = repeated(g, 1, w.dims.n);
  expand_reduce_window(g->b, &x.node, &zero, 1, &w, combine, &y);
  if (has_gradient) {
    const ir_node *source = y;
    const ir_region *select = ir_binary_region(g->b, OP_LE, dtype);
    expand_select_and_scatter(g->b, &x.node, &source, &zero, 1, &w, select, combine, &y);
  }
  offer(g, (value){y, 81 * x.bound, 0, true});
}

// Transforms and matrices

void add_fourier(generator *g) {
  fourier_kind kind = (fourier_kind)between(g, FOURIER_FFT, FOURIER_IRFFT);
  int64_t lengths[2] = {ONE_OF(g, int, 1, 2, 3, 4, 6, 8, 15, 16, 17, 64, 67), between(g, 1, 5)};
  int count = one_in(g, 5) ? 2 : 1;
  ir_sizes dims = {1 + count, {any_size(g), ir_int(g->b, lengths[0]), ir_int(g->b, lengths[1])}};
  if (kind == FOURIER_IRFFT) dims.at[count] = ir_int(g->b, lengths[count - 1] / 2 + 1);
  if (4 * largest_count(g, &dims) > (double)g->most_elements) return;
  complex_node x = complex_fractions(g, wide_float(g), &dims);
  if (kind == FOURIER_RFFT) x.im = NULL;
  bool is_inverse = kind == FOURIER_IFFT || kind == FOURIER_IRFFT;
  double terms = (double)lengths[0] * (count == 2 ? (double)lengths[1] : 1);
  offer_complex(g, expand_fourier(g->b, kind, x, lengths, count), is_inverse ? 2 : 2 * terms, 64);
}

// Hermitian, with eigenvalues from 1 to 3, and so no doubt about a pivot.
static matrix gentle_matrix(generator *g, int most_rows) {
  const expr *n = expr_min(any_size(g), ir_int(g->b, most_rows));
  ir_sizes dims = {3, {expr_min(any_size(g), ir_int(g->b, 3)), n, n}};
  matrix a = complex_fractions(g, wide_float(g), &dims);
  if (!one_in(g, 5)) a.im = NULL;
  a = mx_add(g->b, a, mx_adjoint(g->b, a));
  a = mx_scale(g->b, a, mx_number(g->b, a.re, most_rows > 8 ? 0x1p-7 : 0x1p-4));
  matrix identity = mx_identity(g->b, a, dims);
  return mx_add(g->b, a, mx_add(g->b, identity, identity));
}

// Of results whose signs are a matter of choice, only the magnitudes are kept.
void add_factorisation(generator *g) {
  ir_builder *b = g->b;
  matrix a = gentle_matrix(g, one_in(g, 6) ? 40 : 7);
  switch (between(g, 0, 3)) {
  case 0: a = expand_cholesky(b, a).upper; break;
  case 1: a = expand_lu(b, a).packed; break;
  case 2: a = complex_from_real(complex_abs(b, mx_diagonal(b, expand_qr(b, a).packed))); break;
  default: {
    triangle shape = {.is_lower = one_in(g, 2)};
    shape.has_unit_diagonal = one_in(g, 2);
    a = expand_triangular_solve(b, a, shape, a);
  }
  }
  offer_complex(g, a, 8, 64);
}

void add_spectrum(generator *g) {
  matrix a = gentle_matrix(g, 5);
  offer_within(g, one_in(g, 2) ? expand_eigh(g->b, a).values : expand_svd(g->b, a, false).values, 4,
               256);
}

// Small floats

// The bounds know nothing of these types' ranges. So the values are wild, meet only exact ops, and
// stay out of the pool but for the one move that is to find them there.
void add_small_floats(generator *g) {
  static move *const moves[] = {add_transpose,   add_reverse, add_slice,        add_pad,
                                add_concatenate, add_gather,  add_update_slice, add_barrier};
  xrt_dtype dtype = (xrt_dtype)between(g, XRT_F64 + 1, DTYPE_LAST);
  value x = pick(g, 1, 3, true);
  ir_sizes dims = dims_of(x);
  const ir_node *n = ir_convert(g->b, x.node, dtype);
  const ir_node *other = input(g, dtype, &dims, DATA_WILD).node;
  if (one_in(g, 2)) n = ir_unary(g->b, ONE_OF(g, ir_op, OP_NEG, OP_ABS, OP_FLOOR, OP_SQRT), n);
  if (one_in(g, 4)) n = ir_select(g->b, ir_binary(g->b, OP_LT, n, other), n, other);
  n = ir_binary(g->b, ONE_OF(g, ir_op, OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_MAX, OP_MIN), n, other);

  size_t first = g->pool.n;
  offer(g, wild(n));
  moves[between(g, 0, COUNT_OF(moves) - 1)](g);
  for (value *v = g->pool.at + first; v < g->pool.at + g->pool.n; v++) {
    if (ir_dtype(v->node) != dtype) continue;
    if (!g->depth && one_in(g, 2)) vec_push(g->arena, &g->exact_results, v->node);
    *v = wild(ir_convert(g->b, v->node, any_dtype(g, CLASS_NUMBER)));
  }
}

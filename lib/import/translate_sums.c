// Ops that combine many elements: products, reductions, windows and orders.
#include "import/translate.h"

static void unpack(site *s, const ir_node *tuple) {
  for (size_t i = 0; i < s->n_out; i++) s->out[i] = ir_get(s->b, tuple, i);
}

// Products. XRT computes at full precision, which is as good as any that an op may ask for.

static const ir_node *dot_general(site *s) {
  const mlir_attr *numbers = mlir_find(s->attributes, "dot_dimension_numbers");
  ir_dot_axes axes;
  axes.lhs_batch = read_axes(s, numbers, "lhs_batching_dimensions");
  axes.rhs_batch = read_axes(s, numbers, "rhs_batching_dimensions");
  axes.lhs_contracted = read_axes(s, numbers, "lhs_contracting_dimensions");
  axes.rhs_contracted = read_axes(s, numbers, "rhs_contracting_dimensions");
  return ir_dot(s->b, s->in[0], s->in[1], axes, s->declared[0]->dtype);
}

static const ir_node *dot(site *s) {
  int rank = ir_rank(s->in[0]);
  ir_dot_axes axes = {.lhs_contracted = ir_axes_range(rank - 1, rank),
                      .rhs_contracted = ir_axes_range(0, 1)};
  return ir_dot(s->b, s->in[0], s->in[1], axes, s->declared[0]->dtype);
}

// `pairs` is low, high, low, high, ...
static void set_padding(expand_window *w, ir_sizes pairs) {
  w->low.n = w->high.n = pairs.n / 2;
  for (int k = 0; k < w->low.n; k++) {
    w->low.at[k] = pairs.at[2 * k];
    w->high.at[k] = pairs.at[2 * k + 1];
  }
}

// Appends the axes that a field of the dimension numbers names: a list if `is_list`, or else one.
static void add_axes(site *s, ir_axes *to, const char *field, bool is_list) {
  const mlir_attr *numbers = read_dictionary(s, "dimension_numbers");
  if (!is_list) {
    to->at[to->n++] = (int8_t)read_axis(s, numbers, field, IR_MAX_RANK, 0);
    return;
  }
  ir_axes axes = read_axes(s, numbers, field);
  for (int k = 0; k < axes.n; k++) to->at[to->n++] = axes.at[k];
}

static void read_layouts(site *s, expand_convolution_shape *shape) {
  add_axes(s, &shape->input, "input_batch_dimension", false);
  add_axes(s, &shape->input, "input_spatial_dimensions", true);
  add_axes(s, &shape->input, "input_feature_dimension", false);
  add_axes(s, &shape->kernel, "kernel_spatial_dimensions", true);
  add_axes(s, &shape->kernel, "kernel_input_feature_dimension", false);
  add_axes(s, &shape->kernel, "kernel_output_feature_dimension", false);
  add_axes(s, &shape->output, "output_batch_dimension", false);
  add_axes(s, &shape->output, "output_spatial_dimensions", true);
  add_axes(s, &shape->output, "output_feature_dimension", false);
}

static const ir_node *convolution(site *s) {
  expand_convolution_shape shape = {0};
  read_layouts(s, &shape);
  int n = shape.input.n - 2;
  shape.window.strides = read_sizes(s, "window_strides", n, 1);
  shape.window.dilations = read_sizes(s, "rhs_dilation", n, 1);
  shape.window.base_dilations = read_sizes(s, "lhs_dilation", n, 1);
  set_padding(&shape.window,
              s->n_in == 3 ? operand_sizes(s, 2, 2 * n) : read_sizes(s, "padding", 2 * n, 0));
  ir_sizes reversal = read_sizes(s, "window_reversal", n, 0);
  for (int k = 0; k < n; k++)
    if (!expr_is(reversal.at[k], 0)) shape.reversed.at[shape.reversed.n++] = (int8_t)k;
  shape.feature_groups = read_integer(s, s->attributes, "feature_group_count", 1);
  shape.batch_groups = read_integer(s, s->attributes, "batch_group_count", 1);
  return expand_convolution(s->b, s->in[0], s->in[1], &shape, s->declared[0]->dtype);
}

// Reductions

// Checks for an input and an init to each result, and then `n_more` operands. The region may work
// in a wider type, which is then the result's.
static bool promote_inputs(site *s, int n_more) {
  size_t n = s->n_out;
  if (n == 0) ir_fail(s->b, XRT_INVALID_PROGRAM, "expected at least one result, got none");
  if (!expect_length(s->b, (int)s->n_in, 2 * (int)n + n_more, "operands")) return false;
  for (size_t i = 0; i < 2 * n; i++)
    s->in[i] = ir_convert(s->b, s->in[i], s->declared[i % n]->dtype);
  return !ir_failed(s->b);
}

static void reduce(site *s) {
  if (!promote_inputs(s, 0)) return;
  ir_axes axes = read_axes(s, s->attributes, "dimensions");
  const ir_region *combine = scalar_region(s, region_of(s, 0));
  size_t n = s->n_out, width = fold_width(combine, n);
  for (size_t i = 0; i < n; i += width) {
    const ir_region *region = fold_region(s->b, combine, width < n, i);
    const ir_node *tuple = ir_reduce(s->b, s->in + i, s->in + n + i, width, axes, region);
    for (size_t k = 0; k < width; k++) s->out[i + k] = ir_get(s->b, tuple, k);
  }
}

static expand_window read_window(site *s) {
  int rank = ir_rank(s->in[0]);
  expand_window w;
  w.dims = read_sizes(s, "window_dimensions", rank, REQUIRED);
  w.strides = read_sizes(s, "window_strides", rank, 1);
  w.base_dilations = read_sizes(s, "base_dilations", rank, 1);
  w.dilations = read_sizes(s, "window_dilations", rank, 1);
  set_padding(&w, read_sizes(s, "padding", 2 * rank, 0));
  return w;
}

static void fold_windows(site *s, const expand_window *w, const ir_region *combine) {
  size_t n = s->n_out, width = fold_width(combine, n);
  for (size_t i = 0; i < n; i += width)
    expand_reduce_window(s->b, s->in + i, s->in + n + i, width, w,
                         fold_region(s->b, combine, width < n, i), s->out + i);
}

static void reduce_window(site *s) {
  if (!promote_inputs(s, 0)) return;
  expand_window w = read_window(s);
  fold_windows(s, &w, scalar_region(s, region_of(s, 0)));
}

static void dynamic_reduce_window(site *s) {
  if (!promote_inputs(s, 5)) return;
  int rank = ir_rank(s->in[0]);
  size_t first = 2 * s->n_out;
  expand_window w;
  w.dims = operand_sizes(s, first, rank);
  w.strides = operand_sizes(s, first + 1, rank);
  w.base_dilations = operand_sizes(s, first + 2, rank);
  w.dilations = operand_sizes(s, first + 3, rank);
  set_padding(&w, operand_sizes(s, first + 4, 2 * rank));
  for (int k = 0; k < rank; k++) {
    const expr *size = ir_dim(s->in[0], k);
    w.dims.at[k] = spelled_like(s, w.dims.at[k], size);
    w.low.at[k] = spelled_like(s, w.low.at[k], expr_offset(size, -1));
    w.high.at[k] = spelled_like(s, w.high.at[k], expr_offset(size, -1));
  }
  fold_windows(s, &w, called_region(s));
}

// Each of the three operands has n parts.
static void select_and_scatter(site *s) {
  size_t n = s->n_out;
  if (!expect_length(s->b, (int)n, 1 + s->has_flat_complex, "results") ||
      !expect_length(s->b, (int)s->n_in, 3 * (int)n, "operands"))
    return;
  expand_window w = read_window(s);
  for (size_t i = n; i < 3 * n; i++) s->in[i] = ir_convert(s->b, s->in[i], s->declared[0]->dtype);
  const ir_region *select = scalar_region(s, region_of(s, 0));
  const ir_region *combine = scalar_region(s, region_of(s, 1));
  expand_select_and_scatter(s->b, s->in, s->in + n, s->in + 2 * n, n, &w, select, combine, s->out);
}

// Orders

static void sort(site *s) {
  if (!expect_length(s->b, (int)s->n_out, s->n_in ? (int)s->n_in : 1, "results")) return;
  int rank = s->declared[0]->rank;
  bool is_last = !mlir_find(s->attributes, "dimension");
  int64_t axis = is_last ? -1 : read_integer(s, s->attributes, "dimension", REQUIRED);
  if (axis < -rank || axis >= rank) {
    ir_fail(s->b, XRT_INVALID_PROGRAM, "expected a dimension of a tensor of rank %d, got %lld",
            rank, (long long)axis);
    return;
  }
  const ir_region *less = comparator_region(s, region_of(s, 0));
  unpack(s, ir_sort(s->b, s->in, s->n_in, (int)floor_modulo(axis, rank), less));
}

static void top_k(site *s) {
  const mlir_attr *nested = mlir_find(s->attributes, "mhlo.attributes");
  const mlir_attr *attributes = nested ? nested : s->attributes;
  if (!read_integer(s, attributes, "largest", 1))
    ir_fail(s->b, XRT_UNSUPPORTED, "largest = false is not supported");
  const expr *k = s->n_in == 2 ? operand_sizes(s, 1, 1).at[0]
                               : ir_int(s->b, read_integer(s, attributes, "k", REQUIRED));
  if (!expect_length(s->b, (int)s->n_out, 2, "results")) return;
  xrt_dtype dtype = ir_dtype(s->in[0]);
  xrt_dtype ordered = dtype == XRT_BOOL ? XRT_U8 : dtype_is_small_float(dtype) ? XRT_F32 : dtype;
  unpack(s, ir_top_k(s->b, ir_convert(s->b, s->in[0], ordered), k));
  s->out[0] = ir_convert(s->b, s->out[0], dtype);
}

// The exact answer is a good approximation. The operands are inputs, inits and perhaps k.
static void approximate_top_k(site *s) {
  size_t n = s->n_out;
  if (!promote_inputs(s, s->n_in > 2 * n)) return;
  const mlir_attr *options = read_dictionary(s, "mhlo.backend_config");
  int axis = read_axis(s, options, "reduction_dim", ir_rank(s->in[0]), REQUIRED);
  ir_sizes dims = s->in[0]->type->dims;
  dims.at[axis] = s->n_in > 2 * n ? operand_sizes(s, 2 * n, 1).at[0]
                                  : ir_int(s->b, read_integer(s, options, "top_k", REQUIRED));
  // Without the final aggregation, it returns as many candidates as its type says.
  const mlir_type *declared = s->declared[0];
  if (axis < declared->rank && declared->dims[axis] != MLIR_DYNAMIC)
    dims.at[axis] = ir_int(s->b, declared->dims[axis]);
  else if (!read_integer(s, options, "aggregate_to_topk", 1))
    ir_fail(s->b, XRT_UNSUPPORTED, "aggregate_to_topk = false needs a static size");
  ir_sizes origin = ir_sizes_repeat(ir_int(s->b, 0), dims.n);
  unpack(s, ir_sort(s->b, s->in, n, axis, called_region(s)));
  for (size_t i = 0; i < n; i++) s->out[i] = ir_slice(s->b, s->out[i], &origin, &dims, NULL);
}

const op_rule sum_rules[] = {
    {"dot_general", 2, .to_node = dot_general, .on_complex = COMPLEX_BILINEAR},
    {"dot", 2, .to_node = dot, .on_complex = COMPLEX_BILINEAR},
    {"convolution", 2, .to_node = convolution, .on_complex = COMPLEX_BILINEAR},
    {"dynamic_conv", 3, .to_node = convolution, .on_complex = COMPLEX_BILINEAR},
    {"reduce", ANY_COUNT, .to_nodes = reduce, .on_complex = COMPLEX_FLAT},
    {"reduce_window", ANY_COUNT, .to_nodes = reduce_window, .on_complex = COMPLEX_FLAT},
    {"@stablehlo.dynamic_reduce_window", ANY_COUNT, .to_nodes = dynamic_reduce_window,
     .on_complex = COMPLEX_FLAT},
    {"select_and_scatter", ANY_COUNT, .to_nodes = select_and_scatter, .on_complex = COMPLEX_FLAT},
    {"sort", ANY_COUNT, .to_nodes = sort, .on_complex = COMPLEX_FLAT},
    {"chlo.top_k", 1, .to_nodes = top_k},
    {"mhlo.topk", 1, .to_nodes = top_k},
    {"@mhlo.topk", 1, .to_nodes = top_k},
    {"@stablehlo.dynamic_top_k", 2, .to_nodes = top_k},
    {"@ApproxTopK", ANY_COUNT, .to_nodes = approximate_top_k},
    {"@stablehlo.dynamic_approx_top_k", ANY_COUNT, .to_nodes = approximate_top_k},
    {0},
};

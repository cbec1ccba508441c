// The ops that move elements.
#include "graph/call.h"

// Views

static void reshape(call *c) {
  ir_sizes dims = read_shape(c, "shape");
  const expr *count = c->in[0].re->type->count, *known = ir_int(c->b, 1);
  int unknown = -1;
  for (int k = 0; k < dims.n; k++) {
    if (unknown < 0 && expr_is(dims.at[k], -1))
      unknown = k;
    else
      known = expr_mul(known, dims.at[k]);
  }
  if (unknown >= 0) {
    const expr *exact = expr_is(known, 0) ? NULL : expr_divide_exactly(count, known);
    dims.at[unknown] = exact ? exact : expr_floordiv(count, known);
  }
  give(c, COMPLEX_EACH(c->in[0], part, ir_reshape(c->b, part, &dims)));
}

// Repeats `x` along an axis until that has the given size.
static const ir_node *tile(ir_builder *b, const ir_node *x, int axis, const expr *size) {
  if (ir_failed(b)) return b->poison;
  const expr *own = ir_dim(x, axis);
  if (own == size || expr_is(own, 1)) return x;
  const expr *times = expr_is(own, 0) ? NULL : expr_divide_exactly(size, own);
  if (!times) times = expr_floordiv(size, own);
  const expr *shown[] = {size, own};
  const char *message =
      arena_format(&b->graph->arena, "expected operand dimension %d to divide {0}, got {1}", axis);
  ir_require(b, (ir_check){expr_sub(size, expr_mul(times, own)), true, message, {shown, 2, 2}});
  ir_sizes split = {0}, joined = x->type->dims;
  for (int k = 0; k < joined.n; k++) {
    if (k == axis) split.at[split.n++] = times;
    split.at[split.n++] = joined.at[k];
  }
  joined.at[axis] = size;
  ir_axes copies = ir_axes_range(axis, axis + 1);
  return ir_reshape(b, ir_broadcast(b, x, &split, ir_axes_except(split.n, &copies, NULL)), &joined);
}

static void broadcast_to(call *c) {
  ir_sizes dims = read_shape(c, "shape");
  complex_node z = c->in[0];
  int first = dims.n - ir_rank(z.re);
  if (first < 0) {
    ir_fail(c->b, XRT_INVALID_PROGRAM, "expected a shape of rank %d or more, got %d", ir_rank(z.re),
            dims.n);
    return;
  }
  for (int k = first; k < dims.n; k++)
    z = COMPLEX_EACH(z, part, tile(c->b, part, k - first, dims.at[k]));
  give(c, COMPLEX_EACH(z, part, stretch(c->b, part, &dims)));
}

static void broadcast(call *c) {
  ir_sizes dims = read_shape(c, "shape");
  ir_axes axes = read_axis_list(c, "axes", dims.n, &(ir_axes){0});
  give(c, COMPLEX_EACH(c->in[0], part, ir_broadcast(c->b, part, &dims, axes)));
}

static void transpose(call *c) {
  ir_axes axes = {.n = ir_rank(c->in[0].re)};
  for (int k = 0; k < axes.n; k++) axes.at[k] = (int8_t)(axes.n - 1 - k);
  axes = read_axis_list(c, "axes", axes.n, &axes);
  give(c, COMPLEX_EACH(c->in[0], part, ir_transpose(c->b, part, axes)));
}

static void reverse(call *c) {
  ir_axes axes = read_axis_list(c, "axes", ir_rank(c->in[0].re), NULL);
  give(c, COMPLEX_EACH(c->in[0], part, ir_reverse(c->b, part, axes)));
}

static void slice(call *c) {
  int rank = ir_rank(c->in[0].re);
  ir_sizes starts = read_each(c, "starts", rank, "0"), dims = read_shape(c, "shape");
  ir_sizes strides = read_each(c, "strides", rank, "1");
  give(c, COMPLEX_EACH(c->in[0], part, ir_slice(c->b, part, &starts, &dims, &strides)));
}

static void windows(call *c) {
  ir_axes axes = read_axis_list(c, "axes", ir_rank(c->in[0].re), NULL);
  ir_sizes dims = read_each(c, "window", axes.n, NULL);
  ir_sizes strides = read_each(c, "strides", axes.n, "1");
  ir_sizes dilations = read_each(c, "dilations", axes.n, "1");
  give(c, COMPLEX_EACH(c->in[0], part, ir_windows(c->b, part, axes, &dims, &strides, &dilations)));
}

// Pads and joins

static const ir_node *pad_part(call *c, const ir_node *x, const ir_node *fill) {
  int rank = ir_rank(x);
  ir_sizes low = read_each(c, "low", rank, "0"), strides = read_each(c, "interior", rank, "0");
  for (int k = 0; k < rank; k++) {
    ir_require_at_least(c->b, strides.at[k], ir_int(c->b, 0), "interior padding %d", k);
    strides.at[k] = expr_offset(strides.at[k], 1);
  }
  if (!fill) fill = ir_scalar(c->b, ir_dtype(x), 0);
  if (has(c, "shape")) {
    ir_sizes dims = read_shape(c, "shape");
    return ir_pad(c->b, x, fill, &low, &dims, &strides);
  }
  ir_sizes high = read_each(c, "high", rank, "0");
  return expand_pad(c->b, x, fill, &low, &high, &strides);
}

static void pad(call *c) {
  complex_node z = c->in[0], fill = c->n_in == 2 ? c->in[1] : (complex_node){0};
  if (fill.re && !expect_alike(c, z, fill, "the padding value")) return;
  z.re = pad_part(c, z.re, fill.re);
  if (z.im) z.im = pad_part(c, z.im, fill.im);
  give(c, z);
}

static void concatenate(call *c) {
  int axis = read_one_axis(c, ir_rank(c->in[0].re), "0");
  const ir_node **re = arena_new(c->g->arena, const ir_node *, 2 * c->n_in), **im = re + c->n_in;
  for (size_t i = 0; i < c->n_in; i++) {
    if (!expect_alike(c, c->in[0], c->in[i], "each operand")) return;
    re[i] = c->in[i].re;
    im[i] = c->in[i].im;
  }
  complex_node z = complex_from_real(ir_concatenate(c->b, re, c->n_in, axis));
  if (c->in[0].im) z.im = ir_concatenate(c->b, im, c->n_in, axis);
  give(c, z);
}

// Windows that tensors place

// The operands from `first` on: one for each axis, brought to one shape.
static ir_nodes read_starts(call *c, size_t first, const ir_axes *axes) {
  expect_length(c->b, (int)c->n_in, (int)first + axes->n, "operands");
  for (size_t i = first; i < c->n_in; i++) expect_real(c, c->in[i], "a start index");
  if (ir_failed(c->b)) return (ir_nodes){0};
  stretch_together(c, c->in + first, c->n_in - first);
  return flatten(c, c->in + first, c->n_in - first);
}

static void dynamic_slice(call *c) {
  ir_axes axes = read_axis_list(c, "axes", ir_rank(c->in[0].re), NULL);
  ir_sizes window = read_each(c, "window", ir_rank(c->in[0].re), NULL);
  ir_nodes starts = read_starts(c, 1, &axes);
  give(c, COMPLEX_EACH(c->in[0], part, ir_gather(c->b, part, starts.at, axes, &window)));
}

static void dynamic_update_slice(call *c) {
  complex_node z = c->in[0], update = c->in[1];
  ir_axes axes = read_axis_list(c, "axes", ir_rank(z.re), NULL);
  ir_nodes starts = read_starts(c, 2, &axes);
  if (!expect_alike(c, z, update, "the update")) return;
  z.re = ir_update_slice(c->b, z.re, update.re, starts.at, axes);
  if (z.im) z.im = ir_update_slice(c->b, z.im, update.im, starts.at, axes);
  give(c, z);
}

// (olds, news) -> news
static const ir_region *replacing_region(call *c, ir_nodes xs) {
  const ir_node **parameters = arena_new(c->g->arena, const ir_node *, 2 * xs.n);
  ir_open(c->b);
  for (size_t i = 0; i < 2 * xs.n; i++)
    parameters[i] = ir_parameter(c->b, ir_scalar_type(c->b, ir_dtype(xs.at[i % xs.n])));
  return ir_close(c->b, parameters + xs.n, xs.n);
}

static void scatter(call *c) {
  ir_axes axes = read_axis_list(c, "axes", ir_rank(c->in[0].re), NULL);
  size_t n = (size_t)max_i64(((int64_t)c->n_in - axes.n) / 2, 1);
  ir_nodes starts = read_starts(c, 2 * n, &axes);
  for (size_t i = 0; i < n && !ir_failed(c->b); i++)
    expect_alike(c, c->in[i], c->in[n + i], "the update");
  if (ir_failed(c->b)) return;
  ir_nodes xs = flatten(c, c->in, n), updates = flatten(c, c->in + n, n);
  ir_op monoid;
  const ir_region *combine = read_combiner(c, c->in, n, &monoid);
  if (!combine) combine = replacing_region(c, xs);
  give_tuple_like(c, ir_scatter(c->b, xs.at, updates.at, xs.n, starts.at, axes, combine), c->in, n);
}

// PyTorch's indexing

// The indices, once each is known to be below `size`.
static const ir_node *checked_indices(call *c, const expr *size) {
  const ir_node *indices = c->in[1].re;
  if (!expect_real(c, c->in[1], "the indices") ||
      !expect_class(c->b, ir_dtype(indices), CLASS_INTEGER, "the indices"))
    return c->b->poison;
  ir_builder *b = c->b;
  ir_require_unless_empty(b, indices->type->count, expr_offset(size, -1), &(ir_sizes){0},
                          "every index is out of range for a dimension of size 0");
  // As u64, a negative index is too large.
  const ir_node *limit = ir_convert(b, ir_size(b, size), XRT_U64);
  ir_assert(b, ir_binary(b, OP_LT, ir_convert(b, indices, XRT_U64), limit), indices,
            &(ir_sizes){1, {size}}, "index {0} is out of range for a dimension of size {1}");
  return indices;
}

static void gather(call *c) {
  ir_builder *b = c->b;
  const ir_node *x = c->in[0].re;
  int rank = ir_rank(x), axis = read_one_axis(c, rank, NULL);
  if (!expect_rank(b, c->in[1].re, rank, "the indices")) return;
  const ir_sizes *dims = dims_of(c->in[1]);
  const ir_node *starts[IR_MAX_RANK];
  for (int k = 0; k < rank; k++) {
    if (k != axis) ir_require_at_least(b, ir_dim(x, k), dims->at[k], "operand dimension %d", k);
    starts[k] =
        k == axis ? checked_indices(c, ir_dim(x, k)) : ir_iota(b, ir_tensor(b, XRT_I64, dims), k);
  }
  ir_sizes window = ir_sizes_repeat(ir_int(b, 1), rank);
  ir_axes all = ir_axes_range(0, rank);
  give(c,
       COMPLEX_EACH(c->in[0], part, ir_reshape(b, ir_gather(b, part, starts, all, &window), dims)));
}

// The gather has the axes of the indices, and then those of `x`, of which `axis` has size 1.
static const ir_node *take(ir_builder *b, const ir_node *x, int axis, const ir_node *indices) {
  int n = ir_rank(indices);
  ir_sizes window = x->type->dims;
  window.at[axis] = ir_int(b, 1);
  const ir_node *taken = ir_gather(b, x, &indices, ir_axes_range(axis, axis + 1), &window);
  if (ir_failed(b)) return b->poison;
  ir_axes unit = ir_axes_range(n + axis, n + axis + 1);
  ir_axes kept = ir_axes_except(ir_rank(taken), &unit, NULL), order = {.n = kept.n};
  ir_sizes dims = ir_sizes_pick(&taken->type->dims, &kept);
  for (int k = 0; k < order.n; k++)
    order.at[k] = (int8_t)(k < axis ? n + k : k < axis + n ? k - axis : k);
  return ir_transpose(b, ir_reshape(b, taken, &dims), order);
}

static void index_select(call *c) {
  int axis = read_one_axis(c, ir_rank(c->in[0].re), NULL);
  if (ir_failed(c->b)) return;
  const ir_node *indices = checked_indices(c, ir_dim(c->in[0].re, axis));
  give(c, COMPLEX_EACH(c->in[0], part, take(c->b, part, axis, indices)));
}

const graph_op movement_ops[] = {
    {"reshape", 1, 1, reshape, .flags = TAKES_COMPLEX},
    {"broadcast_to", 1, 1, broadcast_to, .flags = TAKES_COMPLEX},
    {"broadcast", 1, 1, broadcast, .flags = TAKES_COMPLEX},
    {"transpose", 1, 1, transpose, .flags = TAKES_COMPLEX},
    {"reverse", 1, 1, reverse, .flags = TAKES_COMPLEX},
    {"slice", 1, 1, slice, .flags = TAKES_COMPLEX},
    {"windows", 1, 1, windows, .flags = TAKES_COMPLEX},
    {"pad", 1, 2, pad, .flags = TAKES_COMPLEX},
    {"concatenate", 1, MANY, concatenate, .flags = TAKES_COMPLEX},
    {"dynamic_slice", 1, MANY, dynamic_slice, .flags = TAKES_COMPLEX},
    {"dynamic_update_slice", 2, MANY, dynamic_update_slice, .flags = TAKES_COMPLEX},
    {"scatter", 2, MANY, scatter, .flags = TAKES_COMPLEX | TAKES_REGIONS},
    {"gather", 2, 2, gather, .flags = TAKES_COMPLEX},
    {"index_select", 2, 2, index_select, .flags = TAKES_COMPLEX},
    {0},
};

// Builds the views, and pad and concatenate: the ops that move data by sizes alone.
#include "ir/require.h"

static const ir_node *view(ir_builder *b, ir_op op, const ir_node *x, const ir_type *type,
                           const ir_attrs *attr) {
  return ir_make(b, (ir_node){.op = op, .type = type, .n_in = 1, .in = &x, .attr = attr});
}

static bool is_identity(const ir_axes *axes) {
  for (int k = 0; k < axes->n; k++)
    if (axes->at[k] != k) return false;
  return true;
}

static const expr *distance(const expr *a, const expr *c) {
  return expr_max(expr_sub(a, c), expr_sub(c, a));
}

static void require_broadcasts(ir_builder *b, int axis, const expr *from, const expr *to) {
  if (from == to || expr_is(from, 1) || b->trusted) return;
  const expr *shown[] = {to, from};
  const char *message =
      arena_format(&b->graph->arena, "expected operand dimension %d to be 1 or {0}, got {1}", axis);
  const expr *nearest = expr_min(distance(from, to), distance(from, ir_int(b, 1)));
  ir_require(b, (ir_check){expr_scale(nearest, -1), false, message, {shown, 2, 2}});
}

const ir_node *ir_broadcast(ir_builder *b, const ir_node *x, const ir_sizes *dims, ir_axes axes) {
  if (!expect_tensor(b, x, "the operand")) return b->poison;
  const ir_type *type = ir_tensor(b, ir_dtype(x), dims);
  if (!expect_length(b, axes.n, ir_rank(x), "broadcast axes") ||
      !expect_axes(b, &axes, dims->n, "broadcast axes"))
    return b->poison;
  if (type == x->type && is_identity(&axes)) return x;
  for (int k = 0; k < axes.n; k++) require_broadcasts(b, k, ir_dim(x, k), dims->at[axes.at[k]]);
  return view(b, OP_BROADCAST, x, type, &(ir_attrs){.axes = axes});
}

const ir_node *ir_reshape(ir_builder *b, const ir_node *x, const ir_sizes *dims) {
  if (!expect_tensor(b, x, "the operand")) return b->poison;
  const ir_type *type = ir_tensor(b, ir_dtype(x), dims);
  ir_require_equal(b, type->count, x->type->count, "the number of elements");
  if (ir_failed(b)) return b->poison;
  return type == x->type ? x : view(b, OP_RESHAPE, x, type, NULL);
}

const ir_node *ir_transpose(ir_builder *b, const ir_node *x, ir_axes axes) {
  if (!expect_tensor(b, x, "the operand") ||
      !expect_length(b, axes.n, ir_rank(x), "axes in the permutation") ||
      !expect_axes(b, &axes, ir_rank(x), "axes in the permutation"))
    return b->poison;
  if (is_identity(&axes)) return x;
  ir_sizes dims = ir_sizes_pick(&x->type->dims, &axes);
  return view(b, OP_TRANSPOSE, x, ir_tensor(b, ir_dtype(x), &dims), &(ir_attrs){.axes = axes});
}

const ir_node *ir_reverse(ir_builder *b, const ir_node *x, ir_axes axes) {
  if (!expect_tensor(b, x, "the operand") || !expect_axes(b, &axes, ir_rank(x), "reversed axes"))
    return b->poison;
  ir_attrs attr = {0};
  for (int k = 0; k < ir_rank(x); k++)
    if (ir_axes_find(&axes, k) >= 0 && !expr_is(ir_dim(x, k), 1))
      attr.axes.at[attr.axes.n++] = (int8_t)k;
  return attr.axes.n ? view(b, OP_REVERSE, x, x->type, &attr) : x;
}

// Slices and pads

// Writes a list of n steps, all 1 if none are given.
static bool expect_steps(ir_builder *b, const ir_sizes *given, int n, const char *what,
                         ir_sizes *steps) {
  *steps = given ? *given : ir_sizes_repeat(ir_int(b, 1), n);
  if (!expect_length(b, steps->n, n, what)) return false;
  for (int k = 0; k < n; k++)
    ir_require_at_least(b, steps->at[k], ir_int(b, 1), "number %d of the %s", k, what);
  return !ir_failed(b);
}

static bool expect_placement(ir_builder *b, const ir_node *x, const ir_sizes *starts,
                             const ir_sizes *dims, const ir_sizes *strides, ir_attrs *attr) {
  *attr = (ir_attrs){.starts = *starts};
  return expect_tensor(b, x, "the operand") && expect_length(b, starts->n, ir_rank(x), "starts") &&
         expect_length(b, dims->n, ir_rank(x), "result dimensions") &&
         expect_steps(b, strides, ir_rank(x), "strides", &attr->strides);
}

// One element has no next, so its stride is taken to be 1: equal slices are then equal nodes.
static void drop_idle_strides(ir_builder *b, ir_attrs *attr, const ir_sizes *counts) {
  for (int k = 0; k < counts->n; k++)
    if (expr_is(counts->at[k], 1)) attr->strides.at[k] = ir_int(b, 1);
}

static bool stays_in_place(const ir_attrs *attr) {
  for (int k = 0; k < attr->starts.n; k++)
    if (!expr_is(attr->starts.at[k], 0) || !expr_is(attr->strides.at[k], 1)) return false;
  return true;
}

static void require_slice_fits(ir_builder *b, int axis, const expr *size, const expr *start,
                               const expr *count, const expr *stride) {
  const expr *end = expr_offset(expr_add(start, expr_mul(expr_offset(count, -1), stride)), 1);
  ir_require_unless_empty(b, count, start, &(ir_sizes){1, {start}},
                          "expected the slice of axis %d to start at 0 or later, got {0}", axis);
  ir_require_unless_empty(b, count, expr_sub(size, end), &(ir_sizes){2, {size, end}},
                          "expected the slice of axis %d to end at {0} or earlier, got {1}", axis);
}

const ir_node *ir_slice(ir_builder *b, const ir_node *x, const ir_sizes *starts,
                        const ir_sizes *dims, const ir_sizes *strides) {
  ir_attrs attr;
  if (!expect_placement(b, x, starts, dims, strides, &attr)) return b->poison;
  drop_idle_strides(b, &attr, dims);
  const ir_type *type = ir_tensor(b, ir_dtype(x), dims);
  if (type == x->type && stays_in_place(&attr) && !ir_failed(b)) return x;
  for (int k = 0; k < dims->n && !b->trusted; k++)
    require_slice_fits(b, k, ir_dim(x, k), starts->at[k], dims->at[k], attr.strides.at[k]);
  return view(b, OP_SLICE, x, type, &attr);
}

const ir_node *ir_pad(ir_builder *b, const ir_node *x, const ir_node *fill, const ir_sizes *starts,
                      const ir_sizes *dims, const ir_sizes *strides) {
  ir_attrs attr;
  if (!expect_placement(b, x, starts, dims, strides, &attr) ||
      !expect_scalar(b, fill, ir_dtype(x), "the padding value"))
    return b->poison;
  drop_idle_strides(b, &attr, &x->type->dims);
  const ir_type *type = ir_tensor(b, ir_dtype(x), dims);
  if (type == x->type && stays_in_place(&attr) && !ir_failed(b)) return x;
  const ir_node *in[] = {x, fill};
  return ir_make(b, (ir_node){.op = OP_PAD, .type = type, .n_in = 2, .in = in, .attr = &attr});
}

// Windows

static const expr *window_count(ir_builder *b, const expr *size, const expr *window,
                                const expr *stride, const expr *dilation) {
  const expr *zero = ir_int(b, 0);
  const expr *extent = expr_max(zero, expr_offset(expr_mul(expr_offset(window, -1), dilation), 1));
  return expr_max(zero, expr_offset(expr_floordiv(expr_sub(size, extent), stride), 1));
}

const ir_node *ir_windows(ir_builder *b, const ir_node *x, ir_axes axes, const ir_sizes *window,
                          const ir_sizes *strides, const ir_sizes *dilations) {
  ir_attrs attr = {.axes = axes};
  if (!expect_tensor(b, x, "the operand") || !expect_axes(b, &axes, ir_rank(x), "window axes") ||
      !expect_length(b, window->n, axes.n, "window dimensions") ||
      !expect_steps(b, strides, axes.n, "window strides", &attr.strides) ||
      !expect_steps(b, dilations, axes.n, "window dilations", &attr.dilations))
    return b->poison;
  if (axes.n == 0) return x;
  ir_sizes dims = ir_sizes_join(&x->type->dims, window);
  for (int k = 0; k < axes.n; k++) {
    ir_require_at_least(b, window->at[k], ir_int(b, 0), "window dimension %d", k);
    dims.at[axes.at[k]] = window_count(b, ir_dim(x, axes.at[k]), window->at[k], attr.strides.at[k],
                                       attr.dilations.at[k]);
  }
  return view(b, OP_WINDOWS, x, ir_tensor(b, ir_dtype(x), &dims), &attr);
}

// Concatenation

const ir_node *ir_concatenate(ir_builder *b, const ir_node *const *xs, size_t n, int axis) {
  if (n == 0) return ir_fail(b, XRT_INVALID_PROGRAM, "expected at least one operand, got none");
  if (!expect_tensor(b, xs[0], "an operand") || !expect_axis(b, axis, ir_rank(xs[0])))
    return b->poison;
  if (n == 1) return xs[0];

  ir_sizes dims = xs[0]->type->dims;
  const expr *total = ir_int(b, 0);
  for (size_t i = 0; i < n; i++) {
    if (!expect_element(b, xs[i], ir_dtype(xs[0]), "each operand") ||
        !expect_rank(b, xs[i], dims.n, "each operand"))
      return b->poison;
    for (int k = 0; k < dims.n; k++) dims.at[k] = ir_plainer_size(dims.at[k], ir_dim(xs[i], k));
    total = expr_add(total, ir_dim(xs[i], axis));
  }
  const ir_node **in = arena_new(&b->graph->arena, const ir_node *, n);
  for (size_t i = 0; i < n; i++) {
    dims.at[axis] = ir_dim(xs[i], axis);
    in[i] = ir_conform(b, xs[i], &dims, "operand");
  }
  dims.at[axis] = total;
  const ir_type *type = ir_tensor(b, ir_dtype(xs[0]), &dims);
  ir_attrs attr = {.axis = axis};
  return ir_make(b,
                 (ir_node){.op = OP_CONCATENATE, .type = type, .n_in = n, .in = in, .attr = &attr});
}

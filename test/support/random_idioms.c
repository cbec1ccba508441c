// The patterns that models are made of, and that the compiler looks for.
#include "generator.h"

static bool is_affordable(const generator *g, value x, double factor) {
  return largest_count(g, &x.node->type->dims) * factor <= 32.0 * (double)g->most_elements;
}

static value pick_float(generator *g, int least_rank, int most_rank) {
  value x = tame(g, pick(g, least_rank, most_rank, false));
  return converted(g, x, one_in(g, 5) ? any_dtype(g, CLASS_FLOAT) : XRT_F32);
}

// Reduces along `axis`, and broadcasts back.
static const ir_node *across(generator *g, ir_op op, const ir_node *x, int axis) {
  ir_builder *b = g->b;
  ir_axes axes = one_axis(axis);
  const ir_node *init = ir_scalar(b, ir_dtype(x), op_identity(op, ir_dtype(x)));
  const ir_node *tuple = ir_reduce(b, &x, &init, 1, axes, ir_binary_region(b, op, ir_dtype(x)));
  return ir_broadcast(b, ir_get(b, tuple, 0), &x->type->dims,
                      ir_axes_except(ir_rank(x), &axes, NULL));
}

static int row_axis(generator *g, value x) {
  return one_in(g, 4) ? between(g, 0, ir_rank(x.node) - 1) : ir_rank(x.node) - 1;
}

// The relative error of a few ops and a sum along `axis`.
static double row_error(const generator *g, value x, int axis) {
  xrt_dtype dtype = ir_dtype(x.node);
  double terms = largest(g, ir_dim(x.node, axis));
  return 2 * epsilon(dtype) + (terms + 16) * epsilon(dtype_accumulator(dtype));
}

static value softmax(generator *g, value x, int axis) {
  ir_builder *b = g->b;
  const ir_node *peak = across(g, OP_MAX, x.node, axis);
  const ir_node *e = ir_unary(b, OP_EXP, ir_binary(b, OP_SUB, x.node, peak));
  const ir_node *y = ir_binary(b, OP_DIV, e, across(g, OP_ADD, e, axis));
  return (value){y, 1, 4 * x.error + 2 * row_error(g, x, axis), false};
}

void add_softmax(generator *g) {
  value x = pick_float(g, 1, 4);
  offer(g, softmax(g, x, row_axis(g, x)));
}

void add_layer_norm(generator *g) {
  ir_builder *b = g->b;
  value x = pick_float(g, 1, 4);
  if (ir_dtype(x.node) == XRT_F16) x = converted(g, x, XRT_F32); // the squares would overflow
  int axis = row_axis(g, x);
  xrt_dtype dtype = ir_dtype(x.node);
  const ir_node *n = ir_convert(b, ir_size(b, ir_dim(x.node, axis)), dtype);
  const ir_node *mean = ir_binary(b, OP_DIV, across(g, OP_ADD, x.node, axis), n);
  const ir_node *d = ir_binary(b, OP_SUB, x.node, mean);
  const ir_node *squares = across(g, OP_ADD, ir_binary(b, OP_MUL, d, d), axis);
  const ir_node *spread =
      ir_binary(b, OP_ADD, ir_binary(b, OP_DIV, squares, n), number(g, dtype, 1).node);
  const ir_node *y = ir_binary(b, OP_MUL, d, ir_unary(b, OP_RSQRT, spread));
  double error = (2 * x.error + x.bound * row_error(g, x, axis)) * (3 + x.bound);
  offer(g, (value){y, 2.1 * x.bound, error, false});
}

static value biased_relu(generator *g, value y) {
  xrt_dtype dtype = ir_dtype(y.node);
  ir_axes last = one_axis(ir_rank(y.node) - 1);
  ir_sizes width = ir_sizes_pick(&y.node->type->dims, &last);
  value bias = fresh(g, dtype, &width);
  bias.node = ir_broadcast(g->b, bias.node, &y.node->type->dims, last);
  if (!one_in(g, 4)) y = combined(g, OP_ADD, y, bias);
  return one_in(g, 4) ? y : combined(g, OP_MAX, y, number(g, dtype, 0));
}

void add_dense(generator *g) {
  value x = pick_float(g, 1, 3);
  xrt_dtype dtype = ir_dtype(x.node);
  int last = ir_rank(x.node) - 1;
  for (int layers = between(g, 1, 3); layers > 0; layers--) {
    int inner = one_in(g, 3); // the weights' axis that is contracted
    ir_sizes dims = {2, {0}};
    dims.at[inner] = ir_dim(x.node, last);
    dims.at[!inner] = static_size(g);
    if (largest_count(g, &dims) > (double)g->most_elements ||
        !is_affordable(g, x, largest(g, dims.at[!inner])))
      break;
    ir_dot_axes axes = {.lhs_contracted = one_axis(last), .rhs_contracted = one_axis(inner)};
    value y = biased_relu(g, dotted(g, x, fresh(g, dtype, &dims), axes, dtype));
    if (y.bound > 6e4 && y.error != 0) break;
    x = y;
  }
  offer(g, x);
}

// A whole argument, or one of a stack of them; as it is, or times a scale for each index of an
// axis.
static value stored_weights(generator *g, xrt_dtype stored, xrt_dtype dtype, const ir_sizes *dims) {
  bool is_stacked = one_in(g, 4);
  ir_sizes stack = ir_sizes_join(&(ir_sizes){1, {ir_int(g->b, 1 + is_stacked)}}, dims);
  value w = input(g, stored, is_stacked ? &stack : dims, DATA_SMALL);
  if (is_stacked) {
    const ir_node *layer = indices(g, &(ir_sizes){0});
    stack.at[0] = ir_int(g->b, 1);
    w.node = ir_reshape(g->b, ir_gather(g->b, w.node, &layer, one_axis(0), &stack), dims);
  }
  w = converted(g, w, dtype);
  if (one_in(g, 2)) return w;
  ir_axes along = one_axis(between(g, 0, dims->n - 1));
  ir_sizes length = ir_sizes_pick(dims, &along);
  value scales = small_whole(g, input(g, dtype, &length, DATA_SMALL));
  scales.node = ir_broadcast(g->b, scales.node, dims, along);
  return combined(g, OP_MUL, w, scales);
}

// Weights too large for the cache, which the CPU reads in other ways, and few rows. Either operand
// may come first, and either may lie transposed.
void add_wide_product(generator *g) {
  ir_builder *b = g->b;
  const expr *rows = expr_min(any_size(g), ir_int(b, ONE_OF(g, int, 1, 7, 7, 44)));
  int64_t depth = ONE_OF(g, int, 33, 130, 144, 256, 1040, 4101);
  const expr *steps = ir_int(b, depth), *columns = ir_int(b, 66000 / depth + between(g, 1, 9));
  if (one_in(g, 5)) columns = expr_min(g->symbols[between(g, 0, 1)], columns);
  int of_x = !one_in(g, 4), of_w = one_in(g, 2);
  ir_sizes left = {2, {rows, rows}}, right = {2, {columns, columns}};
  left.at[of_x] = right.at[of_w] = steps;
  xrt_dtype stored = one_in(g, 2) ? ONE_OF(g, xrt_dtype, XRT_F32, XRT_I8)
                                  : any_dtype(g, CLASS_FLOAT | CLASS_SIGNED);
  xrt_dtype dtype = one_in(g, 3) ? stored : XRT_F32;
  value x = small_whole(g, operand(g, dtype, &left, true));
  value w = stored_weights(g, stored, dtype, &right);
  ir_dot_axes axes = {.lhs_contracted = one_axis(of_x), .rhs_contracted = one_axis(of_w)};
  ir_dot_axes swapped = {.lhs_contracted = one_axis(of_w), .rhs_contracted = one_axis(of_x)};
  value y = one_in(g, 2) ? dotted(g, x, w, axes, dtype) : dotted(g, w, x, swapped, dtype);
  if (one_in(g, 2)) y.node = ir_transpose(b, y.node, (ir_axes){2, {1, 0}});
  offer(g, y.error == 0 ? biased_relu(g, y) : y);
}

void add_attention(generator *g) {
  value q = converted(g, pick_float(g, 2, 4), XRT_F32);
  int last = ir_rank(q.node) - 1;
  ir_sizes dims = dims_of(q);
  if (one_in(g, 3)) dims.at[last - 1] = any_size(g);
  ir_sizes square = dims_of(q);
  square.at[last] = dims.at[last - 1];
  if (fmax(largest_count(g, &dims), largest_count(g, &square)) > (double)g->most_elements ||
      !is_affordable(g, q, largest(g, square.at[last])))
    return;

  ir_axes batch = ir_axes_range(0, last - 1);
  ir_dot_axes axes = {batch, batch, one_axis(last), one_axis(last)};
  value scores = dotted(g, q, operand(g, XRT_F32, &dims, false), axes, XRT_F32);
  if (one_in(g, 2)) { // causal
    const ir_type *type = ir_tensor(g->b, XRT_I32, &square);
    const ir_node *key = ir_iota(g->b, type, last);
    const ir_node *is_seen = ir_binary(g->b, OP_LE, key, ir_iota(g->b, type, last - 1));
    const ir_node *hidden = ir_scalar(g->b, XRT_F32, scalar_lowest(XRT_F32));
    if (one_in(g, 3)) { // and some keys are hidden by data, but for the first
      value padding = operand(g, XRT_BOOL, &square, true);
      const ir_node *is_first = ir_binary(g->b, OP_EQ, key, ir_scalar(g->b, XRT_I32, 0));
      is_seen = ir_binary(g->b, OP_AND, is_seen, ir_binary(g->b, OP_OR, is_first, padding.node));
    }
    scores.node = ir_select(g->b, is_seen, scores.node, hidden);
  }
  value weights = softmax(g, scores, last);
  value v = tame(g, operand(g, XRT_F32, &dims, false));
  axes.rhs_contracted = one_axis(last - 1);
  // A row of weights sums to 1, and their errors are relative.
  double error = v.error + 2 * v.bound * weights.error;
  offer(g, (value){ir_dot(g->b, weights.node, v.node, axes, XRT_F32), v.bound, error, false});
}

// The channels come first or last.
void add_convolution(generator *g) {
  value x = pick_float(g, 3, 4);
  int rank = ir_rank(x.node);
  int channels = one_in(g, 2) ? 1 : rank - 1;
  ir_axes space = ir_axes_except(rank, &(ir_axes){2, {0, (int8_t)channels}}, NULL);
  x = windowed(g, one_in(g, 4) ? x : padded(g, x, space), space);

  ir_dot_axes axes = {.lhs_contracted = ir_axes_range(rank, rank + space.n),
                      .rhs_contracted = ir_axes_range(0, space.n + 1)};
  axes.lhs_contracted.at[axes.lhs_contracted.n++] = (int8_t)channels;
  ir_sizes dims = ir_sizes_pick(&x.node->type->dims, &axes.lhs_contracted);
  const expr *features = static_size(g);
  dims.at[dims.n++] = features;
  if (!is_affordable(g, x, fmax(8, largest(g, features))) ||
      largest_count(g, &dims) > (double)g->most_elements)
    return;
  xrt_dtype dtype = ir_dtype(x.node);
  value y = dotted(g, x, fresh(g, dtype, &dims), axes, dtype);
  if (one_in(g, 2)) // the moves that follow must then carry the transpose along
    y.node = ir_transpose(g->b, y.node, shuffled(g, ir_axes_range(0, rank)));
  offer(g, biased_relu(g, y));
}

void add_pooling(generator *g) {
  value x = pick(g, 1, 4, false);
  int rank = ir_rank(x.node);
  int first = between(g, 0, rank - 1);
  ir_axes space = ir_axes_range(first, (int)min_i64(rank, first + between(g, 1, 2)));
  x = windowed(g, one_in(g, 2) ? x : padded(g, x, space), space);
  if (is_affordable(g, x, 8))
    offer(g, reduced(g, one_in(g, 2) ? OP_ADD : OP_MAX, x, ir_axes_range(rank, rank + space.n)));
}

void add_embedding(generator *g) {
  ir_sizes table_dims = {2, {static_size(g), static_size(g)}};
  ir_sizes dims = {between(g, 1, 2), {g->symbols[0], any_size(g)}};
  if (largest_count(g, &dims) * largest(g, table_dims.at[1]) > (double)g->most_elements) return;
  value rows = fresh(g, any_dtype(g, CLASS_ANY), &table_dims);
  const ir_node *tokens = indices(g, &dims);
  ir_sizes window = {2, {ir_int(g->b, 1), table_dims.at[1]}};
  const ir_node *found = ir_gather(g->b, rows.node, &tokens, one_axis(0), &window);
  dims.at[dims.n++] = table_dims.at[1];
  offer(g, moved(ir_reshape(g->b, found, &dims), rows));
}

// Ops with regions

static void open_scalars(generator *g, const xrt_dtype *dtypes, size_t n, const ir_node **in) {
  ir_open(g->b);
  for (size_t i = 0; i < n; i++) in[i] = ir_parameter(g->b, ir_scalar_type(g->b, dtypes[i]));
}

static const ir_node *positions(generator *g, value x, int axis) {
  return ir_iota(g->b, ir_tensor(g->b, XRT_I32, &x.node->type->dims), axis);
}

// As JAX writes it: a NaN wins, and so does the first of equals.
static const ir_region *argmax_region(generator *g, xrt_dtype dtype) {
  ir_builder *b = g->b;
  const ir_node *in[4];
  open_scalars(g, (const xrt_dtype[]){dtype, XRT_I32, dtype, XRT_I32}, 4, in);
  const ir_node *is_nan = ir_binary(b, OP_NE, in[0], in[0]);
  const ir_node *wins = ir_binary(b, OP_OR, ir_binary(b, OP_LT, in[2], in[0]), is_nan);
  const ir_node *is_first = ir_binary(b, OP_LT, in[1], in[3]);
  const ir_node *ties = ir_binary(b, OP_AND, ir_binary(b, OP_EQ, in[0], in[2]), is_first);
  const ir_node *best = ir_select(b, wins, in[0], in[2]);
  const ir_node *where = ir_select(b, ir_binary(b, OP_OR, wins, ties), in[1], in[3]);
  return ir_close(b, (const ir_node *[]){best, where}, 2);
}

void add_argmax(generator *g) {
  value x = pick(g, 1, 4, true);
  xrt_dtype dtype = ir_dtype(x.node);
  int axis = row_axis(g, x);
  const ir_node *xs[] = {x.node, positions(g, x, axis)};
  const ir_node *inits[] = {ir_scalar(g->b, dtype, scalar_lowest(dtype)),
                            ir_scalar(g->b, XRT_I32, 0)};
  const ir_node *tuple = ir_reduce(g->b, xs, inits, 2, one_axis(axis), argmax_region(g, dtype));
  if (one_in(g, 3)) offer(g, wild(ir_get(g->b, tuple, 0)));
  offer(g, (value){ir_get(g->b, tuple, 1), largest(g, ir_dim(x.node, axis)), 0, true});
}

// A hash, which shows the order of the elements, by a factor from outside the region.
void add_fold(generator *g) {
  value x = converted(g, pick(g, 1, 4, true), any_dtype(g, CLASS_INTEGER));
  xrt_dtype dtype = ir_dtype(x.node);
  const ir_node *factor = operand(g, dtype, &(ir_sizes){0}, true).node;
  const ir_node *init = operand(g, dtype, &(ir_sizes){0}, true).node;
  const ir_node *in[2];
  open_scalars(g, (const xrt_dtype[]){dtype, dtype}, 2, in);
  const ir_node *next = ir_binary(g->b, OP_SUB, ir_binary(g->b, OP_MUL, in[0], factor), in[1]);
  const ir_region *combine = ir_close(g->b, &next, 1);
  const ir_node *tuple =
      one_in(g, 2) ? ir_scan(g->b, &x.node, &init, 1, row_axis(g, x), combine)
                   : ir_reduce(g->b, &x.node, &init, 1, some_axes(g, ir_rank(x.node)), combine);
  offer(g, wild(ir_get(g->b, tuple, 0)));
}

// Exact and without NaN, which has no place in a comparison and no defined sign.
static value pick_keys(generator *g) {
  value x = pick(g, 1, 3, true);
  return dtype_is(ir_dtype(x.node), CLASS_FLOAT) && isinf(x.bound) ? small_whole(g, x) : x;
}

void add_sort(generator *g) {
  value x = pick_keys(g);
  xrt_dtype dtype = ir_dtype(x.node);
  int axis = row_axis(g, x);
  size_t n = one_in(g, 2) ? 1 : 2;
  const ir_node *xs[] = {x.node, positions(g, x, axis)};
  const ir_node *in[4];
  open_scalars(g, (const xrt_dtype[]){dtype, dtype, XRT_I32, XRT_I32}, 2 * n, in);
  int left = one_in(g, 2) ? 0 : 1;
  const ir_node *less = ir_binary(g->b, OP_LT, in[left], in[!left]);
  const ir_node *tuple = ir_sort(g->b, xs, n, axis, ir_close(g->b, &less, 1));
  if (n == 1 || one_in(g, 2)) offer(g, moved(ir_get(g->b, tuple, 0), x));
  if (n == 2) offer(g, wild(ir_get(g->b, tuple, 1)));
}

void add_top_k(generator *g) {
  value x = pick_keys(g);
  if (ir_dtype(x.node) == XRT_BOOL) x = converted(g, x, XRT_F32);
  const expr *k = expr_min(ir_dim(x.node, ir_rank(x.node) - 1), any_size(g));
  const ir_node *tuple = ir_top_k(g->b, x.node, k);
  offer(g, moved(ir_get(g->b, tuple, 0), x));
  if (one_in(g, 2)) offer(g, wild(ir_get(g->b, tuple, 1)));
}

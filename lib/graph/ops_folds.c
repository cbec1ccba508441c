// Reductions, scans and sorts, and what is made of them.
#include "expand/formula.h"
#include "graph/call.h"

// Monoids

static const ir_region *monoid_region(ir_builder *b, ir_op op, complex_node like) {
  if (!like.im) return ir_binary_region(b, op, ir_dtype(like.re));
  if (op != OP_ADD && op != OP_MUL)
    ir_fail(b, XRT_INVALID_PROGRAM, "expected real elements, got complex ones");
  const ir_node *p[4];
  ir_open(b);
  for (size_t i = 0; i < 4; i++) p[i] = ir_parameter(b, ir_scalar_type(b, ir_dtype(like.re)));
  complex_node x = {p[0], p[1]}, y = {p[2], p[3]};
  complex_node z = op == OP_ADD ? complex_add(b, x, y) : complex_multiply(b, x, y);
  return ir_close(b, (const ir_node *[]){z.re, z.im}, 2);
}

// A sum starts from +0, so that an empty one is that.
static const ir_node *identity(ir_builder *b, ir_op op, xrt_dtype dtype) {
  return ir_scalar(b, dtype, op == OP_ADD ? 0 : op_identity(op, dtype));
}

static complex_node identity_like(ir_builder *b, ir_op op, complex_node like) {
  complex_node z = complex_from_real(identity(b, op, ir_dtype(like.re)));
  return like.im ? complex_promote(b, z) : z;
}

ir_op read_monoid(call *c) {
  static const char *const names[] = {"add", "multiply", "maximum", "minimum",
                                      "and", "or",       "xor",     NULL};
  static const ir_op ops[] = {OP_ADD, OP_MUL, OP_MAX, OP_MIN, OP_AND, OP_OR, OP_XOR};
  return ops[read_option(c, "combine", names)];
}

const ir_region *read_combiner(call *c, const complex_node *zs, size_t n, ir_op *monoid) {
  *monoid = OP_COUNT;
  if (c->n_regions) {
    expect_length(c->b, (int)c->n_regions, 1, "region");
    return use_region(c, 0, true);
  }
  if (!has(c, "combine")) return NULL;
  expect_length(c->b, (int)n, 1, "tensor to combine");
  *monoid = read_monoid(c);
  return monoid_region(c->b, *monoid, zs[0]);
}

// Folds by any function

typedef struct fold {
  size_t n; // of tensors, before they are flattened
  ir_nodes xs, inits;
  const ir_region *combine;
} fold;

static bool read_fold(call *c, fold *f) {
  f->n = (c->n_in + 1) / 2;
  ir_op monoid;
  f->combine = read_combiner(c, c->in, f->n, &monoid);
  if (!f->combine) ir_fail(c->b, XRT_INVALID_PROGRAM, "expected a region or the attribute combine");
  if (ir_failed(c->b)) return false;
  f->xs = flatten(c, c->in, f->n);
  if (monoid != OP_COUNT && c->n_in == 1) {
    complex_node init = identity_like(c->b, monoid, c->in[0]);
    f->inits = flatten(c, &init, 1);
    return true;
  }
  expect_length(c->b, (int)c->n_in, 2 * (int)f->n, "operands");
  for (size_t i = 0; i < f->n && !ir_failed(c->b); i++)
    expect_alike(c, c->in[i], c->in[f->n + i], "the initial value");
  if (!ir_failed(c->b)) f->inits = flatten(c, c->in + f->n, f->n);
  return !ir_failed(c->b);
}

static ir_axes read_reduced_axes(call *c) {
  ir_axes all = ir_axes_range(0, ir_rank(c->in[0].re));
  return read_axis_list(c, "axes", all.n, &all);
}

static void reduce(call *c) {
  ir_axes axes = read_reduced_axes(c);
  fold f = {0};
  if (read_fold(c, &f))
    give_tuple_like(c, ir_reduce(c->b, f.xs.at, f.inits.at, f.xs.n, axes, f.combine), c->in, f.n);
}

static void scan(call *c) {
  int axis = read_one_axis(c, ir_rank(c->in[0].re), "-1");
  fold f = {0};
  if (read_fold(c, &f))
    give_tuple_like(c, ir_scan(c->b, f.xs.at, f.inits.at, f.xs.n, axis, f.combine), c->in, f.n);
}

static void reduce_window(call *c) {
  int rank = ir_rank(c->in[0].re);
  expand_window w;
  w.dims = read_each(c, "window", rank, NULL);
  w.strides = read_each(c, "strides", rank, "1");
  w.dilations = read_each(c, "dilations", rank, "1");
  w.base_dilations = read_each(c, "input_dilations", rank, "1");
  w.low = read_each(c, "low", rank, "0");
  w.high = read_each(c, "high", rank, "0");
  fold f = {0};
  if (!read_fold(c, &f)) return;
  const ir_node **results = arena_new(c->g->arena, const ir_node *, f.xs.n);
  expand_reduce_window(c->b, f.xs.at, f.inits.at, f.xs.n, &w, f.combine, results);
  give_like(c, results, c->in, f.n);
}

// Named reductions

static value fold_by(ir_builder *b, ir_op op, value x, ir_axes axes) {
  value init = identity(b, op, ir_dtype(x));
  return ir_get(b, ir_reduce(b, &x, &init, 1, axes, ir_binary_region(b, op, ir_dtype(x))), 0);
}

static value mean_of(ir_builder *b, value x, ir_axes axes) {
  if (!expect_class(b, ir_dtype(x), CLASS_FLOAT, "the operand")) return b->poison;
  const expr *count = ir_int(b, 1);
  for (int k = 0; k < axes.n; k++) count = expr_mul(count, ir_dim(x, axes.at[k]));
  xrt_dtype wide = dtype_accumulator(ir_dtype(x));
  value sum = fold_by(b, OP_ADD, ir_convert(b, x, wide), axes);
  return ir_convert(b, over(b, sum, ir_convert(b, ir_size(b, count), wide)), ir_dtype(x));
}

// Brings a reduction of `like` back to its shape.
static value spread(ir_builder *b, value reduced, value like, ir_axes axes) {
  return ir_broadcast(b, reduced, &like->type->dims, ir_axes_except(ir_rank(like), &axes, NULL));
}

static void give_reduced(call *c, complex_node z, ir_axes axes) {
  ir_sizes dims = *dims_of(c->in[0]);
  for (int k = 0; k < axes.n; k++) dims.at[axes.at[k]] = ir_int(c->b, 1);
  if (read_bool(c, "keepdims", false)) z = COMPLEX_EACH(z, part, ir_reshape(c->b, part, &dims));
  give(c, z);
}

static complex_node complex_product(ir_builder *b, complex_node z, ir_axes axes) {
  complex_node one = identity_like(b, OP_MUL, z);
  value both = ir_reduce(b, (value[]){z.re, z.im}, (value[]){one.re, one.im}, 2, axes,
                         monoid_region(b, OP_MUL, z));
  return (complex_node){ir_get(b, both, 0), ir_get(b, both, 1)};
}

static void named_fold(call *c) {
  ir_op op = (ir_op)c->op->which;
  ir_axes axes = read_reduced_axes(c);
  complex_node z = c->in[0];
  if (op == OP_AND || op == OP_OR) z.re = ir_convert(c->b, z.re, XRT_BOOL);
  if (z.im && op == OP_MUL)
    give_reduced(c, complex_product(c->b, z, axes), axes);
  else
    give_reduced(c, COMPLEX_EACH(z, part, fold_by(c->b, op, part, axes)), axes);
}

static void mean(call *c) {
  ir_axes axes = read_reduced_axes(c);
  give_reduced(c, COMPLEX_EACH(c->in[0], part, mean_of(c->b, part, axes)), axes);
}

static ir_axes read_last_axis(call *c) {
  int axis = read_one_axis(c, ir_rank(c->in[0].re), "-1");
  return ir_axes_range(axis, axis + !ir_failed(c->b));
}

static xrt_dtype read_index_type(call *c) {
  xrt_dtype dtype = read_dtype(c, XRT_I64);
  if (dtype != XRT_I32 && dtype != XRT_I64)
    ir_fail(c->b, XRT_INVALID_PROGRAM, "expected dtype to be int32 or int64, got %s",
            xrt_dtype_name(dtype));
  return dtype;
}

// The first position that holds the extreme: two folds in any order, and so in vectors.
static void arg_extreme(call *c) {
  ir_builder *b = c->b;
  value x = c->in[0].re;
  ir_axes axes = read_last_axis(c);
  xrt_dtype dtype = read_index_type(c);
  if (ir_failed(b)) return;
  ir_require_at_least(b, ir_dim(x, axes.at[0]), ir_int(b, 1), "operand dimension %d", axes.at[0]);
  value holds =
      ir_binary(b, OP_EQ, x, spread(b, fold_by(b, (ir_op)c->op->which, x, axes), x, axes));
  if (dtype_is(ir_dtype(x), CLASS_FLOAT))
    holds = ir_binary(b, OP_OR, holds, ir_binary(b, OP_NE, x, x));
  value positions = ir_iota(b, ir_tensor(b, dtype, &x->type->dims), axes.at[0]);
  positions = ir_select(b, holds, positions, identity(b, OP_MIN, dtype));
  give_reduced(c, complex_from_real(fold_by(b, OP_MIN, positions, axes)), axes);
}

// Normalisations

static value widened(call *c, size_t index) {
  value x = c->in[index].re;
  expect_class(c->b, ir_dtype(x), CLASS_FLOAT, "each operand");
  return ir_convert(c->b, x, dtype_accumulator(ir_dtype(c->in[0].re)));
}

static void softmax(call *c) {
  ir_builder *b = c->b;
  ir_axes axes = read_last_axis(c);
  value x = widened(c, 0);
  value shifted = sub(b, x, spread(b, fold_by(b, OP_MAX, x, axes), x, axes));
  value e = ir_unary(b, OP_EXP, shifted), sum = fold_by(b, OP_ADD, e, axes);
  value y = c->op->which == OP_LOG ? sub(b, shifted, spread(b, ir_unary(b, OP_LOG, sum), x, axes))
                                   : over(b, e, spread(b, sum, x, axes));
  give_real(c, ir_convert(b, y, ir_dtype(c->in[0].re)));
}

static void layer_norm(call *c) {
  ir_builder *b = c->b;
  int rank = ir_rank(c->in[0].re), count = c->n_in > 2 ? ir_rank(c->in[2].re) : 1;
  if (count > rank) expect_rank(b, c->in[0].re, count, "the operand");
  if (!expect_rank(b, c->in[1].re, 0, "epsilon")) return;
  ir_axes axes = ir_axes_range(rank - count, rank);
  axes = read_axis_list(c, "axes", rank, &axes);
  value x = widened(c, 0);
  value centred = sub(b, x, spread(b, mean_of(b, x, axes), x, axes));
  value variance = mean_of(b, mul(b, centred, centred), axes);
  value scale = ir_unary(b, OP_RSQRT, add(b, variance, widened(c, 1)));
  value y = mul(b, centred, spread(b, scale, x, axes));
  for (size_t i = 2; i < c->n_in && expect_rank(b, c->in[i].re, axes.n, "weight or bias"); i++) {
    ir_sizes dims = ir_sizes_pick(&x->type->dims, &axes);
    value factor = ir_conform(b, widened(c, i), &dims, i == 2 ? "weight" : "bias");
    y = ir_binary(b, i == 2 ? OP_MUL : OP_ADD, y, ir_broadcast(b, factor, &x->type->dims, axes));
  }
  give_real(c, ir_convert(b, y, ir_dtype(c->in[0].re)));
}

// Orders

// Zeros are equal, and so are NaNs, which are the greatest.
static value sort_key(ir_builder *b, value x) {
  if (!dtype_is(ir_dtype(x), CLASS_FLOAT)) return x;
  if (dtype_is_small_float(ir_dtype(x))) x = ir_convert(b, x, XRT_F32);
  value plain = ir_select(b, equals(b, x, 0), number(b, x, 0), x);
  plain = ir_select(b, ir_binary(b, OP_NE, x, x), number(b, x, __builtin_nan("")), plain);
  return expand_total_order_key(b, plain);
}

static const ir_region *order_by_first(call *c, ir_nodes xs) {
  ir_builder *b = c->b;
  bool is_descending = read_bool(c, "descending", false);
  value sides[2] = {b->poison, b->poison};
  expect_real(c, c->in[0], "the keys");
  ir_open(b);
  for (size_t i = 0; i < 2 * xs.n; i++) {
    value x = ir_parameter(b, ir_scalar_type(b, ir_dtype(xs.at[i / 2])));
    if (i < 2) sides[i] = x;
  }
  value left = sort_key(b, sides[is_descending]);
  value less = ir_binary(b, OP_LT, left, sort_key(b, sides[!is_descending]));
  return ir_close(b, &less, 1);
}

static void sort(call *c) {
  int axis = read_one_axis(c, ir_rank(c->in[0].re), "-1");
  ir_nodes xs = flatten(c, c->in, c->n_in);
  if (c->n_regions) expect_length(c->b, (int)c->n_regions, 1, "region");
  for (size_t i = 0; c->n_regions && i < c->n_in; i++) expect_real(c, c->in[i], "each operand");
  const ir_region *less = c->n_regions ? use_region(c, 0, true) : order_by_first(c, xs);
  give_tuple_like(c, ir_sort(c->b, xs.at, xs.n, axis, less), c->in, c->n_in);
}

static void argsort(call *c) {
  int axis = read_one_axis(c, ir_rank(c->in[0].re), "-1");
  const ir_type *type = ir_tensor(c->b, read_index_type(c), dims_of(c->in[0]));
  value xs[] = {c->in[0].re, ir_iota(c->b, type, axis)};
  const ir_region *less = order_by_first(c, (ir_nodes){xs, 2, 2});
  give_real(c, ir_get(c->b, ir_sort(c->b, xs, 2, axis, less), 1));
}

static void top_k(call *c) {
  xrt_dtype dtype = ir_dtype(c->in[0].re);
  xrt_dtype ordered = dtype == XRT_BOOL ? XRT_U8 : dtype_is_small_float(dtype) ? XRT_F32 : dtype;
  const expr *k = read_size(c, "k", NULL);
  value both = ir_top_k(c->b, ir_convert(c->b, c->in[0].re, ordered), k);
  give_real(c, ir_convert(c->b, ir_get(c->b, both, 0), dtype));
  give_real(c, ir_get(c->b, both, 1));
}

const graph_op fold_ops[] = {
    {"reduce", 1, MANY, reduce, .flags = TAKES_COMPLEX | TAKES_REGIONS},
    {"scan", 1, MANY, scan, .flags = TAKES_COMPLEX | TAKES_REGIONS},
    {"reduce_window", 1, MANY, reduce_window, .flags = TAKES_COMPLEX | TAKES_REGIONS},
    {"sum", 1, 1, named_fold, TAKES_COMPLEX, OP_ADD},
    {"prod", 1, 1, named_fold, TAKES_COMPLEX, OP_MUL},
    {"max", 1, 1, named_fold, .which = OP_MAX},
    {"min", 1, 1, named_fold, .which = OP_MIN},
    {"any", 1, 1, named_fold, .which = OP_OR},
    {"all", 1, 1, named_fold, .which = OP_AND},
    {"mean", 1, 1, mean, .flags = TAKES_COMPLEX},
    {"argmax", 1, 1, arg_extreme, .which = OP_MAX},
    {"argmin", 1, 1, arg_extreme, .which = OP_MIN},
    {"softmax", 1, 1, softmax, .which = OP_EXP},
    {"log_softmax", 1, 1, softmax, .which = OP_LOG},
    {"layer_norm", 2, 4, .build = layer_norm},
    {"sort", 1, MANY, sort, .flags = TAKES_COMPLEX | TAKES_REGIONS},
    {"argsort", 1, 1, .build = argsort},
    {"top_k", 1, 1, .build = top_k},
    {0},
};

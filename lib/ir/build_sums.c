// Builds the sums and the orders: dot, reduce, scan, sort and top_k.
#include "ir/intern.h"
#include "ir/require.h"

static bool expect_dot_side(ir_builder *b, const ir_node *x, const ir_axes *batch,
                            const ir_axes *contracted, const char *what) {
  if (!expect_tensor(b, x, "an operand") || !expect_axes(b, batch, ir_rank(x), what) ||
      !expect_axes(b, contracted, ir_rank(x), what))
    return false;
  ir_axes both = *batch;
  for (int k = 0; k < contracted->n; k++) both.at[both.n++] = contracted->at[k];
  return expect_axes(b, &both, ir_rank(x), what);
}

static void pair_sizes(ir_sizes *lhs, const ir_axes *lhs_axes, ir_sizes *rhs,
                       const ir_axes *rhs_axes) {
  for (int k = 0; k < lhs_axes->n; k++) {
    const expr **left = &lhs->at[lhs_axes->at[k]], **right = &rhs->at[rhs_axes->at[k]];
    *left = *right = ir_plainer_size(*left, *right);
  }
}

static ir_sizes free_sizes(const ir_sizes *dims, const ir_axes *batch, const ir_axes *contracted) {
  ir_axes rest = ir_axes_except(dims->n, batch, contracted);
  return ir_sizes_pick(dims, &rest);
}

const ir_node *ir_dot(ir_builder *b, const ir_node *lhs, const ir_node *rhs, ir_dot_axes axes,
                      xrt_dtype dtype) {
  if (!expect_dot_side(b, lhs, &axes.lhs_batch, &axes.lhs_contracted, "lhs axes") ||
      !expect_dot_side(b, rhs, &axes.rhs_batch, &axes.rhs_contracted, "rhs axes") ||
      !expect_length(b, axes.rhs_batch.n, axes.lhs_batch.n, "rhs batch axes") ||
      !expect_length(b, axes.rhs_contracted.n, axes.lhs_contracted.n, "rhs contracted axes"))
    return b->poison;
  ir_sizes left = lhs->type->dims, right = rhs->type->dims;
  pair_sizes(&left, &axes.lhs_batch, &right, &axes.rhs_batch);
  pair_sizes(&left, &axes.lhs_contracted, &right, &axes.rhs_contracted);
  lhs = ir_conform(b, lhs, &left, "lhs");
  rhs = ir_conform(b, rhs, &right, "rhs");

  ir_sizes dims = ir_sizes_pick(&left, &axes.lhs_batch);
  ir_sizes rows = free_sizes(&left, &axes.lhs_batch, &axes.lhs_contracted);
  ir_sizes columns = free_sizes(&right, &axes.rhs_batch, &axes.rhs_contracted);
  dims = ir_sizes_join(&dims, &rows);
  dims = ir_sizes_join(&dims, &columns);
  ir_attrs attr = {.lhs_batch = axes.lhs_batch,
                   .rhs_batch = axes.rhs_batch,
                   .lhs_contracted = axes.lhs_contracted,
                   .rhs_contracted = axes.rhs_contracted};
  const ir_type *type = ir_tensor(b, dtype, &dims);
  const ir_node *in[] = {lhs, rhs};
  return ir_make(b, (ir_node){.op = OP_DOT, .type = type, .n_in = 2, .in = in, .attr = &attr});
}

// Writes the operands of a reduce or a scan: xs, of one shape, and then inits.
static bool expect_fold(ir_builder *b, const ir_node *const *xs, const ir_node *const *inits,
                        size_t n, const ir_region *combine, ir_nodes *in) {
  ir_append(b, in, xs, n);
  ir_append(b, in, inits, n);
  if (!ir_unify(b, in->at, n, "operand")) return false;
  for (size_t i = 0; i < n; i++) expect_scalar(b, inits[i], ir_dtype(xs[i]), "the initial value");
  return expect_combiner(b, combine, xs, n);
}

static const ir_node *with_region(ir_builder *b, ir_op op, const ir_type *type, ir_nodes in,
                                  const ir_attrs *attr, const ir_region *region) {
  ir_node prototype = {.op = op, .type = type, .n_in = in.n, .in = in.at, .attr = attr};
  prototype.n_regions = 1;
  prototype.regions = &region;
  return ir_make(b, prototype);
}

const ir_node *ir_reduce(ir_builder *b, const ir_node *const *xs, const ir_node *const *inits,
                         size_t n, ir_axes axes, const ir_region *combine) {
  ir_nodes in = {0};
  if (!expect_fold(b, xs, inits, n, combine, &in) ||
      !expect_axes(b, &axes, ir_rank(xs[0]), "reduced axes"))
    return b->poison;
  ir_axes kept = ir_axes_except(ir_rank(xs[0]), &axes, NULL);
  ir_sizes dims = ir_sizes_pick(&in.at[0]->type->dims, &kept);
  const ir_type **parts = arena_new(&b->graph->arena, const ir_type *, n);
  for (size_t i = 0; i < n; i++) parts[i] = ir_tensor(b, ir_dtype(xs[i]), &dims);
  ir_attrs attr = {.count = (int)n, .axes = ir_axes_except(ir_rank(xs[0]), &kept, NULL)};
  return with_region(b, OP_REDUCE, intern_tuple(b->graph, parts, n), in, &attr, combine);
}

const ir_node *ir_scan(ir_builder *b, const ir_node *const *xs, const ir_node *const *inits,
                       size_t n, int axis, const ir_region *combine) {
  ir_nodes in = {0};
  if (!expect_fold(b, xs, inits, n, combine, &in) || !expect_axis(b, axis, ir_rank(xs[0])))
    return b->poison;
  ir_attrs attr = {.count = (int)n, .axis = axis};
  return with_region(b, OP_SCAN, ir_tuple_of(b, in.at, n), in, &attr, combine);
}

const ir_node *ir_sort(ir_builder *b, const ir_node *const *xs, size_t n, int axis,
                       const ir_region *less) {
  ir_nodes in = {0};
  ir_append(b, &in, xs, n);
  if (!ir_unify(b, in.at, n, "operand") || !expect_axis(b, axis, ir_rank(xs[0]))) return b->poison;
  const ir_type **types = arena_new(&b->graph->arena, const ir_type *, 2 * n);
  for (size_t i = 0; i < 2 * n; i++) types[i] = ir_scalar_type(b, ir_dtype(xs[i / 2]));
  const ir_type *answer = ir_scalar_type(b, XRT_BOOL);
  if (!expect_types(b, less->parameters, types, 2 * n, "parameters of the comparator") ||
      !expect_types(b, less->results, &answer, 1, "results of the comparator"))
    return b->poison;
  return with_region(b, OP_SORT, ir_tuple_of(b, in.at, n), in, &(ir_attrs){.axis = axis}, less);
}

const ir_node *ir_top_k(ir_builder *b, const ir_node *x, const expr *k) {
  if (!expect_tensor(b, x, "the operand") ||
      !expect_class(b, ir_dtype(x), op_info(OP_TOP_K)->classes, "the operand"))
    return b->poison;
  if (ir_rank(x) == 0)
    return ir_fail(b, XRT_INVALID_PROGRAM, "expected the operand to have an axis, got a scalar");
  ir_sizes dims = x->type->dims;
  const expr **last = &dims.at[dims.n - 1];
  ir_require_at_least(b, k, ir_int(b, 0), "k");
  ir_require_at_least(b, *last, k, "the last dimension");
  const expr *shown[] = {*last};
  ir_require(b, (ir_check){.value = expr_sub(ir_int(b, INT32_MAX), *last),
                           .message = "expected a last dimension that i32 can index, got {0}",
                           .shown = {shown, 1, 1}});
  *last = k;
  const ir_type *parts[2];
  parts[0] = ir_tensor(b, ir_dtype(x), &dims);
  parts[1] = ir_tensor(b, XRT_I32, &dims);
  const ir_type *type = intern_tuple(b->graph, parts, 2);
  return ir_make(b, (ir_node){.op = OP_TOP_K, .type = type, .n_in = 1, .in = &x});
}

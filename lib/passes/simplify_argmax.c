// An argmax comes as a fold of (value, position) pairs, which must run in order. It is also the
// first position that holds the maximum: two folds in any order, and so in vectors.
#include "passes/simplify.h"

// The operand of `n` that is not `known`, if `n` is a commutative `op` of it. Else NULL.
static const ir_node *other_operand(const ir_node *n, ir_op op, const ir_node *known) {
  if (!n || n->op != op) return NULL;
  return n->in[0] == known ? n->in[1] : n->in[1] == known ? n->in[0] : NULL;
}

static bool applies(const ir_node *n, ir_op op, const ir_node *x, const ir_node *y) {
  return n && n->op == op &&
         ((n->in[0] == x && n->in[1] == y) ||
          (op_is(op, COMMUTATIVE) && other_operand(n, op, x) == y));
}

// OP_MAX if `keeps` is "a > b, or a is NaN", and OP_MIN for a < b. Else OP_COUNT.
static ir_op extreme_kept(const ir_node *keeps, const ir_node *a, const ir_node *b) {
  bool minds_nan = keeps->op == OP_OR;
  for (size_t i = 0; i < 2 && keeps->op == OP_OR; i++)
    if (applies(keeps->in[i], OP_NE, a, a)) keeps = keeps->in[1 - i];
  if (!minds_nan && dtype_is(ir_dtype(a), CLASS_FLOAT)) return OP_COUNT;
  return applies(keeps, OP_LT, b, a) ? OP_MAX : applies(keeps, OP_LT, a, b) ? OP_MIN : OP_COUNT;
}

// The region is (a, i, b, j) -> (keeps ? a : b, keeps or (a == b and i < j) ? i : j).
static ir_op extreme_sought(const ir_region *region) {
  const ir_node *const *p = region->parameters.at, *a = p[0], *i = p[1], *b = p[2], *j = p[3];
  const ir_node *value = region->results.at[0], *position = region->results.at[1];
  if (value->op != OP_SELECT || value->in[1] != a || value->in[2] != b ||
      position->op != OP_SELECT || position->in[1] != i || position->in[2] != j)
    return OP_COUNT;
  const ir_node *tie = other_operand(position->in[0], OP_OR, value->in[0]);
  for (size_t k = 0; tie && tie->op == OP_AND && k < 2; k++)
    if (applies(tie->in[k], OP_EQ, a, b) && applies(tie->in[1 - k], OP_LT, i, j))
      return extreme_kept(value->in[0], a, b);
  return OP_COUNT;
}

static const ir_node *fold(ir_builder *b, ir_op op, const ir_node *x, const ir_node *init,
                           ir_axes axes) {
  return ir_get(b, ir_reduce(b, &x, &init, 1, axes, ir_binary_region(b, op, ir_dtype(x))), 0);
}

const ir_node *simplify_argmax(ir_builder *b, const ir_node *n) {
  const ir_node *reduce = n->op == OP_GET && n->attr->index == 1 ? n->in[0] : NULL;
  if (!reduce || reduce->op != OP_REDUCE || reduce->attr->count != 2) return NULL;
  const ir_node *x = reduce->in[0], *iota = reduce->in[1];
  ir_axes axes = reduce->attr->axes;
  ir_op op = extreme_sought(reduce->regions[0]);
  scalar start, first;
  if (op == OP_COUNT || axes.n != 1 || iota->op != OP_IOTA || iota->attr->axis != axes.at[0] ||
      !dtype_is(ir_dtype(iota), CLASS_INTEGER) || dtype_of(ir_dtype(iota))->bits < 32 ||
      !ir_is_splat(reduce->in[2], &start) || start != op_identity(op, ir_dtype(x)) ||
      !ir_is_splat(reduce->in[3], &first) || first != 0)
    return NULL;
  const ir_node *extreme = ir_broadcast(b, fold(b, op, x, reduce->in[2], axes), &x->type->dims,
                                        ir_axes_except(ir_rank(x), &axes, NULL));
  const ir_node *holds = ir_binary(b, OP_EQ, x, extreme);
  if (dtype_is(ir_dtype(x), CLASS_FLOAT))
    holds = ir_binary(b, OP_OR, holds, ir_binary(b, OP_NE, x, x));
  const expr *last = expr_max(expr_offset(ir_dim(x, axes.at[0]), -1), ir_int(b, 0));
  const ir_node *latest = ir_convert(b, ir_size(b, last), ir_dtype(iota));
  return fold(b, OP_MIN, ir_select(b, holds, iota, latest), latest, axes);
}

// Drops and merges the ops that move data.
//
// Slices are not pushed into what they read: fusion makes one kernel of a producer and its slices.
// The exception is an index that was only put into a vector of indices to be taken out again.
#include "passes/simplify.h"

enum { LONGEST_INDEX_VECTOR = 64 }; // each slice of one searches it

static bool is_unit(const ir_node *n, int axis) { return expr_is(ir_dim(n, axis), 1); }

// Whether sending each axis k of `x` to axis to[k] of `n` leaves the elements in their order.
static bool keeps_order(const ir_node *x, const ir_axes *to, const ir_node *n) {
  int last = -1;
  for (int k = 0; k < ir_rank(x); k++) {
    if (is_unit(x, k)) continue;
    if (to->at[k] < last || ir_dim(x, k) != ir_dim(n, to->at[k])) return false;
    last = to->at[k];
  }
  return x->type->count == n->type->count;
}

// first, then second: k -> second[first[k]]
static ir_axes compose(const ir_axes *first, const ir_axes *second) {
  ir_axes both = {.n = first->n};
  for (int k = 0; k < first->n; k++) both.at[k] = second->at[first->at[k]];
  return both;
}

static ir_axes invert(const ir_axes *permutation) {
  ir_axes inverse = {.n = permutation->n};
  for (int k = 0; k < permutation->n; k++) inverse.at[permutation->at[k]] = (int8_t)k;
  return inverse;
}

// Whether a reshape only adds unit axes. If so, `to` says where its operand's axes go.
static bool only_adds_axes(const ir_node *reshape, ir_axes *to) {
  const ir_node *x = reshape->in[0];
  to->n = 0;
  for (int k = 0; k < ir_rank(reshape); k++) {
    if (to->n < ir_rank(x) && ir_dim(x, to->n) == ir_dim(reshape, k))
      to->at[to->n++] = (int8_t)k;
    else if (!is_unit(reshape, k))
      return false;
  }
  return to->n == ir_rank(x);
}

static const ir_node *simplify_broadcast(ir_builder *b, const ir_node *n) {
  const ir_node *x = n->in[0];
  if (keeps_order(x, &n->attr->axes, n)) return ir_reshape(b, x, &n->type->dims);
  ir_axes inner = x->attr->axes;
  if (x->op == OP_BROADCAST || (x->op == OP_RESHAPE && only_adds_axes(x, &inner)))
    return ir_broadcast(b, x->in[0], &n->type->dims, compose(&inner, &n->attr->axes));
  return NULL;
}

static const ir_node *simplify_reshape(ir_builder *b, const ir_node *n) {
  const ir_node *x = n->in[0];
  if (x->op == OP_RESHAPE) return ir_reshape(b, x->in[0], &n->type->dims);
  return x->type == n->type ? x : NULL;
}

static const ir_node *simplify_transpose(ir_builder *b, const ir_node *n) {
  const ir_node *x = n->in[0];
  if (x->op == OP_TRANSPOSE)
    return ir_transpose(b, x->in[0], compose(&n->attr->axes, &x->attr->axes));
  ir_axes to = invert(&n->attr->axes);
  if (x->op == OP_BROADCAST)
    return ir_broadcast(b, x->in[0], &n->type->dims, compose(&x->attr->axes, &to));
  return keeps_order(x, &to, n) ? ir_reshape(b, x, &n->type->dims) : NULL;
}

// The piece of a concatenation that a slice takes whole, or NULL.
static const ir_node *whole_piece(const ir_node *slice) {
  const ir_node *x = slice->in[0];
  int axis = x->attr->axis;
  const expr *start = slice->attr->starts.at[axis];
  for (int k = 0; k < ir_rank(x); k++) {
    if (!expr_is(slice->attr->strides.at[k], 1)) return NULL;
    if (k != axis && !expr_is(slice->attr->starts.at[k], 0)) return NULL;
  }
  for (size_t i = 0; i < x->n_in; start = expr_sub(start, ir_dim(x->in[i++], axis)))
    if (expr_is(start, 0) && x->in[i]->type == slice->type) return x->in[i];
  return NULL;
}

static const ir_node *simplify_slice(ir_builder *b, const ir_node *n) {
  const ir_node *x = n->in[0];
  if (x->op == OP_CONCATENATE && dtype_is(ir_dtype(x), CLASS_INTEGER) &&
      x->n_in <= LONGEST_INDEX_VECTOR && is_unit(n, x->attr->axis) && whole_piece(n))
    return whole_piece(n);
  ir_sizes starts = n->attr->starts, strides = n->attr->strides;
  if (x->op == OP_SLICE) {
    for (int k = 0; k < starts.n; k++) {
      const expr *step = x->attr->strides.at[k];
      starts.at[k] = expr_add(x->attr->starts.at[k], expr_mul(starts.at[k], step));
      strides.at[k] = expr_mul(strides.at[k], step);
    }
    x = x->in[0];
  }
  return ir_slice(b, x, &starts, &n->type->dims, &strides);
}

static const ir_node *simplify_reverse(ir_builder *b, const ir_node *n) {
  const ir_node *x = n->in[0];
  if (x->op != OP_REVERSE) return ir_reverse(b, x, n->attr->axes);
  ir_axes once = {0};
  for (int k = 0; k < ir_rank(n); k++)
    if ((ir_axes_find(&n->attr->axes, k) < 0) != (ir_axes_find(&x->attr->axes, k) < 0))
      once.at[once.n++] = (int8_t)k;
  return ir_reverse(b, x->in[0], once);
}

static bool holds(xrt_dtype dtype, const expr *e) {
  return e->min >= scalar_to_int(dtype, scalar_lowest(dtype)) &&
         (dtype == XRT_U64 || e->max <= scalar_to_int(dtype, scalar_highest(dtype)));
}

// A scalar start as a size, or NULL if data decides it. No size is so large that it matters by how
// much a constant is out of range.
static const expr *known_start(ir_builder *b, const ir_node *start) {
  scalar bits;
  if (ir_rank(start) > 0) return NULL;
  if (ir_is_splat(start, &bits)) {
    int64_t value = scalar_to_int(ir_dtype(start), bits);
    if (value < 0) value = dtype_is(ir_dtype(start), CLASS_SIGNED) ? 0 : EXPR_MAX_SIZE;
    return ir_int(b, min_i64(value, EXPR_MAX_SIZE));
  }
  const ir_node *size = start->op == OP_CONVERT ? start->in[0] : start;
  if (size->op != OP_SIZE) return NULL;
  return holds(ir_dtype(start), size->attr->value.at[0]) ? size->attr->value.at[0] : NULL;
}

// A gather of one window at a known place is a slice.
static const ir_node *simplify_gather(ir_builder *b, const ir_node *n) {
  const ir_node *x = n->in[0];
  ir_sizes starts = ir_sizes_repeat(ir_int(b, 0), ir_rank(x));
  for (int k = 0; k < n->attr->axes.n; k++) {
    const expr *start = known_start(b, n->in[1 + k]);
    if (!start) return NULL;
    int axis = n->attr->axes.at[k];
    const expr *last = expr_sub(ir_dim(x, axis), ir_dim(n, axis));
    starts.at[axis] = expr_max(ir_int(b, 0), expr_min(start, last));
  }
  return ir_slice(b, x, &starts, &n->type->dims, NULL);
}

static const ir_node *rebuild_pad(ir_builder *b, const ir_node *n) {
  return ir_pad(b, n->in[0], n->in[1], &n->attr->starts, &n->type->dims, &n->attr->strides);
}

// Building an op again lets the builder see that, with the sizes now known, it does nothing.
const ir_node *simplify_movement(ir_builder *b, const ir_node *n) {
  switch (n->op) {
  case OP_BROADCAST: return simplify_broadcast(b, n);
  case OP_RESHAPE: return simplify_reshape(b, n);
  case OP_TRANSPOSE: return simplify_transpose(b, n);
  case OP_SLICE: return simplify_slice(b, n);
  case OP_REVERSE: return simplify_reverse(b, n);
  case OP_PAD: return rebuild_pad(b, n);
  case OP_GATHER: return simplify_gather(b, n);
  case OP_UPDATE_SLICE: return n->in[1]->type == n->type ? n->in[1] : NULL;
  default: return NULL;
  }
}

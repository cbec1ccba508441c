#include "passes/views.h"

// Runs of axes that hold equally many elements on both sides map to each other alone, so an axis
// that the reshape leaves as it is needs no division.
static void index_before_reshape(const ir_node *n, const ir_sizes *index, ir_sizes *in) {
  const ir_sizes *from = &n->in[0]->type->dims, *to = &n->type->dims;
  expr_pool *pool = n->type->count->pool;
  for (int i = 0, j = 0; i < from->n;) {
    const expr *have = expr_constant(pool, 1), *want = have, *flat = expr_constant(pool, 0);
    int first = i;
    do {
      if (j < to->n && (i == from->n || (have != want && !expr_divide_exactly(want, have)))) {
        flat = expr_add(expr_mul(flat, to->at[j]), index->at[j]);
        want = expr_mul(want, to->at[j++]);
      } else {
        have = expr_mul(have, from->at[i++]);
      }
    } while ((i < from->n || j < to->n) && (have != want || i == from->n));
    flat = expr_recombine(flat);
    for (int k = i - 1; k >= first; k--) {
      in->at[k] = k == first ? flat : expr_mod(flat, from->at[k]);
      if (k > first) flat = expr_floordiv(flat, from->at[k]);
    }
  }
}

// A size that is not known to be the result's may turn out to be 1.
static const expr *index_before_broadcast(const expr *i, const expr *from, const expr *to) {
  const expr *one = expr_constant(i->pool, 1), *none = expr_constant(i->pool, 0);
  return from == to ? i : expr_mul(i, expr_select(expr_offset(from, -2), one, none));
}

const ir_sizes *index_before_view(arena *scratch, const ir_node *n, const ir_sizes *index) {
  const ir_attrs *a = n->attr;
  const ir_node *x = n->in[0];
  ir_sizes *in = arena_new(scratch, ir_sizes, 1);
  in->n = ir_rank(x);
  if (n->op == OP_RESHAPE) index_before_reshape(n, index, in);
  for (int k = 0; n->op != OP_RESHAPE && k < in->n; k++) {
    int listed = ir_axes_find(&a->axes, k);
    const expr *i = n->op == OP_BROADCAST ? index->at[a->axes.at[k]] : index->at[k];
    if (n->op == OP_BROADCAST)
      i = index_before_broadcast(i, ir_dim(x, k), ir_dim(n, a->axes.at[k]));
    else if (n->op == OP_TRANSPOSE)
      i = index->at[listed];
    else if (n->op == OP_SLICE)
      i = expr_add(a->starts.at[k], expr_mul(i, a->strides.at[k]));
    else if (n->op == OP_REVERSE && listed >= 0)
      i = expr_sub(expr_offset(ir_dim(x, k), -1), i);
    else if (n->op == OP_WINDOWS && listed >= 0)
      i = expr_add(expr_mul(i, a->strides.at[listed]),
                   expr_mul(index->at[in->n + listed], a->dilations.at[listed]));
    in->at[k] = i;
  }
  return in;
}

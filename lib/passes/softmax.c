#include "passes/softmax.h"

#include "passes/fuse.h"
#include "passes/views.h"

// What a node's element turns out to be: the reduction of a row that includes an element of `x`.
typedef struct own_row {
  const ir_node *reduce; // NULL if it is no such thing
  bool is_plain;         // nothing but that row's elements has a part in it
} own_row;

static own_row find_row(arena *scratch, const ir_node *n, const ir_node *x, ir_op monoid,
                        const ir_sizes *index) {
  const ir_sizes *at = index;
  bool is_raised = false;
  for (; op_is(n->op, VIEW) || n->op == OP_MAX; n = n->in[0]) {
    is_raised |= n->op == OP_MAX;
    if (n->op != OP_MAX) at = index_before_view(scratch, n, at);
  }
  const ir_node *reduce = n->op == OP_GET && is_fold(n) ? n->in[0] : NULL;
  if (!reduce || reduce->in[0] != x || ir_region_monoid(reduce->regions[0]) != monoid)
    return (own_row){0};
  ir_axes kept = ir_axes_except(ir_rank(x), &reduce->attr->axes, NULL);
  for (int k = 0; k < kept.n; k++)
    if (at->at[k] != index->at[kept.at[k]]) return (own_row){0};
  scalar start;
  bool starts_empty = ir_is_splat(reduce->in[1], &start) &&
                      (start == op_identity(monoid, ir_dtype(x)) || (monoid == OP_ADD && !start));
  return (own_row){reduce, starts_empty && !is_raised};
}

static own_row find_maximum(arena *scratch, const ir_node *n, const ir_sizes *index) {
  if (n->op != OP_EXP || n->in[0]->op != OP_SUB || ir_rank(n) == 0 ||
      (ir_dtype(n) != XRT_F32 && ir_dtype(n) != XRT_F64))
    return (own_row){0};
  return find_row(scratch, n->in[0]->in[1], n->in[0]->in[0], OP_MAX, index);
}

bool is_exponential_of_nonpositive(arena *scratch, const ir_node *n, const ir_sizes *index) {
  return find_maximum(scratch, n, index).reduce != NULL;
}

bool is_softmax(arena *scratch, const ir_node *n, const ir_sizes *index) {
  own_row peak = n->op == OP_DIV ? find_maximum(scratch, n->in[0], index) : (own_row){0};
  if (!peak.is_plain) return false;
  own_row sum = find_row(scratch, n->in[1], n->in[0], OP_ADD, index);
  return sum.is_plain && sum.reduce->attr == peak.reduce->attr;
}

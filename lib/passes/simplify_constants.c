// Computes at compile time what is small, or is one value repeated.
//
// A large constant subgraph stays: the back end runs it once, with compiled code.
#include "passes/simplify.h"

#include "reference/reference.h"

enum { MAX_FOLDED_ELEMENTS = 1024 };

static bool is_small(const ir_node *n) {
  return expr_is_constant(n->type->count) && n->type->count->value <= MAX_FOLDED_ELEMENTS;
}

static bool is_small_constant(const ir_node *n) {
  return (n->op == OP_CONSTANT || n->op == OP_IOTA || ir_is_splat(n, NULL)) && is_small(n);
}

static const ir_node *fold_small(ir_builder *b, const ir_node *n) {
  const ir_node *op = n->op == OP_GET ? n->in[0] : n;
  if (op->n_in == 0 || !is_small(n)) return NULL;
  for (size_t i = 0; i < op->n_in; i++)
    if (!is_small_constant(op->in[i])) return NULL;
  if (!reference_can_fold(n)) return NULL;

  uint64_t elements[MAX_FOLDED_ELEMENTS]; // few enough that ir_constant copies them
  b->error = reference_fold(b->graph, n, elements);
  return ir_constant(b, n->type, elements);
}

// op(splat, splat) -> splat, at any size
static const ir_node *fold_elementwise_splats(ir_builder *b, const ir_node *n) {
  const ir_node *scalars[3];
  scalar value = 0;
  for (size_t i = 0; i < n->n_in; i++) {
    if (!ir_is_splat(n->in[i], &value)) return NULL;
    scalars[i] = n->in[i]->op == OP_BROADCAST ? n->in[i]->in[0] : n->in[i];
  }
  if (n->op == OP_CONVERT)
    return ir_splat(b, n->type, scalar_convert(ir_dtype(n->in[0]), ir_dtype(n), value));
  const ir_node *one = with_operands(b, n, ir_scalar_type(b, ir_dtype(n)), scalars, n->n_in);
  const ir_node *folded = fold_small(b, one);
  return folded && ir_is_splat(folded, &value) ? ir_splat(b, n->type, value) : NULL;
}

// How many of the first operands supply the elements of an op that only moves them.
static size_t moved_operands(const ir_node *n) {
  if (op_is(n->op, VIEW) || n->op == OP_GATHER) return 1;
  if (n->op == OP_PAD || n->op == OP_UPDATE_SLICE) return 2;
  return n->op == OP_CONCATENATE ? n->n_in : 0;
}

// Moving equal elements about changes nothing.
static const ir_node *fold_moved_splats(ir_builder *b, const ir_node *n) {
  size_t count = moved_operands(n);
  scalar first, other;
  if (count == 0 || !ir_is_splat(n->in[0], &first)) return NULL;
  for (size_t i = 1; i < count; i++)
    if (!ir_is_splat(n->in[i], &other) || other != first) return NULL;
  return ir_splat(b, n->type, first);
}

const ir_node *simplify_constants(ir_builder *b, const ir_node *n) {
  switch (n->op) {
  case OP_SIZE:
    return expr_is_constant(n->attr->value.at[0]) ? ir_size(b, n->attr->value.at[0]) : NULL;
  case OP_IOTA:
    if (!expr_is(ir_dim(n, n->attr->axis), 1)) return NULL;
    return ir_splat(b, n->type, scalar_from_int(ir_dtype(n), 0));
  default: break;
  }
  const ir_node *splat =
      op_is(n->op, ELEMENTWISE) ? fold_elementwise_splats(b, n) : fold_moved_splats(b, n);
  return splat ? splat : fold_small(b, n);
}

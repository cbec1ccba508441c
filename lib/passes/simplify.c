// Sweeps the rules over the graph, and takes out what is empty.
#include "passes/simplify.h"

#include "ir/require.h"
#include "passes/passes.h"

// A sweep sees a node after its operands, so few graphs need more than two and a last that finds
// nothing. The limit is for rules that would undo each other.
enum { MAX_SWEEPS = 64 };

typedef struct sweep {
  arena scratch;
  needs needs;
  table splits; // by the id of a tuple in the old program
} sweep;

// A tuple, and what now stands for each of its results.
typedef struct split {
  const ir_node *tuple;
  const ir_node *results[];
} split;

static const ir_node *drop_empty_operands(ir_builder *b, const ir_node *n, arena *scratch) {
  ir_nodes kept = {0};
  for (size_t i = 0; i < n->n_in; i++)
    if (!is_empty(n->in[i])) vec_push(scratch, &kept, n->in[i]);
  if (kept.n == 0) return ir_splat(b, n->type, 0);
  if (kept.n == 1 && kept.at[0]->type == n->type) return kept.at[0];
  return with_operands(b, n, n->type, kept.at, kept.n);
}

static bool reads_empty(const ir_node *n) {
  for (size_t i = 0; i < n->n_in; i++)
    if (is_empty(n->in[i])) return true;
  return false;
}

static const ir_node *simplify_empty(ir_builder *b, const ir_node *n, arena *scratch) {
  if (is_empty(n)) return ir_is_splat(n, NULL) ? NULL : ir_splat(b, n->type, 0);
  if (!reads_empty(n)) return NULL;
  switch (n->op) {
  case OP_CONCATENATE: return drop_empty_operands(b, n, scratch);
  case OP_PAD: return ir_broadcast(b, n->in[1], &n->type->dims, (ir_axes){0});
  case OP_UPDATE_SLICE: return n->in[0];
  // A dot sums nothing. Any other op has a check that fails before it runs.
  default: return ir_splat(b, n->type, scalar_from_int(ir_dtype(n), 0));
  }
}

static void split_tuple(ir_builder *b, const ir_node *n, sweep *s) {
  split *parts = arena_alloc(&s->scratch, sizeof *parts + n->type->n_parts * sizeof n);
  parts->tuple = n;
  if (ir_is_control(n->op) ? simplify_control(b, n, &s->needs, parts->results)
                           : simplify_tuple(b, n, &s->scratch, parts->results)) {
    table_put(&s->splits, b->origin->id, parts);
    ir_drop_effect(b, n);
  }
}

static const ir_node *read_split(const ir_builder *b, const ir_node *n, const sweep *s) {
  if (n->op != OP_GET || b->origin->op != OP_GET) return NULL;
  const split *parts = table_get(&s->splits, b->origin->in[0]->id);
  return parts && parts->tuple == n->in[0] ? parts->results[n->attr->index] : NULL;
}

static const ir_node *simplify_node(ir_builder *b, const ir_node *n, void *context) {
  sweep *s = context;
  if (ir_is_tuple(n)) {
    split_tuple(b, n, s);
    return NULL;
  }
  const ir_node *better = simplify_empty(b, n, &s->scratch);
  if (better || ir_is_splat(n, NULL)) return better;
  better = read_split(b, n, s);
  if (!better) better = simplify_constants(b, n);
  if (!better) better = simplify_argmax(b, n);
  if (better) return better;
  return op_is(n->op, ELEMENTWISE) ? simplify_elementwise(b, n) : simplify_movement(b, n);
}

xrt_error *simplify(ir_graph *g) {
  bool changed = true;
  xrt_error *error = NULL;
  for (int i = 0; i < MAX_SWEEPS && changed && !error; i++) {
    sweep s = {.scratch = arena_scratch(&g->arena)};
    s.splits = s.needs.parts = (table){.arena = &s.scratch};
    changed = false;
    error = ir_rewrite(g, &(ir_rewriter){.rule = simplify_node, .context = &s}, &changed);
    arena_free(&s.scratch);
  }
  return error;
}

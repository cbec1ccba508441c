// Builds loops, branches, barriers and the reads of tuples.
#include "ir/require.h"

const ir_node *ir_while(ir_builder *b, const ir_node *const *inits, size_t n, const ir_region *test,
                        const ir_region *body) {
  if (!expect_tensors(b, inits, n, "an initial value")) return b->poison;
  const ir_type *type = ir_tuple_of(b, inits, n), *answer = ir_scalar_type(b, XRT_BOOL);
  if (!expect_types(b, test->parameters, type->parts, n, "parameters of the condition") ||
      !expect_types(b, test->results, &answer, 1, "results of the condition") ||
      !expect_types(b, body->parameters, type->parts, n, "parameters of the body") ||
      !expect_types(b, body->results, type->parts, n, "results of the body"))
    return b->poison;
  return ir_make_pinned(b, (ir_node){.op = OP_WHILE,
                                     .type = type,
                                     .n_in = n,
                                     .in = inits,
                                     .n_regions = 2,
                                     .regions = (const ir_region *[]){test, body}});
}

const ir_node *ir_case(ir_builder *b, const ir_node *index, const ir_region *const *branches,
                       size_t n) {
  if (n == 0) return ir_fail(b, XRT_INVALID_PROGRAM, "expected at least one branch, got none");
  if (!expect_scalar(b, index, XRT_I32, "the index")) return b->poison;
  const ir_type *type = ir_tuple_of(b, branches[0]->results.at, branches[0]->results.n);
  for (size_t i = 0; i < n; i++) {
    expect_types(b, branches[i]->parameters, NULL, 0, "parameters of a branch");
    expect_types(b, branches[i]->results, type->parts, type->n_parts, "results of a branch");
  }
  ir_node prototype = {.op = OP_CASE, .type = type, .n_in = 1, .in = &index};
  prototype.n_regions = n;
  prototype.regions = branches;
  return ir_make_pinned(b, prototype);
}

const ir_node *ir_barrier(ir_builder *b, const ir_node *const *xs, size_t n) {
  if (!expect_tensors(b, xs, n, "an operand")) return b->poison;
  return ir_make(b,
                 (ir_node){.op = OP_BARRIER, .type = ir_tuple_of(b, xs, n), .n_in = n, .in = xs});
}

const ir_node *ir_get(ir_builder *b, const ir_node *tuple, size_t index) {
  if (index >= tuple->type->n_parts)
    return ir_fail(b, XRT_INVALID_PROGRAM, "expected a tuple of more than %zu elements, got %zu",
                   index, tuple->type->n_parts);
  const ir_type *type = tuple->type->parts[index];
  ir_attrs attr = {.index = (int)index};
  return ir_make(b, (ir_node){.op = OP_GET, .type = type, .n_in = 1, .in = &tuple, .attr = &attr});
}

#include "passes/lowering.h"

tensor *new_temporary(lowering *l, xrt_dtype dtype, const expr *count) {
  return plan_add_tensor(l->plan,
                         (tensor){.dtype = dtype, .count = count, .loop_depth = l->loop_depth});
}

tensor **make_room(lowering *l, const ir_node *n) {
  return l->tensors[n->id] = arena_new(l->plan->arena, tensor *, part_count(n));
}

tensor **make_temporaries(lowering *l, const ir_node *n) {
  tensor **tensors = make_room(l, n);
  for (size_t i = 0; i < part_count(n); i++) {
    const ir_type *type = n->type->dtype ? n->type : n->type->parts[i];
    tensors[i] = new_temporary(l, type->dtype, type->count);
  }
  return tensors;
}

void add_step(lowering *l, plan_block *block, plan_step step) {
  vec_push(l->plan->arena, block, step);
}

tensor *constant_tensor(lowering *l, const ir_node *n) {
  return plan_add_tensor(l->plan, (tensor){.kind = TENSOR_CONSTANT,
                                           .dtype = ir_dtype(n),
                                           .count = n->type->count,
                                           .data = n->data});
}

void add_copy(lowering *l, plan_block *block, tensor *source, tensor *target) {
  if (!expr_is(target->count, 0))
    add_step(l, block, (plan_step){.kind = PLAN_COPY, .source = source, .target = target});
}

void add_fill(lowering *l, plan_block *block, const ir_node *splat, tensor *target) {
  while (splat->n_in) splat = splat->in[0];
  if (expr_is(target->count, 0)) return;
  add_step(l, block,
           (plan_step){.kind = PLAN_FILL, .source = constant_tensor(l, splat), .target = target});
}

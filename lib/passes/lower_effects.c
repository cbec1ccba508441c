#include "passes/lower_effects.h"

#include "runtime/program.h"

// Assertions

void lower_flags(lowering *l, plan_block *block) {
  static const int64_t holds = ASSERTION_HOLDS;
  plan *p = l->plan;
  l->flag_offsets = (table){.arena = p->arena};
  vec_each (n, l->fusion.schedule.live) {
    if ((*n)->op != OP_ASSERT) continue;
    table_put(&l->flag_offsets, (*n)->id,
              expr_constant(&p->graph->exprs, (int64_t)p->assertions.n));
    vec_push(p->arena, &p->assertions, *n);
  }
  if (!p->assertions.n) return;
  tensor clear = {.kind = TENSOR_CONSTANT, .dtype = XRT_I64, .data = &holds};
  clear.count = expr_constant(&p->graph->exprs, 1);
  const expr *count = expr_constant(&p->graph->exprs, (int64_t)p->assertions.n);
  l->flags = plan_add_tensor(p, (tensor){.dtype = XRT_I64, .count = count});
  plan_step fill = {.kind = PLAN_FILL, .source = plan_add_tensor(p, clear), .target = l->flags};
  add_step(l, block, fill);
}

void lower_raise(lowering *l, plan_block *block) {
  if (l->flags) add_step(l, block, (plan_step){.kind = PLAN_RAISE, .source = l->flags});
}

// Points that fail at once race for the flag, and any of their witnesses will do.
static void lower_assertion(lowering *l, const ir_node *n, plan_block *block, arena *scratch) {
  stage_builder b = stage_builder_open(l, STAGE_MAP, scratch);
  ir_sizes index = add_axes(&b.stage->axes, &n->in[0]->type->dims);
  const value *ok = element(&b, n->in[0], &index, NULL);
  if (value_is(ok, true)) return;
  const value *least = value_constant(b.values, XRT_I64, (scalar)(ASSERTION_HOLDS + 1));
  stage_store store = {
      .tensor = l->flags,
      .offset = table_get(&l->flag_offsets, n->id),
      .value = value_binary(b.values, OP_MAX, element(&b, n->in[1], &index, NULL), least),
      .guard = value_binary(b.values, OP_XOR, ok, value_constant(b.values, XRT_BOOL, true))};
  vec_push(l->plan->arena, &b.stage->stores, store);
  note_node(&b, n);
  plan_add_launch(l->plan, block, b.stage);
}

void lower_assertions(lowering *l, ir_nodes *assertions, plan_block *block) {
  arena scratch = arena_scratch(l->plan->arena);
  vec_each (n, *assertions) lower_assertion(l, *n, block, &scratch);
  arena_free(&scratch);
  assertions->n = 0;
}

// Late sizes and calls

void lower_late_size(lowering *l, const ir_node *n, plan_block *block) {
  plan_step step = {.kind = PLAN_DEFINE, .source = tensor_of(l, n->in[0]), .node = n};
  add_step(l, block, step);
}

void lower_call(lowering *l, const ir_node *n, tensor *const *results, plan_block *block) {
  const ir_callee *callee = n->data;
  arena *a = l->plan->arena;
  if (callee->has_effect) lower_raise(l, block);
  plan_step call = {.kind = PLAN_CALL, .node = n};
  for (size_t i = 0; i < n->n_in; i++) vec_push(a, &call.tensors, tensor_of(l, n->in[i]));
  for (size_t i = 0; i < n->type->n_parts; i++) {
    vec_push(a, &call.tensors, results[i]);
    if (!callee->aliases || callee->aliases[i] < 0) continue;
    tensor **operand = &call.tensors.at[callee->aliases[i]];
    add_step(l, block, (plan_step){.kind = PLAN_COPY, .source = *operand, .target = results[i]});
    *operand = results[i];
  }
  add_step(l, block, call);
}

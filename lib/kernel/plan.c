#include "kernel/plan.h"

void plan_init(plan *p, ir_graph *g) {
  *p = (plan){.graph = g, .arena = &g->arena, .values = {.interned = {.arena = &g->arena}}};
}

tensor *plan_add_tensor(plan *p, tensor prototype) {
  prototype.id = (uint32_t)p->tensors.n;
  tensor *t = arena_copy(p->arena, &prototype, sizeof prototype);
  vec_push(p->arena, &p->tensors, t);
  if (t->kind == TENSOR_CONSTANT) p->constant_bytes += (double)tensor_bytes(t)->value;
  return t;
}

plan_step plan_launch(plan *p, stage_list stages) {
  kernel *k = arena_new(p->arena, kernel, 1);
  k->stages = stages;
  return (plan_step){.kind = PLAN_LAUNCH, .kernel = k};
}

void plan_add_launch(plan *p, plan_block *block, stage *s) {
  stage_list alone = {0};
  vec_push(p->arena, &alone, s);
  vec_push(p->arena, block, plan_launch(p, alone));
}

stage *plan_split_epilogue(plan *p, stage *fold, const value *result, ir_sizes order) {
  expr_pool *exprs = &p->graph->exprs;
  const expr *offset = stage_flat_index(exprs, &order);
  tensor *results =
      plan_add_tensor(p, (tensor){.dtype = result->dtype,
                                  .count = stage_points(exprs, &order, order.n),
                                  .loop_depth = fold->stores.at[0].tensor->loop_depth});
  table replaced = {.arena = p->arena};
  table_put(&replaced, result->id, value_load(&p->values, results, offset, NULL));
  stage map = *fold;
  map.kind = STAGE_MAP, map.monoid = OP_COUNT, map.inner.n = 0, map.states.n = 0;
  map.nodes = (ir_nodes){0};
  stage *epilogue =
      stage_rewrite(&p->values, &map, &(expr_substitution){{.arena = p->arena}}, replaced);
  fold->stores.n = 1;
  fold->stores.at[0] = (stage_store){results, offset, result, NULL};
  fold->axes = order;
  fold->masks = (table){.arena = fold->masks.arena};
  return epilogue;
}

static bool has_static_extents(const ir_sizes *axes) {
  for (int i = 0; i < axes->n; i++)
    if (!expr_is_constant(axes->at[i]->limit)) return false;
  return true;
}

bool plan_can_prepare(const stage *s) {
  if (s->stays_in_call) return false;
  if (s->scratch.n || !has_static_extents(&s->axes) || !has_static_extents(&s->inner)) return false;
  access_list accesses = stage_accesses(s);
  vec_each (a, accesses) {
    if (a->writes ? !expr_is_constant(a->tensor->count) : !tensor_is_fixed(a->tensor)) return false;
  }
  table seen = {.arena = s->masks.arena};
  expr_list indices = stage_indices(s), parts = {0};
  vec_each (index, indices) expr_collect(*index, &seen, &parts);
  vec_each (part, parts)
    if ((*part)->kind == EXPR_SYMBOL && !(*part)->has_index) return false;
  return true;
}

void plan_prepare(plan *p, stage *s) {
  vec_each (store, s->stores) {
    store->tensor->kind = TENSOR_PREPARED;
    store->tensor->loop_depth = 0;
  }
  vec_push(p->arena, &p->setup, s);
}

static void each_block(plan *p, plan_block *block, void (*visit)(plan *, plan_block *, void *),
                       void *context) {
  vec_each (step, *block)
    vec_each (inner, step->blocks) each_block(p, inner, visit, context);
  visit(p, block, context);
}

void plan_each_block(plan *p, void (*visit)(plan *, plan_block *, void *), void *context) {
  each_block(p, &p->steps, visit, context);
}

void plan_step_tensors(const plan_step *step, bool nested, arena *a, tensor_list *out) {
  if (step->source) vec_push(a, out, tensor_find(step->source));
  if (step->target) vec_push(a, out, tensor_find(step->target));
  vec_each (t, step->tensors) vec_push(a, out, tensor_find(*t));
  for (size_t i = 0; step->kernel && i < step->kernel->stages.n; i++) {
    tensor_list tensors = stage_tensors(step->kernel->stages.at[i]);
    vec_each (t, tensors) vec_push(a, out, *t);
  }
  for (size_t i = 0; nested && i < step->blocks.n; i++)
    vec_each (inner, step->blocks.at[i]) plan_step_tensors(inner, true, a, out);
}

size_t *plan_count_touches(const plan *p, arena *a) {
  size_t *touches = arena_new(a, size_t, p->tensors.n);
  tensor_list all = {0};
  vec_each (step, p->steps) plan_step_tensors(step, true, a, &all);
  vec_each (t, all) touches[(*t)->id]++;
  return touches;
}

static double guess(const expr *e, int depth) {
  enum { MIDDLING = 64, DEEPEST = 8 };
  if (e->kind == EXPR_SYMBOL || depth == DEEPEST)
    return (double)max_i64(e->min, min_i64(e->max, MIDDLING));
  double result = e->kind == EXPR_PRODUCT ? 1 : (double)e->value, in[3] = {0};
  for (size_t i = 0; i < e->n; i++) {
    double x = in[i % 3] = guess(e->in[i], depth + 1);
    result = e->kind == EXPR_SUM ? result + x * (double)e->coefficients[i] : result * x;
  }
  switch (e->kind) {
  case EXPR_FLOORDIV: return in[1] != 0 ? in[0] / in[1] : 0;
  case EXPR_MOD: return in[1] / 2;
  case EXPR_MIN: return in[0] < in[1] ? in[0] : in[1];
  case EXPR_MAX: return in[0] > in[1] ? in[0] : in[1];
  case EXPR_SELECT: return in[0] >= 0 ? in[1] : in[2];
  default: return result;
  }
}

double plan_guess(const expr *size) { return guess(size, 0); }

const char *plan_step_name(plan_step_kind kind) {
  static const char *const names[] = {"launch", "copy",        "fill",  "loop", "branch",
                                      "check",  "define size", "raise", "call", "swap"};
  return names[kind];
}

static void print_block(text *t, const plan_block *block) {
  vec_each (step, *block) {
    text_add(t, "%s", plan_step_name(step->kind));
    if (step->source) text_add(t, " t%u", tensor_find(step->source)->id);
    if (step->target) text_add(t, " to t%u", tensor_find(step->target)->id);
    vec_each (each, step->tensors) text_add(t, " t%u", tensor_find(*each)->id);
    if (step->kernel && step->kernel->rows)
      text_add(t, " rows %s", expr_string(step->kernel->rows));
    text_add(t, "\n");
    if (step->kernel)
      vec_each (s, step->kernel->stages) stage_print(t, *s);
    vec_each (inner, step->blocks) {
      text_add(t, "{\n");
      print_block(t, inner);
      text_add(t, "}\n");
    }
  }
}

void plan_print(text *t, const plan *p) {
  vec_each (s, p->setup) {
    text_add(t, "setup\n");
    stage_print(t, *s);
  }
  print_block(t, &p->steps);
}

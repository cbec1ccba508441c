// Fusion gives each stored node a stage. Neighbouring maps over one shape can share theirs, if the
// second reads what the first stores only at the same point: it then takes the value from a
// register, and a tensor that nothing else reads is never stored.
#include "passes/passes.h"

enum { MOST_VALUES = 128, MOST_TENSORS = 16 };

typedef struct merger {
  plan *plan;
  arena scratch;
  size_t *touches; // by tensor id: how many stages and other steps touch it
} merger;

static stage *lone_map(const plan_step *step) {
  stage *s = step->kernel && step->kernel->stages.n == 1 ? step->kernel->stages.at[0] : NULL;
  if (!s || s->kind != STAGE_MAP) return NULL;
  vec_each (store, s->stores) {
    // A store that does not fill its tensor in order is part of an update, or of a slice.
    if (store->guard || store->offset != stage_flat_index(store->offset->pool, &s->axes) ||
        store->tensor->count != stage_points(store->offset->pool, &s->axes, s->axes.n))
      return NULL;
  }
  return s;
}

static const stage_store *store_of(const stage *s, const tensor *t) {
  vec_each (store, s->stores)
    if (store->tensor == t) return store;
  return NULL;
}

// `second` at the axes of `first`, and with its values. NULL if it needs them from other points.
static stage *continuation(merger *m, const stage *first, const stage *second) {
  expr_substitution same_point = {{.arena = &m->scratch}};
  for (int i = 0; i < first->axes.n; i++) {
    if (first->axes.at[i]->limit != second->axes.at[i]->limit) return NULL;
    expr_substitution_add(&same_point, second->axes.at[i], first->axes.at[i]);
  }
  table forwarded = {.arena = &m->scratch};
  value_list values = stage_values(second);
  vec_each (v, values) {
    const stage_store *store = (*v)->tensor ? store_of(first, (*v)->tensor) : NULL;
    if (store && expr_substitute(&same_point, (*v)->index) != store->offset) return NULL;
    if (store) table_put(&forwarded, (*v)->id, store->value);
  }
  return stage_rewrite(&m->plan->values, second, &same_point, forwarded);
}

static void count_touches(merger *m, const stage *s, int change) {
  tensor_list tensors = stage_tensors(s);
  vec_each (t, tensors) m->touches[(*t)->id] += (size_t)change;
}

static bool merge(merger *m, stage *first, const stage *second) {
  if (!first || !second || first->axes.n != second->axes.n ||
      stage_values(first).n + stage_values(second).n > MOST_VALUES ||
      stage_tensors(first).n + stage_tensors(second).n > MOST_TENSORS)
    return false;
  const stage *rest = continuation(m, first, second);
  if (!rest) return false;
  arena *a = m->plan->arena;
  count_touches(m, first, -1);
  count_touches(m, second, -1);
  vec_each (binding, rest->bindings) vec_push(a, &first->bindings, *binding);
  vec_each (n, rest->nodes) vec_push(a, &first->nodes, *n);
  size_t kept = 0;
  vec_each (store, first->stores)
    if (m->touches[store->tensor->id]) first->stores.at[kept++] = *store;
  first->stores.n = kept;
  vec_each (store, rest->stores) vec_push(a, &first->stores, *store);
  count_touches(m, first, 1);
  return true;
}

static void merge_in_block(plan *p, plan_block *block, void *context) {
  (void)p;
  size_t kept = 0;
  vec_each (step, *block)
    if (!kept || !merge(context, lone_map(&block->at[kept - 1]), lone_map(step)))
      block->at[kept++] = *step;
  block->n = kept;
}

xrt_error *merge_maps(plan *p) {
  merger m = {.plan = p, .scratch = arena_scratch(p->arena)};
  m.touches = plan_count_touches(p, &m.scratch);
  plan_each_block(p, merge_in_block, &m);
  arena_free(&m.scratch);
  return NULL;
}

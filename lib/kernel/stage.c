#include "kernel/stage.h"

static arena *arena_of(const stage *s) { return s->masks.arena; }

stage *stage_new(arena *a, stage_kind kind) {
  return arena_copy(a, &(stage){.kind = kind, .monoid = OP_COUNT, .masks = {.arena = a}},
                    sizeof(stage));
}

// Axes

const expr *stage_add_axis(ir_sizes *axes, const expr *extent) {
  if (expr_is(extent, 1)) return expr_constant(extent->pool, 0);
  const char *name = arena_format(extent->pool->arena, "i%u", extent->pool->count);
  return axes->at[axes->n++] = expr_index(name, extent);
}

const expr *stage_points(expr_pool *pool, const ir_sizes *axes, int count) {
  const expr *points = expr_constant(pool, 1);
  for (int i = 0; i < count; i++) points = expr_mul(points, axes->at[i]->limit);
  return points;
}

const expr *stage_has_points(expr_pool *pool, const ir_sizes *axes, int first) {
  const expr *least = NULL;
  for (int i = first; i < axes->n; i++) {
    const expr *extent = axes->at[i]->limit;
    if (extent->min <= 0) least = least ? expr_min(least, extent) : extent;
  }
  return least ? expr_offset(least, -1) : expr_constant(pool, 0);
}

const expr *stage_useful_extent(const stage *s, const expr *axis) {
  enum { HARMLESS = 4096 };
  if (axis->limit->max <= HARMLESS) return axis->limit;
  int place = __builtin_ctzll(stage_axis_bit(s, axis));
  const ir_sizes *list = place < IR_LIST_CAPACITY ? &s->axes : &s->inner;
  return expr_select(stage_has_points(axis->pool, list, place % IR_LIST_CAPACITY + 1), axis->limit,
                     expr_constant(axis->pool, 0));
}

const expr *stage_flat_index(expr_pool *pool, const ir_sizes *axes) {
  const expr *flat = expr_constant(pool, 0);
  for (int i = 0; i < axes->n; i++)
    flat = expr_add(expr_mul(flat, axes->at[i]->limit), axes->at[i]);
  return flat;
}

void stage_unflatten(expr_substitution *s, const ir_sizes *axes, int count, const expr *flat) {
  for (int i = count - 1; i >= 0; i--) {
    const expr *axis = axes->at[i];
    expr_substitution_add(s, axis, i ? expr_mod(flat, axis->limit) : flat);
    if (i) flat = expr_floordiv(flat, axis->limit);
  }
}

// Walks

const value *stage_bound_value(const stage *s, const expr *symbol) {
  vec_each (binding, s->bindings)
    if (binding->symbol == symbol) return binding->value;
  return NULL;
}

// Passes ask these questions of a stage many times over, and only the answers stay in its arena.
typedef struct walk {
  const stage *stage;
  table seen;
  value_list values;
} walk;

static void visit(walk *w, const value *v);

static void visit_bindings(walk *w, const expr *index) {
  vec_each (binding, w->stage->bindings) {
    if (expr_mentions(index, binding->symbol)) visit(w, binding->value);
  }
}

static void visit(walk *w, const value *v) {
  if (!v || table_get(&w->seen, v->id)) return;
  table_put(&w->seen, v->id, v);
  for (size_t i = 0; i < v->n_in; i++) visit(w, v->in[i]);
  if (v->index) visit_bindings(w, v->index);
  vec_push(w->seen.arena, &w->values, v);
}

static value_list walk_values(const stage *s, const value *only, arena *a) {
  walk w = {.stage = s, .seen = {.arena = a}};
  visit(&w, only ? only : s->less);
  for (size_t i = 0; !only && i < s->states.n; i++) {
    visit(&w, s->states.at[i].start);
    visit(&w, s->states.at[i].next);
  }
  for (size_t i = 0; !only && i < s->stores.n; i++) {
    visit_bindings(&w, s->stores.at[i].offset);
    visit(&w, s->stores.at[i].guard);
    visit(&w, s->stores.at[i].value);
  }
  return w.values;
}

static access_list walk_accesses(const stage *s, arena *a) {
  access_list accesses = {0};
  value_list values = walk_values(s, NULL, a);
  vec_each (v, values) {
    if ((*v)->kind == VALUE_LOAD)
      vec_push(a, &accesses, (tensor_access){tensor_find((*v)->tensor), (*v)->index, false});
  }
  vec_each (store, s->stores)
    vec_push(a, &accesses, (tensor_access){tensor_find(store->tensor), store->offset, true});
  vec_each (store, s->scratch)
    vec_push(a, &accesses, (tensor_access){tensor_find(store->tensor), store->offset, true});
  return accesses;
}

// Moves a list to the stage's arena, and frees the one that it was made in.
#define KEEP_ONLY(s, list, scratch)                                                                \
  do {                                                                                             \
    (list).at = arena_copy(arena_of(s), (list).at, (list).n * sizeof *(list).at);                  \
    (list).capacity = (list).n;                                                                    \
    arena_free(scratch);                                                                           \
  } while (0)

value_list stage_values_of(const stage *s, const value *v) {
  arena scratch = arena_scratch(arena_of(s));
  value_list values = walk_values(s, v, &scratch);
  KEEP_ONLY(s, values, &scratch);
  return values;
}

value_list stage_values(const stage *s) { return stage_values_of(s, NULL); }

binding_list stage_bindings_of(const stage *s, const value *v) {
  binding_list bindings = {0};
  value_list values = stage_values_of(s, v);
  vec_each (each, values)
    vec_each (binding, s->bindings)
      if (binding->value == *each) vec_push(arena_of(s), &bindings, *binding);
  return bindings;
}

access_list stage_accesses(const stage *s) {
  arena scratch = arena_scratch(arena_of(s));
  access_list accesses = walk_accesses(s, &scratch);
  KEEP_ONLY(s, accesses, &scratch);
  return accesses;
}

tensor_list stage_tensors(const stage *s) {
  arena scratch = arena_scratch(arena_of(s));
  tensor_list tensors = {0};
  table seen = {.arena = &scratch};
  access_list accesses = walk_accesses(s, &scratch);
  vec_each (a, accesses) {
    if (table_get(&seen, a->tensor->id)) continue;
    table_put(&seen, a->tensor->id, a->tensor);
    vec_push(&scratch, &tensors, a->tensor);
  }
  KEEP_ONLY(s, tensors, &scratch);
  return tensors;
}

bool stage_writes(const stage *s, const tensor *t) {
  vec_each (store, s->stores)
    if (tensor_find(store->tensor) == t) return true;
  vec_each (store, s->scratch)
    if (tensor_find(store->tensor) == t) return true;
  return false;
}

expr_list stage_indices(const stage *s) {
  expr_list indices = {0};
  value_list values = stage_values(s);
  vec_each (v, values)
    if ((*v)->index) vec_push(arena_of(s), &indices, (*v)->index);
  vec_each (store, s->stores) vec_push(arena_of(s), &indices, store->offset);
  vec_each (store, s->scratch) vec_push(arena_of(s), &indices, store->offset);
  return indices;
}

// Substitution

typedef struct copier {
  value_pool *pool;
  expr_substitution *substitution;
  table copies;
} copier;

static const value *copy_value(copier *c, const value *v) {
  const value *copy = v ? table_get(&c->copies, v->id) : NULL;
  if (!v || copy) return copy;
  value changed = *v;
  for (size_t i = 0; i < v->n_in; i++) changed.in[i] = copy_value(c, v->in[i]);
  if (v->index) changed.index = expr_substitute(c->substitution, v->index);
  copy = value_make(c->pool, changed);
  table_put(&c->copies, v->id, copy);
  return copy;
}

static stage_store copy_store(copier *c, const stage_store *store) {
  const value *guard = copy_value(c, store->guard);
  return (stage_store){store->tensor,
                       expr_recombine(expr_substitute(c->substitution, store->offset)),
                       copy_value(c, store->value), guard && value_is(guard, true) ? NULL : guard};
}

stage *stage_substitute(value_pool *pool, const stage *s, expr_substitution *substitution) {
  return stage_rewrite(pool, s, substitution, (table){.arena = substitution->results.arena});
}

stage *stage_rewrite(value_pool *pool, const stage *s, expr_substitution *substitution,
                     table replaced) {
  arena *a = arena_of(s);
  copier c = {pool, substitution, replaced};
  stage *copy = stage_new(a, s->kind);
  copy->axes = s->axes;
  copy->inner = s->inner;
  copy->step_stores = s->step_stores;
  copy->monoid = s->monoid;
  copy->last_axis_collides = s->last_axis_collides;
  copy->stays_in_call = s->stays_in_call;
  copy->nodes = s->nodes;
  copy->purpose = s->purpose;
  copy->less = copy_value(&c, s->less);
  vec_each (state, s->states) {
    vec_push(a, &copy->states,
             (stage_state){copy_value(&c, state->start), copy_value(&c, state->next)});
  }
  vec_each (binding, s->bindings)
    vec_push(a, &copy->bindings, (stage_binding){binding->symbol, copy_value(&c, binding->value)});
  vec_each (store, s->scratch) vec_push(a, &copy->scratch, copy_store(&c, store));
  vec_each (store, s->stores) {
    stage_store changed = copy_store(&c, store);
    if (!changed.guard || !value_is(changed.guard, false)) vec_push(a, &copy->stores, changed);
  }
  return copy;
}

// Dependence on axes

uint64_t stage_axis_bit(const stage *s, const expr *axis) {
  for (int i = 0; i < s->axes.n; i++)
    if (s->axes.at[i] == axis) return UINT64_C(1) << i;
  for (int i = 0; i < s->inner.n; i++)
    if (s->inner.at[i] == axis) return UINT64_C(1) << (IR_LIST_CAPACITY + i);
  return 0;
}

static uint64_t remember_mask(stage *s, const void *of, uint64_t mask) {
  table_put(&s->masks, (uintptr_t)of, arena_copy(arena_of(s), &mask, sizeof mask));
  return mask;
}

uint64_t stage_axes_of_index(stage *s, const expr *index) {
  if (!index->has_index) return 0;
  const uint64_t *known = table_get(&s->masks, (uintptr_t)index);
  if (known) return *known;
  const value *bound = index->kind == EXPR_SYMBOL ? stage_bound_value(s, index) : NULL;
  uint64_t mask = bound ? stage_axes_of(s, bound) : stage_axis_bit(s, index);
  for (size_t i = 0; i < index->n; i++) mask |= stage_axes_of_index(s, index->in[i]);
  return remember_mask(s, index, mask);
}

uint64_t stage_axes_of(stage *s, const value *v) {
  const uint64_t *known = table_get(&s->masks, (uintptr_t)v);
  if (known) return *known;
  uint64_t mask = v->index ? stage_axes_of_index(s, v->index) : 0;
  if (v->kind == VALUE_STATE) mask = (UINT64_C(1) << s->axes.n) - 1;
  for (size_t i = 0; i < v->n_in; i++) mask |= stage_axes_of(s, v->in[i]);
  return remember_mask(s, v, mask);
}

const expr *stage_stride(stage *s, const expr *index, const expr *axis) {
  uint64_t bit = stage_axis_bit(s, axis);
  if (!(stage_axes_of_index(s, index) & bit)) return expr_constant(index->pool, 0);
  vec_each (binding, s->bindings) {
    if ((stage_axes_of(s, binding->value) & bit) && expr_mentions(index, binding->symbol))
      return NULL;
  }
  return expr_coefficient(index, axis);
}

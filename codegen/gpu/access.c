#include "codegen/gpu/access.h"

#include "codegen/shared/simt.h"
#include "kernel/cost.h"

enum {
  LARGEST_BODY = 1200,   // instructions, over all lanes
  SHORTEST_TO_TILE = 16, // along a shorter axis, most of a tile would be idle
  MOST_TILES = 3,
};

static arena *arena_of(const stage *s) { return s->masks.arena; }

ir_sizes axes_from(const ir_sizes *axes, int first) {
  ir_sizes rest = {0};
  for (int i = first; i < axes->n; i++) rest.at[rest.n++] = axes->at[i];
  return rest;
}

const expr *points_of(const stage *s, const ir_sizes *axes) {
  return stage_points(s->stores.at[0].offset->pool, axes, axes->n);
}

static bool is_adjacent(const expr *stride) {
  return stride && (expr_is(stride, 1) || expr_is(stride, -1));
}

int coalescing(stage *s, value_list values, const expr *axis) {
  int score = 0;
  vec_each (v, values) {
    if ((*v)->kind != VALUE_LOAD) continue;
    const expr *stride = stage_stride(s, (*v)->index, axis);
    score += is_adjacent(stride) ? 1 : stride && expr_is(stride, 0) ? 0 : -2;
  }
  return score;
}

// Widening

typedef struct widener {
  stage *stage;
  const expr *axis, *rows;
  widening result;
} widener;

static bool is_dense(const widener *w, const expr *offset, const value *guard) {
  const expr *stride = stage_stride(w->stage, offset, w->axis);
  uint64_t bit = stage_axis_bit(w->stage, w->axis);
  return stride && expr_is(stride, 1) && !(guard && (stage_axes_of(w->stage, guard) & bit));
}

// Returns false if the size is known not to be a multiple.
static bool require_multiple(const widener *w, const expr *size, expr_list *multiples) {
  if (expr_divide_exactly(size, expr_constant(size->pool, w->result.lanes))) return true;
  vec_push(arena_of(w->stage), multiples, size);
  return !expr_is_constant(size);
}

// The factors of a term that are sizes.
static const expr *size_factor(const expr *term) {
  if (!term->has_index) return term;
  const expr *size = expr_constant(term->pool, 1);
  for (size_t i = 0; term->kind == EXPR_PRODUCT && i < term->n; i++)
    if (!term->in[i]->has_index) size = expr_mul(size, term->in[i]);
  return size;
}

// Tensors are aligned, so an access is if each term of its offset is a multiple of the lanes.
static bool can_align(widener *w, tensor *t, const expr *offset) {
  const expr *rest = expr_sub(offset, w->axis);
  bool is_sum = rest->kind == EXPR_SUM;
  const expr *fixed = expr_constant(rest->pool, is_sum ? rest->value : 0);
  expr_list multiples = w->result.multiples;
  for (size_t i = 0; i < (is_sum ? rest->n : 1); i++) {
    const expr *term = is_sum ? rest->in[i] : rest;
    const expr *size = expr_scale(size_factor(term), is_sum ? rest->coefficients[i] : 1);
    if (!term->has_index)
      fixed = expr_add(fixed, size);
    else if (!require_multiple(w, size, &multiples))
      return false;
  }
  t = tensor_find(t);
  if (t->is_local && !require_multiple(w, expr_divide_exactly(t->count, w->rows), &multiples))
    return false;
  if (!require_multiple(w, fixed, &multiples)) return false;
  w->result.multiples = multiples;
  return true;
}

static bool is_dense_load(const widener *w, const value *v) {
  return v->kind == VALUE_LOAD && is_dense(w, v->index, v->n_in ? v->in[0] : NULL);
}

// Enough that the widest dense type fills an access.
static int choose_lanes(const widener *w, value_list values, bool with_stores) {
  int64_t widest = 1, cost = cost_of_values(values);
  vec_each (v, values)
    if (is_dense_load(w, *v)) widest = max_i64(widest, dtype_of((*v)->dtype)->bytes);
  vec_each (store, w->stage->stores)
    if (with_stores) widest = max_i64(widest, dtype_of(store->tensor->dtype)->bytes);
  int lanes = (int)(WIDEST_ACCESS / widest);
  while (lanes > 1 && (lanes > w->axis->limit->max || lanes * cost > LARGEST_BODY)) lanes /= 2;
  return lanes;
}

widening widen(stage *s, value_list values, bool with_stores, const expr *axis, const expr *rows) {
  const widening narrow = {.lanes = 1};
  if (!axis) return narrow;
  widener w = {s, axis, rows, narrow};
  w.result.lanes = choose_lanes(&w, values, with_stores);
  if (w.result.lanes == 1) return narrow;
  vec_each (v, values) {
    if (is_dense_load(&w, *v) && can_align(&w, (*v)->tensor, (*v)->index))
      vec_push(arena_of(s), &w.result.loads, *v);
  }
  size_t wide = w.result.loads.n;
  if (with_stores) w.result.stores = arena_new(arena_of(s), bool, s->stores.n);
  for (size_t i = 0; with_stores && i < s->stores.n; i++) {
    const stage_store *store = &s->stores.at[i];
    wide += w.result.stores[i] =
        is_dense(&w, store->offset, store->guard) && can_align(&w, store->tensor, store->offset);
  }
  return wide ? w.result : narrow;
}

// Transposition

static value_list loads_across(stage *s, value_list values, const expr *axis) {
  value_list loads = {0};
  vec_each (v, values) {
    if ((*v)->kind != VALUE_LOAD || loads.n == MOST_TILES) continue;
    const expr *along_last = stage_stride(s, (*v)->index, last_axis(&s->axes));
    if (along_last && !is_adjacent(along_last) && !expr_is(along_last, 0) &&
        is_adjacent(stage_stride(s, (*v)->index, axis)))
      vec_push(arena_of(s), &loads, *v);
  }
  return loads;
}

transposition find_transposition(stage *s) {
  if (s->kind != STAGE_MAP || s->axes.n < 2 || last_axis(&s->axes)->limit->max < SHORTEST_TO_TILE)
    return (transposition){0};
  value_list values = stage_values(s);
  for (int i = s->axes.n - 2; i >= 0; i--) {
    if (s->axes.at[i]->limit->max < SHORTEST_TO_TILE) continue;
    value_list loads = loads_across(s, values, s->axes.at[i]);
    if (loads.n) return (transposition){s->axes.at[i], loads};
  }
  return (transposition){0};
}

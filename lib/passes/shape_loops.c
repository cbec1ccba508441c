#include "passes/passes.h"

enum {
  MOST_PIECES = 16,
  SHORTEST_TO_CUT = 64, // a shorter loop is better off with its conditions
};

static expr_substitution replacing(plan *p, const expr *axis, const expr *by) {
  expr_substitution s = {{.arena = p->arena}};
  expr_substitution_add(&s, axis, by);
  return s;
}

// Puts `with` in the place of `count` axes.
static void splice(ir_sizes *axes, int at, int count, const ir_sizes *with) {
  ir_sizes old = *axes;
  axes->n = at;
  for (int i = 0; i < with->n; i++) axes->at[axes->n++] = with->at[i];
  for (int i = at + count; i < old.n; i++) axes->at[axes->n++] = old.at[i];
}

static ir_sizes *list_of(stage *s, bool inner) { return inner ? &s->inner : &s->axes; }

// Cutting: where a test flips at a known point of an axis, each side gets a stage without it.

// The first index of `axis` at which the test `index >= 0` has flipped, or NULL.
static const expr *flip_point(const expr *index, const expr *axis) {
  const expr *slope = expr_coefficient(index, axis);
  if (!slope || (!expr_is(slope, 1) && !expr_is(slope, -1))) return NULL;
  const expr *rest = expr_sub(index, expr_mul(slope, axis));
  const expr *point = slope->value == 1 ? expr_scale(rest, -1) : expr_offset(rest, 1);
  bool inside =
      !point->has_index && expr_proves_nonnegative(point) && expr_proves_le(point, axis->limit);
  return inside ? point : NULL;
}

static const expr *find_flip(value_list values, const expr *axis) {
  vec_each (v, values) {
    const expr *point = (*v)->kind == VALUE_TEST ? flip_point((*v)->index, axis) : NULL;
    if (point) return point;
  }
  return NULL;
}

static const expr *find_cut(const stage *s, int *position) {
  if (s->kind != STAGE_MAP && s->kind != STAGE_FOLD) return NULL;
  for (*position = 0; *position < s->axes.n; ++*position) {
    const expr *axis = s->axes.at[*position], *point = NULL;
    vec_each (store, s->stores) {
      if (store->guard && !point) point = find_flip(stage_values_of(s, store->guard), axis);
    }
    if (!point && *position == s->axes.n - 1 && axis->limit->max >= SHORTEST_TO_CUT)
      point = find_flip(stage_values(s), axis);
    if (point) return point;
  }
  return NULL;
}

static stage *piece(plan *p, const stage *s, int position, const expr *begin, const expr *end) {
  ir_sizes narrower = {0};
  const expr *index = expr_add(begin, stage_add_axis(&narrower, expr_sub(end, begin)));
  expr_substitution shift = replacing(p, s->axes.at[position], index);
  stage *result = stage_substitute(&p->values, s, &shift);
  splice(&result->axes, position, 1, &narrower);
  return result;
}

static void cut(plan *p, stage *s, int *cuts_left, stage_list *out) {
  int position;
  const expr *point = *cuts_left > 0 && s->stores.n ? find_cut(s, &position) : NULL;
  if (!point) {
    if (s->stores.n) vec_push(p->arena, out, s);
    return;
  }
  --*cuts_left;
  cut(p, piece(p, s, position, expr_constant(point->pool, 0), point), cuts_left, out);
  cut(p, piece(p, s, position, point, s->axes.at[position]->limit), cuts_left, out);
}

// Splitting: an axis that is divided by a factor of its extent becomes two, and needs no division.

static const expr *find_divisor(const expr_list *parts, const expr *axis) {
  vec_each (each, *parts) {
    const expr *e = *each;
    if ((e->kind != EXPR_FLOORDIV && e->kind != EXPR_MOD) || e->in[0] != axis) continue;
    if (e->in[1] != axis->limit && expr_divide_exactly(axis->limit, e->in[1])) return e->in[1];
  }
  return NULL;
}

// NULL if there is nothing to split.
static stage *split_one(plan *p, stage *s, bool inner) {
  const ir_sizes *axes = list_of(s, inner);
  expr_list indices = stage_indices(s), parts = {0};
  table seen = {.arena = p->arena};
  vec_each (index, indices) expr_collect(*index, &seen, &parts);
  for (int i = 0; axes->n < IR_MAX_RANK && i < axes->n; i++) {
    const expr *axis = axes->at[i], *divisor = find_divisor(&parts, axis);
    if (!divisor) continue;
    ir_sizes two = {0};
    stage_add_axis(&two, expr_divide_exactly(axis->limit, divisor));
    stage_add_axis(&two, divisor);
    expr_substitution digits = replacing(p, axis, stage_flat_index(axis->pool, &two));
    stage *result = stage_substitute(&p->values, s, &digits);
    splice(list_of(result, inner), i, 1, &two);
    return result;
  }
  return NULL;
}

// Merging: neighbouring axes that every index walks as one become one.

static bool walk_as_one(const expr_list *indices, const expr *outer, const expr *inner) {
  vec_each (index, *indices) {
    const expr *slow = expr_coefficient(*index, outer), *fast = expr_coefficient(*index, inner);
    if (!slow || !fast || slow != expr_mul(fast, inner->limit)) return false;
  }
  return true;
}

static stage *merge_axes(plan *p, stage *s, bool inner) {
  expr_list indices = stage_indices(s);
  expr_substitution merged = {{.arena = p->arena}};
  ir_sizes axes = *list_of(s, inner), fewer = {0};
  for (int first = 0, last = 0; first < axes.n; first = ++last) {
    const expr *extent = axes.at[first]->limit;
    for (; last + 1 < axes.n && walk_as_one(&indices, axes.at[last], axes.at[last + 1]); last++) {
      expr_substitution_add(&merged, axes.at[last], expr_constant(extent->pool, 0));
      extent = expr_mul(extent, axes.at[last + 1]->limit);
    }
    if (first == last)
      fewer.at[fewer.n++] = axes.at[first];
    else
      expr_substitution_add(&merged, axes.at[last], stage_add_axis(&fewer, extent));
  }
  if (fewer.n == axes.n) return s;
  s = stage_substitute(&p->values, s, &merged);
  *list_of(s, inner) = fewer;
  return s;
}

stage *merge_inner_axes(plan *p, stage *s) { return merge_axes(p, s, true); }

static stage *reshape_axes(plan *p, stage *s) {
  if (s->kind == STAGE_SCATTER || s->kind == STAGE_SORT) return s;
  for (int inner = 0; inner < 2; inner++) {
    for (stage *split; (split = split_one(p, s, inner));) s = split;
    s = merge_axes(p, s, inner);
  }
  return s;
}

static stage_list shape_stages(plan *p, stage_list stages) {
  if (plan_is_starved(p)) return stages;
  stage_list pieces = {0};
  vec_each (s, stages) cut(p, *s, &(int){MOST_PIECES - 1}, &pieces);
  vec_each (s, pieces) *s = reshape_axes(p, *s);
  return pieces;
}

static void shape_block(plan *p, plan_block *block, void *context) {
  (void)context;
  size_t kept = 0;
  vec_each (step, *block) {
    if (step->kernel) step->kernel->stages = shape_stages(p, step->kernel->stages);
    if (!step->kernel || step->kernel->stages.n) block->at[kept++] = *step;
  }
  block->n = kept;
}

xrt_error *shape_loops(plan *p) {
  p->setup = shape_stages(p, p->setup);
  plan_each_block(p, shape_block, NULL);
  return NULL;
}

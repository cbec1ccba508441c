#include "codegen/shared/body.h"

static const cg_value none = {0};

body body_open(cg *g, stage *s, arena *a) {
  table *inputs = arena_copy(a, &(table){.arena = a}, sizeof *inputs);
  return (body){.g = g, .stage = s, .arena = a, .inputs = inputs, .lanes = 1, .emitted = *inputs};
}

void body_set_size(body *b, const expr *symbol, cg_value size) {
  table_put(b->inputs, (uintptr_t)symbol, arena_copy(b->arena, &size, sizeof size));
}

void body_set_tensor(body *b, const tensor *t, cg_array array) {
  table_put(b->inputs, (uintptr_t)t, arena_copy(b->arena, &array, sizeof array));
}

cg_array body_tensor(const body *b, tensor *t) {
  return *(const cg_array *)table_get(b->inputs, (uintptr_t)tensor_find(t));
}

expr_list body_size_symbols(const stage *s, arena *a) {
  expr_list indices = stage_indices(s), parts = {0}, symbols = {0};
  table seen = {.arena = a};
  vec_each (index, indices) expr_collect(*index, &seen, &parts);
  for (int i = 0; i < s->axes.n; i++) expr_collect(s->axes.at[i]->limit, &seen, &parts);
  for (int i = 0; i < s->inner.n; i++) expr_collect(s->inner.at[i]->limit, &seen, &parts);
  vec_each (e, parts)
    if ((*e)->kind == EXPR_SYMBOL && !(*e)->has_index) vec_push(a, &symbols, *e);
  return symbols;
}

body *body_fork(const body *b) {
  body *copy = arena_copy(b->arena, b, sizeof *b);
  copy->emitted = (table){.arena = b->arena};
  return copy;
}

static int axis_number(const body *b, const expr *axis) {
  return __builtin_ctzll(stage_axis_bit(b->stage, axis));
}

body *body_at(const body *b, const expr *axis, cg_value index) {
  body *copy = body_fork(b);
  copy->axes[axis_number(b, axis)] = index;
  return copy;
}

body *body_with_states(const body *b, const cg_value *states) {
  body *copy = body_fork(b);
  copy->states = states;
  return copy;
}

static cg_value remember(body *b, uintptr_t key, cg_value v) {
  table_put(&b->emitted, key, arena_copy(b->arena, &v, sizeof v));
  return v;
}

void body_define(body *b, const value *v, cg_value x) { remember(b, (uintptr_t)v, x); }

void body_give(body *b, const value *v, cg_value x) {
  b->given.arena = b->arena;
  table_put(&b->given, (uintptr_t)v, arena_copy(b->arena, &x, sizeof x));
}

// Indices

static bool varies(const body *b, const expr *index) {
  return b->lanes > 1 &&
         (stage_axes_of_index(b->stage, index) & stage_axis_bit(b->stage, b->vector)) != 0;
}

static cg_value emit_index(body *b, const expr *e, bool each_lane);

static int loop_level(const body *b, const expr *e) {
  uint64_t axes = stage_axes_of_index(b->stage, e);
  return axes ? 64 - __builtin_clzll(axes) : 0;
}

// Joins operands from the outermost loop inward, so that each partial result can leave the loops
// that it does not depend on.
static cg_value emit_polynomial(body *b, const expr *e, bool each_lane) {
  cg *g = b->g;
  bool is_sum = e->kind == EXPR_SUM;
  cg_value result = is_sum && e->value ? cg_i64(g, e->value) : none;
  for (int level = 0, next; level != INT32_MAX; level = next) {
    next = INT32_MAX;
    for (size_t i = 0; i < e->n; i++) {
      int own = loop_level(b, e->in[i]);
      if (own > level && own < next) next = own;
      if (own != level) continue;
      cg_value x = emit_index(b, e->in[i], each_lane);
      if (is_sum && e->coefficients[i] != 1) x = cg_mul(g, x, cg_i64(g, e->coefficients[i]));
      result = result.ref ? cg_binary(g, is_sum ? OP_ADD : OP_MUL, result, x) : x;
    }
  }
  return result;
}

static cg_value emit_division(body *b, const expr *e, cg_value x, cg_value y) {
  cg *g = b->g;
  const expr *dividend = e->in[0], *divisor = e->in[1];
  cg_value zero = cg_i64(g, 0), one = cg_i64(g, 1);
  if (dividend->min >= 0 && (divisor->min > 0 || dividend->has_index)) {
    if (divisor->min < 1) y = cg_max(g, y, one); // an empty loop's index may still be computed
    return (e->kind == EXPR_MOD ? cg_index_remainder : cg_index_divide)(g, x, y);
  }
  cg_value q = cg_div(g, x, y), rest = cg_sub(g, x, cg_mul(g, q, y));
  cg_value opposed = cg_lt(g, cg_binary(g, OP_XOR, rest, y), zero);
  q = cg_select(g, cg_and(g, opposed, cg_ne(g, rest, zero)), cg_sub(g, q, one), q);
  if (divisor->min < 1) q = cg_select(g, cg_eq(g, y, zero), zero, q);
  return e->kind == EXPR_MOD ? cg_sub(g, x, cg_mul(g, q, y)) : q;
}

static cg_value emit_symbol(body *b, const expr *e, bool each_lane) {
  if (!e->has_index) return *(const cg_value *)table_get(b->inputs, (uintptr_t)e);
  const value *bound = stage_bound_value(b->stage, e);
  if (bound) return body_value(b, bound);
  cg_value first = b->axes[axis_number(b, e)];
  return each_lane ? cg_add(b->g, first, cg_lane_numbers(b->g, XRT_I64, b->lanes)) : first;
}

static cg_value emit_new_index(body *b, const expr *e, bool each_lane) {
  cg *g = b->g;
  if (e->kind == EXPR_SYMBOL) return emit_symbol(b, e, each_lane);
  if (e->kind < EXPR_SYMBOL) return emit_polynomial(b, e, each_lane);
  cg_value x = emit_index(b, e->in[0], each_lane), y = emit_index(b, e->in[1], each_lane);
  switch (e->kind) {
  case EXPR_MIN: return cg_min(g, x, y);
  case EXPR_MAX: return cg_max(g, x, y);
  case EXPR_SELECT:
    return cg_select(g, cg_le(g, cg_i64(g, 0), x), y, emit_index(b, e->in[2], each_lane));
  default: return emit_division(b, e, x, y);
  }
}

static cg_value emit_index(body *b, const expr *e, bool each_lane) {
  if (expr_is_constant(e)) return cg_i64(b->g, e->value);
  each_lane = each_lane && varies(b, e);
  const cg_value *known = table_get(&b->emitted, (uintptr_t)e + each_lane);
  return known ? *known : remember(b, (uintptr_t)e + each_lane, emit_new_index(b, e, each_lane));
}

cg_value body_index(body *b, const expr *index) { return emit_index(b, index, false); }

// How far an index moves from lane to lane, or NULL if that varies.
static const expr *lane_stride(const body *b, const expr *index) {
  return varies(b, index) ? stage_stride(b->stage, index, b->vector)
                          : expr_constant(index->pool, 0);
}

// Vectors of i64 are slow, so a small step from lane to lane is taken in i32.
static bool steps_in_i32(const expr *stride) {
  return stride && expr_is_constant(stride) && stride->value && stride->value > -(1 << 20) &&
         stride->value < 1 << 20;
}

static cg_value lanes_in_i32(body *b, cg_value first, const expr *stride) {
  cg *g = b->g;
  cg_value steps =
      cg_mul(g, cg_lane_numbers(g, XRT_I32, b->lanes), cg_int(g, XRT_I32, stride->value));
  return cg_add(g, cg_convert(g, first, XRT_I32), steps);
}

static cg_value emit_test(body *b, const expr *index) {
  cg *g = b->g;
  const expr *stride = lane_stride(b, index);
  if (!steps_in_i32(stride)) return cg_le(g, cg_i64(g, 0), emit_index(b, index, true));
  cg_value first =
      cg_max(g, cg_min(g, body_index(b, index), cg_i64(g, 1 << 30)), cg_i64(g, -(1 << 30)));
  return cg_le(g, cg_int(g, XRT_I32, 0), lanes_in_i32(b, first, stride));
}

static cg_value emit_index_as(body *b, const expr *index, xrt_dtype dtype) {
  const expr *stride = lane_stride(b, index);
  bool narrow = (dtype_is(dtype, CLASS_INTEGER) && dtype_of(dtype)->bits <= 32) ||
                (index->min >= INT32_MIN && index->max <= INT32_MAX);
  cg_value x = narrow && steps_in_i32(stride) ? lanes_in_i32(b, body_index(b, index), stride)
                                              : emit_index(b, index, true);
  return cg_convert(b->g, x, dtype);
}

// Memory

// The lanes that an access touches, or no value for all of them.
static cg_value access_mask(const body *b, cg_value guard) {
  if (!guard.ref || guard.lanes == 1) return b->mask;
  return b->mask.ref ? cg_and(b->g, b->mask, guard) : guard;
}

// The number of leading lanes that the mask keeps, if that is known; else 0.
static int leading_lanes(const body *b, cg_value mask) {
  return !mask.ref ? b->lanes : mask.ref == b->mask.ref ? b->active : 0;
}

// Where a guard that all lanes share is false, the load reads zeros instead.
static cg_array guarded_array(const body *b, cg_array array, cg_value first, cg_value guard) {
  array = cg_advance(b->g, array, first);
  if (!guard.ref || guard.lanes > 1) return array;
  return cg_select_array(b->g, guard, array, cg_zeros(b->g, array.dtype));
}

// Two vectors that overlap by one element cover them all, and nothing beyond.
static cg_value load_alternate(cg *g, cg_array array, int lanes) {
  int picks[CG_MAX_LANES];
  for (int lane = 0; lane < lanes; lane++) picks[lane] = 2 * lane + (2 * lane >= lanes);
  cg_value low = cg_load(g, array, cg_i64(g, 0), lanes, none);
  return cg_mix_lanes(g, low, cg_load(g, array, cg_i64(g, lanes - 1), lanes, none), picks);
}

static cg_value load_strided(body *b, cg_array array, const expr *stride, int count) {
  cg *g = b->g;
  if (expr_is(stride, 2) && count == b->lanes && array.invariant)
    return load_alternate(g, array, count);
  if (expr_is(stride, -1))
    return cg_pick_lanes(g, cg_load(g, array, cg_i64(g, 1 - count), count, none), count - 1, -1,
                         b->lanes);
  cg_value x = cg_splat(g, cg_scalar(g, array.dtype, 0), b->lanes), step = body_index(b, stride);
  for (int lane = 0; lane < count; lane++)
    x = cg_insert(g, x, lane, cg_load(g, array, cg_mul(g, step, cg_i64(g, lane)), 1, none));
  return x;
}

static cg_value emit_load(body *b, const value *v) {
  cg *g = b->g;
  cg_array array = body_tensor(b, v->tensor);
  cg_value guard = v->n_in ? body_value(b, v->in[0]) : none, zero = cg_i64(g, 0);
  const expr *stride = lane_stride(b, v->index);
  if (stride && expr_is(stride, 0) && guard.lanes <= 1)
    return cg_load(g, guarded_array(b, array, body_index(b, v->index), guard), zero, 1, none);

  cg_value mask = access_mask(b, guard);
  int count = leading_lanes(b, mask);
  if (stride && expr_is(stride, 1)) {
    array = guarded_array(b, array, body_index(b, v->index), guard);
    if (!count) return cg_load(g, array, zero, b->lanes, mask);
    cg_value x = cg_load(g, array, zero, count, none);
    return count == b->lanes ? x : cg_pick_lanes(g, x, 0, 1, b->lanes);
  }
  if (stride && count && !guard.ref)
    return load_strided(b, cg_advance(g, array, body_index(b, v->index)), stride, count);

  if (guard.lanes == 1) mask = mask.ref ? cg_and(g, mask, guard) : cg_splat(g, guard, b->lanes);
  cg_value indices = cg_splat(g, emit_index(b, v->index, true), b->lanes);
  if (!mask.ref || !tensor_has_first_element(tensor_find(v->tensor)))
    return cg_gather(g, array, indices, mask);
  // Idle lanes may as well read the first element, which saves a branch a lane on some targets.
  return cg_gather(g, array, cg_select(g, mask, indices, zero), none);
}

typedef struct pending_store {
  cg_value at, x, guard;
  cg_value first, step; // if its lanes lie evenly apart: where the first goes, and how far the next
} pending_store;

static void emit_store(body *b, const stage_store *store, const pending_store *p) {
  cg *g = b->g;
  cg_array array = body_tensor(b, store->tensor);
  cg_branch branch = p->guard.lanes == 1 ? cg_if(g, p->guard) : (cg_branch){0};
  cg_value mask = access_mask(b, p->guard), x = cg_splat(g, p->x, b->lanes);
  int count = leading_lanes(b, mask);
  if (p->step.ref && count)
    for (int lane = 0; lane < count; lane++)
      cg_store(g, cg_advance(g, array, p->first), cg_mul(g, p->step, cg_i64(g, lane)),
               cg_extract(g, x, lane), none);
  else if (p->at.lanes > 1)
    cg_scatter(g, array, p->at, x, mask);
  else if (count)
    cg_store(g, array, p->at, count == b->lanes ? x : cg_pick_lanes(g, x, 0, 1, count), none);
  else
    cg_store(g, array, p->at, x, mask);
  if (p->guard.lanes == 1) cg_end_if(g, branch);
}

static bool alternate(const body *b, const stage_store *store, const stage_store *next) {
  if (store->tensor != next->tensor || store->guard || next->guard) return false;
  const expr *stride = lane_stride(b, store->offset);
  return stride && expr_is(stride, 2) && next->offset == expr_offset(store->offset, 1);
}

static void store_pair(body *b, cg_array array, const pending_store *both) {
  cg *g = b->g;
  cg_value x = cg_splat(g, both[0].x, b->lanes), y = cg_splat(g, both[1].x, b->lanes);
  for (int first = 0; first <= b->lanes; first += b->lanes) {
    int picks[CG_MAX_LANES];
    for (int i = 0; i < b->lanes; i++) picks[i] = (first + i) / 2 + (first + i) % 2 * b->lanes;
    cg_store(g, array, cg_add(g, both->first, cg_i64(g, first)), cg_mix_lanes(g, x, y, picks),
             none);
  }
}

static void emit_stores(body *b, const pending_store *pending, size_t first, size_t end) {
  for (size_t i = first; i < end; i++) {
    const stage_store *store = &b->stage->stores.at[i];
    if (i + 1 < end && !b->mask.ref && alternate(b, store, store + 1))
      store_pair(b, body_tensor(b, store->tensor), &pending[i++]);
    else
      emit_store(b, store, &pending[i]);
  }
}

static void store_some(body *b, size_t first, size_t end) {
  if (first == end) return;
  pending_store *pending = arena_new(b->arena, pending_store, end);
  for (size_t i = first; i < end; i++) {
    const stage_store *store = &b->stage->stores.at[i];
    const expr *stride = lane_stride(b, store->offset);
    pending[i].at = stride && expr_is(stride, 1)
                        ? body_index(b, store->offset)
                        : cg_splat(b->g, emit_index(b, store->offset, true), b->lanes);
    if (stride && pending[i].at.lanes > 1) {
      pending[i].first = body_index(b, store->offset);
      pending[i].step = body_index(b, stride);
    }
    pending[i].x = body_value(b, store->value);
    pending[i].guard = store->guard ? body_value(b, store->guard) : none;
  }
  if (!b->is_whole.ref) {
    emit_stores(b, pending, first, end);
    return;
  }
  body *unmasked = body_fork(b);
  unmasked->mask = none;
  cg_branch whole = cg_if(b->g, b->is_whole);
  emit_stores(unmasked, pending, first, end);
  cg_else(b->g, &whole);
  emit_stores(b, pending, first, end);
  cg_end_if(b->g, whole);
}

void body_store(body *b) { store_some(b, b->stage->step_stores, b->stage->stores.n); }

void body_store_step(body *b) { store_some(b, 0, b->stage->step_stores); }

// Values

static cg_value emit_value(body *b, const value *v) {
  switch (v->kind) {
  case VALUE_CONSTANT: return cg_scalar(b->g, v->dtype, v->bits);
  case VALUE_INDEX: return emit_index_as(b, v->index, v->dtype);
  case VALUE_TEST: return emit_test(b, v->index);
  case VALUE_LOAD: return emit_load(b, v);
  case VALUE_STATE: return b->states[v->bits];
  default: break;
  }
  cg_value in[3] = {0};
  for (size_t i = 0; i < v->n_in; i++) in[i] = body_value(b, v->in[i]);
  if (v->op == OP_EXP && v->bits == EXP_OF_NONPOSITIVE) return cg_exp_of_nonpositive(b->g, in[0]);
  return v->op == OP_FMA ? cg_fma(b->g, in[0], in[1], in[2]) : cg_apply(b->g, v->op, v->dtype, in);
}

cg_value body_value(body *b, const value *v) {
  const cg_value *known = table_get(&b->given, (uintptr_t)v);
  if (!known) known = table_get(&b->emitted, (uintptr_t)v);
  return known ? *known : remember(b, (uintptr_t)v, emit_value(b, v));
}

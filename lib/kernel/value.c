#include "kernel/value.h"

static bool same_value(const void *member, const void *probe) {
  const value *a = member, *b = probe;
  return a->kind == b->kind && a->op == b->op && a->dtype == b->dtype && a->in[0] == b->in[0] &&
         a->in[1] == b->in[1] && a->in[2] == b->in[2] && a->index == b->index &&
         a->tensor == b->tensor && a->bits == b->bits;
}

static const value *intern(value_pool *pool, value v) {
  uint64_t hash = hash_mix(hash_mix(v.kind * OP_COUNT + v.op, v.dtype), v.bits);
  hash = hash_mix(hash_mix(hash, v.index ? v.index->id : 0), v.tensor ? v.tensor->id : 0);
  for (size_t i = 0; i < v.n_in; i++) hash = hash_mix(hash, v.in[i]->id);
  const value *found = table_find(&pool->interned, hash, same_value, &v);
  if (found) return found;
  v.id = (uint32_t)pool->interned.n;
  found = arena_copy(pool->interned.arena, &v, sizeof v);
  table_insert(&pool->interned, hash, found);
  return found;
}

static bool is_always_in_bounds(const value *load) {
  const expr *count = load->tensor->count;
  return count->min > 0 && expr_proves_nonnegative(load->index) &&
         expr_proves_lt(load->index, count);
}

static const value *fold_op(const value *v) {
  const value *const *in = v->in;
  if (op_is(v->op, RETYPES) && in[0]->dtype == v->dtype) return in[0];
  if (v->op == OP_SELECT && in[0]->kind == VALUE_CONSTANT) return in[0]->bits ? in[1] : in[2];
  if (v->n_in == 2 && v->op == OP_AND && v->dtype == XRT_BOOL) {
    if (value_is(in[0], true) || value_is(in[1], false) || in[0] == in[1]) return in[1];
    if (value_is(in[1], true) || value_is(in[0], false)) return in[0];
  }
  return NULL;
}

const value *value_make(value_pool *pool, value v) {
  if (v.kind == VALUE_OP && fold_op(&v)) return fold_op(&v);
  if (!v.index) return intern(pool, v);
  v.index = expr_recombine(v.index);
  switch (v.kind) {
  case VALUE_INDEX:
    if (!expr_is_constant(v.index)) break;
    return value_constant(pool, v.dtype, scalar_from_int(v.dtype, v.index->value));
  case VALUE_TEST:
    if (expr_proves_nonnegative(v.index)) return value_constant(pool, XRT_BOOL, true);
    if (!expr_proves_lt(v.index, expr_constant(v.index->pool, 0))) break;
    return value_constant(pool, XRT_BOOL, false);
  case VALUE_LOAD:
    if (v.in[0] && value_is(v.in[0], false)) return value_constant(pool, v.dtype, 0);
    // What a load gives where its guard is false is never used, so a safe load needs no guard.
    if (v.in[0] && (value_is(v.in[0], true) || is_always_in_bounds(&v))) v.n_in = 0, v.in[0] = NULL;
    break;

  default: break;
  }
  return intern(pool, v);
}

const value *value_constant(value_pool *pool, xrt_dtype dtype, scalar bits) {
  return intern(pool, (value){.kind = VALUE_CONSTANT, .dtype = dtype, .bits = bits});
}

const value *value_index(value_pool *pool, xrt_dtype dtype, const expr *index) {
  return value_make(pool, (value){.kind = VALUE_INDEX, .dtype = dtype, .index = index});
}

const value *value_test(value_pool *pool, const expr *index) {
  return value_make(pool, (value){.kind = VALUE_TEST, .dtype = XRT_BOOL, .index = index});
}

const value *value_load(value_pool *pool, tensor *t, const expr *offset, const value *guard) {
  return value_make(pool, (value){.kind = VALUE_LOAD,
                                  .dtype = t->dtype,
                                  .tensor = t,
                                  .index = offset,
                                  .n_in = guard != NULL,
                                  .in = {guard}});
}

const value *value_both(value_pool *pool, const value *guard, const value *other) {
  return guard && other ? value_binary(pool, OP_AND, guard, other) : guard ? guard : other;
}

const value *value_state(value_pool *pool, xrt_dtype dtype, size_t number) {
  return intern(pool, (value){.kind = VALUE_STATE, .dtype = dtype, .bits = number});
}

const value *value_binary(value_pool *pool, ir_op op, const value *x, const value *y) {
  xrt_dtype dtype = op_is(op, PREDICATE) ? XRT_BOOL : x->dtype;
  return value_make(pool,
                    (value){.kind = VALUE_OP, .op = op, .dtype = dtype, .n_in = 2, .in = {x, y}});
}

const value *value_ternary(value_pool *pool, ir_op op, const value *x, const value *y,
                           const value *z) {
  return value_make(
      pool, (value){.kind = VALUE_OP, .op = op, .dtype = z->dtype, .n_in = 3, .in = {x, y, z}});
}

const value *value_retype(value_pool *pool, ir_op op, const value *x, xrt_dtype dtype) {
  return value_make(pool,
                    (value){.kind = VALUE_OP, .op = op, .dtype = dtype, .n_in = 1, .in = {x}});
}

static const value *guarded(value_pool *pool, const value *v, const value *guard,
                            const value *state, table *done) {
  if (v->kind == VALUE_LOAD)
    return value_load(pool, v->tensor, v->index, value_both(pool, v->in[0], guard));
  if (v->kind != VALUE_OP) return v->kind == VALUE_STATE && state ? state : v;
  const value *result = table_get(done, v->id);
  if (result) return result;
  value copy = *v;
  for (size_t i = 0; i < v->n_in; i++) copy.in[i] = guarded(pool, v->in[i], guard, state, done);
  result = value_make(pool, copy);
  table_put(done, v->id, result);
  return result;
}

const value *value_guarded(value_pool *pool, const value *v, const value *guard,
                           const value *state) {
  return guarded(pool, v, guard, state, &(table){.arena = pool->interned.arena});
}

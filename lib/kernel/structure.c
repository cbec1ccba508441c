// A stage's structure as a list of numbers, in which values, indices and tensors are named by the
// order in which they appear. Sizes are interned over the whole program, so they keep their ids.
#include "kernel/stage.h"

#include <string.h>

typedef struct describer {
  const stage *stage;
  arena *arena;
  table names;
  stage_key key;
} describer;

static void put(describer *d, uint64_t word) { vec_push(d->arena, &d->key, word); }

// Writes the name of `thing`. Returns whether this is its first mention, which must describe it.
static bool introduce(describer *d, const void *thing) {
  const uint64_t *known = thing ? table_get(&d->names, (uintptr_t)thing) : NULL;
  uint64_t name = !thing ? 0 : known ? *known : d->names.n + 1;
  put(d, name);
  if (!thing || known) return false;
  table_put(&d->names, (uintptr_t)thing, arena_copy(d->arena, &name, sizeof name));
  return true;
}

static void put_value(describer *d, const value *v);

static void put_index(describer *d, const expr *e) {
  if (!introduce(d, e)) return;
  put(d, e->has_index ? UINT64_MAX - e->kind : e->id);
  if (!e->has_index) return;
  put(d, (uint64_t)e->value);
  put(d, e->n);
  for (size_t i = 0; i < e->n; i++) {
    if (e->coefficients) put(d, (uint64_t)e->coefficients[i]);
    put_index(d, e->in[i]);
  }
  if (e->kind != EXPR_SYMBOL) return;
  put_index(d, e->limit);
  put_value(d, stage_bound_value(d->stage, e));
}

static void put_tensor(describer *d, tensor *t) {
  if (t) t = tensor_find(t);
  if (!introduce(d, t) || !t) return;
  put(d, (uint64_t)t->dtype << 2 | (uint64_t)tensor_is_fixed(t) << 1 | tensor_has_first_element(t));
}

static void put_value(describer *d, const value *v) {
  if (!introduce(d, v)) return;
  put(d, (uint64_t)v->kind << 48 | (uint64_t)v->op << 32 | (uint64_t)v->dtype << 16 | v->n_in);
  put(d, v->bits);
  put_tensor(d, v->tensor);
  put_index(d, v->index);
  for (size_t i = 0; i < v->n_in; i++) put_value(d, v->in[i]);
}

static void put_axes(describer *d, const ir_sizes *axes) {
  put(d, (uint64_t)axes->n);
  for (int i = 0; i < axes->n; i++) put_index(d, axes->at[i]);
}

static void put_store(describer *d, const stage_store *store) {
  put_tensor(d, store->tensor);
  put_index(d, store->offset);
  put_value(d, store->value);
  put_value(d, store->guard);
}

stage_key stage_structure(const stage *s) {
  arena scratch = arena_scratch(s->masks.arena);
  describer d = {s, &scratch, {.arena = &scratch}, {0}};
  const stage_mapping *m = &s->map;
  const uint64_t header[] = {s->kind,
                             s->monoid,
                             s->states.n,
                             s->stores.n,
                             s->step_stores,
                             s->scratch.n,
                             (uint64_t)m->major_axes,
                             (uint64_t)m->major_grain,
                             (uint64_t)m->minor_grain,
                             m->keeps_rows,
                             (uint64_t)m->lanes,
                             (uint64_t)m->tail_lanes,
                             (uint64_t)m->tile_rows,
                             m->fetches_ahead,
                             m->method,
                             m->expects_zeros,
                             m->when != NULL};
  for (size_t i = 0; i < COUNT_OF(header); i++) put(&d, header[i]);
  put_axes(&d, &s->axes);
  put_axes(&d, &s->inner);
  put_index(&d, m->minor);
  put_index(&d, m->vector);
  put_index(&d, m->across);
  put_index(&d, m->first_column);
  put_index(&d, s->major_per_row);
  put_value(&d, s->less);
  vec_each (state, s->states) {
    put_value(&d, state->start);
    put_value(&d, state->next);
  }
  vec_each (store, s->stores) put_store(&d, store);
  vec_each (store, s->scratch) put_store(&d, store);
  tensor_list tensors = stage_tensors(s);
  vec_each (t, tensors) {
    put_tensor(&d, *t);
    put(&d, m->fetches_ahead && (*t)->is_local);
  }
  stage_key key = {arena_copy(s->masks.arena, d.key.at, d.key.n * sizeof *d.key.at), d.key.n,
                   d.key.n};
  arena_free(&scratch);
  return key;
}

typedef struct owned_key {
  stage_key key;
  const void *owner;
} owned_key;

static bool same_key(const void *member, const void *probe) {
  const stage_key *a = &((const owned_key *)member)->key, *b = probe;
  return a->n == b->n && memcmp(a->at, b->at, a->n * sizeof *a->at) == 0;
}

const void *stage_key_intern(table *known, stage_key key, const void *owner) {
  uint64_t hash = hash_bytes(0, key.at, key.n * sizeof *key.at);
  const owned_key *found = table_find(known, hash, same_key, &key);
  if (found) return found->owner;
  table_insert(known, hash, arena_copy(known->arena, &(owned_key){key, owner}, sizeof *found));
  return owner;
}

// A team is a part of a warp, a warp or a block. Which it is may be known only at the call.
#include "codegen/gpu/emit.h"

enum { BLOCK_WARPS = BLOCK_THREADS / WARP_THREADS };

team begin_teams(const emitter *e, cg_value items) {
  cg *g = e->g;
  team t = {.size = e->task->team, .threads = emitter_size(e, e->task->team)};
  cg_value one = cg_i64(g, 1), mask = cg_sub(g, t.threads, one);
  cg_value shift = expr_is_constant(t.size) ? cg_i64(g, __builtin_ctzll((uint64_t)t.size->value))
                                            : cg_unary(g, OP_POPCNT, mask);
  cg_value teams = cg_binary(g, OP_SHR_LOGICAL, cg_i64(g, BLOCK_THREADS), shift);
  t.member = cg_and(g, cg_thread_index(g), mask);
  t.place = cg_binary(g, OP_SHR_LOGICAL, cg_thread_index(g), shift);
  t.loop =
      cg_for(g, cg_mul(g, cg_block_index(g), teams), items, cg_mul(g, cg_block_count(g), teams));
  cg_value item = cg_add(g, t.loop.i, t.place);
  t.active = cg_lt(g, item, items);
  t.item = cg_min(g, item, cg_sub(g, items, one));
  return t;
}

void end_teams(const emitter *e, const team *t) { cg_end_for(e->g, t->loop); }

int64_t most_teams(const expr *size) { return BLOCK_THREADS / max_i64(size->min, 1); }

void team_barrier(const emitter *e, const team *t) {
  if (t->size->max > WARP_THREADS)
    cg_block_barrier(e->g);
  else if (t->size->max > 1)
    cg_warp_barrier(e->g);
}

share team_share(const emitter *e, const team *t) {
  return (share){cg_select(e->g, t->active, t->member, cg_i64(e->g, INT64_MAX / 2)), t->threads};
}

cg_branch if_leader(const emitter *e, const team *t) {
  return cg_if(e->g, cg_and(e->g, t->active, cg_eq(e->g, t->member, cg_i64(e->g, 0))));
}

typedef struct joining {
  emitter *emitter;
  const team *team;
  cg_value *record, *other;
  size_t fields;
  record_joiner *join;
  const void *context;
} joining;

static void join_across_warp(const joining *j, int distance) {
  cg *g = j->emitter->g;
  for (size_t f = 0; f < j->fields; f++) j->other[f] = cg_shuffle_xor(g, j->record[f], distance);
  j->join(g, j->record, j->other, j->context);
}

// Each warp's first thread publishes its record, and then every thread joins them all.
static void join_across_block(const joining *j, int distance) {
  (void)distance;
  emitter *e = j->emitter;
  cg *g = e->g;
  size_t in_use = e->shared_bytes;
  cg_array *published = arena_new(e->arena, cg_array, j->fields);
  cg_value warp = cg_thread_index(g), place = take_digit(g, &warp, cg_i64(g, WARP_THREADS));
  cg_branch first = cg_if(g, cg_eq(g, place, cg_i64(g, 0)));
  for (size_t f = 0; f < j->fields; f++) {
    published[f] = emitter_shared(e, j->record[f].dtype, BLOCK_WARPS);
    store_one(g, published[f], warp, j->record[f]);
  }
  cg_end_if(g, first);
  cg_block_barrier(g);
  for (int w = 0; w < BLOCK_WARPS; w++) {
    for (size_t f = 0; f < j->fields; f++)
      (w ? j->other : j->record)[f] = load_one(g, published[f], cg_i64(g, w));
    if (w) j->join(g, j->record, j->other, j->context);
  }
  cg_block_barrier(g);
  e->shared_bytes = in_use;
}

// Takes the step if the team has more threads than `distance`.
static void join_if_wider(const joining *j, int distance, void (*step)(const joining *, int)) {
  cg *g = j->emitter->g;
  if (j->team->size->max <= distance) return;
  if (j->team->size->min > distance) {
    step(j, distance);
    return;
  }
  cg_variable *kept = arena_new(j->emitter->arena, cg_variable, j->fields);
  for (size_t f = 0; f < j->fields; f++) kept[f] = cg_declare(g, j->record[f]);
  cg_branch wider = cg_if(g, cg_lt(g, cg_i64(g, distance), j->team->threads));
  step(j, distance);
  for (size_t f = 0; f < j->fields; f++) cg_set(g, kept[f], j->record[f]);
  cg_end_if(g, wider);
  for (size_t f = 0; f < j->fields; f++) j->record[f] = cg_get(g, kept[f]);
}

void team_join(emitter *e, const team *t, cg_value *record, size_t fields, record_joiner *join,
               const void *context) {
  joining j = {e, t, record, arena_new(e->arena, cg_value, fields), fields, join, context};
  for (int distance = 1; distance < WARP_THREADS; distance *= 2)
    join_if_wider(&j, distance, join_across_warp);
  join_if_wider(&j, WARP_THREADS, join_across_block);
}

static void apply_monoid(cg *g, cg_value *record, const cg_value *other, const void *monoid) {
  *record = cg_binary(g, *(const ir_op *)monoid, *record, *other);
}

cg_value team_reduce(emitter *e, const team *t, ir_op monoid, cg_value x) {
  team_join(e, t, &x, 1, apply_monoid, &monoid);
  return x;
}

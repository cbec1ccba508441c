// A team sorts a row. Each record ends with its position in the row, which settles ties, so any
// method is stable.
#include "codegen/gpu/emit.h"

typedef struct sorter {
  emitter *emitter;
  cg *g;
  team team;
  body *body;    // at the team's row
  size_t fields; // with the position
  xrt_dtype position;
  cg_value count;
  cg_array *rows; // for each field
} sorter;

static sorter begin_sorter(emitter *e) {
  stage *s = e->task->stages.at[0];
  body *b = emitter_body(e, s);
  cg_value count = body_index(b, s->inner.at[0]->limit);
  team t = begin_teams(e, count_points(b, &s->axes));
  return (sorter){
      e,     e->g, t, at_point(b, &s->axes, t.item), s->states.n + 1, sort_position_dtype(s),
      count, NULL};
}

static cg_value *new_record(const sorter *s) {
  return arena_new(s->body->arena, cg_value, s->fields);
}

static cg_value position_of(const sorter *s, const cg_value *record) {
  return record[s->fields - 1];
}

static cg_value *input_record(const sorter *s, cg_value i) {
  body *b = body_at(s->body, s->body->stage->inner.at[0], i);
  cg_value *record = new_record(s);
  for (size_t f = 0; f + 1 < s->fields; f++) record[f] = body_value(b, b->stage->states.at[f].next);
  record[s->fields - 1] = cg_convert(s->g, i, s->position);
  return record;
}

static body *with_records(const sorter *s, const cg_value *first, const cg_value *second) {
  cg_value *states = arena_new(s->body->arena, cg_value, 2 * s->fields);
  for (size_t i = 0; i < 2 * s->fields; i++) states[i] = (i % 2 ? second : first)[i / 2];
  return body_with_states(s->body, states);
}

static cg_value precedes(const sorter *s, const cg_value *first, const cg_value *second) {
  cg *g = s->g;
  cg_value less = body_value(with_records(s, first, second), s->body->stage->less);
  cg_value greater = body_value(with_records(s, second, first), s->body->stage->less);
  cg_value earlier = cg_lt(g, position_of(s, first), position_of(s, second));
  return cg_select(g, cg_ne(g, less, greater), less, earlier);
}

static void output_record(const sorter *s, cg_value i, const cg_value *record) {
  body_store(body_at(with_records(s, record, record), s->body->stage->inner.at[1], i));
}

// The bitonic network. It only ever swaps, so whatever the comparison answers, no record is lost.

static cg_value *get_record(const sorter *s, cg_value i) {
  cg_value *record = new_record(s);
  for (size_t f = 0; f < s->fields; f++) record[f] = load_one(s->g, s->rows[f], i);
  return record;
}

static void put_record(const sorter *s, cg_value i, const cg_value *record) {
  for (size_t f = 0; f < s->fields; f++) store_one(s->g, s->rows[f], i, record[f]);
}

static xrt_dtype field_dtype(const sorter *s, size_t field) {
  const stage *st = s->body->stage;
  return field < st->states.n ? st->states.at[field].next->dtype : s->position;
}

// The records go in the stage's scratch tensors, if it has any, or else in shared memory.
static void place_rows(sorter *s, int64_t room) {
  cg *g = s->g;
  const stage *st = s->body->stage;
  s->rows = arena_new(s->body->arena, cg_array, s->fields);
  for (size_t f = 0; f < s->fields; f++) {
    if (st->scratch.n) {
      s->rows[f] = cg_advance(g, body_tensor(s->body, st->scratch.at[f].tensor),
                              cg_mul(g, s->team.item, s->count));
    } else {
      cg_array all = emitter_shared(s->emitter, field_dtype(s, f), room * most_teams(s->team.size));
      s->rows[f] = cg_advance(g, all, cg_mul(g, s->team.place, cg_i64(g, room)));
    }
  }
}

// Orders each record whose bit `distance` is clear with the one that differs by `flip`. The lesser
// always goes first, so the records that a row lacks can be thought of as last, and never move.
static void order_pairs(const sorter *s, cg_value count, cg_value distance, cg_value flip) {
  cg *g = s->g;
  share mine = team_share(s->emitter, &s->team);
  cg_value pairs = cg_index_divide(g, cg_add(g, count, distance), cg_i64(g, 2));
  cg_loop pair = cg_for(g, mine.first, pairs, mine.step);
  cg_value i = cg_add(g, pair.i, cg_and(g, pair.i, cg_unary(g, OP_NEG, distance)));
  cg_value j = cg_binary(g, OP_XOR, i, flip);
  cg_branch exists = cg_if(g, cg_lt(g, j, count));
  const cg_value *first = get_record(s, i), *second = get_record(s, j);
  cg_branch swapped = cg_if(g, precedes(s, second, first));
  put_record(s, i, second);
  put_record(s, j, first);
  cg_end_if(g, swapped);
  cg_end_if(g, exists);
  cg_end_for(g, pair);
  team_barrier(s->emitter, &s->team);
}

// Two sorted runs are merged by mirroring one onto the other, and then by halving the distance.
static void sort_records(const sorter *s, cg_value count) {
  cg *g = s->g;
  cg_value one = cg_i64(g, 1), two = cg_i64(g, 2);
  cg_variable run = cg_declare(g, one), distance = cg_declare(g, one);
  cg_loop pass = cg_forever(g);
  cg_value length = cg_get(g, run), d = cg_get(g, distance);
  cg_break_unless(g, pass, cg_lt(g, length, count));
  cg_value twice = cg_mul(g, length, two), merged = cg_eq(g, d, one);
  order_pairs(s, count, d, cg_select(g, cg_eq(g, d, length), cg_sub(g, twice, one), d));
  cg_set(g, run, cg_select(g, merged, twice, length));
  cg_set(g, distance, cg_select(g, merged, twice, cg_index_divide(g, d, two)));
  cg_end_forever(g, pass);
}

static void finish_sorter(const sorter *s) {
  cg *g = s->g;
  share mine = team_share(s->emitter, &s->team);
  cg_value kept = body_index(s->body, s->body->stage->inner.at[1]->limit);
  cg_loop out = cg_for(g, mine.first, kept, mine.step);
  output_record(s, out.i, get_record(s, out.i));
  cg_end_for(g, out);
  team_barrier(s->emitter, &s->team);
  end_teams(s->emitter, &s->team);
}

void emit_team_sort(emitter *e) {
  cg *g = e->g;
  sorter s = begin_sorter(e);
  place_rows(&s, s.body->stage->inner.at[0]->limit->max);
  share mine = team_share(e, &s.team);
  cg_loop in = cg_for(g, mine.first, s.count, mine.step);
  put_record(&s, in.i, input_record(&s, in.i));
  cg_end_for(g, in);
  team_barrier(e, &s.team);
  sort_records(&s, s.count);
  finish_sorter(&s);
}

// The sieve, for a top-k of a long row. A block gathers in shared memory the records that beat the
// k-th best so far, and sorts those only when the next batch might not fit. They arrive in any
// order, which cannot show, as a top-k's order is total.

// `filled` counts the records. Until they have been sorted once there is no bar, and all are let
// in.
static void sift_batch(const sorter *s, cg_array filled, cg_value first, cg_value bar_place) {
  enum { EACH = SIEVE_BATCH / BLOCK_THREADS };
  cg *g = s->g;
  cg_value zero = cg_i64(g, 0), last = cg_sub(g, s->count, cg_i64(g, 1)), at[EACH];
  const cg_value *records[EACH];
  for (int i = 0; i < EACH; i++) {
    at[i] = scale_and_add(g, cg_i64(g, i), BLOCK_THREADS, cg_add(g, first, s->team.member));
    records[i] = input_record(s, cg_min(g, at[i], last));
  }
  for (int i = 0; i < EACH; i++) {
    cg_variable passes = cg_declare(g, cg_le(g, at[i], last));
    cg_branch branch = cg_if(g, cg_and(g, cg_get(g, passes), cg_le(g, zero, bar_place)));
    cg_set(g, passes, precedes(s, records[i], get_record(s, bar_place)));
    cg_end_if(g, branch);
    branch = cg_if(g, cg_get(g, passes));
    put_record(s, cg_convert(g, cg_atomic_increment(g, filled), XRT_I64), records[i]);
    cg_end_if(g, branch);
  }
}

static void set_filled(const sorter *s, cg_array filled, cg_value count) {
  cg_branch leader = if_leader(s->emitter, &s->team);
  store_one(s->g, filled, cg_i64(s->g, 0), cg_convert(s->g, count, filled.dtype));
  cg_end_if(s->g, leader);
  cg_block_barrier(s->g);
}

void emit_sieve(emitter *e) {
  cg *g = e->g;
  sorter s = begin_sorter(e);
  const expr *kept = s.body->stage->inner.at[1]->limit;
  int64_t crowded = kept->max + SIEVE_BATCH / 2;
  place_rows(&s, crowded + SIEVE_BATCH);
  cg_array filled = emitter_shared(e, XRT_U32, 1);
  cg_value zero = cg_i64(g, 0), k = body_index(s.body, kept);
  cg_variable bar_place = cg_declare(g, cg_i64(g, -1));
  set_filled(&s, filled, zero);
  cg_loop batch = cg_for(g, zero, s.count, cg_i64(g, SIEVE_BATCH));
  sift_batch(&s, filled, batch.i, cg_get(g, bar_place));
  cg_block_barrier(g);
  cg_value count = cg_convert(g, load_one(g, filled, zero), XRT_I64);
  cg_block_barrier(g);
  cg_value is_last = cg_le(g, s.count, cg_add(g, batch.i, batch.step));
  cg_branch sorts = cg_if(g, cg_or(g, is_last, cg_lt(g, cg_i64(g, crowded), count)));
  sort_records(&s, count);
  cg_set(g, bar_place, cg_sub(g, k, cg_i64(g, 1)));
  set_filled(&s, filled, k);
  cg_end_if(g, sorts);
  cg_end_for(g, batch);
  finish_sorter(&s);
}

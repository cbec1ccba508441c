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

static void place_rows(sorter *s) {
  cg *g = s->g;
  const stage *st = s->body->stage;
  int64_t room = st->inner.at[0]->limit->max;
  s->rows = arena_new(s->body->arena, cg_array, s->fields);
  for (size_t f = 0; f < s->fields; f++) {
    xrt_dtype dtype = f < st->states.n ? st->states.at[f].next->dtype : s->position;
    if (st->scratch.n) {
      s->rows[f] = cg_advance(g, body_tensor(s->body, st->scratch.at[f].tensor),
                              cg_mul(g, s->team.item, s->count));
    } else {
      cg_array all = emitter_shared(s->emitter, dtype, room * most_teams(s->team.size));
      s->rows[f] = cg_advance(g, all, cg_mul(g, s->team.place, cg_i64(g, room)));
    }
  }
}

// Orders each record whose bit `distance` is clear with the one that differs by `flip`. The lesser
// always goes first, so the records that a row lacks can be thought of as last, and never move.
static void order_pairs(const sorter *s, cg_value distance, cg_value flip) {
  cg *g = s->g;
  share mine = team_share(s->emitter, &s->team);
  cg_value pairs = cg_index_divide(g, cg_add(g, s->count, distance), cg_i64(g, 2));
  cg_loop pair = cg_for(g, mine.first, pairs, mine.step);
  cg_value i = cg_add(g, pair.i, cg_and(g, pair.i, cg_unary(g, OP_NEG, distance)));
  cg_value j = cg_binary(g, OP_XOR, i, flip);
  cg_branch exists = cg_if(g, cg_lt(g, j, s->count));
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
static void sort_rows(const sorter *s) {
  cg *g = s->g;
  cg_value one = cg_i64(g, 1), two = cg_i64(g, 2);
  cg_variable run = cg_declare(g, one), distance = cg_declare(g, one);
  cg_loop pass = cg_forever(g);
  cg_value length = cg_get(g, run), d = cg_get(g, distance);
  cg_break_unless(g, pass, cg_lt(g, length, s->count));
  cg_value twice = cg_mul(g, length, two), merged = cg_eq(g, d, one);
  order_pairs(s, d, cg_select(g, cg_eq(g, d, length), cg_sub(g, twice, one), d));
  cg_set(g, run, cg_select(g, merged, twice, length));
  cg_set(g, distance, cg_select(g, merged, twice, cg_index_divide(g, d, two)));
  cg_end_forever(g, pass);
}

void emit_team_sort(emitter *e) {
  cg *g = e->g;
  const stage *st = e->task->stages.at[0];
  sorter s = begin_sorter(e);
  place_rows(&s);
  share mine = team_share(e, &s.team);
  cg_loop in = cg_for(g, mine.first, s.count, mine.step);
  put_record(&s, in.i, input_record(&s, in.i));
  cg_end_for(g, in);
  team_barrier(e, &s.team);
  sort_rows(&s);
  cg_loop out = cg_for(g, mine.first, body_index(s.body, st->inner.at[1]->limit), mine.step);
  output_record(&s, out.i, get_record(&s, out.i));
  cg_end_for(g, out);
  team_barrier(e, &s.team);
  end_teams(e, &s.team);
}

// Selection, for a top-k, whose order is total. Each round finds the first record after the last
// round's. A record with a negative position stands for none.

static cg_value is_none(const sorter *s, const cg_value *record) {
  return cg_lt(s->g, position_of(s, record), cg_int(s->g, s->position, 0));
}

static cg_variable *declare_none(const sorter *s) {
  const stage *st = s->body->stage;
  cg_variable *variables = arena_new(s->body->arena, cg_variable, s->fields);
  for (size_t f = 0; f < st->states.n; f++)
    variables[f] = cg_declare(s->g, cg_scalar(s->g, st->states.at[f].next->dtype, 0));
  variables[st->states.n] = cg_declare(s->g, cg_int(s->g, s->position, -1));
  return variables;
}

static cg_value *get_variables(const sorter *s, const cg_variable *variables) {
  cg_value *record = new_record(s);
  for (size_t f = 0; f < s->fields; f++) record[f] = cg_get(s->g, variables[f]);
  return record;
}

static void set_variables(const sorter *s, const cg_variable *variables, const cg_value *record) {
  for (size_t f = 0; f < s->fields; f++) cg_set(s->g, variables[f], record[f]);
}

static void keep_first(cg *g, cg_value *record, const cg_value *other, const void *context) {
  const sorter *s = context;
  cg_value wins = cg_or(g, is_none(s, record), precedes(s, other, record));
  wins = cg_and(g, wins, cg_unary(g, OP_NOT, is_none(s, other)));
  for (size_t f = 0; f < s->fields; f++) record[f] = cg_select(g, wins, other[f], record[f]);
}

static cg_value *find_next(const sorter *s, const cg_value *previous) {
  cg *g = s->g;
  const cg_variable *best = declare_none(s);
  share mine = team_share(s->emitter, &s->team);
  cg_loop each = cg_for(g, mine.first, s->count, mine.step);
  const cg_value *candidate = input_record(s, each.i);
  cg_branch is_left = cg_if(g, cg_or(g, is_none(s, previous), precedes(s, previous, candidate)));
  cg_value *record = get_variables(s, best);
  keep_first(g, record, candidate, s);
  set_variables(s, best, record);
  cg_end_if(g, is_left);
  cg_end_for(g, each);
  record = get_variables(s, best);
  team_join(s->emitter, &s->team, record, s->fields, keep_first, s);
  return record;
}

void emit_selection(emitter *e) {
  cg *g = e->g;
  const stage *st = e->task->stages.at[0];
  sorter s = begin_sorter(e);
  const cg_variable *previous = declare_none(&s);
  cg_loop round = cg_for(g, cg_i64(g, 0), body_index(s.body, st->inner.at[1]->limit), cg_i64(g, 1));
  const cg_value *next = find_next(&s, get_variables(&s, previous));
  set_variables(&s, previous, next);
  cg_branch leader = if_leader(e, &s.team);
  output_record(&s, round.i, next);
  cg_end_if(g, leader);
  cg_end_for(g, round);
  end_teams(e, &s.team);
}

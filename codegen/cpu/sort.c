// Sorts one row of records, which are kept field by field in the stage's scratch tensors. Whatever
// the comparison answers, the work is bounded and stays within the row.
#include "codegen/cpu/loops.h"

enum { MOST_BY_INSERTION = 48, MOST_BY_SELECTION = 256, SIEVE_LANES = 16 };

typedef struct sorter {
  cg *g;
  body *body;
  size_t fields;
  cg_array *rows; // for each field, room for twice `count` records
  cg_value count, zero, one;
} sorter;

static cg_value *new_record(const sorter *s) {
  return arena_new(s->body->arena, cg_value, s->fields);
}

static cg_value *input_record(const sorter *s, cg_value i, int lanes) {
  body *b = body_at(s->body, s->body->stage->inner.at[0], i);
  b->vector = b->stage->inner.at[0];
  b->lanes = lanes;
  cg_value *record = new_record(s);
  for (size_t f = 0; f < s->fields; f++) record[f] = body_value(b, b->stage->states.at[f].next);
  return record;
}

static cg_value *get_record(const sorter *s, cg_value i) {
  cg_value *record = new_record(s);
  for (size_t f = 0; f < s->fields; f++) record[f] = cg_load(s->g, s->rows[f], i, 1, (cg_value){0});
  return record;
}

static void put_record(const sorter *s, cg_value i, const cg_value *record) {
  for (size_t f = 0; f < s->fields; f++) cg_store(s->g, s->rows[f], i, record[f], (cg_value){0});
}

static body *with_records(const sorter *s, const cg_value *first, const cg_value *second) {
  cg_value *states = arena_new(s->body->arena, cg_value, 2 * s->fields);
  for (size_t i = 0; i < 2 * s->fields; i++) states[i] = (i % 2 ? second : first)[i / 2];
  return body_with_states(s->body, states);
}

static cg_value less(const sorter *s, const cg_value *first, const cg_value *second) {
  return body_value(with_records(s, first, second), s->body->stage->less);
}

// Keeps the first `kept` records in order. The place after them takes those that drop out.
static void insert_records(const sorter *s, cg_value begin, cg_value end, cg_value kept) {
  cg *g = s->g;
  cg_loop each = cg_for(g, begin, end, s->one);
  const cg_value *record = input_record(s, each.i, 1);
  cg_variable hole = cg_declare(g, cg_min(g, each.i, kept));
  cg_loop sink = cg_forever(g);
  cg_value at = cg_get(g, hole), before = cg_sub(g, at, s->one);
  cg_break_unless(g, sink, cg_lt(g, s->zero, at));
  const cg_value *other = get_record(s, before);
  cg_break_unless(g, sink, less(s, record, other));
  put_record(s, at, other);
  cg_set(g, hole, before);
  cg_end_forever(g, sink);
  put_record(s, cg_get(g, hole), record);
  cg_end_for(g, each);
}

// Of a long row few records are kept, so a vector of them is first held against the last so far.
static void select_by_insertion(const sorter *s, cg_value kept) {
  cg *g = s->g;
  cg_loop each = cg_for(g, s->zero, s->count, cg_i64(g, SIEVE_LANES));
  cg_value end = cg_add(g, each.i, each.step);
  cg_variable matters = cg_declare(g, cg_scalar(g, XRT_BOOL, true));
  cg_branch full = cg_if(g, cg_and(g, cg_le(g, kept, each.i), cg_le(g, end, s->count)));
  const cg_value *last = get_record(s, cg_sub(g, kept, s->one));
  cg_set(g, matters, cg_any(g, less(s, input_record(s, each.i, SIEVE_LANES), last)));
  cg_end_if(g, full);
  cg_branch branch = cg_if(g, cg_get(g, matters));
  insert_records(s, each.i, cg_min(g, end, s->count), kept);
  cg_end_if(g, branch);
  cg_end_for(g, each);
}

// Merges [begin, middle) and [middle, end) to `to` onward, with no branch on the data.
static void merge(const sorter *s, cg_value begin, cg_value middle, cg_value end, cg_value to) {
  cg *g = s->g;
  cg_variable left = cg_declare(g, begin), right = cg_declare(g, middle);
  cg_value last = cg_sub(g, end, s->one);
  cg_loop out = cg_for(g, to, cg_add(g, to, cg_sub(g, end, begin)), s->one);
  cg_value i = cg_get(g, left), j = cg_get(g, right);
  cg_value *first = get_record(s, cg_min(g, i, last)), *second = get_record(s, cg_min(g, j, last));
  cg_value second_wins = cg_and(g, cg_lt(g, j, end), less(s, second, first));
  second_wins = cg_or(g, second_wins, cg_le(g, middle, i));
  put_record(s, out.i, get_record(s, cg_select(g, second_wins, j, i)));
  cg_value step = cg_convert(g, second_wins, XRT_I64);
  cg_set(g, right, cg_add(g, j, step));
  cg_set(g, left, cg_sub(g, cg_add(g, i, s->one), step));
  cg_end_for(g, out);
}

// Returns where the sorted records begin.
static cg_value sort_by_merging(const sorter *s) {
  cg *g = s->g;
  cg_loop each = cg_for(g, s->zero, s->count, s->one);
  put_record(s, each.i, input_record(s, each.i, 1));
  cg_end_for(g, each);

  cg_variable run_length = cg_declare(g, s->one), half = cg_declare(g, s->zero);
  cg_loop pass = cg_forever(g);
  cg_value length = cg_get(g, run_length), from = cg_get(g, half), to = cg_sub(g, s->count, from);
  cg_break_unless(g, pass, cg_lt(g, length, s->count));
  cg_value end = cg_add(g, from, s->count), twice = cg_add(g, length, length);
  cg_loop pair = cg_for(g, from, end, twice);
  merge(s, pair.i, cg_min(g, cg_add(g, pair.i, length), end),
        cg_min(g, cg_add(g, pair.i, twice), end), cg_add(g, to, cg_sub(g, pair.i, from)));
  cg_end_for(g, pair);
  cg_set(g, run_length, twice);
  cg_set(g, half, to);
  cg_end_forever(g, pass);
  return cg_get(g, half);
}

void emit_sort(body *b, void *unused) {
  (void)unused;
  cg *g = b->g;
  const stage *st = b->stage;
  sorter s = {g,
              b,
              st->states.n,
              arena_new(b->arena, cg_array, st->states.n),
              body_index(b, st->inner.at[0]->limit),
              cg_i64(g, 0),
              cg_i64(g, 1)};
  for (size_t f = 0; f < s.fields; f++) {
    const stage_store *scratch = &st->scratch.at[f];
    s.rows[f] = cg_advance(g, body_tensor(b, scratch->tensor), body_index(b, scratch->offset));
  }
  const expr *to = st->inner.at[1];
  cg_value kept = body_index(b, to->limit), first = s.zero;
  const expr *count = st->inner.at[0]->limit;
  if (count->max <= MOST_BY_INSERTION)
    insert_records(&s, s.zero, s.count, kept);
  else if (to->limit != count && to->limit->min > 0 && to->limit->max <= MOST_BY_SELECTION)
    select_by_insertion(&s, kept);
  else
    first = sort_by_merging(&s);
  cg_loop each = cg_for(g, s.zero, kept, s.one);
  const cg_value *record = get_record(&s, cg_add(g, first, each.i));
  body_store(body_at(with_records(&s, record, record), to, each.i));
  cg_end_for(g, each);
}

// Maps, folds, scans and scatters.
#include "codegen/cpu/loops.h"
#include "runtime/frame.h"

enum { TRIPS_A_QUESTION = 1 << 14 };

static bool has_lanes_inside(const stage *s) {
  return s->inner.n && s->map.vector == s->inner.at[s->inner.n - 1];
}

static body *with_current_states(const body *b, const cg_variable *variables) {
  cg_value *states = arena_new(b->arena, cg_value, b->stage->states.n);
  for (size_t i = 0; i < b->stage->states.n; i++) states[i] = cg_get(b->g, variables[i]);
  return body_with_states(b, states);
}

// Asks for what the stage's loads will read in the next tile, a line at a time.
static void fetch_ahead(body *b) {
  stage *s = b->stage;
  value_list values = stage_values(s);
  vec_each (v, values) {
    tensor *t = (*v)->tensor ? tensor_find((*v)->tensor) : NULL;
    if (!t || t->is_local || tensor_is_fixed(t)) continue;
    const expr *along = stage_stride(s, (*v)->index, s->map.vector);
    const expr *down = stage_stride(s, (*v)->index, s->axes.at[s->map.major_axes - 1]);
    if (!along || !expr_is(along, 1) || !down || expr_is(down, 0)) continue;
    cg_value first = cg_fma(b->g, b->rows_ahead, body_index(b, down), body_index(b, (*v)->index));
    for (int lane = 0; lane < b->lanes; lane += CACHE_LINE / dtype_of(t->dtype)->bytes)
      cg_prefetch(b->g, body_tensor(b, t), cg_add(b->g, first, cg_i64(b->g, lane)));
  }
}

// A scan down wide rows takes one cache line from each, which no prefetcher follows. So it asks for
// the lines that a later vector will take.
static void fetch_beside(body *b) {
  enum { WIDE_ROW = 1024, LINES_AHEAD = 2 };
  stage *s = b->stage;
  if (s->map.vector->limit->max < WIDE_ROW) return;
  access_list accesses = stage_accesses(s);
  vec_each (a, accesses) {
    const expr *along = stage_stride(s, a->offset, s->map.vector);
    bool moves = stage_axes_of_index(s, a->offset) >> IR_LIST_CAPACITY;
    if (!along || !expr_is(along, 1) || !moves || a->tensor->is_local) continue;
    cg_value ahead = cg_i64(b->g, LINES_AHEAD * CACHE_LINE / dtype_of(a->tensor->dtype)->bytes);
    cg_prefetch(b->g, body_tensor(b, a->tensor), cg_add(b->g, body_index(b, a->offset), ahead));
  }
}

// Masked scores come in long runs, and their exponentials are all 0.
static void skip_masked_exponentials(body *b) {
  enum { UNDERFLOW = -111 };
  cg *g = b->g;
  value_list values = stage_values_of(b->stage, b->stage->stores.at[0].value);
  vec_each (v, values) {
    if ((*v)->op != OP_EXP || (*v)->dtype != XRT_F32) continue;
    cg_value x = body_value(b, (*v)->in[0]);
    cg_variable result = cg_declare(g, cg_splat(g, cg_float(g, XRT_F32, 0), x.lanes));
    cg_value vanishes = cg_lt(g, x, cg_float(g, XRT_F32, UNDERFLOW));
    cg_branch needed = cg_if(g, cg_any(g, cg_unary(g, OP_NOT, vanishes)));
    body *inside = body_fork(b);
    body_define(inside, (*v)->in[0], x);
    cg_set(g, result, body_value(inside, *v));
    cg_end_if(g, needed);
    body_define(b, *v, cg_get(g, result));
  }
}

// What a point of a map begins with, be it a stage of its own or a step of a fold.
static void begin_map_point(body *b) {
  if (b->mask.ref) return;
  if (b->stage->map.fetches_ahead) fetch_ahead(b);
  if (b->stage->map.expects_zeros) skip_masked_exponentials(b);
}

static void advance_states(body *b, void *context) {
  const stage *s = b->stage;
  const cg_variable *variables = context;
  b = with_current_states(b, variables);
  begin_map_point(b);
  if (s->kind == STAGE_SCAN && b->lanes > 1 && !b->mask.ref) fetch_beside(b);
  if (b->lanes == 1) compute_side_by_side(b);
  for (size_t i = 0; i < s->states.n; i++) {
    cg_value next = body_value(b, s->states.at[i].next);
    // Lanes past the end take no part.
    if (has_lanes_inside(s) && b->mask.ref) next = cg_select(b->g, b->mask, next, b->states[i]);
    cg_set(b->g, variables[i], next);
  }
  body_store_step(b);
  if (s->kind == STAGE_SCAN) body_store(with_current_states(b, variables));
}

static void advance_by_vectors(body *b, void *variables) {
  const stage_mapping *m = &b->stage->map;
  for_vectors(b, whole_range(b, m->vector), m->vector->limit, m->lanes, true, advance_states,
              variables);
}

static cg_variable *start_states(body *b) {
  const stage *s = b->stage;
  cg_variable *variables = arena_new(b->arena, cg_variable, s->states.n);
  for (size_t i = 0; i < s->states.n; i++) {
    cg_value start = body_value(b, s->states.at[i].start);
    variables[i] =
        cg_declare(b->g, cg_splat(b->g, start, has_lanes_inside(s) ? s->map.lanes : b->lanes));
  }
  return variables;
}

static void fold_into(body *b, cg_variable *variables) {
  const ir_sizes *inner = &b->stage->inner;
  if (has_lanes_inside(b->stage))
    for_axes(b, inner, 0, inner->n - 1, advance_by_vectors, variables);
  else
    for_axes_in_order(b, inner, 0, advance_states, variables);
}

static void add_block(body *b, void *context) {
  cg_variable *total = context, *part = start_states(b);
  fold_into(b, part);
  cg_set(b->g, *total, cg_add(b->g, cg_get(b->g, *total), cg_get(b->g, *part)));
}

// A running sum is that of the blocks before, plus its own block's so far.
typedef struct running_sum {
  cg_variable *total, part;
  cg_value before;
  int position; // of the blocked axis among the inner ones
} running_sum;

static void advance_running_sum(body *b, void *context) {
  running_sum *r = context;
  cg_value part = body_value(with_current_states(b, &r->part), b->stage->states.at[0].next);
  cg_set(b->g, r->part, part);
  cg_set(b->g, *r->total, cg_add(b->g, r->before, part));
  body_store(with_current_states(b, r->total));
}

static void scan_block(body *b, void *context) {
  cg *g = b->g;
  running_sum *r = context;
  r->before = cg_get(g, *r->total);
  r->part = cg_declare(g, cg_splat(g, cg_float(g, r->before.dtype, -0.0), r->before.lanes));
  for_axes_in_order(b, &b->stage->inner, r->position, advance_running_sum, r);
}

static void scan_blocks(body *b, void *sum) {
  for_blocks(b, axis_to_block(b->stage), scan_block, sum);
}

static void scan_into(body *b, cg_variable *total) {
  running_sum sum = {.total = total};
  while (b->stage->inner.at[sum.position] != axis_to_block(b->stage)) sum.position++;
  for_axes(b, &b->stage->inner, 0, sum.position, scan_blocks, &sum);
}

// A fused loop does not have to end soon, however small its tensors are.
static bool may_run_long(const stage *s) {
  if (s->inner.n != 1 || has_lanes_inside(s) || s->inner.at[0]->limit->max <= TRIPS_A_QUESTION)
    return false;
  vec_each (n, s->nodes)
    if ((*n)->op == OP_WHILE) return true;
  return false;
}

// Between two runs of trips, it asks whether the call should stop.
static void fold_stoppably(body *b, cg_variable *variables) {
  cg *g = b->g;
  range all = whole_range(b, b->stage->inner.at[0]);
  cg_loop runs = cg_for(g, all.begin, all.end, cg_i64(g, TRIPS_A_QUESTION));
  b = body_fork(b);
  b->blocked = b->stage->inner.at[0];
  b->block_begin = runs.i;
  b->block_end = cg_min(g, cg_add(g, runs.i, runs.step), all.end);
  fold_into(b, variables);
  cg_branch more = cg_if(g, cg_lt(g, b->block_end, all.end));
  cg_return_if(g, cg_ask(g, cg_pointer_parameter(g), offsetof(frame, should_stop)));
  cg_end_if(g, more);
  cg_end_for(g, runs);
}

static void emit_extremum(body *b) {
  cg_variable result;
  cg_branch in_doubt = cg_if(b->g, try_plain_extremum(b, &result));
  body *again = body_fork(b);
  cg_variable *variables = start_states(again);
  fold_into(again, variables);
  cg_set(b->g, result, cg_reduce_lanes(b->g, b->stage->monoid, cg_get(b->g, *variables)));
  cg_end_if(b->g, in_doubt);
  body_store(with_current_states(b, &result));
}

static void emit_fold(body *b) {
  const stage *s = b->stage;
  cg_variable *variables = start_states(b);
  if (axis_to_block(s) && s->kind == STAGE_SCAN)
    scan_into(b, variables);
  else if (axis_to_block(s))
    for_blocks(b, axis_to_block(s), add_block, variables);
  else if (may_run_long(s))
    fold_stoppably(b, variables);
  else
    fold_into(b, variables);
  if (s->kind == STAGE_SCAN) return;
  b = with_current_states(b, variables);
  if (has_lanes_inside(s)) {
    cg_value total = cg_reduce_lanes(b->g, s->monoid, b->states[0]);
    b = body_with_states(b, arena_copy(b->arena, &total, sizeof total));
  }
  body_store(b);
}

static void emit_point(body *b, void *unused) {
  if (!b->stage->states.n) begin_map_point(b);
  if (b->stage->kind == STAGE_SORT)
    emit_sort(b, unused);
  else if (suits_plain_extremum(b))
    emit_extremum(b);
  else if (b->stage->states.n)
    emit_fold(b);
  else
    body_store(b);
}

static void emit_row(body *b, void *minor) { for_row(b, minor, emit_point, NULL); }

// All that lies within one iteration of the major range.
static void emit_minor(body *b, range *minor) {
  const stage *s = b->stage;
  bool has_row = s->axes.n && s->map.vector == s->axes.at[s->axes.n - 1];
  if (has_row)
    for_axes(b, &s->axes, s->map.major_axes, s->axes.n - 1, emit_row, minor);
  else if (s->kind == STAGE_SCATTER)
    for_axes_in_order(b, &s->axes, s->map.major_axes, emit_point, NULL);
  else
    for_axes(b, &s->axes, s->map.major_axes, s->axes.n, emit_point, NULL);
}

static void emit_run(body *b, range run, void *minor) {
  const stage *s = b->stage;
  if (s->map.across) run = emit_transposing_bands(b, run, minor);
  cg_loop loop = cg_for(b->g, run.begin, run.end, cg_i64(b->g, 1));
  emit_minor(body_at(b, s->axes.at[s->map.major_axes - 1], loop.i), minor);
  cg_end_for(b->g, loop);
}

// A lone point of a long loop has its lanes to spare, and would wait for each function in turn.
static void emit_points(body *b, range points) {
  cg *g = b->g;
  const stage *s = b->stage;
  bool may_be_alone = s->monoid == OP_COUNT && s->map.lanes > 1 && s->map.vector->limit->min <= 1 &&
                      gains_side_by_side(s, b->arena);
  cg_branch alone = {0};
  if (may_be_alone) {
    alone = cg_if(g, cg_eq(g, cg_sub(g, points.end, points.begin), cg_i64(g, 1)));
    emit_point(body_at(b, s->map.vector, points.begin), NULL);
    cg_else(g, &alone);
  }
  for_vectors(b, points, s->major_per_row, s->map.lanes, false, emit_point, NULL);
  if (may_be_alone) cg_end_if(g, alone);
}

void emit_nest(body *b, range major, range minor) {
  const stage *s = b->stage;
  const stage_mapping *m = &s->map;
  if (m->fetches_ahead) b->rows_ahead = cg_sub(b->g, major.end, major.begin);
  if (m->major_axes == 0)
    emit_minor(b, &minor);
  else if (m->vector == s->axes.at[0]) // it is cut between rows, or else by its grain
    emit_points(b, major);
  else
    for_runs(b, major, emit_run, &minor);
}

// The points of a running sum, or of a scatter whose updates may collide, go one at a time. Yet
// most of a point's work often waits for no other point. That part is done first, in vectors, for a
// run of points, and is handed over on the stack.
#include "codegen/cpu/loops.h"
#include "kernel/cost.h"

enum {
  RUN = 64,         // points
  LANES = 8,        // they divide RUN
  HANDING_OVER = 3, // instructions, for each value
  LEAST_GAIN = 6,   // instructions a point
  MOST_HANDED = 16, // values
};

typedef struct division {
  stage *stage;
  const expr *axis;
  arena *arena;
  table waiting;     // the values that an earlier point may change
  value_list handed; // the others, where they vary along the axis and the point itself uses them
  table is_handed;
} division;

// Its operands, and the values that its index takes from data.
static value_list inputs_of(const division *d, const value *v) {
  value_list inputs = {0};
  for (size_t i = 0; i < v->n_in; i++) vec_push(d->arena, &inputs, v->in[i]);
  vec_each (binding, d->stage->bindings)
    if (v->index && expr_mentions(v->index, binding->symbol))
      vec_push(d->arena, &inputs, binding->value);
  return inputs;
}

static bool waits(const division *d, const value *v) { return table_get(&d->waiting, v->id); }

static bool can_go_ahead(const division *d, const value *v) {
  return !waits(d, v) && (stage_axes_of(d->stage, v) & stage_axis_bit(d->stage, d->axis));
}

static void hand_over(division *d, const value *v) {
  if (!v || v->kind != VALUE_OP || !can_go_ahead(d, v) || table_get(&d->is_handed, v->id)) return;
  table_put(&d->is_handed, v->id, v);
  vec_push(d->arena, &d->handed, v);
}

static void divide_values(division *d, value_list values) {
  const stage *s = d->stage;
  vec_each (each, values) {
    const value *v = *each;
    value_list inputs = inputs_of(d, v);
    bool must_wait =
        v->kind == VALUE_STATE || (v->tensor && stage_writes(s, tensor_find(v->tensor)));
    vec_each (input, inputs) must_wait |= waits(d, *input);
    if (!must_wait) continue;
    table_put(&d->waiting, v->id, v);
    vec_each (input, inputs) hand_over(d, *input);
  }
  vec_each (state, s->states) hand_over(d, state->next);
  vec_each (store, s->stores) {
    value_list bound = inputs_of(d, &(value){.index = store->offset});
    vec_each (v, bound) hand_over(d, *v);
    hand_over(d, store->value);
    hand_over(d, store->guard);
  }
}

// A load that is not adjacent along the axis costs more in a vector than it does alone.
static int64_t gain(const division *d, value_list values) {
  int64_t saved = -HANDING_OVER * (int64_t)d->handed.n;
  vec_each (each, values) {
    const value *v = *each;
    if (!can_go_ahead(d, v)) continue;
    if (v->kind == VALUE_OP) saved += op_info(v->op)->cost;
    if (v->kind != VALUE_LOAD) continue;
    const expr *stride = stage_stride(d->stage, v->index, d->axis);
    if (!stride || !expr_is(stride, 1)) saved -= HANDING_OVER;
  }
  return saved;
}

typedef struct run {
  const division *division;
  cg_array *arrays; // one for each value that is handed over
  cg_value first;
  loop_body *inside;
  void *context;
} run;

static void compute_ahead(body *b, void *context) {
  const run *r = context;
  cg_value at = cg_sub(b->g, body_index(b, r->division->axis), r->first);
  for (size_t i = 0; i < r->division->handed.n; i++) {
    cg_value x = cg_splat(b->g, body_value(b, r->division->handed.at[i]), b->lanes);
    cg_store(b->g, r->arrays[i], at, x, (cg_value){0});
  }
}

// The body of the same stage, as if its lanes ran along the axis.
static body *with_lanes_along(const body *b, const expr *axis) {
  body *copy = body_fork(b);
  copy->stage = arena_copy(b->arena, b->stage, sizeof *b->stage);
  copy->stage->masks = (table){.arena = b->arena};
  copy->stage->map.vector = axis;
  return copy;
}

static void emit_runs(body *b, void *context) {
  cg *g = b->g;
  run *r = context;
  const expr *axis = r->division->axis;
  value_list handed = r->division->handed;
  range all = whole_range(b, axis);
  cg_loop runs = cg_for(g, all.begin, all.end, cg_i64(g, RUN));
  range points = step_of(g, runs);
  r->first = points.begin;
  for_vectors(with_lanes_along(b, axis), points, axis->limit, LANES, true, compute_ahead, r);

  cg_loop each = cg_for(g, points.begin, points.end, cg_i64(g, 1));
  cg_value at = cg_sub(g, each.i, points.begin);
  b = body_at(b, axis, each.i);
  for (size_t i = 0; i < handed.n; i++)
    body_give(b, handed.at[i], cg_load(g, r->arrays[i], at, 1, (cg_value){0}));
  r->inside(b, r->context);
  cg_end_for(g, each);
  cg_end_for(g, runs);
}

static bool is_worth_dividing(division *d) {
  if (d->stage->map.vector || d->axis->limit->max < LANES) return false;
  value_list values = stage_values(d->stage);
  divide_values(d, values);
  return d->handed.n && d->handed.n <= MOST_HANDED && gain(d, values) >= LEAST_GAIN;
}

void for_axes_in_order(body *b, const ir_sizes *axes, int first, loop_body *inside, void *context) {
  table empty = {.arena = b->arena};
  division d = {b->stage, first < axes->n ? axes->at[axes->n - 1] : NULL, b->arena,
                .waiting = empty, .is_handed = empty};
  if (!d.axis || !is_worth_dividing(&d)) {
    for_axes(b, axes, first, axes->n, inside, context);
    return;
  }
  run r = {&d, arena_new(b->arena, cg_array, d.handed.n), .inside = inside, .context = context};
  for (size_t i = 0; i < d.handed.n; i++)
    r.arrays[i] = cg_stack_array(b->g, d.handed.at[i]->dtype, RUN);
  for_axes(b, axes, first, axes->n - 1, emit_runs, &r);
}

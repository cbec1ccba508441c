// A loop is a fold over its trips. The fold's states are the elements of the carries that one point
// of the results needs: asking for an element of a carry adds a state, whose next value asks for
// more. If that ends with a few states, the points are independent, and can take a lane each.
//
// Where the last axes of a carry are short and their elements mix, as a position and a velocity do,
// one point takes all the elements along them.
//
// A carry that only collects a row from each trip, as the result of `lax.scan` does, is no state.
// It makes the fold a scan, which stores each row as it comes.
#include "passes/fuse_loop.h"

enum {
  MOST_STATES = 48,
  MOST_PER_POINT = 16,
  WIDE_ROW = 2048, // elements; a CPU had better walk along such rows than down them
};

typedef struct counted_loop {
  const ir_node *node;
  const ir_region *body;
  size_t counter; // which carry it is
  const expr *first, *trips;
} counted_loop;

typedef struct carried_element {
  const ir_node *start, *next; // there is no start for what a trip adds to a collection
  ir_sizes index;
} carried_element;

typedef struct loop_fuser {
  stage_builder builder; // first, so that the builder leads back here
  const counted_loop *loop;
  const expr *trip;
  VEC(carried_element) states;
} loop_fuser;

// Recognising

// What is left of a size in an i32. The minimum lets proofs see that it has not grown.
static const expr *wrapped(const expr *size) {
  if (size->min >= INT32_MIN && size->max <= INT32_MAX) return size;
  const expr *period = expr_constant(size->pool, INT64_C(1) << 32);
  const expr *rest = expr_mod(expr_offset(size, -(int64_t)INT32_MIN), period);
  rest = expr_offset(rest, INT32_MIN);
  if (size->min < INT32_MIN) return rest;
  const expr *room = expr_sub(expr_constant(size->pool, INT32_MAX), size);
  return expr_min(size, expr_select(room, size, rest));
}

// The size that an integer scalar holds, or NULL.
static const expr *size_in(const ir_node *n) {
  if (n->op == OP_CONVERT && ir_dtype(n) == XRT_I64 && ir_dtype(n->in[0]) == XRT_I32)
    n = n->in[0]; // JAX widens its 32-bit sizes when x64 is on
  if (n->op == OP_CONVERT && ir_dtype(n) == XRT_I32 && n->in[0]->op == OP_SIZE)
    return wrapped(n->in[0]->attr->value.at[0]);
  if (n->op == OP_SIZE) return n->attr->value.at[0];
  if (n->op != OP_CONSTANT || !dtype_is(ir_dtype(n), CLASS_SIGNED)) return NULL;
  int64_t number = scalar_to_int(ir_dtype(n), scalar_load(ir_dtype(n), n->data));
  bool modest = number >= -EXPR_MAX_SIZE && number <= EXPR_MAX_SIZE;
  return modest ? expr_constant(n->type->count->pool, number) : NULL;
}

static bool is_elementwise_work(const lowering *l, const ir_region *region) {
  ir_nodes nodes = ir_schedule_block(&l->fusion.schedule, region);
  vec_each (n, nodes) {
    ir_op op = (*n)->op;
    if (op_is(op, TUPLE) || op == OP_DOT || op == OP_GET) return false;
    if (op == OP_UPDATE_SLICE && l->plan->has_vectors && (*n)->in[1]->type->count->min > WIDE_ROW)
      return false;
  }
  return region->checks.n == 0;
}

// for (counter = first; counter < limit; counter += 1)
static bool recognise(const ir_node *n, counted_loop *out) {
  const ir_region *test = n->regions[0], *body = n->regions[1];
  const ir_node *less = test->results.at[0];
  if (less->op != OP_LT || less->in[0]->op != OP_PARAMETER || less->in[0]->home != test)
    return false;
  size_t counter = (size_t)less->in[0]->attr->index;
  const ir_node *next = body->results.at[counter];
  if (next->op != OP_ADD || next->in[0] != body->parameters.at[counter]) return false;
  const expr *first = size_in(n->in[counter]), *limit = size_in(less->in[1]);
  const expr *step = size_in(next->in[1]);
  if (!first || !limit || !step || !expr_is(step, 1)) return false;
  const expr *trips = expr_max(expr_sub(limit, first), expr_constant(first->pool, 0));
  *out = (counted_loop){n, body, counter, first, trips};
  return test->checks.n == 0 && test->effects.n == 0;
}

// The row that each trip writes to a carry, if that is all that happens to it; else NULL. The other
// axes are whole, so that no two points ever write one element.
static const ir_node *collected_row(const counted_loop *loop, size_t carry) {
  const ir_node *next = loop->body->results.at[carry];
  if (next->op != OP_UPDATE_SLICE || next->in[0] != loop->body->parameters.at[carry]) return NULL;
  const ir_node *row = next->in[1];
  for (int k = 0; k < ir_rank(row); k++)
    if (ir_dim(row, k) != ir_dim(next, k) && !expr_is(ir_dim(row, k), 1)) return NULL;
  return row;
}

const expr *count_trips(const ir_node *n) {
  counted_loop loop;
  return recognise(n, &loop) ? loop.trips : NULL;
}

bool makes_trips(const ir_node *n, const expr *count) {
  const expr *trips = count_trips(n), *zero = expr_constant(count->pool, 0);
  return trips && (trips == count || trips == expr_max(wrapped(count), zero));
}

// Building

static const value *counter_after(const loop_fuser *f, const expr *trips) {
  return value_index(f->builder.values, ir_dtype(f->loop->node->in[f->loop->counter]),
                     expr_add(f->loop->first, trips));
}

// A state must be one and the same element on every trip, and a real one.
static bool can_be_state(const loop_fuser *f, const ir_sizes *index, const value *guard) {
  for (int k = 0; k < index->n; k++) {
    if (!expr_is_constant(f->trip) && expr_mentions(index->at[k], f->trip)) return false;
    vec_each (binding, f->builder.stage->bindings)
      if (expr_mentions(index->at[k], binding->symbol)) return false;
  }
  return !guard && f->states.n < MOST_STATES;
}

static const value *add_state(loop_fuser *f, carried_element e) {
  vec_push(f->builder.elements.arena, &f->states, e);
  return value_state(f->builder.values, ir_dtype(e.next), f->states.n - 1);
}

// The builder asks once for each element.
static const value *carried_value(stage_builder *b, const ir_node *parameter, const ir_sizes *index,
                                  const value *guard) {
  loop_fuser *f = (loop_fuser *)b;
  size_t carry = (size_t)parameter->attr->index;
  if (carry == f->loop->counter) return counter_after(f, f->trip);
  if (!can_be_state(f, index, guard)) return give_up(b, parameter);
  return add_state(
      f, (carried_element){f->loop->node->in[carry], f->loop->body->results.at[carry], *index});
}

// What one trip computes of a carry.
static const ir_node *part_of_a_trip(const counted_loop *loop, size_t carry) {
  const ir_node *row = collected_row(loop, carry);
  return row ? row : loop->body->parameters.at[carry];
}

// The axes of `n` that stay loops, when at most `unrolled` of the last are spelled out. Those of
// size 1 do not count.
static ir_sizes looped_dims(const ir_node *n, int unrolled) {
  ir_sizes dims = {0};
  for (int k = 0; k < ir_rank(n); k++)
    if (!expr_is(ir_dim(n, k), 1)) dims.at[dims.n++] = ir_dim(n, k);
  for (int64_t count = 1; unrolled > 0 && dims.n > 0; unrolled--, dims.n--) {
    const expr *last = dims.at[dims.n - 1];
    if (!expr_is_constant(last) || (count *= last->value) > MOST_PER_POINT) break;
  }
  return dims;
}

// Finds element `number` of those of `n` that belong to a point. False if they are fewer.
static bool find_element(const ir_node *n, const ir_sizes *point, int64_t number, ir_sizes *index) {
  *index = n->type->dims;
  int spelled = 0; // the first axis that is spelled out
  for (int looped = 0; looped < point->n; spelled++)
    index->at[spelled] = expr_is(ir_dim(n, spelled), 1) ? expr_constant(n->type->count->pool, 0)
                                                        : point->at[looped++];
  for (int k = index->n - 1; k >= spelled; number /= ir_dim(n, k--)->value)
    index->at[k] = expr_constant(n->type->count->pool, number % ir_dim(n, k)->value);
  return number == 0;
}

static bool depends_on_a_state(const stage *s, const value *v) {
  value_list values = stage_values_of(s, v);
  vec_each (each, values)
    if ((*each)->kind == VALUE_STATE) return true;
  return false;
}

// A store sees the states as the trip leaves them, so its place may not depend on any.
static void move_to_row(stage_builder *b, const ir_node *update, ir_sizes *index) {
  for (int i = 0; i < update->attr->axes.n; i++) {
    int k = update->attr->axes.at[i];
    const value *start = element(b, update->in[2 + i], NULL, NULL);
    if (depends_on_a_state(b->stage, start)) give_up(b, update);
    const expr *last = expr_sub(ir_dim(update, k), ir_dim(update->in[1], k));
    index->at[k] = expr_add(index->at[k], clamp_start(b, start, last, NULL));
  }
}

static void store_element(loop_fuser *f, size_t carry, ir_sizes index, tensor *result) {
  stage_builder *b = &f->builder;
  const counted_loop *loop = f->loop;
  const ir_node *row = collected_row(loop, carry), *parameter = loop->body->parameters.at[carry];
  stage_store store = {.tensor = result};
  if (row) {
    if (f->states.n >= MOST_STATES) give_up(b, row);
    store.value = add_state(f, (carried_element){.next = row, .index = index});
    move_to_row(b, loop->body->results.at[carry], &index);
  } else {
    store.value = carry == loop->counter ? counter_after(f, loop->trips)
                                         : element(b, parameter, &index, NULL);
    const value *is_last = value_test(b->values, expr_sub(expr_offset(f->trip, 1), loop->trips));
    if (b->stage->kind == STAGE_SCAN && !value_is(is_last, true)) store.guard = is_last;
  }
  store.offset = offset_of(f->trip->pool, &parameter->type->dims, &index);
  vec_push(b->lowering->plan->arena, &b->stage->stores, store);
}

// The states that the stores need, and those that these need in turn.
static void define_states(loop_fuser *f) {
  stage_builder *b = &f->builder;
  for (size_t i = 0; i < f->states.n && !b->gave_up; i++) {
    carried_element e = f->states.at[i];
    stage_state state = {.start = e.start ? element(b, e.start, &e.index, NULL)
                                          : value_constant(b->values, ir_dtype(e.next), 0)};
    state.next = element(b, e.next, &e.index, NULL);
    vec_push(b->lowering->plan->arena, &b->stage->states, state);
  }
  if (f->states.n == 0) b->stage->kind = STAGE_MAP, b->stage->inner.n = 0;
}

// One stage writes the wanted carries whose looped dimensions are those of carry `first`.
static stage *fuse_carries(lowering *l, const counted_loop *loop, int unrolled, size_t first,
                           tensor *const *results, bool *wanted, arena *scratch) {
  loop_fuser f = {.builder = stage_builder_open(l, STAGE_FOLD, scratch), .loop = loop};
  stage_builder *b = &f.builder;
  b->inlined = loop->body;
  b->parameter_value = carried_value;
  ir_sizes dims = looped_dims(part_of_a_trip(loop, first), unrolled);
  ir_sizes point = add_axes(&b->stage->axes, &dims), index;
  f.trip = stage_add_axis(&b->stage->inner, loop->trips);
  VEC(size_t) carries = {0};
  for (size_t i = first; i < loop->node->n_in; i++) {
    ir_sizes own = looped_dims(part_of_a_trip(loop, i), unrolled);
    if (!wanted[i] || !ir_sizes_equal(&own, &dims)) continue;
    wanted[i] = false;
    vec_push(scratch, &carries, i);
    if (collected_row(loop, i)) b->stage->kind = STAGE_SCAN;
  }
  vec_each (i, carries)
    for (int64_t k = 0; !b->gave_up && find_element(part_of_a_trip(loop, *i), &point, k, &index);
         k++)
      store_element(&f, *i, index, results[*i]);
  define_states(&f);
  note_node(b, loop->node);
  return b->gave_up ? NULL : b->stage;
}

static stage_list fuse_unrolled(lowering *l, const counted_loop *loop, int unrolled,
                                tensor *const *results, arena *scratch) {
  const ir_node *n = loop->node;
  bool *wanted = arena_new(scratch, bool, n->n_in);
  for (size_t i = 0; i < n->n_in; i++)
    wanted[i] = l->fusion.nodes[n->id].is_read[i] && !expr_is(results[i]->count, 0);
  stage_list stages = {0};
  for (size_t i = 0; i < n->n_in; i++) {
    if (!wanted[i]) continue;
    stage *s = fuse_carries(l, loop, unrolled, i, results, wanted, scratch);
    if (!s) return (stage_list){0};
    vec_push(l->plan->arena, &stages, s);
  }
  return stages;
}

stage_list fuse_loop(lowering *l, const ir_node *n, tensor *const *results) {
  counted_loop loop;
  stage_list stages = {0};
  if (!recognise(n, &loop) || !is_elementwise_work(l, loop.body)) return stages;
  arena scratch = arena_scratch(l->plan->arena);
  for (int unrolled = 0; unrolled <= 3 && !stages.n; unrolled++)
    stages = fuse_unrolled(l, &loop, unrolled, results, &scratch);
  arena_free(&scratch);
  return stages;
}

#include "reference/plan.h"

// A tensor, and what planning knows of it.
typedef struct slot {
  tensor tensor;
  const block *owner;
  bool is_needed; // by something after the point that the backward walk has reached
} slot;

typedef struct planner {
  plan *plan;
  arena *arena;
  table sizes; // by expression: its value
  table slots; // by node: one slot, or one for each part of a tuple
  xrt_error *error;
} planner;

static slot *slot_of(tensor *t) { return (slot *)t; }

// Sizes

static int64_t saturating_add(int64_t a, int64_t b) {
  int64_t sum;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  return a < 0 ? INT64_MIN : INT64_MAX;
}

static int64_t remember(planner *p, const expr *e, int64_t value) {
  table_put(&p->sizes, (uintptr_t)e, arena_copy(p->arena, &value, sizeof value));
  return value;
}

static int64_t evaluate(planner *p, const expr *e);

static int64_t evaluate_anew(planner *p, const expr *e) {
  int64_t value = e->kind == EXPR_PRODUCT ? 1 : e->value;
  switch (e->kind) {
  case EXPR_CONSTANT: break;
  case EXPR_SUM:
    for (size_t i = 0; i < e->n; i++)
      value = saturating_add(value, saturating_multiply(e->coefficients[i], evaluate(p, e->in[i])));
    break;
  case EXPR_PRODUCT:
    for (size_t i = 0; i < e->n; i++) value = saturating_multiply(value, evaluate(p, e->in[i]));
    break;
  case EXPR_SYMBOL:
    if (!p->error) p->error = error_new(XRT_INTERNAL, "the size %s has no value", e->name);
    break;
  case EXPR_FLOORDIV: return floor_divide(evaluate(p, e->in[0]), evaluate(p, e->in[1]));
  case EXPR_MOD: return floor_modulo(evaluate(p, e->in[0]), evaluate(p, e->in[1]));
  case EXPR_MIN: return min_i64(evaluate(p, e->in[0]), evaluate(p, e->in[1]));
  case EXPR_MAX: return max_i64(evaluate(p, e->in[0]), evaluate(p, e->in[1]));
  case EXPR_SELECT: return evaluate(p, e->in[evaluate(p, e->in[0]) >= 0 ? 1 : 2]);
  }
  return value;
}

// The pool limits the depth of an expression, and so of this recursion.
static int64_t evaluate(planner *p, const expr *e) {
  if (expr_is_constant(e)) return e->value;
  const int64_t *known = table_get(&p->sizes, (uintptr_t)e);
  return known ? *known : remember(p, e, evaluate_anew(p, e));
}

static int64_t *evaluate_all(planner *p, const expr *const *list, size_t n) {
  int64_t *values = arena_new(p->arena, int64_t, n);
  for (size_t i = 0; i < n; i++) {
    values[i] = evaluate(p, list[i]);
    if (list[i]->late) vec_push(p->arena, &p->plan->late_values, (late_value){list[i], values + i});
  }
  return values;
}

static int64_t *evaluate_sizes(planner *p, const ir_sizes *sizes) {
  return sizes->n ? evaluate_all(p, sizes->at, (size_t)sizes->n) : NULL;
}

static void plan_checks(planner *p, block *b) {
  vec_each (check, b->region->checks) {
    sized_check sized = {check, evaluate_all(p, &check->value, 1),
                         evaluate_all(p, check->shown.at, check->shown.n)};
    vec_push(p->arena, &b->checks, sized);
  }
}

static void read_symbols(planner *p, const ir_graph *g, const int64_t *symbols) {
  for (size_t i = 0; symbols && i < g->symbols.n; i++)
    remember(p, g->symbols.at[i].symbol, symbols[i]);
}

// Tensors

static size_t part_count(const ir_node *n) { return n->type->dtype ? 1 : n->type->n_parts; }

static void count_elements(tensor *t) {
  t->count = 1;
  for (int axis = 0; axis < t->rank; axis++)
    t->count = saturating_multiply(t->count, max_i64(t->dims[axis], 0));
}

static void describe(planner *p, tensor *t, const ir_type *type) {
  *t = (tensor){.dtype = type->dtype,
                .rank = type->dims.n,
                .dims = evaluate_sizes(p, &type->dims),
                .width = dtype_of(type->dtype)->bytes};
  count_elements(t);
  if (ir_sizes_late(&type->dims)) vec_push(p->arena, &p->plan->late_tensors, t);
  vec_push(p->arena, &p->plan->tensors, t);
}

static slot *slots_of(planner *p, const ir_node *n) {
  slot *slots = table_get(&p->slots, (uintptr_t)n);
  if (slots) return slots;
  slots = arena_new(p->arena, slot, part_count(n));
  for (size_t i = 0; i < part_count(n); i++)
    describe(p, &slots[i].tensor, n->type->dtype ? n->type : n->type->parts[i]);
  table_put(&p->slots, (uintptr_t)n, slots);
  return slots;
}

static tensor *tensor_of(planner *p, const ir_node *n) {
  return n->op == OP_GET ? &slots_of(p, n->in[0])[n->attr->index].tensor : &slots_of(p, n)->tensor;
}

// Steps and blocks

static void note_read(planner *p, block *b, tensor *t) {
  if (slot_of(t)->owner != b) vec_push(p->arena, &b->captures, t);
}

static use *plan_uses(planner *p, block *b, const ir_node *const *nodes, size_t n) {
  use *uses = arena_new(p->arena, use, n);
  for (size_t i = 0; i < n; i++) {
    uses[i].tensor = tensor_of(p, nodes[i]);
    note_read(p, b, uses[i].tensor);
  }
  return uses;
}

static void plan_block(planner *p, block *b, const ir_region *region);

static void plan_step(planner *p, block *b, const ir_node *n) {
  step s = {.plan = p->plan,
            .node = n,
            .in = plan_uses(p, b, n->in, n->n_in),
            .regions = arena_new(p->arena, block, n->n_regions),
            .starts = evaluate_sizes(p, &n->attr->starts),
            .strides = evaluate_sizes(p, &n->attr->strides),
            .dilations = evaluate_sizes(p, &n->attr->dilations),
            .value = evaluate_sizes(p, &n->attr->value)};
  for (size_t r = 0; r < n->n_regions; r++) {
    plan_block(p, &s.regions[r], n->regions[r]);
    vec_each (t, s.regions[r].captures) note_read(p, b, *t);
  }
  slot *slots = slots_of(p, n);
  for (size_t i = 0; i < part_count(n); i++) {
    slots[i].owner = b;
    vec_push(p->arena, &s.out, &slots[i].tensor);
  }
  vec_push(p->arena, &b->steps, s);
}

static void plan_block(planner *p, block *b, const ir_region *region) {
  if (p->error) return;
  b->region = region;
  if (b != &p->plan->main) plan_checks(p, b);
  vec_each (n, region->parameters) vec_push(p->arena, &b->parameters, tensor_of(p, *n));
  ir_nodes nodes = p->plan->placement(p->plan->context, region);
  vec_each (n, nodes) {
    if ((*n)->op != OP_GET) plan_step(p, b, *n);
  }
  b->n_results = region->results.n;
  b->results = plan_uses(p, b, region->results.at, b->n_results);
}

// Lifetimes. Walking backward, the first use that is met is the last that runs.

static bool is_last_use(tensor *t) {
  bool is_last = !slot_of(t)->is_needed;
  slot_of(t)->is_needed = true;
  return is_last;
}

static void set_needed(tensor_list tensors, bool is_needed) {
  vec_each (t, tensors) slot_of(*t)->is_needed = is_needed;
}

static void mark_block(planner *p, block *b);

// What a region captures must outlast it, since it may run again. A branch runs at most once, so
// it may use up what nothing after the case needs.
static void mark_regions(planner *p, step *s) {
  for (size_t r = 0; r < s->node->n_regions; r++)
    vec_each (t, s->regions[r].captures) {
      if (is_last_use(*t)) vec_push(p->arena, &s->dead, *t);
    }
  for (size_t r = 0; r < s->node->n_regions; r++) {
    if (s->node->op == OP_CASE) set_needed(s->dead, false);
    mark_block(p, &s->regions[r]);
  }
  set_needed(s->dead, true);
}

static void mark_step(planner *p, step *s) {
  mark_regions(p, s);
  for (size_t i = s->node->n_in; i-- > 0;) {
    s->in[i].is_last = is_last_use(s->in[i].tensor);
    if (s->in[i].is_last) vec_push(p->arena, &s->dead, s->in[i].tensor);
  }
  vec_each (t, s->out) {
    if (is_last_use(*t)) vec_push(p->arena, &s->dead, *t);
  }
  set_needed(s->out, false); // another node may have the same region
}

static void mark_block(planner *p, block *b) {
  for (size_t i = b->n_results; i-- > 0;) b->results[i].is_last = is_last_use(b->results[i].tensor);
  for (size_t i = b->steps.n; i-- > 0;) mark_step(p, &b->steps.at[i]);
}

xrt_error *plan_make(plan *p, const ir_graph *g, const int64_t *symbols, const ir_region *main) {
  arena *a = p->arena;
  planner state = {.plan = p, .arena = a, .sizes = {.arena = a}, .slots = {.arena = a}};
  p->graph = g;
  p->symbols = symbols;
  read_symbols(&state, g, symbols);
  plan_block(&state, &p->main, main);
  if (!state.error) mark_block(&state, &p->main);
  return state.error;
}

xrt_error *plan_refresh(const plan *p) {
  arena scratch = arena_scratch(p->arena);
  planner state = {.arena = &scratch, .sizes = {.arena = &scratch}};
  read_symbols(&state, p->graph, p->symbols);
  vec_each (late, p->late_values) *late->value = evaluate(&state, late->size);
  vec_each (t, p->late_tensors) count_elements(*t);
  arena_free(&scratch);
  return state.error;
}

#include "ir/ir.h"

#include <stdlib.h>

void ir_graph_init(ir_graph *g, reserve *r, const char *name) {
  *g = (ir_graph){.arena = {.reserve = r}};
  g->types = g->attrs = g->interned = g->root_tables = (table){.arena = &g->arena};
  g->region_forms = g->equal_regions = g->shardings = (table){.arena = &g->arena};
  g->name = arena_format(&g->arena, "%s", name ? name : "program");
  expr_pool_init(&g->exprs, &g->arena);
}

const char *ir_location_string(arena *a, const ir_graph *g, ir_location location) {
  text t = {.arena = a};
  text_add(&t, "%s", g->name);
  // Each check has a copy, and one op may make thousands.
  if (location.file) text_add(&t, ": %.1000s", location.file);
  if (location.line) text_add(&t, ":%d", location.line);
  if (location.line && location.column) text_add(&t, ":%d", location.column);
  if (location.op) text_add(&t, ": %s", location.op);
  return text_string(&t);
}

void ir_graph_free(ir_graph *g) { arena_free(&g->arena); }

// Walks

static void mark_boundary(bool *live, const ir_region *region) {
  vec_each (n, region->parameters) live[(*n)->id] = true;
  vec_each (n, region->results) live[(*n)->id] = true;
  vec_each (n, region->effects) live[(*n)->id] = true;
}

ir_nodes ir_live_nodes(const ir_graph *g, const ir_region *region, arena *a) {
  bool *live = arena_new(a, bool, g->nodes.n);
  mark_boundary(live, region);
  size_t count = 0;
  for (size_t id = g->nodes.n; id-- > 0;) {
    if (!live[id]) continue;
    const ir_node *n = g->nodes.at[id];
    for (size_t i = 0; i < n->n_in; i++) live[n->in[i]->id] = true;
    for (size_t i = 0; i < n->n_regions; i++) mark_boundary(live, n->regions[i]);
    count++;
  }
  ir_nodes nodes = {arena_new(a, const ir_node *, count), 0, count};
  for (size_t id = 0; nodes.n < count; id++)
    if (live[id]) nodes.at[nodes.n++] = g->nodes.at[id];
  return nodes;
}

typedef struct scoped_walk {
  uint64_t scope;
  table seen;
  ir_nodes pending;
} scoped_walk;

static void reach(scoped_walk *w, const ir_node *n) {
  if (!(n->scopes & w->scope) || table_get(&w->seen, n->id)) return;
  table_put(&w->seen, n->id, n);
  vec_push(w->seen.arena, &w->pending, n);
}

static int by_id(const void *left, const void *right) {
  const ir_node *a = *(const ir_node *const *)left, *b = *(const ir_node *const *)right;
  return (a->id > b->id) - (a->id < b->id);
}

ir_nodes ir_own_nodes(const ir_region *region, arena *a) {
  scoped_walk w = {.scope = ir_scope(region), .seen = {.arena = a}};
  ir_nodes own = {0};
  vec_each (n, region->parameters) reach(&w, *n);
  vec_each (n, region->results) reach(&w, *n);
  vec_each (n, region->effects) reach(&w, *n);
  while (w.pending.n) {
    const ir_node *n = w.pending.at[--w.pending.n];
    if (n->scopes >> region->depth == 1) vec_push(a, &own, n);
    for (size_t i = 0; i < n->n_in; i++) reach(&w, n->in[i]);
    for (size_t i = 0; i < n->n_regions; i++) {
      if (n->regions[i]->depth <= region->depth) continue; // it can capture nothing of ours
      vec_each (result, n->regions[i]->results) reach(&w, *result);
      vec_each (effect, n->regions[i]->effects) reach(&w, *effect);
    }
  }
  if (own.n) qsort(own.at, own.n, sizeof *own.at, by_id);
  return own;
}

// Patterns

bool ir_has_effect(const ir_node *n) {
  for (size_t i = 0; i < n->n_regions; i++)
    if (n->regions[i]->effects.n) return true;
  return n->op == OP_ASSERT || n->op == OP_DEFINE_SIZE ||
         (n->op == OP_CALL && ((const ir_callee *)n->data)->has_effect);
}

static uint32_t latest_of(const expr *const *sizes, size_t n, uint32_t late) {
  for (size_t i = 0; i < n; i++)
    if (sizes[i]->late > late) late = sizes[i]->late;
  return late;
}

uint32_t ir_sizes_late(const ir_sizes *sizes) { return latest_of(sizes->at, (size_t)sizes->n, 0); }

uint32_t ir_check_late(const ir_check *check) {
  return latest_of(check->shown.at, check->shown.n, check->value->late);
}

bool ir_is_splat(const ir_node *n, scalar *value) {
  if (n->op == OP_BROADCAST) n = n->in[0];
  if (n->op != OP_CONSTANT || ir_rank(n) != 0) return false;
  if (value) *value = scalar_load(ir_dtype(n), n->data);
  return true;
}

ir_op ir_region_monoid(const ir_region *region) {
  if (region->parameters.n != 2 || region->results.n != 1 || region->checks.n) return OP_COUNT;
  const ir_node *n = region->results.at[0];
  if (!op_is(n->op, MONOID)) return OP_COUNT;
  const ir_node *x = region->parameters.at[0], *y = region->parameters.at[1];
  bool of_both = (n->in[0] == x && n->in[1] == y) || (n->in[0] == y && n->in[1] == x);
  return of_both ? n->op : OP_COUNT;
}

// Lists

int ir_axes_find(const ir_axes *axes, int axis) {
  for (int k = 0; k < axes->n; k++)
    if (axes->at[k] == axis) return k;
  return -1;
}

ir_axes ir_axes_range(int first, int end) {
  ir_axes axes = {0};
  for (int axis = first; axis < end && axes.n < IR_LIST_CAPACITY; axis++)
    axes.at[axes.n++] = (int8_t)axis;
  return axes;
}

ir_axes ir_axes_except(int rank, const ir_axes *a, const ir_axes *b) {
  ir_axes rest = {0};
  for (int axis = 0; axis < rank; axis++)
    if (ir_axes_find(a, axis) < 0 && (!b || ir_axes_find(b, axis) < 0))
      rest.at[rest.n++] = (int8_t)axis;
  return rest;
}

ir_sizes ir_sizes_pick(const ir_sizes *sizes, const ir_axes *axes) {
  ir_sizes picked = {.n = axes->n};
  for (int k = 0; k < axes->n; k++) picked.at[k] = sizes->at[axes->at[k]];
  return picked;
}

ir_sizes ir_sizes_repeat(const expr *size, int n) {
  ir_sizes sizes = {.n = n};
  for (int k = 0; k < n; k++) sizes.at[k] = size;
  return sizes;
}

ir_sizes ir_sizes_join(const ir_sizes *a, const ir_sizes *b) {
  ir_sizes joined = *a;
  for (int k = 0; k < b->n; k++) joined.at[joined.n++] = b->at[k];
  return joined;
}

bool ir_sizes_equal(const ir_sizes *a, const ir_sizes *b) {
  if (a->n != b->n) return false;
  for (int k = 0; k < a->n; k++)
    if (a->at[k] != b->at[k]) return false;
  return true;
}

xrt_error *ir_check_resources(const ir_graph *g) {
  if (g->arena.reserve && g->arena.reserve->tapped) return error_out_of_memory();
  return g->exprs.overflowed ? error_prefix(expr_overflow_error(), "%s", g->name) : NULL;
}

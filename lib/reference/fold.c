// Constant folding: the interpreter, run on one node and the few that it reads.
#include "reference/reference.h"
#include "reference/steps.h"

enum {
  MAX_CONE = 512, // nodes, so that a fold's cost does not grow with the graph
  MAX_CONE_DEPTH = 32,
  MAX_VIEW_ELEMENTS = 1 << 26, // the interpreter writes a view out, however little of it is read
};

// All that a node reads, operands first: the nodes outside its region, then those inside.
typedef struct cone {
  const ir_node *op; // the node itself or, of a get, its tuple
  const ir_node *nodes[MAX_CONE];
  size_t n, n_outside;
} cone;

static bool are_static(const ir_sizes *sizes, int64_t least) {
  for (int k = 0; k < sizes->n; k++)
    if (!expr_is_constant(sizes->at[k]) || sizes->at[k]->value < least) return false;
  return true;
}

// A check that held would have been dropped, so one that is constant fails.
static bool is_unreachable(const ir_node *n) {
  for (size_t i = 0; n->home && i < n->home->checks.n; i++)
    if (expr_is_constant(n->home->checks.at[i].value)) return true;
  return false;
}

static bool is_static(const ir_node *n) {
  for (size_t i = 0; i < n->type->n_parts; i++)
    if (!are_static(&n->type->parts[i]->dims, 0)) return false;
  const ir_attrs *attr = n->attr;
  return are_static(&n->type->dims, 0) && are_static(&attr->starts, INT64_MIN) &&
         are_static(&attr->strides, INT64_MIN) && are_static(&attr->dilations, INT64_MIN) &&
         are_static(&attr->value, INT64_MIN) && !is_unreachable(n);
}

// Whether the cone may have `n` below its op. `region` is NULL outside the op's region.
static bool is_admitted(const ir_node *n, const ir_region *region) {
  if (n->op == OP_CONSTANT) return true;
  if (n->op == OP_PARAMETER) return region && n->home == region;
  bool is_plain = n->op == OP_IOTA || op_is(n->op, region ? VIEW | ELEMENTWISE : VIEW);
  // A region runs again for each element.
  return is_plain && is_static(n) && n->type->count->value <= (region ? 1 : MAX_VIEW_ELEMENTS);
}

static bool append(cone *c, const ir_node *n) {
  if (c->n == MAX_CONE) return false;
  c->nodes[c->n++] = n;
  return true;
}

static bool collect(cone *c, const ir_node *const *nodes, size_t count, const ir_region *region,
                    int depth) {
  for (size_t i = 0; i < count; i++) {
    const ir_node *n = nodes[i];
    if (depth == MAX_CONE_DEPTH || !is_admitted(n, region)) return false;
    size_t seen = 0;
    while (seen < c->n && c->nodes[seen] != n) seen++;
    if (seen < c->n) continue;
    if (!collect(c, n->in, n->n_in, region, depth + 1) || !append(c, n)) return false;
  }
  return true;
}

static bool find_cone(cone *c, const ir_node *n) {
  const ir_node *op = n->op == OP_GET ? n->in[0] : n;
  c->op = op;
  c->n = 0;
  // A loop may never end, and a barrier asks not to be crossed.
  if (op->op == OP_PARAMETER || ir_is_pinned(op->op) || op->op == OP_BARRIER) return false;
  if (op_is(n->op, TUPLE) || !is_static(op)) return false;
  if (!collect(c, op->in, op->n_in, NULL, 0) || !append(c, op)) return false;
  c->n_outside = c->n;
  if (op->n_regions == 0) return true;
  const ir_region *region = op->regions[0];
  return region->checks.n == 0 && collect(c, region->results.at, region->results.n, region, 0);
}

bool reference_can_fold(const ir_node *n) {
  cone c;
  return find_cone(&c, n);
}

static ir_nodes cone_nodes(const void *context, const ir_region *region) {
  const cone *c = context;
  const ir_node **nodes = (const ir_node **)c->nodes;
  if (c->op->n_regions && region == c->op->regions[0])
    return (ir_nodes){.at = nodes + c->n_outside, .n = c->n - c->n_outside};
  return (ir_nodes){.at = nodes, .n = c->n_outside};
}

xrt_error *reference_fold(const ir_graph *g, const ir_node *n, void *result) {
  cone c;
  if (!find_cone(&c, n))
    return error_new(XRT_INTERNAL, "this %s cannot be folded", op_info(n->op)->name);
  arena a = arena_scratch(&g->arena);
  ir_region main = {.results = {.at = &n, .n = 1}};
  plan p = {.arena = &a, .placement = cone_nodes, .context = &c};
  xrt_error *error = plan_make(&p, g, NULL, &main);
  if (!error) error = run_plan(&p, &result);
  arena_free(&a);
  return error;
}

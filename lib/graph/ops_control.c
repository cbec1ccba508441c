// Regions, loops and branches.
#include "graph/call.h"

static void region_begin(call *c) {
  graph_scope *inner = arena_new(c->g->arena, graph_scope, 1);
  *inner = (graph_scope){.outer = c->g->scope, .region = ir_open(c->b)};
  inner->start = graph_unfolded_size(c->g);
  c->g->scope = inner;
}

static void region_end(call *c) {
  graph_scope *inner = c->g->scope;
  if (!inner->outer) {
    ir_fail(c->b, XRT_INVALID_PROGRAM, "no region has been begun");
    return;
  }
  ir_nodes results = flatten(c, c->in, c->n_in);
  ir_close(c->b, results.at, results.n);
  inner->results = (tensors){c->in, c->n_in, c->n_in};
  inner->size = graph_unfolded_size(c->g) - inner->start;
  inner->is_closed = true;
  c->node->body = inner;
  c->g->scope = inner->outer;
}

// A region ends before its op is known, so only now can its results be held to their types. The
// checks belong in the region, which may never run.
static void hold_results(call *c, graph_scope *s, const complex_node *like, size_t n) {
  ir_builder *b = c->b;
  expect_length(b, (int)s->results.n, (int)n, "results of a region");
  for (size_t i = 0; i < n && !ir_failed(b); i++)
    expect_alike(c, like[i], s->results.at[i], arena_format(c->g->arena, "result %zu", i));
  if (ir_failed(b)) return;
  ir_nodes wanted = flatten(c, like, n);
  ir_region *outer = b->region;
  const ir_region *home = b->home;
  b->region = s->region;
  b->home = s->region->checks.n ? s->region : s->region->home;
  for (size_t i = 0; i < wanted.n; i++) {
    const ir_node **x = &s->region->results.at[i];
    *x = ir_conform(b, *x, &wanted.at[i]->type->dims, "a region's result");
  }
  b->region = outer;
  b->home = home;
}

static void loop(call *c) {
  if (!expect_length(c->b, (int)c->n_regions, 2, "regions")) return;
  const ir_region *test = use_region(c, 0, false), *body = use_region(c, 1, false);
  ir_nodes inits = flatten(c, c->in, c->n_in);
  expect_length(c->b, (int)body->parameters.n, (int)inits.n, "parameters of the body");
  for (size_t i = 0, k = 0; i < c->n_in && !ir_failed(c->b); i++) {
    const ir_sizes *dims = &body->parameters.at[k]->type->dims;
    c->in[i] = COMPLEX_EACH(c->in[i], part, ir_conform(c->b, part, dims, "an initial value's"));
    k += c->in[i].im ? 2 : 1;
  }
  hold_results(c, c->regions[1], c->in, c->n_in);
  inits = flatten(c, c->in, c->n_in);
  give_tuple_like(c, ir_while(c->b, inits.at, inits.n, test, body), c->in, c->n_in);
}

static void branch_by(call *c, const ir_node *index) {
  if (!c->n_regions) {
    ir_fail(c->b, XRT_INVALID_PROGRAM, "expected at least one branch, got none");
    return;
  }
  const ir_region **branches = arena_new(c->g->arena, const ir_region *, c->n_regions);
  tensors first = c->regions[0]->results;
  for (size_t k = 0; k < c->n_regions; k++) {
    branches[k] = use_region(c, k, false);
    hold_results(c, c->regions[k], first.at, first.n);
  }
  give_tuple_like(c, ir_case(c->b, index, branches, c->n_regions), first.at, first.n);
}

static void branch_by_index(call *c) { branch_by(c, c->in[0].re); }

static void branch_by_test(call *c) {
  if (expect_scalar(c->b, c->in[0].re, XRT_BOOL, "the test") &&
      expect_length(c->b, (int)c->n_regions, 2, "regions"))
    branch_by(c, ir_convert(c->b, ir_unary(c->b, OP_NOT, c->in[0].re), XRT_I32));
}

static void barrier(call *c) {
  ir_nodes xs = flatten(c, c->in, c->n_in);
  give_tuple_like(c, ir_barrier(c->b, xs.at, xs.n), c->in, c->n_in);
}

const graph_op control_ops[] = {
    {"region_begin", 0, 0, .build = region_begin},
    {"region_end", 0, MANY, region_end, .flags = TAKES_COMPLEX},
    {"while", 0, MANY, loop, .flags = TAKES_COMPLEX | TAKES_REGIONS},
    {"case", 1, 1, branch_by_index, .flags = TAKES_REGIONS},
    {"if", 1, 1, branch_by_test, .flags = TAKES_REGIONS},
    {"optimization_barrier", 1, MANY, barrier, .flags = TAKES_COMPLEX},
    {0},
};

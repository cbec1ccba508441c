// From the graph to steps. A value that must be somewhere in particular (a loop's carry, a result,
// an operand that is updated) is copied there; remove_copies takes most such copies out again.
#include "passes/fuse_loop.h"
#include "passes/lower_effects.h"
#include "passes/lower_stages.h"
#include "passes/passes.h"
#include "passes/postpone.h"

#include <stdlib.h>

// Nodes and regions

static plan_block lower_region(lowering *l, const ir_region *region);

// A splat is filled in wherever it is needed, rather than once and then copied.
static void place_value(lowering *l, plan_block *block, const ir_node *n, tensor *target) {
  scalar ignored;
  if (ir_is_splat(n, &ignored))
    add_fill(l, block, n, target);
  else
    add_copy(l, block, tensor_of(l, n), target);
}

static void bind_parameters(lowering *l, const ir_region *region, tensor **tensors) {
  for (size_t i = 0; i < region->parameters.n; i++)
    l->tensors[region->parameters.at[i]->id] = tensors + i;
}

static bool lower_fused_loop(lowering *l, const ir_node *n, tensor **carries, plan_block *block) {
  stage_list fused = fuse_loop(l, n, carries);
  vec_each (s, fused) {
    for (size_t i = 0; (*s)->kind == STAGE_SCAN && i < n->n_in; i++)
      if (stage_writes(*s, carries[i])) place_value(l, block, n->in[i], carries[i]);
    plan_add_launch(l->plan, block, *s);
  }
  return fused.n > 0;
}

static void lower_while(lowering *l, const ir_node *n, plan_block *block) {
  tensor **carries = make_temporaries(l, n);
  if (lower_fused_loop(l, n, carries, block)) return;
  l->loop_depth++;
  for (size_t i = 0; i < n->n_in; i++) carries[i]->loop_depth = l->loop_depth;
  for (size_t i = 0; i < n->n_in; i++) place_value(l, block, n->in[i], carries[i]);
  plan_step loop = {.kind = PLAN_LOOP, .trips = count_trips(n)};
  for (size_t r = 0; r < 2; r++) {
    bind_parameters(l, n->regions[r], carries);
    plan_block inner = lower_region(l, n->regions[r]);
    vec_push(l->plan->arena, &loop.blocks, inner);
  }
  loop.source = tensor_of(l, n->regions[0]->results.at[0]);
  // The carries change all at once, so the new values first move out of the old ones' way.
  tensor **next = arena_new(l->plan->arena, tensor *, n->n_in);
  for (size_t i = 0; i < n->n_in; i++) {
    next[i] = new_temporary(l, carries[i]->dtype, carries[i]->count);
    place_value(l, &loop.blocks.at[1], n->regions[1]->results.at[i], next[i]);
  }
  for (size_t i = 0; i < n->n_in; i++) add_copy(l, &loop.blocks.at[1], next[i], carries[i]);
  // A loop that has gone wrong might never end.
  if (!loop.trips && ir_has_effect(n)) lower_raise(l, &loop.blocks.at[1]);
  l->loop_depth--;
  add_step(l, block, loop);
}

static void lower_case(lowering *l, const ir_node *n, plan_block *block) {
  tensor **results = make_temporaries(l, n);
  plan_step branch = {.kind = PLAN_BRANCH, .source = tensor_of(l, n->in[0])};
  for (size_t r = 0; r < n->n_regions; r++) {
    plan_block inner = lower_region(l, n->regions[r]);
    for (size_t i = 0; i < part_count(n); i++)
      place_value(l, &inner, n->regions[r]->results.at[i], results[i]);
    vec_push(l->plan->arena, &branch.blocks, inner);
  }
  add_step(l, block, branch);
}

static void lower_node(lowering *l, const ir_node *n, plan_block *block) {
  scalar ignored;
  if (n->op == OP_CONSTANT) {
    make_room(l, n)[0] = constant_tensor(l, n);
  } else if (ir_is_splat(n, &ignored)) {
    add_fill(l, block, n, make_temporaries(l, n)[0]);
  } else if (n->op == OP_RESHAPE) {
    l->tensors[n->id] = l->tensors[n->in[0]->id];
  } else if (n->op == OP_GET && !is_fold(n)) {
    l->tensors[n->id] = l->tensors[n->in[0]->id] + n->attr->index;
  } else if (n->op == OP_BARRIER) {
    tensor **tensors = make_room(l, n);
    for (size_t i = 0; i < n->n_in; i++) tensors[i] = tensor_of(l, n->in[i]);
  } else if (n->op == OP_DEFINE_SIZE) {
    lower_late_size(l, n, block);
  } else if (n->op == OP_CALL) {
    lower_call(l, n, make_temporaries(l, n), block);
  } else if (ir_is_control(n->op)) {
    (n->op == OP_WHILE ? lower_while : lower_case)(l, n, block);
  } else {
    lower_to_stages(l, n, block);
  }
}

static int by_number(const void *a, const void *b) {
  return (*(const uint64_t *)a > *(const uint64_t *)b) -
         (*(const uint64_t *)a < *(const uint64_t *)b);
}

static plan_block lower_region(lowering *l, const ir_region *region) {
  ir_nodes nodes = ir_schedule_block(&l->fusion.schedule, region);
  VEC(uint64_t) order = {0};
  vec_each (n, nodes) {
    const fused_node *fused = &l->fusion.nodes[(*n)->id];
    bool follows = fused->first_slice && fused->first_slice != *n;
    if (fused->stored && !follows && (*n)->op != OP_PARAMETER)
      vec_push(l->plan->arena, &order, (uint64_t)fused->phase << 32 | (*n)->id);
  }
  if (order.n) qsort(order.at, order.n, sizeof *order.at, by_number);
  plan_block block = {0};
  if (region == l->plan->graph->main)
    lower_flags(l, &block);
  else if (region->checks.n)
    add_step(l, &block, (plan_step){.kind = PLAN_CHECK, .checks = &region->checks});
  // An assertion waits as long as it may, so that it parts no stages that could share a kernel.
  ir_nodes assertions = {0};
  vec_each (key, order) {
    const ir_node *n = l->plan->graph->nodes.at[(uint32_t)*key];
    if (n->op == OP_ASSERT) {
      vec_push(l->plan->arena, &assertions, n);
      continue;
    }
    if (ir_has_effect(n)) lower_assertions(l, &assertions, &block);
    lower_node(l, n, &block);
  }
  lower_assertions(l, &assertions, &block);
  return block;
}

// Arguments and results

static tensor *boundary_tensor(plan *p, tensor_kind kind, size_t index, const ir_node *n) {
  return plan_add_tensor(
      p, (tensor){.kind = kind, .index = index, .dtype = ir_dtype(n), .count = n->type->count});
}

// A donated argument moves into its result, at no cost if the two are one buffer. It is from then
// on like a loop's carry. Returns the results that are such, by index.
static tensor **bind_arguments(lowering *l, arena *scratch) {
  plan *p = l->plan;
  const ir_region *main = p->graph->main;
  for (size_t i = 0; i < main->parameters.n; i++) {
    const ir_node *n = main->parameters.at[i];
    make_room(l, n)[0] = boundary_tensor(p, TENSOR_ARGUMENT, i, n);
  }
  tensor **carried = arena_new(scratch, tensor *, main->results.n);
  vec_each (d, p->graph->donations) {
    const ir_node *n = main->parameters.at[d->argument];
    carried[d->result] = boundary_tensor(p, TENSOR_RESULT, (size_t)d->result, n);
    add_copy(l, &p->steps, tensor_of(l, n), carried[d->result]);
    l->tensors[n->id][0] = carried[d->result];
  }
  return carried;
}

// The old value of a donated argument may be part of any result, so it is the last to change.
static void place_results(lowering *l, tensor **carried, arena *scratch) {
  plan *p = l->plan;
  ir_nodes results = p->graph->main->results;
  tensor **places = arena_new(scratch, tensor *, results.n);
  for (size_t i = 0; i < results.n; i++) {
    const ir_node *n = results.at[i];
    places[i] = carried[i] ? new_temporary(l, ir_dtype(n), n->type->count)
                           : boundary_tensor(p, TENSOR_RESULT, i, n);
    place_value(l, &p->steps, n, places[i]);
  }
  for (size_t i = 0; i < results.n; i++)
    if (carried[i]) add_copy(l, &p->steps, places[i], carried[i]);
}

xrt_error *lower(plan *p) {
  const ir_graph *g = p->graph;
  arena scratch = arena_scratch(p->arena);
  lowering l = {.plan = p,
                .fusion = fuse(g, p->has_vectors, &scratch),
                .tensors = arena_new(&scratch, tensor **, g->nodes.n)};
  postpone_updates(&l.fusion, g, &scratch);
  tensor **carried = bind_arguments(&l, &scratch);
  plan_block main = lower_region(&l, g->main);
  vec_each (step, main) add_step(&l, &p->steps, *step);
  place_results(&l, carried, &scratch);
  lower_raise(&l, &p->steps);
  arena_free(&scratch);
  return l.error;
}

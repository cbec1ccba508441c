// Each exchange takes in the later ones of its kind that wait for nothing from it on, and what they
// send is computed early. An exchange is only a list of tensors, so their types, sizes, axes and
// groups do not matter. What merges follows from facts that all devices share.
#include "ir/require.h"
#include "ir/schedule.h"
#include "partition/exchange.h"

#include <string.h>

// The search for the next member ends after this many exchanges, or a chain of them that each wait
// for the last would take quadratic time.
enum { LONGEST_GAP = 256 };

typedef struct combiner {
  ir_builder b;
  arena *arena;
  ir_schedule schedule;
  int64_t most_bytes;
  const ir_node **copies; // by node id
  size_t *first_part;     // by the id of an exchange: where its results are among the merged ones
  bool *is_needed;        // by node id, by an exchange that has moved up
} combiner;

// Copying

static void copy_block(combiner *c, const ir_region *region);

static ir_nodes copies_of(combiner *c, const ir_node *const *nodes, size_t n) {
  ir_nodes copies = {0};
  for (size_t i = 0; i < n; i++) vec_push(c->arena, &copies, c->copies[nodes[i]->id]);
  return copies;
}

// NOLINTNEXTLINE(misc-no-recursion): regions nest at most IR_MAX_NESTING deep
static void copy_node(combiner *c, const ir_node *n) {
  const ir_region **regions = arena_new(c->arena, const ir_region *, n->n_regions);
  for (size_t i = 0; i < n->n_regions; i++) {
    ir_open(&c->b);
    copy_block(c, n->regions[i]);
    ir_nodes results = copies_of(c, n->regions[i]->results.at, n->regions[i]->results.n);
    regions[i] = ir_close(&c->b, results.at, results.n);
  }
  ir_node prototype = *n;
  prototype.in = copies_of(c, n->in, n->n_in).at;
  prototype.regions = regions;
  c->b.location = n->location;
  if (n->op == OP_GET)
    c->copies[n->id] =
        ir_get(&c->b, prototype.in[0], c->first_part[n->in[0]->id] + (size_t)n->attr->index);
  else
    c->copies[n->id] = (ir_is_pinned(n->op) ? ir_make_pinned : ir_make)(&c->b, prototype);
}

// Merging

static bool is_fence(const ir_node *n) {
  exchange e;
  if (exchange_read(n, &e)) return strcmp(e.kind, EXCHANGE_AFTER_CALL) == 0;
  return ir_has_effect(n) && n->op != OP_ASSERT;
}

// The first of `rest`, and those that can join it. `rest` is cut to end with the last of them.
static ir_nodes find_members(combiner *c, ir_nodes *rest, exchange first) {
  ir_nodes members = {0};
  vec_push(c->arena, &members, rest->at[0]);
  size_t end = 1;
  int64_t latest = first.number;
  for (size_t i = 1; i < rest->n && !is_fence(rest->at[0]) && !is_fence(rest->at[i]); i++) {
    exchange e;
    if (!exchange_read(rest->at[i], &e)) continue;
    if (e.number - latest > LONGEST_GAP) break;
    if (c->copies[rest->at[i]->id] || e.after >= first.number) continue;
    if (strcmp(e.kind, first.kind) != 0) continue;
    if (e.bytes > c->most_bytes - first.bytes) break;
    first.bytes += e.bytes;
    vec_push(c->arena, &members, rest->at[i]);
    latest = e.number;
    end = i + 1;
  }
  rest->n = end;
  return members;
}

// NOLINTNEXTLINE(misc-no-recursion): as above
static void mark_inputs(combiner *c, const ir_node *n) {
  for (size_t i = 0; i < n->n_in; i++) c->is_needed[n->in[i]->id] = true;
  for (size_t i = 0; i < n->n_regions; i++) {
    ir_nodes block = ir_schedule_block(&c->schedule, n->regions[i]);
    vec_each (inner, block) mark_inputs(c, *inner);
    vec_each (result, n->regions[i]->results) c->is_needed[(*result)->id] = true;
  }
}

// NOLINTNEXTLINE(misc-no-recursion): as above
static void copy_inputs_early(combiner *c, ir_nodes members, ir_nodes span) {
  vec_each (member, members) mark_inputs(c, *member);
  for (size_t i = span.n; i-- > 0;)
    if (c->is_needed[span.at[i]->id] && !c->copies[span.at[i]->id]) mark_inputs(c, span.at[i]);
  vec_each (n, span)
    if (c->is_needed[(*n)->id] && !c->copies[(*n)->id]) copy_node(c, *n);
}

static void merge(combiner *c, ir_nodes members, exchange all) {
  VEC(int64_t) to = {0}, from = {0};
  VEC(const ir_type *) results = {0};
  ir_nodes operands = {0};
  text reason = {.arena = c->arena};
  all.tensors = (int64_t)members.n;
  vec_each (each, members) {
    const ir_node *n = *each;
    exchange e;
    if (!exchange_read(n, &e)) continue;
    c->first_part[n->id] = results.n;
    text_add(&reason, "%s%s", reason.n ? "\n" : "", e.reason);
    for (size_t i = 0; i < e.to.n; i++) {
      vec_push(c->arena, &to, e.to.at[i]);
      vec_push(c->arena, &operands, c->copies[n->in[i]->id]);
    }
    for (size_t i = 0; i < e.from.n; i++) {
      vec_push(c->arena, &from, e.from.at[i]);
      vec_push(c->arena, &results, n->type->parts[i]);
    }
  }
  all.reason = text_string(&reason);
  all.to = (int_list){to.at, to.n};
  all.from = (int_list){from.at, from.n};
  c->b.location = members.at[0]->location;
  const ir_node *merged = exchange_make(&c->b, &all, operands.at, results.at);
  vec_each (n, members) c->copies[(*n)->id] = merged;
}

// NOLINTNEXTLINE(misc-no-recursion): as above
static void copy_block(combiner *c, const ir_region *region) {
  ir_nodes block = ir_schedule_block(&c->schedule, region);
  vec_each (n, block) c->copies[(*n)->id] = NULL; // a region may serve several ops
  vec_each (n, region->parameters) c->copies[(*n)->id] = ir_parameter(&c->b, (*n)->type);
  vec_each (check, region->checks) ir_record_check(&c->b, *check);
  for (size_t i = 0; i < block.n; i++) {
    exchange first;
    if (c->copies[block.at[i]->id]) continue;
    if (!exchange_read(block.at[i], &first)) {
      copy_node(c, block.at[i]);
      continue;
    }
    ir_nodes span = {block.at + i, block.n - i, 0}, members = find_members(c, &span, first);
    copy_inputs_early(c, members, span);
    merge(c, members, first);
  }
}

xrt_error *combine_exchanges(ir_graph *g, int64_t most_bytes) {
  arena scratch = arena_scratch(&g->arena);
  combiner c = {.arena = &scratch,
                .schedule = ir_schedule_graph(g, &scratch),
                .most_bytes = most_bytes,
                .copies = arena_new(&scratch, const ir_node *, g->nodes.n),
                .first_part = arena_new(&scratch, size_t, g->nodes.n),
                .is_needed = arena_new(&scratch, bool, g->nodes.n)};
  ir_builder_init(&c.b, g);
  c.b.trusted = true;
  copy_block(&c, g->main);
  ir_nodes results = copies_of(&c, g->main->results.at, g->main->results.n);
  xrt_error *error = ir_finish(&c.b, results.at, results.n);
  arena_free(&scratch);
  return error;
}

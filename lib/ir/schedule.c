// Visits nodes from the last to the first, so each is placed after all that use it.
//
// The regions form a tree that grows as their ops are placed. A region that several ops share hangs
// where their places meet. That is settled before any of its nodes is visited, as an op's id is
// higher than theirs.
#include "ir/schedule.h"

// A branch draws in the work that only it needs, other cases too. Past this level they stay side by
// side, or a chain of cases would nest as deep as it is long, and so would every walk over it.
enum { DEEPEST_DRAWN_IN = 16 };

typedef struct block {
  ir_nodes nodes;
  const ir_region *region;
  struct block *parent;
  bool repeats;
} block;

// The blocks that give a node as a result.
typedef struct exit_list {
  block *block;
  struct exit_list *next;
} exit_list;

typedef struct scheduler {
  ir_schedule *s;
  arena *arena;
  block **meets;     // by node id: the innermost block around the users placed so far
  exit_list **exits; // by node id
} scheduler;

static int level(const block *b) {
  int n = 0;
  for (; b; b = b->parent) n++;
  return n;
}

// The innermost block around both. `a` may be NULL.
static block *meet(block *a, block *b) {
  if (!a || a == b) return b;
  for (int excess = level(a) - level(b); a != b && a && b;) {
    if (excess > 0)
      a = a->parent, excess--;
    else
      b = b->parent, excess++;
  }
  return a;
}

static void add_exits(scheduler *w, block *b, ir_nodes nodes) {
  vec_each (n, nodes) {
    uint32_t id = (*n)->id;
    w->exits[id] = arena_copy(w->arena, &(exit_list){b, w->exits[id]}, sizeof(exit_list));
    w->s->uses[id]++;
  }
}

static void attach(scheduler *w, const ir_region *region, block *parent, bool repeats) {
  block *b = table_get(&w->s->blocks, (uintptr_t)region);
  if (b) {
    b->parent = meet(b->parent, parent);
    return;
  }
  b = arena_new(w->arena, block, 1);
  *b = (block){.region = region, .parent = parent, .repeats = repeats};
  table_put(&w->s->blocks, (uintptr_t)region, b);
  add_exits(w, b, region->results);
  add_exits(w, b, region->effects);
}

static block *choose_block(scheduler *w, const ir_node *n) {
  if (n->op == OP_PARAMETER) return table_get(&w->s->blocks, (uintptr_t)n->home);
  block *best = w->meets[n->id];
  for (const exit_list *e = w->exits[n->id]; e; e = e->next) best = meet(best, e->block);
  for (block *b = best; b && b->parent && !(n->scopes & ir_scope(b->region)); b = b->parent)
    if (b->repeats || (n->n_regions && level(b) > DEEPEST_DRAWN_IN)) best = b->parent;
  return best;
}

ir_schedule ir_schedule_graph(const ir_graph *g, arena *a) {
  ir_schedule s = {.live = ir_live_nodes(g, g->main, a),
                   .places = arena_new(a, const ir_region *, g->nodes.n),
                   .uses = arena_new(a, uint32_t, g->nodes.n),
                   .blocks = {.arena = a}};
  scheduler w = {&s, a, arena_new(a, block *, g->nodes.n), arena_new(a, exit_list *, g->nodes.n)};
  attach(&w, g->main, NULL, false);
  for (size_t k = s.live.n; k-- > 0;) {
    const ir_node *n = s.live.at[k];
    block *b = w.meets[n->id] = choose_block(&w, n);
    for (size_t i = 0; i < n->n_in; i++) {
      uint32_t id = n->in[i]->id;
      w.meets[id] = meet(w.meets[id], b);
      s.uses[id]++;
    }
    for (size_t i = 0; i < n->n_regions; i++) attach(&w, n->regions[i], b, n->op != OP_CASE);
  }
  vec_each (n, s.live) {
    block *b = w.meets[(*n)->id];
    s.places[(*n)->id] = b->region;
    vec_push(a, &b->nodes, *n);
  }
  return s;
}

ir_nodes ir_schedule_block(const ir_schedule *s, const ir_region *region) {
  const block *b = table_get(&s->blocks, (uintptr_t)region);
  return b ? b->nodes : (ir_nodes){0};
}

// Inside a manual region each device has values of its own, and may take its own way through loops
// and branches. The partitioner must cut nothing there, and add no collective.
#include "partition/propagate.h"

static bool any_varies(const bool *varies, const ir_node *const *nodes, size_t n) {
  for (size_t i = 0; i < n; i++)
    if (varies[nodes[i]->id]) return true;
  return false;
}

static bool should_vary(const bool *varies, const ir_node *n) {
  if (ir_is_collective(n)) return varies[n->id];
  for (size_t i = 0; i < n->n_regions; i++)
    if (any_varies(varies, n->regions[i]->results.at, n->regions[i]->results.n)) return true;
  return any_varies(varies, n->in, n->n_in);
}

static bool mark_regions(bool *varies, const ir_schedule *s, const ir_node *control) {
  bool changed = false;
  for (size_t i = 0; i < control->n_regions; i++) {
    ir_nodes block = ir_schedule_block(s, control->regions[i]);
    vec_each (n, block) {
      changed |= !varies[(*n)->id];
      varies[(*n)->id] = true;
    }
  }
  return changed;
}

static void mark_sources(ir_builder *b, const ir_schedule *s, const ir_region *main, bool *varies) {
  // A program with no sharding is written for one device, and each runs it on its own arguments.
  bool is_sharded = b->graph->shardings.n;
  vec_each (n, s->live) {
    collective c;
    b->location = (*n)->location;
    if (!ir_is_collective(*n) || !ir_read_collective(b, *n, &c)) continue;
    varies[(*n)->id] = c.kind != COLLECTIVE_TO_GLOBAL || c.is_nested;
    is_sharded |= c.sharding != NULL;
  }
  vec_each (n, main->parameters) varies[(*n)->id] = !is_sharded;
  vec_each (n, s->live) {
    if ((*n)->op != OP_CALL || !ir_has_effect(*n) || ir_is_collective(*n)) continue;
    varies[(*n)->id] = !is_sharded || ((const ir_callee *)(*n)->data)->is_manual;
  }
}

bool *find_variance(ir_builder *b, const ir_schedule *s, const ir_region *main, arena *a) {
  bool *varies = arena_new(a, bool, b->graph->nodes.n);
  mark_sources(b, s, main, varies);
  for (bool changed = true; changed;) {
    changed = false;
    vec_each (each, s->live) {
      const ir_node *n = *each;
      varies[n->id] |= should_vary(varies, n);
      if (varies[n->id] && ir_is_control(n->op)) changed |= mark_regions(varies, s, n);
    }
  }
  return varies;
}

// Cuts flow forward from operands to results until nothing changes. Then they flow back, but only
// to a value that all of its users would cut alike, so that going back never adds a collective.
#include "partition/propagate.h"

#include <string.h>

// Only a loop needs more than one, and a layout that is missed costs speed alone.
enum { MOST_SWEEPS = 16 };

static const uint32_t all_closed = UINT32_MAX;

// Choosing

static cut cut_on(const link_end *end, int factor) {
  for (int k = 0; k < end->slot->dims->n; k++)
    if (end->factors[k] == factor) return end->slot->layout.at[k];
  return (cut){0};
}

static void try_cut(const device_set *d, const op_link *l, choice *c, int factor, cut wanted) {
  if (factor == NO_FACTOR || !wanted.spread || c->at[factor].spread) return;
  for (const link_end *end = l->ends; end < l->ends + l->n; end++)
    for (int k = 0; k < end->slot->dims->n; k++)
      if (end->factors[k] == factor && !cut_fits(wanted, end->slot->dims->at[k])) return;
  spreads taken = {0};
  for (int i = 0; i < FACTOR_COUNT; i++)
    if (c->at[i].spread) taken.at[taken.n++] = c->at[i].spread;
  if (is_independent(d, taken, wanted.spread)) c->at[factor] = wanted;
}

static void try_ends(const device_set *d, const op_link *l, choice *c, size_t first, size_t last,
                     int factors) {
  for (const link_end *end = l->ends + first; end < l->ends + last; end++)
    for (int k = 0; k < end->slot->dims->n; k++)
      if (end->factors[k] < factors) try_cut(d, l, c, end->factors[k], end->slot->layout.at[k]);
}

// A sum whose terms are already apart stays so. Otherwise the results have the first say.
choice choose_cuts(const device_set *d, const op_link *l) {
  choice c = {0};
  for (int k = 0; l->n_in && k < l->ends[0].slot->dims->n; k++) {
    int factor = l->ends[0].factors[k];
    cut own = l->ends[0].slot->layout.at[k];
    if (factor < FIRST_SUMMED) continue;
    if (!l->ends[1].slot->dims->n || cut_equal(own, cut_on(&l->ends[1], factor)))
      try_cut(d, l, &c, factor, own);
  }
  try_ends(d, l, &c, l->n_in, l->n, FIRST_SUMMED);
  try_ends(d, l, &c, 0, l->n_in, FIRST_SUMMED);
  try_ends(d, l, &c, 0, l->n_in, FACTOR_COUNT);
  return c;
}

layout layout_at(const link_end *end, const choice *c) {
  layout l = {0};
  for (int k = 0; k < end->slot->dims->n; k++)
    if (end->factors[k] != NO_FACTOR) l.at[k] = c->at[end->factors[k]];
  return l;
}

// Slots

static slot *new_slots(const propagation *p, const ir_type *type) {
  size_t n = type->dtype ? 1 : type->n_parts;
  slot *slots = arena_new(p->devices->arena, slot, n);
  for (size_t i = 0; i < n; i++) slots[i].dims = type->dtype ? &type->dims : &type->parts[i]->dims;
  return slots;
}

static void give_slots(propagation *p, const ir_node *n) {
  if (n->op == OP_GET) {
    p->slots[n->id] = &p->slots[n->in[0]->id][n->attr->index];
    return;
  }
  slot *slots = p->slots[n->id] = new_slots(p, n->type);
  if (!ir_is_tuple(n) && (n->n_in == 0 || ir_is_splat(n, NULL))) slots->closed = all_closed;
  for (size_t i = 0; n->op == OP_WHILE && i < n->n_in; i++) {
    slots[i].is_carried = true;
    for (size_t r = 0; r < 2; r++) p->slots[n->regions[r]->parameters.at[i]->id] = &slots[i];
  }
}

static void annotate(propagation *p, slot *s, const ir_sharding *sharding) {
  if (!sharding || sharding->kind == SHARDING_UNKNOWN) return;
  s->layout = sharded_layout(p->b, p->devices, sharding, s->dims, (int_list){0});
  s->closed = all_closed;
  for (size_t k = 0; k < sharding->dims.n && k < IR_MAX_RANK; k++)
    if (sharding->dims.at[k].is_open) s->closed &= ~(UINT32_C(1) << k);
}

static void read_notes(propagation *p, const ir_node *n) {
  slot *slots = p->slots[n->id];
  for (const ir_sharding_note *note = ir_sharding_notes(p->b->graph, n); note; note = note->next) {
    p->b->location = note->location;
    annotate(p, slots, note->sharding);
  }
  for (size_t i = 0; p->varies[n->id] && i < (ir_is_tuple(n) ? n->type->n_parts : 1); i++)
    slots[i] = (slot){.dims = slots[i].dims, .closed = all_closed};
}

// Links

static op_link *add_link(propagation *p, size_t n_in, size_t n) {
  arena *a = p->devices->arena;
  op_link *l = arena_copy(a, &(op_link){n_in, n, arena_new(a, link_end, n)}, sizeof *l);
  vec_push(a, &p->order, l);
  return l;
}

static void add_flow(propagation *p, const ir_node *from, slot *to) {
  op_link *l = add_link(p, 1, 2);
  l->ends[0].slot = p->slots[from->id];
  l->ends[1].slot = to;
  for (int k = 0; k < IR_MAX_RANK; k++) l->ends[0].factors[k] = l->ends[1].factors[k] = (int8_t)k;
}

static void link_by_factors(propagation *p, const ir_node *n) {
  op_link *l = add_link(p, n->n_in, n->n_in + (ir_is_tuple(n) ? n->type->n_parts : 1));
  for (size_t i = 0; i < l->n; i++) {
    link_end *end = &l->ends[i];
    end->slot = i < n->n_in ? p->slots[n->in[i]->id] : &p->slots[n->id][i - n->n_in];
    memset(end->factors, NO_FACTOR, sizeof end->factors);
    for (int k = 0; k < end->slot->dims->n && !p->varies[n->id]; k++)
      end->factors[k] = (int8_t)(i < n->n_in ? factor_of_operand(n, i, k) : factor_of_result(n, k));
  }
  p->links[n->id] = l;
}

// The border of a manual region fixes the layout on its outer side.
static void link_collective(propagation *p, const ir_node *n) {
  collective c;
  if (!ir_read_collective(p->b, n, &c)) return;
  if (!c.sharding || c.is_nested) {
    link_by_factors(p, n);
    return;
  }
  slot *outer = c.kind == COLLECTIVE_TO_LOCAL ? new_slots(p, n->in[0]->type) : p->slots[n->id];
  outer->layout = sharded_layout(p->b, p->devices, c.sharding, outer->dims, c.parts);
  outer->closed = all_closed;
  if (c.kind == COLLECTIVE_TO_LOCAL) add_flow(p, n->in[0], outer);
}

static void link_node(propagation *p, const ir_node *n) {
  p->b->location = n->location;
  if (ir_is_collective(n)) {
    link_collective(p, n);
  } else if (ir_is_control(n->op) || n->op == OP_BARRIER) {
    for (size_t i = 0; i < n->type->n_parts; i++) {
      if (n->op != OP_CASE) add_flow(p, n->in[i], &p->slots[n->id][i]);
      for (size_t r = n->op == OP_WHILE; r < n->n_regions; r++)
        add_flow(p, n->regions[r]->results.at[i], &p->slots[n->id][i]);
    }
  } else if (n->op != OP_GET && n->op != OP_PARAMETER) {
    link_by_factors(p, n);
  }
}

static void link_boundary(propagation *p, const ir_region *main) {
  const ir_graph *g = p->b->graph;
  for (size_t i = 0; i < main->results.n; i++) {
    const ir_node *result = main->results.at[i];
    slot *outside = new_slots(p, result->type);
    p->b->location = result->location;
    annotate(p, outside, i < g->result_shardings.n ? g->result_shardings.at[i] : NULL);
    add_flow(p, result, outside);
  }
}

// Sweeps

static bool adopt(const device_set *d, slot *s, const layout *offer) {
  bool changed = false;
  for (int k = 0; k < s->dims->n; k++) {
    const spread *offered = offer->at[k].spread;
    if (!offered || s->layout.at[k].spread || s->closed >> k & 1) continue;
    if (!is_independent(d, layout_spreads(&s->layout), offered)) continue;
    s->layout.at[k] = offer->at[k];
    changed = true;
  }
  return changed;
}

static bool flow_forward(const device_set *d, const op_link *l) {
  choice c = choose_cuts(d, l);
  bool changed = false;
  for (size_t i = l->n_in; i < l->n; i++) {
    layout offer = layout_at(&l->ends[i], &c);
    changed |= adopt(d, l->ends[i].slot, &offer);
  }
  return changed;
}

static void flow_back(const device_set *d, const op_link *l) {
  for (size_t i = l->n_in; i < l->n; i++)
    if (!l->ends[i].slot->is_carried) adopt(d, l->ends[i].slot, &l->ends[i].slot->wish);
  choice c = choose_cuts(d, l);
  for (size_t i = 0; i < l->n_in; i++) {
    slot *s = l->ends[i].slot;
    layout wish = layout_at(&l->ends[i], &c);
    for (int k = 0; k < s->dims->n; k++)
      s->wish.at[k] = !s->has_user || cut_equal(s->wish.at[k], wish.at[k]) ? wish.at[k] : (cut){0};
    s->has_user = true;
  }
}

void propagate(propagation *p, const ir_region *main) {
  arena *a = p->devices->arena;
  const ir_graph *g = p->b->graph;
  p->slots = arena_new(a, slot *, g->nodes.n);
  p->links = arena_new(a, const op_link *, g->nodes.n);
  p->varies = find_variance(p->b, p->schedule, main, a);
  vec_each (n, p->schedule->live) give_slots(p, *n);
  vec_each (n, p->schedule->live) read_notes(p, *n);
  vec_each (n, p->schedule->live) link_node(p, *n);
  link_boundary(p, main);
  bool changed = !ir_failed(p->b);
  for (int sweep = 0; changed && sweep < MOST_SWEEPS; sweep++) {
    changed = false;
    vec_each (l, p->order) changed |= flow_forward(p->devices, *l);
  }
  for (size_t i = p->order.n; i-- > 0;) flow_back(p->devices, p->order.at[i]);
}

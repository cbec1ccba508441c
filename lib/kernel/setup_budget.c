#include "kernel/setup_budget.h"

#include "kernel/cost.h"

enum {
  FREE_BYTES = 1 << 18, // a program is taken to have this many, besides its constants
  GROWTH = 256,         // widening a weight and padding it to a panel stays within this
  POINTS_PER_BYTE = 16,
  PLAIN_POINT = 8,   // instructions, as of a product; a dearer point counts as several
  LARGEST_STEPS = 4, // the whole setup may cost as much as this many
};

static double static_points(const ir_sizes *axes) {
  double points = 1;
  for (int i = 0; i < axes->n; i++) points *= (double)axes->at[i]->limit->value;
  return points;
}

// The fewest bytes of constants that would justify it.
static double bytes_needed(const stage *s) {
  double weight = (double)ceil_divide(cost_of_values(stage_values(s)), PLAIN_POINT);
  double most = static_points(&s->axes) * static_points(&s->inner) * weight / POINTS_PER_BYTE;
  vec_each (store, s->stores) {
    double written = (double)tensor_bytes(store->tensor)->value;
    if (written > most) most = written;
  }
  return most / GROWTH;
}

bool setup_admit(plan *p, stage_list stages) {
  double allowed = FREE_BYTES + p->constant_bytes, total = p->setup_cost;
  vec_each (s, stages) {
    double needed = bytes_needed(*s);
    if (needed > allowed) return false;
    total += needed;
  }
  if (total > LARGEST_STEPS * allowed) return false;
  p->setup_cost = total;
  vec_each (s, stages) plan_prepare(p, *s);
  return true;
}

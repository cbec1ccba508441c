#include "kernel/setup_budget.h"

enum {
  FREE_BYTES = 1 << 18, // a program is taken to have this many, besides its constants
  GROWTH = 256,         // widening a weight and padding it to a panel stays within this
  POINTS_PER_BYTE = 16,
};

static double static_points(const ir_sizes *axes) {
  double points = 1;
  for (int i = 0; i < axes->n; i++) points *= (double)axes->at[i]->limit->value;
  return points;
}

// The fewest bytes of constants that would justify it.
static double bytes_needed(const stage *s) {
  double most = static_points(&s->axes) * static_points(&s->inner) / POINTS_PER_BYTE;
  vec_each (store, s->stores) {
    double written = (double)tensor_bytes(store->tensor)->value;
    if (written > most) most = written;
  }
  return most / GROWTH;
}

bool setup_can_afford(const plan *p, const stage *s) {
  double lacking = bytes_needed(s) - FREE_BYTES;
  for (size_t i = 0; i < p->tensors.n && lacking > 0; i++)
    if (p->tensors.at[i]->kind == TENSOR_CONSTANT)
      lacking -= (double)tensor_bytes(p->tensors.at[i])->value;
  return lacking <= 0;
}

#include "kernel/cost.h"

int lanes_to_hold(const expr *count, int most) {
  int lanes = 1;
  while (lanes < most && lanes < count->max) lanes *= 2;
  return lanes;
}

int64_t cost_of_values(value_list values) {
  int64_t cost = 1;
  vec_each (v, values) {
    cost += (*v)->kind == VALUE_OP ? op_info((*v)->op)->cost : (*v)->kind == VALUE_LOAD ? 2 : 0;
  }
  return cost;
}

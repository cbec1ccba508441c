// How a stage's loads and stores lie in memory, which decides how threads should walk it.
#pragma once

#include "kernel/stage.h"

enum { MOST_LANES = 16 };

static inline const expr *last_axis(const ir_sizes *axes) {
  return axes->n ? axes->at[axes->n - 1] : NULL;
}

// The axes from `first` on.
ir_sizes axes_from(const ir_sizes *axes, int first);
const expr *points_of(const stage *s, const ir_sizes *axes);

// How well the loads among `values` suit neighbouring threads that step along `axis`.
int coalescing(stage *s, value_list values, const expr *axis);

// A thread's way to take several neighbouring points of an axis at once.
typedef struct widening {
  int lanes;           // 1 if it has none
  value_list loads;    // that are then one access, operands first
  bool *stores;        // for each of the stage's stores, whether it is; NULL if none is made
  expr_list multiples; // sizes that `lanes` must divide, or those accesses are not aligned
} widening;

// For the loads among `values`, and the stage's stores too if `with_stores`. `rows` are those of
// the kernel, if it has locals.
widening widen(stage *s, value_list values, bool with_stores, const expr *axis, const expr *rows);

// The loads of a map that run along another axis than its last, as its stores do.
typedef struct transposition {
  const expr *axis; // NULL if there are none
  value_list loads;
} transposition;

transposition find_transposition(stage *s);

#include "base/tape.h"

static size_ref append(tape_writer *w, tape_step step) {
  vec_push(w->arena, &w->tape, step);
  return (size_ref)(w->tape.n - 1);
}

static size_ref remember(tape_writer *w, const expr *e, size_ref ref) {
  table_put(&w->known, e->id, arena_copy(w->known.arena, &ref, sizeof ref));
  return ref;
}

size_ref tape_input(tape_writer *w, const expr *symbol) {
  return remember(w, symbol, append(w, (tape_step){.op = TAPE_INPUT}));
}

size_ref tape_define(tape_writer *w, const expr *symbol, const expr *value) {
  return remember(w, symbol, tape_add(w, value));
}

static size_ref combine(tape_writer *w, tape_op op, size_ref a, size_ref b) {
  return append(w, (tape_step){.op = op, .in = {a, b}});
}

size_ref tape_late(tape_writer *w, const expr *symbol, const expr *min, const expr *max) {
  size_ref least = tape_add(w, min);
  return remember(w, symbol, combine(w, TAPE_LATE, least, tape_add(w, max)));
}

static size_ref add_term(tape_writer *w, const expr *sum, size_t i) {
  size_ref monomial = tape_add(w, sum->in[i]);
  if (sum->coefficients[i] == 1) return monomial;
  size_ref coefficient = tape_add(w, expr_constant(sum->pool, sum->coefficients[i]));
  return combine(w, TAPE_MUL, monomial, coefficient);
}

static size_ref add_new(tape_writer *w, const expr *e) {
  if (e->kind == EXPR_SUM) {
    size_ref sum = add_term(w, e, 0);
    for (size_t i = 1; i < e->n; i++) sum = combine(w, TAPE_ADD, sum, add_term(w, e, i));
    if (e->value == 0) return sum;
    return combine(w, TAPE_ADD, sum, tape_add(w, expr_constant(e->pool, e->value)));
  }
  if (e->kind == EXPR_PRODUCT) {
    size_ref product = tape_add(w, e->in[0]);
    for (size_t i = 1; i < e->n; i++)
      product = combine(w, TAPE_MUL, product, tape_add(w, e->in[i]));
    return product;
  }
  static const tape_op ops[] = {[EXPR_CONSTANT] = TAPE_CONSTANT, [EXPR_FLOORDIV] = TAPE_FLOORDIV,
                                [EXPR_MOD] = TAPE_MOD,           [EXPR_MIN] = TAPE_MIN,
                                [EXPR_MAX] = TAPE_MAX,           [EXPR_SELECT] = TAPE_SELECT};
  tape_step step = {.op = ops[e->kind], .constant = e->value};
  for (size_t i = 0; i < e->n; i++) step.in[i] = tape_add(w, e->in[i]);
  return append(w, step);
}

size_ref tape_add(tape_writer *w, const expr *e) {
  const size_ref *known = table_get(&w->known, e->id);
  return known ? *known : remember(w, e, add_new(w, e));
}

bool tape_run(const tape *t, int64_t *values) {
  bool overflowed = false;
  for (size_t i = 0; i < t->n; i++) {
    const tape_step *step = &t->at[i];
    if (step->op <= TAPE_CONSTANT) {
      if (step->op == TAPE_CONSTANT) values[i] = step->constant;
      continue;
    }
    int64_t a = values[step->in[0]], b = values[step->in[1]];
    switch (step->op) {
    case TAPE_ADD: overflowed |= __builtin_add_overflow(a, b, &values[i]); break;
    case TAPE_MUL: overflowed |= __builtin_mul_overflow(a, b, &values[i]); break;
    case TAPE_FLOORDIV:
      overflowed |= a == INT64_MIN && b == -1;
      values[i] = floor_divide(a, b);
      break;
    case TAPE_MOD: values[i] = floor_modulo(a, b); break;
    case TAPE_MIN: values[i] = min_i64(a, b); break;
    case TAPE_MAX: values[i] = max_i64(a, b); break;
    case TAPE_LATE: break;
    default: values[i] = a >= 0 ? b : values[step->in[2]]; break;
    }
  }
  return !overflowed;
}

// What the files that implement expr.h share.
#pragma once

#include "base/expr.h"

// Any expression can be read as a constant plus terms, each a coefficient times a monomial. Terms
// are ordered by their monomials' ids, and a monomial's factors by theirs.
typedef struct term {
  int64_t coefficient;
  const expr *monomial;
} term;

static inline int64_t constant_part(const expr *e) { return e->kind <= EXPR_SUM ? e->value : 0; }
static inline size_t term_count(const expr *e) { return e->kind <= EXPR_SUM ? e->n : 1; }
static inline term term_at(const expr *e, size_t i) {
  return e->kind == EXPR_SUM ? (term){e->coefficients[i], e->in[i]} : (term){1, e};
}
static inline const expr *term_value(term t) { return expr_scale(t.monomial, t.coefficient); }

static inline size_t factor_count(const expr *m) { return m->kind == EXPR_PRODUCT ? m->n : 1; }
static inline const expr *factor_at(const expr *m, size_t i) {
  return m->kind == EXPR_PRODUCT ? m->in[i] : m;
}

// Interns an atom as it is given.
const expr *expr_atom(expr_kind kind, const expr *a, const expr *b, const expr *c);
// Sets `min` and `max` from those of the operands.
void expr_find_bounds(expr *e);

// e == quotient * divisor + rest.
typedef struct division {
  const expr *quotient, *rest;
} division;

// Divides each term of `e` that is a multiple of the single term `divisor`; the others are left.
division expr_divide_terms(const expr *e, const expr *divisor);

// Whether `divisor` can be taken as positive when it divides `dividend`.
static inline bool divides_as_positive(const expr *dividend, const expr *divisor) {
  return divisor->min > 0 || (dividend->has_index && !divisor->has_index && divisor->max > 0);
}

// The operations that polynomials are not closed under, each simplified as far as it can be.
#include "base/expr_internal.h"

static bool lies_below(const expr *e, const expr *limit) {
  return expr_proves_nonnegative(e) && expr_proves_lt(e, limit);
}

static bool is_single_term(const expr *e) { return term_count(e) + (constant_part(e) != 0) == 1; }

// Takes the evident multiples of the positive `b` out of `a`.
static division take_multiples(const expr *a, const expr *b) {
  if (is_single_term(b)) return expr_divide_terms(a, b);
  for (size_t i = term_count(b); i-- > 0;) {
    const expr *quotient = expr_divide_terms(a, term_value(term_at(b, i))).quotient;
    const expr *rest = expr_sub(a, expr_mul(quotient, b));
    if (expr_is(rest, 0) || lies_below(rest, b)) return (division){quotient, rest};
  }
  return (division){expr_constant(a->pool, 0), a};
}

// Finds a factor g of `b` such that a == g * quotient + rest and 0 <= rest < g. Dividing by `b`
// then needs only the quotient: (32 * i + j) / 64 is i / 2 if j < 32.
static const expr *find_common_factor(const expr *a, const expr *b, division *out) {
  for (size_t i = 0; is_single_term(b) && i < term_count(a); i++) {
    const expr *factor = expr_gcd(term_value(term_at(a, i)), b);
    if (expr_is(factor, 1) || factor == b || !divides_as_positive(a, factor)) continue;
    *out = expr_divide_terms(a, factor);
    if (expr_is(out->rest, 0) || lies_below(out->rest, factor)) return factor;
  }
  return NULL;
}

// The atom of `kind` that `e` is, give or take a constant.
static const expr *sole_atom(const expr *e, expr_kind kind) {
  if (term_count(e) != 1 || term_at(e, 0).coefficient != 1) return NULL;
  return term_at(e, 0).monomial->kind == kind ? term_at(e, 0).monomial : NULL;
}

// Below, `b` is positive and `a` has no evident multiple of it.

static const expr *quotient_of_rest(const expr *a, const expr *b) {
  if (expr_is(a, 0) || lies_below(a, b)) return expr_constant(a->pool, 0);
  division d;
  const expr *factor = find_common_factor(a, b, &d);
  if (factor) return expr_floordiv(d.quotient, expr_divide_exactly(b, factor));
  const expr *inner = sole_atom(a, EXPR_FLOORDIV);
  if (inner && divides_as_positive(inner->in[0], inner->in[1]) &&
      (a->has_index || (b->max < INT32_MAX && inner->in[1]->max < INT32_MAX))) {
    const expr *dividend = expr_add(inner->in[0], expr_scale(inner->in[1], constant_part(a)));
    return expr_floordiv(dividend, expr_mul(inner->in[1], b));
  }
  return expr_atom(EXPR_FLOORDIV, a, b, NULL);
}

static const expr *remainder_of_rest(const expr *a, const expr *b) {
  const expr *quotient = quotient_of_rest(a, b);
  if (expr_is_constant(quotient)) return expr_sub(a, expr_mul(quotient, b));
  division d;
  const expr *factor = find_common_factor(a, b, &d);
  if (factor) {
    const expr *reduced = expr_mod(d.quotient, expr_divide_exactly(b, factor));
    return expr_add(expr_mul(reduced, factor), d.rest);
  }
  const expr *inner = sole_atom(a, EXPR_MOD);
  if (inner && expr_divide_exactly(inner->in[1], b))
    return expr_mod(expr_offset(inner->in[0], constant_part(a)), b);
  return expr_atom(EXPR_MOD, a, b, NULL);
}

const expr *expr_floordiv(const expr *a, const expr *b) {
  if (expr_is(b, 1)) return a;
  if (expr_is(a, 0) || expr_is(b, 0)) return expr_constant(a->pool, 0);
  if (b->max < 0) return expr_floordiv(expr_scale(a, -1), expr_scale(b, -1));
  if (!divides_as_positive(a, b)) return expr_atom(EXPR_FLOORDIV, a, b, NULL);
  division d = take_multiples(a, b);
  return expr_add(d.quotient, quotient_of_rest(d.rest, b));
}

const expr *expr_ceildiv(const expr *a, const expr *b) {
  if (b->min > 0) return expr_floordiv(expr_add(a, expr_offset(b, -1)), b);
  return expr_scale(expr_floordiv(expr_scale(a, -1), b), -1);
}

const expr *expr_mod(const expr *a, const expr *b) {
  if (expr_is(a, 0) || expr_is(b, 0)) return a;
  if (b->max < 0) return expr_scale(expr_mod(expr_scale(a, -1), expr_scale(b, -1)), -1);
  if (!divides_as_positive(a, b)) return expr_atom(EXPR_MOD, a, b, NULL);
  return remainder_of_rest(take_multiples(a, b).rest, b);
}

static const expr *commutative_atom(expr_kind kind, const expr *a, const expr *b) {
  return a->id < b->id ? expr_atom(kind, a, b, NULL) : expr_atom(kind, b, a, NULL);
}

const expr *expr_min(const expr *a, const expr *b) {
  if (expr_proves_le(a, b)) return a;
  return expr_proves_le(b, a) ? b : commutative_atom(EXPR_MIN, a, b);
}

const expr *expr_max(const expr *a, const expr *b) {
  if (expr_proves_le(b, a)) return a;
  return expr_proves_le(a, b) ? b : commutative_atom(EXPR_MAX, a, b);
}

// Whether `e` is a choice between a constant that is at least 0 and one that is not.
static bool is_flag(const expr *e, const expr **condition) {
  if (term_count(e) != 1) return false;
  term t = term_at(e, 0);
  const expr *choice = t.monomial;
  if (choice->kind != EXPR_SELECT) return false;
  const expr *yes = expr_offset(expr_scale(choice->in[1], t.coefficient), constant_part(e));
  const expr *no = expr_offset(expr_scale(choice->in[2], t.coefficient), constant_part(e));
  if (yes->min >= 0 && no->max < 0) *condition = choice->in[0];
  if (yes->max < 0 && no->min >= 0) *condition = expr_offset(expr_scale(choice->in[0], -1), -1);
  return *condition != e;
}

const expr *expr_select(const expr *test, const expr *a, const expr *b) {
  if (a == b || expr_proves_nonnegative(test)) return a;
  if (expr_proves_lt(test, expr_constant(a->pool, 0))) return b;
  const expr *condition = test;
  if (is_flag(test, &condition)) return expr_select(condition, a, b);
  const expr *gap = expr_sub(a, b);
  if (gap == test || gap == expr_offset(test, 1)) return expr_max(a, b);
  gap = expr_scale(gap, -1);
  if (gap == test || gap == expr_offset(test, 1)) return expr_min(a, b);
  return expr_atom(EXPR_SELECT, test, a, b);
}

// Ranges of expressions, and proofs of inequalities.
#include "base/expr_internal.h"

// Intervals. INT64_MIN and INT64_MAX are the infinities.

typedef struct interval {
  int64_t min, max;
} interval;

static const interval everything = {INT64_MIN, INT64_MAX};

static interval range_of(const expr *e) { return (interval){e->min, e->max}; }

static bool is_infinite(int64_t x) { return x == INT64_MIN || x == INT64_MAX; }

// `unknown` is the infinity that is safe for the bound being worked out.
static int64_t bound_sum(int64_t a, int64_t b, int64_t unknown) {
  int64_t sum;
  return a == unknown || b == unknown || __builtin_add_overflow(a, b, &sum) ? unknown : sum;
}

static int64_t bound_product(int64_t a, int64_t b) {
  int64_t product;
  if (a == 0 || b == 0) return 0;
  if (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product))
    return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
  return product;
}

static int64_t bound_quotient(int64_t a, int64_t b) {
  return is_infinite(a) ? a : floor_divide(a, b);
}

static interval hull_of_corners(int64_t (*op)(int64_t, int64_t), interval a, interval b) {
  int64_t corners[] = {op(a.min, b.min), op(a.min, b.max), op(a.max, b.min), op(a.max, b.max)};
  interval hull = {INT64_MAX - 1, INT64_MIN + 1};
  for (size_t i = 0; i < COUNT_OF(corners); i++)
    hull = (interval){min_i64(hull.min, corners[i]), max_i64(hull.max, corners[i])};
  return hull;
}

static interval range_of_sum(const expr *e) {
  interval sum = {e->value, e->value};
  for (size_t i = 0; i < e->n; i++) {
    interval factor = {e->coefficients[i], e->coefficients[i]};
    interval t = hull_of_corners(bound_product, factor, range_of(e->in[i]));
    sum = (interval){bound_sum(sum.min, t.min, INT64_MIN), bound_sum(sum.max, t.max, INT64_MAX)};
  }
  return sum;
}

static interval range_of_product(const expr *e) {
  interval product = {1, 1};
  for (size_t i = 0; i < e->n; i++)
    product = hull_of_corners(bound_product, product, range_of(e->in[i]));
  return product;
}

static interval range_of_floordiv(const expr *a, const expr *b) {
  bool positive = divides_as_positive(a, b);
  if (!positive && b->min < 0) return everything;
  interval divisor = {max_i64(b->min, 1), max_i64(b->max, 1)};
  interval q = hull_of_corners(bound_quotient, range_of(a), divisor);
  return positive ? q : (interval){min_i64(q.min, 0), max_i64(q.max, 0)};
}

static interval range_of_mod(const expr *a, const expr *b) {
  int64_t below = is_infinite(b->max) ? INT64_MAX : b->max - 1;
  if (divides_as_positive(a, b)) return (interval){0, a->min >= 0 ? min_i64(below, a->max) : below};
  return a->min >= 0 && b->min >= 0 ? (interval){0, a->max} : everything;
}

static interval find_range(const expr *e) {
  const expr *const *in = e->in;
  switch (e->kind) {
  case EXPR_CONSTANT:
  case EXPR_SUM: return range_of_sum(e);
  case EXPR_PRODUCT: return range_of_product(e);
  case EXPR_FLOORDIV: return range_of_floordiv(in[0], in[1]);
  case EXPR_MOD: return range_of_mod(in[0], in[1]);
  case EXPR_MIN:
    return (interval){min_i64(in[0]->min, in[1]->min), min_i64(in[0]->max, in[1]->max)};
  case EXPR_MAX:
    return (interval){max_i64(in[0]->min, in[1]->min), max_i64(in[0]->max, in[1]->max)};
  case EXPR_SELECT:
    return (interval){min_i64(in[1]->min, in[2]->min), max_i64(in[1]->max, in[2]->max)};
  default: return range_of(e);
  }
}

void expr_find_bounds(expr *e) {
  interval range = find_range(e);
  e->min = range.min;
  e->max = range.max;
}

// Proofs
//
// Intervals lose the ties between terms: they cannot show i < n, even if n is the limit of i. So
// the prover writes e as slope * atom + rest and, knowing the slope's sign, puts the atom's worst
// case, a simpler expression, in its place. `fuel` bounds the search.

enum { PROOF_FUEL = 96 };

static bool prove(const expr *e, int *fuel);

typedef struct line {
  const expr *slope, *rest;
  bool rises;
} line;

static bool holds_at(line l, const expr *value, int *fuel) {
  return prove(expr_add(expr_mul(l.slope, value), l.rest), fuel);
}

// With q = floordiv(x, y), y * q is between x - y + 1 and x. And y * e > -y means e >= 0.
static bool holds_for_quotient(line l, const expr *x, const expr *y, int *fuel) {
  const expr *slack = expr_offset(y, -1);
  l.rest = expr_add(expr_mul(l.rest, y), slack);
  return holds_at(l, l.rises ? expr_sub(x, slack) : x, fuel);
}

static bool holds_by_structure(line l, const expr *atom, int *fuel) {
  const expr *const *in = atom->in;
  switch (atom->kind) {
  case EXPR_SYMBOL:
    return atom->limit && !l.rises && holds_at(l, expr_offset(atom->limit, -1), fuel);
  case EXPR_FLOORDIV:
    return divides_as_positive(in[0], in[1]) && holds_for_quotient(l, in[0], in[1], fuel);
  case EXPR_MOD:
    return !l.rises && divides_as_positive(in[0], in[1]) &&
           holds_at(l, expr_offset(in[1], -1), fuel);
  case EXPR_MIN:
  case EXPR_MAX:
    if (l.rises == (atom->kind == EXPR_MAX))
      return holds_at(l, in[0], fuel) || holds_at(l, in[1], fuel);
    return holds_at(l, in[0], fuel) && holds_at(l, in[1], fuel);
  case EXPR_SELECT: return holds_at(l, in[1], fuel) && holds_at(l, in[2], fuel);
  default: return false;
  }
}

// Indices go before sizes, and an atom before those that it is made of.
static const expr *next_to_eliminate(const expr *e) {
  const expr *best = NULL;
  for (size_t i = 0; i < term_count(e); i++) {
    const expr *monomial = term_at(e, i).monomial;
    for (size_t j = 0; j < factor_count(monomial); j++) {
      const expr *atom = factor_at(monomial, j);
      if (!best || (atom->has_index != best->has_index ? atom->has_index : atom->id > best->id))
        best = atom;
    }
  }
  return best;
}

static bool prove(const expr *e, int *fuel) {
  if (e->min >= 0) return true;
  if (e->max < 0 || --*fuel < 0 || e->pool->overflowed) return false;
  const expr *atom = next_to_eliminate(e);
  division d = expr_divide_terms(e, atom);
  line l = {d.quotient, d.rest, prove(d.quotient, fuel)};
  if (!l.rises && !prove(expr_scale(l.slope, -1), fuel)) return false;
  if (holds_by_structure(l, atom, fuel)) return true;
  int64_t worst = l.rises ? atom->min : atom->max;
  return worst > INT32_MIN && worst < INT32_MAX && holds_at(l, expr_constant(e->pool, worst), fuel);
}

// An overflow spoils the proof alone.
static bool prove_gap(const expr *low, const expr *high, int64_t gap) {
  expr_pool *pool = low->pool;
  if (pool->overflowed) return false;
  const expr *e = expr_offset(expr_sub(high, low), -gap);
  bool proven = e->min >= 0;
  if (!proven && e->max >= 0) {
    const void *known = table_get(&pool->proofs, e->id);
    int fuel = PROOF_FUEL;
    proven = known ? known == e : prove(e, &fuel) && !pool->overflowed;
    table_put(&pool->proofs, e->id, proven ? (const void *)e : pool);
  }
  proven &= !pool->overflowed;
  pool->overflowed = false;
  return proven;
}

bool expr_proves_nonnegative(const expr *e) {
  return e->min >= 0 || prove_gap(expr_constant(e->pool, 0), e, 0);
}

bool expr_proves_le(const expr *a, const expr *b) {
  return a == b || (!is_infinite(a->max) && a->max <= b->min) || prove_gap(a, b, 0);
}

bool expr_proves_lt(const expr *a, const expr *b) { return a->max < b->min || prove_gap(a, b, 1); }

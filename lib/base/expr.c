// Interning, and the arithmetic of polynomials.
#include "base/expr_internal.h"

#include <string.h>

void expr_pool_init(expr_pool *pool, arena *a) {
  *pool = (expr_pool){.arena = a, .interned = {.arena = a}, .proofs = {.arena = a}};
}

xrt_error *expr_overflow_error(void) {
  return error_new(XRT_UNSUPPORTED,
                   "a size is too large or too intricate to compute: the limits are 64 bits, %d "
                   "terms, %d factors and a depth of %d",
                   EXPR_MAX_TERMS, EXPR_MAX_DEGREE, EXPR_MAX_DEPTH);
}

static bool same_expr(const void *member, const void *probe) {
  const expr *a = member, *b = probe;
  if (a->kind != b->kind || a->value != b->value || a->n != b->n) return false;
  for (size_t i = 0; i < a->n; i++)
    if (a->in[i] != b->in[i] || (a->coefficients && a->coefficients[i] != b->coefficients[i]))
      return false;
  return true;
}

static expr *add_to_pool(expr e) {
  arena *a = e.pool->arena;
  e.id = e.pool->count++;
  if (e.n) e.in = arena_copy(a, e.in, e.n * sizeof(const expr *));
  if (e.coefficients) e.coefficients = arena_copy(a, e.coefficients, e.n * sizeof(int64_t));
  return arena_copy(a, &e, sizeof e);
}

static const expr *overflow(expr_pool *pool) {
  pool->overflowed = true;
  return expr_constant(pool, 0);
}

static const expr *intern(expr e) {
  uint64_t hash = hash_mix(e.kind, (uint64_t)e.value);
  for (size_t i = 0; i < e.n; i++) {
    hash = hash_mix(hash_mix(hash, e.in[i]->id), e.coefficients ? (uint64_t)e.coefficients[i] : 0);
    e.has_index |= e.in[i]->has_index;
    if (e.in[i]->late > e.late) e.late = e.in[i]->late;
    if (e.in[i]->depth >= e.depth) e.depth = e.in[i]->depth + 1;
  }
  const expr *found = table_find(&e.pool->interned, hash, same_expr, &e);
  if (found) return found;
  if (e.depth > EXPR_MAX_DEPTH) return overflow(e.pool);
  expr_find_bounds(&e);
  if (e.kind > EXPR_SYMBOL && e.min == e.max) return expr_constant(e.pool, e.min);
  const expr *made = add_to_pool(e);
  table_insert(&e.pool->interned, hash, made);
  return made;
}

const expr *expr_constant(expr_pool *pool, int64_t value) {
  return intern((expr){.kind = EXPR_CONSTANT, .pool = pool, .value = value});
}

static expr *new_symbol(expr_pool *pool, const char *name, int64_t min, int64_t max) {
  name = arena_copy(pool->arena, name, strlen(name) + 1);
  return add_to_pool(
      (expr){.kind = EXPR_SYMBOL, .pool = pool, .name = name, .min = min, .max = max});
}

const expr *expr_symbol(expr_pool *pool, const char *name, int64_t min, int64_t max) {
  return new_symbol(pool, name, min, max);
}

const expr *expr_late_symbol(expr_pool *pool, const char *name, int64_t min, int64_t max,
                             uint32_t number) {
  expr *symbol = new_symbol(pool, name, min, max);
  symbol->late = number;
  return symbol;
}

const expr *expr_index(const char *name, const expr *limit) {
  expr *index = new_symbol(limit->pool, name, 0, max_i64(limit->max, 1) - 1);
  index->limit = limit;
  index->has_index = true;
  return index;
}

const expr *expr_atom(expr_kind kind, const expr *a, const expr *b, const expr *c) {
  const expr *in[] = {a, b, c};
  return intern((expr){.kind = kind, .pool = a->pool, .n = c ? 3 : 2, .in = in});
}

// Sums

// a + factor * b: a merge of two ordered lists of terms.
static const expr *add_scaled(const expr *a, const expr *b, int64_t factor) {
  const expr *monomials[EXPR_MAX_TERMS];
  int64_t coefficients[EXPR_MAX_TERMS], constant;
  bool failed = __builtin_mul_overflow(constant_part(b), factor, &constant) ||
                __builtin_add_overflow(constant, constant_part(a), &constant);
  size_t n = 0;
  for (size_t i = 0, j = 0; !failed && (i < term_count(a) || j < term_count(b));) {
    uint32_t left = i < term_count(a) ? term_at(a, i).monomial->id : UINT32_MAX;
    uint32_t right = j < term_count(b) ? term_at(b, j).monomial->id : UINT32_MAX;
    term sum = left <= right ? term_at(a, i++) : (term){0, term_at(b, j).monomial};
    int64_t added = 0;
    if (right <= left) failed = __builtin_mul_overflow(term_at(b, j++).coefficient, factor, &added);
    failed |= __builtin_add_overflow(sum.coefficient, added, &sum.coefficient);
    failed |= n == EXPR_MAX_TERMS || sum.coefficient == INT64_MIN;
    if (failed || sum.coefficient == 0) continue;
    monomials[n] = sum.monomial;
    coefficients[n++] = sum.coefficient;
  }
  if (failed) return overflow(a->pool);
  if (n == 0) return expr_constant(a->pool, constant);
  if (n == 1 && constant == 0 && coefficients[0] == 1) return monomials[0];
  return intern((expr){.kind = EXPR_SUM,
                       .pool = a->pool,
                       .value = constant,
                       .n = n,
                       .in = monomials,
                       .coefficients = coefficients});
}

const expr *expr_add(const expr *a, const expr *b) {
  return expr_is(a, 0) ? b : expr_is(b, 0) ? a : add_scaled(a, b, 1);
}

const expr *expr_sub(const expr *a, const expr *b) { return add_scaled(a, b, -1); }

const expr *expr_offset(const expr *a, int64_t amount) {
  return amount == 0 ? a : add_scaled(a, expr_constant(a->pool, amount), 1);
}

const expr *expr_scale(const expr *a, int64_t factor) {
  return factor == 1 ? a : add_scaled(expr_constant(a->pool, 0), a, factor);
}

// Products

static const expr *product_of(expr_pool *pool, const expr *const *factors, size_t n) {
  if (n < 2) return n ? factors[0] : expr_constant(pool, 1);
  return intern((expr){.kind = EXPR_PRODUCT, .pool = pool, .n = n, .in = factors});
}

typedef enum factor_set { ALL_FACTORS, COMMON_FACTORS, FACTORS_ONLY_IN_FIRST } factor_set;

// The product, the greatest common divisor or the quotient of two monomials.
static const expr *merge_factors(const expr *a, const expr *b, factor_set keep) {
  const expr *factors[2 * EXPR_MAX_DEGREE];
  size_t n = 0;
  for (size_t i = 0, j = 0; i < factor_count(a) || j < factor_count(b);) {
    uint32_t left = i < factor_count(a) ? factor_at(a, i)->id : UINT32_MAX;
    uint32_t right = j < factor_count(b) ? factor_at(b, j)->id : UINT32_MAX;
    if (left <= right && (keep == ALL_FACTORS || (keep == COMMON_FACTORS) == (left == right)))
      factors[n++] = factor_at(a, i);
    if (right <= left && keep == ALL_FACTORS) factors[n++] = factor_at(b, j);
    i += left <= right;
    j += right <= left;
  }
  return n > EXPR_MAX_DEGREE ? overflow(a->pool) : product_of(a->pool, factors, n);
}

// A sum as one atom, max(e, e), which has the same value and range.
static const expr *bracket(const expr *e) { return expr_atom(EXPR_MAX, e, e, NULL); }

static size_t summand_count(const expr *e) { return term_count(e) + (constant_part(e) != 0); }

// Six sizes of three terms each would multiply out to 729. So one factor stays in brackets: if
// possible one without an index, which keeps an offset linear in its indices.
static void keep_product_short(const expr **a, const expr **b) {
  if (summand_count(*a) * summand_count(*b) <= EXPR_MAX_TERMS / 2) return; // leave room for sums
  bool is_first =
      (*a)->has_index != (*b)->has_index ? (*b)->has_index : term_count(*a) > term_count(*b);
  const expr **factor = is_first ? a : b;
  if (summand_count(*factor) > 1) *factor = bracket(*factor);
}

const expr *expr_mul(const expr *a, const expr *b) {
  if (expr_is_constant(b)) return expr_scale(a, b->value);
  keep_product_short(&a, &b);
  const expr *product = expr_scale(b, constant_part(a));
  for (size_t i = 0; i < term_count(a); i++) {
    term left = term_at(a, i);
    const expr *row = expr_scale(left.monomial, constant_part(b));
    for (size_t j = 0; j < term_count(b); j++) {
      term right = term_at(b, j);
      row = add_scaled(row, merge_factors(left.monomial, right.monomial, ALL_FACTORS),
                       right.coefficient);
    }
    product = add_scaled(product, row, left.coefficient);
  }
  return product;
}

// Exact division

static bool is_multiple(int64_t a, int64_t b) { return b != 0 && floor_modulo(a, b) == 0; }

division expr_divide_terms(const expr *e, const expr *divisor) {
  bool by_constant = expr_is_constant(divisor);
  term by = by_constant ? (term){divisor->value, NULL} : term_at(divisor, 0);
  const expr *quotient =
      expr_constant(e->pool, by_constant ? floor_divide(constant_part(e), by.coefficient) : 0);
  for (size_t i = 0; i < term_count(e); i++) {
    term t = term_at(e, i);
    if (!is_multiple(t.coefficient, by.coefficient)) continue;
    if (!by_constant) {
      if (merge_factors(t.monomial, by.monomial, COMMON_FACTORS) != by.monomial) continue;
      t.monomial = merge_factors(t.monomial, by.monomial, FACTORS_ONLY_IN_FIRST);
    }
    quotient = add_scaled(quotient, t.monomial, t.coefficient / by.coefficient);
  }
  return (division){quotient, expr_sub(e, expr_mul(quotient, divisor))};
}

const expr *expr_divide_exactly(const expr *a, const expr *b) {
  if (expr_is(b, 0)) return NULL;
  if (a == b) return expr_constant(a->pool, 1);
  const expr *leading = b;
  for (size_t i = 0, degree = 0; i < term_count(b); i++) {
    if (factor_count(term_at(b, i).monomial) < degree) continue;
    degree = factor_count(term_at(b, i).monomial);
    leading = term_value(term_at(b, i));
  }
  const expr *quotient = expr_constant(a->pool, 0);
  for (int round = 0; round < EXPR_MAX_DEGREE && !expr_is(a, 0); round++) {
    const expr *part = expr_divide_terms(a, leading).quotient;
    if (expr_is(part, 0)) break;
    quotient = expr_add(quotient, part);
    a = expr_sub(a, expr_mul(part, b));
  }
  return expr_is(a, 0) ? quotient : NULL;
}

static int64_t gcd_i64(int64_t a, int64_t b) {
  while (b) {
    int64_t rest = floor_modulo(a, b);
    a = b;
    b = rest;
  }
  return a == INT64_MIN ? 1 : a < 0 ? -a : a;
}

const expr *expr_gcd(const expr *a, const expr *b) {
  if (a == b) return a;
  const expr *const both[] = {a, b}, *one = expr_constant(a->pool, 1);
  int64_t coefficient = gcd_i64(constant_part(a), constant_part(b));
  const expr *monomial = coefficient ? one : NULL;
  for (size_t side = 0; side < 2; side++) {
    for (size_t i = 0; i < term_count(both[side]); i++) {
      term t = term_at(both[side], i);
      coefficient = gcd_i64(coefficient, t.coefficient);
      monomial = monomial ? merge_factors(monomial, t.monomial, COMMON_FACTORS) : t.monomial;
    }
  }
  return monomial ? expr_scale(monomial, coefficient) : one;
}

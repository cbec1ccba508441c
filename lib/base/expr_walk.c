// Walks over expressions: searching, substituting and printing.
#include "base/expr_internal.h"

#include <inttypes.h>

void expr_collect(const expr *e, table *seen, expr_list *out) {
  if (table_get(seen, e->id)) return;
  table_put(seen, e->id, e);
  for (size_t i = 0; i < e->n; i++) expr_collect(e->in[i], seen, out);
  vec_push(seen->arena, out, e);
}

// Operands are shared, so a walk down a deep expression must remember where it has been.
static bool mentions(const expr *e, const expr *symbol, table *seen) {
  if (e->id <= symbol->id || (symbol->has_index && !e->has_index)) return e == symbol;
  if (e->depth > 6) {
    if (table_get(seen, e->id)) return false;
    table_put(seen, e->id, e);
  }
  for (size_t i = 0; i < e->n; i++)
    if (mentions(e->in[i], symbol, seen)) return true;
  return false;
}

bool expr_mentions(const expr *e, const expr *symbol) {
  arena scratch = arena_scratch(e->pool->arena);
  bool found = mentions(e, symbol, &(table){.arena = &scratch});
  arena_free(&scratch);
  return found;
}

const expr *expr_coefficient(const expr *e, const expr *symbol) {
  division d = expr_divide_terms(e, symbol);
  return expr_mentions(d.quotient, symbol) || expr_mentions(d.rest, symbol) ? NULL : d.quotient;
}

static size_t count_divisions(const expr *e) {
  size_t count = 0;
  for (size_t i = 0; i < term_count(e); i++) {
    const expr *monomial = term_at(e, i).monomial;
    for (size_t j = 0; j < factor_count(monomial); j++) {
      expr_kind kind = factor_at(monomial, j)->kind;
      count += kind == EXPR_FLOORDIV || kind == EXPR_MOD;
    }
  }
  return count;
}

// Writes one mod as x - y * floordiv(x, y), if that leaves fewer divisions. Else NULL.
static const expr *cancel_one_mod(const expr *e) {
  size_t divisions = count_divisions(e);
  for (size_t i = 0; divisions > 1 && i < term_count(e); i++) {
    const expr *monomial = term_at(e, i).monomial;
    for (size_t j = 0; j < factor_count(monomial); j++) {
      const expr *mod = factor_at(monomial, j);
      if (mod->kind != EXPR_MOD) continue;
      const expr *x = mod->in[0], *y = mod->in[1];
      const expr *expanded = expr_sub(x, expr_mul(y, expr_floordiv(x, y)));
      division d = expr_divide_terms(e, mod);
      const expr *candidate = expr_add(expr_mul(d.quotient, expanded), d.rest);
      if (count_divisions(candidate) < divisions) return candidate;
    }
  }
  return NULL;
}

const expr *expr_recombine(const expr *e) {
  for (const expr *simpler; (simpler = cancel_one_mod(e));) e = simpler;
  return e;
}

// Substitution

void expr_substitution_add(expr_substitution *s, const expr *symbol, const expr *replacement) {
  table_put(&s->results, symbol->id, replacement);
}

static const expr *rebuild(expr_substitution *s, const expr *e) {
  if (e->kind == EXPR_SUM || e->kind == EXPR_PRODUCT) {
    const expr *result = expr_constant(e->pool, e->kind == EXPR_SUM ? e->value : 1);
    for (size_t i = 0; i < e->n; i++) {
      const expr *part = expr_substitute(s, e->in[i]);
      result = e->kind == EXPR_SUM ? expr_add(result, expr_scale(part, e->coefficients[i]))
                                   : expr_mul(result, part);
    }
    return result;
  }
  const expr *a = expr_substitute(s, e->in[0]), *b = expr_substitute(s, e->in[1]);
  switch (e->kind) {
  case EXPR_FLOORDIV: return expr_floordiv(a, b);
  case EXPR_MOD: return expr_mod(a, b);
  case EXPR_MIN: return expr_min(a, b);
  case EXPR_MAX: return expr_max(a, b);
  default: return expr_select(a, b, expr_substitute(s, e->in[2]));
  }
}

const expr *expr_substitute(expr_substitution *s, const expr *e) {
  const expr *result = table_get(&s->results, e->id);
  if (result || e->n == 0) return result ? result : e;
  bool changed = false;
  for (size_t i = 0; i < e->n; i++) changed |= expr_substitute(s, e->in[i]) != e->in[i];
  result = changed ? rebuild(s, e) : e;
  table_put(&s->results, e->id, result);
  return result;
}

const expr *expr_replace(const expr *e, const expr *symbol, const expr *replacement) {
  arena scratch = arena_scratch(e->pool->arena);
  expr_substitution s = {{.arena = &scratch}};
  expr_substitution_add(&s, symbol, replacement);
  e = expr_substitute(&s, e);
  arena_free(&scratch);
  return e;
}

// Printing

// Shared operands are printed each time, so the text could be exponentially long.
enum { LONGEST_TEXT = 4096 };

static void print(text *t, const expr *e, size_t end);

static uint64_t magnitude(int64_t x) { return x < 0 ? 0 - (uint64_t)x : (uint64_t)x; }

static void print_sum(text *t, const expr *e, size_t end) {
  for (size_t i = 0; i < e->n; i++) {
    int64_t c = e->coefficients[i];
    text_add(t, "%s", i == 0 ? (c < 0 ? "-" : "") : (c < 0 ? " - " : " + "));
    if (magnitude(c) != 1) text_add(t, "%" PRIu64 "*", magnitude(c));
    print(t, e->in[i], end);
  }
  if (e->value) text_add(t, " %c %" PRIu64, e->value < 0 ? '-' : '+', magnitude(e->value));
}

static void print(text *t, const expr *e, size_t end) {
  static const char *const openings[] = {
      [EXPR_PRODUCT] = "", [EXPR_FLOORDIV] = "floordiv(", [EXPR_MOD] = "mod(",
      [EXPR_MIN] = "min(", [EXPR_MAX] = "max(",           [EXPR_SELECT] = "select("};
  if (t->n > end) {
    text_add(t, "...");
  } else if (e->kind == EXPR_CONSTANT) {
    text_add(t, "%" PRId64, e->value);
  } else if (e->kind == EXPR_SYMBOL) {
    text_add(t, "%s", e->name);
  } else if (e->kind == EXPR_SUM) {
    print_sum(t, e, end);
  } else {
    for (size_t i = 0; i < e->n; i++) {
      text_add(t, "%s", i == 0 ? openings[e->kind] : e->kind == EXPR_PRODUCT ? "*" : ", ");
      print(t, e->in[i], end);
    }
    if (e->kind != EXPR_PRODUCT) text_add(t, ")");
  }
}

void expr_print(text *t, const expr *e) { print(t, e, t->n + LONGEST_TEXT); }

const char *expr_string(const expr *e) {
  text t = {.arena = e->pool->arena};
  expr_print(&t, e);
  return text_string(&t);
}

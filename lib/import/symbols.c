#include "import/symbols.h"

#include "ir/require.h"
#include "ir/rewrite.h"

#include <string.h>

// Each merge revisits those before it. Past this many, checks are kept but teach nothing.
enum { MAX_MERGES = 2048 };

struct replacement {
  const expr *symbol, *value;
};

struct naming {
  const char *name;
  const expr *size;
};

// Which of two equal symbols goes: the one of the higher tier, and then the later one.
typedef struct standing {
  enum { TIER_NAMED, TIER_DIMENSION, TIER_ELEMENT } tier;
  size_t order;
} standing;

void symbols_init(symbol_merger *m, ir_builder *b, arena *scratch) {
  *m = (symbol_merger){.b = b, .main = b->region, .arena = scratch};
  m->standings.arena = scratch;
  m->cache = arena_scratch(scratch);
  m->substitution.results.arena = &m->cache;
}

void symbols_free(symbol_merger *m) { arena_free(&m->cache); }

static const expr *current(symbol_merger *m, const expr *e) {
  return m->merged.n ? expr_substitute(&m->substitution, e) : e;
}

static void set_standing(symbol_merger *m, const expr *symbol, standing s) {
  table_put(&m->standings, symbol->id, arena_copy(m->arena, &s, sizeof s));
}

static standing standing_of(const symbol_merger *m, const expr *symbol) {
  return *(const standing *)table_get(&m->standings, symbol->id);
}

static bool goes_before(standing a, standing c) {
  return a.tier != c.tier ? a.tier > c.tier : a.order > c.order;
}

static const expr *derive(symbol_merger *m, const char *name, const expr *value, int64_t min,
                          int64_t max, standing s) {
  ir_graph *g = m->b->graph;
  const expr *symbol = expr_symbol(&g->exprs, name, min, max);
  vec_push(&g->arena, &g->symbols,
           (ir_symbol){.symbol = symbol, .source = SYMBOL_DERIVED, .value = value});
  set_standing(m, symbol, s);
  return symbol;
}

static void replace(symbol_merger *m, const expr *symbol, const expr *value) {
  expr_substitution step = {{.arena = &m->cache}};
  expr_substitution_add(&step, symbol, value);
  vec_each (each, m->merged) each->value = expr_substitute(&step, each->value);
  vec_push(m->arena, &m->merged, (struct replacement){symbol, value});

  arena_free(&m->cache);
  m->substitution = (expr_substitution){{.arena = &m->cache}};
  vec_each (each, m->merged) expr_substitution_add(&m->substitution, each->symbol, each->value);
}

// Learning from a check

// Learns that `e` is at least 0. It recurses as deep as `e` is, which the pool limits.
static void learn_bound(symbol_merger *m, const expr *e) {
  e = current(m, e);
  if (e->kind == EXPR_MIN) {
    for (size_t i = 0; i < e->n; i++) learn_bound(m, e->in[i]);
    return;
  }
  bool is_sum = e->kind == EXPR_SUM && e->n == 1;
  const expr *symbol = is_sum ? e->in[0] : e;
  int64_t factor = is_sum ? e->coefficients[0] : 1;
  int64_t offset = is_sum ? e->value : 0;
  if (symbol->kind != EXPR_SYMBOL || factor == INT64_MIN || offset == INT64_MIN) return;
  int64_t min = factor > 0 ? max_i64(symbol->min, -floor_divide(offset, factor)) : symbol->min;
  int64_t max = factor < 0 ? min_i64(symbol->max, floor_divide(offset, -factor)) : symbol->max;
  if (min > max || (min == symbol->min && max == symbol->max) || m->merged.n >= MAX_MERGES) return;
  replace(m, symbol,
          min == max ? ir_int(m->b, min)
                     : derive(m, symbol->name, symbol, min, max, standing_of(m, symbol)));
}

// The symbol that `e == 0` is best solved for, or NULL if none has the coefficient 1 or -1.
static const expr *solvable_symbol(const symbol_merger *m, const expr *e) {
  const expr *best = NULL;
  for (size_t i = 0; i < (e->kind == EXPR_SUM ? e->n : 1); i++) {
    const expr *symbol = e->kind == EXPR_SUM ? e->in[i] : e;
    if (symbol->kind != EXPR_SYMBOL) continue;
    const expr *factor = expr_coefficient(e, symbol);
    if (!factor || !(expr_is(factor, 1) || expr_is(factor, -1))) continue;
    if (!best || goes_before(standing_of(m, symbol), standing_of(m, best))) best = symbol;
  }
  return m->merged.n < MAX_MERGES ? best : NULL;
}

// Removes `symbol` by `e == 0`. What replaces it inherits its bounds.
static void solve(symbol_merger *m, const expr *e, const expr *symbol) {
  const expr *value = expr_sub(symbol, expr_mul(e, expr_coefficient(e, symbol)));
  replace(m, symbol, value);
  if (symbol->min >= -EXPR_MAX_SIZE) learn_bound(m, expr_offset(value, -symbol->min));
  if (symbol->max < EXPR_MAX_SIZE) learn_bound(m, expr_sub(ir_int(m->b, symbol->max), value));
}

static void learn_multiple(symbol_merger *m, const expr *multiple, const expr *divisor) {
  const expr *symbol = solvable_symbol(m, multiple);
  if (!symbol || !expr_is_constant(divisor) || divisor->value < 2) return;
  const expr *value = expr_floordiv(multiple, divisor);
  const char *name = arena_format(m->arena, "%s_by%lld", symbol->name, (long long)divisor->value);
  const expr *quotient = derive(m, name, value, value->min, value->max, standing_of(m, symbol));
  solve(m, expr_sub(multiple, expr_mul(divisor, quotient)), symbol);
}

// Divides out what all the terms share, as when two counts of elements must agree.
static const expr *without_common_factor(symbol_merger *m, const expr *e) {
  if (e->kind != EXPR_SUM) return e;
  int64_t common = e->value;
  for (size_t i = 0; i < e->n; i++) {
    for (int64_t other = e->coefficients[i]; other;) {
      int64_t rest = floor_modulo(common, other);
      common = other;
      other = rest;
    }
  }
  const expr *reduced = expr_divide_exactly(e, ir_int(m->b, common));
  return reduced ? reduced : e;
}

// Learns that `e` is 0.
static void learn_equality(symbol_merger *m, const expr *e) {
  e = without_common_factor(m, current(m, e));
  const expr *symbol = solvable_symbol(m, e);
  if (symbol) {
    solve(m, e, symbol);
  } else if (e->kind == EXPR_MOD) {
    learn_multiple(m, e->in[0], e->in[1]);
  } else if (e->kind == EXPR_SUM) {
    // A reshape states that x is a multiple of k as x == k * floordiv(x, k).
    for (size_t i = 0; i < e->n; i++) {
      const expr *term = e->in[i];
      if (term->kind != EXPR_FLOORDIV) continue;
      const expr *rest = expr_sub(term->in[0], expr_mul(term->in[1], term));
      if (e == rest || e == expr_scale(rest, -1)) learn_multiple(m, term->in[0], term->in[1]);
    }
  }
}

static void learn(symbol_merger *m, const ir_check *check) {
  if (check->exact)
    learn_equality(m, check->value);
  else
    learn_bound(m, check->value);
}

// A check that earlier ones refute would fail every call, so it fails the import.
static void take_check(symbol_merger *m, ir_check check) {
  check.value = current(m, check.value);
  if (ir_check_is_proven(&check)) return;
  arena *a = &m->b->graph->arena;
  expr_list shown = {0};
  vec_each (size, check.shown) vec_push(a, &shown, current(m, *size));
  check.shown = shown;
  if (check.value->max < 0 || (check.exact && check.value->min > 0)) {
    m->b->error = error_new(XRT_INVALID_PROGRAM, "%s", ir_check_message(m->b, &check));
    return;
  }
  vec_push(a, &m->kept, check);
  learn(m, &check);
}

// Takes in the symbols and the checks that the builder has added since the last time.
static void catch_up(symbol_merger *m) {
  const ir_graph *g = m->b->graph;
  for (; m->n_symbols_seen < g->symbols.n; m->n_symbols_seen++) {
    const ir_symbol *s = &g->symbols.at[m->n_symbols_seen];
    standing first = {s->source == SYMBOL_ELEMENT ? TIER_ELEMENT : TIER_DIMENSION, s->symbol->id};
    if (s->source == SYMBOL_DERIVED) first.tier = TIER_NAMED; // by a builder, unless it is our own
    if (!table_get(&m->standings, s->symbol->id)) set_standing(m, s->symbol, first);
  }
  while (m->n_checks_seen < m->main->checks.n && !ir_failed(m->b))
    take_check(m, m->main->checks.at[m->n_checks_seen++]);
}

bool symbols_prove_equal(symbol_merger *m, const expr *a, const expr *c) {
  if (a == c) return true;
  catch_up(m);
  return current(m, a) == current(m, c);
}

// Names

void symbols_name(symbol_merger *m, const char *name, const expr *size) {
  if (m->names.n >= MAX_MERGES) return;
  vec_each (each, m->names)
    if (strcmp(each->name, name) == 0) return;
  vec_push(m->arena, &m->names, (struct naming){name, size});
}

// Whether a call can compute `e`: a named argument may never have been used as a size.
static bool is_computable(symbol_merger *m, const expr *e) {
  table seen = {.arena = m->arena};
  expr_list parts = {0};
  expr_collect(e, &seen, &parts);
  vec_each (part, parts)
    if ((*part)->kind == EXPR_SYMBOL && !table_get(&m->standings, (*part)->id)) return false;
  return true;
}

static void apply_name(symbol_merger *m, const struct naming *naming) {
  if (naming->size->late || !is_computable(m, naming->size)) return;
  const expr *value = current(m, naming->size);
  if (expr_is_constant(value)) return;
  const expr *symbol = solvable_symbol(m, value);
  const expr *named = derive(m, naming->name, value, value->min, value->max,
                             (standing){TIER_NAMED, m->b->graph->symbols.n});
  if (symbol && standing_of(m, symbol).tier != TIER_NAMED) solve(m, expr_sub(value, named), symbol);
}

static const expr *symbol_named(symbol_merger *m, const char *name) {
  const ir_graph *g = m->b->graph;
  for (size_t i = g->symbols.n; i--;) {
    const expr *symbol = g->symbols.at[i].symbol;
    if (strcmp(symbol->name, name) != 0) continue;
    const expr *merged = current(m, symbol);
    return merged->kind == EXPR_SYMBOL ? merged : symbol;
  }
  return NULL;
}

static const expr *first_symbolic_dimension(symbol_merger *m) {
  table seen = {.arena = m->arena};
  expr_list parts = {0};
  vec_each (parameter, m->main->parameters)
    for (int k = 0; k < ir_rank(*parameter); k++)
      expr_collect(current(m, ir_dim(*parameter, k)), &seen, &parts);
  vec_each (part, parts)
    if ((*part)->kind == EXPR_SYMBOL) return *part;
  return NULL;
}

static xrt_error *choose_batch(symbol_merger *m, const char *name) {
  ir_graph *g = m->b->graph;
  g->batch = symbol_named(m, name ? name : "batch");
  if (name && !g->batch)
    return error_new(XRT_INVALID_ARGUMENT,
                     "%s: the option batch names '%s', and the program has no such size", g->name,
                     name);
  if (!g->batch) g->batch = symbol_named(m, "b");
  if (!g->batch) g->batch = first_symbolic_dimension(m);
  return NULL;
}

xrt_error *symbols_merge(symbol_merger *m, const char *batch) {
  catch_up(m);
  vec_each (naming, m->names) apply_name(m, naming);
  // A check on several symbols may by now be a check on one.
  vec_each (check, m->kept) learn(m, check);
  if (ir_failed(m->b)) return m->b->error;
  m->main->checks = m->kept;
  XRT_TRY(choose_batch(m, batch));
  if (!m->merged.n) return NULL;
  return ir_rewrite(m->b->graph, &(ir_rewriter){.sizes = &m->substitution}, NULL);
}

// The expression simplifier and prover, against plain evaluation.
#include "base/tape.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { SIZES = 3, SYMBOLS = 6, POINTS = 24 };

// An expression, and the value at each point of the unsimplified formula that it was built from.
typedef struct sample {
  const expr *e;
  int64_t at[POINTS];
} sample;

typedef struct world {
  arena arena;
  expr_pool pool;
  uint64_t random;
  sample symbols[SYMBOLS];
} world;

static int64_t pick(world *w, int64_t low, int64_t high) {
  w->random = hash_mix(w->random, 1);
  return low + (int64_t)((w->random >> 8) % (uint64_t)(high - low + 1));
}

// Three sizes (from 0, from 1 and signed), and indices below a size, a constant and a sum.
static void open_world(world *w, unsigned seed) {
  *w = (world){.random = seed};
  expr_pool_init(&w->pool, &w->arena);
  sample *s = w->symbols;
  s[0].e = expr_symbol(&w->pool, "b", 0, EXPR_MAX_SIZE);
  s[1].e = expr_symbol(&w->pool, "s", 1, EXPR_MAX_SIZE);
  s[2].e = expr_symbol(&w->pool, "t", -9, 9);
  s[3].e = expr_index("i", s[1].e);
  s[4].e = expr_index("j", expr_constant(&w->pool, 4));
  s[5].e = expr_index("k", expr_add(s[0].e, s[1].e));
  for (int p = 0; p < POINTS; p++) {
    s[0].at[p] = pick(w, 0, p);
    s[1].at[p] = pick(w, 1, p + 1);
    s[2].at[p] = pick(w, -9, 9);
    s[3].at[p] = pick(w, 0, s[1].at[p] - 1);
    s[4].at[p] = pick(w, 0, 3);
    s[5].at[p] = pick(w, 0, s[0].at[p] + s[1].at[p] - 1);
  }
}

static sample constant(world *w, int64_t value) {
  sample s = {.e = expr_constant(&w->pool, value)};
  for (int p = 0; p < POINTS; p++) s.at[p] = value;
  return s;
}

static bool is_positive(const sample *s) {
  for (int p = 0; p < POINTS; p++)
    if (s->at[p] <= 0) return false;
  return true;
}

static sample random_sample(world *w, int depth, int symbols) {
  if (depth == 0 || pick(w, 0, 7) == 0)
    return pick(w, 0, 2) ? w->symbols[pick(w, 0, symbols - 1)] : constant(w, pick(w, -4, 12));
  int64_t op = pick(w, 0, 10);
  bool divides = op >= 4 && op <= 7;
  sample a = random_sample(w, depth - 1, symbols), c = random_sample(w, depth / 2, symbols);
  sample b = random_sample(w, divides ? depth / 2 : depth - 1, divides ? SIZES : symbols);
  if (divides && a.e->has_index && !is_positive(&b)) b = constant(w, pick(w, 1, 12));
  const expr *(*const build[])(const expr *, const expr *) = {
      expr_add, expr_add, expr_sub,     expr_mul, expr_floordiv,
      expr_mod, expr_mod, expr_ceildiv, expr_min, expr_max};
  sample r = {.e = op < 10 ? build[op](a.e, b.e) : expr_select(c.e, a.e, b.e)};
  for (int p = 0; p < POINTS; p++) {
    int64_t x = a.at[p], y = b.at[p];
    int64_t values[] = {x + y,
                        x + y,
                        x - y,
                        x * y,
                        floor_divide(x, y),
                        floor_modulo(x, y),
                        floor_modulo(x, y),
                        ceil_divide(x, y),
                        min_i64(x, y),
                        max_i64(x, y),
                        c.at[p] >= 0 ? x : y};
    r.at[p] = values[op];
  }
  return r;
}

static int64_t evaluate(world *w, const expr *e, int point) {
  tape_writer writer = {.arena = &w->arena, .known = {.arena = &w->arena}};
  for (int i = 0; i < SYMBOLS; i++) tape_input(&writer, w->symbols[i].e);
  size_ref result = tape_add(&writer, e);
  int64_t *values = arena_new(&w->arena, int64_t, writer.tape.n);
  for (int i = 0; i < SYMBOLS; i++) values[i] = w->symbols[i].at[point];
  assert_true(tape_run(&writer.tape, values));
  return values[result];
}

static const expr *with_values(world *w, const expr *e, int point) {
  expr_substitution s = {{.arena = &w->arena}};
  for (int i = 0; i < SYMBOLS; i++)
    expr_substitution_add(&s, w->symbols[i].e, expr_constant(&w->pool, w->symbols[i].at[point]));
  return expr_substitute(&s, e);
}

static void simplified_expressions_keep_their_values(void **state) {
  (void)state;
  const char *setting = getenv("XRT_TEST_EXPRESSIONS");
  unsigned seeds = setting ? (unsigned)strtoul(setting, NULL, 10) : 5000, proofs = 0;
  for (unsigned seed = 1; seed <= seeds; seed++) {
    world w;
    open_world(&w, seed);
    sample s = random_sample(&w, 4, SYMBOLS);
    const expr *recombined = expr_recombine(s.e);
    bool proven = expr_proves_nonnegative(s.e);
    proofs += proven && s.e->min < 0;
    for (int p = 0; p < POINTS && !w.pool.overflowed; p++) {
      int64_t want = s.at[p];
      if (evaluate(&w, s.e, p) != want || evaluate(&w, recombined, p) != want ||
          !expr_is(with_values(&w, s.e, p), want) || want < s.e->min || want > s.e->max ||
          (proven && want < 0))
        fail_msg("seed %u: %s is not %lld", seed, expr_string(s.e), (long long)want);
    }
    arena_free(&w.arena);
  }
  assert_true(proofs > 0);
}

static void index_arithmetic_cancels(void **state) {
  (void)state;
  world w;
  open_world(&w, 1);
  const expr *b = w.symbols[0].e, *s = w.symbols[1].e, *i = w.symbols[3].e, *j = w.symbols[4].e;
  const expr *four = expr_constant(&w.pool, 4), *row = expr_index("row", b);
  assert_ptr_equal(expr_add(b, b), expr_scale(b, 2));

  const expr *flat = expr_add(expr_scale(expr_add(expr_mul(row, s), i), 4), j);
  assert_ptr_equal(expr_mod(flat, four), j);
  assert_ptr_equal(expr_mod(expr_floordiv(flat, four), s), i);
  assert_ptr_equal(expr_floordiv(flat, expr_scale(s, 4)), row);
  assert_true(expr_proves_lt(flat, expr_scale(expr_mul(b, s), 4)));
  assert_false(expr_proves_lt(flat, expr_scale(expr_mul(b, s), 3)));

  const expr *sum = expr_add(b, s), *k = w.symbols[5].e;
  assert_ptr_equal(expr_floordiv(expr_add(expr_mul(row, sum), k), sum), row);
  assert_ptr_equal(expr_divide_exactly(expr_mul(sum, expr_offset(s, 1)), sum), expr_offset(s, 1));

  const expr *m = expr_index("m", expr_scale(expr_mul(b, s), 4)), *q = expr_floordiv(m, four);
  const expr *outer = expr_add(expr_mul(expr_floordiv(q, s), s), expr_mod(q, s));
  assert_ptr_equal(expr_recombine(expr_add(expr_scale(outer, 4), expr_mod(m, four))), m);
  assert_true(expr_proves_lt(expr_floordiv(q, s), b));
  assert_string_equal(expr_string(expr_offset(expr_sub(expr_scale(b, 2), expr_mod(s, four)), -1)),
                      "2*b - mod(s, 4) - 1");
  arena_free(&w.arena);
}

static void overflow_is_flagged(void **state) {
  (void)state;
  world w;
  open_world(&w, 1);
  const expr *e = expr_scale(w.symbols[0].e, INT64_C(1) << 40);
  assert_false(w.pool.overflowed);
  expr_mul(e, e);
  assert_true(w.pool.overflowed);
  arena_free(&w.arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(simplified_expressions_keep_their_values),
      cmocka_unit_test(index_arithmetic_cancels),
      cmocka_unit_test(overflow_is_flagged),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// Integer expressions over symbols: every size, and every index in a kernel.
//
// An expression is immutable, interned and in normal form, so equality is `==`. The normal form is
// a polynomial whose variables are atoms: symbols, floordiv, mod, min, max and select. A static
// size is just a constant expression. Arithmetic is exact; a coefficient that overflows 64 bits or
// an expression that outgrows the limits sets the pool's `overflowed` flag.
//
// A product that would multiply out to hundreds of terms is left partly in brackets. It may then
// have several forms, which costs a proof or adds a check.
//
// One thing is taken on trust: where an index is divided by a size, that size is not 0. It is a
// dimension of the tensor being indexed, so otherwise there would be no element to ask for.
#pragma once

#include "base/limits.h"
#include "base/table.h"
#include "base/vec.h"

typedef enum expr_kind {
  EXPR_CONSTANT, // value
  EXPR_SUM,      // value + the sum of coefficients[i] * in[i], each an atom or a product
  EXPR_PRODUCT,  // of two or more atoms
  EXPR_SYMBOL,
  EXPR_FLOORDIV, // in[0] / in[1], rounded down; 0 if in[1] is 0
  EXPR_MOD,      // in[0] - in[1] * floordiv(in[0], in[1])
  EXPR_MIN,
  EXPR_MAX,
  EXPR_SELECT, // in[0] >= 0 ? in[1] : in[2]
} expr_kind;

typedef struct expr expr;
struct expr {
  expr_kind kind;
  uint32_t id; // operands have lower ids
  struct expr_pool *pool;
  int64_t value;
  size_t n;
  const expr *const *in;
  const int64_t *coefficients;
  int64_t min, max;  // bounds on the value; INT64_MIN and INT64_MAX stand for none
  int depth;         // of nested operands
  bool has_index;    // whether an index symbol occurs in it
  uint32_t late;     // the highest number of a late symbol that occurs in it, or 0
  const char *name;  // of a symbol
  const expr *limit; // of an index symbol, which lies in [0, limit)
};

typedef struct expr_pool {
  arena *arena;
  table interned;
  table proofs; // what expr_proves_nonnegative has answered
  uint32_t count;
  bool overflowed;
} expr_pool;

void expr_pool_init(expr_pool *pool, arena *a);
// The error for a pool that has overflowed.
XRT_MUST_USE xrt_error *expr_overflow_error(void);

const expr *expr_constant(expr_pool *pool, int64_t value);
// A new symbol that takes the values min to max. The name is copied.
const expr *expr_symbol(expr_pool *pool, const char *name, int64_t min, int64_t max);
// The same for a size that a call learns only as it runs. They are numbered from 1, in that order.
const expr *expr_late_symbol(expr_pool *pool, const char *name, int64_t min, int64_t max,
                             uint32_t number);
// A new symbol that takes the values 0 to limit - 1: a loop's counter, or a clamped index.
const expr *expr_index(const char *name, const expr *limit);

const expr *expr_add(const expr *a, const expr *b);
const expr *expr_sub(const expr *a, const expr *b);
const expr *expr_mul(const expr *a, const expr *b);
const expr *expr_offset(const expr *a, int64_t amount); // a + amount
const expr *expr_scale(const expr *a, int64_t factor);  // a * factor
const expr *expr_floordiv(const expr *a, const expr *b);
const expr *expr_ceildiv(const expr *a, const expr *b);
const expr *expr_mod(const expr *a, const expr *b);
const expr *expr_min(const expr *a, const expr *b);
const expr *expr_max(const expr *a, const expr *b);
// test >= 0 ? a : b. A condition is always an expression that is to be at least 0: `x >= y` is
// x - y, "and" is min, "or" is max, and "not c" is -1 - c.
const expr *expr_select(const expr *test, const expr *a, const expr *b);

static inline bool expr_is_constant(const expr *e) { return e->kind == EXPR_CONSTANT; }
static inline bool expr_is(const expr *e, int64_t value) {
  return expr_is_constant(e) && e->value == value;
}

// Proofs. False means "not shown", which is not "shown to be false".
bool expr_proves_nonnegative(const expr *e);
bool expr_proves_le(const expr *a, const expr *b);
bool expr_proves_lt(const expr *a, const expr *b);

// The polynomial q with a == q * b, or NULL if there is none.
const expr *expr_divide_exactly(const expr *a, const expr *b);
// A common divisor of two polynomials, the greatest if both are single terms.
const expr *expr_gcd(const expr *a, const expr *b);
bool expr_mentions(const expr *e, const expr *symbol);
// The c with e == c * symbol + (terms without symbol), or NULL if `e` is not linear in `symbol`.
const expr *expr_coefficient(const expr *e, const expr *symbol);
// Cancels each mod against its floordiv: (i / n) * n + i % n becomes i.
const expr *expr_recombine(const expr *e);

// Simultaneous replacement of symbols. It remembers its results, so fill it before applying it.
// Starts as {{.arena = a}}.
typedef struct expr_substitution {
  table results;
} expr_substitution;

void expr_substitution_add(expr_substitution *s, const expr *symbol, const expr *replacement);
const expr *expr_substitute(expr_substitution *s, const expr *e);
const expr *expr_replace(const expr *e, const expr *symbol, const expr *replacement);

typedef VEC(const expr *) expr_list;
// Appends each distinct subexpression of `e` that `seen` lacks, operands first.
void expr_collect(const expr *e, table *seen, expr_list *out);

// Prints as "2*b + floordiv(s, 4) - 1".
void expr_print(text *t, const expr *e);
// The same, in the pool's arena.
const char *expr_string(const expr *e);

// The integer operations, as expressions define them.
static inline int64_t floor_divide(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return b ? (int64_t)(0 - (uint64_t)a) : 0;
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t floor_modulo(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a - (uint64_t)b * (uint64_t)floor_divide(a, b));
}

static inline int64_t ceil_divide(int64_t a, int64_t b) { return -floor_divide(-a, b); }
static inline int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }

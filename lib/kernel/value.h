// What a kernel computes for one element: pure, interned values over index expressions.
#pragma once

#include "ir/ir.h"

typedef enum tensor_kind {
  TENSOR_TEMPORARY,
  TENSOR_ARGUMENT,
  TENSOR_RESULT,
  TENSOR_CONSTANT,
  TENSOR_PREPARED, // computed from constants, once, when the program is compiled
} tensor_kind;

// Dense elements in memory. A tensor has no shape: an offset into it is an expression.
typedef struct tensor tensor;
struct tensor {
  tensor_kind kind;
  uint32_t id;
  xrt_dtype dtype;
  const expr *count;
  const void *data; // of a constant
  size_t index;     // of an argument or a result; of a temporary, its slot
  int loop_depth;   // of the innermost loop in which it changes
  bool is_local;    // to one kernel, and `index` is one of that kernel's slots
  bool is_swapped;  // in some loop, it trades addresses with another
  tensor *merged;   // the tensor that took its place when a copy was removed
};

static inline tensor *tensor_find(tensor *t) {
  while (t->merged) t = t->merged;
  return t;
}

static inline const expr *tensor_bytes(const tensor *t) {
  return expr_scale(t->count, dtype_of(t->dtype)->bytes);
}

static inline bool tensor_is_fixed(const tensor *t) { return t->kind >= TENSOR_CONSTANT; }

// Whether any point may read element 0. Of a local, only the rows of one tile exist.
static inline bool tensor_has_first_element(const tensor *t) {
  return t->count->min > 0 && !t->is_local;
}

typedef enum value_kind {
  VALUE_CONSTANT, // bits
  VALUE_INDEX,    // `index`, converted to the type
  VALUE_TEST,     // index >= 0
  VALUE_LOAD,     // tensor[index]; if there is a guard in[0] and it is false, 0 with no access
  VALUE_STATE,    // the stage's state number `bits`: see stage.h
  VALUE_OP,       // an elementwise op
} value_kind;

// The `bits` of an exponential whose operand is known to be at most 0, or NaN.
enum { EXP_OF_NONPOSITIVE = 1 };

typedef struct value value;
struct value {
  value_kind kind;
  ir_op op;
  xrt_dtype dtype;
  uint32_t id;
  size_t n_in;
  const value *in[3];
  const expr *index;
  tensor *tensor;
  scalar bits;
};

typedef VEC(const value *) value_list;

// Starts as {.interned = {.arena = a}}.
typedef struct value_pool {
  table interned;
} value_pool;

// Interns `v`, after folding the tests, guards and selects that ranges decide.
const value *value_make(value_pool *pool, value v);

const value *value_constant(value_pool *pool, xrt_dtype dtype, scalar bits);
const value *value_index(value_pool *pool, xrt_dtype dtype, const expr *index);
const value *value_test(value_pool *pool, const expr *index);
// Here and below, a NULL guard is one that is always true.
const value *value_load(value_pool *pool, tensor *t, const expr *offset, const value *guard);
const value *value_both(value_pool *pool, const value *guard, const value *other);
const value *value_state(value_pool *pool, xrt_dtype dtype, size_t number);
const value *value_binary(value_pool *pool, ir_op op, const value *x, const value *y);
const value *value_ternary(value_pool *pool, ir_op op, const value *x, const value *y,
                           const value *z);
// OP_CONVERT or OP_BITCAST.
const value *value_retype(value_pool *pool, ir_op op, const value *x, xrt_dtype dtype);

// `v` with `guard` on each of its loads and, if given, `state` in the place of its state.
const value *value_guarded(value_pool *pool, const value *v, const value *guard,
                           const value *state);

static inline const value *value_before_conversions(const value *v) {
  while (v->kind == VALUE_OP && v->op == OP_CONVERT) v = v->in[0];
  return v;
}

static inline bool value_is(const value *v, scalar bits) {
  return v->kind == VALUE_CONSTANT && v->bits == bits;
}

// The simplifier's rules, by topic. Each returns a replacement of the same type, or NULL.
//
// Every rule is exact: for NaN, for infinities and for signed zeros too.
#pragma once

#include "ir/rewrite.h"

static inline bool is_empty(const ir_node *n) { return expr_is(n->type->count, 0); }

// `n` with other operands, and perhaps another type.
static inline const ir_node *with_operands(ir_builder *b, const ir_node *n, const ir_type *type,
                                           const ir_node *const *in, size_t n_in) {
  ir_node prototype = *n;
  prototype.type = type;
  prototype.in = in;
  prototype.n_in = n_in;
  return ir_make(b, prototype);
}

const ir_node *simplify_constants(ir_builder *b, const ir_node *n);
const ir_node *simplify_movement(ir_builder *b, const ir_node *n);
const ir_node *simplify_elementwise(ir_builder *b, const ir_node *n);

// Which results of each loop and branch the program needs. Starts as {.parts = {.arena = a}}.
typedef struct needs {
  bool found;
  table parts; // from the id of a while or a case to a bool for each result
} needs;

// A rule for a tuple may change its type, so it writes a replacement for each result instead, and
// returns whether it did.
bool simplify_tuple(ir_builder *b, const ir_node *n, arena *scratch, const ir_node **results);
bool simplify_control(ir_builder *b, const ir_node *n, needs *needed, const ir_node **results);

// simplify_argmax.c
const ir_node *simplify_argmax(ir_builder *b, const ir_node *n);

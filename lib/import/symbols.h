// Merges a program's symbols, by what the checks of its main region say of them.
//
// Each `?` starts as a symbol of its own. A call runs the checks in order, so what one of them
// establishes may be used in all that follows: an equality removes a symbol, and a bound or a
// divisibility replaces one by a derived symbol that knows it. No symbol's range ever changes, so
// nothing is assumed before it is checked.
#pragma once

#include "ir/builder.h"

typedef struct symbol_merger {
  ir_builder *b;
  ir_region *main;
  arena *arena;
  size_t n_checks_seen, n_symbols_seen;
  ir_checks kept;                 // the checks that earlier ones do not prove
  table standings;                // of symbols, by id
  VEC(struct replacement) merged; // each by an expression of the symbols that remain
  VEC(struct naming) names;
  arena cache;                    // holds `substitution`
  expr_substitution substitution; // the same as `merged`
} symbol_merger;

// The builder's main region must be open.
void symbols_init(symbol_merger *m, ir_builder *b, arena *scratch);
void symbols_free(symbol_merger *m);

// Notes that the program calls this size `name`.
void symbols_name(symbol_merger *m, const char *name, const expr *size);
// Whether the checks made so far show the two to be equal.
bool symbols_prove_equal(symbol_merger *m, const expr *a, const expr *c);
// After ir_finish: rewrites the graph with the symbols that remain, and picks its batch symbol.
// `batch` is that symbol's name, or NULL.
XRT_MUST_USE xrt_error *symbols_merge(symbol_merger *m, const char *batch);

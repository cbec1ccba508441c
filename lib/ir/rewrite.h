// Graph to graph: rebuilding a program with nodes and sizes replaced.
#pragma once

#include "ir/builder.h"

// Returns a replacement of the same type for `n`, or NULL. The operands and regions of `n` have
// already been rewritten. The builder is trusted, and has the location and the home of `n`.
typedef const ir_node *ir_rule(ir_builder *b, const ir_node *n, void *context);

typedef struct ir_rewriter {
  ir_rule *rule; // applied to each live node, and again to what it returns; may be NULL
  void *context;
  // Applied to every type and attribute, and to the checks of inner regions; may be NULL. A check
  // that it proves is dropped, and a region left with none is no longer the home of its nodes.
  expr_substitution *sizes;
} ir_rewriter;

// Replaces the graph's program. New nodes keep the order of those they replace, operands apart.
// `changed`, if given, is set if the rule replaced any node.
XRT_MUST_USE xrt_error *ir_rewrite(ir_graph *g, const ir_rewriter *rewriter, bool *changed);

// Builds the body of `region` again with `arguments`, of the same types, for its parameters, and
// writes what it gives to `results`. Its checks go to the open region.
void ir_inline(ir_builder *b, const ir_region *region, const ir_node *const *arguments,
               const ir_node **results);

// The passes from graph to graph.
#pragma once

#include "ir/ir.h"

// Folds constants and applies the algebraic rules until none applies. Afterwards no live node
// computes from a statically empty tensor, and a splat is a scalar constant or its broadcast.
XRT_MUST_USE xrt_error *simplify(ir_graph *g);

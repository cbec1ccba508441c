// A plain interpreter: the tests' oracle, the `reference` platform and the constant folder.
#pragma once

#include "ir/ir.h"

// Runs the program. `symbols` has the value of each of g->symbols, and the checks of the main
// region have passed. Arguments and results are dense. It changes nothing in the graph, so threads
// may share one, and it does not use the graph's reserve.
XRT_MUST_USE xrt_error *reference_run(const ir_graph *g, const int64_t *symbols,
                                      const void *const *arguments, void *const *results);

// Whether `n` is a static tensor that reference_fold can compute: all that it reads is constant.
bool reference_can_fold(const ir_node *n);
// Writes the dense elements of such a node.
XRT_MUST_USE xrt_error *reference_fold(const ir_graph *g, const ir_node *n, void *result);

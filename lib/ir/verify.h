// Checks what passes must keep true of a graph.
#pragma once

#include "ir/ir.h"

// XRT_INTERNAL if a live node's operands, regions and type do not fit its op.
XRT_MUST_USE xrt_error *ir_verify(const ir_graph *g);

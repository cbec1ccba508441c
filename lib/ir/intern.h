// One copy of each type, node and region on scalars. Nothing is checked here.
#pragma once

#include "ir/ir.h"

// A constant of at most this many bytes is copied, and is known by its contents.
enum { IR_SMALL_CONSTANT_BYTES = 8192 };

const ir_type *intern_tensor(ir_graph *g, xrt_dtype dtype, const ir_sizes *dims);
const ir_type *intern_tuple(ir_graph *g, const ir_type *const *parts, size_t n);
// Sets the id and the scopes, and copies what the prototype points to.
const ir_node *intern_node(ir_graph *g, ir_node prototype);
// The first region that was seen to compute what `region` does.
const ir_region *intern_region(ir_graph *g, const ir_region *region);

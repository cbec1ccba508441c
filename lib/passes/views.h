// A view moves no data: it is arithmetic on indices.
#pragma once

#include "ir/ir.h"

// The index into the operand of the view `n` at which its element at `index` lies.
const ir_sizes *index_before_view(arena *scratch, const ir_node *n, const ir_sizes *index);

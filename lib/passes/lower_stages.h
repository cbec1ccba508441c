// The stages that compute one stored node.
#pragma once

#include "passes/lowering.h"

// Gives `n` its tensors, and appends its launch to `block` or its stages to the setup.
void lower_to_stages(lowering *l, const ir_node *n, plan_block *block);

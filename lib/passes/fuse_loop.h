// Turns a counted loop over elementwise work into stages, so that its state stays in registers.
#pragma once

#include "passes/element.h"

// The stages that run the while `n` and write its `results`; none if the loop does not suit.
stage_list fuse_loop(lowering *l, const ir_node *n, tensor *const *results);

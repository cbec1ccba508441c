// Turns a counted loop over elementwise work into stages, so that its state stays in registers.
#pragma once

#include "passes/element.h"

// How many trips the while `n` makes, if that follows from the sizes; else NULL.
const expr *count_trips(const ir_node *n);
// Whether it makes `count` trips, as far as its counter can hold that many.
bool makes_trips(const ir_node *n, const expr *count);
// The stages that run the while `n` and write its `results`; none if the loop does not suit.
// What a scan among them writes must hold its first value before, as it may write only part.
stage_list fuse_loop(lowering *l, const ir_node *n, tensor *const *results);

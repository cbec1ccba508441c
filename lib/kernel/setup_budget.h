// How much work a compile may do in the setup. A few ops on an iota can take any amount of time and
// memory, and a call, unlike a compile, can be stopped and limited.
#pragma once

#include "kernel/plan.h"

// Whether a stage that could be prepared is in proportion to the program's own constants.
bool setup_can_afford(const plan *p, const stage *s);

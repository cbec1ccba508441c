// How much work a compile may do in the setup. A few ops on an iota can take any amount of time and
// memory, and a call, unlike a compile, can be stopped and limited.
#pragma once

#include "kernel/plan.h"

// Moves to the setup stages that could be prepared, if each of them, and the setup as a whole, is
// in proportion to the program's own constants. It takes all or none.
bool setup_admit(plan *p, stage_list stages);

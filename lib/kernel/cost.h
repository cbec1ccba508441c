// Rough measures, by which the back ends choose how to map a stage.
#pragma once

#include "kernel/value.h"

// The least power of two that is at least `count`, but at most `most`.
int lanes_to_hold(const expr *count, int most);
// A rough number of instructions for these values.
int64_t cost_of_values(value_list values);

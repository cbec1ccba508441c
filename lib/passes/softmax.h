// Recognises the parts of a softmax, whose values are known to lie in narrow ranges.
#pragma once

#include "ir/ir.h"

// Whether `n` is, at `index`, exp(x - m), where m is at least the greatest of some that include x.
bool is_exponential_of_nonpositive(arena *scratch, const ir_node *n, const ir_sizes *index);

// Whether it is such an exponential over the sum of its row, of which m is the very greatest. The
// sum then lies between 1 and the row's length, or is NaN, so its reciprocal is as good as exact.
bool is_softmax(arena *scratch, const ir_node *n, const ir_sizes *index);

// Counter-based random bits. StableHLO leaves the bits open; these are XLA's, bit for bit.
#pragma once

#include "ir/builder.h"

typedef enum random_algorithm { RANDOM_PHILOX, RANDOM_THREE_FRY } random_algorithm;

typedef struct random_draw {
  const ir_node *state, *bits;
} random_draw;

// `state` is ui64: a key, a counter and, for Philox alone, perhaps the counter's high half.
random_draw expand_random_bits(ir_builder *b, random_algorithm algorithm, const ir_node *state,
                               xrt_dtype dtype, const ir_sizes *dims);

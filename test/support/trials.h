// What the tests on random graphs share: which seeds they run, and how they judge a result.
#pragma once

#include "base/error.h"

#include <stdbool.h>

typedef struct seed_range {
  uint64_t first, end;
  bool is_chosen; // by XRT_TEST_SEEDS
} seed_range;

// Those of XRT_TEST_SEEDS, or else `usual`. Both are written first:count.
seed_range seeds_to_run(const char *usual);
// Prints a seed that was chosen, so that a crash can be traced to it.
void seed_announce(seed_range range, uint64_t seed);

// Each element has the same bits, or is within the tolerance, or is NaN on both sides.
XRT_MUST_USE xrt_error *compare_elements(xrt_dtype dtype, const char *expected, const char *got,
                                         size_t size, double tolerance);

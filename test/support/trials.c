#include "trials.h"

#include "base/dtype.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

seed_range seeds_to_run(const char *usual) {
  const char *chosen = getenv("XRT_TEST_SEEDS");
  char *rest;
  uint64_t first = strtoull(chosen ? chosen : usual, &rest, 10);
  uint64_t count = *rest == ':' ? strtoull(rest + 1, NULL, 10) : 1;
  return (seed_range){first, first + count, chosen != NULL};
}

void seed_announce(seed_range range, uint64_t seed) {
  if (range.is_chosen) fprintf(stderr, "seed %" PRIu64 "\r", seed);
}

xrt_error *compare_elements(xrt_dtype dtype, const char *expected, const char *got, size_t size,
                            double tolerance) {
  if (size == 0 || memcmp(expected, got, size) == 0) return NULL;
  size_t width = xrt_dtype_size(dtype);
  for (size_t at = 0; at < size; at += width) {
    if (memcmp(expected + at, got + at, width) == 0) continue;
    double x = scalar_to_double(dtype, scalar_load(dtype, expected + at));
    double y = scalar_to_double(dtype, scalar_load(dtype, got + at));
    if ((isnan(x) && isnan(y)) || (tolerance > 0 && fabs(x - y) <= tolerance)) continue;
    return error_new(XRT_INTERNAL, "element %zu: expected %.17g within %g, got %.17g", at / width,
                     x, tolerance, y);
  }
  return NULL;
}

// Which tensor of which file is for which argument. docs/formats.md gives the rule.
#pragma once

#include "weights/weights.h"

typedef struct wanted_argument {
  const char *name; // such as params['dense'][0].kernel, or NULL
  xrt_dtype dtype;
  bool is_bound; // already, and so not from a file
  // What is found:
  const weights_file *file;
  const weight *weight;
  stored_array array; // whose items are for weights_read to give
} wanted_argument;

XRT_MUST_USE xrt_error *weights_match(const weights_file *files, size_t file_count,
                                      wanted_argument *arguments, size_t count, reserve *r);
// Gives a matched argument its items, normalised. What must be copied for that goes in `kept`.
XRT_MUST_USE xrt_error *weights_read(wanted_argument *argument, arena *kept);

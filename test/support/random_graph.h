// Random programs over the sizes b and s, each with the tolerances that its results deserve.
#pragma once

#include "ir/builder.h"

typedef struct random_source {
  uint64_t state;
} random_source;

uint64_t random_bits(random_source *r);
// From `low` to `high`, both included.
int random_int(random_source *r, int low, int high);

// What an argument may hold.
typedef enum data_kind {
  DATA_SMALL, // integers from -3 to 3, so that sums are exact
  DATA_WILD,  // the whole range, with the extremes, NaN and subnormals
  DATA_INDEX, // mostly from 0 to 20, and some far out of range
} data_kind;

void random_fill(random_source *r, data_kind kind, xrt_dtype dtype, int64_t count, void *data);

typedef struct random_graph {
  reserve reserve;
  ir_graph graph;
  int64_t largest[2]; // the tolerances hold while b and s are at most these
  VEC(data_kind) arguments;
  VEC(double) tolerances; // absolute, for each result; 0 asks for the same bits, or two NaNs
} random_graph;

// A seed always gives the same graph. The caller frees it, after an error too.
XRT_MUST_USE xrt_error *random_graph_make(random_graph *r, uint64_t seed);
void random_graph_free(random_graph *r);
// The value of `e` when b and s are `sizes`.
int64_t random_graph_evaluate(const random_graph *r, const expr *e, const int64_t sizes[2]);

// Registers the function that the graphs call.
XRT_MUST_USE xrt_error *random_graph_prepare(xrt_client *client);
// Runs the reference interpreter, with the same function.
XRT_MUST_USE xrt_error *random_graph_interpret(random_graph *r, const int64_t sizes[2],
                                               const void *const *arguments, void *const *results);

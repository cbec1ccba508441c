// Small programs over the sizes b and s, built by hand, compiled, and held against the reference.
#pragma once

#include "sketch.h"

#include <cjson/cJSON.h>

// Builds a program whose arguments are f32, and finishes it. A size that it uses must be a
// dimension of some argument.
typedef void model(ir_builder *b, const expr *batch, const expr *length);

// Fixed pseudo-random numbers in [-1, 1), as a constant.
const ir_node *model_weights(ir_builder *b, const ir_sizes *dims);
// Along the last axis.
const ir_node *model_softmax(ir_builder *b, const ir_node *x);

// An argument's element i is a fixed function of i, so a row is the same in every batch.
typedef float model_data(size_t argument, int64_t i);
model_data model_noise;

typedef struct model_case {
  model *build;
  model_data *data; // NULL: model_noise
  double tolerance; // as a share of a result's largest magnitude; 0 asks for the same bits
  size_t threads;   // 0: three
} model_case;

// Compiles once, and compares with the reference at each {b, s}.
void model_check(model_case c, const int64_t sizes[][2], size_t n);
#define MODEL_CHECK(c, ...)                                                                        \
  model_check(c, (const int64_t[][2]){__VA_ARGS__}, COUNT_OF(((const int64_t[][2]){__VA_ARGS__})))

// Compiles, and returns the first result.
xrt_buffer *model_run(model_case c, int64_t batch, int64_t length);
// Makes one checked call, and returns the bytes that the executable then keeps for its calls.
uint64_t model_scratch(model_case c, int64_t batch, int64_t length);
// What `xrt explain --json` would say.
cJSON *model_explain(model *build, xrt_compile_options options, uint32_t flags);

// Shorthand for tests that build a small graph by hand and look at its nodes.
#pragma once

#include "ir/builder.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

// A test whose state is a builder of an empty graph named "model.mlir".
#define SKETCH_TEST(test) cmocka_unit_test_setup_teardown(test, sketch_setup, sketch_teardown)
int sketch_setup(void **state);
int sketch_teardown(void **state);
// Empties the graph, and forgets any error.
void sketch_reset(ir_builder *b);

// The macros use the builder `b`.
#define AXES(...) ((ir_axes){sizeof((int8_t[]){__VA_ARGS__}), {__VA_ARGS__}})
#define SIZES(...)                                                                                 \
  sketch_sizes(b, (const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__})))
#define EXPRS(...) (&(ir_sizes){COUNT_OF(((const expr *[]){__VA_ARGS__})), {__VA_ARGS__}})
#define NODES(...) ((const ir_node *[]){__VA_ARGS__})
#define SCALAR (&(ir_sizes){0})

const ir_sizes *sketch_sizes(ir_builder *b, const int64_t *values, size_t n);
// A symbol that the reference interpreter takes from its list, in the order of these calls.
const expr *sketch_symbol(ir_builder *b, const char *name);
const ir_node *sketch_input(ir_builder *b, xrt_dtype dtype, const ir_sizes *dims);
const ir_node *sketch_number(ir_builder *b, xrt_dtype dtype, double value);
const ir_region *sketch_close(ir_builder *b, const ir_node *result);
// The reduction of `x` by a monoid, from its identity.
const ir_node *sketch_reduce(ir_builder *b, ir_op op, const ir_node *x, ir_axes axes);
// The condition "the first carry, an i32 scalar, is below `limit`".
const ir_region *sketch_count_to(ir_builder *b, const ir_node *const *inits, size_t n, int limit);
// Fails the test if there is an error, or if the graph does not verify.
void sketch_finish(ir_builder *b, const ir_node *const *results, size_t n);
void sketch_expect_ok(xrt_error *error);
const char *sketch_text(ir_builder *b);

// The inside of the random-graph generator.
//
// A comparison must be tight and yet never flaky, so each value carries what every correct
// implementation guarantees of it. A value that is not exact never reaches a discontinuous op.
#pragma once

#include "random_graph.h"

#include <math.h>

typedef struct value {
  const ir_node *node;
  double bound;  // on the magnitude; INFINITY if it may be anything, NaN included
  double error;  // how far two implementations may differ; if not 0, the bound is finite
  bool is_whole; // an exact integer, within a finite bound
} value;

typedef struct generator {
  random_graph *out;
  ir_builder *b;
  arena *arena;
  random_source random;
  random_source rarity; // apart, so that a graph without rare moves does not change with them
  const expr *symbols[2];
  int64_t most_elements;  // in a tensor, at the largest sizes
  VEC(value) pool;        // what an op may read, oldest first
  ir_nodes exact_results; // besides those that are chosen from the pool
  int depth;              // of open regions
} generator;

// generator.c: choices

#define ONE_OF(g, type, ...)                                                                       \
  ((const type[]){__VA_ARGS__})[between(g, 0, COUNT_OF(((const type[]){__VA_ARGS__})) - 1)]

static inline int between(generator *g, int low, int high) {
  return random_int(&g->random, low, high);
}
static inline bool one_in(generator *g, int n) { return between(g, 1, n) == 1; }

xrt_dtype any_dtype(generator *g, unsigned classes);
const expr *static_size(generator *g);
const expr *any_size(generator *g);
// Each axis below `rank` with even odds, in order.
ir_axes some_axes(generator *g, int rank);
ir_axes shuffled(generator *g, ir_axes axes);

// generator.c: sizes and values

double largest(const generator *g, const expr *size);
double largest_count(const generator *g, const ir_sizes *dims);
static inline ir_sizes dims_of(value x) { return x.node->type->dims; }
static inline ir_axes one_axis(int axis) { return (ir_axes){1, {(int8_t)axis}}; }
ir_sizes repeated(generator *g, int64_t size, int n);

static inline value wild(const ir_node *n) { return (value){n, INFINITY, 0, false}; }
// `n` has only elements of `x`, or of `x` and `y`.
static inline value moved(const ir_node *n, value x) {
  return (value){n, x.bound, x.error, x.is_whole};
}
value mixed(const ir_node *n, value x, value y);

// Adds `x` to the pool, unless it is too large or its tolerance would hide a fault.
void offer(generator *g, value x);
// A value from the pool, likely a recent one, or else a fresh one.
value pick(generator *g, int least_rank, int most_rank, bool must_be_exact);
// A value of this type, from the pool if one suits.
value operand(generator *g, xrt_dtype dtype, const ir_sizes *dims, bool must_be_exact);
value fresh(generator *g, xrt_dtype dtype, const ir_sizes *dims);
value argument(generator *g, xrt_dtype dtype, const ir_sizes *dims, data_kind kind);
// Random along the static axes, and repeated along the others.
value constant(generator *g, xrt_dtype dtype, const ir_sizes *dims, data_kind kind);
// One of those two. Only the main region can gain an argument.
value input(generator *g, xrt_dtype dtype, const ir_sizes *dims, data_kind kind);
value number(generator *g, xrt_dtype dtype, int n);
// Start indices of any integer type, some of them out of range.
const ir_node *indices(generator *g, const ir_sizes *dims);

// random_arithmetic.c

double epsilon(xrt_dtype dtype);
value converted(generator *g, value x, xrt_dtype dtype);
// Small integers that depend on `x`, which is exact.
value small_whole(generator *g, value x);
// `x`, or a function of it, with a modest bound.
value tame(generator *g, value x);
// Add, subtract, multiply, maximum or minimum, of any operands.
value combined(generator *g, ir_op op, value x, value y);
value reduced(generator *g, ir_op op, value x, ir_axes axes);
value dotted(generator *g, value x, value y, ir_dot_axes axes, xrt_dtype dtype);

// Each of these offers the values of an op, or of a few.
typedef void move(generator *g);

move add_elementwise, add_arithmetic, add_size, add_reduce, add_scan, add_dot;

// random_movement.c
move add_broadcast, add_reshape, add_transpose, add_slice, add_overlapping_slices, add_reverse,
    add_windows, add_pad, add_concatenate, add_gather, add_update_slice, add_scatter, add_barrier;

value padded(generator *g, value x, ir_axes axes);
value windowed(generator *g, value x, ir_axes axes);

// random_idioms.c
move add_softmax, add_layer_norm, add_dense, add_wide_product, add_attention, add_convolution,
    add_pooling, add_embedding, add_argmax, add_sort, add_top_k, add_fold;

// random_expansions.c
move add_complex, add_special_function, add_bit_trick, add_random_bits, add_general_convolution,
    add_wide_convolution, add_reduce_window, add_fourier, add_factorisation, add_spectrum,
    add_small_floats;

// random_effects.c
move add_assertion, add_late_size, add_call;

// random_graph.c
move add_any;

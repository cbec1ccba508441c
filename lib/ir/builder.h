// Makes nodes, checks their operands and infers their types.
//
// Errors are sticky. A failed call records the first error and returns the poison node, a scalar
// f32; every later call returns it too. Check once, with ir_finish.
//
// What an op requires of sizes is proven, refused at once if it is false, or else recorded as a
// check in the open region. Where two sizes must be equal and are not the same expression, one
// operand is relabelled by a slice, so in a finished node they always are the same.
//
// The builder returns the operand of an op that does nothing, such as a reshape to its own type.
// All other simplification belongs to the passes.
#pragma once

#include "ir/ir.h"

typedef struct ir_builder {
  ir_graph *graph;
  xrt_error *error;
  ir_location location;  // given to new nodes and errors
  ir_region *region;     // the open region, which receives checks
  const ir_region *home; // given to new nodes, constants apart: see ir_node
  bool trusted;          // requirements are known to hold, as in a pass: record no checks
  VEC(struct ir_open_region) enclosing;
  ir_nodes main_effects; // until the program is finished
  const ir_node *poison;
  const ir_node *origin; // in a rewrite, the node of the old program that is being rebuilt
  table checked;         // the checks that have been recorded
} ir_builder;

// Opens the main region, which has no parameters yet.
void ir_builder_init(ir_builder *b, ir_graph *g);
// Makes the main region, with these results, the graph's program. Returns the first error.
XRT_MUST_USE xrt_error *ir_finish(ir_builder *b, const ir_node *const *results, size_t n);

// Records "model.mlir:41:7: dot_general: " and the message. Returns the poison node.
const ir_node *ir_fail(ir_builder *b, xrt_code code, const char *format, ...) PRINTF_LIKE(3);
// Whether there is an error. Memory that ran out and sizes that overflowed become one here.
bool ir_failed(ir_builder *b);

// Sizes and types

const expr *ir_int(ir_builder *b, int64_t value);
// Requires a >= c, or a == c. The message reads "expected WHAT to be [at least] C, got A".
void ir_require_at_least(ir_builder *b, const expr *a, const expr *c, const char *what, ...)
    PRINTF_LIKE(4);
void ir_require_equal(ir_builder *b, const expr *a, const expr *c, const char *what, ...)
    PRINTF_LIKE(4);
// The general form. The builder copies the check, and puts the place before its message.
void ir_require(ir_builder *b, ir_check check);

// Requires each dimension to be at least 0.
const ir_type *ir_tensor(ir_builder *b, xrt_dtype dtype, const ir_sizes *dims);
const ir_type *ir_scalar_type(ir_builder *b, xrt_dtype dtype);
// Requires `x` to have these dimensions, and returns it labelled with them.
const ir_node *ir_conform(ir_builder *b, const ir_node *x, const ir_sizes *dims, const char *what);

// Interns a node as it is given, unchecked. Of `prototype`, it reads op, type, the operands, attr
// (NULL for none), the regions and data. The lists and attr may be on the stack.
// Reduces, scans, sorts and scatters whose regions compute the same share one region.
const ir_node *ir_make(ir_builder *b, ir_node prototype);

// Regions

// Opens a region inside the open one. Add its parameters, build its results, and close it.
ir_region *ir_open(ir_builder *b);
// Adds a parameter to the open region. attr: index.
const ir_node *ir_parameter(ir_builder *b, const ir_type *type);
const ir_region *ir_close(ir_builder *b, const ir_node *const *results, size_t n);
// The region (x, y) -> op(x, y) on scalars.
const ir_region *ir_binary_region(ir_builder *b, ir_op op, xrt_dtype dtype);

// Leaves

// `data` is dense, and must outlive the graph. Equal elements give the broadcast of a scalar.
// Small constants are interned by their bytes, and large ones by their address.
const ir_node *ir_constant(ir_builder *b, const ir_type *type, const void *data);
const ir_node *ir_scalar(ir_builder *b, xrt_dtype dtype, scalar value);
const ir_node *ir_splat(ir_builder *b, const ir_type *type, scalar value);
// A size as an i64 scalar: a constant if it is static. attr: value, a list of one.
const ir_node *ir_size(ir_builder *b, const expr *size);
// attr: axis.
const ir_node *ir_iota(ir_builder *b, const ir_type *type, int axis);

// Elementwise ops. A scalar operand is broadcast to the shape of the others.
// On bool, add and maximum are "or", and multiply and minimum are "and".

const ir_node *ir_unary(ir_builder *b, ir_op op, const ir_node *x);
const ir_node *ir_binary(ir_builder *b, ir_op op, const ir_node *x, const ir_node *y);
const ir_node *ir_fma(ir_builder *b, const ir_node *x, const ir_node *y, const ir_node *z);
const ir_node *ir_select(ir_builder *b, const ir_node *test, const ir_node *x, const ir_node *y);
const ir_node *ir_convert(ir_builder *b, const ir_node *x, xrt_dtype dtype);
// Between types of one width.
const ir_node *ir_bitcast(ir_builder *b, const ir_node *x, xrt_dtype dtype);

// Views. Below, i is an index into the result.

// Axis k of `x` becomes axis axes[k]. Its size is the result's or 1; if neither is proven, the call
// checks, and the stride is 1 or 0. attr: axes.
const ir_node *ir_broadcast(ir_builder *b, const ir_node *x, const ir_sizes *dims, ir_axes axes);
const ir_node *ir_reshape(ir_builder *b, const ir_node *x, const ir_sizes *dims);
// Axis k of the result is axis axes[k] of `x`. attr: axes.
const ir_node *ir_transpose(ir_builder *b, const ir_node *x, ir_axes axes);
// x[starts + i * strides], for i below `dims`. NULL strides are 1. attr: starts, strides.
const ir_node *ir_slice(ir_builder *b, const ir_node *x, const ir_sizes *starts,
                        const ir_sizes *dims, const ir_sizes *strides);
// attr: axes.
const ir_node *ir_reverse(ir_builder *b, const ir_node *x, ir_axes axes);
// Sliding windows along `axes`; the three lists have an entry for each. The result has the axes of
// `x`, where a windowed one counts the windows that fit, and then the axes of the window: along
// axes[k] it reads x at i[axes[k]] * strides[k] + i[rank + k] * dilations[k]. A convolution is a
// dot of windows, and a pooling is their reduction. attr: axes, strides, dilations.
const ir_node *ir_windows(ir_builder *b, const ir_node *x, ir_axes axes, const ir_sizes *window,
                          const ir_sizes *strides, const ir_sizes *dilations);

// Other movements of data

// The converse of a slice: x[j] lands at starts + j * strides if that is within `dims`, and the
// scalar `fill` is everywhere else. A start may be negative. attr: starts, strides.
const ir_node *ir_pad(ir_builder *b, const ir_node *x, const ir_node *fill, const ir_sizes *starts,
                      const ir_sizes *dims, const ir_sizes *strides);
// attr: axis.
const ir_node *ir_concatenate(ir_builder *b, const ir_node *const *xs, size_t n, int axis);

// Gather, update_slice and scatter place a window, of the rank of `x`, by integer tensors of one
// shape S: starts[k] says where it starts along axes[k], and it starts at 0 along the rest. They
// may be of any integer types, and are read at their own width and sign.

// The result has the shape S ++ window. A start is clamped so that the window fits. With no
// starts, S is empty. Operands: x, starts. attr: axes.
const ir_node *ir_gather(ir_builder *b, const ir_node *x, const ir_node *const *starts,
                         ir_axes axes, const ir_sizes *window);
// `x` with one window overwritten; the starts are scalars, and are clamped.
// Operands: x, update, starts. attr: axes.
const ir_node *ir_update_slice(ir_builder *b, const ir_node *x, const ir_node *update,
                               const ir_node *const *starts, ir_axes axes);
// Combines `updates`, of the shape S ++ window, into `xs`, in row-major order of S. A window that
// is partly out of range is dropped whole. combine: (olds, news) -> olds, on scalars.
// Operands: xs, updates, starts. attr: count (of xs), axes.
const ir_node *ir_scatter(ir_builder *b, const ir_node *const *xs, const ir_node *const *updates,
                          size_t n, const ir_node *const *starts, ir_axes axes,
                          const ir_region *combine);

// Sums and orders. A region here works on scalars, and may use scalars from outside it.

typedef struct ir_dot_axes {
  ir_axes lhs_batch, rhs_batch, lhs_contracted, rhs_contracted;
} ir_dot_axes;

// The result has the batch axes, the other axes of `lhs`, then those of `rhs`. The operands, of any
// types, are converted to dtype_accumulator(dtype), and the sum is rounded to `dtype` once.
// attr: the four lists.
const ir_node *ir_dot(ir_builder *b, const ir_node *lhs, const ir_node *rhs, ir_dot_axes axes,
                      xrt_dtype dtype);
// Folds the elements along `axes` in row-major order, starting from the scalars `inits`, each used
// once. combine: (accumulators, elements) -> accumulators. If it is a MONOID, any order may be
// used, and a sum or a product accumulates in dtype_accumulator.
// Operands: xs, inits. attr: count, axes (ascending).
const ir_node *ir_reduce(ir_builder *b, const ir_node *const *xs, const ir_node *const *inits,
                         size_t n, ir_axes axes, const ir_region *combine);
// The same fold along one axis, keeping each running value. attr: count, axis.
const ir_node *ir_scan(ir_builder *b, const ir_node *const *xs, const ir_node *const *inits,
                       size_t n, int axis, const ir_region *combine);
// Stable. less: (x0 left, x0 right, x1 left, x1 right, ...) -> bool. attr: axis.
const ir_node *ir_sort(ir_builder *b, const ir_node *const *xs, size_t n, int axis,
                       const ir_region *less);
// The k largest along the last axis, in descending total order, and their i32 positions. Of equal
// elements, the first comes first.
const ir_node *ir_top_k(ir_builder *b, const ir_node *x, const expr *k);

// Control

// Both regions have parameters of the types of `inits`. `test` gives a bool scalar. `body` gives
// those types again: conform its results before closing it. Regions: test, body.
const ir_node *ir_while(ir_builder *b, const ir_node *const *inits, size_t n, const ir_region *test,
                        const ir_region *body);
// Runs the branch that the i32 scalar `index` picks, or the last if it is out of range. Branches
// have no parameters, and results of the same types.
const ir_node *ir_case(ir_builder *b, const ir_node *index, const ir_region *const *branches,
                       size_t n);
// Its operands, unchanged. No rewrite and no fusion crosses it.
const ir_node *ir_barrier(ir_builder *b, const ir_node *const *xs, size_t n);
// The one way to read a TUPLE op. attr: index.
const ir_node *ir_get(ir_builder *b, const ir_node *tuple, size_t index);

// Effects. Each belongs to the open region, which may not be one on scalars.

// Fails the call with XRT_OUT_OF_RANGE unless every element of `ok` is true. The program may run on
// before that, though never as far as a call with an effect. In the message, {0} is `witness`, of
// integers and of the shape of `ok`, at one point that fails, and {1}, {2}, ... are `shown`. Either
// may be NULL. Operands: ok, witness as i64. attr: value.
void ir_assert(ir_builder *b, const ir_node *ok, const ir_node *witness, const ir_sizes *shown,
               const char *message);
// The integer scalar `x` as a size, for use within the open region. With a `bound`, which may be
// NULL, the call checks that it is from 0 to that. attr: index.
const expr *ir_late_size(ir_builder *b, const ir_node *x, const expr *bound);
// Calls a function of the host, and gives a tuple. The builder copies what `callee` points to.
const ir_node *ir_call(ir_builder *b, const ir_callee *callee, const ir_node *const *operands,
                       size_t n, const ir_type *const *results, size_t n_results);

// A running count of a mask tells each kept element where it goes. The total is the late size.
#include "expand/compact.h"

#include "expand/formula.h"
#include "ir/require.h"

static ir_sizes one_axis(const expr *size) { return (ir_sizes){1, {size}}; }

static value flatten(ir_builder *b, value x) {
  ir_sizes dims = one_axis(x->type->count);
  return ir_reshape(b, x, &dims);
}

static value counting(ir_builder *b, const expr *n) {
  ir_sizes dims = one_axis(n);
  return ir_iota(b, ir_tensor(b, XRT_I64, &dims), 0);
}

// Along the one axis: `n` elements, from `start` on.
static value stretch(ir_builder *b, value x, value fill, int64_t start, const expr *n) {
  ir_sizes starts = one_axis(ir_int(b, -start)), dims = one_axis(n);
  return ir_pad(b, x, fill, &starts, &dims, NULL);
}

const ir_node *expand_set_dimension_size(ir_builder *b, const ir_node *x, const ir_node *size,
                                         int axis) {
  if (!expect_tensor(b, x, "the operand") || !expect_axis(b, axis, ir_rank(x))) return b->poison;
  ir_sizes dims = x->type->dims, origin = ir_sizes_repeat(ir_int(b, 0), dims.n);
  dims.at[axis] = ir_late_size(b, size, dims.at[axis]);
  return ir_slice(b, x, &origin, &dims, NULL);
}

// Compaction

// For each element of a vector of bools, how many up to it are true, less one.
static value ranks_of(ir_builder *b, value mask) {
  value ones = ir_convert(b, mask, XRT_I64), start = ir_scalar(b, XRT_I64, (scalar)-1);
  return ir_get(b, ir_scan(b, &ones, &start, 1, 0, ir_binary_region(b, OP_ADD, XRT_I64)), 0);
}

static const expr *count_true(ir_builder *b, value mask) {
  value ones = ir_convert(b, mask, XRT_I64), zero = ir_scalar(b, XRT_I64, 0);
  const ir_region *sum = ir_binary_region(b, OP_ADD, XRT_I64);
  value count = ir_get(b, ir_reduce(b, &ones, &zero, 1, ir_axes_range(0, 1), sum), 0);
  return ir_late_size(b, count, mask->type->count);
}

// A vector of `n` that has each of `numbers` at its place. Places that are in range are distinct,
// so to add is to write, and a GPU need keep no order.
static value put(ir_builder *b, value numbers, value places, const expr *n) {
  ir_sizes dims = one_axis(n), column = {2, {numbers->type->count, ir_int(b, 1)}};
  value zeros = ir_splat(b, ir_tensor(b, XRT_I64, &dims), 0),
        updates = ir_reshape(b, numbers, &column);
  const ir_region *sum = ir_binary_region(b, OP_ADD, XRT_I64);
  return ir_get(b, ir_scatter(b, &zeros, &updates, 1, &places, ir_axes_range(0, 1), sum), 0);
}

// Where a vector of bools is true.
static value positions_of(ir_builder *b, value mask) {
  const expr *n = count_true(b, mask);
  value places = ir_select(b, mask, ranks_of(b, mask), ir_scalar(b, XRT_I64, (scalar)-1));
  return put(b, counting(b, mask->type->count), places, n);
}

// x[positions], along the first axis.
static value take(ir_builder *b, value x, value positions) {
  if (ir_failed(b)) return b->poison;
  ir_sizes window = x->type->dims, dims = window;
  window.at[0] = ir_int(b, 1);
  dims.at[0] = positions->type->count;
  return ir_reshape(b, ir_gather(b, x, &positions, ir_axes_range(0, 1), &window), &dims);
}

const ir_node *expand_compress(ir_builder *b, const ir_node *x, const ir_node *mask) {
  if (!expect_tensor(b, x, "the operand") || !expect_element(b, mask, XRT_BOOL, "the mask"))
    return b->poison;
  if (ir_rank(mask) > ir_rank(x))
    return ir_fail(b, XRT_INVALID_PROGRAM, "expected the mask to have rank %d or less, got %d",
                   ir_rank(x), ir_rank(mask));
  ir_sizes leading = x->type->dims;
  leading.n = ir_rank(mask);
  mask = flatten(b, ir_conform(b, mask, &leading, "the mask"));
  ir_sizes rows = one_axis(mask->type->count);
  for (int k = leading.n; k < ir_rank(x); k++) rows.at[rows.n++] = ir_dim(x, k);
  return take(b, ir_reshape(b, x, &rows), positions_of(b, mask));
}

static value nonzero_positions(ir_builder *b, value x) {
  if (!expect_tensor(b, x, "the operand")) return b->poison;
  value mask = ir_dtype(x) == XRT_BOOL ? x : ir_binary(b, OP_NE, x, number(b, x, 0));
  return positions_of(b, flatten(b, mask));
}

static void unravel(ir_builder *b, value positions, const ir_sizes *dims, const ir_node **indices) {
  for (int k = dims->n - 1; k > 0; k--) {
    value size = ir_size(b, dims->at[k]), rest = over(b, positions, size);
    indices[k] = sub(b, positions, mul(b, rest, size));
    positions = rest;
  }
  if (dims->n) indices[0] = positions;
}

void expand_where(ir_builder *b, const ir_node *x, const ir_node **indices) {
  unravel(b, nonzero_positions(b, x), &x->type->dims, indices);
}

const ir_node *expand_nonzero(ir_builder *b, const ir_node *x) {
  value positions = nonzero_positions(b, x), columns[IR_MAX_RANK];
  ir_sizes column = {2, {positions->type->count, ir_int(b, ir_rank(x) > 0)}};
  if (ir_rank(x) == 0) return ir_splat(b, ir_tensor(b, XRT_I64, &column), 0);
  unravel(b, positions, &x->type->dims, columns);
  for (int k = 0; k < ir_rank(x); k++) columns[k] = ir_reshape(b, columns[k], &column);
  return ir_concatenate(b, columns, (size_t)ir_rank(x), 1);
}

// Distinct elements

// For a sort of elements and their positions. The two zeros are equal.
static const ir_region *ascending(ir_builder *b, xrt_dtype dtype) {
  ir_open(b);
  value x = ir_parameter(b, ir_scalar_type(b, dtype)), y = ir_parameter(b, x->type);
  for (int i = 0; i < 2; i++) ir_parameter(b, ir_scalar_type(b, XRT_I64));
  value less = ir_binary(b, OP_LT, x, y);
  if (dtype_is(dtype, CLASS_FLOAT))
    less = ir_binary(b, OP_OR, less, ir_binary(b, OP_LT, is_nan(b, x), is_nan(b, y)));
  return ir_close(b, &less, 1);
}

// Whether each element of a sorted vector is the first of its value.
static value starts_run(ir_builder *b, value sorted, bool equal_nan) {
  const expr *n = sorted->type->count;
  value previous = stretch(b, sorted, ir_scalar(b, ir_dtype(sorted), 0), -1, n);
  value differs = ir_binary(b, OP_NE, sorted, previous);
  if (equal_nan) differs = ir_binary(b, OP_LT, is_nan(b, previous), differs);
  return ir_binary(b, OP_OR, differs, equals(b, counting(b, n), 0));
}

expand_uniques expand_unique(ir_builder *b, const ir_node *x, bool equal_nan) {
  if (!expect_tensor(b, x, "the operand"))
    return (expand_uniques){b->poison, b->poison, b->poison, b->poison};
  const expr *n = x->type->count;
  value fields[] = {flatten(b, x), counting(b, n)};
  value both = ir_sort(b, fields, 2, 0, ascending(b, ir_dtype(x)));
  value sorted = ir_get(b, both, 0), order = ir_get(b, both, 1);
  value firsts = starts_run(b, sorted, equal_nan), starts = positions_of(b, firsts);
  value ends = stretch(b, starts, ir_size(b, n), 1, starts->type->count);
  expand_uniques u = {.values = take(b, sorted, starts)};
  u.indices = take(b, order, starts);
  u.inverse = ir_reshape(b, put(b, ranks_of(b, firsts), order, n), &x->type->dims);
  u.counts = sub(b, ends, starts);
  return u;
}

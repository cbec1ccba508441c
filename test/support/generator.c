// The generator's choices, and its pool of values.
#include "generator.h"

uint64_t random_bits(random_source *r) {
  r->state += 0x9E3779B97F4A7C15U;
  return hash_mix(hash_mix(r->state >> 32, r->state), 0);
}

int random_int(random_source *r, int low, int high) {
  return low + (int)((random_bits(r) >> 16) % (uint64_t)(high - low + 1));
}

// Data

static scalar small_element(random_source *r, xrt_dtype dtype) {
  if (dtype == XRT_BOOL) return random_int(r, 0, 1);
  return scalar_from_int(dtype, random_int(r, dtype_is(dtype, CLASS_UNSIGNED) ? 0 : -3, 3));
}

static scalar wild_element(random_source *r, xrt_dtype dtype) {
  bool is_float = dtype_is(dtype, CLASS_FLOAT);
  switch (random_int(r, 0, 31)) {
  case 0: return scalar_lowest(dtype);
  case 1: return scalar_highest(dtype);
  case 2: return scalar_highest(dtype) - 1; // of a float, the largest that is finite
  case 3: return 1;                         // and the smallest subnormal
  case 4: return scalar_from_double(dtype, NAN);
  case 5: return scalar_from_double(dtype, -0.0);
  default: break;
  }
  if (dtype == XRT_BOOL || random_int(r, 0, 2) == 0) return small_element(r, dtype);
  if (!is_float) return scalar_from_int(dtype, (int64_t)random_bits(r) >> random_int(r, 0, 60));
  return scalar_from_double(dtype, ldexp(random_int(r, -3000, 3000) / 3.0, random_int(r, -9, 4)));
}

static scalar index_element(random_source *r, xrt_dtype dtype) {
  switch (random_int(r, 0, 15)) {
  case 0: return wild_element(r, dtype);
  case 1: return scalar_from_int(dtype, (INT64_C(1) << 32) + 1); // in range if truncated
  case 2: return scalar_from_int(dtype, random_int(r, -2, 80));
  default: return scalar_from_int(dtype, random_int(r, 0, random_int(r, 0, 20)));
  }
}

void random_fill(random_source *r, data_kind kind, xrt_dtype dtype, int64_t count, void *data) {
  for (int64_t i = 0; i < count; i++) {
    scalar element = kind == DATA_SMALL  ? small_element(r, dtype)
                     : kind == DATA_WILD ? wild_element(r, dtype)
                                         : index_element(r, dtype);
    scalar_store(dtype, (char *)data + i * dtype_of(dtype)->bytes, element);
  }
}

// Choices

xrt_dtype any_dtype(generator *g, unsigned classes) {
  for (;;) {
    xrt_dtype dtype = one_in(g, 2) ? ONE_OF(g, xrt_dtype, XRT_F32, XRT_F32, XRT_F32, XRT_I32)
                                   : (xrt_dtype)between(g, DTYPE_FIRST, XRT_F64); // see `coarsened`
    if (dtype_is(dtype, classes)) return dtype;
  }
}

const expr *static_size(generator *g) {
  return ir_int(g->b, one_in(g, 2) ? ONE_OF(g, int, 1, 2, 3, 5, 8)
                                   : ONE_OF(g, int, 8, 16, 17, 33, 64, 70));
}

const expr *any_size(generator *g) {
  return one_in(g, 3) ? g->symbols[between(g, 0, 1)] : static_size(g);
}

ir_axes some_axes(generator *g, int rank) {
  ir_axes axes = {0};
  for (int k = 0; k < rank; k++)
    if (one_in(g, 2)) axes.at[axes.n++] = (int8_t)k;
  return axes;
}

ir_axes shuffled(generator *g, ir_axes axes) {
  for (int k = 1; k < axes.n; k++) {
    int other = between(g, 0, k);
    int8_t axis = axes.at[k];
    axes.at[k] = axes.at[other];
    axes.at[other] = axis;
  }
  return axes;
}

// Sizes

// Every size that the generator makes grows with b and s.
double largest(const generator *g, const expr *size) {
  return (double)random_graph_evaluate(g->out, size, g->out->largest);
}

double largest_count(const generator *g, const ir_sizes *dims) {
  double count = 1;
  for (int k = 0; k < dims->n; k++) count *= fmax(1, largest(g, dims->at[k]));
  return count;
}

ir_sizes repeated(generator *g, int64_t size, int n) {
  ir_sizes sizes = {0};
  while (sizes.n < n) sizes.at[sizes.n++] = ir_int(g->b, size);
  return sizes;
}

// Values

value mixed(const ir_node *n, value x, value y) {
  return (value){n, fmax(x.bound, y.bound), fmax(x.error, y.error), x.is_whole && y.is_whole};
}

value number(generator *g, xrt_dtype dtype, int n) {
  if (!dtype_is(dtype, CLASS_SIGNED | CLASS_FLOAT) && n < 0) n = -n;
  return (value){ir_scalar(g->b, dtype, scalar_from_int(dtype, n)), fabs((double)n), 0, true};
}

static value holding(const ir_node *n, data_kind kind) {
  return kind == DATA_SMALL ? (value){n, 3, 0, true} : wild(n);
}

value argument(generator *g, xrt_dtype dtype, const ir_sizes *dims, data_kind kind) {
  vec_push(g->arena, &g->out->arguments, kind);
  return holding(ir_parameter(g->b, ir_tensor(g->b, dtype, dims)), kind);
}

value constant(generator *g, xrt_dtype dtype, const ir_sizes *dims, data_kind kind) {
  ir_axes axes = {0};
  for (int k = 0; k < dims->n; k++)
    if (expr_is_constant(dims->at[k])) axes.at[axes.n++] = (int8_t)k;
  ir_sizes own = ir_sizes_pick(dims, &axes);
  const ir_type *type = ir_tensor(g->b, dtype, &own);
  void *data = arena_alloc(g->arena, (size_t)ir_bytes(type)->value);
  random_fill(&g->random, kind, dtype, type->count->value, data);
  return holding(ir_broadcast(g->b, ir_constant(g->b, type, data), dims, axes), kind);
}

value input(generator *g, xrt_dtype dtype, const ir_sizes *dims, data_kind kind) {
  return g->depth || one_in(g, 4) ? constant(g, dtype, dims, kind) : argument(g, dtype, dims, kind);
}

static value counted(generator *g, xrt_dtype dtype, const ir_sizes *dims) {
  int axis = between(g, 0, dims->n - 1);
  value x = wild(ir_iota(g->b, ir_tensor(g->b, dtype, dims), axis));
  double size = largest(g, dims->at[axis]);
  bool fits = dtype_of(dtype)->bits >= 32 || size < 8;
  return fits ? (value){x.node, size, 0, true} : x;
}

value fresh(generator *g, xrt_dtype dtype, const ir_sizes *dims) {
  if (dims->n && dtype != XRT_BOOL && one_in(g, 10)) return counted(g, dtype, dims);
  ir_axes axes = one_in(g, 4) ? some_axes(g, dims->n) : ir_axes_range(0, dims->n);
  ir_sizes own = ir_sizes_pick(dims, &axes);
  value x = input(g, dtype, &own, one_in(g, 5) ? DATA_WILD : DATA_SMALL);
  return moved(ir_broadcast(g->b, x.node, dims, axes), x);
}

const ir_node *indices(generator *g, const ir_sizes *dims) {
  xrt_dtype dtype = any_dtype(g, CLASS_INTEGER);
  if (dims->n == 0 && one_in(g, 4)) // a start that the sizes decide, if the type holds it
    return ir_convert(g->b, ir_size(g->b, expr_offset(any_size(g), between(g, -3, 1))), dtype);
  return (one_in(g, 4) ? operand(g, dtype, dims, true) : input(g, dtype, dims, DATA_INDEX)).node;
}

// The pool

void offer(generator *g, value x) {
  if (ir_rank(x.node) > 5 || largest_count(g, &x.node->type->dims) > (double)g->most_elements)
    return;
  if (x.bound > (ir_dtype(x.node) == XRT_F16 ? 6e4 : 1e30)) { // it may overflow
    if (x.error != 0) return;
    x = wild(x.node);
  }
  if (x.error <= x.bound / 32) vec_push(g->arena, &g->pool, x);
}

static ir_sizes any_dims(generator *g, int rank) {
  for (;;) {
    ir_sizes dims = {0};
    while (dims.n < rank) dims.at[dims.n++] = any_size(g);
    if (rank && one_in(g, 2)) dims.at[0] = g->symbols[0];
    if (largest_count(g, &dims) <= (double)g->most_elements) return dims;
  }
}

value pick(generator *g, int least_rank, int most_rank, bool must_be_exact) {
  for (size_t i = g->pool.n; i-- > 0;) {
    value x = g->pool.at[i];
    bool suits = ir_rank(x.node) >= least_rank && ir_rank(x.node) <= most_rank &&
                 (!must_be_exact || x.error == 0);
    if (suits && !one_in(g, 3)) return x;
  }
  ir_sizes dims = any_dims(g, between(g, least_rank, (int)min_i64(most_rank, least_rank + 2)));
  return fresh(g, any_dtype(g, CLASS_ANY), &dims);
}

// Finds the axes of `x` among `dims`, each at most once, from a random place onward.
static bool find_axes(generator *g, value x, const ir_sizes *dims, ir_axes *axes) {
  int first = one_in(g, 4) ? between(g, 0, dims->n) : 0;
  *axes = (ir_axes){0};
  for (int k = 0; k < ir_rank(x.node); k++)
    for (int j = 0; j < dims->n && axes->n == k; j++) {
      int axis = (first + j) % dims->n;
      if (dims->at[axis] == ir_dim(x.node, k) && ir_axes_find(axes, axis) < 0)
        axes->at[axes->n++] = (int8_t)axis;
    }
  return axes->n == ir_rank(x.node);
}

value operand(generator *g, xrt_dtype dtype, const ir_sizes *dims, bool must_be_exact) {
  if (!dtype_is(dtype, CLASS_FLOAT)) must_be_exact = true;
  for (size_t i = g->pool.n; i-- > 0;) {
    value x = g->pool.at[i];
    ir_axes axes;
    if ((must_be_exact && x.error != 0) || !find_axes(g, x, dims, &axes) || one_in(g, 2)) continue;
    x = converted(g, x, dtype);
    return moved(ir_broadcast(g->b, x.node, dims, axes), x);
  }
  return fresh(g, dtype, dims);
}

#include "expand/roots.h"

#include <math.h>

// An angle, reduced in integers so that a quarter turn is exact. A quarter has `order` steps.
typedef struct angle {
  int64_t quarters, steps;
} angle;

static angle reduce(int64_t k, int64_t order) {
  k %= order;
  int64_t quarters = (8 * k + order) / (2 * order);
  return (angle){quarters, 4 * k - quarters * order};
}

// The cosine and the sine.
static root of_steps(int64_t steps, int64_t order) {
  long double radians = M_PI_2l * (long double)steps / (long double)order;
  return (root){cosl(radians), sinl(radians)};
}

static root with_quarters(root r, int64_t quarters) {
  const long double cosines[] = {r.re, -r.im, -r.re, r.im};
  return (root){cosines[quarters % 4], cosines[(quarters + 1) % 4]};
}

root root_of_unity(int64_t k, int64_t order) {
  angle a = reduce(k, order);
  return with_quarters(of_steps(a.steps, order), a.quarters);
}

// The C library is slow, so a table's roots are products of a coarse one and a fine one.
typedef struct root_cache {
  int64_t order;
  int fine_bits;
  root *coarse, *fine;
} root_cache;

static root_cache open_cache(arena *a, int64_t order) {
  root_cache c = {.order = order};
  while (INT64_C(2) << 2 * c.fine_bits <= order) c.fine_bits++;
  size_t count = (size_t)1 << c.fine_bits;
  c.coarse = arena_new(a, root, count);
  c.fine = arena_new(a, root, count);
  for (int64_t i = 0; i < (int64_t)count; i++) {
    c.coarse[i] = of_steps(i << c.fine_bits, order);
    c.fine[i] = of_steps(i, order);
  }
  return c;
}

static root cached_root(const root_cache *c, int64_t k) {
  angle a = reduce(k, c->order);
  int64_t steps = a.steps < 0 ? -a.steps : a.steps;
  root x = c->coarse[steps >> c->fine_bits], y = c->fine[steps & ((1 << c->fine_bits) - 1)];
  root r = {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
  if (a.steps < 0) r.im = -r.im;
  return with_quarters(r, a.quarters);
}

static void store(xrt_dtype dtype, void *data, int64_t i, long double x) {
  if (dtype == XRT_F32)
    ((float *)data)[i] = (float)x;
  else
    ((double *)data)[i] = (double)x;
}

// Tables. They are about as long as their transform, so transforms of one length share them.

typedef struct root_layout {
  xrt_dtype dtype;
  int64_t rows, columns, order;
  root_power power;
  const char *re, *im;
} root_layout;

static bool same_layout(const void *member, const void *probe) {
  const root_layout *a = member, *b = probe;
  return a->dtype == b->dtype && a->rows == b->rows && a->columns == b->columns &&
         a->order == b->order && a->power == b->power;
}

static void fill_table(arena scratch, const root_layout *t, char *re, char *im) {
  root_cache cache = open_cache(&scratch, t->order);
  for (int64_t i = 0; i < t->rows; i++) {
    for (int64_t j = 0; j < t->columns; j++) {
      int64_t factor = t->power == POWER_ROW ? 1 : t->power == POWER_SQUARE ? i : j;
      root r = cached_root(&cache, i * factor);
      store(t->dtype, re, i * t->columns + j, r.re);
      store(t->dtype, im, i * t->columns + j, r.im);
    }
  }
  arena_free(&scratch);
}

// NULL if it is too large, or after an error.
static const root_layout *find_table(ir_builder *b, root_layout wanted) {
  ir_graph *g = b->graph;
  uint64_t hash = hash_mix((uint64_t)wanted.rows, (uint64_t)wanted.order);
  const root_layout *known = table_find(&g->root_tables, hash, same_layout, &wanted);
  if (known) return known;
  int64_t bytes = wanted.rows * wanted.columns * dtype_of(wanted.dtype)->bytes;
  if (ir_failed(b) || g->root_bytes + 2 * bytes > IR_MAX_TABLE_BYTES) return NULL;
  g->root_bytes += 2 * bytes;
  char *data = arena_try_alloc(&g->arena, 2 * (size_t)bytes);
  if (!data) {
    ir_fail(b, XRT_OUT_OF_MEMORY, "no memory for its tables");
    return NULL;
  }
  fill_table(arena_scratch(&g->arena), &wanted, data, data + bytes);
  wanted.re = data;
  wanted.im = data + bytes;
  known = arena_copy(&g->arena, &wanted, sizeof wanted);
  table_insert(&g->root_tables, hash, known);
  return known;
}

// The angle is brought within half a turn in integers, which keeps its error below 2^-50.
static matrix computed_table(ir_builder *b, const root_layout *t, const ir_sizes *dims) {
  const ir_type *type = ir_tensor(b, XRT_I64, dims);
  const ir_node *k = ir_iota(b, type, ROWS);
  if (t->power != POWER_ROW)
    k = mx_op(b, OP_MUL, k, t->power == POWER_SQUARE ? k : ir_iota(b, type, COLUMNS));
  int64_t half = t->order / 2;
  k = mx_op_number(b, OP_REM, mx_op_number(b, OP_ADD, k, (double)half), (double)t->order);
  k = ir_convert(b, mx_op_number(b, OP_SUB, k, (double)half), XRT_F64);
  const ir_node *radians = mx_op_number(b, OP_MUL, k, (double)(-2 * M_PIl / (long double)t->order));
  matrix roots = {ir_unary(b, OP_COS, radians), ir_unary(b, OP_SIN, radians)};
  return mx_stored(b, mx_convert(b, roots, t->dtype));
}

matrix root_table(ir_builder *b, xrt_dtype dtype, int64_t rows, int64_t columns, int64_t order,
                  root_power power) {
  root_layout wanted = {dtype, rows, columns, order, .power = power};
  ir_sizes dims = {3, {ir_int(b, 1), ir_int(b, rows), ir_int(b, columns)}};
  const root_layout *t = find_table(b, wanted);
  if (!t) return computed_table(b, &wanted, &dims);
  const ir_type *type = ir_tensor(b, dtype, &dims);
  return (matrix){ir_constant(b, type, t->re), ir_constant(b, type, t->im)};
}

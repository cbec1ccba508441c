// One pass for each factor, in Stockham's order, which needs no reversal of digits. Before a pass,
// x[k, j] is term k of the transform, `done` long, of every (n / done)th element from j on.
//
// Vectors run along j while there are many. When few are left, `x` is transposed once, and they
// run along k.
#include "expand/stockham.h"

#include "expand/butterfly.h"
#include "expand/roots.h"

enum {
  LARGEST_PRIME = 61,  // up to this, one is cheaper taken directly than as a convolution
  LONGEST_DIRECT = 32, // a shorter transform has no room for vectors, and is one matrix product
  FEWEST_ADJACENT = 16,
};

// Radices

// 1 if there is none.
static int64_t largest_factor(int64_t n, int64_t most) {
  while (n % most) most--;
  return most;
}

// A prime too large for a butterfly, or 1.
static int64_t large_prime(int64_t n) {
  for (int64_t f; (f = largest_factor(n, LONGEST_BUTTERFLY)) > 1;) n /= f;
  return largest_factor(n, LARGEST_PRIME);
}

bool stockham_takes(int64_t n) {
  for (int64_t f; (f = largest_factor(n, LARGEST_PRIME)) > 1;) n /= f;
  return n == 1;
}

static int passes_for(int64_t n) {
  int count = 0;
  for (; n > 1; count++) n /= largest_factor(n, LONGEST_BUTTERFLY);
  return count;
}

// Large primes come first. The rest take the fewest passes, with radices about equal.
static int64_t choose_radix(int64_t n) {
  if (large_prime(n) > 1) return large_prime(n);
  int passes = passes_for(n);
  for (int64_t radix = 2; radix <= LONGEST_BUTTERFLY; radix++) {
    int64_t power = 1;
    for (int i = 0; i < passes; i++) power *= radix;
    if (n % radix == 0 && power >= n && passes_for(n / radix) < passes) return radix;
  }
  return largest_factor(n, LONGEST_BUTTERFLY);
}

// Passes

typedef struct pass {
  const expr *batch;
  int64_t done, radix;
  const expr *rest; // the values of j that are left after it, times the columns
  bool is_transposed;
} pass;

// Of [outer, count, inner], the [outer, 1, inner] at `i`.
static const ir_node *layer(ir_builder *b, const ir_node *x, const ir_sizes *dims, int64_t i) {
  ir_sizes starts = {3, {ir_int(b, 0), ir_int(b, i), ir_int(b, 0)}}, one = *dims;
  one.at[1] = ir_int(b, 1);
  return ir_slice(b, ir_reshape(b, x, dims), &starts, &one, NULL);
}

// A pass leaves [outer, 2, inner]: the real parts, and then the imaginary ones.
static matrix parts_of(ir_builder *b, const ir_node *x, const expr *outer, const expr *inner) {
  ir_sizes dims = {3, {outer, ir_int(b, 2), inner}};
  return (matrix){layer(b, x, &dims, 0), layer(b, x, &dims, 1)};
}

// [1, radix, done]
static matrix twiddles(ir_builder *b, const pass *p, xrt_dtype dtype) {
  return root_table(b, dtype, p->radix, p->done, p->done * p->radix, POWER_PRODUCT);
}

// The real matrix that takes a row of real parts, and then any imaginary ones, to its transform.
static const ir_node *radix_matrix(ir_builder *b, matrix x, int64_t radix) {
  matrix f = complex_promote(b, root_table(b, ir_dtype(x.re), radix, radix, radix, POWER_PRODUCT));
  f = mx_reshape(b, f, (ir_sizes){2, {ir_int(b, radix), ir_int(b, radix)}});
  const ir_node *top = mx_join(b, f.re, f.im, 1);
  return x.im ? mx_join(b, top, mx_join(b, ir_unary(b, OP_NEG, f.im), f.re, 1), 0) : top;
}

// [batch, done, radix, rest] to [batch, radix, done, rest], by one real product. The longer of the
// two innermost axes is the one that gets the vectors.
static matrix pass_by_product(ir_builder *b, matrix x, const pass *p) {
  ir_sizes dims = {4, {p->batch, ir_int(b, p->done), ir_int(b, p->radix), p->rest}};
  x = mx_reshape(b, x, dims);
  if (p->done > 1) {
    matrix t = twiddles(b, p, ir_dtype(x.re));
    t = COMPLEX_EACH(t, part, ir_broadcast(b, part, &dims, (ir_axes){3, {0, 2, 1}}));
    x = complex_multiply(b, x, t);
  }
  const ir_node *f = radix_matrix(b, x, p->radix), *y = x.im ? mx_join(b, x.re, x.im, 2) : x.re;
  ir_axes of_y = {1, {2}}, of_f = {1, {0}};
  if (p->rest->max < p->radix) {
    y = ir_dot(b, y, f, (ir_dot_axes){.lhs_contracted = of_y, .rhs_contracted = of_f}, ir_dtype(f));
    y = ir_transpose(b, y, (ir_axes){4, {0, 3, 1, 2}});
  } else {
    y = ir_dot(b, f, y, (ir_dot_axes){.lhs_contracted = of_f, .rhs_contracted = of_y}, ir_dtype(f));
    y = ir_transpose(b, y, (ir_axes){4, {1, 0, 2, 3}});
  }
  return parts_of(b, y, p->batch, expr_scale(p->rest, p->done * p->radix));
}

// The same by butterflies; or if transposed, [batch, radix, rest, done] to [batch, rest, radix,
// done]. Their results are the pieces of one concatenation, which fusion gives a single stage.
static matrix pass_by_butterflies(ir_builder *b, matrix x, const pass *p) {
  const expr *one = ir_int(b, 1), *done = ir_int(b, p->done), *radix = ir_int(b, p->radix);
  ir_sizes whole = {3, {expr_mul(p->batch, done), radix, p->rest}};
  ir_sizes piece = {5, {p->batch, one, one, done, p->rest}};
  if (p->is_transposed) {
    whole = (ir_sizes){3, {p->batch, radix, expr_mul(p->rest, done)}};
    piece = (ir_sizes){5, {p->batch, p->rest, one, done, one}};
  }
  matrix lines[LONGEST_BUTTERFLY], all = p->done > 1 ? twiddles(b, p, ir_dtype(x.re)) : x;
  for (int64_t j = 0; j < p->radix; j++) {
    lines[j] = mx_reshape(b, COMPLEX_EACH(x, part, layer(b, part, &whole, j)), piece);
    if (p->done == 1 || j == 0) continue;
    matrix t = COMPLEX_EACH(all, part, layer(b, part, &(ir_sizes){3, {one, radix, done}}, j));
    t = COMPLEX_EACH(t, part, ir_broadcast(b, part, &piece, ir_axes_range(1, 4)));
    lines[j] = complex_multiply(b, lines[j], t);
  }
  butterfly(b, lines, (int)p->radix);
  const ir_node *pieces[2 * LONGEST_BUTTERFLY];
  for (int64_t j = 0; j < p->radix; j++) {
    pieces[j] = lines[j].re;
    pieces[p->radix + j] = complex_imaginary(b, lines[j]);
  }
  const ir_node *y = ir_concatenate(b, pieces, 2 * (size_t)p->radix, 2);
  return parts_of(b, y, expr_mul(p->batch, piece.at[1]),
                  expr_scale(piece.at[4], p->done * p->radix));
}

static bool should_transpose(const pass *p) {
  return !p->is_transposed && p->rest->max < FEWEST_ADJACENT && p->rest->max < p->done;
}

static matrix transposed(ir_builder *b, matrix x, const expr *batch, const expr *rows,
                         const expr *columns) {
  return mx_transpose(b, mx_reshape(b, x, (ir_sizes){3, {batch, rows, columns}}));
}

matrix stockham_transform(ir_builder *b, matrix x, int64_t n) {
  const expr *length = ir_int(b, n), *columns = mx_size(b, x, COLUMNS);
  pass p = {.batch = mx_size(b, x, BATCH)};
  bool is_direct = n <= LONGEST_DIRECT && columns->max < FEWEST_ADJACENT / 2;
  for (p.done = 1; p.done < n && !ir_failed(b); p.done *= p.radix) {
    p.radix = is_direct ? n : choose_radix(n / p.done);
    p.rest = expr_scale(columns, n / p.done / p.radix);
    if (is_direct || p.radix > LONGEST_BUTTERFLY) {
      x = pass_by_product(b, x, &p);
      continue;
    }
    if (should_transpose(&p)) {
      x = mx_stored(b, transposed(b, x, p.batch, ir_int(b, p.done), expr_scale(p.rest, p.radix)));
      p.is_transposed = true;
    }
    x = pass_by_butterflies(b, x, &p);
  }
  if (p.is_transposed) return transposed(b, x, p.batch, columns, length);
  return mx_reshape(b, x, (ir_sizes){3, {p.batch, length, columns}});
}

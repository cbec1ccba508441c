// Random arithmetic, and how bounds and errors pass through it.
#include "generator.h"
#include "reference/element.h"

enum { MODEST = 100, MOST_MULTIPLY_ADDS = 1 << 24 };

static bool is_float(value x) { return dtype_is(ir_dtype(x.node), CLASS_FLOAT); }

double epsilon(xrt_dtype dtype) { return ldexp(1, -dtype_of(dtype)->mantissa_bits); }

// A float op gives x, within its bound and its error, and then rounds.
static value rounded(value x) {
  double unit = epsilon(ir_dtype(x.node));
  if (x.is_whole && x.bound * unit <= 1) return x;
  x.bound *= 1 + unit;
  if (x.error != 0) x.error += unit * x.bound + 1e-7 * unit;
  if (ir_dtype(x.node) == XRT_F16 && x.error != 0) x.error += 0x1p-24; // the subnormals' step
  return ir_dtype(x.node) == XRT_F16 && x.bound > 6e4 && x.error == 0 ? wild(x.node) : x;
}

static value clamped(generator *g, value x, double low, double high) {
  xrt_dtype dtype = ir_dtype(x.node);
  const ir_node *n = x.node;
  if (-x.bound < low)
    n = ir_binary(g->b, OP_MAX, n, ir_scalar(g->b, dtype, scalar_from_double(dtype, low)));
  if (x.bound > high)
    n = ir_binary(g->b, OP_MIN, n, ir_scalar(g->b, dtype, scalar_from_double(dtype, high)));
  return (value){n, fmax(fabs(low), fabs(high)), x.error, false};
}

value converted(generator *g, value x, xrt_dtype dtype) {
  if (ir_dtype(x.node) == dtype) return x;
  if (x.error != 0 && x.bound > 6e4) x = tame(g, x);
  bool is_bool = ir_dtype(x.node) == XRT_BOOL || dtype == XRT_BOOL;
  x.node = ir_convert(g->b, x.node, dtype);
  if (is_bool) return (value){x.node, 1, 0, true};
  if (is_float(x)) return x.bound > 1e30 ? wild(x.node) : rounded(x);
  return dtype_is(dtype, CLASS_SIGNED) && x.bound < 8 ? (value){x.node, x.bound, 0, true}
                                                      : wild(x.node);
}

value small_whole(generator *g, value x) {
  if (x.is_whole && x.bound <= MODEST) return x;
  xrt_dtype dtype = ir_dtype(x.node);
  if (dtype == XRT_BOOL) return (value){x.node, 1, 0, true};
  const ir_node *n = is_float(x) ? ir_convert(g->b, x.node, XRT_I32) : x.node;
  n = ir_binary(g->b, OP_REM, n, number(g, ir_dtype(n), 5).node);
  return (value){ir_convert(g->b, n, dtype), 4, 0, true};
}

value tame(generator *g, value x) {
  if (x.bound <= MODEST) return x;
  return x.error == 0 ? small_whole(g, x) : clamped(g, x, -8, 8);
}

// Elementwise ops

value combined(generator *g, ir_op op, value x, value y) {
  if (!is_float(x)) return wild(ir_binary(g->b, op, x.node, y.node));
  xrt_dtype dtype = ir_dtype(x.node);
  // A wide product may fuse into a sum, and so skip its rounding. A narrow one always rounds.
  bool may_fuse = op == OP_MUL && dtype_accumulator(dtype) == dtype;
  bool needs_bounds = x.error != 0 || y.error != 0 || may_fuse;
  if (needs_bounds && x.bound > 1e3) x = tame(g, x);
  if (needs_bounds && y.bound > 1e3) y = tame(g, y);

  value z = mixed(ir_binary(g->b, op, x.node, y.node), x, y);
  if (op == OP_MAX || op == OP_MIN || isinf(z.bound)) return z;
  z.bound = op == OP_MUL ? x.bound * y.bound : x.bound + y.bound;
  z.error = op == OP_MUL ? x.error * (y.bound + y.error) + y.error * x.bound : x.error + y.error;
  if (may_fuse && !z.is_whole) z.error += epsilon(dtype) * z.bound;
  if (x.error != 0 || y.error != 0) z.error += 1e-30; // times 0, an inexact value keeps its sign
  return rounded(z);
}

// A function on an interval where it is gentle, with bounds on its slope and its value there.
typedef struct curve {
  ir_op op;
  double low, high, slope, bound;
} curve;

static const curve curves[] = {
    {OP_RSQRT, 1, 64, 0.5, 1},  {OP_CBRT, 1, 64, 0.34, 4},         {OP_EXP, -8, 2, 7.4, 7.4},
    {OP_EXPM1, -8, 2, 7.4, 7},  {OP_LOG, 0.5, 50, 2, 4},           {OP_LOG1P, -0.5, 50, 2, 4},
    {OP_TANH, -100, 100, 1, 1}, {OP_LOGISTIC, -100, 100, 0.25, 1}, {OP_SIN, -100, 100, 1, 1},
    {OP_COS, -100, 100, 1, 1},  {OP_TAN, -1, 1, 3.5, 1.6},         {OP_ERF, -100, 100, 1.2, 1},
    {OP_POW, 1, 2, 4, 4},       {OP_ATAN2, 1, 8, 1, 1.6},
};

static double height(ir_op op, double x, double y) {
  scalar in[3] = {scalar_from_double(XRT_F64, x), scalar_from_double(XRT_F64, y)};
  return scalar_to_double(XRT_F64, reference_element(op, XRT_F64, XRT_F64, in));
}

// An op that the list lacks is measured on a grid, with room to spare.
static curve curve_of(ir_op op) {
  for (size_t i = 0; i < COUNT_OF(curves); i++)
    if (curves[i].op == op) return curves[i];
  const double step = 0x1p-5;
  curve c = {op, 0.25, 0.75, 0, 0};
  for (int i = 0; i < 16 * 16; i++) {
    double x = c.low + step * (i & 15), y = c.low + step * (i >> 4), z = height(op, x, y);
    double rise = fmax(fabs(height(op, x + step, y) - z), fabs(height(op, x, y + step) - z));
    c.slope = fmax(c.slope, 2 * rise / step);
    c.bound = fmax(c.bound, 2 * fabs(z));
  }
  return c;
}

static value along_curve(generator *g, const curve *c, value x, value y) {
  x = clamped(g, tame(g, x), c->low, c->high);
  value z = {NULL, c->bound, c->slope * x.error, false};
  if (op_info(c->op)->operands == 1) {
    z.node = ir_unary(g->b, c->op, x.node);
  } else {
    y = clamped(g, tame(g, y), c->low, c->high);
    z.node = ir_binary(g->b, c->op, x.node, y.node);
    z.error += c->slope * y.error;
  }
  z.error += 8 * epsilon(dtype_accumulator(ir_dtype(x.node))) * z.bound;
  return rounded(z);
}

static value bitcast(generator *g, value x) {
  if (is_float(x) && isinf(x.bound)) x = small_whole(g, x); // a NaN's bits are not defined
  for (;;) {
    xrt_dtype dtype = any_dtype(g, CLASS_ANY);
    if (dtype_of(dtype)->bits == dtype_of(ir_dtype(x.node))->bits)
      return wild(ir_bitcast(g->b, x.node, dtype));
  }
}

// The bounds here know nothing of the small floats' ranges. So only an exact value enters one, for
// one op that is exact too, and it comes back wild.
static value coarsened(generator *g, value x) {
  xrt_dtype dtype = (xrt_dtype)between(g, XRT_F64 + 1, DTYPE_LAST);
  const ir_node *n = ir_convert(g->b, x.node, dtype);
  const ir_node *c = ir_scalar(g->b, dtype, scalar_from_int(dtype, between(g, 0, 3)));
  n = ir_binary(g->b, ONE_OF(g, ir_op, OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_MAX), n, c);
  return wild(ir_convert(g->b, n, any_dtype(g, CLASS_NUMBER)));
}

static value apply(generator *g, ir_op op, value x) {
  xrt_dtype dtype = ir_dtype(x.node);
  ir_sizes dims = dims_of(x);
  if (op_is(op, RETYPES) && x.error == 0 && one_in(g, 2)) return coarsened(g, x);
  if (op == OP_CONVERT)
    return converted(g, x, any_dtype(g, x.error != 0 ? CLASS_FLOAT : CLASS_ANY));
  if (op == OP_BITCAST) return bitcast(g, x);
  if (op == OP_NEG || op == OP_ABS)
    return is_float(x) ? moved(ir_unary(g->b, op, x.node), x) : wild(ir_unary(g->b, op, x.node));

  value y = x;
  if (op_info(op)->operands > 1)
    y = one_in(g, 4) ? number(g, dtype, between(g, -2, 4)) : operand(g, dtype, &dims, x.error == 0);
  if (is_float(x) && op_is(op, APPROXIMATE)) {
    curve c = curve_of(op);
    return along_curve(g, &c, x, y);
  }
  if (op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_MAX || op == OP_MIN)
    return combined(g, op, x, y);
  if (op == OP_SELECT) {
    if (x.error != 0) y = tame(g, y);
    return mixed(ir_select(g->b, operand(g, XRT_BOOL, &dims, true).node, x.node, y.node), x, y);
  }
  if (op == OP_FMA) {
    const ir_node *in[] = {x.node, operand(g, dtype, &dims, true).node, x.node};
    return wild(ir_make(g->b, (ir_node){.op = op, .type = x.node->type, .n_in = 3, .in = in}));
  }
  return wild(op_info(op)->operands == 1 ? ir_unary(g->b, op, x.node)
                                         : ir_binary(g->b, op, x.node, y.node));
}

static bool is_continuous(ir_op op) {
  return op_is(op, APPROXIMATE) || op == OP_NEG || op == OP_ABS || op == OP_ADD || op == OP_SUB ||
         op == OP_MUL || op == OP_MAX || op == OP_MIN || op == OP_SELECT || op == OP_CONVERT;
}

static void add_op(generator *g, ir_op op) {
  value x = pick(g, 0, 5, !is_continuous(op));
  unsigned classes = op_info(op)->classes;
  if (!dtype_is(ir_dtype(x.node), classes)) x = converted(g, x, any_dtype(g, classes));
  offer(g, apply(g, op, x));
}

// Any row of the op table. One that is not APPROXIMATE is taken to be exact.
void add_elementwise(generator *g) {
  ir_op op;
  do op = (ir_op)between(g, 0, OP_COUNT - 1);
  while (!op_is(op, ELEMENTWISE));
  add_op(g, op);
}

void add_arithmetic(generator *g) {
  add_op(g, ONE_OF(g, ir_op, OP_ADD, OP_ADD, OP_SUB, OP_MUL, OP_MAX, OP_SELECT, OP_CONVERT));
}

void add_size(generator *g) {
  const expr *size = expr_offset(any_size(g), between(g, 0, 2));
  offer(g, (value){ir_size(g->b, size), largest(g, size), 0, true});
}

// Sums

// A float sum, in any order, of n terms that are like `term`.
static value summed(const ir_node *node, value term, double n) {
  double unit = epsilon(dtype_accumulator(ir_dtype(node)));
  value sum = {node, n * term.bound, n * term.error, term.is_whole};
  if (!sum.is_whole || sum.bound * unit > 1) {
    sum.error += n * unit * sum.bound + 1e-30;
    sum.is_whole = false;
  }
  return rounded(sum);
}

static value folded(generator *g, ir_op op, value x, ir_axes axes, bool is_scan) {
  xrt_dtype dtype = ir_dtype(x.node);
  bool is_sum = is_float(x) && op == OP_ADD;
  if (is_sum) x = tame(g, x);
  if (is_float(x) && op == OP_MUL) { // of -1, 0 and 1, which no order can overflow
    x = small_whole(g, x);
    x = (value){ir_unary(g->b, OP_SIGN, x.node), 1, 0, true};
  }
  // Whether a narrow sum meets its initial value before it rounds is not defined.
  bool is_narrow_sum = is_sum && dtype_accumulator(dtype) != dtype;
  value init = number(g, dtype, is_narrow_sum ? 0 : between(g, -2, 2));
  if (x.error == 0 && !one_in(g, 3)) {
    init.node = ir_scalar(g->b, dtype, op_identity(op, dtype));
    if (op == OP_MAX || op == OP_MIN)
      init = wild(init.node);
    else
      init.bound = 1;
  }

  const ir_region *combine = ir_binary_region(g->b, op, dtype);
  const ir_node *tuple = is_scan ? ir_scan(g->b, &x.node, &init.node, 1, axes.at[0], combine)
                                 : ir_reduce(g->b, &x.node, &init.node, 1, axes, combine);
  value z = mixed(ir_get(g->b, tuple, 0), x, init);
  if (!is_float(x)) return wild(z.node);
  ir_sizes terms = ir_sizes_pick(&x.node->type->dims, &axes);
  return is_sum ? summed(z.node, z, largest_count(g, &terms) + 1) : z;
}

value reduced(generator *g, ir_op op, value x, ir_axes axes) {
  return folded(g, op, x, axes, false);
}

static ir_op any_monoid(generator *g, value x) {
  for (;;) {
    ir_op op = one_in(g, 12) ? OP_ADD : (ir_op)between(g, 0, OP_COUNT - 1);
    if (op_is(op, MONOID) && dtype_is(ir_dtype(x.node), op_info(op)->classes) &&
        (op != OP_MUL || x.error == 0))
      return op;
  }
}

void add_reduce(generator *g) {
  value x = pick(g, 1, 5, false);
  ir_axes axes = one_in(g, 2) ? one_axis(ir_rank(x.node) - 1) : some_axes(g, ir_rank(x.node));
  offer(g, reduced(g, any_monoid(g, x), x, axes));
}

void add_scan(generator *g) {
  value x = pick(g, 1, 5, false);
  ir_axes axis = one_axis(between(g, 0, ir_rank(x.node) - 1));
  offer(g, folded(g, any_monoid(g, x), x, axis, true));
}

value dotted(generator *g, value x, value y, ir_dot_axes axes, xrt_dtype dtype) {
  if (!dtype_is(dtype, CLASS_FLOAT)) return wild(ir_dot(g->b, x.node, y.node, axes, dtype));
  x = tame(g, x);
  y = tame(g, y);
  value term = {NULL, x.bound * y.bound, x.error * (y.bound + y.error) + y.error * x.bound,
                x.is_whole && y.is_whole};
  ir_sizes terms = ir_sizes_pick(&x.node->type->dims, &axes.lhs_contracted);
  return summed(ir_dot(g->b, x.node, y.node, axes, dtype), term, largest_count(g, &terms) + 2);
}

// Each axis of one operand gets a random role. The other operand has its axes in a random order.
void add_dot(generator *g) {
  value x = pick(g, 1, 4, false);
  ir_axes shared = shuffled(g, ir_axes_range(0, ir_rank(x.node)));
  shared.n = between(g, !one_in(g, 10), (int)min_i64(shared.n, 3));
  ir_sizes sizes = ir_sizes_pick(&x.node->type->dims, &shared);
  double work = largest_count(g, &x.node->type->dims);
  for (int n = ONE_OF(g, int, 0, 1, 1, 1, 2); n > 0; n--) {
    sizes.at[sizes.n] = any_size(g);
    work *= largest(g, sizes.at[sizes.n++]);
  }
  if (work > MOST_MULTIPLY_ADDS || largest_count(g, &sizes) > (double)g->most_elements) return;

  ir_axes order = shuffled(g, ir_axes_range(0, sizes.n));
  ir_sizes dims = ir_sizes_pick(&sizes, &order);
  ir_dot_axes axes = {0};
  for (int k = 0; k < shared.n; k++) {
    bool is_batch = k > 0 && !one_in(g, 3);
    ir_axes *lhs = is_batch ? &axes.lhs_batch : &axes.lhs_contracted;
    ir_axes *rhs = is_batch ? &axes.rhs_batch : &axes.rhs_contracted;
    lhs->at[lhs->n++] = shared.at[k];
    rhs->at[rhs->n++] = (int8_t)ir_axes_find(&order, k);
  }
  xrt_dtype dtype = ir_dtype(x.node);
  value y = operand(g, dtype, &dims, false);
  if (one_in(g, 4)) dtype = any_dtype(g, is_float(x) ? CLASS_FLOAT : CLASS_NUMBER);
  ir_dot_axes swapped = {axes.rhs_batch, axes.lhs_batch, axes.rhs_contracted, axes.lhs_contracted};
  offer(g, one_in(g, 3) ? dotted(g, y, x, swapped, dtype) : dotted(g, x, y, axes, dtype));
}

// Random movements of data. Each is valid at every size, 0 included.
#include "generator.h"

static const expr *at_most(generator *g, const expr *size, int limit) {
  return expr_min(size, ir_int(g->b, limit));
}

// What is left of `size` after `amount` is cut off.
static const expr *less(generator *g, const expr *size, int amount) {
  return expr_max(expr_offset(size, -amount), ir_int(g->b, 0));
}

// An operand to mix with `x`. Where either is not exact, both need a bound.
static value partner(generator *g, value x, const ir_sizes *dims) {
  value y = operand(g, ir_dtype(x.node), dims, isinf(x.bound));
  return x.error != 0 ? tame(g, y) : y;
}

static void insert(ir_sizes *dims, int axis, const expr *size) {
  for (int k = dims->n++; k > axis; k--) dims->at[k] = dims->at[k - 1];
  dims->at[axis] = size;
}

// Views

void add_broadcast(generator *g) {
  value x = pick(g, 0, 3, false);
  ir_sizes dims = dims_of(x);
  for (int k = 0; k < dims.n; k++)
    if (expr_is(dims.at[k], 1)) dims.at[k] = any_size(g);
  int added = between(g, 0, dims.n);
  insert(&dims, added, any_size(g));
  ir_axes axes = ir_axes_except(dims.n, &(ir_axes){1, {(int8_t)added}}, NULL);
  if (dims.n > 1 && one_in(g, 6)) { // from a size that is 1 or the same, as only the call can tell
    ir_sizes first = dims_of(x);
    ir_sizes origin = repeated(g, 0, first.n);
    first.at[0] = at_most(g, first.at[0], 1);
    x.node = ir_slice(g->b, x.node, &origin, &first, NULL);
  }
  offer(g, moved(ir_broadcast(g->b, x.node, &dims, axes), x));
}

static void split_axis(generator *g, ir_sizes *dims, int axis) {
  const expr *factor = one_in(g, 3) ? any_size(g) : ir_int(g->b, ONE_OF(g, int, 2, 4, 5, 11));
  const expr *rest = expr_divide_exactly(dims->at[axis], factor);
  if (!rest || rest->min < 0) rest = dims->at[axis], factor = ir_int(g->b, 1);
  dims->at[axis] = rest;
  insert(dims, axis + between(g, 0, 1), factor);
}

void add_reshape(generator *g) {
  value x = pick(g, 1, 5, false);
  ir_sizes dims = {0};
  for (int k = 0; k < ir_rank(x.node); k++) {
    if (k > 0 && one_in(g, 2))
      dims.at[dims.n - 1] = expr_mul(dims.at[dims.n - 1], ir_dim(x.node, k));
    else
      dims.at[dims.n++] = ir_dim(x.node, k);
  }
  if (dims.n < 4 && one_in(g, 2)) split_axis(g, &dims, between(g, 0, dims.n - 1));
  if (one_in(g, 5)) {
    ir_axes order = shuffled(g, ir_axes_range(0, dims.n));
    dims = ir_sizes_pick(&dims, &order);
  }
  offer(g, moved(ir_reshape(g->b, x.node, &dims), x));
}

void add_transpose(generator *g) {
  value x = pick(g, 2, 5, false);
  offer(g, moved(ir_transpose(g->b, x.node, shuffled(g, ir_axes_range(0, ir_rank(x.node)))), x));
}

void add_reverse(generator *g) {
  value x = pick(g, 1, 5, false);
  offer(g, moved(ir_reverse(g->b, x.node, some_axes(g, ir_rank(x.node))), x));
}

static value sliced(generator *g, value x, ir_axes axes) {
  ir_sizes dims = dims_of(x);
  ir_sizes starts = repeated(g, 0, dims.n);
  ir_sizes strides = repeated(g, 1, dims.n);
  for (int i = 0; i < axes.n; i++) {
    int k = axes.at[i];
    const expr *size = dims.at[k];
    int margin = expr_is_constant(size) && size->value < 5 ? (int)size->value / 3 : 2;
    int start = between(g, 0, margin);
    switch (between(g, 0, 3)) {
    case 0: // the last few
      dims.at[k] = at_most(g, size, between(g, 1, 9));
      starts.at[k] = expr_sub(size, dims.at[k]);
      break;
    case 1: // either half
      dims.at[k] = expr_ceildiv(size, ir_int(g->b, 2));
      if (one_in(g, 2)) starts.at[k] = expr_sub(size, dims.at[k]);
      break;
    default:
      starts.at[k] = ir_int(g->b, start);
      strides.at[k] = ir_int(g->b, ONE_OF(g, int, 1, 1, 1, 2, 3));
      dims.at[k] = expr_ceildiv(less(g, size, start + between(g, 0, margin)), strides.at[k]);
    }
  }
  return moved(ir_slice(g->b, x.node, &starts, &dims, &strides), x);
}

void add_slice(generator *g) {
  value x = pick(g, 1, 5, false);
  offer(g, sliced(g, x, some_axes(g, ir_rank(x.node))));
}

// Those that nothing reads become results, so one kernel may store them all.
void add_overlapping_slices(generator *g) {
  add_arithmetic(g);
  value x = pick(g, 1, 5, false);
  ir_axes axis = one_axis(between(g, 0, ir_rank(x.node) - 1));
  for (int n = between(g, 2, 4); n > 0; n--)
    offer(g, sliced(g, x, one_in(g, 4) ? some_axes(g, ir_rank(x.node)) : axis));
}

value windowed(generator *g, value x, ir_axes axes) {
  ir_sizes window = {axes.n, {0}};
  ir_sizes strides = window;
  ir_sizes dilations = window;
  for (int k = 0; k < axes.n; k++) {
    window.at[k] = ir_int(g->b, between(g, 1, 3));
    strides.at[k] = ir_int(g->b, ONE_OF(g, int, 1, 1, 2, 3));
    dilations.at[k] = ir_int(g->b, ONE_OF(g, int, 1, 1, 1, 2));
  }
  return moved(ir_windows(g->b, x.node, axes, &window, &strides, &dilations), x);
}

void add_windows(generator *g) {
  value x = pick(g, 1, 3, false);
  offer(g, windowed(g, x, shuffled(g, some_axes(g, ir_rank(x.node)))));
}

// Pads and concatenations

value padded(generator *g, value x, ir_axes axes) {
  ir_sizes dims = dims_of(x);
  ir_sizes starts = repeated(g, 0, dims.n);
  ir_sizes strides = repeated(g, 1, dims.n);
  for (int i = 0; i < axes.n; i++) {
    int k = axes.at[i];
    int low = ONE_OF(g, int, -1, 0, 1, 1, 2, 9);
    int high = between(g, -1, 3);
    int stride = one_in(g, 5) ? between(g, 2, 3) : 1;
    starts.at[k] = ir_int(g->b, low);
    strides.at[k] = ir_int(g->b, stride);
    dims.at[k] = less(g, expr_scale(dims.at[k], stride), stride - 1 - low - high);
  }
  value fill = one_in(g, 2) ? number(g, ir_dtype(x.node), 0) : partner(g, x, &(ir_sizes){0});
  return mixed(ir_pad(g->b, x.node, fill.node, &starts, &dims, &strides), x, fill);
}

void add_pad(generator *g) {
  value x = pick(g, 1, 4, false);
  offer(g, padded(g, x, some_axes(g, ir_rank(x.node))));
}

void add_concatenate(generator *g) {
  value all = pick(g, 1, 4, false);
  ir_sizes dims = dims_of(all);
  int axis = between(g, 0, dims.n - 1);
  const ir_node *parts[4] = {all.node};
  size_t n = 1;
  for (int more = between(g, 1, 3); more > 0; more--) {
    if (one_in(g, 2)) dims.at[axis] = one_in(g, 12) ? ir_int(g->b, 0) : any_size(g);
    if (largest_count(g, &dims) > (double)g->most_elements) break;
    value part = partner(g, all, &dims);
    size_t place = (size_t)between(g, 0, (int)n);
    parts[n++] = parts[place];
    parts[place] = part.node;
    all = mixed(NULL, all, part);
    all.node = part.node;
  }
  offer(g, moved(ir_concatenate(g->b, parts, n, axis), all));
}

// Windows placed by data

typedef struct placement {
  ir_axes axes;
  ir_sizes window;
  ir_sizes dims; // of the starts, and then of the window
  const ir_node *starts[IR_MAX_RANK];
} placement;

static bool place(generator *g, value x, int index_rank, placement *p) {
  *p = (placement){.axes = shuffled(g, some_axes(g, ir_rank(x.node))), .window = dims_of(x)};
  if (p->axes.n == 0) p->axes = one_axis(0);
  for (int k = 0; k < p->window.n; k++)
    if (ir_axes_find(&p->axes, k) >= 0 || one_in(g, 6))
      p->window.at[k] = at_most(g, p->window.at[k], ONE_OF(g, int, 1, 1, 1, 2, 3, 17));
  while (p->dims.n < index_rank) p->dims.at[p->dims.n++] = any_size(g);
  if (largest_count(g, &p->dims) * largest_count(g, &p->window) > (double)g->most_elements)
    return false;
  for (int k = 0; k < p->axes.n; k++) p->starts[k] = indices(g, &p->dims);
  for (int k = 0; k < p->window.n; k++) p->dims.at[p->dims.n++] = p->window.at[k];
  return true;
}

void add_gather(generator *g) {
  value x = pick(g, 1, 3, false);
  placement p;
  if (place(g, x, between(g, 0, 2), &p))
    offer(g, moved(ir_gather(g->b, x.node, p.starts, p.axes, &p.window), x));
}

void add_update_slice(generator *g) {
  value x = pick(g, 1, 4, false);
  placement p;
  if (!place(g, x, 0, &p)) return;
  value update = partner(g, x, &p.window);
  offer(g, mixed(ir_update_slice(g->b, x.node, update.node, p.starts, p.axes), x, update));
}

// Each result adds its update, takes the maximum, or is replaced: the last shows the order.
static const ir_region *scatter_region(generator *g, const ir_node *const *xs, size_t n) {
  const ir_node *in[4];
  const ir_node *results[2];
  ir_open(g->b);
  for (size_t i = 0; i < 2 * n; i++)
    in[i] = ir_parameter(g->b, ir_scalar_type(g->b, ir_dtype(xs[i % n])));
  for (size_t i = 0; i < n; i++)
    results[i] = one_in(g, 3)
                     ? in[n + i]
                     : ir_binary(g->b, ONE_OF(g, ir_op, OP_ADD, OP_ADD, OP_MAX), in[i], in[n + i]);
  return ir_close(g->b, results, n);
}

void add_scatter(generator *g) {
  value x = pick(g, 1, 3, true);
  placement p;
  if (!place(g, x, between(g, 0, 2), &p)) return;
  size_t n = one_in(g, 5) ? 2 : 1;
  const ir_node *xs[2] = {x.node};
  const ir_node *updates[2];
  if (n == 2) xs[1] = operand(g, any_dtype(g, CLASS_ANY), &x.node->type->dims, true).node;
  for (size_t i = 0; i < n; i++) updates[i] = operand(g, ir_dtype(xs[i]), &p.dims, true).node;
  const ir_region *combine = scatter_region(g, xs, n);
  const ir_node *tuple = ir_scatter(g->b, xs, updates, n, p.starts, p.axes, combine);
  for (size_t i = 0; i < n; i++) offer(g, wild(ir_get(g->b, tuple, i)));
}

void add_barrier(generator *g) {
  value x = pick(g, 0, 5, false);
  value y = pick(g, 0, 5, false);
  const ir_node *tuple = ir_barrier(g->b, (const ir_node *[]){x.node, y.node}, 2);
  offer(g, moved(ir_get(g->b, tuple, 0), x));
  if (one_in(g, 2)) offer(g, moved(ir_get(g->b, tuple, 1), y));
}

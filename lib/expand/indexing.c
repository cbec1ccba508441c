// Ops that place a window by the values of a tensor.
#include "expand/expand.h"
#include "ir/require.h"

static bool expect_starts(ir_builder *b, const ir_node *x, const expand_starts *starts,
                          const ir_sizes *window) {
  ir_axes axes = {0};
  for (int k = 0; k < starts->n; k++) {
    const ir_node *node = starts->at[k].node;
    axes.at[axes.n++] = (int8_t)starts->at[k].axis;
    if (node) expect_class(b, ir_dtype(node), CLASS_INTEGER, "a start index");
  }
  return expect_rank(b, x, window->n, "the operand") &&
         expect_axes(b, &axes, window->n, "indexed axes");
}

// Drops the starts that clamping makes 0.
static expand_starts starts_that_matter(const ir_node *x, const expand_starts *starts,
                                        const ir_sizes *window) {
  expand_starts kept = {0};
  for (int k = 0; k < starts->n; k++) {
    expand_start start = starts->at[k];
    if (start.size && start.size->max <= 0) continue;
    if (window->at[start.axis] != ir_dim(x, start.axis)) kept.at[kept.n++] = start;
  }
  return kept;
}

// The starts as the builder takes them.
typedef struct placement {
  const ir_node *starts[IR_LIST_CAPACITY];
  ir_axes axes;
} placement;

static placement place(ir_builder *b, const expand_starts *starts) {
  placement p = {.axes.n = starts->n};
  for (int k = 0; k < starts->n; k++) {
    p.starts[k] = starts->at[k].node ? starts->at[k].node : ir_size(b, starts->at[k].size);
    p.axes.at[k] = (int8_t)starts->at[k].axis;
  }
  return p;
}

// The starts have any one shape S. The result is S ++ window, or the window alone if that is the
// same throughout.
static const ir_node *read_windows(ir_builder *b, const ir_node *x, const expand_starts *all,
                                   const ir_sizes *window) {
  if (!expect_starts(b, x, all, window)) return b->poison;
  expand_starts starts = starts_that_matter(x, all, window);
  const expr *zero = ir_int(b, 0);
  ir_sizes origin = ir_sizes_repeat(zero, window->n);
  for (int k = 0; k < starts.n; k++) {
    expand_start start = starts.at[k];
    if (!start.size) {
      placement p = place(b, &starts);
      return ir_gather(b, x, p.starts, p.axes, window);
    }
    const expr *last = expr_sub(ir_dim(x, start.axis), window->at[start.axis]);
    origin.at[start.axis] = expr_min(expr_max(start.size, zero), last);
  }
  return ir_slice(b, x, &origin, window, NULL);
}

static bool expect_scalar_starts(ir_builder *b, const expand_starts *starts) {
  for (int k = 0; k < starts->n; k++)
    if (starts->at[k].node) expect_rank(b, starts->at[k].node, 0, "a start index");
  return !ir_failed(b);
}

const ir_node *expand_dynamic_slice(ir_builder *b, const ir_node *x, const expand_starts *starts,
                                    const ir_sizes *window) {
  return expect_scalar_starts(b, starts) ? read_windows(b, x, starts, window) : b->poison;
}

const ir_node *expand_dynamic_update_slice(ir_builder *b, const ir_node *x, const ir_node *update,
                                           const expand_starts *starts) {
  const ir_sizes *window = &update->type->dims;
  if (!expect_scalar_starts(b, starts) || !expect_starts(b, x, starts, window)) return b->poison;
  expand_starts kept = starts_that_matter(x, starts, window);
  placement p = place(b, &kept);
  return ir_update_slice(b, x, update, p.starts, p.axes);
}

// Gather and scatter

// What the two share, once the dimension numbers are checked.
typedef struct index_plan {
  ir_sizes outer;       // S: the shape of the indices, less the axis of their vectors
  expand_starts starts; // each of that shape
  ir_axes kept;         // the operand's axes that a window has
  ir_axes order;        // of the result or the updates: the axes of S, and then of the window
} index_plan;

static bool expect_index_shape(ir_builder *b, int rank, const ir_node *indices,
                               const expand_index_shape *shape) {
  if (!expect_axis(b, shape->vector_axis, ir_rank(indices) + 1) ||
      !expect_axes(b, &shape->collapsed, rank, "collapsed dimensions") ||
      !expect_axes(b, &shape->indexed, rank, "indexed dimensions") ||
      !expect_axes(b, &shape->operand_batch, rank, "batching dimensions") ||
      !expect_axes(b, &shape->index_batch, ir_rank(indices), "batching dimensions") ||
      !expect_length(b, shape->index_batch.n, shape->operand_batch.n, "batching dimensions"))
    return false;
  for (int k = 0; k < shape->operand_batch.n; k++) {
    if (shape->index_batch.at[k] == shape->vector_axis ||
        ir_axes_find(&shape->collapsed, shape->operand_batch.at[k]) >= 0 ||
        ir_axes_find(&shape->indexed, shape->operand_batch.at[k]) >= 0)
      ir_fail(b, XRT_INVALID_PROGRAM, "batching dimension %d has another role too", k);
  }
  int n_kept = rank - shape->collapsed.n - shape->operand_batch.n;
  int n_outer = ir_rank(indices) - (shape->vector_axis < ir_rank(indices));
  if (n_outer + rank > IR_MAX_RANK)
    ir_fail(b, XRT_UNSUPPORTED, "the operand and the indices have more than %d dimensions together",
            IR_MAX_RANK);
  return expect_length(b, shape->window.n, n_kept, "window dimensions") &&
         expect_axes(b, &shape->window, n_outer + n_kept, "window dimensions");
}

// Entry k of every index vector.
static const ir_node *index_entry(ir_builder *b, const ir_node *indices, int vector_axis, int k,
                                  const ir_sizes *outer) {
  if (vector_axis == ir_rank(indices)) return indices;
  ir_sizes dims = indices->type->dims;
  ir_sizes starts = ir_sizes_repeat(ir_int(b, 0), dims.n);
  dims.at[vector_axis] = ir_int(b, 1);
  starts.at[vector_axis] = ir_int(b, k);
  return ir_reshape(b, ir_slice(b, indices, &starts, &dims, NULL), outer);
}

static bool plan_indexing(ir_builder *b, const ir_node *x, const ir_node *indices,
                          const expand_index_shape *shape, index_plan *plan) {
  if (!expect_index_shape(b, ir_rank(x), indices, shape)) return false;
  int vector_axis = shape->vector_axis;
  ir_axes vector = ir_axes_range(vector_axis, vector_axis + 1);
  ir_axes outer = ir_axes_except(ir_rank(indices), &vector, NULL);
  *plan = (index_plan){.outer = ir_sizes_pick(&indices->type->dims, &outer),
                       .kept = ir_axes_except(ir_rank(x), &shape->collapsed, &shape->operand_batch),
                       .order = ir_axes_except(outer.n + shape->window.n, &shape->window, NULL)};
  for (int k = 0; k < shape->window.n; k++) plan->order.at[plan->order.n++] = shape->window.at[k];

  const expr *length = outer.n < ir_rank(indices) ? ir_dim(indices, vector_axis) : ir_int(b, 1);
  ir_require_equal(b, length, ir_int(b, shape->indexed.n), "the length of an index vector");
  for (int k = 0; k < shape->indexed.n; k++) {
    const ir_node *entry = index_entry(b, indices, vector_axis, k, &plan->outer);
    plan->starts.at[plan->starts.n++] = (expand_start){shape->indexed.at[k], entry, NULL};
  }
  for (int k = 0; k < shape->operand_batch.n; k++) {
    int axis = shape->operand_batch.at[k];
    int along = ir_axes_find(&outer, shape->index_batch.at[k]);
    ir_require_equal(b, plan->outer.at[along], ir_dim(x, axis), "batching dimension %d", k);
    const ir_node *row = ir_iota(b, ir_tensor(b, XRT_I64, &plan->outer), along);
    plan->starts.at[plan->starts.n++] = (expand_start){axis, row, NULL};
  }
  return !ir_failed(b);
}

// A window of the operand's rank: `dims` along the axes `kept`, and 1 along the rest.
static ir_sizes whole_window(ir_builder *b, int rank, const ir_axes *kept, const ir_sizes *dims) {
  ir_sizes window = ir_sizes_repeat(ir_int(b, 1), rank);
  for (int k = 0; k < kept->n; k++) window.at[kept->at[k]] = dims->at[k];
  return window;
}

static ir_axes inverse(const ir_axes *order) {
  ir_axes result = {.n = order->n};
  for (int k = 0; k < order->n; k++) result.at[order->at[k]] = (int8_t)k;
  return result;
}

const ir_node *expand_gather(ir_builder *b, const ir_node *x, const ir_node *indices,
                             const ir_sizes *sizes, const expand_index_shape *shape,
                             const ir_sizes *window) {
  index_plan plan;
  if (!expect_length(b, window->n, ir_rank(x), "slice sizes") ||
      !plan_indexing(b, x, indices, shape, &plan))
    return b->poison;
  for (int k = 0; sizes && k < sizes->n && k < shape->indexed.n; k++)
    plan.starts.at[k].size = sizes->at[k];
  for (int k = 0; k < window->n; k++)
    if (ir_axes_find(&plan.kept, k) < 0 && window->at[k]->min > 1)
      ir_fail(b, XRT_INVALID_PROGRAM, "expected slice size %d to be at most 1", k);

  ir_sizes kept = ir_sizes_pick(window, &plan.kept);
  ir_sizes whole = whole_window(b, ir_rank(x), &plan.kept, &kept);
  ir_sizes dims = ir_sizes_join(&plan.outer, &kept);
  const ir_node *y = read_windows(b, x, &plan.starts, &whole);
  if (ir_rank(y) == whole.n)
    y = ir_broadcast(b, ir_reshape(b, y, &kept), &dims, ir_axes_range(plan.outer.n, dims.n));
  return ir_transpose(b, ir_reshape(b, y, &dims), inverse(&plan.order));
}

// As S ++ window.
static const ir_node *arrange_updates(ir_builder *b, const ir_node *updates, int rank,
                                      const index_plan *plan) {
  updates = ir_transpose(b, updates, plan->order);
  if (ir_failed(b)) return b->poison;
  ir_axes inner = ir_axes_range(plan->outer.n, plan->order.n);
  ir_sizes kept = ir_sizes_pick(&updates->type->dims, &inner);
  ir_sizes whole = whole_window(b, rank, &plan->kept, &kept);
  ir_sizes dims = ir_sizes_join(&plan->outer, &kept);
  updates = ir_conform(b, updates, &dims, "the updates");
  dims = ir_sizes_join(&plan->outer, &whole);
  return ir_reshape(b, updates, &dims);
}

// With empty index vectors, every update lands on the origin. The builder takes S from the starts,
// so this gives the operands a leading axis of size 1 to start along.
static void add_idle_axis(ir_builder *b, const ir_node **xs, size_t n, index_plan *plan) {
  for (size_t i = 0; i < n; i++) {
    ir_sizes dims = ir_sizes_join(&(ir_sizes){1, {ir_int(b, 1)}}, &xs[i]->type->dims);
    xs[i] = ir_reshape(b, xs[i], &dims);
  }
  for (int k = 0; k < plan->kept.n; k++) plan->kept.at[k]++;
  const ir_node *zeros = ir_splat(b, ir_tensor(b, XRT_I32, &plan->outer), 0);
  plan->starts = (expand_starts){1, {{0, zeros, NULL}}};
}

void expand_scatter(ir_builder *b, const ir_node *const *xs, const ir_node *indices,
                    const ir_node *const *updates, size_t n, const expand_index_shape *shape,
                    const ir_region *combine, const ir_node **results) {
  const ir_node **olds = arena_copy(&b->graph->arena, xs, n * sizeof *xs);
  const ir_node **news = arena_new(&b->graph->arena, const ir_node *, n);
  index_plan plan;
  for (size_t i = 0; i < n; i++) results[i] = b->poison;
  if (!n || !plan_indexing(b, xs[0], indices, shape, &plan)) return;
  if (plan.starts.n == 0 && plan.outer.n > 0) add_idle_axis(b, olds, n, &plan);
  for (size_t i = 0; i < n; i++) news[i] = arrange_updates(b, updates[i], ir_rank(olds[0]), &plan);
  placement p = place(b, &plan.starts);
  const ir_node *scatter = ir_scatter(b, olds, news, n, p.starts, p.axes, combine);
  for (size_t i = 0; i < n; i++)
    results[i] = ir_reshape(b, ir_get(b, scatter, i), &xs[i]->type->dims);
}

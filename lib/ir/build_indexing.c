// Builds gather, update_slice and scatter: the ops that move data by the values of tensors.
#include "ir/require.h"

static bool expect_starts(ir_builder *b, const ir_node *x, const ir_node *const *starts,
                          const ir_axes *axes) {
  if (!expect_axes(b, axes, ir_rank(x), "indexed axes")) return false;
  for (int k = 0; k < axes->n; k++)
    if (expect_tensor(b, starts[k], "a start index"))
      expect_class(b, ir_dtype(starts[k]), CLASS_INTEGER, "a start index");
  return !ir_failed(b);
}

// `moved` counts the elements that the op moves: with none, no window is placed.
static void require_window_fits(ir_builder *b, const ir_node *x, int axis, const expr *window,
                                const expr *moved) {
  const expr *size = ir_dim(x, axis);
  ir_require_unless_empty(b, moved, expr_sub(size, window), &(ir_sizes){2, {size, window}},
                          "expected window dimension %d to be at most {0}, got {1}", axis);
}

const ir_node *ir_gather(ir_builder *b, const ir_node *x, const ir_node *const *starts,
                         ir_axes axes, const ir_sizes *window) {
  if (!expect_tensor(b, x, "the operand") || !expect_starts(b, x, starts, &axes) ||
      !expect_length(b, window->n, ir_rank(x), "window dimensions"))
    return b->poison;
  if (axes.n == 0) {
    ir_sizes origin = ir_sizes_repeat(ir_int(b, 0), window->n);
    return ir_slice(b, x, &origin, window, NULL);
  }
  ir_nodes in = {0};
  ir_append(b, &in, &x, 1);
  ir_append(b, &in, starts, (size_t)axes.n);
  if (!ir_unify(b, in.at + 1, in.n - 1, "start index")) return b->poison;

  ir_sizes dims = ir_sizes_join(&in.at[1]->type->dims, window);
  const ir_type *type = ir_tensor(b, ir_dtype(x), &dims);
  for (int k = 0; k < window->n; k++) require_window_fits(b, x, k, window->at[k], type->count);
  ir_attrs attr = {.axes = axes};
  return ir_make(
      b, (ir_node){.op = OP_GATHER, .type = type, .n_in = in.n, .in = in.at, .attr = &attr});
}

const ir_node *ir_update_slice(ir_builder *b, const ir_node *x, const ir_node *update,
                               const ir_node *const *starts, ir_axes axes) {
  if (!expect_tensor(b, x, "the operand") ||
      !expect_element(b, update, ir_dtype(x), "the update") ||
      !expect_rank(b, update, ir_rank(x), "the update") || !expect_starts(b, x, starts, &axes))
    return b->poison;
  for (int k = 0; k < axes.n; k++) expect_rank(b, starts[k], 0, "a start index");
  for (int k = 0; k < ir_rank(x); k++)
    require_window_fits(b, x, k, ir_dim(update, k), update->type->count);
  if (ir_failed(b)) return b->poison;
  if (update->type == x->type) return update;

  ir_nodes in = {0};
  ir_append(b, &in, (const ir_node *[]){x, update}, 2);
  ir_append(b, &in, starts, (size_t)axes.n);
  ir_attrs attr = {.axes = axes};
  return ir_make(
      b,
      (ir_node){.op = OP_UPDATE_SLICE, .type = x->type, .n_in = in.n, .in = in.at, .attr = &attr});
}

// Gives the updates the shape S ++ window, where S is that of the starts.
static bool conform_updates(ir_builder *b, const ir_node *x, const ir_node **updates, size_t n,
                            const ir_node **starts, const ir_axes *axes) {
  if (axes->n == 0) {
    if (ir_rank(updates[0]) < ir_rank(x)) expect_rank(b, updates[0], ir_rank(x), "the update");
    return !ir_failed(b);
  }
  if (!ir_unify(b, starts, (size_t)axes->n, "start index") ||
      !expect_rank(b, updates[0], ir_rank(starts[0]) + ir_rank(x), "the update"))
    return false;
  ir_sizes dims = updates[0]->type->dims;
  for (int k = 0; k < ir_rank(starts[0]); k++) dims.at[k] = ir_dim(starts[0], k);
  for (size_t i = 0; i < n; i++) updates[i] = ir_conform(b, updates[i], &dims, "update");
  return !ir_failed(b);
}

const ir_node *ir_scatter(ir_builder *b, const ir_node *const *xs, const ir_node *const *updates,
                          size_t n, const ir_node *const *starts, ir_axes axes,
                          const ir_region *combine) {
  ir_nodes in = {0};
  ir_append(b, &in, xs, n);
  if (!ir_unify(b, in.at, n, "operand") || !expect_starts(b, xs[0], starts, &axes) ||
      !expect_combiner(b, combine, xs, n))
    return b->poison;
  for (size_t i = 0; i < n; i++) expect_element(b, updates[i], ir_dtype(xs[i]), "the update");
  ir_append(b, &in, updates, n);
  ir_append(b, &in, starts, (size_t)axes.n);
  if (!ir_unify(b, in.at + n, n, "update") ||
      !conform_updates(b, in.at[0], in.at + n, n, in.at + 2 * n, &axes))
    return b->poison;

  // An empty operand takes any updates, as each is out of range.
  const ir_node *x = in.at[0], *update = in.at[n];
  const expr *moved = expr_min(update->type->count, x->type->count);
  for (int k = 0; k < ir_rank(x); k++)
    require_window_fits(b, x, k, ir_dim(update, ir_rank(update) - ir_rank(x) + k), moved);
  return ir_make(b, (ir_node){.op = OP_SCATTER,
                              .type = ir_tuple_of(b, in.at, n),
                              .n_in = in.n,
                              .in = in.at,
                              .attr = &(ir_attrs){.count = (int)n, .axes = axes},
                              .n_regions = 1,
                              .regions = &combine});
}

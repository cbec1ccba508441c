// Chooses how each matrix product reads its right factor, and lays it out in register tiles.
#include "codegen/cpu/factors.h"
#include "codegen/cpu/loops.h"
#include "kernel/product.h"
#include "passes/passes.h"

enum {
  TILE_ROWS = 6,          // with two or four registers a row, it leaves room for the operands
  SIMPLE_FACTOR = 8,      // values at most: the left factor is a load, perhaps guarded or converted
  BYTES_A_ROW = 16 << 10, // of weights: a row more in a tile makes up for streaming that many
  MANY_ROWS = 32,
  LONG_BATCH_MEMBER = 128,   // rows; a shorter one stays in cache whole
  SMALL_OPERAND = 256 << 10, // bytes
  CONFLICTING_STRIDE = 1024, // bytes; rows so far apart fall into few sets of the first cache
  NARROW = 4,                // columns
  WIDE = 256,                // columns
  FEW_ROWS = 40,             // up to here, streaming a factor is quicker than packing it
  SHORTEST_DOT = 128,        // steps; a shorter one would spend its time adding up its lanes
  PANELS_TOGETHER = 4,       // are packed side by side, so that a long row is read in longer runs
};

static bool is_simple(const stage *s, const value *factor) {
  return !stage_bindings_of(s, factor).n && stage_values_of(s, factor).n <= SIMPLE_FACTOR;
}

// Data may say where the factor lies as a whole, but no more.
static bool is_one_matrix(stage *s, const value *factor) {
  binding_list bindings = stage_bindings_of(s, factor);
  vec_each (binding, bindings)
    if (stage_axes_of(s, binding->value)) return false;
  return true;
}

bool reads_only_constants(const stage *s, const value *factor) {
  value_list values = stage_values_of(s, factor);
  vec_each (v, values)
    if ((*v)->tensor && !tensor_is_fixed((*v)->tensor)) return false;
  return true;
}

// The last axis is the column. Any other along which the right factor varies counts as the batch.
static bool recognise(stage *s, product *out) {
  product_form form;
  if (!product_recognise(s, &form) || s->axes.n + s->inner.n + 2 > IR_LIST_CAPACITY) return false;
  *out = (product){.left = form.left, .right = form.right, .column = s->axes.at[s->axes.n - 1]};
  if (!form.columns.n || form.columns.at[form.columns.n - 1] != out->column ||
      !is_simple(s, out->left) || !is_one_matrix(s, out->right))
    return false;
  for (int i = 0; i < s->axes.n - 1; i++) {
    bool in_batch = stage_axes_of(s, out->right) & stage_axis_bit(s, s->axes.at[i]);
    ir_sizes *list = in_batch ? &out->batch : &out->rows;
    list->at[list->n++] = s->axes.at[i];
  }
  // With one row, packing pays only if it is done once.
  return out->rows.n || reads_only_constants(s, out->right);
}

bool cpu_is_product(stage *s) { return recognise(s, &(product){0}); }

// Few columns leave most lanes idle, as an image's colours do when it is resized. If the left
// factor serves several members of the batch, it is worth packing instead: one of its axes becomes
// the last.
static void avoid_narrow_columns(stage *s) {
  product_form form;
  if (!product_recognise(s, &form) || form.columns.n < 2 || !form.rows.n) return;
  const expr *column = s->axes.at[s->axes.n - 1], *row = form.rows.at[form.rows.n - 1];
  if (form.columns.at[form.columns.n - 1] != column || column->limit->max > NARROW ||
      plan_guess(row->limit) < MANY_ROWS || !is_simple(s, form.right) ||
      plan_guess(stage_points(row->pool, &form.columns, form.columns.n)) < MANY_ROWS)
    return;
  for (int i = 0; i < s->axes.n - 1; i++) {
    if (s->axes.at[i] != row) continue;
    s->axes.at[i] = s->axes.at[i + 1];
    s->axes.at[i + 1] = row;
  }
  s->masks = (table){.arena = s->masks.arena};
}

static bool may_read_an_empty_tensor(const stage *s, const value *factor) {
  value_list values = stage_values_of(s, factor);
  vec_each (v, values) {
    const tensor *t = (*v)->tensor;
    if (t && t->count->min <= 0 && !expr_proves_lt((*v)->index, t->count)) return true;
  }
  return false;
}

// A factor's index may hold only if the other factor's axes are not empty, as after a broadcast
// from a size that is 1 or 0. A stage that packs it lacks those axes, and so needs a guard.
static const value *guarded_by_axes(plan *p, const stage *s, const value *factor, ir_sizes axes) {
  if (!may_read_an_empty_tensor(s, factor)) return factor;
  const expr *points = stage_points(&p->graph->exprs, &axes, axes.n);
  return value_guarded(&p->values, factor, value_test(&p->values, expr_offset(points, -1)), NULL);
}

// Packed, the right factor is [batch...][panel][inner...][lane]. The last panel is padded.
static stage *make_packing(plan *p, const stage *s, const product *pr, const value *right,
                           const expr *panel, int lanes) {
  expr_pool *exprs = &p->graph->exprs;
  stage *pack = stage_new(p->arena, STAGE_MAP);
  pack->purpose = "pack";
  pack->bindings = stage_bindings_of(s, right);
  pack->axes = pr->batch;
  pack->axes.at[pack->axes.n++] = panel;
  pack->axes = ir_sizes_join(&pack->axes, &s->inner);
  const expr *lane = stage_add_axis(&pack->axes, expr_constant(exprs, lanes));
  const expr *count = stage_points(exprs, &pack->axes, pack->axes.n);
  tensor *packed = plan_add_tensor(p, (tensor){.dtype = right->dtype, .count = count});
  vec_push(p->arena, &pack->stores,
           (stage_store){packed, stage_flat_index(exprs, &pack->axes), right, NULL});

  const expr *column = expr_add(expr_scale(panel, lanes), lane);
  expr_substitution in_panels = {{.arena = p->arena}};
  expr_substitution_add(&in_panels, pr->column, column);
  pack = stage_substitute(&p->values, pack, &in_panels);
  const value *real = value_test(&p->values, expr_sub(expr_offset(pr->column->limit, -1), column));
  pack->stores.at[0].value = value_guarded(&p->values, pack->stores.at[0].value, real, NULL);
  return pack;
}

static int panel_lanes(const product *pr, const cpu_target *target) {
  int one = target->vector_bytes / (int)max_i64(dtype_of(pr->right->dtype)->bytes, 4);
  int lanes = lanes_to_hold(pr->column->limit, one * target->registers / 8);
  return (int)max_i64(lanes, one);
}

// The pack's axes are (panel, inner..., lane). They become (group, inner..., member, lane).
static stage *pack_side_by_side(plan *p, stage *pack) {
  const expr *panel = pack->axes.at[0], *together = expr_constant(panel->pool, PANELS_TOGETHER);
  const expr *groups = expr_divide_exactly(panel->limit, together);
  if (!groups || groups->min < 4) return pack;
  ir_sizes digits = {0};
  stage_add_axis(&digits, groups);
  stage_add_axis(&digits, together);
  expr_substitution split = {{.arena = p->arena}};
  expr_substitution_add(&split, panel, stage_flat_index(panel->pool, &digits));
  pack = stage_substitute(&p->values, pack, &split);
  ir_sizes *axes = &pack->axes;
  axes->at[0] = digits.at[0];
  axes->at[axes->n] = axes->at[axes->n - 1];
  axes->at[axes->n++ - 1] = digits.at[1];
  return pack;
}

// A factor such as a convolution's weights may hold the inner axes in another order, and adjacent.
// The pack then walks them as one axis in that order, along which it can load whole vectors.
static stage *pack_in_source_order(plan *p, stage *pack, const ir_sizes *inner) {
  const value *load = value_before_conversions(pack->stores.at[0].value);
  ir_sizes order;
  if (load->kind != VALUE_LOAD || inner->n < 2 || !is_dense_along(load, inner, &order)) return pack;
  const expr *step = expr_index("step", stage_points(load->index->pool, inner, inner->n));
  expr_substitution digits = {{.arena = p->arena}};
  stage_unflatten(&digits, &order, order.n, step);
  ir_sizes axes = {0};
  for (int i = 0; i < pack->axes.n; i++) {
    const expr *axis = pack->axes.at[i];
    if (axis == inner->at[0]) axes.at[axes.n++] = step;
    if (expr_substitute(&digits, axis) == axis) axes.at[axes.n++] = axis;
  }
  pack = stage_substitute(&p->values, pack, &digits);
  pack->axes = axes;
  return pack;
}

// Makes the stage's right factor the load of a panel's first lane, from `pack` if there is one.
// `stored` is the part of that factor which the panel holds.
static stage *read_by_panels(plan *p, const stage *s, const product *pr, const value *stored,
                             const stage *pack, const expr *first_column) {
  const expr *zero = expr_constant(first_column->pool, 0);
  const expr *offset =
      pack ? expr_replace(pack->stores.at[0].offset, pack->axes.at[pack->axes.n - 1], zero)
           : expr_replace(stored->index, pr->column, first_column);
  const value *panel =
      value_load(&p->values, pack ? pack->stores.at[0].tensor : stored->tensor, offset, NULL);
  stage *copy = stage_substitute(&p->values, s, &(expr_substitution){{.arena = p->arena}});
  set_factors(p, copy, pr->left, converted_alike(&p->values, pr->right, stored, panel));
  return copy;
}

// A row takes about a cycle a step, and fetching the panel about as long as four rows.
static const expr *estimate_work(const stage *s, const expr *panels, const expr *rows) {
  const expr *steps = stage_points(rows->pool, &s->inner, s->inner.n);
  int64_t epilogue = cost_of_values(stage_values_of(s, s->stores.at[0].value));
  return expr_mul(panels,
                  expr_add(expr_mul(steps, expr_offset(rows, 4)), expr_scale(rows, epilogue)));
}

// Going by rows lets the stages around a product share its tiles, as those of attention do. Going
// by panels lets each be packed just before it is used, which suits a large operand or few rows.
static bool prefers_rows(const stage *s, const product *pr, const expr *rows, double packed_bytes) {
  if (plan_guess(rows) < MANY_ROWS) return false;
  if (pr->batch.n) return !expr_is_constant(rows) || rows->value > LONG_BATCH_MEMBER;
  return packed_bytes <= SMALL_OPERAND &&
         expr_is_constant(stage_points(rows->pool, &s->inner, s->inner.n));
}

// A small factor whose rows lie close together is as quick to read where it is as it is packed.
static bool reads_well_in_place(stage *s, const product *pr, int lanes, double bytes) {
  const value *right = pr->right;
  if (right->kind != VALUE_LOAD || right->n_in || reads_only_constants(s, right) ||
      !expr_divide_exactly(pr->column->limit, expr_constant(pr->column->pool, lanes)))
    return false;
  const expr *along = stage_stride(s, right->index, pr->column);
  const expr *down = stage_stride(s, right->index, s->inner.at[s->inner.n - 1]);
  return along && expr_is(along, 1) && down && expr_is_constant(down) && bytes <= SMALL_OPERAND &&
         down->value * dtype_of(right->dtype)->bytes % CONFLICTING_STRIDE != 0;
}

// The sizes of a product, and the axes that it gets.
typedef struct layout {
  int lanes;
  const expr *panel, *row;
  ir_sizes panels;     // the batch, and the panel
  double packed_bytes; // of one member of the batch; a guess
  bool may_stream;     // at some sizes, so the panels must take a long sum in the same blocks
  expr_substitution flat;
} layout;

static layout open_layout(plan *p, const stage *s, const product *pr, const cpu_target *target) {
  expr_pool *exprs = &p->graph->exprs;
  layout l = {.lanes = panel_lanes(pr, target), .flat = {{.arena = p->arena}}};
  l.panel = expr_index("panel", expr_ceildiv(pr->column->limit, expr_constant(exprs, l.lanes)));
  l.row = expr_index("row", stage_points(exprs, &pr->rows, pr->rows.n));
  l.panels = ir_sizes_join(&pr->batch, &(ir_sizes){1, {l.panel}});
  l.packed_bytes =
      plan_guess(expr_mul(l.panel->limit, stage_points(exprs, &s->inner, s->inner.n))) * l.lanes *
      dtype_of(pr->right->dtype)->bytes;
  stage_unflatten(&l.flat, &pr->rows, pr->rows.n, l.row);
  return l;
}

static stage *finish(plan *p, const stage *s, layout *l, ir_sizes axes, stage_mapping m) {
  stage *mapped = stage_substitute(&p->values, s, &l->flat);
  m.vector = axes.at[axes.n - 1];
  m.lanes = l->lanes;
  m.tile_rows = TILE_ROWS;
  m.first_column = expr_scale(expr_substitute(&l->flat, l->panel), l->lanes);
  m.work =
      estimate_work(mapped, stage_points(l->row->pool, &l->panels, l->panels.n), l->row->limit);
  mapped->axes = axes;
  mapped->map = m;
  return mapped;
}

static stage *by_columns(plan *p, const stage *s, const product *pr, layout *l,
                         product_method how) {
  return finish(p, s, l, ir_sizes_join(&l->panels, &(ir_sizes){2, {l->row, pr->column}}),
                (stage_mapping){.major_axes = l->panels.n,
                                .major_grain = 1,
                                .major_width = l->lanes,
                                .minor = l->row,
                                .minor_grain = TILE_ROWS,
                                .minor_width = pr->batch.n == 0 && how != PRODUCT_BY_STREAMING,
                                .method = how});
}

static stage *by_rows(plan *p, const stage *s, const product *pr, layout *l, ir_sizes axes) {
  return finish(p, s, l, axes,
                (stage_mapping){.major_axes = axes.n - 2,
                                .major_grain = TILE_ROWS,
                                .major_width = 1,
                                .minor = axes.at[axes.n - 2],
                                .minor_grain = 1,
                                .minor_width = l->lanes,
                                .ample_rows = 1,
                                .keeps_rows = true,
                                .method = pr->method});
}

static stage *by_constant_panels(plan *p, const stage *s, const product *pr, layout *l,
                                 const tensor *packed) {
  const expr *panel = expr_index("panel", stage_points(l->row->pool, &l->panels, l->panels.n));
  stage_unflatten(&l->flat, &l->panels, l->panels.n, panel);
  stage *mapped = by_rows(p, s, pr, l, (ir_sizes){3, {l->row, panel, pr->column}});
  mapped->map.ample_rows += tensor_bytes(packed)->value / BYTES_A_ROW;
  return mapped;
}

// Large weights that are decoded from bytes would take several times their memory if they were
// kept.
static bool is_packed_at_each_call(const stage *s, const product *pr, const layout *l) {
  const value *load = is_decoded(pr->right) ? main_load(s, pr->right) : NULL;
  return load && dtype_of(load->dtype)->bytes == 1 && l->packed_bytes > SMALL_OPERAND;
}

// Attention's products must go by rows, to share a kernel. One of their sizes is that of a head.
static bool may_leave_its_kernel(const stage *s, const product *pr, const layout *l) {
  const expr *steps = stage_points(l->row->pool, &s->inner, s->inner.n);
  return expr_is_constant(pr->column->limit) && expr_is_constant(steps) &&
         min_i64(pr->column->limit->value, steps->value) > WIDE;
}

// Whether the factor may be too large for the cache, and would have to be packed at each use.
static bool is_costly_to_pack(const stage *s, const product *pr, const layout *l, int loop_depth) {
  bool may_be_large = l->packed_bytes > SMALL_OPERAND || !expr_is_constant(pr->column->limit);
  if ((pr->batch.n && !may_leave_its_kernel(s, pr, l)) || !may_be_large ||
      !dtype_is(pr->right->dtype, CLASS_FLOAT))
    return false;
  if (is_packed_at_each_call(s, pr, l)) return true;
  value_list values = stage_values_of(s, pr->right);
  vec_each (v, values) {
    const tensor *t = (*v)->tensor;
    if (t && !tensor_is_fixed(t) && t->loop_depth >= loop_depth) return true;
  }
  return false;
}

// Whether it is cheaper to lay the left factor out as the right one lies than the reverse.
static bool has_smaller_left_factor(const product *pr, const expr *rows) {
  double columns = plan_guess(pr->column->limit);
  return columns >= WIDE && plan_guess(rows) <= columns * (expr_is_constant(rows) ? 0.5 : 16);
}

// The order of such a sum differs from a panel's, so the size of a call has no say in this choice.
// Gives the stage one inner axis, along which both factors are adjacent, or returns false.
static bool arrange_dots(plan *p, stage **s, product *pr, const expr *rows, stage_list *before) {
  const expr *length = stage_points(rows->pool, &(*s)->inner, (*s)->inner.n);
  const value *load = value_before_conversions(pr->right);
  ir_sizes order;
  if (pr->batch.n || pr->right->dtype != XRT_F32 || !expr_is_constant(length) ||
      length->value < SHORTEST_DOT || length->value % DOT_GRAIN != 0 || load->kind != VALUE_LOAD ||
      load->n_in || !is_dense_along(load, &(*s)->inner, &order))
    return false;
  if (order.n == 1 && is_adjacent_along(*s, pr->left, order.at[0])) return true;
  if (!has_smaller_left_factor(pr, rows)) return false;
  pack_left_factor(p, s, pr, &order, before);
  return true;
}

static stage *map_by_panels(plan *p, stage *s, const product *pr, layout *l, stage_list *before) {
  ir_sizes inner = s->inner;
  const value *stored = part_to_pack(s, pr);
  stage *pack = reads_well_in_place(s, pr, l->lanes, l->packed_bytes)
                    ? NULL
                    : make_packing(p, s, pr, stored, l->panel, l->lanes);
  if (pack) pack->stays_in_call = is_packed_at_each_call(s, pr, l);
  s = read_by_panels(p, s, pr, stored, pack, expr_scale(l->panel, l->lanes));
  stage *merged = merge_inner_axes(p, s); // the factor's own layout no longer stands in the way
  if (!l->may_stream || !axis_to_block(merged)) s = merged;
  if (pack && plan_can_prepare(pack)) {
    s = by_constant_panels(p, s, pr, l, pack->stores.at[0].tensor);
  } else if (prefers_rows(s, pr, l->row->limit, l->packed_bytes)) {
    s = by_rows(p, s, pr, l,
                ir_sizes_join(&pr->batch, &(ir_sizes){3, {l->row, l->panel, pr->column}}));
  } else {
    s = by_columns(p, s, pr, l, pr->method);
    if (pack && pr->batch.n == 0) pack = pack_side_by_side(p, pack);
  }
  if (pack) vec_push(p->arena, before, pack_in_source_order(p, pack, &inner));
  return s;
}

// Both ways are compiled, and the number of rows picks one at the call.
static stage *map_either_way(plan *p, stage *s, const product *pr, layout *l, stage_list *before) {
  const expr *spare = expr_sub(expr_constant(l->row->pool, FEW_ROWS), l->row->limit);
  l->may_stream = true;
  if (spare->max < 0) return map_by_panels(p, s, pr, l, before);
  stage *streaming = by_columns(p, s, pr, l, PRODUCT_BY_STREAMING);
  if (spare->min >= 0) return streaming;
  streaming->map.when = spare;
  vec_push(p->arena, before, streaming);
  s = map_by_panels(p, s, pr, l, before);
  s->map.when = before->at[before->n - 1]->map.when =
      expr_sub(expr_constant(spare->pool, -1), spare);
  return s;
}

bool cpu_map_product(plan *p, const cpu_target *target, int loop_depth, bool zeros, stage **s,
                     stage_list *before) {
  product pr;
  if (!recognise(*s, &pr)) return false;
  avoid_narrow_columns(*s);
  if (!recognise(*s, &pr)) return false;
  pr.left = guarded_by_axes(p, *s, pr.left, (ir_sizes){1, {pr.column}});
  pr.right = guarded_by_axes(p, *s, pr.right, pr.rows);
  set_factors(p, *s, pr.left, pr.right); // the emitters know the two by their order
  pair_steps(p, target, s, &pr, before);
  widen_left_factor(p, *s, &pr, before);
  layout l = open_layout(p, *s, &pr, target);
  bool costly = pr.method == PRODUCT_BY_PANELS && is_costly_to_pack(*s, &pr, &l, loop_depth);
  if (costly && arrange_dots(p, s, &pr, l.row->limit, before)) {
    *s = by_columns(p, *s, &pr, &l, PRODUCT_BY_DOTS);
  } else if (costly && l.packed_bytes > SMALL_OPERAND &&
             can_stream_along(*s, pr.right, pr.column)) {
    *s = map_either_way(p, *s, &pr, &l, before);
  } else {
    zeros = zeros && prefers_rows(*s, &pr, l.row->limit, l.packed_bytes) &&
            check_right_is_finite(p, *s, &pr, before);
    *s = map_by_panels(p, *s, &pr, &l, before);
    (*s)->map.expects_zeros = zeros;
  }
  return true;
}

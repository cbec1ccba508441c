// Lays matrix products out in register tiles, over panels of the right factor.
#include "codegen/cpu/map.h"

#include "kernel/product.h"

enum {
  TILE_ROWS = 6,          // with two or four registers a row, it leaves room for the operands
  SIMPLE_FACTOR = 8,      // values at most: the left factor is a load, perhaps guarded or converted
  BYTES_A_ROW = 16 << 10, // of weights: a row more in a tile makes up for streaming that many
  MANY_ROWS = 32,
  LONG_BATCH_MEMBER = 128,   // rows; a shorter one stays in cache whole
  SMALL_OPERAND = 256 << 10, // bytes
  CONFLICTING_STRIDE = 1024, // bytes; rows so far apart fall into few sets of the first cache
  PANELS_TOGETHER = 4,       // are packed side by side, so that a long row is read in longer runs
};

typedef struct product {
  const value *left, *right; // `right` varies along the columns, and `left` does not
  const expr *column;
  ir_sizes batch, rows;
} product;

static bool is_simple(const stage *s, const value *factor, size_t most) {
  value_list values = stage_values_of(s, factor);
  vec_each (v, values)
    vec_each (binding, s->bindings)
      if (binding->value == *v) return false;
  return values.n <= most;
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
      !is_simple(s, out->left, SIMPLE_FACTOR) || !is_simple(s, out->right, SIZE_MAX))
    return false;
  for (int i = 0; i < s->axes.n - 1; i++) {
    bool in_batch = stage_axes_of(s, out->right) & stage_axis_bit(s, s->axes.at[i]);
    ir_sizes *list = in_batch ? &out->batch : &out->rows;
    list->at[list->n++] = s->axes.at[i];
  }
  // With one row, packing pays only if it is done once.
  return out->rows.n || reads_only_constants(s, out->right);
}

// Packed, the right factor is [batch...][panel][inner...][lane]. The last panel is padded.
static stage *make_packing(plan *p, const stage *s, const product *pr, const expr *panel,
                           int lanes) {
  expr_pool *exprs = &p->graph->exprs;
  stage *pack = stage_new(p->arena, STAGE_MAP);
  pack->purpose = "pack";
  pack->axes = pr->batch;
  pack->axes.at[pack->axes.n++] = panel;
  pack->axes = ir_sizes_join(&pack->axes, &s->inner);
  const expr *lane = stage_add_axis(&pack->axes, expr_constant(exprs, lanes));
  const expr *count = stage_points(exprs, &pack->axes, pack->axes.n);
  tensor *packed = plan_add_tensor(p, (tensor){.dtype = pr->right->dtype, .count = count});
  vec_push(p->arena, &pack->stores,
           (stage_store){packed, stage_flat_index(exprs, &pack->axes), pr->right, NULL});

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

// Makes the stage's right factor the load of a panel's first lane, from `pack` if there is one.
static void read_by_panels(plan *p, stage *s, const product *pr, const stage *pack,
                           const expr *first_column) {
  const expr *zero = expr_constant(first_column->pool, 0);
  const expr *offset =
      pack ? expr_replace(pack->stores.at[0].offset, pack->axes.at[pack->axes.n - 1], zero)
           : expr_replace(pr->right->index, pr->column, first_column);
  tensor *panels = pack ? pack->stores.at[0].tensor : pr->right->tensor;
  stage_state *sum = &s->states.at[0];
  sum->next = value_ternary(&p->values, OP_FMA, pr->left,
                            value_load(&p->values, panels, offset, NULL), sum->next->in[2]);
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
  if (right->kind != VALUE_LOAD || right->n_in || tensor_is_fixed(right->tensor) ||
      !expr_divide_exactly(pr->column->limit, expr_constant(pr->column->pool, lanes)))
    return false;
  const expr *along = stage_stride(s, right->index, pr->column);
  const expr *down = stage_stride(s, right->index, s->inner.at[s->inner.n - 1]);
  return along && expr_is(along, 1) && down && expr_is_constant(down) && bytes <= SMALL_OPERAND &&
         down->value * dtype_of(right->dtype)->bytes % CONFLICTING_STRIDE != 0;
}

bool cpu_map_product(plan *p, const cpu_target *target, stage **s, stage **packing) {
  product pr;
  *packing = NULL;
  if (!recognise(*s, &pr)) return false;
  expr_pool *exprs = &p->graph->exprs;
  int lanes = panel_lanes(&pr, target);
  const expr *panel =
      expr_index("panel", expr_ceildiv(pr.column->limit, expr_constant(exprs, lanes)));
  const expr *row = expr_index("row", stage_points(exprs, &pr.rows, pr.rows.n));
  ir_sizes panels = ir_sizes_join(&pr.batch, &(ir_sizes){1, {panel}});
  const expr *all_panels = stage_points(exprs, &panels, panels.n);
  const expr *steps = stage_points(exprs, &(*s)->inner, (*s)->inner.n);
  double packed_bytes =
      plan_guess(panel->limit) * plan_guess(steps) * lanes * dtype_of(pr.right->dtype)->bytes;
  stage *pack = reads_well_in_place(*s, &pr, lanes, packed_bytes)
                    ? NULL
                    : make_packing(p, *s, &pr, panel, lanes);
  read_by_panels(p, *s, &pr, pack, expr_scale(panel, lanes));

  expr_substitution flat = {{.arena = p->arena}};
  stage_unflatten(&flat, &pr.rows, pr.rows.n, row);
  ir_sizes axes = ir_sizes_join(&panels, &(ir_sizes){2, {row, pr.column}});
  stage_mapping m = {.major_axes = panels.n,
                     .major_grain = 1,
                     .major_width = lanes,
                     .minor = row,
                     .minor_grain = TILE_ROWS,
                     .minor_width = pr.batch.n == 0};

  stage_mapping by_rows = {.major_axes = 1,
                           .major_grain = TILE_ROWS,
                           .major_width = 1,
                           .minor_grain = 1,
                           .minor_width = lanes,
                           .ample_rows = 1,
                           .keeps_rows = true};
  if (pack && plan_can_prepare(pack)) {
    axes = (ir_sizes){3, {row, expr_index("panel", all_panels), pr.column}};
    stage_unflatten(&flat, &panels, panels.n, axes.at[1]);
    m = by_rows;
    m.ample_rows += tensor_bytes(pack->stores.at[0].tensor)->value / BYTES_A_ROW;
  } else if (prefers_rows(*s, &pr, row->limit, packed_bytes)) {
    axes = ir_sizes_join(&pr.batch, &(ir_sizes){3, {row, panel, pr.column}});
    m = by_rows;
    m.major_axes += pr.batch.n;
  } else if (pack && pr.batch.n == 0) {
    pack = pack_side_by_side(p, pack);
  }
  *s = stage_substitute(&p->values, *s, &flat);
  if (m.keeps_rows) m.minor = axes.at[axes.n - 2];
  m.vector = pr.column;
  m.lanes = lanes;
  m.tile_rows = TILE_ROWS;
  m.first_column = expr_scale(expr_substitute(&flat, panel), lanes);
  m.work = estimate_work(*s, all_panels, row->limit);
  (*s)->axes = axes;
  (*s)->map = m;
  *packing = pack;
  return true;
}

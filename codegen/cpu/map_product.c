// Finds the matrix products among the folds, by which axes each factor depends on. A convolution
// is one too: its rows are pixels, and its left factor has another index expression.
#include "codegen/cpu/map.h"

enum {
  TILE_ROWS = 6,     // with two or four registers a row, it leaves room for the operands
  SIMPLE_FACTOR = 8, // values at most: a factor is a load, perhaps guarded or converted
  AMPLE_ROWS = 96,   // to make up for streaming the weights from the last cache
  AMPLE_PANELS = 4,  // and the same for streaming the rows
};

typedef struct product {
  const value *left, *right; // `right` varies along the columns, and `left` does not
  const expr *column;
  ir_sizes batch, rows;
} product;

static bool is_simple(const stage *s, const value *factor) {
  value_list values = stage_values_of(s, factor);
  vec_each (v, values)
    vec_each (binding, s->bindings)
      if (binding->value == *v) return false;
  return values.n <= SIMPLE_FACTOR;
}

static bool is_fixed(const stage *s, const value *factor) {
  value_list values = stage_values_of(s, factor);
  vec_each (v, values)
    if ((*v)->tensor && !tensor_is_fixed((*v)->tensor)) return false;
  return true;
}

static bool recognise(stage *s, product *out) {
  if (s->kind != STAGE_FOLD || s->monoid != OP_ADD || !s->axes.n || !s->inner.n) return false;
  const value *next = s->states.at[0].next;
  if (next->op != OP_FMA || s->axes.n + s->inner.n + 2 > IR_LIST_CAPACITY) return false;
  *out = (product){.column = s->axes.at[s->axes.n - 1]};
  uint64_t column = stage_axis_bit(s, out->column);
  bool swapped = stage_axes_of(s, next->in[0]) & column;
  out->left = next->in[swapped];
  out->right = next->in[!swapped];
  uint64_t left = stage_axes_of(s, out->left), right = stage_axes_of(s, out->right);
  if ((left & column) || !(right & column) || !is_simple(s, out->left) || !is_simple(s, out->right))
    return false;
  for (int i = 0; i < s->axes.n - 1; i++) {
    ir_sizes *list = right & stage_axis_bit(s, s->axes.at[i]) ? &out->batch : &out->rows;
    list->at[list->n++] = s->axes.at[i];
  }
  // With one row, packing pays only if it is done once.
  return out->rows.n || is_fixed(s, out->right);
}

static const value *with_guard(value_pool *pool, const value *v, const value *guard) {
  if (v->kind == VALUE_LOAD)
    return value_load(pool, v->tensor, v->index, value_both(pool, v->in[0], guard));
  value copy = *v;
  for (size_t i = 0; i < v->n_in; i++) copy.in[i] = with_guard(pool, v->in[i], guard);
  return value_make(pool, copy);
}

// Packed, the right factor is [batch...][panel][inner...][lane]. The last panel is padded.
static stage *make_packing(plan *p, const stage *s, const product *pr, const expr *panel,
                           int lanes) {
  expr_pool *exprs = &p->graph->exprs;
  stage *pack = stage_new(p->arena, STAGE_MAP);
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
  pack->stores.at[0].value = with_guard(&p->values, pack->stores.at[0].value, real);
  return pack;
}

static int panel_lanes(const product *pr, const cpu_target *target) {
  int one = target->vector_bytes / (int)max_i64(dtype_of(pr->right->dtype)->bytes, 4);
  int lanes = lanes_to_hold(pr->column->limit, one * target->registers / 8);
  return (int)max_i64(lanes, one);
}

stage *cpu_map_product(plan *p, const cpu_target *target, stage **s) {
  product pr;
  if (!recognise(*s, &pr)) return NULL;
  expr_pool *exprs = &p->graph->exprs;
  int lanes = panel_lanes(&pr, target);
  const expr *panel =
      expr_index("panel", expr_ceildiv(pr.column->limit, expr_constant(exprs, lanes)));
  const expr *row = expr_index("row", stage_points(exprs, &pr.rows, pr.rows.n));
  stage *pack = make_packing(p, *s, &pr, panel, lanes);

  expr_substitution flat_rows = {{.arena = p->arena}};
  stage_unflatten(&flat_rows, &pr.rows, pr.rows.n, row);
  const stage_store *packed = &pack->stores.at[0];
  const expr *first_lane =
      expr_replace(packed->offset, pack->axes.at[pack->axes.n - 1], expr_constant(exprs, 0));
  stage_state *sum = &(*s)->states.at[0];
  sum->next =
      value_ternary(&p->values, OP_FMA, pr.left,
                    value_load(&p->values, packed->tensor, first_lane, NULL), sum->next->in[2]);
  stage *tiled = *s = stage_substitute(&p->values, *s, &flat_rows);

  stage_mapping *m = &tiled->map;
  if (pr.batch.n == 0 && plan_can_prepare(pack)) {
    tiled->axes = (ir_sizes){3, {row, panel, pr.column}};
    *m = (stage_mapping){.major_axes = 1,
                         .major_grain = TILE_ROWS,
                         .major_width = 1,
                         .minor = panel,
                         .minor_grain = 1,
                         .minor_width = lanes,
                         .ample_rows = AMPLE_ROWS,
                         .keeps_rows = true};
  } else {
    tiled->axes = ir_sizes_join(&pr.batch, &(ir_sizes){3, {panel, row, pr.column}});
    *m = (stage_mapping){.major_axes = pr.batch.n + 1,
                         .major_grain = 1,
                         .major_width = lanes,
                         .minor = row,
                         .minor_grain = TILE_ROWS,
                         .minor_width = pr.batch.n == 0,
                         .ample_rows = pr.batch.n ? 1 : AMPLE_PANELS};
  }
  m->vector = pr.column;
  m->lanes = lanes;
  m->tile_rows = TILE_ROWS;
  // A row takes about a cycle a step, and fetching the panel about as long as four rows.
  const expr *steps = expr_floordiv(packed->tensor->count, expr_constant(exprs, lanes));
  const expr *panels = expr_mul(stage_points(exprs, &pr.batch, pr.batch.n), panel->limit);
  int64_t epilogue = cost_of_values(stage_values_of(tiled, tiled->stores.at[0].value));
  m->work = expr_add(expr_mul(steps, expr_offset(row->limit, 4)),
                     expr_scale(expr_mul(panels, row->limit), epilogue));
  return pack;
}

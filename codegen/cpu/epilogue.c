#include "codegen/cpu/epilogue.h"

// `context` is the cell's sums, placed so that a column indexes them.
static void finish_vector(body *b, void *context) {
  cg_value column = body_index(b, b->stage->map.vector);
  cg_value sum = cg_load(b->g, *(const cg_array *)context, column, b->lanes, (cg_value){0});
  body_store(body_with_states(b, &sum));
}

static int epilogue_lanes(const stage *s, const cpu_target *target) {
  return (int)min_i64(s->map.lanes, target->vector_bytes / 2);
}

void store_sums(body *b, cg_array sums, range columns, const cpu_target *target) {
  const stage_mapping *m = &b->stage->map;
  sums = cg_advance(b->g, sums, cg_unary(b->g, OP_NEG, columns.begin));
  for_vectors(b, columns, expr_constant(m->vector->pool, m->lanes),
              epilogue_lanes(b->stage, target), false, finish_vector, &sums);
}

static bool has_whole_panels(const stage_mapping *m) {
  return expr_divide_exactly(m->vector->limit, expr_constant(m->vector->pool, m->lanes)) != NULL;
}

range columns_of_panel(body *b) {
  const stage_mapping *m = &b->stage->map;
  cg_value first = body_index(b, m->first_column),
           end = cg_add(b->g, first, cg_i64(b->g, m->lanes));
  if (!has_whole_panels(m)) end = cg_min(b->g, end, body_index(b, m->vector->limit));
  return (range){first, end};
}

// Row and panel move by steps that the loop does not change, so each address costs one addition.
void store_tile(body *b, const summed_tile *t, const cpu_target *target) {
  cg *g = b->g;
  const stage_mapping *m = &b->stage->map;
  cg_loop cell = cg_for(g, cg_i64(g, 0), t->count, cg_i64(g, 1));
  cg_value down = cell.i;
  if (t->is_wide.ref) {
    b = body_at(b, t->panel, cg_fma(g, cell.i, t->is_wide, t->first_panel));
    down = cg_mul(g, cell.i, cg_sub(g, cg_i64(g, 1), t->is_wide));
  }
  b = body_at(b, t->row, cg_add(g, t->first_row, down));
  cg_array sums = cg_advance(g, t->sums, cg_mul(g, cell.i, cg_i64(g, m->lanes)));
  range columns = columns_of_panel(b);
  // A loop along the cell, though it ran once, would take more instructions than a light epilogue.
  if (epilogue_lanes(b->stage, target) == m->lanes && has_whole_panels(m)) {
    sums = cg_advance(g, sums, cg_unary(g, OP_NEG, columns.begin));
    finish_vector(at_vector(b, columns.begin, m->lanes), &sums);
  } else {
    store_sums(b, sums, columns, target);
  }
  cg_end_for(g, cell);
}

// Whether the epilogue reads a stretch of each row from memory that may be far away.
static bool is_worth_fetching(stage *s, const expr *row, const value *v) {
  if (v->kind != VALUE_LOAD || v->n_in || tensor_find(v->tensor)->is_local ||
      tensor_is_fixed(v->tensor) || !(stage_axes_of(s, v) & stage_axis_bit(s, row)))
    return false;
  const expr *along = stage_stride(s, v->index, s->map.vector);
  return along && expr_is(along, 1);
}

// Those lines lie a row apart, where no prefetcher looks.
void fetch_for_epilogue(body *b, const expr *row, range rows) {
  cg *g = b->g;
  stage *s = b->stage;
  value_list values = stage_values_of(s, s->stores.at[0].value), loads = {0};
  vec_each (v, values)
    if (is_worth_fetching(s, row, *v)) vec_push(b->arena, &loads, *v);
  if (!loads.n) return;
  b = body_at(b, s->map.vector, body_index(body_fork(b), s->map.first_column));
  cg_loop each = cg_for(g, rows.begin, rows.end, cg_i64(g, 1));
  b = body_at(b, row, each.i);
  vec_each (load, loads) {
    tensor *t = (*load)->tensor;
    cg_value first = body_index(b, (*load)->index);
    for (int lane = 0; lane < s->map.lanes; lane += CACHE_LINE / dtype_of(t->dtype)->bytes)
      cg_prefetch(g, body_tensor(b, t), cg_add(g, first, cg_i64(g, lane)));
  }
  cg_end_for(g, each);
}

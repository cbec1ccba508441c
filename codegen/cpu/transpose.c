// Maps that read a tensor across its rows. Such a map goes tile by tile: it loads the tile along
// the axis that is adjacent in memory, and turns it over in registers.
#include "codegen/cpu/loops.h"
#include "codegen/cpu/map.h"

typedef struct band {
  const expr *across;
  range rows;
  value_list loads; // those that are turned over
} band;

// Swaps the off-diagonal blocks of each size in turn.
static void turn_over(cg *g, cg_value *square, int lanes) {
  for (int block = lanes / 2; block > 0; block /= 2) {
    int low[CG_MAX_LANES], high[CG_MAX_LANES];
    for (int lane = 0; lane < lanes; lane++) {
      low[lane] = lane & block ? lanes + lane - block : lane;
      high[lane] = lane & block ? lanes + lane : lane + block;
    }
    for (int i = 0; i < lanes; i++) {
      if (i & block) continue;
      cg_value x = square[i], y = square[i + block];
      square[i] = cg_mix_lanes(g, x, y, low);
      square[i + block] = cg_mix_lanes(g, x, y, high);
    }
  }
}

// Returns the tile of `load`, row by row.
static cg_array load_tile(body *b, const band *t, const value *load) {
  cg *g = b->g;
  const expr *column = b->vector;
  int lanes = b->lanes;
  cg_array tile = cg_stack_array(g, load->dtype, (int)b->stage->map.major_grain * lanes);
  cg_loop part = cg_for(g, t->rows.begin, t->rows.end, cg_i64(g, lanes));
  b = body_at(b, t->across, part.i);
  cg_value square[CG_MAX_LANES], first_column = body_index(b, column);
  for (int i = 0; i < lanes; i++) {
    body *down = body_at(b, column, cg_add(g, first_column, cg_i64(g, i)));
    down->vector = t->across;
    square[i] = body_value(down, load);
  }
  turn_over(g, square, lanes);
  cg_array rows =
      cg_advance(g, tile, cg_mul(g, cg_sub(g, part.i, t->rows.begin), cg_i64(g, lanes)));
  for (int i = 0; i < lanes; i++)
    cg_store(g, rows, cg_i64(g, (int64_t)i * lanes), square[i], (cg_value){0});
  cg_end_for(g, part);
  return tile;
}

static void emit_tile(body *b, void *context) {
  cg *g = b->g;
  const band *t = context;
  size_t turned = b->lanes == b->stage->map.lanes && !b->mask.ref ? t->loads.n : 0;
  cg_array *tiles = arena_new(b->arena, cg_array, turned);
  for (size_t i = 0; i < turned; i++) tiles[i] = load_tile(b, t, t->loads.at[i]);
  cg_loop row = cg_for(g, t->rows.begin, t->rows.end, cg_i64(g, 1));
  b = body_at(b, t->across, row.i);
  cg_value offset = cg_mul(g, cg_sub(g, row.i, t->rows.begin), cg_i64(g, b->lanes));
  for (size_t i = 0; i < turned; i++)
    body_define(b, t->loads.at[i], cg_load(g, tiles[i], offset, b->lanes, (cg_value){0}));
  body_store(b);
  cg_end_for(g, row);
}

range emit_transposing_bands(body *b, range rows, const range *minor) {
  cg *g = b->g;
  const stage_mapping *m = &b->stage->map;
  band t = {m->across, rows, loads_across(b->stage, m->vector, m->across)};
  cg_value left = cg_and(g, cg_sub(g, rows.end, rows.begin), cg_i64(g, m->major_grain - 1));
  rows.begin = cg_sub(g, rows.end, left);
  cg_loop each = cg_for(g, t.rows.begin, rows.begin, cg_i64(g, m->major_grain));
  t.rows = (range){each.i, cg_add(g, each.i, each.step)};
  for_row(body_fork(b), minor, emit_tile, &t);
  cg_end_for(g, each);
  return rows;
}

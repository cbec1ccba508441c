// Matrix products. A block of rows stays in the second cache while the packed panels stream past
// it. Each tile is summed in registers along the inner axes, in a fixed order, so an element's bits
// do not depend on how the product is cut up.
#include "codegen/cpu/epilogue.h"
#include "codegen/cpu/map.h"
#include "codegen/shared/pairs.h"

enum {
  BLOCK_BYTES = 192 << 10,
  SHORT_TILE = 4, // rows; fewer would be no faster, as each sum waits for its last step
  WIDE_TILE = 4,  // panels, for a single row: the same number of independent sums
  MOST_CELLS = 8,
  UNROLLED = 4, // steps
};

typedef struct product {
  const expr *row, *panel;
  bool rows_first; // see cpu_map_product
  range minor;
  const cpu_target *target;
  bool is_masked;      // its epilogue hides some of the sums
  cg_array sums;       // of the tile, cell by cell
  cg_variable fetched; // the offset in the weights that fetch_ahead has come to
  cg_value fetch_pace; // elements a step
} product;

// A tile is a list of cells, each one row of one panel.
typedef struct tile {
  const product *product;
  body *cells[MOST_CELLS]; // each bound to its row and its panel
  int count;
  bool is_wide; // its cells share their row, and not their panel
  cg_variable sums[MOST_CELLS];
} tile;

static const value *packed_load(const stage *s) {
  return value_before_conversions(s->states.at[0].next->in[1]);
}

static const expr *last_step(const stage *s) { return s->inner.at[s->inner.n - 1]; }

// A bf16 is the upper half of an f32, so a shift widens the even lanes of a panel and a mask the
// odd ones. The tile keeps its sums in that order.
static bool has_even_lanes_first(const stage *s) {
  return packed_load(s)->dtype == XRT_BF16 && s->states.at[0].next->in[1]->dtype == XRT_F32 &&
         s->states.at[0].next->in[1]->in[0] == packed_load(s);
}

static cg_value load_even_lanes_first(body *b, const value *packed) {
  cg *g = b->g;
  cg_array words = address_in_loop(b, packed, last_step(b->stage));
  words.dtype = XRT_U32;
  cg_value x = cg_load(g, words, cg_i64(g, 0), b->stage->map.lanes / 2, (cg_value){0});
  cg_value even = cg_binary(g, OP_SHL, x, cg_int(g, XRT_U32, 16));
  cg_value odd = cg_and(g, x, cg_scalar(g, XRT_U32, 0xffff0000));
  return cg_bitcast(g, cg_join_lanes(g, even, odd), XRT_F32);
}

static cg_value in_order_of_columns(cg *g, cg_value x) {
  int picks[CG_MAX_LANES];
  for (int lane = 0; lane < x.lanes; lane++) picks[lane] = lane / 2 + lane % 2 * (x.lanes / 2);
  return cg_mix_lanes(g, x, x, picks);
}

static cg_value load_panel(body *b) {
  const value *packed = packed_load(b->stage);
  if (has_even_lanes_first(b->stage)) return load_even_lanes_first(b, packed);
  return factor_in_loop(b, b->stage->states.at[0].next->in[1], last_step(b->stage),
                        b->stage->map.lanes);
}

// Weights come from far away. Were they fetched as they are needed, a panel's first tile would wait
// for memory, and memory would then idle through the other tiles. So all the tiles of a panel fetch
// the next one between them, at an even pace.
static void fetch_ahead(body *b, const product *p, int steps) {
  cg *g = b->g;
  const value *packed = packed_load(b->stage);
  cg_value next = cg_get(g, p->fetched);
  int line = CACHE_LINE / dtype_of(packed->dtype)->bytes;
  for (int at = 0; at < b->stage->map.lanes * ((steps + 1) / 2); at += line)
    cg_prefetch(g, body_tensor(b, packed->tensor), cg_add(g, next, cg_i64(g, at)));
  cg_set(g, p->fetched, cg_fma(g, p->fetch_pace, cg_i64(g, steps), next));
}

// `step` has the inner axes bound, and each cell the others.
static void add_step(body *step, const tile *t) {
  const stage *s = step->stage;
  const value *factor = s->states.at[0].next->in[0];
  bool pairs = s->map.method == PRODUCT_BY_PAIRS;
  cg_value left = {0}, right = {0};
  for (int i = 0; i < t->count; i++) {
    body *b = body_fork(t->cells[i]);
    for (int k = 0; k < s->inner.n; k++)
      b->axes[IR_LIST_CAPACITY + k] = step->axes[IR_LIST_CAPACITY + k];
    if (i == 0 || t->is_wide) right = load_panel(b);
    if (i == 0 || !t->is_wide) left = factor_in_loop(b, factor, last_step(s), pairs ? 2 : 1);
    cg_value sum = cg_get(b->g, t->sums[i]);
    cg_set(b->g, t->sums[i], (pairs ? cg_add_pair_products : cg_fma)(b->g, left, right, sum));
  }
}

// Counting and fetching take a sixth of a full tile's instructions, which shows where two threads
// share a core.
static void add_steps(body *b, void *context) {
  const tile *t = context;
  const expr *step = last_step(b->stage);
  bool is_full = t->count == b->stage->map.tile_rows && step != b->blocked;
  int count =
      is_full && expr_is_constant(step->limit) && step->limit->value % UNROLLED == 0 ? UNROLLED : 1;
  range steps = whole_range(b, step);
  cg_loop each = cg_for(b->g, steps.begin, steps.end, cg_i64(b->g, count));
  if (packed_load(b->stage)->tensor->kind == TENSOR_PREPARED && !t->is_wide)
    fetch_ahead(b, t->product, count);
  for (int i = 0; i < count; i++)
    add_step(body_at(b, step, cg_add(b->g, each.i, cg_i64(b->g, i))), t);
  cg_end_hot_for(b->g, each);
}

static cg_value start_of_sum(body *b) {
  return cg_splat(b->g, body_value(b, b->stage->states.at[0].start), b->stage->map.lanes);
}

static cg_array sums_of_cell(const body *b, const tile *t, int cell) {
  return cg_advance(b->g, t->product->sums, cg_i64(b->g, (int64_t)cell * b->stage->map.lanes));
}

static void sum_block(body *b, void *context) {
  cg *g = b->g;
  tile *t = context;
  cg_value zero = cg_i64(g, 0), all = {0};
  for (int i = 0; i < t->count; i++) t->sums[i] = cg_declare(g, start_of_sum(b));
  for_axes(b, &b->stage->inner, 0, b->stage->inner.n - 1, add_steps, t);
  for (int i = 0; i < t->count; i++) {
    cg_value sum = cg_get(g, t->sums[i]);
    if (has_even_lanes_first(b->stage)) sum = in_order_of_columns(g, sum);
    if (b->blocked) sum = cg_add(g, cg_load(g, sums_of_cell(b, t, i), zero, sum.lanes, all), sum);
    cg_store(g, sums_of_cell(b, t, i), zero, sum, all);
  }
}

// The cells step along `axis` through `r`. Those past its end repeat the last, and are ignored.
static void sum_tile(body *b, const product *p, const expr *axis, range r, int count) {
  cg *g = b->g;
  tile t = {.product = p, .count = count, .is_wide = axis == p->panel};
  const expr *blocked = axis_to_block(b->stage);
  b = body_fork(b);
  cg_value last = cg_sub(g, r.end, cg_i64(g, 1));
  for (int i = 0; i < count; i++) {
    t.cells[i] = body_at(b, axis, i ? cg_min(g, cg_add(g, r.begin, cg_i64(g, i)), last) : r.begin);
    if (blocked) cg_store(g, sums_of_cell(b, &t, i), cg_i64(g, 0), start_of_sum(b), (cg_value){0});
  }
  if (blocked)
    for_blocks(b, blocked, sum_block, &t);
  else
    sum_block(b, &t);
}

// Whether the stage may have to run with no more rows than this.
static bool may_have_rows(const stage *s, const product *p, int count) {
  return p->row->limit->min <= count && !s->map.when;
}

static void sum_rows(body *b, const product *p, range rows) {
  cg *g = b->g;
  int tall = b->stage->map.tile_rows;
  const expr *extent = p->row->limit;
  if (extent->max <= tall) {
    sum_tile(b, p, p->row, rows, (int)max_i64(extent->max, 1));
  } else if (!may_have_rows(b->stage, p, 8 * tall - 1)) {
    sum_tile(b, p, p->row, rows, tall); // a short tile would save too little to be worth its code
  } else {
    cg_branch few = cg_if(g, cg_le(g, cg_sub(g, rows.end, rows.begin), cg_i64(g, SHORT_TILE)));
    sum_tile(b, p, p->row, rows, SHORT_TILE);
    cg_else(g, &few);
    sum_tile(b, p, p->row, rows, tall);
    cg_end_if(g, few);
  }
}

// `b` is bound to the tile's first row and panel. `wide` is a bool, or no value for "never".
static void emit_tile(body *b, const product *p, range rows, range panels, cg_value wide) {
  cg *g = b->g;
  summed_tile t = {
      p->row, p->panel, rows.begin, panels.begin, cg_sub(g, rows.end, rows.begin), .sums = p->sums};
  fetch_for_epilogue(b, p->row, rows);
  if (wide.ref) {
    cg_branch branch = cg_if(g, wide);
    sum_tile(b, p, p->panel, panels, WIDE_TILE);
    cg_else(g, &branch);
    if (p->row->limit->max > 1) sum_rows(b, p, rows);
    cg_end_if(g, branch);
    t.count = cg_select(g, wide, cg_sub(g, panels.end, panels.begin), t.count);
    t.is_wide = cg_convert(g, wide, XRT_I64);
  } else if (p->is_masked) {
    cg_value hidden = tile_is_masked(b, p->row, rows, columns_of_panel(b));
    cg_branch needed = cg_if(g, cg_unary(g, OP_NOT, hidden));
    sum_rows(b, p, rows);
    cg_end_if(g, needed);
  } else {
    sum_rows(b, p, rows);
  }
  store_tile(b, &t, p->target);
}

// With a batch, `panels` counts those of all its members.
static void emit_block(body *b, product *p, range rows, range panels) {
  cg *g = b->g;
  const stage *s = b->stage;
  cg_value wide = {0}, step = cg_i64(g, 1);
  bool one_row_suits_all =
      s->axes.n == 3 &&
      !(stage_axes_of(b->stage, s->states.at[0].next->in[0]) & stage_axis_bit(s, p->panel));
  if (one_row_suits_all && !p->is_masked && may_have_rows(s, p, 1) && p->panel->limit->max > 1) {
    wide = cg_eq(g, cg_sub(g, rows.end, rows.begin), step);
    step = cg_select(g, wide, cg_i64(g, WIDE_TILE), step);
  }
  cg_value lanes = cg_i64(g, s->map.lanes), tall = cg_i64(g, s->map.tile_rows);
  cg_value tiles = cg_index_divide(
      g, cg_add(g, cg_sub(g, rows.end, rows.begin), cg_i64(g, s->map.tile_rows - 1)), tall);
  p->fetch_pace = cg_index_divide(g, cg_add(g, tiles, cg_i64(g, s->map.lanes - 1)), tiles);
  cg_value panel_size =
      cg_mul(g, body_index(b, stage_points(p->row->pool, &s->inner, s->inner.n)), lanes);
  if (s->map.expects_zeros) {
    b->blocked = s->inner.at[0];
    b->block_begin = cg_i64(g, 0);
    b->block_end = steps_before_zeros(b, p->row, rows);
  }
  cg_loop panel = cg_for(g, panels.begin, panels.end, step);
  p->fetched = cg_declare(g, cg_mul(g, cg_add(g, panel.i, cg_i64(g, 1)), panel_size));
  b = p->rows_first ? body_at(b, p->panel, panel.i) : at_flat_index(b, s->map.major_axes, panel.i);
  cg_loop row = cg_for(g, rows.begin, rows.end, tall);
  emit_tile(body_at(b, p->row, row.i), p, step_of(g, row), step_of(g, panel), wide);
  cg_end_for(g, row);
  cg_end_for(g, panel);
}

static int64_t rows_in_a_block(const stage *s) {
  const expr *steps = stage_points(s->map.vector->pool, &s->inner, s->inner.n);
  int64_t rows = expr_is_constant(steps) ? BLOCK_BYTES / 4 / max_i64(steps->value, 1) : 96;
  return max_i64(min_i64(rows, 192), 48) / s->map.tile_rows * s->map.tile_rows;
}

static void emit_blocks(body *b, product *p, range rows, range panels) {
  cg_loop block = cg_for(b->g, rows.begin, rows.end, cg_i64(b->g, rows_in_a_block(b->stage)));
  emit_block(body_fork(b), p, step_of(b->g, block), panels);
  cg_end_for(b->g, block);
}

static void emit_run(body *b, range rows, void *context) {
  product *p = context;
  emit_blocks(b, p, rows, p->minor);
}

void emit_product(body *b, range major, range minor, const cpu_target *target) {
  const stage *s = b->stage;
  if (s->map.method == PRODUCT_BY_STREAMING || s->map.method == PRODUCT_BY_DOTS) {
    emit_unpacked_product(b, major, minor, target);
    return;
  }
  xrt_dtype dtype = s->states.at[0].next->dtype;
  product p = {.rows_first = s->map.keeps_rows,
               .minor = minor,
               .target = target,
               .is_masked = mask_of_product(s, &(bool){0}),
               .sums = cg_stack_array(b->g, dtype, MOST_CELLS * s->map.lanes)};
  p.row = s->axes.at[s->axes.n - (p.rows_first ? 3 : 2)];
  p.panel = s->axes.at[s->axes.n - (p.rows_first ? 2 : 3)];
  if (p.rows_first)
    for_runs(b, major, emit_run, &p);
  else
    emit_blocks(b, &p, minor, major);
}

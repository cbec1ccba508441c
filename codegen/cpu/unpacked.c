// Products that read a large right factor where it lies, once and in long runs, as weights that are
// arguments call for. The sums of a patch of the result wait on the stack, in the first cache.
#include "codegen/cpu/epilogue.h"
#include "codegen/cpu/factors.h"

enum {
  PATCH = 8192,          // sums
  MOST_PATCH_ROWS = 48,  // so that a patch is at least a panel wide
  HELD_STEPS = 6,        // of a panel, in as many registers as a tile of sums would take
  DOT_COLUMNS = 4,       // in a tile of dots
  MOST_DOT_ROWS = 6,     // likewise
  DOT_BLOCK = 1024,      // steps, so that a tile's columns stay in the first cache
  ROW_BYTES = 192 << 10, // of the rows that stay in the second cache while the columns go by
};

typedef struct patch {
  const cpu_target *target;
  const expr *row, *column, *step;
  const value *left, *right;
  range rows, columns;
  cg_array sums;
  cg_value pitch; // from one row of the sums to the next
} patch;

static const cg_value all_lanes = {0};

static cg_array sums_at(cg *g, const patch *p, cg_value row, cg_value column) {
  cg_value across = cg_sub(g, column, p->columns.begin);
  return cg_advance(g, p->sums, cg_fma(g, cg_sub(g, row, p->rows.begin), p->pitch, across));
}

static void prefetch_right(body *b, const patch *p) {
  const value *load = main_load(b->stage, p->right);
  cg_prefetch(b->g, address_in_loop(b, load, p->column), cg_i64(b->g, 0));
}

// By streaming: a few steps of a panel are held in registers, and added to each row in turn. Each
// sum takes its terms in order, as a tile's does.

typedef struct held_steps {
  const patch *patch;
  cg_value first;
  int count;
  cg_array left; // these steps of each row. Where they lie, they may all fall into one cache set
} held_steps;

static cg_array left_of_row(cg *g, const held_steps *h, cg_value row) {
  return cg_advance(g, h->left,
                    cg_mul(g, cg_sub(g, row, h->patch->rows.begin), cg_i64(g, h->count)));
}

static void gather_left(body *b, const held_steps *h) {
  cg *g = b->g;
  const patch *p = h->patch;
  cg_loop row = cg_for(g, p->rows.begin, p->rows.end, cg_i64(g, 1));
  for (int i = 0; i < h->count; i++) {
    body *at = body_at(body_at(b, p->row, row.i), p->step, cg_add(g, h->first, cg_i64(g, i)));
    cg_store(g, left_of_row(g, h, row.i), cg_i64(g, i), body_value(at, p->left), all_lanes);
  }
  cg_end_for(g, row);
}

static void add_held_steps(body *b, void *context) {
  cg *g = b->g;
  const held_steps *h = context;
  const patch *p = h->patch;
  cg_value held[HELD_STEPS], steps[HELD_STEPS], zero = cg_i64(g, 0);
  for (int i = 0; i < h->count; i++) {
    steps[i] = cg_add(g, h->first, cg_i64(g, i));
    held[i] = body_value(body_at(b, p->step, steps[i]), p->right);
    prefetch_right(body_at(b, p->step, cg_add(g, steps[i], cg_i64(g, HELD_STEPS))), p);
  }
  cg_loop row = cg_for(g, p->rows.begin, p->rows.end, cg_i64(g, 1));
  cg_array sums = sums_at(g, p, row.i, body_index(b, p->column));
  cg_value sum = cg_load(g, sums, zero, b->lanes, all_lanes);
  for (int i = 0; i < h->count; i++)
    sum = cg_fma(g, cg_load(g, left_of_row(g, h, row.i), cg_i64(g, i), 1, all_lanes), held[i], sum);
  cg_store(g, sums, zero, sum, all_lanes);
  cg_end_hot_for(g, row);
}

static void stream_steps(body *b, const patch *p, range steps, int count) {
  int lanes = b->stage->map.lanes;
  cg_loop each = cg_for(b->g, steps.begin, steps.end, cg_i64(b->g, count));
  held_steps h = {p, each.i, count, cg_stack_array(b->g, p->left->dtype, MOST_PATCH_ROWS * count)};
  gather_left(b, &h);
  for_vectors(body_fork(b), p->columns, expr_constant(p->row->pool, lanes), lanes, false,
              add_held_steps, &h);
  cg_end_for(b->g, each);
}

static void stream(body *b, void *context) {
  cg *g = b->g;
  const patch *p = context;
  const expr *length = p->step->limit;
  int count = HELD_STEPS;
  bool in_fours = expr_is_constant(length) && length->value % count && length->value % 4 == 0;
  if (in_fours || p->step == b->blocked) count = 4;
  range all = whole_range(b, p->step);
  cg_value left = cg_index_remainder(g, cg_sub(g, all.end, all.begin), cg_i64(g, count));
  cg_value middle = cg_sub(g, all.end, left);
  stream_steps(b, p, (range){all.begin, middle}, count);
  if (!expr_divide_exactly(length, expr_constant(length->pool, count)))
    stream_steps(b, p, (range){middle, all.end}, 1);
}

static cg_loop for_sums(body *b, const patch *p) {
  cg *g = b->g;
  cg_value used = cg_mul(g, cg_sub(g, p->rows.end, p->rows.begin), p->pitch);
  return cg_for(g, cg_i64(g, 0), used, cg_i64(g, b->stage->map.lanes));
}

static void start_sums(body *b, const patch *p) {
  const stage *s = b->stage;
  cg_value start = cg_splat(b->g, body_value(b, s->states.at[0].start), s->map.lanes);
  cg_loop each = for_sums(b, p);
  cg_store(b->g, p->sums, each.i, start, all_lanes);
  cg_end_for(b->g, each);
}

static void stream_all(body *b, patch *p) {
  for_axes(body_fork(b), &b->stage->inner, 0, b->stage->inner.n - 1, stream, p);
}

// A long sum is taken in the same blocks as a tile's is.
static void stream_block(body *b, void *context) {
  cg *g = b->g;
  const patch *whole = context;
  int lanes = b->stage->map.lanes;
  patch part = *whole;
  part.sums = cg_stack_array(g, whole->sums.dtype, PATCH);
  start_sums(b, &part);
  stream_all(b, &part);
  cg_loop each = for_sums(b, whole);
  cg_value before = cg_load(g, whole->sums, each.i, lanes, all_lanes);
  cg_store(g, whole->sums, each.i,
           cg_add(g, before, cg_load(g, part.sums, each.i, lanes, all_lanes)), all_lanes);
  cg_end_for(g, each);
}

// By dots: the lanes run along the inner axis, and are added up at the end of each block.

// Adds the neighbouring groups of `width` lanes of `x`, and then those of `y`.
static cg_value add_neighbours(cg *g, cg_value x, cg_value y, int width) {
  int even[CG_MAX_LANES], odd[CG_MAX_LANES];
  for (int lane = 0; lane < x.lanes; lane++) {
    even[lane] = lane / width * 2 * width + lane % width;
    odd[lane] = even[lane] + width;
  }
  return cg_add(g, cg_mix_lanes(g, x, y, even), cg_mix_lanes(g, x, y, odd));
}

// Lane i is the total of dots[i].
static cg_value totals(cg *g, const cg_variable dots[DOT_COLUMNS]) {
  int width = dots[0].lanes / 2;
  cg_value low = add_neighbours(g, cg_get(g, dots[0]), cg_get(g, dots[1]), width);
  cg_value high = add_neighbours(g, cg_get(g, dots[2]), cg_get(g, dots[3]), width);
  cg_value all = add_neighbours(g, low, high, width / 2);
  for (width /= 4; width > 0; width /= 2) all = add_neighbours(g, all, all, width);
  return cg_pick_lanes(g, all, 0, 1, DOT_COLUMNS);
}

static int dot_rows(const patch *p) {
  int fit = (p->target->registers - 1) / (DOT_COLUMNS + 1);
  return (int)max_i64(min_i64(fit, p->row->limit->max), 1);
}

// Past the end of the range, the last repeats.
static cg_value nth(cg *g, cg_value first, int n, cg_value end) {
  return n ? cg_min(g, cg_add(g, first, cg_i64(g, n)), cg_sub(g, end, cg_i64(g, 1))) : first;
}

static cg_value divide_up(cg *g, cg_value x, cg_value y) {
  return cg_index_divide(g, cg_add(g, x, cg_sub(g, y, cg_i64(g, 1))), y);
}

// The tiles of some columns fetch the next ones between them, at an even pace.
typedef struct fetcher {
  cg_array columns;
  cg_variable fetched;
  cg_value pace; // elements a step
} fetcher;

static fetcher open_fetcher(body *b, const patch *p, cg_value column) {
  cg *g = b->g;
  cg_value tiles = divide_up(g, cg_sub(g, p->rows.end, p->rows.begin), cg_i64(g, dot_rows(p)));
  cg_value each_step = cg_i64(g, DOT_COLUMNS * p->target->vector_bytes / (int)sizeof(float));
  b = body_at(body_at(b, p->column, cg_add(g, column, cg_i64(g, DOT_COLUMNS))), p->step,
              cg_i64(g, 0));
  return (fetcher){address_in_loop(b, value_before_conversions(p->right), p->step),
                   cg_declare(g, cg_i64(g, 0)), divide_up(g, each_step, tiles)};
}

static void add_dots(body *b, const patch *p, const fetcher *ahead, range steps, cg_value row,
                     cg_value column) {
  cg *g = b->g;
  int tall = dot_rows(p), lanes = p->target->vector_bytes / (int)sizeof(float);
  cg_variable dots[MOST_DOT_ROWS][DOT_COLUMNS];
  for (int i = 0; i < tall; i++)
    for (int j = 0; j < DOT_COLUMNS; j++)
      dots[i][j] = cg_declare(g, cg_splat(g, cg_float(g, XRT_F32, 0), lanes));
  cg_value left[MOST_DOT_ROWS];
  cg_loop each = cg_for(g, steps.begin, steps.end, cg_i64(g, lanes));
  b = body_at(b, p->step, each.i);
  cg_prefetch(g, ahead->columns, cg_get(g, ahead->fetched));
  cg_set(g, ahead->fetched, cg_add(g, cg_get(g, ahead->fetched), ahead->pace));
  for (int i = 0; i < tall; i++)
    left[i] =
        factor_in_loop(body_at(b, p->row, nth(g, row, i, p->rows.end)), p->left, p->step, lanes);
  for (int j = 0; j < DOT_COLUMNS; j++) {
    body *at = body_at(b, p->column, nth(g, column, j, p->columns.end));
    cg_value right = factor_in_loop(at, p->right, p->step, lanes);
    for (int i = 0; i < tall; i++)
      cg_set(g, dots[i][j], cg_fma(g, left[i], right, cg_get(g, dots[i][j])));
  }
  cg_end_hot_for(g, each);
  for (int i = 0; i < tall; i++) {
    cg_array sums = sums_at(g, p, cg_add(g, row, cg_i64(g, i)), column);
    cg_value sum = cg_load(g, sums, cg_i64(g, 0), DOT_COLUMNS, all_lanes);
    cg_store(g, sums, cg_i64(g, 0), cg_add(g, sum, totals(g, dots[i])), all_lanes);
  }
}

static void take_dots(body *b, const patch *p) {
  cg *g = b->g;
  int64_t length = p->step->limit->value, blocks = ceil_divide(length, DOT_BLOCK);
  int64_t block_length = ceil_divide(length / DOT_GRAIN, blocks) * DOT_GRAIN;
  cg_loop column = cg_for(g, p->columns.begin, p->columns.end, cg_i64(g, DOT_COLUMNS));
  fetcher ahead = open_fetcher(b, p, column.i);
  cg_loop block = cg_for(g, cg_i64(g, 0), cg_i64(g, length), cg_i64(g, block_length));
  cg_loop row = cg_for(g, p->rows.begin, p->rows.end, cg_i64(g, dot_rows(p)));
  add_dots(b, p, &ahead, step_of(g, block), row.i, column.i);
  cg_end_for(g, row);
  cg_end_for(g, block);
  cg_end_for(g, column);
}

// Patches

static void emit_patch(body *b, patch *p) {
  cg *g = b->g;
  const stage *s = b->stage;
  start_sums(b, p);
  if (s->map.method == PRODUCT_BY_DOTS)
    take_dots(body_fork(b), p);
  else if (axis_to_block(s))
    for_blocks(b, axis_to_block(s), stream_block, p);
  else
    stream_all(b, p);
  cg_loop row = cg_for(g, p->rows.begin, p->rows.end, cg_i64(g, 1));
  store_sums(body_at(b, p->row, row.i), sums_at(g, p, row.i, p->columns.begin), p->columns,
             p->target);
  cg_end_for(g, row);
}

static int64_t patch_rows(const stage *s, const patch *p) {
  if (s->map.method == PRODUCT_BY_STREAMING) return MOST_PATCH_ROWS;
  int64_t rows = ROW_BYTES / (int64_t)sizeof(float) / p->step->limit->value;
  return max_i64(min_i64(rows, MOST_PATCH_ROWS), MOST_PATCH_ROWS / 2) / dot_rows(p) * dot_rows(p);
}

// `context` is a patch that has all the rows.
static void emit_patches(body *b, range panels, void *context) {
  cg *g = b->g;
  const stage *s = b->stage;
  patch p = *(const patch *)context;
  cg_value lanes = cg_i64(g, s->map.lanes), first = cg_mul(g, panels.begin, lanes);
  cg_value end = cg_min(g, cg_mul(g, panels.end, lanes), body_index(b, p.column->limit));
  cg_loop down = cg_for(g, p.rows.begin, p.rows.end, cg_i64(g, patch_rows(s, &p)));
  p.rows = step_of(g, down);
  // A tile of dots may reach past the last row.
  cg_value tall = cg_add(g, cg_sub(g, p.rows.end, p.rows.begin), cg_i64(g, MOST_DOT_ROWS));
  p.pitch = cg_mul(g, cg_index_divide(g, cg_i64(g, PATCH / s->map.lanes), tall), lanes);
  cg_loop across = cg_for(g, first, end, p.pitch);
  p.columns = step_of(g, across);
  emit_patch(body_fork(b), &p);
  cg_end_for(g, across);
  cg_end_for(g, down);
}

void emit_unpacked_product(body *b, range panels, range rows, const cpu_target *target) {
  const stage *s = b->stage;
  const value *sum = s->states.at[0].next;
  patch all = {.target = target,
               .row = s->map.minor,
               .column = s->map.vector,
               .step = s->inner.at[s->inner.n - 1],
               .left = sum->in[0],
               .right = sum->in[1],
               .rows = rows,
               .sums = cg_stack_array(b->g, sum->dtype, PATCH)};
  for_runs(b, panels, emit_patches, &all);
}

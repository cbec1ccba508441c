// Matrix products and convolutions. A block sums a tile of the result in its registers, from slabs
// of the two factors in shared memory. It fetches the next slabs while it multiplies the present
// ones. The sums then pass through shared memory to one copy of the epilogue, in coalesced order.
#include "kernel/product.h"

#include "codegen/gpu/emit.h"

enum {
  SUMS = PRODUCT_TILE * PRODUCT_TILE / BLOCK_THREADS, // of one thread
  PITCH = PRODUCT_TILE + 4, // of a slab that lies step by step, and of the sums
  // Plain arithmetic: a thread has a patch of the tile.
  PLAIN_DEPTH = 16,
  PATCH_ROWS = 8,
  PATCH_COLUMNS = 4,
  // Tensor cores: a warp has a square, and a slab lies line by line.
  SQUARE = 32,
  LINE_WORDS = 16,
  WORD_PITCH = LINE_WORDS + 4, // so that a fragment's words lie in different banks
  MOST_FETCHED = PRODUCT_TILE * 2 * LINE_WORDS / BLOCK_THREADS,
};

// One factor. Its lines are the rows of the left one, or the columns of the right.
typedef struct side {
  const value *factor;
  ir_sizes axes;
  cg_value lines, first; // in all, and the tile's first
  bool along_steps;      // whether neighbouring threads fetch neighbouring steps, or lines
  const expr *axis;      // along which they do
  widening wide;
  cg_array slab;
  cg_variable fetched[MOST_FETCHED];
} side;

typedef struct product {
  cg *g;
  body *body; // at the tile's member of the batch
  side sides[2];
  bool uses_mma;
  int depth; // steps in a slab
  int line_pitch, step_pitch;
  cg_value steps;
  cg_variable sums[SUMS];
} product;

// Fetching

// A place in a slab.
typedef struct cell {
  cg_value line, step;
} cell;

static int fetched_count(const product *p) { return PRODUCT_TILE * p->depth / BLOCK_THREADS; }

// Where the thread's element `i` of a slab lies. Those of one wide access are neighbours.
static cell cell_of(const product *p, const side *s, int i) {
  cg *g = p->g;
  int lanes = s->wide.lanes, groups = (s->along_steps ? p->depth : PRODUCT_TILE) / lanes;
  cg_value slow = cg_thread_index(g), fast = take_digit(g, &slow, cg_i64(g, groups));
  fast = scale_and_add(g, fast, lanes, cg_i64(g, i % lanes));
  slow = cg_add(g, slow, cg_i64(g, (int64_t)(i / lanes) * (BLOCK_THREADS / groups)));
  return s->along_steps ? (cell){slow, fast} : (cell){fast, slow};
}

// Fetches `w->lanes` elements. Past the last line they repeat earlier ones, whose sums are dropped.
// Past the last step they are zero.
static void fetch_group(const product *p, const side *s, const widening *w, cg_value first, int i) {
  cg *g = p->g;
  cell c = cell_of(p, s, i);
  cg_value step = cg_add(g, first, c.step), inside = cg_lt(g, step, p->steps);
  cg_value last_line = cg_sub(g, s->lines, cg_i64(g, s->along_steps ? 1 : w->lanes));
  body *b = at_point(p->body, &s->axes, cg_min(g, cg_add(g, s->first, c.line), last_line));
  b = at_point(b, &b->stage->inner, cg_select(g, inside, step, cg_i64(g, 0)));
  body *lanes[MOST_LANES];
  open_lanes(b, w, s->axis, lanes);
  for (int k = 0; k < w->lanes; k++) {
    cg_value x = body_value(lanes[k], s->factor);
    cg_set(g, s->fetched[i + k], cg_select(g, inside, x, cg_scalar(g, x.dtype, 0)));
  }
}

static void fetch_all(const product *p, const side *s, const widening *w, cg_value first) {
  for (int i = 0; i < fetched_count(p); i += w->lanes) fetch_group(p, s, w, first, i);
}

static void fetch(const product *p, const side *s, cg_value first) {
  if (!s->wide.multiples.n) {
    fetch_all(p, s, &s->wide, first);
    return;
  }
  cg_branch aligned = cg_if(p->g, is_aligned(body_fork(p->body), &s->wide));
  fetch_all(p, s, &s->wide, first);
  cg_else(p->g, &aligned);
  fetch_all(p, s, &(widening){.lanes = 1}, first);
  cg_end_if(p->g, aligned);
}

static void fill_slab(const product *p, const side *s) {
  cg *g = p->g;
  bool are_adjacent = (s->along_steps ? p->step_pitch : p->line_pitch) == 1;
  int width = are_adjacent ? s->wide.lanes : 1;
  cg_value x[MOST_LANES];
  for (int i = 0; i < fetched_count(p); i += width) {
    for (int k = 0; k < width; k++) {
      x[k] = cg_get(g, s->fetched[i + k]);
      if (p->uses_mma && x[k].dtype == XRT_F32) x[k] = cg_round_to_tf32(g, x[k]);
    }
    cell c = cell_of(p, s, i);
    cg_value at =
        scale_and_add(g, c.line, p->line_pitch, cg_mul(g, c.step, cg_i64(g, p->step_pitch)));
    cg_store_wide(g, s->slab, at, width, x);
  }
}

// Multiplying. A `cell` of the tile has its row as the line, and its column as the step.

static cell patch_corner(cg *g) {
  cg_value row = cg_thread_index(g);
  cg_value column = take_digit(g, &row, cg_i64(g, PRODUCT_TILE / PATCH_COLUMNS));
  return (cell){cg_mul(g, row, cg_i64(g, PATCH_ROWS)), cg_mul(g, column, cg_i64(g, PATCH_COLUMNS))};
}

static void multiply_patch(const product *p) {
  cg *g = p->g;
  cell corner = patch_corner(g);
  cg_value left[PATCH_ROWS], right[PATCH_COLUMNS];
  cg_loop step = cg_for(g, cg_i64(g, 0), cg_i64(g, (int64_t)p->depth * PITCH), cg_i64(g, PITCH));
  for (int i = 0; i < PATCH_ROWS; i += PATCH_COLUMNS) {
    cg_value at = cg_add(g, cg_add(g, step.i, corner.line), cg_i64(g, i));
    cg_load_wide(g, p->sides[0].slab, at, PATCH_COLUMNS, left + i);
  }
  cg_load_wide(g, p->sides[1].slab, cg_add(g, step.i, corner.step), PATCH_COLUMNS, right);
  for (int i = 0; i < SUMS; i++) {
    cg_value sum = cg_get(g, p->sums[i]);
    cg_set(g, p->sums[i], cg_fma(g, left[i / PATCH_COLUMNS], right[i % PATCH_COLUMNS], sum));
  }
  cg_end_for(g, step);
}

// A thread's place in its warp's square, in the terms of cg_mma.
typedef struct fragment {
  cg_value row, column; // of the square's corner
  cg_value q, r;
} fragment;

static fragment fragment_of(cg *g) {
  cg_value rest = cg_thread_index(g), side_length = cg_i64(g, SQUARE);
  cg_value r = take_digit(g, &rest, cg_i64(g, 4)), q = take_digit(g, &rest, cg_i64(g, 8));
  cg_value column = take_digit(g, &rest, cg_i64(g, PRODUCT_TILE / SQUARE));
  return (fragment){cg_mul(g, rest, side_length), cg_mul(g, column, side_length), q, r};
}

static cg_value load_word(cg *g, cg_array words, int line, int word) {
  return load_one(g, words, cg_i64(g, line * WORD_PITCH + word));
}

// The square is two by four of the instruction's 16 by 8.
static void multiply_square(const product *p) {
  cg *g = p->g;
  fragment f = fragment_of(g);
  cg_array words[2];
  for (int i = 0; i < 2; i++) {
    cg_value line = cg_add(g, i ? f.column : f.row, f.q);
    words[i] = cg_advance(g, (cg_array){.ref = p->sides[i].slab.ref, .dtype = XRT_U32},
                          scale_and_add(g, line, WORD_PITCH, f.r));
  }
  for (int word = 0; word < LINE_WORDS; word += 8) {
    for (int first = 0; first < SUMS; first += 4) {
      int row = first / 16 * 16, column = first % 16 * 2;
      cg_value left[4], right[2], sums[4];
      for (int i = 0; i < 4; i++)
        left[i] = load_word(g, words[0], row + i % 2 * 8, word + i / 2 * 4);
      for (int i = 0; i < 2; i++) right[i] = load_word(g, words[1], column, word + i * 4);
      for (int i = 0; i < 4; i++) sums[i] = cg_get(g, p->sums[first + i]);
      cg_mma(g, p->sides[0].factor->dtype, left, right, sums);
      for (int i = 0; i < 4; i++) cg_set(g, p->sums[first + i], sums[i]);
    }
  }
}

// Each trip fetches one pair of slabs, and meanwhile multiplies the pair before.
static void sum_tile(const product *p, cg_value part, cg_value parts) {
  cg *g = p->g;
  cg_value depth = cg_i64(g, p->depth), begin = cg_mul(g, part, depth);
  cg_value stride = cg_mul(g, parts, depth);
  cg_loop slab = cg_for(g, begin, cg_add(g, p->steps, stride), stride);
  cg_value more = cg_lt(g, slab.i, p->steps);
  cg_branch branch = cg_if(g, more);
  for (int i = 0; i < 2; i++) fetch(p, &p->sides[i], slab.i);
  cg_end_if(g, branch);
  branch = cg_if(g, cg_lt(g, begin, slab.i));
  (p->uses_mma ? multiply_square : multiply_patch)(p);
  cg_end_if(g, branch);
  cg_block_barrier(g);
  branch = cg_if(g, more);
  for (int i = 0; i < 2; i++) fill_slab(p, &p->sides[i]);
  cg_end_if(g, branch);
  cg_block_barrier(g);
  cg_end_for(g, slab);
}

// The epilogue

static void publish_sums(const product *p, cg_array tile) {
  cg *g = p->g;
  fragment f = fragment_of(g);
  cell corner = p->uses_mma ? (cell){cg_add(g, f.row, f.q), scale_and_add(g, f.r, 2, f.column)}
                            : patch_corner(g);
  tile = cg_advance(g, tile, scale_and_add(g, corner.line, PITCH, corner.step));
  int width = p->uses_mma ? 2 : PATCH_COLUMNS;
  for (int i = 0; i < SUMS; i += width) {
    int row = p->uses_mma ? i / 16 * 16 + i % 4 * 4 : i / PATCH_COLUMNS;
    int column = p->uses_mma ? i % 16 / 4 * 8 : 0;
    cg_value sums[PATCH_COLUMNS];
    for (int k = 0; k < width; k++) sums[k] = cg_get(g, p->sums[i + k]);
    cg_store_wide(g, tile, cg_i64(g, row * PITCH + column), width, sums);
  }
  cg_block_barrier(g);
}

static void finish_tile(const emitter *e, const product *p, cg_array tile, cg_value part) {
  cg *g = p->g;
  const side *left = &p->sides[0], *right = &p->sides[1];
  cg_value size = cg_i64(g, PRODUCT_TILE), first = cg_thread_index(g);
  cg_value column = take_digit(g, &first, size), line = cg_add(g, right->first, column);
  cg_branch inside = cg_if(g, cg_lt(g, line, right->lines));
  body *b = at_point(p->body, &right->axes, line);
  cg_loop row = cg_for(g, first, cg_min(g, cg_sub(g, left->lines, left->first), size),
                       cg_i64(g, BLOCK_THREADS / PRODUCT_TILE));
  finish_part(e, at_point(b, &left->axes, cg_add(g, left->first, row.i)), part,
              load_one(g, tile, scale_and_add(g, row.i, PITCH, column)));
  cg_end_for(g, row);
  cg_end_if(g, inside);
  cg_block_barrier(g);
}

// Setting out

// A group of lanes must not reach from one run of the axis into the next.
static widening widen_side(const product *p, const side *s, value_list values) {
  body *b = p->body;
  const expr *extent = s->axis->limit;
  widening w = widen(b->stage, values, false, s->axis, NULL);
  if (expr_divide_exactly(extent, expr_constant(extent->pool, w.lanes)) &&
      w.lanes <= MOST_FETCHED / 2)
    return w;
  if (expr_is_constant(extent) || w.lanes > MOST_FETCHED / 2) return (widening){.lanes = 1};
  vec_push(b->arena, &w.multiples, extent);
  return w;
}

static side open_side(emitter *e, const product *p, const value *factor, const ir_sizes *axes) {
  stage *st = p->body->stage;
  value_list values = stage_values_of(st, factor);
  side s = {.factor = factor, .axes = *axes, .lines = count_points(p->body, axes)};
  s.along_steps =
      coalescing(st, values, last_axis(&st->inner)) >= coalescing(st, values, last_axis(axes));
  s.axis = last_axis(s.along_steps ? &st->inner : axes);
  s.wide = widen_side(p, &s, values);
  if (!p->uses_mma && s.wide.lanes > PATCH_COLUMNS) s.wide.lanes = PATCH_COLUMNS;
  s.slab = emitter_shared(e, factor->dtype,
                          p->uses_mma ? PRODUCT_TILE * p->line_pitch : p->depth * p->step_pitch);
  for (int i = 0; i < fetched_count(p); i++)
    s.fetched[i] = cg_declare(p->g, cg_scalar(p->g, factor->dtype, 0));
  return s;
}

static product open_product(emitter *e, body *b, const product_form *form) {
  const value *left = product_narrow_factor(form->left),
              *right = product_narrow_factor(form->right);
  bool are_halves = left != form->left && left->dtype == right->dtype;
  product p = {.g = e->g,
               .body = b,
               .uses_mma = are_halves || (form->left->dtype == XRT_F32 && e->target->allow_tf32),
               .depth = PLAIN_DEPTH,
               .line_pitch = 1,
               .step_pitch = PITCH,
               .steps = count_points(b, &b->stage->inner)};
  if (p.uses_mma) {
    int per_word = are_halves ? 2 : 1;
    p.depth = LINE_WORDS * per_word;
    p.line_pitch = WORD_PITCH * per_word;
    p.step_pitch = 1;
  }
  p.sides[0] = open_side(e, &p, are_halves ? left : form->left, &form->rows);
  p.sides[1] = open_side(e, &p, are_halves ? right : form->right, &form->columns);
  return p;
}

void emit_tiled_product(emitter *e) {
  cg *g = e->g;
  stage *s = e->task->stages.at[0];
  product_form form;
  product_recognise(s, &form);
  body *b = emitter_body(e, s);
  product p = open_product(e, b, &form);
  e->shared_bytes = 0; // the sums take the place of the slabs
  cg_array tile = emitter_shared(e, form.left->dtype, (int64_t)PRODUCT_TILE * PITCH);

  cg_value parts = emitter_size(e, e->task->parts), tiles[2];
  cg_value items = cg_mul(g, count_points(b, &form.batch), parts);
  for (int i = 0; i < 2; i++) {
    tiles[i] = count_tiles(g, p.sides[i].lines, PRODUCT_TILE);
    items = cg_mul(g, items, tiles[i]);
  }
  cg_loop item = cg_for(g, cg_block_index(g), items, cg_block_count(g));
  cg_value rest = item.i;
  for (int i = 1; i >= 0; i--)
    p.sides[i].first = cg_mul(g, take_digit(g, &rest, tiles[i]), cg_i64(g, PRODUCT_TILE));
  cg_value part = take_digit(g, &rest, parts);
  p.body = at_point(b, &form.batch, rest);
  cg_value start = body_value(p.body, s->states.at[0].start);
  for (int i = 0; i < SUMS; i++) p.sums[i] = cg_declare(g, start);
  sum_tile(&p, part, parts);
  publish_sums(&p, tile);
  finish_tile(e, &p, tile, part);
  cg_end_for(g, item);
}

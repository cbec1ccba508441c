// Winograd's minimal filtering, for 3x3 convolutions of stride 1 by constant weights. A tile of
// m x m results comes from (m + 2) x (m + 2) inputs d as A'[(G g G') . (B' d B)]A, where the
// products, summed over the channels, are (m + 2)^2 matrix products with a row for each tile. For
// m = 4 that takes a quarter of the multiplications.
//
// Each transform is two stages, one down the columns and one along the rows, which are small
// enough for the registers. All five are independent from tile to tile, and so share a kernel.
#include "codegen/cpu/map.h"

enum { TAPS = 3, MOST_POINTS = 6, LEAST_CHANNELS = 32 };

typedef struct scheme {
  int outputs, points;
  int least_side; // of an image; on a smaller one, the larger weights would cost more than is saved
  double input[MOST_POINTS][MOST_POINTS];  // B'
  double filter[MOST_POINTS][TAPS];        // G
  double output[MOST_POINTS][MOST_POINTS]; // A'
} scheme;

// Interpolation at 0, 1, -1, 2, -2 and infinity; and at 0, 1, -1 and infinity.
static const scheme schemes[] = {
    {4,
     6,
     12,
     {{4, 0, -5, 0, 1, 0},
      {0, -4, -4, 1, 1, 0},
      {0, 4, -4, -1, 1, 0},
      {0, -2, -1, 2, 1, 0},
      {0, 2, -1, -2, 1, 0},
      {0, 4, 0, -5, 0, 1}},
     {{1. / 4, 0, 0},
      {-1. / 6, -1. / 6, -1. / 6},
      {-1. / 6, 1. / 6, -1. / 6},
      {1. / 24, 1. / 12, 1. / 6},
      {1. / 24, -1. / 12, 1. / 6},
      {0, 0, 1}},
     {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}}},
    {2,
     4,
     6,
     {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}},
     {{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}},
     {{1, 1, 1, 0}, {0, 1, -1, -1}}},
};

typedef struct convolution {
  plan *plan;
  stage *stage;
  const scheme *scheme;
  const value *image, *weight;
  const expr *pixel[2], *tap[2], *channel, *filter; // axes of the stage
  ir_sizes tiles;        // the stage's leading axes, and then those that count the tiles
  const expr *corner[2]; // a tile's first pixel
  int loop_depth;
} convolution;

static bool recognise(convolution *c) {
  stage *s = c->stage;
  if (s->kind != STAGE_FOLD || s->monoid != OP_ADD || s->inner.n != 3 || s->axes.n < 3 ||
      s->axes.n > IR_MAX_RANK || s->stores.n != 1 || s->stores.at[0].guard || s->bindings.n)
    return false;
  const value *sum = s->states.at[0].next;
  if (sum->op != OP_FMA || sum->dtype != XRT_F32 || !value_is(s->states.at[0].start, 0))
    return false;
  c->image = sum->in[0], c->weight = sum->in[1];
  c->channel = s->inner.at[2], c->filter = s->axes.at[s->axes.n - 1];
  uint64_t filter = stage_axis_bit(s, c->filter);
  if (c->image->kind != VALUE_LOAD || c->image->n_in || !reads_only_constants(s, c->weight) ||
      (stage_axes_of(s, c->weight) & (2 * filter - 1)) != filter ||
      (stage_axes_of(s, c->image) & filter) || c->channel->limit->min < LEAST_CHANNELS ||
      c->filter->limit->min < LEAST_CHANNELS)
    return false;
  double side = INT32_MAX;
  for (int k = 0; k < 2; k++) {
    c->pixel[k] = s->axes.at[s->axes.n - 3 + k], c->tap[k] = s->inner.at[k];
    const expr *stride = stage_stride(s, c->image->index, c->tap[k]);
    if (!expr_is(c->tap[k]->limit, TAPS) || !stride ||
        stride != stage_stride(s, c->image->index, c->pixel[k]))
      return false;
    if (plan_guess(c->pixel[k]->limit) < side) side = plan_guess(c->pixel[k]->limit);
  }
  for (size_t i = COUNT_OF(schemes); i-- > 0;)
    if (side >= schemes[i].least_side) c->scheme = &schemes[i];
  return c->scheme != NULL;
}

static const expr *number(const convolution *c, int64_t n) {
  return expr_constant(&c->plan->graph->exprs, n);
}

static const value *weighted_sum(value_pool *values, const double *weights, const value *const *x,
                                 int n) {
  const value *sum = NULL;
  for (int i = 0; i < n; i++) {
    if (weights[i] == 0) continue;
    const value *w = value_constant(values, XRT_F32, scalar_from_double(XRT_F32, weights[i]));
    if (weights[i] == 1 || (weights[i] == -1 && sum))
      sum = sum ? value_binary(values, weights[i] == 1 ? OP_ADD : OP_SUB, sum, x[i]) : x[i];
    else
      sum =
          sum ? value_ternary(values, OP_FMA, x[i], w, sum) : value_binary(values, OP_MUL, x[i], w);
  }
  return sum;
}

// A tensor [tiles...][rows][points][channels], and how it is indexed.
typedef struct tiled {
  tensor *tensor;
  int rows;
  const expr *channel;
} tiled;

static tiled new_tiled(const convolution *c, int rows, const expr *channel) {
  const expr *tiles = stage_points(channel->pool, &c->tiles, c->tiles.n);
  const expr *count =
      expr_mul(tiles, expr_scale(channel->limit, (int64_t)rows * c->scheme->points));
  tensor prototype = {.dtype = XRT_F32, .count = count, .loop_depth = c->loop_depth};
  return (tiled){plan_add_tensor(c->plan, prototype), rows, channel};
}

static const expr *offset_in(const convolution *c, tiled t, const expr *row, const expr *column) {
  row = expr_add(expr_scale(stage_flat_index(row->pool, &c->tiles), t.rows), row);
  column = expr_add(expr_scale(row, c->scheme->points), column);
  return expr_add(expr_mul(column, t.channel->limit), t.channel);
}

static const value *load(const convolution *c, tiled t, const expr *row, const expr *column) {
  return value_load(&c->plan->values, t.tensor, offset_in(c, t, row, column), NULL);
}

static void store(const convolution *c, stage *s, tiled t, const expr *row, const expr *column,
                  const value *v) {
  vec_push(c->plan->arena, &s->stores,
           (stage_store){t.tensor, offset_in(c, t, row, column), v, NULL});
}

// A stage over the tiles, `count` lines of each, and the channels.
static stage *new_stage(const convolution *c, int count, const expr *channel, const expr **line) {
  stage *s = stage_new(c->plan->arena, STAGE_MAP);
  s->axes = c->tiles;
  s->purpose = "winograd";
  *line = stage_add_axis(&s->axes, number(c, count));
  s->axes.at[s->axes.n++] = channel;
  return s;
}

// The original stage, moved to a place in the tile. `guard` receives whether that is in the image,
// which has `margin` more pixels a side than the result has.
static stage *at_place(const convolution *c, const expr *const place[2], int margin,
                       const value **guard) {
  expr_substitution moved = {{.arena = c->plan->arena}};
  *guard = NULL;
  for (int k = 0; k < 2; k++) {
    const expr *pixel = expr_add(c->corner[k], place[k]);
    const expr *room = expr_sub(expr_offset(c->pixel[k]->limit, margin - 1), pixel);
    expr_substitution_add(&moved, c->pixel[k], pixel);
    expr_substitution_add(&moved, c->tap[k], number(c, 0));
    *guard = value_both(&c->plan->values, *guard, value_test(&c->plan->values, room));
  }
  return stage_substitute(&c->plan->values, c->stage, &moved);
}

static stage *transform_input_columns(const convolution *c, tiled to) {
  value_pool *values = &c->plan->values;
  int n = c->scheme->points;
  const expr *column;
  stage *s = new_stage(c, n, to.channel, &column);
  const value *x[MOST_POINTS], *inside;
  for (int i = 0; i < n; i++) {
    const stage *moved = at_place(c, (const expr *[]){number(c, i), column}, TAPS - 1, &inside);
    x[i] = value_guarded(values, moved->states.at[0].next->in[0], inside, NULL);
    x[i] = value_ternary(values, OP_SELECT, inside, x[i], value_constant(values, XRT_F32, 0));
  }
  for (int i = 0; i < n; i++)
    store(c, s, to, number(c, i), column, weighted_sum(values, c->scheme->input[i], x, n));
  return s;
}

static stage *transform_input_rows(const convolution *c, tiled from, tiled to) {
  int n = c->scheme->points;
  const expr *row;
  stage *s = new_stage(c, n, to.channel, &row);
  const value *x[MOST_POINTS];
  for (int j = 0; j < n; j++) x[j] = load(c, from, row, number(c, j));
  for (int j = 0; j < n; j++)
    store(c, s, to, row, number(c, j), weighted_sum(&c->plan->values, c->scheme->input[j], x, n));
  return s;
}

// (G g G') at `point`. It is computed once, as the weights are packed.
static const value *transformed_weight(const convolution *c, const expr *point) {
  plan *p = c->plan;
  int n = c->scheme->points, count = n * n * TAPS * TAPS;
  float *factors = arena_new(p->arena, float, (size_t)count);
  for (int i = 0; i < count; i++) {
    int at = i / (TAPS * TAPS), tap = i % (TAPS * TAPS);
    factors[i] =
        (float)(c->scheme->filter[at / n][tap / TAPS] * c->scheme->filter[at % n][tap % TAPS]);
  }
  tensor *by_point = plan_add_tensor(p, (tensor){.kind = TENSOR_CONSTANT,
                                                 .dtype = XRT_F32,
                                                 .count = number(c, count),
                                                 .data = factors});
  const value *sum = value_constant(&p->values, XRT_F32, 0);
  for (int tap = 0; tap < TAPS * TAPS; tap++) {
    expr_substitution at = {{.arena = p->arena}};
    expr_substitution_add(&at, c->tap[0], number(c, tap / TAPS));
    expr_substitution_add(&at, c->tap[1], number(c, tap % TAPS));
    const value *weight = stage_substitute(&p->values, c->stage, &at)->states.at[0].next->in[1];
    const expr *offset = expr_offset(expr_scale(point, (int64_t)TAPS * TAPS), tap);
    sum = value_ternary(&p->values, OP_FMA, value_load(&p->values, by_point, offset, NULL), weight,
                        sum);
  }
  return sum;
}

static stage *multiply(const convolution *c, tiled from, tiled to) {
  value_pool *values = &c->plan->values;
  const expr *point;
  stage *s = new_stage(c, c->scheme->points * c->scheme->points, to.channel, &point);
  s->kind = STAGE_FOLD;
  s->monoid = OP_ADD;
  s->inner = (ir_sizes){1, {from.channel}};
  const value *sum = value_state(values, XRT_F32, 0), *x = load(c, from, number(c, 0), point);
  stage_state state = {c->stage->states.at[0].start,
                       value_ternary(values, OP_FMA, x, transformed_weight(c, point), sum)};
  vec_push(c->plan->arena, &s->states, state);
  store(c, s, to, number(c, 0), point, sum);
  return s;
}

static stage *transform_output_columns(const convolution *c, tiled from, tiled to) {
  int n = c->scheme->points;
  const expr *column;
  stage *s = new_stage(c, n, to.channel, &column);
  const value *x[MOST_POINTS];
  for (int i = 0; i < n; i++) x[i] = load(c, from, number(c, i), column);
  for (int i = 0; i < c->scheme->outputs; i++)
    store(c, s, to, number(c, i), column,
          weighted_sum(&c->plan->values, c->scheme->output[i], x, n));
  return s;
}

// It ends with the convolution's own epilogue.
static stage *transform_output_rows(const convolution *c, tiled from) {
  value_pool *values = &c->plan->values;
  int n = c->scheme->points;
  const expr *row;
  stage *s = new_stage(c, c->scheme->outputs, from.channel, &row);
  s->nodes = c->stage->nodes;
  const value *x[MOST_POINTS], *inside;
  for (int j = 0; j < n; j++) x[j] = load(c, from, row, number(c, j));
  for (int j = 0; j < c->scheme->outputs; j++) {
    stage_store result = at_place(c, (const expr *[]){row, number(c, j)}, 0, &inside)->stores.at[0];
    const value *sum = weighted_sum(values, c->scheme->output[j], x, n);
    result.value = value_guarded(values, result.value, inside, sum);
    result.guard = value_is(inside, true) ? NULL : inside;
    vec_push(c->plan->arena, &s->stores, result);
  }
  return s;
}

static void add_stages(convolution *c, plan_block *block) {
  int m = c->scheme->outputs, n = c->scheme->points;
  c->tiles = c->stage->axes;
  c->tiles.n -= 3;
  for (int k = 0; k < 2; k++) {
    const expr *count = expr_ceildiv(c->pixel[k]->limit, number(c, m));
    c->corner[k] = expr_scale(stage_add_axis(&c->tiles, count), m);
  }
  tiled half_in = new_tiled(c, n, c->channel), in = new_tiled(c, n, c->channel);
  tiled out = new_tiled(c, n, c->filter), half_out = new_tiled(c, m, c->filter);
  plan_add_launch(c->plan, block, transform_input_columns(c, half_in));
  plan_add_launch(c->plan, block, transform_input_rows(c, half_in, in));
  plan_add_launch(c->plan, block, multiply(c, in, out));
  plan_add_launch(c->plan, block, transform_output_columns(c, out, half_out));
  plan_add_launch(c->plan, block, transform_output_rows(c, half_out));
}

static void rewrite_block(plan *p, plan_block *block, void *context) {
  (void)context;
  plan_block old = *block;
  *block = (plan_block){0};
  vec_each (step, old) {
    convolution c = {.plan = p};
    if (step->kernel && step->kernel->stages.n == 1) c.stage = step->kernel->stages.at[0];
    if (c.stage && !plan_is_starved(p) && recognise(&c)) {
      c.loop_depth = c.stage->stores.at[0].tensor->loop_depth;
      add_stages(&c, block);
    } else {
      vec_push(p->arena, block, *step);
    }
  }
}

xrt_error *cpu_winograd(plan *p) {
  plan_each_block(p, rewrite_block, NULL);
  return NULL;
}

#include "codegen/cpu/map.h"

enum {
  LIGHT_FOLD = 8,   // instructions; such a loop is bound by its state's latency, so it gets more
  HEAVY_BODY = 160, // instructions; two vectors of such a body would not fit the registers
  LONG_ROW = 4096,  // elements; a longer row may have to be shared among threads
  ROW_CYCLES = 6,   // to start and end an inner loop
};

static bool is_adjacent(const expr *stride) {
  return stride && (expr_is(stride, 1) || expr_is(stride, -1));
}

typedef struct load_counts {
  int adjacent, scattered;
} load_counts;

static load_counts count_loads(stage *s, value_list values, const expr *axis) {
  load_counts counts = {0};
  vec_each (v, values) {
    if ((*v)->kind != VALUE_LOAD) continue;
    const expr *stride = stage_stride(s, (*v)->index, axis);
    counts.adjacent += is_adjacent(stride);
    counts.scattered += !stride || (!is_adjacent(stride) && !expr_is(stride, 0));
  }
  return counts;
}

// How well the loads of a stage's states suit lanes along `axis`.
static int fitness(stage *s, const expr *axis) {
  int score = 0;
  vec_each (state, s->states) {
    load_counts counts = count_loads(s, stage_values_of(s, state->next), axis);
    score += counts.adjacent - 2 * counts.scattered;
  }
  return score;
}

// This choice fixes the order of a sum, so it may depend on the program alone.
static const expr *choose_vector_axis(stage *s) {
  const expr *outer = s->axes.n ? s->axes.at[s->axes.n - 1] : NULL;
  const expr *inner = s->inner.n ? s->inner.at[s->inner.n - 1] : NULL;
  if (s->kind == STAGE_SORT || (s->kind == STAGE_SCATTER && s->last_axis_collides)) return NULL;
  if (!inner) return outer;
  if (s->kind == STAGE_SCAN || s->monoid == OP_COUNT)
    return outer && fitness(s, outer) >= 0 ? outer : NULL;
  if (!outer) return inner;
  bool too_short = inner->limit->max < 4 && outer->limit->max >= 4;
  return !too_short && fitness(s, inner) > fitness(s, outer) ? inner : outer;
}

// Lanes that fill one register with the widest type that varies along the vector axis.
static int register_lanes(stage *s, value_list values, const cpu_target *target) {
  int widest = 1;
  vec_each (v, values) {
    bool varies = stage_axes_of(s, *v) & stage_axis_bit(s, s->map.vector);
    int bytes = dtype_of(dtype_accumulator((*v)->dtype))->bytes;
    if (varies && bytes > widest) widest = bytes;
  }
  vec_each (store, s->stores) widest = (int)max_i64(widest, dtype_of(store->tensor->dtype)->bytes);
  return target->vector_bytes / widest;
}

// Several registers at a time give the core independent chains to overlap.
static int choose_lanes(stage *s, value_list values, const cpu_target *target) {
  const expr *extent = s->map.vector->limit;
  int one = register_lanes(s, values, target), registers = 2;
  if (s->states.n == 1 && cost_of_values(stage_values_of(s, s->states.at[0].next)) <= LIGHT_FOLD &&
      expr_is_constant(extent) && extent->value >= 8 * one)
    registers = 4;
  if (cost_of_values(values) > HEAVY_BODY) registers = 1;
  int most =
      count_loads(s, values, s->map.vector).scattered ? (int)min_i64(one, 16) : one * registers;
  return lanes_to_hold(extent, (int)min_i64(most, CG_MAX_LANES));
}

static const expr *estimate_work(stage *s, value_list values, const cpu_target *target) {
  expr_pool *pool = (s->stores.at[0].offset)->pool;
  const expr *points = stage_points(pool, &s->axes, s->axes.n);
  const expr *rows = stage_points(pool, &s->axes, s->map.major_axes);
  const expr *each = stage_points(pool, &s->inner, s->kind == STAGE_SORT ? 1 : s->inner.n);
  int64_t cost = cost_of_values(values) * (s->kind == STAGE_SORT ? 32 : 1), speed = 2;
  if (s->map.vector) {
    int lanes = (int)min_i64(s->map.lanes, register_lanes(s, values, target));
    cost += (int64_t)2 * lanes * count_loads(s, values, s->map.vector).scattered;
    speed *= lanes;
  }
  const expr *work = expr_floordiv(expr_mul(points, each), expr_constant(pool, speed));
  bool has_inner_loop = s->inner.n || s->map.major_axes < s->axes.n;
  return expr_add(expr_scale(work, cost), expr_scale(rows, has_inner_loop ? ROW_CYCLES : 0));
}

static void map_loops(stage *s, const cpu_target *target) {
  value_list values = stage_values(s);
  stage_mapping *m = &s->map;
  *m = (stage_mapping){.major_axes = s->axes.n,
                       .major_grain = 1,
                       .minor_grain = 1,
                       .major_width = 1,
                       .ample_rows = 1,
                       .vector = choose_vector_axis(s),
                       .lanes = 1};
  if (m->vector) m->lanes = choose_lanes(s, values, target);
  if (s->kind == STAGE_SCATTER) {
    m->major_axes = 0;
  } else if (s->axes.n == 1 && m->vector == s->axes.at[0]) {
    m->major_grain = m->lanes;
  } else if (s->axes.n && m->vector == s->axes.at[s->axes.n - 1]) {
    m->major_axes--;
    m->minor = m->vector->limit->max > LONG_ROW ? m->vector : NULL;
    m->minor_grain = m->minor ? m->lanes : 1;
  }
  m->work = estimate_work(s, values, target);
}

typedef struct mapper {
  plan *plan;
  const cpu_target *target;
  // By loop depth: the block being rebuilt, whose next step will be the loop one deeper.
  plan_block *blocks[IR_MAX_NESTING + 1];
} mapper;

// An operand that a loop does not change is packed before it, but never before a check or a branch.
static void place_packing(mapper *m, stage *pack, int shallowest) {
  map_loops(pack, m->target);
  if (plan_can_prepare(pack)) {
    plan_prepare(m->plan, pack);
    return;
  }
  int depth = shallowest;
  access_list accesses = stage_accesses(pack);
  vec_each (a, accesses) depth = (int)max_i64(depth, a->tensor->loop_depth);
  while (!m->blocks[depth]) depth--;
  stage_list alone = {0};
  vec_push(m->plan->arena, &alone, pack);
  vec_push(m->plan->arena, m->blocks[depth], plan_launch(m->plan, alone));
}

static void map_block(mapper *m, plan_block *block, int depth, int shallowest) {
  plan_block old = *block, *enclosing = m->blocks[depth];
  *block = (plan_block){0};
  m->blocks[depth] = block;
  vec_each (step, old) {
    if (step->kind == PLAN_CHECK) shallowest = depth;
    bool loops = step->kind == PLAN_LOOP;
    vec_each (inner, step->blocks) map_block(m, inner, depth + loops, loops ? shallowest : depth);
    for (size_t i = 0; step->kernel && i < step->kernel->stages.n; i++) {
      stage **s = &step->kernel->stages.at[i], *pack = cpu_map_product(m->plan, m->target, s);
      if (pack)
        place_packing(m, pack, shallowest);
      else
        map_loops(*s, m->target);
    }
    vec_push(m->plan->arena, block, *step);
  }
  m->blocks[depth] = enclosing;
}

xrt_error *cpu_map(plan *p, const cpu_target *target) {
  stage_list setup = p->setup;
  p->setup = (stage_list){0};
  vec_each (s, setup) {
    stage *pack = cpu_map_product(p, target, s);
    map_loops(pack ? pack : *s, target);
    if (pack) plan_prepare(p, pack);
    plan_prepare(p, *s);
  }
  map_block(&(mapper){p, target, {0}}, &p->steps, 0, 0);
  return NULL;
}

#include "codegen/cpu/map.h"

#include "kernel/setup_budget.h"

enum {
  LIGHT_FOLD = 8,     // instructions; such a loop is bound by its state's latency, so it gets more
  HEAVY_BODY = 160,   // instructions; two vectors of such a body would not fit the registers
  LONGEST_BODY = 400, // instructions; LLVM would be slow on two vectors of more
  SLOW_EPILOGUE = 24, // instructions
  MANY_TAPS = 16,     // steps of a fold
  LONG_ROW = 4096,    // elements; a longer row may have to be shared among threads
  LONGEST_SQUARE = 8, // lanes, of a square that is transposed in registers
  BAND_ROWS = 16,     // are transposed together, so that whole cache lines are used
  FURTHEST_MOVE = 16, // steps that a pack may move up
  LARGE_COPY = 16 << 10, // bytes
  ROW_CYCLES = 6,        // to start and end an inner loop
};

static bool is_adjacent(const expr *stride) {
  return stride && (expr_is(stride, 1) || expr_is(stride, -1));
}

typedef struct load_counts {
  int adjacent, scattered;
  int gathered; // of the scattered: those with no stride at all
} load_counts;

static load_counts count_loads(stage *s, value_list values, const expr *axis) {
  load_counts counts = {0};
  vec_each (v, values) {
    if ((*v)->kind != VALUE_LOAD) continue;
    const expr *stride = stage_stride(s, (*v)->index, axis);
    counts.adjacent += is_adjacent(stride);
    counts.scattered += !stride || (!is_adjacent(stride) && !expr_is(stride, 0));
    counts.gathered += !stride;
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

// A state that picks what the next step loads, as in a binary search, leaves one point waiting for
// memory. Such loads are no better without lanes.
static bool chases_loads(stage *s, const expr *axis) {
  if (s->kind != STAGE_FOLD || !s->bindings.n) return false;
  load_counts counts = count_loads(s, stage_values(s), axis);
  return counts.scattered == counts.gathered;
}

// Whether it is a filter: all its loads, or the windows that they make, lie along a long `axis`.
static bool slides_along(stage *s, const expr *axis) {
  load_counts counts = count_loads(s, stage_values_of(s, s->states.at[0].next), axis);
  return counts.adjacent && !counts.scattered && axis->limit->max >= MANY_TAPS;
}

// This choice fixes the order of a sum, so it may depend on the program alone.
static const expr *choose_vector_axis(stage *s) {
  const expr *outer = s->axes.n ? s->axes.at[s->axes.n - 1] : NULL;
  const expr *inner = s->inner.n ? s->inner.at[s->inner.n - 1] : NULL;
  if (s->kind == STAGE_SORT || (s->kind == STAGE_SCATTER && s->last_axis_collides)) return NULL;
  if (!inner) return outer;
  if (s->kind == STAGE_SCAN || s->monoid == OP_COUNT)
    return outer && (fitness(s, outer) >= 0 || chases_loads(s, outer)) ? outer : NULL;
  if (!outer) return inner;
  if (slides_along(s, outer)) return outer;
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

// A math function or a division is a long wait, but keeps few values alive.
static bool crowds_the_registers(const stage *s, value_list values) {
  int64_t cost = cost_of_values(values), waits = 0;
  vec_each (v, values)
    if ((*v)->kind == VALUE_OP && !s->states.n) waits += max_i64(op_info((*v)->op)->cost - 2, 0);
  return cost > LONGEST_BODY || cost - waits > HEAVY_BODY;
}

// The taps of a long filter, where the lanes run along a signal that is likely to be longer still.
static bool has_many_taps(stage *s) {
  const expr *last = s->inner.n ? s->inner.at[s->inner.n - 1] : NULL;
  return last && last != s->map.vector && last->limit->min >= MANY_TAPS && slides_along(s, last);
}

// Several registers at a time give the core independent chains to overlap.
static int choose_lanes(stage *s, value_list values, const cpu_target *target) {
  const expr *extent = s->map.vector->limit;
  int one = register_lanes(s, values, target), registers = 2;
  if (s->states.n == 1 && cost_of_values(stage_values_of(s, s->states.at[0].next)) <= LIGHT_FOLD &&
      (expr_is_constant(extent) ? extent->value >= 8 * one : has_many_taps(s)))
    registers = 4;
  if (crowds_the_registers(s, values)) registers = 1;
  int most =
      count_loads(s, values, s->map.vector).scattered ? (int)min_i64(one, 16) : one * registers;
  return lanes_to_hold(extent, (int)min_i64(most, CG_MAX_LANES));
}

// A value that depends on no axis is computed once, before the loops.
static int64_t cost_in_loops(stage *s, value_list values) {
  value_list inside = {0};
  vec_each (v, values)
    if (s->kind == STAGE_SORT || stage_axes_of(s, *v)) vec_push(s->masks.arena, &inside, *v);
  return cost_of_values(inside);
}

static const expr *estimate_work(stage *s, value_list values, const cpu_target *target) {
  expr_pool *pool = (s->stores.at[0].offset)->pool;
  const expr *points = stage_points(pool, &s->axes, s->axes.n);
  const expr *rows = stage_points(pool, &s->axes, s->map.major_axes);
  const expr *each = stage_points(pool, &s->inner, s->kind == STAGE_SORT ? 1 : s->inner.n);
  int64_t cost = cost_in_loops(s, values) * (s->kind == STAGE_SORT ? 32 : 1), speed = 2;
  if (s->map.vector) {
    int lanes = (int)min_i64(s->map.lanes, register_lanes(s, values, target));
    cost += (int64_t)2 * lanes * count_loads(s, values, s->map.vector).scattered;
    speed *= lanes;
  }
  const expr *work = expr_floordiv(expr_mul(points, each), expr_constant(pool, speed));
  bool has_inner_loop = s->inner.n || s->map.major_axes < s->axes.n;
  return expr_add(expr_scale(work, cost), expr_scale(rows, has_inner_loop ? ROW_CYCLES : 0));
}

value_list loads_across(stage *s, const expr *along, const expr *across) {
  value_list values = stage_values(s), loads = {0};
  vec_each (v, values) {
    if ((*v)->kind != VALUE_LOAD || dtype_of((*v)->dtype)->bytes < 2) continue;
    const expr *step = stage_stride(s, (*v)->index, along),
               *down = stage_stride(s, (*v)->index, across);
    if (step && !is_adjacent(step) && !expr_is(step, 0) && down && expr_is(down, 1))
      vec_push(s->masks.arena, &loads, *v);
  }
  return loads;
}

// If loads run along another axis than the stores do, makes that axis the last but one.
static void find_transposition(stage *s, value_list values) {
  stage_mapping *m = &s->map;
  int last = s->axes.n - 2, lanes = (int)min_i64(m->lanes, LONGEST_SQUARE);
  if (s->kind != STAGE_MAP || s->bindings.n || lanes < 4 || cost_of_values(values) > HEAVY_BODY)
    return;
  for (int i = last; i >= 0 && !m->across; i--) {
    const expr *axis = s->axes.at[i];
    if (axis->limit->max < lanes || !loads_across(s, m->vector, axis).n) continue;
    for (; i < last; i++) s->axes.at[i] = s->axes.at[i + 1];
    s->axes.at[last] = m->across = axis;
    s->masks = (table){.arena = s->masks.arena};
    m->lanes = lanes;
    m->major_grain = axis->limit->max < BAND_ROWS ? lanes : BAND_ROWS;
  }
}

static void map_loops(stage *s, const cpu_target *target) {
  value_list values = stage_values(s);
  stage_mapping *m = &s->map;
  *m = (stage_mapping){.major_axes = s->axes.n,
                       .major_grain = 1,
                       .minor_grain = 1,
                       .major_width = 1,
                       .vector = choose_vector_axis(s),
                       .lanes = 1};
  if (m->vector) m->lanes = choose_lanes(s, values, target);
  if (m->vector) m->tail_lanes = register_lanes(s, values, target);
  if (s->kind == STAGE_SCATTER) {
    m->major_axes = 0;
  } else if (s->axes.n == 1 && m->vector == s->axes.at[0]) {
    m->major_grain = m->lanes;
  } else if (s->axes.n && m->vector == s->axes.at[s->axes.n - 1]) {
    m->major_axes--;
    find_transposition(s, values);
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
  mask_trail masks;
  bool in_setup;
} mapper;

static bool writes_any(const plan_step *step, const tensor_list *tensors) {
  vec_each (s, step->kernel->stages)
    vec_each (t, *tensors)
      if (stage_writes(*s, *t)) return true;
  return false;
}

// A pack would part the stages before it from the product that follows them row by row. So it moves
// up, to just before the product where those rows began, if its input is ready by then.
static void move_before_rows(plan_block *block) {
  size_t last = block->n - 1, place = last;
  plan_step pack = block->at[last];
  tensor_list inputs = stage_tensors(pack.kernel->stages.at[0]);
  for (size_t i = last; i-- > 0 && last - i <= FURTHEST_MOVE;) {
    if (!block->at[i].kernel || writes_any(&block->at[i], &inputs)) break;
    if (block->at[i].kernel->stages.at[0]->map.keeps_rows) place = i;
  }
  for (size_t i = last; i > place; i--) block->at[i] = block->at[i - 1];
  block->at[place] = pack;
  pack.kernel->stages.at[0]->map.is_read_whole = place < last;
}

// An operand that a loop does not change is packed before it, but never before a check or a branch.
static void place_packing(mapper *m, stage *pack, const stage *product, int depth, int shallowest) {
  const expr *when = pack->map.when;
  map_loops(pack, m->target);
  pack->map.when = when;
  if (m->in_setup) {
    plan_prepare(m->plan, pack);
    return;
  }
  if (plan_can_prepare(pack) && setup_admit(m->plan, (stage_list){&pack, 1, 1})) return;
  int needed = shallowest;
  access_list accesses = stage_accesses(pack);
  vec_each (a, accesses) needed = (int)max_i64(needed, a->tensor->loop_depth);
  plan_block *block = m->blocks[min_i64(needed, depth)];
  plan_add_launch(m->plan, block, pack);
  if (product->map.keeps_rows) move_before_rows(block);
}

static void map_stage(mapper *m, stage **s, int depth, int shallowest) {
  stage_list before = {0};
  bool zeros = cpu_follow_masks(&m->masks, *s);
  if (!cpu_map_product(m->plan, m->target, depth, zeros, s, &before)) {
    map_loops(*s, m->target);
    (*s)->map.expects_zeros = zeros && (*s)->kind == STAGE_MAP;
  }
  vec_each (helper, before) {
    if ((*helper)->map.tile_rows)
      plan_add_launch(m->plan, m->blocks[depth], *helper);
    else
      place_packing(m, *helper, *s, depth, shallowest);
  }
}

// Where the lanes run along a fold's short rows, its epilogue has none, and may take the longer.
static bool has_slow_epilogue(stage *s) {
  if (s->kind != STAGE_FOLD || s->monoid == OP_COUNT || !s->axes.n || !s->inner.n) return false;
  const expr *last = s->axes.at[s->axes.n - 1];
  int64_t cost = cost_in_loops(s, stage_values_of(s, s->stores.at[0].value));
  return cost >= SLOW_EPILOGUE && last->limit->max >= LONGEST_SQUARE &&
         stage_points(last->pool, &s->inner, s->inner.n)->max <= 4 * cost &&
         choose_vector_axis(s) != last && !cpu_is_product(s);
}

static void map_kernel(mapper *m, kernel *k, int depth, int shallowest) {
  vec_each (s, k->stages) {
    stage_list parts = cpu_split_fold(m->plan, *s, depth);
    if (has_slow_epilogue(*s)) {
      const value *state = value_state(&m->plan->values, (*s)->states.at[0].next->dtype, 0);
      vec_push(m->plan->arena, &parts, *s);
      *s = plan_split_epilogue(m->plan, *s, state, (*s)->axes);
      (*s)->purpose = "the fold's epilogue";
    }
    vec_each (part, parts) {
      map_stage(m, part, depth, shallowest);
      plan_add_launch(m->plan, m->blocks[depth], *part);
    }
    map_stage(m, s, depth, shallowest);
  }
}

static void map_block(mapper *m, plan_block *block, int depth, int shallowest) {
  plan_block old = *block, *enclosing = m->blocks[depth];
  *block = (plan_block){0};
  m->blocks[depth] = block;
  vec_each (step, old) {
    if (step->kind == PLAN_CHECK || step->kind == PLAN_DEFINE) shallowest = depth;
    bool loops = step->kind == PLAN_LOOP;
    vec_each (inner, step->blocks) map_block(m, inner, depth + loops, loops ? shallowest : depth);
    if (step->kernel && !plan_is_starved(m->plan)) map_kernel(m, step->kernel, depth, shallowest);
    vec_push(m->plan->arena, block, *step);
  }
  m->blocks[depth] = enclosing;
}

xrt_error *cpu_map(plan *p, const cpu_target *target) {
  stage_list setup = p->setup;
  p->setup = (stage_list){0};
  mapper m = {p, target, {&p->steps}, {{.arena = p->arena}}, .in_setup = true};
  vec_each (s, setup) {
    map_stage(&m, s, 0, 0);
    plan_prepare(p, *s);
  }
  m.in_setup = false;
  map_block(&m, &p->steps, 0, 0);
  return NULL;
}

// A loop's next trip then finds each part of its carry in the cache of the core that needs it.
static void share_copies(plan *p, plan_block *block, void *target) {
  vec_each (step, *block) {
    tensor *to = step->target;
    if (step->kind != PLAN_COPY || !to->loop_depth || plan_guess(tensor_bytes(to)) < LARGE_COPY)
      continue;
    stage *s = stage_new(p->arena, STAGE_MAP);
    s->purpose = "copy";
    const expr *i = stage_add_axis(&s->axes, to->count);
    const value *x = value_load(&p->values, step->source, i, NULL);
    vec_push(p->arena, &s->stores, (stage_store){to, i, x, NULL});
    map_loops(s, target);
    *step = plan_launch(p, (stage_list){arena_copy(p->arena, &s, sizeof(stage *)), 1, 1});
  }
}

xrt_error *cpu_share_copies(plan *p, const cpu_target *target) {
  plan_each_block(p, share_copies, (void *)target);
  return NULL;
}

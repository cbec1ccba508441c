#include "passes/lower_stages.h"

#include "kernel/setup_budget.h"
#include "passes/element.h"

// The lowering of one stored node.
typedef struct site {
  lowering *lowering;
  plan *plan;
  expr_pool *exprs;
  plan_block *block;
  arena scratch;
  stage_list stages;
} site;

static stage_builder open_stage(site *s, stage_kind kind) {
  return stage_builder_open(s->lowering, kind, &s->scratch);
}

static void store(site *s, stage_builder *b, tensor *t, const ir_sizes *dims, const ir_sizes *index,
                  const value *v, const value *guard) {
  if (guard && value_is(guard, false)) return;
  stage_store made = {t, offset_of(s->exprs, dims, index), v,
                      guard && !value_is(guard, true) ? guard : NULL};
  vec_push(s->plan->arena, &b->stage->stores, made);
}

static void close_stage(site *s, stage_builder *b, const ir_node *n) {
  note_node(b, n);
  if (b->stage->stores.n) vec_push(s->plan->arena, &s->stages, b->stage);
}

static void lower_map(site *s, const ir_node *n) {
  stage_builder b = open_stage(s, STAGE_MAP);
  ir_sizes index = add_axes(&b.stage->axes, &n->type->dims);
  const value *v = compute_element(&b, n, &index, NULL);
  store(s, &b, make_temporaries(s->lowering, n)[0], &n->type->dims, &index, v, NULL);
  close_stage(s, &b, n);
}

static void lower_concatenate(site *s, const ir_node *n) {
  tensor *whole = make_temporaries(s->lowering, n)[0];
  const expr *start = expr_constant(s->exprs, 0);
  int axis = n->attr->axis;
  size_t together = s->lowering->fusion.nodes[n->id].is_joint ? n->n_in : 1;
  for (size_t first = 0; first < n->n_in; first += together) {
    stage_builder b = open_stage(s, STAGE_MAP);
    ir_sizes point = add_axes(&b.stage->axes, &n->in[first]->type->dims), index = point;
    for (size_t i = first; i < first + together; i++) {
      index.at[axis] = expr_add(point.at[axis], start);
      store(s, &b, whole, &n->type->dims, &index, element(&b, n->in[i], &point, NULL), NULL);
      start = expr_add(start, ir_dim(n->in[i], axis));
    }
    close_stage(s, &b, n);
  }
}

// One walk over the box that holds all the slices stores each element in every slice that has it.
static void lower_slices(site *s, const ir_node *first) {
  const fused_node *fused = s->lowering->fusion.nodes;
  stage_builder b = open_stage(s, STAGE_MAP);
  ir_sizes point = {.n = ir_rank(first)}, index = point;
  for (int k = 0; k < point.n; k++) {
    const expr *low = first->attr->starts.at[k], *high = expr_add(low, ir_dim(first, k));
    for (const ir_node *n = first; n; n = fused[n->id].next_slice) {
      low = expr_min(low, n->attr->starts.at[k]);
      high = expr_max(high, expr_add(n->attr->starts.at[k], ir_dim(n, k)));
    }
    // An empty slice may start anywhere.
    low = expr_max(low, expr_constant(s->exprs, 0));
    high = expr_min(high, ir_dim(first->in[0], k));
    const expr *extent = expr_max(expr_sub(high, low), expr_constant(s->exprs, 0));
    point.at[k] = expr_add(low, stage_add_axis(&b.stage->axes, extent));
  }
  for (const ir_node *n = first; n; n = fused[n->id].next_slice) {
    const value *inside = NULL;
    for (int k = 0; k < point.n; k++) {
      index.at[k] = expr_sub(point.at[k], n->attr->starts.at[k]);
      inside = value_both(b.values, inside, lies_within(b.values, index.at[k], ir_dim(n, k)));
    }
    const value *v = element(&b, n->in[0], &point, NULL);
    store(s, &b, make_temporaries(s->lowering, n)[0], &n->type->dims, &index, v, inside);
    note_node(&b, n);
  }
  close_stage(s, &b, first);
}

// Gives `axis` of `dims` the inner loop, and every other an outer one.
static ir_sizes add_axes_around(stage *s, const ir_sizes *dims, int axis) {
  ir_sizes index = {.n = dims->n};
  for (int k = 0; k < dims->n; k++)
    index.at[k] = stage_add_axis(k == axis ? &s->inner : &s->axes, dims->at[k]);
  return index;
}

static void lower_fold(site *s, const ir_node *n) {
  stage_builder b = open_stage(s, n->op == OP_SCAN ? STAGE_SCAN : STAGE_FOLD);
  const ir_sizes *dims = &n->type->parts[0]->dims;
  ir_sizes index = n->op == OP_SCAN ? add_axes_around(b.stage, dims, n->attr->axis)
                                    : add_axes(&b.stage->axes, dims);
  ir_sizes in = n->op == OP_SCAN ? index : add_reduced_axes(&b, n, &index);
  const value **results = arena_new(&s->scratch, const value *, part_count(n));
  fold_operands(&b, n, &in, results);
  tensor **tensors = make_temporaries(s->lowering, n);
  for (size_t i = 0; i < part_count(n); i++)
    store(s, &b, tensors[i], dims, &index, results[i], NULL);
  close_stage(s, &b, n);
}

// An integer that is ordered as `x` is in the total order.
static const value *order_key(value_pool *values, const value *x) {
  if (!dtype_is(x->dtype, CLASS_FLOAT)) return x;
  int bits = dtype_of(x->dtype)->bits;
  xrt_dtype integer = dtype_integer(bits, true);
  x = value_retype(values, OP_BITCAST, x, integer);
  const value *sign =
      value_binary(values, OP_SHR_ARITHMETIC, x, value_constant(values, integer, (scalar)bits - 1));
  const value *flip =
      value_binary(values, OP_SHR_LOGICAL, sign, value_constant(values, integer, 1));
  return value_binary(values, OP_XOR, x, flip);
}

static void lower_sort(site *s, const ir_node *n) {
  stage_builder b = open_stage(s, STAGE_SORT);
  stage *st = b.stage;
  const ir_sizes *dims = &n->type->parts[0]->dims;
  int axis = n->op == OP_SORT ? n->attr->axis : dims->n - 1;
  ir_sizes index = {.n = dims->n};
  for (int k = 0; k < dims->n; k++)
    if (k != axis) index.at[k] = stage_add_axis(&st->axes, dims->at[k]);
  st->inner =
      (ir_sizes){2, {expr_index("from", ir_dim(n->in[0], axis)), expr_index("to", dims->at[axis])}};
  const expr *room = expr_scale(ir_dim(n->in[0], axis), 2);
  const value **compared = arena_new(&s->scratch, const value *, 2 * part_count(n));
  tensor **tensors = make_temporaries(s->lowering, n);
  for (size_t i = 0; i < part_count(n); i++) {
    xrt_dtype dtype = tensors[i]->dtype;
    index.at[axis] = st->inner.at[0];
    const value *field = i < n->n_in ? element(&b, n->in[i], &index, NULL)
                                     : value_index(b.values, dtype, index.at[axis]);
    vec_push(s->plan->arena, &st->states, (stage_state){.next = field});
    tensor *rows = new_temporary(s->lowering, dtype, expr_scale(n->in[0]->type->count, 2));
    stage_store scratch = {rows, expr_mul(stage_flat_index(s->exprs, &st->axes), room), NULL, NULL};
    vec_push(s->plan->arena, &st->scratch, scratch);
    for (size_t side = 0; side < 2; side++)
      compared[2 * i + side] = value_state(b.values, dtype, 2 * i + side);
    index.at[axis] = st->inner.at[1];
    store(s, &b, tensors[i], dims, &index, compared[2 * i], NULL);
  }
  if (n->op == OP_SORT)
    apply_region(&b, n->regions[0], compared, &st->less);
  else
    st->less = value_binary(b.values, OP_LT, order_key(b.values, compared[1]),
                            order_key(b.values, compared[0]));
  close_stage(s, &b, n);
}

// Serves update_slice too, whose one window is clamped and overwrites.
static void lower_scatter(site *s, const ir_node *n) {
  bool scatters = n->op == OP_SCATTER;
  size_t count = part_count(n);
  tensor **tensors = make_temporaries(s->lowering, n);
  for (size_t i = 0; i < count; i++)
    add_copy(s->lowering, s->block, tensor_of(s->lowering, n->in[i]), tensors[i]);

  stage_builder b = open_stage(s, scatters ? STAGE_SCATTER : STAGE_MAP);
  const ir_sizes *dims = &n->in[0]->type->dims, *update_dims = &n->in[count]->type->dims;
  ir_sizes point = add_axes(&b.stage->axes, update_dims), batch = point, index = {.n = dims->n};
  batch.n -= dims->n;
  b.stage->last_axis_collides = true;
  for (int k = 0; k < dims->n; k++) {
    index.at[k] = point.at[batch.n + k];
    b.stage->last_axis_collides &= expr_is_constant(index.at[k]);
  }
  const value *fits =
      scatters ? value_test(b.values, expr_offset(n->in[0]->type->count, -1)) : NULL;
  for (int i = 0; i < n->attr->axes.n; i++) {
    int k = n->attr->axes.at[i];
    const value *start = element(&b, n->in[2 * count + (size_t)i], &batch, NULL), *in_range = NULL;
    const expr *last = expr_sub(dims->at[k], update_dims->at[batch.n + k]);
    index.at[k] = expr_add(index.at[k], clamp_start(&b, start, last, scatters ? &in_range : NULL));
    fits = value_both(b.values, fits, in_range);
  }
  const value **values = arena_new(&s->scratch, const value *, 3 * count);
  for (size_t i = 0; i < count; i++) {
    values[i] = value_load(b.values, tensors[i], offset_of(s->exprs, dims, &index), fits);
    values[count + i] = values[2 * count + i] = element(&b, n->in[count + i], &point, NULL);
  }
  if (scatters) apply_region(&b, n->regions[0], values, values + 2 * count);
  for (size_t i = 0; i < count; i++)
    store(s, &b, tensors[i], dims, &index, values[2 * count + i], fits);
  close_stage(s, &b, n);
}

// Work on constants is done once, unless its result would take much more memory than they do.
static bool is_for_setup(const site *s, const ir_node *n) {
  if (n->op == OP_SCATTER || n->op == OP_UPDATE_SLICE) return false;
  int64_t room = 4096;
  vec_each (st, s->stages) {
    if (!plan_can_prepare(*st)) return false;
    tensor_list tensors = stage_tensors(*st);
    vec_each (t, tensors)
      if (tensor_is_fixed(*t)) room += 2 * tensor_bytes(*t)->value;
  }
  vec_each (st, s->stages) {
    vec_each (written, (*st)->stores)
      if (tensor_bytes(written->tensor)->value > room) return false;
  }
  return true;
}

void lower_to_stages(lowering *l, const ir_node *n, plan_block *block) {
  site s = {l, l->plan, &l->plan->graph->exprs, block, arena_scratch(l->plan->arena), {0}};
  switch (n->op) {
  case OP_CONCATENATE: lower_concatenate(&s, n); break;
  case OP_REDUCE:
  case OP_SCAN: lower_fold(&s, n); break;
  case OP_SORT:
  case OP_TOP_K: lower_sort(&s, n); break;
  case OP_SCATTER:
  case OP_UPDATE_SLICE: lower_scatter(&s, n); break;
  default: (l->fusion.nodes[n->id].next_slice ? lower_slices : lower_map)(&s, n);
  }
  if (s.stages.n && !(is_for_setup(&s, n) && setup_admit(l->plan, s.stages)))
    add_step(l, block, plan_launch(l->plan, s.stages));
  arena_free(&s.scratch);
}

#include "codegen/cpu/factors.h"

#include "codegen/shared/pairs.h"

enum { FEWEST_COLUMNS = 32 }; // that make up for another pass over the left factor

void set_factors(plan *p, stage *s, const value *left, const value *right) {
  stage_state *sum = &s->states.at[0];
  sum->next = value_ternary(&p->values, OP_FMA, left, right, sum->next->in[2]);
}

// NOLINTNEXTLINE(misc-no-recursion): a factor has few values
const value *converted_alike(value_pool *values, const value *v, const value *source,
                             const value *replacement) {
  if (v == source) return replacement;
  return value_retype(values, OP_CONVERT, converted_alike(values, v->in[0], source, replacement),
                      v->dtype);
}

bool is_adjacent_along(stage *s, const value *factor, const expr *axis) {
  const value *load = value_before_conversions(factor);
  if (load->kind != VALUE_LOAD || load->n_in) return false;
  const expr *stride = stage_stride(s, load->index, axis);
  return stride && expr_is(stride, 1);
}

const value *main_load(const stage *s, const value *factor) {
  value_list values = stage_values_of(s, factor);
  const value *largest = NULL;
  vec_each (v, values) {
    if ((*v)->kind != VALUE_LOAD) continue;
    if (!largest || plan_guess((*v)->tensor->count) > plan_guess(largest->tensor->count))
      largest = *v;
  }
  return largest;
}

bool can_stream_along(stage *s, const value *factor, const expr *axis) {
  value_list values = stage_values_of(s, factor);
  vec_each (v, values) {
    if ((*v)->kind != VALUE_LOAD) continue;
    const expr *stride = stage_stride(s, (*v)->index, axis);
    if ((*v)->n_in || !stride || !(expr_is(stride, 0) || expr_is(stride, 1))) return false;
  }
  const value *load = main_load(s, factor);
  return load && is_adjacent_along(s, load, axis);
}

bool is_dense_along(const value *load, const ir_sizes *axes, ir_sizes *order) {
  const expr *stride = expr_constant(load->index->pool, 1);
  order->n = axes->n;
  for (int place = axes->n - 1; place >= 0; place--) {
    int i = 0;
    while (i < axes->n && expr_coefficient(load->index, axes->at[i]) != stride) i++;
    if (i == axes->n || axes->at[i]->limit->min < 2) return false;
    order->at[place] = axes->at[i];
    stride = expr_mul(stride, axes->at[i]->limit);
  }
  return true;
}

static stage *new_helper(plan *p, stage_kind kind, const char *purpose, stage_list *before) {
  stage *s = stage_new(p->arena, kind);
  s->purpose = purpose;
  vec_push(p->arena, before, s);
  return s;
}

void pack_left_factor(plan *p, stage **s, product *pr, const ir_sizes *order, stage_list *before) {
  expr_pool *exprs = &p->graph->exprs;
  ir_sizes places = ir_sizes_join(&pr->rows, order);
  tensor *packed = plan_add_tensor(
      p, (tensor){.dtype = pr->left->dtype, .count = stage_points(exprs, &places, places.n)});
  const expr *offset = stage_flat_index(exprs, &places);
  stage *pack = new_helper(p, STAGE_MAP, "pack", before);
  pack->axes = ir_sizes_join(&pr->rows, &(*s)->inner);
  vec_push(p->arena, &pack->stores, (stage_store){packed, offset, pr->left, NULL});
  set_factors(p, *s, value_load(&p->values, packed, offset, NULL), pr->right);

  const expr *step = expr_index("step", stage_points(exprs, order, order->n));
  expr_substitution as_one = {{.arena = p->arena}};
  for (int i = 0; i < order->n; i++)
    expr_substitution_add(&as_one, order->at[i],
                          i == order->n - 1 ? step : expr_constant(exprs, 0));
  *s = stage_substitute(&p->values, *s, &as_one);
  (*s)->inner = (ir_sizes){1, {step}};
  pr->left = (*s)->states.at[0].next->in[0];
  pr->right = (*s)->states.at[0].next->in[1];
}

// Narrow factors

// Whether the left factor converts a load, of a tensor that the product reads most of many times.
static bool is_worth_converting_once(const stage *s, const product *pr) {
  const value *load = value_before_conversions(pr->left);
  if (load == pr->left || load->kind != VALUE_LOAD) return false;
  expr_pool *exprs = load->index->pool;
  double read = plan_guess(stage_points(exprs, &s->axes, s->axes.n - 1)) *
                plan_guess(stage_points(exprs, &s->inner, s->inner.n));
  return pr->column->limit->max >= FEWEST_COLUMNS && plan_guess(load->tensor->count) <= 4 * read;
}

// The same element as `factor`, from a copy of its whole tensor in the type `dtype`.
static const value *converted_once(plan *p, const value *factor, xrt_dtype dtype,
                                   stage_list *before) {
  const value *load = value_before_conversions(factor);
  const tensor *source = load->tensor;
  tensor *copy = plan_add_tensor(
      p, (tensor){.dtype = dtype, .count = source->count, .loop_depth = source->loop_depth});
  stage *s = new_helper(p, STAGE_MAP, "widen", before);
  const expr *i = stage_add_axis(&s->axes, source->count);
  const value *x =
      converted_alike(&p->values, factor, load, value_load(&p->values, load->tensor, i, NULL));
  vec_push(p->arena, &s->stores,
           (stage_store){copy, i, value_retype(&p->values, OP_CONVERT, x, dtype), NULL});
  return value_load(&p->values, copy, load->index, load->in[0]);
}

void widen_left_factor(plan *p, stage *s, product *pr, stage_list *before) {
  if (!is_worth_converting_once(s, pr)) return;
  pr->left = converted_once(p, pr->left, pr->left->dtype, before);
  set_factors(p, s, pr->left, pr->right);
}

// Constant weights stay narrow, as they must come from far away at each call.
const value *part_to_pack(const stage *s, const product *pr) {
  const value *narrowest = pr->right;
  for (const value *v = pr->right; v->kind == VALUE_OP && v->op == OP_CONVERT; v = v->in[0]) {
    xrt_dtype from = v->in[0]->dtype;
    bool is_quick = dtype_is(from, CLASS_INTEGER) ? dtype_of(from)->bits >= 8 && v == pr->right
                                                  : from == XRT_F16 || from == XRT_BF16;
    if (!is_quick || dtype_of(from)->bytes >= dtype_of(v->dtype)->bytes) break;
    narrowest = v->in[0];
  }
  return reads_only_constants(s, pr->right) ? narrowest : pr->right;
}

// Pairs

// The type of 16 bits that holds the factor exactly, or 0.
static xrt_dtype half_width_type(const value *factor) {
  if (factor->kind != VALUE_OP || factor->op != OP_CONVERT) return 0;
  xrt_dtype from = factor->in[0]->dtype;
  if (factor->dtype == XRT_F32) return from == XRT_BF16 ? from : 0;
  bool fits = dtype_is(from, CLASS_INTEGER) && (dtype_of(from)->bits < 16 || from == XRT_I16);
  return factor->dtype == XRT_I32 && fits ? XRT_I16 : 0;
}

static const value *half_word(value_pool *values, const value *factor, xrt_dtype half) {
  const value *x = value_retype(values, OP_CONVERT, factor->in[0], half);
  return value_retype(values, OP_CONVERT, value_retype(values, OP_BITCAST, x, XRT_U16), XRT_U32);
}

static stage *at_step(plan *p, const stage *s, const expr *step) {
  expr_substitution moved = {{.arena = p->arena}};
  expr_substitution_add(&moved, s->inner.at[s->inner.n - 1], step);
  return stage_substitute(&p->values, s, &moved);
}

void pair_steps(plan *p, const cpu_target *target, stage **s, product *pr, stage_list *before) {
  value_pool *values = &p->values;
  const expr *step = (*s)->inner.at[(*s)->inner.n - 1];
  const expr *pairs = expr_divide_exactly(step->limit, expr_constant(step->pool, 2));
  xrt_dtype half = half_width_type(pr->left);
  if (!half || half != half_width_type(pr->right) || (half == XRT_BF16 && target->exact) ||
      !cg_multiplies_pairs(&target->machine, half) || !pairs ||
      !is_adjacent_along(*s, pr->left, step) || pr->left->in[0]->kind != VALUE_LOAD ||
      !is_worth_converting_once(*s, pr))
    return;
  const value *left = pr->left->in[0];
  if (left->dtype != half) left = converted_once(p, left, half, before);
  set_factors(p, *s, left, pr->right);

  const expr *pair = expr_index("pair", pairs), *first = expr_scale(pair, 2);
  const value *second = at_step(p, *s, expr_offset(first, 1))->states.at[0].next->in[1];
  *s = at_step(p, *s, first);
  (*s)->inner.at[(*s)->inner.n - 1] = pair;
  const value *sum = (*s)->states.at[0].next;
  const value *high = value_binary(values, OP_SHL, half_word(values, second, half),
                                   value_constant(values, XRT_U32, 16));
  pr->left = sum->in[0];
  pr->right = value_binary(values, OP_OR, half_word(values, sum->in[1], half), high);
  pr->method = PRODUCT_BY_PAIRS;
  set_factors(p, *s, pr->left, pr->right);
}

// Zeros

// A zero times an infinity is NaN, so the sum of the factor's elements times 0 tells.
bool check_right_is_finite(plan *p, stage *s, const product *pr, stage_list *before) {
  value_pool *values = &p->values;
  expr_pool *exprs = &p->graph->exprs;
  if (s->inner.n != 1 || pr->method != PRODUCT_BY_PANELS || pr->right->dtype != XRT_F32 ||
      pr->left->kind != VALUE_LOAD || !is_adjacent_along(s, pr->left, s->inner.at[0]) ||
      reads_only_constants(s, pr->right))
    return false;
  const value *zero = value_constant(values, XRT_F32, 0), *state = value_state(values, XRT_F32, 0);
  const expr *member = stage_flat_index(exprs, &pr->batch);
  tensor *sums = plan_add_tensor(
      p, (tensor){.dtype = XRT_F32, .count = stage_points(exprs, &pr->batch, pr->batch.n)});
  stage *check = new_helper(p, STAGE_FOLD, "check", before);
  check->bindings = stage_bindings_of(s, pr->right);
  check->axes = pr->batch;
  check->inner = (ir_sizes){2, {s->inner.at[0], pr->column}};
  check->monoid = OP_ADD;
  vec_push(p->arena, &check->states,
           (stage_state){zero, value_ternary(values, OP_FMA, pr->right, zero, state)});
  vec_push(p->arena, &check->stores, (stage_store){sums, member, state, NULL});
  const value *is_finite =
      value_binary(values, OP_EQ, value_load(values, sums, member, NULL), zero);
  vec_push(p->arena, &s->states, (stage_state){.next = is_finite});
  return true;
}

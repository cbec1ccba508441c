#include "passes/element.h"

#include "passes/softmax.h"
#include "passes/views.h"

// Fusion bounds the depth and the size of a stage, but not those of a region within it.
// An element's height is that of the values under it, which later walks follow by recursion. It can
// pass the depth of this walk, which stops at what it has made before.
enum { DEEPEST = 256, HIGHEST = 1024, MOST_INLINED = 4000 };

static expr_pool *exprs(const stage_builder *b) { return &b->lowering->plan->graph->exprs; }
static arena *scratch_of(const stage_builder *b) { return b->elements.arena; }
static const expr *zero(const stage_builder *b) { return expr_constant(exprs(b), 0); }

stage_builder stage_builder_open(lowering *l, stage_kind kind, arena *scratch) {
  table empty = {.arena = scratch};
  return (stage_builder){.lowering = l,
                         .values = &l->plan->values,
                         .stage = stage_new(l->plan->arena, kind),
                         .elements = empty,
                         .arguments = empty,
                         .nodes = empty};
}

const value *give_up(stage_builder *b, const ir_node *n) {
  b->gave_up = true;
  return value_state(b->values, ir_dtype(n), 0);
}

static const value *refuse(stage_builder *b, const ir_node *n, const char *why) {
  lowering *l = b->lowering;
  ir_location at = n->location;
  if (!at.op) at.op = op_info(n->op)->name;
  if (!l->error && !b->inlined)
    l->error = error_new(XRT_UNSUPPORTED, "%s: %s",
                         ir_location_string(scratch_of(b), l->plan->graph, at), why);
  return give_up(b, n);
}

// Indices

ir_sizes add_axes(ir_sizes *axes, const ir_sizes *dims) {
  ir_sizes point = {.n = dims->n};
  for (int i = 0; i < dims->n; i++) point.at[i] = stage_add_axis(axes, dims->at[i]);
  return point;
}

const expr *offset_of(expr_pool *pool, const ir_sizes *dims, const ir_sizes *index) {
  const expr *offset = expr_constant(pool, 0);
  for (int i = 0; i < dims->n; i++) offset = expr_add(expr_mul(offset, dims->at[i]), index->at[i]);
  return expr_recombine(offset);
}

static ir_sizes *new_index(const stage_builder *b, const ir_node *of) {
  ir_sizes *index = arena_new(scratch_of(b), ir_sizes, 1);
  index->n = ir_rank(of);
  for (int i = 0; i < index->n; i++) index->at[i] = zero(b);
  return index;
}

// An index that data gives is a symbol of its own, unless the data is itself an index.
const expr *clamp_start(stage_builder *b, const value *start, const expr *last,
                        const value **in_range) {
  value_pool *values = b->values;
  const expr *known = NULL;
  if (start->kind == VALUE_CONSTANT) {
    int64_t at = scalar_to_int(start->dtype, start->bits);
    bool huge = at > EXPR_MAX_SIZE || (at < 0 && start->dtype == XRT_U64);
    known = expr_constant(exprs(b), huge ? EXPR_MAX_SIZE + 1 : max_i64(at, -1));
  } else if (start->kind == VALUE_INDEX && start->index->min >= 0 &&
             (dtype_of(start->dtype)->bits == 64 ||
              start->index->max <= scalar_to_int(start->dtype, scalar_highest(start->dtype)))) {
    known = start->index;
  }
  if (known) {
    if (in_range)
      *in_range =
          value_both(values, value_test(values, known), value_test(values, expr_sub(last, known)));
    return expr_min(expr_max(known, zero(b)), last);
  }
  xrt_dtype wide = dtype_is(start->dtype, CLASS_SIGNED) ? XRT_I64 : XRT_U64;
  const value *raw = value_retype(values, OP_CONVERT, start, wide), *clamped = raw;
  if (wide == XRT_I64) clamped = value_binary(values, OP_MAX, raw, value_constant(values, wide, 0));
  clamped =
      value_binary(values, OP_MIN, clamped, value_index(values, wide, expr_max(last, zero(b))));
  if (in_range)
    *in_range =
        value_both(values, value_test(values, last), value_binary(values, OP_EQ, raw, clamped));
  if (last->max <= 0) return zero(b);
  clamped = value_retype(values, OP_BITCAST, clamped, XRT_I64);
  vec_each (binding, b->stage->bindings)
    if (binding->value == clamped) return binding->symbol;
  ir_sizes ignored = {0};
  stage_binding binding = {stage_add_axis(&ignored, expr_offset(last, 1)), clamped};
  vec_push(b->lowering->plan->arena, &b->stage->bindings, binding);
  return binding.symbol;
}

// Data movement

const value *lies_within(value_pool *values, const expr *i, const expr *size) {
  return value_both(values, value_test(values, i),
                    value_test(values, expr_sub(expr_offset(size, -1), i)));
}

static const value *pad_element(stage_builder *b, const ir_node *n, const ir_sizes *index,
                                const value *guard) {
  ir_sizes *in = new_index(b, n);
  const value *inside = value_constant(b->values, XRT_BOOL, true);
  for (int k = 0; k < in->n; k++) {
    const expr *shifted = expr_sub(index->at[k], n->attr->starts.at[k]);
    const expr *stride = n->attr->strides.at[k];
    in->at[k] = expr_floordiv(shifted, stride);
    inside = value_both(b->values, inside, lies_within(b->values, in->at[k], ir_dim(n->in[0], k)));
    inside = value_both(b->values, inside,
                        value_test(b->values, expr_scale(expr_mod(shifted, stride), -1)));
  }
  const value *x = element(b, n->in[0], in, value_both(b->values, guard, inside));
  return value_ternary(b->values, OP_SELECT, inside, x, element(b, n->in[1], NULL, NULL));
}

static const value *concatenate_element(stage_builder *b, const ir_node *n, const ir_sizes *index,
                                        const value *guard) {
  int axis = n->attr->axis;
  ir_sizes *in = arena_copy(scratch_of(b), index, sizeof *index);
  const value *result = NULL;
  for (size_t i = 0; i < n->n_in; i++) {
    const expr *size = ir_dim(n->in[i], axis);
    const value *inside = lies_within(b->values, in->at[axis], size);
    if (!value_is(inside, false)) {
      const value *piece = element(b, n->in[i], in, value_both(b->values, guard, inside));
      result = result ? value_ternary(b->values, OP_SELECT, value_test(b->values, in->at[axis]),
                                      piece, result)
                      : piece;
    }
    in->at[axis] = expr_sub(in->at[axis], size);
  }
  return result ? result : value_constant(b->values, ir_dtype(n), 0);
}

static const value *gather_element(stage_builder *b, const ir_node *n, const ir_sizes *index,
                                   const value *guard) {
  const ir_node *x = n->in[0];
  int batch_rank = ir_rank(n) - ir_rank(x);
  ir_sizes *in = new_index(b, x), *batch = arena_copy(scratch_of(b), index, sizeof *index);
  batch->n = batch_rank;
  for (int k = 0; k < in->n; k++) in->at[k] = index->at[batch_rank + k];
  for (int i = 0; i < n->attr->axes.n; i++) {
    int k = n->attr->axes.at[i];
    const expr *last = expr_sub(ir_dim(x, k), ir_dim(n, batch_rank + k));
    const value *start = element(b, n->in[1 + i], batch, guard);
    in->at[k] = expr_add(in->at[k], clamp_start(b, start, last, NULL));
  }
  return element(b, x, in, guard);
}

// Arithmetic

// A multiply-add is contracted only if no other use sees the product.
static bool is_private_product(const stage_builder *b, const ir_node *n) {
  const fusion *f = &b->lowering->fusion;
  return n->op == OP_MUL && (ir_dtype(n) == XRT_F32 || ir_dtype(n) == XRT_F64) &&
         f->schedule.uses[n->id] == 1 && !f->nodes[n->id].stored;
}

static const value *negated(value_pool *values, const value *x) {
  return value_make(
      values, (value){.kind = VALUE_OP, .op = OP_NEG, .dtype = x->dtype, .n_in = 1, .in = {x}});
}

// A row then takes one division.
static const value *times_reciprocal(value_pool *values, const value *x, const value *divisor) {
  const value *one = value_constant(values, x->dtype, scalar_from_int(x->dtype, 1));
  return value_binary(values, OP_MUL, x, value_binary(values, OP_DIV, one, divisor));
}

static const value *elementwise_element(stage_builder *b, const ir_node *n, const ir_sizes *index,
                                        const value *guard) {
  for (size_t i = 0; (n->op == OP_ADD || n->op == OP_SUB) && i < 2; i++) {
    const ir_node *product = n->in[i];
    if (!is_private_product(b, product)) continue;
    const value *x = element(b, product->in[0], index, guard),
                *y = element(b, product->in[1], index, guard);
    const value *z = element(b, n->in[1 - i], index, guard);
    if (n->op == OP_SUB && i == 0) z = negated(b->values, z);
    if (n->op == OP_SUB && i == 1) x = negated(b->values, x);
    note_node(b, product);
    return value_ternary(b->values, OP_FMA, x, y, z);
  }
  if (is_softmax(scratch_of(b), n, index)) {
    const value *x = element(b, n->in[0], index, guard);
    return times_reciprocal(b->values, x, element(b, n->in[1], index, guard));
  }
  value v = {.kind = VALUE_OP, .op = n->op, .dtype = ir_dtype(n), .n_in = n->n_in};
  if (!guard && is_exponential_of_nonpositive(scratch_of(b), n, index)) v.bits = EXP_OF_NONPOSITIVE;
  for (size_t i = 0; i < n->n_in; i++) v.in[i] = element(b, n->in[i], index, guard);
  return value_make(b->values, v);
}

// Folds

static void add_state(stage_builder *b, const value *start, const value *next) {
  if (b->stage->kind == STAGE_MAP) b->stage->kind = STAGE_FOLD;
  vec_push(b->lowering->plan->arena, &b->stage->states, (stage_state){start, next});
}

// Fills in the index of one operand of a dot. `next_free` walks along the result's free axes.
static const value *dot_operand(stage_builder *b, const ir_node *x, const ir_axes *batch,
                                const ir_axes *contracted, const ir_sizes *index, int *next_free) {
  ir_sizes *in = new_index(b, x);
  for (int k = 0, inner = 0; k < contracted->n; k++)
    if (!expr_is(ir_dim(x, contracted->at[k]), 1))
      in->at[contracted->at[k]] = b->stage->inner.at[inner++];
  for (int k = 0; k < batch->n; k++) in->at[batch->at[k]] = index->at[k];
  ir_axes free = ir_axes_except(in->n, batch, contracted);
  for (int k = 0; k < free.n; k++) in->at[free.at[k]] = index->at[(*next_free)++];
  return element(b, x, in, NULL);
}

static const value *dot_element(stage_builder *b, const ir_node *n, const ir_sizes *index) {
  const ir_attrs *a = n->attr;
  value_pool *values = b->values;
  xrt_dtype wide = dtype_accumulator(ir_dtype(n));
  for (int k = 0; k < a->lhs_contracted.n; k++)
    stage_add_axis(&b->stage->inner, ir_dim(n->in[0], a->lhs_contracted.at[k]));
  int next_free = a->lhs_batch.n;
  const value *x = dot_operand(b, n->in[0], &a->lhs_batch, &a->lhs_contracted, index, &next_free);
  const value *y = dot_operand(b, n->in[1], &a->rhs_batch, &a->rhs_contracted, index, &next_free);
  const value *sum = value_state(values, wide, 0);
  b->stage->monoid = OP_ADD;
  add_state(b, value_constant(values, wide, 0),
            value_ternary(values, OP_FMA, value_retype(values, OP_CONVERT, x, wide),
                          value_retype(values, OP_CONVERT, y, wide), sum));
  return value_retype(values, OP_CONVERT, sum, ir_dtype(n));
}

// Each lane of a monoid's fold has a state of its own, so the start must bear being used many
// times. Any other initial value joins the result at the end.
static const value *fold_monoid(stage_builder *b, const ir_node *n, ir_op op,
                                const ir_sizes *index) {
  value_pool *values = b->values;
  xrt_dtype dtype = ir_dtype(n->in[0]);
  bool arithmetic = op == OP_ADD || op == OP_MUL;
  xrt_dtype wide = arithmetic ? dtype_accumulator(dtype) : dtype;
  const value *x = value_retype(values, OP_CONVERT, element(b, n->in[0], index, NULL), wide);
  const value *first = element(b, n->in[1], NULL, NULL);
  bool repeatable = n->op == OP_SCAN || (!arithmetic && op != OP_XOR) ||
                    value_is(first, scalar_from_int(dtype, op == OP_MUL));
  first = value_retype(values, OP_CONVERT, first, wide);
  const value *state = value_state(values, wide, 0);
  b->stage->monoid = op;
  add_state(b, repeatable ? first : value_constant(values, wide, op_identity(op, wide)),
            op == OP_ADD && !b->gave_up && is_private_product(b, n->in[0])
                ? value_ternary(values, OP_FMA, x->in[0], x->in[1], state)
                : value_binary(values, op, state, x));
  return value_retype(values, OP_CONVERT,
                      repeatable ? state : value_binary(values, op, first, state), dtype);
}

void apply_region(stage_builder *b, const ir_region *region, const value *const *arguments,
                  const value **results) {
  if (region->parameters.n / 2 > REGION_MAX_OPERANDS)
    refuse(b, region->results.at[0],
           arena_format(scratch_of(b), "a region on scalars may serve %d operands at most",
                        REGION_MAX_OPERANDS));
  for (size_t i = 0; i < region->parameters.n; i++)
    table_put(&b->arguments, region->parameters.at[i]->id, arguments[i]);
  for (size_t i = 0; i < region->results.n; i++) {
    const ir_node *result = region->results.at[i];
    results[i] = region->checks.n ? refuse(b, result, "a region on scalars cannot check sizes")
                                  : element(b, result, NULL, NULL);
  }
}

void fold_operands(stage_builder *b, const ir_node *n, const ir_sizes *index,
                   const value **results) {
  size_t count = (size_t)n->attr->count;
  ir_op monoid = count == 1 ? ir_region_monoid(n->regions[0]) : OP_COUNT;
  note_node(b, n);
  if (monoid != OP_COUNT) {
    results[0] = fold_monoid(b, n, monoid, index);
    return;
  }
  const value **arguments = arena_new(scratch_of(b), const value *, 2 * count);
  const value **next = arena_new(scratch_of(b), const value *, count);
  for (size_t i = 0; i < count; i++) {
    results[i] = arguments[i] = value_state(b->values, ir_dtype(n->in[i]), i);
    arguments[count + i] = element(b, n->in[i], index, NULL);
  }
  apply_region(b, n->regions[0], arguments, next);
  for (size_t i = 0; i < count; i++)
    add_state(b, element(b, n->in[count + i], NULL, NULL), next[i]);
}

ir_sizes add_reduced_axes(stage_builder *b, const ir_node *n, const ir_sizes *index) {
  ir_sizes in = {.n = ir_rank(n->in[0])};
  for (int k = 0, kept = 0; k < in.n; k++) {
    in.at[k] = ir_axes_find(&n->attr->axes, k) < 0
                   ? index->at[kept++]
                   : stage_add_axis(&b->stage->inner, ir_dim(n->in[0], k));
  }
  return in;
}

static const value *reduce_element(stage_builder *b, const ir_node *n, const ir_sizes *index) {
  ir_sizes in = add_reduced_axes(b, n, index);
  const value *result = NULL;
  fold_operands(b, n, &in, &result);
  return result;
}

// Any node

void note_node(stage_builder *b, const ir_node *n) {
  if (n->op == OP_CONSTANT || n->op == OP_GET || table_get(&b->nodes, n->id)) return;
  table_put(&b->nodes, n->id, n);
  vec_push(b->lowering->plan->arena, &b->stage->nodes, n);
}

static const value *dispatch(stage_builder *b, const ir_node *n, const ir_sizes *index,
                             const value *guard) {
  if (op_is(n->op, ELEMENTWISE)) return elementwise_element(b, n, index, guard);
  if (op_is(n->op, VIEW))
    return element(b, n->in[0], index_before_view(scratch_of(b), n, index), guard);
  switch (n->op) {
  case OP_CONSTANT:
    return value_constant(b->values, ir_dtype(n), scalar_load(ir_dtype(n), n->data));
  case OP_SIZE: return value_index(b->values, XRT_I64, n->attr->value.at[0]);
  case OP_IOTA: return value_index(b->values, ir_dtype(n), index->at[n->attr->axis]);
  case OP_PAD: return pad_element(b, n, index, guard);
  case OP_CONCATENATE: return concatenate_element(b, n, index, guard);
  case OP_GATHER: return gather_element(b, n, index, guard);
  default: break;
  }
  if (!is_fold(n) || b->lowering->fusion.nodes[n->id].in_scalar_region)
    return refuse(b, n, "a region on scalars cannot hold this op");
  return n->op == OP_DOT ? dot_element(b, n, index) : reduce_element(b, n->in[0], index);
}

// A concatenation is a chain of selects, and a start is clamped and bound.
static int64_t own_height(const ir_node *n) {
  return n->op == OP_CONCATENATE ? (int64_t)n->n_in : n->op == OP_GATHER ? 8 : 1;
}

const value *compute_element(stage_builder *b, const ir_node *n, const ir_sizes *index,
                             const value *guard) {
  const lowering *l = b->lowering;
  if (b->gave_up || l->error || plan_is_starved(l->plan) || (b->inlined && b->size > MOST_INLINED))
    return give_up(b, n);
  if (l->fusion.nodes[n->id].in_scalar_region && ++b->in_region > REGION_MAX_ELEMENTS)
    return refuse(b, n,
                  arena_format(scratch_of(b), "a region on scalars may compute %d elements at most",
                               REGION_MAX_ELEMENTS));
  if (b->depth == DEEPEST) return refuse(b, n, "a region on scalars may be 128 ops deep at most");
  b->size += max_i64(op_info(n->op)->cost, 1);
  b->depth++;
  const value *v = dispatch(b, n, index, guard);
  b->depth--;
  note_node(b, n);
  b->height += own_height(n);
  if (b->height > HIGHEST && (b->inlined || l->fusion.nodes[n->id].in_scalar_region))
    return refuse(b, n, "a region on scalars may chain 1024 ops and pieces at most");
  return v;
}

typedef struct known_element {
  const ir_node *node;
  const value *guard, *value;
  int64_t height;
  ir_sizes index;
} known_element;

static bool same_element(const void *member, const void *probe) {
  const known_element *a = member, *b = probe;
  return a->node == b->node && a->guard == b->guard && ir_sizes_equal(&a->index, &b->index);
}

const value *element(stage_builder *b, const ir_node *n, const ir_sizes *index,
                     const value *guard) {
  const value *argument = table_get(&b->arguments, n->id);
  if (argument) return argument;
  known_element *e = arena_new(scratch_of(b), known_element, 1);
  e->node = n;
  // A sole element is never out of range. Fusion counts on its being made once, whoever asks.
  e->guard = guard && !value_is(guard, true) && !expr_is(n->type->count, 1) ? guard : NULL;
  e->index.n = ir_rank(n);
  uint64_t hash = hash_mix(n->id, (uintptr_t)e->guard);
  for (int k = 0; k < e->index.n; k++) {
    e->index.at[k] = !index || expr_is(ir_dim(n, k), 1) ? zero(b) : index->at[k];
    hash = hash_mix(hash, (uintptr_t)e->index.at[k]);
  }
  const known_element *known = table_find(&b->elements, hash, same_element, e);
  int64_t beside = b->height;
  b->height = known ? max_i64(beside, known->height) : 0;
  if (known) return known->value;
  const fusion *f = &b->lowering->fusion;
  bool inlined = b->inlined && f->schedule.places[n->id] == b->inlined;
  scalar splat;
  if (ir_is_splat(n, &splat))
    e->value = value_constant(b->values, ir_dtype(n), splat);
  else if (inlined && n->op == OP_PARAMETER)
    e->value = b->parameter_value(b, n, &e->index, e->guard);
  else if (!inlined && f->nodes[n->id].stored)
    e->value = value_load(b->values, b->lowering->tensors[n->id][0],
                          offset_of(exprs(b), &n->type->dims, &e->index), e->guard);
  else
    e->value = compute_element(b, n, &e->index, e->guard);
  e->height = b->height;
  b->height = max_i64(beside, e->height);
  table_insert(&b->elements, hash, e);
  return e->value;
}

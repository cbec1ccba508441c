#include "codegen/gpu/plain.h"

#include "codegen/gpu/access.h"
#include "kernel/product.h"

// `batch` may be NULL.
static bool find_layout(const expr *offset, const expr *batch, const expr *row, const expr *column,
                        plain_matrix *out) {
  const expr *zero = expr_constant(offset->pool, 0), *along_row = expr_coefficient(offset, column);
  out->transposed = !along_row || !expr_is(along_row, 1);
  const expr *fast = out->transposed ? row : column, *slow = out->transposed ? column : row;
  out->leading = expr_coefficient(offset, slow);
  out->batch_stride = batch ? expr_coefficient(offset, batch) : zero;
  if (!out->leading || !out->batch_stride || out->leading->has_index ||
      out->batch_stride->has_index)
    return false;
  const expr *start = batch ? expr_mul(batch, out->batch_stride) : zero;
  return offset == expr_add(start, expr_add(expr_mul(slow, out->leading), fast)) &&
         expr_proves_le(fast->limit, out->leading) && expr_proves_nonnegative(out->batch_stride);
}

static bool is_plain_load(const value *v) {
  return v->kind == VALUE_LOAD && !v->n_in && dtype_is(v->dtype, CLASS_FLOAT);
}

static bool find_operand(const value *factor, const expr *batch, const expr *row,
                         const expr *column, plain_matrix *out) {
  factor = product_narrow_factor(factor);
  if (!is_plain_load(factor)) return false;
  out->tensor = factor->tensor;
  return find_layout(factor->index, batch, row, column, out);
}

static bool stores_the_sum(const stage *s, xrt_dtype operands) {
  const value *v = s->stores.at[0].value;
  if (v->kind == VALUE_OP && v->op == OP_CONVERT && v->dtype == operands) v = v->in[0];
  return s->stores.n == 1 && !s->stores.at[0].guard && v->kind == VALUE_STATE &&
         value_is(s->states.at[0].start, 0);
}

bool find_plain_product(const kernel *k, plain_product *out) {
  stage *s = k->stages.at[0];
  product_form p;
  if (k->stages.n > 1 || !product_recognise(s, &p) || p.rows.n != 1 || p.columns.n != 1 ||
      s->inner.n != 1 || p.batch.n > 1)
    return false;
  const expr *batch = last_axis(&p.batch), *row = p.rows.at[0], *column = p.columns.at[0];
  const expr *step = s->inner.at[0];
  *out = (plain_product){points_of(s, &p.batch), row->limit, column->limit, step->limit,
                         .c.tensor = s->stores.at[0].tensor};
  return find_operand(p.left, batch, row, step, &out->a) &&
         find_operand(p.right, batch, step, column, &out->b) &&
         out->a.tensor->dtype == out->b.tensor->dtype && stores_the_sum(s, out->a.tensor->dtype) &&
         find_layout(s->stores.at[0].offset, batch, row, column, &out->c) && !out->c.transposed;
}

// Splitting

// The least columns and steps. The library's lead is far greater on tensor cores.
enum { LARGE_FOR_TENSOR_CORES = 256, LARGE_OTHERWISE = 1024 };

static bool is_worth_splitting(stage *s, const product_form *form, const gpu_target *target) {
  const value *left = product_narrow_factor(form->left),
              *right = product_narrow_factor(form->right);
  if (!is_plain_load(left) || !is_plain_load(right) || left->dtype != right->dtype) return false;
  if (s->inner.n != 1 || s->bindings.n || !form->rows.n || !value_is(s->states.at[0].start, 0))
    return false;
  bool on_tensor_cores = left != form->left || (left->dtype == XRT_F32 && target->allow_tf32);
  double least = on_tensor_cores ? LARGE_FOR_TENSOR_CORES : LARGE_OTHERWISE;
  return plan_guess(points_of(s, &form->columns)) >= least &&
         plan_guess(points_of(s, &s->inner)) >= least;
}

// The sum, as narrow as the stores allow: most round it to the factors' type before anything else.
static const value *sum_as_used(plan *p, stage *s, xrt_dtype factors) {
  const value *sum = value_state(&p->values, s->states.at[0].next->dtype, 0);
  const value *rounded = value_retype(&p->values, OP_CONVERT, sum, factors);
  vec_each (store, s->stores) {
    if (store->value == sum || store->guard) return sum;
    value_list values = stage_values_of(s, store->value);
    vec_each (v, values) {
      for (size_t i = 0; *v != rounded && i < (*v)->n_in; i++)
        if ((*v)->in[i] == sum) return sum;
    }
  }
  return rounded;
}

// Returns the epilogue, or NULL if the stage is left as it is.
static stage *split_stage(plan *p, stage *s, const gpu_target *target) {
  product_form form;
  if (!product_recognise(s, &form) || !is_worth_splitting(s, &form, target)) return NULL;
  ir_sizes matrix = ir_sizes_join(&form.rows, &form.columns);
  ir_sizes order = ir_sizes_join(&form.batch, &matrix);
  const expr *offset = stage_flat_index(&p->graph->exprs, &order);
  xrt_dtype factors = product_narrow_factor(form.left)->dtype;
  if (stores_the_sum(s, factors) && s->stores.at[0].offset == offset) return NULL;

  stage *epilogue = plan_split_epilogue(p, s, sum_as_used(p, s, factors), order);
  epilogue->purpose = "the product's epilogue";
  return epilogue;
}

static void split_block(plan *p, plan_block *block, void *target) {
  plan_block old = *block;
  *block = (plan_block){0};
  vec_each (step, old) {
    vec_push(p->arena, block, *step);
    if (!step->kernel || step->kernel->stages.n != 1) continue;
    stage *epilogue = split_stage(p, step->kernel->stages.at[0], target);
    if (epilogue) plan_add_launch(p, block, epilogue);
  }
}

xrt_error *split_epilogues(plan *p, const gpu_target *target) {
  plan_each_block(p, split_block, (void *)target);
  return NULL;
}

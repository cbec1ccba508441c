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

static bool find_operand(const value *factor, const expr *batch, const expr *row,
                         const expr *column, plain_matrix *out) {
  factor = product_narrow_factor(factor);
  if (factor->kind != VALUE_LOAD || factor->n_in || !dtype_is(factor->dtype, CLASS_FLOAT))
    return false;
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

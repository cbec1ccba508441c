#include "kernel/product.h"

enum { LARGEST_FACTOR = 48 }; // values; a back end emits a factor many times over

bool product_recognise(stage *s, product_form *out) {
  *out = (product_form){0};
  if (s->kind != STAGE_FOLD || s->monoid != OP_ADD || !s->axes.n || !s->inner.n) return false;
  const value *next = s->states.at[0].next;
  if (next->kind != VALUE_OP || next->op != OP_FMA) return false;
  bool swapped = stage_axes_of(s, next->in[0]) & stage_axis_bit(s, s->axes.at[s->axes.n - 1]);
  out->left = next->in[swapped];
  out->right = next->in[!swapped];
  for (int i = 0; i < s->axes.n; i++) {
    uint64_t bit = stage_axis_bit(s, s->axes.at[i]);
    bool left = stage_axes_of(s, out->left) & bit, right = stage_axes_of(s, out->right) & bit;
    ir_sizes *list = left == right ? &out->batch : left ? &out->rows : &out->columns;
    list->at[list->n++] = s->axes.at[i];
  }
  return stage_values_of(s, out->left).n <= LARGEST_FACTOR &&
         stage_values_of(s, out->right).n <= LARGEST_FACTOR;
}

const value *product_narrow_factor(const value *factor) {
  if (factor->kind != VALUE_OP || factor->op != OP_CONVERT || factor->dtype != XRT_F32)
    return factor;
  xrt_dtype from = factor->in[0]->dtype;
  return from == XRT_F16 || from == XRT_BF16 ? factor->in[0] : factor;
}

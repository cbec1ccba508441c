// Sort and top_k: one stable merge sort of the indices along each lane.
#include "reference/steps.h"

#include <stdlib.h>
#include <string.h>

typedef struct sorter {
  const step *step;
  int64_t length, stride; // of a lane
  int64_t origin;         // of the lane in hand
  xrt_error *error;       // the first that the comparator met
} sorter;

// Compares as an unsigned integer the way `value` does in the total order.
static uint64_t total_order_key(xrt_dtype dtype, scalar value) {
  uint64_t sign = UINT64_C(1) << 63;
  uint64_t key = value << (64 - dtype_of(dtype)->bits);
  if (dtype_is(dtype, CLASS_FLOAT) && (key & sign)) return ~key;
  return dtype_is(dtype, CLASS_FLOAT | CLASS_SIGNED) ? key ^ sign : key;
}

static scalar element(const sorter *o, size_t operand, int64_t index) {
  return tensor_get(o->step->in[operand].tensor, o->origin + index * o->stride);
}

static bool precedes(sorter *o, int64_t i, int64_t j) {
  const step *s = o->step;
  if (s->node->op == OP_TOP_K) {
    xrt_dtype dtype = s->in[0].tensor->dtype;
    return total_order_key(dtype, element(o, 0, i)) > total_order_key(dtype, element(o, 0, j));
  }
  const block *less = &s->regions[0];
  for (size_t k = 0; k < s->node->n_in; k++) {
    set_parameter(less, 2 * k, element(o, k, i));
    set_parameter(less, 2 * k + 1, element(o, k, j));
  }
  if (!o->error) o->error = run_block(less);
  return !o->error && block_result(less, 0);
}

static void merge_sort(sorter *o, int64_t *indices, int64_t n, int64_t *spare) {
  if (n < 2) return;
  int64_t half = n / 2;
  merge_sort(o, indices, half, spare);
  merge_sort(o, indices + half, n - half, spare);
  memcpy(spare, indices, (size_t)half * sizeof *spare);
  for (int64_t left = 0, right = half, to = 0; left < half; to++) {
    bool takes_right = right < n && precedes(o, indices[right], spare[left]);
    indices[to] = takes_right ? indices[right++] : spare[left++];
  }
}

static void write_sorted(const sorter *o, const int64_t *indices) {
  for (size_t k = 0; k < o->step->out.n; k++)
    for (int64_t i = 0; i < o->length; i++)
      tensor_set(o->step->out.at[k], o->origin + i * o->stride, element(o, k, indices[i]));
}

static void write_top(const sorter *o, const int64_t *indices, int64_t lane) {
  tensor *values = o->step->out.at[0];
  int64_t k = values->dims[values->rank - 1];
  for (int64_t i = 0; i < k; i++) {
    tensor_set(values, lane * k + i, element(o, 0, indices[i]));
    tensor_set(o->step->out.at[1], lane * k + i, (scalar)indices[i]);
  }
}

xrt_error *run_sort_or_top_k(const step *s) {
  const tensor *x = s->in[0].tensor;
  bool is_sort = s->node->op == OP_SORT;
  int axis = is_sort ? s->node->attr->axis : x->rank - 1;
  sorter o = {.step = s, .length = x->dims[axis], .stride = layout_of(x).strides[axis]};
  int64_t *indices = calloc((size_t)o.length, 2 * sizeof *indices);
  if (!indices) return error_out_of_memory();

  for (int64_t lane = 0; lane < x->count / o.length && !o.error; lane++) {
    o.origin = lane / o.stride * o.stride * o.length + lane % o.stride;
    for (int64_t i = 0; i < o.length; i++) indices[i] = i;
    merge_sort(&o, indices, o.length, indices + o.length);
    if (is_sort)
      write_sorted(&o, indices);
    else
      write_top(&o, indices, lane);
  }
  free(indices);
  return o.error;
}

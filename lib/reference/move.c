// The ops that move elements. Each says which elements with a layout, and copies them.
#include "reference/steps.h"

// Where the elements of a view lie in its operand.
static layout view_layout(const step *s) {
  const ir_axes *axes = &s->node->attr->axes;
  layout x = layout_of(s->in[0].tensor);
  layout view = layout_of(s->out.at[0]);
  bool keeps_axes = s->node->op != OP_BROADCAST;
  for (int k = 0; k < view.rank; k++) view.strides[k] = keeps_axes ? x.strides[k] : 0;

  switch (s->node->op) {
  case OP_BROADCAST:
    for (int k = 0; k < x.rank; k++) view.strides[axes->at[k]] = x.dims[k] == 1 ? 0 : x.strides[k];
    break;
  case OP_TRANSPOSE:
    for (int k = 0; k < x.rank; k++) view.strides[k] = x.strides[axes->at[k]];
    break;
  case OP_SLICE:
    for (int k = 0; k < x.rank; k++) {
      view.offset += s->starts[k] * x.strides[k];
      if (view.dims[k] > 1) view.strides[k] *= s->strides[k];
    }
    break;
  case OP_REVERSE:
    for (int k = 0; k < axes->n; k++) {
      view.offset += (x.dims[axes->at[k]] - 1) * x.strides[axes->at[k]];
      view.strides[axes->at[k]] *= -1;
    }
    break;
  default: // windows
    for (int k = 0; k < axes->n; k++) {
      int64_t stride = x.strides[axes->at[k]];
      if (view.dims[axes->at[k]] > 1) view.strides[axes->at[k]] = stride * s->strides[k];
      if (view.dims[x.rank + k] > 1) view.strides[x.rank + k] = stride * s->dilations[k];
    }
  }
  return view;
}

void run_view(const step *s) {
  layout from = view_layout(s);
  layout to = layout_of(s->out.at[0]);
  tensor_copy(s->out.at[0], &to, s->in[0].tensor, &from);
}

void run_pad(const step *s) {
  const tensor *x = s->in[0].tensor;
  tensor *out = s->out.at[0];
  scalar fill = tensor_get(s->in[1].tensor, 0);
  for (int64_t i = 0; i < out->count; i++) tensor_set(out, i, fill);

  layout from = layout_of(x);
  layout to = layout_of(out);
  for (int k = 0; k < x->rank; k++) {
    // The elements from `first` to before `end` land inside.
    int64_t first = max_i64(0, ceil_divide(-s->starts[k], s->strides[k]));
    int64_t end = min_i64(x->dims[k], ceil_divide(out->dims[k] - s->starts[k], s->strides[k]));
    if (first >= end) return;
    from.dims[k] = to.dims[k] = end - first;
    from.offset += first * from.strides[k];
    to.offset += (s->starts[k] + first * s->strides[k]) * to.strides[k];
    if (to.dims[k] > 1) to.strides[k] *= s->strides[k];
  }
  tensor_copy(out, &to, x, &from);
}

void run_concatenate(const step *s) {
  int axis = s->node->attr->axis;
  layout to = layout_of(s->out.at[0]);
  for (size_t i = 0; i < s->node->n_in; i++) {
    layout from = layout_of(s->in[i].tensor);
    to.dims[axis] = from.dims[axis];
    tensor_copy(s->out.at[0], &to, s->in[i].tensor, &from);
    to.offset += to.dims[axis] * to.strides[axis];
  }
}

// Windows placed by data

// The window of `x` at its origin. Its sizes are the last of those of `windows`.
static layout window_in(const tensor *x, const tensor *windows) {
  layout window = layout_of(x);
  for (int k = 0; k < x->rank; k++) window.dims[k] = windows->dims[windows->rank - x->rank + k];
  return window;
}

// Moves the window to its i-th start, clamped. Returns whether it fitted as it was.
static bool place_window(layout *window, const step *s, const tensor *x, int64_t i) {
  const ir_axes *axes = &s->node->attr->axes;
  const use *starts = s->in + s->node->n_in - axes->n;
  bool fits = true;
  window->offset = 0;
  for (int k = 0; k < axes->n; k++) {
    const tensor *t = starts[k].tensor;
    int64_t start = scalar_to_int(t->dtype, tensor_get(t, i));
    if (start < 0 && t->dtype == XRT_U64) start = INT64_MAX;
    int64_t clamped = max_i64(0, min_i64(start, x->dims[axes->at[k]] - window->dims[axes->at[k]]));
    fits &= clamped == start;
    window->offset += clamped * window->strides[axes->at[k]];
  }
  return fits;
}

void run_gather(const step *s) {
  const tensor *x = s->in[0].tensor;
  tensor *out = s->out.at[0];
  layout window = window_in(x, out);
  int64_t size = layout_count(&window);
  for (int64_t i = 0; i * size < out->count; i++) {
    place_window(&window, s, x, i);
    cursor read = cursor_start(&window);
    for (int64_t j = 0; j < size; j++)
      tensor_set(out, i * size + j, tensor_get(x, cursor_next(&read)));
  }
}

void run_update_slice(const step *s) {
  const tensor *update = s->in[1].tensor;
  tensor *out = s->out.at[0];
  layout window = window_in(out, update);
  place_window(&window, s, out, 0);
  cursor write = cursor_start(&window);
  for (int64_t j = 0; j < update->count; j++)
    tensor_set(out, cursor_next(&write), tensor_get(update, j));
}

static xrt_error *scatter_element(const step *s, int64_t to, int64_t from) {
  const block *combine = &s->regions[0];
  size_t n = s->out.n;
  for (size_t k = 0; k < n; k++) {
    set_parameter(combine, k, tensor_get(s->out.at[k], to));
    set_parameter(combine, n + k, tensor_get(s->in[n + k].tensor, from));
  }
  XRT_TRY(run_block(combine));
  for (size_t k = 0; k < n; k++) tensor_set(s->out.at[k], to, block_result(combine, k));
  return NULL;
}

xrt_error *run_scatter(const step *s) {
  const tensor *updates = s->in[s->out.n].tensor;
  const tensor *out = s->out.at[0];
  layout window = window_in(out, updates);
  int64_t size = layout_count(&window);
  for (int64_t i = 0; i * size < updates->count; i++) {
    if (!place_window(&window, s, out, i)) continue;
    cursor write = cursor_start(&window);
    for (int64_t j = 0; j < size; j++)
      XRT_TRY(scatter_element(s, cursor_next(&write), i * size + j));
  }
  return NULL;
}

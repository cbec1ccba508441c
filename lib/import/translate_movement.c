// Ops that move elements. The `dynamic_*` ones differ only in where their sizes come from.
#include "expand/compact.h"
#include "import/translate.h"

static const ir_node *broadcast(site *s) {
  int n_new = s->declared[0]->rank - ir_rank(s->in[0]);
  ir_sizes leading = read_sizes(s, "broadcast_sizes", n_new < 0 ? 0 : n_new, REQUIRED);
  ir_sizes dims = ir_sizes_join(&leading, &s->in[0]->type->dims);
  return ir_broadcast(s->b, s->in[0], &dims, ir_axes_range(leading.n, dims.n));
}

// From the second operand, if there is one.
static ir_sizes result_dims(site *s) {
  return s->n_in == 2 ? operand_sizes(s, 1, s->declared[0]->rank) : declared_dims(s);
}

static const ir_node *broadcast_in_dim(site *s) {
  ir_sizes dims = result_dims(s);
  return ir_broadcast(s->b, s->in[0], &dims, read_axes(s, s->attributes, "broadcast_dimensions"));
}

static const ir_node *reshape(site *s) {
  ir_sizes dims = result_dims(s);
  return ir_reshape(s->b, s->in[0], &dims);
}

static const ir_node *transpose(site *s) {
  return ir_transpose(s->b, s->in[0], read_axes(s, s->attributes, "permutation"));
}

static const ir_node *reverse(site *s) {
  return ir_reverse(s->b, s->in[0], read_axes(s, s->attributes, "dimensions"));
}

static const ir_node *concatenate(site *s) {
  int axis = read_axis(s, s->attributes, "dimension", s->declared[0]->rank, REQUIRED);
  return ir_concatenate(s->b, s->in, s->n_in, axis);
}

static const ir_node *pad_by(site *s, ir_sizes low, ir_sizes high, ir_sizes interior) {
  for (int k = 0; k < interior.n; k++) {
    ir_require_at_least(s->b, interior.at[k], ir_int(s->b, 0), "interior padding %d", k);
    interior.at[k] = expr_offset(interior.at[k], 1);
  }
  return expand_pad(s->b, s->in[0], s->in[1], &low, &high, &interior);
}

static const ir_node *pad(site *s) {
  int rank = ir_rank(s->in[0]);
  ir_sizes low = read_sizes(s, "edge_padding_low", rank, REQUIRED);
  ir_sizes high = read_sizes(s, "edge_padding_high", rank, REQUIRED);
  return pad_by(s, low, high, read_sizes(s, "interior_padding", rank, REQUIRED));
}

static const ir_node *dynamic_pad(site *s) {
  int rank = ir_rank(s->in[0]);
  ir_sizes low = operand_sizes(s, 2, rank);
  ir_sizes high = operand_sizes(s, 3, rank);
  return pad_by(s, low, high, operand_sizes(s, 4, rank));
}

// Slices

// x[starts : starts + spans : strides]
static const ir_node *slice_spans(site *s, const ir_node *x, const ir_sizes *starts,
                                  const ir_sizes *spans, const ir_sizes *strides) {
  ir_sizes dims = {.n = spans->n};
  for (int k = 0; k < dims.n; k++) {
    ir_require_at_least(s->b, strides->at[k], ir_int(s->b, 1), "stride %d", k);
    dims.at[k] = expr_ceildiv(spans->at[k], strides->at[k]);
  }
  return ir_slice(s->b, x, starts, &dims, strides);
}

static const ir_node *slice(site *s) {
  const ir_node *x = s->in[0];
  ir_sizes starts = read_sizes(s, "start_indices", ir_rank(x), REQUIRED);
  ir_sizes spans = read_sizes(s, "limit_indices", ir_rank(x), REQUIRED);
  ir_sizes strides = read_sizes(s, "strides", ir_rank(x), REQUIRED);
  for (int k = 0; k < spans.n; k++) {
    ir_require_at_least(s->b, spans.at[k], starts.at[k], "limit %d", k);
    ir_require_at_least(s->b, ir_dim(x, k), spans.at[k], "operand dimension %d", k);
    spans.at[k] = expr_sub(spans.at[k], starts.at[k]);
  }
  return slice_spans(s, x, &starts, &spans, &strides);
}

static ir_sizes window_like_operand(site *s, ir_sizes window) {
  for (int k = 0; k < window.n; k++)
    window.at[k] = spelled_like(s, window.at[k], ir_dim(s->in[0], k));
  return window;
}

// Element k of a vector.
static const ir_node *element(ir_builder *b, const ir_node *vector, int k) {
  const ir_node *one =
      ir_slice(b, vector, &(ir_sizes){1, {ir_int(b, k)}}, &(ir_sizes){1, {ir_int(b, 1)}}, NULL);
  return ir_reshape(b, one, &(ir_sizes){0});
}

// Where data cancels between a start and its limit, the size needs none of it.
static const ir_node *real_dynamic_slice(site *s) {
  int rank = ir_rank(s->in[0]);
  ir_sizes firsts = peek_operand_sizes(s, 1, rank);
  ir_sizes spans = peek_operand_sizes(s, 2, rank);
  ir_sizes strides = operand_sizes(s, 3, rank);
  expand_starts starts = {.n = rank};
  for (int k = 0; k < rank; k++)
    spans.at[k] = sizes_commit(&s->t->sizes, expr_sub(spans.at[k], firsts.at[k]));
  for (int k = 0; k < rank; k++) {
    const expr *size = sizes_read_known(&s->t->sizes, s->in[1], k);
    starts.at[k] = (expand_start){k, size ? NULL : element(s->b, s->in[1], k), size};
  }
  spans = window_like_operand(s, spans);
  ir_sizes origin = ir_sizes_repeat(ir_int(s->b, 0), rank);
  const ir_node *window = expand_dynamic_slice(s->b, s->in[0], &starts, &spans);
  return slice_spans(s, window, &origin, &spans, &strides);
}

// The operands from `first` on: a scalar for each axis of the first operand.
static bool read_starts(site *s, size_t first, expand_starts *starts) {
  int rank = s->n_in ? ir_rank(s->in[0]) : 0;
  if (!expect_length(s->b, (int)s->n_in, (int)first + rank, "operands")) return false;
  starts->n = rank;
  for (int k = 0; k < rank; k++) {
    const ir_node *start = s->in[first + (size_t)k];
    if (!expect_rank(s->b, start, 0, "a start index") ||
        !expect_class(s->b, ir_dtype(start), CLASS_INTEGER, "a start index"))
      return false;
    starts->at[k] = (expand_start){k, start, sizes_read_known(&s->t->sizes, start, 0)};
  }
  return true;
}

static const ir_node *dynamic_slice(site *s) {
  expand_starts starts;
  if (!read_starts(s, 1, &starts)) return s->b->poison;
  ir_sizes window = read_sizes(s, "slice_sizes", starts.n, REQUIRED);
  return expand_dynamic_slice(s->b, s->in[0], &starts, &window);
}

static const ir_node *dynamic_update_slice(site *s) {
  expand_starts starts;
  if (!read_starts(s, 2, &starts) || !expect_rank(s->b, s->in[1], starts.n, "the update"))
    return s->b->poison;
  ir_sizes window = window_like_operand(s, s->in[1]->type->dims);
  const ir_node *update = ir_conform(s->b, s->in[1], &window, "the update");
  return expand_dynamic_update_slice(s->b, s->in[0], update, &starts);
}

// A size that data has cut short may be set back up to its bound, which adds undefined elements.
static const ir_node *set_dimension_size(site *s) {
  const ir_node *x = s->in[0];
  int axis = read_axis(s, s->attributes, "dimension", ir_rank(x), REQUIRED);
  if (!expect_rank(s->b, s->in[1], 0, "the size") ||
      !expect_class(s->b, ir_dtype(s->in[1]), CLASS_INTEGER, "the size"))
    return s->b->poison;
  ir_sizes dims = x->type->dims, origin = ir_sizes_repeat(ir_int(s->b, 0), dims.n);
  if (dims.at[axis]->late && dims.at[axis]->max < INT32_MAX) {
    dims.at[axis] = ir_int(s->b, dims.at[axis]->max);
    x = ir_pad(s->b, x, ir_scalar(s->b, ir_dtype(x), 0), &origin, &dims, NULL);
  }
  dims.at[axis] = sizes_read_known(&s->t->sizes, s->in[1], 0);
  if (dims.at[axis]) return ir_slice(s->b, x, &origin, &dims, NULL);
  return expand_set_dimension_size(s->b, x, s->in[1], axis);
}

// Gather and scatter

// What each of the two ops calls the fields of expand_index_shape.
typedef struct index_names {
  const char *all, *window, *collapsed, *operand_batch, *index_batch, *indexed;
} index_names;

static expand_index_shape read_index_shape(site *s, const index_names *names,
                                           const ir_node *indices) {
  const mlir_attr *numbers = read_dictionary(s, names->all);
  expand_index_shape shape;
  shape.window = read_axes(s, numbers, names->window);
  shape.collapsed = read_axes(s, numbers, names->collapsed);
  shape.operand_batch = read_axes(s, numbers, names->operand_batch);
  shape.index_batch = read_axes(s, numbers, names->index_batch);
  shape.indexed = read_axes(s, numbers, names->indexed);
  shape.vector_axis = read_axis(s, numbers, "index_vector_dim", ir_rank(indices) + 1, 0);
  return shape;
}

static const ir_node *gather(site *s) {
  static const index_names names = {"dimension_numbers",           "offset_dims",
                                    "collapsed_slice_dims",        "operand_batching_dims",
                                    "start_indices_batching_dims", "start_index_map"};
  const ir_node *x = s->in[0];
  const ir_node *indices = s->in[1];
  expand_index_shape shape = read_index_shape(s, &names, indices);
  ir_sizes window = s->n_in == 3 ? window_like_operand(s, operand_sizes(s, 2, ir_rank(x)))
                                 : read_sizes(s, "slice_sizes", ir_rank(x), REQUIRED);
  if (!expect_class(s->b, ir_dtype(indices), CLASS_INTEGER, "the indices")) return s->b->poison;
  // JAX writes a slice of symbolic size as a gather by one index vector.
  ir_sizes sizes = {0};
  if (expr_is(indices->type->count, shape.indexed.n))
    for (; sizes.n < shape.indexed.n; sizes.n++)
      sizes.at[sizes.n] = sizes_read_known(&s->t->sizes, indices, sizes.n);
  return expand_gather(s->b, x, indices, &sizes, &shape, &window);
}

static void scatter(site *s) {
  static const index_names names = {
      "scatter_dimension_numbers",     "update_window_dims",
      "inserted_window_dims",          "input_batching_dims",
      "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"};
  size_t n = s->n_out;
  if (!expect_length(s->b, (int)s->n_in, 2 * (int)n + 1, "operands")) return;
  const ir_node **updates = s->in + n + 1;
  // The region may work in a wider type, which is then the result's.
  for (size_t i = 0; i < n; i++) {
    s->in[i] = ir_convert(s->b, s->in[i], s->declared[i]->dtype);
    updates[i] = ir_convert(s->b, updates[i], s->declared[i]->dtype);
  }
  expand_index_shape shape = read_index_shape(s, &names, s->in[n]);
  const ir_region *combine = scalar_region(s, region_of(s, 0));
  for (size_t i = 0, width = fold_width(combine, n); i < n; i += width)
    expand_scatter(s->b, s->in + i, s->in[n], updates + i, width, &shape,
                   fold_region(s->b, combine, width < n, i), s->out + i);
}

const op_rule movement_rules[] = {
    {"broadcast", 1, .to_node = broadcast, .on_complex = COMPLEX_BY_PART},
    {"broadcast_in_dim", 1, .to_node = broadcast_in_dim, .on_complex = COMPLEX_BY_PART},
    {"dynamic_broadcast_in_dim", 2, .to_node = broadcast_in_dim, .on_complex = COMPLEX_BY_PART},
    {"reshape", 1, .to_node = reshape, .on_complex = COMPLEX_BY_PART},
    {"dynamic_reshape", 2, .to_node = reshape, .on_complex = COMPLEX_BY_PART},
    {"transpose", 1, .to_node = transpose, .on_complex = COMPLEX_BY_PART},
    {"reverse", 1, .to_node = reverse, .on_complex = COMPLEX_BY_PART},
    {"concatenate", ANY_COUNT, .to_node = concatenate, .on_complex = COMPLEX_BY_PART},
    {"pad", 2, .to_node = pad, .on_complex = COMPLEX_BY_PART},
    {"dynamic_pad", 5, .to_node = dynamic_pad, .on_complex = COMPLEX_BY_PART},
    {"slice", 1, .to_node = slice, .on_complex = COMPLEX_BY_PART},
    {"real_dynamic_slice", 4, .to_node = real_dynamic_slice, .on_complex = COMPLEX_BY_PART},
    {"dynamic_slice", ANY_COUNT, .to_node = dynamic_slice, .on_complex = COMPLEX_BY_PART},
    {"dynamic_update_slice", ANY_COUNT, .to_node = dynamic_update_slice,
     .on_complex = COMPLEX_BY_PART},
    {"set_dimension_size", 2, .to_node = set_dimension_size, .on_complex = COMPLEX_BY_PART},
    {"gather", 2, .to_node = gather, .on_complex = COMPLEX_BY_PART},
    {"dynamic_gather", 3, .to_node = gather, .on_complex = COMPLEX_BY_PART},
    {"scatter", ANY_COUNT, .to_nodes = scatter, .on_complex = COMPLEX_FLAT},
    {0},
};

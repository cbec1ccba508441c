// The ops in which the host takes part: assertions, sizes that follow from data, and its functions.
#include "expand/compact.h"
#include "graph/call.h"

#include <stdlib.h>
#include <string.h>

static void assertion(call *c) {
  ir_sizes shown = has(c, "shown") ? read_shape(c, "shown") : (ir_sizes){0};
  const char *message = read_word(c, "message", "the assertion does not hold");
  stretch_together(c, c->in, c->n_in);
  ir_assert(c->b, c->in[0].re, c->n_in == 2 ? c->in[1].re : NULL, &shown, message);
}

// Sizes from data

// The default follows from the record alone, and so is the same whenever that is played.
static void name_size(call *c, const expr *size) {
  const char *name = read_word(c, "name", arena_format(c->g->arena, "data%zu", c->node->id));
  if (!ir_failed(c->b)) graph_name_late_size(c->g, name, size);
}

static void name_axis(call *c, int axis) {
  if (!ir_failed(c->b)) name_size(c, ir_dim(c->node->values.at[0].re, axis));
}

static void data_size(call *c) {
  const expr *bound = has(c, "max") ? read_size(c, "max", NULL) : NULL;
  name_size(c, ir_late_size(c->b, c->in[0].re, bound));
}

static void set_dimension_size(call *c) {
  int axis = read_one_axis(c, ir_rank(c->in[0].re), NULL);
  if (!expect_real(c, c->in[1], "the size")) return;
  give(c, COMPLEX_EACH(c->in[0], part, expand_set_dimension_size(c->b, part, c->in[1].re, axis)));
  name_axis(c, axis);
}

static void compress(call *c) {
  if (!expect_real(c, c->in[1], "the mask")) return;
  give(c, COMPLEX_EACH(c->in[0], part, expand_compress(c->b, part, c->in[1].re)));
  name_axis(c, 0);
}

static void nonzero(call *c) {
  give_real(c, expand_nonzero(c->b, c->in[0].re));
  name_axis(c, 0);
}

static void where(call *c) {
  const ir_node *x = c->in[0].re, *indices[IR_MAX_RANK];
  if (!expect_axis(c->b, 0, ir_rank(x))) return;
  expand_where(c->b, x, indices);
  for (int k = 0; k < ir_rank(x) && !ir_failed(c->b); k++) give_real(c, indices[k]);
  name_axis(c, 0);
}

static void unique(call *c) {
  expand_uniques u = expand_unique(c->b, c->in[0].re, read_bool(c, "equal_nan", true));
  const ir_node *results[] = {u.values, u.indices, u.inverse, u.counts};
  for (size_t i = 0; i < COUNT_OF(results); i++) give_real(c, results[i]);
  name_axis(c, 0);
}

// Custom calls

typedef VEC(xrt_attribute) configuration;

// Takes a constant off the end of the operands for each name in the list.
static void read_entries(call *c, const char *list, bool are_strings, configuration *entries) {
  words names = read_long_list(c, list);
  if (names.n > c->n_in) expect_length(c->b, (int)c->n_in, (int)names.n, "operands or more");
  if (ir_failed(c->b)) return;
  c->n_in -= names.n;
  for (size_t i = 0; i < names.n; i++) {
    const xrt_node *value = c->node->call.in[c->n_in + i];
    xrt_dtype dtype = value->type->dtype;
    if (strcmp(value->call.op, "constant") != 0 || (are_strings && dtype != XRT_U8))
      ir_fail(c->b, XRT_INVALID_PROGRAM, "expected the value of %.100s to be a constant%s",
              names.at[i], are_strings ? " of uint8" : "");
    vec_push(c->g->arena, entries,
             (xrt_attribute){names.at[i], are_strings ? 0 : dtype,
                             value->call.size / xrt_dtype_size(dtype), value->call.data});
  }
}

static configuration read_configuration(call *c) {
  configuration entries = {0};
  read_entries(c, "strings", true, &entries);
  read_entries(c, "config", false, &entries);
  if (!has(c, "backend_config")) return entries;
  const char *word = read_word(c, "backend_config", NULL);
  vec_push(c->g->arena, &entries, (xrt_attribute){"backend_config", 0, strlen(word), word});
  return entries;
}

static const ir_type *result_type(call *c, const char *dtype_name, const char *shape,
                                  bool *is_complex) {
  xrt_dtype dtype = to_dtype(c, dtype_name);
  words items = graph_parse_list(c->g, c->op->name, shape);
  if (items.n > IR_MAX_RANK) items.n = IR_MAX_RANK + 1; // for ir_tensor to refuse
  ir_sizes dims = {0};
  vec_each (item, items) dims.at[dims.n++] = graph_size(c->g, *item);
  *is_complex = dtype_is(dtype, CLASS_COMPLEX);
  return complex_stored_type(c->b, dtype, dims);
}

static const int *read_aliases(call *c, size_t n_results) {
  if (!has(c, "aliases")) return NULL;
  words items = read_long_list(c, "aliases");
  if (!expect_length(c->b, (int)items.n, (int)n_results, "aliases")) return NULL;
  int *aliases = arena_new(c->g->arena, int, n_results);
  for (size_t i = 0; i < n_results; i++)
    aliases[i] = (int)max_i64(min_i64(to_integer(c, "aliases", items.at[i]), MANY), -1);
  return aliases;
}

static void custom_call(call *c) {
  arena *a = c->g->arena;
  configuration entries = read_configuration(c);
  words dtypes = read_long_list(c, "dtypes"), shapes = read_long_list(c, "shapes");
  if (!expect_length(c->b, (int)shapes.n, (int)dtypes.n, "shapes")) return;
  bool *is_complex = arena_new(a, bool, c->n_in + dtypes.n), *gives_complex = is_complex + c->n_in;
  const ir_node **in = arena_new(a, const ir_node *, c->n_in);
  const ir_type **types = arena_new(a, const ir_type *, dtypes.n);
  for (size_t i = 0; i < c->n_in; i++) {
    in[i] = graph_stored(c->node->call.in[i]);
    is_complex[i] = c->in[i].im != NULL;
  }
  for (size_t i = 0; i < dtypes.n; i++)
    types[i] = result_type(c, dtypes.at[i], shapes.at[i], &gives_complex[i]);
  ir_callee callee = {.attributes = entries.at, .attribute_count = entries.n, is_complex};
  callee.name = read_word(c, "target", NULL);
  callee.has_effect = read_bool(c, "has_effect", false);
  callee.is_manual = strcmp(read_word(c, "sharding", ""), "{manual}") == 0;
  callee.aliases = read_aliases(c, dtypes.n);
  const ir_node *tuple = ir_call(c->b, &callee, in, c->n_in, types, dtypes.n);
  for (size_t i = 0; i < dtypes.n && !ir_failed(c->b); i++) {
    const ir_node *x = ir_get(c->b, tuple, i);
    give(c, gives_complex[i] ? complex_deinterleave(c->b, x) : complex_from_real(x));
  }
}

const graph_op effect_ops[] = {
    {"assert", 1, 2, .build = assertion},
    {"data_size", 1, 1, .build = data_size},
    {"set_dimension_size", 2, 2, set_dimension_size, .flags = TAKES_COMPLEX},
    {"compress", 2, 2, compress, .flags = TAKES_COMPLEX},
    {"nonzero", 1, 1, .build = nonzero},
    {"where", 1, 1, .build = where},
    {"unique", 1, 1, .build = unique},
    {"custom_call", 0, MANY, custom_call, .flags = TAKES_COMPLEX},
    {0},
};

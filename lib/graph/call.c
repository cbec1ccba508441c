#include "graph/call.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

// Results

void give(call *c, complex_node z) { vec_push(c->g->arena, &c->node->values, z); }

void give_like(call *c, const ir_node *const *flat, const complex_node *like, size_t n) {
  for (size_t i = 0; i < n; i++) {
    const ir_node *re = *flat++;
    give(c, (complex_node){re, like[i].im ? *flat++ : NULL});
  }
}

void give_tuple_like(call *c, const ir_node *tuple, const complex_node *like, size_t n) {
  ir_nodes flat = flatten(c, like, n);
  for (size_t i = 0; i < flat.n; i++) flat.at[i] = ir_get(c->b, tuple, i);
  give_like(c, flat.at, like, n);
}

ir_nodes flatten(call *c, const complex_node *zs, size_t n) {
  ir_nodes flat = {0};
  for (size_t i = 0; i < n; i++) {
    vec_push(c->g->arena, &flat, zs[i].re);
    if (zs[i].im) vec_push(c->g->arena, &flat, zs[i].im);
  }
  return flat;
}

// Operands

bool expect_real(call *c, complex_node z, const char *what) {
  if (z.im)
    ir_fail(c->b, XRT_INVALID_PROGRAM, "expected %s to be real, got %s", what,
            xrt_dtype_name(graph_dtype(z)));
  return !ir_failed(c->b);
}

bool expect_alike(call *c, complex_node x, complex_node y, const char *what) {
  if (graph_dtype(x) != graph_dtype(y))
    ir_fail(c->b, XRT_INVALID_PROGRAM, "expected %s to be %s, got %s", what,
            xrt_dtype_name(graph_dtype(x)), xrt_dtype_name(graph_dtype(y)));
  return !ir_failed(c->b);
}

ir_sizes common_shape(ir_sizes a, const ir_sizes *c) {
  ir_sizes longer = a.n >= c->n ? a : *c;
  for (int k = 1; k <= a.n && k <= c->n; k++) {
    const expr *x = a.at[a.n - k], *y = c->at[c->n - k];
    longer.at[longer.n - k] = expr_is(x, 1) ? y : expr_is(y, 1) ? x : ir_plainer_size(x, y);
  }
  return longer;
}

const ir_node *stretch(ir_builder *b, const ir_node *x, const ir_sizes *dims) {
  if (ir_failed(b)) return b->poison;
  ir_sizes own = x->type->dims;
  int first = dims->n - own.n;
  for (int k = 0; k < own.n; k++)
    if (!expr_is(own.at[k], 1)) own.at[k] = dims->at[first + k];
  return ir_broadcast(b, ir_conform(b, x, &own, "operand"), dims, ir_axes_range(first, dims->n));
}

void stretch_together(call *c, complex_node *zs, size_t n) {
  ir_sizes dims = {0};
  for (size_t i = 0; i < n; i++) dims = common_shape(dims, dims_of(zs[i]));
  for (size_t i = 0; i < n; i++) zs[i] = COMPLEX_EACH(zs[i], part, stretch(c->b, part, &dims));
}

const ir_region *use_region(call *c, size_t index, bool is_shared) {
  graph_scope *s = c->regions[index];
  if (s->outer != c->g->scope)
    ir_fail(c->b, XRT_INVALID_PROGRAM, "expected a region that was made here, got an outer one");
  if (s->is_taken || (s->is_used && !is_shared))
    ir_fail(c->b, XRT_INVALID_PROGRAM, "a region of a loop or a branch can be used only once");
  if (s->is_used) c->g->repeated += s->size;
  if (graph_unfolded_size(c->g) > IR_MAX_NODES)
    ir_fail(c->b, XRT_UNSUPPORTED,
            "with a copy of a region for each use, the program needs more than %d nodes",
            IR_MAX_NODES);
  s->is_used = true;
  s->is_taken = !is_shared;
  return s->region;
}

// Attributes

static attribute *find(const call *c, const char *name) {
  vec_each (each, c->node->call.attributes)
    if (strcmp(each->name, name) == 0) return each;
  return NULL;
}

static const attribute *take(call *c, const char *name, bool is_required) {
  attribute *found = find(c, name);
  if (found) found->is_read = true;
  if (!found && is_required)
    ir_fail(c->b, XRT_INVALID_PROGRAM, "the attribute %s is missing", name);
  return found;
}

static void refuse(call *c, const char *name, const char *expected, const char *word) {
  ir_fail(c->b, XRT_INVALID_PROGRAM, "expected %s to be %s, got '%.100s'", name, expected, word);
}

bool has(const call *c, const char *name) { return find(c, name) != NULL; }

const char *read_word(call *c, const char *name, const char *absent) {
  const attribute *found = take(c, name, !absent);
  if (found && !found->is_list) return found->items.at[0];
  if (found) ir_fail(c->b, XRT_INVALID_PROGRAM, "expected %s to be one value, got a list", name);
  return absent ? absent : "0";
}

words read_words(call *c, const char *name) {
  const attribute *found = take(c, name, true);
  if (found && found->items.n > IR_MAX_RANK)
    ir_fail(c->b, XRT_UNSUPPORTED, "expected %s to have at most %d entries, got %zu", name,
            IR_MAX_RANK, found->items.n);
  return found && !ir_failed(c->b) ? found->items : (words){0};
}

words read_long_list(call *c, const char *name) {
  const attribute *found = take(c, name, false);
  if (found && found->items.n > GRAPH_MAX_LIST)
    ir_fail(c->b, XRT_UNSUPPORTED, "expected %s to have at most %d entries", name, GRAPH_MAX_LIST);
  return found && !ir_failed(c->b) ? found->items : (words){0};
}

int64_t to_integer(call *c, const char *name, const char *word) {
  char *end;
  errno = 0;
  int64_t value = strtoll(word, &end, 10);
  if (end != word && !*end && !errno) return value;
  refuse(c, name, "an integer", word);
  return 0;
}

int64_t read_int(call *c, const char *name, const char *absent) {
  return to_integer(c, name, read_word(c, name, absent));
}

int read_option(call *c, const char *name, const char *const *names) {
  const char *word = read_word(c, name, names[0]);
  for (int i = 0; names[i]; i++)
    if (strcmp(word, names[i]) == 0) return i;
  text all = {.arena = c->g->arena};
  for (int i = 0; names[i]; i++)
    text_add(&all, "%s%s", i == 0 ? "" : names[i + 1] ? ", " : " or ", names[i]);
  refuse(c, name, text_string(&all), word);
  return 0;
}

bool read_bool(call *c, const char *name, bool absent) {
  static const char *const names[] = {"false", "true", NULL};
  return has(c, name) ? read_option(c, name, names) : absent;
}

xrt_dtype to_dtype(call *c, const char *word) {
  xrt_dtype dtype = graph_dtype_named(word);
  if (!dtype) refuse(c, "dtype", "NumPy's name for a type", word);
  return dtype ? dtype : XRT_F32;
}

xrt_dtype read_dtype(call *c, xrt_dtype absent) {
  return to_dtype(c, read_word(c, "dtype", xrt_dtype_name(absent)));
}

const expr *read_size(call *c, const char *name, const char *absent) {
  return graph_size(c->g, read_word(c, name, absent));
}

ir_sizes read_shape(call *c, const char *name) {
  words items = read_words(c, name);
  ir_sizes sizes = {0};
  vec_each (item, items) sizes.at[sizes.n++] = graph_size(c->g, *item);
  return sizes;
}

ir_sizes read_each(call *c, const char *name, int n, const char *absent) {
  const attribute *found = find(c, name);
  if (!found || !found->is_list) return ir_sizes_repeat(read_size(c, name, absent), n);
  ir_sizes sizes = read_shape(c, name);
  if (sizes.n == n) return sizes;
  ir_fail(c->b, XRT_INVALID_PROGRAM, "expected %s to have %d entries, got %d", name, n, sizes.n);
  return ir_sizes_repeat(ir_int(c->b, 1), n);
}

static int to_axis(call *c, const char *name, const char *word, int rank) {
  int64_t axis = to_integer(c, name, word);
  if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
  ir_fail(c->b, XRT_INVALID_PROGRAM, "expected an axis of a tensor of rank %d, got %lld", rank,
          (long long)axis);
  return 0;
}

int read_one_axis(call *c, int rank, const char *absent) {
  return to_axis(c, "axis", read_word(c, "axis", absent), rank);
}

ir_axes read_axis_list(call *c, const char *name, int rank, const ir_axes *absent) {
  if (absent && !has(c, name)) return *absent;
  words items = read_words(c, name);
  ir_axes axes = {0};
  vec_each (item, items) axes.at[axes.n++] = (int8_t)to_axis(c, name, *item, rank);
  return expect_axes(c->b, &axes, rank, name) ? axes : (ir_axes){0};
}

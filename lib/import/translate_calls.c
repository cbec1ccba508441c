// Custom calls whose targets XRT does not know, which become calls of the host's functions.
#include "import/translate.h"

#include <string.h>

// One of the tensors that the function sees.
typedef struct passed {
  size_t leaf; // among the op's operands, or among its results, with tuples flattened
  bool is_complex;
  ir_axes order; // of its axes in memory, major first
} passed;

typedef struct host_call {
  site *site;
  const char *target;
  VEC(xrt_attribute) attributes;
  VEC(passed) tensors; // the operands, then the results
  ir_nodes operands;
  size_t *first_leaves; // of each of the op's operands
  VEC(int) positions;   // of each of those leaves among `operands`, or -1
  bool *holds_shape;    // for each of the op's operands
  int64_t *shapes;      // for each result, the operand that holds its sizes; or NULL
  bool has_tokens;
} host_call;

static arena *scratch(const host_call *c) { return c->site->t->arena; }

static void refuse(const host_call *c, xrt_code code, const char *what) {
  ir_fail(c->site->b, code, "@%.100s: %s", c->target, what);
}

// Attributes

static void add_attribute(host_call *c, xrt_attribute attribute) {
  size_t bytes = attribute.count * (attribute.dtype ? xrt_dtype_size(attribute.dtype) : 1);
  if (spend_work(c->site->t, (strlen(attribute.name) + bytes) / BYTES_PER_WORK))
    vec_push(scratch(c), &c->attributes, attribute);
}

// False unless all are integers, or all are reals.
static bool add_numbers(host_call *c, const char *name, const mlir_item *items, size_t n) {
  bool are_real = n && items[0].value->kind == ATTR_REAL;
  scalar *data = arena_new(scratch(c), scalar, n);
  for (size_t i = 0; i < n; i++) {
    const mlir_attr *item = items[i].value;
    if (item->kind != (are_real ? ATTR_REAL : ATTR_INTEGER)) return false;
    data[i] = are_real ? scalar_from_double(XRT_F64, item->real) : (scalar)item->integer;
  }
  add_attribute(c, (xrt_attribute){name, are_real ? XRT_F64 : XRT_I64, n, data});
  return true;
}

static void add_elements(host_call *c, const char *name, const mlir_attr *attr) {
  size_t count = (size_t)mlir_element_count(attr->type), width = xrt_dtype_size(attr->type->dtype);
  if (attr->is_splat && count > MLIR_MAX_LIST) {
    refuse(c, XRT_UNSUPPORTED, "an attribute repeats one element more than 1048576 times");
    return;
  }
  char *all = attr->is_splat ? arena_try_alloc(scratch(c), count * width) : (char *)attr->data;
  if (!all) refuse(c, XRT_OUT_OF_MEMORY, "out of memory for an attribute");
  for (size_t i = 0; all && attr->is_splat && i < count; i++)
    memcpy(all + i * width, attr->data, width);
  add_attribute(c, (xrt_attribute){name, attr->type->dtype, all ? count : 0, all});
}

// The parts of a dictionary, or of a list that is not of numbers, get names such as "a.b" and
// "a.0".
// NOLINTNEXTLINE(misc-no-recursion): at most MLIR_MAX_NESTING deep
static void add_entry(host_call *c, const char *name, const mlir_attr *attr, int depth) {
  if (depth == MLIR_MAX_NESTING) // a reader does not count the depth of what an alias stands for
    refuse(c, XRT_UNSUPPORTED, "its attributes nest more than 100 deep");
  if (!spend_work(c->site->t, 1 + attr->items.n)) return;
  if (attr->kind == ATTR_STRING)
    add_attribute(c, (xrt_attribute){name, 0, mlir_string_size(attr), attr->string});
  else if (attr->kind == ATTR_INTEGER || attr->kind == ATTR_REAL)
    add_numbers(c, name, &(mlir_item){NULL, attr}, 1);
  else if (attr->kind == ATTR_ELEMENTS && attr->data)
    add_elements(c, name, attr);
  if (attr->kind == ATTR_LIST && add_numbers(c, name, attr->items.at, attr->items.n)) return;
  for (size_t i = 0; i < attr->items.n; i++) {
    mlir_item item = attr->items.at[i];
    const char *own = item.name ? item.name : arena_format(scratch(c), "%zu", i);
    add_entry(c, *name ? arena_format(scratch(c), "%.200s.%.200s", name, own) : own, item.value,
              depth + 1);
  }
}

// JAX keeps a dictionary under another name, and leaves an empty string under this one.
static void read_configuration(host_call *c) {
  static const char *const names[] = {"backend_config", "mhlo.backend_config"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    const mlir_attr *config = mlir_find(c->site->attributes, names[i]);
    if (!config) continue;
    if (config->kind == ATTR_DICTIONARY) add_entry(c, "", config, 0);
    if (mlir_string(config) && mlir_string_size(config)) add_entry(c, names[0], config, 0);
  }
}

// Layouts

static ir_axes memory_order(const host_call *c, const char *attribute, size_t leaf, int rank) {
  const mlir_attr *layout = mlir_at(mlir_find(c->site->attributes, attribute), leaf);
  ir_axes order = ir_axes_range(0, rank);
  if (!layout) return order;
  int64_t minor_first[IR_MAX_RANK];
  bool fits = mlir_integers(layout, minor_first, IR_MAX_RANK) == rank;
  unsigned seen = 0;
  for (int k = 0; fits && k < rank; k++) {
    fits = minor_first[k] >= 0 && minor_first[k] < rank && !(seen >> minor_first[k] & 1);
    if (fits) seen |= 1U << minor_first[k];
    order.at[rank - 1 - k] = (int8_t)minor_first[k];
  }
  if (!fits) refuse(c, XRT_INVALID_PROGRAM, "expected a layout to list each dimension once");
  return fits ? order : ir_axes_range(0, rank);
}

static ir_axes inverse(const ir_axes *order) {
  ir_axes axes = {.n = order->n};
  for (int k = 0; k < order->n; k++) axes.at[order->at[k]] = (int8_t)k;
  return axes;
}

// Operands

static void find_shape_operands(host_call *c, size_t n_results) {
  const mlir_attr *attr = mlir_find(c->site->attributes, "indices_of_shape_operands");
  c->holds_shape = arena_new(scratch(c), bool, c->site->op->operands.n);
  if (!attr) return;
  int64_t *shapes = arena_new(scratch(c), int64_t, n_results);
  bool fits = mlir_integers(attr, shapes, (int)n_results) == (int)n_results;
  for (size_t i = 0; fits && i < n_results; i++)
    fits = shapes[i] >= 0 && (size_t)shapes[i] < c->site->op->operands.n;
  for (size_t i = 0; fits && i < n_results; i++) c->holds_shape[shapes[i]] = true;
  if (fits)
    c->shapes = shapes;
  else
    refuse(c, XRT_INVALID_PROGRAM,
           "expected indices_of_shape_operands to name one for each result");
}

static void pass_operand(host_call *c, size_t leaf, const mlir_type *type,
                         const ir_node *const *parts) {
  ir_builder *b = c->site->b;
  c->has_tokens |= type->is_token;
  if (type->is_token) return;
  passed p = {leaf, is_complex(type), memory_order(c, "operand_layouts", leaf, type->rank)};
  complex_node z = {parts[0], p.is_complex ? parts[1] : NULL};
  z = COMPLEX_EACH(z, part, ir_transpose(b, part, p.order));
  vec_push(scratch(c), &c->operands, z.im ? complex_interleave(b, z) : z.re);
  vec_push(scratch(c), &c->tensors, p);
}

static void pass_operands(host_call *c) {
  mlir_values values = c->site->op->operands;
  c->first_leaves = arena_new(scratch(c), size_t, values.n);
  for (size_t i = 0, leaf = 0; i < values.n; i++) {
    c->first_leaves[i] = leaf;
    const ir_node **parts = c->site->t->values[values.at[i].id].at;
    vec_each (type, values.at[i].type->leaves) {
      size_t position = c->operands.n;
      if (!c->holds_shape[i]) pass_operand(c, leaf, *type, parts);
      vec_push(scratch(c), &c->positions, c->operands.n > position ? (int)position : -1);
      parts += flat_count(*type);
      leaf++;
    }
  }
}

// Results

static size_t tuple_index(const host_call *c, const mlir_attr *alias, const char *name) {
  const mlir_attr *indices = mlir_find(alias, name);
  int64_t index = 0;
  if (indices && mlir_integers(indices, &index, 1) < 0)
    refuse(c, XRT_UNSUPPORTED, "an alias within nested tuples is not supported");
  return (size_t)index;
}

// The operand that the alias names, among those that the function sees, or -1 after an error.
static int aliased_operand(const host_call *c, const mlir_attr *alias) {
  int operand = read_axis(c->site, alias, "operand_index", (int)c->site->op->operands.n, REQUIRED);
  if (ir_failed(c->site->b)) return -1;
  size_t leaf = c->first_leaves[operand] + tuple_index(c, alias, "operand_tuple_indices");
  if (leaf < c->positions.n && c->positions.at[leaf] >= 0) return c->positions.at[leaf];
  refuse(c, XRT_INVALID_PROGRAM, "expected an alias to name a tensor among the operands");
  return -1;
}

// For each result, the first alias that names it, or NULL.
static const mlir_attr **find_aliases(const host_call *c, size_t n_results) {
  const mlir_attr *all = mlir_find(c->site->attributes, "output_operand_aliases"), *alias;
  const mlir_attr **found = arena_new(scratch(c), const mlir_attr *, n_results);
  for (size_t i = 0; (alias = mlir_at(all, i)) && spend_work(c->site->t, 1); i++) {
    size_t leaf = tuple_index(c, alias, "output_tuple_indices");
    if (leaf < n_results && !found[leaf]) found[leaf] = alias;
  }
  return found;
}

static const expr *given_size(const host_call *c, size_t leaf, int rank, int axis) {
  translator *t = c->site->t;
  const expr *size =
      c->shapes ? size_in_shape(t, c->site->op->operands.at[c->shapes[leaf]], rank, axis) : NULL;
  if (size) return size;
  refuse(
      c, XRT_INVALID_PROGRAM,
      "expected a result of dynamic size to alias an operand, or to have its shape in an operand "
      "that indices_of_shape_operands names");
  return ir_int(t->b, 0);
}

static const ir_type *type_in_memory(const host_call *c, const passed *p, const mlir_type *type,
                                     int alias) {
  ir_builder *b = c->site->b;
  ir_sizes dims = {.n = type->rank};
  for (int k = 0; k < dims.n; k++) {
    int64_t size = type->dims[p->order.at[k]];
    if (size != MLIR_DYNAMIC)
      dims.at[k] = ir_int(b, size);
    else if (alias >= 0 && k < ir_rank(c->operands.at[alias]))
      dims.at[k] = ir_dim(c->operands.at[alias], k);
    else
      dims.at[k] = given_size(c, p->leaf, type->rank, p->order.at[k]);
  }
  if (p->is_complex) dims.at[dims.n++] = ir_int(b, 2);
  return ir_tensor(b, dtype_part(type->dtype), &dims);
}

static bool is_manual(const site *s) {
  const char *sharding = mlir_string(mlir_find(s->attributes, "mhlo.sharding"));
  return s->t->manual_depth > 0 || (sharding && strcmp(sharding, "{manual}") == 0);
}

static const ir_node *make_call(host_call *c, mlir_types leaves) {
  const ir_type **types = arena_new(scratch(c), const ir_type *, leaves.n);
  int *aliases = arena_new(scratch(c), int, leaves.n);
  const mlir_attr **named = find_aliases(c, leaves.n);
  size_t n = 0;
  for (size_t leaf = 0; leaf < leaves.n && !ir_failed(c->site->b); leaf++) {
    const mlir_type *type = leaves.at[leaf];
    c->has_tokens |= type->is_token;
    if (type->is_token) continue;
    passed p = {leaf, is_complex(type), memory_order(c, "result_layouts", leaf, type->rank)};
    aliases[n] = named[leaf] ? aliased_operand(c, named[leaf]) : -1;
    types[n] = type_in_memory(c, &p, type, aliases[n]);
    vec_push(scratch(c), &c->tensors, p);
    n++;
  }
  bool *are_complex = arena_new(scratch(c), bool, c->tensors.n);
  for (size_t i = 0; i < c->tensors.n; i++) are_complex[i] = c->tensors.at[i].is_complex;
  bool has_effect = read_integer(c->site, c->site->attributes, "has_side_effect", 0);
  ir_callee callee = {c->target,   has_effect || c->has_tokens, c->attributes.at, c->attributes.n,
                      are_complex, .aliases = aliases};
  callee.is_manual = callee.has_effect && is_manual(c->site);
  return ir_call(c->site->b, &callee, c->operands.at, c->operands.n, types, n);
}

// Calls with effects run in the program's order, so a token has nothing left to say.
void call_host(site *s, const char *target) {
  ir_builder *b = s->b;
  host_call c = {.site = s, .target = target};
  if (mlir_at(mlir_find(s->attributes, "called_computations"), 0))
    refuse(&c, XRT_UNSUPPORTED, "a target with called_computations is not supported");
  mlir_types leaves = leaves_of(s->t, s->op->results);
  read_configuration(&c);
  find_shape_operands(&c, leaves.n);
  if (!ir_failed(b)) pass_operands(&c);
  const ir_node *tuple = make_call(&c, leaves), **out = s->out;
  for (size_t leaf = 0, next = 0; leaf < leaves.n && !ir_failed(b); leaf++) {
    if (leaves.at[leaf]->is_token) {
      *out++ = new_token(b);
      continue;
    }
    const passed *p = &c.tensors.at[c.operands.n + next];
    const ir_node *x = ir_get(b, tuple, next++);
    complex_node z = p->is_complex ? complex_deinterleave(b, x) : complex_from_real(x);
    z = COMPLEX_EACH(z, part, ir_transpose(b, part, inverse(&p->order)));
    *out++ = z.re;
    if (z.im) *out++ = z.im;
  }
}

// Says an imported program in the builder's words.
//
// Each argument comes in with the dimensions that a call gives it, and takes those of the signature
// once the program's checks have passed. So the checks keep their order and their messages.
#include "graph/lifter.h"
#include "ir/sharding.h"

#include <string.h>

// Attributes

static void set_axes(lifter *l, attributes *to, const char *name, const ir_axes *axes) {
  words items = {0};
  for (int k = 0; k < axes->n; k++)
    vec_push(l->g->arena, &items, arena_format(l->g->arena, "%d", axes->at[k]));
  graph_set_list(l->g, to, name, items);
}

static void set_dtype(lifter *l, attributes *to, xrt_dtype dtype) {
  graph_set(l->g, to, "dtype", "%s", xrt_dtype_name(dtype));
}

static ir_sizes last_sizes(const ir_node *n, int count) {
  ir_axes last = ir_axes_range(ir_rank(n) - count, ir_rank(n));
  return ir_sizes_pick(&n->type->dims, &last);
}

static ir_op monoid_of(const ir_node *n) {
  bool folds = n->op == OP_REDUCE || n->op == OP_SCAN || n->op == OP_SCATTER;
  return folds && !n->regions[0]->checks.n ? ir_region_monoid(n->regions[0]) : OP_COUNT;
}

static void describe_placement(lifter *l, const ir_node *n, attributes *a) {
  ir_sizes strides = n->attr->strides;
  set_unless(l, a, n->op == OP_PAD ? "low" : "starts", &n->attr->starts, 0);
  set_shape(l, a, "shape", &n->type->dims);
  for (int k = 0; n->op == OP_PAD && k < strides.n; k++)
    strides.at[k] = expr_offset(strides.at[k], -1);
  set_unless(l, a, n->op == OP_PAD ? "interior" : "strides", &strides, n->op != OP_PAD);
}

static void describe_windows(lifter *l, const ir_node *n, attributes *a) {
  ir_sizes window = last_sizes(n, n->op == OP_GATHER ? ir_rank(n->in[0]) : n->attr->axes.n);
  set_axes(l, a, "axes", &n->attr->axes);
  set_shape(l, a, "window", &window);
  set_unless(l, a, "strides", &n->attr->strides, 1);
  set_unless(l, a, "dilations", &n->attr->dilations, 1);
}

static void describe_dot(lifter *l, const ir_node *n, attributes *a) {
  if (n->attr->lhs_batch.n) {
    set_axes(l, a, "lhs_batch", &n->attr->lhs_batch);
    set_axes(l, a, "rhs_batch", &n->attr->rhs_batch);
  }
  set_axes(l, a, "lhs_contracted", &n->attr->lhs_contracted);
  set_axes(l, a, "rhs_contracted", &n->attr->rhs_contracted);
  set_dtype(l, a, ir_dtype(n));
}

static attributes attributes_of(lifter *l, const ir_node *n) {
  attributes a = {0};
  ir_op op = n->op;
  if (op == OP_PARAMETER || op == OP_CONSTANT || op == OP_IOTA || op_is(op, RETYPES))
    set_dtype(l, &a, ir_dtype(n));
  switch (op) {
  case OP_PARAMETER:
  case OP_CONSTANT:
  case OP_IOTA:
  case OP_BROADCAST:
  case OP_RESHAPE: set_shape(l, &a, "shape", &n->type->dims); break;
  case OP_SIZE: set_size(l, &a, "value", n->attr->value.at[0]); break;
  case OP_SLICE:
  case OP_PAD: describe_placement(l, n, &a); break;
  case OP_WINDOWS:
  case OP_GATHER: describe_windows(l, n, &a); break;
  case OP_DOT: describe_dot(l, n, &a); break;
  case OP_TOP_K: set_size(l, &a, "k", n->type->parts[0]->dims.at[ir_rank(n->in[0]) - 1]); break;
  case OP_GET: graph_set(l->g, &a, "index", "%d", n->attr->index); break;
  case OP_ASSERT:
    graph_set(l->g, &a, "message", "%s", (const char *)n->data);
    set_shape(l, &a, "shown", &n->attr->value);
    break;
  default: break;
  }
  if (op == OP_IOTA || op == OP_CONCATENATE || op == OP_SCAN || op == OP_SORT)
    graph_set(l->g, &a, "axis", "%d", n->attr->axis);
  if (op == OP_BROADCAST || op == OP_TRANSPOSE || op == OP_REVERSE || op == OP_UPDATE_SLICE ||
      op == OP_SCATTER || op == OP_REDUCE)
    set_axes(l, &a, "axes", &n->attr->axes);
  if (monoid_of(n) != OP_COUNT) graph_set(l->g, &a, "combine", "%s", op_info(monoid_of(n))->name);
  return a;
}

// Nodes

static const char *name_of(ir_op op) {
  switch (op) {
  case OP_GATHER: return "dynamic_slice";
  case OP_UPDATE_SLICE: return "dynamic_update_slice";
  case OP_DOT: return "dot_general";
  default: return op_info(op)->name;
  }
}

static node_list made_for(lifter *l, const ir_node *const *nodes, size_t n) {
  node_list list = {0};
  for (size_t i = 0; i < n; i++) vec_push(l->arena, &list, l->made[nodes[i]->id]);
  return list;
}

static xrt_node *add_constant(lifter *l, attributes a, const void *data, size_t size) {
  void *copy = arena_try_alloc(&l->g->b.graph->arena, size + 1);
  if (!copy) return graph_fail(l->g, NULL, XRT_OUT_OF_MEMORY, "out of memory");
  if (size) memcpy(copy, data, size);
  return graph_add(l->g, (graph_call){"constant", .attributes = a, .data = copy, .size = size});
}

static xrt_node *plain(lifter *l, const char *op, xrt_node *x) {
  return add(l, op, &x, 1, (attributes){0});
}

static xrt_node *sharded(lifter *l, xrt_node *x, const ir_sharding *sharding) {
  attributes a = {0};
  graph_set(l->g, &a, "sharding", "%s", sharding->spelling);
  return add(l, "identity", &x, 1, a);
}

// Effects

static xrt_node *add_late_size(lifter *l, const ir_node *n) {
  const ir_late *late = &l->from->late_sizes.at[n->attr->index];
  attributes a = {0};
  set_size(l, &a, "name", late->symbol);
  if (late->bound) set_size(l, &a, "max", late->bound);
  // The symbol's range is that of the type that it was read from.
  const ir_node *x = n->in[0];
  if (x->op == OP_CONVERT && dtype_is(ir_dtype(x->in[0]), CLASS_INTEGER)) x = x->in[0];
  xrt_node *made = add(l, "data_size", &l->made[x->id], 1, a);
  add_checks(l, late->checks);
  return made;
}

static void add_entries(lifter *l, const ir_callee *callee, bool are_strings, node_list *in,
                        attributes *to) {
  words names = {0};
  for (size_t i = 0; i < callee->attribute_count; i++) {
    const xrt_attribute *entry = &callee->attributes[i];
    if (are_strings != !entry->dtype) continue;
    xrt_dtype dtype = are_strings ? XRT_U8 : entry->dtype;
    attributes a = {0};
    set_dtype(l, &a, dtype);
    graph_set(l->g, &a, "shape", "%zu", entry->count);
    xrt_node *value = add_constant(l, a, entry->data, entry->count * xrt_dtype_size(dtype));
    vec_push(l->arena, in, value);
    vec_push(l->g->arena, &names, arena_format(l->g->arena, "%s", entry->name));
  }
  if (names.n) graph_set_list(l->g, to, are_strings ? "strings" : "config", names);
}

static bool passes_complex(const ir_node *call, size_t index) {
  const ir_callee *callee = call->data;
  return call->op == OP_CALL && callee->is_complex && callee->is_complex[index];
}

static void describe_call_results(lifter *l, const ir_node *n, attributes *a) {
  arena *record = l->g->arena;
  const int *aliases = ((const ir_callee *)n->data)->aliases;
  words dtypes = {0}, shapes = {0}, sources = {0};
  for (size_t i = 0; i < n->type->n_parts; i++) {
    const ir_type *type = n->type->parts[i];
    bool is_complex = passes_complex(n, n->n_in + i);
    text shape = {.arena = record};
    for (int k = 0; k < type->dims.n - is_complex; k++)
      text_add(&shape, "%s%s", k ? ", " : "", spell(l, type->dims.at[k]));
    vec_push(record, &shapes, text_string(&shape));
    vec_push(record, &dtypes, xrt_dtype_name(dtype_whole(type->dtype, is_complex)));
    if (aliases) vec_push(record, &sources, arena_format(record, "%d", aliases[i]));
  }
  graph_set_list(l->g, a, "dtypes", dtypes);
  graph_set_list(l->g, a, "shapes", shapes);
  if (aliases) graph_set_list(l->g, a, "aliases", sources);
}

static xrt_node *add_call(lifter *l, const ir_node *n) {
  const ir_callee *callee = n->data;
  node_list in = made_for(l, n->in, n->n_in);
  for (size_t i = 0; i < in.n; i++)
    if (passes_complex(n, i)) in.at[i] = plain(l, "as_complex", in.at[i]);
  attributes a = {0};
  graph_set(l->g, &a, "target", "%s", callee->name);
  if (callee->has_effect) graph_set(l->g, &a, "has_effect", "true");
  if (callee->is_manual) graph_set(l->g, &a, "sharding", "{manual}");
  describe_call_results(l, n, &a);
  add_entries(l, callee, false, &in, &a);
  add_entries(l, callee, true, &in, &a);
  return add(l, "custom_call", in.at, in.n, a);
}

// Blocks

static xrt_node *add_get(lifter *l, const ir_node *n) {
  const ir_node *tuple = n->in[0];
  xrt_node *x = l->made[tuple->id];
  if (tuple->type->n_parts > 1) x = add(l, "result", &x, 1, attributes_of(l, n));
  return passes_complex(tuple, tuple->n_in + (size_t)n->attr->index) ? plain(l, "as_real", x) : x;
}

static xrt_node *add_region(lifter *l, const ir_region *region);

// NOLINTBEGIN(misc-no-recursion): regions nest at most IR_MAX_NESTING deep
static xrt_node *add_node(lifter *l, const ir_node *n) {
  if (n->op == OP_GET) return add_get(l, n);
  if (n->op == OP_CALL) return add_call(l, n);
  if (n->op == OP_DEFINE_SIZE) return add_late_size(l, n);
  if (n->op == OP_CONSTANT)
    return add_constant(l, attributes_of(l, n), n->data, (size_t)ir_bytes(n->type)->value);
  node_list in = made_for(l, n->in, n->n_in);
  for (size_t i = 0; i < n->n_regions && monoid_of(n) == OP_COUNT; i++) {
    xrt_node *region = add_region(l, n->regions[i]);
    vec_push(l->arena, &in, region);
  }
  return add(l, name_of(n->op), in.at, in.n, attributes_of(l, n));
}

static void add_block(lifter *l, const ir_region *region) {
  ir_nodes block = ir_schedule_block(&l->schedule, region);
  for (size_t i = 0; i < block.n && !graph_is_over(l->g); i++) {
    const ir_node *n = block.at[i];
    if (n->op != OP_PARAMETER) l->made[n->id] = add_node(l, n);
    const ir_sharding_note *note = ir_is_tuple(n) ? NULL : ir_sharding_notes(l->from, n);
    for (; note; note = note->next)
      if (note->sharding->kind != SHARDING_TILED || note->sharding->dims.n == (size_t)ir_rank(n))
        sharded(l, l->made[n->id], note->sharding);
  }
}

static xrt_node *add_region(lifter *l, const ir_region *region) {
  add(l, "region_begin", NULL, 0, (attributes){0});
  add_checks(l, region->checks);
  vec_each (n, region->parameters) l->made[(*n)->id] = add_node(l, *n);
  add_block(l, region);
  node_list results = made_for(l, region->results.at, region->results.n);
  return add(l, "region_end", results.at, results.n, (attributes){0});
}
// NOLINTEND(misc-no-recursion)

// The program

static ir_sizes given_dims(const lifter *l, size_t index) {
  ir_sizes dims = l->from->main->parameters.at[index]->type->dims;
  vec_each (s, l->from->symbols)
    if (s->source == SYMBOL_DIMENSION && s->parameter == index) dims.at[s->position] = s->symbol;
  return dims;
}

static xrt_node *add_argument(lifter *l, size_t index, const char *name) {
  const ir_graph *from = l->from;
  bool is_complex = index < from->complex_parameters.n && from->complex_parameters.at[index];
  xrt_dtype dtype = ir_dtype(from->main->parameters.at[index]);
  ir_sizes dims = given_dims(l, index);
  dims.n -= is_complex;
  define_each(l, &dims);
  attributes a = {0};
  set_dtype(l, &a, dtype_whole(dtype, is_complex));
  set_shape(l, &a, "shape", &dims);
  if (index < from->parameter_shardings.n && from->parameter_shardings.at[index])
    graph_set(l->g, &a, "sharding", "%s", from->parameter_shardings.at[index]->spelling);
  vec_each (mark, from->marks)
    if (mark->argument == (int64_t)index)
      graph_set(l->g, &a, "donate", "%lld", (long long)mark->result);
  if (name) graph_set(l->g, &a, "label", "%s", name);
  xrt_node *x = add(l, "parameter", NULL, 0, a);
  return is_complex ? plain(l, "as_real", x) : x;
}

static xrt_node *with_signature(lifter *l, size_t index) {
  const ir_sizes *dims = &l->from->main->parameters.at[index]->type->dims;
  ir_sizes given = given_dims(l, index);
  if (ir_sizes_equal(&given, dims)) return l->arguments[index];
  for (int k = 0; k < dims->n; k++) {
    if (given.at[k] == dims->at[k]) continue;
    attributes a = {0};
    set_size(l, &a, "size", given.at[k]);
    set_size(l, &a, "equals", dims->at[k]);
    add(l, "require", NULL, 0, a);
  }
  attributes a = {0};
  set_shape(l, &a, "shape", dims);
  return add(l, "slice", &l->arguments[index], 1, a);
}

static void add_results(lifter *l) {
  const ir_graph *from = l->from;
  node_list results = made_for(l, from->main->results.at, from->main->results.n);
  for (size_t i = 0; i < results.n; i++) {
    if (i < from->complex_results.n && from->complex_results.at[i])
      results.at[i] = plain(l, "as_complex", results.at[i]);
    if (i < from->result_shardings.n && from->result_shardings.at[i])
      results.at[i] = sharded(l, results.at[i], from->result_shardings.at[i]);
  }
  graph_finish(l->g, results.at, results.n);
}

void graph_lift(xrt_graph *g, ir_graph *from, import_arguments names) {
  arena scratch = arena_scratch(&from->arena);
  const ir_region *main = from->main;
  lifter l = {g,
              from,
              &scratch,
              ir_schedule_graph(from, &scratch),
              arena_new(&scratch, xrt_node *, from->nodes.n),
              .arguments = arena_new(&scratch, xrt_node *, main->parameters.n)};
  l.symbols.arena = l.defined.arena = l.renamed.results.arena = &scratch;
  rename_symbols(&l);
  for (size_t i = 0; i < main->parameters.n; i++)
    l.arguments[i] = add_argument(&l, i, i < names.n ? names.at[i].name : NULL);
  add_checks(&l, main->checks);
  define_the_rest(&l);
  for (size_t i = 0; i < main->parameters.n; i++)
    l.made[main->parameters.at[i]->id] = with_signature(&l, i);
  add_block(&l, main);
  add_results(&l);
  arena_free(&scratch);
}

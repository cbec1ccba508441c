// Records calls, checks their operands, and hands each to its op.
#include "graph/call.h"
#include "ir/sharding.h"

#include <string.h>

static uint64_t hash_name(const char *name) { return hash_bytes(0, name, strlen(name)); }

static bool is_called(const void *op, const void *name) {
  return strcmp(((const graph_op *)op)->name, name) == 0;
}

static const graph_op *find_op(const xrt_graph *g, const char *name) {
  return table_find(&g->ops, hash_name(name), is_called, name);
}

const graph_op *const graph_op_lists[] = {
    leaf_ops,    elementwise_ops, movement_ops, product_ops,    fold_ops,
    control_ops, algebra_ops,     effect_ops,   collective_ops, NULL};

static void enter_ops(xrt_graph *g) {
  for (size_t i = 0; graph_op_lists[i]; i++)
    for (const graph_op *op = graph_op_lists[i]; op->name; op++)
      table_insert(&g->ops, hash_name(op->name), op);
  for (ir_op id = 0; id < OP_COUNT; id++) {
    if (!op_is(id, ELEMENTWISE) || find_op(g, op_info(id)->name)) continue;
    graph_op op = elementwise_op(id);
    table_insert(&g->ops, hash_name(op.name), arena_copy(g->arena, &op, sizeof op));
  }
}

void graph_init(xrt_graph *g, ir_graph *ir, arena *record, const import_options *options) {
  *g = (xrt_graph){.arena = record, .poison.graph = g};
  if (options) g->options = *options;
  g->ops.arena = g->names.arena = g->descriptions.arena = record;
  ir_builder_init(&g->b, ir);
  sizes_reader_init(&g->sizes, &g->b, record);
  symbols_init(&g->symbols, &g->b, record);
  g->scope = arena_new(record, graph_scope, 1);
  g->scope->region = g->b.region;
  enter_ops(g);
}

void graph_free(xrt_graph *g) {
  symbols_free(&g->symbols);
  xrt_error_release(g->b.error);
}

// Errors

// A location outlives the record, so it takes the table's name for the op.
static void locate(xrt_graph *g, const char *op, const char *label) {
  arena *a = &g->b.graph->arena;
  const graph_op *known = op ? find_op(g, op) : NULL;
  const char *place =
      label ? arena_format(a, "%s", label) : arena_format(a, "node %zu", g->record.n);
  g->b.location = (ir_location){.op = known ? arena_format(a, "%s", op) : NULL, .file = place};
}

xrt_node *graph_fail(xrt_graph *g, const char *op, xrt_code code, const char *format, ...) {
  if (graph_is_over(g)) return &g->poison;
  va_list arguments;
  va_start(arguments, format);
  xrt_error *error = error_vnew(code, format, arguments);
  va_end(arguments);
  locate(g, op, NULL);
  ir_fail(&g->b, code, "%s", xrt_error_message(error));
  xrt_error_release(error);
  return &g->poison;
}

// Operands

static bool expect_usable(xrt_graph *g, const xrt_node *node, const char *what, size_t index) {
  const char *fault = !node                    ? "NULL"
                      : node->graph != g       ? "one of another graph"
                      : node == &g->poison     ? "the poison node"
                      : node->scope->is_closed ? "one of a region that has ended"
                                               : NULL;
  if (fault)
    ir_fail(&g->b, XRT_INVALID_ARGUMENT, "expected %s %zu to be a node of this graph, got %s", what,
            index, fault);
  return !fault;
}

static bool expect_one_result(xrt_graph *g, const xrt_node *node, const char *what, size_t index) {
  if (node->body)
    ir_fail(&g->b, XRT_INVALID_PROGRAM, "expected %s %zu to be a tensor, got a region", what,
            index);
  else if (node->values.n != 1)
    ir_fail(&g->b, XRT_INVALID_PROGRAM, "expected %s %zu to be a tensor, got the %zu results of %s",
            what, index, node->values.n, node->call.op);
  return !ir_failed(&g->b);
}

static bool expect_list(xrt_graph *g, xrt_node *const *nodes, size_t n, const char *what) {
  if (n > GRAPH_MAX_LIST)
    ir_fail(&g->b, XRT_UNSUPPORTED, "expected at most %d %ss, got %zu", GRAPH_MAX_LIST, what, n);
  if (n && !nodes)
    ir_fail(&g->b, XRT_INVALID_ARGUMENT, "expected a list of %zu %ss, got NULL", n, what);
  for (size_t i = 0; nodes && i < n && !ir_failed(&g->b); i++) expect_usable(g, nodes[i], what, i);
  return !ir_failed(&g->b);
}

static bool expect_count(call *c) {
  const graph_op *op = c->op;
  if (c->n_in >= op->fewest && c->n_in <= op->most) return true;
  bool is_short = c->n_in < op->fewest;
  size_t expected = is_short ? op->fewest : op->most;
  const char *bound = op->fewest == op->most ? "" : is_short ? "at least " : "at most ";
  ir_fail(c->b, XRT_INVALID_PROGRAM, "expected %s%zu operand%s, got %zu", bound, expected,
          expected == 1 ? "" : "s", c->n_in);
  return false;
}

static bool sort_operands(call *c) {
  const graph_call *made = &c->node->call;
  unsigned flags = c->op->flags;
  c->n_in = made->n_in;
  while ((flags & TAKES_REGIONS) && c->n_in && made->in[c->n_in - 1]->body) c->n_in--;
  c->n_regions = made->n_in - c->n_in;
  c->regions = arena_new(c->g->arena, graph_scope *, c->n_regions);
  for (size_t i = 0; i < c->n_regions; i++) c->regions[i] = made->in[c->n_in + i]->body;
  c->in = arena_new(c->g->arena, complex_node, c->n_in);
  for (size_t i = 0; i < c->n_in && !(flags & TAKES_RESULTS); i++) {
    if (!expect_one_result(c->g, made->in[i], "operand", i)) return false;
    c->in[i] = made->in[i]->values.at[0];
    if (!(flags & TAKES_COMPLEX) && !expect_real(c, c->in[i], "each operand")) return false;
  }
  return expect_count(c);
}

// Calls

xrt_dtype graph_dtype(complex_node z) { return dtype_whole(ir_dtype(z.re), z.im != NULL); }

const ir_node *graph_stored(const xrt_node *node) {
  complex_node z = node->values.at[0];
  return node->stored ? node->stored : z.im ? complex_interleave(&node->graph->b, z) : z.re;
}

static const xrt_tensor_type *describe(xrt_graph *g, complex_node z) {
  uint64_t key = (uintptr_t)z.re->type + (z.im != NULL);
  const xrt_tensor_type *known = table_get(&g->descriptions, key);
  if (known) return known;
  size_t rank = (size_t)ir_rank(z.re);
  int64_t *dims = arena_new(g->arena, int64_t, rank);
  const char **sizes = arena_new(g->arena, const char *, rank);
  for (size_t k = 0; k < rank; k++) {
    const expr *size = ir_dim(z.re, (int)k);
    dims[k] = expr_is_constant(size) ? size->value : -1;
    sizes[k] = expr_string(size);
  }
  known =
      arena_copy(g->arena, &(xrt_tensor_type){rank, dims, sizes, graph_dtype(z)}, sizeof *known);
  table_put(&g->descriptions, key, known);
  return known;
}

// Each result gets its own part, and never the whole of a tuple's.
static void shard(call *c) {
  ir_builder *b = c->b;
  const ir_sharding *whole = ir_sharding_parse(b, read_word(c, "sharding", NULL));
  tensors results = c->node->values;
  for (size_t i = 0; i < results.n && !ir_failed(b); i++) {
    const ir_sharding *part = ir_sharding_part(b, whole, i, results.n);
    if (!ir_sharding_fits(b, part, ir_rank(results.at[i].re))) return;
    ir_note_sharding(b->graph, results.at[i].re, part, b->location);
    if (results.at[i].im) ir_note_sharding(b->graph, results.at[i].im, part, b->location);
    if (results.n == 1) c->node->sharding = part;
  }
}

static void build(call *c) {
  ir_graph *ir = c->b->graph;
  if (has(c, "label")) locate(c->g, c->op->name, read_word(c, "label", NULL));
  if (!sort_operands(c) || ir_failed(c->b)) return;
  c->op->build(c);
  if (has(c, "sharding") && c->node->values.n && !ir_failed(c->b)) shard(c);
  if (ir->parameter_shardings.n < ir->complex_parameters.n) // the call has added a parameter
    vec_push(&ir->arena, &ir->parameter_shardings, c->node->sharding);
  vec_each (each, c->node->call.attributes)
    if (!each->is_read)
      ir_fail(c->b, XRT_INVALID_PROGRAM, "the attribute %.100s is unknown, repeated or of no use",
              each->name);
}

xrt_node *graph_add(xrt_graph *g, graph_call made) {
  if (graph_is_over(g)) return &g->poison;
  const graph_op *op = find_op(g, made.op);
  if (!op) return graph_fail(g, NULL, XRT_UNSUPPORTED, "the op %.100s is not supported", made.op);
  locate(g, op->name, NULL);
  if (!expect_list(g, made.in, made.n_in, "operand")) return &g->poison;
  made.op = op->name;
  made.in = made.n_in ? arena_copy(g->arena, made.in, made.n_in * sizeof *made.in) : NULL;
  xrt_node *node = arena_new(g->arena, xrt_node, 1);
  *node = (xrt_node){.graph = g, .id = g->record.n, .call = made};
  build(&(call){.g = g, .b = &g->b, .op = op, .node = node});
  if (ir_failed(&g->b)) return &g->poison;
  node->scope = g->scope;
  if (node->values.n == 1) node->type = describe(g, node->values.at[0]);
  vec_push(g->arena, &g->record, node);
  return node;
}

words graph_argument_names(const xrt_graph *g, arena *a) {
  words names = {0};
  vec_each (node, g->record) {
    if ((*node)->scope->outer || strcmp((*node)->call.op, "parameter") != 0) continue;
    const char *name = NULL;
    vec_each (each, (*node)->call.attributes)
      if (strcmp(each->name, "label") == 0) name = each->items.at[0];
    vec_push(a, &names, name);
  }
  return names;
}

static void expect_complete(xrt_graph *g) {
  if (g->scope->outer) ir_fail(&g->b, XRT_INVALID_PROGRAM, "a region has not been ended");
  for (size_t i = g->n_arguments; i < g->options.binding_count; i++)
    if (g->options.bindings[i].data)
      ir_fail(&g->b, XRT_INVALID_ARGUMENT, "argument %zu is bound, but the program takes %zu", i,
              g->n_arguments);
}

void graph_finish(xrt_graph *g, xrt_node *const *results, size_t n) {
  ir_builder *b = &g->b;
  b->location = (ir_location){0};
  expect_complete(g);
  if (!expect_list(g, results, n, "result")) return;
  ir_nodes stored = {0};
  for (size_t i = 0; i < n && expect_one_result(g, results[i], "result", i); i++) {
    vec_push(g->arena, &stored, graph_stored(results[i]));
    vec_push(&b->graph->arena, &b->graph->result_shardings, results[i]->sharding);
    vec_push(g->arena, &g->results, results[i]);
    vec_push(&b->graph->arena, &b->graph->complex_results, results[i]->values.at[0].im != NULL);
  }
  if (!ir_finish(b, stored.at, stored.n)) b->error = symbols_merge(&g->symbols, g->options.batch);
  g->is_finished = !ir_failed(b);
}

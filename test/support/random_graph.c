// Whole random programs, and their loops and branches.
#include "generator.h"

enum { MOST_CARRIES = 4, MOST_DEPTH = 2, MOST_RESULTS = 8 };

// Control

// Opens a region whose first parameter is a counter.
static const ir_node *const *open_loop(generator *g, const ir_node *const *inits, size_t n) {
  const ir_region *region = ir_open(g->b);
  for (size_t i = 0; i < n; i++) ir_parameter(g->b, inits[i]->type);
  return region->parameters.at;
}

static const ir_region *count_to(generator *g, const ir_node *const *inits, size_t n,
                                 const expr *trips) {
  const ir_node *limit = ir_convert(g->b, ir_size(g->b, trips), XRT_I32);
  const ir_node *goes_on = ir_binary(g->b, OP_LT, open_loop(g, inits, n)[0], limit);
  return ir_close(g->b, &goes_on, 1);
}

static const ir_node *incremented(generator *g, const ir_node *counter) {
  return ir_binary(g->b, OP_ADD, counter, number(g, XRT_I32, 1).node);
}

// An exact value of the type of `like`: often a recent one as it is, so that carries swap and
// alias.
static const ir_node *region_result(generator *g, const ir_node *like) {
  for (size_t i = g->pool.n; i-- > 0;) {
    value x = g->pool.at[i];
    if (x.node->type == like->type && x.error == 0 && one_in(g, 2)) return x.node;
  }
  value other = operand(g, ir_dtype(like), &like->type->dims, true);
  return ir_binary(g->b, OP_ADD, like, other.node);
}

// Adds a few ops to the open region, and closes it with results of the types of `like`.
static const ir_region *fill_region(generator *g, const ir_node *const *like, size_t n,
                                    const ir_node *counter) {
  size_t outside = g->pool.n;
  const ir_node *results[MOST_CARRIES];
  g->depth++;
  for (size_t i = 0; i < n; i++) offer(g, wild(like[i]));
  for (int ops = between(g, 0, 4); ops > 0; ops--) add_any(g);
  for (size_t i = 0; i < n; i++)
    results[i] = like[i] == counter ? incremented(g, counter) : region_result(g, like[i]);
  g->depth--;
  g->pool.n = outside;
  return ir_close(g->b, results, n);
}

static void add_while(generator *g) {
  if (g->depth == MOST_DEPTH) return;
  size_t n = (size_t)between(g, 2, MOST_CARRIES);
  const ir_node *inits[MOST_CARRIES] = {number(g, XRT_I32, 0).node, pick(g, 0, 4, true).node};
  for (size_t i = 2; i < n; i++)
    inits[i] = one_in(g, 2) ? operand(g, ir_dtype(inits[1]), &inits[1]->type->dims, true).node
                            : pick(g, 0, 4, true).node;
  const expr *trips = expr_min(any_size(g), ir_int(g->b, ONE_OF(g, int, 0, 1, 2, 3, 3, 4, 5)));
  const ir_region *test = count_to(g, inits, n, trips);
  const ir_node *const *carries = open_loop(g, inits, n);
  const ir_node *loop = ir_while(g->b, inits, n, test, fill_region(g, carries, n, carries[0]));
  for (size_t i = 0; i < n; i++)
    if (i == 1 || !one_in(g, 3)) offer(g, wild(ir_get(g->b, loop, i)));
}

// In a loop's body: small integers, times square weights that the loop does not change.
static value projected(generator *g, value x) {
  int last = ir_rank(x.node) - 1;
  ir_sizes square = {2, {ir_dim(x.node, last), ir_dim(x.node, last)}};
  g->depth++;
  value weights = small_whole(g, fresh(g, ir_dtype(x.node), &square));
  g->depth--;
  ir_dot_axes axes = {.lhs_contracted = one_axis(last), .rhs_contracted = one_axis(0)};
  return dotted(g, x, weights, axes, ir_dtype(x.node));
}

// As jax.lax.scan: each trip reads a slice, updates a state, and writes that to a slice.
static void add_recurrence(generator *g) {
  ir_builder *b = g->b;
  value x = pick(g, 1, 3, true);
  xrt_dtype dtype = ir_dtype(x.node);
  ir_axes axis = one_axis(between(g, 0, ir_rank(x.node) - 1));
  ir_sizes row = dims_of(x);
  row.at[axis.at[0]] = ir_int(b, 1);
  if (largest_count(g, &row) > (double)g->most_elements) return;
  if (ir_dim(x.node, axis.at[0])->max < 1) return; // no row could be taken from it
  value small = small_whole(g, x);
  const ir_node *stack = one_in(g, 3) ? x.node : ir_splat(b, x.node->type, 0);
  const ir_node *inits[] = {number(g, XRT_I32, 0).node, operand(g, dtype, &row, true).node, stack};
  const expr *length = ir_dim(x.node, axis.at[0]);
  const ir_region *test =
      count_to(g, inits, 3, one_in(g, 4) ? expr_min(length, any_size(g)) : length);

  const ir_node *const *in = open_loop(g, inits, 3);
  value state = wild(in[1]);
  int last = row.n - 1;
  bool may_project = largest(g, row.at[last]) <= 70;
  if (may_project && one_in(g, 2)) state = projected(g, small_whole(g, state));
  // It may read the very array that it writes, just before or just after the slice written.
  const ir_node *at = ir_binary(b, OP_ADD, in[0], number(g, XRT_I32, between(g, -1, 1)).node);
  const ir_node *slice = ir_gather(b, one_in(g, 3) ? in[2] : x.node, &at, axis, &row);
  if (may_project && one_in(g, 2)) // a product that could be taken for all the trips at once
    slice = projected(g, moved(ir_gather(b, small.node, &at, axis, &row), small)).node;
  const ir_node *next = ir_binary(b, OP_ADD, state.node, slice);
  const ir_node *last_row = ir_convert(b, ir_size(b, expr_offset(length, -1)), XRT_I32);
  const ir_node *to = one_in(g, 2)   ? in[0]
                      : one_in(g, 2) ? at
                                     : ir_binary(b, OP_SUB, last_row, in[0]);
  const ir_node *written = ir_update_slice(b, in[2], one_in(g, 4) ? in[1] : next, &to, axis);
  const ir_region *body = ir_close(b, (const ir_node *[]){incremented(g, in[0]), next, written}, 3);

  const ir_node *loop = ir_while(b, inits, 3, test, body);
  if (one_in(g, 2)) offer(g, wild(ir_get(b, loop, 1)));
  offer(g, wild(ir_get(b, loop, 2)));
}

static void add_case(generator *g) {
  if (g->depth == MOST_DEPTH) return;
  const ir_node *index = operand(g, XRT_I32, &(ir_sizes){0}, true).node;
  size_t n = (size_t)between(g, 1, 2);
  const ir_node *like[2];
  for (size_t i = 0; i < n; i++) like[i] = pick(g, 0, 4, true).node;
  size_t n_branches = (size_t)between(g, 1, 3);
  const ir_region *branches[3];
  for (size_t i = 0; i < n_branches; i++) {
    ir_open(g->b);
    branches[i] = fill_region(g, like, n, NULL);
  }
  const ir_node *tuple = ir_case(g->b, index, branches, n_branches);
  for (size_t i = 0; i < n; i++) offer(g, wild(ir_get(g->b, tuple, i)));
}

// Programs

typedef struct weighted_move {
  move *add;
  int weight;
} weighted_move;

static const weighted_move moves[] = {
    {add_elementwise, 20},
    {add_arithmetic, 14},
    {add_size, 1},
    {add_reduce, 7},
    {add_scan, 2},
    {add_dot, 5},
    {add_broadcast, 3},
    {add_reshape, 5},
    {add_transpose, 5},
    {add_slice, 4},
    {add_overlapping_slices, 2},
    {add_reverse, 2},
    {add_windows, 1},
    {add_pad, 3},
    {add_concatenate, 4},
    {add_gather, 3},
    {add_update_slice, 3},
    {add_scatter, 2},
    {add_barrier, 1},
    {add_softmax, 2},
    {add_layer_norm, 2},
    {add_dense, 4},
    {add_attention, 2},
    {add_convolution, 3},
    {add_pooling, 2},
    {add_embedding, 1},
    {add_argmax, 2},
    {add_fold, 1},
    {add_sort, 1},
    {add_top_k, 1},
    {add_while, 3},
    {add_recurrence, 2},
    {add_case, 2},
};

// The longer one takes to compile, the rarer it is.
static const weighted_move rare_moves[] = {
    {add_small_floats, 40},
    {add_complex, 24},
    {add_bit_trick, 12},
    {add_general_convolution, 40},
    {add_reduce_window, 24},
    {add_special_function, 8},
    {add_fourier, 12},
    {add_random_bits, 4},
    {add_wide_convolution, 4},
    {add_factorisation, 5},
    {add_spectrum, 1},
    {add_wide_product, 16},
    {add_assertion, 16},
    {add_late_size, 20},
    {add_call, 20},
};

static void add_one_of(generator *g, const weighted_move *list, size_t n) {
  int total = 0;
  for (size_t i = 0; i < n; i++) total += list[i].weight;
  for (int roll = between(g, 1, total); roll > list->weight; list++) roll -= list->weight;
  list->add(g);
}

void add_any(generator *g) {
  if (random_int(&g->rarity, 1, 24) == 1)
    add_one_of(g, rare_moves, COUNT_OF(rare_moves));
  else
    add_one_of(g, moves, COUNT_OF(moves));
}

// Argument k has symbol k as its size along axis k.
static void add_symbols(generator *g) {
  ir_graph *graph = &g->out->graph;
  for (size_t k = 0; k < 2; k++) {
    g->symbols[k] = expr_symbol(&graph->exprs, k ? "s" : "b", 0, INT32_MAX);
    vec_push(g->arena, &graph->symbols, (ir_symbol){g->symbols[k], SYMBOL_DIMENSION, k, k, NULL});
  }
  graph->batch = g->symbols[0];
  value inputs[2];
  for (int k = 0; k < 2; k++) {
    ir_sizes dims;
    do {
      dims = (ir_sizes){between(g, k + 1, 3), {g->symbols[0], any_size(g), static_size(g)}};
      dims.at[k] = g->symbols[k];
      if (k && one_in(g, 3)) dims.at[0] = static_size(g);
    } while (largest_count(g, &dims) > (double)g->most_elements);
    inputs[k] = argument(g, any_dtype(g, CLASS_ANY), &dims, one_in(g, 5) ? DATA_WILD : DATA_SMALL);
  }
  int first = between(g, 0, 1);
  offer(g, inputs[first]);
  offer(g, inputs[!first]);
}

// What nothing reads, newest first. Now and then also a value that is read, or is a result already.
static ir_nodes choose_results(generator *g) {
  ir_region chosen = {0};
  bool *is_read = arena_new(g->arena, bool, g->out->graph.nodes.n);
  for (size_t i = g->pool.n; i-- > 0 && chosen.results.n < MOST_RESULTS;) {
    value x = g->pool.at[i];
    bool is_wanted = chosen.results.n == 0 || (!is_read[x.node->id] && x.node->op != OP_PARAMETER);
    for (int copies = is_wanted + one_in(g, 12); copies > 0; copies--) {
      vec_push(g->arena, &chosen.results, x.node);
      vec_push(g->arena, &g->out->tolerances, x.error);
    }
    ir_nodes live = ir_live_nodes(&g->out->graph, &chosen, g->arena);
    vec_each (n, live) is_read[(*n)->id] = true;
  }
  vec_each (n, g->exact_results) {
    vec_push(g->arena, &chosen.results, *n);
    vec_push(g->arena, &g->out->tolerances, 0);
  }
  return chosen.results;
}

xrt_error *random_graph_make(random_graph *r, uint64_t seed) {
  // Most graphs stay near the vector widths. The rest are large enough for threads and tiles.
  static const struct {
    int64_t b, s, elements;
  } scales[] = {{17, 17, 1 << 15}, {33, 17, 1 << 15},  {65, 9, 1 << 15},   {17, 65, 1 << 16},
                {33, 33, 1 << 16}, {300, 33, 1 << 18}, {2100, 9, 1 << 18}, {9, 700, 1 << 18}};
  *r = (random_graph){0};
  xrt_error *error = reserve_open(&r->reserve);
  ir_graph_init(&r->graph, &r->reserve, "random");
  if (error) return error;
  ir_builder b;
  ir_builder_init(&b, &r->graph);
  generator g = {.out = r, .b = &b, .arena = &r->graph.arena, .random = {hash_mix(seed, 1)}};
  g.rarity.state = hash_mix(seed, 2);
  int scale = between(&g, 0, COUNT_OF(scales) - 1);
  r->largest[0] = scales[scale].b;
  r->largest[1] = scales[scale].s;
  g.most_elements = scales[scale].elements;

  add_symbols(&g);
  for (int ops = between(&g, 3, between(&g, 6, 25)); ops > 0 && !ir_failed(&b); ops--) add_any(&g);
  ir_nodes results = choose_results(&g);
  return ir_finish(&b, results.at, results.n);
}

void random_graph_free(random_graph *r) {
  ir_graph_free(&r->graph);
  reserve_close(&r->reserve);
}

int64_t random_graph_evaluate(const random_graph *r, const expr *e, const int64_t sizes[2]) {
  for (int k = 0; k < 2; k++)
    e = expr_replace(e, r->graph.symbols.at[k].symbol, expr_constant(e->pool, sizes[k]));
  return e->value;
}

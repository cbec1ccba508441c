// Builds the ops in which the host takes part: assertions, late sizes and calls of its functions.
#include "ir/intern.h"
#include "ir/require.h"

#include <string.h>

static const ir_type *no_results(ir_builder *b) { return intern_tuple(b->graph, NULL, 0); }

// Assertions

void ir_assert(ir_builder *b, const ir_node *ok, const ir_node *witness, const ir_sizes *shown,
               const char *message) {
  if (!expect_element(b, ok, XRT_BOOL, "the condition")) return;
  if (!witness) witness = ir_splat(b, ir_tensor(b, XRT_I64, &ok->type->dims), 0);
  if (!expect_class(b, ir_dtype(witness), CLASS_INTEGER, "the witness")) return;
  const ir_node *in[] = {ok, ir_convert(b, witness, XRT_I64)};
  if (!ir_unify(b, in, 2, "the witness")) return;
  ir_attrs attr = {.value = shown ? *shown : (ir_sizes){0}};
  ir_make_pinned(b,
                 (ir_node){.op = OP_ASSERT,
                           .type = no_results(b),
                           .n_in = 2,
                           .in = in,
                           .attr = &attr,
                           .data = arena_format(&b->graph->arena, "%s%s", ir_place(b), message)});
}

// Late sizes

static const expr *find_late_size(const ir_builder *b, const ir_node *x, const expr *bound) {
  for (size_t i = b->graph->late_sizes.n; i-- > 0;) {
    const ir_late *late = &b->graph->late_sizes.at[i];
    const ir_node *d = late->definition;
    if (d->id < x->id) break; // it is older than `x`, and so are the rest
    if (d->in[0] == x && late->bound == bound && (!d->home || ir_is_open(b, d->home)))
      return late->symbol;
  }
  return NULL;
}

// The symbol's range rests on these checks, so no proof may drop them.
static void check_range(ir_builder *b, ir_late *late) {
  arena *a = &b->graph->arena;
  ir_check check = {.message =
                        arena_format(a, "%sexpected a size from 0 to {0}, got {1}", ir_place(b))};
  vec_push(a, &check.shown, late->bound);
  vec_push(a, &check.shown, late->symbol);
  check.value = late->symbol;
  vec_push(a, &late->checks, check);
  check.value = expr_sub(late->bound, late->symbol);
  vec_push(a, &late->checks, check);
}

static const expr *new_late_symbol(ir_graph *g, xrt_dtype dtype, const expr *bound) {
  bool is_wide = dtype_of(dtype)->bits == 64;
  int64_t min = is_wide ? INT64_MIN : scalar_to_int(dtype, scalar_lowest(dtype));
  int64_t max = is_wide ? INT64_MAX : scalar_to_int(dtype, scalar_highest(dtype));
  if (bound) min = 0, max = max_i64(min_i64(max, bound->max), 0);
  const char *name = arena_format(&g->arena, "data%zu", g->late_sizes.n);
  return expr_late_symbol(&g->exprs, name, min, max, (uint32_t)g->late_sizes.n + 1);
}

const expr *ir_late_size(ir_builder *b, const ir_node *x, const expr *bound) {
  if (!expect_rank(b, x, 0, "a size") || !expect_class(b, ir_dtype(x), CLASS_INTEGER, "a size"))
    return ir_int(b, 0);
  const ir_node *wide = ir_convert(b, x, XRT_I64);
  const expr *symbol = find_late_size(b, wide, bound);
  if (symbol || ir_failed(b)) return symbol ? symbol : ir_int(b, 0);

  ir_graph *g = b->graph;
  size_t index = g->late_sizes.n;
  ir_late late = {new_late_symbol(g, ir_dtype(x), bound), bound, .definition = wide};
  if (bound) check_range(b, &late);
  vec_push(&g->arena, &g->late_sizes, late);
  vec_push(&g->arena, &g->symbols, (ir_symbol){late.symbol, SYMBOL_LATE, .position = index});
  ir_make_pinned(b, (ir_node){.op = OP_DEFINE_SIZE,
                              .type = no_results(b),
                              .n_in = 1,
                              .in = &wide,
                              .attr = &(ir_attrs){.index = (int)index}});
  if (!ir_failed(b)) return late.symbol;
  g->late_sizes.n--;
  return ir_int(b, 0);
}

// Calls

xrt_attribute *ir_copy_attributes(arena *a, const xrt_attribute *attributes, size_t n) {
  xrt_attribute *copies = arena_new(a, xrt_attribute, n);
  for (size_t i = 0; i < n; i++) {
    xrt_attribute from = attributes[i];
    size_t bytes = from.count * (from.dtype ? xrt_dtype_size(from.dtype) : 1);
    char *data = arena_try_alloc(a, bytes + 1);
    if (!data) return NULL;
    if (bytes) memcpy(data, from.data, bytes);
    copies[i] = (xrt_attribute){arena_format(a, "%s", from.name), from.dtype, from.count, data};
  }
  return copies;
}

static bool expect_aliases(ir_builder *b, const int *aliases, const ir_node **operands, size_t n,
                           const ir_type *const *results, size_t n_results) {
  for (size_t i = 0; aliases && i < n_results; i++) {
    if (aliases[i] < 0) continue;
    size_t operand = (size_t)aliases[i], first = 0;
    while (aliases[first] != aliases[i]) first++;
    if (operand >= n || first != i)
      ir_fail(b, XRT_INVALID_PROGRAM, "expected result %zu to alias an operand of its own", i);
    else if (expect_element(b, operands[operand], results[i]->dtype, "an aliased operand"))
      operands[operand] = ir_conform(b, operands[operand], &results[i]->dims, "an aliased operand");
  }
  return !ir_failed(b);
}

const ir_node *ir_call(ir_builder *b, const ir_callee *callee, const ir_node *const *operands,
                       size_t n, const ir_type *const *results, size_t n_results) {
  ir_nodes in = {0};
  ir_append(b, &in, operands, n);
  if (!expect_tensors(b, operands, n, "an operand") ||
      !expect_aliases(b, callee->aliases, in.at, n, results, n_results))
    return b->poison;
  arena *a = &b->graph->arena;
  ir_callee *kept = arena_copy(a, callee, sizeof *callee);
  kept->name = arena_format(a, "%s", callee->name);
  if (kept->is_complex) kept->is_complex = arena_copy(a, kept->is_complex, n + n_results);
  if (kept->aliases) kept->aliases = arena_copy(a, kept->aliases, n_results * sizeof(int));
  kept->attributes = ir_copy_attributes(a, callee->attributes, callee->attribute_count);
  if (!kept->attributes) b->error = error_out_of_memory();
  return ir_make_pinned(b, (ir_node){.op = OP_CALL,
                                     .type = intern_tuple(b->graph, results, n_results),
                                     .n_in = n,
                                     .in = in.at,
                                     .data = kept});
}

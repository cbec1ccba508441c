// Assertions, sizes that come from data, and calls; and the host that these need.
#include "expand/compact.h"
#include "generator.h"
#include "reference/reference.h"

#include <string.h>

static const char MIRROR[] = "mirror"; // reverses the order of all the elements

// Moves

void add_assertion(generator *g) {
  value x = small_whole(g, converted(g, pick(g, 0, 3, true), XRT_I32));
  const ir_node *ok = ir_binary(g->b, OP_LE, x.node, number(g, XRT_I32, 100).node);
  ir_assert(g->b, ok, one_in(g, 2) ? x.node : NULL, NULL, "{0} is not small");
}

// Some rows of `x`, whose number only the data tells.
static const ir_node *some_rows(generator *g, const ir_node *x) {
  ir_sizes rows = {1, {ir_dim(x, 0)}};
  if (!one_in(g, 3)) return expand_compress(g->b, x, operand(g, XRT_BOOL, &rows, true).node);
  const ir_node *count = ir_convert(g->b, indices(g, &(ir_sizes){0}), XRT_I64);
  count = ir_binary(g->b, OP_MAX, count, ir_scalar(g->b, XRT_I64, 0));
  count = ir_binary(g->b, OP_MIN, count, ir_size(g->b, rows.at[0]));
  return expand_set_dimension_size(g->b, x, count, 0);
}

// The generator cannot bound such a size, so it is summed or padded away at once.
void add_late_size(generator *g) {
  ir_builder *b = g->b;
  const ir_node *x = converted(g, pick(g, 1, 3, true), any_dtype(g, CLASS_INTEGER)).node;
  const ir_node *y = some_rows(g, x), *zero = ir_scalar(b, ir_dtype(x), 0);
  const ir_region *sum = ir_binary_region(b, OP_ADD, ir_dtype(x));
  if (one_in(g, 2)) y = ir_binary(b, OP_MUL, y, ir_reverse(b, y, one_axis(0)));
  if (one_in(g, 3)) y = ir_get(b, ir_scan(b, &y, &zero, 1, between(g, 0, ir_rank(x) - 1), sum), 0);
  ir_sizes origin = repeated(g, 0, ir_rank(x));
  offer(g, wild(one_in(g, 2) ? ir_get(b, ir_reduce(b, &y, &zero, 1, one_axis(0), sum), 0)
                             : ir_pad(b, y, zero, &origin, &x->type->dims, NULL)));
}

void add_call(generator *g) {
  value x = pick(g, 0, 4, false);
  ir_callee callee = {.name = MIRROR, .has_effect = one_in(g, 2)};
  static const int first_operand[] = {0};
  if (one_in(g, 2)) callee.aliases = first_operand;
  offer(g, moved(ir_get(g->b, ir_call(g->b, &callee, &x.node, 1, &x.node->type, 1), 0), x));
}

// The host

// `to` may be `from`.
static void mirror(char *to, const char *from, size_t bytes, size_t width) {
  if (bytes) memmove(to, from, bytes);
  for (size_t low = 0, high = bytes; low + width < high; low += width, high -= width) {
    scalar kept;
    memcpy(&kept, to + low, width);
    memcpy(to + low, to + high - width, width);
    memcpy(to + high - width, &kept, width);
  }
}

static xrt_error *mirror_buffer(void *context, const xrt_call *call) {
  (void)context;
  const xrt_buffer *x = call->operands[0];
  mirror(xrt_buffer_data(call->results[0]), xrt_buffer_data(x), xrt_buffer_size(x),
         xrt_dtype_size(xrt_buffer_dtype(x)));
  return NULL;
}

xrt_error *random_graph_prepare(xrt_client *client) {
  xrt_function function = {.struct_size = sizeof function, .name = MIRROR, .run = mirror_buffer};
  return xrt_client_register_function(client, &function);
}

typedef struct interpretation {
  const random_graph *r;
  int64_t *symbols; // b, s, and then the late sizes
} interpretation;

static xrt_error *define_size(void *context, size_t index, int64_t size) {
  ((interpretation *)context)->symbols[2 + index] = size;
  return NULL;
}

static xrt_error *mirror_tensor(void *context, const ir_node *call, void *const *data) {
  const interpretation *run = context;
  const ir_type *type = call->in[0]->type;
  mirror(data[1], data[0], (size_t)random_graph_evaluate(run->r, ir_bytes(type), run->symbols),
         xrt_dtype_size(type->dtype));
  return NULL;
}

xrt_error *random_graph_interpret(random_graph *r, const int64_t sizes[2],
                                  const void *const *arguments, void *const *results) {
  interpretation run = {r, arena_new(&r->graph.arena, int64_t, r->graph.symbols.n)};
  memcpy(run.symbols, sizes, 2 * sizeof *sizes);
  reference_host host = {&run, define_size, mirror_tensor};
  return reference_run_with(&r->graph, &host, run.symbols, arguments, results);
}

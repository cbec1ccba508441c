#include "model.h"

#include "api/compile.h"
#include "guarded.h"
#include "reference/reference.h"

#include <math.h>

enum { MOST_TENSORS = 8 };

float model_noise(size_t argument, int64_t i) {
  return (float)(hash_mix(hash_mix(argument, (uint64_t)i), 1) >> 40) / (1 << 23) - 1;
}

const ir_node *model_weights(ir_builder *b, const ir_sizes *dims) {
  const ir_type *type = ir_tensor(b, XRT_F32, dims);
  float *data = arena_new(&b->graph->arena, float, (size_t)type->count->value);
  for (int64_t i = 0; i < type->count->value; i++)
    data[i] = model_noise(100 + b->graph->nodes.n, i);
  return ir_constant(b, type, data);
}

const ir_node *model_softmax(ir_builder *b, const ir_node *x) {
  ir_axes last = AXES((int8_t)(ir_rank(x) - 1)), others = ir_axes_range(0, ir_rank(x) - 1);
  const ir_node *peak = ir_broadcast(b, sketch_reduce(b, OP_MAX, x, last), &x->type->dims, others);
  const ir_node *e = ir_unary(b, OP_EXP, ir_binary(b, OP_SUB, x, peak));
  return ir_binary(b, OP_DIV, e,
                   ir_broadcast(b, sketch_reduce(b, OP_ADD, e, last), &x->type->dims, others));
}

static void find_source(const ir_graph *g, ir_symbol *s) {
  *s = (ir_symbol){.symbol = s->symbol, .source = SYMBOL_DERIVED};
  s->value = expr_constant(s->symbol->pool, 0);
  for (size_t i = 0; i < g->main->parameters.n; i++)
    for (int axis = 0; axis < ir_rank(g->main->parameters.at[i]); axis++)
      if (ir_dim(g->main->parameters.at[i], axis) == s->symbol)
        *s = (ir_symbol){s->symbol, SYMBOL_DIMENSION, i, (size_t)axis, NULL};
}

static void *open_model(model *build) {
  void *state;
  assert_int_equal(sketch_setup(&state), 0);
  ir_builder *b = state;
  const expr *batch = sketch_symbol(b, "b");
  build(b, batch, sketch_symbol(b, "s"));
  vec_each (s, b->graph->symbols) find_source(b->graph, s);
  b->graph->batch = batch;
  return state;
}

typedef struct subject {
  model_case c;
  ir_builder *oracle;
  xrt_client *client;
  xrt_executable *executable;
} subject;

static subject open_subject(model_case c) {
  subject s = {.c = c, .oracle = open_model(c.build)};
  xrt_client_options options = {.struct_size = sizeof options,
                                .num_threads = c.threads ? c.threads : 3};
  sketch_expect_ok(xrt_client_create(&options, &s.client));
  void *state = open_model(c.build);
  sketch_expect_ok(compile_graph(s.client, ((ir_builder *)state)->graph, NULL, &s.executable));
  sketch_teardown(&state);
  return s;
}

static void close_subject(subject *s) {
  xrt_executable_release(s->executable);
  xrt_client_release(s->client);
  sketch_teardown((void **)&s->oracle);
}

static int64_t size_at(const ir_graph *g, const expr *size, const int64_t sizes[2]) {
  for (size_t k = 0; k < 2; k++)
    size = expr_replace(size, g->symbols.at[k].symbol, expr_constant(size->pool, sizes[k]));
  return size->value;
}

static xrt_buffer *make_argument(const subject *s, size_t index, const int64_t sizes[2],
                                 guarded *memory) {
  const ir_graph *g = s->oracle->graph;
  const ir_node *n = g->main->parameters.at[index];
  int64_t dims[IR_MAX_RANK], count = size_at(g, n->type->count, sizes);
  for (int axis = 0; axis < ir_rank(n); axis++) dims[axis] = size_at(g, ir_dim(n, axis), sizes);
  *memory = guarded_allocate((size_t)count * sizeof(float), true);
  for (int64_t i = 0; i < count; i++)
    ((float *)memory->data)[i] = (s->c.data ? s->c.data : model_noise)(index, i);
  xrt_host_array array = {.struct_size = sizeof array,
                          .data = memory->data,
                          .dtype = XRT_F32,
                          .use = XRT_HOST_BORROW,
                          .rank = (size_t)ir_rank(n),
                          .dims = dims};
  xrt_buffer *buffer;
  sketch_expect_ok(xrt_buffer_from_host(xrt_client_device(s->client, 0), &array, &buffer));
  return buffer;
}

static double element_of(const xrt_buffer *b, const void *data, size_t i) {
  xrt_dtype dtype = xrt_buffer_dtype(b);
  return scalar_to_double(dtype,
                          scalar_load(dtype, (const char *)data + i * xrt_dtype_size(dtype)));
}

static void compare(const xrt_buffer *got, const void *expected, double tolerance,
                    const int64_t sizes[2]) {
  size_t count = xrt_buffer_size(got) / xrt_dtype_size(xrt_buffer_dtype(got));
  double largest = 0;
  for (size_t i = 0; i < count; i++) largest = fmax(largest, fabs(element_of(got, expected, i)));
  for (size_t i = 0; i < count; i++) {
    double x = element_of(got, expected, i), y = element_of(got, xrt_buffer_data(got), i);
    if (x != y && !(fabs(x - y) <= tolerance * largest) && !(isnan(x) && isnan(y)))
      fail_msg("b = %d, s = %d: element %zu: expected %.9g, got %.9g", (int)sizes[0], (int)sizes[1],
               i, x, y);
  }
}

static void check_results(const subject *s, const guarded *memory, xrt_buffer *const *results,
                          const int64_t sizes[2]) {
  const ir_graph *g = s->oracle->graph;
  const void *arguments[MOST_TENSORS];
  void *expected[MOST_TENSORS];
  for (size_t i = 0; i < g->main->parameters.n; i++) arguments[i] = memory[i].data;
  for (size_t i = 0; i < g->main->results.n; i++)
    expected[i] = arena_alloc(&s->oracle->graph->arena, xrt_buffer_size(results[i]));
  sketch_expect_ok(reference_run(g, sizes, arguments, expected));
  for (size_t i = 0; i < g->main->results.n; i++)
    compare(results[i], expected[i], s->c.tolerance, sizes);
}

// Returns the first result.
static xrt_buffer *call(const subject *s, const int64_t sizes[2], bool checked) {
  const ir_region *main = s->oracle->graph->main;
  guarded memory[MOST_TENSORS];
  xrt_buffer *arguments[MOST_TENSORS], *results[MOST_TENSORS] = {0};
  for (size_t i = 0; i < main->parameters.n; i++)
    arguments[i] = make_argument(s, i, sizes, &memory[i]);
  sketch_expect_ok(
      xrt_execute(s->executable, arguments, main->parameters.n, results, main->results.n, NULL));
  if (checked) check_results(s, memory, results, sizes);
  for (size_t i = 0; i < main->parameters.n; i++) {
    xrt_buffer_release(arguments[i]);
    guarded_free(&memory[i]);
  }
  for (size_t i = 1; i < main->results.n; i++) xrt_buffer_release(results[i]);
  return results[0];
}

void model_check(model_case c, const int64_t sizes[][2], size_t n) {
  subject s = open_subject(c);
  for (size_t i = 0; i < n; i++) xrt_buffer_release(call(&s, sizes[i], true));
  close_subject(&s);
}

xrt_buffer *model_run(model_case c, int64_t batch, int64_t length) {
  subject s = open_subject(c);
  xrt_buffer *result = call(&s, (int64_t[]){batch, length}, false);
  close_subject(&s);
  return result;
}

uint64_t model_scratch(model_case c, int64_t batch, int64_t length) {
  subject s = open_subject(c);
  xrt_buffer_release(call(&s, (int64_t[]){batch, length}, true));
  xrt_counters counters = {.struct_size = sizeof counters};
  sketch_expect_ok(xrt_executable_counters(s.executable, &counters));
  close_subject(&s);
  return counters.workspace_bytes;
}

cJSON *model_explain(model *build, xrt_compile_options options, uint32_t flags) {
  void *state = open_model(build);
  char *json;

  sketch_expect_ok(
      explain_graph(((ir_builder *)state)->graph, &options, XRT_EXPLAIN_JSON | flags, &json));
  cJSON *description = cJSON_Parse(json);
  xrt_text_release(json);
  sketch_teardown(&state);
  return description;
}

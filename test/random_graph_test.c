// Random programs give the same results after the passes as the interpreter gives before them.
//
// XRT_TEST_SEEDS=first:count picks the seeds. If it is set, each seed is printed before it runs.
// Every fifth seed gets variants and donations, and is saved and loaded; with XRT_TEST_SERVED, all.
#include "api/compile.h"
#include "api/donation.h"
#include "export/stablehlo.h"
#include "graph/json.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "passes/passes.h"
#include "runtime/executable.h"
#include "runtime/saved/describe.h"
#include "support/guarded_client.h"
#include "support/random_graph.h"
#include "support/trials.h"
#include "test/cuda/fixture.h"
#include "test/hasty.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { RUNS_PER_GRAPH = 6, MOST_FAILURES = 5 };

typedef xrt_error *graph_writer(ir_graph *g, FILE *out);

// One seed's graph, built twice.
typedef struct trial {
  random_graph oracle, subject;
  xrt_client *client;       // NULL: the subject is simplified and interpreted
  const cpu_target *layout; // if given, whose vectors and tiles to use on the host
  xrt_executable *executable;
  guarded_pool *pool;
  bool is_served; // it gets variants and donations, and goes through a saved file
  random_source random;
  int64_t sizes[2];
} trial;

// The arguments or the results of a call.
typedef struct arrays {
  ir_nodes nodes;
  guarded *memory;
  void **data;
  xrt_buffer **buffers;
} arrays;

static int64_t evaluate(const trial *t, const expr *e) {
  return random_graph_evaluate(&t->oracle, e, t->sizes);
}

static arrays allocate_arrays(trial *t, ir_nodes nodes) {
  arena *a = &t->oracle.graph.arena;
  arrays x = {nodes, arena_new(a, guarded, nodes.n), arena_new(a, void *, nodes.n),
              arena_new(a, xrt_buffer *, nodes.n)};
  for (size_t i = 0; i < nodes.n; i++) {
    size_t size = (size_t)evaluate(t, ir_bytes(nodes.at[i]->type));
    x.memory[i] = guarded_take(t->pool, size, random_int(&t->random, 0, 3) != 0);
    x.data[i] = x.memory[i].data;
    assert_non_null(x.data[i]);
  }
  return x;
}

static void free_arrays(trial *t, arrays *x) {
  for (size_t i = 0; i < x->nodes.n; i++) {
    xrt_buffer_release(x->buffers[i]);
    guarded_give(t->pool, &x->memory[i]);
  }
}

static void fill_arguments(const trial *t, const arrays *x, random_source random) {
  for (size_t i = 0; i < x->nodes.n; i++)
    random_fill(&random, t->oracle.arguments.at[i], ir_dtype(x->nodes.at[i]),
                evaluate(t, x->nodes.at[i]->type->count), x->data[i]);
}

// Running

static xrt_error *borrow_arrays(const trial *t, const arrays *x, xrt_host_use use) {
  for (size_t i = 0; i < x->nodes.n; i++) {
    const ir_node *n = x->nodes.at[i];
    int64_t dims[IR_MAX_RANK];
    for (int k = 0; k < ir_rank(n); k++) dims[k] = evaluate(t, ir_dim(n, k));
    xrt_host_array array = {.struct_size = sizeof array,
                            .data = x->data[i],
                            .dtype = ir_dtype(n),
                            .use = use,
                            .rank = (size_t)ir_rank(n),
                            .dims = dims};
    XRT_TRY(xrt_buffer_from_host(xrt_client_device(t->client, 0), &array, &x->buffers[i]));
  }
  return NULL;
}

static xrt_error *interpret(const trial *t, random_graph *r, const arrays *arguments,
                            const arrays *results) {
  return random_graph_interpret(r, t->sizes, (const void *const *)arguments->data, results->data);
}

static xrt_error *run_subject(trial *t, const arrays *arguments, const arrays *results) {
  if (!t->client) return interpret(t, &t->subject, arguments, results);
  XRT_TRY(borrow_arrays(t, arguments, XRT_HOST_BORROW));
  XRT_TRY(borrow_arrays(t, results, XRT_HOST_BORROW_WRITABLE));
  xrt_buffer **passed = arena_copy(&t->oracle.graph.arena, arguments->buffers,
                                   arguments->nodes.n * sizeof(xrt_buffer *));
  for (size_t i = 0; i < results->nodes.n; i++) {
    int64_t donor = xrt_executable_donor(t->executable, i);
    if (donor < 0 || (t->sizes[0] + t->sizes[1] + donor) % 3 == 0) continue;
    memcpy(results->data[i], arguments->data[donor], results->memory[i].size);
    passed[donor] = results->buffers[i];
  }
  return xrt_execute(t->executable, passed, arguments->nodes.n, results->buffers, results->nodes.n,
                     NULL);
}

// Comparing

static xrt_error *compare_result(xrt_dtype dtype, const guarded *expected, const guarded *got,
                                 double tolerance) {
  if (!guarded_is_intact(got)) return error_new(XRT_INTERNAL, "written out of bounds");
  return compare_elements(dtype, expected->data, got->data, expected->size, tolerance);
}

static xrt_error *compare_results(const trial *t, const arrays *expected, const arrays *got) {
  for (size_t i = 0; i < got->nodes.n; i++) {
    xrt_error *error = compare_result(ir_dtype(got->nodes.at[i]), &expected->memory[i],
                                      &got->memory[i], t->oracle.tolerances.at[i]);
    XRT_TRY(error_prefix(error, "result %zu", i));
  }
  return NULL;
}

static xrt_error *compare_arguments(const arrays *before, const arrays *after) {
  for (size_t i = 0; i < after->nodes.n; i++)
    if (memcmp(before->data[i], after->data[i], after->memory[i].size) != 0 ||
        !guarded_is_intact(&after->memory[i]))
      return error_new(XRT_INTERNAL, "argument %zu was written", i);
  return NULL;
}

// Runs the call again, with the general code alone.
static xrt_error *compare_with_general(trial *t, const arrays *arguments, const arrays *got) {
  xrt_executable *e = t->executable;
  arrays again = allocate_arrays(t, got->nodes);
  for (size_t i = 0; i < arguments->nodes.n; i++) xrt_buffer_release(arguments->buffers[i]);
  variant *others = atomic_exchange(&e->general.next, NULL);
  executable_drop_idle_workspaces(e);
  xrt_error *error = run_subject(t, arguments, &again);
  executable_drop_idle_workspaces(e);
  e->general.next = others;
  for (size_t i = 0; i < got->nodes.n && !error; i++)
    error = compare_result(ir_dtype(got->nodes.at[i]), &again.memory[i], &got->memory[i], 0);
  free_arrays(t, &again);
  return error_prefix(error, "a variant differs from the general code");
}

static xrt_error *check_call(trial *t) {
  const ir_region *main = t->oracle.graph.main;
  arrays originals = allocate_arrays(t, main->parameters);
  arrays arguments = allocate_arrays(t, main->parameters);
  arrays expected = allocate_arrays(t, main->results);
  arrays got = allocate_arrays(t, main->results);
  random_source data = {random_bits(&t->random)};
  fill_arguments(t, &originals, data);
  for (size_t i = 0; i < arguments.nodes.n; i++)
    memcpy(arguments.data[i], originals.data[i], originals.memory[i].size);

  xrt_error *error = error_prefix(interpret(t, &t->oracle, &originals, &expected), "the oracle");
  if (!error) error = run_subject(t, &arguments, &got);
  if (!error) error = compare_results(t, &expected, &got);
  if (!error && t->executable && t->executable->variant_count > 1)
    error = compare_with_general(t, &arguments, &got);
  if (!error) error = compare_arguments(&originals, &arguments);
  free_arrays(t, &originals);
  free_arrays(t, &arguments);
  free_arrays(t, &expected);
  free_arrays(t, &got);
  return error_prefix(error, "b = %" PRId64 ", s = %" PRId64, t->sizes[0], t->sizes[1]);
}

// Trials

static int64_t size_near_a_vector(trial *t, int64_t largest) {
  static const int sizes[] = {1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 65};
  for (;;) {
    int size = sizes[random_int(&t->random, 0, COUNT_OF(sizes) - 1)];
    if (size <= largest) return size;
  }
}

// Of a graph's runs, one is large, one has a size of 0, and one a size of 1.
static void choose_sizes(trial *t, int run) {
  for (int k = 0; k < 2; k++) {
    int largest = (int)t->oracle.largest[k];
    t->sizes[k] = run == 1 ? random_int(&t->random, largest - largest / 4, largest)
                           : size_near_a_vector(t, largest);
  }
  if (run == 2 || run == 3) t->sizes[random_int(&t->random, 0, 1)] = run - 2;
}

static xrt_error *plan_serving(trial *t, compile_job *job) {
  ir_graph *g = &t->subject.graph;
  *job = (compile_job){.for_file = t->is_served};
  if (!t->is_served) return NULL;
  for (size_t i = 0; i < g->main->parameters.n; i++)
    vec_push(&g->arena, &g->marks, (xrt_donation){(int64_t)i, -1});
  XRT_TRY(find_donations(g, &(xrt_compile_options){.donate_marked = true}));
  static const char *const lists[] = {"1,16", "2,3", "8,9", "33"};
  return batch_sizes_parse(lists[random_int(&t->random, 0, 3)], &g->arena, &job->batch_sizes);
}

static xrt_error *pass_through_a_file(trial *t, const char *target) {
  saved_writer w = {.arena = &t->subject.graph.arena};
  char path[] = "/tmp/xrt-random-XXXXXX";
  assert_int_equal(close(mkstemp(path)), 0);
  xrt_error *error = write_program(&w, &t->executable->program, target);
  if (!error) error = saved_write(&w, path);
  xrt_executable_release(t->executable);
  t->executable = NULL;
  if (!error) error = xrt_load(t->client, path, NULL, &t->executable);
  unlink(path);
  return error;
}

static xrt_error *run_trial(trial *t) {
  XRT_TRY(ir_verify(&t->oracle.graph));
  if (t->client) {
    cpu_target target;
    XRT_TRY(cpu_target_find(NULL, &t->subject.graph.arena, &target));
    if (t->layout)
      target.vector_bytes = t->layout->vector_bytes, target.registers = t->layout->registers;
    compile_job job;
    XRT_TRY(plan_serving(t, &job));
    XRT_TRY(compile_graph_for(t->client, &t->subject.graph, &target, &job, &t->executable));
    if (t->is_served) XRT_TRY(pass_through_a_file(t, target.name));
  } else {
    XRT_TRY(simplify(&t->subject.graph));
    XRT_TRY(ir_verify(&t->subject.graph));
  }
  for (int run = 0; run < RUNS_PER_GRAPH; run++) {
    choose_sizes(t, run);
    XRT_TRY(check_call(t));
  }
  return NULL;
}

// Some seeds get a grid of two blocks, which then go round their loops.
static xrt_error *run_gpu_trial(trial *t, uint64_t seed) {
  gpu_target target;
  XRT_TRY(gpu_target_find(seed % 4 < 2 ? "sm_80" : "sm_90", 0, &target));
  // The generator allows a scatter no error, so atomic sums of floats are left to gpu_test.
  target.rounds_in_order = true;
  if (seed % 2) target.most_blocks = 2;
  if (seed % 3) target.small_product = 0;
  compile_job job;
  XRT_TRY(plan_serving(t, &job));
  XRT_TRY(compile_graph_for_gpu(t->client, &t->subject.graph, &target, &job, &t->executable));
  if (t->is_served) XRT_TRY(pass_through_a_file(t, target.name));
  for (int run = 0; run < RUNS_PER_GRAPH; run++) {
    choose_sizes(t, run);
    XRT_TRY(check_call(t));
  }
  return NULL;
}

// The subject goes through a text, which the client interprets.
static xrt_error *run_written_trial(trial *t, graph_writer *writer) {
  char *source = NULL;
  size_t size = 0;
  FILE *stream = open_memstream(&source, &size);
  if (!stream) return error_out_of_memory();
  xrt_error *error = writer(&t->subject.graph, stream);
  fclose(stream);
  if (!error) error = xrt_compile(t->client, source, size, NULL, &t->executable);
  free(source);
  for (int run = 2; run < RUNS_PER_GRAPH && !error; run++) {
    choose_sizes(t, run);
    error = check_call(t);
  }
  return error;
}

static void report(trial *t, uint64_t seed, const xrt_error *error) {
  text graph = {.arena = &t->oracle.graph.arena};
  if (t->oracle.graph.main) ir_print_graph(&graph, &t->oracle.graph);
  fprintf(stderr, "%s\nseed %" PRIu64 ": %s\n\n", text_string(&graph), seed,
          xrt_error_message(error));
}

static bool seed_passes(xrt_client *client, uint64_t seed, graph_writer *writer,
                        guarded_pool *pool) {
  // Some seeds take the shapes of AVX-512 and of NEON, which LLVM splits or joins to fit the host.
  static const cpu_target layouts[] = {{.vector_bytes = 64, .registers = 32},
                                       {.vector_bytes = 16, .registers = 32}};
  trial t = {.client = client,
             .layout = seed % 4 < 2 ? &layouts[seed % 4] : NULL,
             .pool = pool,
             .random = {seed},
             .is_served = seed % 5 == 0 || getenv("XRT_TEST_SERVED")};
  xrt_error *error = random_graph_make(&t.oracle, seed);
  xrt_error_release(random_graph_make(&t.subject, seed)); // the same error, if any
  bool on_gpu = client && client->platform == PLATFORM_CUDA;
  if (!error && writer) error = run_written_trial(&t, writer);
  if (!error && !writer) error = on_gpu ? run_gpu_trial(&t, seed) : run_trial(&t);
  if (error) report(&t, seed, error);
  xrt_executable_release(t.executable);
  random_graph_free(&t.oracle);
  random_graph_free(&t.subject);
  bool passes = !error;
  xrt_error_release(error);
  return passes;
}

static int count_failures(xrt_client *client, const char *seeds, graph_writer *writer) {
  seed_range range = seeds_to_run(seeds);
  int failures = 0;
  guarded_pool pool = {0};
  if (client) assert_null(random_graph_prepare(client));
  for (uint64_t seed = range.first; seed < range.end && failures < MOST_FAILURES; seed++) {
    seed_announce(range, seed);
    set_haste_for(seed);
    failures += !seed_passes(client, seed, writer, &pool);
  }
  guarded_pool_free(&pool);
  return failures;
}

static void simplified_graphs_match_the_reference(void **state) {
  (void)state;
  assert_int_equal(count_failures(NULL, "1:300", NULL), 0);
}

static void compiled_graphs_match_the_reference(void **state) {
  (void)state;
  xrt_client *client;
  xrt_client_options options = {
      .struct_size = sizeof options, .num_threads = 3, .spin_microseconds = -1};
  assert_null(xrt_client_create(&options, &client));
  client_guards guards;
  client_guards_install(&guards, client);
  int failures = count_failures(client, "1:300", NULL);
  xrt_client_release(client);
  client_guards_free(&guards);
  assert_int_equal(failures, 0);
}

// They run on the simulated driver, unless XRT_CUDA_DRIVER names another.
static void gpu_graphs_match_the_reference(void **state) {
  (void)state;
  if (!getenv("XRT_CUDA_DRIVER")) simulator();
  xrt_client *client = new_client("cuda", 1);
  int failures = count_failures(client, "1:120", NULL);
  xrt_client_release(client);
  assert_int_equal(failures, 0);
}

static xrt_error *write_json(ir_graph *from, FILE *out) {
  xrt_graph *g;
  XRT_TRY(xrt_graph_create(NULL, &g));
  graph_lift(g, from, (import_arguments){0});
  xrt_error *error = xrt_graph_error(g);
  if (!error) error = graph_write_json(g, out);
  xrt_graph_release(g);
  return error;
}

static xrt_error *write_stablehlo(ir_graph *g, FILE *out) { return export_stablehlo(g, NULL, out); }

static void check_round_trips(graph_writer *writer) {
  xrt_client *client = new_client("reference", 1);
  int failures = count_failures(client, "1:150", writer);
  xrt_client_release(client);
  assert_int_equal(failures, 0);
}

static void graphs_survive_json(void **state) {
  (void)state;
  check_round_trips(write_json);
}

static void graphs_survive_stablehlo(void **state) {
  (void)state;
  check_round_trips(write_stablehlo);
}

// This seed draws a recurrence along an axis that is always empty.
static void the_generator_makes_valid_graphs_from_empty_tensors(void **state) {
  (void)state;
  random_graph r;
  assert_null(random_graph_make(&r, 1595));
  random_graph_free(&r);
}

static void the_generator_makes_every_op_and_type(void **state) {
  (void)state;
  bool has_op[OP_COUNT] = {0};
  bool has_dtype[DTYPE_LAST + 1] = {0};
  for (uint64_t seed = 1; seed <= 1000; seed++) {
    random_graph r;
    assert_null(random_graph_make(&r, seed));
    ir_nodes live = ir_live_nodes(&r.graph, r.graph.main, &r.graph.arena);
    vec_each (n, live) has_op[(*n)->op] = has_dtype[ir_dtype(*n)] = true;
    random_graph_free(&r);
  }
  for (int op = 0; op < OP_COUNT; op++)
    if (!has_op[op]) fail_msg("no graph has %s", op_info((ir_op)op)->name);
  for (int dtype = DTYPE_FIRST; dtype <= DTYPE_LAST; dtype++) assert_true(has_dtype[dtype]);
}

// An argument, such as "compiled*", picks the cases to run.
int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_generator_makes_every_op_and_type),
      cmocka_unit_test(the_generator_makes_valid_graphs_from_empty_tensors),
      cmocka_unit_test(simplified_graphs_match_the_reference),
      cmocka_unit_test(compiled_graphs_match_the_reference),
      cmocka_unit_test(gpu_graphs_match_the_reference),
      cmocka_unit_test(graphs_survive_json),
      cmocka_unit_test(graphs_survive_stablehlo),
  };
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  return cmocka_run_group_tests(tests, NULL, NULL);
}

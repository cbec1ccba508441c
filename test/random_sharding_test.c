// Random programs with random shardings give on a mesh what the interpreter gives for them whole.
//
// XRT_TEST_SEEDS=first:count picks the seeds.
#include "graph/json.h"
#include "ir/sharding.h"
#include "support/random_graph.h"
#include "support/trials.h"
#include "test/mesh.h"

#include <inttypes.h>

enum { RUNS_PER_GRAPH = 4, MOST_FAILURES = 3, MOST_MESH_AXES = 3 };

typedef struct trial {
  rig rig;
  random_graph graph;
  random_source random;
  xrt_executable *executable;
  int64_t sizes[2];
} trial;

// Shardings. Each has a mesh of its own, now and then with its devices in any order.

static int write_mesh(trial *t, text *out) {
  int axes = 0, ids[MOST_DEVICES], n = (int)t->rig.devices;
  text_add(out, "<mesh<[");
  for (int rest = n, size; rest > 1; rest /= size, axes++) {
    do size = random_int(&t->random, 2, rest);
    while (rest % size);
    text_add(out, "%s\"%d\"=%d", axes ? ", " : "", axes, size);
  }
  bool is_shuffled = random_int(&t->random, 0, 3) == 0;
  for (int i = 0; i < n; i++) {
    int other = is_shuffled ? random_int(&t->random, 0, i) : i;
    ids[i] = i;
    ids[i] = ids[other];
    ids[other] = i;
  }
  for (int i = 0; i < n; i++) text_add(out, "%s%d", i ? ", " : "], device_ids=[", ids[i]);
  text_add(out, "]>");
  return axes;
}

static const ir_sharding *random_sharding(trial *t, ir_builder *b, int rank) {
  text out = {.arena = &b->graph->arena};
  int axes = write_mesh(t, &out), homes[MOST_MESH_AXES];
  for (int axis = 0; axis < axes; axis++) homes[axis] = random_int(&t->random, 0, rank);
  text_add(&out, ", [");
  for (int k = 0; k < rank; k++) {
    const char *separator = "";
    text_add(&out, k ? ", {" : "{");
    for (int axis = 0; axis < axes; axis++)
      if (homes[axis] == k) text_add(&out, "%s\"%d\"", separator, axis), separator = ", ";
    text_add(&out, "%s}", !*separator && random_int(&t->random, 0, 1) ? "?" : "");
  }
  text_add(&out, "]>");
  return ir_sharding_parse(b, text_string(&out));
}

static void add_shardings(trial *t) {
  ir_graph *g = &t->graph.graph;
  ir_builder b;
  ir_builder_init(&b, g);
  vec_each (n, g->main->parameters)
    vec_push(&g->arena, &g->parameter_shardings, random_sharding(t, &b, ir_rank(*n)));
  vec_each (n, g->main->results)
    vec_push(&g->arena, &g->result_shardings,
             random_int(&t->random, 0, 1) ? random_sharding(t, &b, ir_rank(*n)) : NULL);
  ir_nodes live = ir_live_nodes(g, g->main, &g->arena);
  vec_each (n, live)
    if (ir_rank(*n) && random_int(&t->random, 0, 5) == 0)
      ir_note_sharding(g, *n, random_sharding(t, &b, ir_rank(*n)), b.location);
  assert_ok(b.error);
}

static xrt_error *compile(trial *t) {
  xrt_graph *lifted;
  XRT_TRY(xrt_graph_create("random", &lifted));
  graph_lift(lifted, &t->graph.graph, (import_arguments){0});
  xrt_compile_options options = {.struct_size = sizeof options, .mesh = t->rig.mesh};
  xrt_error *error = xrt_graph_compile(t->rig.client, lifted, &options, &t->executable);
  xrt_graph_release(lifted);
  return error;
}

// Calls

static int64_t evaluate(const trial *t, const expr *e) {
  return random_graph_evaluate(&t->graph, e, t->sizes);
}

static void *room_for(trial *t, const ir_node *n) {
  return arena_alloc(&t->graph.graph.arena, (size_t)evaluate(t, ir_bytes(n->type)) + 1);
}

static xrt_error *compare(trial *t, size_t result, const char *expected, const xrt_buffer *buffer) {
  const ir_node *n = t->graph.graph.main->results.at[result];
  for (int k = 0; k < ir_rank(n); k++)
    if (xrt_buffer_dims(buffer)[k] != evaluate(t, ir_dim(n, k)))
      return error_new(XRT_INTERNAL, "dimension %d differs", k);
  char *got = room_for(t, n);
  XRT_TRY(xrt_buffer_to_host(buffer, got, xrt_buffer_size(buffer)));
  return compare_elements(ir_dtype(n), expected, got, xrt_buffer_size(buffer),
                          t->graph.tolerances.at[result]);
}

static xrt_error *check_call(trial *t) {
  ir_graph *g = &t->graph.graph;
  size_t n = g->main->parameters.n, m = g->main->results.n;
  xrt_host_array *arrays = arena_new(&g->arena, xrt_host_array, n);
  const void **arguments = arena_new(&g->arena, const void *, n);
  for (size_t i = 0; i < n; i++) {
    const ir_node *x = g->main->parameters.at[i];
    int64_t *dims = arena_new(&g->arena, int64_t, IR_MAX_RANK);
    for (int k = 0; k < ir_rank(x); k++) dims[k] = evaluate(t, ir_dim(x, k));
    void *data = room_for(t, x);
    random_fill(&t->random, t->graph.arguments.at[i], ir_dtype(x), evaluate(t, x->type->count),
                data);
    arrays[i] = host_array(ir_dtype(x), (size_t)ir_rank(x), dims, arguments[i] = data);
  }
  void **expected = arena_new(&g->arena, void *, m);
  for (size_t i = 0; i < m; i++) expected[i] = room_for(t, g->main->results.at[i]);
  XRT_TRY(random_graph_interpret(&t->graph, t->sizes, arguments, expected));
  xrt_buffer **got = arena_new(&g->arena, xrt_buffer *, m);
  xrt_error *error = call_on(t->rig, t->executable, arrays, got);
  for (size_t i = 0; i < m && !error; i++)
    error = error_prefix(compare(t, i, expected[i], got[i]), "result %zu", i);
  release_all(got, m);
  return error_prefix(error, "b = %" PRId64 ", s = %" PRId64, t->sizes[0], t->sizes[1]);
}

// Of a graph's runs, one has a size of 0, and one a size of 1: some devices then have nothing.
static xrt_error *run_trial(trial *t, uint64_t seed) {
  XRT_TRY(random_graph_make(&t->graph, seed));
  add_shardings(t);
  XRT_TRY(compile(t));
  for (int run = 0; run < RUNS_PER_GRAPH; run++) {
    for (int k = 0; k < 2; k++)
      t->sizes[k] = random_int(&t->random, 2, (int)min_i64(t->graph.largest[k], 19));
    if (run < 2) t->sizes[random_int(&t->random, 0, 1)] = run;
    XRT_TRY(check_call(t));
  }
  return NULL;
}

static void check_seeds(rig r, const char *seeds) {
  seed_range range = seeds_to_run(seeds);
  int failures = 0;
  assert_ok(random_graph_prepare(r.client));
  for (uint64_t seed = range.first; seed < range.end && failures < MOST_FAILURES; seed++) {
    seed_announce(range, seed);
    trial t = {.rig = r, .random = {seed}};
    xrt_error *error = run_trial(&t, seed);
    if (error)
      print_error("seed %" PRIu64 " on %zu devices: %s\n", seed, r.devices,
                  xrt_error_message(error));
    failures += error != NULL;
    xrt_error_release(error);
    xrt_executable_release(t.executable);
    random_graph_free(&t.graph);
  }
  close_rig(r);
  assert_int_equal(failures, 0);
}

static void interpreted_parts_match_the_whole(void **state) {
  (void)state;
  check_seeds(open_rig("reference", 2), "1:30");
  check_seeds(open_rig("reference", 3), "61:25");
  check_seeds(open_rig("reference", 6), "91:10");
}

static void compiled_parts_match_the_whole(void **state) {
  (void)state;
  check_seeds(open_rig("cpu", 2), "122:4");
  check_seeds(open_rig("cpu", 4), "136:2");
}

static void gpu_parts_match_the_whole(void **state) {
  (void)state;
  check_seeds(open_gpus(true), "151:4");
  assert_true(nccl_counter("messages") > 0);
  check_seeds(open_gpus(false), "161:1");
  assert_int_equal(counter("complaints"), 0);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(interpreted_parts_match_the_whole),
      cmocka_unit_test(compiled_parts_match_the_whole),
      cmocka_unit_test(gpu_parts_match_the_whole),
  };
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  return cmocka_run_group_tests(tests, NULL, NULL);
}

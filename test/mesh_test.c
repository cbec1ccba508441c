// Programs on several devices: what moves between them, the collectives, and faults.
#include "runtime/mesh/team.h"
#include "test/mesh.h"

#include <cjson/cJSON.h>
#include <sched.h>

#define FOUR_BY(n) "tensor<4x" #n "xf32>"
#define ROWS "{mhlo.sharding = \"{devices=[2,1]<=[2]}\"}"
#define COLUMNS "{mhlo.sharding = \"{devices=[1,2]<=[2]}\"}"
#define WHOLE "{mhlo.sharding = \"{replicated}\"}"
#define SUM                                                                                        \
  "({^bb0(%a: tensor<f32>, %b: tensor<f32>): %c = stablehlo.add %a, %b : tensor<f32>\n"            \
  "stablehlo.return %c : tensor<f32>})"

// Whole numbers from -3 to 3, so that sums are exact in any order.
static const float *numbers(void) {
  static float all[1 << 16];
  for (size_t i = 0; i < COUNT(all) && all[COUNT(all) - 1] == 0; i++)
    all[i] = i + 1 == COUNT(all) ? 1 : (float)((int)(i * i % 11 % 7) - 3);
  return all;
}

#define ARRAY(...) host_array(XRT_F32, SHAPE(__VA_ARGS__), numbers())

static char *explain(rig r, const char *source, uint32_t flags) {
  char *listing;
  xrt_compile_options options = {.struct_size = sizeof options, .mesh = r.mesh};
  assert_ok(xrt_explain(r.client, source, strlen(source), &options, flags, &listing));
  return listing;
}

// Such as "all_gather*1 all_reduce*8": each step outside loops, and how many it stands for.
static void assert_collectives(rig r, const char *source, const char *expected) {
  char got[1024] = "", *end = got, *listing = explain(r, source, XRT_EXPLAIN_JSON);
  cJSON *root = cJSON_Parse(listing);
  for (const cJSON *step = cJSON_GetObjectItem(root, "steps")->child; step; step = step->next) {
    const char *kind = cJSON_GetStringValue(cJSON_GetObjectItem(step, "collective"));
    int count = cJSON_GetArraySize(cJSON_GetObjectItem(step, "reasons"));
    if (kind) end += sprintf(end, "%s%s*%d", end == got ? "" : " ", kind, count);
  }
  cJSON_Delete(root);
  xrt_text_release(listing);
  assert_string_equal(got, expected);
}

static void assert_same(const xrt_buffer *got, const xrt_buffer *expected) {
  size_t size = xrt_buffer_size(expected);
  check_shape(got, xrt_buffer_rank(expected), xrt_buffer_dims(expected), __FILE__, __LINE__);
  char *bytes = test_malloc(size + 1);
  assert_ok(xrt_buffer_to_host(got, bytes, size));
  assert_memory_equal(bytes, xrt_buffer_data(expected), size);
  test_free(bytes);
}

// The interpreter runs the program whole.
static void assert_matches_whole(rig r, xrt_executable *e, const char *source,
                                 const xrt_host_array *arrays) {
  xrt_client *client = new_client("reference", 1);
  xrt_executable *whole = compile_text(client, source, NULL);
  size_t n = xrt_executable_argument_count(whole), m = xrt_executable_result_count(whole);
  xrt_buffer *arguments[MOST_TENSORS], *expected[MOST_TENSORS] = {0}, *got[MOST_TENSORS] = {0};
  for (size_t i = 0; i < n; i++) arguments[i] = from_host(client, arrays[i], XRT_HOST_BORROW, NULL);
  assert_ok(xrt_execute(whole, arguments, n, expected, m, NULL));
  assert_ok(call_on(r, e, arrays + n - xrt_executable_argument_count(e), got));
  for (size_t i = 0; i < m; i++) assert_same(got[i], expected[i]);
  release_all(arguments, n);
  release_all(expected, m);
  release_all(got, m);
  xrt_executable_release(whole);
  xrt_client_release(client);
}

static void check_program(rig r, const char *source, const char *collectives,
                          const xrt_host_array *arrays) {
  xrt_executable *e;
  assert_collectives(r, source, collectives);
  assert_ok(compile_on(r, source, &e));
  assert_matches_whole(r, e, source, arrays);
  xrt_executable_release(e);
}

static int open_two(void **state) {
  static rig r;
  r = open_rig("cpu", 2);
  *state = &r;
  return 0;
}

static int close_two(void **state) {
  close_rig(*(rig *)*state);
  return 0;
}

// Devices

static void a_client_shows_groups_of_cores(void **state) {
  (void)state;
  xrt_client *client;
  setenv("XRT_CPU_DEVICES", "3", true);
  assert_ok(xrt_client_create(NULL, &client));
  setenv("XRT_CPU_DEVICES", "many", true);
  assert_invalid(xrt_client_create(NULL, &(xrt_client *){0}), "XRT_CPU_DEVICES", "many");
  unsetenv("XRT_CPU_DEVICES");
  assert_int_equal(xrt_client_device_count(client), 3);
  xrt_device *last = xrt_client_device(client, 2);
  assert_string_equal(xrt_device_name(last), "cpu:2");

  xrt_executable *e = compile_text(xrt_device_client(last),
                                   "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n"
                                   "%y = stablehlo.negate %x : tensor<2xf32>\n"
                                   "return %y : tensor<2xf32>}",
                                   NULL);
  xrt_buffer *x[] = {copy_floats(client, SHAPE(2), FLOATS(1, 2)),
                     copy_floats(xrt_device_client(last), SHAPE(2), FLOATS(1, 2)), NULL};
  xrt_mesh *mesh;
  xrt_mesh_options twice = {sizeof twice, (xrt_device *[]){last, last}, .device_count = 2};
  assert_invalid(xrt_mesh_create(client, &twice, &mesh), "cpu:2 twice");
  assert_invalid(
      xrt_mesh_create(client, &(xrt_mesh_options){sizeof twice, .device_count = 4}, &mesh),
      "3 devices, got 4");
  xrt_client_release(client);
  assert_invalid(xrt_execute(e, &x[0], 1, &x[2], 1, NULL), "executable's device");
  assert_ok(xrt_execute(e, &x[1], 1, &x[2], 1, NULL));
  assert_ptr_equal(xrt_buffer_device(x[2]), last);
  assert_floats(x[2], -1, -2);
  release_all(x, 3);
  xrt_executable_release(e);
}

static void only_cuda_all_shows_every_gpu(void **state) {
  (void)state;
  simulate("XRT_SIM_DEVICES", "2");
  xrt_client *all = new_client("cuda:all", 1), *second = new_client("cuda:1", 1);
  assert_int_equal(xrt_client_device_count(all), 2);
  assert_int_equal(xrt_client_device_count(second), 1);
  assert_string_equal(xrt_device_name(xrt_client_device(all, 1)), "cuda:1");
  setenv("XRT_NCCL", "/nowhere/libnccl.so", true);
  assert_error(xrt_mesh_create(all, NULL, &(xrt_mesh *){0}), XRT_UNAVAILABLE, "XRT_NCCL");
  xrt_client_release(all);
  close_client((void **)&second);
}

// Partitioning

static const char two_layers[] =
    "func.func @main(%w1: tensor<64x256xf32> " COLUMNS ", %w2: tensor<256x64xf32> " ROWS
    ", %x: tensor<?x64xf32>) -> tensor<?x64xf32> {\n"
    "%h = stablehlo.dot %x, %w1 : (tensor<?x64xf32>, tensor<64x256xf32>) -> tensor<?x256xf32>\n"
    "%a = stablehlo.abs %h : tensor<?x256xf32>\n"
    "%y = stablehlo.dot %a, %w2 : (tensor<?x256xf32>, tensor<256x64xf32>) -> tensor<?x64xf32>\n"
    "return %y : tensor<?x64xf32>}";

static void two_layers_need_one_sum_and_half_the_weights(void **state) {
  rig r = *(rig *)*state;
  xrt_host_array arrays[] = {ARRAY(64, 256), ARRAY(256, 64), ARRAY(5, 64)};
  check_program(r, two_layers, "all_reduce*1", arrays);

  xrt_buffer *weights[2];
  for (int i = 0; i < 2; i++) weights[i] = from_host(r.client, arrays[i], XRT_HOST_BORROW, NULL);
  xrt_compile_options options = {sizeof options, NULL, weights, 2, .mesh = r.mesh};
  xrt_executable *e = compile_text(r.client, two_layers, &options);
  release_all(weights, 2);
  assert_matches_whole(r, e, two_layers, arrays);
  size_t half = sizeof(float) * 64 * 256;
  for (size_t d = 0; d < 2; d++) {
    xrt_counters counters = {.struct_size = sizeof counters};
    assert_ok(xrt_executable_counters(e->team->members[d].executable, &counters));
    assert_in_range(counters.constant_bytes, half, half + 64);
  }
  xrt_executable_release(e);
}

// Eight weights' gradients, each of which sums over a batch that is split by rows.
static const char *gradients(void) {
  static char source[4096];
  char *end = stpcpy(source, "func.func @main(%x: tensor<?x4xf32> " ROWS ") -> (");
  for (int i = 0; i < 8; i++) end = stpcpy(end, i ? ", " FOUR_BY(4) : FOUR_BY(4));
  end = stpcpy(end, ") {\n%h0 = stablehlo.abs %x : tensor<?x4xf32>\n");
  for (int i = 0; i < 8; i++)
    end += sprintf(end,
                   "%%h%d = stablehlo.add %%h%d, %%x : tensor<?x4xf32>\n"
                   "%%g%d = stablehlo.dot_general %%x, %%h%d, contracting_dims = [0] x [0] : "
                   "(tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<4x4xf32>\n"
                   "%%u%d = stablehlo.abs %%g%d : tensor<4x4xf32>\n",
                   i + 1, i, i, i + 1, i, i);
  end = stpcpy(end, "return %u0, %u1, %u2, %u3, %u4, %u5, %u6, %u7 : " FOUR_BY(4));
  for (int i = 1; i < 8; i++) end = stpcpy(end, ", " FOUR_BY(4));
  stpcpy(end, "}");
  return source;
}

static void eight_gradients_are_summed_at_once(void **state) {
  rig r = *(rig *)*state;
  assert_collectives(r, gradients(), "all_reduce*8");
  xrt_executable *e;
  assert_ok(compile_on(r, gradients(), &e));
  for (int batch = 0; batch < 12; batch += 1 + batch / 2)
    assert_matches_whole(r, e, gradients(), (xrt_host_array[]){ARRAY(batch, 4)});
  xrt_executable_release(e);

  rig thrifty = open_rig_with("cpu", 2, sizeof(float) * 16 * 3);
  check_program(thrifty, gradients(), "all_reduce*3 all_reduce*3 all_reduce*2",
                (xrt_host_array[]){ARRAY(7, 4)});
  close_rig(thrifty);
}

static void collectives_on_different_axes_merge_at_any_size(void **state) {
  check_program(*(rig *)*state,
                "func.func @main(%x: tensor<?x4xf32> " ROWS ", %y: tensor<3x?xf32> " COLUMNS
                ") -> (tensor<?x4xf32> " WHOLE ", tensor<3x?xf32> " WHOLE ") {\n"
                "return %x, %y : tensor<?x4xf32>, tensor<3x?xf32>}",
                "all_gather*2", (xrt_host_array[]){ARRAY(5, 4), ARRAY(3, 7)});
  check_program(
      *(rig *)*state,
      "func.func @main(%x: tensor<?x4xf32> " COLUMNS ", %w: tensor<4x4xf32> " ROWS
      ") -> (tensor<?x4xf32> " ROWS ", tensor<?x?xf32> " COLUMNS ") {\n"
      "%y = stablehlo.dot %x, %w : (tensor<?x4xf32>, tensor<4x4xf32>) -> tensor<?x4xf32>\n"
      "%z = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1] : "
      "(tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x?xf32>\n"
      "return %y, %z : tensor<?x4xf32>, tensor<?x?xf32>}",
      "reduce_scatter*2", (xrt_host_array[]){ARRAY(5, 4), ARRAY(4, 4)});
}

static void a_large_sum_over_many_devices_takes_two_rounds(void **state) {
  (void)state;
  rig r = open_rig("cpu", 3);
  check_program(
      r,
      "func.func @main(%x: tensor<?x16385xf32> {mhlo.sharding = \"{devices=[3,1]2,0,1}\"})"
      " -> tensor<16385xf32> {\n%one = stablehlo.constant dense<1.0> : tensor<f32>\n"
      "%y = stablehlo.reduce(%x init: %one) applies stablehlo.add across dimensions = [0]"
      " : (tensor<?x16385xf32>, tensor<f32>) -> tensor<16385xf32>\n"
      "return %y : tensor<16385xf32>}",
      "all_reduce*1 all_reduce_results*1", (xrt_host_array[]){ARRAY(3, 16385)});
  close_rig(r);
}

static void rows_stay_apart_through_a_reshape(void **state) {
  xrt_graph *g;
  char *source;
  assert_ok(xrt_graph_create(NULL, &g));
  xrt_node *x = xrt_unary(g, "identity", xrt_parameter(g, XRT_F32, "b, s, 4"),
                          "sharding=\"{devices=[2,1,1]<=[2]}\"");
  xrt_node *flat = xrt_reshape(g, x, "b*s, 4");
  xrt_node *y = xrt_reshape(g, xrt_sum(g, xrt_multiply(g, flat, flat), 1), "b, s");
  assert_ok(xrt_graph_finish(g, &y, 1));
  assert_ok(xrt_graph_write(g, XRT_GRAPH_JSON, &source));
  check_program(*(rig *)*state, source, "", (xrt_host_array[]){ARRAY(3, 5, 4)});
  xrt_text_release(source);
  xrt_graph_release(g);
}

// The indices are checked where they lie, and only `compress` needs the whole.
static void indices_and_sizes_from_data(void **state) {
  rig r = *(rig *)*state;
  xrt_graph *g;
  char *source;
  const char *by_rows = "sharding=\"{devices=[2,1]<=[2]}\"";
  assert_ok(xrt_graph_create(NULL, &g));
  xrt_node *x = xrt_unary(g, "identity", xrt_parameter(g, XRT_F32, "b, 4"), by_rows);
  xrt_node *at = xrt_unary(g, "identity", xrt_parameter(g, XRT_I64, "b, 1"), by_rows);
  xrt_node *picked = xrt_reshape(g, xrt_gather(g, x, 1, at), "b");
  xrt_node *mask = xrt_binary(g, "less", picked, xrt_scalar(g, XRT_F32, 0), NULL);
  xrt_node *results[] = {picked, xrt_binary(g, "compress", picked, mask, NULL)};
  assert_ok(xrt_graph_finish(g, results, 2));
  assert_ok(xrt_graph_write(g, XRT_GRAPH_JSON, &source));
  char *listing = explain(r, source, 0);
  assert_null(strstr(listing, "f32[b, 4]"));
  xrt_executable *e;
  assert_ok(compile_on(r, source, &e));
  xrt_host_array arrays[] = {ARRAY(5, 4), host_array(XRT_I64, SHAPE(5, 1), DIMS(3, 0, 2, 1, 2))};
  assert_matches_whole(r, e, source, arrays);
  arrays[1].data = DIMS(3, 0, 2, 1, 9);
  assert_error(call_on(r, e, arrays, (xrt_buffer *[2]){0}), XRT_OUT_OF_RANGE, "device 1", "9");
  xrt_executable_release(e);
  xrt_text_release(listing);
  xrt_text_release(source);
  xrt_graph_release(g);
}

static void explain_says_which_op_gathers(void **state) {
  rig r = *(rig *)*state;
  const char *source = "func.func @main(%x: tensor<4x6xf32> " ROWS ") -> tensor<4x6xf32> {\n"
                       "%y = stablehlo.reverse %x, dims = [1] : tensor<4x6xf32>\n"
                       "%z = stablehlo.reverse %y, dims = [0] : tensor<4x6xf32>\n"
                       "return %z : tensor<4x6xf32>}";
  check_program(r, source, "all_gather*1", (xrt_host_array[]){ARRAY(4, 6)});
  char *listing = explain(r, source, 0);
  assert_non_null(strstr(listing, "all_gather\n    program:3:1: reverse: operand 0, f32[4, 6]\n"));
  xrt_text_release(listing);
}

static void assert_parts(const xrt_sharding *s, size_t rank, const int64_t *parts) {
  assert_int_equal(s->rank, rank);
  assert_memory_equal(s->parts, parts, rank * sizeof *parts);
}

static void each_result_of_an_op_has_its_own_sharding(void **state) {
  rig r = *(rig *)*state;
  const char *source =
      "func.func @main(%key: tensor<2xui64>, %x: tensor<6xf32>) -> (tensor<2xui64>, "
      "tensor<3x6xui32>, tensor<6xf32>, tensor<3x6xui32>) {\n"
      "%next, %bits = stablehlo.rng_bit_generator %key, algorithm = THREE_FRY {mhlo.sharding = "
      "\"{{replicated}, {devices=[1,2]<=[2]}}\"} : (tensor<2xui64>) -> (tensor<2xui64>, "
      "tensor<3x6xui32>)\n"
      "%y:2 = \"stablehlo.optimization_barrier\"(%x, %bits) {mhlo.sharding = "
      "\"{{devices=[2]<=[2]}, {replicated}}\"} : (tensor<6xf32>, tensor<3x6xui32>) -> "
      "(tensor<6xf32>, tensor<3x6xui32>)\n"
      "return %next, %bits, %y#0, %y#1 : tensor<2xui64>, tensor<3x6xui32>, tensor<6xf32>, "
      "tensor<3x6xui32>}";
  xrt_executable *e;
  assert_ok(compile_on(r, source, &e));
  assert_parts(xrt_executable_result_sharding(e, 0), SHAPE(1));
  assert_parts(xrt_executable_result_sharding(e, 1), SHAPE(1, 2));
  assert_parts(xrt_executable_result_sharding(e, 2), SHAPE(2));
  assert_parts(xrt_executable_result_sharding(e, 3), SHAPE(1, 1));
  assert_matches_whole(r, e, source,
                       (xrt_host_array[]){host_array(XRT_U64, SHAPE(2), DIMS(7, 9)), ARRAY(6)});
  xrt_executable_release(e);
}

// Collectives

// Device d has {10 d, 10 d + 1}, and `body` makes %y of that %x. `expected` has each device's in
// turn.
static void check_collective(rig r, int replicas, const char *body, const float *expected,
                             size_t size) {
  char source[2048];
  snprintf(source, sizeof source,
           "module attributes {mhlo.num_replicas = %d, mhlo.num_partitions = %d} {\n"
           "func.func @main(%%x: tensor<?xf32>) -> tensor<?xf32> {\n%s\n"
           "return %%y : tensor<?xf32>}}",
           replicas, 4 / replicas, body);
  xrt_executable *e;
  assert_ok(compile_on(r, source, &e));
  xrt_buffer *x[4], *y[4] = {0};
  for (size_t d = 0; d < 4; d++)
    x[d] = copy_floats(xrt_device_client(xrt_client_device(r.client, d)), SHAPE(2),
                       FLOATS(10.0F * d, 10.0F * d + 1));
  assert_ok(xrt_execute(e, x, 4, y, 4, NULL));
  for (size_t d = 0; d < 4; d++)
    check_floats(y[d], expected + d * size / sizeof(float) / 4, size / 4, __FILE__, __LINE__);
  release_all(x, 4);
  release_all(y, 4);
  xrt_executable_release(e);
}

#define COLLECTIVE(replicas, op, attributes, region, ...)                                          \
  check_collective(r, replicas,                                                                    \
                   "%y = \"stablehlo." op "\"(%x) " region " {" attributes                         \
                   "} : (tensor<?xf32>) -> tensor<?xf32>",                                         \
                   FLOATS(__VA_ARGS__), sizeof FLOATS(__VA_ARGS__))
#define PAIRS "replica_groups = dense<[[2, 0], [1, 3]]> : tensor<2x2xi64>"
#define BOTH "replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>"
#define CHANNEL ", channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>"

static void collectives_follow_their_groups(void **state) {
  (void)state;
  rig r = open_rig("reference", 4);
  COLLECTIVE(4, "all_reduce", PAIRS, SUM, 20, 22, 40, 42, 20, 22, 40, 42);
  COLLECTIVE(4, "all_reduce", "replica_groups = dense<> : tensor<0x0xi64>", SUM, 60, 64, 60, 64, 60,
             64, 60, 64);
  COLLECTIVE(4, "all_reduce", PAIRS,
             "({^bb0(%a: tensor<f32>, %b: tensor<f32>): %c = stablehlo.subtract %a, %b : "
             "tensor<f32>\nstablehlo.return %c : tensor<f32>})",
             20, 20, -20, -20, 20, 20, -20, -20);
  COLLECTIVE(4, "all_gather", PAIRS ", all_gather_dim = 0", "", 20, 21, 0, 1, 10, 11, 30, 31, 20,
             21, 0, 1, 10, 11, 30, 31);
  COLLECTIVE(4, "reduce_scatter", PAIRS ", scatter_dimension = 0", SUM, 22, 40, 20, 42);
  COLLECTIVE(4, "all_to_all", PAIRS ", split_dimension = 0, concat_dimension = 0, split_count = 2",
             "", 21, 1, 10, 30, 20, 0, 11, 31);
  COLLECTIVE(4, "collective_permute",
             "source_target_pairs = dense<[[1, 0], [2, 1], [3, 3]]> : tensor<3x2xi64>", "", 10, 11,
             20, 21, 0, 0, 30, 31);
  COLLECTIVE(4, "collective_broadcast", "replica_groups = dense<[[3, 0, 1]]> : tensor<1x3xi64>", "",
             30, 31, 30, 31, 0, 0, 30, 31);
  // Two replicas of two partitions: the numbers count replicas, partitions, or devices.
  COLLECTIVE(2, "all_reduce", BOTH, SUM, 20, 22, 40, 42, 20, 22, 40, 42);
  COLLECTIVE(2, "all_reduce", BOTH CHANNEL, SUM, 60, 64, 60, 64, 60, 64, 60, 64);
  COLLECTIVE(2, "collective_broadcast", BOTH CHANNEL, "", 0, 1, 0, 1, 20, 21, 20, 21);
  COLLECTIVE(2, "all_reduce", PAIRS CHANNEL ", use_global_device_ids", SUM, 20, 22, 40, 42, 20, 22,
             40, 42);
  check_collective(
      r, 2,
      "%r = stablehlo.replica_id : tensor<ui32>\n"
      "%p = stablehlo.partition_id : tensor<ui32>\n"
      "%a = stablehlo.reshape %r : (tensor<ui32>) -> tensor<1xui32>\n"
      "%b = stablehlo.reshape %p : (tensor<ui32>) -> tensor<1xui32>\n"
      "%c = stablehlo.concatenate %a, %b, dim = 0 : (tensor<1xui32>, tensor<1xui32>) "
      "-> tensor<2xui32>\n%y = stablehlo.convert %c : (tensor<2xui32>) -> tensor<?xf32>",
      FLOATS(0, 0, 0, 1, 1, 0, 1, 1), 8 * sizeof(float));
  close_rig(r);
}

static void collectives_survive_the_builders_formats(void **state) {
  rig r = *(rig *)*state;
  xrt_graph *g;
  assert_ok(xrt_graph_create(NULL, &g));
  xrt_node *x = xrt_unary(g, "convert", xrt_op(g, "device_id", NULL, 0, NULL), "dtype=float32");
  x = xrt_add(g, xrt_parameter(g, XRT_F32, "n"), x);
  x = xrt_unary(g, "all_gather", x, "groups=[1, 0]");
  x = xrt_unary(g, "all_to_all", x, "groups=[0, 1], concat_axis=-1");
  x = xrt_unary(g, "collective_permute", x, "groups=[0, 1, 1, 0]");
  x = xrt_binary(g, "concatenate", x,
                 xrt_unary(g, "all_reduce", x, "groups=[0, 1], combine=multiply"), NULL);
  assert_ok(xrt_graph_finish(g, &x, 1));
  for (xrt_graph_format format = XRT_GRAPH_JSON; format <= XRT_GRAPH_STABLEHLO; format++) {
    char *source;
    xrt_executable *e;
    xrt_buffer *y;
    assert_ok(xrt_graph_write(g, format, &source));
    assert_ok(compile_on(r, source, &e));
    assert_ok(call_on(r, e, (xrt_host_array[]){host_array(XRT_F32, SHAPE(1), FLOATS(3))}, &y));
    assert_floats(y, 3, 3, 12, 12);
    xrt_buffer_release(y);
    xrt_executable_release(e);
    xrt_text_release(source);
  }
  xrt_graph_release(g);
}

// Faults

#define ON_TWO(body)                                                                               \
  "module attributes {mhlo.num_replicas = 2} {\n"                                                  \
  "func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {\n" body "\nreturn %y : tensor<?xf32>}}"
#define ALL_REDUCE(y, x, groups)                                                                   \
  y " = \"stablehlo.all_reduce\"(" x ") " SUM " {" groups "} : (tensor<?xf32>) -> tensor<?xf32>\n"

static void what_does_not_fit_is_a_compile_error(void **state) {
  rig r = *(rig *)*state;
  xrt_executable *e;
#define NEGATION(sharding)                                                                         \
  "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"                                        \
  "%y = stablehlo.negate %x {mhlo.sharding = \"" sharding "\"} : tensor<4xf32>\n"                  \
  "return %y : tensor<4xf32>}"
  assert_error(compile_on(r, NEGATION("{devices=[4]<=[4]}"), &e), XRT_INVALID_PROGRAM,
               "program:2:1: negate", "the mesh's 2 devices");
  assert_error(compile_on(r, NEGATION("{devices=[2,1]<=[2]}"), &e), XRT_INVALID_PROGRAM, "negate",
               "rank 1");
  assert_error(compile_on(r, ON_TWO(ALL_REDUCE("%y", "%x", PAIRS)), &e), XRT_INVALID_PROGRAM,
               "all_reduce", "below 2");
  assert_error(
      compile_on(r, ON_TWO(ALL_REDUCE("%y", "%x", "replica_groups = dense<0> : tensor<1x1xi64>")),
                 &e),
      XRT_INVALID_PROGRAM, "all_reduce", "all 2 devices");
  assert_error(compile_on(r,
                          ON_TWO("%z = stablehlo.custom_call @xrt.exchange.all_gather(%x) : "
                                 "(tensor<?xf32>) -> tensor<2xf32>\n"
                                 "%y = stablehlo.convert %z : (tensor<2xf32>) -> tensor<?xf32>"),
                          &e),
               XRT_INVALID_PROGRAM, "reserved");
  const char *sum = ON_TWO(ALL_REDUCE("%y", "%x", BOTH));
  assert_invalid(xrt_compile(r.client, sum, strlen(sum), NULL, &e), "a mesh of 2 devices");
  xrt_compile_options options = {.struct_size = sizeof options, .mesh = r.mesh};
  assert_error(xrt_save(r.client, sum, strlen(sum), &options, "unwritten.xrt"), XRT_UNSUPPORTED,
               "a mesh cannot be saved");
}

static xrt_buffer *floats_on(rig r, size_t device, size_t rank, const int64_t *dims,
                             const float *data) {
  return copy_floats(xrt_device_client(xrt_client_device(r.client, device)), rank, dims, data);
}

static void shards_that_do_not_fit_are_refused(void **state) {
  rig r = *(rig *)*state;
  xrt_executable *e;
  assert_ok(compile_on(r, gradients(), &e));
  xrt_buffer *x[] = {floats_on(r, 0, SHAPE(1, 4), numbers()),
                     floats_on(r, 1, SHAPE(4, 4), numbers())};
  xrt_buffer *y[16] = {0};
  assert_invalid(xrt_execute(e, x, 2, y, 16, NULL), "argument 0", "device 0 to have 3, got 1");
  assert_invalid(xrt_execute(e, x, 1, y, 16, NULL), "1 arguments for each of 2 devices");
  assert_invalid(xrt_execute(e, (xrt_buffer *[]){x[0], x[0]}, 2, y, 16, NULL), "device 1",
                 "a shard on cpu:1");
  assert_invalid(xrt_unshard(xrt_executable_argument_sharding(e, 0), x, y), "dimension 0");
  assert_null(y[0]);
  release_all(x, 2);
  xrt_executable_release(e);
}

static xrt_error *refuse_negatives(void *context, const xrt_call *call) {
  (void)context;
  const float *x = xrt_buffer_data(call->operands[0]);
  return x[0] < 0 ? xrt_error_create(XRT_OUT_OF_RANGE, "it is negative") : NULL;
}

#define CHECKED(x)                                                                                 \
  "stablehlo.custom_call @check(" x ") {has_side_effect = true} : (tensor<?xf32>) -> ()\n"

// It fails before the collective, and then after it, and then not at all.
static void check_failures(rig r) {
  xrt_function check = {sizeof check, "check", .run = refuse_negatives};
  assert_ok(xrt_client_register_function(r.client, &check));
  xrt_executable *e;
  assert_ok(compile_on(
      r,
      ON_TWO(CHECKED("%x") ALL_REDUCE(
          "%s", "%x", BOTH) "%t = stablehlo.subtract %s, %x : tensor<?xf32>\n"
                            "%y = stablehlo.subtract %t, %x : tensor<?xf32>\n" CHECKED("%y")),
      &e));
  static const float seconds[] = {-1, 5, 2};
  for (size_t i = 0; i < COUNT(seconds); i++) {
    xrt_buffer *x[] = {floats_on(r, 0, SHAPE(1), FLOATS(2)),
                       floats_on(r, 1, SHAPE(1), &seconds[i])};
    xrt_buffer *y[2] = {0};
    xrt_error *error = xrt_execute(e, x, 2, y, 2, NULL);
    if (i < 2) {
      assert_error(error, XRT_OUT_OF_RANGE, "device 1", "it is negative");
      assert_true(!y[0] && !y[1]);
    } else {
      assert_ok(error);
      assert_floats(y[1], 0);
    }
    release_all(x, 2);
    release_all(y, 2);
  }
  xrt_executable_release(e);
}

static void one_failure_fails_all_and_the_next_call_works(void **state) {
  check_failures(*(rig *)*state);
  rig gpus = open_gpus(true);
  check_failures(gpus);
  close_rig(gpus);
}

// The second device's loop would never end.
static void a_failure_stops_a_device_that_is_busy(void **state) {
  (void)state;
  rig r = open_rig("cpu", 2);
  xrt_function check = {sizeof check, "check", .run = refuse_negatives};
  assert_ok(xrt_client_register_function(r.client, &check));
  xrt_executable *e;
  assert_ok(compile_on(r,
                       ON_TWO(CHECKED("%x") "%y = stablehlo.while(%v = %x) : tensor<?xf32> cond {\n"
                                            "%yes = stablehlo.constant dense<true> : tensor<i1>\n"
                                            "stablehlo.return %yes : tensor<i1>} do {\n"
                                            "%w = stablehlo.sine %v : tensor<?xf32>\n"
                                            "stablehlo.return %w : tensor<?xf32>}"),
                       &e));
  xrt_buffer *x[] = {floats_on(r, 0, SHAPE(1), FLOATS(1)), floats_on(r, 1, SHAPE(1), FLOATS(-1))};
  assert_error(xrt_execute(e, x, 2, (xrt_buffer *[2]){0}, 2, NULL), XRT_OUT_OF_RANGE, "device 1");
  release_all(x, 2);
  xrt_executable_release(e);
  close_rig(r);
}

static void a_fault_in_nccl_aborts_every_communicator(void **state) {
  (void)state;
  rig r = open_gpus(true);
  xrt_host_array arrays[] = {ARRAY(5, 4)};
  xrt_executable *e;
  assert_ok(compile_on(r, gradients(), &e));
  int64_t messages = nccl_counter("messages");
  assert_matches_whole(r, e, gradients(), arrays);
  assert_int_equal(nccl_counter("messages") - messages, 16);
  setenv("XRT_MOCK_NCCL_FAILS", "1", true);
  assert_error(call_on(r, e, arrays, (xrt_buffer *[8]){0}), XRT_UNAVAILABLE, "device 1", "NCCL");
  unsetenv("XRT_MOCK_NCCL_FAILS");
  assert_int_equal(nccl_counter("aborts"), 2);
  assert_error(call_on(r, e, arrays, (xrt_buffer *[8]){0}), XRT_UNAVAILABLE, "make a new one");
  xrt_executable_release(e);
  xrt_mesh_release(r.mesh);
  assert_int_equal(nccl_counter("live_communicators"), 0);
  close_client((void **)&r.client);
}

static void a_gpu_that_cannot_start_nccl_leaves_none_waiting(void **state) {
  (void)state;
  rig r = open_gpus(true);
  xrt_mesh_release(r.mesh);
  setenv("XRT_MOCK_NCCL_REFUSES", "1", true);
  assert_error(xrt_mesh_create(r.client, NULL, &r.mesh), XRT_UNAVAILABLE, "device 1",
               "NCCL cannot connect the GPUs");
  unsetenv("XRT_MOCK_NCCL_REFUSES");
  assert_ok(xrt_mesh_create(r.client, NULL, &r.mesh));
  check_failures(r);
  while (r.client->references > 2) sched_yield(); // for the thread that was left behind
  xrt_mesh_release(r.mesh);
  close_client((void **)&r.client);
}

// Effects

static xrt_error *count_call(void *count, const xrt_call *call) {
  (void)call;
  ++*(atomic_int *)count;
  return NULL;
}

#define TICK "stablehlo.custom_call @tick() {has_side_effect = true} : () -> ()\n"

static int ticks_in(rig r, const char *source, atomic_int *ticks) {
  xrt_executable *e;
  xrt_buffer *y;
  *ticks = 0;
  assert_ok(compile_on(r, source, &e));
  assert_ok(call_on(r, e, (xrt_host_array[]){ARRAY(4)}, &y));
  xrt_buffer_release(y);
  xrt_executable_release(e);
  return *ticks;
}

static void an_effect_with_no_operands_runs_where_it_is_written(void **state) {
  (void)state;
  static const char mixed[] =
      "sdy.mesh @mesh = <[\"x\"=2]>\n"
      "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n" TICK
      "%y = sdy.manual_computation(%x) in_shardings=[<@mesh, [{\"x\"}]>]\n"
      "  out_shardings=[<@mesh, [{\"x\"}]>] manual_axes={\"x\"} (%own: tensor<2xf32>) {\n" TICK
      "  sdy.return %own : tensor<2xf32>\n} : (tensor<4xf32>) -> tensor<4xf32>\n"
      "return %y : tensor<4xf32> }";
  rig r = open_rig("reference", 2);
  atomic_int ticks;
  xrt_function tick = {sizeof tick, "tick", count_call, .context = &ticks};
  assert_ok(xrt_client_register_function(r.client, &tick));
  assert_int_equal(ticks_in(r, ON_TWO(TICK ALL_REDUCE("%y", "%x", BOTH)), &ticks), 2);
  assert_int_equal(ticks_in(r, mixed, &ticks), 1 + 2);
  xrt_graph *g;
  assert_ok(xrt_graph_read(NULL, mixed, strlen(mixed), &g));
  for (xrt_graph_format format = XRT_GRAPH_JSON; format <= XRT_GRAPH_STABLEHLO; format++) {
    char *source;
    assert_ok(xrt_graph_write(g, format, &source));
    assert_int_equal(ticks_in(r, source, &ticks), 1 + 2);
    xrt_text_release(source);
  }
  xrt_graph_release(g);
  close_rig(r);
}

static xrt_error *use_the_mesh(void *context, const xrt_call *call) {
  (void)call;
  xrt_executable *e;
  return compile_on(*(rig *)context, ON_TWO(ALL_REDUCE("%y", "%x", BOTH)), &e);
}

static void a_function_that_uses_its_own_mesh_gets_an_error(void **state) {
  (void)state;
  rig r = open_rig("reference", 2);
  xrt_function tick = {sizeof tick, "tick", use_the_mesh, .context = &r};
  assert_ok(xrt_client_register_function(r.client, &tick));
  xrt_executable *e;
  assert_ok(compile_on(r, ON_TWO(TICK ALL_REDUCE("%y", "%x", BOTH)), &e));
  assert_invalid(call_on(r, e, (xrt_host_array[]){ARRAY(4)}, (xrt_buffer *[1]){0}),
                 "cannot use that mesh");
  xrt_executable_release(e);
  close_rig(r);
}

// Ranks. Each thread stands for a process, with a client and a mesh of its own.

typedef struct rank {
  xrt_transport transport;
  const char *source;
  int64_t size;
  xrt_error *error;
  float total;
} rank;

static xrt_error *call_as_rank(rank *self, xrt_client *client, xrt_executable *e) {
  xrt_host_array array = ARRAY(self->size);
  xrt_buffer *x = NULL, *y = NULL;
  XRT_TRY(xrt_buffer_from_host(xrt_client_device(client, 0), &array, &x));
  xrt_error *error = xrt_execute(e, &x, 1, &y, 1, NULL);
  if (y) self->total = *(const float *)xrt_buffer_data(y);
  xrt_buffer_release(x);
  xrt_buffer_release(y);
  return error;
}

static void *run_rank(void *context) {
  rank *self = context;
  rig r = {.client = new_client("reference", 1)};
  xrt_executable *e = NULL;
  xrt_mesh_options options = {sizeof options, .transport = &self->transport};
  self->error = xrt_mesh_create(r.client, &options, &r.mesh);
  if (!self->error) self->error = compile_on(r, self->source, &e);
  if (!self->error) self->error = call_as_rank(self, r.client, e);
  xrt_executable_release(e);
  close_rig(r);
  return NULL;
}

static void check_ranks(const char *source, int64_t size, xrt_code code, const char *message) {
  struct hub *h = hub_create(2);
  const char *sum = ON_TWO(ALL_REDUCE("%y", "%x", BOTH));
  rank ranks[] = {{hub_transport(h, 0), sum, .size = 3},
                  {hub_transport(h, 1), source ? source : sum, .size = size}};
  pthread_t other;
  numbers();
  assert_int_equal(pthread_create(&other, NULL, run_rank, &ranks[1]), 0);
  run_rank(&ranks[0]);
  pthread_join(other, NULL);
  for (size_t i = 0; i < 2; i++) {
    assert_error(ranks[i].error, code, message);
    assert_true(code || ranks[i].total == 2 * numbers()[0]);
  }
  hub_destroy(h);
}

static void ranks_that_disagree_all_get_an_error(void **state) {
  (void)state;
  check_ranks(NULL, 3, XRT_OK, "");
  check_ranks(NULL, 4, XRT_INVALID_ARGUMENT, "disagree on dimension 0");
  check_ranks(ON_TWO("%y = stablehlo.abs %x : tensor<?xf32>"), 3, XRT_INVALID_ARGUMENT,
              "disagree on the program");
  check_ranks("nonsense", 3, XRT_UNSUPPORTED, "device 1");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_client_shows_groups_of_cores),
      cmocka_unit_test(only_cuda_all_shows_every_gpu),
      cmocka_unit_test(two_layers_need_one_sum_and_half_the_weights),
      cmocka_unit_test(eight_gradients_are_summed_at_once),
      cmocka_unit_test(collectives_on_different_axes_merge_at_any_size),
      cmocka_unit_test(a_large_sum_over_many_devices_takes_two_rounds),
      cmocka_unit_test(rows_stay_apart_through_a_reshape),
      cmocka_unit_test(indices_and_sizes_from_data),
      cmocka_unit_test(explain_says_which_op_gathers),
      cmocka_unit_test(each_result_of_an_op_has_its_own_sharding),
      cmocka_unit_test(collectives_follow_their_groups),
      cmocka_unit_test(collectives_survive_the_builders_formats),
      cmocka_unit_test(what_does_not_fit_is_a_compile_error),
      cmocka_unit_test(shards_that_do_not_fit_are_refused),
      cmocka_unit_test(one_failure_fails_all_and_the_next_call_works),
      cmocka_unit_test(a_failure_stops_a_device_that_is_busy),
      cmocka_unit_test(a_fault_in_nccl_aborts_every_communicator),
      cmocka_unit_test(a_gpu_that_cannot_start_nccl_leaves_none_waiting),
      cmocka_unit_test(an_effect_with_no_operands_runs_where_it_is_written),
      cmocka_unit_test(a_function_that_uses_its_own_mesh_gets_an_error),
      cmocka_unit_test(ranks_that_disagree_all_get_an_error),
  };
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  return cmocka_run_group_tests(tests, open_two, close_two);
}

// Every function of xrt.h, with arguments that are null, mismatched, out of range or given away.
#include "test/misuse.h"

#include "test/cuda/fixture.h"

// The sum may take the place of %x.
static const char PROGRAM[] =
    "func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {\n"
    "  %sum = stablehlo.add %x, %y : tensor<?xf32>\n"
    "  %product = stablehlo.multiply %x, %y : tensor<?xf32>\n"
    "  return %sum, %product : tensor<?xf32>, tensor<?xf32>\n"
    "}";

static const xrt_donation DONATION = {0, 0};

typedef const char *word;
typedef const void *bytes;
typedef const int64_t *numbers;
typedef xrt_buffer *const *buffer_list;
typedef xrt_node *const *node_list;

static struct {
  const char *platform;
  xrt_client *client, *stranger; // the first has two devices
  xrt_device *device;
  xrt_mesh *mesh, *strange_mesh;
  xrt_executable *executable, *sharded;
  xrt_graph *graph, *unfinished, *failed;
  // Two floats each.
  xrt_buffer *x, *y, *spare, *read_only, *on_other_device, *of_stranger;
  xrt_buffer *integers, *matrix, *one_float;
  char folder[32], saved[64], weights[64];
} w;

// What many functions take

#define CLIENT REQUIRED(xrt_client *, w.client)
#define DEVICE REQUIRED(xrt_device *, w.device)
#define BUFFER REQUIRED(xrt_buffer *, w.x)
#define EXECUTABLE REQUIRED(xrt_executable *, w.executable)
#define GRAPH EITHER(xrt_graph *, w.graph, NULL, w.unfinished, w.failed)
#define SOURCE EITHER(bytes, PROGRAM, NULL, PROGRAM + 1), EITHER(size_t, sizeof PROGRAM - 1, 0, 99)
#define DTYPE EITHER(xrt_dtype, XRT_F32, 0, XRT_C128 + 1, (xrt_dtype)-1)
#define INDEX(count) EITHER(size_t, 0, count, SIZE_MAX)
#define LENGTH(count) EITHER(size_t, count, 0, (count) + 1, SIZE_MAX)
#define RANK EITHER(size_t, 2, 65, SIZE_MAX)
#define SIZES                                                                                      \
  EITHER(numbers, DIMS(1, 2), NULL, DIMS(-1, 2), DIMS(INT64_MIN, 0), DIMS(INT64_MAX, 1),           \
         DIMS(1LL << 32, 1LL << 32), DIMS(0, 1LL << 60))
#define STRANGE_BUFFERS w.of_stranger, w.integers, w.matrix
#define FLAGS EITHER(uint32_t, XRT_EXPLAIN_JSON, 8, UINT32_MAX)

// The last wrong size is that of a later release's struct, in which a field is set.
#define STRUCT_SIZE(type) EITHER(size_t, sizeof(type), 0, 4, 1 << 20, SIZE_MAX, sizeof(type) + 8)
#define FILLED(type, ...)                                                                          \
  (&((struct {                                                                                     \
      type known;                                                                                  \
      uint64_t newer;                                                                              \
    }){{.struct_size = STRUCT_SIZE(type), __VA_ARGS__}, 1})                                        \
        .known)
#define TO_FILL(type) REQUIRED(type *, &(type){.struct_size = EITHER(size_t, 16, 0, 12, SIZE_MAX)})

#define BOUND(...)                                                                                 \
  .bound = EITHER(buffer_list, (xrt_buffer *[]){NULL, NULL, NULL}, NULL, __VA_ARGS__),             \
  .bound_count = EITHER(size_t, 3, SIZE_MAX)
#define WRONG_WEIGHTS                                                                              \
  (xrt_buffer *[]){NULL, NULL, w.x}, (xrt_buffer *[]){NULL, w.of_stranger, NULL},                  \
      (xrt_buffer *[]){NULL, w.integers, NULL}, (xrt_buffer *[]){NULL, w.matrix, NULL},            \
      (xrt_buffer *[]) {                                                                           \
    w.x, NULL, NULL                                                                                \
  }
#define GIFT(argument, result)                                                                     \
  (const xrt_donation[]) {                                                                         \
    {argument, result}, { argument, result }                                                       \
  }
#define COMPILE_OPTIONS(...)                                                                       \
  FILLED(xrt_compile_options, BOUND(WRONG_WEIGHTS), .batch = EITHER(word, NULL, "nothing"),        \
         .donations = EITHER(const xrt_donation *, GIFT(0, 0), NULL, GIFT(2, 0), GIFT(-1, 0),      \
                             GIFT(0, 2), GIFT(0, -2), GIFT(INT64_MIN, INT64_MAX)),                 \
         .donation_count = EITHER(size_t, 1, 2, SIZE_MAX),                                         \
         .mesh = EITHER(xrt_mesh *, NULL, w.strange_mesh), __VA_ARGS__)

static void release_two(xrt_buffer **buffers) { release_all(buffers, 2); }

// Clients and buffers

static void *refuse_memory(void *context, size_t size, size_t alignment) {
  (void)context, (void)size, (void)alignment;
  return NULL;
}

typedef xrt_error *host_function_type(void *context, const xrt_call *call);

static xrt_error *do_nothing(void *context, const xrt_call *call) {
  (void)context, (void)call;
  return NULL;
}

static void errors_and_types(void **state) {
  (void)state;
  xrt_error *error = xrt_error_create(XRT_UNAVAILABLE, "words");
  SHRUGS(xrt_error_code, XRT_OK, REQUIRED(xrt_error *, error));
  EACH_TRIAL(xrt_error_message) judge(*xrt_error_message(REQUIRED(xrt_error *, error)), "");
  xrt_error_release(error);
  IGNORES_NULL(xrt_error_release);
  EACH_TRIAL(xrt_error_create) assert_error(xrt_error_create(XRT_OK, NULL), XRT_INTERNAL, "");
  assert_error(xrt_error_create(XRT_CANCELLED, "%s%n"), XRT_CANCELLED, "%s%n");
  EACH_TRIAL(xrt_version) assert_string_equal(xrt_version(), XRT_VERSION);
  SHRUGS(xrt_dtype_name, NULL, DTYPE);
  SHRUGS(xrt_dtype_size, 0, DTYPE);
}

static void clients(void **state) {
  (void)state;
  xrt_client *made;
  REFUSES(xrt_client_create, xrt_client_release(made),
          FILLED(xrt_client_options,
                 .platform = EITHER(word, w.platform, "", "tpu", "cpu:1", "cuda:-1", "cuda:99999"),
                 .num_threads = EITHER(size_t, 1, SIZE_MAX), .stream = EITHER(void *, NULL, &w),
                 .allocate = EITHER(__typeof__(&refuse_memory), NULL, refuse_memory),
                 .device_count = EITHER(size_t, 1, 1025, SIZE_MAX)),
          place(&made));
  IGNORES_NULL(xrt_client_release);
  SHRUGS(xrt_client_device_count, 0, CLIENT);
  SHRUGS(xrt_client_device, NULL, CLIENT, INDEX(2));
  EACH_TRIAL(xrt_device_name) judge(*xrt_device_name(DEVICE), "");
  SHRUGS(xrt_device_client, NULL, DEVICE);
  REFUSES(xrt_client_register_function, 0, CLIENT,
          REQUIRED(xrt_function *,
                   FILLED(xrt_function, .name = EITHER(word, first ? "f" : "g", NULL, "", "f"),
                          .run = REQUIRED(host_function_type *, do_nothing))));
  xrt_call call = {.attributes = &(xrt_attribute){.name = "rate"}, .attribute_count = 1};
  SHRUGS(xrt_call_attribute, NULL, REQUIRED(xrt_call *, &call), EITHER(word, "rate", NULL, "rat"));
}

static void buffers(void **state) {
  (void)state;
  xrt_buffer *made;
  float room[2] = {0};
  for (xrt_host_use use = XRT_HOST_COPY; use <= XRT_HOST_BORROW_WRITABLE; use++)
    REFUSES(xrt_buffer_from_host, xrt_buffer_release(made), DEVICE,
            REQUIRED(xrt_host_array *,
                     FILLED(xrt_host_array, .data = REQUIRED(bytes, room), DTYPE,
                            EITHER(xrt_host_use, use, 5, (xrt_host_use)-1), RANK, SIZES,
                            EITHER(numbers, NULL, DIMS(0, INT64_MAX), DIMS(0, INT64_MIN)))),
            place(&made));
  static const char npy[] =
      "\x93NUMPY\1\0\x36\0{'descr': '|V2', 'fortran_order': False, 'shape': ()}\n12";
  REFUSES(xrt_buffer_from_npy, xrt_buffer_release(made), DEVICE, EITHER(bytes, npy, NULL, PROGRAM),
          EITHER(size_t, sizeof npy - 1, 0, 9, sizeof npy - 2),
          EITHER(xrt_dtype, XRT_BF16, 0, XRT_F64, 99), place(&made));
  REFUSES(xrt_buffer_create, xrt_buffer_release(made), DEVICE, DTYPE, RANK, SIZES, place(&made));
  REFUSES(xrt_buffer_to_host, 0, BUFFER, REQUIRED(void *, room), EITHER(size_t, 8, 0, 7));
  IGNORES_NULL(xrt_buffer_retain);
  IGNORES_NULL(xrt_buffer_release);
  SHRUGS(xrt_buffer_device, NULL, BUFFER);
  SHRUGS(xrt_buffer_dtype, 0, BUFFER);
  SHRUGS(xrt_buffer_rank, 0, BUFFER);
  SHRUGS(xrt_buffer_dims, NULL, BUFFER);
  SHRUGS(xrt_buffer_size, 0, BUFFER);
  SHRUGS(xrt_buffer_data, NULL, BUFFER);
}

// Compiling

#define TARGET .target = EITHER(word, NULL, "z80", ",")
#define BATCH_SIZES .batch_sizes = EITHER(word, NULL, "0", "-1", "1:999999999999", "1,,2")
#define PATH(right) EITHER(word, right, NULL, "", w.folder, "/no/such/file")

static void compiling(void **state) {
  (void)state;
  xrt_executable *e;
  char *words;
  REFUSES(xrt_compile, xrt_executable_release(e), CLIENT, SOURCE,
          COMPILE_OPTIONS(TARGET, BATCH_SIZES), place(&e));
  REFUSES(xrt_graph_compile, xrt_executable_release(e), CLIENT, GRAPH,
          COMPILE_OPTIONS(TARGET, BATCH_SIZES), place(&e));
  REFUSES(xrt_explain, xrt_text_release(words), CLIENT, SOURCE, COMPILE_OPTIONS(TARGET), FLAGS,
          place(&words));
  REFUSES(xrt_graph_explain, xrt_text_release(words), CLIENT, GRAPH, COMPILE_OPTIONS(TARGET), FLAGS,
          place(&words));
  REFUSES(xrt_save, 0, CLIENT, SOURCE,
          COMPILE_OPTIONS(TARGET, BATCH_SIZES, .hot_calls = EITHER(uint64_t, 0, 1)), PATH(w.saved));
  REFUSES(xrt_load, xrt_executable_release(e), CLIENT, PATH(w.saved),
          FILLED(xrt_compile_options, BOUND(WRONG_WEIGHTS), TARGET, .exact = EITHER(uint64_t, 0, 1),
                 .donation_count = EITHER(size_t, 0, 1), .mesh = EITHER(xrt_mesh *, NULL, w.mesh)),
          place(&e));
  xrt_weights *weights;
  REFUSES(xrt_weights_load, xrt_weights_release(weights), CLIENT, SOURCE,
          FILLED(xrt_compile_options, BOUND(NULL)),
          REQUIRED(const word *, (word[]){PATH(w.weights)}), EITHER(size_t, 1, SIZE_MAX),
          place(&weights));
  IGNORES_NULL(xrt_executable_release);
  IGNORES_NULL(xrt_text_release);
  IGNORES_NULL(xrt_weights_release);
}

static void a_program_needs_no_alignment(void **state) {
  (void)state;
  const char *paths[] = {"test/fixtures/tour-1.15.0.mlirbc", "test/fixtures/pruned.jax", w.saved};
  static _Alignas(16) char room[1 << 16];
  for (size_t i = 0; i < COUNT(paths); i++) {
    FILE *file = fopen(paths[i], "rb");
    if (!file) fail_at(paths[i], 0);
    size_t size = fread(room + 1, 1, sizeof room - 1, file);
    fclose(file);
    xrt_executable *e;
    assert_ok(xrt_compile(w.stranger, room + 1, size, NULL, &e));
    assert_in_range(xrt_executable_argument_count(e), 2, 4);
    xrt_executable_release(e);
  }
}

// Running

#define ARGUMENTS                                                                                  \
  REQUIRED(buffer_list, ((xrt_buffer *[]){w.x, EITHER(xrt_buffer *, w.y, NULL, STRANGE_BUFFERS,    \
                                                      w.on_other_device, w.one_float)})),          \
      LENGTH(2)

static void signatures(void **state) {
  (void)state;
  SHRUGS(xrt_executable_argument_count, 0, EXECUTABLE);
  SHRUGS(xrt_executable_result_count, 0, EXECUTABLE);
  SHRUGS(xrt_executable_argument, NULL, EXECUTABLE, INDEX(2));
  SHRUGS(xrt_executable_result, NULL, EXECUTABLE, INDEX(2));
  SHRUGS(xrt_executable_donor, -1, EXECUTABLE, INDEX(1));
  int64_t size;
  REFUSES(xrt_executable_result_dims, 0, EXECUTABLE, ARGUMENTS,
          REQUIRED(int64_t **, ((int64_t *[]){&size, REQUIRED(int64_t *, &size)})), LENGTH(2));
  REFUSES(xrt_executable_counters, 0, EXECUTABLE, TO_FILL(xrt_counters));
  REFUSES(xrt_executable_variant, 0, EXECUTABLE, INDEX(1), TO_FILL(xrt_variant));
}

static void end_call(xrt_event *done, xrt_buffer **results) {
  assert_ok(xrt_event_wait(done));
  xrt_event_release(done);
  assert_floats(results[1], 3, 8);
  xrt_buffer_release(results[1]);
}

static xrt_buffer **fill_results(xrt_buffer **results) {
  results[0] = w.spare;
  results[1] = EITHER(xrt_buffer *, NULL, w.spare, w.x, w.y, w.read_only, w.one_float,
                      STRANGE_BUFFERS, w.on_other_device);
  return results;
}

static void calls(void **state) {
  (void)state;
  xrt_buffer *results[2];
  xrt_event *done = NULL;
  for (uint64_t queued = 0; queued < 2; queued++)
    REFUSES(xrt_execute, end_call(done, results), EXECUTABLE, ARGUMENTS,
            REQUIRED(xrt_buffer **, fill_results(results)), LENGTH(2),
            FILLED(xrt_execute_options, .done = queued ? REQUIRED(xrt_event **, &done) : &done,
                   .background = queued));
  assert_null(done);
  assert_floats(w.x, 1, 2);
  assert_floats(w.y, 3, 4);

  results[1] = NULL;
  xrt_execute_options options = {sizeof options, .done = &done, .background = 1};
  assert_ok(xrt_execute(w.executable, (xrt_buffer *[]){w.x, w.y}, 2, results, 2, &options));
  REFUSES(xrt_event_wait, 0, REQUIRED(xrt_event *, done));
  REFUSES(xrt_event_wait_on_stream, 0, REQUIRED(xrt_event *, done), NULL);
  SHRUGS(xrt_event_is_ready, 0, REQUIRED(xrt_event *, done));
  xrt_event_cancel(done); // too late
  IGNORES_NULL(xrt_event_cancel);
  IGNORES_NULL(xrt_event_release);
  end_call(done, results);
}

// A buffer that is given away may be nothing else in that call.
static void donations(void **state) {
  (void)state;
  xrt_buffer *x = copy_floats(w.client, SHAPE(2), FLOATS(1, 2)), *results[] = {x, NULL};
  assert_invalid(xrt_execute(w.executable, (xrt_buffer *[]){x, x}, 2, results, 2, NULL), "result 0",
                 "overlaps argument 1");
  assert_invalid(xrt_execute(w.executable, (xrt_buffer *[]){w.y, x}, 2, results, 2, NULL),
                 "result 0", "overlaps argument 1");
  assert_invalid(
      xrt_execute(w.executable, (xrt_buffer *[]){x, w.y}, 2, (xrt_buffer *[]){x, x}, 2, NULL),
      "result 1", "overlaps");
  assert_invalid(xrt_execute(w.executable, (xrt_buffer *[]){w.read_only, w.y}, 2,
                             (xrt_buffer *[]){w.read_only, NULL}, 2, NULL),
                 "read-only");
  for (int i = 0; i < 2; i++)
    assert_ok(xrt_execute(w.executable, (xrt_buffer *[]){x, w.y}, 2, results, 2, NULL));
  assert_floats(x, 7, 10);
  release_two(results);
}

static xrt_error *sleep_a_little(void *context, const xrt_call *call) {
  (void)context, (void)call;
  usleep(30000); // past a tick of the clock that deadlines go by
  return NULL;
}

// Its contents are gone, and no result has come in their place.
static void a_buffer_donated_to_a_call_that_failed(void **state) {
  (void)state;
  if (strncmp(w.platform, "cuda", 4) == 0) return; // which has no queue of its own
  xrt_buffer *x = copy_floats(w.client, SHAPE(2), FLOATS(1, 2)), *results[] = {x, NULL};
  xrt_event *done;
  xrt_execute_options late = {sizeof late, &done, .background = 1, .timeout_nanoseconds = 1};
  xrt_function stall = {sizeof stall, "stall", .run = sleep_a_little};
  assert_ok(xrt_client_register_function(w.client, &stall));
  xrt_executable *slow = compile_text(
      w.client,
      "func.func @main() { stablehlo.custom_call @stall() {has_side_effect = true} : () -> ()\n"
      "return }",
      NULL);
  assert_ok(xrt_execute(slow, NULL, 0, NULL, 0,
                        &(xrt_execute_options){sizeof late, &done, .background = 1}));
  xrt_event_release(done);
  assert_ok(xrt_execute(w.executable, (xrt_buffer *[]){x, w.y}, 2, results, 2, &late));
  assert_error(xrt_event_wait(done), XRT_TIMED_OUT, "deadline");
  xrt_event_release(done);

  xrt_executable *e;
  xrt_compile_options bound = {.struct_size = sizeof bound, .bound = &x, .bound_count = 1};
  assert_invalid(xrt_buffer_to_host(x, (float[2]){0}, 8), "failed");
  assert_invalid(xrt_execute(w.executable, (xrt_buffer *[]){x, w.y}, 2, results, 2, NULL),
                 "failed");
  assert_invalid(xrt_compile(w.client, PROGRAM, strlen(PROGRAM), &bound, &e), "failed");
  release_two(results);
  xrt_executable_release(slow);
}

// Several devices

static xrt_error *exchange_nothing(void *context, const xrt_message *sends, size_t send_count,
                                   const xrt_message *receives, size_t receive_count) {
  (void)context, (void)sends, (void)send_count, (void)receives, (void)receive_count;
  return NULL;
}

#define SHARDED EITHER(xrt_executable *, w.sharded, NULL, w.executable)
#define SHARDING(right) EITHER(const xrt_sharding *, right, NULL, &(xrt_sharding){0})

static void meshes(void **state) {
  (void)state;
  xrt_mesh *mesh;
  xrt_device *second = xrt_client_device(w.client, 1);
  REFUSES(xrt_mesh_create, xrt_mesh_release(mesh), CLIENT,
          FILLED(xrt_mesh_options,
                 .devices = (xrt_device *[]){w.device, EITHER(xrt_device *, second, NULL, w.device,
                                                              xrt_client_device(w.stranger, 0))},
                 LENGTH(2)),
          place(&mesh));
  REFUSES(xrt_mesh_create, xrt_mesh_release(mesh), w.client,
          FILLED(xrt_mesh_options, .device_count = EITHER(size_t, 1, 2, SIZE_MAX),
                 FILLED(xrt_transport, .rank = INDEX(1), EITHER(size_t, 1, 0, SIZE_MAX),
                        REQUIRED(__typeof__(&exchange_nothing), exchange_nothing))),
          place(&mesh));
  IGNORES_NULL(xrt_mesh_release);
  SHRUGS(xrt_executable_argument_sharding, NULL, SHARDED, INDEX(2));
  SHRUGS(xrt_executable_result_sharding, NULL, SHARDED, INDEX(2));

  const xrt_sharding *s = xrt_executable_argument_sharding(w.sharded, 0);
  xrt_buffer *made[4] = {0}, *other = w.on_other_device;
  REFUSES(xrt_shard, release_two(made), SHARDING(s),
          REQUIRED(xrt_host_array *,
                   FILLED(xrt_host_array, .data = REQUIRED(bytes, FLOATS(1, 2)), DTYPE,
                          EITHER(xrt_host_use, XRT_HOST_COPY, XRT_DEVICE_BORROW, 9),
                          EITHER(size_t, 1, 0, 2, SIZE_MAX),
                          EITHER(numbers, DIMS(2, 1), NULL, DIMS(-2), DIMS(INT64_MAX)),
                          .release = EITHER(__typeof__(&free), NULL, free))),
          REQUIRED(xrt_buffer **, made));
  REFUSES(xrt_unshard, release_two(made), SHARDING(s),
          REQUIRED(buffer_list,
                   ((xrt_buffer *[]){
                       EITHER(xrt_buffer *, w.x, NULL, w.integers, w.matrix, w.one_float), other})),
          place(made));
  REFUSES(xrt_execute, release_all(made, 4), w.sharded,
          REQUIRED(buffer_list,
                   ((xrt_buffer *[]){
                       w.x, EITHER(xrt_buffer *, w.y, NULL, STRANGE_BUFFERS, other, w.one_float),
                       other, other})),
          LENGTH(4), REQUIRED(xrt_buffer **, made), LENGTH(4),
          FILLED(xrt_execute_options, .done = NULL));
  assert_null(made[0]);
}

// Graphs

static struct {
  xrt_graph *graph;
  xrt_node *x, *integers, *ended, *region, *strange;
} g;

static xrt_graph *new_graph(xrt_node **parameter) {
  xrt_graph *graph;
  assert_ok(xrt_graph_create(NULL, &graph));
  *parameter = xrt_parameter(graph, XRT_F32, "n");
  return graph;
}

static void begin_graph(void) {
  g.graph = new_graph(&g.x);
  g.integers = xrt_parameter(g.graph, XRT_I32, "n");
  xrt_region_begin(g.graph);
  g.ended = xrt_parameter(g.graph, XRT_F32, "");
  g.region = xrt_region_end(g.graph, &g.ended, 1);
}

// A call that fails leaves an error in its graph, unless that is the argument that is wrong.
static void end_graph(const xrt_node *made) {
  xrt_error *error = xrt_graph_error(g.graph);
  judge(xrt_node_result_count(made) == 1, xrt_error_message(error));
  assert_int_equal(xrt_node_type(made) != NULL, trial.number == 0);
  assert_int_not_equal(xrt_error_code(error), XRT_INTERNAL);
  xrt_error_release(error);
  xrt_graph_release(g.graph);
}

#define BUILDS(name, ...)                                                                          \
  EACH_TRIAL(name) {                                                                               \
    begin_graph();                                                                                 \
    end_graph(name(EITHER(xrt_graph *, g.graph, NULL, w.graph, w.failed), __VA_ARGS__));           \
  }

#define NODE_OR_WRONG(right) EITHER(xrt_node *, right, NULL, g.ended, g.region, g.strange)
#define NODE NODE_OR_WRONG(g.x)
#define LIKE_NODE EITHER(xrt_node *, NODE, g.integers)
#define NODES REQUIRED(node_list, (xrt_node *[]){NODE}), EITHER(size_t, 1, SIZE_MAX)
#define AXIS EITHER(int, -1, 1, -2, INT_MAX, INT_MIN)
#define OP(right) EITHER(word, right, NULL, "", "nothing", "%n")
#define ATTRIBUTES EITHER(word, NULL, "axis", "=", "label=[", "label=\"", "nothing=1")
#define WORDS_FOR(shape)                                                                           \
  EITHER(word, shape, NULL, "-3", ",", "n +", "99999999999999999999", "4294967296, 4294967296")

static void ops(void **state) {
  (void)state;
  BUILDS(xrt_parameter, DTYPE, WORDS_FOR("n, 2"));
  BUILDS(xrt_constant, DTYPE, WORDS_FOR("2"), REQUIRED(bytes, FLOATS(1, 2)),
         EITHER(size_t, 8, 0, 4, 7, SIZE_MAX));
  BUILDS(xrt_op, OP("abs"), NODES, ATTRIBUTES);
  BUILDS(xrt_result, EITHER(xrt_node *, g.x, NULL, g.region, g.strange), INDEX(1));
  BUILDS(xrt_unary, OP("abs"), NODE, ATTRIBUTES);
  BUILDS(xrt_binary, OP("add"), NODE, LIKE_NODE, ATTRIBUTES);
  BUILDS(xrt_scalar, DTYPE, 1e300);
  BUILDS(xrt_size, DTYPE, EITHER(word, "n", NULL, "", "m", "n +", "n, n"));
  BUILDS(xrt_add, NODE, LIKE_NODE);
  BUILDS(xrt_subtract, NODE, LIKE_NODE);
  BUILDS(xrt_multiply, NODE, LIKE_NODE);
  BUILDS(xrt_divide, NODE, LIKE_NODE);
  BUILDS(xrt_matmul, NODE, LIKE_NODE);
  BUILDS(xrt_reshape, NODE, WORDS_FOR("1, -1"));
  BUILDS(xrt_broadcast_to, NODE, WORDS_FOR("2, n"));
  BUILDS(xrt_sum, NODE, AXIS);
  BUILDS(xrt_mean, NODE, AXIS);
  BUILDS(xrt_softmax, NODE, AXIS);
  BUILDS(xrt_layer_norm, NODE, NODE, NODE, 1e-5);
  BUILDS(xrt_gather, NODE, AXIS, EITHER(xrt_node *, NODE_OR_WRONG(g.integers), g.x));
  BUILDS(xrt_index_select, NODE, AXIS, EITHER(xrt_node *, NODE_OR_WRONG(g.integers), g.x));
  SHRUGS(xrt_node_type, NULL, REQUIRED(xrt_node *, g.strange));
  SHRUGS(xrt_node_result_count, 0, REQUIRED(xrt_node *, g.strange));
}

static void graphs(void **state) {
  (void)state;
  xrt_graph *made;
  char *words;
  REFUSES(xrt_graph_create, xrt_graph_release(made), NULL, place(&made));
  REFUSES(xrt_graph_read, xrt_graph_release(made), NULL, SOURCE, place(&made));
  REFUSES(xrt_graph_error, 0, EITHER(xrt_graph *, w.graph, NULL, w.failed));
  REFUSES(xrt_graph_write, xrt_text_release(words), GRAPH,
          EITHER(xrt_graph_format, XRT_GRAPH_STABLEHLO, 0, 3), place(&words));
  IGNORES_NULL(xrt_graph_release);
  IGNORES_NULL(xrt_region_begin);
  EACH_TRIAL(xrt_graph_finish) {
    begin_graph();
    if (choose(1)) xrt_region_begin(g.graph);
    judge_error(xrt_graph_finish(EITHER(xrt_graph *, g.graph, NULL, w.graph, w.failed), NODES));
    xrt_graph_release(g.graph);
  }
  EACH_TRIAL(xrt_region_end) {
    begin_graph();
    if (!choose(1)) xrt_region_begin(g.graph);
    xrt_region_end(REQUIRED(xrt_graph *, g.graph), NODES);
    judge_error(xrt_graph_finish(g.graph, &g.x, 1));
    xrt_graph_release(g.graph);
  }
}

// The handles

static void write_weights(void) {
  static const char header[] = "{\"0\":{\"dtype\":\"F32\",\"shape\":[0],\"data_offsets\":[0,0]}}";
  FILE *file = fopen(w.weights, "wb");
  if (!file) fail_at(w.weights, 0);
  fwrite(&(uint64_t){sizeof header - 1}, sizeof(uint64_t), 1, file);
  fputs(header, file);
  fclose(file);
}

static void make_buffers(void) {
  static const float two[] = {1, 2};
  w.x = copy_floats(w.client, SHAPE(2), two);
  w.y = copy_floats(w.client, SHAPE(2), FLOATS(3, 4));
  w.spare = new_buffer(w.client, XRT_F32, SHAPE(2));
  w.read_only = from_host(w.client, host_array(XRT_F32, SHAPE(2), two), XRT_HOST_BORROW, NULL);
  w.on_other_device = copy_floats(xrt_device_client(xrt_client_device(w.client, 1)), SHAPE(2), two);
  w.of_stranger = copy_floats(w.stranger, SHAPE(2), two);
  w.integers = from_host(w.client, host_array(XRT_I32, SHAPE(2), two), XRT_HOST_COPY, NULL);
  w.matrix = copy_floats(w.client, SHAPE(1, 2), two);
  w.one_float = copy_floats(w.client, SHAPE(1), two);
}

static int set_up(void **state) {
  (void)state;
  simulate("XRT_SIM_DEVICES", "2");
  xrt_client_options options = {sizeof options, w.platform, 1, .device_count = 2};
  assert_ok(xrt_client_create(&options, &w.client));
  w.stranger = new_client("reference", 1);
  w.device = xrt_client_device(w.client, 0);
  assert_ok(xrt_mesh_create(w.client, NULL, &w.mesh));
  assert_ok(xrt_mesh_create(w.stranger, NULL, &w.strange_mesh));
  xrt_compile_options o = {.struct_size = sizeof o, .donations = &DONATION, .donation_count = 1};
  w.executable = compile_text(w.client, PROGRAM, &o);
  o.mesh = w.mesh;
  w.sharded = compile_text(w.client, PROGRAM, &o);
  assert_ok(xrt_graph_read(NULL, PROGRAM, strlen(PROGRAM), &w.graph));
  w.failed = new_graph(&g.strange);
  xrt_add(w.failed, NULL, NULL);
  w.unfinished = new_graph(&g.strange);
  make_buffers();
  if (!mkdtemp(strcpy(w.folder, "/tmp/xrt-misuse-XXXXXX"))) return -1;
  sprintf(w.saved, "%s/m.xrt", w.folder);
  sprintf(w.weights, "%s/w.safetensors", w.folder);
  write_weights();
  return 0;
}

// The handles go in the worst order, and the folder has nothing half written.
static int tear_down(void **state) {
  (void)state;
  xrt_client_release(w.client);
  xrt_client_release(w.stranger);
  xrt_mesh_release(w.mesh);
  xrt_mesh_release(w.strange_mesh);
  xrt_executable_release(w.executable);
  xrt_executable_release(w.sharded);
  xrt_graph_release(w.graph);
  xrt_graph_release(w.failed);
  xrt_graph_release(w.unfinished);
  release_all((xrt_buffer *[]){w.x, w.y, w.spare, w.read_only, w.on_other_device, STRANGE_BUFFERS,
                               w.one_float},
              9);
  return unlink(w.saved) || unlink(w.weights) || rmdir(w.folder) || close_client(&(void *){NULL});
}

static void each_function_has_a_row(void **state) {
  (void)state;
  assert_each_function_has_a_row("include/xrt.h");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(errors_and_types),
      cmocka_unit_test(clients),
      cmocka_unit_test(buffers),
      cmocka_unit_test(compiling),
      cmocka_unit_test(a_program_needs_no_alignment),
      cmocka_unit_test(signatures),
      cmocka_unit_test(calls),
      cmocka_unit_test(donations),
      cmocka_unit_test(a_buffer_donated_to_a_call_that_failed),
      cmocka_unit_test(meshes),
      cmocka_unit_test(ops),
      cmocka_unit_test(graphs),
      cmocka_unit_test(each_function_has_a_row),
  };
  w.platform = "cpu";
  int failures = cmocka_run_group_tests_name("cpu", tests, set_up, tear_down);
  w.platform = "cuda:all";
  return failures + cmocka_run_group_tests_name("cuda", tests, set_up, tear_down);
}

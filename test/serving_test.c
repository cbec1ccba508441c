// Variants, donation, calls in the background, stopping a call, and the client's limits.
#include "test/serve.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>

// Variants

static xrt_executable *compile_layer(xrt_client *client, const xrt_compile_options *given) {
  xrt_buffer *w = layer_weights(client);
  xrt_compile_options options = *given;
  options.bound = &w;
  options.bound_count = 1;
  xrt_executable *e = compile_text(client, LAYER, &options);
  xrt_buffer_release(w);
  return e;
}

static void a_call_gets_the_smallest_variant_that_holds_it(void **state) {
  xrt_executable *e = compile_layer(*state, OPTIONS(.batch_sizes = "16:32:16, 1,8,8"));
  const int64_t batches[] = {1, 0, 2, 8, 5, 9, 33, 32, 1, 1000, 17};
  for (size_t i = 0; i < COUNT(batches); i++) assert_true(layer_is_right(*state, e, batches[i]));
  assert_int_equal(counters_of(e).variant_count, 5);
  assert_int_equal(counters_of(e).compiles, 5);
  assert_variant(e, 0, 0, INT64_MAX, 3);
  assert_variant(e, 1, 1, 1, 2);
  assert_variant(e, 2, 2, 8, 3);
  assert_variant(e, 3, 9, 16, 1);
  assert_variant(e, 4, 17, 32, 2);
  assert_invalid(xrt_executable_variant(e, 5, &(xrt_variant){.struct_size = 8}), "below 5");

  setenv("XRT_BATCH_SIZES", "4", true);
  xrt_executable *other = compile_layer(*state, OPTIONS(.name = "layer"));
  unsetenv("XRT_BATCH_SIZES");
  assert_variant(other, 1, 1, 4, 0);
  assert_int_equal(counters_of(other).constant_bytes, counters_of(e).constant_bytes);
  xrt_executable_release(other);
  xrt_executable_release(e);
}

static void wrong_batch_sizes_are_refused(void **state) {
  const char *const wrong[] = {"0",
                               "-1",
                               "1,",
                               "8:4",
                               "1:8:0",
                               "x",
                               "1;2",
                               "1:2:3:4",
                               "99999999999999999999",
                               "1:100000000000"};
  xrt_executable *e;
  for (size_t i = 0; i < COUNT(wrong); i++)
    assert_invalid(xrt_compile(*state, LAYER, strlen(LAYER), OPTIONS(.batch_sizes = wrong[i]), &e),
                   "batch sizes", wrong[i]);
}

static void hot_sizes_get_variants_until_there_are_too_many(void **state) {
  xrt_executable *e = compile_layer(*state, OPTIONS(.hot_calls = 5, .max_hot_variants = 2));
  for (int64_t batch = 1; batch < 60; batch++) assert_true(layer_is_right(*state, e, batch));
  assert_int_equal(counters_of(e).variant_count, 1);
  for (uint64_t made = 1; made <= 2; made++) {
    while (counters_of(e).variant_count == made) assert_true(layer_is_right(*state, e, 70 + made));
    assert_false(counters_of(e).megamorphic);
  }
  assert_true(layer_is_right(*state, e, 71));
  xrt_variant v = {.struct_size = sizeof v};
  assert_ok(xrt_executable_variant(e, 1, &v));
  assert_true(v.least_batch == 71 && v.most_batch == 71 && v.calls > 0);
  while (!counters_of(e).megamorphic) assert_true(layer_is_right(*state, e, 73));
  assert_int_equal(counters_of(e).compiles, 3);
  xrt_executable_release(e);

  e = compile_layer(*state, OPTIONS(.hot_calls = 1));
  assert_true(layer_is_right(*state, e, 3));
  xrt_executable_release(e); // while it compiles
}

// Donation

// Writes a row of the cache, and also returns the row before it.
static const char APPEND[] =
    "func.func @main(%row: tensor<1x1024xf32>, %at: tensor<i32>,\n"
    "                %cache: tensor<?x1024xf32> {tf.aliasing_output = 1 : i32})\n"
    "    -> (tensor<1x1024xf32>, tensor<?x1024xf32>) {\n"
    "  %0 = stablehlo.constant dense<0> : tensor<i32>\n"
    "  %1 = stablehlo.constant dense<1> : tensor<i32>\n"
    "  %new = stablehlo.dynamic_update_slice %cache, %row, %at, %0\n"
    "    : (tensor<?x1024xf32>, tensor<1x1024xf32>, tensor<i32>, tensor<i32>) -> "
    "tensor<?x1024xf32>\n"
    "  %before = stablehlo.subtract %at, %1 : tensor<i32>\n"
    "  %last = stablehlo.dynamic_slice %new, %before, %0, sizes = [1, 1024]\n"
    "    : (tensor<?x1024xf32>, tensor<i32>, tensor<i32>) -> tensor<1x1024xf32>\n"
    "  return %last, %new : tensor<1x1024xf32>, tensor<?x1024xf32>\n"
    "}\n";

// To touch any other page of the cache would be a crash.
static void an_update_in_place_touches_only_its_slice(void **state) {
  enum { ROW = 1024, ROWS = 4096, AT = 1601, WINDOW = 64 << 10 };
  float(*cache)[ROW] =
      mmap(NULL, ROWS * sizeof *cache, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert_int_equal(mprotect(cache + AT - 1, WINDOW, PROT_READ | PROT_WRITE), 0);
  float row[ROW] = {[5] = 7};
  cache[AT - 1][9] = 3;
  xrt_executable *e = compile_text(*state, APPEND, OPTIONS(.donate_marked = true));
  assert_int_equal(xrt_executable_donor(e, 0), -1);
  assert_int_equal(xrt_executable_donor(e, 1), 2);
  xrt_buffer *in[] = {
      copy_floats(*state, SHAPE(1, ROW), row),
      from_host(*state, host_array(XRT_I32, 0, NULL, &(int32_t){AT}), XRT_HOST_COPY, NULL),
      from_host(*state, host_array(XRT_F32, SHAPE(ROWS, ROW), cache), XRT_HOST_BORROW_WRITABLE,
                NULL)};
  xrt_buffer *out[] = {NULL, in[2]};
  assert_ok(xrt_execute(e, in, 3, out, 2, NULL));
  assert_true(cache[AT][5] == 7 && ((float *)xrt_buffer_data(out[0]))[9] == 3);
  assert_true(counters_of(e).workspace_bytes < WINDOW);
  release_all(in, 3);
  xrt_buffer_release(out[0]);
  xrt_executable_release(e);
  munmap(cache, ROWS * sizeof *cache);
}

static void an_update_waits_for_what_reads_the_old_value(void **state) {
  static const char source[] =
      "func.func @main(%x: tensor<4xf32>, %y: tensor<1xf32>, %at: tensor<i32>)\n"
      "    -> (tensor<4xf32>, tensor<4xf32>) {\n"
      "  %new = stablehlo.dynamic_update_slice %x, %y, %at\n"
      "    : (tensor<4xf32>, tensor<1xf32>, tensor<i32>) -> tensor<4xf32>\n"
      "  %old = stablehlo.negate %x : tensor<4xf32>\n"
      "  return %old, %new : tensor<4xf32>, tensor<4xf32>\n"
      "}\n";
  const xrt_compile_options *options =
      OPTIONS(.donations = &(xrt_donation){0, -1}, .donation_count = 1);
  char *plan;
  assert_ok(xrt_explain(*state, source, strlen(source), options, 0, &plan));
  assert_true(strstr(plan, "donation 16 bytes") && !strstr(plan, "copy"));
  xrt_text_release(plan);
  xrt_executable *e = compile_text(*state, source, options);
  xrt_buffer *in[] = {
      copy_floats(*state, SHAPE(4), FLOATS(1, 2, 3, 4)), copy_floats(*state, SHAPE(1), FLOATS(9)),
      from_host(*state, host_array(XRT_I32, 0, NULL, &(int32_t){2}), XRT_HOST_COPY, NULL)};
  xrt_buffer *out[] = {NULL, in[0]};
  assert_ok(xrt_execute(e, in, 3, out, 2, NULL));
  assert_floats(out[0], -1, -2, -3, -4);
  assert_floats(in[0], 1, 2, 9, 4);
  release_all((xrt_buffer *[]){in[0], in[1], in[2], out[0]}, 4);
  xrt_executable_release(e);
}

static const char EXCHANGE[] =
    "func.func @main(%a: tensor<3xf32>, %b: tensor<3xf32>, %n: tensor<2xf32>)\n"
    "    -> (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) {\n"
    "  %r = stablehlo.reverse %b, dims = [0] : tensor<3xf32>\n"
    "  %s = stablehlo.add %a, %b : tensor<3xf32>\n"
    "  return %r, %s, %a : tensor<3xf32>, tensor<3xf32>, tensor<3xf32>\n"
    "}\n";

static void exchange_on(xrt_client *client) {
  const xrt_donation donations[] = {{1, -1}, {0, 0}};
  xrt_executable *e =
      compile_text(client, EXCHANGE, OPTIONS(.donations = donations, .donation_count = 2));
  float strided[] = {1, 0, 2, 0, 3};
  xrt_buffer *in[] = {
      from_host(client, host_array(XRT_F32, SHAPE(3), strided), XRT_HOST_BORROW_WRITABLE, DIMS(8)),
      copy_floats(client, SHAPE(3), FLOATS(10, 20, 30)), new_buffer(client, XRT_F32, SHAPE(2))};
  xrt_buffer *out[3] = {0};
  for (int in_place = 0; in_place < 2; in_place++) {
    assert_floats(in[0], 1, 2, 3);
    assert_floats(in[1], 10, 20, 30);
    if (in_place) memcpy(out, in, 2 * sizeof *in);
    assert_ok(xrt_execute(e, in, 3, out, 3, NULL));
    assert_floats(out[0], 30, 20, 10);
    assert_floats(out[1], 11, 22, 33);
    assert_floats(out[2], 1, 2, 3);
    release_all(out + 2 * in_place, 3 - 2 * in_place);
  }
  assert_invalid(xrt_execute(e, in, 3, (xrt_buffer *[]){in[1], NULL, NULL}, 3, NULL), "argument 1");
  assert_invalid(xrt_execute(e, (xrt_buffer *[]){in[1], in[1], in[2]}, 3,
                             (xrt_buffer *[]){in[1], NULL, NULL}, 3, NULL),
                 "overlaps argument 1");
  release_all(in, 3);
  xrt_executable_release(e);
}

static void every_result_sees_the_old_value_of_a_donated_argument(void **state) {
  exchange_on(*state);
  xrt_client *reference = new_client("reference", 1);
  exchange_on(reference);
  xrt_client_release(reference);
}

static void wrong_donations_are_refused(void **state) {
  static const struct {
    xrt_donation pair[2];
    const char *why;
  } cases[] = {{{{0, 0}, {0, 1}}, "twice"},    {{{0, 0}, {1, 0}}, "another donor"},
               {{{0, 0}, {2, 1}}, "too, got"}, {{{0, 0}, {2, -1}}, "no result"},
               {{{0, 0}, {3, 1}}, "no such"},  {{{0, 0}, {-1, 1}}, "no such"},
               {{{0, 0}, {1, 3}}, "below 3"},  {{{0, 0}, {1, -2}}, "below 3"}};
  xrt_executable *e;
  for (size_t i = 0; i < COUNT(cases); i++)
    assert_invalid(xrt_compile(*state, EXCHANGE, strlen(EXCHANGE),
                               OPTIONS(.donations = cases[i].pair, .donation_count = 2), &e),
                   "cannot donate", cases[i].why);
}

// Stopping

// Adds 1 to x, `limit` times. With a step of 1 the loop becomes one kernel; with 2 the runtime runs
// it.
#define LOOP(step, limit)                                                                          \
  "func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {\n"                                        \
  "  %0 = stablehlo.constant dense<0> : tensor<i64>\n"                                             \
  "  %r:2 = stablehlo.while(%i = %0, %y = %x) : tensor<i64>, tensor<?xf32> cond {\n"               \
  "    %n = stablehlo.constant dense<" limit "> : tensor<i64>\n"                                   \
  "    %c = stablehlo.compare LT, %i, %n : (tensor<i64>, tensor<i64>) -> tensor<i1>\n"             \
  "    stablehlo.return %c : tensor<i1>\n"                                                         \
  "  } do {\n"                                                                                     \
  "    %step = stablehlo.constant dense<" step "> : tensor<i64>\n"                                 \
  "    %j = stablehlo.add %i, %step : tensor<i64>\n"                                               \
  "    %one = stablehlo.divide %y, %y : tensor<?xf32>\n"                                           \
  "    %z = stablehlo.add %y, %one : tensor<?xf32>\n"                                              \
  "    stablehlo.return %j, %z : tensor<i64>, tensor<?xf32>\n"                                     \
  "  }\n"                                                                                          \
  "  return %r#1 : tensor<?xf32>\n"                                                                \
  "}\n"
#define FOREVER "100000000000000"

static const char *const endless[] = {LOOP("1", FOREVER), LOOP("2", FOREVER)};

static int on_the_second_question(void *count) { return ++*(int *)count == 2; }

static void a_long_loop_stops_when_it_is_told_to(void **state) {
  char *plan;
  assert_ok(xrt_explain(*state, endless[0], strlen(endless[0]), NULL, XRT_EXPLAIN_JSON, &plan));
  assert_non_null(strstr(plan, "over " FOREVER)); // so the first is a native loop
  xrt_text_release(plan);
  for (size_t i = 0; i < COUNT(endless); i++) {
    xrt_executable *e = compile_text(*state, endless[i], NULL);
    for (int64_t size = 1; size <= 1000; size *= 1000) {
      xrt_buffer *x =
          from_host(*state, host_array(XRT_F32, SHAPE(size), FLOATS(1)), XRT_HOST_COPY, DIMS(0));
      xrt_buffer *y = NULL;
      assert_error(xrt_execute(e, &x, 1, &y, 1, HOW(.timeout_nanoseconds = 2000000)), XRT_TIMED_OUT,
                   "deadline");
      int questions = 0;
      assert_error(xrt_execute(e, &x, 1, &y, 1,
                               HOW(.should_stop = on_the_second_question, .context = &questions)),
                   XRT_CANCELLED, "cancelled");
      assert_int_equal(questions, 2);
      assert_null(y);
      xrt_buffer_release(x);
    }
    xrt_executable_release(e);
  }
}

static xrt_error *doze(void *count, const xrt_call *call) {
  (void)call;
  ++*(int *)count;
  usleep(30000); // past the deadline, and the grain of the clock
  return NULL;
}

static void no_host_function_begins_after_the_deadline(void **state) {
#define DOZE "  stablehlo.custom_call @doze() {has_side_effect = true} : () -> ()\n"
  int count = 0;
  assert_ok(xrt_client_register_function(
      *state, &(xrt_function){sizeof(xrt_function), "doze", doze, .context = &count}));
  xrt_executable *e = compile_text(*state, "func.func @main() {\n" DOZE DOZE "  return\n}", NULL);
  assert_error(xrt_execute(e, NULL, 0, NULL, 0, HOW(.timeout_nanoseconds = 1000000)), XRT_TIMED_OUT,
               "deadline");
  assert_true(count <= 1);
  count = 0;
  assert_ok(xrt_execute(e, NULL, 0, NULL, 0, NULL));
  assert_int_equal(count, 2);
  xrt_executable_release(e);
}

static void a_loop_that_is_not_stopped_makes_every_trip(void **state) {
  xrt_executable *e = compile_text(*state, LOOP("1", "50000"), NULL);
  xrt_buffer *x = copy_floats(*state, SHAPE(2), FLOATS(1, 5)), *y = NULL;
  assert_ok(xrt_execute(e, &x, 1, &y, 1, HOW(.timeout_nanoseconds = UINT64_MAX)));
  assert_floats(y, 50001, 50005);
  release_all((xrt_buffer *[]){x, y}, 2);
  xrt_executable_release(e);
}

// The background

static xrt_event *start(xrt_executable *e, xrt_buffer *x, xrt_buffer **y) {
  xrt_event *done;
  assert_ok(xrt_execute(e, &x, 1, y, 1, HOW(.background = true, .done = &done)));
  return done;
}

static void calls_in_the_background_run_in_order(void **state) {
  xrt_executable *blocker = compile_text(*state, endless[0], NULL),
                 *e = compile_text(*state, LOOP("2", "6"), NULL);
  xrt_buffer *x = copy_floats(*state, SHAPE(2), FLOATS(1, 2)), *never = NULL, *lost = NULL;
  xrt_buffer *one = copy_floats(*state, SHAPE(1), FLOATS(50));
  xrt_buffer *y = NULL, *z = NULL, *last = NULL;
  xrt_event *events[] = {start(blocker, x, &never), start(e, x, &y), start(e, y, &z),
                         start(e, one, &y), start(e, never, &lost)};
  assert_shape(z, 2);
  assert_shape(y, 1); // though the third call has yet to read two elements there
  xrt_buffer_release(x);
  xrt_buffer_release(one);
  for (size_t i = 0; i < COUNT(events); i++) assert_false(xrt_event_is_ready(events[i]));
  xrt_event_cancel(events[0]);
  assert_ok(xrt_execute(e, &z, 1, &last, 1, NULL));
  assert_floats(last, 10, 11);
  assert_floats(y, 53);

  for (int twice = 0; twice < 2; twice++)
    assert_error(xrt_event_wait(events[0]), XRT_CANCELLED, "cancelled");
  assert_ok(xrt_event_wait(events[2]));
  assert_invalid(xrt_event_wait(events[4]), "argument 0", "failed");
  assert_invalid(xrt_buffer_to_host(lost, (float[2]){0}, 8), "failed");
  assert_ok(xrt_execute(e, &z, 1, &lost, 1, NULL));
  assert_floats(lost, 10, 11);
  assert_invalid(xrt_execute(e, &z, 1, &lost, 1, HOW(.background = true)), "done");

  for (size_t i = 0; i < COUNT(events); i++) xrt_event_release(events[i]);
  xrt_event_release(start(e, z, &last));
  release_all((xrt_buffer *[]){never, lost, y, z, last}, 5);
  xrt_executable_release(e);
  xrt_executable_release(blocker);
}

static int stop_when_posted(void *semaphore) { return sem_wait(semaphore) == 0; }

static void the_child_of_a_fork_can_use_everything(void **state) {
  xrt_executable *e = compile_layer(*state, OPTIONS(.batch_sizes = "4"));
  xrt_executable *blocker = compile_text(*state, endless[1], NULL),
                 *quick = compile_text(*state, LOOP("1", "3"), NULL);
  assert_true(layer_is_right(*state, e, 100000)); // which starts the workers
  xrt_buffer *x = copy_floats(*state, SHAPE(1), FLOATS(1)), *never = NULL, *y = NULL;
  sem_t stop;
  sem_init(&stop, 0, 0);
  xrt_event *running;
  assert_ok(xrt_execute(blocker, &x, 1, &never, 1,
                        HOW(.background = true, .done = &running, .should_stop = stop_when_posted,
                            .context = &stop)));
  pid_t child = fork_at_rest();
  if (child == 0) {
    bool ok = xrt_error_code(xrt_event_wait(running)) == XRT_UNAVAILABLE &&
              layer_is_right(*state, e, 100000) && layer_is_right(*state, e, 3) &&
              !xrt_event_wait(start(quick, x, &y)) && *(float *)xrt_buffer_data(y) == 4 &&
              layer_is_right(*state, compile_layer(*state, OPTIONS(.name = "child")), 9);
    xrt_executable_release(blocker);
    _exit(!ok);
  }
  assert_int_equal(status_of(child), 0);
  sem_post(&stop);
  assert_error(xrt_event_wait(running), XRT_CANCELLED, "cancelled");
  xrt_event_release(running);
  release_all((xrt_buffer *[]){x, never}, 2);
  xrt_executable_release(blocker);
  xrt_executable_release(quick);
  xrt_executable_release(e);
}

// The client

static void an_idle_client_never_wakes(void **state) {
  xrt_executable *e = compile_layer(*state, OPTIONS(.hot_calls = 1));
  while (counters_of(e).variant_count == 1) assert_true(layer_is_right(*state, e, 100000));
  xrt_buffer *x = copy_floats(*state, SHAPE(0, 3), NULL), *y = NULL;
  xrt_event_release(start(e, x, &y));
  assert_int_equal(await_sleep(200000), 3); // a worker, and one each for calls and compiles
  release_all((xrt_buffer *[]){x, y}, 2);
  xrt_executable_release(e);
}

typedef struct ledger {
  atomic_size_t held, calls;
  bool refuses;
} ledger;

static void *allocate(void *context, size_t size, size_t alignment) {
  ledger *l = context;
  if (l->refuses) return NULL;
  l->held += size;
  l->calls++;
  return aligned_alloc(alignment, size);
}

static void deallocate(void *context, void *memory, size_t size) {
  ((ledger *)context)->held -= size;
  free(memory);
}

static void all_memory_comes_from_the_callers_allocator(void **state) {
  (void)state;
  ledger l = {0};
  xrt_client_options options = {sizeof options, .num_threads = 2, .spin_microseconds = -1,
                                .allocate = allocate, .allocator_context = &l};
  xrt_client *client;
  assert_invalid(xrt_client_create(&options, &client), "deallocate");
  options.deallocate = deallocate;
  assert_ok(xrt_client_create(&options, &client));
  xrt_executable *e = compile_layer(client, OPTIONS(.name = "layer"));
  for (int i = 0; i < 20; i++) assert_true(layer_is_right(client, e, 100000));
  assert_true(l.held > 2000000 && l.calls < 20);
  assert_int_equal(counters_of(e).client_bytes, l.held);
  l.refuses = true;
  xrt_buffer *b;
  assert_error(xrt_buffer_create(xrt_client_device(client, 0), XRT_U8, SHAPE(1 << 24), &b),
               XRT_OUT_OF_MEMORY, "16777216 bytes");
  xrt_executable_release(e);
  xrt_client_release(client);
  assert_int_equal(l.held, 0);
}

// The sort needs a workspace, of twice the size of its operand.
static const char SORT[] =
    "func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {\n"
    "  %0 = \"stablehlo.sort\"(%x) ({\n"
    "  ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
    "    %c = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
    "    stablehlo.return %c : tensor<i1>\n"
    "  }) {dimension = 0 : i64} : (tensor<?xf32>) -> tensor<?xf32>\n"
    "  return %0 : tensor<?xf32>\n"
    "}\n";

static void a_call_past_the_memory_limit_fails_and_the_next_works(void **state) {
  (void)state;
  enum { LIMIT = 1 << 20 };
  xrt_client *client;
  assert_ok(xrt_client_create(
      &(xrt_client_options){sizeof(xrt_client_options), .memory_limit = LIMIT}, &client));
  xrt_executable *e = compile_text(client, SORT, NULL);
  float *zeros = calloc(LIMIT, sizeof *zeros);
  // Some of these fail at the workspace, and some at the result.
  for (int64_t size = LIMIT / 8; size <= LIMIT; size += size / 3) {
    xrt_buffer *x =
        from_host(client, host_array(XRT_F32, SHAPE(size), zeros), XRT_HOST_BORROW, NULL);
    xrt_buffer *y = NULL;
    assert_error(xrt_execute(e, &x, 1, &y, 1, NULL), XRT_OUT_OF_MEMORY, "limit is 1048576");
    assert_int_equal(counters_of(e).workspace_bytes, 0);
    xrt_buffer_release(x);
    x = copy_floats(client, SHAPE(3), FLOATS(3, 1, 2));
    assert_ok(xrt_execute(e, &x, 1, &y, 1, NULL));
    assert_floats(y, 1, 2, 3);
    assert_true(counters_of(e).workspace_bytes > 0 && counters_of(e).client_bytes <= LIMIT);
    release_all((xrt_buffer *[]){x, y}, 2);
  }
  free(zeros);
  xrt_executable_release(e);
  xrt_client_release(client);
}

// Leaves a large workspace idle, and no room for one more byte. Returns how many buffers that took.
static size_t crowd(xrt_client *client, xrt_executable *e, xrt_buffer **ballast) {
  xrt_buffer *x =
      from_host(client, host_array(XRT_F32, SHAPE(1 << 14), FLOATS(0)), XRT_HOST_COPY, DIMS(0));
  ballast[0] = x;
  assert_ok(xrt_execute(e, &x, 1, &ballast[1], 1, NULL));
  size_t count = 2;
  for (int64_t size = 1 << 20; size;) {
    xrt_error *error =
        xrt_buffer_create(xrt_client_device(client, 0), XRT_U8, 1, &size, &ballast[count]);
    count += !error;
    if (error) size /= 2;
    xrt_error_release(error);
  }
  return count;
}

static void an_idle_workspace_is_never_why_a_call_fails(void **state) {
  (void)state;
  for (int background = 0; background < 2; background++) {
    xrt_client *client;
    assert_ok(xrt_client_create(
        &(xrt_client_options){sizeof(xrt_client_options), .memory_limit = 1 << 20}, &client));
    xrt_executable *e = compile_text(client, SORT, NULL);
    // The call in the background needs room for its result, and the other for a dense argument.
    xrt_buffer *ballast[64] = {0}, *y = background ? NULL : new_buffer(client, XRT_F32, SHAPE(3));
    const float every_other[] = {3, 0, 1, 0, 2};
    xrt_buffer *x =
        from_host(client, host_array(XRT_F32, SHAPE(3), every_other), XRT_HOST_BORROW, DIMS(8));
    size_t count = crowd(client, e, ballast);
    xrt_event *done;
    assert_ok(xrt_execute(e, &x, 1, &y, 1, HOW(.done = &done, .background = background)));
    assert_floats(y, 1, 2, 3);
    xrt_event_release(done);
    release_all(ballast, count);
    release_all((xrt_buffer *[]){x, y}, 2);
    xrt_executable_release(e);
    xrt_client_release(client);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      CPU_TEST(a_call_gets_the_smallest_variant_that_holds_it),
      CPU_TEST(wrong_batch_sizes_are_refused),
      CPU_TEST(hot_sizes_get_variants_until_there_are_too_many),
      CPU_TEST(an_update_in_place_touches_only_its_slice),
      CPU_TEST(an_update_waits_for_what_reads_the_old_value),
      CPU_TEST(every_result_sees_the_old_value_of_a_donated_argument),
      CPU_TEST(wrong_donations_are_refused),
      CPU_TEST(a_long_loop_stops_when_it_is_told_to),
      CPU_TEST(no_host_function_begins_after_the_deadline),
      CPU_TEST(a_loop_that_is_not_stopped_makes_every_trip),
      CPU_TEST(calls_in_the_background_run_in_order),
      CPU_TEST(the_child_of_a_fork_can_use_everything),
      CPU_TEST(an_idle_client_never_wakes),
      cmocka_unit_test(all_memory_comes_from_the_callers_allocator),
      cmocka_unit_test(a_call_past_the_memory_limit_fails_and_the_next_works),
      cmocka_unit_test(an_idle_workspace_is_never_why_a_call_fails),
  };
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  return cmocka_run_group_tests(tests, NULL, NULL);
}

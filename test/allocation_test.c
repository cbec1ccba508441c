// Each of XRT's own allocations fails in turn. Arguments, if there are any, are more programs to
// read, compile and explain.
#include "test/serve.h"
#include "test/sweep.h"

#include <fcntl.h>
#include <ftw.h>
#include <sched.h>

#ifdef __x86_64__
#define HOST_TARGET "avx2"
#else
#define HOST_TARGET "neon"
#endif

static char folder[] = "/tmp/xrt-allocations-XXXXXX";

static const char *in_folder(const char *name, char path[static PATH_MAX]) {
  snprintf(path, PATH_MAX, "%s/%s", folder, name);
  return path;
}

// Without stdio, whose allocations would be taken for XRT's. The bytes last until the next call.
static const char *contents_of(const char *path, size_t *size) {
  static char bytes[1 << 22];
  int file = open(path, O_RDONLY);
  *size = (size_t)read(file, bytes, sizeof bytes);
  close(file);
  assert_in_range(*size, 1, sizeof bytes - 1);
  return bytes;
}

static void note_text(char *listing) {
  note_result(listing, strlen(listing));
  xrt_text_release(listing);
}

// A dense layer

#define WEIGHTS 1, 0, 0, -1, 2, 3

static xrt_executable *compile_layer(xrt_client *client, xrt_compile_options options) {
  xrt_buffer *w = buffer_of(client, host_array(XRT_F32, SHAPE(3, 2), FLOATS(WEIGHTS)));
  options.struct_size = sizeof options;
  options.bound = &w;
  options.bound_count = 1;
  xrt_executable *e;
  TRY(xrt_compile(client, LAYER, strlen(LAYER), &options, &e));
  xrt_buffer_release(w);
  return e;
}

static void check_layer(xrt_buffer *y, int64_t batch) {
  assert_shape(y, batch, 2);
  const float *last = note_buffer(y) + 2 * (batch - 1), *row = numbers() + 3 * (batch - 1);
  assert_int_equal(last[0], abs((int)(row[0] + 2 * row[2])));
  assert_int_equal(last[1], abs((int)(3 * row[2] - row[1])));
}

static void call_layer(xrt_client *client, xrt_executable *e, int64_t batch) {
  xrt_buffer *x = buffer_of(client, host_array(XRT_F32, SHAPE(batch, 3), numbers())), *y = NULL;
  TRY(xrt_execute(e, &x, 1, &y, 1, NULL));
  check_layer(y, batch);
  xrt_buffer_release(x);
}

// The reserve, which at first has 256 MB

static void what_an_arena_borrows_is_lent_again(void **state) {
  (void)state;
  reserve r;
  assert_ok(reserve_open(&r));
  failing_arm(0, true);
  for (int i = 0; i < 5000; i++) {
    arena scratch = {.reserve = &r};
    char *bytes = arena_alloc(&scratch, 64 << 10);
    assert_int_equal(bytes[i]++, 0);
    assert_int_equal(bytes[0], !i);
    arena_free(&scratch);
  }
  failing.is_armed = false;
  assert_true(r.tapped);
  assert_in_range(r.used, 64 << 10, 128 << 10);
  reserve_close(&r);
}

static void the_reserve_outgrows_a_list_that_doubles(void **state) {
  (void)state;
  reserve r;
  assert_ok(reserve_open(&r));
  arena a = {.reserve = &r};
  for (size_t size = 1 << 20; size <= 256 << 20; size *= 2) arena_alloc(&a, size);
  assert_false(r.tapped);
  failing_arm(0, true);
  ((char *)arena_alloc(&a, 512 << 20))[(512 << 20) - 1] = 1;
  failing.is_armed = false;
  assert_true(r.tapped);
  arena_free(&a);
  reserve_close(&r);
}

// Clients and buffers

static void buffers(const char *name) {
  static const char npy[] = "\x93NUMPY\1\0\x3A\0{'descr': '>u2', 'fortran_order': True, "
                            "'shape': (2, 2)} \n\0\1\0\2\0\3\0\4";
  xrt_client *client = client_of(name, 2);
  xrt_host_array array = host_array(XRT_F32, SHAPE(MOST_FLOATS / 2), numbers());
  note_buffer(buffer_of(client, array));
  array.byte_strides = DIMS(8);
  note_buffer(buffer_of(client, array));
  array.use = XRT_HOST_BORROW;
  assert_true(note_buffer(buffer_of(client, array))[1] == numbers()[2]);
  xrt_buffer *b;
  TRY(xrt_buffer_create(xrt_client_device(client, 1), XRT_U8, SHAPE(3 << 20), &b));
  xrt_buffer_release(b);
  TRY(xrt_buffer_from_npy(xrt_client_device(client, 0), npy, sizeof npy - 1, 0, &b));
  assert_memory_equal(note_buffer(b), ((uint16_t[]){1, 3, 2, 4}), 8);
  end_with(client);
}

// Programs

static void import(const char *path) {
  size_t size;
  const char *source = contents_of(path, &size);
  xrt_client *client = client_of("reference", 1);
  xrt_executable *e;
  TRY(xrt_compile(client, source, size, NULL, &e));
  for (size_t i = 0; i < xrt_executable_result_count(e); i++) {
    const xrt_tensor_type *type = xrt_executable_result(e, i);
    note_result(type->dims, type->rank * sizeof *type->dims);
  }
  xrt_executable_release(e);
  end_with(client);
}

static void explain(const char *path) {
  size_t size;
  const char *source = contents_of(path, &size);
  xrt_client *client = client_of("cpu", 1);
  char *listing;
  TRY(xrt_explain(client, source, size, NULL, XRT_EXPLAIN_JSON, &listing));
  note_text(listing);
  TRY(xrt_explain(client, source, size, OPTIONS(.target = "sm_90"), 0, &listing));
  note_text(listing);
  end_with(client);
}

static void convert(const char *path) {
  size_t size;
  const char *source = contents_of(path, &size);
  xrt_graph *g;
  char *listing;
  TRY(xrt_graph_read(NULL, source, size, &g));
  TRY(xrt_graph_write(g, XRT_GRAPH_JSON, &listing));
  note_text(listing);
  TRY(xrt_graph_write(g, XRT_GRAPH_STABLEHLO, &listing));
  note_text(listing);
  xrt_graph_release(g);
}

// A graph's errors are sticky, so it is begun again.
static xrt_error *build_layer(xrt_graph **out) {
  XRT_TRY(xrt_graph_create("layer", out));
  xrt_graph *g = *out;
  xrt_node *x = xrt_parameter(g, XRT_F32, "batch, 3");
  for (int i = 0; i < 20; i++) x = xrt_add(g, x, xrt_scalar(g, XRT_F32, i % 2 ? i - 1 : -i));
  xrt_node *w = xrt_constant(g, XRT_F32, "3, 2", FLOATS(WEIGHTS), 6 * sizeof(float));
  xrt_node *y = xrt_unary(g, "abs", xrt_matmul(g, x, w), "label=\"the result\"");
  xrt_error *error = xrt_graph_finish(g, &y, 1);
  if (error) xrt_graph_release(g);
  return error;
}

static void builder(const char *name) {
  xrt_client *client = client_of(name, 1);
  xrt_graph *g;
  xrt_executable *e;
  TRY(build_layer(&g));
  TRY(xrt_graph_compile(client, g, NULL, &e));
  xrt_graph_release(g);
  call_layer(client, e, 5);
  xrt_executable_release(e);
  end_with(client);
}

static void listings(const char *target) {
  char dump[PATH_MAX], *listing;
  xrt_client *client = client_of("cpu", 1);
  xrt_compile_options *o = OPTIONS(.target = target, .dump_directory = in_folder("dump", dump));
  TRY(xrt_explain(client, LAYER, strlen(LAYER), o, XRT_EXPLAIN_IR | XRT_EXPLAIN_ASSEMBLY,
                  &listing));
  note_text(listing);
  end_with(client);
}

// Files

static void write_file(const char *name, const void *bytes, size_t size) {
  char path[PATH_MAX];
  int file = open(in_folder(name, path), O_WRONLY | O_CREAT, 0600);
  assert_int_equal(write(file, bytes, size), size);
  close(file);
}

static char *put(char *at, const void *bytes, size_t size) { return mempcpy(at, bytes, size); }

#define PUT(at, type, ...) put(at, (const type[]){__VA_ARGS__}, sizeof(const type[]){__VA_ARGS__})

static void write_safetensors(void) {
  static const char header[] =
      "{\"0\": {\"dtype\": \"F32\", \"shape\": [3, 2], \"data_offsets\": [0, 24]}}";
  char bytes[256], *at = PUT(bytes, uint64_t, sizeof header - 1);
  at = PUT(stpcpy(at, header), float, WEIGHTS);
  write_file("w.safetensors", bytes, (size_t)(at - bytes));
}

// Its one member is deflated, as a single block that is stored.
static void write_npz(void) {
  static const char head[] =
      "\x93NUMPY\1\0\x3A\0{'descr': '<f4', 'fortran_order': False, 'shape': (3, 2)}\n";
  char npy[128], bytes[512];
  uint16_t size = (uint16_t)(PUT(put(npy, head, sizeof head - 1), float, WEIGHTS) - npy);
  uint32_t facts[] = {(uint32_t)crc32(0, (const Bytef *)npy, size), size + 5U, size, 5};
  char *at = PUT(stpcpy(bytes, "PK\3\4"), uint16_t, 20, 0, Z_DEFLATED, 0, 0);
  at = stpcpy(put(at, facts, sizeof facts), "0.npy\1");
  char *directory = put(PUT(at, uint16_t, size, (uint16_t)~size), npy, size);
  at = PUT(stpcpy(directory, "PK\1\2"), uint16_t, 20, 20, 0, Z_DEFLATED, 0, 0);
  char *end = stpcpy(PUT(put(at, facts, sizeof facts), uint16_t, 0, 0, 0, 0, 0, 0, 0), "0.npy");
  at = PUT(stpcpy(end, "PK\5\6"), uint16_t, 0, 0, 1, 1);
  at = PUT(PUT(at, uint32_t, end - directory, directory - bytes), uint16_t, 0);
  write_file("w.npz", bytes, (size_t)(at - bytes));
}

static void weights(const char *file) {
  char path[PATH_MAX];
  xrt_client *client = client_of("reference", 1);
  xrt_weights *w;
  TRY(xrt_weights_load(client, LAYER, strlen(LAYER), NULL, (const char *[]){in_folder(file, path)},
                       1, &w));
  xrt_executable *e;
  TRY(xrt_compile(client, LAYER, strlen(LAYER), OPTIONS(.bound = w->bound, w->bound_count), &e));
  xrt_weights_release(w);
  call_layer(client, e, 2);
  xrt_executable_release(e);
  end_with(client);
}

static xrt_error *save_layer(xrt_client *client, xrt_buffer *w, const char *target,
                             const char *path) {
  unlink(path);
  xrt_error *error = xrt_save(client, LAYER, strlen(LAYER),
                              OPTIONS(.bound = &w, 1, .target = target, .batch_sizes = "1"), path);
  assert_int_equal(access(path, F_OK) == 0, !error);
  return error;
}

static void save(const char *target) {
  char path[PATH_MAX];
  xrt_client *client = client_of("reference", 1);
  xrt_buffer *w = buffer_of(client, host_array(XRT_F32, SHAPE(3, 2), FLOATS(WEIGHTS)));
  TRY(save_layer(client, w, target, in_folder("again.xrt", path)));
  size_t size;
  const char *bytes = contents_of(path, &size);
  note_result(bytes, size);
  xrt_buffer_release(w);
  end_with(client);
}

// Calls. Those on a loaded program are quick to repeat.

static xrt_executable *load_layer(xrt_client *client) {
  char path[PATH_MAX];
  xrt_executable *e;
  TRY(xrt_load(client, in_folder("layer.xrt", path), NULL, &e));
  return e;
}

static void load_and_call(const char *name) {
  xrt_client *client = client_of(name, 1);
  xrt_executable *e = load_layer(client);
  call_layer(client, e, 1);
  call_layer(client, e, client->platform == PLATFORM_CPU ? 40000 : 40);
  float columns[2][2];
  xrt_host_array in = host_array(XRT_F32, SHAPE(2, 3), numbers());
  xrt_host_array out = host_array(XRT_F32, SHAPE(2, 2), columns);
  in.use = XRT_HOST_BORROW;
  out.use = XRT_HOST_BORROW_WRITABLE;
  in.byte_strides = out.byte_strides = DIMS(4, 8);
  xrt_buffer *x = buffer_of(client, in), *y = buffer_of(client, out);
  TRY(xrt_execute(e, &x, 1, &y, 1, NULL));
  assert_memory_equal(columns, FLOATS(7, 4, 0, 2), sizeof columns);
  release_all((xrt_buffer *[]){x, y}, 2);
  xrt_executable_release(e);

  char path[PATH_MAX];
  size_t size;
  const char *bytes = contents_of(in_folder("layer.xrt", path), &size);
  TRY(xrt_compile(client, bytes, size, NULL, &e));
  call_layer(client, e, 3);
  xrt_executable_release(e);
  end_with(client);
}

static xrt_error *call_in_background(xrt_executable *e, xrt_buffer *x, xrt_buffer **y) {
  xrt_event *done;
  XRT_TRY(xrt_execute(e, &x, 1, y, 1, HOW(.done = &done, .background = 1)));
  xrt_error *error = xrt_event_wait(done);
  xrt_event_release(done);
  return error;
}

static void background_calls(const char *name) {
  xrt_client *client = client_of(name, 1);
  xrt_executable *e = load_layer(client);
  xrt_host_array array = host_array(XRT_F32, SHAPE(9, 3), numbers());
  xrt_buffer *x = buffer_of(client, array), *y = NULL;
  TRY(call_in_background(e, x, &y));
  check_layer(y, 9);
  xrt_buffer_release(x);
  xrt_executable_release(e);
  end_with(client);
}

static void compile_and_call(const char *name) {
  xrt_client *client = client_of(name, 1);
  xrt_executable *e = compile_layer(client, (xrt_compile_options){.batch_sizes = "1"});
  call_layer(client, e, 1);
  call_layer(client, e, 7);
  xrt_executable_release(e);
  end_with(client);
}

// A variant that cannot be made is no error.
static void hot_sizes(const char *name) {
  xrt_client *client = client_of(name, 1);
  xrt_executable *e = compile_layer(client, (xrt_compile_options){.hot_calls = 1});
  call_layer(client, e, 1);
  while (!background_is_idle(client->compiles)) sched_yield();
  call_layer(client, e, 1);
  xrt_executable_release(e);
  end_with(client);
}

static void compile_cache(const char *name) {
  char cache[PATH_MAX];
  static int plays;
  sprintf(strchr(in_folder("cache", cache), 0), "%d", plays++);
  setenv("XRT_CACHE_DIR", cache, true);
  xrt_client *client = client_of(name, 1);
  for (int i = 0; i < 2; i++) {
    xrt_executable *e = compile_layer(client, (xrt_compile_options){0});
    call_layer(client, e, 4);
    xrt_executable_release(e);
  }
  end_with(client);
  setenv("XRT_CACHE_DIR", "", true);
}

static xrt_error *copy_operand(void *context, const xrt_call *call) {
  (void)context;
  memcpy(xrt_buffer_data(call->results[0]), xrt_buffer_data(call->operands[0]), 8);
  return NULL;
}

// A host's function, a sort, an assertion, and a size that follows from data.
static xrt_error *build_effects(xrt_graph **out) {
  XRT_TRY(xrt_graph_create(NULL, out));
  xrt_graph *g = *out;
  xrt_node *x = xrt_parameter(g, XRT_F32, "2");
  x = xrt_unary(g, "custom_call", x, "target=copy, dtypes=[float32], shapes=[\"2\"]");
  xrt_node *places = xrt_reshape(g, xrt_unary(g, "nonzero", x, "name=n"), "n");
  xrt_node *y = xrt_index_select(g, xrt_unary(g, "sort", x, NULL), 0, places);
  xrt_error *error = xrt_graph_finish(g, &y, 1);
  if (error) xrt_graph_release(g);
  return error;
}

static void effects(const char *name) {
  xrt_client *client = client_of(name, 1);
  xrt_function copy = {sizeof copy, "copy", .run = copy_operand};
  TRY(xrt_client_register_function(client, &copy));
  char path[PATH_MAX];
  xrt_executable *e;
  TRY(xrt_load(client, in_folder("effects.xrt", path), NULL, &e));
  xrt_buffer *x = buffer_of(client, host_array(XRT_F32, SHAPE(2), FLOATS(5, 0))), *y = NULL;
  int64_t most;
  TRY(xrt_executable_result_dims(e, &x, 1, (int64_t *[]){&most}, 1));
  TRY(xrt_execute(e, &x, 1, &y, 1, NULL));
  assert_int_equal(most, 2);
  assert_shape(y, 1);
  assert_true(*note_buffer(y) == 0);
  xrt_buffer_release(x);
  xrt_executable_release(e);
  end_with(client);
}

static int set_up(void **state) {
  (void)state;
  if (!mkdtemp(folder)) return -1;
  setenv("XRT_SIM_DEVICES", "2", true);
  simulate(NULL, NULL);
  write_safetensors();
  write_npz();
  char path[PATH_MAX], targets[32], *json;
  const char *cpu = getenv("XRT_CPU_TARGET");
  snprintf(targets, sizeof targets, "%s,sm_80", cpu && *cpu ? cpu : HOST_TARGET);
  xrt_client *client = new_client("cpu", 1);
  xrt_buffer *w = layer_weights(client);
  assert_ok(save_layer(client, w, targets, in_folder("layer.xrt", path)));
  xrt_graph *g;
  assert_ok(build_effects(&g));
  assert_ok(xrt_graph_write(g, XRT_GRAPH_JSON, &json));
  assert_ok(xrt_save(client, json, strlen(json), OPTIONS(.target = targets),
                     in_folder("effects.xrt", path)));
  xrt_text_release(json);
  xrt_graph_release(g);
  xrt_buffer_release(w);
  xrt_client_release(client);
  return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  return remove(path);
}

static int tear_down(void **state) {
  print_counts(state);
  return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

#define FIXTURE(name) "test/fixtures/" name

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(what_an_arena_borrows_is_lent_again),
      cmocka_unit_test(the_reserve_outgrows_a_list_that_doubles),
      SCENE(buffers, "cpu", ALL),
      SCENE(buffers, "cuda:all", SOME),
      SCENE(import, FIXTURE("tour.mlir"), ALL),
      SCENE(import, FIXTURE("sums.jax"), ALL),
      SCENE(import, FIXTURE("tour-1.15.0.mlirbc"), ALL),
      SCENE(import, FIXTURE("sharded.mlirbc"), ALL),
      SCENE(import, FIXTURE("pruned.jax"), ALL),
      SCENE(import, FIXTURE("graph-1.json"), ALL),
      SCENE(explain, FIXTURE("tour.mlir"), SOME),
      SCENE(explain, FIXTURE("sums.jax"), SOME),
      SCENE(convert, FIXTURE("tour.mlir"), SOME),
      SCENE(convert, FIXTURE("graph-1.json"), SOME),
      SCENE(builder, "reference", SOME),
      SCENE(weights, "w.safetensors", ALL),
      SCENE(weights, "w.npz", ALL),
      SCENE(load_and_call, "cpu", ALL),
      SCENE(load_and_call, "reference", ALL),
      SCENE(load_and_call, "cuda", SOME),
      SCENE(background_calls, "cpu", ALL),
      SCENE(background_calls, "cuda", SOME),
      SCENE(effects, "cpu", ALL),
      SCENE(effects, "reference", SOME),
      SCENE(effects, "cuda", SOME),
      SCENE(compile_and_call, "cpu", FEW),
      SCENE(compile_and_call, "cuda", FEW),
      SCENE(hot_sizes, "cpu", FEW),
      SCENE(compile_cache, "cpu", FEW),
      SCENE(listings, "avx2", FEW),
      SCENE(save, "neon,sm_90", FEW),
  };
  if (argc == 2 && access(argv[1], F_OK) != 0) cmocka_set_test_filter(argv[--argc]);
  if (argc == 1) return cmocka_run_group_tests(tests, set_up, tear_down);
  int failures = 0;
  for (int i = 1; i < argc; i++) {
    scene s = {explain, argv[i], SOME};
    const struct CMUnitTest one[] = {{argv[i], sweep_scene, NULL, say_where_it_failed, &s}};
    failures += cmocka_run_group_tests(one, NULL, NULL);
  }
  return failures;
}

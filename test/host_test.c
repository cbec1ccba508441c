// XRT as a guest: it leaves the process as it finds it, whatever odd state that is in.
#include "base/sanitizer.h"
#include "codegen/shared/internal.h"
#include "test/serve.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <locale.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

// Its constants are folded, and some of that overflows or is invalid.
static const char FOLDED[] =
    "func.func @main(%x: tensor<4xf64>) -> tensor<4xf64> {\n"
    "  %a = stablehlo.constant dense<[0.1, 0.3, 1.0e300, 0.0]> : tensor<4xf64>\n"
    "  %b = stablehlo.constant dense<[1.0, 1.0, 1.0e-300, 0.0]> : tensor<4xf64>\n"
    "  %c = stablehlo.divide %a, %b : tensor<4xf64>\n"
    "  %half = stablehlo.constant dense<0.5> : tensor<4xf64>\n"
    "  %d = stablehlo.multiply %x, %half : tensor<4xf64>\n"
    "  %y = stablehlo.add %c, %d : tensor<4xf64>\n"
    "  return %y : tensor<4xf64>\n"
    "}";

typedef struct outputs {
  double numbers[2][4];
  char *texts[3];
} outputs;

static void run_folded(xrt_client *client, const char *source, double *out) {
  xrt_executable *e = compile_text(client, source, NULL);
  xrt_host_array zeros = host_array(XRT_F64, SHAPE(4), (double[4]){0});
  xrt_buffer *b[] = {from_host(client, zeros, XRT_HOST_COPY, NULL), NULL};
  assert_ok(xrt_execute(e, b, 1, b + 1, 1, NULL));
  assert_ok(xrt_buffer_to_host(b[1], out, 4 * sizeof *out));
  release_all(b, 2);
  xrt_executable_release(e);
}

// All that reads or writes a real number.
static outputs handle_numbers(xrt_client *client) {
  outputs o;
  xrt_graph *g;
  assert_ok(xrt_explain(client, FOLDED, strlen(FOLDED), NULL, XRT_EXPLAIN_IR, &o.texts[0]));
  assert_ok(xrt_graph_read(NULL, FOLDED, strlen(FOLDED), &g));
  assert_ok(xrt_graph_write(g, XRT_GRAPH_JSON, &o.texts[1]));
  assert_ok(xrt_graph_write(g, XRT_GRAPH_STABLEHLO, &o.texts[2]));
  xrt_graph_release(g);
  run_folded(client, FOLDED, o.numbers[0]);
  run_folded(client, o.texts[1], o.numbers[1]);
  return o;
}

static void assert_same_outputs(outputs got, outputs expected) {
  assert_true(got.numbers[0][0] == 0.1 && got.numbers[1][1] == 0.3);
  assert_memory_equal(got.numbers, expected.numbers, sizeof got.numbers);
  for (size_t i = 0; i < COUNT(got.texts); i++) {
    assert_string_equal(got.texts[i], expected.texts[i]);
    xrt_text_release(got.texts[i]);
    xrt_text_release(expected.texts[i]);
  }
}

static void rounding_and_traps_are_the_hosts_own(void **state) {
  outputs expected = handle_numbers(*state);
  fesetround(FE_DOWNWARD);
  feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
  int traps = fegetexcept();
  outputs got = handle_numbers(*state);
  bool is_kept = fegetround() == FE_DOWNWARD && fegetexcept() == traps;
  fesetenv(FE_DFL_ENV);
  assert_true(is_kept);
  assert_same_outputs(got, expected);
}

// The machine need have no such locale, so this makes one.
static bool use_a_decimal_comma(void) {
  char folder[] = "/tmp/xrt-locale-XXXXXX", command[512];
  assert_non_null(mkdtemp(folder));
  sprintf(
      command,
      "cd %s && printf 'CHARMAP\\n<U002C> \\\\x2c\\nEND CHARMAP\\n' > map && printf '"
      "LC_NUMERIC\\ndecimal_point \"<U002C>\"\\nthousands_sep \"\"\\ngrouping -1\\n"
      "END LC_NUMERIC\\n' | localedef -c -f ./map ./comma 2>/dev/null; test -e comma/LC_NUMERIC",
      folder);
  bool is_made = system(command) == 0; // NOLINT(cert-env33-c)
  setenv("LOCPATH", folder, true);
  is_made = is_made && setlocale(LC_NUMERIC, "comma");
  unsetenv("LOCPATH");
  sprintf(command, "rm -r %s", folder);
  return system(command) == 0 && is_made; // NOLINT(cert-env33-c)
}

static void a_decimal_comma_changes_nothing(void **state) {
  outputs expected = handle_numbers(*state);
  assert_true(use_a_decimal_comma());
  outputs got = handle_numbers(*state);
  char half[8];
  snprintf(half, sizeof half, "%.1f", 0.5);
  setlocale(LC_NUMERIC, "C");
  assert_string_equal(half, "0,5");
  assert_same_outputs(got, expected);
}

// Signals, descriptors and streams

static xrt_executable *compile_layer(xrt_client *client, xrt_compile_options options) {
  xrt_buffer *w = layer_weights(client);
  options.struct_size = sizeof options;
  options.bound = &w;
  options.bound_count = 1;
  xrt_executable *e = compile_text(client, LAYER, &options);
  xrt_buffer_release(w);
  return e;
}

static bool works_in_the_background(xrt_client *client, xrt_executable *e) {
  xrt_buffer *b[] = {copy_floats(client, SHAPE(1, 3), FLOATS(1, 1, 1)), NULL};
  xrt_event *done = NULL;
  xrt_error *error = xrt_execute(e, b, 1, b + 1, 1, HOW(.done = &done, .background = 1));
  if (!error) error = xrt_event_wait(done);
  bool works = !error && ((const float *)xrt_buffer_data(b[1]))[0] == 3;
  xrt_error_release(error);
  xrt_event_release(done);
  release_all(b, 2);
  return works;
}

static size_t entries_in(const char *path) {
  size_t count = 0;
  DIR *folder = opendir(path);
  while (folder && readdir(folder)) count++;
  if (folder) closedir(folder);
  return count;
}

static void the_process_is_left_as_it_was(void **state) {
  struct sigaction before[NSIG] = {0}, after;
  for (int i = 1; i < NSIG; i++) sigaction(i, NULL, &before[i]);
  int streams[] = {dup(1), dup(2)}, said = memfd_create("said", 0);
  size_t descriptors = entries_in("/proc/self/fd"), threads = entries_in("/proc/self/task");
  fflush(NULL);
  dup2(said, 1);
  dup2(said, 2);
  xrt_executable *e = compile_layer(*state, (xrt_compile_options){.hot_calls = 1}), *none;
  bool works = layer_is_right(*state, e, 100000) && works_in_the_background(*state, e);
  xrt_error_release(xrt_compile(*state, "nonsense", 8, NULL, &none));
  fflush(NULL);
  dup2(streams[0], 1);
  dup2(streams[1], 2);
  assert_true(works);
  assert_int_equal(lseek(said, 0, SEEK_END), 0);
  assert_int_equal(entries_in("/proc/self/fd"), descriptors);
  for (int i = 1; i < NSIG; i++)
    if (sigaction(i, NULL, &after) == 0) assert_true(after.sa_handler == before[i].sa_handler);

  // A host may block a signal late, to wait for it. Any thread that had not would die of it.
  assert_int_equal(entries_in("/proc/self/task"), threads + 3);
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGUSR1);
  sigprocmask(SIG_BLOCK, &awaited, NULL);
  kill(getpid(), SIGUSR1);
  assert_int_equal(sigtimedwait(&awaited, NULL, &(struct timespec){60, 0}), SIGUSR1);
  xrt_executable_release(e);
}

// A host that counts references may drop its last ones in a buffer's `release`, on XRT's thread.

typedef struct model {
  xrt_client *client;
  xrt_executable *executable;
  sem_t may_run;
} model;

static void drop_model(void *context) {
  model *m = context;
  xrt_executable_release(m->executable);
  xrt_client_release(m->client);
}

static void wait_to_run(void *context, const xrt_span *span) {
  (void)span;
  model *m = context;
  sem_wait(&m->may_run);
  sem_post(&m->may_run);
}

static void the_last_release_may_come_from_a_callback(void **state) {
  (void)state;
  size_t threads = entries_in("/proc/self/task");
  model m = {.client = new_client("cpu", 1)};
  m.executable = compile_layer(m.client, (xrt_compile_options){0});
  sem_init(&m.may_run, 0, 0);
  float y[2] = {0};
  xrt_host_array x = host_array(XRT_F32, SHAPE(1, 3), FLOATS(1, 1, 1));
  x.release = drop_model;
  x.context = &m;
  xrt_buffer *b[] = {
      from_host(m.client, x, XRT_HOST_BORROW, NULL),
      from_host(m.client, host_array(XRT_F32, SHAPE(1, 2), y), XRT_HOST_BORROW_WRITABLE, NULL)};
  xrt_event *done;
  assert_ok(xrt_execute(m.executable, b, 1, b + 1, 1, HOW(.done = &done, wait_to_run, &m, 1)));
  xrt_event_release(done);
  release_all(b, 2);
  sem_post(&m.may_run);
  for (int i = 0; i < 60000 && entries_in("/proc/self/task") > threads; i++) usleep(1000);
  assert_in_range(entries_in("/proc/self/task"), 0, threads);
  assert_true(y[0] == 3 && y[1] == 2);
}

// Forks. This program stands for a kernel that cannot wipe memory in a child.

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int madvise(void *start, size_t size, int advice) {
  if (advice != MADV_WIPEONFORK) return (int)syscall(SYS_madvise, start, size, advice);
  errno = EINVAL;
  return -1;
}

static void a_child_has_queues_of_its_own_on_any_kernel(void **state) {
  xrt_executable *e = compile_layer(*state, (xrt_compile_options){0});
  assert_true(layer_is_right(*state, e, 100000) && works_in_the_background(*state, e));
  pid_t child = fork_at_rest();
  if (!child) {
    bool works = layer_is_right(*state, e, 100000) && works_in_the_background(*state, e);
    xrt_executable_release(e);
    xrt_client_release(*state);
    _exit(!works);
  }
  assert_int_equal(status_of(child), 0);
  xrt_executable_release(e);
}

// LLVM

static xrt_code emit_what_the_machine_lacks(void) {
  cg *g;
  assert_ok(cg_open(&(cg_machine){"aarch64-unknown-linux-gnu", "generic", "+neon", 128}, &g));
  cg_begin_function(g, "f", 0);
  cg_call(g, "llvm.x86.sse2.pause", NULL, 0, NULL, 0);
  cg_end_function(g);
  cg_bytes object;
  xrt_error *error = cg_emit(g, CG_OBJECT, &object);
  cg_close(g);
  return strstr(xrt_error_message(error), "Cannot select") ? xrt_error_code(error) : XRT_OK;
}

// In a child, as what LLVM was working on is never freed.
static void a_fatal_error_in_llvm_is_an_error(void **state) {
  pid_t child = fork_at_rest();
  if (!child) {
    xrt_code code = emit_what_the_machine_lacks();
    _exit(layer_is_right(*state, compile_layer(*state, (xrt_compile_options){0}), 5) ? (int)code
                                                                                     : 0);
  }
  assert_int_equal(status_of(child), XRT_INTERNAL << 8);
}

static rlim_t addresses_in_use(void) {
  char pages[32] = "";
  int file = open("/proc/self/statm", O_RDONLY);
  assert_true(read(file, pages, sizeof pages - 1) > 0);
  close(file);
  return strtoul(pages, NULL, 10) * (rlim_t)getpagesize();
}

static xrt_code compile_within(rlim_t room, const char *source, size_t size) {
  pid_t child = fork_at_rest();
  if (!child) {
    signal(SIGSEGV, SIG_DFL);
    rlim_t limit = addresses_in_use() + room;
    setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
    xrt_client *client;
    xrt_executable *e;
    xrt_error *error = xrt_client_create(
        &(xrt_client_options){sizeof(xrt_client_options), .num_threads = 4}, &client);
    _exit((int)xrt_error_code(error ? error : xrt_compile(client, source, size, NULL, &e)));
  }
  int status = status_of(child);
  if (!WIFEXITED(status)) fail_msg("signal %d with %lu bytes to spare", WTERMSIG(status), room);
  return WEXITSTATUS(status);
}

// It closes in on the least room that will do, which is where LLVM would be the one to run out.
static void a_limit_on_addresses_gives_an_error(void **state) {
  (void)state;
  if (UNDER_ASAN) skip(); // whose own allocator ends the process
  static char source[1 << 16];
  int file = open("test/fixtures/tour.mlir", O_RDONLY);
  size_t size = (size_t)read(file, source, sizeof source);
  close(file);
  rlim_t too_little = 0, enough = 1 << 30;
  assert_int_equal(compile_within(too_little, source, size), XRT_OUT_OF_MEMORY);
  while (enough - too_little > 256 << 10) {
    rlim_t room = (enough + too_little) / 2;
    xrt_code code = compile_within(room, source, size);
    assert_true(code == XRT_OK || code == XRT_OUT_OF_MEMORY);
    *(code ? &too_little : &enough) = room;
  }
  assert_in_range(enough >> 20, 1, 400);
}

// 600 folds share a region of 6,000 nodes, so lowering takes far more than the graph foretells.
static void a_pass_that_multiplies_stops_when_memory_runs_out(void **state) {
  (void)state;
  if (UNDER_ASAN) skip();
  enum { LEAVES = 2048, FOLDS = 600 };
  xrt_graph *g;
  assert_ok(xrt_graph_create("folds", &g));
  xrt_node *x = xrt_parameter(g, XRT_I64, "8"), *sum = xrt_parameter(g, XRT_I64, "");
  xrt_region_begin(g);
  xrt_node *tree[2 * LEAVES], *a = xrt_parameter(g, XRT_I64, ""),
                              *b = xrt_parameter(g, XRT_I64, "");
  for (int64_t i = 0; i < LEAVES; i++)
    tree[LEAVES + i] =
        xrt_binary(g, "xor", i ? b : a, xrt_constant(g, XRT_I64, "", &i, sizeof i), NULL);
  for (size_t i = LEAVES - 1; i > 0; i--)
    tree[i] = xrt_binary(g, "subtract", tree[2 * i], tree[2 * i + 1], NULL);
  xrt_node *region = xrt_region_end(g, &tree[1], 1);
  for (int i = 0; i < FOLDS; i++) sum = xrt_op(g, "reduce", (xrt_node *[]){x, sum, region}, 3, "");
  assert_ok(xrt_graph_finish(g, &sum, 1));
  char *json;
  assert_ok(xrt_graph_write(g, XRT_GRAPH_JSON, &json));
  assert_int_equal(compile_within(320 << 20, json, strlen(json)), XRT_OUT_OF_MEMORY);
  xrt_text_release(json);
  xrt_graph_release(g);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_limit_on_addresses_gives_an_error), // while the heap has nothing spare
      cmocka_unit_test(a_pass_that_multiplies_stops_when_memory_runs_out),
      CPU_TEST(the_process_is_left_as_it_was),
      CPU_TEST(rounding_and_traps_are_the_hosts_own),
      CPU_TEST(a_decimal_comma_changes_nothing),
      cmocka_unit_test(the_last_release_may_come_from_a_callback),
      CPU_TEST(a_child_has_queues_of_its_own_on_any_kernel),
      CPU_TEST(a_fatal_error_in_llvm_is_an_error),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// What the tests of serving share.
#pragma once

#include "test/public.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

// abs(x w)
static const char LAYER[] =
    "func.func @main(%w: tensor<3x2xf32>, %x: tensor<?x3xf32>) -> tensor<?x2xf32> {\n"
    "  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]\n"
    "    : (tensor<?x3xf32>, tensor<3x2xf32>) -> tensor<?x2xf32>\n"
    "  %1 = stablehlo.abs %0 : tensor<?x2xf32>\n"
    "  return %1 : tensor<?x2xf32>\n"
    "}\n";

#define OPTIONS(...)                                                                               \
  (&(xrt_compile_options){.struct_size = sizeof(xrt_compile_options), __VA_ARGS__})
#define HOW(...) (&(xrt_execute_options){.struct_size = sizeof(xrt_execute_options), __VA_ARGS__})

#define CPU_TEST(name) cmocka_unit_test_setup_teardown(name, open_cpu, close_host)

static inline xrt_buffer *layer_weights(xrt_client *client) {
  return copy_floats(client, SHAPE(3, 2), FLOATS(1, 0, 0, -1, 2, 3));
}

// Whether LAYER, with those weights bound, is right at that batch size.
static inline bool layer_is_right(xrt_client *client, xrt_executable *e, int64_t batch) {
  float *rows = calloc((size_t)batch + 1, 3 * sizeof *rows);
  for (int64_t i = 0; i < 3 * batch; i++) rows[i] = (float)(i % 11 - 5);
  xrt_buffer *x = copy_floats(client, SHAPE(batch, 3), rows), *y = NULL;
  xrt_error *error = xrt_execute(e, &x, 1, &y, 1, NULL);
  float *got = calloc((size_t)batch + 1, 2 * sizeof *got);
  if (!error) error = xrt_buffer_to_host(y, got, (size_t)batch * 2 * sizeof *got);
  bool right = !error;
  for (int64_t i = 0; right && i < batch; i++) {
    const float *row = rows + 3 * i;
    right = got[2 * i] == (float)abs((int)(row[0] + 2 * row[2])) &&
            got[2 * i + 1] == (float)abs((int)(3 * row[2] - row[1]));
  }
  xrt_error_release(error);
  release_all((xrt_buffer *[]){x, y}, 2);
  free(rows);
  free(got);
  return right;
}

static inline xrt_counters counters_of(const xrt_executable *e) {
  xrt_counters counters = {.struct_size = sizeof counters};
  assert_ok(xrt_executable_counters(e, &counters));
  return counters;
}

static inline void assert_variant(const xrt_executable *e, size_t index, int64_t least,
                                  int64_t most, uint64_t calls) {
  xrt_variant v = {.struct_size = sizeof v};
  assert_ok(xrt_executable_variant(e, index, &v));
  assert_int_equal(v.least_batch, least);
  assert_int_equal(v.most_batch, most);
  assert_int_equal(v.calls, calls);
}

// How often the other threads have left a core, or -1 if one is not asleep. Counts XRT's own.
static inline long switches_while_asleep(int *ours) {
  long switches = 0;
  bool asleep = true;
  *ours = 0;
  DIR *tasks = opendir("/proc/self/task");
  assert_non_null(tasks);
  for (const struct dirent *task; (task = readdir(tasks));) {
    long id = strtol(task->d_name, NULL, 10);
    if (id == 0 || id == gettid()) continue;
    char path[64], status[8192] = "";
    snprintf(path, sizeof path, "/proc/self/task/%ld/status", id);
    FILE *file = fopen(path, "r");
    bool is_alive = file && fread(status, 1, sizeof status - 1, file);
    if (file) fclose(file);
    if (!is_alive) continue;
    *ours += strstr(status, "Name:\txrt-") != NULL;
    asleep &= strstr(status, "State:\tS") != NULL;
    for (char *at = status; (at = strstr(at, "ctxt_switches:"));)
      switches += strtol(strchr(at, ':') + 1, &at, 10);
  }
  closedir(tasks);
  return asleep ? switches : -1;
}

// Waits until no other thread wakes for that many microseconds. Returns how many XRT has.
static inline int await_sleep(useconds_t quiet) {
  int ours;
  for (long before = -1, after = -2, waited = 0; before < 0 || before != after; waited += quiet) {
    assert_true(waited < 20000000);
    before = switches_while_asleep(&ours);
    usleep(quiet);
    after = switches_while_asleep(&ours);
  }
  return ours;
}

// Unlike libc's, ASan's allocator stays locked in a child if another thread was in it, as any
// thread is when it starts.
static inline pid_t fork_at_rest(void) {
  await_sleep(1000);
  pid_t child = fork();
  if (!child) alarm(120);
  return child;
}

static inline int status_of(pid_t child) {
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  return status;
}

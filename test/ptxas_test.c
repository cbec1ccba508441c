// NVIDIA's assembler accepts the PTX that XRT emits. The tests are skipped if it is not installed.
#include "api/compile.h"
#include "support/gpu_programs.h"
#include "support/random_graph.h"
#include "support/sketch.h"
#include "support/trials.h"

#include <cjson/cJSON.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const TARGETS[] = {"sm_80", "sm_90"};

// Runs ptxas with `input` as its standard input. Returns its exit status, or -1 if it is missing.
static int run_ptxas(const char *const *arguments, const char *input) {
  int file = memfd_create("ptx", 0), status = -1;
  assert_int_equal(write(file, input, strlen(input)), strlen(input));
  lseek(file, 0, SEEK_SET);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, file, STDIN_FILENO);
  pid_t child;
  if (posix_spawnp(&child, "ptxas", &actions, NULL, (char *const *)arguments, environ) == 0)
    waitpid(child, &status, 0);
  posix_spawn_file_actions_destroy(&actions);
  close(file);
  return status;
}

// With `in_registers`, a spill or any other use of a thread's stack is an error.
static bool assembles(ir_graph *g, xrt_compile_options options, bool in_registers) {
  char *json;
  sketch_expect_ok(
      explain_graph_for_gpu(NULL, g, &options, XRT_EXPLAIN_JSON | XRT_EXPLAIN_ASSEMBLY, &json));
  cJSON *root = cJSON_Parse(json);
  free(json);
  const char *arguments[] = {"ptxas",
                             "-arch",
                             options.target,
                             "-o",
                             "/dev/null",
                             "-",
                             "--warning-as-error",
                             in_registers ? "--warn-on-spills" : NULL,
                             "--warn-on-local-memory-usage",
                             NULL};
  int status = run_ptxas(arguments, cJSON_GetStringValue(cJSON_GetObjectItem(root, "assembly")));
  cJSON_Delete(root);
  return status == 0;
}

static void need_ptxas(void) {
  const char *arguments[] = {"ptxas", "-arch", "sm_80", "-o", "/dev/null", "-", NULL};
  if (run_ptxas(arguments, ".version 7.8\n.target sm_80\n.address_size 64\n") == -1) skip();
}

static void each_kind_of_task_fits_in_registers(void **state) {
  (void)state;
  need_ptxas();
  for (size_t i = 0; i < GPU_PROGRAM_COUNT * COUNT_OF(TARGETS); i++) {
    const gpu_program *p = &GPU_PROGRAMS[i / COUNT_OF(TARGETS)];
    xrt_compile_options options = {.target = TARGETS[i % COUNT_OF(TARGETS)],
                                   .allow_tf32 = p->allow_tf32};
    ir_graph g;
    gpu_program_build(p, &g);
    if (!assembles(&g, options, true)) fail_msg("%s, for %s", p->name, options.target);
    ir_graph_free(&g);
  }
}

// XRT_TEST_SEEDS=first:count picks the seeds.
static void random_graphs_assemble(void **state) {
  (void)state;
  need_ptxas();
  seed_range range = seeds_to_run("1:30");
  for (size_t i = 0; i < (range.end - range.first) * COUNT_OF(TARGETS); i++) {
    size_t seed = range.first + i / COUNT_OF(TARGETS);
    xrt_compile_options options = {.target = TARGETS[i % COUNT_OF(TARGETS)]};
    random_graph r;
    sketch_expect_ok(random_graph_make(&r, seed));
    if (!assembles(&r.graph, options, false)) fail_msg("seed %zu, for %s", seed, options.target);
    random_graph_free(&r);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_kind_of_task_fits_in_registers),
      cmocka_unit_test(random_graphs_assemble),
  };
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// Prints how a compile's time and peak memory grow with the program, as a Markdown table.
//
//   growth                          a chain and layers, of 1,000, 10,000 and 100,000 ops
//   growth PLATFORM SHAPE OPS...    the platform "mesh" is two CPUs, and the shape "all" is each
//
// Each compile has a process of its own, one thread with a stack of 512 KB, and no cache.
#include "long_programs.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <xrt.h>

enum { STACK_BYTES = 512 << 10, MOST_SECONDS = 60 };

typedef struct trial {
  const char *platform;
  const long_program *program;
  int ops;
} trial;

static void check(xrt_error *error) {
  if (!error) return;
  printf(" %s |", xrt_error_message(error));
  exit(EXIT_SUCCESS);
}

static double peak_megabytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return (double)usage.ru_maxrss / 1024;
}

static void *print_cell(void *argument) {
  const trial *t = argument;
  char *source;
  size_t size;
  FILE *stream = open_memstream(&source, &size);
  if (!stream) exit(EXIT_FAILURE);
  t->program->write(stream, t->ops);
  fclose(stream);

  bool is_mesh = strcmp(t->platform, "mesh") == 0;
  xrt_client_options on = {sizeof on, is_mesh ? "cpu" : t->platform, 1,
                           .device_count = 1 + is_mesh};
  xrt_compile_options options = {.struct_size = sizeof options};
  xrt_client *client;
  check(xrt_client_create(&on, &client));
  if (is_mesh) check(xrt_mesh_create(client, NULL, &options.mesh));
  double before = peak_megabytes();
  clock_t start = clock();
  xrt_executable *executable;
  check(xrt_compile(client, source, size, &options, &executable));
  printf(" %.2f s, %.0f MB |", (double)(clock() - start) / CLOCKS_PER_SEC,
         peak_megabytes() - before);
  exit(EXIT_SUCCESS);
}

_Noreturn static void run_on_a_small_stack(trial *t) {
  setrlimit(RLIMIT_CPU, &(struct rlimit){MOST_SECONDS, MOST_SECONDS});
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  if (pthread_create(&thread, &attributes, print_cell, t) == 0) pthread_join(thread, NULL);
  exit(EXIT_FAILURE);
}

static bool measure(trial t) {
  fflush(stdout);
  pid_t child = fork();
  if (child == 0) run_on_a_small_stack(&t);
  int status = -1;
  if (child > 0) waitpid(child, &status, 0);
  if (status != 0) printf(" %s |", WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "Failed");
  return status == 0;
}

static bool print_table(const char *platform, const char *shapes, char **ops, int count) {
  printf("| Program |");
  for (int k = 0; k < count; k++) printf(" %s ops |", ops[k]);
  printf("\n|---|");
  for (int k = 0; k < count; k++) printf("---|");
  int rows = 0, failures = 0;
  for (size_t i = 0; i < sizeof long_programs / sizeof *long_programs; i++) {
    if (strcmp(shapes, "all") != 0 && !strstr(shapes, long_programs[i].name)) continue;
    printf("\n| %s |", long_programs[i].description);
    for (int k = 0; k < count; k++)
      failures += !measure((trial){platform, &long_programs[i], (int)strtol(ops[k], NULL, 10)});
    rows++;
  }
  printf("\n");
  return rows && !failures;
}

int main(int argc, char **argv) {
  setenv("XRT_CACHE_DIR", "", true);
  if (argc == 1)
    return !print_table("cpu", "chain,layers", (char *[]){"1000", "10000", "100000"}, 3);
  if (argc > 3) return !print_table(argv[1], argv[2], argv + 3, argc - 3);
  fputs("usage: growth [PLATFORM SHAPE OPS...]\n", stderr);
  return 2;
}

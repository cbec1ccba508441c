// Times single calls through the C ABI, as a server makes them: the arguments and the results are
// the caller's own memory. Where `xrt bench` gives a median, this gives the spread too.
//
//   calls [--threads N] PROGRAM SIZE...
//
// At each SIZE, every symbolic dimension of the arguments has that size. Arguments of type float32
// hold random values, and others hold zeros. Each time includes one reading of the clock.
#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xrt.h>

enum { CACHE_LINE = 64, MIN_CALLS = 5, MAX_CALLS = 1 << 20 };
static const double seconds_a_size = 0.3;

typedef struct call {
  xrt_executable *executable;
  xrt_buffer **arguments, **results;
  size_t argument_count, result_count;
} call;

_Noreturn static void die(const char *message) {
  fprintf(stderr, "calls: %s\n", message);
  exit(EXIT_FAILURE);
}

static void check(xrt_error *error) {
  if (error) die(xrt_error_message(error));
}

static void *allocate(size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) die("out of memory");
  void *block = aligned_alloc(CACHE_LINE, (bytes / CACHE_LINE + 1) * CACHE_LINE);
  if (!block) die("out of memory");
  return memset(block, 0, bytes);
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

// Buffers

// The buffer frees its memory when it is released.
static xrt_buffer *host_buffer(xrt_device *device, const xrt_tensor_type *type,
                               const int64_t *dims) {
  size_t count = 1;
  for (size_t i = 0; i < type->rank; i++)
    if (__builtin_mul_overflow(count, dims[i], &count)) die("out of memory");
  void *data = allocate(count, xrt_dtype_size(type->dtype));
  if (type->dtype == XRT_F32)
    for (size_t i = 0; i < count; i++) ((float *)data)[i] = (float)(drand48() - 0.5);

  xrt_host_array array = {
      .struct_size = sizeof array,
      .data = data,
      .dtype = type->dtype,
      .use = XRT_HOST_BORROW_WRITABLE,
      .rank = type->rank,
      .dims = dims,
      .release = free,
      .context = data,
  };
  xrt_buffer *buffer;
  check(xrt_buffer_from_host(device, &array, &buffer));
  return buffer;
}

static void make_arguments(call *c, xrt_device *device, int64_t size) {
  c->argument_count = xrt_executable_argument_count(c->executable);
  c->arguments = allocate(c->argument_count, sizeof *c->arguments);
  for (size_t i = 0; i < c->argument_count; i++) {
    const xrt_tensor_type *type = xrt_executable_argument(c->executable, i);
    int64_t *dims = allocate(type->rank, sizeof *dims);
    for (size_t d = 0; d < type->rank; d++) dims[d] = type->dims[d] < 0 ? size : type->dims[d];
    c->arguments[i] = host_buffer(device, type, dims);
    free(dims);
  }
}

static void make_results(call *c, xrt_device *device) {
  size_t count = c->result_count = xrt_executable_result_count(c->executable);
  c->results = allocate(count, sizeof *c->results);
  int64_t **dims = allocate(count, sizeof *dims);
  for (size_t i = 0; i < count; i++)
    dims[i] = allocate(xrt_executable_result(c->executable, i)->rank, sizeof **dims);
  check(xrt_executable_result_dims(c->executable, c->arguments, c->argument_count, dims, count));
  for (size_t i = 0; i < count; i++) {
    c->results[i] = host_buffer(device, xrt_executable_result(c->executable, i), dims[i]);
    free(dims[i]);
  }
  free(dims);
}

static void release_buffers(xrt_buffer **buffers, size_t count) {
  for (size_t i = 0; i < count; i++) xrt_buffer_release(buffers[i]);
  free(buffers);
}

// Timing

static double time_call(const call *c) {
  double start = now();
  check(xrt_execute(c->executable, c->arguments, c->argument_count, c->results, c->result_count,
                    NULL));
  return now() - start;
}

static int compare_doubles(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

static void time_size(xrt_executable *executable, xrt_device *device, int64_t size) {
  call c = {.executable = executable};
  make_arguments(&c, device, size);
  make_results(&c, device);
  double *times = allocate(MAX_CALLS, sizeof *times);

  double first = time_call(&c), end = now() + seconds_a_size;
  size_t n = 0;
  while (n < MIN_CALLS || (n < MAX_CALLS && now() < end)) times[n++] = time_call(&c);
  qsort(times, n, sizeof *times, compare_doubles);
  printf("%10" PRId64 " %12.3f %12.3f %12.3f %12.3f %9zu\n", size, first * 1e6, times[0] * 1e6,
         times[n / 2] * 1e6, times[n * 99 / 100] * 1e6, n);

  free(times);
  release_buffers(c.arguments, c.argument_count);
  release_buffers(c.results, c.result_count);
}

static xrt_executable *compile(xrt_client *client, const char *path) {
  char *program = NULL;
  size_t capacity = 0;
  FILE *file = fopen(path, "rb");
  ssize_t size = file ? getdelim(&program, &capacity, '\0', file) : -1; // text has no NUL
  if (size < 0) die("cannot read the program");
  fclose(file);

  xrt_compile_options options = {.struct_size = sizeof options, .name = path};
  xrt_executable *executable;
  double start = now();
  check(xrt_compile(client, program, size, &options, &executable));
  printf("%s: compiled in %.1f ms; calls in microseconds\n", path, (now() - start) * 1e3);
  free(program);
  return executable;
}

_Noreturn static void usage(void) {
  fputs("usage: calls [--threads N] PROGRAM SIZE...\n", stderr);
  exit(2);
}

static int64_t parse_number(const char *text) {
  char *end;
  int64_t number = strtoll(text, &end, 10);
  if (!isdigit((unsigned char)*text) || *end) usage();
  return number;
}

int main(int argc, char **argv) {
  xrt_client_options options = {.struct_size = sizeof options};
  bool has_threads = argc > 2 && strcmp(argv[1], "--threads") == 0;
  if (has_threads) options.num_threads = parse_number(argv[2]);
  int program = has_threads ? 3 : 1;
  if (argc < program + 2) usage();

  xrt_client *client;
  check(xrt_client_create(&options, &client));
  xrt_executable *executable = compile(client, argv[program]);
  printf("%10s %12s %12s %12s %12s %9s\n", "size", "first", "least", "median", "99%", "calls");
  for (int i = program + 1; i < argc; i++)
    time_size(executable, xrt_client_device(client, 0), parse_number(argv[i]));
  xrt_executable_release(executable);
  xrt_client_release(client);
  return EXIT_SUCCESS;
}

// What `make demo` runs. It compiles the classifier that export_classifier.py exported from JAX,
// once, with its weights bound, and then calls it at several batch sizes.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <xrt.h>

enum { ARGUMENTS = 5, FEATURES = 784, HIDDEN = 256, CLASSES = 10, LARGEST_BATCH = 1000 };

static void check(xrt_error *error) {
  if (!error) return;
  fprintf(stderr, "%s\n", xrt_error_message(error));
  xrt_error_release(error);
  exit(EXIT_FAILURE);
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

// The same seed gives the same leading values, whatever the shape.
static xrt_buffer *random_buffer(xrt_device *device, uint32_t seed, float scale, size_t rank,
                                 const int64_t *dims) {
  xrt_buffer *buffer;
  check(xrt_buffer_create(device, XRT_F32, rank, dims, &buffer));
  float *data = xrt_buffer_data(buffer);
  for (size_t i = 0; i < xrt_buffer_size(buffer) / sizeof *data; i++) {
    seed = seed * 1664525 + 1013904223;
    data[i] = scale * ((float)(seed >> 8) / (1 << 23) - 1);
  }
  return buffer;
}

static xrt_executable *compile(xrt_client *client, const char *path) {
  char program[1 << 16];
  FILE *file = fopen(path, "rb");
  if (!file) {
    perror(path);
    exit(EXIT_FAILURE);
  }
  size_t size = fread(program, 1, sizeof program, file);
  fclose(file);

  // The model is untrained. Binding its weights lets XRT pack them once, for all calls.
  xrt_device *device = xrt_client_device(client, 0);
  xrt_buffer *bound[ARGUMENTS] = {
      NULL, // the batch stays an argument
      random_buffer(device, 1, 0.1f, 2, (int64_t[]){FEATURES, HIDDEN}),
      random_buffer(device, 2, 0.1f, 1, (int64_t[]){HIDDEN}),
      random_buffer(device, 3, 0.1f, 2, (int64_t[]){HIDDEN, CLASSES}),
      random_buffer(device, 4, 0.1f, 1, (int64_t[]){CLASSES}),
  };
  xrt_compile_options options = {
      .struct_size = sizeof options, .name = path, .bound = bound, .bound_count = ARGUMENTS};
  xrt_executable *executable;
  double start = now();
  check(xrt_compile(client, program, size, &options, &executable));
  printf("Compiled %s once, in %.0f ms: ", path, (now() - start) * 1e3);
  for (int i = 0; i < ARGUMENTS; i++) xrt_buffer_release(bound[i]);

  const xrt_tensor_type *in = xrt_executable_argument(executable, 0);
  const xrt_tensor_type *out = xrt_executable_result(executable, 0);
  printf("[%s, %s] -> [%s, %s]\n\n", in->sizes[0], in->sizes[1], out->sizes[0], out->sizes[1]);
  return executable;
}

static void run(xrt_executable *executable, xrt_device *device, int batch, xrt_buffer *result) {
  xrt_buffer *images = random_buffer(device, 5, 1, 2, (int64_t[]){batch, FEATURES});
  double start = now();
  check(xrt_execute(executable, &images, 1, &result, 1, NULL));
  double first = now() - start;

  int calls = 0;
  for (start = now(); now() - start < 0.1 || !calls; calls++)
    check(xrt_execute(executable, &images, 1, &result, 1, NULL));
  double warm = (now() - start) / calls;
  xrt_buffer_release(images);

  const float *probabilities = xrt_buffer_data(result);
  int best = 0;
  for (int i = 1; i < CLASSES; i++)
    if (probabilities[i] > probabilities[best]) best = i;
  printf("%5d %10.1f us %10.1f us %8.2f us   class %d, p = %.8f\n", batch, first * 1e6, warm * 1e6,
         warm * 1e6 / batch, best, probabilities[best]);
}

int main(int argc, char **argv) {
  xrt_client *client;
  check(xrt_client_create(NULL, &client));
  xrt_device *device = xrt_client_device(client, 0);
  xrt_executable *executable = compile(client, argc > 1 ? argv[1] : "examples/classifier.mlir");

  // One buffer receives the result at every size.
  xrt_buffer *result;
  check(xrt_buffer_create(device, XRT_F32, 2, (int64_t[]){LARGEST_BATCH, CLASSES}, &result));
  printf("%5s %13s %13s %11s   %s\n", "batch", "first call", "warm call", "a row", "first row");
  const int batches[] = {1, 2, 7, 32, 100, 333, LARGEST_BATCH};
  for (size_t i = 0; i < sizeof batches / sizeof *batches; i++)
    run(executable, device, batches[i], result);

  xrt_buffer_release(result);
  xrt_executable_release(executable);
  xrt_client_release(client);
  return EXIT_SUCCESS;
}

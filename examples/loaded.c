// A host that loads XRT with dlopen, so that it builds and starts without the library.
//
//   cc examples/loaded.c -Iinclude -ldl -o loaded && ./loaded build/libxrt.so
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xrt.h>

// The mean of any number of values.
static const char program[] =
    "func.func @main(%x: tensor<?xf32>) -> tensor<f32> {\n"
    "  %zero = stablehlo.constant dense<0.0> : tensor<f32>\n"
    "  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add\n"
    "      across dimensions = [0] : (tensor<?xf32>, tensor<f32>) -> tensor<f32>\n"
    "  %size = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>\n"
    "  %count = stablehlo.convert %size : (tensor<i32>) -> tensor<f32>\n"
    "  %mean = stablehlo.divide %sum, %count : tensor<f32>\n"
    "  return %mean : tensor<f32>\n"
    "}\n";

#define FUNCTIONS(X)                                                                               \
  X(version)                                                                                       \
  X(error_message)                                                                                 \
  X(error_release)                                                                                 \
  X(client_create)                                                                                 \
  X(client_device)                                                                                 \
  X(client_release)                                                                                \
  X(buffer_from_host)                                                                              \
  X(buffer_to_host)                                                                                \
  X(buffer_release)                                                                                \
  X(compile)                                                                                       \
  X(execute)                                                                                       \
  X(executable_release)

// The header gives each pointer its type, so the compiler still checks every call.
typedef struct api {
#define DECLARE(name) __typeof__(xrt_##name) *name;
  FUNCTIONS(DECLARE)
} api;

_Noreturn static void die(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(EXIT_FAILURE);
}

// ISO C has no cast from dlsym's result to a function pointer, so its bytes are copied.
static void look_up(void *library, const char *name, void *function) {
  void *address = dlsym(library, name);
  if (!address) die(dlerror());
  memcpy(function, &address, sizeof address);
}

static api load(const char *path) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) die(dlerror());
  api xrt;
#define LOOK_UP(name) look_up(library, "xrt_" #name, &xrt.name);
  FUNCTIONS(LOOK_UP)
  return xrt;
}

static void check(const api *xrt, xrt_error *error) {
  if (!error) return;
  fprintf(stderr, "%s\n", xrt->error_message(error));
  xrt->error_release(error);
  exit(EXIT_FAILURE);
}

static float mean(const api *xrt, xrt_device *device, xrt_executable *executable,
                  const float *values, int64_t count) {
  xrt_host_array array = {
      .struct_size = sizeof array, .data = values, .dtype = XRT_F32, .rank = 1, .dims = &count};
  xrt_buffer *argument, *result = NULL; // NULL asks for a new buffer
  float value;
  check(xrt, xrt->buffer_from_host(device, &array, &argument));
  check(xrt, xrt->execute(executable, &argument, 1, &result, 1, NULL));
  check(xrt, xrt->buffer_to_host(result, &value, sizeof value));
  xrt->buffer_release(argument);
  xrt->buffer_release(result);
  return value;
}

int main(int argc, char **argv) {
  api xrt = load(argc > 1 ? argv[1] : "libxrt.so.1");
  printf("loaded XRT %s\n", xrt.version());

  xrt_client *client;
  xrt_executable *executable;
  check(&xrt, xrt.client_create(NULL, &client));
  check(&xrt, xrt.compile(client, program, sizeof program - 1, NULL, &executable));

  const float odd_numbers[] = {1, 3, 5, 7};
  int wrong = 0;
  for (int count = 1; count <= 4; count++) {
    float value = mean(&xrt, xrt.client_device(client, 0), executable, odd_numbers, count);
    printf("the mean of the first %d odd numbers is %g\n", count, value);
    wrong += value != (float)count;
  }

  xrt.executable_release(executable);
  xrt.client_release(client);
  return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}

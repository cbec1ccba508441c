// A host that links XRT. It compiles a program once, then runs it at three sizes on its own arrays.
//
//   cc examples/linked.c -Iinclude -Lbuild -lxrt -Wl,-rpath,"$PWD/build" -o linked && ./linked
#include <stdio.h>
#include <stdlib.h>
#include <xrt.h>

// The squared length of each row. The ? is any number of rows.
static const char program[] =
    "func.func @main(%x: tensor<?x3xf32>) -> tensor<?xf32> {\n"
    "  %zero = stablehlo.constant dense<0.0> : tensor<f32>\n"
    "  %squares = stablehlo.multiply %x, %x : tensor<?x3xf32>\n"
    "  %sums = stablehlo.reduce(%squares init: %zero) applies stablehlo.add\n"
    "      across dimensions = [1] : (tensor<?x3xf32>, tensor<f32>) -> tensor<?xf32>\n"
    "  return %sums : tensor<?xf32>\n"
    "}\n";

static void check(xrt_error *error) {
  if (!error) return;
  fprintf(stderr, "%s\n", xrt_error_message(error));
  xrt_error_release(error);
  exit(EXIT_FAILURE);
}

// A borrowed buffer is a view of the host's memory: nothing is copied in or out.
static xrt_buffer *borrow(xrt_device *device, xrt_host_use use, const float *data, size_t rank,
                          const int64_t *dims) {
  xrt_host_array array = {
      .struct_size = sizeof array,
      .data = data,
      .dtype = XRT_F32,
      .use = use,
      .rank = rank,
      .dims = dims,
  };
  xrt_buffer *buffer;
  check(xrt_buffer_from_host(device, &array, &buffer));
  return buffer;
}

int main(void) {
  xrt_client *client;
  xrt_executable *executable;
  check(xrt_client_create(NULL, &client));
  check(xrt_compile(client, program, sizeof program - 1, NULL, &executable));
  xrt_device *device = xrt_client_device(client, 0);

  const float points[3][3] = {{1, 2, 2}, {2, 3, 6}, {1, 4, 8}};
  const float expected[3] = {9, 49, 81};
  int wrong = 0;
  for (int64_t rows = 1; rows <= 3; rows++) {
    float lengths[3] = {0};
    const int64_t dims[] = {rows, 3};
    xrt_buffer *argument = borrow(device, XRT_HOST_BORROW, &points[0][0], 2, dims);
    xrt_buffer *result = borrow(device, XRT_HOST_BORROW_WRITABLE, lengths, 1, dims);
    check(xrt_execute(executable, &argument, 1, &result, 1, NULL));
    xrt_buffer_release(argument);
    xrt_buffer_release(result);

    for (int64_t i = 0; i < rows; i++) {
      printf("%g%c", lengths[i], i + 1 < rows ? ' ' : '\n');
      wrong += lengths[i] != expected[i];
    }
  }

  xrt_executable_release(executable);
  xrt_client_release(client);
  return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}

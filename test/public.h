// Shorthands for the tests that use XRT through xrt.h alone.
#pragma once

#include "xrt.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define DIMS(...) ((const int64_t[]){__VA_ARGS__})
#define FLOATS(...) ((const float[]){__VA_ARGS__})
// Expands to a rank and dims.
#define SHAPE(...) COUNT(DIMS(__VA_ARGS__)), DIMS(__VA_ARGS__)

#define assert_ok(call) check_error(call, XRT_OK, (const char *[]){NULL}, __FILE__, __LINE__)
// The call fails with `code`, and its message holds each of the texts that follow.
#define assert_error(call, code, ...)                                                              \
  check_error(call, code, (const char *[]){__VA_ARGS__, NULL}, __FILE__, __LINE__)
#define assert_invalid(call, ...) assert_error(call, XRT_INVALID_ARGUMENT, __VA_ARGS__)
#define assert_floats(buffer, ...)                                                                 \
  check_floats(buffer, FLOATS(__VA_ARGS__), sizeof FLOATS(__VA_ARGS__), __FILE__, __LINE__)
#define assert_shape(buffer, ...) check_shape(buffer, SHAPE(__VA_ARGS__), __FILE__, __LINE__)

// cmocka does not declare that a failure never returns.
static inline _Noreturn void fail_at(const char *file, int line) {
  _fail(file, line);
  abort();
}

static inline void check_error(xrt_error *error, xrt_code code, const char *const *texts,
                               const char *file, int line) {
  bool matches = xrt_error_code(error) == code;
  for (; *texts; texts++) matches = matches && strstr(xrt_error_message(error), *texts);
  if (!matches) print_error("code %d: %s\n", xrt_error_code(error), xrt_error_message(error));
  xrt_error_release(error);
  if (!matches) fail_at(file, line);
}

static inline void check_floats(const xrt_buffer *buffer, const float *expected, size_t size,
                                const char *file, int line) {
  float got[64];
  check_error(xrt_buffer_to_host(buffer, got, sizeof got), XRT_OK, (const char *[]){NULL}, file,
              line);
  _assert_int_equal(xrt_buffer_dtype(buffer), XRT_F32, file, line);
  _assert_int_equal(xrt_buffer_size(buffer), size, file, line);
  _assert_memory_equal(got, expected, size, file, line);
}

static inline void check_shape(const xrt_buffer *buffer, size_t rank, const int64_t *dims,
                               const char *file, int line) {
  _assert_int_equal(xrt_buffer_rank(buffer), rank, file, line);
  _assert_memory_equal(xrt_buffer_dims(buffer), dims, rank * sizeof *dims, file, line);
}

static inline xrt_client *new_client(const char *name, size_t threads) {
  xrt_client_options options = {
      .struct_size = sizeof options, .platform = name, .num_threads = threads};
  xrt_client *client;
  assert_ok(xrt_client_create(&options, &client));
  return client;
}

// A setup and a teardown, for a test whose state is its client.
static inline int open_cpu(void **state) {
  *state = new_client("cpu", 2);
  return 0;
}

static inline int close_host(void **state) {
  xrt_client_release(*state);
  return 0;
}

static inline xrt_executable *compile_text(xrt_client *client, const char *source,
                                           const xrt_compile_options *options) {
  xrt_executable *e;
  assert_ok(xrt_compile(client, source, strlen(source), options, &e));
  return e;
}

static inline xrt_host_array host_array(xrt_dtype dtype, size_t rank, const int64_t *dims,
                                        const void *data) {
  return (xrt_host_array){.struct_size = sizeof(xrt_host_array),
                          .data = data,
                          .dtype = dtype,
                          .rank = rank,
                          .dims = dims};
}

static inline xrt_buffer *from_host(xrt_client *client, xrt_host_array array, xrt_host_use use,
                                    const int64_t *byte_strides) {
  array.use = use;
  array.byte_strides = byte_strides;
  xrt_buffer *buffer;
  assert_ok(xrt_buffer_from_host(xrt_client_device(client, 0), &array, &buffer));
  return buffer;
}

static inline xrt_buffer *copy_floats(xrt_client *client, size_t rank, const int64_t *dims,
                                      const float *data) {
  return from_host(client, host_array(XRT_F32, rank, dims, data), XRT_HOST_COPY, NULL);
}

static inline xrt_buffer *new_buffer(xrt_client *client, xrt_dtype dtype, size_t rank,
                                     const int64_t *dims) {
  xrt_buffer *buffer;
  assert_ok(xrt_buffer_create(xrt_client_device(client, 0), dtype, rank, dims, &buffer));
  return buffer;
}

static inline void release_all(xrt_buffer **buffers, size_t count) {
  for (size_t i = 0; i < count; i++) {
    xrt_buffer_release(buffers[i]);
    buffers[i] = NULL;
  }
}

// Runs a test on "cpu", on "reference" and on the simulated GPU. Its state is the client.
#pragma once

#include "test/cuda/fixture.h"

static inline int open_reference(void **state) {
  *state = new_client("reference", 1);
  return 0;
}

#define ON_EACH_PLATFORM(test)                                                                     \
  {#test " on cpu", test, open_cpu, close_host, NULL},                                             \
      {#test " on reference", test, open_reference, close_host, NULL}, {                           \
#test " on cuda", test, open_client, close_client, NULL                                        \
  }

#define INTEGERS(...) ((const int64_t[]){__VA_ARGS__})
#define assert_integers(buffer, ...)                                                               \
  check_bytes(buffer, INTEGERS(__VA_ARGS__), sizeof INTEGERS(__VA_ARGS__), __FILE__, __LINE__)

static inline void check_bytes(const xrt_buffer *buffer, const void *expected, size_t size,
                               const char *file, int line) {
  char got[1024];
  check_error(xrt_buffer_to_host(buffer, got, sizeof got), XRT_OK, (const char *[]){NULL}, file,
              line);
  _assert_int_equal(xrt_buffer_size(buffer), size, file, line);
  _assert_memory_equal(got, expected, size, file, line);
}

static inline xrt_buffer *copy_of(xrt_client *client, xrt_dtype dtype, size_t rank,
                                  const int64_t *dims, const void *data) {
  return from_host(client, host_array(dtype, rank, dims, data), XRT_HOST_COPY, NULL);
}

// The results of a call, which the next one releases.
typedef struct outcome {
  xrt_buffer *at[8];
} outcome;

// It releases the arguments, which end with NULL.
static inline xrt_error *call_with(xrt_executable *e, outcome *results, xrt_buffer **arguments) {
  size_t n = 0;
  while (arguments[n]) n++;
  release_all(results->at, COUNT(results->at));
  xrt_error *error =
      xrt_execute(e, arguments, n, results->at, xrt_executable_result_count(e), NULL);
  release_all(arguments, n);
  return error;
}

#define CALL(e, results, ...) call_with(e, results, (xrt_buffer *[]){__VA_ARGS__, NULL})

static inline void finish(xrt_executable *e, outcome *results) {
  release_all(results->at, COUNT(results->at));
  xrt_executable_release(e);
}

// Programs are written briefly: `$op` is stablehlo.op, `T<` is tensor<, and ' is a double quote.
static inline size_t spell_out(const char *brief, char *out) {
  char *at = out;
  for (const char *c = brief; *c; c++) {
    if (*c == '$' || (c[0] == 'T' && c[1] == '<'))
      at = stpcpy(at, *c == '$' ? "stablehlo." : "tensor");
    else
      *at++ = (char)(*c == '\'' ? '"' : *c);
  }
  return (size_t)(at - out);
}

static inline xrt_error *try_brief(xrt_client *client, const char *brief, xrt_executable **out) {
  char source[8192];
  xrt_compile_options options = {.struct_size = sizeof options, .name = "model.mlir"};
  return xrt_compile(client, source, spell_out(brief, source), &options, out);
}

static inline xrt_executable *compile_brief(xrt_client *client, const char *brief) {
  xrt_executable *e;
  assert_ok(try_brief(client, brief, &e));
  return e;
}

// Returns the file's size. Tests run in the repository's root.
static inline size_t read_fixture(const char *path, char *bytes, size_t room) {
  FILE *stream = fopen(path, "rb");
  if (!stream) fail_at(path, 0);
  size_t size = fread(bytes, 1, room, stream);
  fclose(stream);
  assert_in_range(size, 1, room - 1);
  return size;
}

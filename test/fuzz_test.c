// Replays what the fuzzers have found. Each file in test/fuzz/found/TARGET once brought XRT down.
#include "public.h"
#include "test/fuzz/fuzz.h"

#include <glob.h>
#include <stdio.h>
#include <unistd.h>

// With no slack after its bytes, so that a sanitizer sees a read past them.
static char *read_file(const char *path, size_t *size) {
  FILE *file = fopen(path, "rb");
  assert_non_null(file);
  assert_int_equal(fseek(file, 0, SEEK_END), 0);
  *size = (size_t)ftell(file);
  rewind(file);
  char *bytes = malloc(*size);
  assert_non_null(bytes);
  assert_int_equal(fread(bytes, 1, *size, file), *size);
  fclose(file);
  return bytes;
}

static xrt_error *replay(const char *target, const char *path) {
  fuzz_input in = {.steps = FUZZ_EVERY_STEP};
  assert_non_null(fuzz_target_named(target));
  assert_ok(fuzz_client_create(&in.client));
  char *bytes = read_file(path, &in.size);
  in.bytes = bytes;
  xrt_error *error = fuzz_target_named(target)(&in);
  free(bytes);
  xrt_client_release(in.client);
  return error;
}

// A file's name ends in .accepted or .refused, which says what must become of it.
static void each_finding_has_its_outcome(void **state) {
  (void)state;
  static const char folder[] = "test/fuzz/found/";
  glob_t found;
  assert_int_equal(glob("test/fuzz/found/*/*", 0, NULL, &found), 0);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    const char *path = found.gl_pathv[i], *name = path + strlen(folder);
    char target[32];
    snprintf(target, sizeof target, "%.*s", (int)strcspn(name, "/"), name);
    xrt_error *error = replay(target, path);
    const char *outcome = !error                                  ? ".accepted"
                          : xrt_error_code(error) != XRT_INTERNAL ? ".refused"
                                                                  : "an internal error";
    if (strcmp(strrchr(path, '.'), outcome) != 0)
      fail_msg("%s: %s %s", path, outcome, xrt_error_message(error));
    xrt_error_release(error);
  }
  globfree(&found);
}

static void sound_inputs_pass_through_the_targets(void **state) {
  (void)state;
  assert_ok(replay("text", "test/fixtures/sharded.mlir"));
  assert_ok(replay("bytecode", "test/fixtures/sharded.mlirbc"));
  assert_ok(replay("export", "test/fixtures/sums.jax"));
  assert_ok(replay("json", "test/fixtures/graph-1.json"));
  assert_invalid(replay("json", "test/fixtures/sharded.mlir"), "another target");
}

// A saved file suits one format and one machine, so this is made afresh, and not kept as findings.
static void a_saved_file_with_any_byte_changed_is_loaded_or_refused(void **state) {
  (void)state;
  fuzz_input in = {0};
  assert_ok(fuzz_client_create(&in.client));
  char path[] = "/tmp/xrt-fuzz-XXXXXX";
  assert_int_equal(close(mkstemp(path)), 0);
  char *program = read_file("test/fixtures/saved/step.mlir", &in.size);
  assert_ok(xrt_save(in.client, program, in.size, NULL, path));
  char *file = read_file(path, &in.size);
  in.bytes = file;
  remove(path);
  size_t refused = 0;
  for (size_t i = 0; i < in.size; i++) {
    file[i] ^= 0x55;
    xrt_error *error = fuzz_saved(&in);
    if (xrt_error_code(error) == XRT_INTERNAL)
      fail_msg("byte %zu: %s", i, xrt_error_message(error));
    refused += error != NULL;
    assert_null(strstr(xrt_error_message(error), "fail their checksum"));
    xrt_error_release(error);
    file[i] ^= 0x55;
  }
  assert_in_range(refused, 100, in.size - 100);
  free(file);
  free(program);
  xrt_client_release(in.client);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_finding_has_its_outcome),
      cmocka_unit_test(sound_inputs_pass_through_the_targets),
      cmocka_unit_test(a_saved_file_with_any_byte_changed_is_loaded_or_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

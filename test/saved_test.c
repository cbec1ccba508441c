// Saved files and the compile cache.
#include "base/checksum.h"
#include "codegen/shared/cache.h"
#include "runtime/saved/codec.h"
#include "test/cuda/fixture.h"
#include "test/serve.h"

#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#if defined(__aarch64__)
#define FOREIGN_TARGET "avx2"
#else
#define FOREIGN_TARGET "neon"
#endif

// Each test runs in a folder of its own.

typedef struct listing {
  size_t count, bytes;
  char last[NAME_MAX + 1];
} listing;

static listing list_files(const char *suffix) {
  listing l = {0};
  DIR *folder = opendir(".");
  assert_non_null(folder);
  for (const struct dirent *d; (d = readdir(folder));) {
    struct stat status;
    if (stat(d->d_name, &status) != 0 || S_ISDIR(status.st_mode) || !strstr(d->d_name, suffix))
      continue;
    l.count++;
    l.bytes += (size_t)status.st_size;
    snprintf(l.last, sizeof l.last, "%s", d->d_name);
  }
  closedir(folder);
  return l;
}

static int enter_folder(void **state) {
  char path[] = "/tmp/xrt-saved-XXXXXX";
  assert_true(mkdtemp(path) && chdir(path) == 0);
  *state = new_client("cpu", 1);
  return 0;
}

static int leave_folder(void **state) {
  xrt_client_release(*state);
  setenv("XRT_CACHE_DIR", "", true);
  unsetenv("XRT_CACHE_SIZE");
  for (listing l; (l = list_files("")).count;) assert_int_equal(unlink(l.last), 0);
  char path[PATH_MAX];
  return !getcwd(path, sizeof path) || rmdir(path);
}

#define FOLDER_TEST(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)

// The caller frees it. It has room for one byte more.
static char *read_whole(const char *path, size_t *size) {
  struct stat status;
  assert_int_equal(stat(path, &status), 0);
  *size = (size_t)status.st_size;
  char *bytes = calloc(*size + 1, 1);
  FILE *file = fopen(path, "rb");
  assert_true(file && fread(bytes, 1, *size, file) == *size && fclose(file) == 0);
  return bytes;
}

static void write_whole(const char *path, const char *bytes, size_t size) {
  FILE *file = fopen(path, "wb");
  assert_true(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

static xrt_error *save_layer(xrt_client *client, const xrt_compile_options *given,
                             const char *path) {
  xrt_buffer *w = layer_weights(client);
  xrt_compile_options options = *given;
  options.bound = &w;
  options.bound_count = 1;
  xrt_error *error = xrt_save(client, LAYER, strlen(LAYER), &options, path);
  xrt_buffer_release(w);
  return error;
}

// Returns the counters after a call that is right.
static xrt_counters serve(xrt_client *client, const char *path,
                          const xrt_compile_options *options) {
  xrt_executable *e;
  assert_ok(xrt_load(client, path, options, &e));
  assert_true(layer_is_right(client, e, 1) && layer_is_right(client, e, 37));
  xrt_counters counters = counters_of(e);
  xrt_executable_release(e);
  return counters;
}

// Saved files

static void a_file_serves_each_of_its_targets_without_a_compile(void **state) {
  assert_ok(
      save_layer(*state, OPTIONS(.target = "avx512, avx2,neon,sm_80", .batch_sizes = "1,8"), "m"));
  xrt_counters counters = serve(*state, "m", NULL);
  assert_int_equal(counters.compiles, 0);
  assert_int_equal(counters.variant_count, 3);
  assert_true(counters.mapped_bytes > 0 && counters.constant_bytes == 0);

  void *cuda;
  open_client(&cuda);
  assert_int_equal(serve(cuda, "m", NULL).compiles, 0);
  assert_ok(save_layer(cuda, OPTIONS(.name = "from a GPU"), "m"));
  assert_int_equal(serve(cuda, "m", NULL).compiles, 0);
  close_client(&cuda);
}

// Makes the file look as if another release had written it.
static void restamp(const char *path, uint32_t container, uint32_t code) {
  size_t size, first = offsetof(saved_header, format);
  char *bytes = read_whole(path, &size);
  saved_header *h = (saved_header *)bytes;
  saved_section *sections = (saved_section *)(h + 1);
  h->format = container;
  for (size_t i = 0; i < h->section_count; i++)
    if (sections[i].kind == SECTION_CODE) sections[i].format = code;
  h->checksum =
      checksum(bytes + first, (size_t)((char *)(sections + h->section_count) - bytes) - first);
  write_whole(path, bytes, size);
  free(bytes);
}

static void code_that_cannot_run_is_compiled_again(void **state) {
  assert_ok(save_layer(*state, OPTIONS(.target = FOREIGN_TARGET, .batch_sizes = "4"), "m"));
  assert_int_equal(serve(*state, "m", NULL).compiles, 2);
  xrt_client *reference = new_client("reference", 1);
  serve(reference, "m", NULL);
  xrt_client_release(reference);

  assert_ok(save_layer(*state, OPTIONS(.name = "layer"), "m"));
  assert_true(serve(*state, "m", OPTIONS(.hot_calls = 100)).compiles > 0);
  restamp("m", CONTAINER_FORMAT, CODE_FORMAT + 1);
  assert_int_equal(serve(*state, "m", NULL).compiles, 1);
  restamp("m", CONTAINER_FORMAT + 1, CODE_FORMAT);
  xrt_executable *e;
  assert_error(xrt_load(*state, "m", NULL, &e), XRT_UNSUPPORTED, "m: ", "format 2");
}

static void damage_anywhere_is_refused(void **state) {
  assert_ok(save_layer(*state, OPTIONS(.name = "layer"), "m"));
  size_t size;
  char *bytes = read_whole("m", &size);
  xrt_executable *e;
  for (size_t at = 4; at < size; at += at < 512 ? 1 : 7) {
    bytes[at] ^= (char)(1 << at % 8);
    assert_error(xrt_compile(*state, bytes, size, NULL, &e), XRT_INVALID_PROGRAM, "damaged");
    bytes[at] ^= (char)(1 << at % 8);
    assert_error(xrt_compile(*state, bytes, at, NULL, &e), XRT_INVALID_PROGRAM, "cut short");
  }
  assert_error(xrt_compile(*state, bytes, size + 1, NULL, &e), XRT_INVALID_PROGRAM, "past its end");
  assert_ok(xrt_compile(*state, bytes, size, NULL, &e));
  free(bytes);
  assert_true(layer_is_right(*state, e, 5));
  xrt_executable_release(e);
}

static void a_large_weight_is_stored_once_and_checked_when_used(void **state) {
  enum { COUNT = 1 << 19 };
  static const char add[] =
      "func.func @main(%w: tensor<524288xf32>, %x: tensor<524288xf32>) -> tensor<524288xf32> {\n"
      "  %0 = stablehlo.add %w, %x : tensor<524288xf32>\n"
      "  return %0 : tensor<524288xf32>\n"
      "}\n";
  xrt_buffer *w = new_buffer(*state, XRT_F32, SHAPE(COUNT));
  for (int i = 0; i < COUNT; i++) ((float *)xrt_buffer_data(w))[i] = (float)i;
  assert_ok(xrt_save(*state, add, strlen(add),
                     OPTIONS(.bound = &w, .bound_count = 1, .target = "avx2,neon,sm_90"), "m"));
  xrt_buffer_release(w);
  size_t size;
  char *bytes = read_whole("m", &size);
  assert_true(size < COUNT * sizeof(float) + 50000);
  bytes[size / 2]++;
  write_whole("m", bytes, size);
  free(bytes);
  xrt_executable *e;
  assert_error(xrt_load(*state, "m", NULL, &e), XRT_INVALID_PROGRAM, "checksum");
}

static void wrong_paths_and_options_are_named(void **state) {
  xrt_executable *e;
  assert_error(xrt_load(*state, "absent", NULL, &e), XRT_UNAVAILABLE, "absent", "No such file");
  assert_error(xrt_load(*state, ".", NULL, &e), XRT_UNAVAILABLE, "regular");
  write_whole("m", LAYER, 0);
  assert_error(xrt_load(*state, "m", NULL, &e), XRT_INVALID_PROGRAM, "empty");
  write_whole("m", LAYER, strlen(LAYER));
  assert_error(xrt_load(*state, "m", NULL, &e), XRT_INVALID_PROGRAM, "xrt compile");
  assert_invalid(xrt_load(*state, "m", OPTIONS(.batch_sizes = "1"), &e), "batch sizes");
  assert_error(save_layer(*state, OPTIONS(.name = ""), "no/m"), XRT_UNAVAILABLE, "no/m", "No such");
  assert_error(save_layer(*state, OPTIONS(.name = ""), "."), XRT_UNAVAILABLE, "regular");
  assert_invalid(save_layer(*state, OPTIONS(.target = "avx2,"), "m"), "avx2,");
  assert_invalid(save_layer(*state, OPTIONS(.target = "avx2,sse"), "m"), "sse");
  assert_int_equal(list_files("").bytes, strlen(LAYER));
}

static void replacing_a_file_leaves_its_executables_alone(void **state) {
  assert_ok(save_layer(*state, OPTIONS(.name = "layer"), "m"));
  xrt_executable *e;
  assert_ok(xrt_load(*state, "m", NULL, &e));
  assert_int_equal(symlink("m", "link"), 0);
  assert_ok(xrt_save(*state, LAYER, strlen(LAYER), NULL, "link"));
  assert_true(layer_is_right(*state, e, 9));
  xrt_executable_release(e);
  assert_ok(xrt_load(*state, "m", NULL, &e));
  assert_int_equal(xrt_executable_argument_count(e), 2);
  xrt_executable_release(e);
  assert_int_equal(unlink("link"), 0);
}

static void replacing_a_file_keeps_its_permissions(void **state) {
  write_whole("m", "old", 3);
  for (mode_t mode = 0600; mode <= 0666; mode += 0066) {
    assert_int_equal(chmod("m", mode), 0);
    assert_ok(xrt_save(*state, LAYER, strlen(LAYER), NULL, "m"));
    struct stat status;
    assert_int_equal(stat("m", &status), 0);
    assert_int_equal(status.st_mode & 0777, mode);
  }
}

typedef struct pair {
  bool first;
  int64_t second;
} pair;

static void describe_half(codec *c, pair *p) { NUMBER(p->second); }

static void a_field_that_is_not_described_fails_the_save(void **state) {
  (void)state;
  pair p = {0};
  if (BYTES_OF_FIELDS(p) == 0) skip();
  arena a = {0};
  codec writer = codec_for_writing(&(saved_writer){.arena = &a}), *c = &writer;
  PART(p, describe_half);
  assert_error(c->error, XRT_INTERNAL, "describe_half covers 8", "have 9");
  arena_free(&a);
}

// Kills

static size_t bytes_until_death = SIZE_MAX;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t write(int file, const void *bytes, size_t size) {
  size_t allowed = size < bytes_until_death ? size : bytes_until_death;
  ssize_t written = syscall(SYS_write, file, bytes, allowed);
  if (allowed < size) raise(SIGKILL);
  bytes_until_death -= size;
  return written;
}

// The child is killed when it has written that much.
static pid_t fork_doomed(size_t bytes) {
  pid_t child = fork_at_rest();
  if (!child) bytes_until_death = bytes;
  return child;
}

static void a_kill_during_a_save_leaves_the_old_file(void **state) {
  assert_ok(save_layer(*state, OPTIONS(.name = "old"), "m"));
  pid_t child = fork_doomed(1000);
  if (!child) _exit(xrt_error_code(xrt_save(*state, LAYER, strlen(LAYER), NULL, "m")));
  assert_int_equal(status_of(child), SIGKILL);
  serve(*state, "m", NULL);
  assert_int_equal(list_files("").count - list_files(".part").count, 1);
}

// The cache

// A compile of sines, which take LLVM long enough to be worth keeping. Returns whether it was a
// hit.
static bool compile_sines(xrt_client *client, int length, float factor) {
  char source[1024];
  snprintf(source, sizeof source,
           "!t = tensor<%dxf32>\n"
           "func.func @main(%%w: !t, %%x: !t) -> !t {\n"
           "  %%0 = stablehlo.sine %%x : !t\n  %%1 = stablehlo.cosine %%0 : !t\n"
           "  %%2 = stablehlo.multiply %%1, %%w : !t\n  return %%2 : !t\n}\n",
           length);
  xrt_buffer *w =
      from_host(client, host_array(XRT_F32, SHAPE(length), &factor), XRT_HOST_COPY, DIMS(0));
  xrt_buffer *x =
      from_host(client, host_array(XRT_F32, SHAPE(length), FLOATS(0)), XRT_HOST_COPY, DIMS(0));
  xrt_executable *e = compile_text(client, source, OPTIONS(.bound = &w, .bound_count = 1));
  xrt_buffer *y = NULL;
  assert_ok(xrt_execute(e, &x, 1, &y, 1, NULL));
  assert_true(((float *)xrt_buffer_data(y))[length - 1] == factor);
  bool hit = counters_of(e).cache_hits;
  release_all((xrt_buffer *[]){w, x, y}, 3);
  xrt_executable_release(e);
  return hit;
}

static void the_cache_serves_another_process_and_only_the_same_code(void **state) {
  assert_false(compile_sines(*state, 4, 2));
  assert_int_equal(list_files("").count, 0);
  setenv("XRT_CACHE_DIR", ".", true);
  pid_t child = fork_at_rest();
  if (!child) _exit(compile_sines(*state, 4, 2));
  assert_int_equal(status_of(child), 0);
  assert_true(compile_sines(*state, 4, 2));
  assert_false(compile_sines(*state, 4, 3)); // the bound value is in the code
  assert_false(compile_sines(*state, 8, 2));
  assert_true(compile_sines(*state, 4, 3));
}

static void a_damaged_entry_is_dropped(void **state) {
  setenv("XRT_CACHE_DIR", ".", true);
  assert_false(compile_sines(*state, 4, 2));
  listing l = list_files(".xrtc");
  size_t size;
  for (int way = 0; way < 4; way++) {
    char *bytes = read_whole(l.last, &size);
    if (way < 2) bytes[way ? size - 100 : 100]++;
    write_whole(l.last, bytes, way == 2 ? size / 2 : size);
    if (way == 3) chmod(l.last, 0666);
    free(bytes);
    assert_false(compile_sines(*state, 4, 2));
    assert_true(compile_sines(*state, 4, 2));
  }
}

static void a_size_that_cannot_be_read_leaves_the_cache_bounded(void **state) {
  (void)state;
  const struct {
    const char *setting;
    uint64_t bytes;
  } rows[] = {{"5000", 5000},       {"3k", 3 << 10},   {"1G", 1 << 30},    {"", 256 << 20},
              {"100 M", 256 << 20}, {"-1", 256 << 20}, {"1.5G", 256 << 20}};
  setenv("XRT_CACHE_DIR", ".", true);
  for (size_t i = 0; i < COUNT(rows); i++) {
    setenv("XRT_CACHE_SIZE", rows[i].setting, true);
    cache c;
    assert_true(cache_find(&c));
    assert_int_equal(c.most_bytes, rows[i].bytes);
  }
}

static void the_cache_keeps_to_its_size_and_drops_the_oldest(void **state) {
  setenv("XRT_CACHE_DIR", ".", true);
  write_whole("notes.xrtc.txt", "mine", 4);
  assert_false(compile_sines(*state, 4, 1.5F));
  size_t limit = (list_files(".xrtc").bytes / 4096 + 1) * 4096 * 5;
  char setting[32];
  snprintf(setting, sizeof setting, "%zuK", limit / 1024);
  setenv("XRT_CACHE_SIZE", setting, true);
  for (int i = 2; i < 10; i++) {
    assert_false(compile_sines(*state, 4, (float)i + 0.25F));
    assert_true(list_files(".xrtc").bytes <= limit);
    usleep(5000); // past the grain of the file system's clock
    assert_true(compile_sines(*state, 4, 1.5F));
  }
  assert_false(compile_sines(*state, 4, 2.25F));
  assert_int_equal(list_files("notes").count, 1);
}

static void a_limit_on_the_size_of_files_kills_no_host(void **state) {
  setenv("XRT_CACHE_DIR", ".", true);
  pid_t child = fork_at_rest();
  if (!child) {
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000});
    compile_sines(*state, 4, 2);
    _exit(xrt_error_code(xrt_save(*state, LAYER, strlen(LAYER), NULL, "m")));
  }
  assert_int_equal(status_of(child), XRT_UNAVAILABLE << 8);
  assert_int_equal(list_files("").count, 0);
}

static void a_kill_or_a_bad_folder_costs_only_the_entry(void **state) {
  setenv("XRT_CACHE_DIR", ".", true);
  pid_t child = fork_doomed(1000);
  if (!child) _exit(compile_sines(*state, 4, 2));
  assert_int_equal(status_of(child), SIGKILL);
  assert_int_equal(list_files(".xrtc").count, 0);
  assert_false(compile_sines(*state, 4, 2));
  assert_true(compile_sines(*state, 4, 2));
  write_whole("file", "", 0);
  setenv("XRT_CACHE_DIR", "file/cache", true);
  assert_false(compile_sines(*state, 4, 2));
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      FOLDER_TEST(a_file_serves_each_of_its_targets_without_a_compile),
      FOLDER_TEST(code_that_cannot_run_is_compiled_again),
      FOLDER_TEST(damage_anywhere_is_refused),
      FOLDER_TEST(a_large_weight_is_stored_once_and_checked_when_used),
      FOLDER_TEST(wrong_paths_and_options_are_named),
      FOLDER_TEST(replacing_a_file_leaves_its_executables_alone),
      FOLDER_TEST(replacing_a_file_keeps_its_permissions),
      cmocka_unit_test(a_field_that_is_not_described_fails_the_save),
      FOLDER_TEST(a_kill_during_a_save_leaves_the_old_file),
      FOLDER_TEST(the_cache_serves_another_process_and_only_the_same_code),
      FOLDER_TEST(a_damaged_entry_is_dropped),
      FOLDER_TEST(a_size_that_cannot_be_read_leaves_the_cache_bounded),
      FOLDER_TEST(the_cache_keeps_to_its_size_and_drops_the_oldest),
      FOLDER_TEST(a_kill_or_a_bad_folder_costs_only_the_entry),
      FOLDER_TEST(a_limit_on_the_size_of_files_kills_no_host),
  };
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  return cmocka_run_group_tests(tests, NULL, NULL);
}

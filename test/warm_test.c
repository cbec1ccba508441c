// A warm call allocates nothing, and a new size compiles nothing. This program stands between XRT
// and the C library, and counts what the calling thread asks for.
#include "test/public.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INTERPOSED __attribute__((visibility("default")))

typedef struct counts {
  size_t allocations, code_mappings;
} counts;

// Volatile, since a compiler assumes that malloc changes no variable of the program's.
static _Thread_local volatile counts seen;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

// A sanitizer owns malloc, and calls this if the program defines it.
INTERPOSED void __sanitizer_malloc_hook(const volatile void *block, size_t size) {
  (void)block, (void)size;
  seen.allocations++;
}

#else

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static void *counted(void *block) {
  seen.allocations++;
  return block;
}

INTERPOSED void *malloc(size_t size) { return counted(__libc_malloc(size)); }
INTERPOSED void *calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }
INTERPOSED void *realloc(void *block, size_t size) { return counted(__libc_realloc(block, size)); }

INTERPOSED void *aligned_alloc(size_t alignment, size_t size) {
  return counted(__libc_memalign(alignment, size));
}

INTERPOSED int posix_memalign(void **block, size_t alignment, size_t size) {
  *block = aligned_alloc(alignment, size);
  return *block ? 0 : ENOMEM;
}

#endif

INTERPOSED void *mmap(void *address, size_t length, int access, int flags, int file, off_t offset) {
  seen.allocations++;
  seen.code_mappings += (access & PROT_EXEC) != 0;
  return (void *)syscall(SYS_mmap, address, length, access, flags, file, offset);
}

INTERPOSED int mprotect(void *address, size_t length, int access) {
  seen.code_mappings += (access & PROT_EXEC) != 0;
  return (int)syscall(SYS_mprotect, address, length, access);
}

// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)

static counts take_counts(void) {
  counts taken = {seen.allocations, seen.code_mappings};
  seen.allocations = seen.code_mappings = 0;
  return taken;
}

// Three turns of x = x @ w in a loop, then the sum of each row: it needs temporaries.
static const char program[] =
    "func.func @main(%w: tensor<16x16xf32>, %x: tensor<?x16xf32>) -> tensor<?xf32> {\n"
    "  %start = stablehlo.constant dense<0> : tensor<i32>\n"
    "  %r:2 = stablehlo.while(%i = %start, %h = %x) : tensor<i32>, tensor<?x16xf32>\n"
    "  cond {\n"
    "    %turns = stablehlo.constant dense<3> : tensor<i32>\n"
    "    %more = stablehlo.compare LT, %i, %turns, SIGNED\n"
    "        : (tensor<i32>, tensor<i32>) -> tensor<i1>\n"
    "    stablehlo.return %more : tensor<i1>\n"
    "  } do {\n"
    "    %one = stablehlo.constant dense<1> : tensor<i32>\n"
    "    %next = stablehlo.add %i, %one : tensor<i32>\n"
    "    %product = stablehlo.dot_general %h, %w, contracting_dims = [1] x [0]\n"
    "        : (tensor<?x16xf32>, tensor<16x16xf32>) -> tensor<?x16xf32>\n"
    "    stablehlo.return %next, %product : tensor<i32>, tensor<?x16xf32>\n"
    "  }\n"
    "  %zero = stablehlo.constant dense<0.0> : tensor<f32>\n"
    "  %sum = stablehlo.reduce(%r#1 init: %zero) applies stablehlo.add across dimensions = [1]\n"
    "      : (tensor<?x16xf32>, tensor<f32>) -> tensor<?xf32>\n"
    "  return %sum : tensor<?xf32>\n"
    "}\n";

enum { WIDTH = 16, MAX_BATCH = 20000, HANDFUL = 8 };

typedef struct fixture {
  xrt_client *client;
  xrt_executable *executable;
  counts compile;
  float x[MAX_BATCH * WIDTH], y[2 * MAX_BATCH];
} fixture;

static int set_up(void **state, size_t threads) {
  fixture *f = *state = calloc(1, sizeof *f);
  if (!f) return -1;
  f->client = new_client("cpu", threads);
  float twice[WIDTH * WIDTH] = {0};
  for (int i = 0; i < WIDTH; i++) twice[i * WIDTH + i] = 2;
  xrt_buffer *w = copy_floats(f->client, SHAPE(WIDTH, WIDTH), twice);
  xrt_compile_options options = {.struct_size = sizeof options, .bound = &w, .bound_count = 1};
  take_counts();
  assert_ok(xrt_compile(f->client, program, strlen(program), &options, &f->executable));
  f->compile = take_counts();
  xrt_buffer_release(w);
  for (int row = 0; row < MAX_BATCH; row++)
    for (int i = 0; i < WIDTH; i++) f->x[row * WIDTH + i] = (float)row;
  return 0;
}

static int set_up_alone(void **state) { return set_up(state, 1); }
static int set_up_with_workers(void **state) { return set_up(state, 2); }

static int tear_down(void **state) {
  fixture *f = *state;
  xrt_executable_release(f->executable);
  xrt_client_release(f->client);
  free(f);
  return 0;
}

// Makes one call, checks its numbers, and returns what it asked the system for.
static counts call(fixture *f, int64_t batch, bool strided) {
  int64_t step = strided ? 2 : 1;
  xrt_buffer *b[] = {
      from_host(f->client, host_array(XRT_F32, SHAPE(batch, WIDTH), f->x), XRT_HOST_BORROW,
                DIMS(4 * WIDTH, strided ? 0 : 4)),
      from_host(f->client, host_array(XRT_F32, SHAPE(batch), f->y), XRT_HOST_BORROW_WRITABLE,
                DIMS(4 * step)),
  };
  memset(f->y, 0xFF, sizeof f->y);
  take_counts();
  xrt_error *error = xrt_execute(f->executable, b, 1, b + 1, 1, NULL);
  counts taken = take_counts();
  assert_ok(error);
  for (int64_t row = 0; row < batch; row++)
    assert_true(f->y[row * step] == (float)(8 * WIDTH * row));
  release_all(b, COUNT(b));
  return taken;
}

static void the_counters_see_a_compile(void **state) {
  const fixture *f = *state;
  assert_true(f->compile.allocations > 100);
  assert_true(f->compile.code_mappings > 0);
}

static void a_new_size_compiles_nothing(void **state) {
  const int64_t sizes[] = {5, 1, 0, 2, 7, 16, 17, 333, 4096, MAX_BATCH};
  for (size_t i = 0; i < COUNT(sizes); i++) {
    counts first = call(*state, sizes[i], false);
    assert_int_equal(first.code_mappings, 0);
    assert_in_range(first.allocations, 0, HANDFUL);
  }
}

static void a_warm_call_allocates_nothing(void **state) {
  const int64_t sizes[] = {1, 7, 0, 1000, MAX_BATCH};
  for (int strided = 0; strided < 2; strided++) {
    for (size_t i = 0; i < COUNT(sizes); i++) call(*state, sizes[i], strided);
    for (size_t i = 0; i < 3 * COUNT(sizes); i++)
      assert_int_equal(call(*state, sizes[i % COUNT(sizes)], strided).allocations, 0);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_counters_see_a_compile),
      cmocka_unit_test(a_new_size_compiles_nothing),
      cmocka_unit_test(a_warm_call_allocates_nothing),
  };
  int failures = cmocka_run_group_tests_name("one thread", tests, set_up_alone, tear_down);
  return failures + cmocka_run_group_tests_name("workers", tests, set_up_with_workers, tear_down);
}

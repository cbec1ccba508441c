// The emitter's memory accesses, lanes and control flow, and the loader.
#include "support/element_kernel.h"
#include "support/guarded.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

// Every function here is `void f(arrays, n)`.
typedef struct function {
  cg_array in, indices, out;
  cg_value n;
} function;

static const cg_value ALL = {0};

static function begin(cg *g, const char *name, xrt_dtype dtype) {
  cg_begin_function(g, name, 1);
  cg_array frame = cg_pointer_parameter(g);
  return (function){cg_load_array(g, frame, offsetof(element_arrays, in[0]), dtype),
                    cg_load_array(g, frame, offsetof(element_arrays, in[1]), XRT_I64),
                    cg_load_array(g, frame, offsetof(element_arrays, out), dtype),
                    cg_integer_parameter(g, 0)};
}

static void call(test_module *m, const char *name, element_arrays arrays, int64_t n) {
  ((element_function *)test_module_find(m, name))(&arrays, n);
}

// "copy" and "reverse" touch the first n elements. "widen" loads those, and stores all lanes.
static void emit_masked(cg *g, xrt_dtype dtype, int lanes) {
  cg_value zero = cg_i64(g, 0), numbers = cg_lane_numbers(g, XRT_I64, lanes);
  function f = begin(g, "copy", dtype);
  cg_value mask = cg_lt(g, numbers, f.n);
  cg_store(g, f.out, zero, cg_load(g, f.in, zero, lanes, mask), mask);
  cg_end_function(g);

  f = begin(g, "reverse", dtype);
  mask = cg_lt(g, numbers, f.n);
  cg_value mirrored = cg_sub(g, cg_sub(g, f.n, cg_i64(g, 1)), numbers);
  cg_scatter(g, f.out, mirrored, cg_gather(g, f.in, numbers, mask), mask);
  cg_end_function(g);

  f = begin(g, "widen", dtype);
  cg_store(g, f.out, zero, cg_load(g, f.in, zero, lanes, cg_lt(g, numbers, f.n)), ALL);
  cg_end_function(g);
}

static void check_masked(test_module *m, size_t size, int lanes, int n) {
  guarded in = guarded_allocate(n * size, true), out = guarded_allocate(n * size, true);
  guarded whole = guarded_allocate(lanes * size, true);
  for (size_t i = 0; i < in.size; i++) in.data[i] = (char)(1 + i % 100);
  call(m, "copy", (element_arrays){{in.data}, out.data}, n);
  assert_memory_equal(out.data, in.data, in.size);
  call(m, "reverse", (element_arrays){{in.data}, out.data}, n);
  for (int i = 0; i < n; i++)
    assert_memory_equal(out.data + i * size, in.data + (n - 1 - i) * size, size);
  memset(whole.data, 0xff, whole.size);
  call(m, "widen", (element_arrays){{in.data}, whole.data}, n);
  for (size_t i = 0; i < whole.size; i++)
    assert_int_equal(whole.data[i], i < in.size ? in.data[i] : 0);
  assert_true(guarded_is_intact(&out));
  guarded_free(&in);
  guarded_free(&out);
  guarded_free(&whole);
}

static const xrt_dtype DTYPES[] = {XRT_U8, XRT_BF16, XRT_F32, XRT_I64};

static void lanes_that_are_off_touch_no_memory(void **state) {
  (void)state;
  static const int LANES[] = {1, 2, 3, 7, 16, 64};
  for (size_t d = 0; d < COUNT_OF(DTYPES); d++)
    for (size_t l = 0; l < COUNT_OF(LANES); l++) {
      test_module m;
      test_module_open(&m, NULL);
      emit_masked(m.g, DTYPES[d], LANES[l]);
      for (int n = 0; n <= LANES[l]; n++) check_masked(&m, xrt_dtype_size(DTYPES[d]), LANES[l], n);
      test_module_close(&m);
    }
}

// The mask comes from bytes, and its last register is known to be off.
static void check_known_tail(bool selects) {
  enum { LANES = 32, KNOWN = 19 };
  test_module m;
  test_module_open(&m, NULL);
  cg *g = m.g;
  function f = begin(g, "f", XRT_I32);
  f.indices.dtype = XRT_BOOL;
  cg_value guard = cg_load(g, f.indices, f.n, LANES, ALL);
  cg_value numbers = cg_lane_numbers(g, XRT_I32, LANES);
  cg_value mask = cg_and(g, cg_lt(g, numbers, cg_int(g, XRT_I32, KNOWN)), guard);
  cg_value x = cg_load(g, f.in, f.n, LANES, mask);
  cg_store(g, f.out, f.n, selects ? cg_select(g, guard, x, numbers) : x, ALL);
  cg_end_function(g);

  guarded in = guarded_allocate(KNOWN * sizeof(int32_t), true);
  int32_t out[LANES];
  bool guards[LANES];
  for (int i = 0; i < LANES; i++) guards[i] = i % 3;
  for (int i = 0; i < KNOWN; i++) ((int32_t *)in.data)[i] = 100 + i;
  call(&m, "f", (element_arrays){{in.data, guards}, out}, 0);
  for (int i = 0; i < LANES; i++)
    assert_int_equal(out[i], guards[i] ? (i < KNOWN ? 100 + i : 0) : selects ? i : 0);
  guarded_free(&in);
  test_module_close(&m);
}

static void a_register_of_idle_lanes_reads_nothing(void **state) {
  (void)state;
  check_known_tail(true);
  check_known_tail(false);
}

static void masks_need_no_outside_symbols(void **state) {
  (void)state;
  static const char *const TARGETS[] = {"avx512", "avx2", "neon"};
  for (size_t t = 0; t < COUNT_OF(TARGETS); t++)
    for (size_t d = 0; d < COUNT_OF(DTYPES); d++) {
      test_module m;
      test_module_open(&m, TARGETS[t]);
      emit_masked(m.g, DTYPES[d], m.target.vector_bytes / 2);
      cg_bytes object;
      assert_null(cg_emit(m.g, CG_OBJECT, &object));
      assert_null(object_undefined_symbol(&object));
      free(object.data);
      test_module_close(&m);
    }
}

// Loads four bytes as `dtype`, and stores them as i32.
static void check_bytes(xrt_dtype dtype, const int32_t expected[4]) {
  test_module m;
  test_module_open(&m, NULL);
  function f = begin(m.g, "f", dtype);
  f.out.dtype = XRT_I32;
  cg_store(m.g, f.out, f.n, cg_convert(m.g, cg_load(m.g, f.in, f.n, 4, ALL), XRT_I32), ALL);
  cg_end_function(m.g);
  int32_t out[4];
  call(&m, "f", (element_arrays){{(uint8_t[]){0, 2, 0x80, 0x5e}}, out}, 0);
  assert_memory_equal(out, expected, sizeof out);
  test_module_close(&m);
}

static void spare_bits_in_memory_are_tolerated(void **state) {
  (void)state;
  check_bytes(XRT_BOOL, (int32_t[]){0, 1, 1, 1});
  check_bytes(XRT_I4, (int32_t[]){0, 2, 0, -2});
  check_bytes(XRT_U4, (int32_t[]){0, 2, 0, 14});
}

static void lanes_move_as_documented(void **state) {
  (void)state;
  test_module m;
  test_module_open(&m, NULL);
  cg *g = m.g;
  function f = begin(g, "f", XRT_I32);
  cg_value x = cg_load(g, f.in, f.n, 4, ALL);
  cg_store(g, f.out, cg_i64(g, 0), cg_pick_lanes(g, x, 3, -2, 3), ALL);
  cg_store(g, f.out, cg_i64(g, 3), cg_pick_lanes(g, cg_extract(g, x, 2), 0, 1, 2), ALL);
  cg_store(g, f.out, cg_i64(g, 5),
           cg_reduce_lanes(g, OP_ADD, cg_insert(g, x, 0, cg_int(g, XRT_I32, 100))), ALL);
  cg_scatter(g, f.out, cg_load(g, f.indices, f.n, 4, ALL), x, ALL);
  cg_end_function(g);
  int32_t out[8];
  call(&m, "f", (element_arrays){{(int32_t[]){1, 2, 3, 4}, (int64_t[]){6, 7, 7, 6}}, out}, 0);
  assert_memory_equal(out, ((int32_t[]){4, 2, 0, 3, 0, 109, 4, 3}), sizeof out);
  test_module_close(&m);
}

// The steps that each of 1 ... n - 1 takes to reach 1, by Collatz's rule.
static void control_flow_nests(void **state) {
  (void)state;
  test_module m;
  test_module_open(&m, NULL);
  cg *g = m.g;
  function f = begin(g, "f", XRT_I64);
  cg_value zero = cg_i64(g, 0), one = cg_i64(g, 1), two = cg_i64(g, 2);
  cg_loop each = cg_for(g, one, f.n, one);
  cg_variable x = cg_declare(g, each.i), steps = cg_declare(g, zero);
  cg_loop walk = cg_forever(g);
  cg_break_unless(g, walk, cg_ne(g, cg_get(g, x), one));
  cg_branch even = cg_if(g, cg_eq(g, cg_index_remainder(g, cg_get(g, x), two), zero));
  cg_set(g, x, cg_index_divide(g, cg_get(g, x), two));
  cg_else(g, &even);
  cg_set(g, x, cg_fma(g, cg_get(g, x), cg_i64(g, 3), one));
  cg_end_if(g, even);
  cg_set(g, steps, cg_add(g, cg_get(g, steps), one));
  cg_end_forever(g, walk);
  cg_store(g, f.out, each.i, cg_get(g, steps), ALL);
  cg_end_for(g, each);
  cg_end_function(g);

  call(&m, "f", (element_arrays){0}, 1);
  int64_t out[8] = {-1};
  call(&m, "f", (element_arrays){.out = out}, 8);
  assert_memory_equal(out, ((int64_t[]){-1, 0, 1, 7, 2, 5, 8, 16}), sizeof out);
  test_module_close(&m);
}

static void expect_error(xrt_error *error, xrt_code code, const char *words) {
  assert_int_equal(xrt_error_code(error), code);
  assert_non_null(strstr(xrt_error_message(error), words));
  xrt_error_release(error);
}

static void failures_are_named(void **state) {
  (void)state;
  test_module m;
  test_module_open(&m, NULL);
  expect_error(cpu_target_find("sse2", &m.arena, &(cpu_target){0}), XRT_INVALID_ARGUMENT, "sse2");
  begin(m.g, "f", XRT_F32);
  cg_end_function(m.g);
  test_module_find(&m, "f");
  jit_function *found;
  expect_error(jit_find(m.code, "absent", &found), XRT_INTERNAL, "absent");
  test_module_close(&m);

  // A CPU without FMA makes LLVM call the C library.
  assert_null(cg_open(&(cg_machine){"x86_64-unknown-linux-gnu", "x86-64", "", 128}, &m.g));
  function f = begin(m.g, "f", XRT_F32);
  cg_value x = cg_load(m.g, f.in, f.n, 1, ALL);
  cg_store(m.g, f.out, f.n, cg_fma(m.g, x, x, x), ALL);
  cg_end_function(m.g);
  cg_bytes object;
  assert_null(cg_emit(m.g, CG_OBJECT, &object));
  expect_error(jit_load(&object, 1, &m.code), XRT_INTERNAL, "fmaf");
  free(object.data);
  cg_close(m.g);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(lanes_that_are_off_touch_no_memory),
      cmocka_unit_test(a_register_of_idle_lanes_reads_nothing),
      cmocka_unit_test(masks_need_no_outside_symbols),
      cmocka_unit_test(spare_bits_in_memory_are_tolerated),
      cmocka_unit_test(lanes_move_as_documented),
      cmocka_unit_test(control_flow_nests),
      cmocka_unit_test(failures_are_named),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

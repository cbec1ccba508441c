// Element types, and conversions between them.
#include "base/dtype.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void types_have_names_and_sizes(void **state) {
  (void)state;
  assert_string_equal(xrt_dtype_name(XRT_BF16), "bfloat16");
  assert_string_equal(dtype_of(XRT_U4)->name, "ui4");
  assert_int_equal(xrt_dtype_size(XRT_I4), 1);
  assert_int_equal(xrt_dtype_size(XRT_F64), 8);
  assert_null(xrt_dtype_name((xrt_dtype)0));
  assert_int_equal(xrt_dtype_size((xrt_dtype)(DTYPE_LAST_COMPLEX + 1)), 0);
  assert_int_equal(dtype_integer(16, false), XRT_U16);
  assert_int_equal(dtype_accumulator(XRT_F16), XRT_F32);
  assert_int_equal(dtype_accumulator(XRT_I8), XRT_I8);
  assert_int_equal(scalar_lowest(XRT_I4), 8);
  assert_int_equal(scalar_lowest(XRT_F16), 0xFC00);
  assert_int_equal(scalar_highest(XRT_BOOL), 1);
  assert_int_equal(scalar_highest(XRT_U64), UINT64_MAX);
}

static void spare_bits_are_ignored_and_cleared(void **state) {
  (void)state;
  uint8_t byte = 0xFA;
  assert_int_equal(scalar_load(XRT_BOOL, &byte), 1);
  assert_int_equal(scalar_to_int(XRT_I4, scalar_load(XRT_I4, &byte)), -6);
  scalar_store(XRT_I4, &byte, scalar_from_int(XRT_I4, -1));
  assert_int_equal(byte, 0x0F);
}

// Between each two neighbours, a tie goes to the even one and all else to the nearer.
static void narrow_floats_round_to_nearest_even(void **state) {
  (void)state;
  for (xrt_dtype dtype = XRT_F16; dtype <= XRT_BF16; dtype++)
    for (scalar bits = 0; bits + 1 < scalar_highest(dtype); bits++) {
      double low = scalar_to_double(dtype, bits);
      double tie = (low + scalar_to_double(dtype, bits + 1)) / 2;
      assert_int_equal(scalar_from_double(dtype, -low), bits | 0x8000);
      assert_int_equal(scalar_from_double(dtype, tie), bits + (bits & 1));
      assert_int_equal(scalar_from_double(dtype, nextafter(tie, 0)), bits);
      assert_int_equal(scalar_from_double(dtype, nextafter(tie, INFINITY)), bits + 1);
    }
}

static void floats_keep_their_edges(void **state) {
  (void)state;
  assert_true(scalar_to_double(XRT_F16, 1) == 0x1p-24);
  assert_true(scalar_to_double(XRT_BF16, 0x3FC0) == 1.5);
  assert_int_equal(scalar_from_double(XRT_F16, 65519.9), 0x7BFF);
  assert_int_equal(scalar_from_double(XRT_F16, 65520), 0x7C00);
  assert_int_equal(scalar_from_double(XRT_BF16, -1e300), 0xFF80);
  assert_int_equal(scalar_from_double(XRT_F16, -0x1p-1074), 0x8000);
  assert_int_equal(scalar_convert(XRT_F32, XRT_BF16, 0x7F800001), 0x7FC0);
  assert_int_equal(scalar_convert(XRT_F16, XRT_F32, 0xFC01), 0xFFC02000);
}

// Each of these is just above a tie, which a first rounding to a wider float would land on.
static void integers_round_once(void **state) {
  (void)state;
  int64_t big = INT64_C(1) << 60;
  assert_int_equal(scalar_from_int(XRT_BF16, big + (big >> 8) + 1), 0x5D81);
  assert_int_equal(scalar_from_int(XRT_F32, -(big + (big >> 24) + 1)), 0xDD800001);
  assert_int_equal(scalar_convert(XRT_U64, XRT_F32, UINT64_MAX), 0x5F800000);
  assert_int_equal(scalar_from_int(XRT_F16, INT64_MIN), 0xFC00);
}

static void floats_saturate_and_integers_wrap(void **state) {
  (void)state;
  assert_int_equal(scalar_from_double(XRT_I8, -3.9), 0xFD);
  assert_int_equal(scalar_from_double(XRT_I4, 100), 7);
  assert_int_equal(scalar_from_double(XRT_U32, -1), 0);
  assert_int_equal(scalar_from_double(XRT_I32, NAN), 0);
  assert_int_equal(scalar_from_double(XRT_I64, 0x1p63), INT64_MAX);
  assert_int_equal(scalar_from_double(XRT_U64, 0x1p63), UINT64_C(1) << 63);
  assert_int_equal(scalar_from_double(XRT_BOOL, NAN), 1);
  assert_int_equal(scalar_from_double(XRT_BOOL, -0.0), 0);
  assert_int_equal(scalar_convert(XRT_I8, XRT_U16, 0x80), 0xFF80);
  assert_int_equal(scalar_convert(XRT_U8, XRT_I16, 0x80), 0x80);
  assert_int_equal(scalar_from_int(XRT_U8, 257), 1);
  assert_int_equal(scalar_from_int(XRT_BOOL, 256), 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(types_have_names_and_sizes),
      cmocka_unit_test(spare_bits_are_ignored_and_cleared),
      cmocka_unit_test(narrow_floats_round_to_nearest_even),
      cmocka_unit_test(floats_keep_their_edges),
      cmocka_unit_test(integers_round_once),
      cmocka_unit_test(floats_saturate_and_integers_wrap),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

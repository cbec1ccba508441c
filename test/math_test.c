// The error of the math functions, against the C library's in a wider type.
//
// `math_test N` takes N samples a function, and prints the largest errors.
#include "support/element_kernel.h"
#include "support/random_graph.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <tgmath.h>

#include <cmocka.h>

enum { BLOCK = 4096, DEFAULT_SAMPLES = 1 << 17 };

typedef struct subject {
  ir_op op;
  bool within_one;  // no result may pass 1 in magnitude
  double low, high; // where most arguments fall
  double ulps;      // the bound on the error
} subject;

static const subject SUBJECTS[] = {
    {OP_EXP, false, -110, 90, 2},  {OP_EXPM1, false, -20, 20, 3},    {OP_LOG, false, 0, 4, 2},
    {OP_LOG1P, false, -1, 4, 2.5}, {OP_LOGISTIC, true, -110, 20, 3}, {OP_TANH, true, -20, 20, 3},
    {OP_ERF, true, -6, 6, 4},      {OP_SIN, true, -1e5, 1e5, 2},     {OP_COS, true, -1e5, 1e5, 2},
    {OP_TAN, false, -1e5, 1e5, 4}, {OP_CBRT, false, -8, 8, 1},       {OP_RSQRT, false, 0, 4, 2},
    {OP_POW, false, 0, 4, 1.5},    {OP_ATAN2, false, -4, 4, 3},
};

// <tgmath.h> picks each function by the type of `x`.
#define DEFINE_TRUTH(name, real)                                                                   \
  static long double name(ir_op op, real x, real y) {                                              \
    switch (op) {                                                                                  \
    case OP_EXP: return exp(x);                                                                    \
    case OP_EXPM1: return expm1(x);                                                                \
    case OP_LOG: return log(x);                                                                    \
    case OP_LOG1P: return log1p(x);                                                                \
    case OP_LOGISTIC: return 1 / (1 + exp(-x));                                                    \
    case OP_TANH: return tanh(x);                                                                  \
    case OP_ERF: return erf(x);                                                                    \
    case OP_SIN: return sin(x);                                                                    \
    case OP_COS: return cos(x);                                                                    \
    case OP_TAN: return tan(x);                                                                    \
    case OP_CBRT: return cbrt(x);                                                                  \
    case OP_RSQRT: return 1 / sqrt(x);                                                             \
    case OP_POW: return pow(x, y);                                                                 \
    default: return atan2(x, y);                                                                   \
    }                                                                                              \
  }

DEFINE_TRUTH(truth_for_f32, double)
DEFINE_TRUTH(truth_for_f64, long double)

static double ulps(xrt_dtype dtype, double got, long double truth) {
  bool is_f32 = dtype == XRT_F32;
  double nearest = is_f32 ? (float)truth : (double)truth;
  if (isnan(got) || isnan(nearest)) return isnan(got) && isnan(nearest) ? 0 : INFINITY;
  if (!signbit(got) != !signbit(nearest)) return INFINITY;
  if (isinf(got) || isinf(nearest)) return got == nearest ? 0 : INFINITY;
  int least = is_f32 ? -126 : -1022, exponent = ilogb(truth);
  if (exponent < least) exponent = least;
  return (double)ldexp(fabs(got - truth), dtype_of(dtype)->mantissa_bits - exponent);
}

static double uniform(random_source *r, double low, double high) {
  return low + (high - low) * ldexp((double)(random_bits(r) >> 11), -53);
}

// A mixture: any bit pattern, the usual range, that range shrunk toward 0, and the hard places.
static double argument(random_source *r, const subject *s, xrt_dtype dtype) {
  bool is_periodic = s->op == OP_SIN || s->op == OP_COS || s->op == OP_TAN;
  switch (random_int(r, 0, 3)) {
  case 0: return scalar_to_double(dtype, random_bits(r) >> (64 - dtype_of(dtype)->bits));
  case 1: return uniform(r, s->low, s->high);
  case 2: return ldexp(uniform(r, s->low, s->high), -random_int(r, 0, 18));
  default:
    if (is_periodic) return (double)(M_PI_2l * (random_bits(r) >> random_int(r, 30, 63)));
    return random_int(r, 0, 3) ? 1 + ldexp(uniform(r, -1, 1), -random_int(r, 0, 24))
                               : uniform(r, -750, 750);
  }
}

// A power is hardest where its result is far from 1, and still a float.
static double second_argument(random_source *r, const subject *s, xrt_dtype dtype, double x) {
  if (s->op != OP_POW || random_int(r, 0, 3) == 0) return argument(r, s, dtype);
  double reach = dtype == XRT_F32 ? 105 : 750;
  return uniform(r, -reach, reach) / log(fabs(x));
}

static double worst_of_block(random_source *r, const subject *s, xrt_dtype dtype,
                             element_function *function) {
  size_t size = xrt_dtype_size(dtype);
  char data[3][BLOCK * sizeof(double)];
  double in[2][BLOCK], worst = 0;
  for (int i = 0; i < BLOCK; i++)
    for (int j = 0; j < 2; j++) {
      double x = j ? second_argument(r, s, dtype, in[0][i]) : argument(r, s, dtype);
      in[j][i] = dtype == XRT_F32 ? (float)x : x;
      scalar_store(dtype, data[j] + i * size, scalar_from_double(dtype, in[j][i]));
    }
  function(&(element_arrays){{data[0], data[1]}, data[2]}, BLOCK);
  for (int i = 0; i < BLOCK; i++) {
    double x = in[0][i], y = in[1][i];
    double got = scalar_to_double(dtype, scalar_load(dtype, data[2] + i * size));
    long double truth = dtype == XRT_F32 ? truth_for_f32(s->op, x, y) : truth_for_f64(s->op, x, y);
    double error = ulps(dtype, got, truth);
    if (error > s->ulps || (s->within_one && fabs(got) > 1))
      fail_msg("%s of %s %a (%a): expected %La, got %a, which is %.2f ulps away",
               op_info(s->op)->name, dtype_of(dtype)->name, x, y, truth, got, error);
    worst = fmax(worst, error);
  }
  return worst;
}

static element_function *compile(test_module *m, ir_op op, xrt_dtype dtype) {
  test_module_open(m, NULL);
  element_kernel k = element_kernel_of(op, dtype, 8);
  element_kernel_emit(m, &k, 0);
  return element_kernel_find(m, 0);
}

static void errors_are_within_their_bounds(void **state) {
  long requested = *(long *)*state, samples = requested ? requested : DEFAULT_SAMPLES;
  for (const subject *s = SUBJECTS; s < SUBJECTS + COUNT_OF(SUBJECTS); s++)
    for (xrt_dtype dtype = XRT_F32; dtype <= XRT_F64; dtype++) {
      test_module m;
      element_function *function = compile(&m, s->op, dtype);
      random_source r = {1};
      double worst = 0;
      for (long done = 0; done < samples; done += BLOCK)
        worst = fmax(worst, worst_of_block(&r, s, dtype, function));
      if (requested) printf("%-22s %s %.2f\n", op_info(s->op)->name, dtype_of(dtype)->name, worst);
      test_module_close(&m);
    }
}

static double evaluate(element_function *function, xrt_dtype dtype, double x, double y) {
  scalar in[2][8] = {{scalar_from_double(dtype, x)}, {scalar_from_double(dtype, y)}}, out[8];
  function(&(element_arrays){{in[0], in[1]}, out}, 8);
  return scalar_to_double(dtype, scalar_load(dtype, out));
}

// Programs rely on these being exact, not merely close.
static void landmarks_are_exact(void **state) {
  (void)state;
  static const struct {
    ir_op op;
    double x, expected;
  } CASES[] = {
      {OP_EXP, 0, 1},    {OP_EXP, -INFINITY, 0}, {OP_EXP, -1e9, 0},       {OP_EXPM1, -50, -1},
      {OP_LOG, 1, 0},    {OP_LOGISTIC, 0, 0.5},  {OP_LOGISTIC, 50, 1},    {OP_LOGISTIC, -1e9, 0},
      {OP_TANH, 1e9, 1}, {OP_ERF, 7, 1},         {OP_ERF, -INFINITY, -1}, {OP_SIN, M_PI_2, 1},
      {OP_COS, 0, 1},    {OP_COS, M_PI, -1},     {OP_CBRT, -27, -3},      {OP_RSQRT, 4, 0.5},
  };
  for (size_t i = 0; i < COUNT_OF(CASES); i++)
    for (xrt_dtype dtype = XRT_F32; dtype <= XRT_F64; dtype++) {
      test_module m;
      double got = evaluate(compile(&m, CASES[i].op, dtype), dtype, CASES[i].x, 0);
      if (got != CASES[i].expected)
        fail_msg("%s of %g: got %a", op_info(CASES[i].op)->name, CASES[i].x, got);
      test_module_close(&m);
    }
}

static void whole_powers_are_exact(void **state) {
  (void)state;
  for (xrt_dtype dtype = XRT_F32; dtype <= XRT_F64; dtype++) {
    test_module m;
    element_function *function = compile(&m, OP_POW, dtype);
    int64_t limit = INT64_C(2) << dtype_of(dtype)->mantissa_bits;
    for (int base = 2; base < 1000; base++)
      for (int64_t n = 0, power = 1; power <= limit; n++, power *= base) {
        assert_true(evaluate(function, dtype, base, n) == power);
        assert_true(evaluate(function, dtype, -base, n) == (n % 2 ? -power : power));
      }
    test_module_close(&m);
  }
}

int main(int argc, char **argv) {
  long samples = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_prestate(errors_are_within_their_bounds, &samples),
      cmocka_unit_test(landmarks_are_exact),
      cmocka_unit_test(whole_powers_are_exact),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// Every elementwise op, on every type, against the reference interpreter.
#include "reference/element.h"
#include "support/element_kernel.h"
#include "support/random_graph.h"

#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { EDGES = 64, COUNT = 3 * EDGES * EDGES, MOST_KERNELS = 1024 };

typedef struct kernel_list {
  element_kernel at[MOST_KERNELS];
  size_t n;
} kernel_list;

static void add(kernel_list *list, element_kernel k) {
  assert_true(list->n < MOST_KERNELS);
  list->at[list->n++] = k;
}

// The small floats share all their code but the conversions from and to f32. So each has those,
// and they take turns at the rest.
static bool has_its_turn(int dtype, int task) {
  enum { TURNS = 11 };
  return !dtype_is_small_float(dtype) || (dtype + task) % TURNS == 0;
}

static void add_ops(kernel_list *list, int lanes) {
  for (ir_op op = 0; op < OP_COUNT; op++)
    for (int dtype = DTYPE_FIRST; dtype <= DTYPE_LAST; dtype++)
      if (element_op_takes(op, dtype) && !op_is(op, RETYPES) &&
          has_its_turn(dtype, (int)op + lanes))
        add(list, element_kernel_of(op, dtype, lanes));
}

static void add_conversions(kernel_list *list, int lanes) {
  for (int from = DTYPE_FIRST; from <= DTYPE_LAST; from++)
    for (int to = DTYPE_FIRST; to <= DTYPE_LAST; to++) {
      bool is_due = has_its_turn(from, to + lanes) && has_its_turn(to, from + lanes);
      if (is_due || from == XRT_F32 || to == XRT_F32)
        add(list, (element_kernel){.op = OP_CONVERT, .dtype = from, .result = to, .lanes = lanes});
      if ((is_due || dtype_of(from)->bits < 8) && from != to &&
          dtype_of(from)->bits == dtype_of(to)->bits)
        add(list, (element_kernel){.op = OP_BITCAST, .dtype = from, .result = to, .lanes = lanes});
    }
}

// Inputs

static scalar all_bits(xrt_dtype dtype) { return UINT64_MAX >> (64 - dtype_of(dtype)->bits); }

// Each edge comes with both signs.
static scalar float_edge(xrt_dtype dtype, int index) {
  static const double VALUES[] = {0,      1,      2,      3,      0.5,     1.5,    2.5,
                                  7,      8,      10,     127.5,  255.5,   32768,  65520,
                                  0x1p23, 0x1p31, 0x1p32, 0x1p52, 0x1p63,  0x1p64, 88.5,
                                  100,    740,    M_PI_2, NAN,    INFINITY};
  scalar normal = UINT64_C(1) << dtype_of(dtype)->mantissa_bits;
  scalar half = scalar_from_double(dtype, 0.5), one = scalar_from_double(dtype, 1);
  scalar patterns[] = {1, normal - 1, normal, half - 1, one + 1, scalar_highest(dtype) - 1};
  _Static_assert(2 * (COUNT_OF(VALUES) + COUNT_OF(patterns)) == EDGES, "all edges are used");
  size_t i = index / 2;
  scalar x =
      i < COUNT_OF(VALUES) ? scalar_from_double(dtype, VALUES[i]) : patterns[i - COUNT_OF(VALUES)];
  return (x | (scalar)(index % 2) << (dtype_of(dtype)->bits - 1)) & all_bits(dtype);
}

static scalar integer_edge(xrt_dtype dtype, int index) {
  static const scalar VALUES[] = {0, 1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 63, 64, 65, 255, 65519};
  size_t i = index / 2;
  scalar x =
      i < COUNT_OF(VALUES) ? VALUES[i] : (all_bits(dtype) >> (i - COUNT_OF(VALUES)) / 2) + i % 2;
  return (index % 2 ? 0 - x : x) & all_bits(dtype);
}

// A few leading bits, then zeros, then perhaps a trace: a tie, or nearly one, for a narrower type.
static scalar near_tie(random_source *r, xrt_dtype dtype) {
  static const int KEPT[] = {2, 3, 4, 5, 6, 9, 12, 25, 54};
  int kept = KEPT[random_int(r, 0, COUNT_OF(KEPT) - 1)];
  scalar digits = random_bits(r) >> (64 - kept) | UINT64_C(1) << (kept - 1) | 1;
  scalar x = dtype_is(dtype, CLASS_FLOAT)
                 ? scalar_from_double(dtype, ldexp((double)digits, random_int(r, -26, 16) - kept))
                 : digits << random_int(r, 0, 64 - kept);
  return (x + (scalar)random_int(r, -1, 1)) & all_bits(dtype);
}

// First all pairs of edges, then random bits, ordinary numbers and near ties.
static scalar input(random_source *r, xrt_dtype dtype, int operand, int i) {
  bool is_float = dtype_is(dtype, CLASS_FLOAT);
  if (i < EDGES * EDGES) {
    int index = operand == 0 ? i % EDGES : operand == 1 ? i / EDGES : random_int(r, 0, EDGES - 1);
    return is_float ? float_edge(dtype, index) : integer_edge(dtype, index);
  }
  switch (random_int(r, 0, 2)) {
  case 0: return random_bits(r) & all_bits(dtype);
  case 1: return near_tie(r, dtype);
  default: return scalar_from_double(dtype, random_int(r, -1000000, 1000000) / 49999.0);
  }
}

// Comparison

static scalar allowed_ulps(const element_kernel *k) {
  if (!op_is(k->op, APPROXIMATE) || !dtype_is(k->dtype, CLASS_FLOAT)) return 0;
  return dtype_of(k->dtype)->bits <= 16 ? 1 : 4;
}

// Zeros and infinities keep their sign, since the distance between the signs is vast.
static bool agree(const element_kernel *k, scalar got, scalar expected) {
  if (got == expected) return true;
  if (!dtype_is(k->result, CLASS_FLOAT) || k->op == OP_BITCAST || k->op == OP_SELECT) return false;
  double x = scalar_to_double(k->result, got), y = scalar_to_double(k->result, expected);
  if (isnan(x) || isnan(y)) return isnan(x) && isnan(y);
  return (got > expected ? got - expected : expected - got) <= allowed_ulps(k);
}

typedef struct samples {
  scalar values[DTYPE_LAST + 1][3][COUNT];
  char dense[DTYPE_LAST + 1][3][COUNT * sizeof(scalar)];
  char out[COUNT * sizeof(scalar)];
} samples;

static int make_samples(void **state) {
  samples *s = *state = malloc(sizeof *s);
  if (!s) return 1;
  random_source r = {1};
  for (int dtype = DTYPE_FIRST; dtype <= DTYPE_LAST; dtype++)
    for (int operand = 0; operand < 3; operand++)
      for (int i = 0; i < COUNT; i++) {
        scalar x = s->values[dtype][operand][i] = input(&r, dtype, operand, i);
        scalar_store(dtype, s->dense[dtype][operand] + i * xrt_dtype_size(dtype), x);
      }
  return 0;
}

static int free_samples(void **state) {
  free(*state);
  return 0;
}

static bool check(samples *s, const element_kernel *k, element_function *function) {
  element_arrays arrays = {.out = s->out};
  for (int j = 0; j < 3; j++) arrays.in[j] = s->dense[element_operand_dtype(k, j)][j];
  function(&arrays, COUNT);
  size_t size = xrt_dtype_size(k->result);
  for (int i = 0; i < COUNT; i++) {
    scalar in[3], got = 0;
    for (int j = 0; j < 3; j++) in[j] = s->values[element_operand_dtype(k, j)][j][i];
    if (k->has_constant) in[1] = k->constant;
    memcpy(&got, s->out + i * size, size); // the whole byte of a bool or a 4-bit integer counts
    scalar expected = reference_element(k->op, k->dtype, k->result, in);
    if (agree(k, got, expected)) continue;
    print_error("%s, %s to %s, %d lanes, of %" PRIx64 " %" PRIx64 " %" PRIx64 ": expected %" PRIx64
                ", got %" PRIx64 "\n",
                op_info(k->op)->name, dtype_of(k->dtype)->name, dtype_of(k->result)->name, k->lanes,
                in[0], in[1], in[2], expected, got);
    return false;
  }
  return true;
}

static void check_all(samples *s, const kernel_list *list) {
  test_module m;
  test_module_open(&m, NULL);
  for (size_t i = 0; i < list->n; i++) element_kernel_emit(&m, &list->at[i], i);
  int failures = 0;
  for (size_t i = 0; i < list->n; i++)
    failures += !check(s, &list->at[i], element_kernel_find(&m, i));
  test_module_close(&m);
  assert_int_equal(failures, 0);
}

// Tests

static void check_lanes(samples *s, int lanes) {
  kernel_list list = {0};
  add_ops(&list, lanes);
  add_conversions(&list, lanes);
  check_all(s, &list);
}

static void scalars_match_the_reference(void **state) { check_lanes(*state, 1); }

static void vectors_match_the_reference(void **state) { check_lanes(*state, 16); }

static void odd_vectors_match_the_reference(void **state) { check_lanes(*state, 3); }

// These ops have other code for a constant operand.
static void constant_operands_match_the_reference(void **state) {
  static const ir_op OPS[] = {OP_MAX, OP_MIN, OP_DIV, OP_REM, OP_POW, OP_SHL};
  static const xrt_dtype DTYPES[] = {XRT_I4, XRT_U8, XRT_I32, XRT_I64, XRT_BF16, XRT_F32};
  static const double CONSTANTS[] = {0, -0.0, -1, 7, -INFINITY, NAN};
  kernel_list list = {0};
  for (size_t o = 0; o < COUNT_OF(OPS); o++)
    for (size_t d = 0; d < COUNT_OF(DTYPES); d++)
      for (size_t c = 0; c < COUNT_OF(CONSTANTS) && element_op_takes(OPS[o], DTYPES[d]); c++) {
        element_kernel k = element_kernel_of(OPS[o], DTYPES[d], 4);
        k.has_constant = true;
        k.constant = scalar_from_double(k.dtype, CONSTANTS[c]);
        add(&list, k);
      }
  check_all(*state, &list);
}

static void no_target_needs_outside_symbols(void **state) {
  (void)state;
  static const char *const TARGETS[] = {"avx512", "avx2", "neon"};
  for (size_t t = 0; t < COUNT_OF(TARGETS); t++) {
    test_module m;
    test_module_open(&m, TARGETS[t]);
    for (int lanes = 1; lanes <= m.target.vector_bytes / 4; lanes *= m.target.vector_bytes / 4) {
      kernel_list list = {0};
      add_ops(&list, lanes);
      add_conversions(&list, lanes);
      for (size_t i = 0; i < list.n; i++)
        element_kernel_emit(&m, &list.at[i], lanes * MOST_KERNELS + i);
    }
    cg_bytes object;
    assert_null(cg_emit(m.g, CG_OBJECT, &object));
    const char *missing = object_undefined_symbol(&object);
    if (missing) fail_msg("%s code needs %s", TARGETS[t], missing);
    free(object.data);
    test_module_close(&m);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(scalars_match_the_reference),
      cmocka_unit_test(vectors_match_the_reference),
      cmocka_unit_test(odd_vectors_match_the_reference),
      cmocka_unit_test(constant_operands_match_the_reference),
      cmocka_unit_test(no_target_needs_outside_symbols),
  };
  return cmocka_run_group_tests(tests, make_samples, free_samples);
}

// Large products through a mock of cuBLASLt. The programs are written as data, with no kernel to
// fall back on, so that the simulator has little to do.
#include "runtime/cuda/blas.h"
#include "runtime/cuda/copy.h"
#include "runtime/cuda/cublaslt.h"
#include "test/cuda/fixture.h"

// As test/cuda/cublaslt_mock.c has it.
typedef struct counts {
  int64_t products, choices, live_objects, compute_type;
} counts;

static const counts *use_mock(void) {
  return dlsym(use_library("XRT_CUBLASLT", "libcublaslt_mock.so"), "xrt_mock_counts");
}

// Places on the tape, and in the table of addresses.
enum { BATCHES, M, N, K, A_STRIDE, B_STRIDE, C_STRIDE, SIZES };
enum { A, B, C, MATRICES };

typedef struct trial {
  gpu *gpu;
  gpu_product product;
  blas_plans plans;
  int64_t values[SIZES];
  void *addresses[MATRICES];
} trial;

static trial open_trial(xrt_client *client, xrt_dtype dtype, bool transposed_a, bool transposed_b) {
  gpu_product p = {BATCHES,
                   M,
                   N,
                   K,
                   {A, dtype, transposed_a, transposed_a ? M : K, A_STRIDE},
                   {B, dtype, transposed_b, transposed_b ? K : N, B_STRIDE},
                   {C, dtype, false, N, C_STRIDE},
                   false};
  return (trial){.gpu = client->gpu, .product = p};
}

// Small integers, so that every sum is exact.
static double element(int64_t flat) { return (double)(flat * 7919 % 1009 % 7 - 3); }

static double operand(const trial *t, const gpu_matrix *m, int64_t batch, int64_t i, int64_t j) {
  int64_t leading = t->values[m->leading];
  return element(batch * t->values[m->batch_stride] +
                 (m->transposed ? j * leading + i : i * leading + j));
}

static void put_matrix(trial *t, size_t which, int64_t count) {
  size_t size = xrt_dtype_size(t->product.a.dtype);
  void *host = calloc((size_t)count + 1, sizeof(double));
  for (int64_t i = 0; i < count; i++) {
    if (size == sizeof(double)) ((double *)host)[i] = element(i);
    if (size == sizeof(float)) ((float *)host)[i] = (float)element(i);
  }
  assert_ok(gpu_take(t->gpu, count * size, &t->addresses[which]));
  assert_ok(gpu_upload(t->gpu, shape_of_bytes(count * size), t->addresses[which], host, NULL));
  free(host);
}

static void check_result(const trial *t) {
  const int64_t *v = t->values;
  size_t size = xrt_dtype_size(t->product.c.dtype), bytes = v[BATCHES] * v[C_STRIDE] * size;
  void *got = malloc(bytes);
  assert_ok(gpu_download(t->gpu, shape_of_bytes(bytes), got, NULL, t->addresses[C]));
  for (int64_t at = 0; at < v[BATCHES] * v[C_STRIDE]; at += 97) {
    int64_t batch = at / v[C_STRIDE], i = at / v[N] % v[M], j = at % v[N];
    double sum = 0;
    for (int64_t k = 0; k < v[K]; k++)
      sum += operand(t, &t->product.a, batch, i, k) * operand(t, &t->product.b, batch, k, j);
    assert_true(sum == (size == sizeof(double) ? ((double *)got)[at] : ((float *)got)[at]));
  }
  free(got);
}

// Whether cuBLASLt took the product. If so, the result has been checked.
static bool multiply(trial *t, int64_t batches, int64_t m, int64_t n, int64_t k) {
  memcpy(t->values, (int64_t[SIZES]){batches, m, n, k, m * k, k * n, m * n}, sizeof t->values);
  bool entered = gpu_enter(t->gpu);
  for (size_t i = 0; i < MATRICES; i++) put_matrix(t, i, batches * t->values[A_STRIDE + i]);
  bool taken = blas_multiply(t->gpu, t->gpu->stream, &t->plans, &t->product,
                             &(workspace){.values = t->values, .addresses = t->addresses});
  if (taken) check_result(t);
  for (size_t i = 0; i < MATRICES; i++) gpu_give(t->gpu, t->addresses[i]);
  gpu_leave(t->gpu, entered);
  return taken;
}

static void every_layout_gives_the_product(void **state) {
  const counts *c = use_mock();
  for (int layout = 0; layout < 4; layout++) {
    trial t = open_trial(*state, layout == 3 ? XRT_F64 : XRT_F32, layout & 1, layout & 2);
    t.product.allow_tf32 = layout >= 2;
    assert_true(multiply(&t, 3, 170, 190, 180));
    const int64_t expected[] = {LT_COMPUTE_F32, LT_COMPUTE_F32, LT_COMPUTE_TF32, LT_COMPUTE_F64};
    assert_int_equal(c->compute_type, expected[layout]);
    blas_forget(t.gpu, &t.plans);
  }
  xrt_client_release(*state);
  *state = NULL;
  assert_int_equal(c->live_objects, 0);
}

static void an_algorithm_is_chosen_once_for_each_size(void **state) {
  const counts *c = use_mock();
  int64_t before = c->choices;
  trial t = open_trial(*state, XRT_F32, false, false);
  assert_true(multiply(&t, 1, 256, 256, 256) && multiply(&t, 1, 256, 256, 256));
  assert_int_equal(c->choices, before + 1);
  assert_true(multiply(&t, 1, 257, 256, 256));
  assert_int_equal(c->choices, before + 2);
  blas_forget(t.gpu, &t.plans);
}

static void what_it_does_not_suit_is_left_to_the_kernel(void **state) {
  use_mock();
  trial t = open_trial(*state, XRT_F16, false, false);
  assert_false(multiply(&t, 1, 16, 16, 16));
  assert_false(t.gpu->blas_sought);
  assert_false(multiply(&t, 1, 256, 256, 256)); // the mock has no algorithm for f16
  blas_forget(t.gpu, &t.plans);
}

static void it_may_be_missing(void **state) {
  setenv("XRT_CUBLASLT", "libm.so.6", true);
  trial t = open_trial(*state, XRT_F32, false, false);
  assert_false(multiply(&t, 1, 256, 256, 256));
}

static void a_compiled_product_reaches_it(void **state) {
  enum { ROWS = 300, INNER = 256, COLUMNS = 224 };
  const counts *c = use_mock();
  int64_t before = c->products;
  xrt_executable *e = compile_text(
      *state,
      "func.func @main(%x: tensor<?x256xf32>, %w: tensor<224x256xf32>) -> tensor<?x224xf32> {\n"
      "  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1]\n"
      "      : (tensor<?x256xf32>, tensor<224x256xf32>) -> tensor<?x224xf32>\n"
      "  return %0 : tensor<?x224xf32>\n"
      "}\n",
      NULL);
  float *data = malloc(sizeof(float[ROWS * INNER]));
  for (int i = 0; i < ROWS * INNER; i++) data[i] = (float)element(i);
  xrt_buffer *b[3] = {copy_floats(*state, SHAPE(ROWS, INNER), data),
                      copy_floats(*state, SHAPE(COLUMNS, INNER), data)};
  assert_ok(xrt_execute(e, b, 2, &b[2], 1, NULL));
  assert_int_equal(c->products, before + 1);
  trial t = open_trial(*state, XRT_F32, false, true);
  memcpy(t.values, (int64_t[SIZES]){1, ROWS, COLUMNS, INNER, 0, 0, ROWS * COLUMNS},
         sizeof t.values);
  t.addresses[C] = xrt_buffer_data(b[2]);
  bool entered = gpu_enter(t.gpu);
  check_result(&t);
  gpu_leave(t.gpu, entered);
  release_all(b, 3);
  xrt_executable_release(e);
  free(data);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      GPU_TEST(every_layout_gives_the_product),
      GPU_TEST(an_algorithm_is_chosen_once_for_each_size),
      GPU_TEST(what_it_does_not_suit_is_left_to_the_kernel),
      GPU_TEST(it_may_be_missing),
      GPU_TEST(a_compiled_product_reaches_it),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

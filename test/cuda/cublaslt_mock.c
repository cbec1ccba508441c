// A cuBLASLt for tests. It fetches the operands through the driver that XRT_CUDA_DRIVER names, and
// multiplies them on the host, column-major as cuBLASLt does. It knows f32 and f64, finds no
// algorithm for other types, and aborts on a call that breaks a rule.
#include "runtime/cuda/cublaslt.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define DECLARE_EXPORT(name, symbol, ...) EXPORT cu_result symbol(__VA_ARGS__);
LT_FUNCTIONS(DECLARE_EXPORT)

#define REQUIRE(rule) ((rule) ? (void)0 : (fputs("cuBLASLt mock: " #rule "\n", stderr), abort()))

enum { NOT_SUPPORTED = 15, CHOSEN = 0xC0FFEE };

// What tests read with dlsym.
EXPORT struct { int64_t products, choices, live_objects, compute_type; } xrt_mock_counts;

struct lt_handle {
  cuda_driver driver;
};

struct lt_operation {
  unsigned compute_type, scale_type;
  int32_t transposed[2];
};

struct lt_layout {
  unsigned type;
  int64_t rows, columns, leading, batch_stride;
  int32_t batches;
};

struct lt_preference {
  uint64_t scratch_bytes;
  uint32_t reductions, alignments[4];
};

static void *create(const void *contents, size_t size) {
  void *object = malloc(size);
  REQUIRE(object);
  xrt_mock_counts.live_objects++;
  return memcpy(object, contents, size);
}

static cu_result destroy(void *object) {
  REQUIRE(object);
  xrt_mock_counts.live_objects--;
  free(object);
  return LT_OK;
}

static cu_result set(void *field, size_t field_size, const void *value, size_t size) {
  REQUIRE(size == field_size);
  memcpy(field, value, size);
  return LT_OK;
}

#define SET(field) set(&(field), sizeof(field), value, size)

cu_result cublasLtCreate(lt_handle **out) {
  lt_handle h;
  void *library = dlopen(getenv("XRT_CUDA_DRIVER"), RTLD_NOW);
  REQUIRE(library);
#define FIND(name, symbol, ...)                                                                    \
  h.driver.name = __extension__(__typeof__(h.driver.name)) dlsym(library, #symbol);
  CUDA_FUNCTIONS(FIND)
  *out = create(&h, sizeof h);
  return LT_OK;
}

cu_result cublasLtMatmulDescCreate(lt_operation **out, unsigned compute_type, unsigned scale_type) {
  *out = create(&(lt_operation){compute_type, scale_type, {LT_AS_IS, LT_AS_IS}}, sizeof **out);
  return LT_OK;
}

cu_result cublasLtMatrixLayoutCreate(lt_layout **out, unsigned type, uint64_t rows,
                                     uint64_t columns, int64_t leading) {
  REQUIRE(rows > 0 && columns > 0 && leading >= (int64_t)rows);
  *out = create(&(lt_layout){type, (int64_t)rows, (int64_t)columns, leading, 0, 1}, sizeof **out);
  return LT_OK;
}

cu_result cublasLtMatmulPreferenceCreate(lt_preference **out) {
  *out = create(&(lt_preference){0, 7, {256, 256, 256, 256}}, sizeof **out);
  return LT_OK;
}

cu_result cublasLtDestroy(lt_handle *handle) { return destroy(handle); }
cu_result cublasLtMatmulDescDestroy(lt_operation *operation) { return destroy(operation); }
cu_result cublasLtMatrixLayoutDestroy(lt_layout *layout) { return destroy(layout); }
cu_result cublasLtMatmulPreferenceDestroy(lt_preference *preference) { return destroy(preference); }

cu_result cublasLtMatmulDescSetAttribute(lt_operation *operation, unsigned attribute,
                                         const void *value, size_t size) {
  REQUIRE(attribute == LT_FIRST_OPERAND || attribute == LT_SECOND_OPERAND);
  return SET(operation->transposed[attribute - LT_FIRST_OPERAND]);
}

cu_result cublasLtMatrixLayoutSetAttribute(lt_layout *layout, unsigned attribute, const void *value,
                                           size_t size) {
  REQUIRE(attribute == LT_BATCHES || attribute == LT_BATCH_STRIDE);
  return attribute == LT_BATCHES ? SET(layout->batches) : SET(layout->batch_stride);
}

cu_result cublasLtMatmulPreferenceSetAttribute(lt_preference *preference, unsigned attribute,
                                               const void *value, size_t size) {
  if (attribute == LT_SCRATCH_BYTES) return SET(preference->scratch_bytes);
  if (attribute == LT_REDUCTIONS) return SET(preference->reductions);
  REQUIRE(attribute >= LT_ALIGNMENT_A && attribute <= LT_ALIGNMENT_D);
  return SET(preference->alignments[attribute - LT_ALIGNMENT_A]);
}

// An operand as it enters the product, after any transposition.
typedef struct view {
  int64_t rows, columns, row_step, column_step;
} view;

static view view_of(const lt_layout *l, bool transposed) {
  return transposed ? (view){l->columns, l->rows, l->leading, 1}
                    : (view){l->rows, l->columns, 1, l->leading};
}

static void check_shapes(const lt_operation *op, const lt_layout *a, const lt_layout *b,
                         const lt_layout *d) {
  view x = view_of(a, op->transposed[0]), y = view_of(b, op->transposed[1]);
  REQUIRE(x.rows == d->rows && x.columns == y.rows && y.columns == d->columns);
  REQUIRE(a->batches == d->batches && b->batches == d->batches && a->type == b->type);
  REQUIRE(op->scale_type == (a->type == LT_F64 ? LT_F64 : LT_F32));
  REQUIRE((op->compute_type == LT_COMPUTE_F64) == (a->type == LT_F64));
}

cu_result cublasLtMatmulAlgoGetHeuristic(lt_handle *handle, lt_operation *operation, lt_layout *a,
                                         lt_layout *b, lt_layout *c, lt_layout *d,
                                         lt_preference *preference, int wanted, lt_choice *choices,
                                         int *found) {
  REQUIRE(handle && c == d && wanted > 0 && preference->reductions == LT_IN_COMPUTE_TYPE);
  check_shapes(operation, a, b, d);
  xrt_mock_counts.choices++;
  *found = (a->type == LT_F32 || a->type == LT_F64) && d->type == a->type;
  const uint32_t *aligned = preference->alignments;
  choices[0] = (lt_choice){
      .algorithm = {{CHOSEN, aligned[0], aligned[1], aligned[3], preference->scratch_bytes}},
      .scratch_bytes = preference->scratch_bytes};
  return *found ? LT_OK : NOT_SUPPORTED;
}

static size_t bytes_of(const lt_layout *l) {
  int64_t span = (l->batches - 1) * l->batch_stride + (l->columns - 1) * l->leading + l->rows;
  return (size_t)span * (l->type == LT_F64 ? sizeof(double) : sizeof(float));
}

static void *fetch(const lt_handle *h, const void *address, const lt_layout *l, cu_stream *stream) {
  void *copy = malloc(bytes_of(l));
  REQUIRE(copy && h->driver.download(copy, (uintptr_t)address, bytes_of(l), stream) == CU_OK);
  REQUIRE(h->driver.stream_synchronize(stream) == CU_OK);
  return copy;
}

static double item(const void *data, unsigned type, int64_t i) {
  return type == LT_F64 ? ((const double *)data)[i] : ((const float *)data)[i];
}

static void multiply(const lt_operation *op, const void *a, const lt_layout *la, const void *b,
                     const lt_layout *lb, void *d, const lt_layout *ld) {
  view x = view_of(la, op->transposed[0]), y = view_of(lb, op->transposed[1]);
  for (int64_t flat = 0; flat < ld->batches * ld->columns * ld->rows; flat++) {
    int64_t i = flat % ld->rows, j = flat / ld->rows % ld->columns;
    int64_t batch = flat / ld->rows / ld->columns;
    double sum = 0;
    for (int64_t k = 0; k < x.columns; k++)
      sum += item(a, la->type, batch * la->batch_stride + i * x.row_step + k * x.column_step) *
             item(b, lb->type, batch * lb->batch_stride + k * y.row_step + j * y.column_step);
    int64_t at = batch * ld->batch_stride + j * ld->leading + i;
    if (ld->type == LT_F64)
      ((double *)d)[at] = sum;
    else
      ((float *)d)[at] = (float)sum;
  }
}

cu_result cublasLtMatmul(lt_handle *handle, lt_operation *operation, const void *alpha,
                         const void *a, lt_layout *a_layout, const void *b, lt_layout *b_layout,
                         const void *beta, const void *c, lt_layout *c_layout, void *d,
                         lt_layout *d_layout, const lt_algorithm *algorithm, void *scratch,
                         size_t scratch_bytes, cu_stream *stream) {
  const uint64_t *chosen = algorithm->opaque;
  check_shapes(operation, a_layout, b_layout, d_layout);
  REQUIRE(chosen[0] == CHOSEN && c == d && c_layout == d_layout);
  REQUIRE((uintptr_t)a % chosen[1] == 0 && (uintptr_t)b % chosen[2] == 0);
  REQUIRE((uintptr_t)d % chosen[3] == 0);
  REQUIRE(scratch && (uintptr_t)scratch % 256 == 0 && scratch_bytes >= chosen[4]);
  REQUIRE(item(alpha, operation->scale_type, 0) == 1 && item(beta, operation->scale_type, 0) == 0);
  void *x = fetch(handle, a, a_layout, stream), *y = fetch(handle, b, b_layout, stream);
  void *z = calloc(1, bytes_of(d_layout));
  REQUIRE(z);
  multiply(operation, x, a_layout, y, b_layout, z, d_layout);
  REQUIRE(handle->driver.upload((uintptr_t)d, z, bytes_of(d_layout), stream) == CU_OK);
  REQUIRE(handle->driver.stream_synchronize(stream) == CU_OK);
  free(x);
  free(y);
  free(z);
  xrt_mock_counts.products++;
  xrt_mock_counts.compute_type = operation->compute_type;
  return LT_OK;
}

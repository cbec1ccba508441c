// The part of cuBLASLt that XRT calls, declared as the driver is in driver.h.
#pragma once

#include "runtime/cuda/driver.h"

typedef struct lt_handle lt_handle;
typedef struct lt_operation lt_operation;
typedef struct lt_layout lt_layout;
typedef struct lt_preference lt_preference;

typedef struct lt_algorithm {
  uint64_t opaque[8];
} lt_algorithm;

typedef struct lt_choice {
  lt_algorithm algorithm;
  size_t scratch_bytes;
  cu_result status;
  int32_t unused[5];
} lt_choice;

#define LT_CONSTANTS(X)                                                                            \
  X(LT_OK, 0, CUBLAS_STATUS_SUCCESS)                                                               \
  X(LT_F32, 0, CUDA_R_32F)                                                                         \
  X(LT_F64, 1, CUDA_R_64F)                                                                         \
  X(LT_F16, 2, CUDA_R_16F)                                                                         \
  X(LT_BF16, 14, CUDA_R_16BF)                                                                      \
  X(LT_COMPUTE_F32, 68, CUBLAS_COMPUTE_32F)                                                        \
  X(LT_COMPUTE_F64, 70, CUBLAS_COMPUTE_64F)                                                        \
  X(LT_COMPUTE_TF32, 77, CUBLAS_COMPUTE_32F_FAST_TF32)                                             \
  X(LT_AS_IS, 0, CUBLAS_OP_N)                                                                      \
  X(LT_TRANSPOSED, 1, CUBLAS_OP_T)                                                                 \
  X(LT_FIRST_OPERAND, 3, CUBLASLT_MATMUL_DESC_TRANSA)                                              \
  X(LT_SECOND_OPERAND, 4, CUBLASLT_MATMUL_DESC_TRANSB)                                             \
  X(LT_BATCHES, 5, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)                                             \
  X(LT_BATCH_STRIDE, 6, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)                               \
  X(LT_SCRATCH_BYTES, 1, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)                                 \
  X(LT_REDUCTIONS, 3, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)                                  \
  X(LT_IN_COMPUTE_TYPE, 2, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)                                 \
  X(LT_ALIGNMENT_A, 5, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES)                                 \
  X(LT_ALIGNMENT_B, 6, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES)                                 \
  X(LT_ALIGNMENT_C, 7, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES)                                 \
  X(LT_ALIGNMENT_D, 8, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)

#define LT_FUNCTIONS(X)                                                                            \
  X(create, cublasLtCreate, lt_handle **out)                                                       \
  X(destroy, cublasLtDestroy, lt_handle *handle)                                                   \
  X(operation_create, cublasLtMatmulDescCreate, lt_operation **out, unsigned compute_type,         \
    unsigned scale_type)                                                                           \
  X(operation_destroy, cublasLtMatmulDescDestroy, lt_operation *operation)                         \
  X(operation_set, cublasLtMatmulDescSetAttribute, lt_operation *operation, unsigned attribute,    \
    const void *value, size_t size)                                                                \
  X(layout_create, cublasLtMatrixLayoutCreate, lt_layout **out, unsigned type, uint64_t rows,      \
    uint64_t columns, int64_t leading)                                                             \
  X(layout_destroy, cublasLtMatrixLayoutDestroy, lt_layout *layout)                                \
  X(layout_set, cublasLtMatrixLayoutSetAttribute, lt_layout *layout, unsigned attribute,           \
    const void *value, size_t size)                                                                \
  X(preference_create, cublasLtMatmulPreferenceCreate, lt_preference **out)                        \
  X(preference_destroy, cublasLtMatmulPreferenceDestroy, lt_preference *preference)                \
  X(preference_set, cublasLtMatmulPreferenceSetAttribute, lt_preference *preference,               \
    unsigned attribute, const void *value, size_t size)                                            \
  X(choose, cublasLtMatmulAlgoGetHeuristic, lt_handle *handle, lt_operation *operation,            \
    lt_layout *a, lt_layout *b, lt_layout *c, lt_layout *d, lt_preference *preference, int wanted, \
    lt_choice *choices, int *found)                                                                \
  X(multiply, cublasLtMatmul, lt_handle *handle, lt_operation *operation, const void *alpha,       \
    const void *a, lt_layout *a_layout, const void *b, lt_layout *b_layout, const void *beta,      \
    const void *c, lt_layout *c_layout, void *d, lt_layout *d_layout,                              \
    const lt_algorithm *algorithm, void *scratch, size_t scratch_bytes, cu_stream *stream)

enum { LT_CONSTANTS(DECLARE_CONSTANT) };

typedef struct lt_library {
  LT_FUNCTIONS(DECLARE_FUNCTION)
} lt_library;

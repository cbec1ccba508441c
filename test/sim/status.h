// The driver's result codes, and the report of a broken rule.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SIM_RESULTS(X)                                                                             \
  X(SUCCESS, 0)                                                                                    \
  X(ERROR_INVALID_VALUE, 1)                                                                        \
  X(ERROR_OUT_OF_MEMORY, 2)                                                                        \
  X(ERROR_NOT_INITIALIZED, 3)                                                                      \
  X(ERROR_NO_DEVICE, 100)                                                                          \
  X(ERROR_INVALID_DEVICE, 101)                                                                     \
  X(ERROR_INVALID_CONTEXT, 201)                                                                    \
  X(ERROR_INVALID_PTX, 218)                                                                        \
  X(ERROR_UNSUPPORTED_PTX_VERSION, 222)                                                            \
  X(ERROR_INVALID_HANDLE, 400)                                                                     \
  X(ERROR_ILLEGAL_STATE, 401)                                                                      \
  X(ERROR_NOT_FOUND, 500)                                                                          \
  X(ERROR_NOT_READY, 600)                                                                          \
  X(ERROR_ILLEGAL_ADDRESS, 700)                                                                    \
  X(ERROR_LAUNCH_TIMEOUT, 702)                                                                     \
  X(ERROR_ILLEGAL_INSTRUCTION, 715)                                                                \
  X(ERROR_MISALIGNED_ADDRESS, 716)                                                                 \
  X(ERROR_LAUNCH_FAILED, 719)                                                                      \
  X(ERROR_NOT_PERMITTED, 800)                                                                      \
  X(ERROR_NOT_SUPPORTED, 801)                                                                      \
  X(ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)                                                         \
  X(ERROR_STREAM_CAPTURE_INVALIDATED, 901)                                                         \
  X(ERROR_STREAM_CAPTURE_ISOLATION, 905)                                                           \
  X(ERROR_CAPTURED_EVENT, 907)                                                                     \
  X(ERROR_GRAPH_EXEC_UPDATE_FAILURE, 910)

typedef enum {
#define X(name, code) CUDA_##name = code,
  SIM_RESULTS(X)
#undef X
} CUresult;

#define TRY(call)                                                                                  \
  do {                                                                                             \
    CUresult tried = (call);                                                                       \
    if (tried) return tried;                                                                       \
  } while (0)

#define PRINTF(at) __attribute__((format(printf, at, at + 1)))
#define COUNT(array) (sizeof(array) / sizeof *(array))

// Prints one line on stderr, and returns `result`.
PRINTF(2) CUresult complain(CUresult result, const char *format, ...);

// Zeroed memory, and room for one more item at the end of an array. The simulator's own records
// are small, so it ends the test if the host cannot hold them.
void *zeroed(size_t bytes);
void *grown(void *items, size_t count, size_t item_size);
#define APPEND(items, count) ((items) = grown(items, count, sizeof *(items)), &(items)[(count)++])

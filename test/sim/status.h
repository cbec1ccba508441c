// The driver's result codes, and the report of a broken rule.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SIM_RESULTS(X)                                                                             \
  X(SUCCESS, 0, "no error")                                                                        \
  X(ERROR_INVALID_VALUE, 1, "invalid argument")                                                    \
  X(ERROR_OUT_OF_MEMORY, 2, "out of memory")                                                       \
  X(ERROR_NOT_INITIALIZED, 3, "the driver is not initialised")                                     \
  X(ERROR_NO_DEVICE, 100, "there is no CUDA device")                                               \
  X(ERROR_INVALID_DEVICE, 101, "invalid device number")                                            \
  X(ERROR_INVALID_CONTEXT, 201, "invalid device context")                                          \
  X(ERROR_INVALID_PTX, 218, "the PTX did not compile")                                             \
  X(ERROR_UNSUPPORTED_PTX_VERSION, 222, "the PTX is too new for the driver")                       \
  X(ERROR_INVALID_HANDLE, 400, "invalid handle")                                                   \
  X(ERROR_ILLEGAL_STATE, 401, "not allowed in the present state")                                  \
  X(ERROR_NOT_FOUND, 500, "no such symbol")                                                        \
  X(ERROR_NOT_READY, 600, "the work has not finished")                                             \
  X(ERROR_ILLEGAL_ADDRESS, 700, "illegal memory access")                                           \
  X(ERROR_LAUNCH_TIMEOUT, 702, "the kernel ran for too long")                                      \
  X(ERROR_ILLEGAL_INSTRUCTION, 715, "illegal instruction")                                         \
  X(ERROR_MISALIGNED_ADDRESS, 716, "misaligned address")                                           \
  X(ERROR_LAUNCH_FAILED, 719, "the kernel failed")                                                 \
  X(ERROR_NOT_PERMITTED, 800, "not permitted")                                                     \
  X(ERROR_NOT_SUPPORTED, 801, "not supported")                                                     \
  X(ERROR_STREAM_CAPTURE_UNSUPPORTED, 900, "not allowed during a capture")                         \
  X(ERROR_STREAM_CAPTURE_INVALIDATED, 901, "an earlier error spoiled the capture")                 \
  X(ERROR_STREAM_CAPTURE_ISOLATION, 905, "a dependency would cross the edge of a capture")         \
  X(ERROR_CAPTURED_EVENT, 907, "the event was last recorded in a capture")                         \
  X(ERROR_GRAPH_EXEC_UPDATE_FAILURE, 910, "the graph differs too much to update")

typedef enum {
#define X(name, code, text) CUDA_##name = code,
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

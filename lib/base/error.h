// Error values.
#pragma once

#include "xrt.h"

#include <stdarg.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, format_index + 1)))

// Returns early from a function that holds no resource.
#define XRT_TRY(call)                                                                              \
  do {                                                                                             \
    xrt_error *try_error = (call);                                                                 \
    if (try_error) return try_error;                                                               \
  } while (0)

// Never NULL: with no memory for the message, it is the out-of-memory error.
XRT_MUST_USE xrt_error *error_new(xrt_code code, const char *format, ...) PRINTF_LIKE(2);
XRT_MUST_USE xrt_error *error_vnew(xrt_code code, const char *format, va_list arguments);
// Consumes `error`, and puts "prefix: " before its message. NULL stays NULL.
XRT_MUST_USE xrt_error *error_prefix(xrt_error *error, const char *format, ...) PRINTF_LIKE(2);
// An error whose message has `values` in place of {0}, {1} and so on.
XRT_MUST_USE xrt_error *error_from_template(xrt_code code, const char *message,
                                            const int64_t *values, size_t n);
// Static, so reporting it needs no memory.
XRT_MUST_USE xrt_error *error_out_of_memory(void);

// Tells the static analyser that a new error is never taken for success.
static inline xrt_error *error_is_made(xrt_error *error) {
  if (!error) __builtin_unreachable();
  return error;
}
#define error_new(...) error_is_made(error_new(__VA_ARGS__))
#define error_out_of_memory() error_is_made(error_out_of_memory())

#define INVALID(...) error_new(XRT_INVALID_ARGUMENT, __VA_ARGS__)

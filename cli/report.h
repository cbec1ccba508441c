// How the command fails: the function that meets a fault prints one message and returns false, and
// its callers pass the false on.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <xrt.h>

__attribute__((format(printf, 1, 2))) static inline void complain(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("xrt: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
}

// Prints a message and is false. As a macro, it lets static analysis see that.
#define FAIL(...) (complain(__VA_ARGS__), false)

// True for NULL. Otherwise prints the error and releases it.
static inline bool succeeded(xrt_error *error) {
  if (!error) return true;
  complain("%s", xrt_error_message(error));
  xrt_error_release(error);
  return false;
}

static inline const char *plural(size_t count) { return count == 1 ? "" : "s"; }

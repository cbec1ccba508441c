#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>

struct xrt_error {
  xrt_code code;
  const char *message; // follows the struct in its allocation
};

static const xrt_error out_of_memory = {XRT_OUT_OF_MEMORY, "out of memory"};

xrt_error *error_out_of_memory(void) { return (xrt_error *)&out_of_memory; }

xrt_error *error_vnew(xrt_code code, const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  int length = vsnprintf(NULL, 0, format, again);
  va_end(again);
  xrt_error *error = length < 0 ? NULL : malloc(sizeof *error + (size_t)length + 1);
  if (!error) return error_out_of_memory();
  char *message = (char *)(error + 1);
  vsnprintf(message, (size_t)length + 1, format, arguments);
  *error = (xrt_error){code, message};
  return error;
}

xrt_error *error_new(xrt_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  xrt_error *error = error_vnew(code, format, arguments);
  va_end(arguments);
  return error;
}

xrt_error *error_prefix(xrt_error *error, const char *format, ...) {
  if (!error || error == &out_of_memory) return error;
  va_list arguments;
  va_start(arguments, format);
  xrt_error *prefix = error_vnew(error->code, format, arguments);
  va_end(arguments);
  if (prefix == &out_of_memory) return error;
  xrt_error *whole = error_new(error->code, "%s: %s", prefix->message, error->message);
  xrt_error_release(prefix);
  xrt_error_release(error);
  return whole;
}

xrt_code xrt_error_code(const xrt_error *error) { return error ? error->code : XRT_OK; }

const char *xrt_error_message(const xrt_error *error) { return error ? error->message : ""; }

void xrt_error_release(xrt_error *error) {
  if (error != &out_of_memory) free(error);
}

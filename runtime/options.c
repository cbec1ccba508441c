#include "runtime/options.h"

#include <string.h>

// Both are far above any real use, so that a number that was never set is an error and not a wild
// read.
enum { MAX_STRUCT_SIZE = 4096, LONGEST_LIST = 1 << 24 };

static xrt_error *check_struct_size(size_t given, const char *what) {
  if (given != 0 && given % sizeof(size_t) == 0 && given <= MAX_STRUCT_SIZE) return NULL;
  return INVALID("%s: expected struct_size to be sizeof(%s), got %zu", what, what, given);
}

xrt_error *read_options(const void *options, void *out, size_t size, const char *what) {
  size_t given = options ? *(const size_t *)options : 0;
  if (given == size) {
    memcpy(out, options, size);
    return NULL;
  }
  memset(out, 0, size);
  if (!options) return NULL;
  XRT_TRY(check_struct_size(given, what));
  for (size_t i = size; i < given; i++)
    if (((const char *)options)[i])
      return INVALID("%s: the field at byte %zu is set, but is unknown to XRT " XRT_VERSION, what,
                     i);
  memcpy(out, options, given < size ? given : size);
  return NULL;
}

xrt_error *write_struct(void *callers, const void *own, size_t size, const char *what) {
  if (!callers) return INVALID("expected an %s, got NULL", what);
  size_t given = *(size_t *)callers;
  XRT_TRY(check_struct_size(given, what));
  memset(callers, 0, given);
  memcpy(callers, own, given < size ? given : size);
  *(size_t *)callers = given;
  return NULL;
}

xrt_error *check_list(const void *list, size_t count, const char *what) {
  if (count > LONGEST_LIST)
    return INVALID("expected at most %d %s, got %zu", LONGEST_LIST, what, count);
  return count && !list ? INVALID("expected a list of %zu %s, got NULL", count, what) : NULL;
}

xrt_error *read_compile_options(const xrt_compile_options *given, xrt_compile_options *out) {
  XRT_TRY(read_options(given, out, sizeof *out, "xrt_compile_options"));
  out->struct_size = sizeof *out;
  XRT_TRY(check_list(out->bound, out->bound_count, "bound buffers"));
  return check_list(out->donations, out->donation_count, "donations");
}

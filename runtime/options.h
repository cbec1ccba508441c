// The structs that callers fill, which may be those of an older or a newer release.
#pragma once

#include "base/error.h"

// Copies a caller's struct, which starts with struct_size and may be NULL, into the `size` bytes at
// `out`. Absent fields become zero. A field unknown to this release must be zero. `what` is the
// struct's name.
XRT_MUST_USE xrt_error *read_options(const void *options, void *out, size_t size, const char *what);
// The other way: fills as much of a caller's struct as both sides know.
XRT_MUST_USE xrt_error *write_struct(void *callers, const void *own, size_t size, const char *what);

// Refuses a list that is missing, or whose length can only be a mistake. `what` is a plural.
XRT_MUST_USE xrt_error *check_list(const void *list, size_t count, const char *what);
// As read_options. `*out` has this release's struct_size, and its lists have been checked.
XRT_MUST_USE xrt_error *read_compile_options(const xrt_compile_options *given,
                                             xrt_compile_options *out);

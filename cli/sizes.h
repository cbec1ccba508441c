// The values that --size gives to symbols, and the shapes that follow from them. Failures are
// reported as report.h says.
#pragma once

#include <stdbool.h>
#include <xrt.h>

#define MAX_SYMBOLS 64

typedef struct size_value {
  const char *name; // not terminated
  int length;
  int64_t value;
  bool used;
} size_value;

typedef struct size_list {
  size_value at[MAX_SYMBOLS];
  size_t count;
} size_list;

// Parses "b=7,s=100". The list points into `text`.
bool sizes_parse(const char *text, size_list *out);
// Writes the dimensions of a type whose sizes are sums of products, such as "2*b + 1".
bool sizes_evaluate(size_list *list, const xrt_tensor_type *type, int64_t *dims);
// Fails if the list names a symbol that no evaluation has met.
bool sizes_check_used(const size_list *list);

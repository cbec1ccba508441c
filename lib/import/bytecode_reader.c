// Errors, limits, and the numbers, strings and sections of which bytecode is made.
#include "import/bytecode.h"

#include <string.h>

void bytecode_fail(bytecode *r, const span *s, xrt_code code, const char *format, ...) {
  if (r->error) return;
  va_list arguments;
  va_start(arguments, format);
  xrt_error *error = error_vnew(code, format, arguments);
  va_end(arguments);
  const mlir_op *op = r->op;
  if (op) error = error_prefix(error, "%.100s", op->name);
  if (op && op->file) error = error_prefix(error, "%s:%d:%d", op->file, op->line, op->column);
  if (r->newer)
    error = error_prefix(error, "written for StableHLO %s, and XRT knows up to %d.%d", r->newer,
                         VHLO_MAJOR, VHLO_MINOR);
  r->error = error_prefix(error, "%s: byte %td", r->name, s->at - r->begin);
}

void bytecode_expected(bytecode *r, const span *s, const char *what) {
  bytecode_fail(r, s, XRT_INVALID_PROGRAM, "the file is damaged or cut short: expected %s", what);
}

bool bytecode_ok(bytecode *r) {
  if (!r->error && r->tree->reserve && r->tree->reserve->tapped) r->error = error_out_of_memory();
  return !r->error;
}

bool bytecode_enter(bytecode *r, const span *s) {
  if (r->nesting == MLIR_MAX_NESTING)
    bytecode_fail(r, s, XRT_UNSUPPORTED, "the program is nested more than %d deep",
                  MLIR_MAX_NESTING);
  if (!bytecode_ok(r)) return false;
  r->nesting++;
  return true;
}

bool bytecode_spend(bytecode *r, const span *s, size_t n) {
  if (n > r->budget || n > MLIR_MAX_LIST)
    bytecode_fail(r, s, XRT_UNSUPPORTED, MLIR_TOO_MANY_COPIES);
  if (!bytecode_ok(r)) return false;
  r->budget -= n;
  return true;
}

void *bytecode_allocate(bytecode *r, arena *a, size_t size) {
  void *data = r->error ? NULL : arena_try_alloc(a, size);
  if (!data && !r->error) r->error = error_out_of_memory();
  return data;
}

span take_bytes(bytecode *r, span *s, uint64_t n) {
  if (n > span_size(*s) && !r->error)
    bytecode_expected(r, s,
                      arena_format(r->tree, "%llu more byte%s, got %zu", (unsigned long long)n,
                                   n == 1 ? "" : "s", span_size(*s)));
  if (r->error) return (span){s->at, s->at};
  s->at += n;
  return (span){s->at - n, s->at};
}

static uint64_t take_little_endian(bytecode *r, span *s, int size) {
  span bytes = take_bytes(r, s, (uint64_t)size);
  uint64_t value = 0;
  while (bytes.end != bytes.at) value = value << 8 | *--bytes.end;
  return value;
}

uint8_t take_byte(bytecode *r, span *s) { return (uint8_t)take_little_endian(r, s, 1); }

// The trailing zeros of the first byte count the bytes that follow it.
uint64_t take_number(bytecode *r, span *s) {
  unsigned first = take_byte(r, s);
  if (first == 0) return take_little_endian(r, s, 8);
  int more = __builtin_ctz(first);
  return (take_little_endian(r, s, more) << 8 | first) >> (more + 1);
}

int64_t take_signed(bytecode *r, span *s) {
  uint64_t zigzag = take_number(r, s);
  return (int64_t)(zigzag >> 1 ^ (0 - (zigzag & 1)));
}

uint64_t take_flagged(bytecode *r, span *s, bool *flag) {
  uint64_t value = take_number(r, s);
  if (flag) *flag = value & 1;
  return value >> 1;
}

size_t check_count(bytecode *r, const span *s, uint64_t n) {
  if (n > span_size(*s))
    bytecode_expected(r, s, "as many items as their count says");
  else if (n > MLIR_MAX_LIST)
    bytecode_fail(r, s, XRT_UNSUPPORTED, "a list has more than %d items", MLIR_MAX_LIST);
  return bytecode_ok(r) ? n : 0;
}

size_t take_count(bytecode *r, span *s) { return check_count(r, s, take_number(r, s)); }

bool check_index(bytecode *r, const span *s, uint64_t index, size_t count, const char *what) {
  if (index >= count && !r->error)
    bytecode_expected(r, s,
                      arena_format(r->tree, "one of %zu %s, got number %llu", count, what,
                                   (unsigned long long)index));
  return !r->error;
}

span take_blob(bytecode *r, span *s) { return take_bytes(r, s, take_number(r, s)); }

const char *take_string(bytecode *r, span *s) {
  uint64_t index = take_number(r, s);
  return check_index(r, s, index, r->strings.n, "strings") ? r->strings.at[index] : "";
}

const char *take_text(bytecode *r, span *s) {
  const uint8_t *zero = memchr(s->at, 0, span_size(*s));
  if (!zero) bytecode_expected(r, s, "the end of a string");
  span bytes = take_bytes(r, s, zero ? (size_t)(zero - s->at) + 1 : 0);
  return r->error ? "" : (const char *)bytes.at;
}

span take_section(bytecode *r, span *s, int *id) {
  enum { IS_ALIGNED = 0x80 };
  uint8_t header = take_byte(r, s);
  uint64_t size = take_number(r, s);
  uint64_t alignment = header & IS_ALIGNED ? take_number(r, s) : 1;
  if (alignment == 0 || (alignment & (alignment - 1))) bytecode_expected(r, s, "an alignment");
  take_bytes(r, s, (uint64_t)(r->begin - s->at) & (alignment - 1));
  *id = header & ~IS_ALIGNED;
  return take_bytes(r, s, size);
}

void expect_end(bytecode *r, const span *s) {
  if (s->at != s->end) bytecode_expected(r, s, "no more bytes in this part");
}

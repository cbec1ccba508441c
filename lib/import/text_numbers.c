// Numbers, and the tensors of them that `dense<...>` spells.
#include "import/text.h"

#include <fenv.h>
#include <locale.h>
#include <stdlib.h>

typedef struct integer {
  uint64_t magnitude;
  bool is_negative, is_hex;
} integer;

// False if the token is no integer, or needs more than 64 bits.
static bool read_integer(token t, integer *out) {
  *out = (integer){.is_negative = t.n && t.at[0] == '-'};
  size_t i = t.n && !is_digit(t.at[0]);
  out->is_hex = t.n > i + 2 && t.at[i + 1] == 'x';
  unsigned base = out->is_hex ? 16 : 10;
  for (i += out->is_hex ? 2 : 0; i < t.n; i++) {
    unsigned digit = (unsigned)hex_digit(t.at[i]);
    if (digit >= base || __builtin_mul_overflow(out->magnitude, base, &out->magnitude) ||
        __builtin_add_overflow(out->magnitude, digit, &out->magnitude))
      return false;
  }
  return t.n > 0;
}

// MLIR's integers have no sign of their own: an i8 may be written from -128 to 255.
static bool fit_integer(integer value, int bits, scalar *out) {
  uint64_t mask = UINT64_MAX >> (64 - bits);
  *out = (value.is_negative ? 0 - value.magnitude : value.magnitude) & mask;
  return value.magnitude <= (value.is_negative ? mask / 2 + 1 : mask);
}

static void refuse_number(parser *p, token t, const char *what) {
  if (!p->error) p->at = t.at;
  parser_expected(p, what);
}

int64_t parse_integer(parser *p) {
  token t = parse_number(p);
  integer value;
  scalar bits = 0;
  if (!read_integer(t, &value) || !fit_integer(value, 64, &bits))
    refuse_number(p, t, "an integer of 64 bits");
  return (int64_t)bits;
}

typedef struct tensor_reader {
  parser *p;
  const mlir_type *type;
  xrt_dtype part;    // the type of each number: a complex element has two
  locale_t c_locale; // the host may have set one whose decimal point is a comma
  char *next;
} tensor_reader;

static scalar decimal_bits(const tensor_reader *r, const char *digits, int rounding) {
  int saved = fegetround();
  if (rounding != saved) fesetround(rounding);
  double value = strtod_l(digits, NULL, r->c_locale);
  if (rounding != saved) fesetround(saved);
  scalar bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

// Rounding to f64 and then to a narrower type goes wrong only if the f64 lands on a tie. Of the two
// f64 around the number, the odd one is never a tie, and is on the right side of it.
static scalar round_decimal(const tensor_reader *r, const char *digits) {
  enum { BELOW_ANY_TIE = (1 << 28) - 1 };
  scalar bits = decimal_bits(r, digits, FE_TONEAREST);
  if (r->part == XRT_F64) return bits;
  if ((bits & BELOW_ANY_TIE) == 0) {
    scalar down = decimal_bits(r, digits, FE_DOWNWARD);
    bits = down & 1 ? down : decimal_bits(r, digits, FE_UPWARD);
  }
  return scalar_convert(XRT_F64, r->part, bits);
}

static scalar read_decimal(const tensor_reader *r, token t) {
  char digits[64];
  if (t.n >= sizeof digits) return round_decimal(r, token_string(r->p, t));
  memcpy(digits, t.at, t.n);
  digits[t.n] = '\0';
  return round_decimal(r, digits);
}

double parse_real(parser *p) {
  tensor_reader r = {.p = p, .part = XRT_F64, .c_locale = newlocale(LC_ALL_MASK, "C", NULL)};
  token t = parse_number(p);
  if (!r.c_locale) {
    if (!p->error) p->error = error_out_of_memory();
    return 0;
  }
  double real = scalar_to_double(XRT_F64, read_decimal(&r, t));
  freelocale(r.c_locale);
  return real;
}

static scalar parse_part(const tensor_reader *r) {
  const dtype_info *info = dtype_of(r->part);
  if (info->kind == CLASS_BOOL && parser_accept(r->p, "true")) return 1;
  if (info->kind == CLASS_BOOL && parser_accept(r->p, "false")) return 0;
  token t = parse_number(r->p);
  integer value;
  bool is_integer = read_integer(t, &value);
  // A float in hexadecimal is its bit pattern.
  if (info->kind == CLASS_FLOAT && t.n && !value.is_hex) return read_decimal(r, t);
  bool has_wrong_sign = value.is_negative && (info->kind & (CLASS_FLOAT | CLASS_UNSIGNED));
  scalar bits = 0;
  if (!is_integer || has_wrong_sign || !fit_integer(value, info->bits, &bits))
    refuse_number(r->p, t, arena_format(r->p->tree, "a value of type %s", info->name));
  return bits;
}

static void store_part(tensor_reader *r) {
  scalar_store(r->part, r->next, parse_part(r));
  r->next += dtype_of(r->part)->bytes;
}

static void store_pair(tensor_reader *r) {
  parser_expect(r->p, "(");
  store_part(r);
  parser_expect(r->p, ",");
  store_part(r);
  parser_expect(r->p, ")");
}

// Recurses once for each axis.
static void parse_rows(tensor_reader *r, int axis) {
  parser *p = r->p;
  if (axis == r->type->rank) {
    (r->part == r->type->dtype ? store_part : store_pair)(r);
    return;
  }
  long long size = r->type->dims[axis];
  parser_expect(p, "[");
  long long i = 0;
  for (; i < size && !p->error && (i == 0 || parser_accept(p, ",")); i++) parse_rows(r, axis + 1);
  if (i < size || !parser_accept(p, "]"))
    parser_fail(p, XRT_INVALID_PROGRAM, "expected %lld items along dimension %d", size, axis);
}

static void *allocate(parser *p, size_t size) {
  void *data = arena_try_alloc(p->constants, size);
  if (!data && !p->error) p->error = error_out_of_memory();
  return data;
}

static void parse_literals(parser *p, mlir_attr *attr, size_t count, const char *end) {
  attr->is_splat = parser_peek(p) != '[';
  // The type alone must not be able to ask for much memory.
  if (!attr->is_splat && count > (size_t)(end - p->at)) {
    parser_fail(p, XRT_INVALID_PROGRAM, "expected %zu elements, got fewer", count);
    return;
  }
  size_t bytes = (attr->is_splat ? 1 : count) * (size_t)dtype_of(attr->type->dtype)->bytes;
  tensor_reader r = {p, attr->type, dtype_part(attr->type->dtype),
                     newlocale(LC_ALL_MASK, "C", NULL), allocate(p, bytes)};
  attr->data = r.next;
  if (!r.c_locale && !p->error) p->error = error_out_of_memory();
  if (r.next && r.c_locale) parse_rows(&r, attr->is_splat ? attr->type->rank : 0);
  if (r.c_locale) freelocale(r.c_locale);
}

static inline bool decode_run(const unsigned char *restrict digits, unsigned char *restrict out,
                              size_t size) {
  unsigned char wrong = 0;
  for (size_t i = 0; i < size; i++) {
    unsigned char high = digits[2 * i];
    unsigned char low = digits[2 * i + 1];
    wrong |= ((unsigned char)(high - '0') > 9) & ((unsigned char)((high | 32) - 'a') > 5);
    wrong |= ((unsigned char)(low - '0') > 9) & ((unsigned char)((low | 32) - 'a') > 5);
    out[i] = (unsigned char)(((high & 15) + 9 * (high >> 6)) << 4 | ((low & 15) + 9 * (low >> 6)));
  }
  return !wrong;
}

// A model's weights pass through here. Runs of a fixed length, free of branches, vectorise at -O2.
static bool decode_hex(const unsigned char *digits, unsigned char *out, size_t size) {
  enum { RUN = 256 };
  size_t i = 0;
  for (; i + RUN <= size; i += RUN)
    if (!decode_run(digits + 2 * i, out + i, RUN)) return false;
  return decode_run(digits + 2 * i, out + i, size - i);
}

static size_t static_count(parser *p, const mlir_attr *attr) {
  int64_t count = mlir_element_count(attr->type);
  if (count < 0)
    parser_fail(p, XRT_INVALID_PROGRAM, "expected a constant of a static size, up to 2^48");
  return count < 0 ? 0 : (size_t)count;
}

// "0x...": little-endian bytes.
void parse_blob(parser *p, mlir_attr *attr, size_t skipped, const char *end) {
  size_t count = static_count(p, attr);
  parser_expect(p, "\"0x");
  for (; skipped && hex_digit(parser_next(p)) >= 0; skipped--) p->at++;
  const char *close = p->error ? NULL : memchr(p->at, '"', (size_t)(end - p->at));
  size_t digits = close ? (size_t)(close - p->at) : 1;
  size_t size = digits / 2;
  size_t room = digits % 2 ? SIZE_MAX : mlir_blob_room(attr->type, size);
  if (room == SIZE_MAX) {
    parser_fail(p, XRT_INVALID_PROGRAM, "expected %zu hexadecimal digits",
                2 * count * xrt_dtype_size(attr->type->dtype));
    return;
  }
  unsigned char *data = allocate(p, room);
  if (!data) return;
  if (!decode_hex((const unsigned char *)p->at, data, size)) {
    while (hex_digit(*p->at) >= 0) p->at++;
    parser_expected(p, "a hexadecimal digit");
    return;
  }
  mlir_take_blob(attr, data, size);
  p->at = close + 1;
}

// The type comes after the elements but says how to read them, so this reads it first.
const mlir_attr *parse_elements(parser *p) {
  parser_expect(p, "<");
  const char *start = p->at;
  const char *end = memchr(start, '>', (size_t)(p->end - start));
  p->at = end ? end : p->end;
  parser_expect(p, ">");
  parser_expect(p, ":");
  mlir_attr *attr = attr_new(p, (mlir_attr){.kind = ATTR_ELEMENTS, .type = parse_type(p)});
  if (!end || p->error || attr->type->kind != TYPE_TENSOR) return attr;

  const char *after = p->at;
  p->at = start;
  size_t count = static_count(p, attr);
  if (p->error) return attr;
  if (parser_peek(p) == '"') {
    parse_blob(p, attr, 0, end);
  } else if (count == 0 && parser_peek(p) == '>') {
    attr->data = allocate(p, 0);
  } else {
    parse_literals(p, attr, count, end);
  }
  parser_expect(p, ">");
  if (parser_ok(p)) p->at = after;
  return attr;
}

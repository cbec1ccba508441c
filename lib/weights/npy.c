// A .npy file is a magic string, a version, the length of the header, the header, and the items.
// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "base/dtype.h"
#include "weights/weights.h"

#include <ctype.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
#define HOST_ORDER (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<')

enum { MAGIC_SIZE = sizeof MAGIC - 1, LENGTH_OFFSET = MAGIC_SIZE + 2, RAW = 'V' };

// Types

// NumPy's letter for a type, or RAW if it has none.
static char kind_of(xrt_dtype dtype) {
  if (dtype == XRT_BOOL) return 'b';
  if (dtype_is(dtype, CLASS_COMPLEX)) return 'c';
  if (dtype == XRT_F16 || dtype == XRT_F32 || dtype == XRT_F64) return 'f';
  if (!dtype_is(dtype, CLASS_INTEGER) || dtype_of(dtype)->bits < 8) return RAW;
  return dtype_is(dtype, CLASS_SIGNED) ? 'i' : 'u';
}

bool npy_is_raw(xrt_dtype dtype) { return kind_of(dtype) == RAW; }

// 0 if there is none.
static xrt_dtype find_dtype(char kind, size_t size) {
  for (int dtype = DTYPE_FIRST; dtype <= DTYPE_LAST_COMPLEX; dtype++)
    if (xrt_dtype_size(dtype) == size && kind_of(dtype) == kind) return dtype;
  return 0;
}

// The header

typedef struct scanner {
  const char *at, *end;
} scanner;

typedef struct header {
  scanner descr;
  bool has_order, has_shape;
} header;

static void skip_spaces(scanner *s) {
  while (s->at < s->end && isspace((unsigned char)*s->at)) s->at++;
}

static bool accept(scanner *s, const char *word) {
  skip_spaces(s);
  size_t length = strlen(word);
  if ((size_t)(s->end - s->at) < length || memcmp(s->at, word, length) != 0) return false;
  s->at += length;
  return true;
}

static bool spells(scanner s, const char *word) { return accept(&s, word) && s.at == s.end; }

static bool scan_string(scanner *s, scanner *contents) {
  if (!accept(s, "'") && !accept(s, "\"")) return false;
  const char *close = memchr(s->at, s->at[-1], s->end - s->at);
  if (!close) return false;
  *contents = (scanner){s->at, close};
  s->at = close + 1;
  return true;
}

static bool scan_size(scanner *s, int64_t *size) {
  skip_spaces(s);
  const char *start = s->at;
  for (*size = 0; s->at < s->end && isdigit((unsigned char)*s->at); s->at++)
    if (__builtin_mul_overflow(*size, 10, size) ||
        __builtin_add_overflow(*size, *s->at - '0', size))
      return false;
  return s->at > start;
}

static bool scan_shape(scanner *s, stored_array *array) {
  if (!accept(s, "(")) return false;
  for (array->rank = 0; !accept(s, ")");) {
    if (array->rank == ARRAY_MAX_RANK || !scan_size(s, &array->dims[array->rank++])) return false;
    accept(s, "L"); // Python 2 marks long integers
    if (!accept(s, ",")) return accept(s, ")");
  }
  return true;
}

// The parsers below return NULL, or what they expected and did not find.

static const char *parse_entry(scanner *s, header *h, stored_array *array) {
  scanner key;
  if (!scan_string(s, &key) || !accept(s, ":")) return "a key";
  if (spells(key, "descr"))
    return scan_string(s, &h->descr) ? NULL : "'descr' to be one type, such as '<f4'";
  if (spells(key, "shape")) {
    h->has_shape = scan_shape(s, array);
    return h->has_shape ? NULL : "'shape' to be a tuple of at most 64 sizes";
  }
  if (spells(key, "fortran_order")) {
    array->is_column_major = accept(s, "True");
    h->has_order = array->is_column_major || accept(s, "False");
    return h->has_order ? NULL : "'fortran_order' to be True or False";
  }
  return "no keys but 'descr', 'fortran_order' and 'shape'";
}

static const char *parse_header(scanner s, header *h, stored_array *array) {
  if (!accept(&s, "{")) return "'{'";
  while (!accept(&s, "}")) {
    const char *expected = parse_entry(&s, h, array);
    if (expected) return expected;
    if (accept(&s, ",")) continue;
    if (!accept(&s, "}")) return "',' or '}'";
    break;
  }
  if (!spells(s, "")) return "nothing after '}'";
  bool complete = h->descr.at && h->has_order && h->has_shape;
  return complete ? NULL : "the keys 'descr', 'fortran_order' and 'shape'";
}

// A descr is an optional byte order, a letter and a size in bytes.
static bool parse_descr(scanner s, stored_array *array) {
  array->is_swapped = accept(&s, HOST_ORDER == '<' ? ">" : "<");
  if (!array->is_swapped && s.at < s.end && strchr("<>|=", *s.at)) s.at++;
  if (s.at == s.end) return false;
  char kind = *s.at++;
  int64_t size;
  if (!scan_size(&s, &size) || s.at != s.end || size == 0) return false;
  array->item_size = size;
  if (kind == 'f' && size == 1) kind = RAW; // how NumPy saves ml_dtypes' float8_e5m2
  array->dtype = kind == RAW ? 0 : find_dtype(kind, size);
  return kind == RAW || array->dtype;
}

static xrt_error *find_header(const char *file, size_t size, scanner *out) {
  const unsigned char *bytes = (const unsigned char *)file;
  if (size >= 2 && memcmp(bytes, "PK", 2) == 0)
    return BAD_FILE("expected a .npy file, got a zip archive such as .npz");
  if (size < MAGIC_SIZE || memcmp(bytes, MAGIC, MAGIC_SIZE) != 0)
    return BAD_FILE("not a .npy file: it does not start with \\x93NUMPY");
  if (size < LENGTH_OFFSET) return BAD_FILE("truncated in its header");

  int major = bytes[MAGIC_SIZE], minor = bytes[MAGIC_SIZE + 1];
  if (major < 1 || major > 3 || minor != 0)
    return BAD_FILE("expected .npy version 1.0, 2.0 or 3.0, got %d.%d", major, minor);

  size_t start = LENGTH_OFFSET + (major == 1 ? 2 : 4);
  if (size < start) return BAD_FILE("truncated in its header");
  size_t length = little_endian(file + LENGTH_OFFSET, start - LENGTH_OFFSET);
  if (size - start < length) return BAD_FILE("truncated in its header");
  if (length > NPY_MAX_HEADER)
    return BAD_FILE("expected a header of at most %d bytes, got %zu", NPY_MAX_HEADER, length);
  *out = (scanner){file + start, file + start + length};
  return NULL;
}

xrt_error *npy_parse(const char *bytes, size_t size, stored_array *out) {
  *out = (stored_array){0};
  scanner literal = {0};
  header h = {0};
  XRT_TRY(find_header(bytes, size, &literal));
  const char *expected = parse_header(literal, &h, out);
  if (expected) return BAD_FILE("malformed header: expected %s", expected);
  if (!parse_descr(h.descr, out))
    return BAD_FILE("unsupported element type '%.*s'", (int)(h.descr.end - h.descr.at), h.descr.at);
  out->items = literal.end;
  out->size = size - (size_t)(literal.end - bytes);
  return array_check_size(out);
}

// A buffer

static xrt_error *copy_array(xrt_device *device, stored_array *array, xrt_dtype raw, arena *a,
                             xrt_buffer **out) {
  XRT_TRY(array_settle_type(array, raw));
  XRT_TRY(array_normalise(array, a));
  xrt_host_array host = {.struct_size = sizeof host,
                         .data = array->items,
                         .dtype = array->dtype,
                         .rank = array->rank,
                         .dims = array->dims};
  return xrt_buffer_from_host(device, &host, out);
}

xrt_error *xrt_buffer_from_npy(xrt_device *device, const void *bytes, size_t size, xrt_dtype raw,
                               xrt_buffer **out) {
  if (out) *out = NULL;
  if (!out || (!bytes && size)) return INVALID("xrt_buffer_from_npy: `bytes` or `out` is NULL");
  stored_array array;
  XRT_TRY(npy_parse(bytes, size, &array));
  if (!array.dtype && !xrt_dtype_name(raw))
    return error_new(XRT_UNSUPPORTED, "the file holds raw items, and their type is not given");
  arena a = {0}; // with no reserve, as only what is checked is taken from it
  xrt_error *error = copy_array(device, &array, raw, &a, out);
  arena_free(&a);
  return error;
}

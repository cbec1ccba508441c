// A .npy file is a magic string, a version, the length of the header, the header, and the items.
// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "npy.h"

#include "files.h"
#include "report.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
#define HOST_ORDER (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<')

enum {
  MAGIC_SIZE = sizeof MAGIC - 1,
  LENGTH_OFFSET = MAGIC_SIZE + 2,
  ITEMS_ALIGNMENT = 64,
  DTYPE_LIMIT = 256, // above every xrt_dtype
  RAW = 'V',
};

// Types

// NumPy's letter for a type, or RAW if it has none. The letter follows from the type's name, so a
// type that the library gains needs no change here.
static char kind_of(xrt_dtype dtype) {
  static const char *const families[] = {"int", "uint", "float", "complex"};
  if (dtype == XRT_BOOL) return 'b';
  for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
    char name[32];
    snprintf(name, sizeof name, "%s%zu", families[i], 8 * xrt_dtype_size(dtype));
    if (strcmp(name, xrt_dtype_name(dtype)) == 0) return families[i][0];
  }
  return RAW;
}

// 0 if there is none.
static xrt_dtype find_dtype(char kind, size_t size) {
  for (int dtype = 1; dtype < DTYPE_LIMIT; dtype++)
    if (xrt_dtype_name(dtype) && xrt_dtype_size(dtype) == size && kind_of(dtype) == kind)
      return dtype;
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

static bool scan_shape(scanner *s, npy_array *array) {
  if (!accept(s, "(")) return false;
  for (array->rank = 0; !accept(s, ")");) {
    if (array->rank == NPY_MAX_RANK || !scan_size(s, &array->dims[array->rank++])) return false;
    accept(s, "L"); // Python 2 marks long integers
    if (!accept(s, ",")) return accept(s, ")");
  }
  return true;
}

// The parsers below return NULL, or what they expected and did not find.

static const char *parse_entry(scanner *s, header *h, npy_array *array) {
  scanner key;
  if (!scan_string(s, &key) || !accept(s, ":")) return "a key";
  if (spells(key, "descr"))
    return scan_string(s, &h->descr) ? NULL : "'descr' to be one type, such as '<f4'";
  if (spells(key, "shape")) {
    h->has_shape = scan_shape(s, array);
    return h->has_shape ? NULL : "'shape' to be a tuple of at most 64 sizes";
  }
  if (spells(key, "fortran_order")) {
    array->fortran_order = accept(s, "True");
    h->has_order = array->fortran_order || accept(s, "False");
    return h->has_order ? NULL : "'fortran_order' to be True or False";
  }
  return "no keys but 'descr', 'fortran_order' and 'shape'";
}

static const char *parse_header(scanner s, header *h, npy_array *array) {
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
static bool parse_descr(scanner s, npy_array *array, bool *swapped) {
  *swapped = accept(&s, HOST_ORDER == '<' ? ">" : "<");
  if (!*swapped && s.at < s.end && strchr("<>|=", *s.at)) s.at++;
  if (s.at == s.end) return false;
  char kind = *s.at++;
  int64_t size;
  if (!scan_size(&s, &size) || s.at != s.end || size == 0) return false;
  array->item_size = size;
  if (kind == 'f' && size == 1) kind = RAW; // how NumPy saves ml_dtypes' float8_e5m2
  array->dtype = kind == RAW ? 0 : find_dtype(kind, size);
  return kind == RAW || array->dtype;
}

static bool find_header(const char *name, file_contents file, scanner *out) {
  const unsigned char *bytes = (const unsigned char *)file.data;
  if (file.size >= 2 && memcmp(bytes, "PK", 2) == 0)
    return FAIL("%s: expected a .npy file, got a zip archive such as .npz", name);
  if (file.size < MAGIC_SIZE || memcmp(bytes, MAGIC, MAGIC_SIZE) != 0)
    return FAIL("%s: not a .npy file: it does not start with \\x93NUMPY", name);
  if (file.size < LENGTH_OFFSET) return FAIL("%s: truncated in its header", name);

  int major = bytes[MAGIC_SIZE], minor = bytes[MAGIC_SIZE + 1];
  if (major < 1 || major > 3 || minor != 0)
    return FAIL("%s: expected .npy version 1.0, 2.0 or 3.0, got %d.%d", name, major, minor);

  size_t start = LENGTH_OFFSET + (major == 1 ? 2 : 4), length = 0;
  if (file.size < start) return FAIL("%s: truncated in its header", name);
  for (size_t i = start; i > LENGTH_OFFSET; i--) length = length << 8 | bytes[i - 1];
  if (file.size - start < length) return FAIL("%s: truncated in its header", name);
  *out = (scanner){file.data + start, file.data + start + length};
  return true;
}

// The items

static bool count_items(npy_array *array, size_t available) {
  size_t bytes = array->item_size;
  bool empty = false;
  for (size_t i = 0; i < array->rank; i++) {
    if (array->dims[i] == 0)
      empty = true;
    else if (__builtin_mul_overflow(bytes, array->dims[i], &bytes) || bytes > INT64_MAX)
      return FAIL("%s: its shape is too large", array->name);
  }
  if (empty) bytes = 0;
  array->count = bytes / array->item_size;
  return available == bytes ||
         FAIL("%s: %s: expected %zu byte%s of data, got %zu", array->name,
              available < bytes ? "truncated" : "too long", bytes, plural(bytes), available);
}

static void swap_bytes(npy_array *array) {
  // The two parts of a complex number keep their places.
  size_t parts = array->dtype && kind_of(array->dtype) == 'c' ? 2 : 1;
  size_t width = array->item_size / parts;
  for (size_t i = 0; i < array->count * parts; i++) {
    for (char *low = array->items + i * width, *high = low + width - 1; low < high; low++, high--) {
      char byte = *low;
      *low = *high;
      *high = byte;
    }
  }
}

// To NumPy any byte but 0 is true. XRT wants 1.
static void normalise_bools(npy_array *array) {
  for (size_t i = 0; i < array->count; i++) array->items[i] = array->items[i] != 0;
}

bool npy_read(const char *path, npy_array *out) {
  *out = (npy_array){.name = file_name(path)};
  file_contents file;
  if (!read_file(path, &file)) return false;
  out->file = file.data;

  scanner text;
  if (!find_header(out->name, file, &text)) return false;
  header h = {0};
  const char *expected = parse_header(text, &h, out);
  if (expected) return FAIL("%s: malformed header: expected %s", out->name, expected);
  bool swapped;
  if (!parse_descr(h.descr, out, &swapped))
    return FAIL("%s: unsupported element type '%.*s'", out->name, (int)(h.descr.end - h.descr.at),
                h.descr.at);

  size_t offset = text.end - file.data;
  out->items = file.data + offset;
  if (!count_items(out, file.size - offset)) return false;
  if (swapped) swap_bytes(out);
  if (out->dtype == XRT_BOOL) normalise_bools(out);
  return true;
}

void npy_release(npy_array *array) { free(array->file); }

bool npy_type_raw_items(npy_array *array, xrt_dtype dtype) {
  // Were any type of the right size accepted, bfloat16 items would pass for float16.
  if (kind_of(dtype) != RAW || xrt_dtype_size(dtype) != array->item_size)
    return FAIL("%s: expected %s, got raw items of %zu byte%s", array->name, xrt_dtype_name(dtype),
                array->item_size, plural(array->item_size));
  array->dtype = dtype;
  return true;
}

bool npy_to_buffer(const npy_array *array, xrt_device *device, xrt_buffer **out) {
  int64_t column_major[NPY_MAX_RANK];
  for (size_t i = 0; i < array->rank; i++)
    column_major[i] = i ? column_major[i - 1] * array->dims[i - 1] : (int64_t)array->item_size;
  xrt_host_array host = {
      .struct_size = sizeof host,
      .data = array->items,
      .dtype = array->dtype,
      .use = XRT_HOST_COPY,
      .rank = array->rank,
      .dims = array->dims,
      .byte_strides = array->fortran_order ? column_major : NULL,
  };
  xrt_error *error = xrt_buffer_from_host(device, &host, out);
  if (error) complain("%s: %s", array->name, xrt_error_message(error));
  xrt_error_release(error);
  return !error;
}

// Writing

// Returns the length of the text. `out` has room for a shape of the largest rank.
static int format_header(char *out, const xrt_buffer *buffer) {
  xrt_dtype dtype = xrt_buffer_dtype(buffer);
  size_t size = xrt_dtype_size(dtype), rank = xrt_buffer_rank(buffer);
  char kind = kind_of(dtype);
  int n = sprintf(out, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                  kind == RAW || size == 1 ? '|' : HOST_ORDER, kind, size);
  for (size_t i = 0; i < rank; i++)
    n += sprintf(out + n, "%s%" PRId64, i ? ", " : "", xrt_buffer_dims(buffer)[i]);
  return n + sprintf(out + n, "%s), }", rank == 1 ? "," : "");
}

// The buffer may be on a GPU, so its items are copied first.
static bool write_items(FILE *stream, const xrt_buffer *buffer) {
  size_t size = xrt_buffer_size(buffer);
  void *items = malloc(size + 1);
  bool ok = items ? succeeded(xrt_buffer_to_host(buffer, items, size)) : FAIL("out of memory");
  if (ok) fwrite(items, 1, size, stream);
  free(items);
  return ok;
}

bool npy_write(FILE *stream, const xrt_buffer *buffer) {
  if (xrt_buffer_rank(buffer) > NPY_MAX_RANK)
    return FAIL("expected a result of rank at most %d, got %zu", NPY_MAX_RANK,
                xrt_buffer_rank(buffer));
  char text[128 + NPY_MAX_RANK * sizeof ", 9223372036854775807"];
  int start = LENGTH_OFFSET + 2, length = format_header(text, buffer) + 1;
  length += (ITEMS_ALIGNMENT - (start + length) % ITEMS_ALIGNMENT) % ITEMS_ALIGNMENT;
  fprintf(stream, MAGIC "%c%c%c%c%-*s\n", 1, 0, length & 0xFF, length >> 8, length - 1, text);
  return write_items(stream, buffer);
}

// A .npz file is a zip archive of .npy files, stored or deflated. The directory at its end is the
// truth: NumPy leaves the sizes out of the header that comes before each member.
#include "base/expr.h"
#include "weights/weights.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

// The sizes of the records' fixed parts.
enum { MEMBER_HEADER = 30, ENTRY = 46, END = 22, WIDE_END = 56, WIDE_LOCATOR = 20 };
enum { STORED = 0, DEFLATED = 8, MOST_INFLATION = 1032, LONGEST_COMMENT = 65535 };

typedef struct member {
  uint64_t size, packed_size, offset, method, checksum;
  bool is_encrypted;
} member;

static xrt_error *damaged(const char *what) {
  return BAD_FILE("the archive is damaged or cut short: expected %s", what);
}

// NULL unless a record of that signature and size lies there.
static const char *record_at(const weights_file *f, uint64_t offset, const char *signature,
                             size_t size) {
  bool fits = offset <= f->size && size <= f->size - offset;
  return fits && memcmp(f->bytes + offset, signature, 4) == 0 ? f->bytes + offset : NULL;
}

// Members

// Inflates the first `size` bytes. zlib counts in 32 bits, so it is fed a part at a time.
static xrt_error *inflate_start(const char *packed, const member *m, char *out, size_t size) {
  z_stream z = {.next_in = (const Bytef *)packed, .next_out = (Bytef *)out};
  if (inflateInit2(&z, -MAX_WBITS) != Z_OK) return error_out_of_memory();
  int status = Z_OK;
  while (status == Z_OK) {
    z.avail_in = (uInt)min_i64((int64_t)(m->packed_size - z.total_in), INT_MAX);
    z.avail_out = (uInt)min_i64((int64_t)(size - z.total_out), INT_MAX);
    status = inflate(&z, Z_NO_FLUSH);
  }
  bool is_right = z.total_out == size && (status == Z_STREAM_END) == (size == m->size);
  inflateEnd(&z);
  if (status == Z_MEM_ERROR) return error_out_of_memory();
  return is_right ? NULL : damaged("data that inflates to its stated size");
}

static xrt_error *locate(const weights_file *f, const member *m, const char **packed) {
  if (m->is_encrypted || (m->method != STORED && m->method != DEFLATED))
    return error_new(XRT_UNSUPPORTED, "it is encrypted, or compressed other than by deflate");
  const char *header = record_at(f, m->offset, "PK\3\4", MEMBER_HEADER);
  if (!header) return damaged("a member's header");
  uint64_t start =
      m->offset + MEMBER_HEADER + little_endian(header + 26, 2) + little_endian(header + 28, 2);
  if (start > f->size || m->packed_size > f->size - start ||
      m->size > m->packed_size * (m->method == STORED ? 1 : MOST_INFLATION))
    return damaged("a member of its stated size");
  *packed = f->bytes + start;
  return NULL;
}

static xrt_error *find_member(const weights_file *f, const weight *w, stored_array *out) {
  const member *m = w->entry;
  const char *packed = NULL;
  XRT_TRY(locate(f, m, &packed));
  if (m->method == STORED) return npy_parse(packed, m->size, out);
  size_t size = (size_t)min_i64((int64_t)m->size, NPY_START_BYTES);
  char *start = malloc(size + 1);
  xrt_error *error = start ? inflate_start(packed, m, start, size) : error_out_of_memory();
  if (!error) error = npy_parse(start, m->size, out);
  out->items = NULL;
  free(start);
  return error;
}

static xrt_error *fetch_member(const weights_file *f, const weight *w, arena *a,
                               stored_array *array) {
  const member *m = w->entry;
  const char *bytes = NULL;
  XRT_TRY(locate(f, m, &bytes));
  if (m->method == DEFLATED) {
    char *inflated = arena_try_alloc(a, m->size);
    if (!inflated) return error_out_of_memory();
    XRT_TRY(inflate_start(bytes, m, inflated, m->size));
    bytes = inflated;
  }
  array->items = bytes + (m->size - array->size);
  return crc32_z(0, (const Bytef *)bytes, m->size) == m->checksum ? NULL
                                                                  : damaged("another checksum");
}

// The directory

// A number that does not fit 32 bits is all ones, and follows among the extra fields.
static void widen(member *m, const char *extra, const char *end) {
  enum { ZIP64 = 1 };
  while (end - extra >= 4 && little_endian(extra, 2) != ZIP64)
    extra += min_i64(4 + (int64_t)little_endian(extra + 2, 2), end - extra);
  uint64_t *numbers[] = {&m->size, &m->packed_size, &m->offset};
  for (size_t i = 0; i < COUNT_OF(numbers) && end - extra >= 12; i++) {
    if (*numbers[i] != UINT32_MAX) continue;
    *numbers[i] = little_endian(extra + 4, 8);
    extra += 8;
  }
}

// What is not an array is passed over, and so is what macOS adds to an archive.
static void add_member(weights_file *f, const char *entry, size_t name_size, size_t extra_size,
                       arena *a) {
  const char *name = entry + ENTRY, *extra = name + name_size;
  if (name_size < 4 || memcmp(extra - 4, ".npy", 4) != 0) return;
  if (name_size > 9 && memcmp(name, "__MACOSX/", 9) == 0) return;
  member m = {.size = little_endian(entry + 24, 4),
              .packed_size = little_endian(entry + 20, 4),
              .offset = little_endian(entry + 42, 4),
              .method = little_endian(entry + 10, 2),
              .checksum = little_endian(entry + 16, 4),
              .is_encrypted = entry[8] & 1};
  widen(&m, extra, extra + extra_size);
  weight w = {arena_format(a, "%.*s", (int)name_size - 4, name), arena_copy(a, &m, sizeof m)};
  vec_push(a, &f->weights, w);
}

static xrt_error *find_directory(const weights_file *f, uint64_t *offset, uint64_t *count) {
  const char *end = NULL;
  for (size_t back = END; !end && back <= f->size && back <= END + LONGEST_COMMENT; back++)
    end = record_at(f, f->size - back, "PK\5\6", END);
  if (!end) return damaged("a directory at its end");
  *count = little_endian(end + 10, 2);
  *offset = little_endian(end + 16, 4);
  const char *locator =
      record_at(f, (uint64_t)(end - f->bytes) - WIDE_LOCATOR, "PK\6\7", WIDE_LOCATOR);
  if (!locator) return NULL;
  end = record_at(f, little_endian(locator + 8, 8), "PK\6\6", WIDE_END);
  if (!end) return damaged("the end of a zip64 directory");
  *count = little_endian(end + 32, 8);
  *offset = little_endian(end + 48, 8);
  return NULL;
}

xrt_error *npz_list(weights_file *f, arena *a) {
  uint64_t offset = 0, count = 0;
  XRT_TRY(find_directory(f, &offset, &count));
  for (; count; count--) {
    const char *entry = record_at(f, offset, "PK\1\2", ENTRY);
    if (!entry) return damaged("an entry of the directory");
    size_t name_size = little_endian(entry + 28, 2), extra_size = little_endian(entry + 30, 2);
    offset += ENTRY + name_size + extra_size + little_endian(entry + 32, 2);
    if (offset > f->size) return damaged("a whole entry of the directory");
    add_member(f, entry, name_size, extra_size, a);
  }
  f->find = find_member;
  f->fetch = fetch_member;
  if (f->weights.n) return NULL;
  return BAD_FILE("the archive holds no .npy file. Save a PyTorch checkpoint as .safetensors");
}

// Reads the few fields of an export that a call needs. Errors are sticky: after the first one,
// every field is absent.
#include "import/export.h"

#include <string.h>

// The slots of the root table, and of a table that describes an argument.
enum {
  EXPORT_NAME = 1,
  EXPORT_TREE = 2,
  EXPORT_ARGUMENTS = 3,
  EXPORT_PLATFORMS = 9,
  EXPORT_ORDERED_EFFECTS = 10,
  EXPORT_MODULE = 13,
  EXPORT_CONVENTION = 14,
  EXPORT_KEPT = 15,
  EXPORT_TYPES = 19,
  EXPORT_ARGUMENT_TYPES = 22,
};
enum { ARGUMENT_SHAPE = 1, ARGUMENT_DTYPE = 2 };
enum { TREE_KIND = 0, TREE_CHILDREN = 1 };

enum { OLDEST_CONVENTION = 9, NEWEST_CONVENTION = 10 };

// Places in the file are offsets from its start, and 0 stands for what is absent.
typedef struct reader {
  const char *name;
  const uint8_t *bytes;
  size_t size;
  arena *tree;
  const char *part; // that is being read, for messages
  xrt_error *error;
} reader;

typedef struct vector {
  size_t first, n;
} vector;

static bool expect(reader *r, bool holds, size_t at, const char *what) {
  if (!holds && !r->error)
    r->error =
        error_new(XRT_INVALID_PROGRAM, "%s: byte %zu: the JAX export is damaged in %s: expected %s",
                  r->name, at, r->part, what);
  return !r->error;
}

static bool expect_bytes(reader *r, size_t at, size_t n) {
  if ((at > r->size || n > r->size - at) && !r->error)
    r->error = error_new(XRT_INVALID_PROGRAM,
                         "%s: byte %zu: the file ends in the middle of %s: the JAX export is cut "
                         "short or damaged",
                         r->name, r->size, r->part);
  return !r->error;
}

static size_t load(reader *r, size_t at, size_t width) {
  size_t value = 0;
  if (expect_bytes(r, at, width))
    while (width--) value = value << 8 | r->bytes[at + width];
  return value;
}

static size_t follow(reader *r, size_t at) { return at + load(r, at, 4); }

// A table starts with the signed distance back to a list of its fields' offsets.
static size_t field(reader *r, size_t record, size_t slot) {
  size_t offsets = record - (size_t)(int32_t)load(r, record, 4);
  size_t entry = 4 + 2 * slot;
  size_t offset = entry < load(r, offsets, 2) ? load(r, offsets + entry, 2) : 0;
  return offset ? record + offset : 0;
}

static size_t number_field(reader *r, size_t record, size_t slot, size_t width) {
  size_t at = field(r, record, slot);
  return at ? load(r, at, width) : 0;
}

static vector vector_at(reader *r, size_t reference, size_t width) {
  if (!reference) return (vector){0};
  size_t at = follow(r, reference);
  size_t n = load(r, at, 4);
  return expect_bytes(r, at + 4, n * width) ? (vector){at + 4, n} : (vector){0};
}

static vector vector_field(reader *r, size_t record, size_t slot, size_t width) {
  return vector_at(r, field(r, record, slot), width);
}

static const char *string_at(reader *r, size_t reference) {
  vector v = vector_at(r, reference, 1);
  size_t end = v.first + v.n;
  bool is_whole = v.first && expect(r, load(r, end, 1) == 0, end, "the end of a string");
  return is_whole ? (const char *)r->bytes + v.first : "";
}

// Arguments

// A size is a number, or an expression of symbols such as "2*b + 1".
static int64_t size_spelled(const char *spelling) {
  int64_t size = 0;
  for (int i = 0; spelling[i]; i++) {
    if (spelling[i] < '0' || spelling[i] > '9' || i == 15) return MLIR_DYNAMIC;
    size = 10 * size + (spelling[i] - '0');
  }
  return size <= EXPR_MAX_SIZE ? size : MLIR_DYNAMIC;
}

static const mlir_type *read_type(reader *r, size_t record) {
  // By their codes. JAX passes float0 as bools, and a random key as a row of words.
  static const char *const elements[] = {
      "i1",           "i8",           "i16",      "i32",        "i64",  "ui8",
      "ui16",         "ui32",         "ui64",     "f16",        "f32",  "f64",
      "complex<f32>", "complex<f64>", "bf16",     "i4",         "ui4",  "f8E4M3B11FNUZ",
      "f8E4M3FN",     "f8E4M3FNUZ",   "f8E5M2",   "f8E5M2FNUZ", "i1",   "f8E4M3",
      "f8E3M4",       "f8E8M0FNU",    "f4E2M1FN", "ui32",       "ui32", "ui32"};
  enum { THREEFRY_KEY = 27 };
  size_t code = number_field(r, record, ARGUMENT_DTYPE, 1);
  vector shape = vector_field(r, record, ARGUMENT_SHAPE, 4);
  size_t rank = shape.n + (code >= THREEFRY_KEY);
  mlir_type type = {.kind = TYPE_UNSUPPORTED};
  type.name = code < COUNT_OF(elements) ? elements[code] : arena_format(r->tree, "#%zu", code);
  if (rank > IR_MAX_RANK) type.name = arena_format(r->tree, "of rank %zu", rank);
  type.dtype = mlir_dtype_named(type.name, strlen(type.name));
  if (!type.dtype) return mlir_new_type(r->tree, type);

  int64_t *dims = arena_new(r->tree, int64_t, rank);
  for (size_t k = 0; k < shape.n; k++) dims[k] = size_spelled(string_at(r, shape.first + 4 * k));
  if (rank > shape.n) dims[shape.n] = code == THREEFRY_KEY ? 2 : 4;
  type = (mlir_type){.kind = TYPE_TENSOR, .dtype = type.dtype, .rank = (int)rank, .dims = dims};
  return mlir_new_type(r->tree, type);
}

// Newer files list each type once, and give each argument an index.
static void read_arguments(reader *r, size_t root, jax_export *out) {
  vector indices = vector_field(r, root, EXPORT_ARGUMENT_TYPES, 4);
  vector types = vector_field(r, root, indices.n ? EXPORT_TYPES : EXPORT_ARGUMENTS, 4);
  size_t n = indices.n ? indices.n : types.n;
  expect(r, n <= UINT16_MAX + 1, root, "at most 65536 arguments");
  for (size_t i = 0; i < n && !r->error; i++) {
    size_t index = indices.n ? load(r, indices.first + 4 * i, 4) : i;
    if (expect(r, index < types.n, indices.first + 4 * i, "the index of a type"))
      vec_push(r->tree, &out->arguments, read_type(r, follow(r, types.first + 4 * index)));
  }
}

static void read_kept(reader *r, size_t root, jax_export *out) {
  vector kept = vector_field(r, root, EXPORT_KEPT, 2);
  for (size_t i = 0; i < kept.n && !r->error; i++) {
    size_t index = load(r, kept.first + 2 * i, 2);
    bool is_next = index < out->arguments.n && (i == 0 || index > out->kept.at[i - 1]);
    if (expect(r, is_next, kept.first + 2 * i, "positions of arguments, in ascending order"))
      vec_push(r->tree, &out->kept, index);
  }
}

// The tree is a pair, of the positional arguments and of those given by keyword.
// NOLINTNEXTLINE(misc-no-recursion): at most MLIR_MAX_NESTING deep
static void read_tree(reader *r, size_t record, int depth, size_t owner, size_t *budget,
                      jax_export *out) {
  enum { LEAF = 0, DEPTH_OF_ARGUMENTS = 2 };
  if (!expect(r, depth < MLIR_MAX_NESTING, record, "a tree at most 100 deep") ||
      !expect(r, --*budget > 0, record, "a tree with fewer nodes than the file has bytes"))
    return;
  if (depth == DEPTH_OF_ARGUMENTS) owner = out->trees.n;
  if (number_field(r, record, TREE_KIND, 1) == LEAF) vec_push(r->tree, &out->trees, owner);
  vector children = vector_field(r, record, TREE_CHILDREN, 4);
  for (size_t i = 0; i < children.n && !r->error; i++)
    read_tree(r, follow(r, children.first + 4 * i), depth + 1, owner, budget, out);
}

// The whole

// A module for several platforms branches on an index. XRT knows the calls that JAX makes for cpu.
static int read_platform(reader *r, size_t root) {
  vector platforms = vector_field(r, root, EXPORT_PLATFORMS, 4);
  expect(r, platforms.n > 0 && platforms.n <= UINT8_MAX, root, "a list of platforms");
  if (r->error || platforms.n == 1) return -1;
  text names = {.arena = r->tree};
  for (size_t i = 0; i < platforms.n; i++) {
    const char *name = string_at(r, platforms.first + 4 * i);
    if (strcmp(name, "cpu") == 0) return (int)i;
    text_add(&names, "%s%.20s", i ? ", " : "", name);
  }
  if (!r->error)
    r->error = error_new(XRT_UNSUPPORTED, "%s: expected an export for cpu, got one for %s", r->name,
                         text_string(&names));
  return -1;
}

// The schema's own version says nothing: fields are only added, and JAX does not keep it true.
static void check_convention(reader *r, size_t root) {
  size_t version = number_field(r, root, EXPORT_CONVENTION, 2);
  size_t n_effects = vector_field(r, root, EXPORT_ORDERED_EFFECTS, 4).n;
  if (r->error) return;
  if (version < OLDEST_CONVENTION || version > NEWEST_CONVENTION)
    r->error = error_new(XRT_UNSUPPORTED,
                         "%s: version %zu of JAX's calling convention is not supported; XRT knows "
                         "%d to %d",
                         r->name, version, OLDEST_CONVENTION, NEWEST_CONVENTION);
  else if (n_effects)
    r->error = error_new(XRT_UNSUPPORTED, "%s: XRT cannot run ordered effects", r->name);
}

// The format has no magic number. It starts with the offset of its root table, which is aligned and
// small, and so with zeros that no text has.
bool mlir_is_export(const void *bytes, size_t size) {
  const uint8_t *b = bytes;
  return size >= 4 && b[0] % 4 == 0 && (b[0] || b[1]) && !b[2] && !b[3];
}

xrt_error *jax_export_read(const char *name, const void *bytes, size_t size, arena *tree,
                           jax_export *out) {
  reader r = {.name = name, .bytes = bytes, .size = size, .tree = tree, .part = "its contents"};
  size_t root = follow(&r, 0);
  string_at(&r, field(&r, root, EXPORT_NAME)); // it comes last, so a cut shows here
  r.part = "its StableHLO";
  vector module = vector_field(&r, root, EXPORT_MODULE, 1);
  *out = (jax_export){.module = r.bytes + module.first, .module_size = module.n};
  expect(&r, mlir_is_bytecode(out->module, module.n), module.first, "MLIR's bytecode");
  r.part = "its platforms and version";
  check_convention(&r, root);
  out->platform = read_platform(&r, root);
  r.part = "its list of arguments";
  read_arguments(&r, root, out);
  read_kept(&r, root, out);
  size_t pair = field(&r, root, EXPORT_TREE);
  if (pair) read_tree(&r, follow(&r, pair), 0, 0, &(size_t){size}, out);
  return r.error;
}

// An MLIR module as a tree in its generic form: what a reader makes and the translator takes.
//
// A reader checks syntax alone. What XRT lacks, such as a quantised type, is kept by name, so that
// the translator can refuse it at the op that uses it.
#pragma once

#include "base/dtype.h"
#include "base/limits.h"
#include "base/vec.h"

enum { MLIR_DYNAMIC = -1 }; // the size written `?`

typedef struct mlir_type mlir_type;
typedef VEC(const mlir_type *) mlir_types;

struct mlir_type {
  enum { TYPE_TENSOR, TYPE_TUPLE, TYPE_FUNCTION, TYPE_UNSUPPORTED } kind;
  xrt_dtype dtype;
  int rank;
  const int64_t *dims;
  mlir_types parts;  // of a tuple, or the results of a function
  mlir_types leaves; // the type with its tuples flattened
  const char *name;  // of what is unsupported
  bool is_token;
};

typedef struct mlir_attr mlir_attr;

typedef struct mlir_item {
  const char *name; // NULL in a list
  const mlir_attr *value;
} mlir_item;

struct mlir_attr {
  enum {
    ATTR_OTHER,      // nothing that a translation reads
    ATTR_INTEGER,    // or a bool
    ATTR_STRING,     // or a symbol, a member of an enumeration, or the text of a sharding or a mesh
    ATTR_LIST,       // or an array
    ATTR_DICTIONARY, // or a struct, such as #stablehlo.gather<...>
    ATTR_ELEMENTS,   // dense<...> : type
    ATTR_TYPE,
    ATTR_REAL,
  } kind;
  int64_t integer; // of a string that has zero bytes in it, its size
  double real;
  const char *string;
  VEC(mlir_item) items;
  const mlir_type *type;
  const void *data; // laid out as in a buffer; NULL if the type is unsupported
  bool is_splat;    // `data` holds one element, which stands for all
};

typedef struct mlir_value {
  size_t id; // below the module's n_values
  const mlir_type *type;
} mlir_value;

typedef VEC(mlir_value) mlir_values;
typedef struct mlir_op mlir_op;

// One block. Its last op is its terminator, unless it is a module's.
typedef struct mlir_region {
  mlir_values parameters;
  VEC(const mlir_op *) ops;
  VEC(const char *) names; // that the parameters' locations give them, or NULL; there may be none
} mlir_region;

struct mlir_op {
  const char *name; // with its dialect
  int line, column; // from 1; 0 if unknown
  const char *file; // the source that they count in, or NULL if that is the program's own text
  mlir_values operands, results;
  mlir_attr attributes; // a dictionary, with the properties in it
  VEC(mlir_region) regions;
};

typedef struct mlir_module {
  mlir_region body;
  size_t n_values;
  const mlir_op *entry;            // a function outside the body that calls go through, or NULL
  const mlir_attr *attributes;     // or NULL
  const struct jax_export *export; // that it came in, or NULL
} mlir_module;

// `name` starts each message. The tree goes in `tree`, and may point into `bytes`. The elements of
// its tensors and the names of its source files go in `constants`.
typedef xrt_error *mlir_reader(const char *name, const void *bytes, size_t size, arena *tree,
                               arena *constants, mlir_module *out);

XRT_MUST_USE mlir_reader mlir_parse_text;    // MLIR's text, short or generic
XRT_MUST_USE mlir_reader mlir_read_bytecode; // a portable artifact of StableHLO
XRT_MUST_USE mlir_reader mlir_read_export;   // what `serialize()` gives for an export from JAX
bool mlir_is_bytecode(const void *bytes, size_t size);
bool mlir_is_export(const void *bytes, size_t size);

// For the readers. A new type is its own only leaf, unless it is a tuple.
mlir_type *mlir_new_type(arena *tree, mlir_type prototype);
// How many tensors these hold, and so a tuple of them.
size_t mlir_count_leaves(mlir_types parts);
const mlir_type *mlir_tuple_type(arena *tree, mlir_types parts);
// Effects keep the program's order anyway, so a token is an empty tensor of bools.
const mlir_type *mlir_token_type(arena *tree);
// The dtype that the text calls by these `n` characters, or 0.
xrt_dtype mlir_dtype_named(const char *name, size_t n);
// Sharing lets a small file spell a vast tree. So a reader may copy only this many items from what
// the file says once.
static inline size_t mlir_copy_budget(size_t file_size) { return MLIR_MAX_LIST + 2 * file_size; }
#define MLIR_TOO_MANY_COPIES "copies of what the program shares come to more than twice its size"
// A blob holds all the elements of a tensor, or one for all, and bools may be packed, low bit
// first. The first gives the room that the elements need, or SIZE_MAX if the blob is of no such
// size. The second takes the blob at the start of that room, and makes the elements of it.
size_t mlir_blob_room(const mlir_type *type, size_t size);
void mlir_take_blob(mlir_attr *attr, uint8_t *room, size_t size);
// `top` holds a file's outermost ops: a module, or else what would be in one.
mlir_module mlir_module_of(mlir_region top, size_t n_values);

// These take NULL for an attribute that is absent, and give NULL for one that is absent or wrong.
const mlir_attr *mlir_find(const mlir_attr *dictionary, const char *name);
const mlir_attr *mlir_at(const mlir_attr *list, size_t index);
const char *mlir_string(const mlir_attr *attr);
// Of an attribute that is a string.
size_t mlir_string_size(const mlir_attr *attr);

// Reads integers that are spelled as a list, an array or a tensor. Returns how many there are, or
// -1 if `attr` is something else or has more than `capacity`.
int mlir_integers(const mlir_attr *attr, int64_t *out, int capacity);

// The number of elements of a tensor type, or -1 if it is dynamic or too large.
int64_t mlir_element_count(const mlir_type *type);

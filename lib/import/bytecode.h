// The reader of StableHLO's portable artifacts, which are MLIR bytecode in the VHLO dialect.
//
// Errors are sticky. After the first one every number reads as 0 and every lookup gives something
// harmless, so only loops and subscripts need to look.
#pragma once

#include "import/mlir.h"

// The versions of MLIR's bytecode, by what each brought.
enum {
  BYTECODE_DIALECT_VERSIONS = 1,
  BYTECODE_NESTED_SECTIONS = 2,
  BYTECODE_USE_ORDERS = 3,
  BYTECODE_OPTIONAL_LOCATIONS = 4,
  BYTECODE_PROPERTIES = 5,
  BYTECODE_NEWEST = 6,
};

// The newest StableHLO whose ops, types and attributes are all in this reader's tables.
enum { VHLO_MAJOR = 1, VHLO_MINOR = 25 };

enum {
  SECTION_STRINGS,
  SECTION_DIALECTS,
  SECTION_ENTRIES,
  SECTION_ENTRY_SIZES,
  SECTION_OPS,
  SECTION_PROPERTIES = 8,
  SECTION_COUNT,
};

// What is still to be read of a part of the file.
typedef struct span {
  const uint8_t *at, *end;
} span;

static inline size_t span_size(span s) { return (size_t)(s.end - s.at); }

// An attribute or a type. Each is decoded when it is first used, and most never are.
typedef struct bytecode_entry {
  span bytes;
  const char *dialect;
  bool is_text; // its dialect has no encoding for it, so it is spelled out
  const mlir_attr *attr;
  const mlir_type *type;
  const char *file; // of a string that a location names: a copy that outlives the tree
} bytecode_entry;

// What the text calls an op, and how its properties are named.
typedef struct op_form {
  const char *name;
  VEC(const char *) properties; // in the file's order
  const char *numbers;          // the struct in which the text keeps its dimension numbers, or NULL
} op_form;

typedef struct bytecode_op_name {
  const char *dialect, *name;
  op_form form; // made when it is first used
} bytecode_op_name;

typedef struct bytecode {
  const char *name;
  const uint8_t *begin;
  arena *tree, *constants;
  xrt_error *error;
  uint64_t version;
  const char *newer; // the file's version of StableHLO, if it is newer than the reader's
  const mlir_op *op; // the op being read, for messages
  int nesting;
  size_t budget; // see bytecode_spend

  VEC(const char *) strings, dialects;
  const char *strings_end; // each string is followed by the next, and the last by this
  VEC(bytecode_op_name) op_names;
  VEC(bytecode_entry) attributes, types;
  VEC(span) properties;
  size_t n_values;
} bytecode;

// bytecode_reader.c

// Fails at the place where `s` has got to.
void bytecode_fail(bytecode *r, const span *s, xrt_code code, const char *format, ...)
    PRINTF_LIKE(4);
// Fails with "the file is damaged: expected WHAT".
void bytecode_expected(bytecode *r, const span *s, const char *what);
// Whether there is no error. Memory that ran out becomes one here.
bool bytecode_ok(bytecode *r);
// Goes one level deeper, if it may. Leave with `r->nesting--`.
bool bytecode_enter(bytecode *r, const span *s);
// Whether `n` more items may be copied from a shared entry: see mlir_copy_budget.
bool bytecode_spend(bytecode *r, const span *s, size_t n);
// Zeroed, or NULL after an error.
void *bytecode_allocate(bytecode *r, arena *a, size_t size);

span take_bytes(bytecode *r, span *s, uint64_t n);
uint8_t take_byte(bytecode *r, span *s);
uint64_t take_number(bytecode *r, span *s);
int64_t take_signed(bytecode *r, span *s);
// A number whose lowest bit is a flag. `flag` may be NULL.
uint64_t take_flagged(bytecode *r, span *s, bool *flag);
// `n`, if that many items can follow in `s` and fit in a list, and otherwise 0.
size_t check_count(bytecode *r, const span *s, uint64_t n);
size_t take_count(bytecode *r, span *s);
bool check_index(bytecode *r, const span *s, uint64_t index, size_t count, const char *what);
// A size, and then that many bytes.
span take_blob(bytecode *r, span *s);
// A reference to one of the file's strings.
const char *take_string(bytecode *r, span *s);
// Text that ends with a zero byte.
const char *take_text(bytecode *r, span *s);
span take_section(bytecode *r, span *s, int *id);
void expect_end(bytecode *r, const span *s);

// bytecode_tables.c

// Reads the header and the tables, and returns the section of ops.
span bytecode_open(bytecode *r, span file);

// bytecode_types.c and bytecode_attributes.c. Each takes a reference to an entry.

const mlir_type *type_at(bytecode *r, const span *s, uint64_t index);
const mlir_type *take_type(bytecode *r, span *s);
const mlir_attr *take_attribute(bytecode *r, span *s);
const mlir_attr *attribute_at(bytecode *r, const span *s, uint64_t index);
// The name that a location gives, or NULL.
const char *take_location_name(bytecode *r, span *s);
// Gives `op` its place in the source, if the location has one.
void take_location(bytecode *r, span *s, mlir_op *op);

// bytecode_sdy.c

// The text of a mesh, a sharding or a part of one. NULL for Shardy's other attributes.
const char *spell_sdy_attribute(bytecode *r, span *s);

// bytecode_vhlo.c

// `versioned` is a name such as "gather_v2". The form has no name if there is no such op.
op_form vhlo_form(arena *a, const char *versioned);

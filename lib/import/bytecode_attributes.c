// Attributes and locations, in VHLO's encoding and in the builtin dialect's.
#include "import/bytecode.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const mlir_attr other = {.kind = ATTR_OTHER};

static mlir_attr *new_attr(bytecode *r, mlir_attr prototype) {
  return arena_copy(r->tree, &prototype, sizeof prototype);
}

static const mlir_attr *new_string(bytecode *r, const char *string) {
  return new_attr(r, (mlir_attr){.kind = ATTR_STRING, .string = string});
}

static const mlir_attr *new_integer(bytecode *r, uint64_t bits) {
  return new_attr(r, (mlir_attr){.kind = ATTR_INTEGER, .integer = (int64_t)bits});
}

// It may hold zero bytes.
static const mlir_attr *string(bytecode *r, span *s) {
  uint64_t index = take_number(r, s);
  if (!check_index(r, s, index, r->strings.n, "strings")) return new_string(r, "");
  const char *start = r->strings.at[index];
  const char *next = index + 1 < r->strings.n ? r->strings.at[index + 1] : r->strings_end;
  return new_attr(r,
                  (mlir_attr){.kind = ATTR_STRING, .integer = next - start - 1, .string = start});
}

static const mlir_attr *number(bytecode *r, span *s) { return new_integer(r, take_number(r, s)); }

static const mlir_attr *type_attr(bytecode *r, span *s) {
  return new_attr(r, (mlir_attr){.kind = ATTR_TYPE, .type = take_type(r, s)});
}

static const mlir_attr *list(bytecode *r, span *s) {
  mlir_attr *attr = new_attr(r, (mlir_attr){.kind = ATTR_LIST});
  for (size_t n = take_count(r, s); n && bytecode_ok(r); n--)
    vec_push(r->tree, &attr->items, (mlir_item){NULL, take_attribute(r, s)});
  return attr;
}

static const mlir_attr *dictionary(bytecode *r, span *s) {
  mlir_attr *attr = new_attr(r, (mlir_attr){.kind = ATTR_DICTIONARY});
  for (size_t n = take_count(r, s); n && bytecode_ok(r); n--) {
    const char *name = mlir_string(take_attribute(r, s));
    if (name)
      vec_push(r->tree, &attr->items, (mlir_item){name, take_attribute(r, s)});
    else
      bytecode_expected(r, s, "the name of an attribute");
  }
  return attr;
}

// The file has the value's bits, and its type says how to extend them.
static const mlir_attr *integer(bytecode *r, span *s) {
  const mlir_type *type = take_type(r, s);
  const char *name = type->kind == TYPE_UNSUPPORTED ? type->name : "";
  bool is_unsigned = name[0] == 'u';
  long bits = name[is_unsigned] == 'i' ? strtol(name + is_unsigned + 1, NULL, 10) : 0;
  if (strcmp(name, "index") == 0) bits = 64;
  if (bits < 1 || bits > 64) {
    s->at = s->end;
    return &other;
  }
  uint64_t value = bits <= 8 ? take_byte(r, s) : (uint64_t)take_signed(r, s);
  value &= UINT64_MAX >> (64 - bits);
  uint64_t sign = is_unsigned || bits == 1 ? 0 : (uint64_t)1 << (bits - 1);
  return new_integer(r, (value ^ sign) - sign);
}

// 0 unless it is an element type that XRT has, and a real one.
static xrt_dtype take_dtype(bytecode *r, span *s) {
  const mlir_type *type = take_type(r, s);
  xrt_dtype dtype = type->name ? mlir_dtype_named(type->name, strlen(type->name)) : 0;
  if (dtype && !dtype_is(dtype, CLASS_COMPLEX)) return dtype;
  s->at = s->end;
  return 0;
}

static const mlir_attr *new_number(bytecode *r, xrt_dtype dtype, scalar bits) {
  bits &= UINT64_MAX >> (64 - dtype_of(dtype)->bits);
  if (!dtype_is(dtype, CLASS_FLOAT)) return new_integer(r, (uint64_t)scalar_to_int(dtype, bits));
  return new_attr(r, (mlir_attr){.kind = ATTR_REAL, .real = scalar_to_double(dtype, bits)});
}

static const mlir_attr *real(bytecode *r, span *s) {
  xrt_dtype dtype = take_dtype(r, s);
  if (!dtype) return &other;
  return new_number(r, dtype,
                    dtype_of(dtype)->bits <= 8 ? take_byte(r, s) : (scalar)take_signed(r, s));
}

// array<i64: 1, 2>, which is a list as in the text.
static const mlir_attr *array(bytecode *r, span *s) {
  xrt_dtype dtype = take_dtype(r, s);
  if (!dtype) return &other;
  take_number(r, s); // how many, which the blob's size tells
  span blob = take_blob(r, s);
  size_t width = xrt_dtype_size(dtype);
  mlir_attr *attr = new_attr(r, (mlir_attr){.kind = ATTR_LIST});
  for (size_t n = check_count(r, &blob, span_size(blob) / width); n && bytecode_ok(r); n--) {
    scalar bits = scalar_load(dtype, take_bytes(r, &blob, width).at);
    vec_push(r->tree, &attr->items, (mlir_item){NULL, new_number(r, dtype, bits)});
  }
  return attr;
}

static const mlir_attr *signed_list(bytecode *r, span *s) {
  mlir_attr *attr = new_attr(r, (mlir_attr){.kind = ATTR_LIST});
  for (size_t n = take_count(r, s); n && bytecode_ok(r); n--)
    vec_push(r->tree, &attr->items, (mlir_item){NULL, new_integer(r, (uint64_t)take_signed(r, s))});
  return attr;
}

static const mlir_attr *operand_alias(bytecode *r, span *s) {
  mlir_attr *attr = new_attr(r, (mlir_attr){.kind = ATTR_DICTIONARY});
  vec_push(r->tree, &attr->items, (mlir_item){"output_tuple_indices", signed_list(r, s)});
  vec_push(r->tree, &attr->items,
           (mlir_item){"operand_index", new_integer(r, (uint64_t)take_signed(r, s))});
  vec_push(r->tree, &attr->items, (mlir_item){"operand_tuple_indices", signed_list(r, s)});
  return attr;
}

static void fill_elements(bytecode *r, span blob, mlir_attr *attr, size_t count) {
  size_t size = span_size(blob), room = mlir_blob_room(attr->type, size);
  if (room == SIZE_MAX)
    bytecode_expected(
        r, &blob,
        arena_format(r->tree, "%zu elements of %s", count, dtype_of(attr->type->dtype)->name));
  uint8_t *data = bytecode_allocate(r, r->constants, room);
  if (data) mlir_take_blob(attr, memcpy(data, blob.at, size), size);
}

static const mlir_attr *elements(bytecode *r, span *s) {
  mlir_attr *attr = new_attr(r, (mlir_attr){.kind = ATTR_ELEMENTS, .type = take_type(r, s)});
  span blob = take_blob(r, s);
  if (attr->type->kind != TYPE_TENSOR) return attr;
  int64_t count = mlir_element_count(attr->type);
  if (count < 0)
    bytecode_expected(r, &blob, "a constant of a static size, up to 2^48");
  else
    fill_elements(r, blob, attr, (size_t)count);
  return attr;
}

// What a code stands for: a function that reads the rest, or the members of an enumeration. With
// neither, it is nothing that a translation reads.
typedef struct attribute_code {
  const mlir_attr *(*read)(bytecode *r, span *s);
  const char *members[6];
} attribute_code;

static const attribute_code vhlo_attributes[26] = {
    [1] = {.read = list},
    [2] = {.read = number}, // a bool
    [3] = {.members = {"EQ", "NE", "GE", "GT", "LE", "LT"}},
    [4] = {.members = {"NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"}},
    [5] = {.read = number}, // a custom call's api_version
    [6] = {.read = dictionary},
    [7] = {.members = {"FFT", "IFFT", "RFFT", "IRFFT"}},
    [8] = {.read = real},
    [9] = {.read = integer},
    [10] = {.read = operand_alias},
    [11] = {.members = {"DEFAULT", "HIGH", "HIGHEST"}},
    [12] = {.members = {"DEFAULT", "THREE_FRY", "PHILOX"}},
    [13] = {.members = {"INVALID", "UNIFORM", "NORMAL"}},
    [14] = {.read = string},
    [15] = {.read = elements},
    [16] = {.members = {"TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}},
    [17] = {.read = type_attr},
};

static const attribute_code builtin_attributes[] = {
    [0] = {.read = list},           [1] = {.read = dictionary}, [2] = {.read = string},
    [4] = {.read = take_attribute}, // a symbol, which refers to a string
    [6] = {.read = type_attr},      [8] = {.read = integer},    [9] = {.read = real},
    [17] = {.read = array},         [18] = {.read = elements},
};

static const mlir_attr *member(bytecode *r, span *s, const attribute_code *enumeration) {
  unsigned long long value = take_number(r, s);
  if (value < COUNT_OF(enumeration->members) && enumeration->members[value])
    return new_string(r, enumeration->members[value]);
  bytecode_fail(r, s, XRT_UNSUPPORTED, "the enumeration of %s and %s has no member %llu",
                enumeration->members[1], enumeration->members[2], value);
  return &other;
}

static bool is_encoded_by(const bytecode_entry *entry, const char *dialect) {
  return !entry->is_text && strcmp(entry->dialect, dialect) == 0;
}

static const attribute_code *take_code(bytecode *r, span *s, const bytecode_entry *entry) {
  bool is_vhlo = is_encoded_by(entry, "vhlo");
  if (!is_vhlo && !is_encoded_by(entry, "builtin")) return NULL;
  unsigned long long code = take_number(r, s);
  if (!is_vhlo) return code < COUNT_OF(builtin_attributes) ? &builtin_attributes[code] : NULL;
  if (code < COUNT_OF(vhlo_attributes)) return &vhlo_attributes[code];
  bytecode_fail(r, s, XRT_UNSUPPORTED, "VHLO has no attribute with the code %llu", code);
  return NULL;
}

static const mlir_attr *decode_attribute(bytecode *r, const bytecode_entry *entry) {
  span s = entry->bytes;
  if (strcmp(entry->dialect, "sdy") == 0) {
    const char *spelling =
        entry->is_text ? strchr(take_text(r, &s), '<') : spell_sdy_attribute(r, &s);
    return spelling ? new_string(r, spelling) : &other;
  }
  const attribute_code *code = take_code(r, &s, entry);
  if (!code || (!code->read && !code->members[0])) return &other;
  const mlir_attr *attr = code->read ? code->read(r, &s) : member(r, &s, code);
  expect_end(r, &s);
  return attr;
}

static bytecode_entry *take_entry(bytecode *r, span *s) {
  uint64_t index = take_number(r, s);
  return check_index(r, s, index, r->attributes.n, "attributes") ? &r->attributes.at[index] : NULL;
}

static const mlir_attr *attribute_of(bytecode *r, bytecode_entry *entry) {
  if (entry && !entry->attr && bytecode_enter(r, &entry->bytes)) {
    entry->attr = decode_attribute(r, entry);
    r->nesting--;
  }
  return entry && entry->attr ? entry->attr : &other;
}

const mlir_attr *take_attribute(bytecode *r, span *s) { return attribute_of(r, take_entry(r, s)); }

const mlir_attr *attribute_at(bytecode *r, const span *s, uint64_t index) {
  bool exists = check_index(r, s, index, r->attributes.n, "attributes");
  return attribute_of(r, exists ? &r->attributes.at[index] : NULL);
}

// Locations

enum {
  LOCATION_CALL = 10,
  LOCATION_POINT = 11,
  LOCATION_FUSED = 12,
  LOCATION_FUSED_WITH_DATA = 13,
  LOCATION_NAMED = 14,
  LOCATION_RANGE = 22,
};

static int take_position(bytecode *r, span *s) {
  uint64_t position = take_number(r, s);
  return position <= INT_MAX ? (int)position : 0;
}

// A file's name, a line and a column. A range says how many numbers it has, and may have fewer.
static void take_place(bytecode *r, span *s, bool is_range, mlir_op *op) {
  bytecode_entry *entry = take_entry(r, s);
  const char *file = mlir_string(attribute_of(r, entry));
  uint64_t n = is_range ? take_number(r, s) : 2;
  int line = n > 0 ? take_position(r, s) : 0;
  if (!entry || !file || !line) return;
  if (!entry->file) entry->file = arena_format(r->constants, "%.256s", file);
  op->file = entry->file;
  op->line = line;
  op->column = n > 1 ? take_position(r, s) : 0;
}

// The first place that a location holds is the innermost: that of the callee, not of its callers.
void take_location(bytecode *r, span *s, mlir_op *op) {
  enum { MAX_STEPS = 32 };
  const bytecode_entry *entry = take_entry(r, s);
  for (int step = 0; step < MAX_STEPS && entry && is_encoded_by(entry, "builtin"); step++) {
    span rest = entry->bytes;
    uint64_t code = take_number(r, &rest);
    switch (code) {
    case LOCATION_POINT:
    case LOCATION_RANGE: take_place(r, &rest, code == LOCATION_RANGE, op); return;
    case LOCATION_FUSED:
    case LOCATION_FUSED_WITH_DATA:
      if (take_count(r, &rest) == 0) return;
      break;
    case LOCATION_NAMED: take_entry(r, &rest); break;
    case LOCATION_CALL: break;
    default: return;
    }
    entry = take_entry(r, &rest);
  }
}

const char *take_location_name(bytecode *r, span *s) {
  const bytecode_entry *entry = take_entry(r, s);
  if (!entry || !is_encoded_by(entry, "builtin")) return NULL;
  span rest = entry->bytes;
  return take_number(r, &rest) == LOCATION_NAMED ? mlir_string(take_attribute(r, &rest)) : NULL;
}

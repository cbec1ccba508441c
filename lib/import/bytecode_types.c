// Types, in VHLO's encoding and in the builtin dialect's.
//
// An element type is no type of a value, so it is kept by its name in the text, as is all else that
// XRT lacks. A tensor finds its dtype by that name.
#include "import/bytecode.h"

#include <string.h>

static const mlir_type *named(bytecode *r, const char *name) {
  return mlir_new_type(r->tree, (mlir_type){.kind = TYPE_UNSUPPORTED, .name = name});
}

static const mlir_type *take_element_type(bytecode *r, span *s) {
  const mlir_type *element = take_type(r, s);
  if (element->kind == TYPE_UNSUPPORTED) return element;
  bytecode_expected(r, s, "an element type");
  return named(r, "");
}

static const mlir_type *complex_type(bytecode *r, span *s) {
  return named(r, arena_format(r->tree, "complex<%.20s>", take_element_type(r, s)->name));
}

static const mlir_type *token_type(bytecode *r, span *s) {
  (void)s;
  return mlir_token_type(r->tree);
}

static int64_t take_dimension(bytecode *r, span *s) {
  int64_t size = take_signed(r, s);
  if (size == INT64_MIN) return MLIR_DYNAMIC;
  if (size < 0) bytecode_expected(r, s, "the size of a dimension");
  if (size > EXPR_MAX_SIZE) bytecode_fail(r, s, XRT_UNSUPPORTED, "a dimension is larger than 2^48");
  return size;
}

static const mlir_type *tensor_type(bytecode *r, span *s) {
  size_t rank = take_count(r, s);
  if (rank > IR_MAX_RANK) {
    bytecode_fail(r, s, XRT_UNSUPPORTED, "a tensor has more than %d dimensions", IR_MAX_RANK);
    rank = 0;
  }
  int64_t *dims = arena_new(r->tree, int64_t, rank);
  for (size_t k = 0; k < rank; k++) dims[k] = take_dimension(r, s);
  const mlir_type *element = take_element_type(r, s);
  mlir_type tensor = {.kind = TYPE_TENSOR, .rank = (int)rank, .dims = dims};
  tensor.dtype = mlir_dtype_named(element->name, strlen(element->name));
  return tensor.dtype ? mlir_new_type(r->tree, tensor) : element;
}

// The encoding holds bounds, which change no value.
static const mlir_type *encoded_tensor_type(bytecode *r, span *s) {
  take_number(r, s);
  return tensor_type(r, s);
}

static mlir_types take_types(bytecode *r, span *s) {
  mlir_types types = {0};
  for (size_t n = take_count(r, s); n && bytecode_ok(r); n--)
    vec_push(r->tree, &types, take_type(r, s));
  return types;
}

static const mlir_type *tuple_type(bytecode *r, span *s) {
  mlir_types parts = take_types(r, s);
  size_t n_leaves = mlir_count_leaves(parts);
  if (n_leaves > MLIR_MAX_LEAVES)
    bytecode_fail(r, s, XRT_UNSUPPORTED, "a tuple holds more than %d tensors", MLIR_MAX_LEAVES);
  return mlir_tuple_type(r->tree, bytecode_spend(r, s, n_leaves) ? parts : (mlir_types){0});
}

static const mlir_type *function_type(bytecode *r, span *s) {
  take_types(r, s); // each parameter has its own
  mlir_type function = {.kind = TYPE_FUNCTION, .parts = take_types(r, s), .name = "function"};
  return mlir_new_type(r->tree, function);
}

static const mlir_type *integer_type(bytecode *r, span *s) {
  enum { UNSIGNED = 2 };
  unsigned long long both = take_number(r, s);
  return named(r, arena_format(r->tree, "%si%llu", (both & 3) == UNSIGNED ? "u" : "", both >> 2));
}

// What a code stands for: a name, or else a function that reads the rest.
typedef struct type_code {
  const char *name;
  const mlir_type *(*read)(bytecode *r, span *s);
} type_code;

static const char unranked[] = "tensor<*x...>, which has no rank,";

static const type_code vhlo_types[] = {
    [0] = {.name = "i1"},
    [1] = {.read = complex_type},
    [2] = {.name = "bf16"},
    [3] = {.name = "f16"},
    [4] = {.name = "f32"},
    [5] = {.name = "f64"},
    [6] = {.name = "f8E4M3FN"},
    [7] = {.name = "f8E5M2"},
    [8] = {.read = function_type},
    [9] = {.name = "index"},
    [10] = {.name = "i4"},
    [11] = {.name = "i8"},
    [12] = {.name = "i16"},
    [13] = {.name = "i32"},
    [14] = {.name = "i64"},
    [15] = {.name = "ui4"},
    [16] = {.name = "ui8"},
    [17] = {.name = "ui16"},
    [18] = {.name = "ui32"},
    [19] = {.name = "ui64"},
    [20] = {.read = tensor_type},
    [21] = {.read = encoded_tensor_type},
    [22] = {.read = token_type},
    [23] = {.read = tuple_type},
    [24] = {.name = "!quant.uniform"},
    [25] = {.name = unranked},
    [26] = {.name = "!shape.witness"},
    [27] = {.name = "f8E4M3FNUZ"},
    [28] = {.name = "f8E5M2FNUZ"},
    [29] = {.name = "f8E4M3B11FNUZ"},
    [30] = {.name = "!quant.uniform"},
    [31] = {.name = "i2"},
    [32] = {.name = "ui2"},
    [33] = {.name = "none"},
    [34] = {.name = "tf32"},
    [35] = {.name = "f8E4M3"},
    [36] = {.name = "f8E3M4"},
    [37] = {.name = "f4E2M1FN"},
    [38] = {.name = "f6E2M3FN"},
    [39] = {.name = "f6E3M2FN"},
    [40] = {.name = "f8E8M0FNU"},
    [41] = {.name = "memref"},
    [42] = {.name = "!stablehlo.future"},
};

// These belong to the ops of other dialects that an artifact may hold.
static const type_code builtin_types[] = {
    [0] = {.read = integer_type},
    [1] = {.name = "index"},
    [2] = {.read = function_type},
    [3] = {.name = "bf16"},
    [4] = {.name = "f16"},
    [5] = {.name = "f32"},
    [6] = {.name = "f64"},
    [7] = {.name = "f80"},
    [8] = {.name = "f128"},
    [9] = {.read = complex_type},
    [10] = {.name = "memref"},
    [11] = {.name = "memref"},
    [12] = {.name = "none"},
    [13] = {.read = tensor_type},
    [14] = {.read = encoded_tensor_type},
    [15] = {.read = tuple_type},
    [16] = {.name = "memref"},
    [17] = {.name = "memref"},
    [18] = {.name = unranked},
};

static const mlir_type *decode_type(bytecode *r, const bytecode_entry *entry) {
  span s = entry->bytes;
  if (entry->is_text) return named(r, arena_format(r->tree, "%.80s", take_text(r, &s)));
  bool is_vhlo = strcmp(entry->dialect, "vhlo") == 0;
  bool is_builtin = strcmp(entry->dialect, "builtin") == 0;
  unsigned long long code = is_vhlo || is_builtin ? take_number(r, &s) : 0;
  const type_code *known = NULL;
  if (is_vhlo && code < COUNT_OF(vhlo_types)) known = &vhlo_types[code];
  if (is_builtin && code < COUNT_OF(builtin_types)) known = &builtin_types[code];
  if (!known) {
    if (is_vhlo) bytecode_fail(r, &s, XRT_UNSUPPORTED, "VHLO has no type with the code %llu", code);
    return named(r, arena_format(r->tree, "!%.40s<...>", entry->dialect));
  }
  if (known->name) return named(r, known->name);
  const mlir_type *type = known->read(r, &s);
  expect_end(r, &s);
  return type;
}

const mlir_type *type_at(bytecode *r, const span *s, uint64_t index) {
  if (!check_index(r, s, index, r->types.n, "types")) return named(r, "");
  bytecode_entry *entry = &r->types.at[index];
  if (entry->type) return entry->type;
  if (!bytecode_enter(r, s)) return named(r, "");
  entry->type = decode_type(r, entry);
  r->nesting--;
  return entry->type;
}

const mlir_type *take_type(bytecode *r, span *s) { return type_at(r, s, take_number(r, s)); }

// Types and attributes.
#include "base/expr.h"
#include "import/text.h"

// Types

static const mlir_type *unsupported_type(parser *p, const char *name) {
  return mlir_new_type(p->tree, (mlir_type){.kind = TYPE_UNSUPPORTED, .name = name});
}

// Finishes a type that XRT lacks, which began at `start`, and names it as the text does.
static const mlir_type *parse_other_type(parser *p, const char *start) {
  if (parser_next(p) == '<') parser_skip_brackets(p);
  token spelling = {start, p->error ? 0 : (size_t)min_i64(p->at - start, 80)};
  return unsupported_type(p, token_string(p, spelling));
}

// What follows `complex`. 0, with nothing read, if XRT lacks the type.
static xrt_dtype parse_complex_type(parser *p) {
  if (parser_accept(p, "<f32>")) return XRT_C64;
  return parser_accept(p, "<f64>") ? XRT_C128 : 0;
}

static int64_t parse_dimension(parser *p) {
  if (parser_accept(p, "?")) return MLIR_DYNAMIC;
  int64_t size = 0;
  while (is_digit(parser_next(p))) {
    size = 10 * size + (*p->at++ - '0');
    if (size > EXPR_MAX_SIZE) parser_fail(p, XRT_UNSUPPORTED, "a dimension is larger than 2^48");
  }
  return size;
}

static void expect_times(parser *p) {
  if (parser_peek(p) == 'x')
    p->at++;
  else
    parser_expected(p, "'x'");
}

static const mlir_type *parse_tensor_type(parser *p) {
  parser_expect(p, "<");
  bool is_unranked = parser_accept(p, "*");
  if (is_unranked) expect_times(p);
  int64_t dims[IR_MAX_RANK];
  int rank = 0;
  for (; is_digit(parser_peek(p)) || parser_next(p) == '?'; rank++) {
    if (rank == IR_MAX_RANK) {
      parser_fail(p, XRT_UNSUPPORTED, "a tensor has more than %d dimensions", IR_MAX_RANK);
      break;
    }
    dims[rank] = parse_dimension(p);
    expect_times(p);
  }
  token element = parser_next(p) == '!' ? parse_name(p) : parse_word(p);
  mlir_type tensor = {.kind = TYPE_TENSOR, .rank = rank};
  tensor.dtype = token_is(element, "complex") ? parse_complex_type(p)
                                              : mlir_dtype_named(element.at, element.n);
  tensor.dims = arena_copy(p->tree, dims, (size_t)rank * sizeof *dims);
  const mlir_type *type =
      tensor.dtype ? mlir_new_type(p->tree, tensor) : parse_other_type(p, element.at);
  if (parser_accept(p, ",")) parse_attribute(p); // an encoding: bounds, which change no value
  parser_expect(p, ">");
  return is_unranked ? unsupported_type(p, "tensor<*x...>, which has no rank,") : type;
}

static mlir_types parse_types_until(parser *p, const char *close) {
  mlir_types types = {0};
  while (parser_list(p, types.n, close)) vec_push(p->tree, &types, parse_type(p));
  return types;
}

static const mlir_type *parse_tuple_type(parser *p) {
  parser_expect(p, "<");
  mlir_types parts = parse_types_until(p, ">");
  size_t n_leaves = mlir_count_leaves(parts);
  if (n_leaves > MLIR_MAX_LEAVES)
    parser_fail(p, XRT_UNSUPPORTED, "a tuple holds more than %d tensors", MLIR_MAX_LEAVES);
  return mlir_tuple_type(p->tree, parser_spend(p, n_leaves) ? parts : (mlir_types){0});
}

mlir_types parse_types(parser *p) {
  mlir_types types = {0};
  do vec_push(p->tree, &types, parse_type(p));
  while (parser_accept(p, ",") && parser_has_room(p, types.n));
  return types;
}

mlir_types parse_result_types(parser *p) {
  if (parser_accept(p, "(")) return parse_types_until(p, ")");
  mlir_types types = {0};
  vec_push(p->tree, &types, parse_type(p));
  return types;
}

// The operands' types are dropped: each value has its own from its definition.
static const mlir_type *parse_function_type(parser *p) {
  parse_types_until(p, ")");
  parser_expect(p, "->");
  mlir_types results = parse_result_types(p);
  return mlir_new_type(p->tree,
                       (mlir_type){.kind = TYPE_FUNCTION, .parts = results, .name = "function"});
}

static const mlir_type *parse_any_type(parser *p) {
  if (parser_accept(p, "tensor")) return parse_tensor_type(p);
  if (parser_accept(p, "tuple")) return parse_tuple_type(p);
  if (parser_accept(p, "(")) return parse_function_type(p);
  if (parser_next(p) == '!') {
    token name = parse_name(p);
    if (token_is(name, "!stablehlo.token")) return mlir_token_type(p->tree);
    const mlir_attr *alias = parser_definition(p, name)->alias;
    return alias ? alias->type : parse_other_type(p, name.at);
  }
  if (!is_letter(parser_next(p))) parser_expected(p, "a type");
  return parse_other_type(p, parse_word(p).at);
}

const mlir_type *parse_type(parser *p) {
  if (!parser_enter(p)) return unsupported_type(p, "");
  const mlir_type *type = parse_any_type(p);
  p->nesting--;
  return type;
}

// Attributes

static const mlir_attr other = {.kind = ATTR_OTHER};

mlir_attr *attr_new(parser *p, mlir_attr prototype) {
  return arena_copy(p->tree, &prototype, sizeof prototype);
}

const mlir_attr *attr_integer(parser *p, int64_t value) {
  return attr_new(p, (mlir_attr){.kind = ATTR_INTEGER, .integer = value});
}

const mlir_attr *attr_string(parser *p, const char *string) {
  return attr_new(p, (mlir_attr){.kind = ATTR_STRING, .string = string});
}

void attr_add(parser *p, mlir_attr *to, const char *name, const mlir_attr *value) {
  vec_push(p->tree, &to->items, (mlir_item){name, value});
}

static const mlir_attr *parse_list(parser *p, const char *close) {
  mlir_attr *list = attr_new(p, (mlir_attr){.kind = ATTR_LIST});
  while (parser_list(p, list->items.n, close)) attr_add(p, list, NULL, parse_attribute(p));
  return list;
}

static void parse_entries(parser *p, mlir_attr *into, const char *close) {
  for (size_t n = 0; parser_list(p, n, close); n++) {
    const char *name = parser_peek(p) == '"' ? parse_string(p) : token_string(p, parse_word(p));
    attr_add(p, into, name, parser_accept(p, "=") ? parse_attribute(p) : &other);
  }
}

void parse_dictionary(parser *p, mlir_attr *into) {
  if (parser_accept(p, "{")) parse_entries(p, into, "}");
}

static const mlir_attr *parse_struct(parser *p, const char *close) {
  mlir_attr *fields = attr_new(p, (mlir_attr){.kind = ATTR_DICTIONARY});
  parse_entries(p, fields, close);
  return fields;
}

// One operand's part of a convolution's layout, such as [b, 0, 1, f].
typedef struct layout_part {
  const char *letters[2], *fields[2], *spatial_field;
} layout_part;

static void parse_layout_part(parser *p, mlir_attr *fields, const layout_part *part) {
  int64_t spatial[IR_MAX_RANK];
  for (int k = 0; k < IR_MAX_RANK; k++) spatial[k] = -1;
  int64_t n_spatial = 0;
  parser_expect(p, "[");
  for (size_t axis = 0; parser_list(p, axis, "]"); axis++) {
    if (parser_accept(p, part->letters[0])) {
      attr_add(p, fields, part->fields[0], attr_integer(p, (int64_t)axis));
    } else if (parser_accept(p, part->letters[1])) {
      attr_add(p, fields, part->fields[1], attr_integer(p, (int64_t)axis));
    } else {
      int64_t k = parse_integer(p);
      if (k < 0 || k >= IR_MAX_RANK) {
        parser_fail(p, XRT_INVALID_PROGRAM, "a spatial dimension is out of range");
        return;
      }
      spatial[k] = (int64_t)axis;
      n_spatial = max_i64(n_spatial, k + 1);
    }
  }
  mlir_attr *list = attr_new(p, (mlir_attr){.kind = ATTR_LIST});
  for (int k = 0; k < n_spatial; k++) attr_add(p, list, NULL, attr_integer(p, spatial[k]));
  attr_add(p, fields, part->spatial_field, list);
}

const mlir_attr *parse_convolution_layout(parser *p) {
  static const layout_part parts[] = {
      {{"b", "f"},
       {"input_batch_dimension", "input_feature_dimension"},
       "input_spatial_dimensions"},
      {{"i", "o"},
       {"kernel_input_feature_dimension", "kernel_output_feature_dimension"},
       "kernel_spatial_dimensions"},
      {{"b", "f"},
       {"output_batch_dimension", "output_feature_dimension"},
       "output_spatial_dimensions"},
  };
  mlir_attr *fields = attr_new(p, (mlir_attr){.kind = ATTR_DICTIONARY});
  parse_layout_part(p, fields, &parts[0]);
  expect_times(p);
  parse_layout_part(p, fields, &parts[1]);
  parser_expect(p, "->");
  parse_layout_part(p, fields, &parts[2]);
  return fields;
}

// What follows the name in #stablehlo<kind MEMBER>.
static const mlir_attr *parse_enumeration(parser *p) {
  parse_word(p);
  const mlir_attr *member = parse_bare_attribute(p);
  parser_expect(p, ">");
  return member;
}

// <...>, as it is written.
static const mlir_attr *parse_verbatim(parser *p) {
  const char *start = p->at;
  parser_skip_brackets(p);
  return attr_string(p, token_string(p, (token){start, p->error ? 0 : (size_t)(p->at - start)}));
}

static bool is_struct(token name) {
  static const char *const names[] = {"#stablehlo.dot",     "#stablehlo.gather",
                                      "#stablehlo.scatter", "#stablehlo.output_operand_alias",
                                      "#chlo.ragged_dot",   "#stablehlo.channel_handle"};
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (token_is(name, names[i])) return true;
  return false;
}

static const mlir_attr *parse_dialect_attribute(parser *p) {
  token name = parse_name(p);
  if (parser_next(p) != '<') {
    const mlir_attr *alias = parser_definition(p, name)->alias;
    if (alias || memchr(name.at, '.', name.n)) return alias ? alias : &other;
    if (!p->error) p->at = name.at;
    parser_expected(p, "an alias that is defined above");
    return &other;
  }
  if (token_is(name, "#sdy") || (name.n > 5 && memcmp(name.at, "#sdy.", 5) == 0))
    return parse_verbatim(p);
  bool is_enumeration = token_is(name, "#stablehlo");
  bool is_layout = token_is(name, "#stablehlo.conv");
  if (!is_enumeration && !is_layout && !is_struct(name)) {
    parser_skip_brackets(p);
    return &other;
  }
  parser_expect(p, "<");
  if (is_enumeration) return parse_enumeration(p);
  if (!is_layout || parser_accept(p, "raw")) return parse_struct(p, ">");
  const mlir_attr *layout = parse_convolution_layout(p);
  parser_expect(p, ">");
  return layout;
}

// A number of a float type is rounded to it. If it was written as an integer, that is its bits.
static const mlir_attr *with_type(parser *p, const mlir_attr *attr, token type) {
  xrt_dtype dtype = mlir_dtype_named(type.at, type.n);
  bool is_real = attr->kind == ATTR_REAL;
  if (!dtype || !dtype_is(dtype, CLASS_FLOAT) || (!is_real && attr->kind != ATTR_INTEGER))
    return attr;
  scalar mask = UINT64_MAX >> (64 - dtype_of(dtype)->bits);
  scalar bits = is_real ? scalar_from_double(dtype, attr->real) : (scalar)attr->integer & mask;
  return attr_new(p, (mlir_attr){.kind = ATTR_REAL, .real = scalar_to_double(dtype, bits)});
}

// array<i64: 1, 2>
static const mlir_attr *parse_array(parser *p) {
  parser_expect(p, "<");
  token type = parse_word(p);
  parser_accept(p, ":");
  const mlir_attr *list = parse_list(p, ">");
  if (type.n && type.at[0] != 'i')
    vec_each (item, list->items) item->value = with_type(p, item->value, type);
  return list;
}

static const mlir_attr *parse_string_attribute(parser *p) {
  size_t size = 0;
  const char *bytes = parse_bytes(p, &size);
  return attr_new(p, (mlir_attr){.kind = ATTR_STRING, .integer = (int64_t)size, .string = bytes});
}

static const mlir_attr *parse_number_attribute(parser *p) {
  token t = parse_number(p);
  if (!t.n) parser_expected(p, "an attribute");
  if (p->error) return &other;
  p->at = t.at;
  if (memchr(t.at, '.', t.n))
    return attr_new(p, (mlir_attr){.kind = ATTR_REAL, .real = parse_real(p)});
  return attr_integer(p, parse_integer(p));
}

static const mlir_attr *parse_word_attribute(parser *p) {
  token word = parse_word(p);
  if (token_is(word, "dense")) return parse_elements(p);
  if (token_is(word, "array")) return parse_array(p);
  if (token_is(word, "true") || token_is(word, "false")) return attr_integer(p, word.at[0] == 't');
  if (token_is(word, "dense_resource")) return parse_resource_use(p);
  if (token_is(word, "loc")) {
    const char *name = parse_location_name(p);
    return name ? attr_string(p, name) : &other;
  }
  if (token_is(word, "sparse")) {
    p->at = word.at;
    parser_fail(p, XRT_UNSUPPORTED, "sparse constants are not supported");
  }
  if (parser_next(p) != '<' && parser_next(p) != '(') return attr_string(p, token_string(p, word));
  parser_skip_brackets(p);
  return &other;
}

static const mlir_attr *parse_any_attribute(parser *p) {
  if (parser_accept(p, "[")) return parse_list(p, "]");
  if (parser_accept(p, "{")) return parse_struct(p, "}");
  switch (parser_peek(p)) {
  case '"': return parse_string_attribute(p);
  case '@': return attr_string(p, parse_symbol(p));
  case '#': return parse_dialect_attribute(p);
  case '(':
  case '!': return attr_new(p, (mlir_attr){.kind = ATTR_TYPE, .type = parse_type(p)});
  case '<': return parse_verbatim(p);
  default: return is_letter(parser_next(p)) ? parse_word_attribute(p) : parse_number_attribute(p);
  }
}

const mlir_attr *parse_bare_attribute(parser *p) {
  if (!parser_enter(p)) return &other;
  const mlir_attr *attr = parse_any_attribute(p);
  p->nesting--;
  return attr;
}

const mlir_attr *parse_attribute(parser *p) {
  const mlir_attr *attr = parse_bare_attribute(p);
  const char *type = parser_accept(p, ":") ? parse_type(p)->name : NULL;
  return type && type[0] != 'i' ? with_type(p, attr, (token){type, strlen(type)}) : attr;
}

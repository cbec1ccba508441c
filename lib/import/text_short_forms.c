// The short forms of ops, each read into what its generic form would give.
//
// Most are a run of operands and `keyword = value` clauses, which one loop reads. The rest have a
// function each.
#include "import/text.h"

#include <stdlib.h>

static void set(parser *p, mlir_op *op, const char *name, const mlir_attr *value) {
  if (parser_has_room(p, op->attributes.items.n)) attr_add(p, &op->attributes, name, value);
}

// The generic name of a clause. The clauses that have no keyword are numbered.
static const char *generic_name(const char *op, const char *keyword) {
  static const struct {
    const char *op, *keyword, *name;
  } renamings[] = {
      {"func.call", "0", "callee"},
      {"sdy.reshard", "0", "sharding"},
      {"sdy.sharding_constraint", "0", "sharding"},
      {"stablehlo.broadcast", "sizes", "broadcast_sizes"},
      {"stablehlo.broadcast_in_dim", "dims", "broadcast_dimensions"},
      {"stablehlo.compare", "0", "comparison_direction"},
      {"stablehlo.compare", "1", "compare_type"},
      {"stablehlo.composite", "0", "name"},
      {"stablehlo.concatenate", "dim", "dimension"},
      {"stablehlo.convolution", "lhs_dilate", "lhs_dilation"},
      {"stablehlo.convolution", "reverse", "window_reversal"},
      {"stablehlo.convolution", "rhs_dilate", "rhs_dilation"},
      {"stablehlo.convolution", "stride", "window_strides"},
      {"stablehlo.custom_call", "0", "call_target_name"},
      {"stablehlo.dynamic_broadcast_in_dim", "dims", "broadcast_dimensions"},
      {"stablehlo.dynamic_iota", "dim", "iota_dimension"},
      {"stablehlo.dynamic_slice", "sizes", "slice_sizes"},
      {"stablehlo.fft", "length", "fft_length"},
      {"stablehlo.fft", "type", "fft_type"},
      {"stablehlo.get_dimension_size", "dim", "dimension"},
      {"stablehlo.iota", "dim", "iota_dimension"},
      {"stablehlo.pad", "high", "edge_padding_high"},
      {"stablehlo.pad", "interior", "interior_padding"},
      {"stablehlo.pad", "low", "edge_padding_low"},
      {"stablehlo.reverse", "dims", "dimensions"},
      {"stablehlo.rng", "distribution", "rng_distribution"},
      {"stablehlo.rng_bit_generator", "algorithm", "rng_algorithm"},
      {"stablehlo.set_dimension_size", "dim", "dimension"},
      {"stablehlo.transpose", "dims", "permutation"},
  };
  for (size_t i = 0; i < COUNT_OF(renamings); i++)
    if (strcmp(renamings[i].keyword, keyword) == 0 && strcmp(renamings[i].op, op) == 0)
      return renamings[i].name;
  return keyword;
}

// [0, 1] x [1, 2]
static void parse_dot_axes(parser *p, mlir_attr *numbers, const char *lhs, const char *rhs) {
  attr_add(p, numbers, lhs, parse_bare_attribute(p));
  parser_expect(p, "x");
  attr_add(p, numbers, rhs, parse_bare_attribute(p));
}

// e5m10
static void parse_float_format(parser *p, mlir_op *op) {
  const char *format = token_string(p, parse_word(p));
  char *rest = NULL;
  if (format[0] == 'e')
    set(p, op, "exponent_bits", attr_integer(p, strtoll(format + 1, &rest, 10)));
  if (rest && rest[0] == 'm' && is_digit(rest[1]))
    set(p, op, "mantissa_bits", attr_integer(p, strtoll(rest + 1, &rest, 10)));
  if (!rest || *rest) parser_fail(p, XRT_INVALID_PROGRAM, "expected a format such as e5m10");
}

// {stride = [2, 2], pad = [[1, 1], [0, 1]], ...}
static void parse_convolution_window(parser *p, mlir_op *op) {
  mlir_attr *padding = attr_new(p, (mlir_attr){.kind = ATTR_LIST});
  parser_expect(p, "{");
  for (size_t n = 0; parser_list(p, n, "}"); n++) {
    const char *keyword = token_string(p, parse_word(p));
    parser_expect(p, "=");
    if (strcmp(keyword, "pad") != 0) {
      set(p, op, generic_name("stablehlo.convolution", keyword), parse_bare_attribute(p));
      continue;
    }
    parser_expect(p, "[");
    for (size_t axis = 0; parser_list(p, axis, "]"); axis++) {
      parser_expect(p, "[");
      attr_add(p, padding, NULL, attr_integer(p, parse_integer(p)));
      parser_expect(p, ",");
      attr_add(p, padding, NULL, attr_integer(p, parse_integer(p)));
      parser_expect(p, "]");
    }
    set(p, op, "padding", padding);
  }
}

typedef struct clauses {
  int n_unnamed;
  mlir_attr *dot_numbers;
} clauses;

static mlir_attr *dot_numbers(parser *p, mlir_op *op, clauses *c) {
  if (!c->dot_numbers) {
    c->dot_numbers = attr_new(p, (mlir_attr){.kind = ATTR_DICTIONARY});
    set(p, op, "dot_dimension_numbers", c->dot_numbers);
  }
  return c->dot_numbers;
}

static void parse_keyword_value(parser *p, mlir_op *op, token keyword, clauses *c) {
  if (token_is(keyword, "batching_dims")) {
    parse_dot_axes(p, dot_numbers(p, op, c), "lhs_batching_dimensions", "rhs_batching_dimensions");
  } else if (token_is(keyword, "contracting_dims")) {
    parse_dot_axes(p, dot_numbers(p, op, c), "lhs_contracting_dimensions",
                   "rhs_contracting_dimensions");
  } else if (token_is(keyword, "format")) {
    parse_float_format(p, op);
  } else if (token_is(keyword, "dim_numbers")) {
    set(p, op, "dimension_numbers", parse_convolution_layout(p));
  } else if (token_is(keyword, "window")) {
    parse_convolution_window(p, op);
  } else {
    set(p, op, generic_name(op->name, token_string(p, keyword)), parse_bare_attribute(p));
  }
}

static void parse_clause(parser *p, mlir_op *op, clauses *c) {
  const mlir_attr *value = NULL;
  if (is_letter(parser_peek(p))) {
    token word = parse_word(p);
    if (parser_accept(p, "=")) {
      parse_keyword_value(p, op, word, c);
      return;
    }
    value = attr_string(p, token_string(p, word));
  } else if (parser_next(p) == '@' || parser_next(p) == '"' || parser_next(p) == '<') {
    value = parse_bare_attribute(p);
  } else {
    parser_expected(p, "an operand, an attribute or ':'");
    return;
  }
  if (c->n_unnamed < 2) set(p, op, generic_name(op->name, c->n_unnamed++ ? "1" : "0"), value);
}

// {attributes} : then a function type, `types -> types`, or types that end with the results'.
static mlir_types parse_signature(parser *p, mlir_op *op, size_t n_results) {
  parse_dictionary(p, &op->attributes);
  parser_expect(p, ":");
  if (parser_peek(p) == '(') return parse_type(p)->parts;
  mlir_types types = parse_types(p);
  if (parser_accept(p, "->")) return parse_result_types(p);
  if (parser_accept(p, "to")) return parse_types(p);
  if (n_results < types.n) types = (mlir_types){types.at + types.n - n_results, n_results, 0};
  return types;
}

static mlir_types parse_clauses(parser *p, mlir_op *op, size_t n_results) {
  clauses c = {0};
  while (parser_ok(p) && parser_peek(p) != ':' && parser_next(p) != '{') {
    if (parser_next(p) == '%')
      parse_operand(p, op);
    else if (!parser_accept(p, ",") && !parser_accept(p, "(") && !parser_accept(p, ")"))
      parse_clause(p, op, &c);
  }
  return parse_signature(p, op, n_results);
}

static void parse_keyword_dictionary(parser *p, mlir_op *op) {
  if (parser_accept(p, "attributes")) parse_dictionary(p, &op->attributes);
}

static mlir_types parse_module(parser *p, mlir_op *op, size_t n_results) {
  (void)n_results;
  if (parser_peek(p) == '@') parse_symbol(p);
  parse_keyword_dictionary(p, op);
  parse_region(p, op, (parameters){0});
  return (mlir_types){0};
}

// What follows the arrow. In parentheses, each type may have attributes.
static mlir_types parse_function_results(parser *p, mlir_op *op) {
  if (!parser_accept(p, "(")) return parse_result_types(p);
  mlir_types types = {0};
  mlir_attr *all = attr_new(p, (mlir_attr){.kind = ATTR_LIST});
  while (parser_list(p, types.n, ")")) {
    mlir_attr *attributes = attr_new(p, (mlir_attr){.kind = ATTR_DICTIONARY});
    attr_add(p, all, NULL, attributes);
    vec_push(p->tree, &types, parse_type(p));
    parse_dictionary(p, attributes);
  }
  set(p, op, "res_attrs", all);
  return types;
}

static mlir_types parse_function(parser *p, mlir_op *op, size_t n_results) {
  (void)n_results;
  if (is_letter(parser_peek(p))) set(p, op, "sym_visibility", parse_bare_attribute(p));
  set(p, op, "sym_name", attr_string(p, parse_symbol(p)));

  parameters list = {0};
  mlir_attr *all = attr_new(p, (mlir_attr){.kind = ATTR_LIST});
  parser_expect(p, "(");
  while (parser_list(p, all->items.n, ")")) {
    mlir_attr *attributes = attr_new(p, (mlir_attr){.kind = ATTR_DICTIONARY});
    attr_add(p, all, NULL, attributes);
    if (parser_peek(p) == '%') {
      vec_push(p->tree, &list, parse_parameter(p, attributes));
    } else { // a declaration names no parameters
      parse_type(p);
      parse_dictionary(p, attributes);
    }
  }
  set(p, op, "arg_attrs", all);

  mlir_type *type = arena_new(p->tree, mlir_type, 1);
  type->kind = TYPE_FUNCTION;
  if (parser_accept(p, "->")) type->parts = parse_function_results(p, op);
  set(p, op, "function_type", attr_new(p, (mlir_attr){.kind = ATTR_TYPE, .type = type}));
  parse_keyword_dictionary(p, op);
  if (parser_peek(p) == '{') parse_region(p, op, list);
  return (mlir_types){0};
}

static mlir_types parse_return(parser *p, mlir_op *op, size_t n_results) {
  parse_dictionary(p, &op->attributes);
  return parser_peek(p) == '%' ? parse_clauses(p, op, n_results) : (mlir_types){0};
}

static mlir_types parse_barrier(parser *p, mlir_op *op, size_t n_results) {
  parse_dictionary(p, &op->attributes);
  return parser_accept(p, "()") ? (mlir_types){0} : parse_clauses(p, op, n_results);
}

// @name = <axes> {attributes}
static mlir_types parse_mesh(parser *p, mlir_op *op, size_t n_results) {
  (void)n_results;
  set(p, op, "sym_name", attr_string(p, parse_symbol(p)));
  parser_expect(p, "=");
  set(p, op, "mesh", parse_bare_attribute(p));
  parse_dictionary(p, &op->attributes);
  return (mlir_types){0};
}

// (%x, ...) in_shardings=[...] out_shardings=[...] manual_axes={...} (%shard: type, ...) {...} :
// type
static mlir_types parse_manual_computation(parser *p, mlir_op *op, size_t n_results) {
  parameters shards = {0};
  parser_expect(p, "(");
  while (parser_list(p, op->operands.n, ")")) parse_operand(p, op);
  while (is_letter(parser_peek(p))) {
    const char *name = token_string(p, parse_word(p));
    parser_expect(p, "=");
    parser_peek(p);
    const char *start = p->at;
    parser_skip_brackets(p);
    const char *list = token_string(p, (token){start, p->error ? 0 : (size_t)(p->at - start)});
    set(p, op, name, attr_string(p, arena_format(p->tree, "<%s>", list)));
  }
  parser_expect(p, "(");
  while (parser_list(p, shards.n, ")")) vec_push(p->tree, &shards, parse_parameter(p, NULL));
  parse_region(p, op, shards);
  return parse_signature(p, op, n_results);
}

static mlir_types parse_constant(parser *p, mlir_op *op, size_t n_results) {
  (void)n_results;
  parse_dictionary(p, &op->attributes);
  if (parser_peek(p) == '(') return parse_clauses(p, op, 1);
  const mlir_attr *value = parse_attribute(p);
  set(p, op, "value", value);
  mlir_types types = {0};
  if (value->kind == ATTR_ELEMENTS) vec_push(p->tree, &types, value->type);
  return types;
}

// %x [start:limit:stride, ...]
static mlir_types parse_slice(parser *p, mlir_op *op, size_t n_results) {
  mlir_attr *starts = attr_new(p, (mlir_attr){.kind = ATTR_LIST});
  mlir_attr *limits = attr_new(p, *starts);
  mlir_attr *strides = attr_new(p, *starts);
  parse_operand(p, op);
  parser_expect(p, "[");
  while (parser_list(p, starts->items.n, "]")) {
    attr_add(p, starts, NULL, attr_integer(p, parse_integer(p)));
    parser_expect(p, ":");
    attr_add(p, limits, NULL, attr_integer(p, parse_integer(p)));
    attr_add(p, strides, NULL, attr_integer(p, parser_accept(p, ":") ? parse_integer(p) : 1));
  }
  set(p, op, "start_indices", starts);
  set(p, op, "limit_indices", limits);
  set(p, op, "strides", strides);
  return parse_signature(p, op, n_results);
}

// %tuple[index]
static mlir_types parse_tuple_element(parser *p, mlir_op *op, size_t n_results) {
  parse_operand(p, op);
  parser_expect(p, "[");
  set(p, op, "index", attr_integer(p, parse_integer(p)));
  parser_expect(p, "]");
  return parse_signature(p, op, n_results);
}

// (%a = %init, ...) : types cond {...} do {...}
static mlir_types parse_while(parser *p, mlir_op *op, size_t n_results) {
  (void)n_results;
  parameters carries = {0};
  parser_expect(p, "(");
  while (parser_list(p, carries.n, ")")) {
    vec_push(p->tree, &carries, (parameter){.name = parse_name(p)});
    parser_expect(p, "=");
    parse_operand(p, op);
  }
  mlir_types types = parser_accept(p, ":") ? parse_types(p) : (mlir_types){0};
  if (types.n != carries.n) {
    parser_fail(p, XRT_INVALID_PROGRAM, "expected %zu types, got %zu", carries.n, types.n);
    return types;
  }
  for (size_t i = 0; i < types.n; i++) carries.at[i].type = types.at[i];
  parse_keyword_dictionary(p, op);
  parser_expect(p, "cond");
  parse_region(p, op, carries);
  parser_expect(p, "do");
  parse_region(p, op, carries);
  return types;
}

static mlir_op *add_op(parser *p, mlir_region *region, const mlir_op *place, const char *name) {
  mlir_op *op = arena_new(p->tree, mlir_op, 1);
  *op = (mlir_op){.name = name, .line = place->line, .column = place->column};
  op->attributes.kind = ATTR_DICTIONARY;
  vec_push(p->tree, &region->ops, op);
  return op;
}

// The region that `applies NAME` stands for.
static void add_applied_region(parser *p, mlir_op *reduce, const char *name) {
  if (reduce->operands.n != 2) {
    parser_fail(p, XRT_INVALID_PROGRAM, "expected one operand before 'applies'");
    return;
  }
  const mlir_type *type = reduce->operands.at[1].type;
  mlir_region region = {0};
  for (int i = 0; i < 2; i++) vec_push(p->tree, &region.parameters, parser_new_value(p, type));
  mlir_op *applied = add_op(p, &region, reduce, name);
  applied->operands = region.parameters;
  vec_push(p->tree, &applied->results, parser_new_value(p, type));
  add_op(p, &region, reduce, "stablehlo.return")->operands = applied->results;
  vec_push(p->tree, &reduce->regions, region);
}

// reducer(%acc0, %x0) (%acc1, %x1) {...}, whose parameters are acc0, acc1, x0, x1.
static void parse_reducer(parser *p, mlir_op *op) {
  parameters accumulators = {0};
  parameters elements = {0};
  parser_expect(p, "reducer");
  while (parser_accept(p, "(") && parser_has_room(p, elements.n)) {
    vec_push(p->tree, &accumulators, parse_parameter(p, NULL));
    parser_expect(p, ",");
    vec_push(p->tree, &elements, parse_parameter(p, NULL));
    parser_expect(p, ")");
  }
  vec_each (element, elements) vec_push(p->tree, &accumulators, *element);
  parse_region(p, op, accumulators);
}

// (%x init: %a), ... [applies NAME] across dimensions = [...] : type [reducer ...]
static mlir_types parse_reduce(parser *p, mlir_op *op, size_t n_results) {
  mlir_op inits = {0};
  do {
    parser_expect(p, "(");
    parse_operand(p, op);
    parser_expect(p, "init");
    parser_expect(p, ":");
    parse_operand(p, &inits);
    parser_expect(p, ")");
  } while (parser_accept(p, ","));
  vec_each (init, inits.operands) vec_push(p->tree, &op->operands, *init);

  if (parser_accept(p, "applies")) add_applied_region(p, op, token_string(p, parse_word(p)));
  parser_expect(p, "across");
  mlir_types types = parse_clauses(p, op, n_results);
  if (!op->regions.n) parse_reducer(p, op);
  return types;
}

static bool starts_with(const char *string, const char *prefix) {
  return strncmp(string, prefix, strlen(prefix)) == 0;
}

// Whether the op's short form, if it has no function of its own, is a run of clauses.
static bool has_clauses(const char *name) {
  static const char *const prefixes[] = {
      "stablehlo.", "chlo.",        "mhlo.",       "func.",
      "builtin.",   "sdy.sharding", "sdy.reshard", "sdy.propagation_barrier"};
  for (size_t i = 0; i < COUNT_OF(prefixes); i++)
    if (starts_with(name, prefixes[i])) return true;
  return false;
}

mlir_types parse_short_form(parser *p, mlir_op *op, size_t n_results) {
  static const struct {
    const char *name;
    mlir_types (*parse)(parser *p, mlir_op *op, size_t n_results);
  } forms[] = {
      {"stablehlo.constant", parse_constant},
      {"stablehlo.get_tuple_element", parse_tuple_element},
      {"stablehlo.optimization_barrier", parse_barrier},
      {"stablehlo.reduce", parse_reduce},
      {"stablehlo.return", parse_return},
      {"stablehlo.slice", parse_slice},
      {"stablehlo.while", parse_while},
      {"builtin.module", parse_module},
      {"chlo.constant", parse_constant},
      {"func.func", parse_function},
      {"func.return", parse_return},
      {"sdy.manual_computation", parse_manual_computation},
      {"sdy.mesh", parse_mesh},
      {"sdy.return", parse_return},
  };
  for (size_t i = 0; i < COUNT_OF(forms); i++)
    if (strcmp(forms[i].name, op->name) == 0) return forms[i].parse(p, op, n_results);
  if (!p->error && !has_clauses(op->name)) {
    p->at -= strlen(op->name);
    parser_fail(p, XRT_UNSUPPORTED, "this op is not supported");
  }
  return parse_clauses(p, op, n_results);
}

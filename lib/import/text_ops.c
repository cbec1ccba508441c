// Modules, regions, ops in the generic form, and the names of values.
#include "import/text.h"

mlir_value parser_new_value(parser *p, const mlir_type *type) {
  return (mlir_value){p->n_values++, type};
}

static void fail_at_name(parser *p, token name, const char *problem) {
  if (p->error) return;
  p->at = name.at;
  parser_fail(p, XRT_INVALID_PROGRAM, "%.*s %s", name.n < 80 ? (int)name.n : 80, name.at, problem);
}

static void define(parser *p, token name, const mlir_value *values, size_t n) {
  definition *d = parser_definition(p, name);
  if (d->n_values) fail_at_name(p, name, "is defined twice");
  d->values = values;
  d->n_values = n;
  vec_push(p->tree, &p->scope, d);
}

static token parse_value_name(parser *p) {
  if (parser_peek(p) != '%') parser_expected(p, "a value");
  return parse_name(p);
}

void parse_operand(parser *p, mlir_op *op) {
  token name = parse_value_name(p);
  uint64_t index = parser_next(p) == '#' && parser_accept(p, "#") ? (uint64_t)parse_integer(p) : 0;
  const definition *d = parser_definition(p, name);
  if (index >= d->n_values)
    fail_at_name(p, name, d->n_values ? "has too few results" : "is not defined");
  else if (parser_has_room(p, op->operands.n))
    vec_push(p->tree, &op->operands, d->values[index]);
}

parameter parse_parameter(parser *p, mlir_attr *attributes) {
  parameter result = {.name = parse_value_name(p)};
  parser_expect(p, ":");
  result.type = parse_type(p);
  if (attributes) parse_dictionary(p, attributes);
  result.label = parse_location(p);
  return result;
}

// ^name(parameters):
static parameters parse_label(parser *p) {
  parameters list = {0};
  parse_name(p);
  if (parser_accept(p, "("))
    while (parser_list(p, list.n, ")")) vec_push(p->tree, &list, parse_parameter(p, NULL));
  parser_expect(p, ":");
  return list;
}

static void parse_op(parser *p, mlir_region *into);

void parse_region(parser *p, mlir_op *op, parameters given) {
  if (!parser_has_room(p, op->regions.n) || !parser_enter(p)) return;
  size_t outer_scope = p->scope.n;
  mlir_region region = {0};
  parser_expect(p, "{");
  if (!given.n && parser_peek(p) == '^') given = parse_label(p);
  vec_each (each, given) vec_push(p->tree, &region.parameters, parser_new_value(p, each->type));
  vec_each (each, given) vec_push(p->tree, &region.names, each->label);
  for (size_t i = 0; i < given.n; i++) define(p, given.at[i].name, &region.parameters.at[i], 1);

  while (parser_ok(p) && !parser_accept(p, "}")) {
    if (parser_peek(p) == '^')
      parser_fail(p, XRT_UNSUPPORTED, "a region of several blocks is not supported");
    parse_op(p, &region);
  }
  vec_push(p->tree, &op->regions, region);
  while (p->scope.n > outer_scope) p->scope.at[--p->scope.n]->n_values = 0;
  p->nesting--;
}

// (operands) <{properties}> (regions) {attributes} : type
static mlir_types parse_generic_form(parser *p, mlir_op *op) {
  parser_expect(p, "(");
  while (parser_list(p, op->operands.n, ")")) parse_operand(p, op);
  if (parser_accept(p, "<")) {
    parse_dictionary(p, &op->attributes);
    parser_expect(p, ">");
  }
  if (parser_accept(p, "("))
    while (parser_list(p, op->regions.n, ")")) parse_region(p, op, (parameters){0});
  parse_dictionary(p, &op->attributes);
  parser_expect(p, ":");
  if (parser_peek(p) != '(') parser_expected(p, "a function type");
  return parse_type(p)->parts;
}

// %a, or %a:2 for two results.
typedef struct result_name {
  token name;
  size_t count;
} result_name;

typedef VEC(result_name) result_names;

// Returns how many results they name.
static size_t parse_result_names(parser *p, result_names *names) {
  if (parser_peek(p) != '%') return 0;
  size_t total = 0;
  while (parser_list(p, names->n, "=")) {
    token name = parse_value_name(p);
    size_t count = parser_accept(p, ":") ? (size_t)parse_integer(p) : 1;
    if (count == 0 || count > MLIR_MAX_LIST) fail_at_name(p, name, "has a wrong count of results");
    vec_push(p->tree, names, (result_name){name, count});
    total += count;
  }
  return total;
}

static void define_results(parser *p, mlir_op *op, mlir_types types, result_names names) {
  op->results = (mlir_values){arena_new(p->tree, mlir_value, types.n), types.n, types.n};
  for (size_t i = 0; i < types.n; i++) op->results.at[i] = parser_new_value(p, types.at[i]);
  const mlir_value *next = op->results.at;
  vec_each (each, names) {
    define(p, each->name, next, each->count);
    next += each->count;
  }
}

// The text leaves out the dialect of the commonest ops.
static const char *full_name(parser *p, token name) {
  if (token_is(name, "module")) return "builtin.module";
  if (token_is(name, "return")) return "func.return";
  return token_is(name, "call") ? "func.call" : token_string(p, name);
}

static void parse_op(parser *p, mlir_region *into) {
  mlir_op *op = arena_new(p->tree, mlir_op, 1);
  op->attributes.kind = ATTR_DICTIONARY;
  const char *outer_op = p->op;
  p->op = NULL;
  parser_peek(p);
  const char *start = p->at;
  parser_locate(p, &op->line, &op->column);

  result_names names = {0};
  size_t n_results = parse_result_names(p, &names);
  bool is_generic = parser_peek(p) == '"';
  if (!is_generic && !is_letter(parser_next(p))) parser_expected(p, "an op");
  p->op = op->name = is_generic ? parse_string(p) : full_name(p, parse_word(p));
  mlir_types types = is_generic ? parse_generic_form(p, op) : parse_short_form(p, op, n_results);
  parse_location(p);

  if (!p->error && n_results && n_results != types.n) {
    p->at = start;
    parser_fail(p, XRT_INVALID_PROGRAM, "expected %zu result types, got %zu", n_results, types.n);
  }
  if (parser_has_room(p, into->ops.n)) {
    define_results(p, op, types, names);
    vec_push(p->tree, &into->ops, op);
  }
  p->op = outer_op;
}

// #name = attribute, or !name = type
static void parse_alias(parser *p) {
  bool is_type = parser_peek(p) == '!';
  definition *d = parser_definition(p, parse_name(p));
  parser_expect(p, "=");
  d->alias = is_type ? attr_new(p, (mlir_attr){.kind = ATTR_TYPE, .type = parse_type(p)})
                     : parse_attribute(p);
}

xrt_error *mlir_parse_text(const char *name, const void *bytes, size_t size, arena *tree,
                           arena *constants, mlir_module *out) {
  parser p = {.name = name, .tree = tree, .constants = constants, .definitions = {.arena = tree}};
  p.resources.arena = tree;
  p.budget = mlir_copy_budget(size);
  p.begin = p.at = size ? bytes : "";
  p.end = p.begin + size;
  if (parser_accept(&p, "\xEF\xBB\xBF")) p.begin = p.at;

  mlir_region top = {0};
  while (parser_ok(&p) && parser_peek(&p) != '{' && p.at < p.end) {
    if (parser_next(&p) == '#' || parser_next(&p) == '!')
      parse_alias(&p);
    else
      parse_op(&p, &top);
  }
  parse_resources(&p);
  if (parser_peek(&p) == '{') parser_expected(&p, "an op");
  *out = mlir_module_of(top, p.n_values);
  return p.error;
}

// The parser of MLIR's text, shared by its files.
//
// Errors are sticky. The first one moves the parser to the end of the text, and from there every
// function returns something harmless, so only loops need to look.
#pragma once

#include "base/table.h"
#include "import/mlir.h"

#include <string.h>

// A piece of the source.
typedef struct token {
  const char *at;
  size_t n;
} token;

typedef struct resource_use {
  const char *name, *at;
  mlir_attr *attr;
  struct resource_use *next; // of the same resource
} resource_use;

typedef struct parser {
  const char *name;
  const char *begin, *at, *end;
  arena *tree, *constants;
  xrt_error *error;
  const char *op; // the name of the op being read, for messages
  int nesting;
  size_t budget; // see parser_spend

  // Lines are counted only when a place is asked for, onward from the last one.
  const char *counted, *line_start;
  int line;

  table definitions;              // of values and aliases, by name
  VEC(struct definition *) scope; // the values in reach, innermost last
  VEC(resource_use *) resource_uses;
  table resources; // the first use of each, by name
  size_t n_values;
} parser;

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_letter(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_'; }
static inline bool is_word_character(char c) {
  return is_letter(c) || is_digit(c) || c == '.' || c == '$';
}
// The value of one, or -1.
static inline int hex_digit(char c) {
  if (is_digit(c)) return c - '0';
  return (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : -1;
}
static inline bool token_is(token t, const char *string) {
  return strlen(string) == t.n && memcmp(t.at, string, t.n) == 0;
}

// text_lexer.c. All but parser_next skip white space and comments first.

void parser_fail(parser *p, xrt_code code, const char *format, ...) PRINTF_LIKE(3);
// Fails with "expected WHAT, got" whatever comes next.
void parser_expected(parser *p, const char *what);
// Whether there is no error. Memory that ran out becomes one here.
bool parser_ok(parser *p);
// Whether a list of `n` items may grow.
bool parser_has_room(parser *p, size_t n);
// Whether `n` more items may be copied from an alias or a resource: see mlir_copy_budget.
bool parser_spend(parser *p, size_t n);
// Goes one level deeper, if it may. Leave with `p->nesting--`.
bool parser_enter(parser *p);
void parser_locate(parser *p, int *line, int *column);

// Fails with "expected 'EXPECTED'".
void parser_missing(parser *p, const char *expected);
char parser_skip_space(parser *p);

// These are inline so that each comparison with a literal folds to a byte or two.

static inline char parser_next(const parser *p) { return p->at < p->end ? *p->at : '\0'; }

static inline char parser_peek(parser *p) {
  char c = parser_next(p);
  return c > ' ' && c != '/' ? c : parser_skip_space(p);
}

// Takes this punctuation or this whole word, if it comes next.
static inline bool parser_accept(parser *p, const char *expected) {
  size_t n = strlen(expected);
  if (parser_peek(p) != expected[0]) return false;
  size_t left = (size_t)(p->end - p->at);
  if (n > left || memcmp(p->at, expected, n) != 0) return false;
  if (is_letter(expected[0]) && n < left && is_word_character(p->at[n])) return false;
  p->at += n;
  return true;
}

static inline void parser_expect(parser *p, const char *expected) {
  if (!parser_accept(p, expected)) parser_missing(p, expected);
}

// Drives `for (size_t n = 0; parser_list(p, n, "]"); n++)` over items with commas between them.
bool parser_list(parser *p, size_t n, const char *close);
// Skips a bracket of any kind and all that is in it.
void parser_skip_brackets(parser *p);
// Returns the name in loc("name"), or NULL if that is not what comes.
const char *parse_location(parser *p);
// The same, after the word.
const char *parse_location_name(parser *p);

token parse_word(parser *p);
// A name with its sigil: %value, #alias, !alias or ^block.
token parse_name(parser *p);
// Empty if no number comes next.
token parse_number(parser *p);
const char *parse_string(parser *p);
// The same, for one that may hold zero bytes.
const char *parse_bytes(parser *p, size_t *size);
// @word or @"string", without the sign.
const char *parse_symbol(parser *p);
const char *token_string(parser *p, token t);

// What a name stands for. It exists from the first time that it is looked up.
typedef struct definition {
  token name;
  const mlir_attr *alias;
  const mlir_value *values;
  size_t n_values; // 0 when it is out of reach
} definition;

definition *parser_definition(parser *p, token name);

// text_numbers.c

int64_t parse_integer(parser *p);
// What follows `dense`: <elements> : type.
const mlir_attr *parse_elements(parser *p);
double parse_real(parser *p);
// "0x...", before `end`: the elements of `attr`, after `skipped` digits that are none of them.
void parse_blob(parser *p, mlir_attr *attr, size_t skipped, const char *end);

// text_resources.c

// What follows `dense_resource`: <name> : type. It has no elements yet.
const mlir_attr *parse_resource_use(parser *p);
// Reads {-# ... #-}, if that comes next, and gives each use its elements.
void parse_resources(parser *p);

// text_attributes.c

const mlir_type *parse_type(parser *p);
// One or more types with commas between them.
mlir_types parse_types(parser *p);
// What follows an arrow: one type, or any number in parentheses.
mlir_types parse_result_types(parser *p);
const mlir_attr *parse_attribute(parser *p);
// The same, but it leaves a `: type` that follows a number or a string.
const mlir_attr *parse_bare_attribute(parser *p);
// Adds the entries of {name = value, ...}, if that comes next.
void parse_dictionary(parser *p, mlir_attr *into);
// [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], as the fields of #stablehlo.conv<raw ...>.
const mlir_attr *parse_convolution_layout(parser *p);

mlir_attr *attr_new(parser *p, mlir_attr prototype);
const mlir_attr *attr_integer(parser *p, int64_t value);
const mlir_attr *attr_string(parser *p, const char *string);
// Appends to a dictionary, or with no name to a list.
void attr_add(parser *p, mlir_attr *to, const char *name, const mlir_attr *value);

// text_ops.c

// A parameter that has a name, but is not yet in reach.
typedef struct parameter {
  token name;
  const mlir_type *type;
  const char *label; // from its location, or NULL
} parameter;

typedef VEC(parameter) parameters;

void parse_operand(parser *p, mlir_op *op);
// %name: type {attributes} loc(...). `attributes` may be NULL.
parameter parse_parameter(parser *p, mlir_attr *attributes);
// Adds a region to `op`. Its parameters are `given`, or else those after its label.
void parse_region(parser *p, mlir_op *op, parameters given);
mlir_value parser_new_value(parser *p, const mlir_type *type);

// text_short_forms.c

// Reads what follows the op's name, and returns the types of its results, of which the text has
// named `n_results`.
mlir_types parse_short_form(parser *p, mlir_op *op, size_t n_results);

// Words, punctuation, places and errors.
#include "import/text.h"

#include <limits.h>

void parser_locate(parser *p, int *line, int *column) {
  if (!p->counted || p->at < p->counted) {
    p->counted = p->line_start = p->begin;
    p->line = 1;
  }
  for (const char *c; (c = memchr(p->counted, '\n', (size_t)(p->at - p->counted)));) {
    p->counted = p->line_start = c + 1;
    p->line += p->line < INT_MAX;
  }
  p->counted = p->at;
  *line = p->line;
  *column = p->at - p->line_start < INT_MAX ? (int)(p->at - p->line_start) + 1 : INT_MAX;
}

void parser_fail(parser *p, xrt_code code, const char *format, ...) {
  if (!p->error) {
    va_list arguments;
    va_start(arguments, format);
    xrt_error *error = error_vnew(code, format, arguments);
    va_end(arguments);
    int line = 0;
    int column = 0;
    parser_locate(p, &line, &column);
    if (p->op) error = error_prefix(error, "%s", p->op);
    p->error = error_prefix(error, "%s:%d:%d", p->name, line, column);
  }
  p->at = p->end;
}

void parser_expected(parser *p, const char *what) {
  char c = parser_peek(p);
  int n = 1;
  while (n < 40 && n < p->end - p->at && is_word_character(p->at[n])) n++;
  if (p->at == p->end)
    parser_fail(p, XRT_INVALID_PROGRAM, "expected %s, got the end of the text", what);
  else if (c < ' ' || c > '~')
    parser_fail(p, XRT_INVALID_PROGRAM, "expected %s, got byte 0x%02X", what, (unsigned char)c);
  else
    parser_fail(p, XRT_INVALID_PROGRAM, "expected %s, got '%.*s'", what, n, p->at);
}

bool parser_ok(parser *p) {
  if (!p->error && p->tree->reserve && p->tree->reserve->tapped) p->error = error_out_of_memory();
  if (p->error) p->at = p->end;
  return !p->error;
}

bool parser_has_room(parser *p, size_t n) {
  if (n >= MLIR_MAX_LIST)
    parser_fail(p, XRT_UNSUPPORTED, "a list has more than %d items", MLIR_MAX_LIST);
  return parser_ok(p);
}

bool parser_spend(parser *p, size_t n) {
  if (n > p->budget) parser_fail(p, XRT_UNSUPPORTED, MLIR_TOO_MANY_COPIES);
  if (!parser_ok(p)) return false;
  p->budget -= n;
  return true;
}

bool parser_enter(parser *p) {
  if (p->nesting == MLIR_MAX_NESTING)
    parser_fail(p, XRT_UNSUPPORTED, "the text nests more than %d deep", MLIR_MAX_NESTING);
  if (!parser_ok(p)) return false;
  p->nesting++;
  return true;
}

char parser_skip_space(parser *p) {
  while (p->at < p->end) {
    char c = *p->at;
    if (c == ' ' || c == '\n' || c == '\t' || c == '\r') {
      p->at++;
    } else if (c == '/' && p->end - p->at > 1 && p->at[1] == '/') {
      while (p->at < p->end && *p->at != '\n' && *p->at != '\r') p->at++;
    } else {
      return c;
    }
  }
  return '\0';
}

void parser_missing(parser *p, const char *expected) {
  if (!p->error) parser_expected(p, arena_format(p->tree, "'%s'", expected));
}

bool parser_list(parser *p, size_t n, const char *close) {
  if (parser_accept(p, close)) return false;
  if (n && !parser_accept(p, ",") && !p->error)
    parser_expected(p, arena_format(p->tree, "',' or '%s'", close));
  return parser_has_room(p, n);
}

// Takes a string, and returns what is between its quotes.
static token parse_quoted(parser *p) {
  parser_expect(p, "\"");
  const char *c = p->at;
  while (c < p->end && *c != '"' && *c != '\n') c += *c == '\\' && p->end - c > 1 ? 2 : 1;
  if (c == p->end || *c != '"') {
    parser_fail(p, XRT_INVALID_PROGRAM, "a string has no closing quote");
    return (token){p->end, 0};
  }
  token t = {p->at, (size_t)(c - p->at)};
  p->at = c + 1;
  return t;
}

void parser_skip_brackets(parser *p) {
  size_t depth = 0;
  do {
    char c = parser_peek(p);
    if (!c) {
      parser_expected(p, "a closing bracket");
    } else if (c == '"') {
      parse_quoted(p);
    } else if (!parser_accept(p, "->")) {
      depth += c == '(' || c == '[' || c == '{' || c == '<';
      depth -= depth && (c == ')' || c == ']' || c == '}' || c == '>');
      p->at++;
    }
  } while (depth && !p->error);
}

const char *parse_location_name(parser *p) {
  const char *start = p->at, *name = NULL;
  parser_expect(p, "(");
  if (parser_peek(p) == '#') {
    name = mlir_string(parser_definition(p, parse_name(p))->alias);
  } else if (parser_next(p) == '"') {
    name = parse_string(p);
    if (parser_peek(p) == ':') name = NULL; // it is that of a file
  }
  if (!p->error) p->at = start;
  parser_skip_brackets(p);
  return name;
}

const char *parse_location(parser *p) {
  return parser_accept(p, "loc") ? parse_location_name(p) : NULL;
}

token parse_word(parser *p) {
  if (!is_letter(parser_peek(p))) parser_expected(p, "a name");
  const char *start = p->at;
  while (is_word_character(parser_next(p))) p->at++;
  return (token){start, (size_t)(p->at - start)};
}

token parse_name(parser *p) {
  bool has_sigil = parser_peek(p) != '\0';
  const char *start = p->at;
  p->at += has_sigil;
  while (is_word_character(parser_next(p)) || parser_next(p) == '-') p->at++;
  token name = {start, (size_t)(p->at - start)};
  if (name.n < 2) parser_expected(p, "a name");
  return name;
}

static void skip_digits(parser *p) {
  while (is_digit(parser_next(p))) p->at++;
}

static void skip_fraction_and_exponent(parser *p) {
  p->at += parser_next(p) == '.';
  skip_digits(p);
  if ((parser_next(p) | 32) != 'e') return;
  p->at++;
  p->at += parser_next(p) == '+' || parser_next(p) == '-';
  skip_digits(p);
}

token parse_number(parser *p) {
  bool has_sign = parser_peek(p) == '-' || parser_next(p) == '+';
  const char *start = p->at;
  p->at += has_sign;
  if (!is_digit(parser_next(p))) {
    p->at = start;
  } else if (p->end - p->at > 2 && memcmp(p->at, "0x", 2) == 0 && hex_digit(p->at[2]) >= 0) {
    for (p->at += 2; hex_digit(parser_next(p)) >= 0;) p->at++;
  } else {
    skip_digits(p);
    skip_fraction_and_exponent(p);
  }
  return (token){start, (size_t)(p->at - start)};
}

// A token can be very large, so it may not draw on the reserve.
static char *copy_token(parser *p, token t) {
  if (t.n > PROGRAM_MAX_STRING)
    parser_fail(p, XRT_UNSUPPORTED, "a string has more than %d bytes", PROGRAM_MAX_STRING);
  char *copy = t.n > PROGRAM_MAX_STRING ? NULL : arena_try_alloc(p->tree, t.n + 1);
  if (copy) return memcpy(copy, t.at, t.n);
  if (!p->error) p->error = error_out_of_memory();
  p->at = p->end;
  return arena_alloc(p->tree, 1);
}

const char *token_string(parser *p, token t) { return copy_token(p, t); }

const char *parse_bytes(parser *p, size_t *size) {
  char *string = copy_token(p, parse_quoted(p));
  char *out = string;
  for (const char *c = string; *c; c++) {
    if (*c != '\\' || !c[1]) {
      *out++ = *c;
    } else if (hex_digit(c[1]) >= 0 && hex_digit(c[2]) >= 0) {
      *out++ = (char)(hex_digit(c[1]) * 16 + hex_digit(c[2]));
      c += 2;
    } else {
      c++;
      *out++ = (char)(*c == 'n' ? '\n' : *c == 't' ? '\t' : *c);
    }
  }
  *out = '\0';
  *size = (size_t)(out - string);
  return string;
}

const char *parse_string(parser *p) { return parse_bytes(p, &(size_t){0}); }

const char *parse_symbol(parser *p) {
  parser_expect(p, "@");
  return parser_next(p) == '"' ? parse_string(p) : token_string(p, parse_word(p));
}

static bool has_name(const void *member, const void *probe) {
  const token *a = &((const definition *)member)->name;
  const token *b = probe;
  return a->n == b->n && memcmp(a->at, b->at, a->n) == 0;
}

definition *parser_definition(parser *p, token name) {
  uint64_t hash = hash_bytes(0, name.at, name.n);
  definition *d = table_find(&p->definitions, hash, has_name, &name);
  if (d) return d;
  d = arena_new(p->tree, definition, 1);
  d->name = name;
  table_insert(&p->definitions, hash, d);
  return d;
}

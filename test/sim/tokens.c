// The words, numbers and marks of PTX text.
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "numbers.h"
#include "parser.h"

const uint8_t type_bits[TYPE_COUNT] = {
#define X(name, bits) bits,
    SIM_TYPES(X)
#undef X
};

void reject(Parser *p, const char *format, ...) {
  char reason[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  if (p->kernel)
    snprintf(p->log, p->log_size, "kernel %s, PTX line %d: %s", p->kernel->name, p->line, reason);
  else
    snprintf(p->log, p->log_size, "PTX line %d: %s", p->line, reason);
  longjmp(p->failed, 1);
}

bool text_equal(Text a, Text b) {
  return a.length == b.length && !memcmp(a.start, b.start, a.length);
}

bool text_is(Text text, const char *string) {
  return *text.start == *string && !strncmp(text.start, string, text.length) &&
         !string[text.length];
}

static void skip_blanks(Parser *p) {
  for (const char *s = p->rest;; p->rest = s) {
    if (s[0] == '/' && s[1] == '/') {
      s += strcspn(s, "\n");
    } else if (s[0] == '/' && s[1] == '*') {
      const char *end = strstr(s + 2, "*/");
      if (!end) reject(p, "a comment does not end");
      for (; s < end + 2; s++) p->line += *s == '\n';
    } else if (isspace((unsigned char)*s)) {
      p->line += *s++ == '\n';
    } else {
      return;
    }
  }
}

static bool in_word(char c) {
  return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%' || c == '.';
}

Text advance(Parser *p) {
  Text token = p->token;
  skip_blanks(p);
  const char *end = p->rest;
  while (in_word(*end) || (end > p->rest && end[0] == ':' && end[1] == ':'))
    end += 1 + (*end == ':');
  if (end == p->rest && *end) end++;
  p->token = (Text){p->rest, (int)(end - p->rest)};
  p->rest = end;
  return token;
}

bool accept(Parser *p, const char *token) {
  if (!text_is(p->token, token)) return false;
  advance(p);
  return true;
}

void expect(Parser *p, const char *token) {
  if (!accept(p, token)) reject(p, "expected '%s', found '%.*s'", token, TEXT(p->token));
}

bool at_number(const Parser *p) {
  return isdigit((unsigned char)*p->token.start) || *p->token.start == '-';
}

static uint64_t float_literal(double value, Type type) {
  return type_bits[type] == 64 ? bits_of_double(value) : bits_of_float((float)value);
}

uint64_t read_number(Parser *p, Type type) {
  bool negative = accept(p, "-");
  Text text = p->token;
  int kind = text.length > 2 && *text.start == '0' ? tolower((unsigned char)text.start[1]) : 0;
  char *end;
  uint64_t value;
  if (kind == 'f' || kind == 'd') {
    value = strtoull(text.start + 2, &end, 16);
    if (negative || text.length != (kind == 'f' ? 10 : 18)) reject(p, "a bad float literal");
    if (kind == 'f' && type == T_f64) value = bits_of_double(float_of_bits(value));
    if (kind == 'd' && type == T_f32) value = float_literal(double_of_bits(value), type);
  } else if (memchr(text.start, '.', text.length)) {
    value = float_literal(strtod(text.start, &end) * (negative ? -1 : 1), type);
  } else {
    if (type == T_f32 || type == T_f64) reject(p, "'%.*s' is not a float", TEXT(text));
    value = strtoull(text.start, &end, 0);
    value = negative ? -value : value;
    end += *end == 'U';
  }
  if (!text.length || end != text.start + text.length)
    reject(p, "expected a number, found '%.*s'", TEXT(text));
  advance(p);
  return type == T_pred ? value != 0 : value & low_bits(type_bits[type]);
}

Type find_type(Text name) {
#define X(type, bits) #type,
  static const char *const names[] = {SIM_TYPES(X)};
#undef X
  Type type = 0;
  while (type < TYPE_COUNT && !text_is(name, names[type])) type++;
  return type;
}

Word find_word(Text name) {
#define X(word) #word,
  static const char *const names[] = {SIM_WORDS(X)};
#undef X
  for (Word word = 0; word < WORD_COUNT; word++)
    if (text_is(name, names[word])) return word;
  return W_none;
}

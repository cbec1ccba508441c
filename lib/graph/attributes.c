// Cuts the text of attributes and shapes into words.
#include "graph/graph.h"

#include <stdio.h>
#include <string.h>

typedef struct cursor {
  xrt_graph *g;
  const char *op, *at;
} cursor;

static const char blanks[] = " \t\r\n";

static void refuse(cursor *c, const char *expected) {
  if (*c->at)
    graph_fail(c->g, c->op, XRT_INVALID_PROGRAM, "expected %s, got '%.40s'", expected, c->at);
  else
    graph_fail(c->g, c->op, XRT_INVALID_PROGRAM, "expected %s, got the end of the text", expected);
  c->at = "";
}

static char peek(cursor *c) {
  c->at += strspn(c->at, blanks);
  return *c->at;
}

static bool accept(cursor *c, char mark) {
  if (peek(c) != mark) return false;
  c->at++;
  return true;
}

static char *take(cursor *c, size_t length) {
  char *word = memcpy(arena_alloc(c->g->arena, length + 1), c->at, length);
  c->at += length;
  return word;
}

// A backslash takes the next character as it is.
static const char *quoted_word(cursor *c) {
  size_t length = 0;
  while (c->at[length] && c->at[length] != '"')
    length += c->at[length] == '\\' && c->at[length + 1] ? 2 : 1;
  char *word = take(c, length), *to = word;
  for (const char *from = word; *from; from++) *to++ = *from == '\\' && from[1] ? *++from : *from;
  *to = '\0';
  if (!accept(c, '"')) refuse(c, "a closing quote");
  return word;
}

// A bare word runs to the next comma or square bracket that is not within round ones.
static const char *next_word(cursor *c) {
  if (accept(c, '"')) return quoted_word(c);
  size_t length = 0;
  for (ptrdiff_t depth = 0; c->at[length] && (depth > 0 || !strchr(",[]", c->at[length])); length++)
    depth += (c->at[length] == '(') - (c->at[length] == ')');
  while (length && strchr(blanks, c->at[length - 1])) length--;
  if (!length) refuse(c, "a value");
  return take(c, length);
}

// The last word may have a comma after it.
static words words_until(cursor *c, char end) {
  words items = {0};
  while (peek(c) && peek(c) != end) {
    if (items.n == GRAPH_MAX_LIST) refuse(c, "a list of at most 65536 items");
    const char *word = next_word(c);
    vec_push(c->g->arena, &items, word);
    if (!accept(c, ',')) break;
  }
  if (peek(c) != end) refuse(c, end ? "a comma or ]" : "a comma");
  return items;
}

static attribute next_attribute(cursor *c) {
  size_t length = strspn(c->at, "abcdefghijklmnopqrstuvwxyz_0123456789");
  if (!length) refuse(c, "the name of an attribute");
  attribute made = {.name = take(c, length)};
  if (!accept(c, '=')) refuse(c, "= after the name of an attribute");
  made.is_list = accept(c, '[');
  if (made.is_list) {
    made.items = words_until(c, ']');
    accept(c, ']');
  } else {
    const char *word = next_word(c);
    vec_push(c->g->arena, &made.items, word);
  }
  return made;
}

attributes graph_parse_attributes(xrt_graph *g, const char *op, const char *source) {
  cursor c = {g, op, source};
  attributes all = {0};
  while (peek(&c)) {
    if (all.n == GRAPH_MAX_LIST) refuse(&c, "at most 65536 attributes");
    attribute made = next_attribute(&c);
    vec_push(g->arena, &all, made);
    if (!accept(&c, ',') && peek(&c)) refuse(&c, "a comma between attributes");
  }
  return all;
}

words graph_parse_list(xrt_graph *g, const char *op, const char *source) {
  return words_until(&(cursor){g, op, source}, '\0');
}

void graph_set(xrt_graph *g, attributes *to, const char *name, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t room = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *word = arena_alloc(g->arena, room);
  va_start(arguments, format);
  vsnprintf(word, room, format, arguments);
  va_end(arguments);
  attribute made = {.name = name};
  vec_push(g->arena, &made.items, word);
  vec_push(g->arena, to, made);
}

void graph_set_list(xrt_graph *g, attributes *to, const char *name, words items) {
  vec_push(g->arena, to, (attribute){name, items, .is_list = true});
}

xrt_dtype graph_dtype_named(const char *name) {
  for (int dtype = DTYPE_FIRST; dtype <= DTYPE_LAST_COMPLEX; dtype++)
    if (strcmp(xrt_dtype_name((xrt_dtype)dtype), name) == 0) return (xrt_dtype)dtype;
  return 0;
}

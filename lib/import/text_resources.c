// dense_resource<name>, whose elements come at the end of the file.
#include "import/text.h"

static bool has_name(const void *use, const void *name) {
  return strcmp(((const resource_use *)use)->name, name) == 0;
}

static uint64_t hash_name(const char *name) { return hash_bytes(0, name, strlen(name)); }

static void add_use(parser *p, resource_use made) {
  resource_use *use = arena_copy(p->tree, &made, sizeof made);
  resource_use *first = table_find(&p->resources, hash_name(use->name), has_name, use->name);
  vec_push(p->tree, &p->resource_uses, use);
  if (first) {
    use->next = first->next;
    first->next = use;
  } else {
    table_insert(&p->resources, hash_name(use->name), use);
  }
}

const mlir_attr *parse_resource_use(parser *p) {
  parser_expect(p, "<");
  resource_use use = {.at = p->at};
  use.name = parser_peek(p) == '"' ? parse_string(p) : token_string(p, parse_word(p));
  parser_expect(p, ">");
  parser_expect(p, ":");
  use.attr = attr_new(p, (mlir_attr){.kind = ATTR_ELEMENTS, .type = parse_type(p)});
  if (use.attr->type->kind == TYPE_TENSOR) add_use(p, use);
  return use.attr;
}

static bool reads_alike(const mlir_type *a, const mlir_type *b) {
  return a->dtype == b->dtype && mlir_element_count(a) == mlir_element_count(b);
}

// The first four bytes of a blob are its alignment. Each use reads it as its own type.
static void parse_blob_of(parser *p, const char *name) {
  enum { ALIGNMENT_DIGITS = 8 };
  const char *start = p->at;
  const resource_use *first = table_find(&p->resources, hash_name(name), has_name, name);
  if (!first || first->attr->data) {
    parser_skip_brackets(p);
    return;
  }
  parse_blob(p, first->attr, ALIGNMENT_DIGITS, p->end);
  for (const resource_use *use = first->next; use && !p->error; use = use->next) {
    if (reads_alike(use->attr->type, first->attr->type)) {
      use->attr->data = first->attr->data;
      use->attr->is_splat = first->attr->is_splat;
    } else if (parser_spend(p, (size_t)(p->at - start) / 16)) { // in words of eight bytes
      p->at = start;
      parse_blob(p, use->attr, ALIGNMENT_DIGITS, p->end);
    }
  }
}

// Entries of the form `name: { ... }` or `name: value`, down to the blobs of the builtin dialect.
// NOLINTNEXTLINE(misc-no-recursion): parser_enter limits it
static void parse_entries(parser *p, const char *close, bool holds_blobs) {
  if (!parser_enter(p)) return;
  for (size_t n = 0; parser_list(p, n, close); n++) {
    const char *name = parser_peek(p) == '"' ? parse_string(p) : token_string(p, parse_word(p));
    parser_expect(p, ":");
    if (parser_accept(p, "{"))
      parse_entries(p, "}", strcmp(name, "builtin") == 0);
    else if (holds_blobs && parser_peek(p) == '"')
      parse_blob_of(p, name);
    else
      parse_bare_attribute(p);
  }
  p->nesting--;
}

void parse_resources(parser *p) {
  if (parser_accept(p, "{-#")) parse_entries(p, "#-}", false);
  vec_each (use, p->resource_uses) {
    if ((*use)->attr->data || p->error) continue;
    p->at = (*use)->at;
    parser_fail(p, XRT_INVALID_PROGRAM, "the file lacks the elements of dense_resource<%.80s>",
                (*use)->name);
  }
}

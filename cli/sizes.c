#include "sizes.h"

#include "report.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int name_length(const char *text) {
  if (isdigit((unsigned char)*text)) return 0;
  int n = 0;
  while (isalnum((unsigned char)text[n]) || text[n] == '_' || text[n] == '.') n++;
  return n;
}

static bool scan_number(const char **at, int64_t *out) {
  if (!isdigit((unsigned char)**at)) return false;
  char *end;
  errno = 0;
  *out = strtoll(*at, &end, 10);
  *at = end;
  return errno == 0;
}

static bool accept(const char **at, char c) {
  *at += strspn(*at, " ");
  if (**at != c) return false;
  ++*at;
  *at += strspn(*at, " ");
  return true;
}

static size_value *find(size_list *list, const char *name, int length) {
  for (size_value *v = list->at; v < list->at + list->count; v++)
    if (v->length == length && memcmp(v->name, name, length) == 0) return v;
  return NULL;
}

bool sizes_parse(const char *text, size_list *out) {
  out->count = 0;
  for (const char *at = text;;) {
    size_value v = {.name = at, .length = name_length(at)};
    at += v.length;
    if (!v.length || !accept(&at, '=') || !scan_number(&at, &v.value)) break;
    if (find(out, v.name, v.length)) return FAIL("--size: %.*s is given twice", v.length, v.name);
    if (out->count == MAX_SYMBOLS) return FAIL("--size: more than %d symbols", MAX_SYMBOLS);
    out->at[out->count++] = v;
    if (!*at) return true;
    if (!accept(&at, ',')) break;
  }
  return FAIL("--size: expected symbols and their values, as in b=7,s=100, got '%s'", text);
}

typedef struct evaluation {
  size_list *list;
  const char *text, *at;
} evaluation;

static bool too_intricate(const evaluation *e) {
  return FAIL("cannot generate an input of size %s; pass .npy inputs", e->text);
}

static bool too_large(const evaluation *e) { return FAIL("--size: %s is too large", e->text); }

static bool evaluate_factor(evaluation *e, int64_t *out) {
  if (scan_number(&e->at, out)) return true;
  int length = name_length(e->at);
  if (!length || e->at[length] == '(') return too_intricate(e);
  size_value *v = find(e->list, e->at, length);
  if (!v)
    return FAIL("the size %.*s needs a value, as in --size %.*s=8", length, e->at, length, e->at);
  v->used = true;
  e->at += length;
  *out = v->value;
  return true;
}

// Multiplies `*product` by the factors of one term.
static bool evaluate_term(evaluation *e, int64_t *product) {
  do {
    int64_t factor;
    if (!evaluate_factor(e, &factor)) return false;
    if (__builtin_mul_overflow(*product, factor, product)) return too_large(e);
  } while (accept(&e->at, '*'));
  return true;
}

static bool evaluate_sum(evaluation *e, int64_t *sum) {
  for (*sum = 0; *e->at;) {
    int64_t term = accept(&e->at, '-') ? -1 : 1;
    if (term > 0 && e->at != e->text && !accept(&e->at, '+')) return too_intricate(e);
    if (!evaluate_term(e, &term)) return false;
    if (__builtin_add_overflow(*sum, term, sum)) return too_large(e);
  }
  return *sum >= 0 || FAIL("--size: expected %s to be at least 0, got %" PRId64, e->text, *sum);
}

bool sizes_evaluate(size_list *list, const xrt_tensor_type *type, int64_t *dims) {
  for (size_t i = 0; i < type->rank; i++) {
    evaluation e = {list, type->sizes[i], type->sizes[i]};
    if (!evaluate_sum(&e, &dims[i])) return false;
  }
  return true;
}

bool sizes_check_used(const size_list *list) {
  for (const size_value *v = list->at; v < list->at + list->count; v++)
    if (!v->used) return FAIL("--size: no argument has a size called %.*s", v->length, v->name);
  return true;
}

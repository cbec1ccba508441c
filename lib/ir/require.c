#include "ir/require.h"

#include "ir/intern.h"
#include "ir/print.h"

#include <stdio.h>

enum { PHRASE_BYTES = 256 };

// Requirements

bool ir_check_is_proven(const ir_check *check) {
  return expr_proves_nonnegative(check->value) &&
         (!check->exact || expr_proves_nonnegative(expr_scale(check->value, -1)));
}

static bool is_refuted(ir_builder *b, const ir_check *check) {
  const expr *zero = ir_int(b, 0);
  return expr_proves_lt(check->value, zero) || (check->exact && expr_proves_lt(zero, check->value));
}

const char *ir_check_message(ir_builder *b, const ir_check *check) {
  text t = {.arena = &b->graph->arena};
  for (const char *c = check->message; *c; c++) {
    if (c[0] == '{' && c[1] >= '0' && c[1] <= '9' && c[2] == '}' &&
        (size_t)(c[1] - '0') < check->shown.n) {
      expr_print(&t, check->shown.at[c[1] - '0']);
      c += 2;
    } else {
      text_add(&t, "%c", *c);
    }
  }
  return text_string(&t);
}

typedef struct check_key {
  const ir_region *region;
  const expr *value;
  bool exact;
} check_key;

static bool same_check(const void *member, const void *probe) {
  const check_key *a = member, *c = probe;
  return a->region == c->region && a->value == c->value && a->exact == c->exact;
}

static uint64_t hash_check(check_key key) { return hash_mix((uintptr_t)key.region, key.value->id); }

static bool is_recorded(const ir_builder *b, check_key key) {
  return table_find(&b->checked, hash_check(key), same_check, &key) != NULL;
}

// The last late size that a check mentions, if the open region defines it.
static ir_late *awaited_by(ir_builder *b, const ir_check *check) {
  uint32_t number = ir_check_late(check);
  ir_late *late = number ? &b->graph->late_sizes.at[number - 1] : NULL;
  if (!late) return NULL;
  const ir_region *home = late->definition->home;
  return (home ? home->depth : 0) == b->region->depth ? late : NULL;
}

void ir_record_check(ir_builder *b, ir_check check) {
  arena *a = &b->graph->arena;
  check_key key = {b->region, check.value, check.exact};
  if (is_recorded(b, key)) return;
  if (check.exact && is_recorded(b, (check_key){b->region, expr_scale(check.value, -1), true}))
    return;
  table_insert(&b->checked, hash_check(key), arena_copy(a, &key, sizeof key));
  check.shown.at = arena_copy(a, check.shown.at, check.shown.n * sizeof *check.shown.at);
  check.shown.capacity = check.shown.n;
  ir_late *late = awaited_by(b, &check);
  ir_checks *checks = late ? &late->checks : &b->region->checks;
  vec_push(a, checks, check);
  if (!late && b->region->depth > 0) b->home = b->region;
}

static bool is_settled(ir_builder *b, const ir_check *check) {
  return b->trusted || ir_failed(b) || ir_check_is_proven(check);
}

void ir_require(ir_builder *b, ir_check check) {
  if (is_settled(b, &check)) return;
  if (is_refuted(b, &check)) {
    ir_fail(b, XRT_INVALID_PROGRAM, "%s", ir_check_message(b, &check));
    return;
  }
  check.message = arena_format(&b->graph->arena, "%s%s", ir_place(b), check.message);
  ir_record_check(b, check);
}

static void require_relation(ir_builder *b, const expr *a, const expr *c, bool exact,
                             const char *what, va_list arguments) {
  if (a == c || b->trusted) return;
  const expr *shown[] = {c, a};
  ir_check check = {.value = expr_sub(a, c), .exact = exact, .shown = {shown, 2, 2}};
  if (is_settled(b, &check)) return;
  char subject[PHRASE_BYTES], message[2 * PHRASE_BYTES];
  vsnprintf(subject, sizeof subject, what, arguments);
  snprintf(message, sizeof message, "expected %s to be %s{0}, got {1}", subject,
           exact ? "" : "at least ");
  check.message = message;
  ir_require(b, check);
}

void ir_require_at_least(ir_builder *b, const expr *a, const expr *c, const char *what, ...) {
  va_list arguments;
  va_start(arguments, what);
  require_relation(b, a, c, false, what, arguments);
  va_end(arguments);
}

void ir_require_equal(ir_builder *b, const expr *a, const expr *c, const char *what, ...) {
  va_list arguments;
  va_start(arguments, what);
  require_relation(b, a, c, true, what, arguments);
  va_end(arguments);
}

void ir_require_unless_empty(ir_builder *b, const expr *count, const expr *value,
                             const ir_sizes *shown, const char *message, ...) {
  ir_sizes sizes = *shown;
  ir_check check = {.value = value, .shown = {.at = sizes.at, .n = (size_t)sizes.n}};
  if (expr_is(count, 0) || is_settled(b, &check)) return;
  if (!expr_proves_lt(ir_int(b, 0), count)) check.value = expr_max(value, expr_scale(count, -1));
  char whole[PHRASE_BYTES];
  va_list arguments;
  va_start(arguments, message);
  vsnprintf(whole, sizeof whole, message, arguments);
  va_end(arguments);
  check.message = whole;
  ir_require(b, check);
}

// Operands

#define REFUSE(b, ...) (ir_fail(b, XRT_INVALID_PROGRAM, __VA_ARGS__), false)

static const char *describe(ir_builder *b, const ir_type *type) {
  return ir_type_string(b->graph, type);
}

bool expect_dtype(ir_builder *b, xrt_dtype dtype) {
  if (ir_failed(b)) return false;
  return ((int)dtype >= DTYPE_FIRST && (int)dtype <= DTYPE_LAST) ||
         REFUSE(b, "expected an element type, got the number %d", (int)dtype);
}

bool expect_tensor(ir_builder *b, const ir_node *x, const char *what) {
  if (ir_failed(b)) return false;
  return !ir_is_tuple(x) ||
         REFUSE(b, "expected %s to be a tensor, got %s", what, describe(b, x->type));
}

bool expect_tensors(ir_builder *b, const ir_node *const *xs, size_t n, const char *what) {
  for (size_t i = 0; i < n; i++) expect_tensor(b, xs[i], what);
  return !ir_failed(b);
}

static const char *class_name(unsigned classes) {
  switch (classes) {
  case CLASS_FLOAT: return "floating-point";
  case CLASS_INTEGER: return "integer";
  case CLASS_BITS: return "boolean or integer";
  default: return "integer or floating-point";
  }
}

bool expect_class(ir_builder *b, xrt_dtype dtype, unsigned classes, const char *what) {
  if (!expect_dtype(b, dtype)) return false;
  return dtype_is(dtype, classes) || REFUSE(b, "expected %s to have %s elements, got %s", what,
                                            class_name(classes), dtype_of(dtype)->name);
}

bool expect_element(ir_builder *b, const ir_node *x, xrt_dtype dtype, const char *what) {
  if (!expect_tensor(b, x, what)) return false;
  return ir_dtype(x) == dtype || REFUSE(b, "expected %s to have %s elements, got %s", what,
                                        dtype_of(dtype)->name, describe(b, x->type));
}

bool expect_rank(ir_builder *b, const ir_node *x, int rank, const char *what) {
  if (!expect_tensor(b, x, what)) return false;
  return ir_rank(x) == rank ||
         REFUSE(b, "expected %s to have rank %d, got %s", what, rank, describe(b, x->type));
}

bool expect_scalar(ir_builder *b, const ir_node *x, xrt_dtype dtype, const char *what) {
  return expect_element(b, x, dtype, what) && expect_rank(b, x, 0, what);
}

bool expect_length(ir_builder *b, int length, int expected, const char *what) {
  if (ir_failed(b)) return false;
  return length == expected || REFUSE(b, "expected %d %s, got %d", expected, what, length);
}

bool expect_axis(ir_builder *b, int axis, int rank) {
  if (ir_failed(b)) return false;
  return (axis >= 0 && axis < rank) ||
         REFUSE(b, "expected an axis of a tensor of rank %d, got %d", rank, axis);
}

bool expect_axes(ir_builder *b, const ir_axes *axes, int rank, const char *what) {
  if (ir_failed(b)) return false;
  if (axes->n < 0 || axes->n > rank)
    return REFUSE(b, "expected at most %d %s, got %d", rank, what, axes->n);
  for (int k = 0; k < axes->n; k++) {
    if (axes->at[k] < 0 || axes->at[k] >= rank)
      return REFUSE(b, "expected the %s to lie in 0 to %d, got %d", what, rank - 1, axes->at[k]);
    if (ir_axes_find(axes, axes->at[k]) != k)
      return REFUSE(b, "expected distinct %s, got %d twice", what, axes->at[k]);
  }
  return true;
}

bool expect_types(ir_builder *b, ir_nodes nodes, const ir_type *const *types, size_t n,
                  const char *what) {
  if (ir_failed(b)) return false;
  if (nodes.n != n) return REFUSE(b, "expected %zu %s, got %zu", n, what, nodes.n);
  for (size_t i = 0; i < n; i++)
    if (nodes.at[i]->type != types[i])
      return REFUSE(b, "expected number %zu of the %s to be %s, got %s", i, what,
                    describe(b, types[i]), describe(b, nodes.at[i]->type));
  return true;
}

bool expect_combiner(ir_builder *b, const ir_region *region, const ir_node *const *xs, size_t n) {
  const ir_type **types = arena_new(&b->graph->arena, const ir_type *, 2 * n);
  for (size_t i = 0; i < n; i++) types[i] = types[n + i] = ir_scalar_type(b, ir_dtype(xs[i]));
  return expect_types(b, region->parameters, types, 2 * n, "parameters of the region") &&
         expect_types(b, region->results, types, n, "results of the region");
}

// Shapes

const expr *ir_plainer_size(const expr *a, const expr *c) {
  return expr_is_constant(c) && !expr_is_constant(a) ? c : a;
}

const ir_node *ir_conform(ir_builder *b, const ir_node *x, const ir_sizes *dims, const char *what) {
  if (!expect_rank(b, x, dims->n, what)) return b->poison;
  if (ir_sizes_equal(&x->type->dims, dims)) return x;
  for (int k = 0; k < dims->n; k++)
    ir_require_equal(b, ir_dim(x, k), dims->at[k], "%s dimension %d", what, k);
  if (ir_failed(b)) return b->poison;
  ir_attrs attr = {.starts = ir_sizes_repeat(ir_int(b, 0), dims->n),
                   .strides = ir_sizes_repeat(ir_int(b, 1), dims->n)};
  const ir_type *type = ir_tensor(b, ir_dtype(x), dims);
  return ir_make(b, (ir_node){.op = OP_SLICE, .type = type, .n_in = 1, .in = &x, .attr = &attr});
}

bool ir_unify(ir_builder *b, const ir_node **xs, size_t n, const char *what) {
  if (n == 0) return REFUSE(b, "expected at least one %s, got none", what);
  ir_sizes dims = xs[0]->type->dims;
  for (size_t i = 0; i < n; i++) {
    if (!expect_rank(b, xs[i], dims.n, what)) return false;
    for (int k = 0; k < dims.n; k++) dims.at[k] = ir_plainer_size(dims.at[k], ir_dim(xs[i], k));
  }
  for (size_t i = 0; i < n; i++) xs[i] = ir_conform(b, xs[i], &dims, what);
  return !ir_failed(b);
}

void ir_append(ir_builder *b, ir_nodes *list, const ir_node *const *xs, size_t n) {
  for (size_t i = 0; i < n; i++) vec_push(&b->graph->arena, list, xs[i]);
}

const ir_type *ir_tuple_of(ir_builder *b, const ir_node *const *xs, size_t n) {
  const ir_type **parts = arena_new(&b->graph->arena, const ir_type *, n);
  for (size_t i = 0; i < n; i++) parts[i] = xs[i]->type;
  return intern_tuple(b->graph, parts, n);
}

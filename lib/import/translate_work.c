// Holds a program to IMPORT_MAX_WORK. Inlining can multiply its size, even where interning keeps
// the graph small.
#include "import/translate.h"

#include <string.h>

bool spend_work(translator *t, size_t work) {
  t->work += work;
  if (t->work > IMPORT_MAX_WORK)
    ir_fail(t->b, XRT_UNSUPPORTED,
            "with its calls inlined, the program has more than %d ops and operands",
            IMPORT_MAX_WORK);
  return !ir_failed(t->b);
}

size_t attribute_work(const mlir_op *op) {
  size_t bytes = 4 * op->attributes.items.n;
  vec_each (item, op->attributes.items)
    if (mlir_string(item->value)) bytes += mlir_string_size(item->value);
  return bytes / BYTES_PER_WORK;
}

// Forecasting. It errs low, and leaves the rest to be found as the work is spent.

typedef struct forecast {
  const translator *t;
  table work; // by function
  int depth;
} forecast;

static const char *callee_of(const mlir_op *op) {
  if (strcmp(op->name, "func.call") == 0) return mlir_string(mlir_find(&op->attributes, "callee"));
  if (strcmp(op->name, "stablehlo.composite") != 0) return NULL;
  return mlir_string(mlir_find(&op->attributes, "decomposition"));
}

static int64_t region_work(forecast *f, const mlir_region *region);

// NOLINTBEGIN(misc-no-recursion): at most IMPORT_MAX_DEPTH deep
static int64_t function_work(forecast *f, const mlir_op *function) {
  if (!function || function->regions.n != 1) return 0;
  int64_t *work = table_get(&f->work, (uintptr_t)function);
  if (work) return *work;
  work = arena_new(f->work.arena, int64_t, 1); // a call of itself finds this 0
  table_put(&f->work, (uintptr_t)function, work);
  return *work = region_work(f, &function->regions.at[0]);
}

// Of a case, only one branch may be read.
static int64_t op_work(forecast *f, const mlir_op *op) {
  bool is_case = op->regions.n && strcmp(op->name, "stablehlo.case") == 0;
  int64_t inner = is_case ? INT32_MAX : 0;
  vec_each (region, op->regions) {
    int64_t work = region_work(f, region);
    inner = is_case ? min_i64(inner, work) : inner + work;
  }
  int64_t own = (int64_t)(1 + op->operands.n + attribute_work(op));
  return own + inner + function_work(f, function_named(f->t, callee_of(op)));
}

static int64_t region_work(forecast *f, const mlir_region *region) {
  if (f->depth == IMPORT_MAX_DEPTH) return 0;
  int64_t work = 0;
  f->depth++;
  vec_each (op, region->ops) work = min_i64(work + op_work(f, *op), INT32_MAX);
  f->depth--;
  return work;
}
// NOLINTEND(misc-no-recursion)

bool expect_affordable(translator *t, const mlir_op *function) {
  int64_t work = function_work(&(forecast){t, .work = {.arena = t->arena}}, function);
  return spend_work(t, work > IMPORT_MAX_WORK ? (size_t)work : 0);
}

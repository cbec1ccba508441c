// Reads and checks what an op says of itself: its attributes, and its operands that hold sizes.
#include "import/translate.h"

#include <string.h>

static void refuse(site *s, const mlir_attr *attr, const char *name, const char *expected) {
  if (attr)
    ir_fail(s->b, XRT_INVALID_PROGRAM, "expected %s to be %s", name, expected);
  else
    ir_fail(s->b, XRT_INVALID_PROGRAM, "the attribute %s is missing", name);
}

int64_t read_integer(site *s, const mlir_attr *from, const char *name, int64_t absent) {
  const mlir_attr *attr = mlir_find(from, name);
  if (attr && attr->kind == ATTR_INTEGER) return attr->integer;
  if (!attr && absent != REQUIRED) return absent;
  refuse(s, attr, name, "an integer");
  return 0;
}

int read_axis(site *s, const mlir_attr *from, const char *name, int limit, int64_t absent) {
  int64_t axis = read_integer(s, from, name, absent);
  if (axis >= 0 && axis < limit) return (int)axis;
  ir_fail(s->b, XRT_INVALID_PROGRAM, "expected %s to be at least 0 and below %d, got %lld", name,
          limit, (long long)axis);
  return 0;
}

ir_sizes read_sizes(site *s, const char *name, int n, int64_t absent) {
  const mlir_attr *attr = mlir_find(s->attributes, name);
  int64_t values[IR_LIST_CAPACITY];
  int count = mlir_integers(attr, values, IR_LIST_CAPACITY);
  ir_sizes sizes = ir_sizes_repeat(ir_int(s->b, absent == REQUIRED ? 1 : absent), n);
  if (count == n)
    for (int k = 0; k < n; k++) sizes.at[k] = ir_int(s->b, values[k]);
  else if (absent == REQUIRED || (attr && count != 0))
    refuse(s, attr, name, arena_format(s->t->arena, "%d integers", n));
  return sizes;
}

ir_axes read_axes(site *s, const mlir_attr *from, const char *name) {
  const mlir_attr *attr = mlir_find(from, name);
  int64_t values[IR_MAX_RANK];
  int count = attr ? mlir_integers(attr, values, IR_MAX_RANK) : 0;
  if (count < 0) refuse(s, attr, name, "a list of dimensions");
  ir_axes axes = {0};
  for (int k = 0; k < count; k++) {
    if (values[k] >= 0 && values[k] < IR_MAX_RANK)
      axes.at[axes.n++] = (int8_t)values[k];
    else
      ir_fail(s->b, XRT_INVALID_PROGRAM, "expected %s to hold dimensions, got %lld", name,
              (long long)values[k]);
  }
  return axes;
}

const mlir_attr *read_dictionary(site *s, const char *name) {
  const mlir_attr *attr = mlir_find(s->attributes, name);
  if (!attr || attr->kind != ATTR_DICTIONARY) refuse(s, attr, name, "a set of named fields");
  return attr;
}

int read_choice(site *s, const char *name, const char *const *names) {
  const mlir_attr *attr = mlir_find(s->attributes, name);
  const char *given = mlir_string(attr);
  text all = {.arena = s->t->arena};
  for (int i = 0; names[i]; i++) {
    if (given && strcmp(given, names[i]) == 0) return i;
    text_add(&all, "%s%s", i == 0 ? "" : names[i + 1] ? ", " : " or ", names[i]);
  }
  refuse(s, attr, name, text_string(&all));
  return 0;
}

const expr *size_in_shape(translator *t, mlir_value shape, int rank, int axis) {
  const ir_node *x = t->values[shape.id].n == 1 ? t->values[shape.id].at[0] : NULL;
  if (!x || !dtype_is(ir_dtype(x), CLASS_INTEGER) || !expr_is(x->type->count, rank)) return NULL;
  return sizes_commit(&t->sizes, sizes_read(&t->sizes, x, axis));
}

const expr *result_size(site *s, size_t result, int axis) {
  const mlir_type *type = s->declared[result];
  if (type->dims[axis] != MLIR_DYNAMIC) return ir_int(s->b, type->dims[axis]);
  mlir_values operands = s->op->operands;
  const expr *size = NULL;
  if (mlir_find(s->attributes, "indices_of_shape_operands") && operands.n >= s->n_out)
    size = size_in_shape(s->t, operands.at[operands.n - s->n_out + result], type->rank, axis);
  if (size) return size;
  ir_fail(s->b, XRT_INVALID_PROGRAM, "expected result dimension %d to be static", axis);
  return ir_int(s->b, 0);
}

const ir_node *blank_result(site *s, size_t result) {
  ir_sizes dims = {.n = s->declared[result]->rank};
  for (int k = 0; k < dims.n; k++) dims.at[k] = result_size(s, result, k);
  return ir_splat(s->b, ir_tensor(s->b, s->declared[result]->dtype, &dims), 0);
}

ir_sizes declared_dims(site *s) {
  const mlir_type *type = s->declared[0];
  ir_sizes dims = {.n = type->rank};
  for (int k = 0; k < dims.n; k++) {
    if (type->dims[k] == MLIR_DYNAMIC)
      ir_fail(s->b, XRT_INVALID_PROGRAM, "expected result dimension %d to be static", k);
    dims.at[k] = ir_int(s->b, type->dims[k]);
  }
  return dims;
}

ir_sizes peek_operand_sizes(site *s, size_t operand, int n) {
  const ir_node *x = s->in[operand];
  if (expect_class(s->b, ir_dtype(x), CLASS_INTEGER, "a tensor of sizes") &&
      !expr_is(x->type->count, n))
    ir_fail(s->b, XRT_INVALID_PROGRAM, "expected operand %zu to hold %d sizes, got %s", operand, n,
            expr_string(x->type->count));
  ir_sizes sizes = {.n = n};
  for (int k = 0; k < n; k++) sizes.at[k] = sizes_read(&s->t->sizes, x, k);
  return sizes;
}

ir_sizes operand_sizes(site *s, size_t operand, int n) {
  ir_sizes sizes = peek_operand_sizes(s, operand, n);
  for (int k = 0; k < n; k++) sizes.at[k] = sizes_commit(&s->t->sizes, sizes.at[k]);
  return sizes;
}

const expr *spelled_like(site *s, const expr *size, const expr *like) {
  return !expr_is_constant(size) && symbols_prove_equal(&s->t->symbols, size, like) ? like : size;
}

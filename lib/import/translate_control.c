// Calls, loops, branches, tuples and assertions.
#include "import/translate.h"

#include <string.h>

static ir_nodes operands(const site *s) { return (ir_nodes){s->in, s->n_in, s->n_in}; }

static void give(site *s, ir_nodes results) {
  if (!expect_length(s->b, (int)results.n, (int)s->n_out, "results")) return;
  for (size_t i = 0; i < results.n; i++) s->out[i] = results.at[i];
}

// Tuples are flat already, and a sharding is noted as that of any other op is.
void pass_operands_on(site *s) { give(s, operands(s)); }
void ignore_operands(site *s) { give(s, (ir_nodes){0}); }

static void get_tuple_element(site *s) {
  const mlir_type *tuple = s->op->operands.n == 1 ? s->op->operands.at[0].type : NULL;
  if (!tuple || tuple->kind != TYPE_TUPLE) {
    ir_fail(s->b, XRT_INVALID_PROGRAM, "expected one operand, a tuple");
    return;
  }
  int index = read_axis(s, s->attributes, "index", (int)tuple->parts.n, REQUIRED);
  if (ir_failed(s->b)) return;
  const ir_node **first = s->in;
  for (int k = 0; k < index; k++) first += flat_count(tuple->parts.at[k]);
  give(s, (ir_nodes){.at = first, .n = flat_count(tuple->parts.at[index])});
}

static void barrier(site *s) {
  if (!expect_length(s->b, (int)s->n_out, (int)s->n_in, "results") || s->n_in == 0) return;
  const ir_node *tuple = ir_barrier(s->b, s->in, s->n_in);
  for (size_t i = 0; i < s->n_out; i++) s->out[i] = ir_get(s->b, tuple, i);
}

const ir_node *new_token(ir_builder *b) {
  return ir_splat(b, ir_tensor(b, XRT_BOOL, &(ir_sizes){1, {ir_int(b, 0)}}), 0);
}

static const ir_node *token(site *s) { return new_token(s->b); }

// Calls

static void call_named_by(site *s, const char *attribute) {
  const mlir_op *function = find_function(s->t, mlir_string(mlir_find(s->attributes, attribute)));
  if (function) give(s, inline_function(s->t, function, operands(s)));
}

static void call(site *s) { call_named_by(s, "callee"); }

// A composite means its decomposition. Only a few are worth knowing by name.
static void composite(site *s) {
  static const char *const native[] = {"chlo.erf", "chlo.tan", "chlo.top_k", "xrt.fma"};
  const char *name = mlir_string(mlir_find(s->attributes, "name"));
  for (size_t i = 0; name && i < COUNT_OF(native); i++) {
    if (strcmp(name, native[i]) != 0) continue;
    s->attributes = mlir_find(s->attributes, "composite_attributes");
    apply_rule(s, find_rule(s->t, name));
    return;
  }
  call_named_by(s, "decomposition");
}

static void custom_call(site *s) {
  const char *target = mlir_string(mlir_find(s->attributes, "call_target_name"));
  if (!target) {
    ir_fail(s->b, XRT_INVALID_PROGRAM, "the attribute call_target_name is missing");
    return;
  }
  const op_rule *rule = find_rule(s->t, arena_format(s->t->arena, "@%.100s", target));
  if (!rule) {
    call_host(s, target);
    return;
  }
  // The last operands may only spell out the results' shapes, which follow from the others.
  size_t n_shapes = leaves_of(s->t, s->op->results).n;
  if (mlir_find(s->attributes, "indices_of_shape_operands") && s->n_in >= n_shapes)
    s->n_in -= n_shapes;
  s->b->location.op = rule->name + 1;
  apply_rule(s, rule);
}

static void shape_assertion(site *s) {
  sizes_reader *r = &s->t->sizes;
  const char *message = mlir_string(mlir_find(s->attributes, "error_message"));
  if (s->n_in == 0) ir_fail(s->b, XRT_INVALID_PROGRAM, "expected a condition, got no operands");
  if (!expect_length(s->b, (int)s->n_out, 0, "results") ||
      !expect_scalar(s->b, s->in[0], XRT_BOOL, "the condition"))
    return;
  const ir_node *test = s->in[0];
  ir_check check = {.message = message ? message : "the sizes are not what the program needs"};
  check.exact = test->op == OP_EQ && dtype_is(ir_dtype(test->in[0]), CLASS_INTEGER);
  check.value = sizes_read(r, check.exact ? test->in[0] : test, 0);
  if (check.exact) check.value = expr_sub(check.value, sizes_read(r, test->in[1], 0));
  check.value = sizes_commit(r, check.value);
  for (size_t i = 1; i < s->n_in; i++)
    vec_push(s->t->arena, &check.shown, operand_sizes(s, i, 1).at[0]);
  ir_require(s->b, check);
}

// Loops and branches

// Requires `x` to have a type that the graph fixes once for every way through the op.
static const ir_node *hold_to(site *s, const ir_node *x, const ir_type *type, const char *what,
                              size_t index) {
  if (x->type == type) return x;
  const char *name = arena_format(s->t->arena, "%s %zu", what, index);
  if (!expect_element(s->b, x, type->dtype, name) || !expect_rank(s->b, x, type->dims.n, name))
    return s->b->poison;
  for (int k = 0; k < type->dims.n; k++) {
    const expr *size = type->dims.at[k];
    if (expr_proves_lt(ir_dim(x, k), size) || expr_proves_lt(size, ir_dim(x, k)))
      return ir_fail(s->b, XRT_UNSUPPORTED,
                     "%s changes shape, which is not supported: dimension %d is %s, and then %s",
                     name, k, expr_string(size), expr_string(ir_dim(x, k)));
  }
  name = arena_format(s->t->arena, "%s, whose shape may not change, in", name);
  return ir_conform(s->b, x, &type->dims, name);
}

// For each flattened carry, whether the body may change it. The others need no parameter, so what
// is known of them outside the loop holds inside and after it.
static bool *find_changing_carries(site *s, const mlir_region *body) {
  bool *changes = arena_new(s->t->arena, bool, s->n_in);
  mlir_values returned = body->ops.n ? body->ops.at[body->ops.n - 1]->operands : (mlir_values){0};
  size_t flat = 0;
  size_t flat_returned = 0;
  for (size_t i = 0; i < body->parameters.n; i++) {
    mlir_value carry = body->parameters.at[i];
    bool is_kept = i < returned.n && returned.at[i].id == carry.id && flat == flat_returned;
    if (i < returned.n) flat_returned += flat_count(returned.at[i].type);
    for (size_t k = flat_count(carry.type); k > 0 && flat < s->n_in; k--)
      changes[flat++] = !is_kept;
  }
  return changes;
}

// Opens a region, and builds the test or the body in it.
static ir_nodes open_loop_region(site *s, const mlir_region *region, const bool *changes) {
  ir_open(s->b);
  ir_nodes carries = new_nodes(s->t, s->n_in);
  for (size_t i = 0; i < s->n_in; i++)
    carries.at[i] = changes[i] ? ir_parameter(s->b, s->in[i]->type) : s->in[i];
  return inline_region(s->t, region, carries);
}

static void loop(site *s) {
  const mlir_region *source = region_of(s, 1);
  if (!source || !expect_length(s->b, (int)s->n_out, (int)s->n_in, "results")) return;
  const bool *changes = find_changing_carries(s, source);
  ir_nodes go_on = open_loop_region(s, region_of(s, 0), changes);
  const ir_region *test = ir_close(s->b, go_on.at, go_on.n);

  ir_nodes returned = open_loop_region(s, source, changes);
  ir_nodes inits = {0};
  ir_nodes nexts = {0};
  expect_length(s->b, (int)returned.n, (int)s->n_in, "results of the body");
  for (size_t i = 0; i < s->n_in && !ir_failed(s->b); i++) {
    if (!changes[i]) continue;
    vec_push(s->t->arena, &inits, s->in[i]);
    vec_push(s->t->arena, &nexts, hold_to(s, returned.at[i], s->in[i]->type, "carry", i));
  }
  const ir_region *body = ir_close(s->b, nexts.at, nexts.n);

  bool runs = inits.n || test->effects.n || body->effects.n;
  const ir_node *last = runs ? ir_while(s->b, inits.at, inits.n, test, body) : s->b->poison;
  for (size_t i = 0, k = 0; i < s->n_out; i++)
    s->out[i] = changes[i] ? ir_get(s->b, last, k++) : s->in[i];
}

static void branch_by(site *s, const ir_node *index) {
  size_t n = s->op->regions.n;
  const ir_region **branches = arena_new(s->t->arena, const ir_region *, n);
  for (size_t k = 0; k < n; k++) {
    ir_open(s->b);
    ir_nodes results = inline_region(s->t, region_of(s, k), new_nodes(s->t, 0));
    expect_length(s->b, (int)results.n, (int)s->n_out, "results of a branch");
    for (size_t i = 0; k > 0 && i < results.n && !ir_failed(s->b); i++)
      results.at[i] = hold_to(s, results.at[i], branches[0]->results.at[i]->type, "result", i);
    branches[k] = ir_close(s->b, results.at, results.n);
  }
  const ir_node *tuple = ir_case(s->b, index, branches, n);
  for (size_t i = 0; i < s->n_out; i++) s->out[i] = ir_get(s->b, tuple, i);
}

// A module for several platforms branches on a constant, and the branches of the others may call
// what XRT lacks. So only the one that is taken is read. Out of range, that is the last.
static void branch_by_index(site *s) {
  size_t n = s->op->regions.n;
  scalar index = 0;
  if (!expect_scalar(s->b, s->in[0], XRT_I32, "the index")) return;
  if (n && ir_is_splat(s->in[0], &index))
    give(s, inline_region(s->t, region_of(s, index < n ? index : n - 1), new_nodes(s->t, 0)));
  else
    branch_by(s, s->in[0]);
}

static void branch_by_test(site *s) {
  if (expect_scalar(s->b, s->in[0], XRT_BOOL, "the condition") &&
      expect_length(s->b, (int)s->op->regions.n, 2, "regions"))
    branch_by(s, ir_convert(s->b, ir_unary(s->b, OP_NOT, s->in[0]), XRT_I32));
}

const op_rule control_rules[] = {
    {"func.call", ANY_COUNT, .to_nodes = call, .on_complex = COMPLEX_FLAT},
    {"composite", ANY_COUNT, .to_nodes = composite, .on_complex = COMPLEX_FLAT},
    {"custom_call", ANY_COUNT, .to_nodes = custom_call, .on_complex = COMPLEX_FLAT},
    {"@shape_assertion", ANY_COUNT, .to_nodes = shape_assertion},
    {"while", ANY_COUNT, .to_nodes = loop, .on_complex = COMPLEX_FLAT},
    {"case", 1, .to_nodes = branch_by_index, .on_complex = COMPLEX_FLAT},
    {"if", 1, .to_nodes = branch_by_test, .on_complex = COMPLEX_FLAT},
    {"optimization_barrier", ANY_COUNT, .to_nodes = barrier, .on_complex = COMPLEX_FLAT},
    {"create_token", 0, .to_node = token},
    {"after_all", ANY_COUNT, .to_node = token},
    {"tuple", ANY_COUNT, .to_nodes = pass_operands_on, .on_complex = COMPLEX_FLAT},
    {"get_tuple_element", ANY_COUNT, .to_nodes = get_tuple_element, .on_complex = COMPLEX_FLAT},
    {"@Sharding", ANY_COUNT, .to_nodes = pass_operands_on, .on_complex = COMPLEX_FLAT},
    {"sdy.sharding_constraint", ANY_COUNT, .to_nodes = pass_operands_on,
     .on_complex = COMPLEX_FLAT},
    {"sdy.reshard", ANY_COUNT, .to_nodes = pass_operands_on, .on_complex = COMPLEX_FLAT},
    {"sdy.sharding_group", ANY_COUNT, .to_nodes = ignore_operands, .on_complex = COMPLEX_FLAT},
    {"builtin.unrealized_conversion_cast", ANY_COUNT, .to_nodes = pass_operands_on,
     .on_complex = COMPLEX_FLAT},
    {0},
};

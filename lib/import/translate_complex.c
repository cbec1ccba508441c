// Applies rules to complex tensors, and has the rules for the ops whose formulas differ on them.
#include "import/translate.h"

complex_node operand_pair(const site *s, size_t index) {
  return (complex_node){s->in[index], s->in_imaginary ? s->in_imaginary[index] : NULL};
}

bool result_is_complex(const site *s, size_t index) {
  return s->out_imaginary && s->out_imaginary[index];
}

void give_pair(site *s, size_t index, complex_node z) {
  s->out[index] = z.re;
  if (result_is_complex(s, index))
    s->out_imaginary[index] = complex_imaginary(s->b, z);
  else if (z.im)
    ir_fail(s->b, XRT_INVALID_PROGRAM, "expected the result to be real, got a complex one");
}

// The forms

// The same site, with one entry for each complex value in place of two.
static site pair_up(const site *flat) {
  site s = *flat;
  arena *a = s.t->arena;
  s.has_flat_complex = false;
  s.in = new_nodes(s.t, flat->n_in).at;
  s.out = new_nodes(s.t, flat->n_out).at;
  s.in_imaginary = arena_new(a, const ir_node *, flat->n_in);
  s.out_imaginary = arena_new(a, const ir_node *, flat->n_out);
  s.declared = arena_new(a, const mlir_type *, flat->n_out);
  mlir_types types = leaves_of(s.t, s.op->operands);
  s.n_in = 0;
  for (size_t at = 0; s.n_in < types.n && at < flat->n_in; s.n_in++) {
    s.in[s.n_in] = flat->in[at++];
    s.in_imaginary[s.n_in] = is_complex(types.at[s.n_in]) ? flat->in[at++] : NULL;
  }
  types = leaves_of(s.t, s.op->results);
  s.n_out = types.n;
  for (size_t i = 0, at = 0; i < types.n; at += flat_count(types.at[i++])) {
    s.declared[i] = flat->declared[at];
    s.out_imaginary[i] = is_complex(types.at[i]) ? s.b->poison : NULL;
  }
  return s;
}

// What a rule of one result makes of some real operands. It is free to overwrite them.
static const ir_node *apply_to(const site *s, const op_rule *rule, const ir_node **in) {
  const ir_node *result = s->b->poison;
  site real = *s;
  real.in = in;
  real.out = &result;
  real.in_imaginary = real.out_imaginary = NULL;
  apply_rule(&real, rule);
  return result;
}

// The operands that are not complex are predicates, indices and sizes, which both parts share.
static void apply_by_part(site *s, const op_rule *rule) {
  const ir_node **imaginary = new_nodes(s->t, s->n_in).at;
  bool has_complex = false;
  for (size_t i = 0; i < s->n_in; i++) {
    has_complex |= s->in_imaginary[i] != NULL;
    imaginary[i] = s->in_imaginary[i] ? s->in_imaginary[i] : s->in[i];
    if (!s->in_imaginary[i] && dtype_is(ir_dtype(s->in[i]), CLASS_FLOAT))
      ir_fail(s->b, XRT_INVALID_PROGRAM, "expected operand %zu to be complex, got a real one", i);
  }
  if (!has_complex) ir_fail(s->b, XRT_INVALID_PROGRAM, "expected a complex operand, got none");
  const ir_node *re = apply_to(s, rule, s->in);
  give_pair(s, 0, (complex_node){re, apply_to(s, rule, imaginary)});
}

// NULL if either part is.
static const ir_node *product(const site *s, const op_rule *rule, const ir_node *x,
                              const ir_node *y) {
  if (!x || !y) return NULL;
  const ir_node **in = arena_copy(s->t->arena, s->in, s->n_in * sizeof *s->in);
  in[0] = x;
  in[1] = y;
  return apply_to(s, rule, in);
}

static void apply_bilinear(site *s, const op_rule *rule) {
  if (!expect_length(s->b, (int)s->n_in, rule->operands, "operands")) return;
  complex_node x = operand_pair(s, 0), y = operand_pair(s, 1);
  complex_node z = COMPLEX_EACH(x, part, product(s, rule, part, y.re));
  complex_node w = COMPLEX_EACH(x, part, product(s, rule, part, y.im));
  if (w.im) z.re = ir_binary(s->b, OP_SUB, z.re, w.im);
  if (w.re) z.im = z.im ? ir_binary(s->b, OP_ADD, z.im, w.re) : w.re;
  give_pair(s, 0, z);
}

// A rule that returns a node has made a real value.
static void apply_to_pairs(site *s, const op_rule *rule) {
  apply_rule(s, rule);
  if (rule->to_node && !ir_failed(s->b) && s->out_imaginary[0] == s->b->poison)
    give_pair(s, 0, complex_from_real(s->out[0]));
}

void apply_to_complex(site *s, const op_rule *rule) {
  if (rule->on_complex == COMPLEX_REFUSED)
    ir_fail(s->b, XRT_UNSUPPORTED, "complex types are not supported");
  if (ir_failed(s->b)) return;
  site paired = pair_up(s);
  if (rule->on_complex == COMPLEX_PAIRS)
    apply_to_pairs(&paired, rule);
  else if (expect_length(s->b, (int)paired.n_out, 1, "result"))
    (rule->on_complex == COMPLEX_BY_PART ? apply_by_part : apply_bilinear)(&paired, rule);
  for (size_t i = 0, at = 0; i < paired.n_out; i++) {
    s->out[at++] = paired.out[i];
    if (paired.out_imaginary[i]) s->out[at++] = paired.out_imaginary[i];
  }
}

// Folds

static bool folds_alone(const ir_region *combine, size_t n, size_t i) {
  const ir_node *result = combine->results.at[i];
  const ir_node *x = combine->parameters.at[i], *y = combine->parameters.at[n + i];
  return op_is(result->op, MONOID) &&
         ((result->in[0] == x && result->in[1] == y) || (result->in[0] == y && result->in[1] == x));
}

size_t fold_width(const ir_region *combine, size_t n) {
  if (combine->parameters.n != 2 * n || combine->results.n != n || combine->checks.n) return n;
  for (size_t i = 0; i < n; i++)
    if (!folds_alone(combine, n, i)) return n;
  return 1;
}

const ir_region *fold_region(ir_builder *b, const ir_region *combine, bool is_split, size_t first) {
  if (!is_split) return combine;
  const ir_node *result = combine->results.at[first];
  return ir_binary_region(b, result->op, ir_dtype(result));
}

// Rules

static void give(site *s, complex_node z) {
  if (expect_length(s->b, (int)s->n_out, 1, "result")) give_pair(s, 0, z);
}

static complex_node operand(site *s, size_t index) {
  complex_node z = operand_pair(s, index);
  expect_element(s->b, z.re, ir_dtype(s->in[0]), "each operand");
  if (!z.im)
    ir_fail(s->b, XRT_INVALID_PROGRAM, "expected operand %zu to be complex, got a real one", index);
  return complex_promote(s->b, z);
}

static void constant(site *s) {
  const mlir_attr *value =
      expect_length(s->b, (int)s->n_out, 1, "result") ? constant_value(s) : NULL;
  if (!value) return;
  ir_sizes dims = {.n = value->type->rank};
  for (int k = 0; k < dims.n; k++) dims.at[k] = ir_int(s->b, value->type->dims[k]);
  ir_sizes stored = value->is_splat ? (ir_sizes){0} : dims;
  stored.at[stored.n++] = ir_int(s->b, 2);
  xrt_dtype dtype = dtype_part(value->type->dtype);
  const ir_type *type = ir_tensor(s->b, dtype, &stored);
  if (!value->is_splat) {
    give(s, complex_deinterleave(s->b, ir_constant(s->b, type, value->data)));
    return;
  }
  type = ir_tensor(s->b, dtype, &dims);
  const char *im = (const char *)value->data + dtype_of(dtype)->bytes;
  const ir_node *re = ir_splat(s->b, type, scalar_load(dtype, value->data));
  give(s, (complex_node){re, ir_splat(s->b, type, scalar_load(dtype, im))});
}

// In bits, a complex tensor is its form in memory. So the parts of both sides line up along a last
// axis, or two where one element makes several: that is a reshape of the narrowest units.
static void bitcast(site *s) {
  if (!expect_length(s->b, (int)s->n_out, 1, "result")) return;
  complex_node z = operand_pair(s, 0);
  xrt_dtype to = s->declared[0]->dtype;
  int to_parts = 1 + result_is_complex(s, 0);
  int from_bits = dtype_of(ir_dtype(z.re))->bits * (z.im ? 2 : 1);
  int to_bits = dtype_of(to)->bits * to_parts;
  ir_sizes dims = z.re->type->dims;
  if (from_bits > to_bits) dims.at[dims.n++] = ir_int(s->b, from_bits / to_bits);
  if (from_bits < to_bits && dims.n) dims.n--;
  if (to_parts == 2) dims.at[dims.n++] = ir_int(s->b, 2);
  const ir_node *x = z.im ? complex_interleave(s->b, z) : z.re;
  ir_sizes units = dims;
  int n_units = dtype_of(to)->bits / dtype_of(ir_dtype(x))->bits;
  if (n_units > 1) {
    units.at[units.n++] = ir_int(s->b, n_units);
    x = ir_reshape(s->b, x, &units);
  }
  x = ir_reshape(s->b, expand_bitcast(s->b, x, to), &dims);
  give(s, to_parts == 2 ? complex_deinterleave(s->b, x) : complex_from_real(x));
}

static const ir_node *absolute(site *s) { return complex_abs(s->b, operand(s, 0)); }
static void conjugate(site *s) { give(s, complex_conjugate(s->b, operand(s, 0))); }
static void unary(site *s) { give(s, complex_unary(s->b, s->rule->op, operand(s, 0))); }
static void special(site *s) { give(s, complex_special(s->b, s->rule->function, operand(s, 0))); }

static void binary(site *s) {
  complex_node x = operand(s, 0);
  give(s, complex_binary(s->b, s->rule->op, x, operand(s, 1)));
}

static void clamp(site *s) {
  complex_node low = operand(s, 0);
  complex_node z = complex_binary(s->b, OP_MAX, operand(s, 1), low);
  give(s, complex_binary(s->b, OP_MIN, z, operand(s, 2)));
}

// (x - y)(x + y) does not cancel as x^2 - y^2 does.
static void square(site *s) {
  complex_node z = operand(s, 0);
  const ir_node *sum = ir_binary(s->b, OP_ADD, z.re, z.im);
  const ir_node *re = ir_binary(s->b, OP_MUL, ir_binary(s->b, OP_SUB, z.re, z.im), sum);
  const ir_node *half = ir_binary(s->b, OP_MUL, z.re, z.im);
  give(s, (complex_node){re, ir_binary(s->b, OP_ADD, half, half)});
}

#define RULE(name, operands, ...)                                                                  \
  { name, operands, __VA_ARGS__, .on_complex = COMPLEX_PAIRS }

const op_rule complex_rules[] = {
    RULE("constant", 0, .to_nodes = constant),
    RULE("chlo.constant", 0, .to_nodes = constant),
    RULE("bitcast_convert", 1, .to_nodes = bitcast),
    RULE("abs", 1, .to_node = absolute),
    RULE("clamp", 3, .to_nodes = clamp),
    RULE("chlo.conj", 1, .to_nodes = conjugate),
    RULE("chlo.square", 1, .to_nodes = square),
    RULE("sign", 1, .to_nodes = unary, .op = OP_SIGN),
    RULE("sqrt", 1, .to_nodes = unary, .op = OP_SQRT),
    RULE("rsqrt", 1, .to_nodes = unary, .op = OP_RSQRT),
    RULE("cbrt", 1, .to_nodes = unary, .op = OP_CBRT),
    RULE("exponential", 1, .to_nodes = unary, .op = OP_EXP),
    RULE("exponential_minus_one", 1, .to_nodes = unary, .op = OP_EXPM1),
    RULE("log", 1, .to_nodes = unary, .op = OP_LOG),
    RULE("log_plus_one", 1, .to_nodes = unary, .op = OP_LOG1P),
    RULE("logistic", 1, .to_nodes = unary, .op = OP_LOGISTIC),
    RULE("tanh", 1, .to_nodes = unary, .op = OP_TANH),
    RULE("sine", 1, .to_nodes = unary, .op = OP_SIN),
    RULE("cosine", 1, .to_nodes = unary, .op = OP_COS),
    RULE("tan", 1, .to_nodes = unary, .op = OP_TAN),
    RULE("chlo.tan", 1, .to_nodes = unary, .op = OP_TAN),
    RULE("multiply", 2, .to_nodes = binary, .op = OP_MUL),
    RULE("divide", 2, .to_nodes = binary, .op = OP_DIV),
    RULE("power", 2, .to_nodes = binary, .op = OP_POW),
    RULE("atan2", 2, .to_nodes = binary, .op = OP_ATAN2),
    RULE("maximum", 2, .to_nodes = binary, .op = OP_MAX),
    RULE("minimum", 2, .to_nodes = binary, .op = OP_MIN),
    RULE("chlo.acos", 1, .to_nodes = special, .function = EXPAND_ACOS),
    RULE("chlo.acosh", 1, .to_nodes = special, .function = EXPAND_ACOSH),
    RULE("chlo.asin", 1, .to_nodes = special, .function = EXPAND_ASIN),
    RULE("chlo.asinh", 1, .to_nodes = special, .function = EXPAND_ASINH),
    RULE("chlo.atan", 1, .to_nodes = special, .function = EXPAND_ATAN),
    RULE("chlo.atanh", 1, .to_nodes = special, .function = EXPAND_ATANH),
    RULE("chlo.cosh", 1, .to_nodes = special, .function = EXPAND_COSH),
    RULE("chlo.sinh", 1, .to_nodes = special, .function = EXPAND_SINH),
    {0},
};

// Constants, and the elementwise ops that the op table does not name.
#include "import/translate.h"

#include <string.h>

static xrt_dtype result_dtype(const site *s) { return s->declared[0]->dtype; }

static const ir_node *constant(site *s) {
  const mlir_attr *value = mlir_find(s->attributes, "value");
  if (!value || value->kind != ATTR_ELEMENTS)
    return ir_fail(s->b, XRT_INVALID_PROGRAM, "expected the value to be dense<...>");
  if (!value->data)
    return ir_fail(s->b, XRT_INVALID_PROGRAM, "expected the value to have the result's type");
  ir_sizes dims = {.n = value->type->rank};
  for (int k = 0; k < dims.n; k++) dims.at[k] = ir_int(s->b, value->type->dims[k]);
  const ir_type *type = ir_tensor(s->b, value->type->dtype, &dims);
  if (!value->is_splat) return ir_constant(s->b, type, value->data);
  return ir_splat(s->b, type, scalar_load(value->type->dtype, value->data));
}

static const ir_node *iota_of(site *s, const ir_sizes *dims) {
  int axis = read_axis(s, s->attributes, "iota_dimension", dims->n, REQUIRED);
  return ir_iota(s->b, ir_tensor(s->b, result_dtype(s), dims), axis);
}

static const ir_node *iota(site *s) {
  ir_sizes dims = declared_dims(s);
  return iota_of(s, &dims);
}

static const ir_node *dynamic_iota(site *s) {
  ir_sizes dims = operand_sizes(s, 0, s->declared[0]->rank);
  return iota_of(s, &dims);
}

static const ir_node *get_dimension_size(site *s) {
  int axis = read_axis(s, s->attributes, "dimension", ir_rank(s->in[0]), REQUIRED);
  if (ir_failed(s->b)) return s->b->poison;
  return ir_convert(s->b, ir_size(s->b, ir_dim(s->in[0], axis)), result_dtype(s));
}

static const ir_node *compare(site *s) {
  static const struct {
    const char *name;
    ir_op op;
    bool swaps;
  } directions[] = {{"EQ", OP_EQ, false}, {"NE", OP_NE, false}, {"LT", OP_LT, false},
                    {"LE", OP_LE, false}, {"GT", OP_LT, true},  {"GE", OP_LE, true}};
  const char *direction = mlir_string(mlir_find(s->attributes, "comparison_direction"));
  const char *order = mlir_string(mlir_find(s->attributes, "compare_type"));
  const ir_node *in[] = {s->in[0], s->in[1]};
  if (order && strcmp(order, "TOTALORDER") == 0 &&
      expect_element(s->b, in[1], ir_dtype(in[0]), "each operand"))
    for (int i = 0; i < 2; i++) in[i] = expand_total_order_key(s->b, in[i]);
  for (size_t i = 0; direction && i < COUNT_OF(directions); i++)
    if (strcmp(directions[i].name, direction) == 0)
      return ir_binary(s->b, directions[i].op, in[directions[i].swaps], in[!directions[i].swaps]);
  return ir_fail(s->b, XRT_INVALID_PROGRAM, "expected the direction EQ, NE, LT, LE, GT or GE");
}

static const ir_node *choose(site *s) { return ir_select(s->b, s->in[0], s->in[1], s->in[2]); }

static const ir_node *clamp(site *s) {
  return ir_binary(s->b, OP_MIN, ir_binary(s->b, OP_MAX, s->in[1], s->in[0]), s->in[2]);
}

static const ir_node *unary(site *s) { return ir_unary(s->b, s->rule->op, s->in[0]); }
static const ir_node *convert(site *s) { return ir_convert(s->b, s->in[0], result_dtype(s)); }
static const ir_node *bitcast(site *s) { return expand_bitcast(s->b, s->in[0], result_dtype(s)); }

static const ir_node *square(site *s) { return ir_binary(s->b, OP_MUL, s->in[0], s->in[0]); }
static const ir_node *special(site *s) { return expand_special(s->b, s->rule->function, s->in[0]); }
static const ir_node *next_after(site *s) { return expand_next_after(s->b, s->in[0], s->in[1]); }

// No operand is complex, as its type would have been refused.
static const ir_node *real_part(site *s) { return s->in[0]; }
static const ir_node *imaginary_part(site *s) { return ir_splat(s->b, s->in[0]->type, 0); }

static const ir_node *reduce_precision(site *s) {
  int64_t exponent_bits = read_integer(s, s->attributes, "exponent_bits", REQUIRED);
  int64_t mantissa_bits = read_integer(s, s->attributes, "mantissa_bits", REQUIRED);
  return expand_reduce_precision(s->b, s->in[0], exponent_bits, mantissa_bits);
}

static const ir_node *map(site *s) {
  return expand_map(s->b, s->in, s->n_in, scalar_region(s, region_of(s, 0)));
}

const op_rule math_rules[] = {
    {"constant", 0, .to_node = constant},
    {"chlo.constant", 0, .to_node = constant},
    {"iota", 0, .to_node = iota},
    {"dynamic_iota", 1, .to_node = dynamic_iota},
    {"get_dimension_size", 1, .to_node = get_dimension_size},
    {"compare", 2, .to_node = compare},
    {"select", 3, .to_node = choose},
    {"clamp", 3, .to_node = clamp},
    {"convert", 1, .to_node = convert},
    {"bitcast_convert", 1, .to_node = bitcast},
    {"real", 1, .to_node = real_part},
    {"imag", 1, .to_node = imaginary_part},
    {"reduce_precision", 1, .to_node = reduce_precision},
    {"map", ANY_COUNT, .to_node = map},
    {"chlo.tan", 1, unary, .op = OP_TAN},
    {"chlo.erf", 1, unary, .op = OP_ERF},
    {"mhlo.erf", 1, unary, .op = OP_ERF},
    {"@mhlo.erf", 1, unary, .op = OP_ERF},
    {"chlo.square", 1, .to_node = square},
    {"chlo.next_after", 2, .to_node = next_after},
    {"chlo.acos", 1, special, .function = EXPAND_ACOS},
    {"chlo.acosh", 1, special, .function = EXPAND_ACOSH},
    {"chlo.asin", 1, special, .function = EXPAND_ASIN},
    {"chlo.asinh", 1, special, .function = EXPAND_ASINH},
    {"chlo.atan", 1, special, .function = EXPAND_ATAN},
    {"chlo.atanh", 1, special, .function = EXPAND_ATANH},
    {"chlo.bessel_i1e", 1, special, .function = EXPAND_BESSEL_I1E},
    {"chlo.cosh", 1, special, .function = EXPAND_COSH},
    {"chlo.digamma", 1, special, .function = EXPAND_DIGAMMA},
    {"chlo.erfc", 1, special, .function = EXPAND_ERFC},
    {"chlo.erf_inv", 1, special, .function = EXPAND_ERF_INV},
    {"chlo.lgamma", 1, special, .function = EXPAND_LGAMMA},
    {"chlo.sinh", 1, special, .function = EXPAND_SINH},
    {0},
};

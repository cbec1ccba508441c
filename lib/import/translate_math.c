// Constants, and the elementwise ops that the op table does not name.
#include "import/translate.h"

#include <string.h>

static xrt_dtype result_dtype(const site *s) { return s->declared[0]->dtype; }

const mlir_attr *constant_value(site *s) {
  const mlir_attr *value = mlir_find(s->attributes, "value");
  if (!value || value->kind != ATTR_ELEMENTS)
    ir_fail(s->b, XRT_INVALID_PROGRAM, "expected the value to be dense<...>");
  else if (!value->data || is_complex(value->type) != result_is_complex(s, 0))
    ir_fail(s->b, XRT_INVALID_PROGRAM, "expected the value to have the result's type");
  return ir_failed(s->b) ? NULL : value;
}

static const ir_node *constant(site *s) {
  const mlir_attr *value = constant_value(s);
  if (!value) return s->b->poison;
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
  complex_node in[] = {operand_pair(s, 0), operand_pair(s, 1)};
  if (order && strcmp(order, "TOTALORDER") == 0 &&
      expect_element(s->b, s->in[1], ir_dtype(s->in[0]), "each operand"))
    for (int i = 0; i < 2; i++)
      in[i] = COMPLEX_EACH(in[i], part, expand_total_order_key(s->b, part));
  for (size_t i = 0; direction && i < COUNT_OF(directions); i++)
    if (strcmp(directions[i].name, direction) == 0)
      return complex_compare(s->b, directions[i].op, in[directions[i].swaps],
                             in[!directions[i].swaps]);
  return ir_fail(s->b, XRT_INVALID_PROGRAM, "expected the direction EQ, NE, LT, LE, GT or GE");
}

static const ir_node *choose(site *s) { return ir_select(s->b, s->in[0], s->in[1], s->in[2]); }

const ir_node *multiply_add(site *s) { return ir_fma(s->b, s->in[0], s->in[1], s->in[2]); }

static const ir_node *clamp(site *s) {
  return ir_binary(s->b, OP_MIN, ir_binary(s->b, OP_MAX, s->in[1], s->in[0]), s->in[2]);
}

static const ir_node *unary(site *s) { return ir_unary(s->b, s->rule->op, s->in[0]); }
static const ir_node *bitcast(site *s) { return expand_bitcast(s->b, s->in[0], result_dtype(s)); }

static const ir_node *square(site *s) { return ir_binary(s->b, OP_MUL, s->in[0], s->in[0]); }
static const ir_node *special(site *s) { return expand_special(s->b, s->rule->function, s->in[0]); }
static const ir_node *next_after(site *s) { return expand_next_after(s->b, s->in[0], s->in[1]); }
static const ir_node *zeta(site *s) { return expand_zeta(s->b, s->in[0], s->in[1]); }
static const ir_node *polygamma(site *s) { return expand_polygamma(s->b, s->in[0], s->in[1]); }
static const ir_node *mulhi(site *s) { return expand_multiply_high(s->b, s->in[0], s->in[1]); }

// To a real type, the imaginary part is dropped.
static void convert(site *s) {
  complex_node z = operand_pair(s, 0);
  if (!expect_length(s->b, (int)s->n_out, 1, "result")) return;
  if (!result_is_complex(s, 0)) z.im = NULL;
  give_pair(s, 0, COMPLEX_EACH(z, part, ir_convert(s->b, part, result_dtype(s))));
}

static const ir_node *real_part(site *s) { return s->in[0]; }
static const ir_node *imaginary_part(site *s) {
  return complex_imaginary(s->b, operand_pair(s, 0));
}

static void from_parts(site *s) {
  if (expect_length(s->b, (int)s->n_out, 1, "result") && ir_unify(s->b, s->in, 2, "operand"))
    give_pair(s, 0, (complex_node){s->in[0], s->in[1]});
}

static const ir_node *reduce_precision(site *s) {
  int64_t exponent_bits = read_integer(s, s->attributes, "exponent_bits", REQUIRED);
  int64_t mantissa_bits = read_integer(s, s->attributes, "mantissa_bits", REQUIRED);
  return expand_reduce_precision(s->b, s->in[0], exponent_bits, mantissa_bits);
}

static void map(site *s) {
  expand_map(s->b, s->in, s->n_in, scalar_region(s, region_of(s, 0)), s->out, s->n_out);
}

const op_rule math_rules[] = {
    {"constant", 0, .to_node = constant},
    {"chlo.constant", 0, .to_node = constant},
    {"iota", 0, .to_node = iota, .on_complex = COMPLEX_PAIRS},
    {"dynamic_iota", 1, .to_node = dynamic_iota, .on_complex = COMPLEX_PAIRS},
    {"get_dimension_size", 1, .to_node = get_dimension_size, .on_complex = COMPLEX_PAIRS},
    {"compare", 2, .to_node = compare, .on_complex = COMPLEX_PAIRS},
    {"select", 3, .to_node = choose, .on_complex = COMPLEX_BY_PART},
    {"fma", 3, .to_node = multiply_add},
    {"clamp", 3, .to_node = clamp},
    {"convert", 1, .to_nodes = convert, .on_complex = COMPLEX_PAIRS},
    {"bitcast_convert", 1, .to_node = bitcast},
    {"complex", 2, .to_nodes = from_parts, .on_complex = COMPLEX_PAIRS},
    {"chlo.conj", 1, .to_node = real_part},
    {"real", 1, .to_node = real_part, .on_complex = COMPLEX_PAIRS},
    {"imag", 1, .to_node = imaginary_part, .on_complex = COMPLEX_PAIRS},
    {"reduce_precision", 1, .to_node = reduce_precision},
    {"map", ANY_COUNT, .to_nodes = map, .on_complex = COMPLEX_FLAT},
    {"chlo.tan", 1, unary, .op = OP_TAN},
    {"chlo.erf", 1, unary, .op = OP_ERF},
    {"mhlo.erf", 1, unary, .op = OP_ERF},
    {"@mhlo.erf", 1, unary, .op = OP_ERF},
    {"chlo.square", 1, .to_node = square},
    {"chlo.next_after", 2, .to_node = next_after},
    {"chlo.mulhi", 2, .to_node = mulhi},
    {"chlo.polygamma", 2, .to_node = polygamma},
    {"chlo.zeta", 2, .to_node = zeta},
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

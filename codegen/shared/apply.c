// The door to the elementwise ops: it evens out the lanes, and picks the code for the type.
#include "codegen/shared/internal.h"

enum { MAX_OPERANDS = 3 };

static int widest(const cg_value *in, int count) {
  int lanes = 1;
  for (int i = 0; i < count; i++)
    if (in[i].lanes > lanes) lanes = in[i].lanes;
  return lanes;
}

cg_value cg_apply(cg *g, ir_op op, xrt_dtype dtype, const cg_value *in) {
  if (op == OP_CONVERT) return cg_convert(g, in[0], dtype);
  if (op == OP_BITCAST) return cg_bitcast(g, in[0], dtype);
  int count = op_info(op)->operands;
  cg_value operands[MAX_OPERANDS] = {0};
  for (int i = 0; i < count; i++) operands[i] = in[i];
  if (op == OP_SELECT) return cg_select(g, operands[0], operands[1], operands[2]);
  int lanes = widest(in, count);
  for (int i = 0; i < count; i++) operands[i] = cg_splat(g, in[i], lanes);
  return cg_is(in[0], CLASS_FLOAT) ? cg_float_op(g, op, operands) : cg_integer_op(g, op, operands);
}

cg_value cg_unary(cg *g, ir_op op, cg_value x) {
  return cg_apply(g, op, x.dtype, (cg_value[MAX_OPERANDS]){x});
}

cg_value cg_binary(cg *g, ir_op op, cg_value x, cg_value y) {
  return cg_apply(g, op, x.dtype, (cg_value[MAX_OPERANDS]){x, y});
}

cg_value cg_fma(cg *g, cg_value x, cg_value y, cg_value z) {
  if (!cg_is(x, CLASS_FLOAT)) return cg_add(g, cg_mul(g, x, y), z);
  return cg_apply(g, OP_FMA, x.dtype, (cg_value[]){x, y, z});
}

cg_value cg_select(cg *g, cg_value test, cg_value x, cg_value y) {
  int lanes = widest((cg_value[]){test, x, y}, 3);
  LLVMValueRef known = cg_uniform_constant(test);
  if (known) return cg_splat(g, LLVMIsNull(known) ? y : x, lanes);
  x = cg_splat(g, x, lanes);
  y = cg_splat(g, y, lanes);
  return cg_like(x, LLVMBuildSelect(g->builder, test.ref, x.ref, y.ref, ""));
}

cg_value cg_index_divide(cg *g, cg_value x, cg_value y) {
  return cg_instruction(g, LLVMUDiv, y.lanes > 1 ? cg_splat(g, x, y.lanes) : x, y);
}

cg_value cg_index_remainder(cg *g, cg_value x, cg_value y) {
  return cg_instruction(g, LLVMURem, y.lanes > 1 ? cg_splat(g, x, y.lanes) : x, y);
}

cg_value cg_no_such_op(cg *g, ir_op op, cg_value x) {
  if (!g->error)
    g->error = error_new(XRT_INTERNAL, "%s: no code for elements of type %s", op_info(op)->name,
                         dtype_of(x.dtype)->name);
  return x;
}

#include "ir/ops.h"

static const ir_op_info op_table[OP_COUNT] = {
#define XRT_OP(id, name, operands, classes, traits, cost)                                          \
  [OP_##id] = {name, operands, CLASS_##classes, traits, cost},
#include "ir/ops.def"
};

const ir_op_info *op_info(ir_op op) { return &op_table[op]; }

scalar op_identity(ir_op op, xrt_dtype dtype) {
  switch (op) {
  case OP_ADD: return scalar_from_double(dtype, -0.0);
  case OP_MUL: return scalar_from_int(dtype, 1);
  case OP_MAX: return scalar_lowest(dtype);
  case OP_MIN: return scalar_highest(dtype);
  case OP_AND: return scalar_from_int(dtype, -1);
  default: return 0;
  }
}

// The ops, and what ops.def says of each.
#pragma once

#include "base/dtype.h"

typedef enum ir_op {
#define XRT_OP(id, ...) OP_##id,
#include "ir/ops.def"
  OP_COUNT
} ir_op;

typedef enum ir_trait {
  ELEMENTWISE = 1,
  COMMUTATIVE = 2,
  MONOID = 4,        // a reduction may apply it in any order, from its identity
  PREDICATE = 8,     // the result is bool
  RETYPES = 16,      // the result's element type is given, not inferred
  VIEW = 32,         // each element is one of the operand's, found by index arithmetic alone
  TUPLE = 64,        // the result is a tuple, even of one element, and is read through ir_get
  APPROXIMATE = 128, // compiled code for floats may miss the nearest result by a few places
} ir_trait;

enum { ANY_COUNT = -1 };

typedef struct ir_op_info {
  const char *name;
  int operands;
  unsigned classes; // of the operands' element type; for select, of the two choices
  unsigned traits;
  int cost;
} ir_op_info;

const ir_op_info *op_info(ir_op op);

static inline bool op_is(ir_op op, unsigned traits) { return (op_info(op)->traits & traits) != 0; }

// The e with op(e, x) == x for every x, for a MONOID. For a float sum it is -0.
scalar op_identity(ir_op op, xrt_dtype dtype);

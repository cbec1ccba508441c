// What each op computes on integers and bools. Every input has a result: LLVM's instructions never
// see the operands for which they trap or give poison.
#include "codegen/shared/internal.h"

static bool is_signed(cg_value x) { return cg_is(x, CLASS_SIGNED); }

static cg_value equals(cg *g, cg_value x, int64_t value) {
  return cg_eq(g, x, cg_int_like(g, x, value));
}

static cg_value is_negative(cg *g, cg_value x) { return cg_lt(g, x, cg_int_like(g, x, 0)); }

static cg_value negate(cg *g, cg_value x) { return cg_sub(g, cg_int_like(g, x, 0), x); }

static cg_value sign(cg *g, cg_value x) {
  cg_value at_most_one = cg_min(g, x, cg_int_like(g, x, 1));
  return is_signed(x) ? cg_max(g, at_most_one, cg_int_like(g, x, -1)) : at_most_one;
}

// For the intrinsics that take a flag, which if set would make one input poison.
static cg_value total_intrinsic(cg *g, const char *name, cg_value x) {
  return cg_intrinsic(g, name, (cg_value[]){x, cg_int(g, XRT_BOOL, 0)}, 2);
}

static cg_value count_ones(cg *g, cg_value x) {
  cg_value bits = cg_bits(g, x);
  return cg_like(x, cg_intrinsic(g, "llvm.ctpop", &bits, 1).ref);
}

static cg_value count_leading_zeros(cg *g, cg_value x) {
  cg_value count = cg_like(x, total_intrinsic(g, "llvm.ctlz", cg_bits(g, x)).ref);
  return cg_width(x) == 4 ? cg_immediate(g, LLVMSub, count, 4) : count;
}

static cg_value extremum(cg *g, ir_op op, const cg_value *in) {
  if (op == OP_MAX) return cg_intrinsic(g, is_signed(in[0]) ? "llvm.smax" : "llvm.umax", in, 2);
  return cg_intrinsic(g, is_signed(in[0]) ? "llvm.smin" : "llvm.umin", in, 2);
}

// A count that is negative or too large shifts every bit out.
static cg_value shift(cg *g, ir_op op, cg_value x, cg_value count) {
  cg_value last = cg_int_like(g, count, cg_width(x) - 1);
  cg_value in_range = cg_compare_integers(g, LLVMIntULE, count, last);
  if (op == OP_SHR_ARITHMETIC) {
    cg_value extended = cg_bitcast(g, x, dtype_integer(cg_width(x), true));
    return cg_like(x,
                   cg_instruction(g, LLVMAShr, extended, cg_select(g, in_range, count, last)).ref);
  }
  cg_value shifted = cg_instruction(g, op == OP_SHL ? LLVMShl : LLVMLShr, cg_bits(g, x), count);
  return cg_select(g, in_range, cg_like(x, shifted.ref), cg_int_like(g, x, 0));
}

// The quotient, for a divisor that is neither 0 nor -1. Vector units divide only floats, but a
// float with enough digits cannot round a quotient across an integer.
static cg_value plain_quotient(cg *g, cg_value x, cg_value y) {
  if (x.lanes == 1 || cg_width(x) == 64 || LLVMIsConstant(y.ref))
    return cg_instruction(g, is_signed(x) ? LLVMSDiv : LLVMUDiv, x, y);
  xrt_dtype real = cg_width(x) == 32 ? XRT_F64 : XRT_F32;
  cg_value quotient = cg_div(g, cg_convert(g, x, real), cg_convert(g, y, real));
  if (x.dtype == XRT_U32) return cg_cast(g, LLVMFPToUI, quotient, XRT_U32);
  return cg_convert(g, cg_cast(g, LLVMFPToSI, quotient, XRT_I32), x.dtype);
}

// x / 0 has all bits set, and MIN / -1 wraps. The tests read only `y`, so a constant folds them.
static cg_value divide(cg *g, cg_value x, cg_value y) {
  cg_value by_zero = equals(g, y, 0);
  cg_value by_minus_one = is_signed(y) ? equals(g, y, -1) : cg_int(g, XRT_BOOL, 0);
  cg_value safe = cg_select(g, cg_or(g, by_zero, by_minus_one), cg_int_like(g, y, 1), y);
  cg_value quotient = cg_select(g, by_minus_one, negate(g, x), plain_quotient(g, x, safe));
  return cg_select(g, by_zero, cg_int_like(g, x, -1), quotient);
}

// By squaring, for as long as any lane has exponent bits left.
static cg_value natural_power(cg *g, cg_value x, cg_value exponent) {
  cg_variable product = cg_declare(g, cg_int_like(g, x, 1));
  cg_variable square = cg_declare(g, x), rest = cg_declare(g, exponent);
  cg_loop loop = cg_forever(g);
  cg_value p = cg_get(g, product), s = cg_get(g, square), e = cg_get(g, rest);
  cg_break_unless(g, loop, cg_any(g, cg_convert(g, e, XRT_BOOL)));
  cg_value is_even = equals(g, cg_immediate(g, LLVMAnd, e, 1), 0);
  cg_set(g, product, cg_select(g, is_even, p, cg_mul(g, p, s)));
  cg_set(g, square, cg_mul(g, s, s));
  cg_set(g, rest, cg_immediate(g, LLVMLShr, e, 1));
  cg_end_forever(g, loop);
  return cg_get(g, product);
}

// A negative exponent gives 0, unless the base is 1 or -1: then only its parity counts.
static cg_value power(cg *g, cg_value x, cg_value y) {
  if (!is_signed(x)) return natural_power(g, x, y);
  cg_value inverts = is_negative(g, y);
  cg_value result = natural_power(g, x, cg_select(g, inverts, cg_immediate(g, LLVMAnd, y, 1), y));
  cg_value not_unit = cg_ne(g, cg_unary(g, OP_ABS, x), cg_int_like(g, x, 1));
  return cg_select(g, cg_and(g, inverts, not_unit), cg_int_like(g, x, 0), result);
}

// A 4-bit result may still have to be wrapped.
static cg_value compute(cg *g, ir_op op, const cg_value *in) {
  cg_value x = in[0], y = in[1];
  bool is_bool = x.dtype == XRT_BOOL;
  switch (op) {
  case OP_NEG: return negate(g, x);
  case OP_ABS: return is_signed(x) ? total_intrinsic(g, "llvm.abs", x) : x;
  case OP_SIGN: return sign(g, x);
  case OP_NOT: return cg_immediate(g, LLVMXor, x, -1);
  case OP_POPCNT: return count_ones(g, x);
  case OP_CLZ: return count_leading_zeros(g, x);
  case OP_ADD: return cg_instruction(g, is_bool ? LLVMOr : LLVMAdd, x, y);
  case OP_MUL: return cg_instruction(g, is_bool ? LLVMAnd : LLVMMul, x, y);
  case OP_MAX: return is_bool ? cg_or(g, x, y) : extremum(g, op, in);
  case OP_MIN: return is_bool ? cg_and(g, x, y) : extremum(g, op, in);
  case OP_AND: return cg_instruction(g, LLVMAnd, x, y);
  case OP_OR: return cg_instruction(g, LLVMOr, x, y);
  case OP_XOR: return cg_instruction(g, LLVMXor, x, y);
  case OP_SUB: return cg_instruction(g, LLVMSub, x, y);
  case OP_DIV: return divide(g, x, y);
  case OP_REM: return cg_sub(g, x, cg_mul(g, y, divide(g, x, y)));
  case OP_POW: return power(g, x, y);
  case OP_SHL:
  case OP_SHR_LOGICAL:
  case OP_SHR_ARITHMETIC: return shift(g, op, x, y);
  case OP_EQ: return cg_compare_integers(g, LLVMIntEQ, x, y);
  case OP_NE: return cg_compare_integers(g, LLVMIntNE, x, y);
  case OP_LT: return cg_compare_integers(g, is_signed(x) ? LLVMIntSLT : LLVMIntULT, x, y);
  case OP_LE: return cg_compare_integers(g, is_signed(x) ? LLVMIntSLE : LLVMIntULE, x, y);
  default: return cg_no_such_op(g, op, x);
  }
}

cg_value cg_integer_op(cg *g, ir_op op, const cg_value *in) {
  return cg_wrap(g, compute(g, op, in));
}

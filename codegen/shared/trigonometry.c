// Sine, cosine, tangent and the arctangent.
#include "codegen/shared/coefficients.h"

#include <math.h>

// An angle of rest + quadrant * pi / 2, where |rest| is at most a little over pi / 4.
typedef struct angle {
  cg_value rest;
  cg_value quadrant; // an unsigned integer as wide as `rest`; its two low bits count
} angle;

// Huge angles, by Payne and Hanek's method. An f64 is m * 2^e for an integer m, so of the bits of
// 2 / pi the early ones add only whole turns, and the late ones too little to matter. A window of
// 192 bits times m gives the quadrant in its top two bits, and the rest below them.

enum { WINDOW_WORDS = 3 };

static cg_array two_over_pi(cg *g) {
  LLVMValueRef table = LLVMGetNamedGlobal(g->module, "two_over_pi");
  if (!table) {
    LLVMValueRef words[COUNT_OF(TWO_OVER_PI)];
    for (size_t i = 0; i < COUNT_OF(words); i++)
      words[i] = cg_scalar(g, XRT_U64, TWO_OVER_PI[i]).ref;
    LLVMValueRef contents = LLVMConstArray2(cg_type(g, XRT_U64, 1), words, COUNT_OF(words));
    table = cg_constant_data(g, "two_over_pi", contents);
  }
  return (cg_array){table, XRT_U64, true};
}

// The upper word of high:low, shifted left by `count` modulo 64.
static cg_value funnel(cg *g, cg_value high, cg_value low, cg_value count) {
  return cg_intrinsic(g, "llvm.fshl", (cg_value[]){high, low, count}, 3);
}

// The 64 bits of 2 / pi from bit `position` on.
static cg_value window_word(cg *g, cg_value position) {
  cg_value index = cg_immediate(g, LLVMLShr, position, 6);
  cg_value high = cg_load(g, two_over_pi(g), index, 1, (cg_value){0});
  cg_value low = cg_load(g, two_over_pi(g), cg_immediate(g, LLVMAdd, index, 1), 1, (cg_value){0});
  return funnel(g, high, low, position);
}

// Returns the low word of x * y + *carry, and leaves the high word in *carry.
static cg_value multiply_words(cg *g, cg_value x, cg_value y, cg_value *carry) {
  LLVMBuilderRef b = g->builder;
  LLVMTypeRef wide = LLVMInt128TypeInContext(g->context), word = LLVMTypeOf(x.ref);
  LLVMValueRef product =
      LLVMBuildMul(b, LLVMBuildZExt(b, x.ref, wide, ""), LLVMBuildZExt(b, y.ref, wide, ""), "");
  LLVMValueRef sum = LLVMBuildAdd(b, product, LLVMBuildZExt(b, carry->ref, wide, ""), "");
  carry->ref =
      LLVMBuildTrunc(b, LLVMBuildLShr(b, sum, LLVMConstInt(wide, 64, false), ""), word, "");
  return cg_like(x, LLVMBuildTrunc(b, sum, word, ""));
}

static cg_value scaled_integer(cg *g, cg_value x, double scale) {
  return real_mul(g, cg_convert(g, cg_bitcast(g, x, XRT_I64), XRT_F64), scale);
}

// The signed fraction high:low of a quadrant, in radians. It may start with 61 zeros, so it is
// taken in two pieces of 53 bits and a third for the remainder.
static cg_value fraction_to_radians(cg *g, cg_value high, cg_value low) {
  cg_value middle = funnel(g, high, low, cg_int(g, XRT_U64, 53));
  cg_value a = scaled_integer(g, cg_immediate(g, LLVMAnd, high, ~0x7ff), 0x1p-64);
  cg_value b = scaled_integer(g, cg_immediate(g, LLVMLShr, middle, 11), 0x1p-106);
  cg_value c = scaled_integer(g, cg_immediate(g, LLVMAnd, low, 0x3fffff), 0x1p-128);
  cg_value sum = cg_add(g, a, b);
  cg_value lost = cg_add(g, cg_add(g, cg_sub(g, a, sum), b), c);
  const double *half_pi = row(HALF_PI_PARTS, sum)->at;
  return real_fma(g, sum, half_pi[0], real_fma(g, lost, half_pi[0], real_mul(g, sum, half_pi[1])));
}

// `x` is an f64 scalar. Below 2^-10 the result means nothing, and for infinity it is NaN.
static angle reduce_exactly(cg *g, cg_value x) {
  enum { FIRST_EXPONENT = 1013 }; // the biased one whose window starts at the table's first bit
  const int64_t hidden_bit = INT64_C(1) << 52;
  cg_value bits = cg_bits(g, real_abs(g, x));
  cg_value m = cg_immediate(g, LLVMOr, cg_immediate(g, LLVMAnd, bits, hidden_bit - 1), hidden_bit);
  cg_value exponent =
      cg_max(g, cg_immediate(g, LLVMLShr, bits, 52), cg_int_like(g, m, FIRST_EXPONENT));

  cg_value product[WINDOW_WORDS], carry = cg_int_like(g, m, 0), two = cg_int_like(g, m, 2);
  for (int i = WINDOW_WORDS - 1; i >= 0; i--) {
    cg_value word = window_word(g, cg_immediate(g, LLVMAdd, exponent, 64 * i - FIRST_EXPONENT));
    product[i] = multiply_words(g, m, word, &carry);
  }
  cg_value nearest = cg_immediate(g, LLVMAdd, product[0], INT64_C(1) << 61);
  cg_value quadrant = cg_immediate(g, LLVMLShr, nearest, 62);
  cg_value rest = fraction_to_radians(g, funnel(g, product[0], product[1], two),
                                      funnel(g, product[1], product[2], two));
  cg_value is_negative = real_test(g, x, LLVMRealOLT, 0);
  return (angle){cg_add(g, real_flip_sign(g, rest, x), cg_sub(g, x, x)),
                 cg_select(g, is_negative, cg_unary(g, OP_NEG, quadrant), quadrant)};
}

// Up to here, three parts of pi / 2 are enough.
static cg_value is_huge(cg *g, cg_value x) {
  return real_test(g, real_abs(g, x), LLVMRealOGT, is_double(x) ? 0x1p30 : 0x1p17);
}

// The body of `void f(angles, rests, quadrants, count)`, which mends the lanes that are huge.
static void emit_mender(cg *g, xrt_dtype dtype) {
  cg_array angles = {.ref = LLVMGetParam(g->function, 0), .dtype = dtype};
  cg_array rests = {.ref = LLVMGetParam(g->function, 1), .dtype = dtype};
  cg_array quadrants = {.ref = LLVMGetParam(g->function, 2),
                        .dtype = dtype_integer(dtype_of(dtype)->bits, false)};
  cg_loop lane = cg_for(g, cg_i64(g, 0), cg_integer_parameter(g, 2), cg_i64(g, 1));
  cg_value x = cg_load(g, angles, lane.i, 1, (cg_value){0});
  cg_branch huge = cg_if(g, is_huge(g, x));
  angle a = reduce_exactly(g, cg_convert(g, x, XRT_F64));
  cg_store(g, rests, lane.i, cg_convert(g, a.rest, dtype), (cg_value){0});
  cg_store(g, quadrants, lane.i, cg_convert(g, a.quadrant, quadrants.dtype), (cg_value){0});
  cg_end_if(g, huge);
  cg_end_for(g, lane);
}

// One function for each type serves the whole module, so it is compiled once.
static LLVMValueRef mender(cg *g, xrt_dtype dtype) {
  const char *name = dtype == XRT_F64 ? "reduce_huge_f64" : "reduce_huge_f32";
  LLVMValueRef function = LLVMGetNamedFunction(g->module, name);
  if (function) return function;

  LLVMValueRef caller = g->function;
  LLVMBasicBlockRef resume = LLVMGetInsertBlock(g->builder);
  LLVMTypeRef pointer = LLVMPointerTypeInContext(g->context, 0);
  LLVMTypeRef parameters[] = {pointer, pointer, pointer, cg_type(g, XRT_I64, 1)};
  cg_open_function(g, name,
                   LLVMFunctionType(LLVMVoidTypeInContext(g->context), parameters, 4, false));
  function = g->function;
  LLVMSetLinkage(function, LLVMInternalLinkage);
  cg_mark_function(g, "cold");
  emit_mender(g, dtype);
  cg_end_function(g);
  g->function = caller;
  LLVMPositionBuilderAtEnd(g->builder, resume);
  return function;
}

// The variables that it lends to the call live in memory, but only on this rare path.
static angle mend_huge_lanes(cg *g, cg_value x, angle a) {
  cg_variable angles = cg_declare(g, x);
  cg_variable rests = cg_declare(g, a.rest), quadrants = cg_declare(g, a.quadrant);
  LLVMValueRef function = mender(g, x.dtype);
  LLVMValueRef in[] = {angles.ref, rests.ref, quadrants.ref, cg_i64(g, x.lanes).ref};
  LLVMBuildCall2(g->builder, LLVMGlobalGetValueType(function), function, in, 4, "");
  return (angle){cg_get(g, rests), cg_get(g, quadrants)};
}

// A GPU's thread has one lane, and needs no call.
static angle reduce_huge(cg *g, cg_value x) {
  angle a = reduce_exactly(g, cg_convert(g, x, XRT_F64));
  return (angle){cg_convert(g, a.rest, x.dtype),
                 cg_convert(g, a.quadrant, dtype_integer(cg_width(x), false))};
}

// Ordinary angles

static angle reduce(cg *g, cg_value x) {
  real_integer n = real_nearest(g, x, M_2_PI, 0);
  const coefficients *half_pi = row(HALF_PI_PARTS, x);
  cg_value r = x;
  for (int i = 0; i < half_pi->count; i++) r = real_fma(g, n.value, -half_pi->at[i], r);

  cg_variable rest = cg_declare(g, r), quadrant = cg_declare(g, n.bits);
  cg_branch huge = cg_if_rarely(g, cg_any(g, is_huge(g, x)));
  angle mended = g->can.is_gpu ? reduce_huge(g, x) : mend_huge_lanes(g, x, (angle){r, n.bits});
  cg_set(g, rest, mended.rest);
  cg_set(g, quadrant, mended.quadrant);
  cg_end_if(g, huge);
  return (angle){cg_get(g, rest), cg_get(g, quadrant)};
}

static cg_value small_sin(cg *g, cg_value r) {
  cg_value z = cg_mul(g, r, r);
  // Adding 0 makes the cube of -0 positive. The series is negative, so the sum stays -0.
  return cg_fma(g, cg_fma(g, z, r, real(g, r, 0)), real_horner(g, SIN_SERIES, z), r);
}

static cg_value small_cos(cg *g, cg_value r) {
  cg_value z = cg_mul(g, r, r);
  return cg_fma(g, z, real_estrin(g, COS_SERIES, z), real(g, r, 1));
}

// Moves one bit of the quadrant to where a float has its sign.
static cg_value quadrant_bit(cg *g, angle a, int bit) {
  cg_value moved = cg_immediate(g, LLVMShl, a.quadrant, cg_width(a.quadrant) - 1 - bit);
  return cg_bitcast(g, moved, dtype_integer(cg_width(moved), true));
}

static cg_value is_odd_quadrant(cg *g, angle a) {
  cg_value bit = quadrant_bit(g, a, 0);
  return cg_lt(g, bit, cg_int_like(g, bit, 0));
}

static cg_value sine(cg *g, angle a) {
  cg_value s = small_sin(g, a.rest), c = small_cos(g, a.rest);
  return real_flip_sign(g, cg_select(g, is_odd_quadrant(g, a), c, s), quadrant_bit(g, a, 1));
}

cg_value real_sin(cg *g, cg_value x) { return sine(g, reduce(g, x)); }

cg_value real_cos(cg *g, cg_value x) {
  angle a = reduce(g, x);
  return sine(g, (angle){a.rest, cg_immediate(g, LLVMAdd, a.quadrant, 1)});
}

cg_value real_tan(cg *g, cg_value x) {
  angle a = reduce(g, x);
  cg_value s = small_sin(g, a.rest), c = small_cos(g, a.rest), is_odd = is_odd_quadrant(g, a);
  return cg_div(g, cg_select(g, is_odd, real_neg(g, c), s), cg_select(g, is_odd, s, c));
}

// The arctangent

// quadrants * pi / 2 - x
static cg_value reflect(cg *g, cg_value x, int quadrants) {
  const double *half_pi = row(HALF_PI_PARTS, x)->at;
  return real_add(g, cg_sub(g, real(g, x, quadrants * half_pi[1]), x), quadrants * half_pi[0]);
}

// Folds the plane into its first octant, and unfolds the angle found there.
cg_value real_atan2(cg *g, cg_value y, cg_value x) {
  cg_value rise = real_abs(g, y), run = real_abs(g, x);
  cg_value is_steep = cg_lt(g, run, rise);
  cg_value less = cg_select(g, is_steep, run, rise), more = cg_select(g, is_steep, rise, run);
  // 0 / 0 counts as 0, and infinity / infinity as 1.
  cg_value diagonal = cg_convert(g, real_test(g, more, LLVMRealOGT, 0), x.dtype);
  cg_value t = cg_select(g, cg_eq(g, less, more), diagonal, cg_div(g, less, more));
  cg_value z = cg_mul(g, t, t);
  cg_value a = cg_fma(g, cg_mul(g, z, t), real_horner(g, ATAN_SERIES, z), t);

  a = cg_select(g, is_steep, reflect(g, a, 1), a);
  cg_value sign = cg_bitcast(g, x, dtype_integer(cg_width(x), true));
  a = cg_select(g, cg_lt(g, sign, cg_int_like(g, sign, 0)), reflect(g, a, 2), a);
  return real_flip_sign(g, a, y);
}

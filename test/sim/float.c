// Float arithmetic, comparisons and conversions.
//
// Lanes are computed as doubles. A double has more than twice the digits of each narrower type, so
// rounding twice gives the right sum, product, quotient and root. Only fma needs more care.
#include <fenv.h>
#include <math.h>

#include "warp.h"

typedef double Reals[LANES];

#define MAP(expression)                                                                            \
  EACH_LANE (i) d[i] = (expression);                                                               \
  break

static inline void widen(const Instruction *in, Type type, const uint64_t *bits, int half,
                         Reals d) {
  switch (type) {
  case T_f32: MAP(float_of_bits(bits[i]));
  case T_f64: MAP(double_of_bits(bits[i]));
  default: MAP(decode_float(bits[i] >> 16 * half & 0xffff, type));
  }
  // In a conversion, .ftz applies only to the side that is f32.
  if (has(in, W_ftz) && (type == T_f32 || in->type == in->source_type))
    EACH_LANE (i) d[i] = flush(d[i], type);
}

static inline bool is_directed(Word rounding) { return rounding >= W_rz && rounding <= W_rp; }

static inline void narrow(const Instruction *in, Type type, Reals a, Lanes d) {
  if (has(in, W_sat))
    EACH_LANE (i) a[i] = a[i] > 0 ? fmin(a[i], 1) : 0;
  if (has(in, W_relu))
    EACH_LANE (i) a[i] = a[i] <= 0 ? 0 : a[i];
  if (type == T_f64) {
    memcpy(d, a, sizeof(Lanes));
  } else if (type == T_f32 && !is_directed(in->mode)) {
    EACH_LANE (i) {
      uint32_t bits = bits_of_float((float)a[i]);
      d[i] = (bits & 0x7fffffff) > 0x7f800000 ? 0x7fffffff : bits;
    }
  } else {
    EACH_LANE (i) d[i] = encode_float(a[i], type, in->mode);
  }
  if (has(in, W_ftz) && (type == T_f32 || in->type == in->source_type))
    EACH_LANE (i) d[i] = encode_float(flush(decode_float(d[i], type), type), type, W_rn);
}

// Arithmetic

// Makes the last digit odd if anything was lost, after which a second rounding is correct.
static double mark_inexact(double rounded, double lost) {
  uint64_t bits = bits_of_double(rounded);
  if (lost == 0 || !isfinite(rounded) || bits & 1) return rounded;
  return double_of_bits((lost > 0) == (rounded > 0) ? bits + 1 : bits - 1);
}

static double sum_for_rounding(double a, double b) {
  double sum = a + b, from_b = sum - a;
  return mark_inexact(sum, (a - (sum - from_b)) + (b - from_b));
}

static inline double extreme(double a, double b, bool largest, bool keeps_nan) {
  if (isnan(a) || isnan(b)) return keeps_nan ? NAN : isnan(a) ? b : a;
  bool less = a < b || (a == b && signbit(a));
  return less == largest ? b : a;
}

// The approximate instructions come out correctly rounded, which is better than the device does.
VECTORISED static void compute(const Instruction *in, const double *a, const double *b,
                               const double *c, double *restrict d) {
  switch (in->name) {
  case W_add: MAP(a[i] + b[i]);
  case W_sub: MAP(a[i] - b[i]);
  case W_mul: MAP(a[i] * b[i]);
  case W_div: MAP(a[i] / b[i]);
  case W_abs: MAP(fabs(a[i]));
  case W_neg: MAP(-a[i]);
  case W_min:
  case W_max: MAP(extreme(a[i], b[i], in->name == W_max, has(in, W_NaN)));
  case W_sqrt: MAP(sqrt(a[i]));
  case W_rsqrt: MAP(1 / sqrt(a[i]));
  case W_rcp: MAP(1 / a[i]);
  case W_ex2: MAP(exp2(a[i]));
  case W_lg2: MAP(log2(a[i]));
  case W_sin: MAP(sin(a[i]));
  case W_cos: MAP(cos(a[i]));
  case W_tanh: MAP(tanh(a[i]));
  default:
    if (in->type == T_f32)
      EACH_LANE (i) d[i] = fmaf((float)a[i], (float)b[i], (float)c[i]);
    else if (in->type == T_f64)
      EACH_LANE (i) d[i] = fma(a[i], b[i], c[i]);
    else
      EACH_LANE (i) d[i] = sum_for_rounding(a[i] * b[i], c[i]);
  }
}

static int host_rounding(Word rounding) {
  return rounding == W_rz ? FE_TOWARDZERO : rounding == W_rm ? FE_DOWNWARD : FE_UPWARD;
}

VECTORISED void run_float(Warp *warp, const Instruction *in) {
  Type type = element_of(in->type);
  Lanes d[2];
  for (int half = 0; half <= is_pair(in->type); half++) {
    Reals operands[3], result;
    widen(in, type, source(warp, in, 0), half, operands[0]);
    for (int i = 1; i < in->source_count; i++)
      widen(in, type, source(warp, in, i), half, operands[i]);
    const double *b = operands[in->source_count > 1], *c = in->source_count > 2 ? operands[2] : b;
    if (is_directed(in->mode)) fesetround(host_rounding(in->mode));
    compute(in, operands[0], b, c, result);
    if (is_directed(in->mode)) fesetround(FE_TONEAREST);
    narrow(in, type, result, d[half]);
  }
  if (is_pair(in->type))
    EACH_LANE (i) d[0][i] |= d[1][i] << 16;
  put(warp, in, 0, d[0]);
}

// Comparisons

enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

static uint64_t outcomes_that_hold(Word comparison) {
  // clang-format off
  static const uint8_t outcomes[WORD_COUNT] = {
    [W_eq] = EQUAL,          [W_equ] = EQUAL | UNORDERED,
    [W_ne] = LESS | GREATER, [W_neu] = LESS | GREATER | UNORDERED,
    [W_lt] = LESS,           [W_ltu] = LESS | UNORDERED,           [W_lo] = LESS,
    [W_le] = LESS | EQUAL,   [W_leu] = LESS | EQUAL | UNORDERED,   [W_ls] = LESS | EQUAL,
    [W_gt] = GREATER,        [W_gtu] = GREATER | UNORDERED,        [W_hi] = GREATER,
    [W_ge] = GREATER | EQUAL, [W_geu] = GREATER | EQUAL | UNORDERED, [W_hs] = GREATER | EQUAL,
    [W_num] = LESS | EQUAL | GREATER, [W_nan] = UNORDERED};
  // clang-format on
  return outcomes[comparison];
}

VECTORISED static void compare(const Warp *warp, const Instruction *in, int half,
                               uint64_t *restrict d) {
  Type type = element_of(in->source_type);
  const uint64_t *a = source(warp, in, 0), *b = source(warp, in, 1);
  if (is_float(type)) {
    Reals x, y;
    widen(in, type, a, half, x);
    widen(in, type, b, half, y);
    EACH_LANE (i) {
      d[i] = (x[i] < y[i] ? LESS : 0) | (x[i] == y[i] ? EQUAL : 0) | (x[i] > y[i] ? GREATER : 0);
      d[i] = d[i] ? d[i] : UNORDERED;
    }
  } else {
    uint64_t top = (uint64_t)is_signed(type) << 63;
    EACH_LANE (i) {
      uint64_t x = extend(a[i], type) ^ top, y = extend(b[i], type) ^ top;
      d[i] = x < y ? LESS : x == y ? EQUAL : GREATER;
    }
  }
  uint64_t holds = outcomes_that_hold(in->mode);
  EACH_LANE (i) d[i] = (d[i] & holds) != 0;
}

// A second result is for the upper half of a pair, or else it is the opposite of the first.
void run_compare(Warp *warp, const Instruction *in) {
  Lanes d[2];
  for (int which = 0; which < in->result_count; which++) {
    compare(warp, in, which && is_pair(in->type), d[which]);
    if (which && !is_pair(in->type))
      EACH_LANE (i) d[1][i] ^= 1;
    if (in->name == W_set)
      EACH_LANE (i) d[which][i] *= in->type == T_f32 ? bits_of_float(1) : UINT32_MAX;
    if (in->source_count < 3) continue;
    Word logic = has(in, W_and) ? W_and : has(in, W_or) ? W_or : W_xor;
    const uint64_t *c = source(warp, in, 2);
    EACH_LANE (i)
      d[which][i] = combine_integers(logic, T_pred, d[which][i], c[i] ^ in->source_negated);
  }
  for (int which = 0; which < in->result_count; which++) put(warp, in, which, d[which]);
}

void run_classify(Warp *warp, const Instruction *in) {
  Reals a;
  widen(in, in->type, source(warp, in, 0), 0, a);
  Lanes d;
  switch (in->mode) {
  case W_finite: MAP(isfinite(a[i]) != 0);
  case W_infinite: MAP(isinf(a[i]) != 0);
  case W_number: MAP(!isnan(a[i]));
  case W_notanumber: MAP(isnan(a[i]) != 0);
  case W_normal: MAP(isfinite(a[i]) && flush(a[i], in->type) == a[i]); // zero counts as normal
  default: MAP(a[i] != 0 && flush(a[i], in->type) == 0);
  }
  put(warp, in, 0, d);
}

// Conversions

static uint64_t largest(Type type) { return low_bits(type_bits[type] - is_signed(type)); }
static int64_t smallest(Type type) { return is_signed(type) ? (int64_t)~largest(type) : 0; }

static uint64_t saturate(uint64_t a, Type from, Type to) {
  if (is_signed(from) && (int64_t)a < 0)
    return (int64_t)a < smallest(to) ? (uint64_t)smallest(to) : a;
  return a > largest(to) ? largest(to) : a;
}

// NaN gives zero, except that it gives the top bit alone if either type has 64 bits.
static uint64_t whole_to_integer(double a, Type from, Type to) {
  if (isnan(a))
    return from == T_f64 || type_bits[to] == 64 ? extend(UINT64_C(1) << (type_bits[to] - 1), to)
                                                : 0;
  if (a >= (double)largest(to)) return largest(to);
  if (a <= (double)smallest(to)) return smallest(to);
  return a < 0 ? (uint64_t)(int64_t)a : (uint64_t)a;
}

static double integer_to_real(const Instruction *in, uint64_t a) {
  bool negative = is_signed(in->source_type) && (int64_t)a < 0;
  uint64_t magnitude = negative ? -a : a;
  if (magnitude >> 53 == 0) return negative ? -(double)magnitude : (double)magnitude;
  double high = (double)(magnitude & ~low_bits(32)), low = (double)(uint32_t)magnitude;
  if (negative) high = -high, low = -low;
  if (in->type != T_f64) return sum_for_rounding(high, low);
  double sum = high + low, lost = low - (sum - high);
  bool up = in->mode == W_rp || (in->mode == W_rz && negative);
  if (!is_directed(in->mode) || lost == 0 || up != (lost > 0)) return sum;
  return nextafter(sum, up ? INFINITY : -INFINITY);
}

VECTORISED static void convert(const Instruction *in, const uint64_t *a, uint64_t *restrict out) {
  Type from = in->source_type, to = element_of(in->type);
  if (!is_float(from) && !is_float(to)) {
    EACH_LANE (i) out[i] = extend(a[i], from);
    if (has(in, W_sat))
      EACH_LANE (i) out[i] = saturate(out[i], from, to);
    EACH_LANE (i) out[i] = extend(out[i], to);
    return;
  }
  Reals d;
  if (is_float(from))
    widen(in, from, a, 0, d);
  else
    EACH_LANE (i) d[i] = integer_to_real(in, extend(a[i], from));
  switch (in->mode) {
  case W_rni: MAP(nearbyint(d[i]));
  case W_rzi: MAP(trunc(d[i]));
  case W_rmi: MAP(floor(d[i]));
  case W_rpi: MAP(ceil(d[i]));
  default: break;
  }
  if (is_float(to))
    narrow(in, to, d, out);
  else
    EACH_LANE (i) out[i] = whole_to_integer(d[i], from, to);
}

// Of two sources, the first goes to the upper half.
void run_convert(Warp *warp, const Instruction *in) {
  Lanes d, low;
  convert(in, source(warp, in, 0), d);
  if (is_pair(in->type)) {
    convert(in, source(warp, in, 1), low);
    EACH_LANE (i) d[i] = d[i] << 16 | low[i];
  }
  put(warp, in, 0, d);
}

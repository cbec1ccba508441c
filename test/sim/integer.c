// Moves, integer arithmetic and operations on bits.
#include "warp.h"

__extension__ typedef __int128 Int128;
__extension__ typedef unsigned __int128 Uint128;

#define MAP(expression)                                                                            \
  EACH_LANE (i) d[i] = (expression);                                                               \
  break

static inline void read_extended(const Warp *warp, const Instruction *in, int which, Lanes values) {
  const uint64_t *from = source(warp, in, which);
  Type type = in->type;
  EACH_LANE (i) values[i] = extend(from[i], type);
}

// A move also packs parts into a register, or takes one apart.
VECTORISED void run_move(Warp *warp, const Instruction *in) {
  Lanes d;
  memcpy(d, source(warp, in, 0), sizeof d);
  int bits = type_bits[in->type] / (in->source_count * in->result_count);
  for (int part = 1; part < in->source_count; part++) {
    const uint64_t *a = source(warp, in, part);
    EACH_LANE (i) d[i] = (d[i] & low_bits(part * bits)) | a[i] << part * bits;
  }
  for (int part = 0; part < in->result_count; part++) {
    if (part)
      EACH_LANE (i) d[i] >>= bits;
    put(warp, in, part, d);
  }
}

VECTORISED void run_select(Warp *warp, const Instruction *in) {
  const uint64_t *a = source(warp, in, 0), *b = source(warp, in, 1), *c = source(warp, in, 2);
  uint64_t negated = in->source_negated;
  Lanes d;
  EACH_LANE (i) d[i] = b[i] ^ ((a[i] ^ b[i]) & -((c[i] & 1) ^ negated));
  put(warp, in, 0, d);
}

// PTX leaves a division by zero unspecified. This gives a value that no one would count on.
static uint64_t divide(uint64_t a, uint64_t b, bool sign, bool remainder) {
  if (!b) return 0xfdfdfdfdfdfdfdfd;
  if (!sign) return remainder ? a % b : a / b;
  if (b == UINT64_MAX) return remainder ? 0 : -a;
  return remainder ? (int64_t)a % (int64_t)b : (int64_t)a / (int64_t)b;
}

VECTORISED void run_integer(Warp *warp, const Instruction *in) {
  Lanes a, b, d;
  read_extended(warp, in, 0, a);
  read_extended(warp, in, in->source_count - 1, b);
  const uint64_t *count = source(warp, in, in->source_count - 1);
  bool sign = is_signed(in->type);
  uint64_t top = (uint64_t)sign << 63;
  switch (in->name) {
  case W_add: MAP(a[i] + b[i]);
  case W_sub: MAP(a[i] - b[i]);
  case W_neg: MAP(-a[i]);
  case W_abs: MAP((int64_t)a[i] < 0 ? -a[i] : a[i]);
  case W_min: MAP((a[i] ^ top) < (b[i] ^ top) ? a[i] : b[i]);
  case W_max: MAP((a[i] ^ top) > (b[i] ^ top) ? a[i] : b[i]);
  case W_shr:
    EACH_LANE (i) {
      uint64_t fill = -((a[i] & top) >> 63);
      d[i] = (count[i] < 64 ? (a[i] ^ fill) >> count[i] : 0) ^ fill;
    }
    break;
  default: MAP(divide(a[i], b[i], sign, in->name == W_rem));
  }
  put(warp, in, 0, d);
}

void run_carry(Warp *warp, const Instruction *in) {
  const uint64_t *a = source(warp, in, 0), *b = source(warp, in, 1);
  uint64_t *carry = warp->slots[SLOT_CARRY];
  Lanes d = {0};
  EACH_OF (i, warp->active) {
    Uint128 other = (Uint128)b[i] + (in->name == W_addc || in->name == W_subc ? carry[i] & 1 : 0);
    Uint128 result = in->name == W_add || in->name == W_addc ? a[i] + other : a[i] - other;
    if (has(in, W_cc)) carry[i] = result >> type_bits[in->type] & 1;
    d[i] = result;
  }
  put(warp, in, 0, d);
}

VECTORISED void run_multiply(Warp *warp, const Instruction *in) {
  Lanes a, b, d;
  read_extended(warp, in, 0, a);
  read_extended(warp, in, 1, b);
  int shift = in->mode == W_hi ? type_bits[in->type] : 0;
  if (shift < 64)
    EACH_LANE (i) d[i] = a[i] * b[i] >> shift;
  else if (is_signed(in->type))
    EACH_LANE (i) d[i] = (Int128)(int64_t)a[i] * (int64_t)b[i] >> 64;
  else
    EACH_LANE (i) d[i] = (Uint128)a[i] * b[i] >> 64;
  const uint64_t *c = source(warp, in, 2);
  if (in->name == W_mad)
    EACH_LANE (i) d[i] += c[i];
  put(warp, in, 0, d);
}

uint64_t combine_integers(Word operation, Type type, uint64_t a, uint64_t b) {
  bool less = is_signed(type) ? (int64_t)extend(a, type) < (int64_t)extend(b, type) : a < b;
  switch (operation) {
  case W_add: return a + b;
  case W_min: return less ? a : b;
  case W_max: return less ? b : a;
  case W_and: return a & b;
  case W_or: return a | b;
  case W_xor: return a ^ b;
  case W_inc: return a >= b ? 0 : a + 1;
  case W_dec: return !a || a > b ? b : a - 1;
  default: return b;
  }
}

void run_integer_pairs(Warp *warp, const Instruction *in) {
  const uint64_t *a = source(warp, in, 0), *b = source(warp, in, 1);
  Type type = in->type == T_s16x2 ? T_s16 : T_u16;
  Lanes d;
  EACH_LANE (i) {
    uint16_t low = combine_integers(in->name, type, a[i] & 0xffff, b[i] & 0xffff);
    d[i] = combine_integers(in->name, type, a[i] >> 16, b[i] >> 16) << 16 | low;
  }
  put(warp, in, 0, d);
}

// Bits

static uint64_t significant_bits(uint64_t a) { return a ? 64 - __builtin_clzll(a) : 0; }

static uint64_t reverse(uint64_t a, int bits) {
  uint64_t reversed = 0;
  for (int i = 0; i < bits; i++) reversed = reversed << 1 | (a >> i & 1);
  return reversed;
}

static uint64_t find_top_bit(const Instruction *in, uint64_t a) {
  a = extend(a, in->type);
  uint64_t length = significant_bits(is_signed(in->type) && (int64_t)a < 0 ? ~a : a);
  return length && has(in, W_shiftamt) ? type_bits[in->type] - length : length - 1;
}

static uint64_t funnel(const Instruction *in, uint64_t low, uint64_t high, uint64_t count) {
  count = !has(in, W_clamp) ? count & 31 : count < 32 ? count : 32;
  uint64_t both = high << 32 | (uint32_t)low;
  return in->mode == W_l ? both << count >> 32 : both >> count;
}

static uint64_t extract(Type type, uint64_t a, uint8_t start, uint8_t length) {
  a = extend(a, type);
  if (!is_signed(type)) return start < 64 ? a >> start & low_bits(length) : 0;
  if (!length) return 0;
  uint64_t field = (int64_t)a >> (start < 63 ? start : 63);
  return length < 64 ? (uint64_t)((int64_t)(field << (64 - length)) >> (64 - length)) : field;
}

static uint64_t insert(uint64_t field, uint64_t into, uint8_t start, uint8_t length) {
  if (start >= 64) return into;
  uint64_t mask = low_bits(length) << start;
  return (into & ~mask) | (field << start & mask);
}

static uint64_t permute(uint64_t a, uint64_t b, uint64_t selectors) {
  uint64_t bytes = b << 32 | (uint32_t)a, result = 0;
  for (int i = 0; i < 4; i++, selectors >>= 4) {
    uint64_t byte = bytes >> (selectors & 7) * 8 & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

static uint64_t look_up(uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
  uint64_t result = 0;
  for (int row = 0; row < 8; row++)
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

VECTORISED void run_bits(Warp *warp, const Instruction *in) {
  const uint64_t *a = source(warp, in, 0), *b = source(warp, in, 1);
  const uint64_t *c = source(warp, in, 2), *e = source(warp, in, 3);
  int bits = type_bits[in->type];
  uint64_t magnitude = low_bits(bits - 1);
  Lanes d;
  switch (in->name) {
  case W_and: MAP(a[i] & b[i]);
  case W_or: MAP(a[i] | b[i]);
  case W_xor: MAP(a[i] ^ b[i]);
  case W_not: MAP(~a[i]);
  case W_cnot: MAP(!a[i]);
  case W_shl: MAP(b[i] < 64 ? a[i] << b[i] : 0);
  case W_shf: MAP(funnel(in, a[i], b[i], c[i]));
  case W_popc: MAP(__builtin_popcountll(a[i]));
  case W_clz: MAP(bits - significant_bits(a[i]));
  case W_brev: MAP(reverse(a[i], bits));
  case W_bfind: MAP(find_top_bit(in, a[i]));
  case W_bfe: MAP(extract(in->type, a[i], b[i], c[i]));
  case W_bfi: MAP(insert(a[i], b[i], c[i], e[i]));
  case W_prmt: MAP(permute(a[i], b[i], c[i]));
  case W_lop3: MAP(look_up(a[i], b[i], c[i], e[i]));
  default: MAP((a[i] & ~magnitude) | (b[i] & magnitude)); // copysign takes the sign from the first
  }
  put(warp, in, 0, d);
}

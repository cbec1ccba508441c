// The instructions in which the lanes of a warp exchange values.
#include "warp.h"

// What a shuffle reads from a lane that does not take part: a NaN, and an unlikely integer.
#define UNDEFINED 0x7ffdfdfd

static uint32_t members(const Warp *warp, const Instruction *in, unsigned lane) {
  return source(warp, in, in->source_count - 1)[lane] & warp->active;
}

void run_shuffle(Warp *warp, const Instruction *in) {
  const uint64_t *a = source(warp, in, 0), *b = source(warp, in, 1), *c = source(warp, in, 2);
  Lanes d, in_range;
  EACH_LANE (lane) {
    int step = b[lane] & 31, segment = c[lane] >> 8 & 31;
    int first = lane & segment, bound = first | (c[lane] & 31 & ~segment);
    int from = in->mode == W_up     ? lane - step
               : in->mode == W_down ? lane + step
               : in->mode == W_bfly ? lane ^ step
                                    : first | (step & ~segment);
    in_range[lane] = in->mode == W_up ? from >= bound : from <= bound;
    if (!in_range[lane]) from = lane;
    d[lane] = members(warp, in, lane) >> from & 1 ? a[from] : UNDEFINED;
  }
  put(warp, in, 0, d);
  if (in->result_count > 1) put(warp, in, 1, in_range);
}

void run_vote(Warp *warp, const Instruction *in) {
  uint32_t ayes = lanes_where(source(warp, in, 0), in->source_negated);
  Lanes d;
  EACH_LANE (i) {
    uint32_t voters = members(warp, in, i), votes = ayes & voters;
    d[i] = in->mode == W_ballot ? votes
           : in->mode == W_any  ? votes != 0
                                : votes == voters || (in->mode == W_uni && !votes);
  }
  put(warp, in, 0, d);
}

void run_match(Warp *warp, const Instruction *in) {
  const uint64_t *a = source(warp, in, 0);
  Lanes d = {0};
  EACH_OF (i, warp->active) {
    EACH_OF (j, members(warp, in, i)) d[i] |= (uint64_t)(a[i] == a[j]) << j;
  }
  put(warp, in, 0, d);
}

void run_redux(Warp *warp, const Instruction *in) {
  const uint64_t *a = source(warp, in, 0);
  Lanes d = {0};
  EACH_OF (i, warp->active) {
    d[i] = a[i];
    EACH_OF (j, members(warp, in, i) & ~(1u << i))
      d[i] = combine_integers(in->mode, in->type, d[i], a[j]);
  }
  put(warp, in, 0, d);
}

void run_active_mask(Warp *warp, const Instruction *in) {
  Lanes d;
  EACH_LANE (i) d[i] = warp->active;
  put(warp, in, 0, d);
}

void run_warp_barrier(Warp *warp, const Instruction *in) {
  uint64_t now = ++warp->block->now;
  EACH_OF (i, warp->active) {
    EACH_OF (j, source(warp, in, 0)[i]) warp->met[i][j] = now;
  }
}

// Matrix products. Each four lanes hold a row of A, a column of B and a row of C; within the four,
// a lane holds one 32-bit word, which is two neighbouring elements if they have 16 bits.

enum { M = 16, N = 8, MAX_K = 16 };

static inline double element(uint64_t word, Type type, int half) {
  return decode_float(type_bits[type] == 16 ? word >> 16 * half & 0xffff : word, type);
}

// The device's order and width of summation are unspecified. This sums in doubles, and rounds once.
VECTORISED void run_mma(Warp *warp, const Instruction *in) {
  Type type = in->source_type;
  int packed = 32 / type_bits[type], depth = in->mode == W_m16n8k16 ? 16 : 8;
  int b_words = depth / (4 * packed), a_words = 2 * b_words, c_packed = 32 / type_bits[in->type];
  double a[M][MAX_K] = {0}, b[MAX_K][N] = {0}, c[M][N];
  EACH_LANE (lane) {
    int group = lane / 4, place = lane % 4;
    for (int half = 0; half < packed; half++) {
      for (int w = 0; w < a_words; w++)
        a[group + 8 * (w % 2)][(4 * (w / 2) + place) * packed + half] =
            element(source(warp, in, w)[lane], type, half);
      for (int w = 0; w < b_words; w++)
        b[(4 * w + place) * packed + half][group] =
            element(source(warp, in, a_words + w)[lane], type, half);
    }
    for (int e = 0; e < 4; e++)
      c[group + 8 * (e / 2)][2 * place + e % 2] =
          element(source(warp, in, a_words + b_words + e / c_packed)[lane], in->type, e % 2);
  }

  for (int row = 0; row < M; row++)
    for (int k = 0; k < depth; k++)
      for (int column = 0; column < N; column++) c[row][column] += a[row][k] * b[k][column];

  Lanes d[4] = {0};
  EACH_LANE (lane) {
    for (int e = 0; e < 4; e++) {
      double sum = c[lane / 4 + 8 * (e / 2)][lane % 4 * 2 + e % 2];
      d[e / c_packed][lane] |= encode_float(sum, in->type, W_rn) << 16 * (e % c_packed);
    }
  }
  for (int w = 0; w < in->result_count; w++) put(warp, in, w, d[w]);
}

// Fourier transforms and random bits.
#include "expand/fourier.h"
#include "expand/random.h"
#include "import/translate.h"

static void fft(site *s) {
  static const char *const kinds[] = {
      [FOURIER_FFT] = "FFT",
      [FOURIER_IFFT] = "IFFT",
      [FOURIER_RFFT] = "RFFT",
      [FOURIER_IRFFT] = "IRFFT",
      NULL,
  };
  fourier_kind kind = (fourier_kind)read_choice(s, "fft_type", kinds);
  int64_t lengths[3];
  int count = mlir_integers(mlir_find(s->attributes, "fft_length"), lengths, COUNT_OF(lengths));
  if (count < 1) ir_fail(s->b, XRT_INVALID_PROGRAM, "expected fft_length to be 1 to 3 integers");
  if (expect_length(s->b, (int)s->n_out, 1, "result"))
    give_pair(s, 0, expand_fourier(s->b, kind, operand_pair(s, 0), lengths, count));
}

// The dynamic form has the shape of the bits as a second operand.
static void rng_bit_generator(site *s) {
  static const char *const names[] = {"THREE_FRY", "PHILOX", "DEFAULT", NULL};
  bool is_three_fry = read_choice(s, "rng_algorithm", names) == 0;
  if (!expect_length(s->b, (int)s->n_out, 2, "results")) return;
  const mlir_type *type = s->declared[1];
  ir_sizes dims = s->n_in == 2 ? operand_sizes(s, 1, type->rank) : (ir_sizes){0};
  for (; dims.n < type->rank; dims.n++) dims.at[dims.n] = result_size(s, 1, dims.n);
  random_algorithm algorithm = is_three_fry ? RANDOM_THREE_FRY : RANDOM_PHILOX;
  random_draw draw = expand_random_bits(s->b, algorithm, s->in[0], type->dtype, &dims);
  s->out[0] = draw.state;
  s->out[1] = draw.bits;
}

const op_rule signal_rules[] = {
    {"fft", 1, .to_nodes = fft, .on_complex = COMPLEX_PAIRS},
    {"rng_bit_generator", 1, .to_nodes = rng_bit_generator},
    {"@stablehlo.dynamic_rng_bit_generator", 2, .to_nodes = rng_bit_generator},
    {0},
};

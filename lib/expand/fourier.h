// Discrete Fourier transforms, in O(n log n) at every length.
#pragma once

#include "expand/complex.h"

typedef enum fourier_kind {
  FOURIER_FFT,
  FOURIER_IFFT,
  FOURIER_RFFT,  // of a real tensor: the first n / 2 + 1 terms along the last axis
  FOURIER_IRFFT, // its inverse
} fourier_kind;

// Over the last `count` axes, 1 to 3, whose lengths are static. The others may be symbolic.
complex_node expand_fourier(ir_builder *b, fourier_kind kind, complex_node x,
                            const int64_t *lengths, int count);

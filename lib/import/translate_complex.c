// Applies rules to complex tensors.
#include "import/translate.h"

complex_node operand_pair(const site *s, size_t index) {
  return (complex_node){s->in[index], s->in_imaginary ? s->in_imaginary[index] : NULL};
}

bool result_is_complex(const site *s, size_t index) {
  return s->out_imaginary && s->out_imaginary[index];
}

void give_pair(site *s, size_t index, complex_node z) {
  s->out[index] = z.re;
  if (result_is_complex(s, index))
    s->out_imaginary[index] = complex_imaginary(s->b, z);
  else if (z.im)
    ir_fail(s->b, XRT_INVALID_PROGRAM, "expected the result to be real, got a complex one");
}

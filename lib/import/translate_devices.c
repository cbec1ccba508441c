// Hints about placement and memory, which change no value.
#include "import/translate.h"

static void allocate(site *s) {
  for (size_t i = 0; i < s->n_out; i++) s->out[i] = blank_result(s, i);
}

#define RULE(name, function)                                                                       \
  { name, ANY_COUNT, .to_nodes = (function), .on_complex = COMPLEX_FLAT }

const op_rule device_rules[] = {
    RULE("sdy.propagation_barrier", pass_operands_on),
    RULE("@annotate_device_placement", pass_operands_on),
    RULE("@LayoutConstraint", pass_operands_on),
    RULE("@dce_sink", ignore_operands),
    RULE("@AllocateBuffer", allocate),
    {0},
};

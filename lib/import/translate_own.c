// XRT's own custom calls and composites, for what StableHLO has no op. lib/export writes them.
#include "import/translate.h"

// The operands are the condition, the witness, and the sizes that the message shows.
static void assertion(site *s) {
  const char *message = mlir_string(mlir_find(s->attributes, "error_message"));
  if (s->n_in < 2 || s->n_in > 2 + IR_MAX_RANK)
    ir_fail(s->b, XRT_INVALID_PROGRAM, "expected 2 to %d operands, got %zu", 2 + IR_MAX_RANK,
            s->n_in);
  if (!expect_length(s->b, (int)s->n_out, 0, "results")) return;
  ir_sizes shown = {0};
  for (size_t i = 2; i < s->n_in; i++) shown.at[shown.n++] = operand_sizes(s, i, 1).at[0];
  ir_assert(s->b, s->in[0], s->in[1], &shown, message ? message : "the assertion does not hold");
}

// The operands are an integer, and perhaps its bound.
static const ir_node *data_size(site *s) {
  if (s->n_in != 2 && !expect_length(s->b, (int)s->n_in, 1, "operand")) return s->b->poison;
  const expr *bound = s->n_in == 2 ? operand_sizes(s, 1, 1).at[0] : NULL;
  return ir_size(s->b, ir_late_size(s->b, s->in[0], bound));
}

const op_rule own_rules[] = {
    {"xrt.fma", 3, .to_node = multiply_add}, // a composite, whose decomposition rounds twice
    {"@xrt.assert", ANY_COUNT, .to_nodes = assertion},
    {"@xrt.data_size", ANY_COUNT, .to_node = data_size},
    {0},
};

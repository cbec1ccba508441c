// Custom calls. Two are XRT's own, for what StableHLO has no op: see docs/formats.md.
#include "export/printer.h"

#include <string.h>

static void write_assert(printer *p, const ir_node *n) {
  terms in = terms_of(p, n->in, n->n_in);
  for (int k = 0; k < n->attr->value.n; k++)
    vec_push(p->arena, &in, size_term(p, n->attr->value.at[k]));
  write_op(p, "custom_call", in.at, in.n, (terms){0},
           arena_format(p->arena,
                        "call_target_name = \"xrt.assert\", has_side_effect = true, "
                        "error_message = %s",
                        quoted(p, n->data, strlen(n->data))));
}

static void write_late_size(printer *p, const ir_node *n) {
  const ir_late *late = &p->g->late_sizes.at[n->attr->index];
  term in[2] = {term_of(p, n->in[0])};
  if (late->bound) in[1] = size_term(p, late->bound);
  define_size(p, late->symbol,
              apply(p, "custom_call", in, late->bound ? 2 : 1, scalar_of(p, XRT_I64),
                    "call_target_name = \"xrt.data_size\", has_side_effect = true"));
  write_checks(p, late->checks);
}

// The host's functions

static void write_configuration(printer *p, const ir_callee *callee) {
  const xrt_attribute *all = callee->attributes;
  if (callee->attribute_count == 1 && !all->dtype && strcmp(all->name, "backend_config") == 0) {
    fprintf(p->out, ", backend_config = %s", quoted(p, all->data, all->count));
    return;
  }
  fputs(", api_version = 4 : i32, backend_config = {", p->out);
  for (size_t i = 0; i < callee->attribute_count; i++) {
    fprintf(p->out, "%s%s = ", i ? ", " : "", quoted(p, all[i].name, strlen(all[i].name)));
    ir_sizes dims = {1, {whole_number(p, (int64_t)all[i].count)}};
    if (all[i].dtype)
      write_dense(p, tensor_of(p, all[i].dtype, &dims), all[i].data);
    else
      fputs(quoted(p, all[i].data, all[i].count), p->out);
  }
  fputs("}", p->out);
}

static void write_aliases(printer *p, const ir_node *n, const int *aliases) {
  const char *separator = "";
  fputs(", output_operand_aliases = [", p->out);
  for (size_t i = 0; i < n->type->n_parts; i++) {
    if (aliases[i] < 0) continue;
    fprintf(p->out,
            "%s#stablehlo.output_operand_alias<output_tuple_indices = [%s], operand_index = %d, "
            "operand_tuple_indices = []>",
            separator, n->type->n_parts > 1 ? arena_format(p->arena, "%zu", i) : "", aliases[i]);
    separator = ", ";
  }
  fputs("]", p->out);
}

// If any result has a symbolic size, the shapes of all follow the operands.
static void add_shapes(printer *p, terms *in, terms out) {
  bool is_static = true;
  vec_each (x, out) is_static &= are_static(&x->type->dims);
  for (size_t i = 0; i < out.n && !is_static; i++)
    vec_push(p->arena, in, sizes_term(p, &out.at[i].type->dims));
}

static void write_shape_positions(printer *p, size_t first, size_t end) {
  for (size_t i = first; i < end; i++)
    fprintf(p->out, "%s%zu", i == first ? ", indices_of_shape_operands = dense<[" : ", ", i);
  if (first < end) fprintf(p->out, "]> : tensor<%zuxi64>", end - first);
}

static terms write_call(printer *p, const ir_node *n) {
  const ir_callee *callee = n->data;
  terms in = terms_of(p, n->in, n->n_in), out = new_results(p, n->type);
  for (size_t i = 0; callee->is_complex && i < in.n + out.n; i++) {
    if (callee->is_complex[i] && i < in.n) in.at[i] = as_complex(p, in.at[i]);
    if (callee->is_complex[i] && i >= in.n) out.at[i - in.n] = seen_as_complex(p, out.at[i - in.n]);
  }
  add_shapes(p, &in, out);
  begin_op(p, "custom_call", in.at, in.n, out);
  fprintf(p->out, " {call_target_name = %s", quoted(p, callee->name, strlen(callee->name)));
  if (callee->has_effect) fputs(", has_side_effect = true", p->out);
  if (callee->is_manual) fputs(", mhlo.sharding = \"{manual}\"", p->out);
  if (callee->attribute_count) write_configuration(p, callee);
  if (callee->aliases) write_aliases(p, n, callee->aliases);
  write_shape_positions(p, n->n_in, in.n);
  fputs("}", p->out);
  end_op(p, in.at, in.n, out, NULL);
  vec_each (x, out)
    if (x->is_complex) *x = as_real(p, *x);
  return out;
}

terms write_effect(printer *p, const ir_node *n) {
  if (n->op == OP_CALL) return write_call(p, n);
  (n->op == OP_ASSERT ? write_assert : write_late_size)(p, n);
  return (terms){0};
}

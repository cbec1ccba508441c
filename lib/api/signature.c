#include "api/signature.h"

#include "ir/require.h"

#include <string.h>

static const char *copy_string(arena *a, const char *s) { return arena_copy(a, s, strlen(s) + 1); }

static program_tensor link_tensor(tape_writer *w, const ir_type *type, bool is_complex) {
  size_t rank = (size_t)type->dims.n - is_complex;
  xrt_dtype dtype = dtype_whole(type->dtype, is_complex);
  int64_t *dims = arena_new(w->arena, int64_t, rank);
  const char **sizes = arena_new(w->arena, const char *, rank);
  size_ref *refs = arena_new(w->arena, size_ref, rank);
  for (size_t axis = 0; axis < rank; axis++) {
    const expr *size = type->dims.at[axis];
    dims[axis] = expr_is_constant(size) ? size->value : -1;
    sizes[axis] = copy_string(w->arena, expr_string(size));
    refs[axis] = tape_add(w, size);
  }
  return (program_tensor){{rank, dims, sizes, dtype},
                          refs,
                          tape_add(w, ir_bytes(type)),
                          ir_sizes_late(&type->dims) != 0};
}

program_checks link_checks(tape_writer *w, const ir_checks *checks) {
  program_checks linked = {0};
  vec_each (check, *checks) {
    program_check c = {.value = tape_add(w, check->value),
                       .exact = check->exact,
                       .message = copy_string(w->arena, check->message)};
    vec_each (shown, check->shown) vec_push(w->arena, &c.shown, tape_add(w, *shown));
    vec_push(w->arena, &linked, c);
  }
  return linked;
}

static size_ref link_late_size(program *p, tape_writer *w, const ir_late *late) {
  const expr *symbol = late->symbol, *most = expr_constant(symbol->pool, symbol->max);
  size_ref value = tape_late(w, symbol, expr_constant(symbol->pool, symbol->min),
                             late->bound ? late->bound : most);
  vec_push(w->arena, &p->late_sizes, (program_late_size){.value = value});
  return value;
}

static size_ref link_symbol(program *p, tape_writer *w, const ir_graph *g, const ir_symbol *s) {
  if (s->source == SYMBOL_LATE) return link_late_size(p, w, &g->late_sizes.at[s->position]);
  if (s->source == SYMBOL_DERIVED) return tape_define(w, s->symbol, s->value);
  program_input input = {tape_input(w, s->symbol), s->parameter, s->position,
                         s->source == SYMBOL_ELEMENT};
  vec_push(w->arena, &p->inputs, input);
  return input.value;
}

// The tape notices an overflow, and generated code does not. So it also gets the sizes that only
// such code computes, as that of a view which is never stored.
static void watch_for_overflow(tape_writer *w, const ir_graph *g) {
  ir_nodes live = ir_live_nodes(g, g->main, w->known.arena);
  vec_each (n, live) {
    const expr *size = (*n)->op == OP_SIZE ? (*n)->attr->value.at[0] : (*n)->type->count;
    if (size->min == INT64_MIN || size->max == INT64_MAX) tape_add(w, size);
  }
}

void link_signature(program *p, tape_writer *w, const ir_graph *g) {
  vec_each (s, g->symbols) vec_push(w->arena, &p->symbols, link_symbol(p, w, g, s));
  for (size_t i = 0; i < p->late_sizes.n; i++)
    p->late_sizes.at[i].checks = link_checks(w, &g->late_sizes.at[i].checks);
  if (g->batch) p->batch_size = tape_add(w, g->batch);
  vec_each (d, g->donations)
    vec_push(w->arena, &p->donations, (program_donation){(size_t)d->argument, (size_t)d->result});
  p->checks = link_checks(w, &g->main->checks);
  watch_for_overflow(w, g);
  for (size_t i = 0; i < g->main->parameters.n; i++) {
    bool is_complex = i < g->complex_parameters.n && g->complex_parameters.at[i];
    vec_push(w->arena, &p->arguments, link_tensor(w, g->main->parameters.at[i]->type, is_complex));
  }
  for (size_t i = 0; i < g->main->results.n; i++) {
    bool is_complex = i < g->complex_results.n && g->complex_results.at[i];
    vec_push(w->arena, &p->results, link_tensor(w, g->main->results.at[i]->type, is_complex));
    uint32_t late = ir_sizes_late(&g->main->results.at[i]->type->dims);
    if (late)
      vec_push(w->arena, &p->late_sizes.at[late - 1].places, (address_ref)(p->arguments.n + i));
  }
}

program_call *link_call(program *p, tape_writer *w, const ir_graph *g, const ir_node *n) {
  const ir_callee *callee = n->data;
  program_call call = {.name = copy_string(w->arena, callee->name),
                       .place = ir_location_string(w->arena, g, n->location),
                       .operand_count = n->n_in};
  for (size_t i = 0; i < n->n_in + n->type->n_parts; i++) {
    const ir_type *type = i < n->n_in ? n->in[i]->type : n->type->parts[i - n->n_in];
    vec_push(w->arena, &call.tensors,
             link_tensor(w, type, callee->is_complex && callee->is_complex[i]));
  }
  call.attributes.at = ir_copy_attributes(w->arena, callee->attributes, callee->attribute_count);
  call.attributes.n = call.attributes.at ? callee->attribute_count : 0;
  if (!call.attributes.at) w->arena->reserve->tapped = true; // which ends the compile
  vec_push(w->arena, &p->calls, call);
  return &p->calls.at[p->calls.n - 1];
}

void link_assertion(program *p, tape_writer *w, const ir_node *n) {
  program_assertion assertion = {.message = copy_string(w->arena, n->data)};
  for (int k = 0; k < n->attr->value.n; k++)
    vec_push(w->arena, &assertion.shown, tape_add(w, n->attr->value.at[k]));
  vec_push(w->arena, &p->assertions, assertion);
}

// A stage as text, for people.
#include "ir/print.h"
#include "kernel/stage.h"

#include <inttypes.h>

static void print_axes(text *t, const char *title, const ir_sizes *axes) {
  for (int i = 0; i < axes->n; i++) {
    text_add(t, "%s%s < ", i ? ", " : title, axes->at[i]->name);
    expr_print(t, axes->at[i]->limit);
  }
}

static void print_element(text *t, tensor *of, const expr *offset) {
  text_add(t, "t%u[", tensor_find(of)->id);
  expr_print(t, offset);
  text_add(t, "]");
}

static void print_value(text *t, const value *v) {
  text_add(t, "  v%u: %s = ", v->id, dtype_of(v->dtype)->name);
  switch (v->kind) {
  case VALUE_CONSTANT: ir_print_real(t, 9, scalar_to_double(v->dtype, v->bits)); break;
  case VALUE_INDEX:
  case VALUE_TEST: expr_print(t, v->index); break;
  case VALUE_LOAD: print_element(t, v->tensor, v->index); break;
  case VALUE_STATE: text_add(t, "state %" PRIu64, v->bits); break;
  case VALUE_OP: text_add(t, "%s", op_info(v->op)->name); break;
  }
  for (size_t i = 0; i < v->n_in; i++)
    text_add(t, "%s v%u", v->kind == VALUE_LOAD ? " if" : i ? "," : "", v->in[i]->id);
  text_add(t, "%s\n", v->kind == VALUE_TEST ? " >= 0" : "");
}

const char *stage_kind_name(stage_kind kind) {
  static const char *const names[] = {"map", "fold", "scan", "scatter", "sort"};
  return names[kind];
}

void stage_print(text *t, const stage *s) {
  text_add(t, "%s", stage_kind_name(s->kind));
  print_axes(t, " for ", &s->axes);
  print_axes(t, " over ", &s->inner);
  if (s->map.vector) text_add(t, "; %d lanes along %s", s->map.lanes, s->map.vector->name);
  if (s->map.tile_rows) text_add(t, " in tiles of %d rows", s->map.tile_rows);
  text_add(t, "\n");
  value_list values = stage_values(s);
  vec_each (v, values) {
    print_value(t, *v);
    vec_each (binding, s->bindings) {
      if (binding->value == *v) text_add(t, "  %s = v%u\n", binding->symbol->name, (*v)->id);
    }
  }
  for (size_t i = 0; i < s->states.n; i++) {
    text_add(t, "  state %zu takes v%u", i, s->states.at[i].next->id);
    if (s->states.at[i].start) text_add(t, ", from v%u", s->states.at[i].start->id);
    text_add(t, "\n");
  }
  if (s->less) text_add(t, "  in order of v%u\n", s->less->id);
  vec_each (store, s->stores) {
    text_add(t, "  ");
    print_element(t, store->tensor, store->offset);
    text_add(t, " = v%u", store->value->id);
    if (store < s->stores.at + s->step_stores) text_add(t, " at each step");
    if (store->guard) text_add(t, " if v%u", store->guard->id);
    text_add(t, "\n");
  }
}

#include "ir/print.h"

#include "ir/schedule.h"
#include "ir/sharding.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { SHOWN_ELEMENTS = 8 };

typedef struct printer {
  text *t;
  const ir_graph *graph;
  ir_schedule schedule;
  uint32_t *names; // by node id, in the order of printing
  uint32_t named;
} printer;

static const char *comma(size_t i) { return i ? ", " : ""; }

static void print_sizes(text *t, const ir_sizes *sizes) {
  text_add(t, "[");
  for (int k = 0; k < sizes->n; k++) {
    text_add(t, "%s", comma((size_t)k));
    expr_print(t, sizes->at[k]);
  }
  text_add(t, "]");
}

static void print_tensor_type(text *t, const ir_type *type) {
  text_add(t, "%s", dtype_of(type->dtype)->name);
  print_sizes(t, &type->dims);
}

void ir_print_real(text *t, int digits, double value) {
  char word[48];
  snprintf(word, sizeof word, "%.*g", digits, value);
  int whole = (int)strspn(word, "+-0123456789einfa");
  const char *fraction = word + whole + strcspn(word + whole, "0123456789");
  text_add(t, "%.*s%s%s", whole, word, *fraction ? "." : "", fraction);
}

static void print_type(text *t, const ir_type *type) {
  if (type->dtype) {
    print_tensor_type(t, type);
    return;
  }
  text_add(t, "(");
  for (size_t i = 0; i < type->n_parts; i++) {
    text_add(t, "%s", comma(i));
    print_tensor_type(t, type->parts[i]);
  }
  text_add(t, ")");
}

const char *ir_type_string(ir_graph *g, const ir_type *type) {
  text t = {.arena = &g->arena};
  print_type(&t, type);
  return text_string(&t);
}

// An attribute that is 0 or empty is left out.

static void print_int(text *t, const char *name, const int *value) {
  if (*value) text_add(t, " %s=%d", name, *value);
}

static void print_ir_axes(text *t, const char *name, const ir_axes *axes) {
  if (!axes->n) return;
  text_add(t, " %s=[", name);
  for (int k = 0; k < axes->n; k++) text_add(t, "%s%d", comma((size_t)k), axes->at[k]);
  text_add(t, "]");
}

static void print_ir_sizes(text *t, const char *name, const ir_sizes *sizes) {
  if (!sizes->n) return;
  text_add(t, " %s=", name);
  print_sizes(t, sizes);
}

static void print_element(text *t, xrt_dtype dtype, scalar value) {
  if (dtype_is(dtype, CLASS_FLOAT))
    ir_print_real(t, dtype == XRT_F64 ? 17 : 9, scalar_to_double(dtype, value));
  else if (dtype_is(dtype, CLASS_SIGNED))
    text_add(t, "%" PRId64, scalar_to_int(dtype, value));
  else
    text_add(t, "%" PRIu64, value);
}

static void print_constant(text *t, const ir_node *n) {
  size_t count = (size_t)n->type->count->value, width = (size_t)dtype_of(ir_dtype(n))->bytes;
  for (size_t i = 0; i < count && i < SHOWN_ELEMENTS; i++) {
    text_add(t, i ? ", " : " ");
    print_element(t, ir_dtype(n), scalar_load(ir_dtype(n), (const char *)n->data + i * width));
  }
  if (count > SHOWN_ELEMENTS) text_add(t, ", ...");
}

static void print_names(printer *p, const ir_node *const *nodes, size_t n) {
  for (size_t i = 0; i < n; i++)
    text_add(p->t, "%s%%%" PRIu32, i ? ", " : " ", p->names[nodes[i]->id]);
}

static void print_node(printer *p, const ir_node *n, int indent) {
  text *t = p->t;
  p->names[n->id] = p->named++;
  text_add(t, "%*s%%%" PRIu32 " = %s", indent, "", p->names[n->id], op_info(n->op)->name);
  print_names(p, n->in, n->n_in);
  if (n->op == OP_CONSTANT) print_constant(t, n);
  if (n->op == OP_CALL) text_add(t, " @%s", ((const ir_callee *)n->data)->name);
#define X(kind, name) print_##kind(t, #name, &n->attr->name);
  IR_ATTRIBUTES(X)
#undef X
  text_add(t, " : ");
  print_type(t, n->type);
  for (const ir_sharding_note *note = ir_sharding_notes(p->graph, n); note; note = note->next)
    text_add(t, " sharded %s", note->sharding->spelling);
}

// NOLINTNEXTLINE(misc-no-recursion): regions nest at most IR_MAX_NESTING deep
static void print_region(printer *p, const ir_region *region, int indent) {
  text *t = p->t;
  text_add(t, " {\n");
  int inner = indent + 2;
  vec_each (check, region->checks) {
    text_add(t, "%*scheck ", inner, "");
    expr_print(t, check->value);
    text_add(t, " %s 0\n", check->exact ? "==" : ">=");
  }
  vec_each (n, region->parameters) {
    print_node(p, *n, inner);
    text_add(t, "\n");
  }
  ir_nodes block = ir_schedule_block(&p->schedule, region);
  vec_each (item, block) {
    const ir_node *n = *item;
    if (n->op == OP_PARAMETER) continue;
    print_node(p, n, inner);
    for (size_t i = 0; i < n->n_regions; i++) {
      ir_op monoid = ir_region_monoid(n->regions[i]);
      if (monoid == OP_COUNT)
        print_region(p, n->regions[i], inner);
      else
        text_add(t, " by %s", op_info(monoid)->name);
    }
    text_add(t, "\n");
  }
  text_add(t, "%*sreturn", inner, "");
  print_names(p, region->results.at, region->results.n);
  text_add(t, "\n%*s}", indent, "");
}

static void print_symbol(text *t, const ir_symbol *symbol) {
  text_add(t, "symbol ");
  expr_print(t, symbol->symbol);
  text_add(t, " = ");
  if (symbol->source == SYMBOL_DERIVED)
    expr_print(t, symbol->value);
  else if (symbol->source == SYMBOL_LATE)
    text_add(t, "late size %zu", symbol->position);
  else
    text_add(t, "%s %zu of parameter %zu",
             symbol->source == SYMBOL_DIMENSION ? "dimension" : "element", symbol->position,
             symbol->parameter);
  text_add(t, "\n");
}

void ir_print_graph(text *t, const ir_graph *g) {
  arena scratch = arena_scratch(&g->arena);
  printer p = {t, g, ir_schedule_graph(g, &scratch), arena_new(&scratch, uint32_t, g->nodes.n), 0};
  vec_each (symbol, g->symbols) print_symbol(t, symbol);
  text_add(t, "program");
  print_region(&p, g->main, 0);
  text_add(t, "\n");
  arena_free(&scratch);
}

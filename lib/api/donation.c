#include "api/donation.h"

#include "ir/print.h"

#include <inttypes.h>

static bool is_taken(const ir_graph *g, int64_t parameter, int64_t result) {
  vec_each (d, g->donations)
    if (d->argument == parameter || d->result == result) return true;
  return false;
}

static bool fits(const ir_graph *g, size_t parameter, size_t result) {
  bool complex_parameter =
      parameter < g->complex_parameters.n && g->complex_parameters.at[parameter];
  bool complex_result = result < g->complex_results.n && g->complex_results.at[result];
  return result < g->main->results.n && complex_parameter == complex_result &&
         g->main->parameters.at[parameter]->type == g->main->results.at[result]->type;
}

// The tensor of which `n` is a changed version.
static const ir_node *origin_of(const ir_node *n) {
  for (;;) {
    if (n->op == OP_UPDATE_SLICE || n->op == OP_RESHAPE)
      n = n->in[0];
    else if (n->op == OP_GET && (n->in[0]->op == OP_SCATTER || n->in[0]->op == OP_WHILE))
      n = n->in[0]->in[n->attr->index];
    else
      return n;
  }
}

static int64_t choose_result(const ir_graph *g, size_t parameter) {
  int64_t first = -1;
  for (size_t i = 0; i < g->main->results.n; i++) {
    if (!fits(g, parameter, i) || is_taken(g, -1, (int64_t)i)) continue;
    if (origin_of(g->main->results.at[i]) == g->main->parameters.at[parameter]) return (int64_t)i;
    if (first < 0) first = (int64_t)i;
  }
  return first;
}

// `d.argument` is one of the graph's parameters.
static xrt_error *donate(ir_graph *g, xrt_donation d) {
  if (is_taken(g, d.argument, -1)) return INVALID("it is donated twice");
  const char *type = ir_type_string(g, g->main->parameters.at[d.argument]->type);
  if (d.result == -1) d.result = choose_result(g, (size_t)d.argument);
  if (d.result == -1) return INVALID("no result of its type, %s, is left for it", type);
  if ((uint64_t)d.result >= g->main->results.n)
    return INVALID("expected a result below %zu, got %" PRId64, g->main->results.n, d.result);
  if (is_taken(g, -1, d.result)) return INVALID("result %" PRId64 " has another donor", d.result);
  if (!fits(g, (size_t)d.argument, (size_t)d.result))
    return INVALID("expected result %" PRId64 " to be %s too, got %s", d.result, type,
                   ir_type_string(g, g->main->results.at[d.result]->type));
  vec_push(&g->arena, &g->donations, d);
  return NULL;
}

// Bound arguments are no parameters of the graph.
static xrt_error *donate_argument(ir_graph *g, const xrt_compile_options *o, xrt_donation d) {
  size_t position = (size_t)d.argument;
  if (position < o->bound_count && o->bound[position]) return INVALID("it is bound");
  for (size_t i = 0; d.argument >= 0 && i < position && i < o->bound_count; i++)
    d.argument -= o->bound[i] != NULL;
  if ((uint64_t)d.argument >= g->main->parameters.n)
    return INVALID("the program has no such argument");
  return donate(g, d);
}

xrt_error *find_donations(ir_graph *g, const xrt_compile_options *o) {
  // Those that name their results choose first.
  for (int chooses = 0; chooses < 2; chooses++) {
    for (size_t i = 0; i < o->donation_count; i++) {
      xrt_donation d = o->donations[i];
      if ((d.result == -1) != chooses) continue;
      XRT_TRY(error_prefix(donate_argument(g, o, d), "%s: cannot donate argument %" PRId64, g->name,
                           d.argument));
    }
  }
  for (int chooses = 0; o->donate_marked && chooses < 2; chooses++) {
    vec_each (mark, g->marks)
      if ((mark->result == -1) == chooses) xrt_error_release(donate(g, *mark));
  }
  return NULL;
}

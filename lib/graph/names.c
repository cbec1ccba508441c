// The language of sizes, and the names that a graph gives them.
#include "graph/graph.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct size_name {
  const char *name;
  const expr *value; // NULL if it is only declared
  int64_t min, max;
  const graph_scope *scope; // of a size from data, which has no value outside it; else NULL
} size_name;

static bool has_name(const void *member, const void *name) {
  return strcmp(((const size_name *)member)->name, name) == 0;
}

// A name that has not been met is declared with the whole range of a size.
static size_name *entry(xrt_graph *g, const char *name) {
  uint64_t hash = hash_bytes(0, name, strlen(name));
  size_name *found = table_find(&g->names, hash, has_name, name);
  if (found) return found;
  found = arena_new(g->arena, size_name, 1);
  *found = (size_name){.name = arena_format(g->arena, "%s", name), .max = EXPR_MAX_SIZE};
  table_insert(&g->names, hash, found);
  return found;
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static size_t name_length(const char *at) {
  static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  return is_digit(*at) ? 0 : strspn(at, letters);
}

bool graph_is_name(const char *word) {
  size_t length = name_length(word);
  return length && length <= SIZE_MAX_NAME && !word[length];
}

// Parsing

typedef struct parser {
  xrt_graph *g;
  const char *source, *at;
  int depth;
  bool may_define;
  size_name *fresh;   // the one name that it has met and that has no value yet
  const expr *symbol; // which stands for it
} parser;

static const expr *refuse(parser *p, const char *fault) {
  ir_fail(&p->g->b, XRT_INVALID_PROGRAM, "in the size '%.200s', %s", p->source, fault);
  p->at = "";
  return ir_int(&p->g->b, 0);
}

static bool accept(parser *p, char mark) {
  p->at += strspn(p->at, " \t\r\n");
  if (*p->at != mark) return false;
  p->at += mark != '\0';
  return true;
}

static const expr *number(parser *p) {
  char *end;
  errno = 0;
  int64_t value = strtoll(p->at, &end, 10);
  p->at = end;
  return errno ? refuse(p, "a number is too large") : ir_int(&p->g->b, value);
}

static const expr *named(parser *p, const char *name) {
  size_name *found = entry(p->g, name);
  if (found->scope && found->scope->is_closed)
    return refuse(p, arena_format(p->g->arena, "%s is of a region that has ended", name));
  if (found->value) return found->value;
  if (!p->may_define)
    return refuse(p, arena_format(p->g->arena, "the name %s is not defined", name));
  if (p->fresh && p->fresh != found)
    return refuse(p, arena_format(p->g->arena, "both %s and %s are new", p->fresh->name, name));
  if (!p->fresh) p->symbol = expr_symbol(&p->g->b.graph->exprs, name, found->min, found->max);
  p->fresh = found;
  return p->symbol;
}

static const expr *sum(parser *p);

// NOLINTBEGIN(misc-no-recursion): at most SIZE_MAX_BRACKETS deep
static const expr *argument(parser *p, char end) {
  const expr *e = sum(p);
  return accept(p, end) ? e : refuse(p, end == ',' ? "expected a comma" : "expected )");
}

static const expr *function(parser *p, const char *name) {
  static const struct {
    const char *name;
    const expr *(*apply)(const expr *, const expr *);
  } functions[] = {{"floordiv", expr_floordiv},
                   {"ceildiv", expr_ceildiv},
                   {"mod", expr_mod},
                   {"min", expr_min},
                   {"max", expr_max}};
  for (size_t i = 0; i < COUNT_OF(functions); i++) {
    if (strcmp(name, functions[i].name) != 0) continue;
    const expr *a = argument(p, ',');
    return functions[i].apply(a, argument(p, ')'));
  }
  if (strcmp(name, "select") != 0)
    return refuse(p, arena_format(p->g->arena, "there is no function %s", name));
  const expr *test = argument(p, ',');
  const expr *a = argument(p, ',');
  return expr_select(test, a, argument(p, ')'));
}

static const expr *primary(parser *p) {
  if (accept(p, '(')) return argument(p, ')');
  if (is_digit(*p->at)) return number(p);
  size_t length = name_length(p->at);
  if (!length) return refuse(p, "expected a number or a name");
  if (length > SIZE_MAX_NAME)
    return refuse(p,
                  arena_format(p->g->arena, "a name has more than %d characters", SIZE_MAX_NAME));
  const char *name = arena_format(p->g->arena, "%.*s", (int)length, p->at);
  p->at += length;
  return accept(p, '(') ? function(p, name) : named(p, name);
}

static const expr *factor(parser *p) {
  if (!accept(p, '-')) return primary(p);
  if (!is_digit(*p->at)) return expr_scale(primary(p), -1);
  p->at--; // the least integer has no positive twin
  return number(p);
}

static const expr *product(parser *p) {
  const expr *e = factor(p);
  while (accept(p, '*')) e = expr_mul(e, factor(p));
  return e;
}

static const expr *sum(parser *p) {
  if (p->depth == SIZE_MAX_BRACKETS)
    return refuse(p, arena_format(p->g->arena, "brackets are nested too deep: the limit is %d",
                                  SIZE_MAX_BRACKETS));
  p->depth++;
  const expr *e = product(p);
  for (bool adds; (adds = accept(p, '+')) || accept(p, '-');)
    e = (adds ? expr_add : expr_sub)(e, product(p));
  p->depth--;
  return e;
}
// NOLINTEND(misc-no-recursion)

static const expr *parse(parser *p) {
  p->at = p->source;
  const expr *e = sum(p);
  if (!accept(p, '\0')) refuse(p, arena_format(p->g->arena, "expected +, - or *, got %c", *p->at));
  return ir_failed(&p->g->b) ? ir_int(&p->g->b, 0) : e;
}

const expr *graph_size(xrt_graph *g, const char *source) {
  return parse(&(parser){.g = g, .source = source});
}

// Defining

void graph_declare(xrt_graph *g, const char *name, int64_t min, int64_t max) {
  if (!graph_is_name(name))
    ir_fail(&g->b, XRT_INVALID_PROGRAM, "expected a name of letters, digits and _, got '%.100s'",
            name);
  if (min > max)
    ir_fail(&g->b, XRT_INVALID_PROGRAM, "expected min to be at most max, got %lld and %lld",
            (long long)min, (long long)max);
  size_name *found = entry(g, name);
  if (found->value) ir_fail(&g->b, XRT_INVALID_PROGRAM, "the name %s is defined already", name);
  found->min = min;
  found->max = max;
}

// Nothing may assume a symbol's range until it is checked, so the check is on its value.
static void require_range(ir_builder *b, const size_name *n, const expr *value) {
  if (value->min < n->min) ir_require_at_least(b, value, ir_int(b, n->min), "%s", n->name);
  if (value->max <= n->max) return;
  const char *message = arena_format(&b->graph->arena, "expected %s to be at most %lld, got {0}",
                                     n->name, (long long)n->max);
  ir_require(b, (ir_check){expr_sub(ir_int(b, n->max), value), false, message, {&value, 1, 1}});
}

static void derive(xrt_graph *g, size_name *n, const expr *symbol, const expr *value) {
  ir_graph *ir = g->b.graph;
  require_range(&g->b, n, value);
  n->value = expr_is_constant(value) || value->late ? value : symbol;
  if (n->value == symbol)
    vec_push(&ir->arena, &ir->symbols, (ir_symbol){symbol, SYMBOL_DERIVED, .value = value});
}

void graph_define(xrt_graph *g, const char *name, const expr *value, int64_t min, int64_t max) {
  graph_declare(g, name, min, max);
  size_name *n = entry(g, name);
  require_range(&g->b, n, value);
  if (ir_failed(&g->b)) return;
  min = max_i64(min, value->min);
  derive(g, n, expr_symbol(&g->b.graph->exprs, name, min, max_i64(min, min_i64(max, value->max))),
         value);
}

// Equal ops share a symbol, which shows the first of its names. Nothing has printed it before that.
void graph_name_late_size(xrt_graph *g, const char *name, const expr *size) {
  ir_graph *ir = g->b.graph;
  graph_declare(g, name, 0, EXPR_MAX_SIZE);
  size_name *n = entry(g, name);
  n->value = size;
  n->scope = g->scope;
  if (size->kind != EXPR_SYMBOL || size->late <= g->late_sizes_named) return;
  g->late_sizes_named = size->late;
  ((expr *)size)->name = arena_format(&ir->arena, "%s", name);
}

static const expr *from_dimension(xrt_graph *g, const expr *symbol, int axis) {
  ir_graph *ir = g->b.graph;
  ir_symbol source = {symbol, SYMBOL_DIMENSION, g->b.region->parameters.n,
                      .position = (size_t)axis};
  vec_push(&ir->arena, &ir->symbols, source);
  return symbol;
}

static const expr *dimension(xrt_graph *g, int axis) {
  const char *name = arena_format(g->arena, "arg%zu_dim%d", g->b.region->parameters.n, axis);
  return from_dimension(g, expr_symbol(&g->b.graph->exprs, name, 0, EXPR_MAX_SIZE), axis);
}

// A call checks each dimension against the signature, and so that the division was exact.
static void solve(xrt_graph *g, const char *source, int axis, const int64_t *bound) {
  parser p = {.g = g, .source = source, .may_define = true};
  const expr *size = parse(&p);
  if (size->late) refuse(&p, "an argument's size cannot follow from data");
  if (!p.fresh || ir_failed(&g->b)) return;
  if (!bound && size == p.symbol && size->min == 0 && size->max == EXPR_MAX_SIZE) {
    p.fresh->value = from_dimension(g, size, axis);
    return;
  }
  const expr *times = expr_coefficient(size, p.symbol);
  if (!times || !expr_is_constant(times) || times->value == 0) {
    refuse(&p, arena_format(g->arena, "a call cannot solve for the new name %s", p.fresh->name));
    return;
  }
  const expr *given = bound ? ir_int(&g->b, bound[axis]) : dimension(g, axis);
  const expr *rest = expr_sub(size, expr_mul(times, p.symbol));
  derive(g, p.fresh, p.symbol, expr_floordiv(expr_sub(given, rest), times));
}

ir_sizes graph_argument_shape(xrt_graph *g, words shape, const int64_t *bound) {
  ir_sizes dims = {.n = (int)shape.n};
  for (int k = 0; k < dims.n; k++)
    if (graph_is_name(shape.at[k])) solve(g, shape.at[k], k, bound);
  for (int k = 0; k < dims.n; k++) {
    solve(g, shape.at[k], k, bound);
    dims.at[k] = graph_size(g, shape.at[k]);
  }
  return dims;
}

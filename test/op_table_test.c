// The pages that list ops are current. With the argument "write", it writes docs/op-table.md.
#include "graph/call.h"
#include "import/translate.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define PAGE "docs/op-table.md"

static bool is_listed(const op_rule *rules, const char *name) {
  while (rules->name && strcmp(rules->name, name) != 0) rules++;
  return rules->name != NULL;
}

static const char *mark(bool holds) { return holds ? " yes " : " "; }

static void add_types(text *t) {
  static const char *const kinds[] = {
      [CLASS_BOOL] = "Bool",   [CLASS_SIGNED] = "Signed",   [CLASS_UNSIGNED] = "Unsigned",
      [CLASS_FLOAT] = "Float", [CLASS_COMPLEX] = "Complex",
  };
  text_add(t, "\n## Types\n\n| NumPy | StableHLO | Kind | Bits |\n|---|---|---|---|\n");
  for (int dtype = DTYPE_FIRST; dtype <= DTYPE_LAST_COMPLEX; dtype++) {
    const dtype_info *d = dtype_of((xrt_dtype)dtype);
    text_add(t, "| `%s` | `%s` | %s | %d |\n", d->numpy_name, d->name, kinds[d->kind], d->bits);
  }
}

// Whether the builder makes the op of operands of that type.
static bool is_taken(ir_op op, xrt_dtype dtype) {
  xrt_graph *g;
  assert_null(xrt_graph_create(NULL, &g));
  xrt_node *x = xrt_parameter(g, dtype, "n");
  xrt_node *in[] = {op == OP_SELECT ? xrt_parameter(g, XRT_BOOL, "n") : x, x, x};
  char retype[64];
  snprintf(retype, sizeof retype, "dtype=%s", xrt_dtype_name(dtype));
  bool is_made = xrt_node_type(xrt_op(g, op_info(op)->name, in, (size_t)op_info(op)->operands,
                                      op_is(op, RETYPES) ? retype : NULL));
  xrt_graph_release(g);
  return is_made;
}

static void add_elementwise_ops(text *t) {
  static const xrt_dtype samples[] = {XRT_BOOL, XRT_I32, XRT_U32, XRT_F32, XRT_C64};
  text_add(t,
           "\n## Elementwise ops\n\nAn op takes every type of a kind. The names are those of the "
           "[builder](builder.md) and, but for the comparisons and `erf`, of StableHLO, whose "
           "`bitcast_convert` takes complex types too.\n\n"
           "| Op | Operands | Bool | Signed | Unsigned | Float | Complex |\n"
           "|---|---|---|---|---|---|---|\n");
  for (ir_op op = 0; op < OP_COUNT; op++) {
    if (!op_is(op, ELEMENTWISE)) continue;
    text_add(t, "| `%s` | %d |", op_info(op)->name, op_info(op)->operands);
    for (size_t i = 0; i < COUNT_OF(samples); i++)
      text_add(t, "%s|", mark(is_taken(op, samples[i])));
    text_add(t, "\n");
  }
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const op_rule *)a)->name, ((const op_rule *)b)->name);
}

static void add_rules(text *t, const char *heading, bool are_calls) {
  VEC(op_rule) rules = {0};
  for (size_t i = 0; rule_lists[i]; i++)
    for (const op_rule *rule = rule_lists[i]; rule->name; rule++)
      if ((rule->name[0] == '@') == are_calls) vec_push(t->arena, &rules, *rule);
  if (rules.n) qsort(rules.at, rules.n, sizeof *rules.at, by_name);
  text_add(t, "\n## %s\n\n| Name | Operands | Complex |\n|---|---|---|\n", heading);
  vec_each (rule, rules) {
    const char *count = arena_format(t->arena, "%d", rule->operands);
    text_add(t, "| `%s` | %s |%s|\n", rule->name, rule->operands == ANY_COUNT ? "vary" : count,
             mark(rule->on_complex != COMPLEX_REFUSED || is_listed(complex_rules, rule->name)));
  }
}

static const char *make_page(arena *a) {
  text t = {.arena = a};
  text_add(&t, "# Table of ops and types\n\n`make docs` writes this page from the compiler's own "
               "tables, and a test checks that it is current. [Ops](ops.md) says how they are "
               "computed, and what is refused. Every platform has them all.\n");
  add_types(&t);
  add_elementwise_ops(&t);
  add_rules(&t, "Other ops of StableHLO and its neighbours", false);
  add_rules(&t, "Targets of `custom_call`", true);
  return t.at;
}

static const char *read_page(arena *a, const char *path) {
  enum { ROOM = 1 << 20 };
  char *page = arena_alloc(a, ROOM);
  FILE *file = fopen(path, "rb");
  assert_non_null(file);
  assert_in_range(fread(page, 1, ROOM - 1, file), 1, ROOM - 2);
  fclose(file);
  return page;
}

static void the_table_is_current(void **state) {
  if (strcmp(make_page(*state), read_page(*state, PAGE)) != 0)
    fail_msg("%s is out of date: run `make docs`", PAGE);
}

static void expect_mention(arena *a, const char *page, const char *op) {
  if (!strstr(page, arena_format(a, "`%s`", op))) fail_msg("docs/builder.md lacks the op %s", op);
}

// The builder's page leaves the elementwise ops of ops.def to the table.
static void every_op_of_the_builder_is_documented(void **state) {
  const char *page = read_page(*state, "docs/builder.md");
  for (size_t i = 0; graph_op_lists[i]; i++)
    for (const graph_op *op = graph_op_lists[i]; op->name; op++)
      expect_mention(*state, page, op->name);
}

static int write_page(arena *a) {
  const char *page = make_page(a);
  FILE *file = fopen(PAGE, "w");
  bool ok = file && fputs(page, file) >= 0;
  return !(file && fclose(file) == 0 && ok);
}

int main(int argc, char **argv) {
  arena a = {0};
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_prestate(the_table_is_current, &a),
      cmocka_unit_test_prestate(every_op_of_the_builder_is_documented, &a),
  };
  bool writes = argc > 1 && strcmp(argv[1], "write") == 0;
  int status = writes ? write_page(&a) : cmocka_run_group_tests(tests, NULL, NULL);
  arena_free(&a);
  return status;
}

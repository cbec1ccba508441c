// Where the scheduler places nodes.
#include "ir/schedule.h"
#include "support/sketch.h"

static const ir_region *place(const ir_schedule *s, const ir_node *n) { return s->places[n->id]; }

static ir_schedule schedule(ir_builder *b, const ir_node *tuple, size_t index) {
  sketch_finish(b, NODES(ir_get(b, tuple, index)), 1);
  return ir_schedule_graph(b->graph, &b->graph->arena);
}

// A loop of a counter and a vector, with its body open.
typedef struct loop {
  const ir_node *inits[2], *counter, *carry;
  const ir_region *test, *body;
} loop;

static loop open_loop(ir_builder *b, const ir_node *x) {
  loop l = {.inits = {sketch_number(b, XRT_I32, 0), x}};
  l.test = sketch_count_to(b, l.inits, 2, 3);
  l.body = ir_open(b);
  l.counter = ir_parameter(b, l.inits[0]->type);
  l.carry = ir_parameter(b, x->type);
  return l;
}

static const ir_node *close_loop(ir_builder *b, const loop *l, const ir_node *next) {
  ir_close(b, NODES(ir_binary(b, OP_ADD, l->counter, sketch_number(b, XRT_I32, 1)), next), 2);
  return ir_while(b, l->inits, 2, l->test, l->body);
}

static const ir_region *branch_of(ir_builder *b, const ir_node *result) {
  ir_open(b);
  return sketch_close(b, result);
}

static void hoists_invariants_out_of_loops(void **state) {
  ir_builder *b = *state;
  const ir_node *x = sketch_input(b, XRT_F32, SIZES(4)), *dead = ir_unary(b, OP_SIN, x);
  loop outer = open_loop(b, x), inner = open_loop(b, outer.carry);
  const ir_node *fixed = ir_unary(b, OP_EXP, x), *slow = ir_binary(b, OP_MUL, outer.carry, fixed);
  const ir_node *fast = ir_binary(b, OP_ADD, inner.carry, slow);
  ir_schedule s = schedule(b, close_loop(b, &outer, ir_get(b, close_loop(b, &inner, fast), 1)), 1);
  assert_ptr_equal(place(&s, fixed), b->graph->main);
  assert_ptr_equal(place(&s, slow), outer.body);
  assert_ptr_equal(place(&s, fast), inner.body);
  assert_null(place(&s, dead));
  assert_int_equal(s.uses[x->id], 2);
  assert_int_equal(s.uses[fast->id], 1);

  ir_nodes block = ir_schedule_block(&s, inner.body);
  assert_int_equal(block.n, 4);
  assert_ptr_equal(block.at[0], inner.counter);
  assert_ptr_equal(block.at[2], fast);
}

static void sinks_into_the_one_branch_that_needs_it(void **state) {
  ir_builder *b = *state;
  const ir_node *x = sketch_input(b, XRT_F32, SIZES(4)), *index = sketch_input(b, XRT_I32, SCALAR);
  const ir_node *both = ir_unary(b, OP_EXP, x), *one = ir_unary(b, OP_LOG, both);
  const ir_region *branches[] = {branch_of(b, one), branch_of(b, both)};
  ir_schedule s = schedule(b, ir_case(b, index, branches, 2), 0);
  assert_ptr_equal(place(&s, one), branches[0]);
  assert_ptr_equal(place(&s, both), b->graph->main);
  assert_int_equal(ir_schedule_block(&s, branches[1]).n, 0);
}

static void keeps_a_node_behind_its_check(void **state) {
  ir_builder *b = *state;
  const ir_node *x = sketch_input(b, XRT_F32, SIZES(4));
  const ir_node *y = sketch_input(b, XRT_F32, EXPRS(sketch_symbol(b, "n")));
  loop l = open_loop(b, x);
  const ir_node *before = ir_unary(b, OP_EXP, y);
  const ir_node *head = ir_slice(b, before, SIZES(0), SIZES(4), NULL);
  ir_schedule s = schedule(b, close_loop(b, &l, ir_binary(b, OP_ADD, l.carry, head)), 1);
  assert_int_equal(l.body->checks.n, 1);
  assert_ptr_equal(place(&s, before), b->graph->main);
  assert_ptr_equal(place(&s, head), l.body);
}

// The inner loop is invariant, but might not end if it ran when the outer one does not.
static void never_hoists_a_loop(void **state) {
  ir_builder *b = *state;
  const ir_node *x = sketch_input(b, XRT_F32, SIZES(4));
  loop outer = open_loop(b, x), inner = open_loop(b, x);
  const ir_node *invariant = close_loop(b, &inner, ir_unary(b, OP_EXP, inner.carry));
  ir_schedule s = schedule(b, close_loop(b, &outer, ir_get(b, invariant, 1)), 1);
  assert_ptr_equal(place(&s, invariant), outer.body);
}

static const ir_node *capped_sum(ir_builder *b, const ir_node *x, const ir_node *cap) {
  ir_open(b);
  const ir_node *sum = ir_parameter(b, cap->type), *element = ir_parameter(b, cap->type);
  const ir_region *combine =
      sketch_close(b, ir_binary(b, OP_MIN, ir_binary(b, OP_ADD, sum, element), cap));
  return ir_reduce(b, &x, NODES(sketch_number(b, XRT_F32, 0)), 1, AXES(0), combine);
}

static void places_what_a_shared_region_captures_above_all_its_users(void **state) {
  ir_builder *b = *state;
  const ir_node *x = sketch_input(b, XRT_F32, SIZES(4)), *index = sketch_input(b, XRT_I32, SCALAR);
  const ir_node *cap = ir_unary(b, OP_EXP, sketch_input(b, XRT_F32, SCALAR));
  const ir_node *sums[] = {capped_sum(b, x, cap), capped_sum(b, ir_unary(b, OP_ABS, x), cap)};
  const ir_region *branches[] = {branch_of(b, ir_get(b, sums[0], 0)),
                                 branch_of(b, ir_get(b, sums[1], 0))};
  ir_schedule s = schedule(b, ir_case(b, index, branches, 2), 0);
  assert_ptr_equal(sums[0]->regions[0], sums[1]->regions[0]);
  assert_ptr_equal(place(&s, sums[0]), branches[0]);
  assert_ptr_equal(place(&s, sums[1]), branches[1]);
  assert_ptr_equal(place(&s, cap), b->graph->main);
  assert_int_equal(ir_schedule_block(&s, sums[0]->regions[0]).n, 4);
}

static void a_shallow_helper_region_serves_inside_a_loop(void **state) {
  ir_builder *b = *state;
  const ir_node *x = sketch_input(b, XRT_F32, SIZES(4));
  loop l = open_loop(b, x);
  const ir_node *fixed = sketch_reduce(b, OP_ADD, x, AXES(0));
  const ir_node *moving = sketch_reduce(b, OP_ADD, l.carry, AXES(0));
  const ir_node *next = ir_binary(b, OP_MUL, ir_binary(b, OP_SUB, l.carry, moving), fixed);
  ir_schedule s = schedule(b, close_loop(b, &l, next), 1);
  assert_ptr_equal(place(&s, fixed), b->graph->main);
  assert_ptr_equal(place(&s, moving), l.body);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SKETCH_TEST(hoists_invariants_out_of_loops),
      SKETCH_TEST(sinks_into_the_one_branch_that_needs_it),
      SKETCH_TEST(keeps_a_node_behind_its_check),
      SKETCH_TEST(never_hoists_a_loop),
      SKETCH_TEST(places_what_a_shared_region_captures_above_all_its_users),
      SKETCH_TEST(a_shallow_helper_region_serves_inside_a_loop),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

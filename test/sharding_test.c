// Shardings: what they are read as, what is refused, and that they change no kernel.
#include "api/compile.h"
#include "import/import.h"
#include "ir/sharding.h"
#include "passes/passes.h"
#include "support/sketch.h"
#include "test/platforms.h"

static xrt_error *import_brief(ir_builder *b, const char *brief) {
  char source[4096];
  sketch_reset(b);
  return import_program(b->graph, source, spell_out(brief, source), NULL);
}

static const ir_sharding *result_sharding(const ir_builder *b, size_t i) {
  const ir_sharding *s = ir_sharding_of(b->graph, b->graph->main->results.at[i]);
  if (!s) fail_at(__FILE__, __LINE__);
  return s;
}

static void expect_split(ir_splits splits, size_t i, ir_split expected) {
  assert_true(i < splits.n);
  assert_memory_equal(&splits.at[i], &expected, sizeof expected);
}

static void xlas_tilings_become_meshes(void **state) {
  const ir_sharding *s = ir_sharding_parse(
      *state, "{devices=[2,1,4]<=[4,2]T(1,0) last_tile_dim_replicate metadata={op_name=\"}\"}}");
  assert_non_null(s);
  assert_int_equal(s->dims.n, 2);
  expect_split(s->dims.at[0].splits, 0, (ir_split){0, 1, 2});
  expect_split(s->replicated, 0, (ir_split){2, 1, 4});
  assert_memory_equal(s->mesh->devices.at, INTEGERS(0, 2, 4, 6, 1, 3, 5, 7), 8 * sizeof(int64_t));
  s = ir_sharding_parse(*state, "{devices=[2,2]3,1,2,0 last_tile_dims={manual}}");
  expect_split(s->manual, 0, (ir_split){1, 1, 2});
  assert_int_equal(ir_sharding_parse(*state, "{maximal device=3}")->mesh->devices.at[0], 3);
}

static void text_and_bytecode_give_the_same_shardings(void **state) {
  ir_builder *b = *state;
  const char *const paths[] = {"test/fixtures/sharded.mlir", "test/fixtures/sharded.mlirbc"};
  for (size_t i = 0; i < COUNT(paths); i++) {
    char bytes[4096], *listing;
    size_t size = read_fixture(paths[i], bytes, sizeof bytes);
    sketch_reset(b);
    assert_ok(import_program(b->graph, bytes, size, NULL));
    const ir_sharding *s = b->graph->parameter_shardings.at[0];
    assert_true(s->dims.at[0].is_open && !s->dims.at[1].is_open);
    assert_int_equal(s->mesh->devices.at[0], 7);
    expect_split(s->replicated, 0, (ir_split){1, 1, 4});
    assert_string_equal(ir_sharding_parse(b, s->spelling)->spelling, s->spelling);

    assert_ok(explain_graph(b->graph, NULL, 0, &listing));
    const char *const lines[] = {
        "argument 1: f32[8] {devices=[2,4]<=[4,2]T(1,0) last_tile_dim_replicate}\n",
        "sdy.sharding_constraint: f32[4, 8] <mesh<[\"x\"=2, \"y\"=4], device_ids=[7, 6, ",
        "0]>, [{\"y\":(1)2}, {\"x\", \"y\":(2)2}]>\n",
        "[{\"x\", ?}p1, {}], replicated={\"y\"}>\n",
        "0]>, [{?}, {\"y\"}]>\n",
        "0]>, [{\"x\"}]>\n",
        "result 0: f32[4, 8] <mesh<[\"all\"=8]>, [{}, {\"all\"}]>\n"};
    for (size_t k = 0; k < COUNT(lines); k++)
      if (!strstr(listing, lines[k])) fail_msg("%s lacks %s", listing, lines[k]);
    free(listing);
  }
}

#define RANDOM_BITS(sharding)                                                                      \
  "func.func @main(%s: T<2xui64>) -> (T<2xui64>, T<4x6xui32>) {\n"                                 \
  "%t, %x = $rng_bit_generator %s, algorithm = PHILOX {mhlo.sharding = '" sharding "'}\n"          \
  "  : (T<2xui64>) -> (T<2xui64>, T<4x6xui32>)\n return %t, %x : T<2xui64>, T<4x6xui32> }"

#define BARRIER(shardings)                                                                         \
  "module attributes {mhlo.num_partitions = 4 : i32} {\n sdy.mesh @m = <['x'=2, 'y'=2]>\n"         \
  "func.func @main(%a: T<f32>, %b: T<?x4xf32>) -> (T<f32>, T<?x4xf32>) {\n"                        \
  "%y:2 = $optimization_barrier {sdy.sharding = #sdy.sharding_per_value<[" shardings "]>}\n"       \
  "  %a, %b : T<f32>, T<?x4xf32>\n return %y#0, %y#1 : T<f32>, T<?x4xf32> } }"

static void each_result_has_its_own_part(void **state) {
  ir_builder *b = *state;
  assert_ok(import_brief(b, RANDOM_BITS("{{replicated}, {devices=[2,3]<=[6]}}")));
  assert_ok(simplify(b->graph));
  assert_string_equal(result_sharding(b, 0)->spelling, "{replicated}");
  assert_string_equal(result_sharding(b, 1)->spelling, "{devices=[2,3]<=[6]}");

  assert_ok(import_brief(b, BARRIER("<@m, []>, <@m, [{'y'}, {'x'}]>")));
  assert_ok(simplify(b->graph));
  assert_int_equal(result_sharding(b, 0)->dims.n, 0);
  expect_split(result_sharding(b, 1)->dims.at[0].splits, 0, (ir_split){1, 1, 2});
}

static void a_sharding_that_does_not_fit_names_its_op(void **state) {
  static const struct {
    const char *program, *words;
  } cases[] = {
      {RANDOM_BITS("{{devices=[2,3]<=[6]}, {replicated}}"),
       "a sharding of rank 1, got one of rank 2"},
      {RANDOM_BITS("{devices=[2,3]<=[6]}"), "a sharding of rank 1"},
      {RANDOM_BITS("{{replicated}, {replicated}, {manual}}"), "for each of 2 values, got 3"},
      {RANDOM_BITS("{{replicated}, {devices=[2,2]0,1,1,3}}"), "each of 4 devices once"},
      {RANDOM_BITS("{{replicated}, {devices=[2,2]<=[2,2]T(0,2)}}"), "a permutation"},
      {RANDOM_BITS("{{replicated}, {devices=[0,2]<=[0]}}"), "a number from 1"},
      {RANDOM_BITS("{replicated"), "expected '}'"},
      {BARRIER("<@m, []>, <@m, [{'z'}, {}]>"), "an axis of the mesh, got \"z\""},
      {BARRIER("<@m, []>, <@m, [{'x'}, {'x'}]>"), "\"x\" to be used once"},
      {BARRIER("<@m, []>, <@m, [{'x':(1)3}, {}]>"), "a part of \"x\" that divides it"},
      {BARRIER("<@m, []>, <@other, [{}, {}]>"), "got @other"},
      {BARRIER("<@m, []>, <mesh<['x'=8]>, [{}, {}]>"), "the module's 4 devices"},
      {BARRIER("<@m, [{}]>, <@m, [{}, {}]>"), "a sharding of rank 0"},
  };
  for (size_t i = 0; i < COUNT(cases); i++)
    assert_error(import_brief(*state, cases[i].program), XRT_INVALID_PROGRAM, cases[i].words,
                 i < 7 ? "model.mlir:2:1: rng_bit_generator"
                       : "model.mlir:4:1: optimization_barrier");
}

static void no_part_of_a_sharding_passes_for_one(void **state) {
  const char *const wholes[] = {
      "<[<mesh<[\"x\"=2, \"y\"=4], device_ids=[7,6,5,4,3,2,1,0]>, [{\"y\":(1)2, ?}p0], "
      "unreduced={\"x\"}>]>",
      "{{devices=[2,2]<=[2,2]T(1,0) last_tile_dims={replicated}}, {maximal device=0}}"};
  for (size_t i = 0; i < COUNT(wholes); i++) {
    for (size_t n = 0; n <= strlen(wholes[i]); n++) {
      char *start = strndup(wholes[i], n);
      sketch_reset(*state);
      assert_int_equal(ir_sharding_parse(*state, start) != NULL, !wholes[i][n]);
      free(start);
    }
  }
}

#define CHAIN(sharding)                                                                            \
  "func.func @main(%x: T<?x4xf32>) -> T<?x4xf32> {\n"                                              \
  "%a = $transpose %x, dims = [1, 0] " sharding " : (T<?x4xf32>) -> T<4x?xf32>\n"                  \
  "%b = $custom_call @Sharding(%a) " sharding " : (T<4x?xf32>) -> T<4x?xf32>\n"                    \
  "%c = $transpose %b, dims = [1, 0] : (T<4x?xf32>) -> T<?x4xf32>\n"                               \
  "%d = $multiply %c, %x " sharding " : T<?x4xf32>\n %e = $add %d, %x : T<?x4xf32>\n"              \
  "return %e : T<?x4xf32> }"

static void shardings_change_no_code(void **state) {
  ir_builder *b = *state;
  char *plain, *sharded;
  assert_ok(import_brief(b, CHAIN("")));
  assert_ok(explain_graph(b->graph, NULL, XRT_EXPLAIN_ASSEMBLY, &plain));
  assert_ok(import_brief(b, CHAIN("{mhlo.sharding = '{devices=[2,1]0,1}'}")));
  assert_ok(explain_graph(b->graph, NULL, XRT_EXPLAIN_ASSEMBLY, &sharded));
  assert_non_null(strstr(sharded, "multiply: f32[arg0_dim0, 4] {devices=[2,1]0,1}"));
  assert_string_equal(strstr(plain, "each call:"), strstr(sharded, "each call:"));
  free(plain);
  free(sharded);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SKETCH_TEST(xlas_tilings_become_meshes),
      SKETCH_TEST(text_and_bytecode_give_the_same_shardings),
      SKETCH_TEST(each_result_has_its_own_part),
      SKETCH_TEST(a_sharding_that_does_not_fit_names_its_op),
      SKETCH_TEST(no_part_of_a_sharding_passes_for_one),
      SKETCH_TEST(shardings_change_no_code),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

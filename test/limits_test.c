// The limits of base/limits.h: what is at one is taken, on a small stack, and what is past it is
// refused by name. A short program that would unfold into a huge one is refused, or stays small.
#include "api/compile.h"
#include "base/limits.h"
#include "base/sanitizer.h"
#include "base/tape.h"
#include "graph/read.h"
#include "ir/sharding.h"
#include "public.h"

#include <math.h>
#include <pthread.h>
#include <sys/mman.h>

// The sanitizer's frames are several times as large.
enum { STACK_BYTES = (UNDER_ASAN ? 4 : 1) * (512 << 10) };

typedef struct rig {
  xrt_client *client;
  arena arena;
} rig;

#define F32 "tensor<f32>"
#define GRAPH(nodes, results)                                                                      \
  "{\"format\":\"xrt-graph\",\"version\":1,\"nodes\":[" nodes "],\"results\":[" results "]}"

// Writing programs

static const char *repeated(rig *r, const char *piece, size_t times) {
  size_t size = strlen(piece);
  char *all = arena_alloc(&r->arena, size * times + 1);
  for (size_t i = 0; i < size * times; i++) all[i] = piece[i % size];
  return all;
}

static const char *nested(rig *r, const char *open, const char *core, const char *close, size_t n) {
  return arena_format(&r->arena, "%s%s%s", repeated(r, open, n), core, repeated(r, close, n));
}

// `body` makes %y of %x.
static const char *scalar_program(rig *r, const char *before, const char *body) {
  return arena_format(&r->arena,
                      "%s\nfunc.func @main(%%x: " F32 ") -> " F32 " {\n%s\nreturn %%y : " F32 "}",
                      before, body);
}

static const char *with_attribute(rig *r, const char *before, const char *attribute) {
  return scalar_program(
      r, before, arena_format(&r->arena, "%%y = stablehlo.negate %%x {a = %s} : " F32, attribute));
}

static const char *with_configuration(rig *r, const char *before, const char *setting) {
  return scalar_program(r, before,
                        arena_format(&r->arena,
                                     "%%y = stablehlo.custom_call @f(%%x) {backend_config = "
                                     "{a = %s}} : (" F32 ") -> " F32,
                                     setting));
}

// Each of `depth` functions calls the next once or twice, and the last holds `leaf`.
static const char *call_tree(rig *r, int depth, bool twice, const char *leaf) {
  text t = {.arena = &r->arena};
  for (int i = 0; i <= depth; i++) {
    text_add(&t, "func.func private @f%d(%%x: " F32 ") -> " F32 " {\n", i);
    if (i < depth)
      text_add(&t, "%%%s = call @f%d(%%x) : (" F32 ") -> " F32, twice ? "h" : "y", i + 1);
    if (i < depth && twice) text_add(&t, "\n%%y = call @f%d(%%h) : (" F32 ") -> " F32, i + 1);
    text_add(&t, "%s\nreturn %%y : " F32 "}\n", i < depth ? "" : leaf);
  }
  return scalar_program(r, t.at, "%y = call @f0(%x) : (" F32 ") -> " F32);
}

static const char *size_program(rig *r, const char *size) {
  return arena_format(&r->arena,
                      GRAPH("{\"op\":\"parameter\",\"dtype\":\"int8\",\"shape\":[\"n\",\"m\"]},"
                            "{\"id\":1,\"op\":\"size\",\"value\":\"%s\"}",
                            "1"),
                      size);
}

// Trying them

typedef struct attempt {
  xrt_client *client;
  const char *program;
  char *description;
  xrt_error *error;
} attempt;

static void *explain(void *context) {
  attempt *a = context;
  a->error = xrt_explain(a->client, a->program, strlen(a->program), NULL, 0, &a->description);
  return NULL;
}

// Takes it through the passes, on a small stack. `description` may be NULL.
static xrt_error *describe(rig *r, const char *program, const char **description) {
  attempt a = {r->client, .program = program};
  pthread_attr_t attributes;
  pthread_t thread;
  assert_int_equal(pthread_attr_init(&attributes), 0);
  assert_int_equal(pthread_attr_setstacksize(&attributes, STACK_BYTES), 0);
  assert_int_equal(pthread_create(&thread, &attributes, explain, &a), 0);
  assert_int_equal(pthread_join(thread, NULL), 0);
  pthread_attr_destroy(&attributes);
  if (description && !a.error) *description = arena_format(&r->arena, "%s", a.description);
  xrt_text_release(a.description);
  return a.error;
}

#define assert_taken(r, program) assert_ok(describe(r, program, NULL))
#define assert_past(r, program, ...)                                                               \
  assert_error(describe(r, program, NULL), XRT_UNSUPPORTED, __VA_ARGS__)

// That of its nodes, and of the elements that its constants point to.
static size_t memory_of(ir_graph *g) {
  size_t bytes = g->arena.total;
  table seen = {.arena = &g->arena};
  vec_each (n, g->nodes) {
    if (!*n || (*n)->op != OP_CONSTANT || table_get(&seen, (uintptr_t)(*n)->data)) continue;
    table_put(&seen, (uintptr_t)(*n)->data, *n);
    bytes += (size_t)ir_bytes((*n)->type)->value;
  }
  return bytes;
}

// Imports it into a graph that `prepare` may have filled.
static xrt_error *import(const char *program, void (*prepare)(ir_graph *), size_t *bytes) {
  ir_graph g;
  ir_graph_init(&g, NULL, "program");
  if (prepare) prepare(&g);
  xrt_error *error = read_any_program(&g, program, strlen(program), NULL);
  *bytes = memory_of(&g);
  ir_graph_free(&g);
  return error;
}

static size_t bytes_of_graph(const char *program) {
  size_t bytes;
  assert_ok(import(program, NULL, &bytes));
  return bytes;
}

// A program's file

static void a_file_has_a_largest_size(void **state) {
  rig *r = *state;
  assert_error(describe(r, "", NULL), XRT_INVALID_PROGRAM, "the program is empty");
  size_t size = PROGRAM_MAX_BYTES + 1;
  void *file = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  assert_ptr_not_equal(file, MAP_FAILED);
  xrt_executable *e;
  assert_error(xrt_compile(r->client, file, size, NULL, &e), XRT_UNSUPPORTED, "at most 64 GiB");
  munmap(file, size);
}

static void a_string_has_a_largest_size(void **state) {
  char *program = calloc(PROGRAM_MAX_STRING + 4, 1);
  assert_non_null(program);
  memset(program, 'a', PROGRAM_MAX_STRING + 2);
  program[0] = program[PROGRAM_MAX_STRING + 2] = '"';
  assert_past(*state, program, "a string has more than 134217728 bytes");
  free(program);
}

static void lists_have_a_largest_length(void **state) {
  rig *r = *state;
  const char *list = arena_format(&r->arena, "[%s0]", repeated(r, "#a,", MLIR_MAX_LIST));
  assert_past(r, with_attribute(r, "#a = 0", list), "more than 1048576 items");
  const char *graph =
      arena_format(&r->arena, GRAPH("{\"id\":0,\"op\":\"size\",\"value\":1}", "%s0"),
                   repeated(r, "0,", GRAPH_MAX_LIST));
  assert_past(r, graph, "at most 65536 results");
}

static void tensors_have_a_largest_rank_and_size(void **state) {
  rig *r = *state;
  static const char identity[] =
      "!t = tensor<%si8>\nfunc.func @main(%%x: !t) -> !t { return %%x : !t }";
  assert_taken(r, arena_format(&r->arena, identity, repeated(r, "2x", IR_MAX_RANK)));
  assert_past(r, arena_format(&r->arena, identity, repeated(r, "2x", IR_MAX_RANK + 1)),
              "more than 16 dimensions");
  assert_taken(r, arena_format(&r->arena, identity, "281474976710656x"));
  assert_past(r, arena_format(&r->arena, identity, "281474976710657x"), "larger than 2^48");
  assert_past(r, arena_format(&r->arena, identity, "4294967296x4294967296x"), "at most 2^48 bytes");
}

// Nesting

static void types_and_attributes_nest_to_a_limit(void **state) {
  rig *r = *state;
  static const char *const brackets[][3] = {
      {"[", "0", "]"}, {"{a = ", "0", "}"}, {"(", "i1", ") -> ()"}, {"array<i64: ", "0", ">"}};
  for (size_t i = 0; i < COUNT(brackets); i++) {
    const char *const *b = brackets[i];
    assert_taken(r, with_attribute(r, "", nested(r, b[0], b[1], b[2], MLIR_MAX_NESTING - 3)));
    assert_past(r, with_attribute(r, "", nested(r, b[0], b[1], b[2], MLIR_MAX_NESTING)),
                "nests more than 100 deep");
  }
  assert_past(r, nested(r, "module {", "", "}", MLIR_MAX_NESTING + 1), "nests more than 100 deep");
  const char *json = arena_format(&r->arena, "{\"a\":%s}", nested(r, "[", "", "]", 999));
  assert_error(describe(r, json, NULL), XRT_INVALID_PROGRAM, "this JSON is no graph");
  json = arena_format(&r->arena, "{\"a\":%s}", nested(r, "[", "", "]", 1000));
  assert_error(describe(r, json, NULL), XRT_INVALID_PROGRAM, "nested too deep (past 1000)");
}

static void aliases_do_not_get_round_it(void **state) {
  rig *r = *state;
  text chain = {.arena = &r->arena};
  text_add(&chain, "#a0 = \"core\"\n");
  for (int i = 1; i <= 20000; i++) text_add(&chain, "#a%d = [#a%d]\n", i, i - 1);
  assert_past(r, with_configuration(r, chain.at, "#a20000"), "nest more than 100 deep");
}

static const char *nested_branches(rig *r, size_t depth) {
  text t = {.arena = &r->arena};
  text_add(&t, "%%p = stablehlo.is_finite %%x : (" F32 ") -> tensor<i1>\n");
  text_add(&t, "%s",
           nested(r, "%y = \"stablehlo.if\"(%p) ({\n", "%y = stablehlo.negate %x : " F32,
                  "\nstablehlo.return %y : " F32 "}, {stablehlo.return %x : " F32
                  "}) : (tensor<i1>) -> " F32,
                  depth));
  return scalar_program(r, "", t.at);
}

static void regions_and_calls_nest_to_a_limit(void **state) {
  rig *r = *state;
  static const char leaf[] = "%y = stablehlo.negate %x : " F32;
  assert_taken(r, nested_branches(r, IR_MAX_NESTING));
  assert_past(r, nested_branches(r, IR_MAX_NESTING + 1), "nested more than 63 deep");
  assert_taken(r, call_tree(r, IMPORT_MAX_DEPTH - 2, false, leaf));
  assert_past(r, call_tree(r, IMPORT_MAX_DEPTH - 1, false, leaf), "nested more than 128 deep");
}

// The importer follows arithmetic on sizes by recursion, on top of that of the calls.
static void a_long_chain_of_size_arithmetic_fits_under_the_deepest_calls(void **state) {
  rig *r = *state;
  text t = {.arena = &r->arena};
  text_add(&t, "%%n0 = stablehlo.convert %%x : (" F32 ") -> tensor<i64>\n");
  for (int i = 1; i <= 1000; i++)
    text_add(&t, "%%n%d = stablehlo.negate %%n%d : tensor<i64>\n", i, i - 1);
  text_add(&t, "%%v = stablehlo.broadcast %%x, sizes = [4] : (" F32 ") -> tensor<4xf32>\n"
               "%%s = stablehlo.dynamic_slice %%v, %%n1000, sizes = [1] : tensor<1xf32>\n"
               "%%y = stablehlo.reshape %%s : " F32);
  assert_taken(r, call_tree(r, IMPORT_MAX_DEPTH - 2, false, t.at));
}

// Size expressions

static void a_size_has_limits(void **state) {
  rig *r = *state;
  assert_taken(r, size_program(r, nested(r, "(", "n", ")", SIZE_MAX_BRACKETS - 1)));
  assert_error(describe(r, size_program(r, nested(r, "(", "n", ")", SIZE_MAX_BRACKETS)), NULL),
               XRT_INVALID_PROGRAM, "the limit is 300");
  assert_taken(r, size_program(r, nested(r, "mod(", "n", ", m)", EXPR_MAX_DEPTH)));
  assert_past(r, size_program(r, nested(r, "mod(", "n", ", m)", EXPR_MAX_DEPTH + 1)),
              "a depth of 256");
  assert_taken(r, size_program(r, nested(r, "n*", "n", "", EXPR_MAX_DEGREE - 1)));
  assert_past(r, size_program(r, nested(r, "n*", "n", "", EXPR_MAX_DEGREE)), "32 factors");
  assert_past(r, size_program(r, nested(r, "2*", "n", "", 63)), "64 bits");
  assert_error(describe(r, size_program(r, repeated(r, "n", SIZE_MAX_NAME + 1)), NULL),
               XRT_INVALID_PROGRAM, "more than 200 characters");
  text sum = {.arena = &r->arena};
  for (int i = 1; i <= EXPR_MAX_TERMS + 1; i++) text_add(&sum, "mod(n, m + %d) + ", i);
  text_add(&sum, "0");
  assert_past(r, size_program(r, sum.at), "256 terms");
}

static void a_size_that_doubles_stays_small(void **state) {
  rig *r = *state;
  text t = {.arena = &r->arena};
  text_add(&t, "!s = tensor<1xi64>\nfunc.func @main(%%x: tensor<?xf32>) -> tensor<?xf32> {\n"
               "%%n = stablehlo.get_dimension_size %%x, dim = 0 : tensor<i64>\n"
               "%%s0 = stablehlo.reshape %%n : !s\n%%c = stablehlo.constant dense<1000> : !s\n");
  for (int i = 1; i <= 60; i++)
    text_add(&t,
             "%%q%d = stablehlo.multiply %%s%d, %%s%d : !s\n"
             "%%r%d = stablehlo.add %%q%d, %%s%d : !s\n"
             "%%s%d = stablehlo.remainder %%r%d, %%c : !s\n",
             i, i - 1, i - 1, i, i, i - 1, i, i);
  text_add(&t, "%%y = stablehlo.dynamic_iota %%s60, dim = 0 : tensor<?xf32>\n"
               "return %%y : tensor<?xf32> }");
  assert_taken(r, t.at);
  assert_in_range(bytes_of_graph(t.at), 1, 4 << 20);
}

static xrt_error *call_with_sizes(rig *r, const char *program, int64_t n, int64_t *result) {
  xrt_executable *e;
  assert_ok(xrt_compile(r->client, program, strlen(program), NULL, &e));
  xrt_buffer *x = new_buffer(r->client, XRT_I8, SHAPE(n, 0)), *y = NULL;
  xrt_error *error = xrt_execute(e, &x, 1, &y, 1, NULL);
  if (!error) assert_ok(xrt_buffer_to_host(y, result, sizeof *result));
  release_all((xrt_buffer *[]){x, y}, 2);
  xrt_executable_release(e);
  return error;
}

static void a_size_that_overflows_in_a_call_is_an_error(void **state) {
  rig *r = *state;
  int64_t cube = 0;
  assert_ok(call_with_sizes(r, size_program(r, "n*n*n"), 1 << 20, &cube));
  assert_int_equal(cube, INT64_C(1) << 60);
  assert_invalid(call_with_sizes(r, size_program(r, "n*n*n"), 1 << 21, &cube), "at these sizes");

  tape_step steps[] = {{TAPE_CONSTANT, .constant = INT64_MIN},
                       {TAPE_CONSTANT, .constant = -1},
                       {TAPE_FLOORDIV, .in = {0, 1}}};
  assert_false(tape_run(&(tape){steps, 3, 3}, (int64_t[3]){0}));
}

// Unfolding

static void calls_that_multiply_are_refused_before_any_is_inlined(void **state) {
  rig *r = *state;
  static const char negate[] = "%y = stablehlo.negate %x : " F32;
  size_t bytes;
  assert_error(import(call_tree(r, 60, true, negate), NULL, &bytes), XRT_UNSUPPORTED,
               "more than 8388608 ops and operands");
  assert_in_range(bytes, 0, 64 << 10);
  const char *wordy = arena_format(&r->arena, "%%y = stablehlo.negate %%x {a = \"%s\"} : " F32,
                                   repeated(r, "a", 1 << 20));
  assert_past(r, call_tree(r, 10, true, wordy), "more than 8388608 ops and operands");
  assert_taken(r, call_tree(r, 10, true, negate));
}

static void fill_with_nodes(ir_graph *g) {
  g->nodes.at = arena_new(&g->arena, const ir_node *, IR_MAX_NODES + 1);
  g->nodes.capacity = IR_MAX_NODES + 1;
  g->nodes.n = IR_MAX_NODES - 100;
}

static void a_graph_has_a_largest_number_of_nodes(void **state) {
  const char *program = call_tree(*state, 8, true, "%y = stablehlo.negate %x : " F32);
  assert_error(import(program, fill_with_nodes, &(size_t){0}), XRT_UNSUPPORTED,
               "more than 4194304 nodes");
}

static void tuples_cannot_multiply(void **state) {
  rig *r = *state;
  text t = {.arena = &r->arena};
  text_add(&t, "!t0 = " F32 "\n");
  for (int i = 1; i <= 14; i++) text_add(&t, "!t%d = tuple<!t%d, !t%d>\n", i, i - 1, i - 1);
  assert_taken(r, with_attribute(r, t.at, "!t14"));
  assert_past(r, with_attribute(r, t.at, "(tuple<!t14, !t0>) -> ()"), "more than 16384 tensors");
  text_add(&t, "%s", repeated(r, "!u = tuple<!t14>\n", 100));
  assert_past(r, with_attribute(r, t.at, "0"), "copies of what the program shares");
}

static const char *resource_program(rig *r, const char *first_type) {
  static const char use[] = "stablehlo.constant dense_resource<w> : tensor<16384x%s>\n";
  const char *body = arena_format(&r->arena, "%s%s%%y = stablehlo.negate %%x : " F32,
                                  arena_format(&r->arena, use, first_type),
                                  repeated(r, arena_format(&r->arena, use, "f32"), 1000));
  return arena_format(&r->arena, "%s{-# dialect_resources: {builtin: {w: \"0x04000000%s\"}} #-}",
                      scalar_program(r, "", body), repeated(r, "0102030405060708", 1 << 13));
}

static void uses_of_a_resource_share_it(void **state) {
  rig *r = *state;
  assert_in_range(bytes_of_graph(resource_program(r, "f32")), 1 << 16, 1 << 17);
  assert_past(r, resource_program(r, "i32"), "copies of what the program shares");
}

static void a_giant_splat_stays_one_element(void **state) {
  rig *r = *state;
  static const char program[] = "!t = tensor<1099511627776xf32>\nfunc.func @main() -> !t {\n"
                                "%c = stablehlo.constant dense<2.0> : !t\n"
                                "%y = stablehlo.multiply %c, %c : !t\nreturn %y : !t }";
  assert_taken(r, program);
  assert_in_range(bytes_of_graph(program), 1, 64 << 10);
  assert_past(r, with_configuration(r, "", "dense<0> : tensor<1073741824xi8>"),
              "more than 1048576 times");
}

static void a_sharding_over_a_million_devices_stays_small(void **state) {
  rig *r = *state;
  const char *program =
      scalar_program(r, "",
                     "%y = stablehlo.negate %x {mhlo.sharding = "
                     "\"{devices=[1048576]<=[1024,1024]T(1,0) last_tile_dim_replicate}\"} : " F32);
  assert_in_range(bytes_of_graph(program), 1, 64 << 10);
}

static bool works_at_compile_time(rig *r, const char *program) {
  const char *description = "";
  assert_ok(describe(r, program, &description));
  return strstr(description, "once, at compile time") != NULL;
}

static void huge_work_on_constants_is_left_to_the_call(void **state) {
  rig *r = *state;
  static const char sum[] =
      GRAPH("{\"id\":0,\"op\":\"iota\",\"shape\":[%s]},{\"id\":1,\"op\":\"sum\",\"in\":[0]}", "1");
  assert_true(works_at_compile_time(r, arena_format(&r->arena, sum, "100000")));
  assert_false(works_at_compile_time(r, arena_format(&r->arena, sum, "1099511627776")));

  static const char padded[] =
      GRAPH("{\"id\":0,\"op\":\"iota\",\"shape\":[%s]},"
            "{\"id\":1,\"op\":\"pad\",\"in\":[0],\"high\":%s},{\"id\":2,\"op\":\"max\",\"in\":[1]}",
            "2");
  assert_false(works_at_compile_time(r, arena_format(&r->arena, padded, "2", "1099511627776")));

  static const char product[] =
      GRAPH("{\"id\":0,\"op\":\"parameter\",\"dtype\":\"float32\",\"shape\":[\"b\",%s]},"
            "{\"id\":1,\"op\":\"iota\",\"dtype\":\"float32\",\"shape\":[\"%s*256\"]},"
            "{\"id\":2,\"op\":\"reshape\",\"in\":[1],\"shape\":[-1,256]},"
            "{\"id\":3,\"op\":\"matmul\",\"in\":[0,2]}",
            "3");
  assert_true(works_at_compile_time(r, arena_format(&r->arena, product, "256", "256")));
  assert_false(works_at_compile_time(r, arena_format(&r->arena, product, "16777216", "16777216")));
}

// Each step is as large as all that it reads, which is what a step of the setup may be.
static void constants_that_double_are_left_to_the_call(void **state) {
  rig *r = *state;
  text t = {.arena = &r->arena};
  for (int i = 1; i <= 30; i++)
    text_add(&t,
             ",{\"id\":\"c%d\",\"op\":\"concatenate\",\"in\":[%d,%d]},{\"id\":%d,\"op\":\"scan\","
             "\"in\":[\"c%d\"],\"combine\":\"add\"}",
             i, i - 1, i - 1, i, i);
  const char *description = "";
  assert_ok(describe(
      r, arena_format(&r->arena, GRAPH("{\"id\":0,\"op\":\"iota\",\"shape\":[256]}%s", "30"), t.at),
      &description));
  const char *each_call = strstr(description, "each call:");
  assert_non_null(each_call);
  assert_non_null(strstr(description, "[over 1048576]"));
  assert_null(strstr(each_call, "[over 1048576]"));
  assert_non_null(strstr(each_call, "[over 16777216]"));
}

static void many_steps_on_constants_share_one_budget(void **state) {
  rig *r = *state;
  text t = {.arena = &r->arena};
  for (int i = 1; i <= 10; i++)
    text_add(&t,
             ",{\"id\":\"i%d\",\"op\":\"iota\",\"shape\":[%d]},"
             "{\"id\":%d,\"op\":\"sum\",\"in\":[\"i%d\"]}",
             i, 1000000000 + i, i, i);
  const char *description = "";
  const char *program = arena_format(
      &r->arena, GRAPH("{\"op\":\"size\",\"value\":0}%s", "1,2,3,4,5,6,7,8,9,10"), t.at);
  assert_ok(describe(r, program, &description));
  const char *prepared = strstr(description, "[over 1000000001]");
  const char *each_call = strstr(description, "each call:");
  assert_true(prepared && each_call && prepared < each_call);
  assert_null(strstr(each_call, "[over 1000000001]"));
  size_t before = (size_t)(each_call - description);
  assert_null(strstr(arena_format(&r->arena, "%.*s", (int)before, description), "1000000005"));
}

// Regions on scalars

#define PARAMETER(id, shape)                                                                       \
  "{\"id\":\"" id "\",\"op\":\"parameter\",\"dtype\":\"int64\",\"shape\":[" shape "]},"
#define BEGIN "{\"op\":\"region_begin\"},"

// Folds an iota by a region that adds up 2^`levels` elements, by halves. It reads `kept` of them.
static const char *fold_by_halves(rig *r, int levels, int kept) {
  text t = {.arena = &r->arena};
  text_add(&t,
           "{\"id\":\"x\",\"op\":\"iota\",\"shape\":[1000]},{\"id\":\"z\",\"op\":\"size\","
           "\"value\":0}," BEGIN PARAMETER("a", "")
               PARAMETER("b", "") "{\"id\":\"i\",\"op\":\"iota\",\"shape\":[%d]},"
                                  "{\"id\":%d,\"op\":\"add\",\"in\":[\"i\",\"a\"]},",
           1 << levels, kept);
  for (int i = kept - 1; i >= 0; i--)
    text_add(&t,
             "{\"id\":\"l%d\",\"op\":\"slice\",\"in\":[%d],\"shape\":[%d]},"
             "{\"id\":\"h%d\",\"op\":\"slice\",\"in\":[%d],\"shape\":[%d],\"starts\":%d},"
             "{\"id\":%d,\"op\":\"add\",\"in\":[\"l%d\",\"h%d\"]},",
             i, i + 1, 1 << i, i, i + 1, 1 << i, 1 << i, i, i, i);
  return arena_format(&r->arena,
                      GRAPH("%s{\"id\":\"s\",\"op\":\"reshape\",\"in\":[0],\"shape\":[]},"
                            "{\"id\":\"r\",\"op\":\"region_end\",\"in\":[\"s\"]},"
                            "{\"id\":\"y\",\"op\":\"reduce\",\"in\":[\"x\",\"z\",\"r\"]}",
                            "\"y\""),
                      t.at);
}

static void tensors_in_a_region_do_not_unfold(void **state) {
  rig *r = *state;
  assert_taken(r, fold_by_halves(r, 8, 8));
  assert_taken(r, fold_by_halves(r, 26, 1)); // the folder would write them all, for each step
  assert_past(r, fold_by_halves(r, 30, 30), "may compute 16384 elements");
}

// A select for each piece, one under the other.
static const char *fold_by_lookup(rig *r, size_t pieces) {
  return arena_format(
      &r->arena,
      GRAPH(PARAMETER("x", "8") PARAMETER("z", "") BEGIN PARAMETER("a", "")
                PARAMETER("b", "") "{\"id\":0,\"op\":\"reshape\",\"in\":[\"a\"],\"shape\":[1]},"
                                   "{\"id\":1,\"op\":\"negate\",\"in\":[0]},"
                                   "{\"id\":2,\"op\":\"concatenate\",\"in\":[%s0]},"
                                   "{\"id\":3,\"op\":\"dynamic_slice\",\"in\":[2,\"b\"],\"axes\":["
                                   "0],\"window\":[1]},"
                                   "{\"id\":4,\"op\":\"reshape\",\"in\":[3],\"shape\":[]},"
                                   "{\"id\":5,\"op\":\"region_end\",\"in\":[4]},"
                                   "{\"id\":6,\"op\":\"reduce\",\"in\":[\"x\",\"z\",5]}",
            "6"),
      repeated(r, "0,1,", pieces / 2));
}

static void the_values_of_a_region_have_a_greatest_height(void **state) {
  rig *r = *state;
  assert_taken(r, fold_by_lookup(r, 1000));
  assert_past(r, fold_by_lookup(r, 20000), "may chain 1024 ops and pieces");
}

static void a_region_counts_once_for_each_use(void **state) {
  rig *r = *state;
  enum { DEPTH = 40 };
  text t = {.arena = &r->arena};
  for (int i = 0; i <= DEPTH; i++)
    text_add(&t, "%s" PARAMETER("a%d", "") PARAMETER("b%d", ""), i ? BEGIN : "", i, i);
  text_add(&t, "{\"id\":%d,\"op\":\"subtract\",\"in\":[\"a%d\",\"b%d\"]}", DEPTH, DEPTH, DEPTH);
  for (int i = DEPTH - 1; i >= 0; i--)
    text_add(&t,
             ",{\"id\":\"r%d\",\"op\":\"region_end\",\"in\":[%d]},"
             "{\"id\":\"h%d\",\"op\":\"reduce\",\"in\":[\"a%d\",\"b%d\",\"r%d\"]},"
             "{\"id\":%d,\"op\":\"reduce\",\"in\":[\"a%d\",\"h%d\",\"r%d\"]}",
             i, i + 1, i, i, i, i, i, i, i, i);
  assert_error(import(arena_format(&r->arena, GRAPH("%s", "0"), t.at), NULL, &(size_t){0}),
               XRT_UNSUPPORTED, "for each use", "more than 4194304 nodes");
}

static const char *sort_program(rig *r, const char *length, size_t operands) {
  return arena_format(
      &r->arena,
      GRAPH(PARAMETER("x", "%s") "{\"id\":0,\"op\":\"sort\",\"in\":[%s\"x\"]},"
                                 "{\"id\":1,\"op\":\"result\",\"in\":[0],\"index\":1}",
            "1"),
      length, repeated(r, "\"x\",", operands - 1));
}

static void a_sort_may_be_long_but_not_wide(void **state) {
  rig *r = *state;
  xrt_executable_release(compile_text(r->client, sort_program(r, "8589934592", 2), NULL));
  assert_taken(r, sort_program(r, "8", REGION_MAX_OPERANDS));
  assert_past(r, sort_program(r, "8", REGION_MAX_OPERANDS + 1), "may serve 1024 operands");
}

// Each piece asks for the scalar before under a condition of its own.
static void a_scalar_is_made_once_under_any_conditions(void **state) {
  rig *r = *state;
  text t = {.arena = &r->arena};
  for (int i = 1; i <= 30; i++)
    text_add(&t,
             ",{\"id\":\"b%d\",\"op\":\"broadcast_to\",\"in\":[%d],\"shape\":[2]},"
             "{\"id\":\"c%d\",\"op\":\"concatenate\",\"in\":[\"b%d\",\"b%d\",\"b%d\"]},"
             "{\"id\":%d,\"op\":\"slice\",\"in\":[\"c%d\"],\"starts\":\"mod(n,6)\",\"shape\":[1]}",
             i, i - 1, i, i, i, i, i, i);
  const char *program =
      arena_format(&r->arena,
                   GRAPH("{\"op\":\"parameter\",\"dtype\":\"int8\",\"shape\":[\"n\",\"m\"]},"
                         "{\"id\":\"n\",\"op\":\"size\",\"value\":\"n\"},"
                         "{\"id\":0,\"op\":\"reshape\",\"in\":[\"n\"],\"shape\":[1]}%s",
                         "30"),
                   t.at);
  int64_t n = 0;
  assert_ok(call_with_sizes(r, program, 9, &n));
  assert_int_equal(n, 9);
}

static void checks_do_not_each_copy_a_long_label(void **state) {
  rig *r = *state;
  text t = {.arena = &r->arena}, in = {.arena = &r->arena};
  for (int i = 0; i < 100; i++) {
    text_add(&t, PARAMETER("x%d", "1,\"n%d\""), i, i);
    text_add(&in, "%s\"x%d\"", i ? "," : "", i);
  }
  const char *program = arena_format(
      &r->arena, GRAPH("%s{\"id\":0,\"op\":\"concatenate\",\"in\":[%s],\"label\":\"%s\"}", "0"),
      t.at, in.at, repeated(r, "a", 1 << 20));
  assert_in_range(bytes_of_graph(program), 1, 4 << 20);
}

static void a_value_keeps_its_last_shardings(void **state) {
  rig *r = *state;
  ir_graph g;
  ir_builder b;
  ir_graph_init(&g, NULL, "program");
  ir_builder_init(&b, &g);
  const ir_node *x = ir_parameter(&b, ir_scalar_type(&b, XRT_F32));
  static const int again[] = {90, 99, 90};
  for (size_t i = 0; i < 100 + COUNT(again); i++) {
    int device = i < 100 ? (int)i : again[i - 100];
    const ir_sharding *s =
        ir_sharding_parse(&b, arena_format(&r->arena, "{maximal device=%d}", device));
    ir_note_sharding(&g, x, s, b.location);
    assert_string_equal(ir_sharding_of(&g, x)->spelling, s->spelling);
  }
  int count = 0;
  for (const ir_sharding_note *note = ir_sharding_notes(&g, x); note; note = note->next) count++;
  assert_int_equal(count, IR_MAX_SHARDINGS);
  ir_graph_free(&g);
}

// Expansions

static const char *transforms(rig *r, int64_t length, int count) {
  text t = {.arena = &r->arena};
  for (int i = 0; i < count; i++) text_add(&t, ",{\"id\":%d,\"op\":\"fft\",\"in\":[%d]}", i + 1, i);
  return arena_format(
      &r->arena,
      GRAPH("{\"id\":0,\"op\":\"parameter\",\"dtype\":\"complex64\",\"shape\":[%lld]}%s", "%d"),
      (long long)length, t.at, count);
}

static void transforms_share_their_tables(void **state) {
  rig *r = *state;
  size_t one = bytes_of_graph(transforms(r, 1 << 18, 1));
  assert_in_range(bytes_of_graph(transforms(r, 1 << 18, 4)), one, one + (3 << 20));
  assert_past(r, transforms(r, FOURIER_MAX_LENGTH + 1, 1), "from 0 to 2^26");
  assert_in_range(bytes_of_graph(transforms(r, FOURIER_MAX_LENGTH - 5, 1)), 1, IR_MAX_TABLE_BYTES);
}

// A length of twice a large prime needs a table of each kind.
static void tables_past_the_limit_are_computed(void **state) {
  rig *r = *state;
  enum { N = 2 * 67 };
  static const char program[] =
      GRAPH("{\"id\":0,\"op\":\"parameter\",\"dtype\":\"float64\",\"shape\":[134]},"
            "{\"id\":1,\"op\":\"rfft\",\"in\":[0]}",
            "1");
  ir_graph g;
  ir_graph_init(&g, NULL, "program");
  g.root_bytes = IR_MAX_TABLE_BYTES;
  assert_ok(read_any_program(&g, program, strlen(program), NULL));
  assert_int_equal(g.root_tables.n, 0);
  xrt_executable *e;
  assert_ok(compile_graph(r->client, &g, NULL, &e));
  xrt_buffer *x = new_buffer(r->client, XRT_F64, SHAPE(N)), *y = NULL;
  double *in = xrt_buffer_data(x);
  for (int i = 0; i < N; i++) in[i] = i == 5;
  assert_ok(xrt_execute(e, &x, 1, &y, 1, NULL));
  const double(*out)[2] = xrt_buffer_data(y);
  for (int k = 0; k <= N / 2; k++) {
    double angle = -2 * M_PI * (5 * k % N) / N;
    assert_true(hypot(out[k][0] - cos(angle), out[k][1] - sin(angle)) < 1e-14);
  }
  release_all((xrt_buffer *[]){x, y}, 2);
  xrt_executable_release(e);
  ir_graph_free(&g);
}

static void huge_linear_algebra_stays_small(void **state) {
  rig *r = *state;
  static const char *const ops[] = {"cholesky", "lu", "qr", "eigh", "svd"};
  for (size_t i = 0; i < COUNT(ops); i++) {
    const char *program = arena_format(
        &r->arena,
        GRAPH("{\"id\":0,\"op\":\"parameter\",\"dtype\":\"float32\",\"shape\":[1000000,1000000]},"
              "{\"id\":1,\"op\":\"%s\",\"in\":[0]},{\"id\":2,\"op\":\"result\",\"in\":[1],"
              "\"index\":0}",
              "2"),
        ops[i]);
    assert_in_range(bytes_of_graph(program), 1, 32 << 20);
  }
}

static int set_up(void **state) {
  rig *r = *state = calloc(1, sizeof *r);
  if (r) r->client = new_client("cpu", 1);
  return !r;
}

static int tear_down(void **state) {
  rig *r = *state;
  xrt_client_release(r->client);
  arena_free(&r->arena);
  free(r);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_file_has_a_largest_size),
      cmocka_unit_test(a_string_has_a_largest_size),
      cmocka_unit_test(lists_have_a_largest_length),
      cmocka_unit_test(tensors_have_a_largest_rank_and_size),
      cmocka_unit_test(types_and_attributes_nest_to_a_limit),
      cmocka_unit_test(aliases_do_not_get_round_it),
      cmocka_unit_test(regions_and_calls_nest_to_a_limit),
      cmocka_unit_test(a_long_chain_of_size_arithmetic_fits_under_the_deepest_calls),
      cmocka_unit_test(a_size_has_limits),
      cmocka_unit_test(a_size_that_doubles_stays_small),
      cmocka_unit_test(a_size_that_overflows_in_a_call_is_an_error),
      cmocka_unit_test(calls_that_multiply_are_refused_before_any_is_inlined),
      cmocka_unit_test(a_graph_has_a_largest_number_of_nodes),
      cmocka_unit_test(tuples_cannot_multiply),
      cmocka_unit_test(uses_of_a_resource_share_it),
      cmocka_unit_test(a_giant_splat_stays_one_element),
      cmocka_unit_test(a_sharding_over_a_million_devices_stays_small),
      cmocka_unit_test(huge_work_on_constants_is_left_to_the_call),
      cmocka_unit_test(constants_that_double_are_left_to_the_call),
      cmocka_unit_test(many_steps_on_constants_share_one_budget),
      cmocka_unit_test(tensors_in_a_region_do_not_unfold),
      cmocka_unit_test(the_values_of_a_region_have_a_greatest_height),
      cmocka_unit_test(a_region_counts_once_for_each_use),
      cmocka_unit_test(a_sort_may_be_long_but_not_wide),
      cmocka_unit_test(a_scalar_is_made_once_under_any_conditions),
      cmocka_unit_test(checks_do_not_each_copy_a_long_label),
      cmocka_unit_test(a_value_keeps_its_last_shardings),
      cmocka_unit_test(transforms_share_their_tables),
      cmocka_unit_test(tables_past_the_limit_are_computed),
      cmocka_unit_test(huge_linear_algebra_stays_small),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}

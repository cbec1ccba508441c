// The importer: what it reads, what it refuses and where, the sizes it finds, and the values.
#include "import/import.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "reference/reference.h"
#include "support/sketch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Programs are written briefly: `$op` is stablehlo.op, `T<` is tensor<, and ' is a double quote.
static const char *spell_out(ir_builder *b, const char *brief) {
  text t = {.arena = &b->graph->arena};
  for (const char *c = brief; *c; c++) {
    if (*c == '$')
      text_add(&t, "stablehlo.");
    else if (c[0] == 'T' && c[1] == '<')
      text_add(&t, "tensor");
    else
      text_add(&t, "%c", *c == '\'' ? '"' : *c);
  }
  return text_string(&t);
}

// The copy has no terminator and no slack, so a sanitizer sees any read past it, or after it.
static xrt_error *import_prefix(ir_builder *b, const char *brief, size_t limit,
                                const import_options *options) {
  sketch_reset(b);
  const char *program = spell_out(b, brief);
  size_t size = strlen(program) < limit ? strlen(program) : limit;
  char *copy = malloc(size ? size : 1);
  assert_non_null(copy);
  memcpy(copy, program, size); // NOLINT(bugprone-not-null-terminated-result)
  xrt_error *error = import_program(b->graph, copy, size, options);
  free(copy);
  return error;
}

static void import_with(ir_builder *b, const char *brief, const import_options *options) {
  sketch_expect_ok(import_prefix(b, brief, SIZE_MAX, options));
  sketch_expect_ok(ir_verify(b->graph));
}

static void import(ir_builder *b, const char *brief) { import_with(b, brief, NULL); }

static void expect_error(xrt_error *error, xrt_code code, const char *words) {
  if (xrt_error_code(error) != code || !strstr(xrt_error_message(error), words))
    fail_msg("\"%s\" (code %d) lacks \"%s\"", xrt_error_message(error), xrt_error_code(error),
             words);
  xrt_error_release(error);
}

static void refuses(ir_builder *b, const char *brief, xrt_code code, const char *words) {
  expect_error(import_prefix(b, brief, SIZE_MAX, NULL), code, words);
}

static void expect_signature(ir_builder *b, const char *expected) {
  text t = {.arena = &b->graph->arena};
  vec_each (p, b->graph->main->parameters)
    text_add(&t, "%s ", ir_type_string(b->graph, (*p)->type));
  text_add(&t, "->");
  vec_each (r, b->graph->main->results) text_add(&t, " %s", ir_type_string(b->graph, (*r)->type));
  assert_string_equal(text_string(&t), expected);
}

static int count_ops(ir_builder *b, ir_op op) {
  ir_nodes live = ir_live_nodes(b->graph, b->graph->main, &b->graph->arena);
  int count = 0;
  vec_each (n, live) count += (*n)->op == op;
  return count;
}

// Does what a call does with sizes. `given` has the values of the symbols that are not derived.
// Returns the message of the first check that fails, or "".
static const char *run_checks(ir_builder *b, const int64_t *given, int64_t *symbols) {
  expr_substitution values = {{.arena = &b->graph->arena}};
  for (size_t i = 0; i < b->graph->symbols.n; i++) {
    const ir_symbol *s = &b->graph->symbols.at[i];
    symbols[i] = s->value ? expr_substitute(&values, s->value)->value : given ? *given++ : 0;
    expr_substitution_add(&values, s->symbol, ir_int(b, symbols[i]));
  }
  vec_each (check, b->graph->main->checks) {
    int64_t value = expr_substitute(&values, check->value)->value;
    if (value < 0 || (check->exact && value)) return check->message;
  }
  return "";
}

#define GIVEN(...) ((const int64_t[]){__VA_ARGS__})
#define ARGUMENTS(...) ((const void *const[]){__VA_ARGS__})
#define F32(...) ((const float[]){__VA_ARGS__})
#define I32(...) ((const int32_t[]){__VA_ARGS__})
#define EXPECT_RESULT(given, arguments, expected)                                                  \
  expect_result(b, given, arguments, expected, sizeof(expected))

static void run(ir_builder *b, const int64_t *given, const void *const *arguments, void *result) {
  int64_t symbols[32];
  assert_string_equal(run_checks(b, given, symbols), "");
  sketch_expect_ok(reference_run(b->graph, symbols, arguments, &result));
}

static void expect_result(ir_builder *b, const int64_t *given, const void *const *arguments,
                          const void *expected, size_t size) {
  uint64_t result[64] = {0};
  run(b, given, arguments, result);
  assert_memory_equal(result, expected, size);
}

static void expect_failed_check(ir_builder *b, const int64_t *given, const char *words) {
  int64_t symbols[32];
  const char *message = run_checks(b, given, symbols);
  if (!strstr(message, words)) fail_msg("\"%s\" lacks \"%s\"", message, words);
}

// Syntax

static const char short_form[] =
    "\xEF\xBB\xBF// row sums\r\n#place = loc('f.py':1:2)\r\n!row = T<2xf32>\r\n"
    "module @m attributes {mhlo.num_partitions = 1 : i32} {\r\n"
    "sdy.mesh @mesh = <['x'=1]>\r\n"
    "func.func public @main(%x: T<2x3xf32> {mhlo.sharding = ''} loc(#later)) -> (!row {a = 'b'}) {"
    "  %z = $constant dense<0.0> : T<f32> loc(fused['a>', #place])\r\n"
    "  %s = sdy.sharding_constraint %x <@mesh, [{}, {?}]> : T<2x3xf32>\r\n"
    "  %r = $reduce(%s init: %z) applies $add across dimensions = [1]"
    "       : (T<2x3xf32>, T<f32>) -> !row\r\n"
    "  return %r : !row } }\r\n#later = loc(unknown)";

static const char generic_form[] =
    "'builtin.module'() ({ 'func.func'() <{function_type = (T<2x3xf32>) -> T<2xf32>,"
    "                                      sym_name = 'main'}> ({ ^bb0(%x: T<2x3xf32>):\n"
    "  %z = '$constant'() <{value = dense<'0x00000000'> : T<f32>}> : () -> T<f32>\n"
    "  %r = '$reduce'(%x, %z) <{dimensions = array<i64: 1>}> ({ ^bb0(%a: T<f32>, %b: T<f32>):\n"
    "    %r = '$add'(%a, %b) : (T<f32>, T<f32>) -> T<f32>\n"
    "    '$return'(%r) : (T<f32>) -> () }) : (T<2x3xf32>, T<f32>) -> T<2xf32>\n"
    "  'func.return'(%r) : (T<2xf32>) -> () }) : () -> () }) : () -> ()";

static void reads_both_syntaxes(void **state) {
  ir_builder *b = *state;
  import(b, short_form);
  EXPECT_RESULT(NULL, ARGUMENTS(F32(1, 2, 3, 4, 5, 6)), F32(6, 15));
  import(b, generic_form);
  EXPECT_RESULT(NULL, ARGUMENTS(F32(1, 2, 3, 4, 5, 6)), F32(6, 15));
}

static void refuses_every_truncation(void **state) {
  for (size_t size = 0; size < sizeof generic_form; size++) {
    xrt_error *error = import_prefix(*state, generic_form, size, NULL);
    expect_error(error, XRT_INVALID_PROGRAM, "model.mlir");
    xrt_error_release(import_prefix(*state, short_form, size, NULL));
  }
}

#define CONSTANT(value, type)                                                                      \
  "func.func @main() -> " type " {\n%c = $constant dense<" value "> : " type "\n"                  \
  "return %c : " type " }"

static void reads_constants(void **state) {
  ir_builder *b = *state;
  import(b, CONSTANT("[[-0.0, 0x7F800000], [1e-45, 2]]", "T<2x2xf32>"));
  EXPECT_RESULT(NULL, NULL, F32(-0.0F, INFINITY, 1e-45F, 2));
  // Each is a hair from a tie between two values of its type, and exactly on the tie as an f64.
  import(b, CONSTANT("[1.00000005960464477539062500001, 1.0000001788139343261718749]", "T<2xf32>"));
  EXPECT_RESULT(NULL, NULL, I32(0x3F800001, 0x3F800001));
  import(b, CONSTANT("[1.00048828125000000000001, 1.00048828125]", "T<2xf16>"));
  EXPECT_RESULT(NULL, NULL, ((const uint16_t[]){0x3C01, 0x3C00}));
  import(b, CONSTANT("[-8, 7]", "T<2xi4>"));
  EXPECT_RESULT(NULL, NULL, ((const uint8_t[]){8, 7}));
  import(b, CONSTANT("'0x0501'", "T<9xi1>"));
  EXPECT_RESULT(NULL, NULL, ((const uint8_t[]){1, 0, 1, 0, 0, 0, 0, 0, 1}));
  refuses(b, CONSTANT("256", "T<ui8>"), XRT_INVALID_PROGRAM, "a value of type ui8, got '256'");
  refuses(b, CONSTANT("[1, 2]", "T<3xi8>"), XRT_INVALID_PROGRAM, "expected 3 items");
  refuses(b, CONSTANT("'0x0G'", "T<i8>"), XRT_INVALID_PROGRAM, "a hexadecimal digit, got 'G'");
  refuses(b, CONSTANT("[1]", "T<99999999999xi8>"), XRT_INVALID_PROGRAM, "got fewer");
}

static void reads_a_long_blob(void **state) {
  ir_builder *b = *state;
  uint8_t bytes[300];
  text program = {.arena = &(arena){0}};
  text_add(&program, "func.func @main() -> T<300xui8> {\n%%c = $constant dense<'0x");
  for (int i = 0; i < 300; i++) {
    bytes[i] = (uint8_t)(i * 7);
    text_add(&program, i % 3 ? "%02X" : "%02x", bytes[i]);
  }
  text_add(&program, "'> : T<300xui8>\n return %%c : T<300xui8> }");
  import(b, program.at);
  EXPECT_RESULT(NULL, NULL, bytes);
  program.at[100] = 'g';
  refuses(b, program.at, XRT_INVALID_PROGRAM, "a hexadecimal digit");
  arena_free(program.arena);
}

#define ON_X(ops) "func.func @main(%x: T<4xf32>) -> T<4xf32> {\n  " ops "\n  return %y : T<4xf32> }"

static void names_the_place_of_an_error(void **state) {
  ir_builder *b = *state;
  refuses(b, ON_X("%y = $add %x, %z : T<4xf32>"), XRT_INVALID_PROGRAM,
          "model.mlir:2:26: stablehlo.add: %z is not defined");
  refuses(b, ON_X("%y = $abs %x : T<5xf32>"), XRT_INVALID_PROGRAM,
          "model.mlir:2:3: abs: expected the result to be f32[5], got f32[4]");
  refuses(b, ON_X("%y = $reverse %x, dims = [257] : T<4xf32>"), XRT_INVALID_PROGRAM, "got 257");
  refuses(b, ON_X("%y = $iota : T<4xf32>"), XRT_INVALID_PROGRAM, "iota_dimension is missing");
  refuses(b, ON_X("%y = $uniform_dequantize %x : T<4xf32>"), XRT_UNSUPPORTED,
          "model.mlir:2:3: the op stablehlo.uniform_dequantize is not supported");
  refuses(b, ON_X("%y = $convert %x : (T<4xf32>) -> T<4xcomplex<f16>>"), XRT_UNSUPPORTED,
          "the type complex<f16> is not supported");
  refuses(b, ON_X("%y = call @main(%x) : (T<4xf32>) -> T<4xf32>"), XRT_UNSUPPORTED, "recursion");
  refuses(b, "ML\xEFR", XRT_INVALID_PROGRAM, "byte 4: the file is damaged or cut short");

  refuses(b, "// A comment ends at a carriage return.\r?", XRT_INVALID_PROGRAM, "got '?'");

  char deep[1000] = "#a = ";
  memset(deep + 5, '[', sizeof deep - 6);
  refuses(b, deep, XRT_UNSUPPORTED, "nests more than");
}

static void flattens_tuples(void **state) {
  ir_builder *b = *state;
  import(b, "func.func @main(%t: tuple<T<i32>, tuple<T<f32>, T<2xf32>>>) -> tuple<T<2xf32>> {"
            "  %u = $get_tuple_element %t[1] : (tuple<>) -> tuple<T<f32>, T<2xf32>>\n"
            "  %v = $get_tuple_element %u[1] : (tuple<T<f32>, T<2xf32>>) -> T<2xf32>\n"
            "  %w = $tuple %v : tuple<T<2xf32>>\n return %w : tuple<T<2xf32>> }");
  expect_signature(b, "i32[] f32[] f32[2] -> f32[2]");
  EXPECT_RESULT(NULL, ARGUMENTS(I32(1), F32(2), F32(3, 4)), F32(3, 4));
}

// Sizes

static const char sum_of_two[] = "func.func @main(%x: T<?xf32>, %y: T<?xf32>) -> T<?xf32> {\n"
                                 "  %z = $add %x, %y : T<?xf32>\n  return %z : T<?xf32> }";

static void merges_equal_sizes(void **state) {
  ir_builder *b = *state;
  import(b, sum_of_two);
  expect_signature(b, "f32[arg0_dim0] f32[arg0_dim0] -> f32[arg0_dim0]");
  assert_string_equal(b->graph->batch->name, "arg0_dim0");
  assert_int_equal(b->graph->main->checks.n, 1);
  EXPECT_RESULT(GIVEN(2, 2), ARGUMENTS(F32(1, 2), F32(10, 20)), F32(11, 22));
  expect_failed_check(b, GIVEN(3, 5), "model.mlir:2:3: add: expected");
  expect_error(import_prefix(b, sum_of_two, SIZE_MAX, &(import_options){.batch = "rows"}),
               XRT_INVALID_ARGUMENT, "'rows'");
}

static void binds_arguments(void **state) {
  ir_builder *b = *state;
  import_binding bound = {F32(1, 2), XRT_F32, 1, GIVEN(2)};
  import_options options = {.bindings = &bound, .binding_count = 1};
  import_with(b, sum_of_two, &options);
  expect_signature(b, "f32[2] -> f32[2]");
  EXPECT_RESULT(GIVEN(2), ARGUMENTS(F32(10, 20)), F32(11, 22));
  expect_failed_check(b, GIVEN(3), "add");
  bound.dtype = XRT_I32;
  expect_error(import_prefix(b, sum_of_two, SIZE_MAX, &options), XRT_INVALID_ARGUMENT,
               "bound argument 0 to be float32, got int32");
}

// The shape (4*b + 1,), derived and asserted as jax.export does, with its floor division.
static const char exported[] =
    "func.func @main(%x: T<?xf32>) -> T<?x4xf32> {\n"
    "  %c0 = $constant dense<0> : T<i32>\n %c1 = $constant dense<1> : T<i32>\n"
    "  %c4 = $constant dense<4> : T<i32>\n"
    "  %n = $get_dimension_size %x, dim = 0 : (T<?xf32>) -> T<i32>\n"
    "  %m = $subtract %n, %c1 : T<i32>\n"
    "  %q = $divide %m, %c4 : T<i32>\n %r = $remainder %m, %c4 : T<i32>\n"
    "  %sm = $sign %m : T<i32>\n %s4 = $sign %c4 : T<i32>\n"
    "  %signs = $compare NE, %sm, %s4 : T<i1>\n %inexact = $compare NE, %r, %c0 : T<i1>\n"
    "  %down = $and %signs, %inexact : T<i1>\n %q1 = $subtract %q, %c1 : T<i32>\n"
    "  %b = $select %down, %q1, %q : T<i1>, T<i32>\n"
    "  %r_neg = $compare LT, %r, %c0 : T<i1>\n %d_neg = $compare LT, %c4, %c0 : T<i1>\n"
    "  %apart = $compare NE, %r_neg, %d_neg : T<i1>\n %up = $and %apart, %inexact : T<i1>\n"
    "  %r4 = $add %r, %c4 : T<i32>\n %mod = $select %up, %r4, %r : T<i1>, T<i32>\n"
    "  %even = $compare EQ, %mod, %c0 : T<i1>\n %some = $compare GE, %b, %c1 : T<i1>\n"
    "  $custom_call @shape_assertion(%even, %mod) {error_message = 'left {0}'} : () -> ()\n"
    "  $custom_call @shape_assertion(%some, %b) {error_message = 'b is {0}'} : () -> ()\n"
    "  %y = call @rows(%b, %m, %x) : (T<i32>, T<i32>, T<?xf32>) -> T<?x4xf32>\n"
    "  return %y : T<?x4xf32> }\n"
    "func.func private @rows(%b: T<i32> {jax.global_constant = 'b'}, %m: T<i32>, %x: T<?xf32>)"
    "    -> T<?x4xf32> {\n"
    "  %one = $constant dense<1> : T<1xi32>\n %four = $constant dense<4> : T<1xi32>\n"
    "  %rest = $reshape %m : (T<i32>) -> T<1xi32>\n %rows = $reshape %b : (T<i32>) -> T<1xi32>\n"
    "  %tail = '$dynamic_gather'(%x, %one, %rest) <{dimension_numbers = #$gather<"
    "      offset_dims = [0], start_index_map = [0]>}> : () -> T<?xf32>\n"
    "  %shape = $concatenate %rows, %four, dim = 0 : () -> T<2xi32>\n"
    "  %y = $dynamic_reshape %tail, %shape : () -> T<?x4xf32>\n return %y : T<?x4xf32> }";

static void solves_for_named_sizes(void **state) {
  ir_builder *b = *state;
  import(b, exported);
  expect_signature(b, "f32[4*b + 1] -> f32[b, 4]");
  assert_ptr_equal(b->graph->batch, ir_dim(b->graph->main->results.at[0], 0));
  assert_int_equal(b->graph->batch->min, 1);
  assert_int_equal(b->graph->main->checks.n, 2);
  assert_int_equal(count_ops(b, OP_GATHER), 0);
  EXPECT_RESULT(GIVEN(5), ARGUMENTS(F32(0, 1, 2, 3, 4)), F32(1, 2, 3, 4));
  expect_failed_check(b, GIVEN(0), "shape_assertion: left {0}");
  expect_failed_check(b, GIVEN(6), "left {0}");
  expect_failed_check(b, GIVEN(1), "b is {0}");
}

static void refuses_sizes_that_conflict(void **state) {
  refuses(*state,
          "func.func @main(%x: T<?xf32>) -> T<4xf32> {\n %y = $abs %x : T<3xf32>\n"
          "  return %x : T<?xf32> }",
          XRT_INVALID_PROGRAM,
          "model.mlir:3:3: return: expected result dimension 0 to be 4, got 3");
}

static void takes_sizes_from_arguments_but_not_from_data(void **state) {
  ir_builder *b = *state;
  import(b, "func.func @main(%n: T<1xi64>) -> T<?xi32> {\n"
            "  %y = $dynamic_iota %n, dim = 0 : (T<1xi64>) -> T<?xi32>\n return %y : T<?xi32> }");
  expect_signature(b, "i64[1] -> i32[arg0_at0]");
  EXPECT_RESULT(GIVEN(3), ARGUMENTS(GIVEN(3)), I32(0, 1, 2));
  expect_failed_check(b, GIVEN(-1), "at least");
  import(b, "func.func @main(%f: T<1xf32>) -> T<?xi32> {\n %n = $convert %f : () -> T<1xi64>\n"
            "  %y = $dynamic_iota %n, dim = 0 : (T<1xi64>) -> T<?xi32>\n return %y : T<?xi32> }");
  expect_signature(b, "f32[1] -> i32[data0]");
}

static void lets_data_cancel_in_a_slice(void **state) {
  ir_builder *b = *state;
  import(b, "func.func @main(%x: T<4xf32>, %i: T<1xi32>) -> T<?xf32> {\n"
            "  %three = $constant dense<3> : T<1xi32>\n %two = $constant dense<2> : T<1xi32>\n"
            "  %end = $add %i, %three : T<1xi32>\n"
            "  %y = $real_dynamic_slice %x, %i, %end, %two : () -> T<?xf32>\n"
            "  return %y : T<?xf32> }");
  expect_signature(b, "f32[4] i32[1] -> f32[2]");
  assert_int_equal(b->graph->symbols.n, 0);
  EXPECT_RESULT(NULL, ARGUMENTS(F32(0, 1, 2, 3), I32(9)), F32(1, 3));
}

// An index wraps, even where exact arithmetic would make it a constant.
static void wraps_an_index(void **state) {
  ir_builder *b = *state;
  import(b, "func.func @main(%x: T<3xf32>) -> T<1xf32> {\n"
            "  %c = $constant dense<65536> : T<i32>\n %i = $multiply %c, %c : T<i32>\n"
            "  %y = $dynamic_slice %x, %i, sizes = [1] : () -> T<1xf32>\n return %y : T<1xf32> }");
  EXPECT_RESULT(NULL, ARGUMENTS(F32(7, 8, 9)), F32(7));
  import(b, "func.func @main(%x: T<3xf32>, %k: T<i32>) -> T<1xf32> {\n"
            "  %c = $constant dense<1> : T<i32>\n %next = $add %k, %c : T<i32>\n"
            "  %wraps = $compare LT, %next, %k : T<i1>\n %i = $convert %wraps : T<i32>\n"
            "  %y = $dynamic_slice %x, %i, sizes = [1] : () -> T<1xf32>\n return %y : T<1xf32> }");
  EXPECT_RESULT(NULL, ARGUMENTS(F32(7, 8, 9), I32(INT32_MAX)), F32(8));
}

#define LOOP(body)                                                                                 \
  "func.func @main(%x: T<?xi32>) -> T<?xi32> {\n"                                                  \
  "  %n = $get_dimension_size %x, dim = 0 : () -> T<i32>\n %c0 = $constant dense<0> : T<i32>\n"    \
  "  %r:3 = $while(%i = %c0, %size = %n, %v = %x) : T<i32>, T<i32>, T<?xi32>\n"                    \
  "  cond { %go = $compare LT, %i, %size : T<i1>\n $return %go : T<i1> }\n"                        \
  "  do { %c1 = $constant dense<1> : T<i32>\n %next = $add %i, %c1 : T<i32>\n" body                \
  "       $return %next, %size, %w : T<i32>, T<i32>, T<?xi32> }\n return %r#2 : T<?xi32> }"

static void carries_sizes_through_loops(void **state) {
  ir_builder *b = *state;
  import(b, LOOP("%shape = $reshape %size : () -> T<1xi32>\n"
                 "%k = $dynamic_iota %shape, dim = 0 : () -> T<?xi32>\n"
                 "%w = $add %v, %k : T<?xi32>\n"));
  EXPECT_RESULT(GIVEN(3), ARGUMENTS(I32(10, 20, 30)), I32(10, 23, 36));
  refuses(b,
          LOOP("%k = $reshape %i : () -> T<1xi32>\n"
               "%w = $concatenate %v, %k, dim = 0 : () -> T<?xi32>\n"),
          XRT_UNSUPPORTED, "carry 2 changes shape");
}

// Expansions

#define REGION(op) "{ ^bb0(%a: T<f32>, %b: T<f32>): %c = " op " : T<f32>\n $return %c : T<f32> }"
#define RUNNING(init, padding, op)                                                                 \
  "func.func @main(%x: T<3xf32>) -> T<3xf32> {\n %z = $constant dense<" init "> : T<f32>\n"        \
  "  %y = '$reduce_window'(%x, %z) <{window_dimensions = array<i64: 3>, padding = dense<" padding  \
  "> : T<1x2xi64>}> (" REGION(op) ") : () -> T<3xf32>\n return %y : T<3xf32> }"

static void finds_running_sums(void **state) {
  ir_builder *b = *state;
  import(b, RUNNING("0.0", "[[2, 0]]", "$add %a, %b"));
  assert_int_equal(count_ops(b, OP_SCAN), 1);
  EXPECT_RESULT(NULL, ARGUMENTS(F32(1, 2, 4)), F32(1, 3, 7));
  import(b, RUNNING("1.0", "[[0, 2]]", "$multiply %a, %b"));
  assert_int_equal(count_ops(b, OP_SCAN), 1);
  EXPECT_RESULT(NULL, ARGUMENTS(F32(3, 2, 4)), F32(24, 8, 4));
  // Each element of padding counts.
  import(b, RUNNING("10.0", "[[2, 0]]", "$add %a, %b"));
  EXPECT_RESULT(NULL, ARGUMENTS(F32(1, 2, 4)), F32(31, 23, 17));
}

static void convolves_in_groups(void **state) {
  ir_builder *b = *state;
  import(b, "func.func @main(%x: T<1x2x3xf32>, %w: T<2x1x2xf32>) -> T<1x2x3xf32> {\n"
            "  %y = $convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0],"
            "      window = {pad = [[1, 0]], reverse = [true]} {feature_group_count = 2 : i64}"
            "      : () -> T<1x2x3xf32>\n return %y : T<1x2x3xf32> }");
  EXPECT_RESULT(NULL, ARGUMENTS(F32(1, 2, 3, 4, 5, 6), F32(1, 10, 2, 100)),
                F32(1, 12, 23, 8, 410, 512));
}

static void never_selects_padding(void **state) {
  ir_builder *b = *state;
  import(b, "func.func @main(%x: T<3xf32>, %s: T<4xf32>) -> T<3xf32> {\n"
            "  %z = $constant dense<0.0> : T<f32>\n"
            "  %y = '$select_and_scatter'(%x, %s, %z) <{window_dimensions = array<i64: 2>,"
            "      padding = dense<1> : T<1x2xi64>}> ({ ^bb0(%a: T<f32>, %b: T<f32>):"
            "      %c = $compare GE, %a, %b : T<i1>\n $return %c : T<i1> }," //
         REGION("$add %a, %b") ") : () -> T<3xf32>\n return %y : T<3xf32> }");
  EXPECT_RESULT(NULL, ARGUMENTS(F32(-3, -1, -2), F32(1, 2, 4, 8)), F32(1, 6, 8));
}

static void gathers_and_scatters_by_row(void **state) {
  ir_builder *b = *state;
  import(b, "func.func @main(%x: T<2x3xf32>, %i: T<2xi32>) -> T<2x3xf32> {\n"
            "  %g = '$gather'(%x, %i) <{slice_sizes = array<i64: 1, 1>, dimension_numbers ="
            "      #$gather<collapsed_slice_dims = [1], operand_batching_dims = [0],"
            "      start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 1>"
            "      }> : () -> T<2xf32>\n"
            "  %y = '$scatter'(%x, %i, %g) <{scatter_dimension_numbers = #$scatter<"
            "      inserted_window_dims = [1], input_batching_dims = [0], index_vector_dim = 1,"
            "      scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1]>}> (" //
         REGION("$add %a, %b") ") : () -> T<2x3xf32>\n return %y : T<2x3xf32> }");
  EXPECT_RESULT(NULL, ARGUMENTS(F32(1, 2, 3, 4, 5, 6), I32(2, 1)), F32(1, 2, 6, 4, 10, 6));
  EXPECT_RESULT(NULL, ARGUMENTS(F32(1, 2, 3, 4, 5, 6), I32(3, 0)), F32(1, 2, 3, 8, 5, 6));
}

static void works_on_bits(void **state) {
  ir_builder *b = *state;
  import(b, ON_X("%y = $reduce_precision %x, format = e5m1 : T<4xf32>"));
  EXPECT_RESULT(NULL, ARGUMENTS(F32(1.25F, 1.75F, -1e9F, -1e-9F)), F32(1, 2, -INFINITY, -0.0F));
  import(b, ON_X("%z = $constant dense<0.0> : T<4xf32>\n"
                 "%t = $compare LT, %x, %z, TOTALORDER : T<4xi1>\n %y = $convert %t : T<4xf32>"));
  EXPECT_RESULT(NULL, ARGUMENTS(F32(-0.0F, 0, -NAN, NAN)), F32(1, 0, 1, 0));
  import(b, ON_X("%h = $bitcast_convert %x : () -> T<4x2xui16>\n"
                 "%r = $reverse %h, dims = [1] : T<4x2xui16>\n"
                 "%y = $bitcast_convert %r : () -> T<4xf32>"));
  EXPECT_RESULT(NULL, ARGUMENTS(I32(0x12345678, 1, 2, 0)), I32(0x56781234, 0x10000, 0x20000, 0));
}

// The expected values are those of the C library, or follow from its functions.
static double inverse_of_erf(double y) {
  double low = -7;
  double high = 7;
  for (int i = 0; i < 200; i++) {
    double x = (low + high) / 2;
    bool is_low = fabs(y) < 0.5 ? erf(x) < y : y > 0 ? erfc(x) > 1 - y : erfc(-x) < 1 + y;
    *(is_low ? &low : &high) = x;
  }
  return fabs(y) < 1 ? low : y * INFINITY * (fabs(y) == 1 ? 1 : NAN);
}

static double digamma_by_series(double x) {
  double sum = 0;
  for (int k = 0; k < 1000; k++) sum -= 1 / (x + k);
  x += 1000;
  return sum + log(x) - 1 / (2 * x) - 1 / (12 * x * x) + 1 / (120 * x * x * x * x);
}

static double scaled_bessel_by_series(double x) {
  if (fabs(x) > 1e6) return copysign((1 - 3 / (8 * fabs(x))) / sqrt(2 * M_PI * fabs(x)), x);
  double term = x / 2;
  double sum = 0;
  for (int k = 1; k < 400; k++) {
    sum += term;
    term *= x * x / (4.0 * k * (k + 1));
  }
  return sum * exp(-fabs(x));
}

static void expect_function(ir_builder *b, const char *name, double (*exact)(double),
                            xrt_dtype dtype, double x) {
  arena scratch = arena_scratch(&b->graph->arena);
  const char *type = dtype_of(dtype)->name;
  import(b, arena_format(&scratch,
                         "func.func @main(%%x: T<%s>) -> T<%s> {\n"
                         "%%y = chlo.%s %%x : T<%s> -> T<%s>\n return %%y : T<%s> }",
                         type, type, name, type, type, type));
  arena_free(&scratch);
  scalar in = scalar_from_double(dtype, x);
  scalar out = 0;
  run(b, NULL, ARGUMENTS(&in), &out);
  double got = scalar_to_double(dtype, out);
  double want = exact(scalar_to_double(dtype, in));
  want = scalar_to_double(dtype, scalar_from_double(dtype, want));
  double tolerance = dtype == XRT_F32 ? 1e-6 : 1e-12;
  if (exact == lgamma && fabs(got - want) < 1e-14) return; // all that it promises near its zeros
  if (got != want && !(isnan(got) && isnan(want)) && !(fabs(got / want - 1) < tolerance))
    fail_msg("%s(%g) in %s is %.17g, not %.17g", name, x, type, got, want);
}

static void expands_special_functions(void **state) {
  static const struct {
    const char *name;
    double (*exact)(double);
  } functions[] = {
      {"acos", acos},
      {"acosh", acosh},
      {"asin", asin},
      {"asinh", asinh},
      {"atan", atan},
      {"atanh", atanh},
      {"cosh", cosh},
      {"sinh", sinh},
      {"erf_inv", inverse_of_erf},
      {"erfc", erfc},
      {"lgamma", lgamma},
      {"bessel_i1e", scaled_bessel_by_series},
      {"digamma", digamma_by_series},
  };
  static const double points[] = {1e-20, -1e-3, 0.3,  -0.7, 0.999999, 1,    2,        1.125,
                                  -2.25, 4.5,   8.75, 89.2, -89.2,    1e30, INFINITY, NAN};
  for (size_t i = 0; i < COUNT_OF(functions); i++) {
    for (size_t k = 0; k < COUNT_OF(points); k++) {
      expect_function(*state, functions[i].name, functions[i].exact, XRT_F32, points[k]);
      expect_function(*state, functions[i].name, functions[i].exact, XRT_F64, points[k]);
    }
  }
}

static void steps_to_the_next_float(void **state) {
  ir_builder *b = *state;
  import(b, ON_X("%t = $constant dense<[2.0, -1.0, 0.0, 0.0]> : T<4xf32>\n"
                 "%y = chlo.next_after %x, %t : T<4xf32>, T<4xf32> -> T<4xf32>"));
  EXPECT_RESULT(NULL, ARGUMENTS(F32(1, 0, -1, -0.0F)),
                F32(nextafterf(1, 2), nextafterf(0, -1), nextafterf(-1, 0), 0));
}

static void splits_complex_tensors(void **state) {
  ir_builder *b = *state;
  import(b, "func.func @main(%z: T<2xcomplex<f32>>) -> T<complex<f32>> {"
            "  %i = $constant dense<(0.0, 1.0)> : T<complex<f32>>"
            "  %s = $multiply %z, %z : T<2xcomplex<f32>>"
            "  %r = $reduce(%s init: %i) applies $add across dimensions = [0]"
            "       : (T<2xcomplex<f32>>, T<complex<f32>>) -> T<complex<f32>>"
            "  return %r : T<complex<f32>> }");
  expect_signature(b, "f32[2, 2] -> f32[2]");
  assert_true(b->graph->complex_parameters.at[0] && b->graph->complex_results.at[0]);
  assert_int_equal(count_ops(b, OP_REDUCE), 2); // plain sums, which may be vectorised
  EXPECT_RESULT(NULL, ARGUMENTS(F32(1, 2, 3, -1)), F32(5, -1));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SKETCH_TEST(reads_both_syntaxes),
      SKETCH_TEST(refuses_every_truncation),
      SKETCH_TEST(reads_constants),
      SKETCH_TEST(reads_a_long_blob),
      SKETCH_TEST(names_the_place_of_an_error),
      SKETCH_TEST(flattens_tuples),
      SKETCH_TEST(splits_complex_tensors),
      SKETCH_TEST(merges_equal_sizes),
      SKETCH_TEST(binds_arguments),
      SKETCH_TEST(solves_for_named_sizes),
      SKETCH_TEST(refuses_sizes_that_conflict),
      SKETCH_TEST(takes_sizes_from_arguments_but_not_from_data),
      SKETCH_TEST(lets_data_cancel_in_a_slice),
      SKETCH_TEST(wraps_an_index),
      SKETCH_TEST(carries_sizes_through_loops),
      SKETCH_TEST(finds_running_sums),
      SKETCH_TEST(convolves_in_groups),
      SKETCH_TEST(never_selects_padding),
      SKETCH_TEST(gathers_and_scatters_by_row),
      SKETCH_TEST(works_on_bits),
      SKETCH_TEST(expands_special_functions),
      SKETCH_TEST(steps_to_the_next_float),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// StableHLO programs of about `n` ops, in the shapes that tempt a compiler to quadratic work or to
// deep recursion. Most are on integers, with ops that lose nothing, so that no fault can fade.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define INTS "tensor<?x16xi32>"
#define REALS "tensor<?x16xf32>"
#define INDEX "tensor<i32>"
#define SPLIT " {mhlo.sharding = \"{devices=[2,1]<=[2]}\"}" // only a mesh heeds it
#define MAIN_OF_TWO "func.func @main(%%v0: " INTS SPLIT ", %%y: " INTS ") -> " INTS " {\n"
#define RETURN_INTS "return %%v%d : " INTS "\n}\n"

// As fprintf, of which the compiler refuses the numbered arguments of POSIX.
static void put(FILE *out, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(out, format, arguments);
  va_end(arguments);
}

// It has no period, so no two stretches of a program can share their code.
static const char *op_at(int i) {
  static const char *const ops[] = {"add", "xor", "subtract"};
  uint32_t bits = (uint32_t)i * 0x9E3779B1U;
  return ops[((bits ^ bits >> 15) * 0x85EBCA6BU >> 16) % 3];
}

// Writes `count` items, in which each %d is the item's number.
static void write_list(FILE *out, int count, const char *item) {
  for (int i = 0; i < count; i++) {
    if (i) fputs(", ", out);
    put(out, item, i, i);
  }
}

static void write_links(FILE *out, int n) {
  for (int i = 0; i < n; i++)
    put(out, "%%v%d = stablehlo.%s %%v%d, %%y : " INTS "\n", i + 1, op_at(i), i);
}

static void write_chain(FILE *out, int n) {
  put(out, MAIN_OF_TWO);
  write_links(out, n);
  put(out, RETURN_INTS, n);
}

static void write_layers(FILE *out, int n) {
  put(out, "func.func @main(%%v0: " REALS ", %%w: tensor<16x16xf32>" SPLIT ") -> " REALS " {\n");
  for (int i = 0; i < n / 3; i++)
    put(out,
        "%%d%1$d = stablehlo.dot_general %%v%1$d, %%w, contracting_dims = [1] x [0] : (" REALS
        ", tensor<16x16xf32>) -> " REALS "\n"
        "%%t%1$d = stablehlo.tanh %%d%1$d : " REALS "\n"
        "%%v%2$d = stablehlo.add %%t%1$d, %%v%1$d : " REALS "\n",
        i, i + 1);
  put(out, "return %%v%d : " REALS "\n}\n", n / 3);
}

// Each has weights of its own, and a pair of widths that no other has.
static void write_unlike_layers(FILE *out, int n) {
  enum { OPS_PER_LAYER = 10 };
  int count = n / OPS_PER_LAYER;
  put(out, "func.func @main(%%v0: tensor<?x1xi32>");
  for (int i = 0; i < count; i++) put(out, ", %%w%d: tensor<%dx%dxi32>", i, i + 1, i + 2);
  put(out, ") -> tensor<?x%dxi32> {\n", count + 1);
  for (int i = 0; i < count; i++) {
    int at = i * OPS_PER_LAYER;
    put(out,
        "%%v%d = stablehlo.dot_general %%v%d, %%w%d, contracting_dims = [1] x [0] : "
        "(tensor<?x%dxi32>, tensor<%dx%dxi32>) -> tensor<?x%dxi32>\n",
        at + 1, at, i, i + 1, i + 1, i + 2, i + 2);
    for (int k = at + 1; k < at + OPS_PER_LAYER; k++)
      put(out, "%%v%d = stablehlo.%s %%v%d, %%v%d : tensor<?x%dxi32>\n", k + 1,
          k == at + 1 ? "multiply" : op_at(k), k, at + 1, i + 2);
  }
  put(out, "return %%v%d : tensor<?x%dxi32>\n}\n", count * OPS_PER_LAYER, count + 1);
}

// Every link is read again on the way back, as in a gradient, so all of them are live at once.
static void write_there_and_back(FILE *out, int n) {
  int half = n / 2;
  put(out, MAIN_OF_TWO);
  write_links(out, half);
  for (int i = half; i < 2 * half; i++)
    put(out, "%%v%d = stablehlo.%s %%v%d, %%v%d : " INTS "\n", i + 1, op_at(i), i,
        2 * half - i - 1);
  put(out, RETURN_INTS, 2 * half);
}

// One computed value has all the users.
static void write_fan(FILE *out, int n) {
  put(out, "func.func @main(%%v0: tensor<16xi32>) -> tensor<16xi32> {\n"
           "%%hub = stablehlo.multiply %%v0, %%v0 : tensor<16xi32>\n");
  for (int i = 0; i < n / 3; i++)
    put(out,
        "%%c%1$d = stablehlo.constant dense<%1$d> : tensor<16xi32>\n"
        "%%m%1$d = stablehlo.multiply %%hub, %%c%1$d : tensor<16xi32>\n"
        "%%v%2$d = stablehlo.%3$s %%v%1$d, %%m%1$d : tensor<16xi32>\n",
        i, i + 1, op_at(i));
  put(out, "return %%v%d : tensor<16xi32>\n}\n", n / 3);
}

static void write_concatenation(FILE *out, int n) {
  put(out, "func.func @main(%%x: tensor<%1$dx4xi32>) -> tensor<%1$dx4xi32> {\n", n);
  for (int i = 0; i < n; i++) {
    int row = (int)((int64_t)i * 7919 % n);
    put(out, "%%p%d = stablehlo.slice %%x [%d:%d, 0:4] : (tensor<%dx4xi32>) -> tensor<1x4xi32>\n",
        i, row, row + 1, n);
  }
  fputs("%all = stablehlo.concatenate ", out);
  write_list(out, n, "%%p%d");
  fputs(", dim = 0 : (", out);
  write_list(out, n, "tensor<1x4xi32>");
  put(out, ") -> tensor<%1$dx4xi32>\nreturn %%all : tensor<%1$dx4xi32>\n}\n", n);
}

// As an optimiser's step: result i is made of argument i alone.
static void write_leaves(FILE *out, int n, const char *argument, const char *type) {
  fputs("func.func @main(", out);
  write_list(out, n, argument);
  fputs(") -> (", out);
  write_list(out, n, type);
  fputs(") {\n", out);
  for (int i = 0; i < n; i++) {
    put(out, "%%r%1$d = stablehlo.multiply %%x%1$d, %%x%1$d : ", i);
    put(out, type, i);
    fputs("\n", out);
  }
  fputs("return ", out);
  write_list(out, n, "%%r%d");
  fputs(" : ", out);
  write_list(out, n, type);
  fputs("\n}\n", out);
}

static void write_arguments(FILE *out, int n) {
  write_leaves(out, n, "%%x%d: tensor<16xi32>", "tensor<16xi32>");
}

static void write_symbols(FILE *out, int n) {
  write_leaves(out, n / 10, "%%x%d: tensor<?xi32>", "tensor<?xi32>");
}

static void write_sizes(FILE *out, int n) {
  write_leaves(out, n / 10, "%%x%d: tensor<%dxi32>", "tensor<%dxi32>");
}

static void write_counters(FILE *out) {
  fputs("%zero = stablehlo.constant dense<0> : " INDEX "\n"
        "%one = stablehlo.constant dense<1> : " INDEX "\n"
        "%three = stablehlo.constant dense<3> : " INDEX "\n",
        out);
}

#define WHILE_BELOW_THREE                                                                          \
  "cond {\n%%go = stablehlo.compare LT, %%i, %%three : (" INDEX ", " INDEX ") -> tensor<i1>\n"     \
  "stablehlo.return %%go : tensor<i1>\n} do {\n%%j = stablehlo.add %%i, %%one : " INDEX "\n"

static void write_loops(FILE *out, int n) {
  put(out, MAIN_OF_TWO);
  write_counters(out);
  for (int i = 0; i < n / 6; i++)
    put(out,
        "%%n%1$d, %%v%2$d = stablehlo.while(%%i = %%zero, %%x = %%v%1$d) : " INDEX ", " INTS
        "\n" WHILE_BELOW_THREE "%%r = stablehlo.reverse %%x, dims = [1] : " INTS "\n"
        "%%z = stablehlo.%3$s %%r, %%y : " INTS "\n"
        "stablehlo.return %%j, %%z : " INDEX ", " INTS "\n}\n",
        i, i + 1, op_at(i));
  put(out, RETURN_INTS, n / 6);
}

// One loop, in which each carry takes in the next.
static void write_carries(FILE *out, int n) {
  put(out, "func.func @main(%%x: tensor<16xi32>) -> tensor<16xi32> {\n");
  write_counters(out);
  put(out, "%%all:%d = stablehlo.while(%%i = %%zero, ", n + 1);
  write_list(out, n, "%%c%d = %%x");
  fputs(") : " INDEX ", ", out);
  write_list(out, n, "tensor<16xi32>");
  put(out, "\n" WHILE_BELOW_THREE);
  for (int i = 0; i < n; i++)
    put(out, "%%d%1$d = stablehlo.%2$s %%c%1$d, %%c%3$d : tensor<16xi32>\n", i,
        i % 3 ? "add" : "multiply", (i + 1) % n);
  fputs("stablehlo.return %j, ", out);
  write_list(out, n, "%%d%d");
  fputs(" : " INDEX ", ", out);
  write_list(out, n, "tensor<16xi32>");
  fputs("\n}\nreturn %all#1 : tensor<16xi32>\n}\n", out);
}

static void write_branches(FILE *out, int n) {
  put(out, "func.func @main(%%k: " INDEX ", %%x: tensor<16xi32>) -> tensor<16xi32> {\n"
           "%%r = \"stablehlo.case\"(%%k) (");
  for (int i = 0; i < n / 3; i++)
    put(out,
        "%s{\n%%c = stablehlo.constant dense<%d> : tensor<16xi32>\n"
        "%%z = stablehlo.add %%x, %%c : tensor<16xi32>\n"
        "stablehlo.return %%z : tensor<16xi32>\n}",
        i ? ", " : "", i);
  fputs(") : (" INDEX ") -> tensor<16xi32>\nreturn %r : tensor<16xi32>\n}\n", out);
}

// Only one branch of each needs the one before, which tempts a scheduler to nest them all.
static void write_conditions(FILE *out, int n) {
  put(out, "func.func @main(%%v0: " INTS SPLIT ", %%y: " INTS ", %%k: " INDEX ") -> " INTS " {\n");
  for (int i = 0; i < n / 4; i++)
    put(out,
        "%%v%2$d = \"stablehlo.case\"(%%k) ({\nstablehlo.return %%y : " INTS "\n}, {\n"
        "%%z = stablehlo.%3$s %%v%1$d, %%y : " INTS "\nstablehlo.return %%z : " INTS "\n"
        "}) : (" INDEX ") -> " INTS "\n",
        i, i + 1, op_at(i));
  put(out, RETURN_INTS, n / 4);
}

// An unrolled loop that writes a row at a time, in place.
static void write_updates(FILE *out, int n) {
  const char *type = "tensor<64x16xi32>", *row = "tensor<1x16xi32>";
  put(out, "func.func @main(%%v0: %s, %%i0: " INDEX ") -> %s {\n", type, type);
  write_counters(out);
  for (int i = 0; i < n / 3; i++)
    put(out,
        "%%i%2$d = stablehlo.add %%i%1$d, %%one : " INDEX "\n"
        "%%r%1$d = stablehlo.dynamic_slice %%v%1$d, %%i%1$d, %%zero, sizes = [1, 16] : "
        "(%3$s, " INDEX ", " INDEX ") -> %4$s\n"
        "%%v%2$d = stablehlo.dynamic_update_slice %%v%1$d, %%r%1$d, %%i%2$d, %%zero : "
        "(%3$s, %4$s, " INDEX ", " INDEX ") -> %3$s\n",
        i, i + 1, type, row);
  put(out, "return %%v%d : %s\n}\n", n / 3, type);
}

// No two neighbours merge, so the index of an element grows ever more intricate.
static void write_views(FILE *out, int n) {
  const char *type = "tensor<6x10xi32>", *turned = "tensor<10x6xi32>";
  put(out, "func.func @main(%%v0: %s) -> %s {\n", type, type);
  for (int i = 0; i < n / 3; i++)
    put(out,
        "%%t%1$d = stablehlo.transpose %%v%1$d, dims = [1, 0] : (%3$s) -> %4$s\n"
        "%%r%1$d = stablehlo.reverse %%t%1$d, dims = [0] : %4$s\n"
        "%%v%2$d = stablehlo.reshape %%r%1$d : (%4$s) -> %3$s\n",
        i, i + 1, type, turned);
  put(out, "return %%v%d : %s\n}\n", n / 3, type);
}

typedef struct long_program {
  const char *name, *description;
  void (*write)(FILE *out, int n);
} long_program;

static const long_program long_programs[] = {
    {"chain", "One chain of elementwise ops", write_chain},
    {"layers", "Equal layers", write_layers},
    {"unlike", "Layers that all differ", write_unlike_layers},
    {"back", "A chain, and back along it", write_there_and_back},
    {"fan", "One value with all the users", write_fan},
    {"concatenation", "One wide concatenation", write_concatenation},
    {"arguments", "An argument and a result for each op", write_arguments},
    {"symbols", "A symbol for every ten ops", write_symbols},
    {"sizes", "A size for every ten ops", write_sizes},
    {"loops", "Loops in a row", write_loops},
    {"carries", "One loop with a carry for each op", write_carries},
    {"branches", "One case with all the branches", write_branches},
    {"conditions", "Cases in a row", write_conditions},
    {"updates", "Updates in place", write_updates},
    {"views", "One chain of views", write_views},
};

// The simulated driver computes what the PTX ISA says, for each family of instructions.
#include "sim_rig.h"

// Instructions, and what they leave in the register that the last of them writes first.
typedef struct {
  const char *ptx;
  uint64_t expected;
} Answer;

static void check_answers(const Answer *answers, size_t count) {
  int wrong = 0;
  for (const Answer *answer = answers; answer < answers + count; answer++) {
    const char *last = strrchr(answer->ptx, ';'), *result = strchr(last ? last : answer->ptx, '%');
    const char *store = result[1] == 'p'   ? "selp.b32 %r0, 1, 0, %p0; st.b32 [%buffer], %r0;"
                        : result[1] == 'h' ? "st.b16 [%buffer], %h0;"
                        : result[1] == 'r' ? "st.b32 [%buffer], %r0;"
                                           : "st.b64 [%buffer], %d0;";
    char body[512];
    snprintf(body, sizeof body, "%s; %s", answer->ptx, store);
    uint64_t got = 0;
    run_on(body, 1, &got, sizeof got);
    if (got == answer->expected) continue;
    print_error("%s gave %#llx\n", answer->ptx, (unsigned long long)got);
    wrong++;
  }
  assert_int_equal(wrong, 0);
}

static void integers(void **state) {
  (void)state;
  static const Answer answers[] = {
      {"add.s16 %h0, 32767, 1", 0x8000},
      {"sub.s64 %d0, 1, 2", UINT64_MAX},
      {"mul.lo.s32 %r0, -3, 5", 0xfffffff1},
      {"mul.hi.s32 %r0, -3, 5", 0xffffffff},
      {"mul.hi.u32 %r0, -3, 5", 4},
      {"mul.hi.u64 %d0, -1, -1", UINT64_MAX - 1},
      {"mul.hi.s64 %d0, -1, -1", 0},
      {"mul.wide.s16 %r0, -2, 300", 0xfffffda8},
      {"mul.wide.u32 %d0, -1, 2", 0x1fffffffe},
      {"mad.lo.s32 %r0, 3, 4, -2", 10},
      {"mad.wide.s32 %d0, -1, 2, 0x100000000", 0xfffffffe},
      {"div.s32 %r0, -7, 2", 0xfffffffd},
      {"div.u32 %r0, -7, 2", 0x7ffffffc},
      {"div.s64 %d0, 0x8000000000000000, -1", 0x8000000000000000},
      {"rem.s16 %h0, -7, 2", 0xffff},
      {"min.s32 %r0, -1, 1", 0xffffffff},
      {"min.u32 %r0, -1, 1", 1},
      {"max.s64 %d0, -1, 1", 1},
      {"add.s16x2 %r0, 0x1ffff, 0x20002", 0x30001},
      {"max.s16x2 %r0, 0x3ffff, 0x20002", 0x30002},
      {"abs.s16 %h0, -5", 5},
      {"neg.s32 %r0, 5", 0xfffffffb},
      {"add.cc.u32 %r1, -1, 1; addc.u32 %r0, 2, 3", 6},
      {"sub.cc.u64 %d1, 0, 1; subc.u64 %d0, 5, 3", 1},
      {"setp.lt.s32 %p0, -1, 0", 1},
      {"setp.lt.u32 %p0, -1, 0", 0},
      {"setp.hs.u16 %p0, 4, 4", 1},
      {"setp.eq.s32 %p1|%p2, 1, 2; setp.ne.and.s32 %p0, 1, 2, %p2", 1},
      {"set.gt.u32.s32 %r0, 2, 1", 0xffffffff},
      {"mov.pred %p1, -1; not.pred %p1, %p1; selp.s16 %h0, 1, 2, %p1", 2},
  };
  check_answers(answers, COUNT(answers));
}

static void bits(void **state) {
  (void)state;
  static const Answer answers[] = {
      {"xor.b32 %r0, 12, 10", 6},
      {"not.b16 %h0, 1", 0xfffe},
      {"shl.b32 %r0, 1, 32", 0},
      {"shl.b64 %d0, 1, 63", 0x8000000000000000},
      {"shr.s32 %r0, -8, 1", 0xfffffffc},
      {"shr.s16 %h0, -8, 100", 0xffff},
      {"shr.u32 %r0, -8, 28", 15},
      {"shr.u64 %d0, -1, 64", 0},
      {"shf.l.wrap.b32 %r0, 0x80000000, 1, 33", 3},
      {"shf.r.clamp.b32 %r0, 5, 7, 40", 7},
      {"popc.b64 %r0, -1", 64},
      {"clz.b32 %r0, 0", 32},
      {"clz.b64 %r0, 256", 55},
      {"brev.b32 %r0, 3", 0xc0000000},
      {"bfind.s32 %r0, -5", 2},
      {"bfind.u32 %r0, 0", 0xffffffff},
      {"bfe.u32 %r0, 0xabcd, 4, 8", 0xbc},
      {"bfe.s32 %r0, 0xabcd, 4, 8", 0xffffffbc},
      {"bfe.s32 %r0, 0x80000000, 28, 8", 0xfffffff8},
      {"bfi.b32 %r0, 0xff, 0x1000, 4, 4", 0x10f0},
      {"prmt.b32 %r0, 0x33221180, 0x77665544, 0x8741U", 0xff774411},
      {"lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x96", 0x96},
      {"mov.b16 %h1, 1; mov.b16 %h2, 2; mov.b32 %r0, {%h1, %h2}", 0x20001},
      {"{ .reg .b32 tmp; mov.b64 {tmp, %r1}, 0x500000006; } mov.b32 %r0, %r1", 5},
  };
  check_answers(answers, COUNT(answers));
}

static void floats(void **state) {
  (void)state;
  static const Answer answers[] = {
      {"add.rn.f32 %r0, 0f3F800000, 0f33800000", 0x3f800000}, // 1 + 2^-24 is a tie
      {"add.rp.f32 %r0, 0f3F800000, 0f00000001", 0x3f800001},
      {"sub.rz.f32 %r0, 0f3F800000, 0f00000001", 0x3f7fffff},
      {"mul.f32 %r0, 0f00800000, 0f3F000000", 0x00400000},
      {"mul.ftz.f32 %r0, 0f80800000, 0f3F000000", 0x80000000},
      {"mul.f32 %r0, 0f7F800000, 0f00000000", 0x7fffffff},
      {"add.sat.f32 %r0, 1.0, 1.0", 0x3f800000},
      {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
      {"fma.rm.f32 %r0, 0f3F800001, 0fBF800001, 0f00000000", 0xbf800003},
      {"fma.rn.f64 %d0, 0d3FF0000000000001, 0d3FF0000000000001, 0dBFF0000000000002",
       0x3970000000000000},
      {"div.rn.f32 %r0, 1.0, 3.0", 0x3eaaaaab},
      {"div.rz.f32 %r0, 1.0, 3.0", 0x3eaaaaaa},
      {"rcp.rn.f64 %d0, 3.0", 0x3fd5555555555555},
      {"sqrt.rn.f32 %r0, 2.0", 0x3fb504f3},
      {"ex2.approx.f32 %r0, 3.0", 0x41000000},
      {"min.f32 %r0, 0f7FC00000, 2.0", 0x40000000},
      {"min.NaN.f32 %r0, 0f7FC00000, 2.0", 0x7fffffff},
      {"min.f32 %r0, 0f00000000, 0f80000000", 0x80000000},
      {"max.f64 %d0, 0d8000000000000000, 0d0000000000000000", 0},
      {"neg.f32 %r0, 0f00000000", 0x80000000},
      {"copysign.f32 %r0, -1.0, 2.0", 0xc0000000},
      {"setp.ne.f32 %p0, 0f7FC00000, 1.0", 0},
      {"setp.neu.f32 %p0, 0f7FC00000, 1.0", 1},
      {"setp.eq.f64 %p0, 0d8000000000000000, 0.0", 1},
      {"testp.subnormal.f32 %p0, 0f00000001", 1},
      {"add.rn.f16 %h0, 0x3c01, 0x1000", 0x3c02},
      {"mul.rn.f16x2 %r0, 0x7bff0001, 0x40004000", 0x7c000002},
      {"fma.rn.bf16 %h0, 0x3fc0, 0x3f81, 0x8001", 0x3fc1}, // the tiny addend breaks a tie
      {"setp.gt.f16x2 %p1|%p2, 0x40000000, 0x3c003c00; xor.pred %p0, %p1, %p2", 1},
  };
  check_answers(answers, COUNT(answers));
}

static void conversions(void **state) {
  (void)state;
  static const Answer answers[] = {
      {"cvt.s64.s32 %d0, -1", UINT64_MAX},
      {"cvt.u64.u32 %d0, -1", 0xffffffff},
      {"mov.b32 %r1, 0x180; cvt.s32.s8 %r0, %r1", 0xffffff80},
      {"cvt.s8.s32 %h0, 0x180", 0xff80},
      {"cvt.sat.u8.s32 %h0, 300", 255},
      {"cvt.rzi.s32.f32 %r0, -2.75", 0xfffffffe},
      {"cvt.rni.s32.f32 %r0, 2.5", 2},
      {"cvt.rzi.s32.f32 %r0, 0f7F800000", 0x7fffffff},
      {"cvt.rzi.s32.f32 %r0, 0f7FC00000", 0},
      {"cvt.rzi.s32.f64 %r0, 0d7FF8000000000000", 0x80000000},
      {"cvt.rzi.s64.f32 %d0, 0f7FC00000", 0x8000000000000000},
      {"cvt.rzi.u16.f32 %h0, -1.0", 0},
      {"cvt.rzi.u64.f64 %d0, 0d43F0000000000000", UINT64_MAX},
      {"cvt.rmi.f32.f32 %r0, -0.5", 0xbf800000},
      {"cvt.rpi.f64.f64 %d0, -0.5", 0x8000000000000000},
      {"cvt.rn.f32.s32 %r0, 16777217", 0x4b800000},
      {"cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5f000001},
      {"cvt.rz.f64.u64 %d0, -1", 0x43efffffffffffff},
      {"cvt.rn.f64.s64 %d0, 0x8000000000000000", 0xc3e0000000000000},
      {"cvt.rn.f16.f32 %h0, 65520.0", 0x7c00},
      {"cvt.rz.f16.f32 %h0, 100000.0", 0x7bff},
      {"cvt.rn.f16.f32 %h0, 0f33000000", 0},
      {"cvt.rn.f16.f32 %h0, 0f33000001", 1},
      {"cvt.rn.f16.f64 %h0, 0d3FF0020000000001", 0x3c01},
      {"cvt.f32.f16 %r0, 0x8001", 0xb3800000},
      {"cvt.rn.bf16.f32 %h0, 0f3F818000", 0x3f82},
      {"cvt.f32.bf16 %r0, 0xc0a0", 0xc0a00000},
      {"cvt.rn.bf16x2.f32 %r0, 1.0, 2.0", 0x3f804000},
      {"cvt.rna.tf32.f32 %r0, 0f3F801000", 0x3f802000},
  };
  check_answers(answers, COUNT(answers));
}

static void address_spaces(void **state) {
  (void)state;
  static const Answer answers[] = {
      {"ld.const.u32 %r0, [table+4]", 0x102},
      {"mov.u64 %d1, table; cvta.const.u64 %d1, %d1; ld.u8 %r0, [%d1+4]", 2},
      {"ld.global.nc.u32 %r0, [seven]", 7},
      {"st.local.u8 [depot+3], 200; ld.local.s8 %r0, [depot+3]", 0xffffffc8},
      {"cvta.local.u64 %d1, depot; st.u32 [%d1+8], 9; ld.local.u32 %r0, [depot+8]", 9},
      {"cvta.shared.u64 %d1, tile; st.v4.u16 [%d1], {1, 2, 3, 4}; ld.shared.u64 %d0, [tile]",
       0x4000300020001},
      {"st.shared.v2.u32 [dynamic+56], {5, 6}; mov.u32 %r1, dynamic; add.u32 %r1, %r1, 64;"
       "ld.shared.u32 %r0, [%r1+-4]",
       6},
      {"mov.b64 %d1, k_param_0; ld.param.u64 %d1, [%d1]; setp.eq.u64 %p0, %d1, %buffer", 1},
  };
  check_answers(answers, COUNT(answers));
}

// 64 threads apply an atomic to one word.
static uint64_t after_atomics(const char *body, uint64_t word) {
  run_on(body, 64, &word, sizeof word);
  return word;
}

static void atomics(void **state) {
  (void)state;
  assert_int_equal(after_atomics("red.global.add.u32 [%buffer], %t;", 0), 2016);
  assert_int_equal(after_atomics("atom.add.u64 %d0, [%buffer], 1;", 0xffffffff), 0x10000003f);
  assert_int_equal(after_atomics("neg.s32 %r1, %t; atom.min.s32 %r0, [%buffer], %r1;", 5),
                   0xffffffc1);
  assert_int_equal(after_atomics("atom.max.u32 %r0, [%buffer], %t;", 5), 63);
  assert_int_equal(after_atomics("shl.b64 %d1, 1, %t; red.or.b64 [%buffer], %d1;", 0), UINT64_MAX);
  assert_int_equal(after_atomics("atom.exch.b32 %r0, [%buffer], 9;", 5), 9);
  assert_int_equal(after_atomics("atom.add.f32 %r0, [%buffer], 0.5;", 0), 0x42000000);
  assert_int_equal(after_atomics("atom.add.f32 %r0, [%buffer], 0f00000001;", 0), 0);
  assert_int_equal(after_atomics("red.add.f64 [%buffer], 0.5;", 0), 0x4040000000000000);
  assert_int_equal(after_atomics("red.add.noftz.f16 [%buffer+2], 0x3c00;", 0), 0x54000000);
  assert_int_equal(after_atomics("ld.u16 %h0, [%buffer];"
                                 "again: mov.b16 %h1, %h0; add.u16 %h2, %h1, 3;"
                                 "atom.cas.b16 %h0, [%buffer], %h1, %h2;"
                                 "setp.ne.b16 %p0, %h0, %h1; @%p0 bra again;",
                                 0),
                   192);
}

// Checks what each of 64 threads leaves in %r0.
#define ASSERT_THREADS(body, expected)                                                             \
  do {                                                                                             \
    uint32_t words[64] = {0};                                                                      \
    run_on(body "st.u32 [%mine], %r0;", 64, words, sizeof words);                                  \
    for (uint32_t t = 0; t < 64; t++) assert_int_equal(words[t], expected);                        \
  } while (0)

static void shuffles_and_votes(void **state) {
  (void)state;
  ASSERT_THREADS("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", t ^ 5);
  ASSERT_THREADS("shfl.sync.down.b32 %r0, %t, 3, 31, -1;", t % 32 < 29 ? t + 3 : t);
  ASSERT_THREADS("shfl.sync.up.b32 %r0|%p0, %t, 2, 0x1800, -1; @!%p0 mov.b32 %r0, 99;",
                 t % 8 >= 2 ? t - 2 : 99);
  ASSERT_THREADS("shfl.sync.idx.b32 %r0, %t, 1, 0x101f, -1;", t / 16 * 16 + 1);
  ASSERT_THREADS("setp.lt.u32 %p0, %t, 35; vote.sync.ballot.b32 %r0, %p0, -1;", t < 32 ? ~0u : 7);
  ASSERT_THREADS(
      "setp.lt.u32 %p0, %t, 35; vote.sync.all.pred %p0, %p0, -1; selp.b32 %r0, 1, 0, %p0;", t < 32);
  ASSERT_THREADS("redux.sync.add.u32 %r0, %t, -1;", t < 32 ? 496 : 1520);
  ASSERT_THREADS("shr.u32 %r1, %t, 1; match.any.sync.b32 %r0, %r1, -1;", 3u << (t & 30));
}

static void branches_and_barriers(void **state) {
  (void)state;
  // The lanes leave the loop one by one, and meet again for the shuffle.
  ASSERT_THREADS("mov.b32 %r1, 0; more: add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, %t;"
                 "@%p0 bra more; shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1;",
                 (t ^ 1) + 1);
  // Some reach the shuffle by way of code that lies after it.
  ASSERT_THREADS("mov.b32 %r1, 1; setp.lt.u32 %p0, %t, 7; @%p0 bra aside;"
                 "back: redux.sync.add.u32 %r0, %r1, -1; bra end;"
                 "aside: mov.b32 %r1, 2; bra back; end:",
                 t < 32 ? 39 : 32);
  ASSERT_THREADS("mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 4, %r1; st.shared.u32 [%r2], %t;"
                 "bar.sync 0; mad.lo.s32 %r2, %t, -4, %r1; ld.shared.u32 %r0, [%r2+252];",
                 63 - t);
  ASSERT_THREADS("mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 4, %r1; st.shared.u32 [%r2], %t;"
                 "bar.warp.sync -1; xor.b32 %r2, %r2, 4; ld.shared.u32 %r0, [%r2];",
                 t ^ 1);
  ASSERT_THREADS("setp.lt.u32 %p0, %t, 40; bar.red.popc.u32 %r0, 0, %p0;", 40);
}

// Matrices

static int a_value(int row, int k) { return (row * 5 + k * 3 + row * k) % 13 - 6; }
static int b_value(int k, int column) { return (k * 7 + column * 2 + k * column) % 11 - 5; }
static int c_value(int row, int column) { return row * 8 + column; }

static uint32_t as_f32(int value) {
  float real = (float)value;
  uint32_t word;
  memcpy(&word, &real, sizeof word);
  return word;
}

static uint32_t as_bf16(int value) { return as_f32(value) >> 16; }

static uint32_t as_f16(int value) {
  return value ? (value < 0) << 15 | ((as_f32(abs(value)) >> 13) - (112 << 10)) : 0;
}

// A lane's registers, in the order of the kernel's loads.
typedef struct {
  uint32_t a[4], c[4], b[4];
} Fragments;

static void check_product(const char *opcode, int depth, Fragments *lanes) {
  char body[1024];
  snprintf(body, sizeof body,
           "mad.wide.u32 %%d0, %%t, 48, %%buffer; ld.v4.b32 {%%r0, %%r1, %%r2, %%r3}, [%%d0];"
           "ld.v4.b32 {%%r4, %%r5, %%r6, %%r7}, [%%d0+16]; ld.v2.b32 {%%r8, %%r9}, [%%d0+32];"
           "%s {%%r4, %%r5, %%r6, %%r7}, {%%r0, %%r1, %%r2, %%r3}, {%%r8, %%r9},"
           "{%%r4, %%r5, %%r6, %%r7}; st.v4.b32 [%%d0+16], {%%r4, %%r5, %%r6, %%r7};",
           opcode);
  for (int row = 0; row < 16; row++)
    for (int n = 0; n < 8; n++)
      lanes[row % 8 * 4 + n / 2].c[row / 8 * 2 + n % 2] = as_f32(c_value(row, n));
  run_on(body, 32, lanes, 32 * sizeof *lanes);
  for (int row = 0; row < 16; row++)
    for (int n = 0; n < 8; n++) {
      int sum = c_value(row, n);
      for (int k = 0; k < depth; k++) sum += a_value(row, k) * b_value(k, n);
      assert_int_equal(lanes[row % 8 * 4 + n / 2].c[row / 8 * 2 + n % 2], as_f32(sum));
    }
}

static void check_16_bit_product(const char *opcode, uint32_t (*encode)(int)) {
  Fragments lanes[32] = {0};
  for (int k = 0; k < 16; k++) {
    for (int row = 0; row < 16; row++)
      lanes[row % 8 * 4 + k % 8 / 2].a[k / 8 * 2 + row / 8] |= encode(a_value(row, k))
                                                               << k % 2 * 16;
    for (int n = 0; n < 8; n++)
      lanes[n * 4 + k % 8 / 2].b[k / 8] |= encode(b_value(k, n)) << k % 2 * 16;
  }
  check_product(opcode, 16, lanes);
}

static void matrix_products(void **state) {
  (void)state;
  check_16_bit_product("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", as_f16);
  check_16_bit_product("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", as_bf16);
  Fragments lanes[32] = {0};
  for (int k = 0; k < 8; k++) {
    // The low 13 bits of a tf32 are ignored.
    for (int row = 0; row < 16; row++)
      lanes[row % 8 * 4 + k % 4].a[k / 4 * 2 + row / 8] = as_f32(a_value(row, k)) | 0x1fff;
    for (int n = 0; n < 8; n++) lanes[n * 4 + k % 4].b[k / 4] = as_f32(b_value(k, n));
  }
  check_product("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", 8, lanes);
}

// Element i of the tile is i, and lane l names row l.
#define LOAD_MATRICES(modifiers)                                                                   \
  "mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 8, %r1; mul.lo.u32 %r3, %t, 0x40004;"                    \
  "add.u32 %r3, %r3, 0x10000; add.u32 %r4, %r3, 0x20002; st.shared.v2.b32 [%r2], {%r3, %r4};"      \
  "bar.sync 0; mov.u32 %r2, %laneid; mad.lo.u32 %r2, %r2, 16, %r1;"                                \
  "ldmatrix.sync.aligned.m8n8.x4" modifiers ".shared.b16 {%r5, %r6, %r0, %r7}, [%r2];"

static void matrix_loads(void **state) {
  (void)state;
  ASSERT_THREADS(LOAD_MATRICES(""), (128 + t % 32 * 2) * 0x10001 + 0x10000);
  ASSERT_THREADS(LOAD_MATRICES(".trans"), (128 + t % 4 * 16 + t % 32 / 4) * 0x10001 + 0x80000);
}

static void grids(void **state) {
  (void)state;
  Module *module = NULL;
  Kernel *kernel = NULL;
  CUdeviceptr buffer;
  OK(load_kernel(
      "mad.lo.u32 %r0, %ctaid.z, %nctaid.y, %ctaid.y; mad.lo.u32 %r0, %r0, %nctaid.x, %ctaid.x;"
      "mad.lo.u32 %r0, %r0, %ntid.z, %tid.z; mad.lo.u32 %r0, %r0, %ntid.y, %tid.y;"
      "mad.lo.u32 %r0, %r0, %ntid.x, %tid.x; mad.wide.u32 %d0, %r0, 4, %buffer;"
      "st.u32 [%d0], %r0;",
      &module, &kernel));
  uint32_t words[2 * 3 * 2 * 5 * 3 * 3];
  OK(cuMemAlloc_v2(&buffer, sizeof words));
  OK(cuLaunchKernel(kernel, 2, 3, 2, 5, 3, 3, 0, NULL, (void *[]){&buffer}, NULL));
  OK(cuMemcpyDtoH_v2(words, buffer, sizeof words));
  for (size_t i = 0; i < COUNT(words); i++) assert_int_equal(words[i], i);
  OK(cuMemFree_v2(buffer));
  OK(cuModuleUnload(module));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(integers),
      cmocka_unit_test(bits),
      cmocka_unit_test(floats),
      cmocka_unit_test(conversions),
      cmocka_unit_test(address_spaces),
      cmocka_unit_test(atomics),
      cmocka_unit_test(shuffles_and_votes),
      cmocka_unit_test(branches_and_barriers),
      cmocka_unit_test(matrix_products),
      cmocka_unit_test(matrix_loads),
      cmocka_unit_test(grids),
  };
  return cmocka_run_group_tests(tests, start_driver, NULL);
}

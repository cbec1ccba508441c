// A PTX module, decoded for execution.
//
// Every operand is a slot in a warp's register file: the special registers come first, and each
// literal or address of a variable has a slot that is filled before the warp starts.
#pragma once

#include "heap.h"

// clang-format off
#define SIM_TYPES(X) \
  X(pred, 1) X(b8, 8) X(b16, 16) X(b32, 32) X(b64, 64) X(u8, 8) X(u16, 16) X(u32, 32) X(u64, 64) \
  X(u16x2, 32) X(s16x2, 32) X(s8, 8) X(s16, 16) X(s32, 32) X(s64, 64) \
  X(f16, 16) X(bf16, 16) X(f16x2, 32) X(bf16x2, 32) X(tf32, 32) X(f32, 32) X(f64, 64)

// The names of instructions and of the modifiers that change what they compute.
#define SIM_WORDS(X) \
  X(none) X(add) X(sub) X(mul) X(mad) X(fma) X(div) X(rem) X(abs) X(neg) X(min) X(max) \
  X(and) X(or) X(xor) X(not) X(cnot) X(shl) X(shr) X(shf) X(popc) X(clz) X(brev) X(bfind) X(bfe) \
  X(bfi) X(prmt) X(lop3) X(sqrt) X(rsqrt) X(rcp) X(ex2) X(lg2) X(sin) X(cos) X(tanh) X(copysign) \
  X(set) X(bra) X(ret) X(exit) X(trap) X(red) X(exch) X(cas) X(inc) X(dec) \
  X(rn) X(rz) X(rm) X(rp) X(rna) X(rni) X(rzi) X(rmi) X(rpi) X(ftz) X(sat) X(relu) X(NaN) \
  X(approx) X(lo) X(hi) X(wide) X(shiftamt) X(l) X(r) X(clamp) X(to) \
  X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(ls) X(hs) X(equ) X(neu) X(ltu) X(leu) X(gtu) X(geu) \
  X(num) X(nan) X(finite) X(infinite) X(number) X(notanumber) X(normal) X(subnormal) \
  X(global) X(shared) X(local) X(const) X(param) X(v2) X(v4) X(x1) X(x2) X(x4) X(trans) \
  X(up) X(down) X(bfly) X(idx) X(all) X(any) X(uni) X(ballot) X(m16n8k8) X(m16n8k16) \
  X(cc) X(addc) X(subc) X(nc) X(wait)

typedef enum {
#define X(name, bits) T_##name,
  SIM_TYPES(X)
#undef X
  TYPE_COUNT
} Type;

typedef enum {
#define X(name) W_##name,
  SIM_WORDS(X)
#undef X
  WORD_COUNT
} Word;

enum {
  SLOT_TID = 0, SLOT_NTID = 3, SLOT_CTAID = 6, SLOT_NCTAID = 9, SLOT_LANEID = 12, SLOT_WARPID,
  SLOT_LANEMASK_EQ, SLOT_LANEMASK_LT, SLOT_LANEMASK_LE, SLOT_LANEMASK_GT, SLOT_LANEMASK_GE,
  SLOT_DYNAMIC_SHARED, SLOT_CARRY, SLOT_SINK, FIRST_REGISTER
};
// clang-format on

extern const uint8_t type_bits[TYPE_COUNT];
static inline bool is_signed(Type type) { return type >= T_s8 && type <= T_s64; }
static inline bool is_float(Type type) { return type >= T_f16; }

typedef struct Warp Warp;
typedef struct Instruction Instruction;
typedef void Handler(Warp *warp, const Instruction *in);

// Whom an instruction waits for.
typedef enum {
  FLOW_PLAIN,
  FLOW_BRANCH,
  FLOW_EXIT,
  FLOW_MEMBERS, // the lanes that its last operand names
  FLOW_WARP,
  FLOW_BLOCK
} Flow;

enum { MAX_RESULTS = 4, MAX_SOURCES = 10, NO_GUARD = -1 };

struct Instruction {
  Handler *run;
  Flow flow;
  Word name;
  Word mode;  // the choice made in the first group of modifiers
  Word space; // W_none for a generic address
  Type type, source_type;
  uint64_t modifiers[(WORD_COUNT + 63) / 64];
  int guard;
  bool guard_negated, source_negated;
  uint8_t result_count, source_count;
  uint8_t result_bits[MAX_RESULTS];
  int results[MAX_RESULTS], sources[MAX_SOURCES];
  int64_t offset; // of an address; for a branch, the target
  int line;
};

static inline bool has(const Instruction *in, Word word) {
  return in->modifiers[word / 64] >> (word % 64) & 1;
}

typedef struct {
  int slot;
  uint64_t value;
} Literal;

typedef struct {
  size_t offset, size;
} Parameter;

// A shared variable. Each has a range of addresses to itself, so that an overrun hits nothing.
typedef struct {
  int variable; // which declaration it came from
  bool dynamic;
  uint32_t address;
  size_t offset, size;
} Region;

enum { REGION_SHIFT = 20 };

typedef struct Module Module;
typedef struct Kernel Kernel;

struct Kernel {
  Module *module;
  char *name;
  Instruction *code;
  Literal *literals;
  Parameter *parameters;
  Region *regions;
  size_t code_count, literal_count, parameter_count, region_count;
  size_t parameter_bytes, shared_bytes, local_bytes;
  int slot_count;
  unsigned max_threads, required_block[3];
  size_t max_dynamic_shared;
  bool has_fence;
  bool has_acted;   // the code so far branches, or touches memory
  bool waits_first; // for earlier kernels, so that its launch may overlap them
  unsigned granule; // the size of its narrowest store that can reach shared memory
};

struct Module {
  int references; // one for being loaded, and one for each launch that is queued or in a graph
  bool loaded;
  int version, target; // 78 for PTX 7.8, and 90 for sm_90
  Kernel *kernels;
  CUdeviceptr *globals;
  size_t kernel_count, global_count;
};

// Returns NULL, with the reason in `log`, if the text is not PTX that the simulator knows.
Module *module_parse(const char *text, char *log, size_t log_size);
void module_release(Module *module);

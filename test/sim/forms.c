// The instructions that the simulator knows. Anything else is refused when the module is loaded.
#include "parser.h"
#include "warp.h"

#define BITS "b16|b32|b64"
#define SIGNED "s16|s32|s64"
#define INTEGERS "u16|u32|u64|" SIGNED
#define WORDS "u32|u64|s32|s64"
#define ANY_INTEGER "u8|s8|" INTEGERS
#define SCALARS BITS "|" INTEGERS "|f32|f64"
#define IN_MEMORY "b8|u8|s8|" SCALARS
#define HALVES "f16|f16x2"
#define BRAINS "bf16|bf16x2"
#define ROUND "rn|rz|rm|rp"
#define TO_WHOLE "rni|rzi|rmi|rpi"
#define ORDERS "eq|ne|lt|le|gt|ge"
#define FLOAT_ORDERS ORDERS "|equ|neu|ltu|leu|gtu|geu|num|nan"
#define LOGIC "and|or|xor"
#define SHARED "shared|shared::cta"
#define SCOPE " ?cta|gpu|sys"
#define ATOMIC " ?global|" SHARED " ?relaxed|acquire|release|acq_rel" SCOPE
#define EVICT "L1::evict_first|L1::evict_last|L1::no_allocate"

// clang-format off
const Form forms[] = {
  // Moves and memory
  {"mov", "", "pred|u16|u32|u64|" SIGNED "|f32|f64", "da", run_move, FLOW_PLAIN, 0},
  {"mov", "", BITS, "kj", run_move, FLOW_PLAIN, 0},
  {"ld", "?global|local|const|param|" SHARED " ?v2|v4 ?nc ?weak|volatile|relaxed|acquire" SCOPE
   " ?ca|cg|cs|lu|cv|" EVICT " ?L2::64B|L2::128B|L2::256B", IN_MEMORY, "em", run_load, FLOW_PLAIN, 0},
  {"ldu", "?global ?v2|v4", IN_MEMORY, "em", run_load, FLOW_PLAIN, 0},
  {"st", "?global|local|" SHARED " ?v2|v4 ?weak|volatile|relaxed|release" SCOPE
   " ?wb|cg|cs|wt|" EVICT, IN_MEMORY, "mb", run_store, FLOW_PLAIN, 0},
  {"cvta", "global|local|const|" SHARED " ?to", "u64", "da", run_cvta, FLOW_PLAIN, 0},
  {"selp", "", SCALARS, "daap", run_select, FLOW_PLAIN, 0},

  // Integers
  {"add|sub", "", INTEGERS, "daa", run_integer, FLOW_PLAIN, 0},
  {"add|sub", "cc", WORDS, "daa", run_carry, FLOW_PLAIN, 0},
  {"addc|subc", "?cc", WORDS, "daa", run_carry, FLOW_PLAIN, 0},
  {"mul", "lo|hi", INTEGERS, "daa", run_multiply, FLOW_PLAIN, 0},
  {"mul", "wide", "u16|u32|s16|s32", "waa", run_multiply, FLOW_PLAIN, 0},
  {"mad", "lo|hi", INTEGERS, "daaa", run_multiply, FLOW_PLAIN, 0},
  {"mad", "wide", "u16|u32|s16|s32", "waax", run_multiply, FLOW_PLAIN, 0},
  {"div|rem|min|max", "", INTEGERS, "daa", run_integer, FLOW_PLAIN, 0},
  {"add|min|max", "", "u16x2|s16x2", "daa", run_integer_pairs, FLOW_PLAIN, 90},
  {"abs|neg", "", SIGNED, "da", run_integer, FLOW_PLAIN, 0},
  {LOGIC, "", "pred|" BITS, "daa", run_bits, FLOW_PLAIN, 0},
  {"not", "", "pred|" BITS, "da", run_bits, FLOW_PLAIN, 0},
  {"cnot", "", BITS, "da", run_bits, FLOW_PLAIN, 0},
  {"shl", "", BITS, "dau", run_bits, FLOW_PLAIN, 0},
  {"shr", "", BITS "|" INTEGERS, "dau", run_integer, FLOW_PLAIN, 0},
  {"shf", "l|r wrap|clamp", "b32", "daau", run_bits, FLOW_PLAIN, 0},
  {"popc|clz", "", "b32|b64", "na", run_bits, FLOW_PLAIN, 0},
  {"brev", "", "b32|b64", "da", run_bits, FLOW_PLAIN, 0},
  {"bfind", "?shiftamt", WORDS, "na", run_bits, FLOW_PLAIN, 0},
  {"bfe", "", WORDS, "dauu", run_bits, FLOW_PLAIN, 0},
  {"bfi", "", "b32|b64", "daauu", run_bits, FLOW_PLAIN, 0},
  {"prmt", "", "b32", "daaa", run_bits, FLOW_PLAIN, 0},
  {"lop3", "", "b32", "daaau", run_bits, FLOW_PLAIN, 0},

  // Comparisons
  {"setp", "eq|ne", BITS, "qaa", run_compare, FLOW_PLAIN, 0},
  {"setp", ORDERS, INTEGERS, "qaa", run_compare, FLOW_PLAIN, 0},
  {"setp", ORDERS " " LOGIC, INTEGERS, "qaap", run_compare, FLOW_PLAIN, 0},
  {"setp", "lo|ls|hi|hs", "u16|u32|u64", "qaa", run_compare, FLOW_PLAIN, 0},
  {"setp", FLOAT_ORDERS " ?ftz", "f32|f64|" HALVES, "qaa", run_compare, FLOW_PLAIN, 0},
  {"setp", FLOAT_ORDERS " ?ftz " LOGIC, "f32|f64|f16", "qaap", run_compare, FLOW_PLAIN, 0},
  {"setp", FLOAT_ORDERS, BRAINS, "qaa", run_compare, FLOW_PLAIN, 90},
  {"set", ORDERS, "u32|s32|f32 " INTEGERS, "dbb", run_compare, FLOW_PLAIN, 0},
  {"set", FLOAT_ORDERS " ?ftz", "u32|s32|f32 f32|f64", "dbb", run_compare, FLOW_PLAIN, 0},
  {"testp", "finite|infinite|number|notanumber|normal|subnormal", "f32|f64", "qa", run_classify,
   FLOW_PLAIN, 0},

  // Floats
  {"add|sub|mul", "?" ROUND " ?ftz ?sat", "f32", "daa", run_float, FLOW_PLAIN, 0},
  {"add|sub|mul", "?" ROUND, "f64", "daa", run_float, FLOW_PLAIN, 0},
  {"add|sub|mul", "?rn ?ftz ?sat", HALVES, "daa", run_float, FLOW_PLAIN, 0},
  {"add|sub|mul", "?rn", BRAINS, "daa", run_float, FLOW_PLAIN, 90},
  {"fma|mad", ROUND " ?ftz ?sat", "f32", "daaa", run_float, FLOW_PLAIN, 0},
  {"fma|mad", ROUND, "f64", "daaa", run_float, FLOW_PLAIN, 0},
  {"fma", "rn ?ftz ?sat|relu", HALVES, "daaa", run_float, FLOW_PLAIN, 0},
  {"fma", "rn ?relu", BRAINS, "daaa", run_float, FLOW_PLAIN, 80},
  {"div", ROUND "|approx|full ?ftz", "f32", "daa", run_float, FLOW_PLAIN, 0},
  {"div", ROUND, "f64", "daa", run_float, FLOW_PLAIN, 0},
  {"sqrt|rcp", ROUND "|approx ?ftz", "f32", "da", run_float, FLOW_PLAIN, 0},
  {"sqrt|rcp", ROUND, "f64", "da", run_float, FLOW_PLAIN, 0},
  {"rcp", "approx ftz", "f64", "da", run_float, FLOW_PLAIN, 0},
  {"rsqrt", "approx ?ftz", "f32|f64", "da", run_float, FLOW_PLAIN, 0},
  {"ex2|lg2|sin|cos", "approx ?ftz", "f32", "da", run_float, FLOW_PLAIN, 0},
  {"ex2", "approx", HALVES, "da", run_float, FLOW_PLAIN, 0},
  {"tanh", "approx", "f32|" HALVES, "da", run_float, FLOW_PLAIN, 0},
  {"min|max", "?NaN ?ftz", "f32|" HALVES, "daa", run_float, FLOW_PLAIN, 0},
  {"min|max", "?NaN", BRAINS, "daa", run_float, FLOW_PLAIN, 80},
  {"min|max", "", "f64", "daa", run_float, FLOW_PLAIN, 0},
  {"abs|neg", "?ftz", "f32|" HALVES, "da", run_float, FLOW_PLAIN, 0},
  {"abs|neg", "", "f64|" BRAINS, "da", run_float, FLOW_PLAIN, 0},
  {"copysign", "", "f32|f64", "daa", run_bits, FLOW_PLAIN, 0},

  // Conversions
  {"cvt", "?sat", ANY_INTEGER " " ANY_INTEGER, "eb", run_convert, FLOW_PLAIN, 0},
  {"cvt", TO_WHOLE " ?ftz ?sat", ANY_INTEGER " f16|f32|f64", "eb", run_convert, FLOW_PLAIN, 0},
  {"cvt", TO_WHOLE, INTEGERS " bf16", "eb", run_convert, FLOW_PLAIN, 90},
  {"cvt", ROUND " ?ftz ?sat", "f16|f32|f64 " ANY_INTEGER, "eb", run_convert, FLOW_PLAIN, 0},
  {"cvt", ROUND, "bf16 f64|" INTEGERS, "eb", run_convert, FLOW_PLAIN, 90},
  {"cvt", "?ftz ?sat", "f32|f64 f16|f32", "eb", run_convert, FLOW_PLAIN, 0},
  {"cvt", "", "f32 bf16", "eb", run_convert, FLOW_PLAIN, 80},
  {"cvt", "?" ROUND, "f16|f64 bf16", "eb", run_convert, FLOW_PLAIN, 90},
  {"cvt", "?" ROUND, "bf16 f16", "eb", run_convert, FLOW_PLAIN, 90},
  {"cvt", ROUND " ?ftz ?sat", "f16 f32|f64", "eb", run_convert, FLOW_PLAIN, 0},
  {"cvt", ROUND " ?ftz ?sat", "f32 f64", "eb", run_convert, FLOW_PLAIN, 0},
  {"cvt", "rn|rz ?relu", "f16|bf16 f32", "eb", run_convert, FLOW_PLAIN, 80},
  {"cvt", "rn|rz ?relu", "f16x2|bf16x2 f32", "dbb", run_convert, FLOW_PLAIN, 80},
  {"cvt", "rna", "tf32 f32", "db", run_convert, FLOW_PLAIN, 80},
  {"cvt", "rn|rz ?relu", "tf32 f32", "db", run_convert, FLOW_PLAIN, 90},
  {"cvt", "?" TO_WHOLE " ?ftz ?sat", "f32 f32", "eb", run_convert, FLOW_PLAIN, 0},
  {"cvt", "?" TO_WHOLE " ?sat", "f64 f64", "eb", run_convert, FLOW_PLAIN, 0},
  {"cvt", "?" TO_WHOLE " ?sat", "f16 f16", "eb", run_convert, FLOW_PLAIN, 0},
  {"cvt", "?" TO_WHOLE, "bf16 bf16", "eb", run_convert, FLOW_PLAIN, 90},

  // Control
  {"bra", "?uni", "", "l", NULL, FLOW_BRANCH, 0},
  {"ret|exit", "", "", "", NULL, FLOW_EXIT, 0},
  {"trap", "", "", "", run_trap, FLOW_PLAIN, 0},
  {"bar", "sync", "", "u", NULL, FLOW_BLOCK, 0},
  {"barrier", "sync ?aligned", "", "u", NULL, FLOW_BLOCK, 0},
  {"bar|barrier", "red popc", "u32", "dup", NULL, FLOW_BLOCK, 0},
  {"bar|barrier", "red and|or", "pred", "dup", NULL, FLOW_BLOCK, 0},
  {"bar", "warp sync", "", "u", run_warp_barrier, FLOW_MEMBERS, 0},
  {"membar", "cta|gl|sys", "", "", run_fence, FLOW_PLAIN, 0},
  {"griddepcontrol", "wait|launch_dependents", "", "", run_grid_dependency, FLOW_PLAIN, 90},
  {"fence", "?sc|acq_rel cta|gpu|sys", "", "", run_fence, FLOW_PLAIN, 0},

  // Warps
  {"shfl", "up|down|bfly|idx sync", "b32", "dauuu", run_shuffle, FLOW_MEMBERS, 0},
  {"vote", "all|any|uni sync", "pred", "dpu", run_vote, FLOW_MEMBERS, 0},
  {"vote", "ballot sync", "b32", "dpu", run_vote, FLOW_MEMBERS, 0},
  {"match", "any sync", "b32|b64", "nau", run_match, FLOW_MEMBERS, 0},
  {"redux", "add|min|max sync", "u32|s32", "dau", run_redux, FLOW_MEMBERS, 80},
  {"redux", LOGIC " sync", "b32", "dau", run_redux, FLOW_MEMBERS, 80},
  {"activemask", "", "b32", "d", run_active_mask, FLOW_PLAIN, 0},
  {"ldmatrix", "x1|x2|x4 sync aligned m8n8 ?trans ?" SHARED, "b16", "nm", run_load_matrix,
   FLOW_WARP, 0},
  {"mma", "m16n8k8|m16n8k16 sync aligned row col", "f32 f16 f16 f32", "nuuu", run_mma, FLOW_WARP, 0},
  {"mma", "m16n8k8|m16n8k16 sync aligned row col", "f16 f16 f16 f16", "nuuu", run_mma, FLOW_WARP, 0},
  {"mma", "m16n8k8|m16n8k16 sync aligned row col", "f32 bf16 bf16 f32", "nuuu", run_mma, FLOW_WARP,
   80},
  {"mma", "m16n8k8 sync aligned row col", "f32 tf32 tf32 f32", "nuuu", run_mma, FLOW_WARP, 80},

  // Atomics
  {"atom", "add" ATOMIC, "u32|s32|u64|f32|f64", "dma", run_atomic, FLOW_PLAIN, 0},
  {"atom", "add noftz" ATOMIC, HALVES, "dma", run_atomic, FLOW_PLAIN, 0},
  {"atom", "add noftz" ATOMIC, BRAINS, "dma", run_atomic, FLOW_PLAIN, 90},
  {"atom", "min|max" ATOMIC, WORDS, "dma", run_atomic, FLOW_PLAIN, 0},
  {"atom", "inc|dec" ATOMIC, "u32", "dma", run_atomic, FLOW_PLAIN, 0},
  {"atom", LOGIC "|exch" ATOMIC, "b32|b64", "dma", run_atomic, FLOW_PLAIN, 0},
  {"atom", "cas" ATOMIC, BITS, "dmaa", run_atomic, FLOW_PLAIN, 0},
  {"red", "add" ATOMIC, "u32|s32|u64|f32|f64", "ma", run_atomic, FLOW_PLAIN, 0},
  {"red", "add noftz" ATOMIC, HALVES, "ma", run_atomic, FLOW_PLAIN, 0},
  {"red", "add noftz" ATOMIC, BRAINS, "ma", run_atomic, FLOW_PLAIN, 90},
  {"red", "min|max" ATOMIC, WORDS, "ma", run_atomic, FLOW_PLAIN, 0},
  {"red", "inc|dec" ATOMIC, "u32", "ma", run_atomic, FLOW_PLAIN, 0},
  {"red", LOGIC ATOMIC, "b32|b64", "ma", run_atomic, FLOW_PLAIN, 0},
};
// clang-format on

const size_t form_count = COUNT(forms);

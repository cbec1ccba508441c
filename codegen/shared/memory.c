// Loads and stores. In memory a bool and a 4-bit integer each take a byte.
#include "codegen/shared/internal.h"

#include <string.h>

enum { CACHE_LINE = 64, WIDEST_ELEMENT = 8 };

static int bytes_of(xrt_dtype dtype) { return dtype_of(dtype)->bytes; }

static xrt_dtype stored_dtype(xrt_dtype dtype) { return dtype == XRT_BOOL ? XRT_U8 : dtype; }

static LLVMTypeRef stored_type(cg *g, xrt_dtype dtype, int lanes) {
  return cg_type(g, stored_dtype(dtype), lanes);
}

static cg_value from_memory(cg *g, LLVMValueRef ref, xrt_dtype dtype, int lanes) {
  cg_value x = {ref, stored_dtype(dtype), lanes};
  return dtype == XRT_BOOL ? cg_convert(g, x, XRT_BOOL) : cg_wrap(g, x);
}

static LLVMValueRef to_memory(cg *g, cg_value x) {
  if (x.dtype == XRT_BOOL) return cg_convert(g, x, XRT_U8).ref;
  return x.dtype == XRT_I4 ? cg_bits(g, x).ref : x.ref;
}

// Arrays

// A pointer for each lane of `index`.
static LLVMValueRef address(cg *g, cg_array a, cg_value index) {
  return LLVMBuildGEP2(g->builder, stored_type(g, a.dtype, 1), a.ref, &index.ref, 1, "");
}

static LLVMValueRef plain_load(cg *g, LLVMTypeRef type, LLVMValueRef pointer, int alignment,
                               bool invariant) {
  static const char KIND[] = "invariant.load";
  LLVMValueRef load = LLVMBuildLoad2(g->builder, type, pointer, "");
  LLVMSetAlignment(load, alignment);
  if (invariant)
    LLVMSetMetadata(load, LLVMGetMDKindIDInContext(g->context, KIND, strlen(KIND)),
                    LLVMMetadataAsValue(g->context, LLVMMDNodeInContext2(g->context, NULL, 0)));
  return load;
}

cg_array cg_advance(cg *g, cg_array a, cg_value index) {
  a.ref = address(g, a, index);
  return a;
}

cg_array cg_select_array(cg *g, cg_value test, cg_array a, cg_array b) {
  LLVMValueRef ref = LLVMBuildSelect(g->builder, test.ref, a.ref, b.ref, "");
  return (cg_array){ref, a.dtype, a.invariant && b.invariant};
}

cg_array cg_load_array(cg *g, cg_array a, size_t offset, xrt_dtype dtype) {
  a.dtype = XRT_U8;
  LLVMValueRef slot = address(g, a, cg_i64(g, (int64_t)offset));
  LLVMValueRef ref = plain_load(g, LLVMTypeOf(a.ref), slot, sizeof(void *), a.invariant);
  return (cg_array){.ref = ref, .dtype = dtype};
}

cg_array cg_stack_array(cg *g, xrt_dtype dtype, int count) {
  LLVMValueRef ref = cg_allocate(g, LLVMArrayType2(stored_type(g, dtype, 1), count));
  LLVMSetAlignment(ref, CACHE_LINE);
  return (cg_array){.ref = ref, .dtype = dtype};
}

cg_array cg_zeros(cg *g, xrt_dtype dtype) {
  LLVMValueRef zeros = LLVMGetNamedGlobal(g->module, "zeros");
  if (!zeros) {
    LLVMTypeRef type = LLVMArrayType2(cg_type(g, XRT_U8, 1), CG_MAX_LANES * WIDEST_ELEMENT);
    zeros = cg_constant_data(g, "zeros", LLVMConstNull(type));
    LLVMSetAlignment(zeros, CACHE_LINE);
  }
  return (cg_array){zeros, dtype, true};
}

LLVMValueRef cg_constant_data(cg *g, const char *name, LLVMValueRef contents) {
  LLVMValueRef global = LLVMAddGlobal(g->module, LLVMTypeOf(contents), name);
  LLVMSetInitializer(global, contents);
  LLVMSetGlobalConstant(global, true);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  return global;
}

// Masks. Where a machine has no masked instruction, LLVM would branch around each lane, which is
// slow to compile and to predict. So a lane that is off is sent to a harmless address instead.

static cg_value all_lanes(cg *g, int lanes) { return cg_splat(g, cg_int(g, XRT_BOOL, 1), lanes); }

// No mask, for one that is known to have every lane on.
static cg_value needed_mask(cg *g, cg_value mask, int lanes) {
  if (!mask.ref || cg_uniform_constant(mask) == all_lanes(g, 1).ref) return (cg_value){0};
  return cg_splat(g, mask, lanes);
}

static bool masks_adjacent(const cg *g, xrt_dtype dtype, int lanes) {
  return lanes > 1 && g->can.masked_bytes && bytes_of(dtype) >= g->can.masked_bytes;
}

static bool masks_scattered(const cg *g, xrt_dtype dtype, int lanes) {
  return lanes > 1 && g->can.masked_gather && bytes_of(dtype) >= 4;
}

static LLVMValueRef divert(cg *g, LLVMValueRef pointers, cg_value mask, cg_array harmless) {
  LLVMValueRef others = address(g, harmless, cg_splat(g, cg_i64(g, 0), mask.lanes));
  return LLVMBuildSelect(g->builder, mask.ref, pointers, others, "");
}

static cg_value masked_read(cg *g, const char *intrinsic, xrt_dtype dtype, LLVMValueRef from,
                            cg_value mask) {
  LLVMTypeRef types[] = {stored_type(g, dtype, mask.lanes), LLVMTypeOf(from)};
  LLVMValueRef in[] = {from, cg_i32(g, bytes_of(dtype)), mask.ref, LLVMConstNull(types[0])};
  return from_memory(g, cg_call(g, intrinsic, types, 2, in, 4), dtype, mask.lanes);
}

// AVX2's own instruction, a register at a time. Given its general masked load, LLVM 19 reads all of
// a register whose lanes it finds, late, to be all off, past the tensor's end, or else aborts.
static cg_value read_registers(cg *g, cg_array a, cg_value mask) {
  static const char *const names[2][2] = {
      {"llvm.x86.avx2.maskload.d", "llvm.x86.avx2.maskload.d.256"},
      {"llvm.x86.avx2.maskload.q", "llvm.x86.avx2.maskload.q.256"}};
  int bytes = bytes_of(a.dtype), lanes = (mask.lanes * bytes > 16 ? 32 : 16) / bytes, count = 1;
  mask = cg_cast(g, LLVMSExt, mask, dtype_integer(8 * bytes, true));
  while (count * lanes < mask.lanes) count *= 2;
  cg_value parts[CG_MAX_LANES];
  for (int i = 0, first = 0; i < count; i++, first += lanes) {
    cg_value on = cg_pick_lanes(g, mask, first, 1, lanes);
    LLVMValueRef in[] = {address(g, a, cg_i64(g, first)), on.ref};
    parts[i] = cg_like(on, cg_call(g, names[bytes == 8][lanes * bytes == 32], NULL, 0, in, 2));
  }
  for (; count > 1; count /= 2)
    for (int i = 0; i < count; i += 2) parts[i / 2] = cg_join_lanes(g, parts[i], parts[i + 1]);
  return cg_bitcast(g, cg_pick_lanes(g, parts[0], 0, 1, mask.lanes), a.dtype);
}

static void masked_write(cg *g, const char *intrinsic, cg_value x, LLVMValueRef to, cg_value mask) {
  LLVMValueRef in[] = {to_memory(g, x), to, cg_i32(g, bytes_of(x.dtype)), mask.ref};
  LLVMTypeRef types[] = {LLVMTypeOf(in[0]), LLVMTypeOf(to)};
  cg_call(g, intrinsic, types, 2, in, 4);
}

// Accesses

static cg_value read_at(cg *g, cg_array a, LLVMValueRef from, int lanes) {
  LLVMTypeRef type = stored_type(g, a.dtype, lanes);
  return from_memory(g, plain_load(g, type, from, bytes_of(a.dtype), a.invariant), a.dtype, lanes);
}

static void write_at(cg *g, cg_value x, LLVMValueRef to) {
  LLVMSetAlignment(LLVMBuildStore(g->builder, to_memory(g, x), to), bytes_of(x.dtype));
}

static cg_value adjacent(cg *g, int lanes) { return cg_lane_numbers(g, XRT_I64, lanes); }

cg_value cg_load(cg *g, cg_array a, cg_value index, int lanes, cg_value mask) {
  a = cg_advance(g, a, index);
  if (mask.lanes == 1 && needed_mask(g, mask, 1).ref)
    return read_at(g, a, divert(g, a.ref, mask, cg_zeros(g, a.dtype)), lanes);
  mask = needed_mask(g, mask, lanes);
  if (!mask.ref) return read_at(g, a, a.ref, lanes);
  if (!masks_adjacent(g, a.dtype, lanes)) return cg_gather(g, a, adjacent(g, lanes), mask);
  if (g->can.masked_bytes > 1) return read_registers(g, a, mask);
  return masked_read(g, "llvm.masked.load", a.dtype, a.ref, mask);
}

void cg_store(cg *g, cg_array a, cg_value index, cg_value x, cg_value mask) {
  a = cg_advance(g, a, index);
  if (mask.lanes > 1) x = cg_splat(g, x, mask.lanes);
  mask = needed_mask(g, mask, x.lanes);
  if (!mask.ref)
    write_at(g, x, a.ref);
  else if (!masks_adjacent(g, a.dtype, x.lanes))
    cg_scatter(g, a, adjacent(g, x.lanes), x, mask);
  else
    masked_write(g, "llvm.masked.store", x, a.ref, mask);
}

cg_value cg_gather(cg *g, cg_array a, cg_value indices, cg_value mask) {
  int lanes = mask.lanes > 1 ? mask.lanes : indices.lanes;
  LLVMValueRef from = address(g, a, cg_splat(g, indices, lanes));
  mask = needed_mask(g, mask, lanes);
  if (mask.ref && masks_scattered(g, a.dtype, lanes))
    return masked_read(g, "llvm.masked.gather", a.dtype, from, mask);
  if (mask.ref) from = divert(g, from, mask, cg_zeros(g, a.dtype));
  if (lanes == 1) return read_at(g, a, from, 1);
  return masked_read(g, "llvm.masked.gather", a.dtype, from, all_lanes(g, lanes));
}

void cg_scatter(cg *g, cg_array a, cg_value indices, cg_value x, cg_value mask) {
  int lanes = mask.lanes > 1 ? mask.lanes : x.lanes > 1 ? x.lanes : indices.lanes;
  LLVMValueRef to = address(g, a, cg_splat(g, indices, lanes));
  x = cg_splat(g, x, lanes);
  mask = needed_mask(g, mask, lanes);
  if (mask.ref && !masks_scattered(g, a.dtype, lanes)) {
    cg_array sink = {.ref = cg_allocate(g, stored_type(g, a.dtype, 1)), .dtype = a.dtype};
    to = divert(g, to, mask, sink);
    mask = (cg_value){0};
  }
  if (lanes == 1)
    write_at(g, x, to);
  else
    masked_write(g, "llvm.masked.scatter", x, to, mask.ref ? mask : all_lanes(g, lanes));
}

void cg_prefetch(cg *g, cg_array a, cg_value index) {
  enum { FOR_READING = 0, INTO_ALL_LEVELS = 3, DATA = 1 };
  LLVMValueRef in[] = {address(g, a, index), cg_i32(g, FOR_READING), cg_i32(g, INTO_ALL_LEVELS),
                       cg_i32(g, DATA)};
  LLVMTypeRef type = LLVMTypeOf(in[0]);
  cg_call(g, "llvm.prefetch", &type, 1, in, 4);
}

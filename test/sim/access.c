// Loads, stores and atomics, with the checks on every address.
#include <inttypes.h>

#include "warp.h"

// Where shared and local memory appear among generic addresses.
#define SHARED_WINDOW (UINT64_C(0x41) << 48)
#define LOCAL_WINDOW (UINT64_C(0x42) << 48)
#define WINDOW_SIZE (UINT64_C(1) << 32)

typedef struct {
  Warp *warp;
  const Instruction *in;
  unsigned lane;
  size_t size;
  Use use;
} Request;

static const char *verb(const Request *r) { return r->use == READ ? "read" : "write"; }

static _Noreturn void out_of_bounds(const Request *r, const char *space, int64_t offset,
                                    size_t size) {
  fault(r->warp, r->in, r->lane, CUDA_ERROR_ILLEGAL_ADDRESS,
        "%s out of bounds: %zu bytes at offset %" PRId64 " of %zu bytes of %s memory", verb(r),
        r->size, offset, size, space);
}

static _Noreturn void bad_address(const Request *r, uint64_t address, const char *reason) {
  fault(r->warp, r->in, r->lane, CUDA_ERROR_ILLEGAL_ADDRESS, "%s at %#" PRIx64 ": %s", verb(r),
        address, reason);
}

static inline bool all_written(const uint8_t *written, size_t size) {
  const uint64_t ones[2] = {0x0101010101010101, 0x0101010101010101};
  return !memcmp(written, ones, size);
}

static inline uint8_t *find_global(const Request *r, uint64_t address, size_t size) {
  Allocation *allocation = heap_slot(address);
  if (!allocation) {
    uint8_t *pinned = pinned_find(address, size);
    if (!pinned) bad_address(r, address, "a host pointer, or no address of global memory");
    return pinned;
  }
  int64_t offset = heap_offset(address);
  if (!allocation->bytes) bad_address(r, address, "the memory is freed, or not yet allocated");
  if (!heap_holds(allocation, offset, size)) out_of_bounds(r, "global", offset, allocation->size);
  if (r->use != WRITE && !all_written(allocation->written + offset, size))
    fault(r->warp, r->in, r->lane, CUDA_ERROR_LAUNCH_FAILED,
          "read of global memory never written: %zu bytes at offset %" PRId64 " of %zu", size,
          offset, allocation->size);
  if (r->use != READ && allocation->read_only) bad_address(r, address, "the memory is constant");
  if (r->use == WRITE) memset(allocation->written + offset, 1, size);
  return allocation->bytes + offset;
}

static uint8_t *find_shared(const Request *r, uint64_t address) {
  const Block *block = r->warp->block;
  const Kernel *k = block->launch->kernel;
  uint64_t index = (address >> REGION_SHIFT) - 1;
  if (index >= k->region_count) bad_address(r, address, "out of bounds of any shared variable");
  const Region *region = &k->regions[index];
  size_t size = region->dynamic ? block->launch->dynamic_shared : region->size;
  int64_t offset = (int64_t)(address - region->address);
  if (offset < 0 || offset + r->size > size) out_of_bounds(r, "shared", offset, size);
  size_t start = region->dynamic ? (k->shared_bytes + 15) / 16 * 16 : region->offset;
  check_shared(r->warp, r->in, r->lane, start + offset, r->size, r->use);
  return block->shared + start + offset;
}

static uint8_t *find_private(const Request *r, Word space, uint64_t offset) {
  const Block *block = r->warp->block;
  const Kernel *k = block->launch->kernel;
  size_t size = space == W_param ? k->parameter_bytes : k->local_bytes;
  if (offset > size || offset + r->size > size)
    out_of_bounds(r, space == W_param ? "parameter" : "local", (int64_t)offset, size);
  if (space == W_param) return block->launch->parameters + offset;
  return block->local + (r->warp->first_thread + r->lane) * size + offset;
}

// The size is passed apart from the request so that it is a constant where this is inlined.
static inline __attribute__((always_inline)) uint8_t *find(const Request *r, size_t size) {
  uint64_t address = source(r->warp, r->in, 0)[r->lane] + r->in->offset;
  if (address & (size - 1))
    fault(r->warp, r->in, r->lane, CUDA_ERROR_MISALIGNED_ADDRESS,
          "misaligned %s of %zu bytes at %#" PRIx64, verb(r), size, address);
  switch (r->in->space) {
  case W_shared: return find_shared(r, (uint32_t)address);
  case W_local:
  case W_param: return find_private(r, r->in->space, address);
  case W_none:
    if (address - SHARED_WINDOW < WINDOW_SIZE) return find_shared(r, address - SHARED_WINDOW);
    if (address - LOCAL_WINDOW < WINDOW_SIZE)
      return find_private(r, W_local, address - LOCAL_WINDOW);
    break;
  default: break;
  }
  return find_global(r, address, size);
}

// Loads and stores

typedef union {
  uint8_t u8[16];
  uint16_t u16[8];
  uint32_t u32[4];
  uint64_t u64[2];
} Vector;

static inline __attribute__((always_inline)) void move_sized(Request *r, uint32_t lanes,
                                                             Vector *data, size_t size) {
  EACH_OF(i, lanes) {
    r->lane = i;
    uint8_t *bytes = find(r, size);
    if (r->use == READ)
      memcpy(&data[i], bytes, size);
    else
      memcpy(bytes, &data[i], size);
  }
}

static void move(Request r, uint32_t lanes, Vector *data) {
  switch (r.size) {
  case 1: move_sized(&r, lanes, data, 1); break;
  case 2: move_sized(&r, lanes, data, 2); break;
  case 4: move_sized(&r, lanes, data, 4); break;
  case 8: move_sized(&r, lanes, data, 8); break;
  default: move_sized(&r, lanes, data, 16);
  }
}

void run_load(Warp *warp, const Instruction *in) {
  Vector data[LANES] = {0};
  size_t size = type_bits[in->type] / 8;
  Request request = {warp, in, 0, size * in->result_count, READ};
  // A parameter that is named, not computed, is the same for every lane.
  const uint64_t *address = source(warp, in, 0);
  if (in->space == W_param && !memcmp(address, address + 1, (LANES - 1) * sizeof *address)) {
    move(request, 1, data);
    EACH_LANE(i) data[i] = data[0];
  } else {
    move(request, warp->active, data);
  }
  for (int part = 0; part < in->result_count; part++) {
    Lanes values;
    if (size == 1)
      EACH_LANE(i) values[i] = data[i].u8[part];
    else if (size == 2)
      EACH_LANE(i) values[i] = data[i].u16[part];
    else if (size == 4)
      EACH_LANE(i) values[i] = data[i].u32[part];
    else
      EACH_LANE(i) values[i] = data[i].u64[part];
    if (is_signed(in->type)) EACH_LANE(i) values[i] = extend(values[i], in->type);
    put(warp, in, part, values);
  }
}

void run_store(Warp *warp, const Instruction *in) {
  Vector data[LANES];
  size_t size = type_bits[in->type] / 8;
  int parts = in->source_count - 1;
  for (int part = 0; part < parts; part++) {
    const uint64_t *values = source(warp, in, part + 1);
    if (size == 1)
      EACH_LANE(i) data[i].u8[part] = values[i];
    else if (size == 2)
      EACH_LANE(i) data[i].u16[part] = values[i];
    else if (size == 4)
      EACH_LANE(i) data[i].u32[part] = values[i];
    else
      EACH_LANE(i) data[i].u64[part] = values[i];
  }
  move((Request){warp, in, 0, size * parts, WRITE}, warp->active, data);
}

// Each lane gives the address of one row of 8 elements, and gets two elements of each matrix.
void run_load_matrix(Warp *warp, const Instruction *in) {
  Vector rows[LANES] = {0};
  move((Request){warp, in, 0, 16, READ}, low_bits(8 * in->result_count), rows);
  for (int matrix = 0; matrix < in->result_count; matrix++) {
    const Vector *row = rows + 8 * matrix;
    Lanes values;
    EACH_LANE(i) {
      uint32_t down = row[i % 4 * 2].u16[i / 4] | (uint32_t)row[i % 4 * 2 + 1].u16[i / 4] << 16;
      values[i] = has(in, W_trans) ? down : row[i / 4].u32[i % 4];
    }
    put(warp, in, matrix, values);
  }
}

void run_cvta(Warp *warp, const Instruction *in) {
  uint64_t window = in->space == W_shared ? SHARED_WINDOW : in->space == W_local ? LOCAL_WINDOW : 0;
  if (has(in, W_to)) window = -window;
  const uint64_t *address = source(warp, in, 0);
  Lanes values;
  EACH_LANE(i) values[i] = address[i] + window;
  put(warp, in, 0, values);
}

// Atomics

static uint64_t add_floats(Type type, uint64_t a, uint64_t b, bool flushes) {
  if (is_pair(type))
    return add_floats(element_of(type), a & 0xffff, b & 0xffff, false) |
           add_floats(element_of(type), a >> 16, b >> 16, false) << 16;
  double x = decode_float(a, type), y = decode_float(b, type);
  return encode_float(flushes ? flush(flush(x, type) + flush(y, type), type) : x + y, type, W_rn);
}

void run_atomic(Warp *warp, const Instruction *in) {
  Request r = {warp, in, 0, type_bits[in->type] / 8, UPDATE};
  Lanes before = {0};
  EACH_OF(i, warp->active) {
    r.lane = i;
    uint8_t *bytes = find(&r, r.size);
    memcpy(&before[i], bytes, r.size);
    uint64_t operand = source(warp, in, 1)[i], after;
    // In global memory, and only there, an atomic sum of f32 flushes subnormal numbers.
    bool flushes = in->type == T_f32 && heap_slot(source(warp, in, 0)[i]);
    if (in->mode == W_cas)
      after = before[i] == operand ? source(warp, in, 2)[i] : before[i];
    else if (is_float(in->type))
      after = add_floats(in->type, before[i], operand, flushes);
    else
      after = combine_integers(in->mode, in->type, before[i], operand);
    memcpy(bytes, &after, r.size);
  }
  if (in->result_count) put(warp, in, 0, before);
}

// The values are the same in every run, and are ones that take an ordinary time: floats that are
// neither huge nor subnormal, and integers small enough to serve as indices and trip counts.
#include "generate.h"

#include "report.h"
#include "sizes.h"

#include <stdlib.h>
#include <string.h>

static uint32_t next_random(uint64_t *state) {
  *state = *state * UINT64_C(6364136223846793005) + 1;
  return *state >> 32;
}

// An odd multiple of 1/256 between -1 and 1, which every float of 16 bits or more holds exactly.
static float random_float(uint32_t random) { return ((float)(random >> 24) - 127.5f) / 128; }

static uint32_t bits_of(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

// For a value that is a normal number in both types.
static uint16_t half_bits_of(float x) {
  uint32_t bits = bits_of(x), rebiased = (bits & 0x7FFFFFFF) - ((127 - 15) << 23);
  return (bits >> 16 & 0x8000) | rebiased >> 13;
}

// The elements start as zeros, and stay so in a type that has no rule here.
static void fill(void *data, xrt_dtype dtype, size_t count, uint64_t *state) {
  bool is_integer = strstr(xrt_dtype_name(dtype), "int") != NULL;
  size_t size = xrt_dtype_size(dtype);
  size_t low_byte = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? size - 1 : 0;
  for (size_t i = 0; i < count; i++) {
    uint32_t random = next_random(state);
    switch (dtype) {
    case XRT_BOOL: ((uint8_t *)data)[i] = random >> 31; break;
    case XRT_F16: ((uint16_t *)data)[i] = half_bits_of(random_float(random)); break;
    case XRT_BF16: ((uint16_t *)data)[i] = bits_of(random_float(random)) >> 16; break;
    case XRT_F32: ((float *)data)[i] = random_float(random); break;
    case XRT_F64: ((double *)data)[i] = random_float(random); break;
    case XRT_C64: ((float *)data)[2 * i] = random_float(random); break;
    case XRT_C128: ((double *)data)[2 * i] = random_float(random); break;
    default:
      if (is_integer) ((uint8_t *)data)[i * size + low_byte] = random >> 29;
    }
  }
}

// An empty buffer of the same size comes first, since that checks the size.
static bool generate_array(xrt_device *device, xrt_host_array array, uint64_t *state,
                           xrt_buffer **out) {
  xrt_buffer *empty;
  if (!succeeded(xrt_buffer_create(device, array.dtype, array.rank, array.dims, &empty)))
    return false;
  size_t bytes = xrt_buffer_size(empty);
  xrt_buffer_release(empty);
  void *data = calloc(bytes + 1, 1);
  if (!data) return FAIL("out of memory");
  fill(data, array.dtype, bytes / xrt_dtype_size(array.dtype), state);
  array.data = data;
  bool ok = succeeded(xrt_buffer_from_host(device, &array, out));
  free(data);
  return ok;
}

static bool generate_input(xrt_device *device, const xrt_tensor_type *type, size_list *sizes,
                           uint64_t *state, xrt_buffer **out) {
  int64_t *dims = calloc(type->rank + 1, sizeof *dims);
  if (!dims) return FAIL("out of memory");
  xrt_host_array array = {
      .struct_size = sizeof array, .dtype = type->dtype, .rank = type->rank, .dims = dims};
  bool ok = sizes_evaluate(sizes, type, dims) && generate_array(device, array, state, out);
  free(dims);
  return ok;
}

bool generate_inputs(const job *j, const char *sizes, buffer_list *out) {
  size_list list = {0};
  uint64_t state = 1;
  bool ok = (!sizes || sizes_parse(sizes, &list)) &&
            buffers_create(xrt_executable_argument_count(j->executable), out);
  for (size_t i = 0; ok && i < out->count; i++)
    ok = generate_input(j->device, xrt_executable_argument(j->executable, i), &list, &state,
                        &out->at[i]);
  return ok && sizes_check_used(&list);
}

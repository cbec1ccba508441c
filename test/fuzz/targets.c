#include "test/fuzz/fuzz.h"

#include <string.h>

fuzz_target *fuzz_target_named(const char *name) {
  static const struct {
    const char *name;
    fuzz_target *target;
  } targets[] = {
      {"text", fuzz_text},   {"bytecode", fuzz_bytecode}, {"export", fuzz_export},
      {"json", fuzz_json},   {"sizes", fuzz_sizes},       {"sharding", fuzz_sharding},
      {"npy", fuzz_npy},     {"npz", fuzz_npz},           {"safetensors", fuzz_safetensors},
      {"saved", fuzz_saved},
  };
  for (size_t i = 0; i < COUNT_OF(targets); i++)
    if (strcmp(name, targets[i].name) == 0) return targets[i].target;
  return NULL;
}

xrt_error *fuzz_client_create(xrt_client **out) {
  xrt_client_options options = {sizeof options, .num_threads = 1, .memory_limit = 64 << 20};
  return xrt_client_create(&options, out);
}

// Loading modules, and launching their kernels.
#include <inttypes.h>
#include <stdio.h>

#include "driver.h"

enum { ERROR_LOG = 5, ERROR_LOG_SIZE = 6 };
enum { MAX_DYNAMIC = 8, CARVEOUT = 9 };

// Driver 11.8 reads PTX 7.8, 12.0 reads 8.0, and so on.
static int newest_ptx(void) {
  return (int)((driver.version / 1000 - 4) * 10 + driver.version % 1000 / 10);
}

static CUresult load(Module **out, const char *text, char *log, size_t log_size) {
  Module *module = module_parse(text, log, log_size);
  if (!module) return CUDA_ERROR_INVALID_PTX;
  bool too_new = module->version > newest_ptx();
  if (too_new || module->target > driver.capability) {
    snprintf(log, log_size, "PTX %d.%d for sm_%d is too new for this %s", module->version / 10,
             module->version % 10, module->target, too_new ? "driver" : "device");
    module_release(module);
    return too_new ? CUDA_ERROR_UNSUPPORTED_PTX_VERSION : CUDA_ERROR_INVALID_PTX;
  }
  module->loaded = true;
  handle_add(MODULE, module);
  for (size_t i = 0; i < module->kernel_count; i++) handle_add(KERNEL, &module->kernels[i]);
  driver.count.module_loads++;
  driver.count.live_modules++;
  *out = module;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(Module **out, const void *image, unsigned option_count,
                            unsigned *options, void **values) {
  ENTER(NEEDS_CONTEXT);
  char log[400] = "", *their_log = NULL;
  size_t their_size = 0;
  CUresult result = load(out, image, log, sizeof log);
  for (unsigned i = 0; i < option_count; i++) {
    if (options[i] == ERROR_LOG) their_log = values[i];
    if (options[i] == ERROR_LOG_SIZE) their_size = (unsigned)(uintptr_t)values[i];
  }
  if (their_log) snprintf(their_log, their_size, "%s", log);
  return result ? refuse(result, "%s", log) : CUDA_SUCCESS;
}

CUresult cuModuleLoadData(Module **out, const void *image) {
  return cuModuleLoadDataEx(out, image, 0, NULL, NULL);
}

CUresult cuModuleUnload(Module *module) {
  ENTER(NEEDS_CONTEXT);
  TRY(handle_check(MODULE, module));
  handle_remove(module);
  for (size_t i = 0; i < module->kernel_count; i++) handle_remove(&module->kernels[i]);
  module->loaded = false;
  module_release(module);
  driver.count.live_modules--;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(Kernel **out, Module *module, const char *name) {
  ENTER(NEEDS_CONTEXT);
  TRY(handle_check(MODULE, module));
  for (size_t i = 0; i < module->kernel_count; i++) {
    if (strcmp(module->kernels[i].name, name) != 0) continue;
    *out = &module->kernels[i];
    return CUDA_SUCCESS;
  }
  return refuse(CUDA_ERROR_NOT_FOUND, "there is no kernel %s", name);
}

CUresult cuFuncSetAttribute(Kernel *kernel, unsigned attribute, int value) {
  ENTER(NEEDS_CONTEXT);
  TRY(handle_check(KERNEL, kernel));
  if (attribute == CARVEOUT) return CUDA_SUCCESS;
  if (attribute != MAX_DYNAMIC || value < 0 || value + kernel->shared_bytes > shared_limit())
    return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %u cannot be %d", attribute, value);
  kernel->max_dynamic_shared = value;
  return CUDA_SUCCESS;
}

// Launches

static const char *broken_limit(const Launch *launch) {
  const unsigned *grid = launch->grid, *block = launch->block;
  const Kernel *k = launch->kernel;
  for (int axis = 0; axis < 3; axis++) {
    if (!grid[axis] || !block[axis]) return "it is empty";
    if (grid[axis] > (axis ? 65535 : INT32_MAX)) return "the grid is past the limit";
    if (block[axis] > (axis < 2 ? 1024 : 64)) return "the block is past the limit";
    if (k->required_block[0] && block[axis] != k->required_block[axis])
      return "the block is not that of .reqntid";
  }
  unsigned threads = block[0] * block[1] * block[2];
  if (threads > 1024 || threads > k->max_threads) return "the block is past the limit";
  if (launch->overlaps && !k->waits_first) return "it would race with the kernel before it";
  return launch->dynamic_shared > k->max_dynamic_shared ? "shared memory is past the limit" : NULL;
}

static CUresult run_launch(const Work *work) {
  if (driver.sticky) return CUDA_SUCCESS;
  Launch launch = work->launch;
  launch.parameters = work->owned;
  int64_t before = driver.count.instructions;
  CUresult result = run_kernel(&launch, driver.branch_limit, &driver.count.instructions);
  driver.count.kernels++;
  if (driver.trace)
    fprintf(stderr,
            "cuda-sim: ran %s, grid (%u,%u,%u), block (%u,%u,%u), %" PRId64 " instructions\n",
            launch.kernel->name, launch.grid[0], launch.grid[1], launch.grid[2], launch.block[0],
            launch.block[1], launch.block[2], driver.count.instructions - before);
  return result;
}

// `extra` is a list of keys and values that gives the parameters as one buffer.
static CUresult gather_parameters(const Kernel *k, void **parameters, void **extra, uint8_t *out) {
  enum { BUFFER = 1, BUFFER_SIZE = 2 };
  const void *buffer = NULL;
  size_t size = 0;
  for (void **item = extra; item && *item; item += 2) {
    if ((uintptr_t)item[0] == BUFFER) buffer = item[1];
    if ((uintptr_t)item[0] == BUFFER_SIZE) size = *(size_t *)item[1];
  }
  if (parameters && !extra) {
    for (size_t i = 0; i < k->parameter_count; i++)
      memcpy(out + k->parameters[i].offset, parameters[i], k->parameters[i].size);
  } else if (buffer && !parameters && size == k->parameter_bytes) {
    memcpy(out, buffer, size);
  } else if (k->parameter_bytes) {
    return refuse(CUDA_ERROR_INVALID_VALUE,
                  "kernel %s needs %zu bytes of parameters, given one way", k->name,
                  k->parameter_bytes);
  }
  return CUDA_SUCCESS;
}

static CUresult read_attributes(const LaunchConfig *config, Launch *launch) {
  enum { OVERLAPS = 6 };
  for (unsigned i = 0; i < config->attribute_count; i++) {
    const LaunchAttribute *a = &config->attributes[i];
    if (a->id != OVERLAPS)
      return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %u is not simulated", a->id);
    launch->overlaps = a->value[0];
  }
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const LaunchConfig *config, Kernel *kernel, void **parameters,
                          void **extra) {
  ENTER(NEEDS_CONTEXT);
  Stream *stream = config->stream;
  TRY(handle_check(KERNEL, kernel));
  TRY(resolve_stream(&stream));
  Launch launch = {.kernel = kernel, .dynamic_shared = config->shared_bytes};
  const unsigned *grid = memcpy(launch.grid, config->grid, sizeof launch.grid);
  const unsigned *block = memcpy(launch.block, config->block, sizeof launch.block);
  TRY(read_attributes(config, &launch));
  const char *broken = broken_limit(&launch);
  if (broken)
    return refuse(CUDA_ERROR_INVALID_VALUE,
                  "kernel %s, grid (%u,%u,%u), block (%u,%u,%u), %u bytes: %s", kernel->name,
                  grid[0], grid[1], grid[2], block[0], block[1], block[2], config->shared_bytes,
                  broken);
  uint8_t bytes[kernel->parameter_bytes + 1];
  memset(bytes, 0, sizeof bytes);
  TRY(gather_parameters(kernel, parameters, extra, bytes));
  submit(stream,
         &(Work){.run = run_launch, .launch = launch, .owned = bytes, .owned_size = sizeof bytes});
  driver.count.launches += !stream->capture;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(Kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        Stream *stream, void **parameters, void **extra) {
  LaunchConfig config = {
      {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, .stream = stream};
  return cuLaunchKernelEx(&config, kernel, parameters, extra);
}

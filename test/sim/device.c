// Starting the driver, the devices, and their primary contexts.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

struct Context {
  char unused;
};

enum { MAX_CONTEXT_DEPTH = 64, MAX_DEVICES = 8 };

static Context primaries[MAX_DEVICES];
static _Thread_local Context *contexts[MAX_CONTEXT_DEPTH];
static _Thread_local int context_depth;
static _Thread_local const char *entered_function;
_Thread_local bool in_host_function;

CUresult refuse(CUresult result, const char *format, ...) {
  char reason[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  return complain(result, "%s: %s", entered_function, reason);
}

CUresult enter(const char *function, Needs needs) {
  pthread_mutex_lock(&driver.lock);
  entered_function = function;
  if (in_host_function) return refuse(CUDA_ERROR_NOT_PERMITTED, "called from a host function");
  if (needs == NEEDS_NOTHING) return CUDA_SUCCESS;
  if (!driver.initialised) return refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  if (needs == NEEDS_INIT) return CUDA_SUCCESS;
  if (!context_depth || !driver.count.context_retains)
    return refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  return driver.sticky;
}

void leave(const CUresult *entered) {
  (void)entered;
  pthread_mutex_unlock(&driver.lock);
}

// Starting

static int64_t setting(const char *name, int64_t otherwise) {
  const char *text = getenv(name);
  return text && *text ? strtoll(text, NULL, 10) : otherwise;
}

static void read_settings(void) {
  driver.devices = setting("XRT_SIM_DEVICES", 1);
  if (driver.devices < 0) driver.devices = 0;
  if (driver.devices > MAX_DEVICES) driver.devices = MAX_DEVICES;
  driver.version = setting("XRT_SIM_DRIVER_VERSION", 13000);
  driver.memory = setting("XRT_SIM_MEMORY", INT64_C(8) << 30);
  driver.capability = setting("XRT_SIM_CAPABILITY", 90);
  driver.multiprocessors = setting("XRT_SIM_MULTIPROCESSORS", 8);
  driver.pools = setting("XRT_SIM_POOLS", 1);
  driver.branch_limit = setting("XRT_SIM_BRANCH_LIMIT", 1000000000);
  driver.trace = setting("XRT_SIM_TRACE", 0);
}

void xrt_sim_reset(void) {
  pthread_mutex_lock(&driver.lock);
  finish_all();
  driver.sticky = CUDA_SUCCESS;
  read_settings();
  pthread_mutex_unlock(&driver.lock);
}

CUresult cuInit(unsigned flags) {
  ENTER(NEEDS_NOTHING);
  if (flags) return refuse(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
  read_settings();
  if (!driver.devices) return CUDA_ERROR_NO_DEVICE;
  driver.initialised = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = (int)setting("XRT_SIM_DRIVER_VERSION", 13000);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult result, const char **out) {
  switch (result) {
#define X(name, code)                                                                              \
  case CUDA_##name: *out = "CUDA_" #name; return CUDA_SUCCESS;
    SIM_RESULTS(X)
#undef X
  }
  *out = NULL;
  return CUDA_ERROR_INVALID_VALUE;
}

// The device

static CUresult check_device(int device) {
  return device >= 0 && device < driver.devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
  ENTER(NEEDS_INIT);
  *count = (int)driver.devices;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(int *device, int ordinal) {
  ENTER(NEEDS_INIT);
  *device = ordinal;
  return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int size, int device) {
  ENTER(NEEDS_INIT);
  snprintf(name, size, "Simulated sm_%d", (int)driver.capability);
  return check_device(device);
}

static int64_t device_attribute(unsigned attribute) {
  // clang-format off
  switch (attribute) {
  case 1: case 2: case 3: return 1024;   // threads in a block, and along its x and y
  case 4: return 64;                     // along its z
  case 5: return INT32_MAX;              // blocks along a grid's x
  case 6: case 7: return 65535;          // along its y and z
  case 8: return 48 << 10;               // shared memory for a block
  case 9: return 64 << 10;               // constant memory
  case 10: return LANES;
  case 12: case 82: return 65536;        // registers for a block, and in a multiprocessor
  case 13: case 36: return 1000000;      // the clocks, in kHz
  case 16: return driver.multiprocessors;
  case 19: case 41: return 1;            // mapped host memory, and unified addresses
  case 37: return 1024;                  // the width of the memory bus
  case 38: return 40 << 20;              // the L2 cache
  case 39: return 2048;                  // threads in a multiprocessor
  case 75: return driver.capability / 10;
  case 76: return driver.capability % 10;
  case 81: return (int64_t)shared_limit() + 1024; // shared memory in a multiprocessor
  case 97: return (int64_t)shared_limit();        // for a block that asks for more
  case 106: return 32;                   // blocks in a multiprocessor
  case 115: return driver.pools;
  default: return -1;
  }
  // clang-format on
}

CUresult cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
  ENTER(NEEDS_INIT);
  *value = (int)device_attribute(attribute);
  if (*value < 0)
    return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %u is not simulated", attribute);
  return check_device(device);
}

// Contexts. The devices share one count of retains, one heap and one sticky error.

int current_device(void) {
  return context_depth ? (int)(contexts[context_depth - 1] - primaries) : 0;
}

CUresult cuDevicePrimaryCtxRetain(Context **out, int device) {
  ENTER(NEEDS_INIT);
  TRY(check_device(device));
  driver.count.context_retains++;
  *out = &primaries[device];
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(int device) {
  ENTER(NEEDS_INIT);
  TRY(check_device(device));
  if (!driver.count.context_retains) return refuse(CUDA_ERROR_INVALID_CONTEXT, "not retained");
  if (driver.count.context_retains == 1) finish_all();
  driver.count.context_retains--;
  return CUDA_SUCCESS;
}

static CUresult check_context(const Context *context) {
  for (int device = 0; device < MAX_DEVICES && driver.count.context_retains; device++)
    if (context == &primaries[device]) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_CONTEXT, "%p is not a retained context", (const void *)context);
}

CUresult cuCtxPushCurrent_v2(Context *context) {
  ENTER(NEEDS_INIT);
  TRY(check_context(context));
  if (context_depth == MAX_CONTEXT_DEPTH)
    return refuse(CUDA_ERROR_INVALID_VALUE, "contexts are pushed and never popped");
  contexts[context_depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(Context **out) {
  ENTER(NEEDS_INIT);
  if (!context_depth)
    return refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  context_depth--;
  if (out) *out = contexts[context_depth];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(Context **out) {
  ENTER(NEEDS_INIT);
  *out = context_depth ? contexts[context_depth - 1] : NULL;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(Context *context) {
  ENTER(NEEDS_INIT);
  if (context) TRY(check_context(context));
  if (context_depth) context_depth--;
  if (context) contexts[context_depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(int *device) {
  ENTER(NEEDS_CONTEXT);
  *device = current_device();
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  ENTER(NEEDS_CONTEXT);
  TRY(outside_capture());
  driver.count.synchronizations++;
  return finish_all();
}

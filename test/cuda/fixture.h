// A "cuda" client on the simulated driver, for the tests of the runtime.
#pragma once

#include "runtime/cuda/gpu.h"
#include "test/public.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

// Sets the variable to the path of a library in the build folder, and loads that.
static inline void *use_library(const char *variable, const char *name) {
  char self[PATH_MAX] = "", path[2 * PATH_MAX];
  assert_true(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
  snprintf(path, sizeof path, "%.*s/../%s", (int)(strrchr(self, '/') - self), self, name);
  setenv(variable, path, true);
  void *library = dlopen(path, RTLD_NOW);
  if (!library) fail_msg("%s", dlerror());
  return library;
}

static inline void *simulator(void) { return use_library("XRT_CUDA_DRIVER", "libcuda_sim.so"); }

#define SIMULATOR_FUNCTION(type, name) (__extension__(type) dlsym(simulator(), name))

static inline int64_t counter(const char *name) {
  return SIMULATOR_FUNCTION(int64_t(*)(const char *), "xrt_sim_counter")(name);
}

// Gives the simulator one setting that is not its default, or with NULL none.
static inline void simulate(const char *variable, const char *setting) {
  static const char *previous;
  if (previous) unsetenv(previous);
  previous = variable;
  if (variable) setenv(variable, setting, true);
  SIMULATOR_FUNCTION(void (*)(void), "xrt_sim_reset")();
}

static inline int open_client(void **state) {
  simulate(NULL, NULL);
  *state = new_client("cuda", 2);
  return 0;
}

// Every test ends with nothing left on the device, and no rule broken.
static inline int close_client(void **state) {
  xrt_client_release(*state);
  simulate(NULL, NULL);
  const char *const names[] = {"live_allocations", "live_modules",    "live_streams", "live_events",
                               "live_graphs",      "context_retains", "complaints"};
  for (size_t i = 0; i < COUNT(names); i++)
    if (counter(names[i])) fail_msg("%s is %ld", names[i], (long)counter(names[i]));
  return 0;
}

#define GPU_TEST(name) cmocka_unit_test_setup_teardown(name, open_client, close_client)

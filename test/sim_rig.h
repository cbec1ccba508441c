// What the tests of the simulated driver share: they wrap a few lines of PTX in a kernel, and run
// it.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/api.h"

#define OK(call) assert_int_equal(call, CUDA_SUCCESS)

static inline int start_driver(void **state) {
  Context *context;
  (void)state;
  return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context);
}

// The body starts on line 12, with the kernel's parameter in %buffer, its thread's number in %t,
// and the address of that thread's 32-bit word of the buffer in %mine.
static inline CUresult load_kernel(const char *body, Module **module, Kernel **kernel) {
  char text[8192];
  snprintf(text, sizeof text,
           ".version 7.8\n.target sm_90\n.address_size 64\n"
           ".const .align 4 .b8 table[8] = {1, 0, 0, 0, 2, 1}; .global .u32 seven = 7;\n"
           ".extern .shared .align 16 .b8 dynamic[];\n"
           ".visible .entry k(.param .u64 k_param_0) {\n"
           ".reg .pred %%p<4>; .reg .b16 %%h<4>; .reg .b32 %%r<16>, %%t; .reg .b64 %%d<4>;\n"
           ".reg .b64 %%buffer, %%mine; .shared .align 16 .b8 tile[1024];\n"
           ".local .align 8 .b8 depot[16];\n"
           "ld.param.u64 %%buffer, [k_param_0]; mov.u32 %%t, %%tid.x;\n"
           "mad.wide.u32 %%mine, %%t, 4, %%buffer;\n"
           "%s\nret;\n}\n",
           body);
  TRY(cuModuleLoadData(module, text));
  return cuModuleGetFunction(kernel, *module, "k");
}

static inline CUresult launch_on(Stream *stream, Kernel *kernel, unsigned blocks, unsigned threads,
                                 CUdeviceptr buffer) {
  return cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 64, stream, (void *[]){&buffer}, NULL);
}

// Runs one block on a copy of `data`, and copies the result back.
static inline void run_on(const char *body, unsigned threads, void *data, size_t size) {
  Module *module = NULL;
  Kernel *kernel = NULL;
  CUdeviceptr buffer;
  OK(load_kernel(body, &module, &kernel));
  OK(cuMemAlloc_v2(&buffer, size));
  OK(cuMemcpyHtoD_v2(buffer, data, size));
  OK(launch_on(NULL, kernel, 1, threads, buffer));
  OK(cuMemcpyDtoH_v2(data, buffer, size));
  OK(cuMemFree_v2(buffer));
  OK(cuModuleUnload(module));
}

static inline void assert_complaint(const char *part) {
  if (!strstr(xrt_sim_complaint(), part)) fail_msg("no '%s' in '%s'", part, xrt_sim_complaint());
}

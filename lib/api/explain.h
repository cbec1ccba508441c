// What a compile made of a program, for people or as JSON.
#pragma once

#include "codegen/cpu/code.h"
#include "codegen/gpu/code.h"

// `*out` comes from malloc.
XRT_MUST_USE xrt_error *explain_code(const cpu_code *code, uint32_t flags, char **out);
XRT_MUST_USE xrt_error *explain_gpu_code(const gpu_code *code, uint32_t flags, char **out);

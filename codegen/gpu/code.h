// From tasks to PTX. Tasks of equal structure share one function.
#pragma once

#include "codegen/gpu/task.h"

// Gives each task its function and its parameters. It comes after plan_memory.
XRT_MUST_USE xrt_error *gpu_find_functions(gpu_code *code);
// Writes all the functions as one module. Its assembly is PTX.
XRT_MUST_USE xrt_error *gpu_write(const gpu_code *code, cg_output output, cg_bytes *out);

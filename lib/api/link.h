// From a plan and its code to an executable.
#pragma once

#include "codegen/cpu/code.h"
#include "codegen/gpu/code.h"
#include "runtime/executable.h"

// Fills the executable's program, and runs the plan's setup to compute its constants.
XRT_MUST_USE xrt_error *link_executable(xrt_executable *e, const cpu_code *code);
// This one also compiles the code, and loads it and the constants onto the client's GPU.
XRT_MUST_USE xrt_error *link_gpu_executable(xrt_executable *e, const gpu_code *code);

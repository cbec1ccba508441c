// Compiling a graph, however it was made.
#pragma once

#include "codegen/cpu/target.h"
#include "codegen/gpu/target.h"
#include "ir/ir.h"

// Runs the passes on `g`, which the caller still owns, and compiles it for a "cpu" client.
XRT_MUST_USE xrt_error *compile_graph(xrt_client *client, ir_graph *g,
                                      const xrt_compile_options *options, xrt_executable **out);
// The same, for a target that is given whole.
XRT_MUST_USE xrt_error *compile_graph_for(xrt_client *client, ir_graph *g, const cpu_target *target,
                                          const char *dump_directory, xrt_executable **out);
// The same, but it describes the outcome in a string from malloc.
XRT_MUST_USE xrt_error *explain_graph(ir_graph *g, const xrt_compile_options *options,
                                      uint32_t flags, char **out);

// The same two for a GPU. The client of the second needs one only if the options name no target.
XRT_MUST_USE xrt_error *compile_graph_for_gpu(xrt_client *client, ir_graph *g,
                                              const gpu_target *target, const char *dump_directory,
                                              xrt_executable **out);
XRT_MUST_USE xrt_error *explain_graph_for_gpu(const xrt_client *client, ir_graph *g,
                                              const xrt_compile_options *options, uint32_t flags,
                                              char **out);

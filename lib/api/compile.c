#include "api/compile.h"

xrt_error *compile_graph(xrt_client *client, ir_graph *g, const xrt_compile_options *options,
                         xrt_executable **out) {
  (void)client, (void)g, (void)options, (void)out;
  return error_new(XRT_UNSUPPORTED, "no code generator");
}

xrt_error *explain_graph(ir_graph *g, const xrt_compile_options *options, uint32_t flags,
                         char **out) {
  (void)g, (void)options, (void)flags, (void)out;
  return error_new(XRT_UNSUPPORTED, "no code generator");
}

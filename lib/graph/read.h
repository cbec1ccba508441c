// The door for a program in any format: a JSON graph is read here, and the rest by lib/import.
#pragma once

#include "import/import.h"

// As import_program and import_signature. The first bytes tell the format.
XRT_MUST_USE xrt_error *read_any_program(ir_graph *g, const void *program, size_t size,
                                         const import_options *options);
XRT_MUST_USE xrt_error *read_any_signature(ir_graph *g, const void *program, size_t size,
                                           import_arguments *out);

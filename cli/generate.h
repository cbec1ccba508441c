// Inputs for `xrt bench`, made from a program's signature.
#pragma once

#include "job.h"

// `sizes` is like "b=7,s=100", or NULL. The caller releases `out`, whether it succeeds or not.
bool generate_inputs(const job *j, const char *sizes, buffer_list *out);

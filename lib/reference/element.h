// What each elementwise op gives for one element.
#pragma once

#include "ir/ops.h"

// `in` has an entry for each operand. For select, `operand_dtype` is that of the two choices.
//
// The basic float ops are rounded correctly, the narrow types' through f32. The other functions
// are computed in a wider type and then rounded. A NaN's sign and payload mean nothing, except
// where an op only moves bits: negate, abs, select and bitcast.
scalar reference_element(ir_op op, xrt_dtype operand_dtype, xrt_dtype result_dtype,
                         const scalar *in);

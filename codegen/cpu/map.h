// Maps stages onto vectors and threads.
#pragma once

#include "codegen/cpu/target.h"
#include "kernel/cost.h"
#include "kernel/plan.h"

// Fills in the mapping of every stage, and adds those that pack the operands of matrix products.
XRT_MUST_USE xrt_error *cpu_map(plan *p, const cpu_target *target);

// If `*s` is a matrix product, replaces it with one in register tiles, and returns the stage that
// must first pack its operand, not yet mapped. Else NULL.
//
// The axes become (rows, panel, column) if the packed operand is a constant that all rows share,
// and (batch..., panel, rows, column) otherwise. The state takes fma(a, b, state), where `a` is the
// same in all columns, and `b` is the load of the first of a panel's `lanes` packed columns.
stage *cpu_map_product(plan *p, const cpu_target *target, stage **s);

// Finds the matrix products among the folds, by which axes each factor depends on. A convolution
// is one too: its rows are pixels, and its left factor has another index expression.
#pragma once

#include "kernel/stage.h"

// The stage's one state takes fma(left, right, state).
typedef struct product_form {
  const value *left, *right;
  // The axes along which only `left` varies, only `right`, and both or neither. If the stage's last
  // axis is not of the batch, it is a column.
  ir_sizes rows, columns, batch;
} product_form;

bool product_recognise(stage *s, product_form *out);
// The f16 or bf16 value that a factor widens to f32, or else the factor itself.
const value *product_narrow_factor(const value *factor);

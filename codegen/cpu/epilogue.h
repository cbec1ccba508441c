// What follows a matrix product's sums. They wait on the stack, so that one copy of the epilogue
// serves every shape of tile.
#pragma once

#include "codegen/cpu/loops.h"

// Of the panel that `b` is bound to.
range columns_of_panel(body *b);

// Passes one row's sums through the epilogue. `sums` begins with that of columns.begin, which is
// the first of a panel.
void store_sums(body *b, cg_array sums, range columns, const cpu_target *target);

// Its cells are some rows of one panel or, if it is wide, one row of some panels.
typedef struct summed_tile {
  const expr *row, *panel;
  cg_value first_row, first_panel, count;
  cg_value is_wide; // 1 or 0; no value for "never"
  cg_array sums;    // cell by cell
} summed_tile;

void store_tile(body *b, const summed_tile *t, const cpu_target *target);
// Asks for what the epilogue will read of these rows, so that it travels while they are summed.
void fetch_for_epilogue(body *b, const expr *row, range rows);

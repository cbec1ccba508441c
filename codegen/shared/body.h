// Emits the values of a stage at one point of its loops, or at a vector of neighbouring points.
// What does not vary from lane to lane stays scalar. Everything is emitted where it is first asked
// for, and LLVM moves it out of the loops that it does not depend on.
#pragma once

#include "codegen/shared/cg.h"
#include "kernel/stage.h"

typedef struct body {
  cg *g;
  stage *stage;
  arena *arena;
  table *inputs;                       // the function's sizes and tensors, by their addresses
  cg_value axes[2 * IR_LIST_CAPACITY]; // for the vector axis, its value in lane 0
  const cg_value *states;
  const expr *blocked; // an inner axis whose loop covers only block_begin to block_end, or NULL
  cg_value block_begin, block_end;

  cg_value rows_ahead; // of a stage that fetches ahead: the length of its major range

  const expr *vector; // the axis that the lanes run along, or NULL
  int lanes;
  int active;        // if not 0, only this many lanes are points of the loop
  cg_value mask;     // if given, the lanes that are; it is given if `active` is
  cg_value is_whole; // if given, whether all lanes are, so that stores can do without the mask

  table emitted;
  table given; // as `emitted`, but its copies have it too
} body;

// A body with no axis bound. Give it the function's inputs before anything is emitted.
body body_open(cg *g, stage *s, arena *a);
void body_set_size(body *b, const expr *symbol, cg_value size);
void body_set_tensor(body *b, const tensor *t, cg_array array);
cg_array body_tensor(const body *b, tensor *t);
// The size symbols that the stage needs.
expr_list body_size_symbols(const stage *s, arena *a);

// These give a copy that has emitted nothing yet, and so may be used in another basic block.
body *body_fork(const body *b);
body *body_at(const body *b, const expr *axis, cg_value index);
body *body_with_states(const body *b, const cg_value *states);

// An index or a size, as an i64 scalar: its value in lane 0.
cg_value body_index(body *b, const expr *index);
cg_value body_value(body *b, const value *v);
// Says what `v` is here, so that it is not emitted.
void body_define(body *b, const value *v, cg_value x);
// The same, here and in all the copies that are made of this body from now on.
void body_give(body *b, const value *v, cg_value x);
// Computes all that the stage stores, and then stores it.
void body_store(body *b);
// The same, for the stores that a fold makes at each step.
void body_store_step(body *b);

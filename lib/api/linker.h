// What the linkers of all back ends share.
#pragma once

#include "kernel/plan.h"
#include "runtime/executable.h"

// Writes one program: the executable's, or the setup's, which runs once and is dropped.
typedef struct linker linker;
struct linker {
  plan *plan;
  const void *code; // the back end's
  void (*link_launch)(linker *l, const kernel *k, program_step *step);

  program *program;
  tape_writer tape;
  arena *arena;
  size_t *constants; // by tensor id: its place among the program's constants, counted from 1
};

// Completes `back_end`, which has the first three fields. The program lives in `a`.
linker linker_open(linker back_end, program *p, arena *a, arena *scratch);
// The program finds the tensor at its `data`.
void linker_add_constant(linker *l, const tensor *t);
// For these, all constants have been added.
address_ref linker_address(const linker *l, tensor *t);
program_block linker_link_block(linker *l, const plan_block *steps);
// Links the plan's steps and slots, and hands the program its tape.
void linker_finish(linker *l);

// A program as steps over tensors: what the graph is lowered to, and what a back end links.
#pragma once

#include "kernel/stage.h"

// One launch. runtime/program.h says what rows and locals mean for it.
typedef struct kernel {
  stage_list stages;
  const expr *rows, *row_footprint;
  VEC(const expr *) local_slots; // the bytes of each, for one row
  size_t spare_slot;             // with the most room to spare while it runs
  const expr *spare_offset;      // where that room begins; NULL if no slot has any
} kernel;

typedef enum plan_step_kind {
  PLAN_LAUNCH,
  PLAN_COPY,   // all of `source` to `target`
  PLAN_FILL,   // `target` with the one element of `source`
  PLAN_LOOP,   // blocks: the test, which leaves a bool in `source`, and the body
  PLAN_BRANCH, // the i32 in `source` picks a block
  PLAN_CHECK,
  PLAN_DEFINE, // the late size of `node` is the i64 in `source`
  PLAN_RAISE,  // `source` has the assertions' flags
  PLAN_CALL,   // `node`, with the operands and then the results in `tensors`
  PLAN_SWAP,   // a copy in a loop's body, made by trading addresses: see STEP_SWAP
} plan_step_kind;

typedef VEC(struct plan_step) plan_block;

typedef struct plan_step {
  plan_step_kind kind;
  kernel *kernel;
  tensor *source, *target;
  VEC(plan_block) blocks;
  const ir_checks *checks;
  const ir_node *node;
  tensor_list tensors;
  const expr *trips; // of a loop, if the sizes tell; else NULL
} plan_step;

typedef struct plan {
  ir_graph *graph;
  arena *arena;
  bool has_vectors; // the device loads neighbouring elements as one, and a test for each is slow
  value_pool values;
  tensor_list tensors;
  stage_list setup;                  // run once, in order, to compute the prepared tensors
  double constant_bytes, setup_cost; // see setup_budget.c
  plan_block steps;
  ir_nodes assertions;    // in the order of their flags
  VEC(tensor_list) slots; // temporaries that are never alive together share one
} plan;

// The plan lives in the graph's arena.
void plan_init(plan *p, ir_graph *g);
// Whether memory has run out. A pass that can multiply the plan's size must then stop doing so.
static inline bool plan_is_starved(const plan *p) {
  return p->arena->reserve && p->arena->reserve->tapped;
}
tensor *plan_add_tensor(plan *p, tensor prototype);
plan_step plan_launch(plan *p, stage_list stages);
// Appends the launch of one stage.
void plan_add_launch(plan *p, plan_block *block, stage *s);
// Leaves the fold to store `result` alone, with its axes in that order. Returns the map that then
// makes its stores, which may depend on its states only through `result`.
stage *plan_split_epilogue(plan *p, stage *fold, const value *result, ir_sizes order);
// Whether the stage reads only fixed tensors and no symbol, and so could run in the setup.
bool plan_can_prepare(const stage *s);
// Moves such a stage to the setup. What it writes becomes fixed.
void plan_prepare(plan *p, stage *s);

// Calls `visit` on every block, inner ones first.
void plan_each_block(plan *p, void (*visit)(plan *p, plan_block *block, void *context),
                     void *context);
// Appends the tensors that a step touches, with or without those of the steps inside it.
void plan_step_tensors(const plan_step *step, bool nested, arena *a, tensor_list *out);

// By tensor id, how many stages and other steps touch each.
size_t *plan_count_touches(const plan *p, arena *a);

// What a size would be if every symbol were of a middling size: for heuristics alone.
double plan_guess(const expr *size);

const char *plan_step_name(plan_step_kind kind);
void plan_print(text *t, const plan *p);

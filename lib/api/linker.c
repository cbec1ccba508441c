#include "api/linker.h"

#include "api/signature.h"

linker linker_open(linker back_end, program *p, arena *a, arena *scratch) {
  back_end.program = p;
  back_end.tape = (tape_writer){.arena = a, .known = {.arena = scratch}};
  back_end.arena = a;
  back_end.constants = arena_new(scratch, size_t, back_end.plan->tensors.n);
  return back_end;
}

void linker_add_constant(linker *l, const tensor *t) {
  vec_push(l->arena, &l->program->constants,
           (program_bytes){t->data, (size_t)tensor_bytes(t)->value});
  l->constants[t->id] = l->program->constants.n;
}

address_ref linker_address(const linker *l, tensor *t) {
  const program *p = l->program;
  size_t constants = p->arguments.n + p->results.n;
  t = tensor_find(t);
  switch (t->kind) {
  case TENSOR_ARGUMENT: return (address_ref)t->index;
  case TENSOR_RESULT: return (address_ref)(p->arguments.n + t->index);
  case TENSOR_TEMPORARY: return (address_ref)(constants + p->constants.n + t->index);
  default: return (address_ref)(constants + l->constants[t->id] - 1);
  }
}

// Returns its index.
static uint32_t link_call_step(linker *l, const plan_step *step) {
  program_call *call = link_call(l->program, &l->tape, l->plan->graph, step->node);
  vec_each (t, step->tensors) vec_push(l->arena, &call->addresses, linker_address(l, *t));
  return (uint32_t)l->program->calls.n - 1;
}

program_block linker_link_block(linker *l, const plan_block *steps) {
  static const program_step_kind kinds[] = {
      [PLAN_LAUNCH] = STEP_LAUNCH, [PLAN_COPY] = STEP_COPY,     [PLAN_FILL] = STEP_FILL,
      [PLAN_LOOP] = STEP_LOOP,     [PLAN_BRANCH] = STEP_BRANCH, [PLAN_CHECK] = STEP_CHECK,
      [PLAN_DEFINE] = STEP_DEFINE, [PLAN_RAISE] = STEP_RAISE,   [PLAN_CALL] = STEP_CALL,
      [PLAN_SWAP] = STEP_SWAP};
  program_block linked = {0};
  vec_each (step, *steps) {
    program_step s = {.kind = kinds[step->kind]};
    if (step->kernel) l->link_launch(l, step->kernel, &s);
    if (step->checks) s.checks = link_checks(&l->tape, step->checks);
    s.is_counted = step->trips != NULL;
    if (step->trips) s.trips = tape_add(&l->tape, step->trips);
    if (step->kind == PLAN_DEFINE) s.index = (uint32_t)step->node->attr->index;
    if (step->kind == PLAN_CALL) s.index = link_call_step(l, step);
    if (step->source) s.source = linker_address(l, step->source);
    if (step->target) {
      s.target = linker_address(l, step->target);
      s.bytes = tape_add(&l->tape, tensor_bytes(step->target));
      s.item_size = xrt_dtype_size(step->target->dtype);
    }
    vec_each (inner, step->blocks) vec_push(l->arena, &s.blocks, linker_link_block(l, inner));
    vec_push(l->arena, &linked, s);
  }
  return linked;
}

static void link_slots(linker *l) {
  const plan *p = l->plan;
  l->program->slots.n = p->slots.n;
  l->program->slots.at = arena_alloc(l->arena, p->slots.n * sizeof *l->program->slots.at);
  for (size_t i = 0; i < p->slots.n; i++) {
    vec_each (t, p->slots.at[i])
      vec_push(l->arena, &l->program->slots.at[i], tape_add(&l->tape, tensor_bytes(*t)));
    tensor *first = p->slots.at[i].at[0];
    if (first->count->late)
      vec_push(l->arena, &l->program->late_sizes.at[first->count->late - 1].places,
               linker_address(l, first));
  }
}

void linker_finish(linker *l) {
  l->program->steps = linker_link_block(l, &l->plan->steps);
  link_slots(l);
  vec_each (n, l->plan->assertions) link_assertion(l->program, &l->tape, *n);
  l->program->tape = l->tape.tape;
}

#include "api/link.h"

#include "api/signature.h"
#include "runtime/steps.h"

#include <string.h>

// Writes one program: the executable's, or the setup's, which runs once and is dropped.
typedef struct linker {
  const cpu_code *code;
  program *program;
  tape_writer tape;
  arena *arena;
  size_t *constants; // by tensor id: its place among the program's constants, counted from 1
} linker;

static linker open_linker(const cpu_code *code, program *p, arena *a, arena *scratch) {
  return (linker){code,
                  p,
                  {.arena = a, .known = {.arena = scratch}},
                  a,
                  arena_new(scratch, size_t, code->plan->tensors.n)};
}

static size_ref size(linker *l, const expr *e) { return tape_add(&l->tape, e); }

static void add_constant(linker *l, const tensor *t) {
  vec_push(l->arena, &l->program->constants, t->data);
  l->constants[t->id] = l->program->constants.n;
}

// All constants have been added by now.
static address_ref address(const linker *l, tensor *t) {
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

static program_stage link_stage(linker *l, const stage *s, const expr *rows) {
  const stage_mapping *m = &s->map;
  const expr *minor = m->minor ? m->minor->limit : expr_constant(rows->pool, 1);
  program_stage linked = {.function = cpu_function_of(l->code, s)->address,
                          .major = {size(l, stage_points(rows->pool, &s->axes, m->major_axes)),
                                    m->major_grain, m->major_width},
                          .minor = {size(l, minor), m->minor_grain, m->minor_width},
                          .major_per_row = size(l, s->major_per_row),
                          .work = size(l, m->work),
                          .id = l->program->stage_count++};
  tensor_list tensors = stage_tensors(s);
  vec_each (each, tensors) {
    tensor *t = *each;
    program_operand operand = {t->is_local, t->is_local ? (uint32_t)t->index : address(l, t), 0};
    if (t->is_local) operand.row_bytes = size(l, expr_divide_exactly(tensor_bytes(t), rows));
    vec_push(l->arena, &linked.operands, operand);
  }
  if (tensors.n > l->program->most_operands) l->program->most_operands = tensors.n;
  return linked;
}

static const program_kernel *link_kernel(linker *l, const kernel *k) {
  program *p = l->program;
  program_kernel *linked = arena_new(l->arena, program_kernel, 1);
  *linked = (program_kernel){.rows = size(l, k->rows),
                             .row_footprint = size(l, k->row_footprint),
                             .row_grain = 1,
                             .id = (uint32_t)p->kernels.n,
                             .first_local = p->local_count};
  vec_each (s, k->stages) {
    const stage_mapping *m = &(*s)->map;
    vec_push(l->arena, &linked->stages, link_stage(l, *s, k->rows));
    linked->ample_rows += m->ample_rows;
    if (m->keeps_rows) linked->row_grain = m->major_grain;
  }
  vec_each (bytes, k->local_slots) vec_push(l->arena, &linked->local_slots, size(l, *bytes));
  p->local_count += (uint32_t)k->local_slots.n;
  vec_push(l->arena, &p->kernels, linked);
  return linked;
}

static program_block link_block(linker *l, const plan_block *steps) {
  static const program_step_kind kinds[] = {
      [PLAN_LAUNCH] = STEP_LAUNCH, [PLAN_COPY] = STEP_COPY,     [PLAN_FILL] = STEP_FILL,
      [PLAN_LOOP] = STEP_LOOP,     [PLAN_BRANCH] = STEP_BRANCH, [PLAN_CHECK] = STEP_CHECK};
  program_block linked = {0};
  vec_each (step, *steps) {
    program_step s = {.kind = kinds[step->kind]};
    if (step->kernel) s.kernel = link_kernel(l, step->kernel);
    if (step->checks) s.checks = link_checks(&l->tape, step->checks);
    if (step->source) s.source = address(l, step->source);
    if (step->target) {
      s.target = address(l, step->target);
      s.bytes = size(l, tensor_bytes(step->target));
      s.item_size = xrt_dtype_size(step->target->dtype);
    }
    vec_each (inner, step->blocks) vec_push(l->arena, &s.blocks, link_block(l, inner));
    vec_push(l->arena, &linked, s);
  }
  return linked;
}

static void link_slots(linker *l) {
  const plan *p = l->code->plan;
  l->program->slots.n = p->slots.n;
  l->program->slots.at = arena_alloc(l->arena, p->slots.n * sizeof *l->program->slots.at);
  for (size_t i = 0; i < p->slots.n; i++)
    vec_each (t, p->slots.at[i])
      vec_push(l->arena, &l->program->slots.at[i], size(l, tensor_bytes(*t)));
}

// The executable keeps only the constants that its steps read. A weight that was packed is not one.
static xrt_error *keep_constants(linker *l, xrt_executable *e, arena *scratch) {
  tensor_list used = {0};
  vec_each (step, l->code->plan->steps) plan_step_tensors(step, true, scratch, &used);
  vec_each (each, used) {
    tensor *t = *each;
    if (!tensor_is_fixed(t) || l->constants[t->id]) continue;
    size_t bytes = (size_t)tensor_bytes(t)->value;
    void *kept = executable_add_constant(e, bytes);
    if (!kept) return error_out_of_memory();
    if (t->data && bytes) memcpy(kept, t->data, bytes);
    t->data = kept;
    add_constant(l, t);
  }
  return NULL;
}

static xrt_error *run_setup(xrt_client *client, const cpu_code *code, arena *scratch) {
  plan *p = code->plan;
  program setup = {0};
  linker l = open_linker(code, &setup, scratch, scratch);
  const expr *one = expr_constant(&p->graph->exprs, 1);
  plan_block steps = {0};
  vec_each (s, p->setup) {
    tensor_list tensors = stage_tensors(*s);
    vec_each (t, tensors) {
      if (!(*t)->data) (*t)->data = arena_try_alloc(scratch, (size_t)tensor_bytes(*t)->value);
      if (!(*t)->data) return error_out_of_memory();
      if (!l.constants[(*t)->id]) add_constant(&l, *t);
    }
    plan_step step = plan_launch(p, (stage_list){s, 1, 1});
    step.kernel->rows = step.kernel->row_footprint = one;
    vec_push(scratch, &steps, step);
  }
  setup.steps = link_block(&l, &steps);
  setup.tape = l.tape.tape;
  workspace *w = workspace_create(&setup, client);
  xrt_error *error = w ? workspace_find_sizes(w) : error_out_of_memory();
  if (!error) error = workspace_lay_out(w);
  if (!error) error = run_program(w);
  workspace_destroy(w);
  return error;
}

xrt_error *link_executable(xrt_executable *e, const cpu_code *code) {
  arena scratch = arena_scratch(code->plan->arena);
  linker l = open_linker(code, &e->program, &e->arena, &scratch);
  link_signature(&e->program, &l.tape, code->plan->graph);
  xrt_error *error = keep_constants(&l, e, &scratch);
  if (!error) {
    e->program.steps = link_block(&l, &code->plan->steps);
    link_slots(&l);
    e->program.tape = l.tape.tape;
    if (code->plan->setup.n) error = run_setup(e->client, code, &scratch);
  }
  arena_free(&scratch);
  return error;
}

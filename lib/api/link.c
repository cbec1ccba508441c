#include "api/link.h"

#include "api/linker.h"
#include "api/signature.h"
#include "kernel/measure.h"
#include "runtime/steps.h"

#include <string.h>

static size_ref size(linker *l, const expr *e) { return tape_add(&l->tape, e); }

// 1, or else 0, which empties the stage's ranges. An empty tensor's other sizes may be huge.
static const expr *runs_at_all(expr_pool *pool, const stage *s) {
  const expr *zero = expr_constant(pool, 0), *runs = expr_constant(pool, 1);
  if (s->map.when) runs = expr_select(s->map.when, runs, zero);
  if (s->kind != STAGE_FOLD) runs = expr_select(stage_has_points(pool, &s->inner, 0), runs, zero);
  return expr_select(stage_has_points(pool, &s->axes, s->map.major_axes), runs, zero);
}

static program_stage link_stage(linker *l, stage *s, const expr *rows) {
  const stage_mapping *m = &s->map;
  const expr *minor = m->minor ? m->minor->limit : expr_constant(rows->pool, 1);
  const expr *runs = runs_at_all(rows->pool, s);
  const expr *major = expr_mul(runs, stage_points(rows->pool, &s->axes, m->major_axes));
  program_stage linked = {.function = cpu_function_of(l->code, s)->index,
                          .major = {size(l, major), m->major_grain, m->major_width},
                          .minor = {size(l, minor), m->minor_grain, m->minor_width},
                          .major_per_row = size(l, expr_mul(runs, s->major_per_row)),
                          .work = size(l, expr_mul(runs, m->work)),
                          .id = l->program->stage_count++,
                          .name = stage_title(l->arena, s),
                          .flops = size(l, stage_flops(s)),
                          .bytes = size(l, stage_bytes(s))};
  tensor_list tensors = stage_tensors(s);
  vec_each (each, tensors) {
    tensor *t = *each;
    program_operand operand = {t->is_local, t->is_local ? (uint32_t)t->index : linker_address(l, t),
                               0};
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
                             .first_local = p->local_count,
                             .has_spare = k->spare_offset != NULL,
                             .spare_slot = (uint32_t)k->spare_slot};
  if (k->spare_offset) linked->spare_offset = size(l, k->spare_offset);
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

static void link_launch(linker *l, const kernel *k, program_step *step) {
  step->kernel = link_kernel(l, k);
}

static linker open_linker(const cpu_code *code, program *p, arena *a, arena *scratch) {
  return linker_open((linker){.plan = code->plan, .code = code, .link_launch = link_launch}, p, a,
                     scratch);
}

// The executable keeps only the constants that its steps read. A weight that was packed is not one.
static xrt_error *keep_constants(linker *l, xrt_executable *e, arena *scratch) {
  tensor_list used = {0};
  vec_each (step, l->plan->steps) plan_step_tensors(step, true, scratch, &used);
  vec_each (each, used) {
    tensor *t = *each;
    if (!tensor_is_fixed(t) || l->constants[t->id]) continue;
    size_t bytes = (size_t)tensor_bytes(t)->value;
    void *kept;
    XRT_TRY(executable_add_constant(e, bytes, &kept));
    if (t->data && bytes) memcpy(kept, t->data, bytes);
    t->data = kept;
    linker_add_constant(l, t);
  }
  return NULL;
}

static xrt_error *run_setup(xrt_client *client, const cpu_code *code, variant *loaded,
                            arena *scratch) {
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
      if (!l.constants[(*t)->id]) linker_add_constant(&l, *t);
    }
    plan_step step = plan_launch(p, (stage_list){s, 1, 1});
    step.kernel->rows = step.kernel->row_footprint = one;
    vec_push(scratch, &steps, step);
  }
  setup.steps = linker_link_block(&l, &steps);
  setup.tape = l.tape.tape;
  workspace *w = workspace_create(&setup, client);
  if (w) w->variant = loaded;
  xrt_error *error = w ? workspace_find_sizes(w) : error_out_of_memory();
  if (!error) error = workspace_lay_out(w);
  if (!error) error = run_program(w);
  workspace_destroy(w);
  return error;
}

xrt_error *link_executable(xrt_executable *e, const cpu_code *code) {
  e->program.function_count = (uint32_t)code->functions.n;
  arena scratch = arena_scratch(code->plan->arena);
  linker l = open_linker(code, &e->program, &e->arena, &scratch);
  link_signature(&e->program, &l.tape, code->plan->graph);
  xrt_error *error = keep_constants(&l, e, &scratch);
  if (!error) {
    linker_finish(&l);
    if (code->plan->setup.n) error = run_setup(e->client, code, &e->general, &scratch);
  }
  arena_free(&scratch);
  return error;
}

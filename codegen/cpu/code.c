#include "codegen/cpu/code.h"

#include "codegen/cpu/loops.h"
#include "codegen/cpu/map.h"
#include "codegen/shared/guard.h"

#include <stdlib.h>

// Finding the distinct stages

typedef struct finder {
  cpu_code code;
  table by_key;
} finder;

static void find_function(finder *f, stage *s) {
  arena *a = f->code.plan->arena;
  cpu_function *own = arena_copy(a, &(cpu_function){.stage = s}, sizeof *own);
  const cpu_function *first = stage_key_intern(&f->by_key, stage_structure(s), own);
  table_put(&f->code.by_stage, (uintptr_t)s, first);
  if (first != own) return;
  own->index = (uint32_t)f->code.functions.n;
  own->name = arena_format(a, "stage%u", own->index);
  own->buffers = stage_tensors(s);
  vec_push(a, &f->code.functions, own);
}

static void find_in_block(plan *p, plan_block *block, void *context) {
  (void)p;
  vec_each (step, *block) {
    if (step->kernel)
      vec_each (s, step->kernel->stages) find_function(context, *s);
  }
}

cpu_code cpu_find_functions(plan *p, const cpu_target *target) {
  finder f = {{p, target, .by_stage = {.arena = p->arena}}, {.arena = p->arena}};
  plan_each_block(p, find_in_block, &f);
  vec_each (s, p->setup) find_function(&f, *s);
  return f.code;
}

const cpu_function *cpu_function_of(const cpu_code *code, const stage *s) {
  return table_get(&code->by_stage, (uintptr_t)s);
}

// Emitting

static cg_value load_size(cg *g, const cpu_code *code, const expr *symbol) {
  const ir_graph *graph = code->plan->graph;
  if (symbol == graph->batch && code->batch && expr_is_constant(code->batch))
    return cg_i64(g, code->batch->value);
  cg_array fields = {cg_pointer_parameter(g).ref, XRT_I64, true};
  size_t index = offsetof(frame, batch_size) / sizeof(int64_t);
  if (symbol != graph->batch && symbol != code->batch) {
    fields = cg_load_array(g, cg_pointer_parameter(g), offsetof(frame, sizes), XRT_I64);
    for (index = 0; graph->symbols.at[index].symbol != symbol;) index++;
  }
  return cg_load(g, fields, cg_i64(g, (int64_t)index), 1, (cg_value){0});
}

static void read_frame(body *b, const cpu_code *code, tensor_list tensors) {
  cg *g = b->g;
  expr_list symbols = body_size_symbols(b->stage, b->arena);
  vec_each (symbol, symbols) body_set_size(b, *symbol, load_size(g, code, *symbol));
  for (size_t i = 0; i < tensors.n; i++) {
    size_t offset = offsetof(frame, buffers) + i * sizeof(void *);
    cg_array array = cg_load_array(g, cg_pointer_parameter(g), offset, tensors.at[i]->dtype);
    array.invariant = !stage_writes(b->stage, tensors.at[i]);
    body_set_tensor(b, tensors.at[i], array);
  }
}

static xrt_error *emit_function(cg *g, const cpu_code *code, const cpu_function *f) {
  XRT_TRY(guard_expect_room(0));
  arena scratch = arena_scratch(code->plan->arena);
  cg_begin_function(g, f->name, 4);
  body b = body_open(g, f->stage, &scratch);
  read_frame(&b, code, f->buffers);
  range major = {cg_integer_parameter(g, 0), cg_integer_parameter(g, 1)};
  range minor = {cg_integer_parameter(g, 2), cg_integer_parameter(g, 3)};
  if (f->stage->map.tile_rows)
    emit_product(&b, major, minor, code->target);
  else
    emit_nest(&b, major, minor);
  cg_end_function(g);
  arena_free(&scratch);
  return NULL;
}

xrt_error *cpu_write(const cpu_code *code, cg_output output, cg_bytes *out) {
  cg *g;
  XRT_TRY(cg_open(&code->target->machine, &g));
  xrt_error *error = NULL;
  vec_each (f, code->functions) error = error ? error : emit_function(g, code, *f);
  if (!error) error = cg_emit(g, output, out);
  cg_close(g);
  return error;
}

// Compiling in parallel. Emitting makes expressions, so it stays on one thread; it is quick.

typedef struct modules {
  cg *each[MOST_MODULES];
  int64_t loads[MOST_MODULES];
  cpu_objects *objects;
  xrt_error *errors[MOST_MODULES];
} modules;

// LLVM's time for a stage, in units of its time for an instruction.
static int64_t compile_load(const stage *s) {
  return cost_of_values(stage_values(s)) + (int64_t)10 * (s->axes.n + s->inner.n) +
         (s->map.tile_rows ? 120 : 20);
}

static void compile_module(void *context, size_t i, size_t worker) {
  (void)worker;
  modules *m = context;
  m->errors[i] = cg_emit(m->each[i], CG_OBJECT, &m->objects->each[i]);
}

static bool have_room_at_once(const modules *m) {
  size_t bytes = 0;
  for (size_t i = 0; i < m->objects->count; i++)
    bytes += cg_bytes_to_emit(m->each[i]) + GUARD_THREAD_BYTES;
  return guard_has_room(bytes);
}

static xrt_error *compile_modules(const cpu_code *code, thread_pool *threads, modules *m) {
  size_t count = m->objects->count;
  for (size_t i = 0; i < count; i++) XRT_TRY(cg_open(&code->target->machine, &m->each[i]));
  vec_each (f, code->functions) {
    size_t idlest = 0;
    for (size_t i = 1; i < count; i++) idlest = m->loads[i] < m->loads[idlest] ? i : idlest;
    m->loads[idlest] += compile_load((*f)->stage);
    XRT_TRY(emit_function(m->each[idlest], code, *f));
  }
  if (count > 1 && have_room_at_once(m))
    thread_pool_run(threads, count, compile_module, m);
  else
    for (size_t i = 0; i < count; i++) compile_module(m, i, 0);
  for (size_t i = 0; i < count; i++) {
    xrt_error *error = m->errors[i];
    m->errors[i] = NULL;
    XRT_TRY(error);
  }
  return NULL;
}

xrt_error *cpu_compile(const cpu_code *code, thread_pool *threads, cpu_objects *out) {
  int64_t most = threads ? min_i64((int64_t)thread_pool_size(threads), MOST_MODULES) : 1;
  *out = (cpu_objects){.count = (size_t)min_i64((int64_t)code->functions.n, most)};
  modules m = {.objects = out};
  xrt_error *error = out->count ? compile_modules(code, threads, &m) : NULL;
  for (size_t i = 0; i < out->count; i++) {
    cg_close(m.each[i]);
    xrt_error_release(m.errors[i]);
  }
  return error;
}

void cpu_objects_free(cpu_objects *objects) {
  for (size_t i = 0; i < objects->count; i++) free(objects->each[i].data);
}

xrt_error *cpu_load(const cpu_code *code, const cpu_objects *objects, stage_function **functions,
                    jit **out) {
  *out = NULL;
  if (objects->count) XRT_TRY(jit_load(objects->each, objects->count, out));
  vec_each (f, code->functions) {
    jit_function *address;
    XRT_TRY(jit_find(*out, (*f)->name, &address));
    functions[(*f)->index] = (stage_function *)address;
  }
  jit_close(*out);
  return NULL;
}

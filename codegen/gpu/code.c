#include "codegen/gpu/code.h"

#include "codegen/gpu/emit.h"
#include "codegen/shared/guard.h"
#include "runtime/cuda/kernel.h"

_Static_assert((int)GPU_MOST_PARAMETERS <= (int)CG_MAX_KERNEL_PARAMETERS, "every launch has code");

// Finding the distinct tasks

typedef struct finder {
  gpu_code *code;
  arena *arena;
  table by_key;
  size_t most_parameters;
} finder;

static void add_size(finder *f, gpu_task *t, const expr *size) {
  if (expr_is_constant(size) || size == f->code->plan->graph->batch) return;
  vec_each (known, t->sizes)
    if (*known == size) return;
  vec_push(f->arena, &t->sizes, size);
}

// Its place among the task's tensors, which it joins if it is new.
static size_t place_of(finder *f, gpu_task *t, tensor *x) {
  size_t place = 0;
  while (place < t->tensors.n && t->tensors.at[place] != x) place++;
  if (place == t->tensors.n) vec_push(f->arena, &t->tensors, x);
  return place;
}

static void put(finder *f, stage_key *key, uint64_t word) { vec_push(f->arena, key, word); }

static void describe_stage(finder *f, gpu_task *t, const stage *s, stage_key *key) {
  stage_key structure = stage_structure(s);
  put(f, key, structure.n);
  vec_each (word, structure) put(f, key, *word);
  expr_list symbols = body_size_symbols(s, f->arena);
  vec_each (symbol, symbols) add_size(f, t, *symbol);
  tensor_list tensors = stage_tensors(s);
  vec_each (each, tensors) {
    tensor *x = *each;
    put(f, key, x->is_local ? ~(uint64_t)x->index : place_of(f, t, x));
    if (!x->is_local) continue;
    const expr *count = expr_divide_exactly(x->count, t->kernel->rows);
    put(f, key, count->id);
    add_size(f, t, count);
  }
}

// Lists the task's parameters, and returns what is equal only for tasks that one function serves.
static stage_key describe_task(finder *f, gpu_task *t) {
  stage_key key = {0};
  put(f, &key, t->kind);
  const expr *sizes[] = {t->team, t->parts, t->kernel->rows};
  for (size_t i = 0; i < COUNT_OF(sizes); i++) {
    put(f, &key, sizes[i]->id);
    add_size(f, t, sizes[i]);
  }
  put(f, &key, t->kernel->local_slots.n);
  vec_each (bytes, t->kernel->local_slots) put(f, &key, (*bytes)->id);
  vec_each (s, t->stages) describe_stage(f, t, *s, &key);
  vec_each (size, t->sizes) put(f, &key, (*size)->id);
  return key;
}

static void find_function(finder *f, gpu_task *t) {
  const gpu_task *first = stage_key_intern(&f->by_key, describe_task(f, t), t);
  size_t parameters = GPU_LEADING_PARAMETERS + t->sizes.n + t->tensors.n;
  if (parameters > f->most_parameters) f->most_parameters = parameters;
  if (first != t) {
    t->function = first->function;
    return;
  }
  t->function = arena_format(f->arena, "%s%zu", task_kind_name(t->kind), f->code->functions.n);
  vec_push(f->arena, &f->code->functions, t);
}

static void find_in_block(plan *p, plan_block *block, void *context) {
  (void)p;
  finder *f = context;
  vec_each (step, *block) {
    if (step->kernel)
      vec_each (t, *gpu_tasks_of(f->code, step->kernel)) find_function(f, t);
  }
}

xrt_error *gpu_find_functions(gpu_code *code) {
  plan *p = code->plan;
  finder f = {code, p->arena, {.arena = p->arena}, 0};
  plan_each_block(p, find_in_block, &f);
  find_in_block(p, &code->setup, &f);
  if (f.most_parameters <= GPU_MOST_PARAMETERS) return NULL;
  return error_new(XRT_UNSUPPORTED, "%s: a GPU's kernel may take %d tensors and sizes, not %zu",
                   p->graph->name, GPU_MOST_PARAMETERS, f.most_parameters);
}

// Emitting

cg_value emitter_size(const emitter *e, const expr *size) {
  if (expr_is_constant(size)) return cg_i64(e->g, size->value);
  for (size_t i = 0; i < e->task->sizes.n; i++)
    if (e->task->sizes.at[i] == size) return cg_kernel_integer(e->g, GPU_LEADING_PARAMETERS + i);
  return cg_kernel_integer(e->g, 0);
}

cg_value emitter_round(const emitter *e) { return cg_kernel_integer(e->g, 1); }

static bool task_writes(const gpu_task *t, const tensor *x) {
  vec_each (s, t->stages)
    if (stage_writes(*s, x)) return true;
  return false;
}

body *emitter_body(const emitter *e, stage *s) {
  const gpu_task *t = e->task;
  body b = body_open(e->g, s, e->arena);
  expr_list symbols = body_size_symbols(s, e->arena);
  vec_each (symbol, symbols) body_set_size(&b, *symbol, emitter_size(e, *symbol));
  for (size_t i = 0; i < t->tensors.n; i++) {
    const tensor *x = t->tensors.at[i];
    cg_array array = cg_kernel_array(e->g, GPU_LEADING_PARAMETERS + t->sizes.n + i, x->dtype);
    // The assembler may move a read-only load ahead of the wait for the kernel that writes it.
    array.invariant = !e->writes[i] && !e->target->overlaps;
    body_set_tensor(&b, x, array);
  }
  return body_fork(&b);
}

cg_array emitter_shared(emitter *e, xrt_dtype dtype, int64_t count) {
  cg_array array = cg_shared_array(e->g, e->shared_bytes, dtype);
  e->shared_bytes +=
      (size_t)ceil_divide(count * dtype_of(dtype)->bytes, WIDEST_ACCESS) * WIDEST_ACCESS;
  if (e->shared_bytes > e->most_shared_bytes) e->most_shared_bytes = e->shared_bytes;
  return array;
}

static void emit_task(emitter *e) {
  switch (e->task->kind) {
  case TASK_POINTS: emit_points(e); break;
  case TASK_ROWS: emit_rows(e); break;
  case TASK_FOLD: emit_split_fold(e); break;
  case TASK_PRODUCT: emit_tiled_product(e); break;
  case TASK_STRIPS: emit_strips(e); break;
  case TASK_JOIN: emit_join(e); break;
  case TASK_TOTALS: emit_totals(e); break;
  case TASK_SCAN: emit_team_scan(e); break;
  case TASK_SORT: emit_team_sort(e); break;
  case TASK_SIEVE: emit_sieve(e); break;
  case TASK_RESIEVE: emit_resieve(e); break;
  case TASK_ORDERED: emit_ordered_scatter(e); break;
  default: emit_parallel_scatter(e);
  }
}

static xrt_error *emit_function(cg *g, const gpu_code *code, const gpu_task *t) {
  XRT_TRY(guard_expect_room(0));
  arena scratch = arena_scratch(code->plan->arena);
  bool *writes = arena_new(&scratch, bool, t->tensors.n);
  for (size_t i = 0; i < t->tensors.n; i++) writes[i] = task_writes(t, t->tensors.at[i]);
  cg_begin_kernel(g, t->function, BLOCK_THREADS, GPU_LEADING_PARAMETERS + t->sizes.n, t->tensors.n);
  if (code->target->overlaps) cg_await_earlier_kernels(g);
  emitter e = {.g = g,
               .arena = &scratch,
               .target = code->target,
               .task = t,
               .writes = writes,
               .resident = 1};
  emit_task(&e);
  cg_end_kernel(g, e.most_shared_bytes, e.resident);
  arena_free(&scratch);
  return NULL;
}

xrt_error *gpu_write(const gpu_code *code, cg_output output, cg_bytes *out) {
  cg *g;
  XRT_TRY(cg_open(&code->target->machine, &g));
  xrt_error *error = NULL;
  vec_each (t, code->functions) error = error ? error : emit_function(g, code, *t);
  if (!error) error = cg_emit(g, output, out);
  cg_close(g);
  return error;
}

// A CPU gains from any rows that stay in its cache. On a GPU a row gets one block at most, so
// sharing a kernel pays only if the rows are many or short. The other groups are undone.
#include "codegen/gpu/access.h"
#include "codegen/gpu/map.h"
#include "codegen/gpu/target.h"
#include "codegen/shared/simt.h"
#include "passes/passes.h"
#include "runtime/cuda/kernel.h"

enum {
  SHORT_ROW = 2048, // elements
  LONG_ROW = 32768, // elements; a few rows that are longer are split among blocks instead
  FEW_ROWS = 32,
  LOCAL_BYTES = 32 << 10, // of a block's shared memory
};

typedef struct grouper {
  plan *plan;
  table origins; // for each stage, a copy of the kernel that it was in
} grouper;

static void note_origins(plan *p, plan_block *block, void *context) {
  grouper *g = context;
  vec_each (step, *block) {
    if (!step->kernel) continue;
    const kernel *origin = arena_copy(p->arena, step->kernel, sizeof *origin);
    vec_each (s, origin->stages) table_put(&g->origins, (uintptr_t)*s, origin);
  }
}

static const kernel *origin_of(const grouper *g, const stage *s) {
  return table_get(&g->origins, (uintptr_t)s);
}

static bool has_locals(const tensor_list *tensors) {
  vec_each (t, *tensors)
    if ((*t)->is_local) return true;
  return false;
}

static bool suits_a_gpu(const grouper *g, const kernel *k, const tensor_list *tensors) {
  if (origin_of(g, k->stages.at[0]) == origin_of(g, k->stages.at[k->stages.n - 1])) return false;
  if (tensors->n + g->plan->graph->symbols.n > GPU_MOST_PARAMETERS / 2) return false;
  bool folds = false;
  int64_t longest = 0;
  vec_each (s, k->stages) {
    folds |= (*s)->map.keeps_rows;
    longest = max_i64(longest, expr_mul((*s)->major_per_row, points_of(*s, &(*s)->inner))->max);
  }
  if (folds) return k->rows->max >= FEW_ROWS || longest <= LONG_ROW;
  return longest <= SHORT_ROW && (has_locals(tensors) || k->rows->max <= LONG_ROW);
}

// Gives the stage leading axes whose points are the rows.
static stage *put_rows_first(plan *p, stage *s, const expr *rows) {
  for (int count = 1; count <= s->axes.n; count++) {
    if (stage_points(rows->pool, &s->axes, count) != rows) continue;
    s->map.major_axes = count;
    return s;
  }
  int count = 1;
  while (count < s->axes.n && !expr_divide_exactly(stage_points(rows->pool, &s->axes, count), rows))
    count++;
  ir_sizes split = {1, {expr_index("row", rows)}}, rest = axes_from(&s->axes, count);
  stage_add_axis(&split, expr_divide_exactly(stage_points(rows->pool, &s->axes, count), rows));
  expr_substitution digits = {{.arena = p->arena}};
  stage_unflatten(&digits, &s->axes, count, stage_flat_index(rows->pool, &split));
  stage *result = stage_substitute(&p->values, s, &digits);
  result->axes = ir_sizes_join(&split, &rest);
  result->map = (stage_mapping){.major_axes = 1, .lanes = 1};
  result->major_per_row = s->major_per_row;
  return result;
}

// A local that does not fit is an ordinary temporary, which its team finds in the cache.
static void fit_locals(const kernel *k, const tensor_list *tensors, arena *a) {
  int64_t room = LOCAL_BYTES * max_i64(gpu_team_of(k)->min, 1) / BLOCK_THREADS;
  table seen = {.arena = a};
  vec_each (each, *tensors) {
    tensor *t = *each;
    if (!t->is_local || table_get(&seen, t->id)) continue;
    table_put(&seen, t->id, t);
    int64_t bytes = expr_divide_exactly(tensor_bytes(t), k->rows)->max;
    t->is_local = bytes <= room - WIDEST_ACCESS;
    if (t->is_local) room -= bytes + WIDEST_ACCESS;
  }
}

static void ungroup(const grouper *g, const kernel *k, plan_block *out) {
  const kernel *previous = NULL;
  vec_each (s, k->stages) {
    const kernel *origin = origin_of(g, *s);
    (*s)->map.major_axes = 0;
    if (origin == previous) continue;
    plan_step step = plan_launch(g->plan, origin->stages);
    step.kernel->rows = step.kernel->row_footprint = expr_constant(k->rows->pool, 1);
    vec_push(g->plan->arena, out, step);
    previous = origin;
  }
}

static void settle_block(plan *p, plan_block *block, void *context) {
  plan_block old = *block;
  *block = (plan_block){0};
  vec_each (step, old) {
    kernel *k = step->kernel;
    tensor_list tensors = {0};
    plan_step_tensors(step, false, p->arena, &tensors);
    if (k && !suits_a_gpu(context, k, &tensors)) {
      vec_each (t, tensors) (*t)->is_local = false;
      ungroup(context, k, block);
      continue;
    }
    if (k) {
      vec_each (s, k->stages) *s = put_rows_first(p, *s, k->rows);
      fit_locals(k, &tensors, p->arena);
    }
    vec_push(p->arena, block, *step);
  }
}

xrt_error *gpu_group_rows(plan *p) {
  grouper g = {p, {.arena = p->arena}};
  plan_each_block(p, note_origins, &g);
  XRT_TRY(group_rows(p));
  plan_each_block(p, settle_block, &g);
  return NULL;
}

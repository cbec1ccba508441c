// Stages can share a kernel of R rows if the major range of each divides into R equal parts, and
// each tensor that one of them writes and another touches divides likewise, so that part r of a
// stage touches only part r of the tensor. That is proven from the index expressions.
#include "passes/passes.h"

enum {
  MOST_STAGES = 48,
  LARGEST_ROW = 512 << 10, // bytes; a larger row would not stay in cache anyway
};

// How a stage touches one tensor, for a given number of rows.
typedef struct use {
  tensor *tensor;
  bool writes, by_rows;
} use;

typedef struct stage_uses {
  const stage *stage;
  const expr *rows;
  VEC(use) uses;
} stage_uses;

typedef struct grouper {
  plan *plan;
  arena scratch;
  table known;     // of stage_uses
  size_t *touches; // by tensor id, over the whole program
} grouper;

static const expr *major_extent(const grouper *g, const stage *s) {
  return stage_points(&g->plan->graph->exprs, &s->axes, s->map.major_axes);
}

static bool stays_in_row(const tensor_access *a, expr_substitution *by_row, const expr *row) {
  const expr *size = expr_divide_exactly(a->tensor->count, row->limit);
  if (!size) return false;
  const expr *offset = expr_recombine(expr_substitute(by_row, a->offset));
  offset = expr_sub(offset, expr_mul(row, size));
  return expr_proves_nonnegative(offset) && expr_proves_lt(offset, size);
}

// A product's load of a panel names the first of its lanes, but reads them all. So does its load of
// a pair.
static void add_last_lanes(grouper *g, const stage *s, access_list *accesses) {
  if (s->map.method != PRODUCT_BY_PANELS && s->map.method != PRODUCT_BY_PAIRS) return;
  for (int right = s->map.method == PRODUCT_BY_PANELS; right < 2; right++) {
    const value *load = value_before_conversions(s->states.at[0].next->in[right]);
    const expr *last = expr_offset(load->index, right ? s->map.lanes - 1 : 1);
    vec_push(&g->scratch, accesses, (tensor_access){tensor_find(load->tensor), last, false});
  }
}

static bool same_question(const void *member, const void *probe) {
  const stage_uses *a = member, *b = probe;
  return a->stage == b->stage && a->rows == b->rows;
}

static const stage_uses *uses_of(grouper *g, const stage *s, const expr *rows) {
  uint64_t hash = hash_mix((uintptr_t)s, rows->id);
  stage_uses *u = table_find(&g->known, hash, same_question, &(stage_uses){s, rows, {0}});
  if (u) return u;
  u = arena_copy(&g->scratch, &(stage_uses){s, rows, {0}}, sizeof *u);
  table_insert(&g->known, hash, u);

  ir_sizes parts = {1, {expr_index("row", rows)}};
  stage_add_axis(&parts, expr_divide_exactly(major_extent(g, s), rows));
  expr_substitution by_row = {{.arena = &g->scratch}};
  stage_unflatten(&by_row, &s->axes, s->map.major_axes, stage_flat_index(rows->pool, &parts));
  access_list accesses = stage_accesses(s);
  if (s->map.tile_rows) add_last_lanes(g, s, &accesses);
  vec_each (a, accesses) {
    bool by_rows = !tensor_is_fixed(a->tensor) && stays_in_row(a, &by_row, parts.at[0]);
    vec_push(&g->scratch, &u->uses, (use){a->tensor, a->writes, by_rows});
  }
  return u;
}

// How the stages of a kernel, taken together, touch a tensor.
typedef struct joint_use {
  use use;
  size_t stages;
  const stage *last;
} joint_use;

typedef VEC(joint_use) joint_uses;

static joint_uses join_uses(grouper *g, const stage_list *stages, const expr *rows) {
  joint_uses all = {0};
  vec_each (s, *stages) {
    const stage_uses *own = uses_of(g, *s, rows);
    vec_each (u, own->uses) {
      size_t i = 0;
      while (i < all.n && all.at[i].use.tensor != u->tensor) i++;
      if (i == all.n) vec_push(&g->scratch, &all, (joint_use){*u, 0, NULL});
      joint_use *j = &all.at[i];
      *j = (joint_use){{u->tensor, j->use.writes || u->writes, j->use.by_rows && u->by_rows},
                       j->stages + (j->last != *s),
                       *s};
    }
  }
  return all;
}

static const expr *row_footprint(const joint_uses *all, const expr *rows) {
  const expr *bytes = expr_constant(rows->pool, 0);
  vec_each (j, *all) {
    if (j->use.by_rows)
      bytes = expr_add(bytes, expr_divide_exactly(tensor_bytes(j->use.tensor), rows));
  }
  return bytes;
}

static bool can_share_rows(grouper *g, const stage_list *stages, const expr *rows) {
  if (expr_is_constant(rows) && rows->value < 2) return false;
  vec_each (s, *stages) {
    const expr *extent = major_extent(g, *s);
    if ((*s)->kind == STAGE_SORT || !expr_divide_exactly(extent, rows)) return false;
    if ((*s)->map.when != stages->at[0]->map.when) return false;
    if ((*s)->map.keeps_rows && extent != rows) return false;
  }
  joint_uses all = join_uses(g, stages, rows);
  vec_each (j, all)
    if (j->use.writes && j->stages > 1 && !j->use.by_rows) return false;
  return plan_guess(row_footprint(&all, rows)) <= LARGEST_ROW;
}

// The most rows that the stages can share, or NULL. They divide `rows`.
static const expr *find_rows(grouper *g, const stage_list *stages, const expr *rows) {
  vec_each (s, *stages) {
    const expr *extent = major_extent(g, *s);
    rows = expr_divide_exactly(extent, rows)   ? rows
           : expr_divide_exactly(rows, extent) ? extent
                                               : expr_gcd(rows, extent);
  }
  if (can_share_rows(g, stages, rows)) return rows;
  // A factor may be common by chance: try the leading axes of each stage.
  vec_each (s, *stages) {
    for (int count = (*s)->map.major_axes; count > 0; count--) {
      const expr *fewer = stage_points(rows->pool, &(*s)->axes, count);
      if (fewer != rows && expr_divide_exactly(rows, fewer) && can_share_rows(g, stages, fewer))
        return fewer;
    }
  }
  return NULL;
}

static bool reads_from(const kernel *reader, const kernel *writer) {
  vec_each (s, reader->stages) {
    tensor_list tensors = stage_tensors(*s);
    vec_each (t, tensors)
      vec_each (w, writer->stages)
        if (stage_writes(*w, *t)) return true;
  }
  return false;
}

// Rows get coarser only for a stage that gains by it, which is one that reads the kernel's results.
static bool absorb(grouper *g, kernel *k, const kernel *next) {
  if (k->stages.n + next->stages.n > MOST_STAGES) return false;
  if (k->stages.at[k->stages.n - 1]->map.is_read_whole && next->stages.at[0]->map.keeps_rows)
    return false;
  stage_list both = {0};
  vec_each (s, k->stages) vec_push(g->plan->arena, &both, *s);
  vec_each (s, next->stages) vec_push(g->plan->arena, &both, *s);
  const expr *rows = reads_from(next, k)                 ? find_rows(g, &both, k->rows)
                     : can_share_rows(g, &both, k->rows) ? k->rows
                                                         : NULL;
  if (rows) *k = (kernel){.stages = both, .rows = rows};
  return rows != NULL;
}

static void finish(grouper *g, kernel *k) {
  const expr *one = expr_constant(k->rows->pool, 1);
  if (k->stages.n == 1) k->rows = one;
  k->row_footprint = one;
  vec_each (s, k->stages) (*s)->major_per_row = expr_divide_exactly(major_extent(g, *s), k->rows);
  if (k->rows == one) return;
  joint_uses all = join_uses(g, &k->stages, k->rows);
  k->row_footprint = row_footprint(&all, k->rows);
  vec_each (j, all) {
    tensor *t = j->use.tensor;
    t->is_local = t->kind == TENSOR_TEMPORARY && j->use.by_rows && j->stages == g->touches[t->id];
  }
}

static void group_block(plan *p, plan_block *block, void *context) {
  grouper *g = context;
  size_t kept = 0;
  vec_each (step, *block) {
    kernel *k = step->kernel, *previous = kept ? block->at[kept - 1].kernel : NULL;
    if (k && previous && absorb(g, previous, k)) continue;
    block->at[kept++] = *step;
    if (!k) continue;
    k->rows = major_extent(g, k->stages.at[0]);
    if (k->stages.n > 1)
      k->rows = k->stages.n <= MOST_STAGES ? find_rows(g, &k->stages, k->rows) : NULL;
    if (!k->rows) k->rows = expr_constant(&p->graph->exprs, 1);
  }
  block->n = kept;
  vec_each (step, *block)
    if (step->kernel) finish(g, step->kernel);
}

xrt_error *group_rows(plan *p) {
  grouper g = {.plan = p, .scratch = arena_scratch(p->arena)};
  g.known.arena = &g.scratch;
  g.touches = plan_count_touches(p, &g.scratch);
  plan_each_block(p, group_block, &g);
  vec_each (s, p->setup) (*s)->major_per_row = major_extent(&g, *s);
  arena_free(&g.scratch);
  return NULL;
}

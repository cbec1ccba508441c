#include "kernel/measure.h"

// A count that has been an i32 carries its wrapping at 2^31, which is only noise to a reader.
static const char *plain_extent(arena *a, const expr *extent) {
  arena scratch = arena_scratch(a);
  expr_substitution unwrapped = {{.arena = &scratch}};
  expr_list parts = {0};
  expr_collect(extent, &(table){.arena = &scratch}, &parts);
  vec_each (part, parts) {
    const expr *const *in = (*part)->in;
    if ((*part)->kind == EXPR_SELECT && expr_is(expr_add(in[0], in[1]), INT32_MAX))
      expr_substitution_add(&unwrapped, *part, in[1]);
  }
  extent = expr_substitute(&unwrapped, extent);
  arena_free(&scratch);
  return expr_string(extent);
}

const char *stage_loops(arena *a, const stage *s) {
  text loops = {.arena = a};
  for (int i = 0; i < s->axes.n; i++)
    text_add(&loops, "%s%s", i ? ", " : "", plain_extent(a, s->axes.at[i]->limit));
  for (int i = 0; i < s->inner.n; i++) {
    const char *before = i ? ", " : s->axes.n ? "; over " : "over ";
    text_add(&loops, "%s%s", before, plain_extent(a, s->inner.at[i]->limit));
  }
  return text_string(&loops);
}

const char *stage_role(const stage *s) {
  return s->map.tile_rows ? "product" : stage_kind_name(s->kind);
}

const char *stage_title(arena *a, const stage *s) {
  enum { MOST_OPS = 6 };
  text title = {.arena = a};
  text_add(&title, "%s [%s]", stage_role(s), stage_loops(s->masks.arena, s));
  if (s->purpose) text_add(&title, " %s", s->purpose);
  bool named[OP_COUNT] = {0};
  int count = 0;
  vec_each (n, s->nodes) {
    ir_op op = (*n)->op;
    if (named[op] || op_is(op, VIEW)) continue;
    named[op] = true;
    if (count++ < MOST_OPS) text_add(&title, " %s", op_info(op)->name);
  }
  if (count > MOST_OPS) text_add(&title, " ...");
  return text_string(&title);
}

// The points of the axes in `mask`. A product's panels and its columns are the same points.
static const expr *points_of(stage *s, uint64_t mask) {
  const expr *points = expr_constant(s->stores.at[0].offset->pool, 1);
  ir_sizes all = ir_sizes_join(&s->axes, &s->inner);
  uint64_t panel = s->map.tile_rows ? stage_axes_of_index(s, s->map.first_column) : 0;
  for (int i = 0; i < all.n; i++) {
    uint64_t bit = stage_axis_bit(s, all.at[i]);
    if ((mask & bit) && !(panel && all.at[i] == s->map.vector && (mask & panel)))
      points = expr_mul(points, all.at[i]->limit);
  }
  return mask & panel ? expr_scale(points, s->map.lanes) : points;
}

static int64_t float_ops(value_list values, table *counted) {
  int64_t ops = 0;
  vec_each (each, values) {
    const value *v = *each;
    if (v->kind != VALUE_OP || table_get(counted, v->id)) continue;
    table_put(counted, v->id, v);
    if (dtype_is(v->dtype, CLASS_FLOAT) && v->op != OP_SELECT && !op_is(v->op, RETYPES))
      ops += v->op == OP_FMA ? 2 : 1;
  }
  return ops;
}

const expr *stage_flops(stage *s) {
  table counted = {.arena = s->masks.arena};
  int64_t each_step = 0;
  vec_each (state, s->states) each_step += float_ops(stage_values_of(s, state->next), &counted);
  int64_t each_point = float_ops(stage_values(s), &counted);
  uint64_t outer = (UINT64_C(1) << IR_LIST_CAPACITY) - 1;
  // A sort's two inner loops come one after the other.
  uint64_t steps = s->kind == STAGE_SORT ? outer | stage_axis_bit(s, s->inner.at[0]) : UINT64_MAX;
  return expr_add(expr_scale(points_of(s, steps), each_step),
                  expr_scale(points_of(s, s->kind == STAGE_SCAN ? steps : outer), each_point));
}

// All of `t`, or the points that its accesses reach, if those are fewer.
static const expr *elements_touched(stage *s, const access_list *accesses, const tensor *t,
                                    bool writes) {
  const expr *count = expr_constant(t->count->pool, 0);
  vec_each (a, *accesses) {
    if (a->tensor == t && a->writes == writes)
      count = expr_add(count, points_of(s, stage_axes_of_index(s, a->offset)));
  }
  return expr_min(count, t->count);
}

const expr *stage_bytes(stage *s) {
  const expr *bytes = expr_constant(s->stores.at[0].offset->pool, 0);
  access_list accesses = stage_accesses(s);
  tensor_list tensors = stage_tensors(s);
  vec_each (t, tensors) {
    const expr *count = expr_add(elements_touched(s, &accesses, *t, false),
                                 elements_touched(s, &accesses, *t, true));
    bytes = expr_add(bytes, expr_scale(count, dtype_of((*t)->dtype)->bytes));
  }
  return bytes;
}

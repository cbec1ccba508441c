// A long fold with few results is done in chunks, and then over the chunks' results. That gives
// threads something to share, and keeps a sum's rounding error from growing with its length. The
// chunks depend on the program alone, so the bits do not depend on the threads.
#include "codegen/cpu/map.h"

enum {
  CHUNK = 8192, // elements
  LEAST_STEPS = 64,
  MOST_RESULTS = 4096,
  // A product's partial results are large, but a chunk of its operands then stays in cache.
  PRODUCT_STEPS = 512,
  MOST_PRODUCT_RESULTS = 16384,
};

// Iterations of the first inner axis to a chunk; 0 if the stage is best left whole.
static int64_t chunk_length(expr_pool *exprs, const stage *s) {
  if (s->kind != STAGE_FOLD || s->monoid == OP_COUNT || !s->inner.n) return 0;
  const expr *results = stage_points(exprs, &s->axes, s->axes.n), *length = s->inner.at[0]->limit;
  bool is_product = s->axes.n > 1 && s->states.at[0].next->op == OP_FMA;
  if (!expr_is_constant(results) ||
      results->value > (is_product ? MOST_PRODUCT_RESULTS : MOST_RESULTS))
    return 0;
  double step = plan_guess(stage_points(exprs, &s->inner, s->inner.n)) / plan_guess(length);
  if (!(step >= 1)) return 0;
  double wanted = CHUNK / (step * (double)max_i64(results->value, 1)),
         least = (is_product ? PRODUCT_STEPS : LEAST_STEPS) / step;
  int64_t chunk = 1;
  while ((double)chunk < wanted || (double)chunk < least) chunk *= 2;
  bool is_long = length->max >= 4 * chunk && (double)length->max * step >= CHUNK;
  return is_long && s->axes.n < IR_MAX_RANK ? chunk : 0;
}

// Folds `count` chunks of `length`, the first of which is chunk number `first`.
static stage *fold_chunks(plan *p, const stage *s, tensor *partials, int64_t chunk,
                          const expr *first, const expr *count, const expr *length) {
  ir_sizes outer = {0}, inner = {0};
  const expr *number = expr_add(first, stage_add_axis(&outer, count));
  expr_substitution shift = {{.arena = p->arena}};
  expr_substitution_add(&shift, s->inner.at[0],
                        expr_add(expr_scale(number, chunk), stage_add_axis(&inner, length)));
  stage *part = stage_substitute(&p->values, s, &shift);
  part->axes = ir_sizes_join(&outer, &s->axes);
  for (int i = 1; i < s->inner.n; i++) inner.at[inner.n++] = s->inner.at[i];
  part->inner = inner;
  const expr *results = stage_points(first->pool, &s->axes, s->axes.n);
  const expr *offset = expr_add(expr_mul(number, results), stage_flat_index(first->pool, &s->axes));
  part->stores.n = 0;
  vec_push(p->arena, &part->stores,
           (stage_store){partials, offset, value_state(&p->values, partials->dtype, 0), NULL});
  return part;
}

stage_list cpu_split_fold(plan *p, stage *s, int loop_depth) {
  expr_pool *exprs = &p->graph->exprs;
  stage_list parts = {0};
  int64_t chunk = chunk_length(exprs, s);
  if (!chunk) return parts;
  const expr *width = expr_constant(exprs, chunk), *length = stage_useful_extent(s, s->inner.at[0]);
  const expr *whole = expr_floordiv(length, width), *rest = expr_mod(length, width);
  const expr *chunks = expr_offset(whole, !expr_is(rest, 0));
  const expr *results = stage_points(exprs, &s->axes, s->axes.n);
  const value *state = value_state(&p->values, s->states.at[0].next->dtype, 0);
  tensor *partials = plan_add_tensor(p, (tensor){.dtype = state->dtype,
                                                 .count = expr_mul(chunks, results),
                                                 .loop_depth = loop_depth});
  vec_push(p->arena, &parts,
           fold_chunks(p, s, partials, chunk, expr_constant(exprs, 0), whole, width));
  if (!expr_is(rest, 0))
    vec_push(p->arena, &parts,
             fold_chunks(p, s, partials, chunk, whole, expr_constant(exprs, 1), rest));

  s->inner.n = 0;
  s->masks = (table){.arena = p->arena};
  const expr *number = stage_add_axis(&s->inner, chunks);
  const expr *offset = expr_add(expr_mul(number, results), stage_flat_index(exprs, &s->axes));
  s->states.at[0].next =
      value_binary(&p->values, s->monoid, state, value_load(&p->values, partials, offset, NULL));
  return parts;
}

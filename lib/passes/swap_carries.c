// A loop that reads its carry at other points than it writes, as a stencil does, needs two places
// for it. Instead of copying the new value back on each trip, the two can trade addresses.
#include "passes/passes.h"
#include "runtime/program.h"

enum { LEAST_BYTES = 1 << 10 }; // a smaller copy costs next to nothing

typedef struct swapper {
  arena scratch;
  size_t *total; // by tensor id: how often the whole program touches it
  size_t *sofar; // the same for a loop's body, up to and including a step
} swapper;

static bool is_swapped_already(const plan_block *body, const plan_step *end, const tensor *t) {
  for (const plan_step *step = body->at; step < end; step++)
    if (step->kind == PLAN_SWAP &&
        (tensor_find(step->source) == t || tensor_find(step->target) == t))
      return true;
  return false;
}

// The source must be born in the body and die at the copy, so that its old value is nobody's.
static bool can_swap(const swapper *s, const plan_block *body, const plan_step *copy) {
  const tensor *source = tensor_find(copy->source), *target = tensor_find(copy->target);
  return source->kind == TENSOR_TEMPORARY && s->sofar[source->id] == s->total[source->id] &&
         source->count == target->count && !source->count->late &&
         plan_guess(tensor_bytes(source)) >= LEAST_BYTES &&
         !is_swapped_already(body, copy, source) && !is_swapped_already(body, copy, target);
}

static void swap_in_body(swapper *s, plan_block *body) {
  tensor_list touched = {0};
  int swaps = 0;
  vec_each (step, *body) {
    size_t first = touched.n;
    plan_step_tensors(step, true, &s->scratch, &touched);
    for (size_t i = first; i < touched.n; i++) s->sofar[touched.at[i]->id]++;
    if (step->kind != PLAN_COPY || swaps == MOST_SWAPS || !can_swap(s, body, step)) continue;
    step->kind = PLAN_SWAP;
    tensor_find(step->source)->is_swapped = tensor_find(step->target)->is_swapped = true;
    swaps++;
  }
  vec_each (t, touched) s->sofar[(*t)->id] = 0;
}

static void swap_in_loops(plan *p, plan_block *block, void *context) {
  (void)p;
  vec_each (step, *block)
    if (step->kind == PLAN_LOOP) swap_in_body(context, &step->blocks.at[1]);
}

xrt_error *swap_carries(plan *p) {
  swapper s = {.scratch = arena_scratch(p->arena)};
  s.total = plan_count_touches(p, &s.scratch);
  s.sofar = arena_new(&s.scratch, size_t, p->tensors.n);
  plan_each_block(p, swap_in_loops, &s);
  arena_free(&s.scratch);
  return NULL;
}

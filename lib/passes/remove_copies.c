// Copy coalescing, block by block, inner blocks first. Time within a block counts its stages and
// its other steps; a loop or a branch is one moment, which touches all that is touched inside it.
#include "passes/passes.h"

#include <string.h>

typedef struct touch {
  size_t time;
  const stage *stage; // that touches it then, if it is one
  bool overwrites;    // all of it, by a copy or a fill
} touch;

typedef VEC(touch) history;

typedef struct coalescer {
  arena scratch;
  size_t *total;      // by tensor id: how often the whole program touches it
  size_t *here;       // the same for the block, with those inside it
  history *histories; // in the block, in order
} coalescer;

static void record(coalescer *c, const tensor *t, touch when) {
  vec_push(&c->scratch, &c->histories[t->id], when);
  c->here[t->id]++;
}

// Returns the time of each step.
static size_t *record_block(coalescer *c, const plan_block *block, tensor_list *touched) {
  size_t *times = arena_new(&c->scratch, size_t, block->n), time = 0;
  for (size_t i = 0; i < block->n; i++) {
    const plan_step *step = &block->at[i];
    size_t first = touched->n;
    plan_step_tensors(step, true, &c->scratch, touched);
    times[i] = ++time;
    for (size_t k = 0; step->kernel && k < step->kernel->stages.n; k++, time++) {
      tensor_list tensors = stage_tensors(step->kernel->stages.at[k]);
      vec_each (t, tensors) record(c, *t, (touch){time, step->kernel->stages.at[k], false});
    }
    for (size_t k = first; !step->kernel && k < touched->n; k++)
      record(c, touched->at[k], (touch){time, NULL, step->target && k == first + 1});
  }
  return times;
}

// The touches from `time` on. A long chain of updates gives one tensor a long history, so no
// question about a copy may walk all of it.
static history since(const history *h, size_t time) {
  size_t low = 0, high = h->n;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (h->at[middle].time < time)
      low = middle + 1;
    else
      high = middle;
  }
  return (history){.at = h->at + low, .n = h->n - low};
}

// Whether the tensor is born and dies in each run of the block.
static bool is_private(const coalescer *c, const tensor *t) {
  return t->kind == TENSOR_TEMPORARY && c->here[t->id] == c->total[t->id];
}

static bool is_writable(const tensor *t) {
  return t->kind == TENSOR_TEMPORARY || t->kind == TENSOR_RESULT;
}

// Whether a stage may write `written` over `read`: each point reads only the element it writes.
static bool can_overwrite(const stage *s, const tensor *read, const tensor *written) {
  if (!s || s->kind > STAGE_SCAN || stage_writes(s, read)) return false;
  access_list accesses = stage_accesses(s);
  const expr *offset = NULL;
  vec_each (a, accesses) {
    if (a->tensor != read && a->tensor != written) continue;
    if ((offset && a->offset != offset) || (a->tensor == written && !a->writes)) return false;
    offset = a->offset;
  }
  vec_each (store, s->stores)
    if (store->guard) return false;
  return true;
}

// The source dies at the copy, and the target lies idle while the source is made.
static bool can_make_in_target(const coalescer *c, const tensor *source, const tensor *target,
                               size_t time) {
  const history *made = &c->histories[source->id];
  if (!is_private(c, source) || made->at[made->n - 1].time != time) return false;
  history meanwhile = since(&c->histories[target->id], made->at[0].time);
  vec_each (t, meanwhile) {
    if (t->time >= time) break;
    if (t->time > made->at[0].time || !can_overwrite(t->stage, target, source)) return false;
  }
  return true;
}

// The target is born at the copy, and nothing needs the source's value afterwards.
static bool can_stay_in_source(const coalescer *c, const tensor *source, const tensor *target,
                               size_t time) {
  const history *used = &c->histories[target->id];
  if (!is_private(c, target) || !is_writable(source) || used->at[0].time != time) return false;
  history later = since(&c->histories[source->id], time + 1);
  if (!later.n) return is_private(c, source);
  return later.at[0].overwrites && later.at[0].time >= used->at[used->n - 1].time;
}

// The copy at `time` then touches nothing.
static void forget(coalescer *c, const tensor *t, size_t time) {
  history *h = &c->histories[t->id];
  history from = since(h, time), later = since(h, time + 1);
  size_t count = from.n - later.n;
  memmove(from.at, later.at, later.n * sizeof *later.at);
  c->total[t->id] -= count;
  c->here[t->id] -= count;
  h->n -= count;
}

static bool comes_after(touch x, touch y) {
  return x.time != y.time ? x.time > y.time : x.overwrites > y.overwrites;
}

// The shorter goes into the longer, from the end, where the two meet.
static history joined(arena *a, history x, history y) {
  history all = x.n >= y.n ? x : y, few = x.n >= y.n ? y : x;
  size_t left = all.n;
  vec_each (t, few) vec_push(a, &all, *t);
  for (size_t to = all.n; few.n;)
    all.at[--to] =
        left && comes_after(all.at[left - 1], few.at[few.n - 1]) ? all.at[--left] : few.at[--few.n];
  return all;
}

static void merge(coalescer *c, tensor *gone, tensor *kept) {
  c->histories[kept->id] = joined(&c->scratch, c->histories[kept->id], c->histories[gone->id]);
  c->histories[gone->id] = (history){0};
  c->total[kept->id] += c->total[gone->id];
  c->here[kept->id] += c->here[gone->id];
  gone->merged = kept;
}

static bool remove_copy(coalescer *c, const plan_step *copy, size_t time) {
  tensor *source = tensor_find(copy->source), *target = tensor_find(copy->target);
  if (source->count->late != target->count->late) return false; // they get memory at other times
  if (source != target && can_make_in_target(c, source, target, time))
    merge(c, source, target);
  else if (source != target && can_stay_in_source(c, source, target, time))
    merge(c, target, source);
  if (tensor_find(source) != tensor_find(target)) return false;
  forget(c, tensor_find(source), time);
  return true;
}

// Has each tensor on the way from `t` name the last, so that no later search is long.
static void shorten_merges(tensor *t) {
  for (tensor *last = tensor_find(t), *next; t != last; t = next) {
    next = t->merged;
    t->merged = last;
  }
}

static void coalesce_block(plan *p, plan_block *block, void *context) {
  (void)p;
  coalescer *c = context;
  tensor_list touched = {0};
  size_t *times = record_block(c, block, &touched), kept = 0;
  for (size_t i = 0; i < block->n; i++)
    if (block->at[i].kind != PLAN_COPY || !remove_copy(c, &block->at[i], times[i]))
      block->at[kept++] = block->at[i];
  block->n = kept;
  vec_each (t, touched) {
    c->histories[(*t)->id].n = c->here[(*t)->id] = 0;
    shorten_merges(*t);
  }
}

xrt_error *remove_copies(plan *p) {
  coalescer c = {.scratch = arena_scratch(p->arena)};
  c.total = plan_count_touches(p, &c.scratch);
  c.here = arena_new(&c.scratch, size_t, p->tensors.n);
  c.histories = arena_new(&c.scratch, history, p->tensors.n);
  plan_each_block(p, coalesce_block, &c);
  arena_free(&c.scratch);
  return NULL;
}
